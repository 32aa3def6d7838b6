"""Decides how many threads a kernel gets, and keeps Numba's thread pool to one caller at a time."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numba

from fastmocu import _tuning

# The workqueue layer aborts if two threads enter it, and GNU OpenMP does not survive a fork.
# Whoever cannot take this lock works on one thread, and a forked child never can.
pool_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: pool_lock.acquire(blocking=False))


def _forked_with_openmp_running() -> bool:
    """Return whether this process was forked after OpenMP started, but before this import."""
    try:
        return multiprocessing.parent_process() is not None and numba.threading_layer() == "omp"
    except ValueError:  # no layer has been started
        return False


if _forked_with_openmp_running():
    pool_lock.acquire()

_serial = ContextVar("serial", default=False)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep this thread's kernels serial, for when something else shares out the cores."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


def threads_for(nanoseconds: float) -> int:
    """Return the number of threads worth using for about this much single-threaded work."""
    if nanoseconds < _tuning.current().parallel_nanoseconds or _serial.get() or pool_lock.locked():
        return 1
    return numba.get_num_threads()
