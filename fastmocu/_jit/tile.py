"""The inner loop of every matrix product: `LANES` x `TILE` dot products, summed in registers.

A *panel* is `LANES` rows stored transposed, so that one vector holds item k of each row. If a
panel is in float32, so are the rows that it is multiplied by, and the sums, but not `out`.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastmocu._jit.compile import device, inline, intrinsic
from fastmocu._jit.numba_private import cgutils
from fastmocu._jit.pointers import emit_item, emit_load, emit_offset
from fastmocu._jit.vector import (
    DOUBLES,
    LANES,
    TILE,
    Pointer,
    advance,
    element_of,
    emit_fma,
    emit_slot,
    emit_splat,
    emit_vector,
)

_BLOCK = 2048 // LANES  # this many samples of a panel are 16 kB, and stay in the L1 cache
_I64 = ir.IntType(64)


def emit_rows(builder: Any, source: Any, starts: Any, element: Any) -> list[Any]:
    """Emit the addresses of a tile's rows, which begin at the next `TILE` of `starts`."""
    offsets = (emit_item(builder, starts, _I64(i), _I64) for i in range(TILE))
    return [emit_offset(builder, source, offset, element) for offset in offsets]


@intrinsic
def _tile(
    _: Any, panel: Any, source: Any, starts: Any, step: Any, depth: Any, out: Any, add: Any
) -> Any:
    """Write a panel times `TILE` rows of `source` to `out`, or with `add`, add it to `out`.

    A row's items are `step` apart.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        panel, source, starts, step, depth, out, add = args
        element = element_of(signature.args[0])
        rows, kind = emit_rows(builder, source, starts, element), ir.VectorType(element, LANES)
        slots = [emit_slot(builder, out, _I64(i)) for i in range(TILE)]
        sums = [cgutils.alloca_once_value(builder, kind(None)) for _ in rows]
        with builder.if_then(add):
            for total, slot in zip(sums, slots, strict=True):
                builder.store(builder.fptrunc(emit_vector(builder, slot), kind), total)
        with cgutils.for_range(builder, depth) as loop:
            lanes = emit_vector(builder, emit_slot(builder, panel, loop.index, element), element)
            place = builder.mul(loop.index, step)
            for total, row in zip(sums, rows, strict=True):
                factor = emit_splat(builder, emit_item(builder, row, place, element))
                so_far = emit_load(builder, total, kind)
                builder.store(emit_fma(builder, lanes, factor, so_far), total)
        for total, slot in zip(sums, slots, strict=True):
            builder.store(builder.fpext(emit_load(builder, total, kind), DOUBLES), slot, align=8)

    return types.void(panel, source, starts, types.int64, types.int64, out, types.boolean), emit


@device
def multiply(
    panel: Pointer, source: Pointer, starts: Pointer, count: int, depth: int, out: Pointer
) -> None:
    """Write to out[i, lane] the sum over k < depth of panel[k, lane] * source[starts[i] + k].

    `starts` and `out` need room for `count` rows, rounded up to a whole tile. Each sum runs in
    order of k, so its bits do not depend on its place in the tile.
    """
    _multiply(panel, source, starts, 1, count, depth, out)


@device
def multiply_panels(
    panel: Pointer, source: Pointer, starts: Pointer, count: int, depth: int, out: Pointer
) -> None:
    """Do what `multiply` does, for a `source` that is itself stored as panels."""
    _multiply(panel, source, starts, LANES, count, depth, out)


@inline
def _multiply(
    panel: Pointer,
    source: Pointer,
    starts: Pointer,
    step: int,
    count: int,
    depth: int,
    out: Pointer,
) -> None:
    for i in range(count, count + -count % TILE):
        starts[i] = starts[0]
    for k in range(0, depth, _BLOCK):
        part, shifted = advance(panel, k * LANES), advance(source, k * step)
        for i in range(0, count, TILE):
            size = min(_BLOCK, depth - k)
            _tile(part, shifted, advance(starts, i), step, size, advance(out, i * LANES), k > 0)


@device
def pack(row: Pointer, depth: int, panel: Pointer, lane: int) -> None:
    """Copy a row into panel[:depth, lane]."""
    for k in range(depth):
        panel[k * LANES + lane] = row[k]
