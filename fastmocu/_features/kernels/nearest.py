"""Finds each row's nearest landmarks, without ever storing all its distances."""

from typing import NamedTuple

import numpy as np

from fastmocu import _tuning
from fastmocu._jit.compile import Kernel, threads_for
from fastmocu._jit.scratch import floats_at, ints_at, scratch
from fastmocu._jit.tile import multiply, pack
from fastmocu._jit.vector import (
    LANES,
    TILE,
    address,
    advance,
    fma,
    lane_bits,
    load,
    splat,
    store,
    where,
)
from fastmocu._types import Floats, Ints

_BLOCK, _PANELS = 8 * TILE, 8  # landmarks that stay in the cache while so many panels meet them


class _NearestScratch(NamedTuple):
    panels: int
    kept: int  # for each panel, its best gaps so far in rising order, and then their landmarks
    dots: int
    starts: int


def nearest(rows: Floats, landmarks: Floats, count: int) -> tuple[Ints, Floats]:
    """Return the `count` nearest landmarks of each row [n, count], and their squared distances."""
    (n, width), rows = rows.shape, np.ascontiguousarray(rows)
    if landmarks.shape[1] != width or len(landmarks) < count:
        raise ValueError(f"rows of width {width} have no {count} nearest of {landmarks.shape}")
    each, room = len(landmarks) * (1 + width / 30), _BLOCK + TILE  # nanoseconds for one row
    threads, step = threads_for(n * each), _PANELS * LANES
    work = scratch(threads, _NearestScratch(step * width, 2 * step * count, room * LANES, room))
    theirs = np.ascontiguousarray(landmarks), np.einsum("nd,nd->n", landmarks, landmarks)
    found, gaps = np.empty((n, count), np.int64), np.empty((n, count))
    size = step * threads * max(1, int(_tuning.current().slice_nanoseconds / each / step))
    for start in range(0, n, size):  # Python gets control between them, to act on Ctrl-C
        part, out = rows[start:][:size], (found[start:][:size], gaps[start:][:size])
        _nearest(threads, len(part), step, part, *theirs, *work, *out)
    return found, np.maximum(gaps + np.einsum("nd,nd->n", rows, rows)[:, None], 0)


@Kernel
def _nearest(
    thread: int,
    start: int,
    stop: int,
    rows: Floats,
    landmarks: Floats,
    norms: Floats,
    work: Floats,
    at: _NearestScratch,
    out_found: Ints,
    out_gaps: Floats,
) -> None:
    """Lanes hold rows. A gap is the squared distance, less the row's own squared norm."""
    width, count, n = rows.shape[1], out_gaps.shape[1], stop - start
    panels, kept = floats_at(work, thread, at.panels), floats_at(work, thread, at.kept)
    dots, starts = floats_at(work, thread, at.dots), ints_at(work, thread, at.starts)
    n_panels = (n + LANES - 1) // LANES
    for i in range(n_panels * LANES):
        row = advance(address(rows), (start + min(i, n - 1)) * width)
        pack(row, width, advance(panels, i // LANES * LANES * width), i % LANES)
    for k in range(2 * n_panels * count):
        store(kept, k, splat(np.inf if k // count % 2 == 0 else 0.0))

    for first in range(0, len(landmarks), _BLOCK):
        size = min(_BLOCK, len(landmarks) - first)
        for j in range(size):
            starts[j] = (first + j) * width
        for p in range(n_panels):
            panel, best = advance(panels, p * LANES * width), advance(kept, 2 * p * count * LANES)
            multiply(panel, address(landmarks), starts, size, width, dots)
            for j in range(size):
                gap = fma(load(dots, j), -2.0, norms[first + j])
                if lane_bits(gap < load(best, count - 1)):
                    number = splat(first + j)
                    for k in range(count):  # it goes in its place, and pushes the rest along
                        other, its = load(best, k), load(best, count + k)
                        closer = gap < other
                        store(best, k, where(closer, gap, other))
                        store(best, count + k, where(closer, number, its))
                        gap, number = where(closer, other, gap), where(closer, its, number)

    for i in range(n):
        best = advance(kept, 2 * (i // LANES) * count * LANES + i % LANES)
        for k in range(count):
            out_gaps[start + i, k] = best[k * LANES]
            out_found[start + i, k] = np.int64(best[(count + k) * LANES])
