"""How much memory there is, and the refusal of work that cannot fit in it."""

import ctypes
import functools
import math
import os
import re
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

# By the type of the file system: version 2 of Linux's control groups, then version 1.
_LIMIT_FILES = {"cgroup2": "memory.max", "cgroup": "memory.limit_in_bytes"}
_USUAL_MOUNTS = [("cgroup2", "/", "/sys/fs/cgroup"), ("cgroup", "/", "/sys/fs/cgroup/memory")]

# Windows's MEMORYSTATUSEX: its own size, the load, the physical memory, and six other counts.
_MEMORY_STATUS = struct.Struct("=IIQ48x")


@functools.cache
def memory() -> float:
    """The bytes of memory that this machine, container or job has; infinite if that is unknown."""
    if sys.platform == "win32":
        return windows_memory(ctypes.windll.kernel32.GlobalMemoryStatusEx)
    try:
        size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, OSError, ValueError):
        size = 0
    return min(size if size > 0 else math.inf, cgroup_limit(Path("/")))


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    if n_bytes > memory():
        raise MemoryError(
            f"{what} needs about {n_bytes / 2**30:,.1f} GiB of memory, and this machine has "
            f"{memory() / 2**30:,.1f} GiB. {way_out}"
        )


def windows_memory(global_memory_status: Callable[[Any], int]) -> float:
    """The physical memory that Windows's `GlobalMemoryStatusEx` reports."""
    request = _MEMORY_STATUS.pack(_MEMORY_STATUS.size, 0, 0)
    status = ctypes.create_string_buffer(request, len(request))
    return _MEMORY_STATUS.unpack(status.raw)[2] if global_memory_status(status) else math.inf


def cgroup_limit(root: Path) -> float:
    """The tightest limit on this process's control group or one above it, in the tree at `root`.

    A scheduler such as SLURM sets the limit on a job's group, and runs the process further down.
    """
    groups = dict(_own_groups(root))
    limit = math.inf
    for kind, top_group, mount_point in list(_mounts(root)) or _USUAL_MOUNTS:
        # A container sees only the part of the hierarchy from `top_group` down.
        group = PurePosixPath(groups.get(kind, top_group))
        visible = group.is_relative_to(top_group) and ".." not in group.parts
        below = group.relative_to(top_group) if visible else PurePosixPath()
        for folder in (below, *below.parents):
            text = _read(root / mount_point.lstrip("/") / folder / _LIMIT_FILES[kind]).strip()
            if text.isdecimal():  # it is "max" where there is no limit
                limit = min(limit, int(text))
    return limit


def _own_groups(root: Path) -> Iterator[tuple[str, str]]:
    """(file system type, group) of each group that may limit this process's memory."""
    lines = _read(root / "proc/self/cgroup")
    for controllers, group in re.findall(r"^\d+:([^:\n]*):(.*)$", lines, re.MULTILINE):
        if not controllers:
            yield "cgroup2", group
        elif "memory" in controllers.split(","):
            yield "cgroup", group


def _mounts(root: Path) -> Iterator[tuple[str, str, str]]:
    """(file system type, the group at its top, mount point) wherever memory limits are shown."""
    pattern = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    lines = _read(root / "proc/self/mountinfo")
    for top_group, mount_point, kind, options in re.findall(pattern, lines, re.MULTILINE):
        if kind == "cgroup2" or "memory" in options.split(","):
            yield kind, _unescape(top_group), _unescape(mount_point)


def _unescape(path: str) -> str:
    """The table of mounts writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def check_draws(n_rows: int, n_samples: int, n_classes: int) -> None:
    """For a model's `sample`."""
    check_memory(
        16 * n_rows * n_samples * n_classes,
        f"Drawing {n_samples:,} samples of {n_rows:,} rows",
        "Lower n_samples, or pass fewer rows.",
    )


def check_copy(X: Any, name: str) -> None:
    """Refuse, before any is read, rows that could not be held as float64 with a working copy.

    A memory map or a lazy array can be far larger than the memory.
    """
    if shape := getattr(X, "shape", None):
        width = 0 if hasattr(X, "tocsr") else math.prod(shape[1:])
        what = f"Holding the {shape[0]:,} rows of {name}"
        check_memory(16 * shape[0] * (width + 1), what, "Pass a random part of them.")
