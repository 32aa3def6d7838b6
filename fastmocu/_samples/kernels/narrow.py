"""Rounds rows to 16-bit integers, after projecting them on a few directions if their rank is low.

The product of two such *narrow* rows is within the product of their two `error`s of the exact one.

Each row is scaled to a norm of `UNIT`, so the bound is as tight for tiny scores as for large ones.
With D entries, rounding moves a unit row by at most d = sqrt(D) / (2 UNIT), and a product by
e = 2 d + d^2. If projection leaves the relative residuals r and r', the product is off by at most
r r' + e <= sqrt(r^2 + e) sqrt(r'^2 + e) times the two norms.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmocu._jit.compile import Kernel, threads_for
from fastmocu._jit.reductions import moments
from fastmocu._jit.scratch import floats_at, scratch
from fastmocu._jit.short_tile import PER_WORD, UNIT, store_shorts
from fastmocu._jit.vector import (
    LANES,
    address,
    advance,
    fma,
    lane_min,
    lane_sum,
    load,
    minimum,
    nearest,
    padded,
    splat,
    store,
)
from fastmocu._types import Floats, Ints

_ROWS_PER_TASK = 64
_SMALLEST_ROW = 1e-290  # a row under this has no usable reciprocal, and counts as 0


class _NarrowScratch(NamedTuple):
    row: int
    projected: int
    shorts: int


def narrow(
    rows: Floats, picks: Ints, weights: Floats, factors: Floats, basis: Floats
) -> tuple[Floats, Floats]:
    """Round factors * (rows[picks] - their mean) for `multiply_shorts`, and return the errors too.

    The mean is by `weights`, which may be all 0. `basis` is [k, S] and orthonormal, and with
    k = 0 nothing is projected.
    """
    size, depth = rows.shape[1], len(basis) or rows.shape[1]
    out, error = np.empty((len(picks), -(-depth // PER_WORD) + 1)), np.empty(len(picks))
    threads = threads_for(len(picks) * size * (1 + len(basis) / 8))
    work = scratch(threads, _NarrowScratch(size + LANES, depth + LANES, depth + LANES))
    arguments = rows, picks, weights, factors, padded(basis), *work, out, error
    _narrow(threads, len(picks), _ROWS_PER_TASK, *arguments)
    return out, error


@Kernel
def _narrow(
    thread: int,
    start: int,
    stop: int,
    rows: Floats,
    picks: Ints,
    weights: Floats,
    factors: Floats,
    basis: Floats,
    work: Floats,
    at: _NarrowScratch,
    out: Floats,
    out_error: Floats,
) -> None:
    size, rank, words = rows.shape[1], len(basis), out.shape[1] - 1
    depth = rank if rank else size
    vectors, kept_vectors = (size + LANES - 1) // LANES, (depth + LANES - 1) // LANES
    row, shorts = floats_at(work, thread, at.row), floats_at(work, thread, at.shorts)
    kept = floats_at(work, thread, at.projected) if rank else row
    store(row, vectors - 1, splat(0.0))
    store(kept, kept_vectors - 1, splat(0.0))
    rounding = 0.5 * math.sqrt(depth) / UNIT  # the most that it moves a unit row
    rounding = rounding * (2 + rounding) + 1e-9
    for i in range(start, stop):
        source = advance(address(rows), picks[i] * size)
        mean = moments(address(weights), source, size, 0.0, 1.0)[0]
        for k in range(size // LANES):
            store(row, k, (load(source, k) - mean) * load(address(factors), k))
        for s in range(size - size % LANES, size):
            row[s] = (source[s] - mean) * factors[s]
        # The squares could underflow, so first bring the largest entry to 1.
        lowest = squares = splat(0.0)
        for k in range(vectors):
            lowest = minimum(minimum(load(row, k), 0.0 - load(row, k)), lowest)
        largest = -lane_min(lowest)
        scale = 1 / largest if largest > _SMALLEST_ROW else 0.0
        for k in range(vectors):
            squares = fma(load(row, k) * scale, load(row, k) * scale, squares)
        norm = largest * math.sqrt(lane_sum(squares))
        scale = 1 / norm if norm > 0 else 0.0

        outside = 1.0 if rank else 0.0
        for j in range(rank):
            total, direction = splat(0.0), advance(address(basis), j * basis.shape[1])
            for k in range(vectors):
                total = fma(load(row, k), load(direction, k), total)
            kept[j] = lane_sum(total)
            outside -= (kept[j] * scale) ** 2
        for k in range(kept_vectors):
            store_shorts(shorts, k, nearest(load(kept, k) * scale * float(UNIT)))
        for k in range(words):
            out[i, k] = shorts[k]
        out[i, words] = norm / UNIT
        out_error[i] = norm * math.sqrt(max(outside, 0.0) + rounding)
