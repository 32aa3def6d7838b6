"""How much memory there is, and the refusal of work that cannot fit in it."""

import functools
import math
import os
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def memory() -> float:
    """The bytes of memory that this machine or container has; infinite if that is unknown."""
    try:
        size: float = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, OSError, ValueError):
        size = math.inf
    for path in _CGROUP_LIMITS:
        try:
            size = min(size, int(Path(path).read_text()))
        except (OSError, ValueError):
            continue
    return size


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    if n_bytes > memory():
        raise MemoryError(
            f"{what} needs about {n_bytes / 2**30:,.1f} GiB of memory, and this machine has "
            f"{memory() / 2**30:,.1f} GiB. {way_out}"
        )
