"""The arguments that an epilogue takes, and the loop that runs it on a block of targets."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from numba import typeof, types

from fastmocu._jit.compile import inline, native
from fastmocu._jit.vector import (
    LANES,
    Pointer,
    Vector,
    advance,
    fma,
    load,
    maximum,
    splat,
    store,
)

# When a task may stop before the last target. Targets come in order of falling priority.
NEVER = 0
STAIRCASE = 1  # priority is the largest spread of a rival: stop when no label can flip
NEGLIGIBLE = 2  # priority bounds the gain: stop when adding it would change no bit of any score

STATE = 4  # vectors per panel beside those per outcome: sum, sum of squares, reach, largest gain


class Settings(NamedTuple):
    """A criterion's constants, and which columns and targets the sweep may skip for it."""

    first: int  # columns before this one are not used
    screened: int  # columns from this one on are used only where they can flip the label
    stop: int  # NEVER, STAIRCASE or NEGLIGIBLE
    parameter: float  # the criterion's c or k
    smooth: float  # the coefficient of the smooth term, if the epilogue is to add it
    descent: float = 0.0  # the most that the flip term falls per unit of flip, for a large c


class Target(NamedTuple):
    """One target's `size` columns: their products with the candidates, means and constants."""

    products: Pointer  # vectors, one lane per candidate
    sign: float
    mean: Pointer
    extra: Pointer
    error: Pointer
    size: int


class Outcome(NamedTuple):
    """One outcome of the candidates' labels, with a lane for each candidate."""

    mass: Vector
    inverse: Vector  # 1 / mass, or 0 for an impossible outcome
    error: Vector


Gain: TypeAlias = Callable[[Target, Outcome, Settings], Vector]


def in_two_steps(head: Gain, tail: Callable[[Target, Outcome, Settings, Vector], Vector]) -> Gain:
    """Return an epilogue that calls `head`, and passes its result on to `tail`.

    With two classes, all of a block's heads run before its tails, so that the CPU can overlap them.
    """

    def gain(target: Target, outcome: Outcome, settings: Settings) -> Vector:
        return tail(target, outcome, settings, head(target, outcome, settings))

    gain.__name__ = gain.__qualname__ = tail.__name__.removesuffix("_tail").lstrip("_")
    gain.__module__ = tail.__module__  # where pickle will look for it
    _steps[gain] = head, tail
    return inline(gain)


_steps: dict[Gain, tuple[Any, Any]] = {}


class Products(NamedTuple):
    """A few targets' products with one panel of candidates."""

    products: Pointer  # [F + 2, room, LANES]; the last two are the epilogue's to fill in
    means: Pointer  # per column
    extras: Pointer
    errors: Pointer
    weights: Pointer  # per target
    ends: Pointer  # per target: where its columns end
    size: int
    free: int
    room: int


@inline
def covariance(target: Target, j: int) -> Vector:
    """Return Cov(l, column j), with one lane per candidate."""
    return load(target.products, j) * target.sign


@inline
def _outcome(lanes: Pointer, y: int) -> Outcome:
    at = STATE + 3 * y
    return Outcome(load(lanes, at), load(lanes, at + 1), load(lanes, at + 2))


@inline
def _lone_column(block: Products, i: int, sign: float) -> Target:
    constants = advance(block.means, i), advance(block.extras, i), advance(block.errors, i)
    return Target(advance(block.products, i * LANES), sign, *constants, 1)


# What an epilogue may assume, so that its inner loops unroll away.
GENERAL = "general"
BINARY = "binary"  # two outcomes, and at most two columns
SINGLE = "single"  # two outcomes, and one column
APART = "apart"  # one outcome


@functools.cache
def compiled_epilogue(gain: Gain, form: str) -> Any:
    """Return native code that adds `gain`, over a block of `Products`, to each candidate's sums."""
    binary, apart = form in (BINARY, SINGLE), form == APART
    single, (head, tail) = form == SINGLE, _steps.get(gain, (gain, gain))

    def add_gains_in_steps(block: Products, lanes: Pointer, settings: Settings) -> None:
        heads = advance(block.products, block.room * LANES)
        one, other = _outcome(lanes, 0), _outcome(lanes, 1)
        for i in range(block.size):
            store(heads, 2 * i, head(_lone_column(block, i, 1.0), one, settings))
            store(heads, 2 * i + 1, head(_lone_column(block, i, -1.0), other, settings))
        total, squares, largest = load(lanes, 0), load(lanes, 1), load(lanes, 3)
        for i in range(block.size):
            value = tail(_lone_column(block, i, -1.0), other, settings, load(heads, 2 * i + 1))
            value += tail(_lone_column(block, i, 1.0), one, settings, load(heads, 2 * i))
            value *= block.weights[i]
            total, squares = total + value, fma(value, value, squares)
            largest = maximum(value, largest)
        store(lanes, 0, total)
        store(lanes, 1, squares)
        store(lanes, 3, largest)

    def add_gains(block: Products, lanes: Pointer, settings: Settings) -> None:
        total, squares, largest = load(lanes, 0), load(lanes, 1), load(lanes, 3)
        free = 1 if binary or apart else block.free
        last = block.products if binary else advance(block.products, free * block.room * LANES)
        begin = 0
        for i in range(block.size):
            size = block.ends[i] - begin
            if binary:
                size = 2 if size > 1 and not single else 1
            elif not apart:
                for j in range(begin, begin + size):
                    rest = load(block.products, j)
                    for y in range(1, free):
                        rest += load(block.products, y * block.room + j)
                    store(last, j, rest)
            means, extras = advance(block.means, begin), advance(block.extras, begin)
            errors, value = advance(block.errors, begin), splat(0.0)
            if not apart:
                target = Target(advance(last, begin * LANES), -1.0, means, extras, errors, size)
                value = gain(target, _outcome(lanes, free), settings)
            for y in range(free):
                products = advance(block.products, (y * block.room + begin) * LANES)
                target = Target(products, 1.0, means, extras, errors, size)
                value += gain(target, _outcome(lanes, y), settings)
            value *= block.weights[i]
            total += value
            squares = fma(value, value, squares)
            largest = maximum(value, largest)
            begin += size
        store(lanes, 0, total)
        store(lanes, 1, squares)
        store(lanes, 3, largest)

    floats, count = types.CPointer(types.float64), types.int64
    block = types.NamedTuple([floats] * 5 + [types.CPointer(count)] + [count] * 3, Products)
    kinds = [block, floats, typeof(Settings(0, 0, NEVER, 0.0, 0.0))]
    function = add_gains_in_steps if single and gain in _steps else add_gains
    return native(function, f"{gain.__name__}_{form}", kinds)
