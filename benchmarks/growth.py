"""How time and memory grow with the pool: ``python -m benchmarks.growth [--quick] [--out PNG]``."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fastmocu as fm
from fastmocu._extras import require

from . import _hardware, _pools
from ._markdown import duration, figure, megabytes, row, table
from ._measure import best_seconds, peak_bytes
from ._pools import Floats

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "growth.png"
SIZES = [1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000]
N_SAMPLES = 100
# N, S and C: few rows, so that the largest pools stay under half a gigabyte.
MORE_SAMPLES = [(200, size, 2) for size in (1000, 3000, 10_000, 30_000, 100_000, 300_000)]
MORE_CLASSES = [(100, 50, classes) for classes in (3, 10, 30, 100, 300, 1000)]
COMPILES_ALL = 10_000  # rows from which the search uses each of its shortcuts

CALLS: dict[str, Callable[[Floats], Any]] = {
    "score": partial(fm.score, progress=False),
    "select": partial(fm.select, seed=0, progress=False),
    "select(rtol=0.01)": partial(fm.select, rtol=0.01, seed=0, progress=False),
}


class Series(NamedTuple):
    pool: str
    call: str
    largest: int  # the slower ones stop early


QUADRATIC = Series("wide", "score", 30_000)
SERIES = [
    Series("grid", "score", 100_000),
    Series("grid", "select", 1_000_000),
    QUADRATIC,
    Series("wide", "select", 300_000),
    Series("wide", "select(rtol=0.01)", 300_000),
]


def measure(call: str, probs: Floats, budget: float) -> tuple[float, int]:
    """Seconds and peak bytes. Tracing slows a call, so they come from separate calls."""
    job = partial(CALLS[call], probs)
    peak = peak_bytes(job)
    return best_seconds(job, budget), peak


def against_n(largest: int, budget: float) -> dict[Series, Floats]:
    """For each series, rows of (N, seconds, bytes)."""
    table(
        f"Weighted MOCU with S = {N_SAMPLES}, C = 2 and T = N. Allocation leaves out the pool.",
        *("Pool", "Call", "N", "Time", "Peak allocation"),
    )
    curves = {}
    for series in SERIES:
        make = _pools.BY_NAME[series.pool]
        for n in (SIZES[0], COMPILES_ALL):
            CALLS[series.call](make(n, N_SAMPLES))
        points = []
        for n in SIZES:
            if n <= min(largest, series.largest):
                time, peak = measure(series.call, make(n, N_SAMPLES), budget)
                row(series.pool, f"`{series.call}`", f"{n:,}", duration(time), megabytes(peak))
                points.append((n, time, peak))
        curves[series] = np.array(points)
    return curves


def against_shape(change: str, shapes: Sequence[Sequence[int]], budget: float) -> None:
    """Each shape is N, S and C. The factors are over the first."""
    table(
        f"`score` on the wide pool, with {change}.",
        *("N = T", "S", "C", "Time", "Factor", "Peak allocation", "Factor"),
    )
    usual = None
    for shape in shapes:
        probs = _pools.wide(*shape)
        CALLS["score"](probs)  # compiles
        time, peak = measure("score", probs, budget)
        usual = usual or (time, peak)
        costs = duration(time), figure(time / usual[0]), megabytes(peak), figure(peak / usual[1])
        row(*(f"{size:,}" for size in shape), *costs)


def plot(curves: dict[Series, Floats], picture: Any) -> None:
    times, memory = picture.subplots(1, 2, sharex=True)
    lines = dict(zip(CALLS, ("o-", "s--", "^:"), strict=True))
    for series, points in curves.items():
        n, time, peak = points.T
        style = {"color": "C0" if series.pool == "grid" else "C1", "markersize": 4}
        times.loglog(n, time, lines[series.call], label=f"{series.call}, {series.pool}", **style)
        memory.loglog(n, peak / 1e6, lines[series.call], **style)
    ends = np.array([SIZES[0], max(points[-1, 0] for points in curves.values())])
    guide = {"color": "0.6", "linewidth": 1, "zorder": 1}
    memory.loglog(ends, ends * N_SAMPLES * 8 / 1e6, label="the pool itself", **guide)
    n, time, _ = curves[QUADRATIC][-1]
    times.set_ylim(times.get_ylim())  # the guide may leave the picture
    times.loglog(ends, time * (ends / n) ** 2, label="slope of N²", **guide)
    for axes, label in ((times, "Time (s)"), (memory, "Peak allocation (MB)")):
        axes.set(xlabel="Candidates and targets, N", ylabel=label)
        axes.grid(alpha=0.25)
        axes.legend(fontsize="small", loc="upper left")
    picture.suptitle(f"Weighted MOCU on a low-rank grid and on a wide prior, S = {N_SAMPLES}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes: a check, not a result")
    parser.add_argument(
        "--out", type=Path, help="default: docs/figures/growth.png, or with --quick results/"
    )
    args = parser.parse_args()
    picture = require("matplotlib.figure", "plot").Figure((10, 4.2), layout="constrained")
    out = args.out or (Path("results", FIGURE.name) if args.quick else FIGURE)
    out.parent.mkdir(parents=True, exist_ok=True)
    budget = 0.0 if args.quick else 0.5
    print(_hardware.describe())
    plot(against_n(COMPILES_ALL if args.quick else SIZES[-1], budget), picture)
    picture.savefig(out, dpi=110)
    tenfold = (200 if args.quick else 2000, N_SAMPLES, 2) * (1 + 9 * np.eye(4, 3, -1, dtype=int))
    against_shape("one size at a time made ten times larger", tenfold.tolist(), budget)
    for change, shapes in (("more samples", MORE_SAMPLES), ("more classes", MORE_CLASSES)):
        against_shape(change, shapes[:3] if args.quick else shapes, budget)
    print(f"\nSaved {out}")


if __name__ == "__main__":
    main()
