"""How kernels are compiled, cached and run: all of the package's Numba policy.

A kernel is a function ``worker(thread, start, stop, *args)`` that does one task: items `start` to
`stop`. Threads take tasks from a shared counter. Each task writes its own outputs, so results
cannot depend on who ran it.
"""

import hashlib
import multiprocessing
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import impl_ret_borrowed
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's annotations would have callers pass an intrinsic its typing context.
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic

# Below this much work, waking a thread pool can take longer than the kernel.
PARALLEL_NANOSECONDS = 400_000

# Reference counts are off: the caller owns every array. Counting would allocate for each argument
# of a call, and put atomic operations in the inner loops.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

# Numba's cache key misses edits to helpers in other files, so the cache name carries a digest.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

# The workqueue layer aborts if two threads enter it, and GNU OpenMP does not survive a fork.
# Whoever cannot take this lock runs the serial twin, and a forked child never can.
_thread_pool = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _thread_pool.acquire(blocking=False))


def _forked_with_openmp_running() -> bool:
    """For a worker that was forked first and imports this module afterwards."""
    try:
        return multiprocessing.parent_process() is not None and numba.threading_layer() == "omp"
    except ValueError:  # no layer has been started
        return False


if _forked_with_openmp_running():
    _thread_pool.acquire()

_serial = ContextVar("serial", default=False)


def device(function: Function) -> Function:
    """Make a function callable from kernels."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Like `device`, for small functions in inner loops."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


@intrinsic
def _claim(_: Any, counter: Any) -> Any:
    """Take the next task number, atomically."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit


@intrinsic
def _reference(_: Any, value: Any) -> Any:
    """A pointer to a stack copy: `prange` cannot pass named tuples of arrays to its threads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(
            cgutils.alloca_once_value(builder, args[0]),
            context.get_value_type(signature.return_type),
        )

    return types.CPointer(value)(value), emit


@intrinsic
def _dereference(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(args[0], context.get_value_type(pointer.dtype).as_pointer())
        return impl_ret_borrowed(context, builder, pointer.dtype, builder.load(place))

    return pointer.dtype(pointer), emit


@intrinsic
def call(_: Any, address: Any, args: Any) -> Any:
    """Call what `native` compiled for exactly these argument types."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        values = cgutils.unpack_tuple(builder, operands[1])
        kind = ir.FunctionType(context.get_value_type(types.void), [v.type for v in values])
        builder.call(builder.inttoptr(operands[0], kind.as_pointer()), values)

    return types.void(types.int64, args), emit


def _cached(
    compile_: Callable[[Callable[..., None], bool], Any], function: Callable[..., None], name: str
) -> Any:
    """Compile through the disk cache, or without it if it is missing, full or damaged."""
    # Compile options are not part of the cache key, so each use needs its own name.
    function.__qualname__ = f"{name}_{_DIGEST}"
    try:
        return compile_(function, True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
        return compile_(function, False)


def native(function: Callable[..., None], name: str, kinds: Sequence[Any]) -> Any:
    """Compile a function once, to be called through its `.address`.

    Numba would otherwise optimise it again inside each caller, which triples the first run.
    """
    return _cached(
        lambda f, cache: numba.cfunc(types.void(*kinds), cache=cache, **_OPTIONS)(f), function, name
    )


def _driver(name: str, parallel: bool, kinds: Sequence[Any]) -> Any:
    def drive(worker: int, threads: int, n: int, step: int, *args: Any) -> None:
        queue, shared = _reference(np.int64(0)), _reference(args)
        for thread in prange(threads):
            start = _claim(queue) * step
            while start < n:
                stop = start + step if start + step < n else n
                call(worker, (np.int64(thread), start, stop, *_dereference(shared)))
                start = _claim(queue) * step

    count = types.int64
    signature = (count, count, count, count, types.Tuple(kinds))
    options = {"parallel": parallel, "nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return _cached(
        lambda f, cache: numba.njit(signature, cache=cache, **options)(f),
        drive,
        f"{name}_{'parallel' if parallel else 'serial'}",
    )


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep this thread's kernels serial, for when something else shares out the cores."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


def threads_for(nanoseconds: float) -> int:
    """The number of threads worth using for about this much single-threaded work."""
    if nanoseconds < PARALLEL_NANOSECONDS or _serial.get() or _thread_pool.locked():
        return 1
    return numba.get_num_threads()


class Kernel:
    """A worker, with a `prange` driver and its serial twin, each compiled on first use.

    ``kernel(threads, n, step, *args)`` does items 0 to n in tasks of `step`. The first call fixes
    the argument types.
    """

    def __init__(self, worker: Callable[..., None]) -> None:
        self._worker = worker
        self._native: Any = None
        self._drivers: dict[bool, Any] = {}

    def __call__(self, threads: int, n: int, step: int, *args: Any) -> None:
        if threads > 1 and n > step:
            driver = self._drivers.get(True) or self._compile(True, args)
            if _thread_pool.acquire(blocking=False):
                try:
                    return driver(self._address, threads, n, step, *args)
                finally:
                    _thread_pool.release()
        driver = self._drivers.get(False) or self._compile(False, args)
        return driver(self._address, 1, n, step, *args)

    def _compile(self, parallel: bool, args: tuple[Any, ...]) -> Any:
        name = self._worker.__name__
        with global_compiler_lock:
            if self._native is None:
                self._kinds = [numba.typeof(arg) for arg in args]
                self._native = native(self._worker, name, [types.int64] * 3 + self._kinds)
                self._address = self._native.address
            if parallel not in self._drivers:
                self._drivers[parallel] = _driver(name, parallel, self._kinds)
        return self._drivers[parallel]
