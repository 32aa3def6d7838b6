"""One pass over a pool for the criteria that look at each candidate alone.

`probs` is [n, C, S], or [n, 1, S] holding the probability of class 1. `weights` are padded to
whole vectors.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._jit.compile import Kernel, device, inline
from fastmocu._jit.scratch import floats_at
from fastmocu._jit.short_tile import load_shorts, store_shorts
from fastmocu._jit.special import divergence
from fastmocu._jit.vector import (
    LANES,
    Pointer,
    Vector,
    address,
    advance,
    fma,
    lane_sum,
    load,
    maximum,
    nearest,
    prefetch,
    splat,
    store,
)
from fastmocu._samples.kernels.targets import GAPS, fill_utilities, two_class_utility
from fastmocu._types import Floats

_BLOCK = 512  # samples, whose weights stay in the L1 cache for all of a task's rows


class SurveyScratch(NamedTuple):
    tail: int  # one vector
    top: int = 0  # [S], padded
    utilities: int = 0  # [C, S]


@inline
def _load(row: Pointer, k: int, size: int, tail: Pointer) -> Vector:
    """Return the k-th vector of a row, with zeros past the row's end."""
    if (k + 1) * LANES <= size:
        return load(row, k)
    for s in range(LANES):
        tail[s] = row[k * LANES + s] if k * LANES + s < size else 0.0
    return load(tail, 0)


@device
def _add_two_classes(
    row: Pointer,
    following: Pointer,
    w: Pointer,
    size: int,
    utility: Floats,
    tail: Pointer,
    out: Pointer,
) -> None:
    """Add to out[:4] a row's mean chances of classes 0 and 1, and each prediction's regret."""
    no, yes = two_class_utility(utility, 0, GAPS), two_class_utility(utility, 1, GAPS)
    mean_no = mean_yes = regret_no = regret_yes = splat(0.0)
    for k in range((size + LANES - 1) // LANES):
        for line in range(0, LANES, 8):
            prefetch(advance(following, k * LANES + line))
        p, weight = _load(row, k, size, tail), load(w, k)
        gap = fma(p - yes[0], yes[1], yes[2]) - fma(p - no[0], no[1], no[2])
        mean_no, mean_yes = fma(1.0 - p, weight, mean_no), fma(p, weight, mean_yes)
        regret_no = fma(maximum(gap, 0.0), weight, regret_no)
        regret_yes = fma(maximum(0.0 - gap, 0.0), weight, regret_yes)
    for j, lanes in enumerate((mean_no, mean_yes, regret_no, regret_yes)):
        out[j] += lane_sum(lanes)


@Kernel
def survey(
    thread: int,
    start: int,
    stop: int,
    probs: Floats,
    weights: Floats,
    utility: Floats,
    work: Floats,
    at: SurveyScratch,
    out: Floats,
) -> None:
    """Add to out [n, 2, C] the mean probabilities, and the expected regret of each prediction.

    Unless `probs` holds class 1 alone, an empty `utility` stands for 0-1 loss.
    """
    _, stored, size = probs.shape
    w, vectors = address(weights), len(weights) // LANES
    tail, top = floats_at(work, thread, at.tail), floats_at(work, thread, at.top)
    if stored == 1:
        for first in range(0, size, _BLOCK):
            for i in range(start, stop):
                row, sums = advance(address(probs), i * size + first), advance(address(out), 4 * i)
                following = advance(row, size if i + 1 < stop else (start - i) * size + _BLOCK)
                length = min(_BLOCK, size - first)
                _add_two_classes(row, following, advance(w, first), length, utility, tail, sums)
        return
    for i in range(start, stop):
        utilities = source = advance(address(probs), i * stored * size)
        if len(utility):
            utilities = floats_at(work, thread, at.utilities)
            fill_utilities(source, stored, size, utility, GAPS, utilities)
        for j in range(stored):
            for k in range(vectors):
                value = _load(advance(utilities, j * size), k, size, tail)
                store(top, k, maximum(value, load(top, k)) if j else value)
        for j in range(stored):
            total = regret = splat(0.0)
            for k in range(vectors):
                value = _load(advance(utilities, j * size), k, size, tail)
                regret = fma(load(top, k) - value, load(w, k), regret)
                total = fma(_load(advance(source, j * size), k, size, tail), load(w, k), total)
            out[i, 0, j] += lane_sum(total)
            out[i, 1, j] += lane_sum(regret)


@Kernel
def entropies(
    thread: int,
    start: int,
    stop: int,
    probs: Floats,
    scale: float,
    work: Floats,
    at: SurveyScratch,
    out: NDArray[np.int16],
) -> None:
    """Write to out[i, s] the entropy under sample s, times `scale` and rounded. Rows are padded."""
    _, stored, size = probs.shape
    tail = floats_at(work, thread, at.tail)
    for i in range(start, stop):
        source = advance(address(probs), i * stored * size)
        for k in range(out.shape[1] // LANES):
            total = splat(0.0)
            for y in range(stored):
                p = _load(advance(source, y * size), k, size, tail)
                total -= divergence(p - 1.0) + (p - 1.0)  # p log p
                if stored == 1:
                    total -= divergence(0.0 - p) - p
            store_shorts(advance(address(out), i * out.shape[1]), k, nearest(total * scale))


@Kernel
def weigh(
    thread: int, start: int, stop: int, table: NDArray[np.int16], weights: Floats, out: Floats
) -> None:
    """Add table @ weights to `out`."""
    for first in range(0, len(weights), _BLOCK):
        w = advance(address(weights), first)
        for i in range(start, stop):
            row, total = advance(address(table), i * table.shape[1] + first), splat(0.0)
            for k in range(min(_BLOCK, len(weights) - first) // LANES):
                total = fma(load_shorts(row, k, total), load(w, k), total)
            out[i] += lane_sum(total)
