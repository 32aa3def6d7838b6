"""The manual's speed figures, as Markdown: ``python -m benchmarks.compare [--quick] [SECTION]``."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fastmocu as fm

from . import _hardware, _pools, _rivals
from ._checked import score_seconds, select_seconds, warm_up
from ._headline import headline
from ._markdown import duration, figure, row, table
from ._measure import best_seconds, seconds, timed
from ._pools import Floats
from ._sets import BadSet, Source
from .learner import STEPS, take_steps
from .startup import FIRST_SCORE


class Case(NamedTuple):
    criterion: str
    n: int
    n_samples: int = 100
    n_classes: int = 2


DENSE = [
    *(Case(criterion, 4096) for criterion in ("wmocu", "elr", "smocu", "epig")),
    Case("wmocu", 2048, n_samples=1000),
    Case("wmocu", 1024, n_classes=10),
    Case("wmocu", 100),
]


def dense(quick: bool) -> None:
    cases = [case._replace(n=min(case.n, 256)) for case in DENSE] if quick else DENSE
    table(
        "All scores of a pool with no structure, in float64. Times are the best of repeated calls, "
        "each baseline at its best tile size; in brackets, over fastmocu's time.",
        *("Criterion", "N = T", "S", "C", "fastmocu", *_rivals.installed()),
    )
    with _rivals.started(quick) as rivals:
        for case in cases:
            pool = partial(_pools.noise, *case[1:])
            own, scores = timed(partial(fm.score, pool(), case.criterion), rivals.budget)
            problem = partial(_rivals.sweep, pool, case.criterion, (case.n, case.n))
            times = rivals.times(problem, scores, str(case)).values()
            cells = (f"{duration(time)} ({figure(time / own)}x)" for time in times)
            row(f"`{case.criterion}`", *(f"{size:,}" for size in case[1:]), duration(own), *cells)
    rivals.report()


def _step_seconds(probs: Floats, criterion: str, budget: float) -> float:
    def steps(rows: Floats) -> None:
        take_steps(fm.Learner(rows, criterion, seed=0, progress=False), rows[:, 0])

    steps(probs[: len(probs) // 10])  # compiles
    return timed(partial(steps, probs), budget)[0] / STEPS


_STEP, _RTOL = f"`ask` and `tell`, mean of the first {STEPS}", "`select(rtol=0.01)`"
CALLS: dict[str, Callable[[Floats, str, float], float]] = {
    "`score`": score_seconds,
    "`select`": select_seconds,
    _STEP: _step_seconds,
    _RTOL: partial(select_seconds, rtol=0.01),
}

LARGE = [
    ("`score`", "grid", Case("wmocu", 50_000, 200)),
    ("`select`", "grid", Case("wmocu", 200_000, 200)),
    (_STEP, "grid", Case("wmocu", 200_000, 200)),
    *(("`select`", "wide", Case(name, 200_000, 200)) for name in ("wmocu", "smocu", "epig")),
    (_RTOL, "wide", Case("wmocu", 200_000, 200)),
    ("`score`", "forest", Case("wmocu", 4000)),
    ("`select`", "forest", Case("wmocu", 10_000)),
    ("`score`", "dropout", Case("wmocu", 4000, 50)),
    ("`select`", "dropout", Case("wmocu", 16_000, 50)),
]


def large(quick: bool, source: Source | None) -> None:
    budget, square = 0 if quick else 1, np.random.default_rng(0).random((2048, 2048))
    rate = 2 * 2048**3 / best_seconds(lambda: square @ square, 2 * budget)
    table(
        "Large pools, with T = N. The products of a plain sweep are 2 N T S operations for `smocu` "
        "and `epig`, and C (C - 1) times that for `wmocu`; their time is worked out from the "
        f"{figure(rate / 1e9)} GFLOP/s measured for BLAS in float64.",
        *("Call", "Criterion", "Pool", "N", "S", "C", "Time", "Plain sweep's products", "Ratio"),
    )
    for call, pool, (criterion, n, size, _) in LARGE:
        make = _pools.BY_NAME[pool]
        if pool == "forest" and source:
            make, pool = partial(make, source=source), f"forest on {source.cell}"
        probs = make(n // 30 if quick else n, size)
        n, classes = len(probs), _pools.classes(probs)
        warm_up(probs, criterion)
        time = CALLS[call](probs, criterion, budget)
        plain = 2 * n * n * size * (classes * (classes - 1) if criterion == "wmocu" else 1) / rate
        times = duration(time), duration(plain), f"{figure(plain / time)}x"
        row(call, f"`{criterion}`", pool, f"{n:,}", size, classes, *times)


_TRIVIAL = "import numba\n\n@numba.njit(cache=True)\ndef successor(x):\n    return x + 1\n"


def startup(quick: bool) -> None:
    repeats = 1 if quick else 7
    table(
        "A new process that imports fastmocu and scores a pool with S = 100, beside one that "
        f"imports Numba and calls a trivial cached function. Warm times are the best of {repeats}.",
        *("N", "Cold cache", "Warm cache", "Numba alone", "Warm ratio"),
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trivial.py").write_text(_TRIVIAL)
        # Both get bytecode, as installed packages do, and this very copy of fastmocu.
        path = os.pathsep.join([folder, str(Path(fm.__file__).parents[1])])
        env = {**os.environ, "PYTHONPATH": path, "PYTHONPYCACHEPREFIX": folder}
        env.pop("PYTHONDONTWRITEBYTECODE", None)

        def run(code: str) -> float:
            command = [sys.executable, "-c", code]
            return seconds(partial(subprocess.run, command, env=env, cwd=folder, check=True))

        bare = "import trivial; trivial.successor(1)"
        for n in (100,) if quick else (100, 2000):
            env["NUMBA_CACHE_DIR"] = str(Path(folder, f"cache-{n}"))
            run(f"import fastmocu; {bare}")
            first = FIRST_SCORE.format(n=n)
            cold = run(first)
            warm, floor = np.min([(run(first), run(bare)) for _ in range(repeats)], axis=0)
            row(f"{n:,}", *map(duration, (cold, warm, floor)), f"{figure(warm / floor)}x")


def main() -> None:
    names = ("headline", "dense", "large", "startup")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    option = parser.add_argument
    option("section", nargs="?", choices=names, help="by default, all")
    option("--quick", action="store_true", help="small sizes: a check, not a result")
    option("--forest", type=Path, metavar="NPZ", help="X and y for the forest; by default, digits")
    args = parser.parse_args()
    source = args.forest and Source(args.forest.stem, args.forest)
    if source:
        try:
            _pools.forest(1, 2, source)
        except BadSet as error:
            parser.error(str(error))
    sections = partial(headline, source=source), dense, partial(large, source=source), startup
    print(_hardware.describe(*(p for p in _rivals.installed().values() if p in ("jax", "torch"))))
    for name, section in zip(names, sections, strict=True):
        if args.section in (None, name):
            section(args.quick)


if __name__ == "__main__":
    main()
