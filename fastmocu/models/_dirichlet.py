"""Independent Dirichlet bins, whose posterior is exact, and the grids that give rows their bins."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._bins.regret import MAX_CLASSES, MAX_LOSS_CLASSES
from fastmocu._bins.scoring import BinIndex, BinScoring
from fastmocu._features.matrices import feature_matrix, refuse_empty
from fastmocu._labels.training import Training
from fastmocu._limits import check_copy
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._select.scorer import Scoring
from fastmocu._storage import State
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion
from fastmocu.models._base import Knowledge, Model, Outline

_EPS = float(np.finfo(np.float64).eps)
_ALPHA_RANGE = (1e-100, 1e12)  # above it, one more label is nearly lost to rounding


class _BinCounts(NamedTuple):
    """The occupied bins' label counts, kept apart from the prior so that forgetting is exact."""

    bins: BinIndex
    prior: Floats  # [B, C]
    counts: Ints  # [B, C]
    posterior: Floats  # [B, C]: the prior plus the counts

    def counted(self, rows: Ints, outcomes: Ints, change: int) -> "_BinCounts":
        counts = self.counts.copy()
        if len(rows) == 1:
            counts[self.bins.slots[rows[0]], outcomes[0]] += change
        else:
            np.add.at(counts, (self.bins.slots[rows], outcomes), change)
        return _BinCounts(self.bins, self.prior, counts, self.prior + counts)


class DirichletBins(Model[_BinCounts]):
    """Each bin has its own class probabilities, with an independent Dirichlet (or Beta) prior.

    The posterior is exact, nothing is sampled, and a step's cost grows with the number of bins.
    The targets are the pool's rows. To predict new rows, pass their bin numbers as `X`.

    Parameters
    ----------
    bins : array_like of int, [N]
        Each candidate's bin, from 0; see `bin_features`.
    alpha : array_like, [n_bins, C]
        Positive prior concentrations. ``alpha[b, y]`` acts as that many labels y in bin b.

    Examples
    --------
    >>> import fastmocu as fm
    >>> learner = fm.Learner(fm.models.DirichletBins([0, 0, 1], alpha=[[9, 1], [1, 1]]))
    >>> learner.ask().indices
    array([2])
    >>> learner.tell(2, 1)
    >>> learner.model.alpha
    array([[9., 1.],
           [1., 2.]])
    """

    def __init__(self, bins: ArrayLike, alpha: ArrayLike) -> None:
        self._prior = _concentrations(alpha)
        numbers = self._bin_numbers(bins, "bins")
        if not len(numbers):
            raise ValueError("bins is empty: a pool needs at least one row")
        self._knowledge = self._knowing(numbers, np.zeros(self._prior.shape, np.int64), Training())

    def _knowing(self, bins: Ints, counts: Ints, labels: Training) -> Knowledge[_BinCounts]:
        """The model's knowledge, from each row's bin and the counts of all bins, empty ones too."""
        index, classes = BinIndex.of(bins), np.arange(self._prior.shape[1])
        prior, counts = self._prior[index.occupied], counts[index.occupied]
        fit = _BinCounts(index, prior, counts, prior + counts)
        return Knowledge(labels, fit, Outline(len(bins), classes, classes))

    def _added(self, X: Any, progress: Progress) -> Knowledge[_BinCounts]:
        state = self._state()
        bins = np.r_[state["bins"], self._bin_numbers(X, "X")]
        return self._knowing(bins, state["counts"], self._knowledge.labels)

    @property
    def alpha(self) -> Floats:
        """A copy of the posterior concentrations, [n_bins, C]: the prior plus the label counts."""
        alpha = self._prior.copy()
        alpha[self._fit.bins.occupied] = self._fit.posterior
        return alpha

    def _bin_numbers(self, value: Any, name: str) -> Ints:
        check_copy(value, name)
        bins = _checks.array(value, name)
        if bins.ndim != 1:
            raise ValueError(
                f"{name} must be a flat sequence of bin numbers, but has shape {bins.shape}; "
                "models.bin_features makes one from a feature matrix"
            )
        if bins.size and bins.dtype.kind not in "biu":
            raise TypeError(f"{name} must be integer bin numbers, not values of type {bins.dtype}")
        last = len(self._prior) - 1
        _checks.refuse((bins < 0) | (bins > last), bins, name, f"alpha has bins 0 to {last}")
        return bins.astype(np.int64)

    def _scoring(
        self,
        fit: _BinCounts,
        criterion: Criterion,
        loss: Loss,
        rng: np.random.Generator,
        tuning: Tuning,
    ) -> Scoring[Floats]:
        if not loss.zero_one and loss.n_classes > MAX_LOSS_CLASSES:
            raise ValueError(
                f"loss: DirichletBins takes a loss matrix for up to {MAX_LOSS_CLASSES} classes, "
                f"not {loss.n_classes}. Use Particles on draws from the bins instead"
            )
        return BinScoring(fit.bins, criterion, loss, rng)

    def _fit_with(
        self, rows: Ints, outcomes: Ints, labels: Training, progress: Progress
    ) -> _BinCounts:
        return self._fit.counted(rows, outcomes, 1)

    def _fit_without(self, gone: Training, labels: Training, progress: Progress) -> _BinCounts:
        return self._fit.counted(gone.rows, gone.outcomes, -1)

    def _predict_proba(self, X: Any) -> Floats:
        if X is None:
            alpha, rows = self._fit.posterior, self._fit.bins.slots
        else:
            alpha, rows = self.alpha, self._bin_numbers(X, "X")
        return (alpha / alpha.sum(axis=1, keepdims=True)).take(rows, axis=0)

    def _left_out_chances(self) -> Floats:
        log = self._knowledge.labels
        alpha = self._fit.posterior[self._fit.bins.slots[log.rows]]
        others = np.maximum(alpha.sum(axis=1) - 1, 1e-300)
        return (alpha[np.arange(len(log)), log.outcomes] - 1) / others

    def _state(self) -> State:
        counts = np.zeros(self._prior.shape, np.int64)
        counts[self._fit.bins.occupied] = self._fit.counts
        bins = self._fit.bins.occupied[self._fit.bins.slots]
        return {"bins": bins, "alpha": self._prior, "counts": counts}

    @classmethod
    def _from_state(cls, state: State, history: Training) -> Self:
        model = cls(state["bins"], state["alpha"])
        counts = _checks.finite(state["counts"], "counts", model._prior.shape, "as alpha has")
        _checks.refuse(counts < 0, counts, "counts", "a count cannot be negative")
        bins = model._bin_numbers(state["bins"], "bins")
        model._knowledge = model._knowing(bins, counts.astype(np.int64), history)
        rows = _checks.positions(history.rows, "indices", len(bins))
        outcomes = _checks.positions(history.outcomes, "labels", counts.shape[1])
        # Counts beyond the history are an earlier learner's. They stay, though their rows are lost.
        if model._fit.counted(rows, outcomes, -1).counts.min() < 0:
            raise ValueError("the history has labels that the model has not")
        return model


def _concentrations(value: Any) -> Floats:
    alpha = _checks.real_array(value, "alpha").astype(np.float64, order="C")
    if alpha.ndim != 2 or not len(alpha) or not 2 <= alpha.shape[1] <= MAX_CLASSES:
        raise ValueError(
            f"alpha must have shape [n_bins, C], with 2 to {MAX_CLASSES} classes, but has shape "
            f"{alpha.shape}. A uniform prior is np.ones((n_bins, C))"
        )
    low, high = _ALPHA_RANGE
    why = f"concentrations must be positive, from {low:g} to {high:g}"
    _checks.refuse(~((alpha >= low) & (alpha <= high)), alpha, "alpha", why)
    return alpha


def bin_features(X: ArrayLike, n_bins: ArrayLike, *, ranges: ArrayLike | None = None) -> Ints:
    """Each row's cell in a grid of equal-width bins, for `DirichletBins`.

    Parameters
    ----------
    X : array_like, [N, D]
    n_bins : int or sequence of int
        Bins per feature, the same for all or one number each.
    ranges : array_like, [2] or [D, 2], optional
        The grid's (low, high), for all features or for each. The default is each column's own
        range, so give `ranges` whenever two matrices must be binned alike.

    Returns
    -------
    ndarray of int, [N]
        Cells are numbered from 0 with the last feature changing fastest. A value on an edge goes to
        the upper bin, and one outside the range to the nearest.

    Examples
    --------
    >>> import fastmocu as fm
    >>> fm.models.bin_features([[0.1, 0.2], [0.1, 0.9], [0.5, 1.0]], 2, ranges=(0, 1))
    array([0, 1, 3])
    """
    features = feature_matrix(X)
    refuse_empty(features)
    width = features.shape[1]
    given = _checks.array(n_bins, "n_bins")
    if given.shape not in ((), (width,)):
        raise ValueError(
            f"n_bins must be one number or {width}, one per feature, but has shape {given.shape}"
        )
    sizes = [_checks.count(size, "n_bins") for size in np.broadcast_to(given, width).tolist()]
    if math.prod(sizes) > 2**31:
        raise ValueError(
            f"n_bins over {width} features makes more than 2**31 cells; use fewer of either"
        )
    cells = np.zeros(len(features), np.int64)
    for column, size, (low, high) in zip(features.T, sizes, _ranges(ranges, features), strict=True):
        cells = cells * size + np.searchsorted(_edges(low, high, size), column, side="right")
    return cells


def _edges(low: float, high: float, size: int) -> Floats:
    """The inner edges, lowered by their rounding: 0.2 is on an edge of [0.1, 0.4] cut in three."""
    half = high / 2 - low / 2  # the whole width can overflow
    offsets = half * (np.arange(1, size if low < high else 1) / size)
    rounding = min(4 * _EPS * max(abs(low), abs(high)), 1e-3 * half / size)
    return low + offsets + offsets - rounding


def _ranges(ranges: Any, features: Floats) -> Floats:
    if ranges is None:
        return np.column_stack([features.min(axis=0), features.max(axis=0)])
    given = _checks.real_array(ranges, "ranges")
    every = (features.shape[1], 2)
    given = _checks.finite(given, "ranges", (2,) if given.ndim == 1 else every, "(low, high) pairs")
    empty = np.zeros(given.shape, bool)
    empty[..., 1] = given[..., 1] <= given[..., 0]
    _checks.refuse(empty, given, "ranges", "each high must be above its low")
    return np.broadcast_to(given, every)
