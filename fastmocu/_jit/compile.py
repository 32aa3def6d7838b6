"""How kernels are compiled and run.

A kernel is made from a function ``worker(thread, start, stop, *args)`` that does one task: items
`start` to `stop`. One driver serves all kernels, and its threads take tasks from a shared counter.
Each task writes its own outputs, so results cannot depend on who ran it.

LLVM's auto-vectoriser is off, so a loop that must be fast is written with `vector.py`.
"""

import functools
import gc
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

from fastmocu._jit import numba_private
from fastmocu._jit.arguments import Signature
from fastmocu._jit.cache import CheckedFiles, cache_name
from fastmocu._jit.numba_private import cgutils
from fastmocu._jit.pointers import (
    emit_call,
    emit_cast,
    emit_item,
    emit_load,
    emit_offset,
    emit_pointer,
)
from fastmocu._jit.threads import one_thread, pool_lock, threads_for

__all__ = ["Kernel", "call", "device", "inline", "intrinsic", "native", "one_thread", "threads_for"]

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's annotations would have callers pass an intrinsic its typing context.
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic

_OPTIONS: dict[str, Any] = {"error_model": "numpy", **numba_private.NO_REFERENCE_COUNTS}
_WORD = ir.IntType(64)
_ENTRY_KINDS = (types.int64,) * 4  # the driver's address, threads, n and step


def device(function: Function) -> Function:
    """Make a function callable from kernels."""
    return register_jitable(**_OPTIONS, **numba_private.PART)(function)


def inline(function: Function) -> Function:
    """Make a small function callable from kernels, and compile it into each caller."""
    return register_jitable(forceinline=True, **_OPTIONS, **numba_private.PART)(function)


@intrinsic
def _next_task(_: Any, frame: Any) -> Any:
    """Return the next task number, and atomically raise the counter in the frame's first word."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = emit_pointer(builder, args[0], _WORD)
        return builder.atomic_rmw("add", counter, _WORD(1), "monotonic")

    return types.int64(types.int64), emit


@intrinsic
def call(_: Any, address: Any, args: Any) -> Any:
    """Call the function that `native` compiled at `address`, with `args` of exactly its types."""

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
        collecting = gc.isenabled()
        gc.disable()  # the compiler's many small objects would set off one collection after another
        try:
            yield
        finally:
            if collecting:
                gc.enable()


def native(function: Callable[..., None], name: str, kinds: Sequence[Any], **options: Any) -> Any:
    """Compile a function once, to be called through its `.address`.

    Numba would otherwise optimise it again inside each caller, which triples the first run.
    """
    with _compiling():
        function.__qualname__ = cache_name(name, function)
        return numba_private.cfunc(function, kinds, _OPTIONS | options, CheckedFiles)


def _drive(task: int, frame: int, threads: int, n: int, step: int) -> None:
    for thread in prange(threads):
        start = _next_task(frame) * step
        while start < n:
            call(task, (frame, np.int64(thread), start, start + step if start + step < n else n))
            start = _next_task(frame) * step


@functools.cache
def parallel_driver() -> Any:
    """Return the parallel loop that all kernels share, since a `prange` is slow to compile."""
    return native(_drive, "drive", [types.int64] * 5, parallel=True)


def _compile_entry(worker: Callable[..., None], kinds: Sequence[Any]) -> Any:
    """Return the function that Python calls to run a worker's tasks. It says whether one raised.

    It puts the arguments into a frame on its stack: a word for the task counter, one that marks a
    failure, and one for each scalar in them. So every ``task(frame, thread, start, stop)`` has the
    same signature, and the driver needs to know no types.
    """
    worker.__qualname__ = cache_name(worker.__name__, worker)
    part = numba.njit(forceinline=True, **_OPTIONS, **numba_private.PART)(worker)

    def define_task(context: Any, module: Any, packer: Any) -> Any:
        task = ir.Function(module, ir.FunctionType(ir.VoidType(), [_WORD] * 4), "task")
        task.linkage = "internal"
        task.attributes.add("noinline")
        builder = ir.IRBuilder(task.append_basic_block())
        frame = emit_pointer(builder, task.args[0], _WORD)
        scalars = [
            emit_load(builder, _emit_place(builder, frame, i, kind), kind)
            for i, kind in enumerate(packer.argument_types, 2)
        ]
        values = [*task.args[1:], *packer.from_arguments(builder, scalars)]
        every = [types.int64] * 3 + list(kinds)
        with builder.if_then(numba_private.emit_direct_call(context, builder, part, every, values)):
            builder.store(_WORD(1), _emit_place(builder, frame, 1, _WORD))
        builder.ret_void()
        return task

    @intrinsic
    def prepare(_: Any, args: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            packer = context.get_arg_packer(kinds)
            values = cgutils.unpack_tuple(builder, operands[0])
            words = [_WORD(0), _WORD(0), *packer.as_arguments(builder, values)]
            frame = cgutils.alloca_once(builder, _WORD, len(words))
            for i, word in enumerate(words):
                builder.store(word, _emit_place(builder, frame, i, word.type))
            both = define_task(context, builder.module, packer), frame
            return cgutils.pack_array(builder, [builder.ptrtoint(each, _WORD) for each in both])

        return types.UniTuple(types.int64, 2)(args), emit

    def enter(driver: int, threads: int, n: int, step: int, *args: Any) -> int:
        task, frame = prepare(args)
        if driver:
            call(driver, (task, frame, threads, n, step))
        else:
            start = 0
            while start < n:
                call(task, (frame, np.int64(0), start, start + step if start + step < n else n))
                start += step
        return _has_failed(frame)

    enter.__qualname__ = f"{worker.__qualname__}_entry"
    options = {"nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    every = (*_ENTRY_KINDS, types.Tuple(kinds))
    return numba_private.njit(enter, every, options, CheckedFiles, worker)


def _emit_place(builder: Any, frame: Any, index: int, kind: Any) -> Any:
    return emit_cast(builder, emit_offset(builder, frame, _WORD(index), _WORD), kind)


@intrinsic
def _has_failed(_: Any, frame: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_item(builder, emit_pointer(builder, args[0], _WORD), _WORD(1), _WORD)

    return types.int64(types.int64), emit


class Kernel:
    """Wraps a worker function, which is compiled on first use and run on several threads.

    ``kernel(threads, n, step, *args)`` does items 0 to n in tasks of `step`. There is one compiled
    signature, and `arguments.py` says how other arrays are fitted to it.
    """

    def __init__(self, worker: Callable[..., None]) -> None:
        self._worker = worker
        self._entry: Any = None
        self._accepted: set[Any] = set()  # the argument types that the entry knows
        self._last_call_copied = False  # then the next will too, and Numba is slow to refuse it

    def __call__(self, threads: int, n: int, step: int, *args: Any) -> None:
        if threads > 1 and n > step and pool_lock.acquire(blocking=False):
            try:
                failed = self._run(parallel_driver().address, threads, n, step, args)
            finally:
                pool_lock.release()
        else:
            failed = self._run(0, 1, n, step, args)
        if failed:
            raise RuntimeError(f"the kernel {self._worker.__name__} raised an exception")

    def _run(self, driver: int, threads: int, n: int, step: int, args: tuple[Any, ...]) -> int:
        """Compile if need be, convert the arguments that a direct call would refuse, and run."""
        if self._entry is None:
            self._compile(args)
        elif not self._last_call_copied:
            try:
                return self._entry(driver, threads, n, step, *args)
            except TypeError:
                pass  # Numba does not know these types, and has run nothing
        args, copies = self._signature.conform(args)
        self._last_call_copied = bool(copies)
        self._accept(numba.typeof(args))
        failed = self._entry(driver, int(threads), int(n), int(step), *args)
        for copy in copies:
            copy.write_back()
        return failed

    def _accept(self, kinds: Any) -> None:
        """Let later calls with these types, which `conform` has passed, go straight in."""
        if kinds in self._accepted:
            return
        with _compiling():
            if kinds not in self._accepted:
                numba_private.also_accept(self._entry, (*_ENTRY_KINDS, kinds))
                self._accepted.add(kinds)

    def _compile(self, args: tuple[Any, ...]) -> None:
        with _compiling():
            if self._entry is None:
                self._signature = Signature(self._worker, args)
                entry = _compile_entry(self._worker, self._signature.kinds)
                self._accepted.add(types.Tuple(self._signature.kinds))
                self._entry = entry
