"""Multiplies candidates by target columns over one block of the samples, and adds up the blocks."""

from typing import NamedTuple

from fastmocu._jit.compile import Kernel, call, threads_for
from fastmocu._jit.scratch import floats_at, ints_at, scratch
from fastmocu._jit.tile import pack
from fastmocu._jit.vector import LANES, TILE, address, advance, load, store
from fastmocu._samples.kernels import panel_products
from fastmocu._samples.kernels.panel_products import SPLIT, Operands
from fastmocu._types import Floats, Ints

_PANELS, _COLUMNS = 6, 48  # taken at a time
_PACKED = 2048 // LANES  # this many samples of a panel stay in the L1 cache while it is filled


class Wanted(NamedTuple):
    """Says which rows and columns `add_products` is to multiply.

    Row i of `order`, for i < `mirrored`, may skip the columns whose rank is under i, because the
    caller gets those products from symmetry.
    """

    order: Ints  # of the rows
    mirrored: int
    picks: Ints  # increasing rows of the columns. With SPLIT, regrets are even and gaps are odd
    ranks: Ints  # of the picks
    layout: int  # DENSE or SPLIT


class _BlockScratch(NamedTuple):
    panels: int
    products: int
    places: int
    starts: int
    bases: int
    ends: int
    notes: int


def add_products(rows: Floats, columns: Floats, wanted: Wanted, out: Floats) -> None:
    """Add columns[picks] @ rows[order].T to out[picks, :n]. The width of `out` is whole vectors."""
    n, depth = rows.shape
    multiplier, room = panel_products.MULTIPLIERS[wanted.layout], _COLUMNS + 1 + TILE
    group = multiplier.group
    panels = group if group > 1 else max(1, min(_PANELS, n // (4 * LANES)))
    threads, span = threads_for(n * len(wanted.picks) * depth / 24), room * LANES
    notes = multiplier.notes(room, depth)
    work = scratch(
        threads, _BlockScratch(panels * LANES * depth, panels * span, room, room, room, room, notes)
    )
    code = panel_products.compiled(wanted.layout).address
    _add_products(threads, n, panels * LANES, code, group, span, rows, columns, wanted, *work, out)


@Kernel
def _add_products(
    thread: int,
    start: int,
    stop: int,
    multiplier: int,
    group: int,
    span: int,
    rows: Floats,
    columns: Floats,
    wanted: Wanted,
    work: Floats,
    at: _BlockScratch,
    out: Floats,
) -> None:
    """Multiply the few panels of one task by the columns that they need."""
    depth, n_panels = rows.shape[1], (stop - start + LANES - 1) // LANES
    panels, products = floats_at(work, thread, at.panels), floats_at(work, thread, at.products)
    places, starts = ints_at(work, thread, at.places), ints_at(work, thread, at.starts)
    bases, ends = ints_at(work, thread, at.bases), ints_at(work, thread, at.ends)
    notes, panel_size = floats_at(work, thread, at.notes), LANES * depth
    for p in range(n_panels + -n_panels % group):
        for first in range(0, depth, _PACKED):
            piece = advance(panels, p * panel_size + first * LANES)
            for lane in range(LANES):
                i = wanted.order[min(start + p * LANES + lane, stop - 1)]
                row = advance(address(rows), i * depth + first)
                pack(row, min(_PACKED, depth - first), piece, lane)

    least_rank, position = start if stop <= wanted.mirrored else 0, 0
    while position < len(wanted.picks):
        count = size = 0
        while position < len(wanted.picks):
            pick = wanted.picks[position]
            begins_target = wanted.layout != SPLIT or pick % 2 == 0
            if begins_target and count >= _COLUMNS:
                break
            if wanted.ranks[position] >= least_rank:
                if begins_target:
                    bases[size] = pick * depth
                    size += 1
                places[count], starts[count], ends[size - 1] = pick, pick * depth, count + 1
                count += 1
            position += 1
        for p in range(0, n_panels, group):
            panel, result = advance(panels, p * panel_size), advance(products, p * span)
            pointers = panel, address(columns), result, notes, starts, bases, ends
            sizes = group, panel_size, span, size, count, depth
            call(multiplier, (Operands(*pointers, *sizes, p == 0),))
        for j in range(count):
            total = advance(address(out), places[j] * out.shape[1] + start)
            for p in range(n_panels):
                store(total, p, load(total, p) + load(advance(products, p * span), j))
