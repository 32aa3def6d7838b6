"""What the two kinds of posterior over parameters have in common."""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmocu._labels.training import Counts
from fastmocu._progress import Progress
from fastmocu._storage import State
from fastmocu._types import Floats
from fastmocu.models._hypotheses.prior import Hypotheses

# [S]: the log-likelihood of some labels under these values of the parameters.
LogLikelihood: TypeAlias = Callable[[Counts, Hypotheses], Floats]


class Impossible(Exception):
    """No hypothesis that is left allows the labels."""


class ParameterPosterior(Protocol):
    """A posterior over the parameters. It never changes: labels give a new one."""

    @property
    def mixed(self) -> bool:
        """Whether the last move mixed. If not, the samples may not represent the posterior."""

    def told(self, log_lik: LogLikelihood, new: Counts, progress: Progress) -> Self: ...

    def afresh(self) -> Self:
        """The posterior with no labels, which is the prior."""

    def scored(self) -> tuple[Hypotheses, Floats]:
        """The hypotheses to score with, and their weights. Unchanged values are the same object."""

    def draws(self, size: int, rng: np.random.Generator) -> Hypotheses:
        """Draw equally weighted hypotheses."""

    def marginal(self, name: str) -> tuple[NDArray[Any], Floats]: ...

    def beyond_prior(self) -> list[str]:
        """The continuous parameters that the labels push past their prior's last known quantile."""

    def state(self) -> State: ...

    def as_saved(self, state: State, counts: Counts) -> Self: ...


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to 1. If all are 0, it raises `Impossible`."""
    if (top := log_weights.max()) == -np.inf:
        raise Impossible
    weights = log_weights - top
    light = weights < -660  # subnormal numbers are slow
    np.exp(np.maximum(weights, -660, out=weights), out=weights)
    weights[light] = 0
    weights /= weights.sum()
    return weights
