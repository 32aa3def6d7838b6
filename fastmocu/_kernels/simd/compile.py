"""How kernels are compiled and run.

A kernel is made from a function ``worker(thread, start, stop, *args)`` that does one task: items
`start` to `stop`. A driver loop hands out the tasks, which threads take from a shared counter. Each
task writes its own outputs, so results cannot depend on who ran it.
"""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.extending import register_jitable

from fastmocu._kernels.simd import numba_private
from fastmocu._kernels.simd.arguments import Signature
from fastmocu._kernels.simd.cache import CheckedFiles, cache_name
from fastmocu._kernels.simd.numba_private import cgutils
from fastmocu._kernels.simd.pointers import emit_call, emit_cast, emit_load
from fastmocu._kernels.simd.threads import may_use_pool, one_thread, pool_lock, threads_for

__all__ = ["Kernel", "call", "device", "inline", "intrinsic", "native", "one_thread", "threads_for"]

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's annotations would have callers pass an intrinsic its typing context.
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic

_OPTIONS: dict[str, Any] = {"error_model": "numpy", **numba_private.NO_REFERENCE_COUNTS}
_BORROWINGS = 256  # small calls that a parallel driver serves before a serial one is compiled
_DRIVER_KINDS = (types.int64,) * 4  # the worker's address, threads, n and step


def device(function: Function) -> Function:
    """Make a function callable from kernels."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Make a small function callable from kernels, and compile it into each caller."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


@intrinsic
def _next_task(_: Any, counter: Any) -> Any:
    """Take the next task number, atomically."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit


@intrinsic
def _reference(_: Any, value: Any) -> Any:
    """Return a pointer to a stack copy, as `prange` cannot pass on named tuples of arrays."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = cgutils.alloca_once_value(builder, args[0])
        return emit_cast(builder, place, context.get_data_type(value))

    return types.CPointer(value)(value), emit


@intrinsic
def _dereference(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(pointer.dtype)
        value = emit_load(builder, emit_cast(builder, args[0], element), element)
        return numba_private.impl_ret_borrowed(context, builder, pointer.dtype, value)

    return pointer.dtype(pointer), emit


@intrinsic
def call(_: Any, address: Any, args: Any) -> Any:
    """Call what `native` compiled for exactly these argument types."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        values = cgutils.unpack_tuple(builder, operands[1])
        emit_call(builder, operands[0], context.get_value_type(types.void), values)

    return types.void(types.int64, args), emit


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Act on Ctrl-C only when the block ends."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # no Python handler can run here
        return
    pending: list[tuple[int, Any]] = []
    signal.signal(signal.SIGINT, lambda number, frame: pending.append((number, frame)))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(*pending[0])


@contextmanager
def _compiling() -> Iterator[None]:
    """Hold Numba's lock and defer Ctrl-C while one function is compiled or loaded."""
    if vars(numba.config)["DISABLE_JIT"]:
        raise ValueError(
            "fastmocu cannot run with NUMBA_DISABLE_JIT set, as its kernels have no Python form"
        )
    # An exception at the wrong moment leaves Numba's registries half filled, for good.
    with _ctrl_c_deferred(), numba_private.global_compiler_lock:
        yield


def native(function: Callable[..., None], name: str, kinds: Sequence[Any]) -> Any:
    """Compile a function once, to be called through its `.address`.

    Numba would otherwise optimise it again inside each caller, which triples the first run.
    """
    with _compiling():
        function.__qualname__ = cache_name(name)
        return numba_private.cfunc(function, kinds, dict(_OPTIONS), CheckedFiles)


def _compile_driver(name: str, parallel: bool, kinds: Sequence[Any]) -> Any:
    def drive(worker: int, threads: int, n: int, step: int, *args: Any) -> None:
        counter, shared = _reference(np.int64(0)), _reference(args)
        for thread in prange(threads):
            start = _next_task(counter) * step
            while start < n:
                stop = start + step if start + step < n else n
                call(worker, (np.int64(thread), start, stop, *_dereference(shared)))
                start = _next_task(counter) * step

    drive.__qualname__ = cache_name(f"{name}_{'parallel' if parallel else 'serial'}")
    options = {"parallel": parallel, "nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return numba_private.njit(drive, (*_DRIVER_KINDS, types.Tuple(kinds)), options, CheckedFiles)


class Kernel:
    """A worker, with a parallel driver and a serial one, each compiled on first use.

    ``kernel(threads, n, step, *args)`` does items 0 to n in tasks of `step`. There is one compiled
    signature, and `arguments.py` says how other arrays are fitted to it.
    """

    def __init__(self, worker: Callable[..., None]) -> None:
        self._worker = worker
        self._native: Any = None
        self._drivers: dict[bool, Any] = {}  # by whether they are parallel
        self._accepted: set[tuple[bool, Any]] = set()  # each driver's known argument types
        self._borrowings = _BORROWINGS
        self._last_call_copied = False  # then the next will too, and Numba is slow to refuse it

    def __call__(self, threads: int, n: int, step: int, *args: Any) -> None:
        parallel = threads > 1 and n > step
        if not parallel and False not in self._drivers and self._drivers and self._borrowings:
            threads, parallel, self._borrowings = 1, may_use_pool(), self._borrowings - 1
        parallel = bool(parallel and pool_lock.acquire(blocking=False))
        if not parallel:
            threads = 1
        try:
            if parallel in self._drivers and not self._last_call_copied:
                try:
                    return self._drivers[parallel](self._address, threads, n, step, *args)
                except TypeError:
                    pass  # Numba does not know these types, and has run nothing
            return self._fit_and_run(parallel, threads, n, step, args)
        finally:
            if parallel:
                pool_lock.release()

    def _fit_and_run(
        self, parallel: bool, threads: int, n: int, step: int, args: tuple[Any, ...]
    ) -> None:
        """Compile if need be, convert the arguments that a direct call would refuse, and run."""
        if parallel not in self._drivers:
            self._compile(parallel, args)
        args, copies = self._signature.conform(args)
        self._last_call_copied = bool(copies)
        self._accept(parallel, numba.typeof(args))
        self._drivers[parallel](self._address, int(threads), int(n), int(step), *args)
        for copy in copies:
            copy.write_back()

    def _accept(self, parallel: bool, kinds: Any) -> None:
        """Let later calls with these types, which `conform` has passed, go straight to a driver."""
        if (parallel, kinds) in self._accepted:
            return
        with _compiling():
            if (parallel, kinds) not in self._accepted:
                numba_private.also_accept(self._drivers[parallel], (*_DRIVER_KINDS, kinds))
                self._accepted.add((parallel, kinds))

    def _compile(self, parallel: bool, args: tuple[Any, ...]) -> None:
        name = self._worker.__name__
        with _compiling():
            if self._native is None:
                signature = Signature(self._worker, args)
                compiled = native(self._worker, name, [types.int64] * 3 + signature.kinds)
                self._signature, self._address = signature, compiled.address
                self._native = compiled
        with _compiling():  # a second block, so that Ctrl-C waits for one function at most
            if parallel not in self._drivers:
                kinds = self._signature.kinds
                driver = _compile_driver(name, parallel, kinds)
                self._accepted.add((parallel, types.Tuple(kinds)))
                self._drivers[parallel] = driver
