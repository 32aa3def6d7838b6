"""A loss matrix in the scaled form that the criteria work with."""

from typing import NamedTuple

import numpy as np

from fastmocu._types import Floats


class Loss(NamedTuple):
    """`probs @ utility` is each prediction's expected utility, in units of `scale`.

    Under 0-1 loss utilities are the class probabilities. Otherwise they are negated regrets, in
    [-1, 0]: adding 1 would round away the small entries of a lopsided loss.
    """

    utility: Floats  # [true, predicted]
    scale: float  # the largest regret, in the units of the user's matrix
    max_regret: float  # a bound on K, in units of `scale`
    zero_one: bool

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "Loss":
        regret = matrix - matrix.min(axis=1, keepdims=True)
        scale = float(regret.max())
        regret /= scale
        zero_one = np.array_equal(regret, 1 - np.eye(len(matrix)))
        # The Bayes prediction does no worse than one drawn uniformly at random.
        max_regret = float(regret.mean(axis=1).max())
        return cls(np.eye(len(matrix)) if zero_one else 0 - regret, scale, max_regret, zero_one)

    @classmethod
    def default(cls, n_classes: int) -> "Loss":
        return cls.from_matrix(1 - np.eye(n_classes))
