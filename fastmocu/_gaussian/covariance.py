"""The prior of `GaussianProcess`: a family of covariances, with a prior on their hyperparameters.

A covariance adds four terms. With x a row, scaled so that the pool's mean square norm is 1:

    smooth    Matern 3/2 in the distance between two rows' places
    linear    the product of their places
    radial    the product of log(|x|^2 + 0.3), centred: central rows against outlying ones
    constant  how common each class is

A row's place is x under a metric, which has a weight for each feature and a degree of whitening.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmocu._data.sampling import sample_rows
from fastmocu._data.sparse_rows import SparseRows, squared_norms
from fastmocu._kernels.gaussian.covariance import Points, covariance, covariance_from_dots, product
from fastmocu._types import Floats

MAX_METRIC_FEATURES = 128  # with more, a few hundred labels say too little about each one

# The hyperparameters, in order: the logarithms of the four terms' variances and of the length, the
# degree of whitening, and then the logarithm of each feature's weight.
SMOOTH, LINEAR, RADIAL, CONSTANT, LENGTH, WHITENING, WEIGHTS = range(7)
_USUAL = np.r_[np.log([30, 30, 30, 3, 0.8]), 0.0]
_DEVIATIONS = np.array([0.5, 1.0, 1.5, 1.5, 0.5, 0.3])
_WEIGHT_DEVIATION = 0.5

# Where a threshold is sought, the chance of a label changes gradually, and inputs differ in kind.
_GRADED_USUAL = np.r_[np.log([3, 1, 1, 1, 2.4]), 0.0]
_GRADED_DEVIATIONS = np.array([1.0, 1.0, 1.0, 1.0, 0.5, 0.0])
_GRADED_WEIGHT_DEVIATION = 0.8

_LONGEST = 1e8  # radii. At this length the smooth term is already a constant
_RADIAL_OFFSET = 0.3
_OUTLYING = 10  # times the norm of an ordinary row
_RIDGE = 0.05  # of the mean variance: whitening does not blow up directions with less than this


class Geometry(NamedTuple):
    """The measures of the pool that the covariances depend on."""

    radius: float  # the rows' root mean square norm
    radial_mean: float
    variances: Floats  # [D], summing to 1. These three are empty if the metric is not learned
    axes: Floats  # [D, D]: the principal ones, as columns
    axis_variances: Floats  # [D]
    length: float = 0.0  # in the features' units if the user has fixed it, or else 0
    graded: bool = False  # whether the chances themselves matter, and not just the likelier class

    @classmethod
    def of(cls, features: Any, length: float = 0.0) -> "Geometry":
        no_metric = np.empty(0), np.empty((0, 0)), np.empty(0)
        if isinstance(features, SparseRows):
            norms = np.sqrt(squared_norms(features))[:, None]
            radius = _radius(norms)
            radial_mean = float(_radial(np.minimum(norms / radius, _OUTLYING)).mean())
            return cls(radius, radial_mean, *no_metric, length)
        sample, width = sample_rows(features), features.shape[1]
        radius = _radius(sample)
        sample = sample / radius
        norms = np.sqrt(np.square(np.clip(sample, -1e100, 1e100)).sum(axis=1, keepdims=True))
        sample *= _OUTLYING / np.maximum(norms, _OUTLYING)
        radial_mean = float(_radial(sample).mean())
        if length or not 1 < width <= MAX_METRIC_FEATURES or not sample.any():
            return cls(radius, radial_mean, *no_metric, length)
        moments = product(sample.T, sample.T) / len(sample)
        values, axes = np.linalg.eigh(moments)
        return cls(radius, radial_mean, moments.diagonal().copy(), axes, np.maximum(values, 0))

    def usual(self) -> Floats:
        """The hyperparameters' prior means."""
        means = np.r_[_GRADED_USUAL if self.graded else _USUAL, np.zeros(len(self.variances))]
        if self.length:
            means[LENGTH] = np.log(min(self.length / self.radius, _LONGEST))
        return means

    def deviations(self, spread: float) -> Floats:
        """The hyperparameters' prior deviations. `spread` scales those before `WHITENING`."""
        weights = np.full(
            len(self.variances), _GRADED_WEIGHT_DEVIATION if self.graded else _WEIGHT_DEVIATION
        )
        deviations = np.r_[_GRADED_DEVIATIONS if self.graded else _DEVIATIONS, weights]
        deviations[:WHITENING] *= spread
        if self.length:
            deviations[LENGTH] = 0
        return deviations


class Covariance:
    """One covariance of the family. No metric changes the pool's mean square norm by much."""

    def __init__(self, geometry: Geometry, hyperparameters: Floats) -> None:
        self.geometry, self.hyperparameters = geometry, hyperparameters
        sizes = np.exp(hyperparameters[:WHITENING])
        self.smooth, linear, self._radial, self._constant, length = sizes
        self._stretch = np.sqrt(3) / length
        self.linear = linear / self._stretch**2
        self._metric: Floats | None = None  # [D, D]; a place is metric @ x
        if len(geometry.variances):
            weights = np.exp(hyperparameters[WEIGHTS:])
            self._weights = weights / np.sqrt(weights**2 @ geometry.variances)
            variances = geometry.axis_variances
            self._logs = np.log(variances + _RIDGE / len(variances))
            squares = np.exp(-hyperparameters[WHITENING] * self._logs)
            self._axis_scales = np.sqrt(squares / (squares @ variances))
            self._metric = self._metric_of(self._axis_scales)

    def _metric_of(self, axis_scales: Floats) -> Floats:
        axes = self.geometry.axes
        return self._stretch * self._weights[:, None] * product(axes * axis_scales, axes)

    def points(self, features: Floats) -> Points:
        stretch = self._stretch if self._metric is None else 1.0
        x = stretch / self.geometry.radius * features
        factors = np.empty((len(x), 2))
        factors[:, 0] = np.sqrt(self._radial) * (_radial(x, stretch) - self.geometry.radial_mean)
        factors[:, 1] = np.sqrt(self._constant)
        place = x if self._metric is None else product(x, self._metric)
        return Points(place, factors, np.ones(len(x)))

    def between(self, rows: Any, columns: Any) -> Floats:
        """The covariances of two sets of `Points`, or of two results of `Process.side`."""
        if not isinstance(rows.place, SparseRows):
            return covariance(rows, columns, self.smooth, self.linear)
        dots = rows.place.dots(columns.place)
        rows, columns = (side._replace(place=squared_norms(side.place)) for side in (rows, columns))
        return covariance_from_dots(rows, columns, dots, self.smooth, self.linear)

    def among(self, features: Floats) -> Floats:
        """[n, n]: the covariances of these rows with one another."""
        points = self.points(features)
        return self.between(points, points)

    def variances(self, points: Points) -> Floats:
        place, factors = squared_norms(points.place), squared_norms(points.factors)
        return self.smooth + self.linear * place + factors

    def gradient(self, features: Floats, effect: Floats) -> Floats:
        """The gradient, in the hyperparameters, of the sum of `effect` [n, n] times `among`."""
        place, factors, _ = self.points(features)
        dots = place.dots(place) if isinstance(place, SparseRows) else product(place, place)
        norms = dots.diagonal()
        distance = np.sqrt(np.maximum(norms[:, None] + norms - 2 * dots, 0))
        decay = effect * self.smooth * np.exp(-np.minimum(distance, 200))

        gradient = np.zeros(len(self.hyperparameters))
        gradient[SMOOTH] = (decay * (1 + distance)).sum()
        gradient[LINEAR] = self.linear * (effect * dots).sum()
        gradient[[RADIAL, CONSTANT]] = (factors * product(effect, factors.T)).sum(axis=0)
        gradient[LENGTH] = (decay * distance**2).sum()
        if self._metric is not None:
            # The gradients in the places, through the smooth term and through the linear one.
            smooth = 2 * (product(decay, place.T) - decay.sum(axis=1)[:, None] * place)
            linear = 2 * self.linear * product(effect, place.T)
            shares = self._axis_scales**2 * self.geometry.axis_variances
            change = self._metric_of(self._axis_scales * (shares @ self._logs - self._logs) / 2)
            moved = product(features, change) / self.geometry.radius
            gradient[WHITENING] = ((smooth + linear) * moved).sum()
            each = ((smooth + linear) * place).sum(axis=0)
            gradient[WEIGHTS:] = each - each.sum() * self._weights**2 * self.geometry.variances
        return gradient


def _radius(sample: Floats) -> float:
    """The rows' root mean square norm, in which no outlier counts for more than `_OUTLYING`."""
    size = float(np.abs(sample).max())
    if not size:
        return 1.0
    norms = np.sqrt(np.square(sample / size).sum(axis=1))
    usual = np.quantile(norms[norms > 0], 0.9, method="lower")
    return size * float(np.sqrt(np.square(np.minimum(norms, _OUTLYING * usual)).mean()))


def _radial(x: Floats, unit: float = 1.0) -> Floats:
    return np.log(squared_norms(x) / unit**2 + _RADIAL_OFFSET)
