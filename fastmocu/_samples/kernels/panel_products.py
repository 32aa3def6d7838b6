"""The multipliers: routines that multiply panels of candidates by a block of target columns.

There is one for each layout of the columns. Each is compiled only when a pool needs it, and is
called by address.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

from fastmocu._jit import sparse, split
from fastmocu._jit.compile import device, inline, native
from fastmocu._jit.scratch import as_ints
from fastmocu._jit.short_tile import multiply_shorts
from fastmocu._jit.tile import multiply
from fastmocu._jit.vector import Pointer, advance, as_singles, splat, store

# What is known about the columns.
DENSE = 0
SPLIT = 1  # each target has two: max(0, -g) and g
SPARSE = 2  # most entries are 0
SPARSE_GAPS = 3  # or they add up to 1 with those of the target's first column, its regret
NARROW = 4  # both sides come from `narrow`
LISTED = (SPARSE, SPARSE_GAPS)
IN_SINGLES = {DENSE: 5, SPLIT: 6}  # the same layouts, with both sides in float32


class Operands(NamedTuple):
    """The arguments of a multiplier: panels of candidates, target columns and room for products."""

    panels: Pointer
    source: Pointer
    out: Pointer
    notes: Pointer  # scratch for what a multiplier works out once per block
    starts: Pointer  # per column, in `source`
    bases: Pointer  # per target: where its first column starts, used or not
    ends: Pointer  # per target: where its columns end among `starts`
    n_panels: int  # 1 or the multiplier's group
    panel_size: int
    span: int  # of one panel's products in `out`
    n_targets: int
    n_columns: int
    depth: int
    is_new: bool  # whether this is the first call with this block


def _dense(x: Operands) -> None:
    multiply(x.panels, x.source, x.starts, x.n_columns, x.depth, x.out)


def _narrow(x: Operands) -> None:
    multiply_shorts(x.panels, x.source, x.starts, x.n_columns, x.depth - 1, x.out)


def _dense_singles(x: Operands) -> None:
    multiply(as_singles(x.panels), as_singles(x.source), x.starts, x.n_columns, x.depth, x.out)


@inline
def _split_of(x: Operands, panels: Pointer, source: Pointer, times: Callable[..., None]) -> None:
    masks = as_ints(x.notes)
    if x.is_new:
        for i in range(x.n_targets):
            gap = advance(source, x.bases[i] + x.depth)
            split.mark(gap, x.depth, advance(masks, i * split.n_masks(x.depth)))
    targets = x.starts, x.ends, masks, x.n_targets
    times((panels, x.panel_size), x.n_panels, source, targets, x.depth, (x.out, x.span))


_times_doubles, _times_singles = split.multiplier(split.GROUP), split.multiplier(2 * split.GROUP)


def _split(x: Operands) -> None:
    _split_of(x, x.panels, x.source, _times_doubles)


def _split_singles(x: Operands) -> None:
    _split_of(x, as_singles(x.panels), as_singles(x.source), _times_singles)


@device
def _listed(x: Operands, gaps: bool) -> None:
    # There is a list for each target's first column, followed by one for each column in use.
    lists = x.n_targets + x.n_columns
    ends, factors = as_ints(x.notes), advance(x.notes, lists)
    places = as_ints(advance(factors, lists))
    values = advance(factors, lists * (1 + x.depth) + 1)
    if x.is_new:
        used = k = column = 0
        for i in range(x.n_targets):
            base, first = advance(x.source, x.bases[i]), k
            for j in range(column - 1, x.ends[i]):
                count, factor = 0, 1.0
                if k == first or x.starts[j] != x.bases[i]:
                    row = base if k == first else advance(x.source, x.starts[j])
                    lists_end = advance(places, used), advance(values, used)
                    may_shift = gaps and k > first
                    count, factor = sparse.list_entries(row, base, x.depth, may_shift, *lists_end)
                used += count
                ends[k], factors[k] = used, factor
                k += 1
            column = x.ends[i]

    # A lone panel is multiplied three times over, which is as quick as the loop allows.
    step, span = (x.panel_size, x.span) if x.n_panels > 1 else (0, 0)
    panels = x.panels, advance(x.panels, step), advance(x.panels, 2 * step)
    zero = splat(0.0)
    used = k = column = 0
    for i in range(x.n_targets):
        a, b, c = sparse.add_entries(panels, places, values, (used, ends[k]), (zero, zero, zero))
        for j in range(column, x.ends[i]):
            k += 1
            sums = a * factors[k], b * factors[k], c * factors[k]
            sums = sparse.add_entries(panels, places, values, (ends[k - 1], ends[k]), sums)
            store(x.out, j, sums[0])
            store(advance(x.out, span), j, sums[1])
            store(advance(x.out, 2 * span), j, sums[2])
        used, column = ends[k], x.ends[i]
        k += 1


def _sparse(x: Operands) -> None:
    _listed(x, False)  # a rare class would lose its digits as the complement of a common one


def _sparse_gaps(x: Operands) -> None:
    _listed(x, True)


def _mask_size(columns: int, depth: int) -> int:
    return columns * split.n_masks(depth)


def _list_size(columns: int, depth: int) -> int:
    return 4 * columns * (depth + 2)


class Multiplier(NamedTuple):
    function: Callable[[Operands], None]
    group: int  # panels that it takes together
    notes: Callable[[int, int], int]  # their size, for so many columns of such a depth


MULTIPLIERS = {
    DENSE: Multiplier(_dense, 1, lambda columns, depth: 0),
    SPLIT: Multiplier(_split, split.GROUP, _mask_size),
    SPARSE: Multiplier(_sparse, sparse.GROUP, _list_size),
    SPARSE_GAPS: Multiplier(_sparse_gaps, sparse.GROUP, _list_size),
    NARROW: Multiplier(_narrow, 1, lambda columns, depth: 0),
    IN_SINGLES[DENSE]: Multiplier(_dense_singles, 1, lambda columns, depth: 0),
    IN_SINGLES[SPLIT]: Multiplier(_split_singles, 2 * split.GROUP, _mask_size),
}


@functools.cache
def compiled(layout: int) -> Any:
    """Return the native code of this layout's multiplier, which takes `Operands`."""
    floats, ints = types.CPointer(types.float64), types.CPointer(types.int64)
    fields = [floats] * 4 + [ints] * 3 + [types.int64] * 6 + [types.boolean]
    function = MULTIPLIERS[layout].function
    return native(function, f"multiply{function.__name__}", [types.NamedTuple(fields, Operands)])
