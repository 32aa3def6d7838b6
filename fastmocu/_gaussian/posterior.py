"""A Gaussian process given its labels: the means, variances and covariances of latent functions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmocu._data.sampling import evenly
from fastmocu._data.sparse_rows import SparseRows, product_cost, stacked
from fastmocu._gaussian.covariance import Covariance, Placed
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._kernels.gaussian.covariance import Points, product, side_of
from fastmocu._progress import SILENT, Progress
from fastmocu._types import Floats, Ints

_CHUNK = 1 << 19  # numbers in one chunk of rows
_LEAST_VARIANCE = 1e-12  # of the prior's: less than this is rounding
_JOINT_ROWS = 2048  # rows that are drawn together exactly


class Process(NamedTuple):
    """The posterior over latent functions, at any rows.

    With k a row's prior covariances with the labelled points, and v = whitener @ k, the row's mean
    is v @ whitened_means, and two rows' covariance is the prior's less v . v'. More labels can add
    rows to the three fields of an `ep.Solution`, and leave the earlier ones alone.
    """

    prior: Covariance
    likelihood: Likelihood
    labelled: Placed
    sites: Sites
    whitener: Floats
    whitened_means: Floats
    boldness: float = 1.0  # makes the chances honest; see `Likelihood.emboldening`
    # If the first labels were condensed, the places of those that stand for them in `labelled`.
    basis: Ints = np.empty(0, np.int64)

    @property
    def n_points(self) -> int:
        return len(self.whitener)

    @property
    def row_size(self) -> int:
        """About how many numbers a row takes while it is worked on."""
        classes = self.likelihood.n_classes
        return self.product_cost + 8 * classes + 64

    @property
    def product_cost(self) -> int:
        """About how many multiplications the posterior covariance of two rows takes."""
        points, words = self.labelled
        blocks = sum(map(product_cost, (points.place, *words)))
        return blocks + points.factors.shape[1] + self.n_points

    @property
    def chunk_rows(self) -> int:
        return max(256, _CHUNK // self.row_size // 64 * 64)

    def chunks(self, n: int) -> Iterator[slice]:
        return (slice(i, min(i + self.chunk_rows, n)) for i in range(0, n, self.chunk_rows))

    def whitened(self, points: Placed, first: int = 0) -> Floats:
        """[len(points), n - first]: v, from its entry `first` on."""
        return product(self.prior.between(points, self.labelled), self.whitener[first:], not first)

    def moments(
        self,
        features: Features,
        progress: Progress = SILENT,
        earlier: tuple[int, Moments] | None = None,
    ) -> Moments:
        """The rows' moments. `earlier` has those given only so many labels, which saves work."""
        n = len(features)
        first, before = earlier or (0, None)
        out = Moments(np.empty((n, self.likelihood.n_latent)), np.empty(n))
        means = np.ascontiguousarray(self.whitened_means[first:].T)
        progress.start("predicting", n)
        for rows in self.chunks(n):
            points = self.prior.placed(features[rows])
            v, prior_variance = self.whitened(points, first), self.prior.variances(points)
            mean, variance = (0.0, prior_variance) if before is None else before.take(rows)
            if before is not None:
                mean = mean / self.likelihood.emboldening(self.boldness, variance)[:, None]
            variance = variance - np.einsum("nk,nk->n", v, v)
            out.variance[rows] = np.maximum(variance, _LEAST_VARIANCE * prior_variance)
            bold = self.likelihood.emboldening(self.boldness, out.variance[rows])
            out.mean[rows] = bold[:, None] * (mean + product(v, means))
            progress.advance(len(v))
        return out

    def side(self, features: Features, scale: Floats, solved: bool, rough: bool = False) -> Placed:
        """Rows for which `prior.between` gives the posterior's covariance, times both scales.

        Exactly one side of a pair must be `solved`. That costs n^2 a row, so choose the smaller.
        Both or neither may be `rough`, which allows products in float32.
        """
        points = self.prior.placed(features)
        if solved:
            # BLAS would be as quick, but would not give equal rows equal bits.
            part = -product(self.whitened(points), self.whitener.T)
        else:
            part = self.prior.between(points, self.labelled)
        place, factors = points.points.place, points.points.factors
        if isinstance(place, SparseRows):
            return Placed(
                Points(place, np.concatenate([factors, part], axis=1), scale), points.words
            )
        return Placed(side_of(Points(place, factors, scale), part, rough), points.words)

    def among(self, features: Features, scale: Floats) -> Floats:
        """[n, n]: the posterior covariances of these rows with one another, times both scales."""
        return self.prior.between(*(self.side(features, scale, solved) for solved in (True, False)))

    def draw(self, features: Features, n_samples: int, rng: np.random.Generator) -> Floats:
        """[n, S, C]: the classes' chances under functions drawn from the posterior.

        Past `_JOINT_ROWS`, what that many rows leave open is drawn for each row alone.
        """
        n, width = len(features), self.likelihood.n_latent
        joint = features if n <= _JOINT_ROWS else features[evenly(n, _JOINT_ROWS)]
        anchors = self.side(joint, np.ones(len(joint)), solved=True)
        values, axes = np.linalg.eigh(self.among(joint, anchors.scale))
        kept = values > 1e-10 * values.max()  # copies of a row make the matrix singular
        whitening = axes[:, kept] / np.sqrt(values[kept])
        shared = rng.standard_normal((whitening.shape[1], n_samples * width))

        probs = np.empty((n, n_samples, self.likelihood.n_classes))
        step = max(1, 2 * _CHUNK // max(n_samples * width, len(joint)))
        for start in range(0, n, step):
            part, out = features[start : start + step], probs[start : start + step]
            mean, variance = self.moments(part)
            rows = self.side(part, np.ones(len(part)), solved=False)
            loadings = self.prior.between(rows, anchors) @ whitening
            latent = loadings @ shared
            if n > _JOINT_ROWS:
                left = np.maximum(variance - np.square(loadings).sum(axis=1), 0)
                latent += np.sqrt(left)[:, None] * rng.standard_normal(latent.shape)
            latent = latent.reshape(len(part), n_samples, width) + mean[:, None]
            out[:] = self.likelihood.chances(latent.reshape(-1, width)).reshape(out.shape)
        return probs


class LatentRows(NamedTuple):
    """Prepared rows, with their moments under a process."""

    features: Features
    moments: Moments


class GaussianPosterior(NamedTuple):
    """A process, and what it makes of a pool. It holds nothing for each pair of rows."""

    process: Process
    candidates: LatentRows
    targets: LatentRows  # the same object as `candidates` if they are the pool
    share: Floats  # [T]

    def at(self, features: Features) -> "GaussianPosterior":
        """The posterior with other candidates, and the same targets."""
        return self._replace(candidates=LatentRows(features, self.process.moments(features)))

    def with_candidates(self, features: Features, progress: Progress) -> "GaussianPosterior":
        """The posterior with these candidates, which begin with its own, and the same targets."""
        old = self.candidates.moments
        new = self.process.moments(features[len(old.variance) :], progress)
        return self._replace(candidates=LatentRows(features, Moments(*map(stacked, old, new))))

    def extended(self, process: Process, progress: Progress) -> "GaussianPosterior":
        """The posterior under this one's process with labels added, each a change of one rank."""

        def updated(rows: LatentRows) -> LatentRows:
            earlier = self.process.n_points, rows.moments
            return LatentRows(rows.features, process.moments(rows.features, progress, earlier))

        pool = updated(self.candidates)
        targets = pool if self.targets is self.candidates else updated(self.targets)
        return GaussianPosterior(process, pool, targets, self.share)
