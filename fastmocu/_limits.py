"""Which sizes of pool are accepted."""

from typing import Any

from fastmocu._memory import check_memory

MAX_CLASSES = 1024  # for the look-ahead, whose work per pair is quadratic in them
MAX_ROW = 1 << 21  # samples times classes

# Scores, weights, labels, bounds and index arrays: the most that is held at once per row.
BYTES_PER_ROW = 96


def check_shape(shape: Any, name: str) -> tuple[int, int, int]:
    """(N, S, C) of a pool of this shape."""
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
    """For the criteria that measure the samples' disagreement."""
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
