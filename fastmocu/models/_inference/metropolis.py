"""Moves that need no gradient, for samples z [P, S] whose prior is standard normal."""

from collections.abc import Callable

import numpy as np

from fastmocu._progress import Progress
from fastmocu._types import Floats
from fastmocu.models._inference import smc

_MAX_ROUNDS = 150
_SPREADING = 15  # rounds for which copies of a few samples must have stopped moving apart
_DEGREES = 5  # of freedom: the fitted proposal has heavier tails than the samples


def _fitted(z: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """New points from a Student's t with the samples' moments, and log(q(z) / q(new))."""
    mean = z.mean(axis=1, keepdims=True)
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(z)))
    roots = np.sqrt(np.maximum(values, 1e-12 * values.max() + 1e-24))[:, None]
    draws = rng.standard_normal(z.shape) / np.sqrt(rng.chisquare(_DEGREES, z.shape[1]) / _DEGREES)

    def log_density(standard: Floats) -> Floats:
        return -(_DEGREES + len(z)) / 2 * np.log1p(np.square(standard).sum(axis=0) / _DEGREES)

    ratio = log_density(axes.T @ (z - mean) / roots) - log_density(draws)
    return mean + axes @ (roots * draws), ratio


def _differences(z: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Steps along the difference of two samples (ter Braak, 2006), which follow ridges of any
    width. A whole difference goes from one mode to another.
    """
    size = z.shape[1]
    lengths = np.where(rng.random(size) < 0.15, 1, 1.7 / np.sqrt(len(z)) * 10 ** -rng.random(size))
    steps = z[:, rng.permutation(size)] - z[:, rng.permutation(size)]
    return z + lengths * steps, np.zeros(size)


def _one_parameter(z: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Steps of any size up to the prior's, which reach values that no sample has any more."""
    size, new = z.shape[1], z.copy()
    steps = rng.standard_normal(size) * 2 * 10 ** -rng.exponential(1.0, size)
    new[rng.integers(len(z), size=size), np.arange(size)] += steps
    return new, np.zeros(size)


_PROPOSALS = (_fitted, _differences, _fitted, _differences, _one_parameter)


def move(
    z: Floats,
    log_likelihood: Callable[[Floats], Floats],
    memory: float,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, bool]:
    """Move the samples until their correlation with their start is under `memory`.

    Return them, and whether they mixed. Modes that the moves seldom leave keep the shares that the
    weights gave them, so it is also enough that every sample has moved many times.
    """

    def log_density(z: Floats) -> Floats:
        return log_likelihood(z) - np.square(z).sum(axis=0) / 2

    start, density, moves = z, log_density(z), np.zeros(z.shape[1])
    memory += 2 / np.sqrt(len(density))  # the noise in the largest of a few correlations
    spreads = [z.std(axis=1)]
    # Copies of a few samples say nothing of the posterior's width.
    few = np.unique(z, axis=1).shape[1] < z.shape[1] / 10
    for number in range(_MAX_ROUNDS):
        new, ratio = _PROPOSALS[number % len(_PROPOSALS)](z, rng)
        new_density = log_density(new)
        with np.errstate(invalid="ignore"):
            accept = -rng.exponential(size=len(density)) < new_density - density + ratio
        moves += accept & (np.abs(new - z) > 0.1 * z.std(axis=1, keepdims=True) + 1e-10).any(axis=0)
        z, density = np.where(accept, new, z), np.where(accept, new_density, density)
        progress.advance(0)
        spreads.append(z.std(axis=1))
        if few and (number < _SPREADING or (spreads[-1] > 1.1 * spreads[-_SPREADING]).any()):
            continue
        left = 1.0 if few else max(map(smc.correlation, start, z))
        if left < memory or np.quantile(moves, 0.1) >= 4 * len(z) + 10:
            return z, True
    return z, False
