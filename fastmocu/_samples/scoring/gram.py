"""Sums the smooth term over all targets at once, through one S x S matrix.

With G the weighted sum of a a' over the targets' columns a, and u = w (l - m), the weighted sum of
Cov(l, a)^2 / m is u' G u / m.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._samples.kernels import products
from fastmocu._samples.kernels.sweep import Centred
from fastmocu._types import Floats, Ints

MAX_SAMPLES = 2048  # G is then 32 MB


class Gram(NamedTuple):
    matrix: Floats  # [S, S]
    # [S]: the diagonal if all that was ever taken away had been added. It sets the rounding error.
    gross_diagonal: Floats

    @classmethod
    def of(cls, rows: Floats, picks: Ints, weights: Floats) -> "Gram":
        """Return the sum of weight * outer(row, row) over rows[picks], for non-negative weights."""
        lower = products.lower_gram(rows, picks, weights)
        gross_diagonal = lower.diagonal().copy()
        matrix = lower + lower.T
        np.fill_diagonal(matrix, gross_diagonal)
        return cls(matrix, gross_diagonal)

    def plus(self, other: "Gram", sign: float = 1.0) -> "Gram":
        return Gram(self.matrix + sign * other.matrix, self.gross_diagonal + other.gross_diagonal)

    @property
    def has_drifted(self) -> bool:
        """Whether so much has been taken away that a rebuild would be much more accurate."""
        return bool((self.gross_diagonal > 4 * self.matrix.diagonal()).any())

    def apply(self, chunk: Centred) -> Floats:
        """Return [2, n]: each candidate's sum of u' G u / m, and its rounding error's scale."""
        return products.quadratic(chunk, self.matrix, np.sqrt(self.gross_diagonal))
