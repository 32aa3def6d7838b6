"""A SIMD vector of `LANES` doubles for Numba, with arithmetic operators.

LLVM's auto-vectoriser stops at 256 bits and leaves reductions, `exp` and `log` scalar, so the
kernels spell their vectors out. A scalar may stand wherever a vector can.

Functions named `emit_*` write LLVM instructions, for use inside intrinsics. The rest are called
from kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from fastmocu._jit.compile import inline, intrinsic
from fastmocu._jit.cpu import LANES as LANES
from fastmocu._jit.cpu import TILE as TILE
from fastmocu._jit.numba_private import cgutils
from fastmocu._jit.pointers import emit_cast, emit_load, emit_offset
from fastmocu._types import Floats

Vector: TypeAlias = Any
Pointer: TypeAlias = Any

DOUBLE = ir.DoubleType()
DOUBLES = ir.VectorType(DOUBLE, LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_I32 = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(f"fastmocu_{name}{LANES}")


class _Doubles(_Lanes):
    pass


class _Flags(_Lanes):
    pass


_vector, _mask = _Doubles("vector"), _Flags("mask")
register_model(_Doubles)(lambda manager, kind: models.PrimitiveModel(manager, kind, DOUBLES))
register_model(_Flags)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), LANES))
)


def padded(rows: Floats) -> Floats:
    """Return a copy whose last axis is filled with zeros to whole vectors. Python calls this."""
    size = rows.shape[-1]
    out = np.zeros((*rows.shape[:-1], size + -size % LANES))
    out[..., :size] = rows
    return out


def element_of(pointer: Any) -> Any:
    """Return the LLVM type of the floats that a pointer of this Numba type reads."""
    return ir.FloatType() if pointer.dtype == types.float32 else DOUBLE


def emit_splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, LANES)(None))


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    kind = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


def emit_slot(builder: Any, pointer: Any, index: Any, element: Any = DOUBLE) -> Any:
    """Emit the address of the `index`-th vector after `pointer`."""
    start = emit_offset(builder, pointer, builder.mul(index, index.type(LANES)), element)
    return emit_cast(builder, start, ir.VectorType(element, LANES))


def emit_vector(builder: Any, slot: Any, element: Any = DOUBLE) -> Any:
    """Emit a load of a vector from an address that need not be a multiple of its size."""
    return emit_load(builder, slot, ir.VectorType(element, LANES), 8 if element is DOUBLE else 4)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, *vectors)` into Numba's form, with scalar operands made into vectors."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            arg
            if isinstance(kind, _Lanes)
            else emit_splat(builder, context.cast(builder, arg, kind, types.float64))
            for arg, kind in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    return lower


def _define(function: Any, emit: Callable[..., Any], result: Any = _vector) -> None:
    """Teach Numba a binary operator on vectors."""

    def typer(a: Any, b: Any) -> Any:
        return result if _vector in (a, b) else None

    type_callable(function)(lambda context: typer)
    for kinds in ((_Doubles, _Doubles), (_Doubles, types.Number), (types.Number, _Doubles)):
        lower_builtin(function, *kinds)(_lowering(emit))


for _plain, _in_place, _instruction in (
    (operator.add, operator.iadd, ir.IRBuilder.fadd),
    (operator.sub, operator.isub, ir.IRBuilder.fsub),
    (operator.mul, operator.imul, ir.IRBuilder.fmul),
    (operator.truediv, operator.itruediv, ir.IRBuilder.fdiv),
):
    _define(_plain, _instruction)
    _define(_in_place, _instruction)
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), _mask)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _mask)


@intrinsic
def splat(_: Any, x: Any) -> Any:
    """Return a vector with x in every lane."""
    return _vector(x), _lowering(lambda builder, x: x)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return the vector 0, 1, 2, ..."""
    return _vector(), _lowering(lambda builder: DOUBLES([float(i) for i in range(LANES)]))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, with one rounding where the CPU can."""
    return _vector(a, b, c), _lowering(emit_fma)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(DOUBLES, [DOUBLES])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        return builder.call(root, [x])

    return _vector(x), _lowering(emit)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return _vector(mask, a, b), _lowering(ir.IRBuilder.select)


def _first_if(comparison: str) -> Callable[..., Any]:
    return _lowering(lambda ops, a, b: ops.select(ops.fcmp_ordered(comparison, a, b), a, b))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _vector(a, b), _first_if(">")


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _vector(a, b), _first_if("<")


@inline
def magnitude(x: Vector) -> Vector:
    return maximum(x, 0.0 - x)


@inline
def nearest(x: Vector) -> Vector:
    """Return the nearest whole number, for x under 2^51 in size."""
    return (x + 1.5 * 2.0**52) - 1.5 * 2.0**52


@intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """Return an integer with bit i set where lane i is true."""

    def emit(builder: Any, flags: Any) -> Any:
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), _lowering(emit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit, of which there must be one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _across_lanes(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Reduce a vector to a scalar by combining halves, always in the same order."""

    def emit(builder: Any, x: Any) -> Any:
        width = LANES // 2
        while width:
            partners = ir.VectorType(_I32, LANES)([lane ^ width for lane in range(LANES)])
            x = combine(builder, x, builder.shuffle_vector(x, x, partners))
            width //= 2
        return builder.extract_element(x, _I32(0))

    return _lowering(emit)


@intrinsic
def lane_sum(_: Any, x: Any) -> Any:
    return types.float64(x), _across_lanes(ir.IRBuilder.fadd)


@intrinsic
def lane_min(_: Any, x: Any) -> Any:
    return types.float64(x), _across_lanes(
        lambda ops, a, b: ops.select(ops.fcmp_ordered("<", a, b), a, b)
    )


@intrinsic
def shift_bits(_: Any, x: Any, places: Any) -> Any:
    """Move each lane's bit pattern left by a constant, or right if that is negative."""
    if not isinstance(places, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        move = builder.shl if places.literal_value > 0 else builder.lshr
        count = _INTEGERS([abs(places.literal_value)] * LANES)
        return builder.bitcast(move(builder.bitcast(args[0], _INTEGERS), count), DOUBLES)

    return _vector(x, places), emit


@intrinsic
def add_bits(_: Any, a: Any, b: Any) -> Any:
    """Add two vectors' bit patterns as 64-bit integers."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        total = builder.add(builder.bitcast(a, _INTEGERS), builder.bitcast(b, _INTEGERS))
        return builder.bitcast(total, DOUBLES)

    return _vector(a, b), _lowering(emit)


@intrinsic
def address(_: Any, array: Any) -> Any:
    """Return a pointer to a contiguous array's first element."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """Return the pointer `count` items further on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_offset(builder, args[0], args[1], context.get_data_type(pointer.dtype))

    return pointer(pointer, types.int64), emit


@intrinsic
def as_singles(_: Any, pointer: Any) -> Any:
    """Cast a pointer to one that reads float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_cast(builder, args[0], ir.FloatType())

    return types.CPointer(types.float32)(pointer), emit


@intrinsic
def align(_: Any, pointer: Any) -> Any:
    """Return the first cache-line boundary at or after `pointer`, at most 7 doubles on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.ptrtoint(args[0], ir.IntType(64))
        skip = builder.lshr(builder.and_(builder.neg(place), place.type(63)), place.type(3))
        return emit_offset(builder, args[0], skip, context.get_data_type(pointer.dtype))

    return pointer(pointer), emit


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """Read the `index`-th vector after `pointer`, which may point to float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = element_of(pointer)
        vector = emit_vector(builder, emit_slot(builder, args[0], args[1], element), element)
        return builder.fpext(vector, DOUBLES)

    return _vector(pointer, types.int64), emit


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start to fetch the cache line at an address, which need not be valid."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = emit_cast(builder, args[0], ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [place.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, _I32(0), _I32(3), _I32(1)])

    return types.void(pointer), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Write the `index`-th vector after `pointer`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], emit_slot(builder, *args[:2]), align=8)

    return types.void(pointer, types.int64, _vector), emit
