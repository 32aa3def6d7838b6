"""Decides how many threads work gets, and keeps Numba's thread pool to one caller at a time."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

import numba
import numpy as np

from fastmocu import _tuning

Item = TypeVar("Item")
Result = TypeVar("Result")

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


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    """Yield the results for these `count` items in order, with one at a time on each thread.

    It suits work that is partly NumPy's, which would leave all cores but one idle. Items are drawn
    on the caller's thread, and only as they are needed.
    """
    if count < 2 * (threads := threads_for(np.inf)) or threads == 1:  # the kernels do better
        yield from map(function, items)
        return

    def alone(item: Item) -> Result:
        with one_thread():
            return function(item)

    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(copy_context().run, alone, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
