"""Multiplies candidates by a two-class target's regret and gap in one pass over the samples.

The regret is r = max(0, -g), so each sample adds either to r's product or to that of the positive
part of the gap g, never to both. This tile walks the two sets of samples by bit mask. Targets
differ in their sets, so it gets its reuse from several panels of candidates instead.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fastmocu._jit.compile import device, intrinsic
from fastmocu._jit.numba_private import cgutils
from fastmocu._jit.pointers import emit_cast, emit_item, emit_load, emit_offset
from fastmocu._jit.vector import (
    DOUBLE,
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
    lane_bits,
    load,
)

GROUP = TILE if LANES <= 8 else 4  # panels at a time
_BLOCK = min(64, 3072 // (GROUP * LANES))  # samples at a time: one mask, and 24 kB of panels
_I64 = ir.IntType(64)
_MINUS_ZERO = DOUBLES([-0.0] * LANES)  # unlike +0, adding this compiles to no instruction


@device
def n_masks(depth: int) -> int:
    """Return the number of masks that `mark` writes for one target."""
    return (depth + _BLOCK - 1) // _BLOCK


@device
def _blocks(depth: int) -> tuple[int, int]:
    """Return the number of blocks of samples, one per mask, and the size of all but the last."""
    count = n_masks(depth)
    return count, (depth + count - 1) // count


@device
def mark(gap: Pointer, depth: int, masks: Pointer) -> None:
    """Write bit masks to `masks`, with a bit set for each sample whose gap is negative."""
    count, size = _blocks(depth)
    for block in range(count):
        row, length = advance(gap, block * size), min(size, depth - block * size)
        bits = 0
        for i in range(length // LANES):
            bits |= lane_bits(load(row, i) < 0.0) << (i * LANES)
        for s in range(length - length % LANES, length):
            bits |= int(row[s] < 0) << s
        masks[block] = bits


def _emit_walk(
    builder: Any, sums: list[Any], panels: list[Any], row: Any, mask: Any, element: Any
) -> None:
    """Emit a loop that adds panels[p][s] * row[s] to sums[p], for each set bit s of `mask`."""
    before = builder.block
    body, after = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_unsigned("!=", mask, _I64(0)), body, after)
    builder.position_at_end(body)
    bits = builder.phi(_I64)
    s = builder.cttz(bits, cgutils.true_bit)
    factor = emit_splat(builder, emit_item(builder, row, s, element))
    for total, panel in zip(sums, panels, strict=True):
        lanes = emit_vector(builder, emit_slot(builder, panel, s, element), element)
        so_far = emit_load(builder, total, lanes.type)
        builder.store(emit_fma(builder, lanes, factor, so_far), total)
    rest = builder.and_(bits, builder.sub(bits, _I64(1)))
    bits.add_incoming(mask, before)
    bits.add_incoming(rest, body)
    builder.cbranch(builder.icmp_unsigned("!=", rest, _I64(0)), body, after)
    builder.position_at_end(after)


@intrinsic
def _tile(_: Any, width: Any, panels: Any, target: Any, out: Any) -> Any:
    """Add one target's products over one mask's samples, for a constant `width` of panels.

    `panels` and `out` are (pointer, distance between panels in doubles). `target` is (gap row, mask
    of the samples with regret, mask of the others, whether to do the gap, whether to add to `out`).
    """
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = element_of(signature.args[1][0])
        kind = ir.VectorType(element, LANES)

        def per_panel(pair: Any) -> list[Any]:
            first, stride = cgutils.unpack_tuple(builder, pair)
            steps = range(width.literal_value)
            first = emit_cast(builder, first, DOUBLE)
            return [
                emit_offset(builder, first, builder.mul(stride, _I64(p)), DOUBLE) for p in steps
            ]

        def save(column: int, combine: Any) -> None:
            slots = [emit_slot(builder, result, _I64(column)) for result in results]
            with builder.if_else(add) as (adding, starting):
                for branch in (adding, starting):
                    with branch:
                        for slot, total in zip(slots, sums, strict=True):
                            old = emit_vector(builder, slot) if branch is adding else _MINUS_ZERO
                            new = combine(
                                old, builder.fpext(emit_load(builder, total, kind), DOUBLES)
                            )
                            builder.store(new, slot, align=8)

        panels = [emit_cast(builder, panel, element) for panel in per_panel(args[1])]
        results = per_panel(args[3])
        row, negative, positive, both, add = cgutils.unpack_tuple(builder, args[2])
        sums = [cgutils.alloca_once_value(builder, kind(None)) for _ in panels]
        _emit_walk(builder, sums, panels, row, negative, element)
        save(0, builder.fsub)
        with builder.if_then(both):
            _emit_walk(builder, sums, panels, row, positive, element)
            save(1, builder.fadd)

    return types.void(width, panels, target, out), emit


def multiplier(group: int) -> Callable[..., None]:
    """Return the routine for this many panels at a time."""

    @device
    def multiply_split(
        panels: tuple[Pointer, int],
        width: int,
        source: Pointer,
        targets: tuple[Pointer, Pointer, Pointer, int],
        depth: int,
        out: tuple[Pointer, int],
    ) -> None:
        """Do what `tile.multiply` does, for two-class targets and `width` panels: 1 or `group`.

        `targets` is (column starts, each target's end among them, their masks, their number).
        """
        starts, ends, masks, n_targets = targets
        count, size = _blocks(depth)
        for block in range(count):
            first = block * size
            unused = 64 - min(size, depth - first)
            in_block = ~(-2 << (63 - unused))
            part = advance(panels[0], first * LANES), panels[1]
            begin = 0
            for i in range(n_targets):
                row, mask = advance(source, starts[begin] + depth + first), masks[i * count + block]
                target = row, mask, in_block & ~mask, ends[i] - begin > 1, block > 0
                result = advance(out[0], begin * LANES), out[1]
                if width == 1:
                    _tile(1, part, target, result)
                else:
                    _tile(group, part, target, result)
                begin = ends[i]

    return multiply_split
