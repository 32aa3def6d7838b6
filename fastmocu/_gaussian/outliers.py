"""Measurements that the others cannot explain, found by Rosner's (1983) deletion of the worst."""

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._gaussian.likelihoods.numbers import OUTLYING
from fastmocu._types import Floats, Mask

_MOST = 0.15  # of the labels
_FEWEST_LEFT = 6


def outliers(covariance: Floats, whitener: Floats, latent: Floats) -> Mask:
    """Which of these latent values are outliers. `whitener` inverts the covariance plus noise."""
    n, inverse = len(latent), product(whitener.T, whitener.T)
    steps = max(min(int(_MOST * n) + 1, n - _FEWEST_LEFT), 0)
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
        left[worst], rest = False, n - step - 1
        if not np.ptp(latent[left]):
            return np.zeros(n, bool)  # they are all that there is to learn from
        usual = weights[left] @ latent[left] / rest
        if surprises[worst] > OUTLYING**2 * (1 + 10 / rest) * usual:
            gone = ~left
    return gone & (not _stand_together(covariance, latent, gone))


def _stand_together(covariance: Floats, latent: Floats, gone: Mask) -> bool:
    """Whether most have another, on the same side, as their nearest neighbour, as a peak's do."""
    rows = np.flatnonzero(gone)
    distances = covariance.diagonal() - 2 * covariance[rows]
    distances[np.arange(len(rows)), rows] = np.inf
    nearest, above = distances.argmin(axis=1), latent > np.median(latent)
    return bool(2 * (gone[nearest] & (above[nearest] == above[rows])).sum() > len(rows))
