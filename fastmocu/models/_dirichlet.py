"""Independent Dirichlet bins, whose posterior is exact."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._data.loss import Loss
from fastmocu._scorers.bins.regret import MAX_CLASSES, MAX_LOSS_CLASSES
from fastmocu._scorers.bins.scoring import BinEngine, Layout
from fastmocu._storage import State
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion
from fastmocu.models._base import Model

_ALPHA_RANGE = (1e-100, 1e12)  # above it, one more label is nearly lost to rounding


class _Tally(NamedTuple):
    """Of the occupied bins. Counts are kept apart from the prior so that forgetting is exact."""

    counts: Ints  # [B, C]
    alpha: Floats  # [B, C]: the prior plus the counts


class DirichletBins(Model):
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
        self._layout = Layout.of(self._bin_numbers(bins, "bins"))
        self._n_candidates = len(self._layout.slots)
        if not self._n_candidates:
            raise ValueError("bins is empty: a pool needs at least one row")
        self._outcomes = self._classes = np.arange(self._prior.shape[1])
        self._occupied_prior = self._prior[self._layout.occupied]
        self._set_counts(np.zeros(self._occupied_prior.shape, np.int64))

    @property
    def alpha(self) -> Floats:
        """A copy of the posterior concentrations, [n_bins, C]: the prior plus the label counts."""
        alpha = self._prior.copy()
        alpha[self._layout.occupied] = self._tally.alpha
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

    def _set_counts(self, counts: Ints) -> None:
        self._tally = _Tally(counts, self._occupied_prior + counts)

    def _occupied_alpha(self) -> Floats:
        return self._tally.alpha

    def _engine(self, criterion: Criterion, loss: Loss) -> BinEngine:
        if not loss.zero_one and len(self._classes) > MAX_LOSS_CLASSES:
            raise ValueError(
                f"loss: DirichletBins takes a loss matrix for up to {MAX_LOSS_CLASSES} classes, "
                f"not {len(self._classes)}. Use Particles on draws from the bins instead"
            )
        return BinEngine(self._layout, self._occupied_alpha, criterion, loss)

    def _count(self, indices: Ints, outcomes: Ints, change: int) -> None:
        counts = self._tally.counts.copy()
        if len(indices) == 1:
            counts[self._layout.slots[indices[0]], outcomes[0]] += change
        else:
            np.add.at(counts, (self._layout.slots[indices], outcomes), change)
        self._set_counts(counts)

    def _observe(self, indices: Ints, outcomes: Ints) -> None:
        self._count(indices, outcomes, 1)

    def _retract(self, indices: Ints, outcomes: Ints) -> None:
        self._count(indices, outcomes, -1)

    def _checkpoint(self, indices: Ints, outcomes: Ints) -> Callable[[], None]:
        return partial(setattr, self, "_tally", self._tally)

    def _predict_proba(self, X: Any) -> Floats:
        if X is None:
            alpha, rows = self._tally.alpha, self._layout.slots
        else:
            alpha, rows = self.alpha, self._bin_numbers(X, "X")
        return (alpha / alpha.sum(axis=1, keepdims=True)).take(rows, axis=0)

    def _state(self) -> State:
        counts = np.zeros(self._prior.shape, np.int64)
        counts[self._layout.occupied] = self._tally.counts
        bins = self._layout.occupied[self._layout.slots]
        return {"bins": bins, "alpha": self._prior, "counts": counts}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = cls(state["bins"], state["alpha"])
        counts = _checks.finite(state["counts"], "counts", model._prior.shape, "as alpha has")
        _checks.refuse(counts < 0, counts, "counts", "a count cannot be negative")
        model._set_counts(counts[model._layout.occupied].astype(np.int64))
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
