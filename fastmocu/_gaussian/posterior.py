"""A Gaussian process given its labels: the means, variances and covariances of latent functions."""

from typing import NamedTuple

import numpy as np

from fastmocu._features.kernels.covariance import Points, product, side_of
from fastmocu._features.sparse_rows import SparseRows, product_cost, stacked
from fastmocu._gaussian.covariance import Covariance, Placed
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._jit.threads import in_threads
from fastmocu._progress import SILENT, Progress
from fastmocu._sampling import as_slice, evenly
from fastmocu._types import Floats, Ints

_CHUNK = 1 << 19  # numbers in one chunk of rows
_LEAST_VARIANCE = 1e-12  # of the prior's: less than this is rounding
_JOINT_ROWS = 2048  # rows that are drawn together exactly
_ROUGH_NOISE = 1e-4  # of the prior variance: with less, float32 would swamp the posterior's
_MOST_LINKS = 1 << 23


class LatentRows(NamedTuple):
    """Prepared rows, with their moments under a process."""

    features: Features
    moments: Moments
    # [n, k]: their prior covariances with its labelled points, or [n, 0] if those are not kept.
    links: Floats

    def take(self, rows: slice | Ints) -> "LatentRows":
        rows = as_slice(rows)
        return LatentRows(self.features[rows], self.moments.take(rows), self.links[rows])


class Process(NamedTuple):
    """The posterior over latent functions, at any rows.

    With k a row's prior covariances with the labelled points, and v = whitener @ k, the row's mean
    is the prior's plus v @ whitened_means, and two rows' covariance is the prior's less v . v'.
    More labels can add rows to the three fields of an `ep.Solution`, and leave the others alone.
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
        return self.product_cost + 8 * self.likelihood.n_columns + 64

    @property
    def product_cost(self) -> int:
        """About how many multiplications the posterior covariance of two rows takes."""
        points, words = self.labelled
        blocks = sum(map(product_cost, (points.place, *words)))
        return blocks + points.factors.shape[1] + self.n_points

    @property
    def chunk_rows(self) -> int:
        return max(256, _CHUNK // self.row_size // 64 * 64)

    def chunks(self, n: int) -> list[slice]:
        return [slice(i, min(i + self.chunk_rows, n)) for i in range(0, n, self.chunk_rows)]

    def whitened(self, links: Floats, first: int = 0) -> Floats:
        """Each row's v = whitener @ k, given its k in `links`, without its `first` entries."""
        return product(links, self.whitener[first:], not first)

    def moments(self, features: Features, progress: Progress = SILENT) -> Moments:
        return self.rows(features, progress, linked=False).moments

    def rows(
        self,
        features: Features,
        progress: Progress = SILENT,
        earlier: tuple[int, LatentRows] | None = None,
        linked: bool = True,
    ) -> LatentRows:
        """Work out these rows' latent moments. If `linked`, keep their links where they fit.

        `earlier` is a number of labels and the same rows given only those, which saves that work.
        """
        n, (first, before) = len(features), earlier or (0, None)
        kept = linked and n * self.n_points <= _MOST_LINKS
        moments = Moments(np.empty((n, self.likelihood.n_latent)), np.empty(n))
        out = LatentRows(features, moments, np.empty((n, kept * self.n_points)))
        means = np.ascontiguousarray(self.whitened_means[first:].T)
        known = np.empty((n, 0)) if before is None else before.links
        labelled = self.labelled.take(slice(known.shape[1], None))

        def work_out(rows: slice) -> int:
            points = self.prior.placed(own := features[rows])
            links = self.prior.between(points, labelled)
            if known.shape[1]:
                links = np.c_[known[rows], links]
            if kept:
                out.links[rows] = links
            v, prior_variance = self.whitened(links, first), self.prior.variances(points)
            if before is None:
                mean, variance = self.prior.mean(own), prior_variance
            else:
                mean, variance = before.moments.take(rows)
                mean = mean / self.likelihood.emboldening(self.boldness, variance)[:, None]
            variance = variance - np.einsum("nk,nk->n", v, v)
            moments.variance[rows] = np.maximum(variance, _LEAST_VARIANCE * prior_variance)
            bold = self.likelihood.emboldening(self.boldness, moments.variance[rows])
            moments.mean[rows] = bold[:, None] * (mean + product(v, means))
            return len(v)

        chunks = self.chunks(n)
        progress.start("predicting", n)
        for count in in_threads(work_out, chunks, len(chunks)):
            progress.advance(count)
        return out

    def rough_moments(self, features: Features, weights: Floats) -> Moments:
        """The rows' latent means before the boldness, and their variances before any label.

        Given the `mean_weights`, that is linear in the labels, where `rows` is quadratic.
        """
        n = len(features)
        out = Moments(np.empty((n, self.likelihood.n_latent)), np.empty(n))
        for rows in self.chunks(n):
            points = self.prior.placed(own := features[rows])
            links = self.prior.between(points, self.labelled)
            out.mean[rows] = self.prior.mean(own) + product(links, weights)
            out.variance[rows] = self.prior.variances(points)
        return out

    def mean_weights(self) -> Floats:
        """[latent functions, k]: by which a row's links give its means before the boldness."""
        return product(self.whitened_means.T, self.whitener.T)

    def side(self, rows: LatentRows, scale: Floats, solved: bool, rough: bool = False) -> Placed:
        """Prepare rows so that `prior.between` of two such sides is their posterior covariance.

        Each row's covariances are multiplied by its `scale`.
        Exactly one side of a pair must be `solved`. That costs n^2 a row, so choose the smaller.
        Both or neither may be `rough`, which allows products in float32.
        """
        points, part = self.prior.placed(rows.features), rows.links
        rough &= self.likelihood.noise > _ROUGH_NOISE * self.prior.size
        if not part.shape[1]:
            part = self.prior.between(points, self.labelled)
        if solved:
            # BLAS would be as quick, but would not give equal rows equal bits.
            part = -product(self.whitened(part), self.whitener.T)
        place, factors = points.points.place, points.points.factors
        if isinstance(place, SparseRows):
            return Placed(
                Points(place, np.concatenate([factors, part], axis=1), scale), points.words
            )
        return Placed(side_of(Points(place, factors, scale), part, rough), points.words)

    def among(self, rows: LatentRows, scale: Floats) -> Floats:
        """[n, n]: the posterior covariances of these rows with one another, times both scales."""
        return self.prior.between(*(self.side(rows, scale, solved) for solved in (True, False)))

    def draw(self, features: Features, n_samples: int, rng: np.random.Generator) -> Floats:
        """[n, S, C]: `Likelihood.expectation` under functions drawn from the posterior.

        Past `_JOINT_ROWS`, what that many rows leave open is drawn for each row alone.
        """
        n, width = len(features), self.likelihood.n_latent
        joint = self.rows(features[evenly(n, _JOINT_ROWS)])
        anchors = self.side(joint, np.ones(len(joint.features)), solved=True)
        values, axes = np.linalg.eigh(self.among(joint, anchors.scale))
        kept = values > 1e-10 * values.max()  # copies of a row make the matrix singular
        whitening = axes[:, kept] / np.sqrt(values[kept])
        shared = rng.standard_normal((whitening.shape[1], n_samples * width))

        probs = np.empty((n, n_samples, self.likelihood.n_columns))
        step = max(1, 2 * _CHUNK // max(n_samples * width, len(joint.features)))
        for start in range(0, n, step):
            part, out = self.rows(features[start : start + step]), probs[start : start + step]
            mean, variance = part.moments
            rows = self.side(part, np.ones(len(out)), solved=False)
            loadings = self.prior.between(rows, anchors) @ whitening
            latent = loadings @ shared
            if n > _JOINT_ROWS:
                left = np.maximum(variance - np.square(loadings).sum(axis=1), 0)
                latent += np.sqrt(left)[:, None] * rng.standard_normal(latent.shape)
            latent = latent.reshape(len(out), n_samples, width) + mean[:, None]
            out[:] = self.likelihood.expectation(latent.reshape(-1, width)).reshape(out.shape)
        return probs


class GaussianPosterior(NamedTuple):
    """A process, with the latent moments of a pool's candidates and targets under it."""

    process: Process
    candidates: LatentRows
    targets: LatentRows  # the same object as `candidates` if they are the pool
    share: Floats  # [T]

    def at(self, features: Features) -> "GaussianPosterior":
        """The posterior with other candidates, and the same targets."""
        return self._replace(candidates=self.process.rows(features))

    def with_candidates(self, features: Features, progress: Progress) -> "GaussianPosterior":
        """The posterior with these candidates, which begin with its own, and the same targets."""
        old = self.candidates
        new = self.process.rows(features[len(old.features) :], progress)
        kept = min(old.links.shape[1], new.links.shape[1])
        moments = Moments(*map(stacked, old.moments, new.moments))
        links = stacked(old.links[:, :kept], new.links[:, :kept])
        return self._replace(candidates=LatentRows(features, moments, links))

    def extended(self, process: Process, progress: Progress) -> "GaussianPosterior":
        """Update the moments to `process`, which is this posterior's own with labels added."""

        def updated(rows: LatentRows) -> LatentRows:
            return process.rows(rows.features, progress, (self.process.n_points, rows))

        pool = updated(self.candidates)
        targets = pool if self.targets is self.candidates else updated(self.targets)
        return GaussianPosterior(process, pool, targets, self.share)
