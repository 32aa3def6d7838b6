"""A loss matrix in the scaled form that the criteria work with."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from fastmocu._types import Floats, Ints


@dataclass(frozen=True)
class Loss:
    """`probs @ utility` is each prediction's expected utility, in units of `scale`.

    Under 0-1 loss utilities are the class probabilities. Otherwise they are negated regrets, in
    [-1, 0]: adding 1 would round away the small entries of a lopsided loss.
    """

    n_classes: int
    scale: float  # the largest regret, in the units of the user's matrix
    max_regret: float  # a bound on K, in units of `scale`
    regrets: bytes | None  # [true, predicted], as bytes so that a loss can key a cache; None if 0-1
    is_given: bool = field(default=False, compare=False)  # whether it comes from a user's matrix

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "Loss":
        regret = matrix - matrix.min(axis=1, keepdims=True)
        scale = float(regret.max())
        regret /= scale
        zero_one = np.array_equal(regret, 1 - np.eye(len(matrix)))
        # The Bayes prediction does no worse than one drawn uniformly at random.
        max_regret = float(regret.mean(axis=1).max())
        return cls(len(matrix), scale, max_regret, None if zero_one else regret.tobytes(), True)

    @classmethod
    def default(cls, n_classes: int) -> "Loss":
        return cls(n_classes, 1.0, (n_classes - 1) / n_classes, None)

    @classmethod
    def of_actions(cls, n_actions: int, scale: float, max_regret: float) -> "Loss":
        """For `ActionCosts`, whose false probabilities are the utilities over their number."""
        return cls(n_actions, scale, max_regret, _identity_times(n_actions))

    @property
    def zero_one(self) -> bool:
        return self.regrets is None

    @cached_property
    def utility(self) -> Floats:
        """[true, predicted]. It is built on first use, as the baselines allow very many classes."""
        if self.regrets is None:
            return np.eye(self.n_classes)
        return 0 - np.frombuffer(self.regrets).reshape(self.n_classes, -1)

    def best(self, probs: Floats) -> Ints:
        """[n]: the predictions of least expected loss. A tie goes to the first class."""
        return (probs if self.zero_one else probs @ self.utility).argmax(axis=1)

    def least_regret(self, probs: Floats) -> Floats:
        """The expected regret of the best prediction, for classes of these chances [..., C]."""
        regrets = self.utility.max(axis=1, keepdims=True) - self.utility
        return np.einsum("...c,cj->...j", probs, regrets).min(axis=-1)


@lru_cache(maxsize=2)
def _identity_times(n: int) -> bytes:
    return (0.0 - n * np.eye(n)).tobytes()
