"""Which sizes of pool are accepted, and the refusal of work that cannot fit in memory."""

import ctypes
import functools
import math
import os
import struct
import sys
from typing import Any

MAX_CLASSES = 1024  # for the look-ahead, whose work per pair is quadratic in them
MAX_ROW = 1 << 21  # samples times classes

# Scores, weights, labels, bounds and index arrays: the most that is held at once per row.
BYTES_PER_ROW = 96


@functools.cache
def memory() -> float:
    """The machine's physical memory, in bytes."""
    if sys.platform == "win32":
        status = ctypes.create_string_buffer(struct.pack("=I", 64), 64)  # a MEMORYSTATUSEX
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return struct.unpack_from("=IIQ", status)[2]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    if n_bytes > memory():
        raise MemoryError(
            f"{what} needs about {n_bytes / 2**30:,.1f} GiB of memory, and this machine has "
            f"{memory() / 2**30:,.1f} GiB. {way_out}"
        )


def check_draws(n_rows: int, n_samples: int, n_classes: int) -> None:
    """Refuse a call of a model's `sample` whose result could not be held."""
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


def check_shape(shape: Any, name: str) -> tuple[int, int, int]:
    """Return (N, S, C) for probabilities of this shape, or refuse the shape."""
    shape = tuple(shape)
    if any(size != size for size in shape):
        raise ValueError(f"{name} has unknown chunk sizes; call its compute_chunk_sizes() first")
    if shape and shape[0] == 0:
        raise ValueError(f"{name} is empty: a pool needs at least one row")
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(
            f"{name} must have shape [N, S, C], or [N, S] for P(class 1), but has shape {shape}"
        )
    n, n_samples = int(shape[0]), int(shape[1])
    n_classes = max(2, int(shape[2])) if len(shape) == 3 else 2
    if n_samples * n_classes > MAX_ROW:
        raise ValueError(
            f"{name} has {n_samples:,} samples of {n_classes} classes, and the limit on their "
            f"product is {MAX_ROW:,}. Thin the samples"
        )
    check_memory(
        n * BYTES_PER_ROW,
        f"Working on the {n:,} rows of {name}",
        "Pass a part of the pool at a time, with the same sample of it as targets.",
    )
    return n, n_samples, n_classes


def check_samples_can_differ(name: str, shape: tuple[int, ...]) -> None:
    """Refuse a single sample, which a criterion that measures disagreement cannot use."""
    if shape[1] < 2:
        raise ValueError(
            f"{name} has shape {tuple(shape)}, so only 1 posterior sample. At least two are "
            "needed: the scores measure how a label would settle their disagreement. Only "
            "'entropy', 'margin' and 'random' can use a single model"
        )


def check_can_look_ahead(name: str, shape: tuple[int, ...]) -> None:
    check_samples_can_differ(name, shape)
    if len(shape) == 3 and shape[2] > MAX_CLASSES:
        raise ValueError(
            f"{name} has {shape[2]:,} classes, and the limit is {MAX_CLASSES:,}. The axes must "
            "be [row, sample, class]; if they are, merge the unlikely classes, or use 'margin'"
        )
