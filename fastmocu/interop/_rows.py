"""A framework's rows in a form that `GaussianProcess` takes, and how to know them again."""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._features.copies import row_keys
from fastmocu._features.matrices import column_names, feature_matrix, refuse_empty
from fastmocu._features.reading import is_frame
from fastmocu._features.sparse_rows import is_sparse, sparse_matrix
from fastmocu._limits import check_copy
from fastmocu._types import Ints, Mask
from fastmocu.interop._arrays import NO_MULTI_LABEL
from fastmocu.interop._wrappers import is_instance


class HashedRows(NamedTuple):
    """Rows with a hash of each, by which a later query recognises them."""

    data: Any  # a data frame, or a float64 matrix that is dense or in compressed rows
    keys: NDArray[np.uint64]  # equal for equal rows of one `form`

    @classmethod
    def read(cls, X: Any, name: str) -> "HashedRows":
        """Check and hash `X`. Rows with several axes, such as images, are flattened."""
        check_copy(X, name)
        data = X if is_frame(X) else _matrix(X, name)
        refuse_empty(data, name)
        return cls(data, _keys(data))

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def form(self) -> tuple[Any, ...]:
        """The container, width, column names and column types: what decides how rows are read."""
        kinds = tuple(map(str, self.data.dtypes)) if is_frame(self.data) else ()
        return type(self.data), self.data.shape[1], tuple(column_names(self.data)), kinds

    def merged(self, more: "HashedRows", name: str, free: Mask) -> tuple["HashedRows", Ints]:
        """Append `more` to these rows. Return the whole, and the positions of `more` in it.

        One of `more` that equals a `free` row is taken to be that row, and is not added.
        """
        data = _joined(self.data, more.data, name)
        keys, n, free_rows = _keys(data), self.size, np.flatnonzero(free)
        found = matched(keys[n:].tolist(), keys[free_rows].tolist())
        new = np.flatnonzero(found < 0)
        positions = np.r_[free_rows, 0][found]
        positions[new] = n + np.arange(len(new))
        if len(new) == more.size:
            return HashedRows(data, keys), positions
        kept = np.r_[np.arange(n), n + new]
        return HashedRows(
            data.iloc[kept] if _is_pandas(data) else data[kept], keys[kept]
        ), positions


def matched(wanted: Iterable[Hashable], offered: Iterable[Hashable]) -> Ints:
    """For each of `wanted`, the place of an equal among `offered`, or -1. None is used twice."""
    places = defaultdict(list)
    for place, key in reversed(list(enumerate(offered))):
        places[key].append(place)
    return np.array([places[key].pop() if places[key] else -1 for key in wanted], np.int64)


def _is_pandas(X: Any) -> bool:
    return is_instance(X, "pandas", "DataFrame")


def _matrix(X: Any, name: str) -> Any:
    if is_sparse(X):
        return sparse_matrix(X, name)
    try:
        values = _checks.real_array(X, name)
    except TypeError as error:
        raise TypeError(
            f"{error}. Queries are chosen by a Gaussian process, which needs features: pass "
            "numbers such as embeddings, or a data frame, whose columns may hold words and text"
        ) from None
    _checks.refuse(np.isnan(values), values, name, "fill the gaps, or pass a data frame")
    if values.ndim > 2:
        values = values.reshape(len(values), np.prod(values.shape[1:]))
    return feature_matrix(values, name)


def _keys(data: Any) -> NDArray[np.uint64]:
    if _is_pandas(data):
        hashed = sys.modules["pandas"].util.hash_pandas_object
        try:
            return hashed(data, index=False).to_numpy()
        except TypeError:  # a cell holds a list, which the model will name as it refuses it
            return hashed(data.map(repr), index=False).to_numpy()
    if is_frame(data):
        return data.hash_rows().to_numpy()
    return row_keys(data)


def _joined(first: Any, second: Any, name: str) -> Any:
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"{name} has {second.shape[1]} features, but the pool has {first.shape[1]}"
        )
    if is_frame(first) and is_frame(second):
        return _joined_frames(first, second, name)
    if is_frame(first) or is_frame(second):
        try:
            first, second = _matrix(first, name), _matrix(second, name)
        except (TypeError, ValueError):
            raise TypeError(
                f"only one of {name} and the pool is a data frame, and it holds more than finite "
                "numbers. Pass both as data frames"
            ) from None
    parts = [first, second]
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy.sparse import csr_array, vstack

    return csr_array(vstack([csr_array(part) for part in parts], format="csr"))


def _joined_frames(first: Any, second: Any, name: str) -> Any:
    """Stack two frames, matching their columns by name."""
    ours, theirs = list(first.columns), list(second.columns)
    if _is_pandas(first) != _is_pandas(second):
        raise TypeError(f"{name} and the pool must be data frames of one library")
    if set(ours) != set(theirs):
        raise ValueError(f"{name} has the columns {theirs}, but the pool has {ours}")
    if not _is_pandas(first):
        return sys.modules["polars"].concat([first, second[ours]], how="vertical_relaxed")
    joined = sys.modules["pandas"].concat([first, second])
    # Categories that differ between the two come out as plain values, and codes then as numbers.
    categories = [column for column, kind in first.dtypes.items() if kind.name == "category"]
    return joined.astype(dict.fromkeys(categories, "category"))


def check_like(X: Any, **others: Any) -> None:
    """Refuse any of these arguments whose rows have another number of features than `X` has."""
    own: Any = getattr(X, "shape", ())
    for name, rows in others.items():
        shape: Any = getattr(rows, "shape", ())
        if len(shape) == len(own) == 2 and shape[1] != own[1] and not is_frame(rows):
            raise ValueError(f"{name} has {shape[1]} features, but X has {own[1]}")


def one_label_per_row(y: Any, name: str) -> Any:
    shape = np.shape(y)
    if len(shape) < 2:
        return y
    if shape[1:] != (1,):
        raise ValueError(f"{name} has shape {shape}, but needs one label per row: {NO_MULTI_LABEL}")
    return np.ravel(y)


def count_rows(X: Any) -> int:
    """The number of rows, also of a sparse matrix, which has no `len`."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
