"""Hamiltonian Monte Carlo for the coefficients of logistic and softmax regression."""

import numpy as np

from fastmocu import _tuning
from fastmocu._progress import SILENT, Progress
from fastmocu._types import Floats
from fastmocu.models._inference import smc
from fastmocu.models._inference.logit import (
    CoefficientPrior,
    Observations,
    curvature,
    gradient,
    log_likelihood,
    noise,
)

_ACCEPTANCE = 0.75
_MAX_LEAPS = 64
_MAX_ROUNDS = 40


class _Whitened:
    """The posterior in coordinates z in which it is about as wide in every direction.

    Only the span of the labelled rows has coordinates: across it the posterior is the prior, and is
    drawn afresh. The axes are those of the mean Hessian. The width along each is that of the
    samples, held between the Hessian's (the Cramer-Rao bound) and the prior's (Brascamp-Lieb).
    """

    def __init__(self, coefs: Floats, prior: CoefficientPrior, observed: Observations) -> None:
        span = np.linalg.qr(observed.rows.T)[0]
        root = np.sqrt(curvature(coefs, observed))[:, None] * (observed.rows @ span)
        _, singular, turn = np.linalg.svd(root, full_matrices=False)
        self._axes = span @ turn.T  # [D, rank]
        narrowest = 1 / np.hypot(1 / prior.scale, singular)

        along = self._axes.T @ (coefs - prior.mean[..., None])
        free = max(1, len(coefs) - 1)
        deviation = np.sqrt(along.var(axis=-1).sum(axis=0) / free)
        self._width = np.clip(deviation, narrowest, prior.scale)[:, None]
        self._precision = (self._width / prior.scale) ** 2
        self._prior = prior
        self.start = along / self._width
        # Leapfrog's energy error grows as the sum over directions of (step * frequency)^4.
        self.step = float(free * np.sum((self._width[:, 0] / narrowest) ** 4)) ** -0.25

        # The prior mean's logits ride along as extra features with fixed coefficients.
        rows = np.c_[observed.rows @ (self._axes * self._width.T), observed.rows @ prior.mean.T]
        self._observed = observed._replace(rows=rows)
        self._fixed = np.repeat(np.eye(len(coefs))[..., None], coefs.shape[-1], axis=-1)

    def log_density(self, z: Floats) -> Floats:
        fit = log_likelihood(np.concatenate([z, self._fixed], axis=1), self._observed)
        return fit - 0.5 * (self._precision * z * z).sum(axis=(0, 1))

    def gradient(self, z: Floats) -> Floats:
        pull = gradient(np.concatenate([z, self._fixed], axis=1), self._observed)
        return pull[:, : z.shape[1]] - self._precision * z

    def coefficients(self, z: Floats, rng: np.random.Generator) -> Floats:
        fresh = self._prior.draw(z.shape[-1], rng)
        along = self._axes.T @ (fresh - self._prior.mean[..., None])
        return fresh + self._axes @ (self._width * z - along)


def _propose(
    whitened: _Whitened, z: Floats, density: Floats, step: float, rng: np.random.Generator
) -> tuple[Floats, Floats, float]:
    """One Hamiltonian proposal per sample: the new z, its log-density, and the mean acceptance."""
    trajectory = _tuning.current().trajectory
    leaps = min(_MAX_LEAPS, int(np.ceil(trajectory / step)))
    steps = min(step, trajectory / leaps) * rng.uniform(0.7, 1.3, size=z.shape[-1])
    momentum = noise(z.shape, rng)
    energy = 0.5 * (momentum**2).sum(axis=(0, 1)) - density
    with np.errstate(all="ignore"):  # a trajectory that diverges is rejected below
        end = z.copy()
        momentum += 0.5 * steps * whitened.gradient(end)
        for left in reversed(range(leaps)):
            end += steps * momentum
            momentum += (steps if left else 0.5 * steps) * whitened.gradient(end)
        end_density = whitened.log_density(end)
        error = 0.5 * (momentum**2).sum(axis=(0, 1)) - end_density - energy
        chance = np.nan_to_num(np.exp(-np.maximum(error, 0)))
    accept = rng.random(len(chance)) < chance
    return np.where(accept, end, z), np.where(accept, end_density, density), float(chance.mean())


def move(
    coefs: Floats,
    prior: CoefficientPrior,
    observed: Observations,
    memory: float,
    rng: np.random.Generator,
    progress: Progress = SILENT,
) -> tuple[Floats, bool]:
    """Move the samples until their correlation with where they began is under `memory`.

    Return them, and whether that was reached.
    """
    whitened = _Whitened(coefs, prior, observed)
    z, step = whitened.start, whitened.step
    density = first_density = whitened.log_density(z)
    memory += 1 / np.sqrt(len(density))  # the noise in a correlation
    mixed = False
    for _ in range(_MAX_ROUNDS):
        z, density, acceptance = _propose(whitened, z, density, step, rng)
        progress.advance(0)
        step = min(1.0, step * np.exp(1.5 * (acceptance - _ACCEPTANCE)))
        # Positions can swing to the far side and keep their distance, so watch the density too.
        left = max(smc.correlation(whitened.start, z), smc.correlation(first_density, density))
        if mixed := bool(left < memory):
            break
    return whitened.coefficients(z, rng), mixed


def absorb(
    coefs: Floats,
    prior: CoefficientPrior,
    old: Observations,
    new: Observations,
    rng: np.random.Generator,
    progress: Progress = SILENT,
) -> tuple[Floats, bool]:
    """Turn samples given the `old` labels into samples given the `new` ones too."""
    rows, classes = np.r_[old.rows, new.rows], np.r_[old.classes, new.classes]

    def tempered(coefs: Floats, power: float, memory: float) -> tuple[Floats, bool]:
        observed = Observations(rows, classes, np.r_[old.power, power * new.power])
        return move(coefs, prior, observed, memory, rng, progress)

    # The posterior is log-concave, so it has the one mode that hurrying needs.
    return smc.absorb(coefs, lambda c: log_likelihood(c, new), tempered, rng, progress, hurry=True)
