"""What the two kinds of posterior over parameters have in common."""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmocu._labels import Counts
from fastmocu._progress import Progress
from fastmocu._storage import State
from fastmocu._types import Floats
from fastmocu.models._hypotheses.function import Values

# [S]: the log-likelihood of some labels under these values of the parameters.
Evidence: TypeAlias = Callable[[Counts, Values], Floats]


class Impossible(Exception):
    """No hypothesis that is left allows the labels."""


class Belief(Protocol):
    """A value: labels give a new one."""

    @property
    def mixed(self) -> bool:
        """False if its samples may not represent the posterior."""

    def told(self, evidence: Evidence, new: Counts, progress: Progress) -> Self: ...

    def afresh(self) -> Self:
        """With no labels."""

    def scored(self) -> tuple[Values, Floats]:
        """The hypotheses to score with, and their weights. Unchanged values are the same object."""

    def draws(self, size: int, rng: np.random.Generator) -> Values:
        """Equally weighted."""

    def marginal(self, name: str) -> tuple[NDArray[Any], Floats]: ...

    def state(self) -> State: ...

    def as_saved(self, state: State, counts: Counts) -> Self: ...


def normalised(log_weights: Floats) -> Floats:
    if (top := log_weights.max()) == -np.inf:
        raise Impossible
    weights = log_weights - top
    light = weights < -660  # subnormal numbers are slow
    np.exp(np.maximum(weights, -660, out=weights), out=weights)
    weights[light] = 0
    weights /= weights.sum()
    return weights
