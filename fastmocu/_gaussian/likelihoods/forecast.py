"""From a row's latent moments to the chances of its classes, and on to the Bayes prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._gaussian.likelihoods import probit
from fastmocu._loss import Loss
from fastmocu._types import Floats, Ints

STRONGEST = 8  # rivals from which a quantity of all of them is estimated
_CHUNK = 1 << 16  # rows times classes
_TINY = 1e-200


class Moments(NamedTuple):
    """The normal distribution of the latent functions at n rows."""

    mean: Floats  # [n, latent functions]
    variance: Floats  # [n]

    def take(self, rows: slice | Ints) -> "Moments":
        return Moments(self.mean[rows], self.variance[rows])

    def chunks(self) -> list[slice]:
        """Slices of the rows whose forecasts fit in the cache. There is at least one."""
        step = max(1, _CHUNK // max(4, self.mean.shape[1]))
        return [slice(start, start + step) for start in range(0, max(len(self.mean), 1), step)]

    def in_chunks(self, function: Callable[["Moments"], Floats]) -> Floats:
        """A function of each row, worked out a chunk at a time."""
        return np.concatenate([function(self.take(part)) for part in self.chunks()])


class Forecast(NamedTuple):
    """What the latent moments of n rows say about their labels."""

    moments: Moments
    noisy_sd: Floats  # [n]: the deviation of a latent value plus its noise
    probs: Floats  # [n, C]
    slopes: Floats  # [n, C] for `ManyClasses`, which defines them, and otherwise [n, 0]

    @property
    def known_share(self) -> Floats:
        """The most of a label's variance that knowing the latent values can explain."""
        return self.moments.variance / self.noisy_sd**2


class Decision(NamedTuple):
    """The Bayes prediction of n targets, its rivals and its regret K, in units of the loss's scale.

    The prediction and one rival make a two-class problem, once the classes that favour each are
    merged. With two classes that is exact. With more, K is estimated from those problems.
    """

    label: Ints  # [n]
    gap: Floats  # [n, C]: the prediction's expected utility less the rival's
    rivals: Ints  # [n, R]: the strongest, by what they would gain if the label were known
    lead: Floats  # [n, C]: how far the standardised means must move to close a loss matrix's gap
    level: Floats  # [n, R]: the rival wins if the merged problem's latent value is under this
    risk: Floats  # [n]: the chance that the strongest rival wins, where its classes meet the others
    regret: Floats  # [n]

    @classmethod
    def of(cls, forecast: Forecast, loss: Loss, sharpness: Floats | float) -> "Decision":
        """Decide for each row. `sharpness` divides the two-class problems' latent deviation."""
        probs, variance = forecast.probs, forecast.moments.variance
        rows = np.arange(len(probs))
        utility = probs if loss.zero_one else np.einsum("nc,cj->nj", probs, loss.utility)
        label = utility.argmax(axis=1)
        gap = utility[rows, label, None] - utility
        gain, mass_for, mass_against = _merged(probs, label, loss)
        strength = gain.copy()
        strength[rows, label] = -1
        rivals = leading(strength, min(STRONGEST, loss.n_classes - 1))

        if loss.zero_one:
            levels, lead = np.zeros_like(gap), gap[:, :0]
        else:  # the rival wins when its classes' share of the two masses outweighs their stakes
            won, lost = gain / (mass_for + _TINY), (gain + gap) / (mass_against + _TINY)
            levels = probit.quantile(won / (won + lost + _TINY))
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
        return cls(label, gap, rivals, lead, level, risk, regret)

    @classmethod
    def of_regret(cls, regret: Floats) -> "Decision":
        """A decision that has only a regret, as a predicted number has no rival classes."""
        none: Any = np.empty((len(regret), 0))
        return cls(none, none, none, none, none, none, regret)

    def odds(self, softmax: float | None) -> Floats:
        """[n, C]: the softmax of that multiple of the utilities, or zeros for None."""
        if softmax is None:
            return np.zeros_like(self.gap)
        odds = np.exp(-np.minimum(softmax * self.gap, 200))
        return odds / odds.sum(axis=1, keepdims=True)

    def regret_and_gaps(self, rivals: int, odds: Floats) -> tuple[Floats, Floats]:
        """Return [K, the gaps to the first `rivals`], and the `odds` of [the prediction, those]."""
        rows, listed = np.arange(len(odds))[:, None], self.rivals[:, :rivals]
        return np.c_[self.regret, self.gap[rows, listed]], odds[rows, np.c_[self.label, listed]]


def leading(values: Floats, count: int) -> Ints:
    """[n, up to count]: the columns of each row's largest values, largest first."""
    if count >= values.shape[1] // 2:
        return np.argsort(-values, axis=1, kind="stable")[:, :count]
    rest, rows = values.copy(), np.arange(len(values))
    order = np.empty((len(values), count), np.int64)
    for place in range(count):
        order[:, place] = rest.argmax(axis=1)
        rest[rows, order[:, place]] = -np.inf
    return order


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
