"""Computes a Gaussian process's covariances between two sets of points, and matrix products."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu import _tuning
from fastmocu._jit.compile import Kernel, inline, threads_for
from fastmocu._jit.scratch import floats_at, ints_at, scratch
from fastmocu._jit.single_tile import WIDE, multiply_singles
from fastmocu._jit.special import exp
from fastmocu._jit.tile import multiply
from fastmocu._jit.vector import (
    LANES,
    TILE,
    Pointer,
    address,
    advance,
    as_singles,
    fma,
    load,
    maximum,
    minimum,
    sqrt,
    store,
)
from fastmocu._types import Floats

_BLOCK = 16 * TILE  # rows whose products with a panel stay in L1
_ITEM_ROWS = 4 * _BLOCK  # enough to make up for packing the panel


class Points(NamedTuple):
    """A set of points, as the covariance reads them. Two points a and b have the covariance

    scale_a scale_b (the `Terms` of their places + factors_a . factors_b)
    """

    place: Any  # [n, D]; see `covariance_from_dots` if it is no array
    factors: Floats  # [n, E]
    scale: Floats  # [n]


class Terms(NamedTuple):
    """The coefficients of the covariance of two places a and b that are d apart, which is

    smooth (1 + d) exp(-d) + linear a . b + gentle exp(-rate d^2)
    """

    smooth: float = 0.0
    linear: float = 0.0
    gentle: float = 0.0
    rate: float = 0.0


class _Mix(NamedTuple):
    smooth: float
    linear: float
    gentle: float
    rate: float
    triangular: bool  # column j has no factors after its j-th
    given: bool = False  # the output holds the places' dot products already


class _CovarianceScratch(NamedTuple):
    place: int  # two panels
    factors: int
    lanes: int  # the columns' squared norms, then their scales
    dots: int  # two blocks of products
    sums: int
    starts: int


class Side(NamedTuple):
    """`Points` as contiguous arrays in float32 or float64, with their places' squared norms."""

    place: NDArray[Any]
    factors: NDArray[Any]
    scale: Floats
    norms: Floats  # of the places, squared


def side_of(points: Points, more_factors: Floats | None = None, rough: bool = False) -> Side:
    """Return the points as a `Side`. A `rough` one is multiplied in float32, in half the time."""
    (place, factors, scale), whole = points, np.ascontiguousarray
    precision = np.float32 if rough else np.float64
    norms = np.einsum("nd,nd->n", place, place) if place.size else scale
    if more_factors is not None:
        factors = np.concatenate([factors, more_factors], axis=1, dtype=precision)
    return Side(whole(place, precision), whole(factors, precision), whole(scale), whole(norms))


def covariance(rows: Points | Side, columns: Points | Side, terms: Terms) -> Floats:
    """Return the covariance of each row with each column. No entry depends on the other points."""
    sides = [x if isinstance(x, Side) else side_of(x) for x in (rows, columns)]
    return _run(sides[0], sides[1], _Mix(*terms, False))


def covariance_from_dots(rows: Points, columns: Points, dots: Floats, terms: Terms) -> Floats:
    """Return the `covariance` of points whose places are known only by their dot products, `dots`.

    Each `place` must hold the squared norms instead. `dots` may be overwritten.
    """
    sides = [
        side_of(points._replace(place=np.empty((len(points.scale), 0))))._replace(
            norms=points.place
        )
        for points in (rows, columns)
    ]
    return _run(sides[0], sides[1], _Mix(*terms, False, True), np.ascontiguousarray(dots))


def product(rows: Floats, columns: Floats, triangular: bool = False) -> Floats:
    """Return rows @ columns.T. `triangular` promises that `columns` is lower triangular."""
    sides = (side_of(Points(np.empty((len(a), 0)), a, np.ones(len(a)))) for a in (rows, columns))
    return _run(next(sides), next(sides), _Mix(*Terms(), triangular))


def _run(rows: Side, columns: Side, mix: _Mix, out: Floats | None = None) -> Floats:
    shapes = [(side.place.shape[1], side.factors.shape[1]) for side in (rows, columns)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"points of widths {shapes[0]} and {shapes[1]} have no covariance")
    if rows.factors.dtype != columns.factors.dtype:
        raise ValueError("both sides must be rough, or neither")
    (width, depth), rough = shapes[0], rows.factors.dtype == np.float32
    out = np.empty((len(rows.scale), len(columns.scale))) if out is None else out
    each = 1 + out.shape[1] * (2 + (width + depth) / 20)  # nanoseconds for one row, roughly
    threads, lanes = threads_for(len(out) * each), WIDE if rough else LANES
    block = (_BLOCK + TILE) * lanes
    work = scratch(
        threads, _CovarianceScratch(width * LANES, depth * LANES, 2 * lanes, block, block, block)
    )
    # Python gets control between slices of rows, to act on Ctrl-C.
    size = _ITEM_ROWS * max(1, int(_tuning.current().slice_nanoseconds / each / _ITEM_ROWS))
    for start in range(0, len(out), size):
        part, side = out[start : start + size], Side._make(a[start : start + size] for a in rows)
        items = -(-len(part) // _ITEM_ROWS) * -(-out.shape[1] // lanes)
        # Threads that wrote neighbouring columns would fight over their cache lines.
        step = max(1, min(16, items // (4 * threads)))
        _kernel(rough)(threads, items, step, side, columns, mix, *work, part)
    return out


@inline
def _unchanged(pointer: Pointer) -> Pointer:
    return pointer


@functools.cache
def _kernel(rough: bool) -> Kernel:
    lanes, vectors = (WIDE, 2) if rough else (LANES, 1)
    as_panel, times = (as_singles, multiply_singles) if rough else (_unchanged, multiply)

    @inline
    def products(
        panel: Pointer,
        source: Any,
        first: int,
        count: int,
        depth: int,
        starts: Pointer,
        out: Pointer,
    ) -> None:
        for i in range(count):
            starts[i] = (first + i) * source.shape[1]
        times(panel, address(source), starts, count, depth, out)
        if not depth:
            for i in range(count * lanes):
                out[i] = 0.0

    def worker(
        thread: int,
        start: int,
        stop: int,
        rows: Side,
        columns: Side,
        mix: _Mix,
        work: Floats,
        at: _CovarianceScratch,
        out: Floats,
    ) -> None:
        """Fill items `start` to `stop` of `out`, each a panel of columns by `_ITEM_ROWS` rows."""
        (n_rows, n_columns), width = out.shape, columns.place.shape[1]
        n_panels, stride = (n_columns + lanes - 1) // lanes, columns.factors.shape[1]
        place = as_panel(floats_at(work, thread, at.place))
        factors = as_panel(floats_at(work, thread, at.factors))
        dots, sums = floats_at(work, thread, at.dots), floats_at(work, thread, at.sums)
        norms, starts = floats_at(work, thread, at.lanes), ints_at(work, thread, at.starts)
        scales = advance(norms, lanes)
        for item in range(start, stop):
            left, top = item % n_panels * lanes, item // n_panels * _ITEM_ROWS
            used, bottom = min(lanes, n_columns - left), min(top + _ITEM_ROWS, n_rows)
            depth = min(stride, left + used) if mix.triangular else stride
            for lane in range(lanes):
                j = left + min(lane, used - 1)
                norms[lane], scales[lane] = columns.norms[j], columns.scale[j]
                for k in range(width):
                    place[k * lanes + lane] = columns.place[j, k]
                for k in range(depth):
                    factors[k * lanes + lane] = columns.factors[j, k]

            for first in range(top, bottom, _BLOCK):
                count = min(_BLOCK, bottom - first)
                products(factors, rows.factors, first, count, depth, starts, sums)
                if mix.given:
                    for i in range(count):
                        for lane in range(lanes):
                            dots[i * lanes + lane] = out[first + i, left + min(lane, used - 1)]
                elif width:
                    products(place, rows.place, first, count, width, starts, dots)
                if width or mix.given:  # in two short loops, to keep more vectors in flight
                    for i in range(count * vectors):
                        dot, total = load(dots, i), load(norms, i % vectors)
                        total += rows.norms[first + i // vectors]
                        store(sums, i, fma(dot, mix.linear, load(sums, i)))
                        store(dots, i, sqrt(maximum(fma(dot, -2.0, total), 0.0)))
                    for i in range(count * vectors):
                        distance = minimum(load(dots, i), 200.0)
                        decay = exp(0.0 - distance) * fma(distance, mix.smooth, mix.smooth)
                        store(sums, i, load(sums, i) + decay)
                    for i in range(count * vectors if mix.gentle else 0):
                        power = maximum(load(dots, i) * load(dots, i) * -mix.rate, -200.0)
                        store(sums, i, fma(exp(power), mix.gentle, load(sums, i)))
                for i in range(count):
                    row = advance(address(out), (first + i) * n_columns + left)
                    scale = rows.scale[first + i]
                    if used == lanes:
                        for v in range(vectors):
                            store(row, v, load(sums, i * vectors + v) * (load(scales, v) * scale))
                    else:
                        for lane in range(used):
                            row[lane] = sums[i * lanes + lane] * (scales[lane] * scale)

    worker.__name__ = "rough_covariance" if rough else "covariance"
    return Kernel(worker)
