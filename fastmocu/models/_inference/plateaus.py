"""A way off the plateaus of a likelihood, for samples z [P, S] whose prior is standard normal.

Under a very wide prior, the values that fit the labels may lie between the samples. Every sample
then predicts the same, so no label changes the weights and no ordinary move has a slope to follow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmocu._progress import Progress
from fastmocu._types import Floats
from fastmocu.models._inference import metropolis

_NUDGE = 0.02  # of z. The samples find a region that is wider than this by themselves
_FAR = 6.0
_HALVINGS = 40
_ROUNDS = 100


class Edge(NamedTuple):
    """A place just off a plateau, where the labels are likelier than on it."""

    parameter: int
    z: float


def better_edges(z: Floats, log_likelihood: Callable[[Floats], Floats]) -> list[Edge]:
    """Search along each parameter for which most of these few samples are on a plateau."""
    own, edges = log_likelihood(z), []

    def gain(parameter: int, values: Floats) -> Floats:
        """[2, S]: the rise in log-likelihood from giving each sample two other values."""
        moved = np.tile(z, 2)
        moved[parameter] = values.ravel()
        return log_likelihood(moved).reshape(2, -1) - own

    for parameter, near in enumerate(z):
        nudged = gain(parameter, near + np.array([[-_NUDGE], [_NUDGE]]))
        if np.median(np.abs(nudged).min(axis=0)) > 1e-6:
            continue
        far, best = np.array([[-_FAR], [_FAR]]), (2.0, np.nan)
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            gains = gain(parameter, middle)
            close = np.where(np.abs(far - near) < _NUDGE, gains, -np.inf)
            best = max(best, (close.max(), middle.flat[close.argmax()]))
            level = np.abs(gains) < 1
            near, far = np.where(level, middle, near), np.where(level, far, middle)
        if not np.isnan(best[1]):
            edges.append(Edge(parameter, best[1]))
    return edges


def jump(
    z: Floats,
    edge: Edge,
    log_likelihood: Callable[[Floats], Floats],
    rng: np.random.Generator,
    progress: Progress,
) -> Floats:
    """Make Metropolis moves around the edge, so that the region there gets its right share."""
    density = metropolis.log_posterior(z, log_likelihood)
    for _ in range(_ROUNDS):
        proposal = metropolis.around(z, edge.parameter, edge.z, rng)
        z, density = metropolis.step(z, density, proposal, log_likelihood, rng)
        progress.advance(0)
    return z
