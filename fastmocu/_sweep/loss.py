"""A loss matrix in the scaled form that the criteria work with."""

from typing import NamedTuple

import numpy as np

from fastmocu._types import Floats


class Loss(NamedTuple):
    """`probs @ utility` is each prediction's expected utility, in units of `scale`.

    Utilities lie in [0, 1], and under 0-1 loss they are the class probabilities themselves.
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
        utility = np.ascontiguousarray(1 - regret)
        # The Bayes prediction does no worse than one drawn uniformly at random.
        max_regret = float(regret.mean(axis=1).max())
        return cls(utility, scale, max_regret, np.array_equal(utility, np.eye(len(matrix))))

    @classmethod
    def default(cls, n_classes: int) -> "Loss":
        return cls.from_matrix(1 - np.eye(n_classes))
