"""Measurements that the others cannot explain, found by Rosner's (1983) deletion of the worst."""

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._gaussian.likelihoods.numbers import OUTLYING
from fastmocu._types import Floats, Mask

_MOST = 0.15  # of the labels
_FEWEST_LEFT, _FEW = 6, 3


def finds(values: Floats, threshold: float | None) -> Mask:
    """The labels on one side of the threshold, if all are far from those on the other side.

    They look like outliers, but are the only evidence of what the user is asking about.
    """
    above = values > (np.inf if threshold is None else threshold)
    for side in (above, ~above):
        if side.any() and len(rest := values[~side]) >= _FEWEST_LEFT:
            # Equal values have no spread to judge by: many small counts among zeros are no finds.
            is_far = abs(values[side] - rest.mean()).min() > OUTLYING * rest.std()
            if is_far and (np.ptp(rest) or side.sum() <= _FEW):
                return side
    return np.zeros(len(values), bool)


def outliers(covariance: Floats, whitener: Floats, latent: Floats, n_plain: int) -> Mask:
    """Which of these latent values are outliers. `whitener` inverts the covariance plus noise.

    `n_plain` of the labels are not censored, and so show how large a usual surprise is.
    """
    n, inverse = len(latent), product(whitener.T, whitener.T)
    steps = max(min(int(_MOST * n) + 1, n_plain - _FEWEST_LEFT), 0)
    weights, diagonal = np.einsum("ij,j->i", inverse, latent), inverse.diagonal().copy()
    left, columns, gone = np.ones(n, bool), np.zeros((steps, n)), np.zeros(n, bool)
    for step in range(steps):
        surprises = np.where(left, weights**2 / np.maximum(diagonal, 1e-300), -1)
        worst = int(surprises.argmax())
        # Taking a label out changes the inverse by one rank.
        column = inverse[worst] - np.einsum("k,kn->n", columns[:step, worst], columns[:step])
        if column[worst] <= 0:
            break
        columns[step] = column / np.sqrt(column[worst])
        weights -= column * weights[worst] / column[worst]
        diagonal -= columns[step] ** 2
        left[worst], rest = False, n_plain - step - 1
        if not np.ptp(latent[left]):
            return np.zeros(n, bool)  # they are all that there is to learn from
        usual = weights[left] @ latent[left] / rest
        if surprises[worst] > OUTLYING**2 * (1 + 10 / rest) * usual:
            gone = ~left
    return gone & (not _stand_together(covariance, latent, gone))


def _stand_together(covariance: Floats, latent: Floats, gone: Mask) -> bool:
    """Whether most of the `gone` labels have another, on the same side of the median, as their
    nearest neighbour. Then they are a real peak or pit, and no mistakes.
    """
    rows = np.flatnonzero(gone)
    distances = covariance.diagonal() - 2 * covariance[rows]
    distances[np.arange(len(rows)), rows] = np.inf
    nearest, above = distances.argmin(axis=1), latent > np.median(latent)
    return bool(2 * (gone[nearest] & (above[nearest] == above[rows])).sum() > len(rows))
