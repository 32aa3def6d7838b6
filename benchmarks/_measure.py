"""The time and memory of one call, for the asv suite and the commands alike."""

import abc
import collections
import functools
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

from numba.core import event

Call = Callable[[], Any]


def seconds(call: Call, clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    call()
    return clock() - start


def best_seconds(call: Call, budget: float = 1.0) -> float:
    """The least wall time of as many calls as it takes to use up `budget` seconds."""
    best = spent = seconds(call)
    while spent < budget:
        latest = seconds(call)
        best, spent = min(best, latest), spent + latest
    return best


def timed(call: Call, budget: float = 1.0) -> tuple[float, Any]:
    """`best_seconds`, and what the call returns. It starts again if Numba compiled or loaded."""
    latest = collections.deque(maxlen=1)
    for _ in range(2):
        with event.install_recorder("numba:compiler_lock") as compiled:
            best = best_seconds(lambda: latest.append(call()), budget)
        if not compiled.buffer:
            break
    return best, latest[0]


def peak_bytes(call: Call) -> int:
    """The most memory that the call holds at once. Kernels allocate none, so this sees it all."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@functools.lru_cache(maxsize=1)
def _warmed(build: Callable[..., Call], *params: Any) -> Call:
    call = build(*params)
    call()
    return call


class Workload(abc.ABC):
    """An asv benchmark of the time and memory of the call that `build` returns."""

    @abc.abstractmethod
    def build(self, *params: Any) -> Call:
        """Make the input, and return a call that leaves it as it was."""

    def setup(self, *params: Any) -> None:
        # asv repeats this before every sample. Building and compiling are needed only once.
        self.call = _warmed(self.build, *params)

    def time_call(self, *_: Any) -> None:
        self.call()

    def peakmem_process(self, *_: Any) -> None:
        self.call()

    def track_allocation(self, *_: Any) -> int:
        return peak_bytes(self.call)

    track_allocation.unit = "bytes"
