"""Which rows of a pool are exact copies of one another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._features.sparse_rows import SparseRows, is_sparse
from fastmocu._types import Floats, Ints

_CHUNK = 1 << 17


def _hashes(values: Floats, columns: Ints) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64, on each value's bits and its column."""
    bits = (values + 0.0).view(np.uint64)  # the sum turns -0 into 0
    bits += (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def row_keys(rows: Any) -> NDArray[np.uint64]:
    """Equal for equal rows. Two others share a key with a chance of 2^-64."""
    if is_sparse(matrix := rows.matrix if isinstance(rows, SparseRows) else rows):
        running = np.r_[np.uint64(0), _hashes(matrix.data, matrix.indices).cumsum()]
        return np.diff(running[matrix.indptr])
    step, columns = max(1, _CHUNK // rows.shape[1]), np.arange(rows.shape[1])
    parts = (
        _hashes(rows[i : i + step], columns).sum(axis=1) for i in range(0, max(len(rows), 1), step)
    )
    return np.concatenate(list(parts))


def groups_of_copies(rows: Any) -> Ints | None:
    """[N]: a number that copies share, or None if there are none."""
    keys = row_keys(rows)
    ordered = np.sort(keys)
    return ordered.searchsorted(keys) if (ordered[1:] == ordered[:-1]).any() else None
