"""The register tile in 16-bit integers: four times the products of float64, with no rounding.

Four integers share the eight bytes of one float64, so rows and panels are laid out and copied as
they are for `tile.py`. A row is `depth` such words, and then its scale as a real float64.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastmocu._jit.compile import device, intrinsic
from fastmocu._jit.numba_private import cgutils
from fastmocu._jit.pointers import emit_cast, emit_item, emit_load, emit_offset
from fastmocu._jit.tile import emit_rows
from fastmocu._jit.vector import (
    DOUBLE,
    DOUBLES,
    LANES,
    TILE,
    Pointer,
    advance,
    emit_slot,
    emit_splat,
    emit_vector,
)

PER_WORD = 4
UNIT = 32_000  # rows of about this norm fit in 16 bits, and their products in 32

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_SHORTS = ir.VectorType(_I16, LANES)
_PAIRS = ir.VectorType(_I32, 2 * LANES)


def _emit_short_slot(builder: Any, pointer: Any, index: Any) -> Any:
    start = emit_cast(builder, pointer, _I16)
    start = emit_offset(builder, start, builder.mul(index, _I64(LANES)), _I16)
    return emit_cast(builder, start, _SHORTS)


@intrinsic
def store_shorts(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Write a vector of whole numbers as the `index`-th `LANES` integers after `pointer`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shorts = builder.trunc(builder.fptosi(args[2], ir.VectorType(_I32, LANES)), _SHORTS)
        builder.store(shorts, _emit_short_slot(builder, *args[:2]), align=2)

    return types.void(pointer, types.int64, value), emit


@intrinsic
def load_shorts(_: Any, pointer: Any, index: Any, like: Any) -> Any:
    """Read the integers that `store_shorts` wrote, as a vector of the type of `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shorts = emit_load(builder, _emit_short_slot(builder, *args[:2]), _SHORTS, align=2)
        return builder.sitofp(builder.sext(shorts, ir.VectorType(_I32, LANES)), DOUBLES)

    return like(pointer, types.int64, like), emit


def _emit_halves(builder: Any, x: Any) -> list[Any]:
    """Emit a vector of the even lanes of x, and one of the odd lanes."""
    half = ir.VectorType(_I32, x.type.count // 2)
    return [builder.shuffle_vector(x, x, half(list(range(i, x.type.count, 2)))) for i in (0, 1)]


def _emit_products(builder: Any, a: Any, b: Any) -> Any:
    """Emit the sums of neighbouring pairs of 16-bit products, which x86 does in one instruction."""
    shorts, wide = (ir.VectorType(kind, PER_WORD * LANES) for kind in (_I16, _I32))
    a, b = (builder.sext(builder.bitcast(x, shorts), wide) for x in (a, b))
    return builder.add(*_emit_halves(builder, builder.mul(a, b)))


@intrinsic
def _tile(_: Any, panel: Any, source: Any, starts: Any, depth: Any, out: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        panel, source, starts, depth, out = args
        rows = emit_rows(builder, source, starts, DOUBLE)
        sums = [cgutils.alloca_once_value(builder, _PAIRS(None)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            lanes = emit_vector(builder, emit_slot(builder, panel, loop.index))
            for total, row in zip(sums, rows, strict=True):
                word = emit_splat(builder, emit_item(builder, row, loop.index, DOUBLE))
                so_far = emit_load(builder, total, _PAIRS)
                builder.store(builder.add(so_far, _emit_products(builder, lanes, word)), total)
        scales = emit_vector(builder, emit_slot(builder, panel, depth))
        for i, (total, row) in enumerate(zip(sums, rows, strict=True)):
            whole = builder.add(*_emit_halves(builder, emit_load(builder, total, _PAIRS)))
            scale = emit_splat(builder, emit_item(builder, row, depth, DOUBLE))
            value = builder.fmul(builder.fmul(builder.sitofp(whole, DOUBLES), scales), scale)
            builder.store(value, emit_slot(builder, out, _I64(i)), align=8)

    return types.void(panel, source, starts, types.int64, out), emit


@device
def multiply_shorts(
    panel: Pointer, source: Pointer, starts: Pointer, count: int, depth: int, out: Pointer
) -> None:
    """Do what `tile.multiply` does, for rows of `depth` words of 16-bit integers and a scale."""
    for i in range(count, count + -count % TILE):
        starts[i] = starts[0]
    for i in range(0, count, TILE):
        _tile(panel, source, advance(starts, i), depth, advance(out, i * LANES))
