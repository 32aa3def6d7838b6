"""A pool with more rows after its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._data.dask_blocks import is_dask
from fastmocu._data.pool import Pool, all_classes, read_rows
from fastmocu._types import Floats


class _Stacked:
    """A source that is not in memory, and then an array."""

    def __init__(self, first: Any, second: Floats) -> None:
        self.first, self.second = first, second
        self.shape = (first.shape[0] + len(second), *first.shape[1:])

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        n = self.first.shape[0]
        if rows.stop <= n:
            return self.first[rows]
        added = self.second[max(rows.start - n, 0) : rows.stop - n]
        return added if rows.start >= n else np.concatenate([self.first[rows.start : n], added])


def in_layout_of(pool: Pool, other: Pool) -> Floats:
    """The rows of `other` as an array, with the axes that the source of `pool` has."""
    probs = all_classes(read_rows(other, np.arange(len(other)))).transpose(0, 2, 1)
    tail = tuple(pool.source.shape[2:])
    return np.ascontiguousarray(
        probs if tail not in ((), (1,)) else probs[..., 1].reshape(*probs.shape[:2], *tail)
    )


def stacked_pool(pool: Pool, rows: Floats, in_memory: bool) -> Pool:
    """`rows` are checked, and in the pool's layout. Only a source `in_memory` is copied."""
    if in_memory:
        return Pool(
            np.concatenate([np.asarray(pool.source), rows]), pool.name, trusted=pool.is_array
        )
    if is_dask(pool.source):
        return Pool(np.concatenate([pool.source, rows]), pool.name)
    return Pool(_Stacked(pool.source, rows), pool.name, trusted=pool.is_array)
