"""What a row's latent moments say about its label."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmocu._kernels.gaussian.winners import chances
from fastmocu._scorers.gaussian import probit
from fastmocu._scorers.gaussian.process import Moments
from fastmocu._types import Floats, Ints

_CHUNK = 1 << 16  # rows times classes
STRONGEST = 8  # rivals from which a quantity of all of them is estimated


class Forecast(NamedTuple):
    """Of n rows. With more than two classes, class y's chance has about the gradient
    slope_y (e_y - probs) in the standardised means, as a softmax has exactly.
    """

    moments: Moments
    noisy_sd: Floats  # [n]: that of a latent value plus its noise
    probs: Floats  # [n, C]
    slopes: Floats  # [n, C]; not used with two classes

    @classmethod
    def of(cls, moments: Moments) -> "Forecast":
        s = np.sqrt(1 + moments.variance)
        z = moments.mean / s[:, None]
        if z.shape[1] == 1:
            return cls(moments, s, probit.cdf(z * [-1, 1]), z[:, :0])
        probs, own = chances(z)
        top = np.arange(len(z)), probs.argmax(axis=1)
        rest = probs.copy()
        rest[top] = 0
        rest, rest_of_top = 1 - rest, rest.sum(axis=1)  # 1 - probs, without cancellation
        rest[top] = rest_of_top
        return cls(moments, s, probs, own / np.maximum(rest, 1e-200))

    @property
    def known_share(self) -> Floats:
        """The most of a label's variance that knowing the latent values can explain."""
        return self.moments.variance / self.noisy_sd**2

    def sharpness(self) -> Floats:
        """[n]: how much faster the odds of the top two classes move than if they were alone.

        A crowd of classes puts the winning value in both their tails. Many-class quantities are
        estimated from two-class problems whose latent deviation is smaller by this factor.
        """
        order = leading(self.probs, 2)
        first, second = np.take_along_axis(self.probs, order, 1).T
        second = np.maximum(second, 1e-80)
        z = probit.quantile(second / (first + second))
        alone = probit.density(z) / (np.sqrt(2) * probit.cdf(z) * probit.cdf(-z))
        together = np.take_along_axis(self.slopes, order[:, 1:], 1)[:, 0] / second
        return np.clip(together / alone, 1, 4)

    def information(self) -> Floats:
        """[n]: BALD. With more than two classes, the share of the entropy is a pairwise one's."""
        from scipy.special import entr

        mean, variance = self.moments
        if mean.shape[1] == 1:
            return probit.information(mean[:, 0], variance)[0]
        strong = np.take_along_axis(self.probs, leading(self.probs, STRONGEST + 1), 1)
        mass, variance = strong[:, :1] + strong[:, 1:], (variance / self.sharpness() ** 2)[:, None]
        lead = probit.quantile(strong[:, 1:] / mass) * np.sqrt(1 + variance)
        learned, total = ((mass * part).sum(axis=1) for part in probit.information(lead, variance))
        return entr(self.probs).sum(axis=1) * learned / total


def slices(moments: Moments) -> list[slice]:
    """Chunks of these rows whose forecasts fit in the cache. There is at least one."""
    n, step = len(moments.variance), max(1, _CHUNK // max(4, moments.mean.shape[1]))
    return [slice(start, start + step) for start in range(0, max(n, 1), step)]


def for_each_row(function: Callable[[Forecast], Floats], moments: Moments) -> Floats:
    return np.concatenate([function(Forecast.of(moments.take(part))) for part in slices(moments)])


def leading(values: Floats, count: int) -> Ints:
    """[n, up to count]: the columns of each row's largest values, largest first."""
    if count >= values.shape[1] // 4:
        return np.argsort(-values, axis=1, kind="stable")[:, :count]
    rest, rows = values.copy(), np.arange(len(values))
    order = np.empty((len(values), count), np.int64)
    for place in range(count):
        order[:, place] = rest.argmax(axis=1)
        rest[rows, order[:, place]] = -np.inf
    return order
