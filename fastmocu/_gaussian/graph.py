"""The pool's own geometry: coordinates in which rows are close if a chain of neighbours joins them.

Up to a few thousand distinct rows serve as landmarks. Each is joined to its nearest neighbours, and
its coordinates are the slowest modes of a random walk on that graph. Any row, in the pool or not,
gets the weighted mean of its nearest landmarks' coordinates, scaled to length 1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._features.copies import row_keys
from fastmocu._features.kernels.covariance import product
from fastmocu._features.kernels.nearest import nearest
from fastmocu._features.sparse_rows import SparseRows, squared_norms
from fastmocu._gaussian.covariance import Geometry
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Ints

_FEWEST, _MOST = 50, 5000  # landmarks
_DIRECTIONS = 50  # principal ones, in which neighbours are sought
_NEIGHBOURS = 10
_DECAY = 4.0  # of a neighbour's weight, from no distance to that of the last neighbour
_MODES = 150
_RESTART = 0.02  # the rate at which the walk ends. Slower modes than this weigh alike
_FILTER_DEGREE, _FILTER_PASSES = 12, 3
_MOVED = 0.3  # the share of the variance that must have gone to other columns, for a new graph
_CHUNK = 1 << 20  # distances at a time


class Graph(NamedTuple):
    n_rows: int = 0  # of the pool, when the graph was made
    landmarks: Ints = np.empty(0, np.int64)  # positions in the pool
    directions: Floats = np.empty((0, 0))  # [d, D], or empty if rows are compared as they are
    coordinates: Floats = np.empty((0, 0))  # [landmarks, G]
    weights: Floats = np.empty(0)  # [M]: the metric's usual ones, if the columns were weighed
    places: Any = None  # the landmarks' rows, in those directions

    @classmethod
    def of(cls, n_rows: int, main_of: Callable[[Ints], Any], geometry: Geometry) -> "Graph":
        """The graph of a pool, given a way to read its rows. A tiny pool has no coordinates."""
        rows = evenly(n_rows, _MOST)
        main = main_of(rows)
        distinct = np.sort(np.unique(row_keys(main), return_index=True)[1])
        if len(distinct) < _FEWEST:
            return cls(n_rows)
        main = main[distinct]
        graph = cls(n_rows, rows[distinct], weights=geometry.usual_weights())
        if len(each := geometry.feature_weights()):
            directions = _principal_directions(main * each)
            directions = directions * each if directions.size else np.diag(each)
        else:
            directions = _principal_directions(main)
        graph = graph._replace(directions=directions).over(main)
        return graph._replace(coordinates=_modes(*graph._neighbours(graph.places)))

    def over(self, main: Any) -> "Graph":
        """The graph with its landmarks' places, from their main features."""
        return self._replace(places=self._projected(main))

    def is_outdated(self, n_rows: int, geometry: Geometry) -> bool:
        """Say whether the pool has outgrown the graph, or other columns now matter."""
        if len(self.landmarks) and len(now := geometry.usual_weights()):
            before = self.weights if len(self.weights) else np.ones(len(now))
            shares = np.square([before, now]) * geometry.variances
            shares /= shares.sum(axis=1, keepdims=True)
            if np.abs(shares[0] - shares[1]).sum() / 2 > _MOVED:
                return True
        return n_rows >= 2 * self.n_rows and self.n_rows < _MOST

    def locate(self, rows: Any) -> tuple[Floats, Floats]:
        """The rows' coordinates [n, G], and the log distances of their last neighbours [n]."""
        if not (len(self.landmarks) and len(rows)):
            return np.zeros((len(rows), self.coordinates.shape[1])), np.zeros(len(rows))
        found, squares = self._neighbours(self._projected(rows))
        mean = _matrix(found, _weights(squares), len(self.landmarks)) @ self.coordinates
        mean /= np.sqrt(np.maximum(squared_norms(mean), 1e-300))[:, None]
        return mean, np.log(np.maximum(squares.max(axis=1), 1e-300)) / 2

    def _projected(self, rows: Any) -> Any:
        return product(rows, self.directions) if self.directions.size else rows

    def _neighbours(self, places: Any) -> tuple[Ints, Floats]:
        """Each place's nearest landmarks [n, k], itself included, and their squared distances."""
        if not isinstance(places, SparseRows):
            return nearest(places, self.places, _NEIGHBOURS + 1)
        theirs, step = squared_norms(self.places), max(1, _CHUNK // len(self.places))
        found = np.empty((len(places), _NEIGHBOURS + 1), np.int64)
        gaps = np.empty(found.shape)
        for start in range(0, len(places), step):  # by angle, or short texts would be near all
            rows, part = slice(start, start + step), places[start : start + step]
            sizes = np.sqrt(np.maximum(squared_norms(part)[:, None] * theirs, 1e-300))
            every = 1 - part.dots(self.places) / sizes
            found[rows] = np.argpartition(every, _NEIGHBOURS)[:, : _NEIGHBOURS + 1]
            gaps[rows] = np.maximum(np.take_along_axis(every, found[rows], 1), 0)
        return found, gaps


def _weights(squares: Floats) -> Floats:
    return np.exp(-_DECAY * squares / np.maximum(squares.max(axis=1, keepdims=True), 1e-300))


def _principal_directions(rows: Any) -> Floats:
    if isinstance(rows, SparseRows) or rows.shape[1] <= _DIRECTIONS:
        return np.empty((0, 0))
    basis = np.random.default_rng(0).normal(size=(rows.shape[1], 2 * _DIRECTIONS))
    for _ in range(3):  # a randomised SVD
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    reduced = rows @ basis
    return np.ascontiguousarray(
        (basis @ np.linalg.eigh(reduced.T @ reduced)[1][:, -_DIRECTIONS:]).T
    )


def _matrix(found: Ints, weights: Floats, width: int) -> Any:
    from scipy.sparse import csr_array

    starts = np.arange(len(found) + 1) * found.shape[1]
    return csr_array((weights.ravel(), found.ravel(), starts), shape=(len(found), width))


def _modes(found: Ints, squares: Floats) -> Floats:
    """[n, G]: the walk's slowest modes, each scaled by the square root of how long it lasts."""
    n = len(found)
    edges = _matrix(found, np.where(found == np.arange(n)[:, None], 0, _weights(squares)), n)
    edges = edges + edges.T
    root = 1 / np.sqrt(edges.sum(axis=1))
    values, vectors = _leading(
        edges.multiply(root).multiply(root[:, None]).tocsr(), min(_MODES, n // 3)
    )
    modes = root[:, None] * vectors / np.sqrt(_RESTART + 1 - np.minimum(values, 1))
    return (modes - modes.mean(axis=0)).astype(np.float32).astype(np.float64)  # as they are saved


def _leading(matrix: Any, count: int) -> tuple[Floats, Floats]:
    """About the largest eigenvalues of a symmetric matrix of norm 1, and their eigenvectors.

    This is subspace iteration with a Chebyshev filter. ARPACK takes several times as long, and
    misses copies of an eigenvalue, of which a graph in several parts has many.
    """
    vectors = np.random.default_rng(0).standard_normal((matrix.shape[0], count + 16), np.float32)
    matrix, cut = matrix.astype(np.float32), 0.3
    for _ in range(_FILTER_PASSES):
        # The filter stays within 1 on [-1, cut], and grows quickly above it.
        stretch, shift = np.float32(2 / (cut + 1)), np.float32((cut - 1) / (cut + 1))
        before, vectors = vectors, stretch * (matrix @ vectors) - shift * vectors
        for _ in range(_FILTER_DEGREE - 1):
            before, vectors = vectors, 2 * (stretch * (matrix @ vectors) - shift * vectors) - before
        whole = vectors.astype(np.float64)
        sizes, axes = np.linalg.eigh(whole.T @ whole)
        whole = whole @ (axes / np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1])))
        values, axes = np.linalg.eigh(whole.T @ (matrix @ whole))
        vectors, cut = (whole @ axes).astype(np.float32), max(float(values[0]), 0.3)
    return values[-count:], vectors[:, -count:].astype(np.float64)
