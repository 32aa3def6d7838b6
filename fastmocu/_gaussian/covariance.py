"""A Gaussian process's prior: a family of covariances, with a prior on their hyperparameters.

A covariance adds these terms. With x a row, scaled so that the pool's mean square norm is 1:

    smooth    Matern 3/2 in the distance between two rows' places
    linear    the product of their places
    radial    the product of log(|x|^2 + 0.3), centred: central rows against outlying ones
    constant  how common each class is
    words     for each block of a table's words, the product of their centred TF-IDF
    graph     the product of their coordinates on the pool's graph
    gentle    for numbers alone, a squared exponential in the distance between their places

A row's place is x under a metric, which has a weight for each feature and a degree of whitening.
With many features it has only a weight for each group of them. Machines' guesses give the prior a
mean. Their marks join the place, so that the labels can show where and how a machine goes wrong.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmocu._features.kernels.covariance import (
    Points,
    Side,
    Terms,
    covariance,
    covariance_from_dots,
    product,
)
from fastmocu._features.sparse_rows import SparseRows, dots, squared_norms, stacked
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.trust import Trust
from fastmocu._sampling import sample_rows
from fastmocu._types import Floats, Ints

MAX_METRIC_FEATURES = 128  # with more, a few hundred labels say too little about each one

# The hyperparameters, in order: the logarithms of the four terms' variances and of the length, the
# degree of whitening, the logarithm of each of the metric's weights, that of the variance of
# each block of words, and for numbers those of the gentle term's variance and rate.
SMOOTH, LINEAR, RADIAL, CONSTANT, LENGTH, WHITENING, WEIGHTS = range(7)


class _Hyperprior(NamedTuple):
    """Usual values, and the deviations of their logarithms."""

    usual: tuple[float, ...]  # of the four variances and the length
    deviations: tuple[float, ...]
    whitening: float  # its deviation
    weights: float  # theirs
    words: float = 30.0  # the usual variance of a block of them
    gentle: tuple[float, ...] = ()  # that term's usual variance and rate, if there is one


_CLASSES = _Hyperprior((30, 30, 30, 3, 0.8), (0.5, 1, 1.5, 1.5, 0.5), 0.3, 0.5)
_TAGS = _Hyperprior((45, 18, 10, 15, 0.75), (0.5, 1, 1.5, 1, 0.4), 0.2, 0.3)
# Where a threshold is sought, the chance of a label changes gradually, and inputs differ in kind.
_GRADED = _Hyperprior((4, 0.3, 1, 1, 1.7), (1, 1, 1, 1, 0.5), 0.0, 0.55)
# Numbers are scaled to a variance of 1. Exact ones are a simulator's, and often very smooth.
_MEASURED = _Hyperprior((1, 0.1, 0.01, 1, 1.5), (0.7, 1, 1, 1, 0.4), 0.0, 0.7, 0.3, (0.2, 0.5))
_SIMULATED = _Hyperprior((0.3, 0.3, 0.3, 1, 2.2), (2, 1.5, 2, 1, 0.5), 0.0, 0.9, 0.3, (4, 0.5))
_WORDS_DEVIATION, _GENTLE_DEVIATION, _RATE_DEVIATION = 1.0, 2.0, 0.7

_LONGEST = 1e8  # radii. At this length the smooth term is already a constant
_MARKED = 0.3  # the length of a row's marks of guesses, against that of its features
_RADIAL_OFFSET = 0.3
_OUTLYING = 10  # times the norm of an ordinary row
_NEGLIGIBLE = 0.02  # of its usual variance, below which a block of words is left out
_RIDGE = 0.05  # of the mean variance: whitening does not blow up directions with less than this


class Geometry(NamedTuple):
    """The statistics of the pool's features that every covariance of the family depends on."""

    radius: float  # the rows' root mean square norm
    radial_mean: float
    variances: Floats  # [M]: of what each of the metric's weights scales, summing to 1
    axes: Floats  # [D, D]: the principal ones, as columns. Empty unless each feature has a weight
    axis_variances: Floats  # [D]
    length: float = 0.0  # in the features' units if the user has fixed it, or else 0
    graded: bool = False  # whether the chances themselves matter, and not just the likelier class
    groups: Ints = np.empty(0, np.int64)  # [D]: each feature's weight, if they have them by groups
    word_blocks: int = 0
    numeric: bool = False  # whether the labels are numbers
    exact: bool = False  # whether those have no noise
    relevance: Floats = np.empty(0)  # added to the usual logarithms of the weights and blocks
    tagged: bool = False  # whether the labels are sets of tags

    @classmethod
    def of(cls, features: Any, length: float = 0.0, columns: Ints | None = None) -> "Geometry":
        """`columns` [D] numbers the column of a table that each feature comes from."""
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
        plain = cls(radius, radial_mean, *no_metric, length)
        if length or width == 1 or not sample.any():
            return plain
        if width > MAX_METRIC_FEATURES:
            groups = _groups(sample_rows(features)) if columns is None else columns
            variances: Any = np.bincount(groups, np.square(sample).mean(axis=0))
            return plain._replace(variances=variances, groups=groups) if groups.any() else plain
        moments = product(sample.T, sample.T) / len(sample)
        values, axes = np.linalg.eigh(moments)
        return cls(radius, radial_mean, moments.diagonal().copy(), axes, np.maximum(values, 0))

    @property
    def _hyperprior(self) -> _Hyperprior:
        if self.numeric:
            return _SIMULATED if self.exact else _MEASURED
        return _GRADED if self.graded else _TAGS if self.tagged else _CLASSES

    def usual(self) -> Floats:
        """The hyperparameters' prior means."""
        own, ones = self._hyperprior, np.ones(1 + len(self.variances))
        means = np.log(np.r_[own.usual, ones, np.full(self.word_blocks, own.words), own.gentle])
        means[WEIGHTS : WEIGHTS + len(self.relevance)] += self.relevance
        if self.length:
            means[LENGTH] = np.log(min(self.length / self.radius, _LONGEST))
        return means

    def usual_weights(self) -> Floats:
        """[M]: the metric's weights by the columns' relevance alone, or none if they have none."""
        return np.exp(self.relevance[: len(self.variances)])

    def feature_weights(self) -> Floats:
        """[D]: the same for each feature."""
        weights = self.usual_weights()
        return weights[self.groups] if len(weights) and len(self.groups) else weights

    def deviations(self, spread: float) -> Floats:
        """The hyperparameters' prior deviations. `spread` scales those before `WHITENING`."""
        own = self._hyperprior
        weights = np.full(len(self.variances), own.weights)
        words = np.full(self.word_blocks, spread * _WORDS_DEVIATION)
        gentle = [_GENTLE_DEVIATION, 0 if self.length else _RATE_DEVIATION][: len(own.gentle)]
        deviations = np.r_[spread * np.array(own.deviations), own.whitening, weights, words, gentle]
        if self.graded:
            # With many inputs, noisy answers suggest a plane by chance, and the queries that a
            # plane calls for would never show it to be wrong.
            deviations[[SMOOTH, LENGTH]] *= 2 / max(len(self.variances), 2)
        if self.length:
            deviations[LENGTH] = 0
        return deviations


class Strengths(NamedTuple):
    """The settings of a covariance that are not learned from the marginal likelihood."""

    graph: float = 0.0  # the graph term's variance
    overall: float = 1.0  # multiplies the whole covariance, so a larger one makes the noise less
    covering: float = 0.0  # while all labels are the same, the length with which to cover the pool
    trend: float = 1.0  # meanwhile, what is left of the linear and radial terms
    lean: float = 0.0  # the prior mean over `noisy_sd`, by which a row lacks most tags


class Placed(NamedTuple):
    """Rows after one covariance's metric and variances are applied, ready for `between`."""

    points: Points | Side
    words: tuple[SparseRows, ...]  # each block in use, times the root of its variance

    @property
    def scale(self) -> Floats:
        return self.points.scale

    def take(self, rows: slice) -> "Placed":
        points = Points._make(part[rows] for part in self.points)
        return Placed(points, tuple(block[rows] for block in self.words))

    def followed_by(self, other: "Placed") -> "Placed":
        points = Points(*map(stacked, self.points, other.points))
        return Placed(points, tuple(map(stacked, self.words, other.words)))


class Covariance:
    """The covariance at given hyperparameters. Its metric about preserves the rows' norms."""

    def __init__(
        self,
        geometry: Geometry,
        hyperparameters: Floats,
        strengths: Strengths | None = None,
        trust: Trust | None = None,
    ) -> None:
        self.geometry, self.hyperparameters, self.trust = geometry, hyperparameters, trust
        self.strengths = strengths = strengths or Strengths()
        sizes, length = np.exp(hyperparameters[:LENGTH]), np.exp(hyperparameters[LENGTH])
        if strengths.covering:
            sizes[[LINEAR, RADIAL]] *= strengths.trend
            sizes[CONSTANT], length = sizes[SMOOTH], strengths.covering
        smooth, linear, self._radial, self._constant = strengths.overall * sizes
        self._stretch = np.sqrt(3) / length
        gentle, rate = np.exp(hyperparameters[-2:]) if geometry.numeric else (0.0, 0.0)
        self.terms = Terms(smooth, linear / self._stretch**2, strengths.overall * gentle, rate)
        self._weighted = slice(WEIGHTS, WEIGHTS + len(geometry.variances))
        self._worded = slice(self._weighted.stop, self._weighted.stop + geometry.word_blocks)
        self._words = strengths.overall * np.exp(hyperparameters[self._worded])
        # The blocks of columns that do not matter would take most of the time.
        relevance = geometry.relevance[len(geometry.variances) :]
        self.blocks = list(range(geometry.word_blocks))  # those in use
        if len(relevance):
            self.blocks = np.flatnonzero(relevance > np.log(_NEGLIGIBLE)).tolist()
        weights = np.exp(hyperparameters[self._weighted])
        self._weights = weights / np.sqrt(weights**2 @ geometry.variances)
        self._metric: Floats | None = None  # [D, D]; a place is metric @ x
        if len(geometry.axes):
            variances = geometry.axis_variances
            self._logs = np.log(variances + _RIDGE / len(variances))
            squares = np.exp(-hyperparameters[WHITENING] * self._logs)
            self._axis_scales = np.sqrt(squares / (squares @ variances))
            self._metric = self._metric_of(self._axis_scales)

    def with_strengths(self, strengths: Strengths) -> "Covariance":
        return Covariance(self.geometry, self.hyperparameters, strengths, self.trust)

    def with_trust(self, trust: Trust | None) -> "Covariance":
        return Covariance(self.geometry, self.hyperparameters, self.strengths, trust)

    @property
    def noisy_sd(self) -> float:
        """The deviation of a typical row's latent value plus a class label's noise."""
        return float(np.sqrt(1 + self.size + self.strengths.graph * self.strengths.overall))

    def mean(self, features: Features) -> Floats:
        """[n, latent functions or 1]: the prior means, from the lean and any machines' guesses."""
        lean = self.strengths.lean * self.noisy_sd
        if self.trust is None or features.hints is None:
            return np.full((len(features), 1), lean)
        return lean + self.trust.mean(features.hints, self.noisy_sd)

    def _metric_of(self, axis_scales: Floats) -> Floats:
        axes = self.geometry.axes
        return self._stretch * self._weights[:, None] * product(axes * axis_scales, axes)

    def placed(self, features: Features) -> Placed:
        stretch, groups = self._stretch if self._metric is None else 1.0, self.geometry.groups
        x = stretch / self.geometry.radius * features.main
        graph = self.strengths.graph * self.strengths.overall
        factors = np.empty((len(x), 2 + features.graph.shape[1] * bool(graph)))
        factors[:, 0] = np.sqrt(self._radial) * (_radial(x, stretch) - self.geometry.radial_mean)
        factors[:, 1] = np.sqrt(self._constant)
        if graph:
            np.multiply(features.graph, np.sqrt(graph), out=factors[:, 2:])
        if len(groups):
            x *= self._weights[groups]
        place = x if self._metric is None else product(x, self._metric)
        if self.trust is not None and features.hints is not None:
            marks = _MARKED * self._stretch * features.hints.marks
            if isinstance(place, SparseRows):
                factors = np.c_[factors, np.sqrt(self.terms.linear) * marks]
            else:
                place = np.c_[place, marks]
        words = tuple(np.sqrt(self._words[i]) * features.words[i] for i in self.blocks)
        return Placed(Points(place, factors, np.ones(len(x))), words)

    def between(self, rows: Placed, columns: Placed) -> Floats:
        """The covariances of two results of `placed`, or of two of `Process.side`."""
        ours: Any = rows.points
        theirs: Any = columns.points
        if isinstance(ours.place, SparseRows):
            given = ours.place.dots(theirs.place)
            sides = [side._replace(place=squared_norms(side.place)) for side in (ours, theirs)]
            out = covariance_from_dots(sides[0], sides[1], given, self.terms)
        else:
            out = covariance(ours, theirs, self.terms)
        for first, second in zip(rows.words, columns.words, strict=True):
            out += ours.scale[:, None] * first.dots(second) * theirs.scale
        return out

    def among(self, features: Features) -> Floats:
        """[n, n]: the covariances of these rows with one another."""
        placed = self.placed(features)._replace(words=())
        out = self.between(placed, placed)
        for i in self.blocks:
            out += self._words[i] * features.word_dots(i)
        return out

    def variances(self, placed: Placed) -> Floats:
        place, factors = squared_norms(placed.points.place), squared_norms(placed.points.factors)
        smooth, linear, gentle, _ = self.terms
        return smooth + gentle + linear * place + factors + sum(map(squared_norms, placed.words))

    @property
    def size(self) -> float:
        """The approximate prior variance of a typical row."""
        smooth, linear, gentle, _ = self.terms
        return float(
            smooth + gentle + linear * self._stretch**2 + self._constant + self._words.sum()
        )

    def gradient(self, features: Features, effect: Floats) -> Floats:
        """The gradient, in the hyperparameters, of the sum of `effect` [n, n] times `among`."""
        points, (smooth, linear, gentle, rate) = self.placed(features).points, self.terms
        place, factors = points.place, points.factors[:, :2]
        products = dots(place, place)
        norms = products.diagonal()
        distance = np.sqrt(np.maximum(norms[:, None] + norms - 2 * products, 0))
        decay = effect * smooth * np.exp(-np.minimum(distance, 200))

        gradient = np.zeros(len(self.hyperparameters))
        gradient[SMOOTH] = (decay * (1 + distance)).sum()
        gradient[LINEAR] = linear * (effect * products).sum()
        gradient[[RADIAL, CONSTANT]] = (factors * product(effect, factors.T)).sum(axis=0)
        if gentle:
            bell = effect * gentle * np.exp(-np.minimum(rate * distance**2, 200))
            gradient[-2:] = bell.sum(), -rate * (bell * distance**2).sum()
            decay += 2 * rate * bell  # both are now minus the slope in the distance, over it
        gradient[LENGTH] = (decay * distance**2).sum()
        for i in self.blocks:
            gradient[self._worded][i] = self._words[i] * (effect * features.word_dots(i)).sum()
        if not len(self._weights):
            return gradient
        # The gradient in the places, through the terms in the distance and through the linear one.
        pushes = 2 * product(decay + linear * effect, place.T)
        pushes -= 2 * decay.sum(axis=1)[:, None] * place
        pushes, place = (own[:, : features.main.shape[1]] for own in (pushes, place))  # no marks
        each = (pushes * place).sum(axis=0)
        if self._metric is None:
            each = np.bincount(self.geometry.groups, each)
        else:
            shares = self._axis_scales**2 * self.geometry.axis_variances
            change = self._metric_of(self._axis_scales * (shares @ self._logs - self._logs) / 2)
            gradient[WHITENING] = (
                pushes * product(features.main, change)
            ).sum() / self.geometry.radius
        gradient[self._weighted] = each - each.sum() * self._weights**2 * self.geometry.variances
        return gradient


def _groups(sample: Floats) -> Ints:
    """[D]: a group for each feature with two values, as a category has, and one for all others."""
    own = ((sample == sample.min(axis=0)) | (sample == sample.max(axis=0))).all(axis=0)
    own &= np.ptp(sample, axis=0) > 0
    return np.unique(np.where(own, np.arange(len(own)), -1), return_inverse=True)[1]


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
