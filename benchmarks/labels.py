"""Error per label of GaussianProcess and its peers: ``python -m benchmarks.labels``.

A run starts with no labels and asks for ten at a time. Its figure is the held-out error, averaged
over the batches; with ``--job whole`` it is the error on the pool itself. Every method gets the
same splits.
"""

import argparse
import multiprocessing
import os
import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from . import _sets
from ._markdown import row, table
from ._peers import PEERS
from ._sets import BATCH, Source, Split

CRITERIA = ("wmocu", "margin", "random")
METHODS = (*CRITERIA, *PEERS)
OPEN = "wmocu-open"  # with no classes given; run only on request


class Result(NamedTuple):
    """One set's errors in %, by method."""

    errors: dict[str, float]
    predictions: int  # that each error is the mean of

    def ratio(self) -> float:
        """Weighted MOCU's error over the best peer's. No mistake at all counts as half of one."""
        floor = 50 / self.predictions
        best = min(error for method, error in self.errors.items() if method in PEERS)
        return max(self.errors["wmocu"], floor) / max(best, floor)


def learner_errors(criterion: str, split: Split) -> list[float]:
    import fastmocu as fm

    model = fm.models.GaussianProcess(split.X, None if criterion == OPEN else split.classes)
    learner = fm.Learner(
        model, "wmocu" if criterion == OPEN else criterion, seed=split.seed, progress=False
    )
    errors = []
    for _ in range(split.batches):
        picks = learner.ask(BATCH).indices
        learner.tell(picks, split.y[picks])
        errors.append(float(np.mean(learner.predict(split.X_test) != split.y_test)))
    return errors


def run(source: Source, seed: int, methods: Sequence[str], quick: bool, job: str) -> Result:
    split = _sets.JOBS[job](*source.load(), seed, quick)
    errors = {}
    for name in methods:
        try:
            curve = PEERS[name].errors(split) if name in PEERS else learner_errors(name, split)
        except Exception as error:  # TypiClust, for one, breaks on a pool with many copies
            why = f"{type(error).__name__}: {error}"
            advice = "leave it out with --methods"
            raise source.problem(f"{name} failed with seed {seed} ({why}); {advice}") from error
        errors[name] = 100 * statistics.fmean(curve)
    return Result(errors, split.batches * len(split.y_test))


def measure(
    sources: Sequence[Source], seeds: range, methods: Sequence[str], quick: bool, job: str
) -> Iterator[Result]:
    """Each set's mean over the seeds, as soon as it is known."""
    for library in ("NUMBA", "OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    pool = ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"))
    try:
        jobs = [[pool.submit(run, s, seed, methods, quick, job) for seed in seeds] for s in sources]
        for of_set in jobs:
            runs = [future.result() for future in of_set]
            errors = {name: statistics.fmean(r.errors[name] for r in runs) for name in methods}
            yield Result(errors, sum(r.predictions for r in runs))
    finally:
        pool.shutdown(cancel_futures=True)


def report(
    sources: Sequence[Source], seeds: range, methods: Sequence[str], quick: bool, job: str
) -> None:
    shapes = [
        _sets.shape(source, quick, job) for source in sources
    ]  # refuses a bad file before work
    compared = "wmocu" in methods and any(name in PEERS for name in methods)
    table(
        f"{'Pool' if job == 'whole' else 'Held-out'} error in %, averaged over the batches and "
        f"seeds {seeds[0]} to {seeds[-1]}",
        *("Set", "Classes", "Labels", *methods),
        *(["wmocu / best peer"] if compared else []),
    )
    results = []
    for i, result in enumerate(measure(sources, seeds, methods, quick, job)):
        errors = [f"{result.errors[name]:.1f}" for name in methods]
        row(sources[i].cell, *shapes[i], *errors, *([f"{result.ratio():.2f}"] if compared else []))
        results.append(result)
    print()
    if compared:
        mean = statistics.geometric_mean(result.ratio() for result in results)
        print(f"Geometric mean of wmocu / best peer: {mean:.3f}.")
    for rival in CRITERIA[1:]:
        if "wmocu" in methods and rival in methods:
            wins = sum(result.errors["wmocu"] < result.errors[rival] for result in results)
            print(f"With the same model, wmocu beats {rival} on {wins} of {len(results)} sets.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.labels", description=__doc__)
    parser.add_argument(
        "--methods",
        **_sets.SEVERAL,
        choices=(*METHODS, OPEN),
        help=f"of %(choices)s; default: all that suit the job, but {OPEN}",
    )
    parser.add_argument("--job", choices=_sets.JOBS, default="held-out", help="default: held-out")
    with _sets.command_line(parser) as (args, sources, seeds):
        suited = [name for name in METHODS if name != "graph" or args.job == "whole"]
        if "graph" in (args.methods or ()) and "graph" not in suited:
            parser.error("the graph peer predicts only the pool, so it needs --job whole")
        report(sources, seeds, list(dict.fromkeys(args.methods or suited)), args.quick, args.job)


if __name__ == "__main__":
    main()
