"""The S x S matrix G = sum of p(t) a a' over target columns, which gives sum Cov(l, a)^2 / m."""

from typing import NamedTuple

import numpy as np

from fastmocu._kernels import products
from fastmocu._kernels.simd.compile import threads_for
from fastmocu._kernels.simd.vector import LANES
from fastmocu._kernels.sweep import Candidates
from fastmocu._types import Floats, Ints

MAX_SAMPLES = 2048  # G is then 32 MB


class Gram(NamedTuple):
    matrix: Floats  # [S, S]
    traffic: Floats  # [S]: the diagonal of all that was added or taken away, which sets the error

    @classmethod
    def of(cls, rows: Floats, picks: Ints, weights: Floats) -> "Gram":
        """Of rows[picks], with one non-negative weight per pick."""
        size = rows.shape[1]
        shares = max(1, min(len(picks) // products.GRAM_ROWS, (1 << 20) // size**2, 8))
        threads = threads_for(len(picks) * size * (size / 40 + 1))
        work = products.scratch(threads, products.GRAM_ROWS, products.GRAM_ROWS * size, size)
        parts = np.zeros((shares, size, size))
        products.gram(threads, shares, 1, rows, picks, weights, *work, parts)
        lower = parts.sum(axis=0)
        traffic = lower.diagonal().copy()
        matrix = lower + lower.T
        np.fill_diagonal(matrix, traffic)
        return cls(matrix, traffic)

    def plus(self, other: "Gram", sign: float = 1.0) -> "Gram":
        return Gram(self.matrix + sign * other.matrix, self.traffic + other.traffic)

    @property
    def worn(self) -> bool:
        """Whether a rebuild would be much more accurate."""
        return bool((self.traffic > 4 * self.matrix.diagonal()).any())

    def apply(self, chunk: Candidates) -> Floats:
        """[2, n]: each candidate's sum of u' G u / m, and the scale of its rounding error."""
        n, free, size = chunk.rows.shape
        threads = threads_for(n * free * size * (size / 20 + 2))
        work, out = products.scratch(threads, 3 * size + 2, 0, size), np.zeros((2, n))
        products.quadratic(threads, n, LANES, chunk, self.matrix, np.sqrt(self.traffic), *work, out)
        return out
