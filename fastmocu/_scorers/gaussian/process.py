"""A Gaussian process given its labels: the means, variances and covariances of latent functions.

With two classes there is one latent function f, and label 1 has the chance Phi(f). With more there
is one per class, all with one covariance, and the label is the largest after unit normal noise.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastmocu._data.sparse_rows import SparseRows, product_cost, squared_norms, stacked
from fastmocu._kernels.gaussian.covariance import (
    Points,
    Side,
    covariance,
    covariance_from_dots,
    product,
    side_of,
)
from fastmocu._progress import SILENT, Progress
from fastmocu._types import Floats, Ints

_CHUNK = 1 << 19  # numbers in one chunk of rows
_STEEP = 1e8
_LEAST_VARIANCE = 1e-12  # of the prior's: less than this is rounding


class Prior(Protocol):
    """A covariance function of the form that `Points` describes."""

    @property
    def smooth(self) -> float: ...

    @property
    def linear(self) -> float: ...

    def points(self, features: Floats) -> Points: ...


def covariance_under(prior: Prior, rows: Any, columns: Any) -> Floats:
    """Of `Points`, or of what `Process.side` gives."""
    if not isinstance(rows.place, SparseRows):
        return covariance(rows, columns, prior.smooth, prior.linear)
    dots = rows.place.dots(columns.place)
    rows, columns = (side._replace(place=squared_norms(side.place)) for side in (rows, columns))
    return covariance_from_dots(rows, columns, dots, prior.smooth, prior.linear)


class Moments(NamedTuple):
    """The latent functions at n rows."""

    mean: Floats  # [n, 1] for two classes, else [n, C]
    variance: Floats  # [n]

    def take(self, rows: slice | Ints) -> "Moments":
        return Moments(self.mean[rows], self.variance[rows])


class Process(NamedTuple):
    """With k a row's prior covariances with the labelled points, and v = whitener @ k, the row's
    mean is v @ evidence, and two rows' covariance is the prior's less v . v'.

    More labels can add rows to `whitener` and `evidence` and leave the earlier ones as they are.
    """

    prior: Prior
    labelled: Points
    whitener: Floats  # [n, n], lower triangular
    evidence: Floats  # [n, 1] or [n, C]

    @property
    def n_classes(self) -> int:
        return max(2, self.evidence.shape[1])

    @property
    def row_size(self) -> int:
        """About how many numbers a row takes while it is worked on."""
        return product_cost(self.labelled.place) + len(self.evidence) + 8 * self.n_classes + 64

    @property
    def chunk_rows(self) -> int:
        return max(256, _CHUNK // self.row_size // 64 * 64)

    def chunks(self, n: int) -> Iterator[slice]:
        return (slice(i, min(i + self.chunk_rows, n)) for i in range(0, n, self.chunk_rows))

    def covariance(self, rows: Points | Side, columns: Points | Side) -> Floats:
        """The prior's, unless their factors say otherwise."""
        return covariance_under(self.prior, rows, columns)

    def whitened(self, points: Points, first: int = 0) -> Floats:
        """[len(points), n - first]: v, from its entry `first` on."""
        return product(self.covariance(points, self.labelled), self.whitener[first:], not first)

    def moments(
        self,
        features: Floats,
        progress: Progress = SILENT,
        earlier: tuple[int, Moments] | None = None,
    ) -> Moments:
        """`earlier` has the moments given only so many of the labels, which are then not redone."""
        n = len(features)
        first, before = earlier or (0, None)
        out = Moments(np.empty((n, self.evidence.shape[1])), np.empty(n))
        evidence = np.ascontiguousarray(self.evidence[first:].T)
        progress.start("predicting", n)
        for rows in self.chunks(n):
            points = self.prior.points(features[rows])
            v, prior_variance = self.whitened(points, first), self.prior_variance(points)
            mean, variance = (0.0, prior_variance) if before is None else before.take(rows)
            out.mean[rows] = mean + product(v, evidence)
            variance = variance - np.einsum("nk,nk->n", v, v)
            out.variance[rows] = np.maximum(variance, _LEAST_VARIANCE * prior_variance)
            progress.advance(len(v))
        return out

    def prior_variance(self, points: Points) -> Floats:
        place, factors = map(squared_norms, points[:2])
        return self.prior.smooth + self.prior.linear * place + factors

    def side(
        self, features: Floats, scale: Floats, solved: bool, rough: bool = False
    ) -> Points | Side:
        """Rows whose `covariance` is the posterior's, times both scales.

        Exactly one side of a pair must be `solved`. That costs n^2 a row, so choose the smaller.
        Both or neither may be `rough`, which allows products in float32.
        """
        points = self.prior.points(features)
        if solved:
            # BLAS would be as quick, but would not give equal rows equal bits.
            part = -product(self.whitened(points), self.whitener.T)
        else:
            part = self.covariance(points, self.labelled)
        if isinstance(points.place, SparseRows):
            return Points(points.place, np.concatenate([points.factors, part], axis=1), scale)
        return side_of(points._replace(scale=scale), part, rough)


class Rows(NamedTuple):
    features: Any  # [n, D]: an array, or `SparseRows`
    moments: Moments


class GaussianPosterior(NamedTuple):
    """A process, and what it makes of a pool. It holds nothing for each pair of rows."""

    process: Process
    candidates: Rows
    targets: Rows  # the same object as `candidates` if they are the pool
    share: Floats  # [T]
    level: float | None = None  # if set, a target's class is whether its latent value is above it

    def asked(self, moments: Moments) -> Moments:
        """Of latent values whose labels are the classes of targets with these moments.

        Whether a value passes a level is the label of one so steep that its noise does not count.
        """
        if self.level is None:
            return moments
        lead = (moments.mean - self.level) / np.sqrt(moments.variance)[:, None]
        return Moments(_STEEP * lead, np.full(len(lead), _STEEP**2))

    def at(self, features: Any) -> "GaussianPosterior":
        """With other candidates, and the same targets."""
        return self._replace(candidates=Rows(features, self.process.moments(features)))

    @classmethod
    def of(
        cls,
        process: Process,
        candidates: Floats,
        targets: Floats,
        share: Floats,
        level: float | None,
        progress: Progress,
    ) -> "GaussianPosterior":
        pool = Rows(candidates, process.moments(candidates, progress))
        if targets is candidates:
            return cls(process, pool, pool, share, level)
        return cls(process, pool, Rows(targets, process.moments(targets, progress)), share, level)

    def with_rows(self, features: Any, share: Floats, progress: Progress) -> "GaussianPosterior":
        """With more candidates, which are targets too if the pool is."""
        old, new = self.candidates.moments, self.process.moments(features, progress)
        pool = Rows(stacked(self.candidates.features, features), Moments(*map(stacked, old, new)))
        targets = pool if self.targets is self.candidates else self.targets
        return GaussianPosterior(self.process, pool, targets, share, self.level)

    def extended(self, process: Process, progress: Progress) -> "GaussianPosterior":
        """Under this process with labels added, each of which changes the moments by one rank."""

        def updated(rows: Rows) -> Rows:
            earlier = len(self.process.evidence), rows.moments
            return Rows(rows.features, process.moments(rows.features, progress, earlier))

        pool = updated(self.candidates)
        targets = pool if self.targets is self.candidates else updated(self.targets)
        return GaussianPosterior(process, pool, targets, self.share, self.level)
