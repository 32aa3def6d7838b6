"""Each thread's working memory, sized and carved in one place.

A kernel names the parts that it needs in a named tuple. Its caller fills one with their sizes and
gets back another with their offsets, so the kernel never works out a size or an offset itself.
"""

import functools
import itertools
from typing import Any, TypeVar

import numpy as np
from numba import types

from fastmocu._jit.compile import inline, intrinsic
from fastmocu._jit.pointers import emit_cast
from fastmocu._jit.vector import Pointer, address, advance, align
from fastmocu._types import Floats

Sizes = TypeVar("Sizes", bound=tuple)

_LINE = 8  # numbers in a cache line; every part starts on one


def scratch(threads: int, sizes: Sizes) -> tuple[Floats, Sizes]:
    """Return working memory for each thread, and its parts' offsets. `sizes` count 8-byte words."""
    offsets, total = _carve(sizes)
    return np.empty((threads, total)), offsets


@functools.lru_cache(maxsize=256, typed=True)
def _carve(sizes: Any) -> tuple[Any, int]:
    *offsets, end = itertools.accumulate((int(n + -n % _LINE) for n in sizes), initial=0)
    return type(sizes)(*offsets), end + _LINE  # room to reach the first boundary


@inline
def floats_at(work: Floats, thread: int, offset: int) -> Pointer:
    """Return a float64 pointer to one part of this thread's memory."""
    return advance(align(advance(address(work), thread * work.shape[1])), offset)


@inline
def ints_at(work: Floats, thread: int, offset: int) -> Pointer:
    """Return an int64 pointer to one part of this thread's memory."""
    return as_ints(floats_at(work, thread, offset))


@intrinsic
def as_ints(_: Any, pointer: Any) -> Any:
    """Cast a pointer to one that reads int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_cast(builder, args[0], context.get_data_type(types.int64))

    return types.CPointer(types.int64)(pointer), emit
