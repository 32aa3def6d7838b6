"""Matrix products outside the sweep.

They run on the package's own tile because BLAS threads keep spinning after a call, which slows
the next parallel kernel, and because BLAS does not promise the same bits for any thread count.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._jit.compile import Kernel, inline, threads_for
from fastmocu._jit.scratch import floats_at, ints_at, scratch
from fastmocu._jit.tile import multiply, multiply_panels, pack
from fastmocu._jit.vector import (
    LANES,
    TILE,
    Pointer,
    address,
    advance,
    fma,
    load,
    magnitude,
    maximum,
    splat,
    store,
)
from fastmocu._samples.kernels.sweep import SMALLEST, Centred
from fastmocu._types import Floats, Ints

_GRAM_ROWS = 128  # rows that `gram` copies at a time


class _ProductScratch(NamedTuple):
    starts: int  # of the rows that `multiply` reads
    result: int
    panel: int
    first: int = 0  # these three are each kernel's own
    second: int = 0
    third: int = 0


def _scratch(threads: int, count: int, depth: int, *own: int) -> tuple[Floats, _ProductScratch]:
    """Allocate room to multiply a panel by `count` rows, and further parts of the sizes `own`."""
    return scratch(
        threads, _ProductScratch(count + TILE, (count + TILE) * LANES, depth * LANES, *own)
    )


def lower_gram(rows: Floats, picks: Ints, weights: Floats) -> Floats:
    """Return the lower triangle of the sum of weight * outer(row, row) over rows[picks]."""
    size = rows.shape[1]
    wide = size + -size % LANES
    shares = max(1, min(len(picks) // (4 * _GRAM_ROWS), (1 << 20) // size**2, 8))
    shares = 1 << shares.bit_length() - 1  # which most numbers of threads can share evenly
    threads = threads_for(len(picks) * size * (size / 40 + 1))
    work = _scratch(threads, size, _GRAM_ROWS, _GRAM_ROWS * wide)
    parts = np.zeros((shares, size, wide))
    _gram(threads, shares, 1, rows, picks, weights, *work, parts)
    return np.tril(parts.sum(axis=0)[:, :size])


def quadratic(candidates: Centred, matrix: Floats, sizes: Floats) -> Floats:
    """Return [2, n]: the sums over outcomes of u' G u / m and of (|u| . sizes)^2 / m.

    The second is the scale of the first's rounding error.
    """
    n, free, size = candidates.rows.shape
    threads = threads_for(n * free * size * (size / 20 + 2))
    work = _scratch(threads, size, size, size * LANES, size * LANES, 2 * LANES)
    out = np.zeros((2, n))
    _quadratic(threads, n, LANES, candidates, matrix, sizes, *work, out)
    return out


@inline
def _begin(
    thread: int, work: Floats, at: _ProductScratch, count: int, stride: int
) -> tuple[Pointer, Pointer, Pointer]:
    """Fill in this thread's row starts, and return them with its room for products and a panel."""
    starts = ints_at(work, thread, at.starts)
    for j in range(count):
        starts[j] = j * stride
    return starts, floats_at(work, thread, at.result), floats_at(work, thread, at.panel)


@Kernel
def _gram(
    thread: int,
    start: int,
    stop: int,
    rows: Floats,
    picks: Ints,
    weights: Floats,
    work: Floats,
    at: _ProductScratch,
    out: Floats,
) -> None:
    """Add the k-th share of the picks' outer products to out[k], for the task's k = `start`."""
    size, share, shares = rows.shape[1], start, len(out)
    starts, result, panel = _begin(thread, work, at, 0, size)
    panels, n_panels = floats_at(work, thread, at.first), out.shape[2] // LANES
    end = (share + 1) * len(picks) // shares
    for first in range(share * len(picks) // shares, end, _GRAM_ROWS):
        # The rows' items become lanes, so nothing is transposed.
        depth = min(_GRAM_ROWS, end - first)
        for k in range(depth):
            row = advance(address(rows), picks[first + k] * size)
            for p in range(size // LANES):
                store(panels, p * _GRAM_ROWS + k, load(row, p))
            if size % LANES:
                last = advance(panels, ((n_panels - 1) * _GRAM_ROWS + k) * LANES)
                store(last, 0, splat(0.0))
                for lane in range(size % LANES):
                    last[lane] = row[size - size % LANES + lane]
        for p in range(n_panels):
            for k in range(depth):
                store(panel, k, load(panels, p * _GRAM_ROWS + k) * weights[first + k])
            left = p * LANES
            for j in range(left, size):
                starts[j - left] = j // LANES * _GRAM_ROWS * LANES + j % LANES
            multiply_panels(panel, panels, starts, size - left, depth, result)
            for j in range(left, size):
                total = advance(address(out), (share * size + j) * out.shape[2])
                store(total, p, load(total, p) + load(result, j - left))


@Kernel
def _quadratic(
    thread: int,
    start: int,
    stop: int,
    candidates: Centred,
    matrix: Floats,
    sizes: Floats,
    work: Floats,
    at: _ProductScratch,
    out: Floats,
) -> None:
    """Work out `quadratic` for one panel of candidates."""
    _, free, size = candidates.rows.shape
    starts, result, panel = _begin(thread, work, at, size, size)
    last_row = floats_at(work, thread, at.first)
    last_result = floats_at(work, thread, at.second)
    sums = floats_at(work, thread, at.third)
    count = stop - start
    for y in range(candidates.mass.shape[1]):
        row, image = (panel, result) if y < free else (last_row, last_result)
        if y < free:
            for lane in range(LANES):
                i = start + min(lane, count - 1)
                pack(advance(address(candidates.rows), (i * free + y) * size), size, row, lane)
            multiply(row, address(matrix), starts, size, size, image)
            for s in range(size):
                store(last_row, s, load(row, s) + (load(last_row, s) if y else splat(0.0)))
                store(last_result, s, load(image, s) + (load(last_result, s) if y else splat(0.0)))
        # Scale by 1 / m before multiplying: the square of a rare outcome's row can underflow.
        for lane in range(LANES):
            mass = candidates.mass[start + min(lane, count - 1), y]
            sums[lane] = 1 / mass if mass > SMALLEST else 0.0
        inverse = load(sums, 0)
        value = extent = splat(0.0)
        for s in range(size):
            u = load(row, s)
            value = fma(u * inverse, load(image, s), value)
            extent = fma(magnitude(u), sizes[s], extent)
        store(sums, 0, maximum(value, 0.0))
        store(sums, 1, extent * inverse * extent)
        for lane in range(count):
            out[0, start + lane] += sums[lane]
            out[1, start + lane] += sums[LANES + lane]
