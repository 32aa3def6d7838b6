"""Timing the installed baselines, each in its own process and at its best tile size."""

import contextlib
import functools
import importlib.util
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numba
import numpy as np

from . import _baselines, _pools
from ._baselines import Library
from ._checked import AGREEMENT, AGREEMENT_IN_SINGLES, check
from ._measure import Call, best_seconds, timed
from ._pools import Floats

# Name: the package that it needs.
BASELINES = {
    "NumPy": "numpy",
    "NumPy, a thread per tile": "threadpoolctl",
    "JAX, jitted": "jax",
    "PyTorch, eager": "torch",
}

TILES = [(64, 256), (128, 256), (128, 512), (256, 1024), (1024, 1024)]  # candidates, targets
CLASS_TILES = [(128, 64), (256, 128)]  # as well, with more than two classes

Pool = Callable[[], Floats]  # each process makes its own copy
Trials = Iterator[Call]  # the same work at each tile size, already compiled
Problem = Callable[[Library], Trials]


def sweep(pool: Pool, criterion: str, shape: tuple[int, int], library: Library) -> Trials:
    """The scores of the first shape[0] rows, against the first shape[1]."""
    whole = pool()
    probs, targets = (whole[:size] for size in shape)
    score = partial(_baselines.score, library, votes=_baselines.are_votes(whole))
    for n, t in TILES + CLASS_TILES * (_pools.classes(whole) > 2):
        # A whole tile and the remainder are all the shapes that there are to compile.
        score(probs[: n + len(probs) % n], targets[: t + len(targets) % t], criterion, (n, t))
        yield partial(score, probs, targets, criterion, (n, t))


def sweep_by_samples(pool: Pool, library: Library) -> Trials:
    probs = pool()
    for block in (512, 2048, 8192):
        _baselines.score_by_samples(library, probs[:, : block + probs.shape[1] % block], block)
        yield partial(_baselines.score_by_samples, library, probs, block)


def bald_loop(pool: Pool, steps: int, library: Library) -> Trials:
    probs = pool()
    for rows in (8, 64, len(probs)):
        _baselines.bald_steps(library, probs[: rows + len(probs) % rows], 2, rows)
        yield partial(_baselines.bald_steps, library, probs, steps, rows)


@functools.cache
def _library(package: str) -> Library:
    # Until it has freed one large block, glibc maps each tile's temporaries afresh, which would
    # slow the baselines in a way that a long-running program does not see.
    np.empty(30 << 20, np.uint8)
    if package != "threadpoolctl":
        return getattr(_baselines, package)()
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")
    return _baselines.numpy(workers=numba.config.NUMBA_NUM_THREADS)


def _best_trial(package: str, problem: Problem, budget: float) -> tuple[float, Floats]:
    trials = {call: best_seconds(call, budget / 10) for call in problem(_library(package))}
    call = min(trials, key=trials.__getitem__)
    time, result = timed(call, budget)
    return min(trials[call], time), result


def installed() -> dict[str, str]:
    return {name: p for name, p in BASELINES.items() if importlib.util.find_spec(p)}


class Rivals(NamedTuple):
    """The baselines take turns with fastmocu on each problem, so that all see the same machine."""

    processes: dict[str, Executor]
    budget: float  # seconds of repeated calls
    errors: list[float]

    def times(
        self, problem: Problem, expected: Floats, what: str, singles: bool = False
    ) -> dict[str, float]:
        """Each baseline's seconds. Its result must be fastmocu's, which is `expected`."""
        times = {}
        for name, process in self.processes.items():
            job = process.submit(_best_trial, BASELINES[name], problem, self.budget)
            times[name], result = job.result()
            agreement = AGREEMENT_IN_SINGLES if singles else AGREEMENT
            error = check(expected, result, f"{what}: fastmocu and {name}", agreement)
            self.errors.extend([] if singles else [error])
        return times

    def report(self) -> None:
        print(
            f"\nIn float64, the libraries' scores agree to {max(self.errors):.0e} of the top score."
        )
        if missing := [p for name, p in BASELINES.items() if name not in self.processes]:
            print(f"Not installed, and so left out: {', '.join(missing)}.")


@contextlib.contextmanager
def started(quick: bool) -> Iterator[Rivals]:
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        processes = {n: stack.enter_context(ProcessPoolExecutor(1, context)) for n in installed()}
        yield Rivals(processes, 0.02 if quick else 1.0, [])
