"""What a learner needs from a posterior. Subclassing is not public."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fastmocu._data.loss import Loss
from fastmocu._select.picks import Request, Selection
from fastmocu._storage import State
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion


class Engine(Protocol):
    """Scores one model under one criterion and loss, following the model as it is updated."""

    def scores(self, rng: np.random.Generator, progress: bool | None) -> Floats:
        """Every candidate's score, in a new array."""

    def select(
        self, request: Request, rng: np.random.Generator, progress: bool | None
    ) -> Selection: ...

    def mocu(self) -> float: ...


class Model(ABC):
    """A posterior over a fixed pool. Outcomes and classes are numbered from 0 in these methods."""

    _n_candidates: int
    _outcomes: NDArray[Any]  # what `tell` accepts
    _classes: NDArray[Any]  # what `predict` returns

    @property
    def classes(self) -> NDArray[Any]:
        """A copy of the labels that `predict` gives, in the order of `predict_proba`'s columns."""
        return self._classes.copy()

    @property
    def outcomes(self) -> NDArray[Any]:
        """A copy of the labels that `tell` takes. Only separate targets make them differ."""
        return self._outcomes.copy()

    @abstractmethod
    def _engine(self, criterion: Criterion, loss: Loss) -> Engine: ...

    @abstractmethod
    def _observe(self, indices: Ints, outcomes: Ints) -> None:
        """Condition on the labels."""

    @abstractmethod
    def _retract(self, indices: Ints, outcomes: Ints) -> None:
        """Undo `_observe` for labels that it was given."""

    @abstractmethod
    def _checkpoint(self, indices: Ints, outcomes: Ints) -> Callable[[], None]:
        """A function that takes back any part of the next `_observe` or `_retract` of these."""

    @abstractmethod
    def _predict_proba(self, X: Any) -> Floats:
        """Posterior mean class probabilities [n, C] of new inputs, or of the targets for None."""

    @abstractmethod
    def _state(self) -> State:
        """What a saved learner keeps of the model; docs/file-format.md lists the fields."""

    @classmethod
    @abstractmethod
    def _from_state(cls, state: State) -> Self:
        """The model again. Any saved pools are already replaced by their sources."""

    def _warning(self) -> str | None:
        """Why the posterior can no longer be trusted. A learner passes this on once."""
        return None
