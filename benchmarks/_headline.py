"""The README's speed table: fastmocu beside the strongest installed baseline for each task."""

from functools import partial
from typing import NamedTuple

import numba
import numpy as np

import fastmocu as fm

from . import _checked, _pools, _rivals
from ._markdown import duration, figure, row, table
from ._measure import timed
from ._pools import Floats
from ._rivals import Rivals
from ._sets import Source
from .learner import take_steps

TIE = 1.25  # two times within this factor are within the noise of a shared machine
WORKED_OUT = "†"


class Sizes(NamedTuple):
    dense: int = 4096
    search: int = 1_000_000
    forest: int = 20_000  # at most
    many_samples: tuple[int, int] = (500, 100_000)
    bald: tuple[int, int, int] = (1000, 50_000, 50)  # rows, hypotheses, steps
    batch: tuple[int, int] = (10_000, 100)  # rows, picks
    slice_work: float = 4e10  # multiplications, at most, in a slice that a baseline is timed on


QUICK = Sizes(256, 2500, 300, (32, 5000), (64, 5000, 5), (300, 5), 2e8)


class Result(NamedTuple):
    task: str
    ours: float
    theirs: dict[str, float]
    worked_out: bool = False


def verdict(ratio: float) -> str:
    """Of a baseline's time over fastmocu's."""
    if ratio > TIE:
        return f"{figure(ratio)}x faster"
    return f"Tie ({figure(ratio)}x)" if ratio >= 1 / TIE else f"Loss: {figure(1 / ratio)}x slower"


def _scores(rivals: Rivals, probs: Floats, criterion: str) -> tuple[float, Floats]:
    return timed(partial(fm.score, probs, criterion, progress=False), rivals.budget)


def _dense(rivals: Rivals, sizes: Sizes, criterion: str, name: str) -> Result:
    pool = partial(_pools.noise, sizes.dense, 100)
    task = f"All {name} scores of {sizes.dense:,} unstructured rows, 100 samples"
    ours, scores = _scores(rivals, pool(), criterion)
    problem = partial(_rivals.sweep, pool, criterion, (sizes.dense, sizes.dense))
    return Result(task, ours, rivals.times(problem, scores, task))


def _in_singles(rivals: Rivals, n: int) -> Result:
    pool = partial(_pools.singles, _pools.noise, n, 100)
    task = "The weighted-MOCU ones in float32, with `rtol=1e-4`"
    ours, scores = timed(partial(fm.score, pool(), rtol=1e-4, progress=False), rivals.budget)
    problem = partial(_rivals.sweep, pool, "wmocu", (n, n))
    return Result(task, ours, rivals.times(problem, scores, task, singles=True))


def _batch(rivals: Rivals, sizes: Sizes) -> Result:
    """A baseline only scores the pool once, in float32, and would take the top rows."""
    make, (total, size) = partial(_pools.singles, _pools.dropout), sizes.batch
    probs = make(total, 20)
    task = f"A greedy batch of {size} from {total:,} rows, 10 classes, 20 float32 samples"
    call = partial(fm.select, probs, batch_size=size, seed=0, progress=False)
    ours, (n, t) = timed(call, rivals.budget)[0], _slice(probs, sizes.slice_work / 10)
    scores = fm.score(probs[:n], targets=probs[:t], progress=False)
    problem = partial(_rivals.sweep, partial(make, max(n, t), 20), "wmocu", (n, t))
    times, factor = rivals.times(problem, scores, task, singles=True), total**2 / (n * t)
    return Result(task, ours, {name: factor * time for name, time in times.items()}, factor > 1)


def _slice(probs: Floats, work: float) -> tuple[int, int]:
    """Candidates and targets: whole tiles, and one for each thread."""
    classes = _pools.classes(probs)
    t = min(len(probs), 1024 * max(2, numba.config.NUMBA_NUM_THREADS))
    affordable = work / (2048 * probs.shape[1] * classes * (classes - 1))
    return min(len(probs), 2 ** int(np.clip(np.log2(affordable), 6, 14))), t


def _best(rivals: Rivals, sizes: Sizes, task: str, make: partial[Floats], most: int) -> Result:
    """A baseline has to score every row to find the best, which takes as long for each pair."""
    probs = make(most)
    task = task.format(n=len(probs), classes=_pools.classes(probs))
    _checked.warm_up(probs, "wmocu")
    ours = _checked.select_seconds(probs, "wmocu", rivals.budget)
    n, t = _slice(probs, sizes.slice_work)
    scores = fm.score(probs[:n], targets=probs[:t], progress=False)
    problem = partial(_rivals.sweep, partial(make, max(n, t)), "wmocu", (n, t))
    times = rivals.times(problem, scores, task)
    factor = len(probs) ** 2 / (n * t)
    return Result(task, ours, {name: factor * time for name, time in times.items()}, factor > 1)


def _many_samples(rivals: Rivals, n: int, n_samples: int) -> Result:
    pool = partial(_pools.wide, n, n_samples)
    task = f"All scores of {n:,} rows, {n_samples:,} samples"
    ours, scores = _scores(rivals, pool(), "wmocu")
    return Result(task, ours, rivals.times(partial(_rivals.sweep_by_samples, pool), scores, task))


def _bald(rivals: Rivals, n: int, hypotheses: int, steps: int) -> Result:
    pool = partial(_pools.grid, n, hypotheses)
    task = f"{steps} BALD queries and labels on {n:,} rows, {hypotheses:,} hypotheses"
    probs = pool()

    def loop() -> Floats:
        return take_steps(fm.Learner(probs, "bald", seed=0, progress=False), probs[:, 0], steps)

    ours, scores = timed(loop, rivals.budget)
    return Result(task, ours, rivals.times(partial(_rivals.bald_loop, pool, steps), scores, task))


def headline(quick: bool, source: Source | None) -> None:
    sizes = QUICK if quick else Sizes()
    grid, wide = (partial(make, n_samples=200) for make in (_pools.grid, _pools.wide))
    forest = partial(_pools.forest, n_samples=100, source=source)
    data = source.cell.replace("{", "{{").replace("}", "}}") if source else "shifted digits"
    best = "The exact best of {n:,} "
    searches = [
        (best + "grid points, 200 samples", grid, sizes.search),
        (best + "rows under a wide prior, 200 samples", wide, sizes.search),
        (
            best + f"rows of {data}, {{classes}} classes, a forest of 100 trees",
            forest,
            sizes.forest,
        ),
    ]
    table(
        "Weighted MOCU unless another criterion is named, with every row as a target.",
        *("Task", "fastmocu", "Strongest baseline", "Its time", "Result"),
    )
    with _rivals.started(quick) as rivals:
        _print(_dense(rivals, sizes, "wmocu", "weighted-MOCU"))
        _print(_dense(rivals, sizes, "smocu", "soft-MOCU"))
        _print(_in_singles(rivals, sizes.dense))
        _print(_batch(rivals, sizes))
        for search in searches:
            _print(_best(rivals, sizes, *search))
        _print(_many_samples(rivals, *sizes.many_samples))
        _print(_bald(rivals, *sizes.bald))
    print(
        f"\n{WORKED_OUT} Worked out, not run: the baseline scores every pair, so it was timed on a "
        f"slice and scaled. Times within a factor of {TIE} are a tie."
    )
    rivals.report()


def _print(result: Result) -> None:
    name, time = min(result.theirs.items(), key=lambda item: item[1])
    theirs = duration(time) + f" {WORKED_OUT}" * result.worked_out
    row(result.task, duration(result.ours), name, theirs, verdict(time / result.ours))
