"""Each target's Bayes prediction, its rivals, and its regret K.

The prediction and one rival make a two-class problem, once the classes that favour each are
merged. With two classes that is exact. With more, K is estimated from those problems.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._scorers.gaussian import probit
from fastmocu._scorers.gaussian.forecast import STRONGEST, Forecast, leading
from fastmocu._types import Floats, Ints

_TINY = 1e-200


class Decision(NamedTuple):
    """Of n targets, in units of the loss's scale. The second axis is the rival prediction."""

    label: Ints  # [n]
    gap: Floats  # [n, C]: the prediction's expected utility less the rival's
    rivals: Ints  # [n, R]: the strongest, by what they would gain if the label were known
    lead: Floats  # [n, C]: how far the standardised latent means must move to close the gap
    level: Floats  # [n, R]: the rival wins if the merged problem's latent value is under this
    risk: Floats  # [n]: the chance that the strongest rival wins, where its classes meet the others
    regret: Floats  # [n]

    @classmethod
    def of(cls, forecast: Forecast, loss: Loss) -> "Decision":
        probs, (mean, variance) = forecast.probs, forecast.moments
        rows, two = np.arange(len(probs)), loss.n_classes == 2
        utility = probs if loss.zero_one else np.einsum("nc,cj->nj", probs, loss.utility)
        label = utility.argmax(axis=1)
        gap = utility[rows, label, None] - utility
        gain, mass_for, mass_against = _merged(probs, label, loss)
        strength = gain.copy()
        strength[rows, label] = -1
        rivals = leading(strength, min(STRONGEST, loss.n_classes - 1))
        sharpness = 1.0 if two else forecast.sharpness()[:, None]

        if loss.zero_one:
            levels = np.zeros_like(gap)
        else:  # the rival wins when its classes' share of the two masses outweighs their stakes
            won, lost = gain / (mass_for + _TINY), (gain + gap) / (mass_against + _TINY)
            levels = probit.quantile(won / (won + lost + _TINY))
        if loss.zero_one and not two:
            lead = (mean[rows, label, None] - mean) / forecast.noisy_sd[:, None]
        else:
            odds = -probit.quantile(mass_for / (mass_for + mass_against + _TINY))
            lead = np.sqrt(2) * (odds - levels) / sharpness

        gain, mass_for, mass_against, level, gaps = (
            np.take_along_axis(a, rivals, 1) for a in (gain, mass_for, mass_against, levels, gap)
        )
        mass, variance = mass_for + mass_against + _TINY, variance[:, None] / sharpness**2
        s = np.sqrt(1 + variance)
        latent = -probit.quantile(mass_for / mass) * s
        # The rival gains stake * mass * max(0, Phi(level) - Phi(latent value)).
        stake = gain / (mass_for + _TINY) + (gain + gaps) / (mass_against + _TINY)
        regrets = np.minimum(stake * mass * probit.shortfall(latent, variance, level), gain)
        # Rivals that win on the same class must not count twice, so use their share of `most`.
        most = _most(probs, label, utility, loss)
        regret = most * regrets.sum(axis=1) / (gain.sum(axis=1) + _TINY)
        risk = probit.cdf((level * s - latent / s) / np.sqrt(variance))[:, 0]
        return cls(label, gap, rivals, np.maximum(lead, 0), level, risk, regret)


def _most(probs: Floats, label: Ints, utility: Floats, loss: Loss) -> Floats:
    """[n]: the regret if the label itself could be known."""
    if loss.zero_one:
        return np.where(np.arange(loss.n_classes) == label[:, None], 0, probs).sum(axis=1)
    return -utility[np.arange(len(probs)), label]


def _merged(probs: Floats, label: Ints, loss: Loss) -> tuple[Floats, Floats, Floats]:
    """For each rival [n, C]: its mean gain on the classes that favour it, their chance, and the
    chance of the classes that favour the prediction.
    """
    if loss.zero_one:
        own = np.take_along_axis(probs, label[:, None], 1)
        return probs, probs, np.broadcast_to(own, probs.shape)
    out = np.empty((3, *probs.shape))
    for h in np.unique(label):
        edge, rows = loss.utility - loss.utility[:, [h]], label == h
        parts = np.array([np.maximum(edge, 0), edge > 0, edge < 0])
        out[:, rows] = np.einsum("nc,kcj->knj", probs[rows], parts)
    return out[0], out[1], out[2]
