"""Matrix products outside the sweep.

They run on the package's own tile because BLAS threads keep spinning after a call, which slows
the next parallel kernel, and because BLAS does not promise the same bits for any thread count.
"""

import numpy as np

from fastmocu._kernels.simd.compile import Kernel, inline
from fastmocu._kernels.simd.tile import multiply, pack
from fastmocu._kernels.simd.vector import (
    LANES,
    TILE,
    Pointer,
    address,
    advance,
    align,
    fma,
    load,
    maximum,
    splat,
    store,
)
from fastmocu._kernels.sweep import SMALLEST, Candidates
from fastmocu._types import Floats, Ints

GRAM_ROWS = 256  # rows that `gram` transposes at a time


def scratch(threads: int, vectors: int, scalars: int, count: int) -> tuple[Floats, Ints]:
    """Per-thread room for some vectors and scalars, and for `count` results of `multiply`."""
    floats = np.empty((threads, 8 + (vectors + count + TILE) * LANES + scalars))
    return floats, np.empty((threads, count + TILE), np.int64)


@inline
def _begin(
    thread: int, floats: Floats, ints: Ints, count: int, stride: int
) -> tuple[Pointer, Pointer, Pointer]:
    """This thread's row starts, its room for their products, and the rest of its scratch."""
    starts = advance(address(ints), thread * ints.shape[1])
    for j in range(count):
        starts[j] = j * stride
    result = align(advance(address(floats), thread * floats.shape[1]))
    return starts, result, advance(result, (count + TILE) * LANES)


@Kernel
def project(
    thread: int,
    start: int,
    stop: int,
    rows: Floats,
    basis: Floats,
    floats: Floats,
    ints: Ints,
    out: Floats,
) -> None:
    """out = rows @ basis.T, `LANES` rows a task. Needs scratch(threads, S, 0, len(basis))."""
    size = rows.shape[1]
    rank = len(basis)
    starts, result, panel = _begin(thread, floats, ints, rank, size)
    for lane in range(LANES):
        pack(advance(address(rows), min(start + lane, stop - 1) * size), size, panel, lane)
    multiply(panel, address(basis), starts, rank, size, result)
    for lane in range(stop - start):
        for j in range(rank):
            out[start + lane, j] = result[j * LANES + lane]


@Kernel
def gram(
    thread: int,
    start: int,
    stop: int,
    rows: Floats,
    picks: Ints,
    weights: Floats,
    floats: Floats,
    ints: Ints,
    out: Floats,
) -> None:
    """Each out[k] gets, in its lower triangle, one share of the sum of weight * outer(row, row).

    The sum is over rows[picks], and `out` must start at zero. Its number of shares fixes the
    order of summation. Needs scratch(threads, GRAM_ROWS, GRAM_ROWS * S, S).
    """
    size, share, shares = rows.shape[1], start, len(out)
    starts, result, panel = _begin(thread, floats, ints, size, GRAM_ROWS)
    transposed = advance(panel, GRAM_ROWS * LANES)
    for first in range(share * GRAM_ROWS, len(picks), shares * GRAM_ROWS):
        depth = min(GRAM_ROWS, len(picks) - first)
        for left in range(0, size, LANES):
            width = min(LANES, size - left)
            for k in range(depth):
                row = advance(address(rows), picks[first + k] * size + left)
                for lane in range(LANES):
                    value = row[lane] if lane < width else 0.0
                    panel[k * LANES + lane] = value * weights[first + k]
                    if lane < width:
                        transposed[(left + lane) * GRAM_ROWS + k] = value
            count = left + width
            for j in range(count):
                starts[j] = j * GRAM_ROWS
            multiply(panel, transposed, starts, count, depth, result)
            for lane in range(width):
                for j in range(left + lane + 1):
                    out[share, left + lane, j] += result[j * LANES + lane]


@Kernel
def quadratic(
    thread: int,
    start: int,
    stop: int,
    candidates: Candidates,
    matrix: Floats,
    sizes: Floats,
    floats: Floats,
    ints: Ints,
    out: Floats,
) -> None:
    """out[0] = sum over outcomes of u' G u / m, and out[1] the same of (|u| . sizes)^2.

    The second is the scale of the first's rounding error. A task is `LANES` candidates.
    Needs scratch(threads, 3 S + 2, 0, S).
    """
    _, free, size = candidates.rows.shape
    starts, result, panel = _begin(thread, floats, ints, size, size)
    last_row = advance(panel, size * LANES)
    last_result = advance(last_row, size * LANES)
    sums = advance(last_result, size * LANES)
    count = stop - start
    for y in range(free + 1):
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
            extent = fma(maximum(u, 0.0 - u), sizes[s], extent)
        store(sums, 0, maximum(value, 0.0))
        store(sums, 1, extent * inverse * extent)
        for lane in range(count):
            out[0, start + lane] += sums[lane]
            out[1, start + lane] += sums[LANES + lane]
