"""Posterior samples for logistic and softmax regression: temper, resample and move.

New labels enter with their likelihood raised to a power that climbs from 0 to 1 (Chopin, 2002;
Del Moral, Doucet and Jasra, 2006). At each stage the samples are reweighted, resampled, and spread
out again by Hamiltonian Monte Carlo (Neal, 2011). The posterior is log-concave, so the moves have
no other mode to miss.
"""

import numpy as np

from fastmocu._progress import SILENT, Progress
from fastmocu._types import Floats, Ints
from fastmocu.models._inference.hmc import move
from fastmocu.models._inference.logit import Observations, Prior, log_likelihood

MIN_ESS = 0.5  # share of the samples that must still count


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


def stratified(weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling: each sample has within one of its expected number of copies."""
    points = (rng.random() + np.arange(size)) / size
    return np.minimum(np.searchsorted(np.cumsum(weights), points), len(weights) - 1)


def absorb(
    coefs: Floats,
    prior: Prior,
    old: Observations,
    new: Observations,
    rng: np.random.Generator,
    progress: Progress = SILENT,
) -> tuple[Floats, bool]:
    """From equally weighted samples given `old`, make such samples given `new` as well.

    Also says whether the last move mixed.
    """
    rows, classes = np.r_[old.rows, new.rows], np.r_[old.classes, new.classes]
    power = 0.0
    while True:
        log_lik = log_likelihood(coefs, new)
        step = _safe_step(log_lik, 1 - power)
        coefs = np.take(coefs, stratified(_weights(step * log_lik), len(log_lik), rng), axis=-1)
        # With many coefficients a safe step is tiny. At least doubling the power bounds the number
        # of stages, and leaves the moves to cover what the weights did not.
        covered, before = step == 1 - power, power
        power = 1.0 if covered else min(1.0, power + max(step, power))
        if not before:
            progress.start("fitting", 2 - np.log2(power))
        observed = Observations(rows, classes, np.r_[old.power, power * new.power])
        coefs, mixed = move(coefs, prior, observed, 0.05 if covered else 0.4, rng, progress)
        progress.advance(np.log2(power / before) if before else 1)
        if power == 1:
            return (coefs, mixed) if covered else move(coefs, prior, observed, 0.05, rng, progress)
