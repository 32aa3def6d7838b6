"""Independent Dirichlet bins, whose posterior is exact."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._data.loss import Loss
from fastmocu._labels import Labels
from fastmocu._progress import Progress
from fastmocu._scorers.bins.index import BinIndex
from fastmocu._scorers.bins.regret import MAX_CLASSES, MAX_LOSS_CLASSES
from fastmocu._scorers.bins.scoring import bin_scoring
from fastmocu._select.scorer import Scoring
from fastmocu._storage import State
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion
from fastmocu.models._base import Knowledge, Model

_ALPHA_RANGE = (1e-100, 1e12)  # above it, one more label is nearly lost to rounding


class _Tally(NamedTuple):
    """Of the occupied bins. Counts are kept apart from the prior so that forgetting is exact."""

    counts: Ints  # [B, C]
    posterior: Floats  # [B, C]: the prior plus the counts


class DirichletBins(Model[_Tally]):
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
        self._index = BinIndex.of(self._bin_numbers(bins, "bins"))
        self._n_candidates = len(self._index.slots)
        if not self._n_candidates:
            raise ValueError("bins is empty: a pool needs at least one row")
        self._outcomes = self._classes = np.arange(self._prior.shape[1])
        self._occupied_prior = self._prior[self._index.occupied]
        counts = np.zeros(self._occupied_prior.shape, np.int64)
        self._knowledge = Knowledge(Labels(), self._tally(counts))

    @property
    def alpha(self) -> Floats:
        """A copy of the posterior concentrations, [n_bins, C]: the prior plus the label counts."""
        alpha = self._prior.copy()
        alpha[self._index.occupied] = self._fit.posterior
        return alpha

    def _bin_numbers(self, value: Any, name: str) -> Ints:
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

    def _tally(self, counts: Ints) -> _Tally:
        return _Tally(counts, self._occupied_prior + counts)

    def _scoring(
        self, criterion: Criterion, loss: Loss, rng: np.random.Generator, tuning: Tuning
    ) -> Scoring[Floats]:
        if not loss.zero_one and len(self._classes) > MAX_LOSS_CLASSES:
            raise ValueError(
                f"loss: DirichletBins takes a loss matrix for up to {MAX_LOSS_CLASSES} classes, "
                f"not {len(self._classes)}. Use Particles on draws from the bins instead"
            )
        return bin_scoring(self._index, criterion, loss, rng)

    def _counted(self, counts: Ints, rows: Ints, outcomes: Ints, change: int) -> Ints:
        counts = counts.copy()
        if len(rows) == 1:
            counts[self._index.slots[rows[0]], outcomes[0]] += change
        else:
            np.add.at(counts, (self._index.slots[rows], outcomes), change)
        return counts

    def _fit_with(self, rows: Ints, outcomes: Ints, labels: Labels, progress: Progress) -> _Tally:
        return self._tally(self._counted(self._fit.counts, rows, outcomes, 1))

    def _fit_without(self, gone: Labels, labels: Labels, progress: Progress) -> _Tally:
        return self._tally(self._counted(self._fit.counts, gone.rows, gone.outcomes, -1))

    def _predict_proba(self, X: Any) -> Floats:
        if X is None:
            alpha, rows = self._fit.posterior, self._index.slots
        else:
            alpha, rows = self.alpha, self._bin_numbers(X, "X")
        return (alpha / alpha.sum(axis=1, keepdims=True)).take(rows, axis=0)

    def _state(self) -> State:
        counts = np.zeros(self._prior.shape, np.int64)
        counts[self._index.occupied] = self._fit.counts
        bins = self._index.occupied[self._index.slots]
        return {"bins": bins, "alpha": self._prior, "counts": counts}

    @classmethod
    def _from_state(cls, state: State, history: Labels) -> Self:
        model = cls(state["bins"], state["alpha"])
        counts = _checks.finite(state["counts"], "counts", model._prior.shape, "as alpha has")
        _checks.refuse(counts < 0, counts, "counts", "a count cannot be negative")
        tally = model._tally(counts[model._index.occupied].astype(np.int64))
        rows = _checks.positions(history.rows, "indices", model._n_candidates)
        outcomes = _checks.positions(history.outcomes, "labels", len(model._outcomes))
        # Counts beyond the history are an earlier learner's. They stay, though their rows are lost.
        if model._counted(tally.counts, rows, outcomes, -1).min() < 0:
            raise ValueError("the history has labels that the model has not")
        model._knowledge = Knowledge(history, tally)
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
