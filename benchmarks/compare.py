"""The manual's speed figures, as Markdown: ``python -m benchmarks.compare [--quick] [SECTION]``."""

import argparse
import importlib.util
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

import fastmocu as fm

from . import _baselines, _hardware, _pools
from ._markdown import duration, figure, row, table
from ._measure import best_seconds, seconds
from ._pools import Floats
from .learner import STEPS, take_steps
from .startup import FIRST_SCORE

AGREEMENT = 1e-9  # of the top score
TILES = [(64, 256), (128, 256), (128, 512), (256, 1024), (1024, 1024)]  # candidates, targets

# Column: the package that it needs.
BASELINES = {
    "NumPy": "numpy",
    "NumPy, a thread per tile": "threadpoolctl",
    "JAX, jitted": "jax",
    "PyTorch, eager": "torch",
}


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

Timing = tuple[float, Floats]  # seconds, scores


def _time_fastmocu(cases: list[Case], budget: float) -> list[Timing]:
    timings = []
    for name, *shape in cases:
        criterion = fm.WeightedMOCU(c=1) if name == "wmocu" else name
        call = partial(fm.score, _pools.noise(*shape), criterion)
        scores = call()
        timings.append((best_seconds(call, budget), scores))
    return timings


def _time_baseline(package: str, cases: list[Case], budget: float) -> list[Timing]:
    if package == "threadpoolctl":
        from threadpoolctl import threadpool_limits

        threadpool_limits(1, "blas")
        library = _baselines.numpy(workers=numba.config.NUMBA_NUM_THREADS)
    else:
        library = getattr(_baselines, package)()
    # Until it has freed one large block, glibc maps each tile's temporaries afresh, which would
    # slow the baselines in a way that a long-running program does not see.
    np.empty(30 << 20, np.uint8)
    timings = []
    for criterion, *shape in cases:
        probs, trials = _pools.noise(*shape), {}
        for tile in TILES:
            _baselines.score(library, probs[: tile[0]], probs[: tile[1]], criterion, tile)  # JIT
            call = partial(_baselines.score, library, probs, probs, criterion, tile)
            trials[call] = best_seconds(call, budget / 10)
        call = min(trials, key=trials.__getitem__)
        timings.append((min(trials[call], best_seconds(call, budget)), call()))
    return timings


def _alone(function: Callable[..., Any], *args: Any) -> Any:
    """Call in a new process, where no other library's idle threads are spinning."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args).result()


def _check(scores: Floats, expected: Floats, what: str) -> float:
    error = float(np.abs(scores - expected).max() / np.abs(expected).max())
    if not error <= AGREEMENT:
        sys.exit(f"{what} differ by {error:.1e} of the top score")
    return error


def _installed() -> dict[str, str]:
    return {name: p for name, p in BASELINES.items() if importlib.util.find_spec(p)}


def dense(quick: bool) -> None:
    cases = [case._replace(n=min(case.n, 256)) for case in DENSE] if quick else DENSE
    budget = 0.05 if quick else 1.0
    ours = _alone(_time_fastmocu, cases, budget)
    theirs = {name: _alone(_time_baseline, p, cases, budget) for name, p in _installed().items()}
    table(
        "All scores of a pool with no structure, in float64. Times are the best of repeated calls, "
        f"each baseline at the best of {len(TILES)} tile sizes; in brackets, over fastmocu's time.",
        *("Criterion", "N = T", "S", "C", "fastmocu", *theirs),
    )
    worst = 0.0
    for i, (case, (own, scores)) in enumerate(zip(cases, ours, strict=True)):
        cells = []
        for name, timings in theirs.items():
            time, expected = timings[i]
            worst = max(worst, _check(scores, expected, f"{case}: fastmocu and {name}"))
            cells.append(f"{duration(time)} ({figure(time / own)}x)")
        row(f"`{case.criterion}`", *(f"{size:,}" for size in case[1:]), duration(own), *cells)
    print(f"\nThe libraries' scores agree to {worst:.0e} of the top score.")
    if missing := [p for name, p in BASELINES.items() if name not in theirs]:
        print(f"Not installed, and so left out: {', '.join(missing)}.")


def _numpy_scores(probs: Floats, some: Any) -> Floats:
    return _baselines.score(_baselines.numpy(), probs[some], probs, "wmocu", (64, 1024))


def _time_score(probs: Floats) -> float:
    results = []
    time = best_seconds(lambda: results.append(fm.score(probs, progress=False)))
    some = np.r_[results[0].argmax(), :31]
    _check(results[0][some], _numpy_scores(probs, some), "score and NumPy")
    return time


def _time_select(probs: Floats, rtol: float = 0.0) -> float:
    picks = []
    time = best_seconds(lambda: picks.append(fm.select(probs, rtol=rtol, seed=0, progress=False)))
    rivals = np.argsort(fm.score(probs, targets=probs[:500], progress=False))[-31:]
    exact = _numpy_scores(probs, np.r_[picks[0].indices, rivals])
    _check(picks[0].scores, exact[:1], "select and NumPy")
    if exact[0] < exact.max() * (1 - rtol - AGREEMENT):
        sys.exit(f"select missed a better candidate among {len(probs):,}")
    return time


def _time_step(probs: Floats) -> float:
    learner = fm.Learner(probs, seed=0, progress=False)
    return seconds(partial(take_steps, learner, probs[:, 0])) / STEPS


LARGE = [
    ("`score`", "grid", 50_000, _time_score),
    ("`select`", "grid", 200_000, _time_select),
    ("`select`", "grid", 1_000_000, _time_select),
    (f"`ask` and `tell`, mean of the first {STEPS}", "grid", 200_000, _time_step),
    ("`select(rtol=0.01)`", "wide", 200_000, partial(_time_select, rtol=0.01)),
]


def large(quick: bool) -> None:
    size, square = 200, np.random.default_rng(0).random((2048, 2048))
    rate = 2 * 2048**3 / best_seconds(lambda: square @ square, 0 if quick else 2)
    table(
        f"Weighted MOCU on large pools, with S = {size} and T = N. The products of a plain sweep "
        f"are 4 N T S operations; their time is worked out from the {figure(rate / 1e9)} GFLOP/s "
        "measured for BLAS.",
        *("Call", "Pool", "N", "Time", "Plain sweep's products", "Ratio"),
    )
    for label, pool, n, measure in LARGE:
        measure(_pools.BY_NAME[pool](8000, size))  # compiles
        n //= 25 if quick else 1
        time, plain = measure(_pools.BY_NAME[pool](n, size)), 4 * n * n * size / rate
        row(label, pool, f"{n:,}", duration(time), duration(plain), f"{figure(plain / time)}x")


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
    sections = {section.__name__: section for section in (dense, large, startup)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("section", nargs="?", choices=sections, help="by default, all")
    parser.add_argument("--quick", action="store_true", help="small sizes: a check, not a result")
    args = parser.parse_args()
    print(_hardware.describe(*(p for p in _installed().values() if p in ("jax", "torch"))))
    for name in [args.section] if args.section else sections:
        sections[name](args.quick)


if __name__ == "__main__":
    main()
