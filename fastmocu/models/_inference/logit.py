"""The prior and the likelihood of logistic and softmax regression.

Coefficients are [K, D, S] with the samples last. K is 1 for two classes, where the logit is that
of class 1, and C otherwise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmocu._types import Floats, Ints

_BLOCK = 1 << 16  # logits held at a time


class CoefficientPrior(NamedTuple):
    """An independent normal prior on each coefficient."""

    mean: Floats  # [K, D]
    scale: float

    def draw(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return self.mean[..., None] + self.scale * noise((*self.mean.shape, n_samples), rng)


class Observations(NamedTuple):
    """Labelled rows, each with the power to which its likelihood is raised."""

    rows: Floats  # [n, D]
    classes: Ints  # [n]
    power: Floats  # [n]


def noise(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Standard normal values, less the shift common to all classes that a softmax ignores."""
    draws = rng.standard_normal(shape)
    return draws if len(draws) == 1 else draws - draws.mean(axis=0)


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


def _logit_blocks(coefs: Floats, observed: Observations) -> Iterator[tuple[Observations, Floats]]:
    step = max(16, _BLOCK // coefs[:, 0].size)
    for start in range(0, len(observed.rows), step):
        block = Observations(*(column[start : start + step] for column in observed))  # type: ignore[arg-type]
        yield block, block.rows @ coefs


def log_likelihood(coefs: Floats, observed: Observations) -> Floats:
    """Each sample's log-probability [S] of the labels. It is finite however wrong the sample."""
    total = np.zeros(coefs.shape[-1])
    with np.errstate(under="ignore"):
        for block, logits in _logit_blocks(coefs, observed):
            if len(logits) == 1:
                against = logits[0] * (1 - 2 * block.classes)[:, None]
                surprise = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
            else:
                logits -= logits.max(axis=0)
                told = logits[block.classes, np.arange(len(block.classes))]
                surprise = np.log(np.exp(logits).sum(axis=0)) - told
            total -= block.power @ surprise
    return total


def gradient(coefs: Floats, observed: Observations) -> Floats:
    """The gradient [K, D, S] of `log_likelihood`."""
    total = np.zeros_like(coefs)
    for block, logits in _logit_blocks(coefs, observed):
        excess = link(logits)
        if len(excess) == 1:
            excess -= block.classes[:, None]
        else:
            excess[block.classes, np.arange(len(block.classes))] -= 1
        total -= (block.rows.T * block.power) @ excess
    return total


def curvature(coefs: Floats, observed: Observations) -> Floats:
    """Each label's second derivative [n] in a free logit, averaged over logits and samples."""
    free = max(1, len(coefs) - 1)
    blocks = (link(logits) for _, logits in _logit_blocks(coefs, observed))
    variance = np.concatenate([(p * (1 - p)).sum(axis=0).mean(axis=1) for p in blocks])
    return observed.power * variance / free
