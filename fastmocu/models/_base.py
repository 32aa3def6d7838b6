"""What a learner needs from a model. Subclassing is not public."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastmocu._data.loss import Loss
from fastmocu._labels import Labels
from fastmocu._progress import Progress
from fastmocu._select.scorer import Scoring
from fastmocu._storage import State
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion


class AnyFit(Protocol):
    """What a model has made of its labels. It is never changed: new labels give a new fit."""

    @property
    def posterior(self) -> Any:
        """What the model's `Scoring` works on."""


Fit = TypeVar("Fit", bound=AnyFit)


class Knowledge(NamedTuple, Generic[Fit]):
    """All of a model that labels change. Replacing it is one step, so no update is half done."""

    labels: Labels
    fit: Fit


class Model(ABC, Generic[Fit]):
    """A posterior over a fixed pool. Outcomes and classes are numbered from 0 in these methods."""

    _n_candidates: int
    _outcomes: NDArray[Any]  # what `tell` accepts
    _classes: NDArray[Any]  # what `predict` returns
    _knowledge: Knowledge[Fit]

    @property
    def classes(self) -> NDArray[Any]:
        """A copy of the labels that `predict` gives, in the order of `predict_proba`'s columns."""
        return self._classes.copy()

    @property
    def outcomes(self) -> NDArray[Any]:
        """A copy of the labels that `tell` takes. Only separate targets make them differ."""
        return self._outcomes.copy()

    @property
    def _fit(self) -> Fit:
        return self._knowledge.fit

    @abstractmethod
    def _scoring(
        self, criterion: Criterion, loss: Loss, rng: np.random.Generator, tuning: Tuning
    ) -> Scoring[Any]:
        """How to score this model's posteriors. `rng` is for the "random" criterion."""

    @abstractmethod
    def _fit_with(self, rows: Ints, outcomes: Ints, labels: Labels, progress: Progress) -> Fit:
        """The fit after these new labels, which are the last of `labels`."""

    @abstractmethod
    def _fit_without(self, gone: Labels, labels: Labels, progress: Progress) -> Fit:
        """The fit after some labels are `gone`, and `labels` are left."""

    @abstractmethod
    def _predict_proba(self, X: Any) -> Floats:
        """Posterior mean class probabilities [n, C] of new inputs, or of the targets for None."""

    @abstractmethod
    def _state(self) -> State:
        """What a saved learner keeps of the model; docs/file-format.md lists the fields."""

    @classmethod
    @abstractmethod
    def _from_state(cls, state: State, history: Labels) -> Self:
        """The model again, if it agrees with the history. Saved pools are already opened."""

    def _warning(self) -> str | None:
        """Why the posterior can no longer be trusted. A learner passes this on once."""
        return None

    def _agreement_is_learned(self) -> bool:
        """Whether samples that agree everywhere are the labels' work, and so no fault."""
        return False
