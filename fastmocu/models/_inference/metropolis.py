"""Moves that need no gradient, for samples z [P, S] whose prior is standard normal."""

from collections.abc import Callable

import numpy as np

from fastmocu._progress import Progress
from fastmocu._types import Floats, Ints
from fastmocu.models._inference import smc

_MAX_ROUNDS = 150
_SPREADING = 15  # rounds for which copies of a few samples must have stopped moving apart
_STALLED = 20  # rounds after which every other proposal is for a posterior of several scales
_NEAREST, _FURTHEST = 1e-13, 20  # such a proposal's distance from its anchor
_REACH = 8  # the |z| up to which a proposal is always tried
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


def around(
    z: Floats, parameters: Ints | int, anchors: Floats | float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Put one parameter of each sample at any distance from an anchor, with every order of
    magnitude as likely. This goes between a narrow peak there and a wide plateau.
    """
    size, new = z.shape[1], z.copy()
    distances = np.exp(rng.uniform(np.log(_NEAREST), np.log(_FURTHEST), size))
    new[parameters, np.arange(size)] = anchors + rng.choice([-1, 1], size) * distances
    before = np.abs(z[parameters, np.arange(size)] - anchors)
    ratio = np.log(distances / np.maximum(before, _NEAREST))
    return new, np.where((before > _NEAREST) & (before < _FURTHEST), ratio, -np.inf)


def _around_another(z: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    parameters = rng.integers(len(z), size=(z.shape[1],))
    return around(z, parameters, z[parameters, rng.permutation(z.shape[1])], rng)


_PROPOSALS = (_fitted, _differences, _fitted, _differences, _one_parameter)


def log_posterior(z: Floats, log_likelihood: Callable[[Floats], Floats]) -> Floats:
    return log_likelihood(z) - np.square(z).sum(axis=0) / 2


def step(
    z: Floats,
    density: Floats,
    proposal: tuple[Floats, Floats],
    log_likelihood: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Accept or refuse each proposed sample. Return the samples and their `log_posterior`."""
    new, ratio = proposal
    # A user's likelihood may overflow far out in a tail, so go there only behind the samples.
    reach = np.maximum(_REACH, np.abs(z).max(axis=1, keepdims=True) + 1)
    new = np.where((np.abs(new) <= reach).all(axis=0), new, z)
    new_density = log_posterior(new, log_likelihood)
    with np.errstate(invalid="ignore"):
        accept = -rng.exponential(size=len(density)) < new_density - density + ratio
    return np.where(accept, new, z), np.where(accept, new_density, density)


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
    start, density, moves = z, log_posterior(z, log_likelihood), np.zeros(z.shape[1])
    memory += 2 / np.sqrt(len(density))  # the noise in the largest of a few correlations
    spreads = [z.std(axis=1)]
    # Copies of a few samples say nothing of the posterior's width.
    few = np.unique(z, axis=1).shape[1] < z.shape[1] / 10
    for number in range(_MAX_ROUNDS):
        stalled = number > _STALLED and number % 2
        propose = _around_another if stalled else _PROPOSALS[number % len(_PROPOSALS)]
        new, density = step(z, density, propose(z, rng), log_likelihood, rng)
        moves += (np.abs(new - z) > 0.1 * z.std(axis=1, keepdims=True) + 1e-10).any(axis=0)
        z = new
        progress.advance(0)
        spreads.append(z.std(axis=1))
        if few and (number < _SPREADING or (spreads[-1] > 1.1 * spreads[-_SPREADING]).any()):
            continue
        left = 1.0 if few else max(map(smc.correlation, start, z))
        if left < memory or np.quantile(moves, 0.1) >= 4 * len(z) + 10:
            return z, True
    return z, False
