"""Posterior samples for logistic and softmax regression: temper, resample and move.

New labels enter with their likelihood raised to a power that climbs from 0 to 1 (Chopin, 2002;
Del Moral, Doucet and Jasra, 2006). At each stage the samples are reweighted, resampled, and spread
out again by Hamiltonian Monte Carlo (Neal, 2011). The posterior is log-concave, so the moves have
no other mode to miss.

Coefficients are [K, D, S] with the samples last. K is 1 for two classes, where the logit is that
of class 1, and C otherwise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmocu._types import Floats, Ints

MIN_ESS = 0.5  # share of the samples that must still count
_BLOCK = 1 << 16  # logits held at a time
_TRAJECTORY = 1.5  # about a quarter period of a unit Gaussian, which gives an independent draw
_ACCEPTANCE = 0.75
_MAX_LEAPS = 64
_MAX_SWEEPS = 40


class Prior(NamedTuple):
    """Independent normal coefficients."""

    mean: Floats  # [K, D]
    scale: float

    def draw(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return self.mean[..., None] + self.scale * _noise((*self.mean.shape, n_samples), rng)


class Labels(NamedTuple):
    """Labelled rows, each with the power to which its likelihood is raised."""

    rows: Floats  # [n, D]
    classes: Ints  # [n]
    power: Floats  # [n]


def _noise(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Standard normal values, less the shift common to all classes that a softmax ignores."""
    noise = rng.standard_normal(shape)
    return noise if len(noise) == 1 else noise - noise.mean(axis=0)


def link(logits: Floats) -> Floats:
    """Probabilities [K, ...] from logits of that shape, which are overwritten."""
    if len(logits) == 1:
        with np.errstate(over="ignore", under="ignore"):
            np.exp(np.negative(logits, out=logits), out=logits)
            logits += 1
            return np.reciprocal(logits, out=logits)
    logits -= logits.max(axis=0)
    with np.errstate(under="ignore"):
        np.exp(logits, out=logits)
        logits /= logits.sum(axis=0)
    return logits


def _logit_blocks(coefs: Floats, labels: Labels) -> Iterator[tuple[Labels, Floats]]:
    step = max(16, _BLOCK // coefs[:, 0].size)
    for start in range(0, len(labels.rows), step):
        block = Labels(*(column[start : start + step] for column in labels))  # type: ignore[arg-type]
        yield block, block.rows @ coefs


def log_likelihood(coefs: Floats, labels: Labels) -> Floats:
    """Each sample's log-probability [S] of the labels. It is finite however wrong the sample."""
    total = np.zeros(coefs.shape[-1])
    with np.errstate(under="ignore"):
        for block, logits in _logit_blocks(coefs, labels):
            if len(logits) == 1:
                against = logits[0] * (1 - 2 * block.classes)[:, None]
                surprise = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
            else:
                logits -= logits.max(axis=0)
                observed = logits[block.classes, np.arange(len(block.classes))]
                surprise = np.log(np.exp(logits).sum(axis=0)) - observed
            total -= block.power @ surprise
    return total


def gradient(coefs: Floats, labels: Labels) -> Floats:
    """The gradient [K, D, S] of `log_likelihood`."""
    total = np.zeros_like(coefs)
    for block, logits in _logit_blocks(coefs, labels):
        excess = link(logits)
        if len(excess) == 1:
            excess -= block.classes[:, None]
        else:
            excess[block.classes, np.arange(len(block.classes))] -= 1
        total -= (block.rows.T * block.power) @ excess
    return total


def _curvature(coefs: Floats, labels: Labels) -> Floats:
    """Each label's second derivative [n] in a free logit, averaged over logits and samples."""
    free = max(1, len(coefs) - 1)
    blocks = (link(logits) for _, logits in _logit_blocks(coefs, labels))
    variance = np.concatenate([(p * (1 - p)).sum(axis=0).mean(axis=1) for p in blocks])
    return labels.power * variance / free


def _weights(log_weights: Floats) -> Floats:
    weights = np.exp(np.maximum(log_weights - log_weights.max(), -300.0))
    return weights / weights.sum()


def healthy(log_weights: Floats) -> bool:
    """Whether the effective sample size is at least `MIN_ESS` of the samples."""
    weights = _weights(log_weights)
    # The second bound lets a handful of samples fail too: their ESS cannot fall under 1.
    return bool(weights @ weights * max(MIN_ESS * len(weights), 1.5) <= 1)


def _safe_step(log_lik: Floats, limit: float) -> float:
    """About the largest power of the likelihood, up to `limit`, that leaves the weights healthy."""
    step = limit
    while not healthy(step * log_lik):
        step *= 0.8
    return step


def _resample(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Systematic resampling: each sample has within one of its expected number of copies."""
    size = len(log_weights)
    points = (rng.random() + np.arange(size)) / size
    return np.minimum(np.searchsorted(np.cumsum(_weights(log_weights)), points), size - 1)


def _correlation(a: Floats, b: Floats) -> float:
    """Across samples (the last axis), pooled over the other axes; 1 if either does not vary."""
    a, b = a - a.mean(axis=-1, keepdims=True), b - b.mean(axis=-1, keepdims=True)
    norm = np.sqrt(np.vdot(a, a) * np.vdot(b, b))
    return float(np.vdot(a, b) / norm) if norm > 0 else 1.0


class _Frame:
    """The posterior in coordinates z in which it is about as wide in every direction.

    Only the span of the labelled rows has coordinates: across it the posterior is the prior, and is
    drawn afresh. The axes are those of the mean Hessian. The width along each is that of the
    samples, held between the Hessian's (the Cramer-Rao bound) and the prior's (Brascamp-Lieb).
    """

    def __init__(self, coefs: Floats, prior: Prior, labels: Labels) -> None:
        span = np.linalg.qr(labels.rows.T)[0]
        root = np.sqrt(_curvature(coefs, labels))[:, None] * (labels.rows @ span)
        _, singular, turn = np.linalg.svd(root, full_matrices=False)
        self._axes = span @ turn.T  # [D, rank]
        narrowest = 1 / np.hypot(1 / prior.scale, singular)

        along = self._axes.T @ (coefs - prior.mean[..., None])
        free = max(1, len(coefs) - 1)
        spread = np.sqrt(along.var(axis=-1).sum(axis=0) / free)
        self._width = np.clip(spread, narrowest, prior.scale)[:, None]
        self._precision = (self._width / prior.scale) ** 2
        self._prior = prior
        self.start = along / self._width
        # Leapfrog's energy error grows as the sum over directions of (step * frequency)^4.
        self.step = float(free * np.sum((self._width[:, 0] / narrowest) ** 4)) ** -0.25

        # The prior mean's logits ride along as extra features with fixed coefficients.
        rows = np.c_[labels.rows @ (self._axes * self._width.T), labels.rows @ prior.mean.T]
        self._labels = labels._replace(rows=rows)
        self._fixed = np.repeat(np.eye(len(coefs))[..., None], coefs.shape[-1], axis=-1)

    def log_density(self, z: Floats) -> Floats:
        fit = log_likelihood(np.concatenate([z, self._fixed], axis=1), self._labels)
        return fit - 0.5 * (self._precision * z * z).sum(axis=(0, 1))

    def gradient(self, z: Floats) -> Floats:
        pull = gradient(np.concatenate([z, self._fixed], axis=1), self._labels)
        return pull[:, : z.shape[1]] - self._precision * z

    def coefficients(self, z: Floats, rng: np.random.Generator) -> Floats:
        fresh = self._prior.draw(z.shape[-1], rng)
        along = self._axes.T @ (fresh - self._prior.mean[..., None])
        return fresh + self._axes @ (self._width * z - along)


def _sweep(
    frame: _Frame, z: Floats, density: Floats, step: float, rng: np.random.Generator
) -> tuple[Floats, Floats, float]:
    """One Hamiltonian proposal per sample: the new z, its log-density, and the mean acceptance."""
    leaps = min(_MAX_LEAPS, int(np.ceil(_TRAJECTORY / step)))
    steps = min(step, _TRAJECTORY / leaps) * rng.uniform(0.7, 1.3, size=z.shape[-1])
    momentum = _noise(z.shape, rng)
    energy = 0.5 * (momentum**2).sum(axis=(0, 1)) - density
    with np.errstate(all="ignore"):  # a trajectory that diverges is rejected below
        end = z.copy()
        momentum += 0.5 * steps * frame.gradient(end)
        for left in reversed(range(leaps)):
            end += steps * momentum
            momentum += (steps if left else 0.5 * steps) * frame.gradient(end)
        end_density = frame.log_density(end)
        error = 0.5 * (momentum**2).sum(axis=(0, 1)) - end_density - energy
        chance = np.nan_to_num(np.exp(-np.maximum(error, 0)))
    accept = rng.random(len(chance)) < chance
    return np.where(accept, end, z), np.where(accept, end_density, density), float(chance.mean())


def _move(
    coefs: Floats, prior: Prior, labels: Labels, memory: float, rng: np.random.Generator
) -> tuple[Floats, bool]:
    """Move the samples until their correlation with where they began is under `memory`.

    Also says whether that was reached.
    """
    frame = _Frame(coefs, prior, labels)
    z, step = frame.start, frame.step
    density = first_density = frame.log_density(z)
    memory += 1 / np.sqrt(len(density))  # the noise in a correlation
    mixed = False
    for _ in range(_MAX_SWEEPS):
        z, density, acceptance = _sweep(frame, z, density, step, rng)
        step = min(1.0, step * np.exp(1.5 * (acceptance - _ACCEPTANCE)))
        # Positions can swing to the far side and keep their distance, so watch the density too.
        left = max(_correlation(frame.start, z), _correlation(first_density, density))
        if mixed := bool(left < memory):
            break
    return frame.coefficients(z, rng), mixed


def absorb(
    coefs: Floats, prior: Prior, old: Labels, new: Labels, rng: np.random.Generator
) -> tuple[Floats, bool]:
    """From equally weighted samples given `old`, make such samples given `new` as well.

    Also says whether the last move mixed.
    """
    rows, classes = np.r_[old.rows, new.rows], np.r_[old.classes, new.classes]
    power = 0.0
    while True:
        log_lik = log_likelihood(coefs, new)
        step = _safe_step(log_lik, 1 - power)
        coefs = np.take(coefs, _resample(step * log_lik, rng), axis=-1)
        # With many coefficients a safe step is tiny. At least doubling the power bounds the number
        # of stages, and leaves the moves to cover what the weights did not.
        covered = step == 1 - power
        power = 1.0 if covered else min(1.0, power + max(step, power))
        labels = Labels(rows, classes, np.r_[old.power, power * new.power])
        coefs, mixed = _move(coefs, prior, labels, 0.05 if covered else 0.4, rng)
        if power == 1:
            return (coefs, mixed) if covered else _move(coefs, prior, labels, 0.05, rng)
