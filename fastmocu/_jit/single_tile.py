"""The matrix product of `tile.py` in float32, on panels with twice the lanes."""

from typing import Any

from llvmlite import ir
from numba import types

from fastmocu._jit.compile import device, intrinsic
from fastmocu._jit.numba_private import cgutils
from fastmocu._jit.pointers import emit_cast, emit_item, emit_load, emit_offset
from fastmocu._jit.tile import emit_rows
from fastmocu._jit.vector import DOUBLE, LANES, TILE, Pointer, advance, emit_fma

WIDE = 2 * LANES
_BLOCK = 2048 // LANES
_I32, _I64, _SINGLE = ir.IntType(32), ir.IntType(64), ir.FloatType()
_SINGLES, _WIDENED = ir.VectorType(_SINGLE, WIDE), ir.VectorType(DOUBLE, WIDE)


def _emit_slot(builder: Any, pointer: Any, index: Any, vector: Any) -> Any:
    start = emit_offset(builder, pointer, builder.mul(index, _I64(WIDE)), vector.element)
    return emit_cast(builder, start, vector)


@intrinsic
def _tile(_: Any, panel: Any, source: Any, starts: Any, depth: Any, out: Any, add: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        panel, source, starts, depth, out, add = args
        rows = emit_rows(builder, source, starts, _SINGLE)
        sums = [cgutils.alloca_once_value(builder, _SINGLES(None)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            lanes = emit_load(
                builder, _emit_slot(builder, panel, loop.index, _SINGLES), _SINGLES, 4
            )
            for total, row in zip(sums, rows, strict=True):
                factor = emit_item(builder, row, loop.index, _SINGLE)
                factor = builder.insert_element(_SINGLES(ir.Undefined), factor, _I32(0))
                factor = builder.shuffle_vector(factor, factor, ir.VectorType(_I32, WIDE)(None))
                so_far = emit_load(builder, total, _SINGLES)
                builder.store(emit_fma(builder, lanes, factor, so_far), total)
        for i, total in enumerate(sums):
            slot = _emit_slot(builder, out, _I64(i), _WIDENED)
            before = builder.select(add, emit_load(builder, slot, _WIDENED, 8), _WIDENED(None))
            value = builder.fpext(emit_load(builder, total, _SINGLES), _WIDENED)
            builder.store(builder.fadd(before, value), slot, align=8)

    return types.void(panel, source, starts, types.int64, out, types.boolean), emit


@device
def multiply_singles(
    panel: Pointer, source: Pointer, starts: Pointer, count: int, depth: int, out: Pointer
) -> None:
    """Do what `tile.multiply` does, for a float32 source and a float32 panel of `WIDE` lanes.

    `out` is float64, with two vectors for each row.
    """
    for i in range(count, count + -count % TILE):
        starts[i] = starts[0]
    for k in range(0, depth, _BLOCK):
        part, shifted = advance(panel, k * WIDE), advance(source, k)
        for i in range(0, count, TILE):
            size = min(_BLOCK, depth - k)
            _tile(part, shifted, advance(starts, i), size, advance(out, i * WIDE), k > 0)
