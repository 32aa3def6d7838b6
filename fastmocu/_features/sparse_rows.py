"""Wide sparse features that act as if they were centred, and the few operations that they share
with dense ones.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._features.kernels.covariance import product
from fastmocu._sampling import as_slice
from fastmocu._types import Floats, Ints

_PRODUCT_COST = 500  # a sparse dot product takes as long as a dense one of so many entries
_MOST_REMEMBERED = 1 << 21  # products


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def sparse_matrix(X: Any, name: str) -> Any:
    """A finite float64 copy in compressed rows, with no stored zeros."""
    from scipy.sparse import csr_array

    if len(X.shape) != 2:
        raise ValueError(f"{name} must have shape [rows, features], but has shape {X.shape}")
    _checks.real_array(np.empty(0, X.dtype), name)
    matrix = csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        entry = int(np.argmin(np.isfinite(matrix.data)))
        value, where = matrix.data[entry], _checks.place(name, position_of(matrix, entry))
        raise ValueError(f"{where} is {'NaN' if value != value else value}; {name} must be finite")
    return matrix


def position_of(matrix: Any, entry: int) -> tuple[int, int]:
    """The row and the column of a stored entry."""
    return int(matrix.indptr.searchsorted(entry, "right")) - 1, int(matrix.indices[entry])


def row_sums(matrix: Any, values: Floats) -> Floats:
    """[n]: the sums of `values`, which has a number for each stored entry."""
    rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    return np.bincount(rows, values, matrix.shape[0]).astype(np.float64)


@dataclass(frozen=True, eq=False)
class CentredMatrix:
    """matrix - centre, kept in parts so that it stays sparse."""

    matrix: Any
    centre_norm: float  # squared
    overlaps: Floats  # [n]: matrix @ centre
    remembered: dict[int, Floats] = field(default_factory=dict)  # some rows' products with all

    @cached_property
    def squared_norms(self) -> Floats:
        own = row_sums(self.matrix, np.square(self.matrix.data))
        return np.maximum(own - 2 * self.overlaps + self.centre_norm, 0)


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Some rows of a `CentredMatrix`, times a factor. They are copied out only when needed."""

    whole: CentredMatrix
    places: Ints
    factor: float = 1.0

    __array_ufunc__ = None  # so that a NumPy number times these rows comes to `__rmul__`

    @classmethod
    def of(cls, matrix: Any, centre_norm: float, overlaps: Floats) -> "SparseRows":
        return cls(CentredMatrix(matrix, centre_norm, overlaps), np.arange(len(overlaps)))

    @cached_property
    def matrix(self) -> Any:
        """The rows before the centre and the factor."""
        every, rows = self.whole.matrix, as_slice(self.places)
        return every if isinstance(rows, slice) and len(self) == every.shape[0] else every[rows]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.whole.matrix.shape[1]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: slice | Ints) -> "SparseRows":
        return replace(self, places=self.places[rows])

    def __rmul__(self, factor: float) -> "SparseRows":
        return replace(self, factor=self.factor * float(factor))

    def __truediv__(self, divisor: float) -> "SparseRows":
        return replace(self, factor=self.factor / float(divisor))

    def remember(self) -> None:
        """Keep these rows' products with all rows of their matrix, for as long as there is room."""
        known, n = self.whole.remembered, len(self.whole.overlaps)
        new = np.array([row for row in self.places.tolist() if row not in known], np.int64)
        if len(new) and (len(known) + len(new)) * n <= _MOST_REMEMBERED:
            every, some = (SparseRows(self.whole, rows) for rows in (np.arange(n), new))
            known.update(zip(new.tolist(), every.dots(some).T.copy(), strict=True))

    def dots(self, other: "SparseRows") -> Floats:
        """Return the dot product of every pair of rows, [len(self), len(other)]."""
        known, rows = self.whole.remembered, other.places.tolist()
        if other.whole is self.whole and rows and all(row in known for row in rows):
            dots = np.array([known[row][self.places] for row in rows]).T.copy()
        else:
            ours, theirs = _on_used_columns(self.matrix, other.matrix)
            dots = (ours @ theirs.T).toarray()
            dots -= (self.whole.overlaps[self.places] - self.whole.centre_norm)[:, None]
            dots -= other.whole.overlaps[other.places]
        dots *= self.factor * other.factor
        return dots

    def sketch(self, size: int, rng: np.random.Generator) -> Floats:
        """Project the rows on `size` random directions. Centring would only shift them all."""
        (matrix,) = _on_used_columns(self.matrix)
        return self.factor * (matrix @ rng.normal(size=(matrix.shape[1], size)))


def _on_used_columns(*matrices: Any) -> list[Any]:
    """Drop the columns that no matrix uses, if there are more columns than entries."""
    from scipy.sparse import csr_array

    if matrices[0].shape[1] <= sum(matrix.nnz for matrix in matrices):
        return list(matrices)
    used = np.unique(np.concatenate([[0], *(matrix.indices for matrix in matrices)]))
    parts = [(m.data, used.searchsorted(m.indices), m.indptr) for m in matrices]
    return [csr_array(part, shape=(len(part[2]) - 1, len(used))) for part in parts]


def squared_norms(rows: Any) -> Floats:
    if not isinstance(rows, SparseRows):
        return np.einsum("nd,nd->n", rows, rows)
    return rows.factor**2 * rows.whole.squared_norms[rows.places]


def dots(first: Any, second: Any) -> Floats:
    """Return all pairs' dot products. Each is rounded alike whatever other rows are passed."""
    return first.dots(second) if isinstance(first, SparseRows) else product(first, second)


def stacked(first: Any, second: Any) -> Any:
    """The rows of one and then of the other."""
    if not isinstance(first, SparseRows):
        return np.concatenate([first, second])
    if second.whole is first.whole:
        return replace(first, places=np.r_[first.places, second.places])
    from scipy.sparse import csr_array, vstack

    matrix = csr_array(vstack([first.matrix, second.matrix], format="csr"))  # SciPy 1.11 needs it
    overlaps = np.concatenate([rows.whole.overlaps[rows.places] for rows in (first, second)])
    return first.factor * SparseRows.of(matrix, first.whole.centre_norm, overlaps)


def product_cost(rows: Any) -> int:
    """Return the time that a dot product of two rows takes, in dense multiplications."""
    return _PRODUCT_COST if isinstance(rows, SparseRows) else rows.shape[1]
