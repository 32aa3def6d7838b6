"""Numbers: on its `ValueScale`, a label is one latent function plus normal noise.

At a floor or a ceiling it is that sum cut off there, as in Tobin's (1958) censored regression.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastmocu import _checks
from fastmocu._gaussian.kernels.gains import CandidateColumns
from fastmocu._gaussian.kernels.winners import Pull
from fastmocu._gaussian.likelihoods import probit
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast, Moments
from fastmocu._gaussian.value_scale import Limits, ValueScale
from fastmocu._loss import Loss
from fastmocu._storage import State
from fastmocu._types import Floats

OUTLYING = 5.0  # deviations from its forecast, beyond which a label counts less
DEGREES = 6  # of the Hermite series of a bent value

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_HERMITE = np.polynomial.hermite_e.hermevander(_NODES, DEGREES)[:, 1:] * _WEIGHTS[:, None]
_HERMITE /= np.sqrt([math.factorial(k) for k in range(1, DEGREES + 1)])


@dataclass
class NumberLikelihood(Likelihood):
    """A row's *value* is the mean of its measurements. With a threshold, its class is its side."""

    threshold: float | None
    is_exact: bool  # if so, no label is an outlier, and the noise only keeps the algebra stable
    noise: float = 1.0
    scale: ValueScale = ValueScale()  # noqa: RUF009 (it is immutable)
    limits: Limits = Limits()  # noqa: RUF009

    n_columns, n_latent, gain_cost, tells_value = 1, 1, 40, True

    def state(self) -> State:
        return {"latent_noise": self.noise, "scale": self.scale._asdict()}

    def as_saved(self, state: State) -> Self:
        scale = ValueScale(**{k: _checks.number(v, k) for k, v in state["scale"].items()})
        noise = _checks.number(state["latent_noise"], "latent_noise")
        if min(noise, scale.span, scale.spread) <= 0:
            raise ValueError("the noise and the scale must be positive")
        return replace(self, noise=noise, scale=scale)

    @property
    def is_linear(self) -> bool:
        """Whether a value is its latent value in other units, and so is normal too."""
        return not (self.scale.bend or self.limits.censors)

    @property
    def _cuts(self) -> list[tuple[int, float]]:
        """The side (-1 for the floor) and the latent value of each end that censors labels."""
        ends = zip((-1, 1), self.limits[:2], strict=True)
        if self.scale.bend or not self.limits.censors:
            return []
        return [
            (side, float(self.scale.latent(np.array(v)))) for side, v in ends if abs(v) < np.inf
        ]

    # The fit

    def censored(self, labels: Floats) -> Floats:
        """[n]: -1 for a label that is cut off at the floor, 1 at the ceiling, and otherwise 0."""
        sides = 1.0 * (labels >= self.limits.high) - (labels <= self.limits.low)
        return sides * bool(self._cuts)

    def surprises(self, moments: Moments, labels: Floats) -> Floats:
        """How many deviations each label lies above its forecast, which may be cut off too."""
        z = (self.scale.latent(labels) - moments.mean[:, 0]) / self.noisy_sd(moments.variance)
        return np.where(self.censored(labels) * z < 0, 0, z)

    def derivatives(self, moments: Moments, labels: Floats) -> Pull:
        """Beyond `OUTLYING`, the chance of a label falls only as a power of its surprise."""
        from scipy.special import erfcx, log_ndtr

        s, sides = self.noisy_sd(moments.variance), self.censored(labels)
        z = (self.scale.latent(labels) - moments.mean[:, 0]) / s
        far = np.where(sides, sides * z, abs(z)) * (not self.is_exact)
        excess = np.square(np.maximum(far / OUTLYING, 1))
        slope, curvature, log_chance = z.copy(), np.ones(len(z)), -z * z / excess / 2
        if len(cut := np.flatnonzero(sides)):
            short = np.maximum(sides[cut] * z[cut] / np.sqrt(excess[cut]), -20)
            hazard = np.sqrt(2 / np.pi) / erfcx(short / np.sqrt(2))
            slope[cut] = sides[cut] * hazard * np.sqrt(excess[cut])
            curvature[cut] = np.where(short < 1e3, hazard * (hazard - short), 1)
            log_chance[cut] = log_ndtr(-short)
        log_chance -= OUTLYING**2 * np.log(excess) / 2
        return Pull((slope / s / excess)[:, None], curvature / s**2 / excess, log_chance)

    def plain_sites(self, labels: Floats) -> Sites:
        """The sites of labels that are neither outliers nor censored."""
        precision = np.full(len(labels), 1 / self.noise)
        return Sites(precision, (precision * self.scale.latent(labels))[:, None])

    # Predictions

    @property
    def _lift(self) -> float:
        """The noise raises the mean of a bent value as much as this rise in the latent one."""
        return self.scale.bend * self.scale.spread * self.noise / 2

    def _cut_off(self, latent: Floats, sd: Floats | float) -> Floats:
        """The mean of each latent value plus normal noise of this deviation, after censoring."""
        beyond = [(side, side * (latent - cut) / sd) for side, cut in self._cuts]
        return latent - sum(
            side * sd * (z * probit.cdf(z) + probit.density(z)) for side, z in beyond
        )

    def _within(self, values: Floats) -> Floats:
        return np.clip(values, self.limits.low, self.limits.high)

    def _offsets(self, latent: Floats) -> Floats:
        return self.scale.offsets(self._cut_off(latent + self._lift, math.sqrt(self.noise)))

    def expectation(self, latent: Floats) -> Floats:
        return self._within(self.scale.low + self._offsets(latent))

    def _at_nodes(self, moments: Moments) -> Floats:
        return self._offsets(moments.mean + np.sqrt(moments.variance)[:, None] * _NODES)

    def mean(self, moments: Moments) -> Floats:
        """[n]: the posterior mean of each row's value."""
        if self.scale.bend:
            offsets = np.einsum("nq,q->n", self._at_nodes(moments), _WEIGHTS)
            return self._within(self.scale.low + offsets)
        latent = self._cut_off(moments.mean[:, 0], self.noisy_sd(moments.variance))
        return self._within(self.scale.values(latent))

    def variances(self, moments: Moments) -> Floats:
        """[n, K]: each value's variance in parts. A label of correlation rho explains rho^2k of
        the k-th part.
        """
        if self.is_linear:
            return self.scale.unit**2 * moments.variance[:, None]
        values = self._at_nodes(moments)
        values -= np.einsum("nq,q->n", values, _WEIGHTS)[:, None]
        parts = np.square(np.einsum("nq,qk->nk", values, _HERMITE))
        rest = np.einsum("nq,q->n", np.square(values), _WEIGHTS) - parts[:, :-1].sum(axis=1)
        parts[:, -1] = np.maximum(rest, 0)
        return parts

    def interval(self, moments: Moments, level: float) -> Floats:
        """[n, 2]: the ends of the central interval of a new measurement."""
        reach = -probit.quantile(np.array((1 - level) / 2)) * self.noisy_sd(moments.variance)
        return self._within(self.scale.values(moments.mean + reach[:, None] * [-1, 1]))

    def lead(self, moments: Moments) -> Floats:
        """[n]: how many deviations each latent mean lies above the threshold's."""
        low, high, level = self.scale.latent(np.array(self.limits[:3]))
        mean = moments.mean[:, 0] + self._lift
        if not low < level < high:  # no row is predicted to pass a floor or a ceiling
            mean = np.clip(mean, low, high)
        return (mean - level) / np.sqrt(np.maximum(moments.variance, 1e-200))

    def telling_sd(self, moments: Moments) -> Floats:
        """[n]: the deviation of a plain measurement that tells as much as each row's label.

        It is larger than `noisy_sd` where the label is likely to be censored.
        """
        sd, told = self.noisy_sd(moments.variance), np.ones(len(moments.variance))
        for side, cut in self._cuts:  # what is lost is the variance that stays beyond the cut
            z = np.clip(side * (moments.mean[:, 0] - cut) / sd, -6, 6)
            chance, density = probit.cdf(z), probit.density(z)
            told -= chance - z * density - density**2 / chance
        return sd / np.sqrt(np.maximum(told, 1e-6))

    def forecast(self, moments: Moments) -> Forecast:
        """Its `probs` are those of the value's side of the threshold, if there is one."""
        none = moments.mean[:, :0]
        probs = (
            none if self.threshold is None else probit.cdf(self.lead(moments)[:, None] * [-1, 1])
        )
        return Forecast(moments, self.telling_sd(moments), probs, none)

    def doubt(self, moments: Moments) -> Floats:
        if self.threshold is None:
            return self.variances(moments).sum(axis=1) / self.scale.span**2
        return self.forecast(moments).probs.min(axis=1)

    def decision(self, forecast: Forecast, loss: Loss) -> Decision:
        """Only its regret is filled in: the value's variance, or the risk of the wrong side."""
        if self.threshold is None:
            return Decision.of_regret(self.variances(forecast.moments).sum(axis=1))
        return Decision.of_regret(loss.least_regret(forecast.probs))

    def information(self, forecast: Forecast) -> Floats:
        told = np.square(self.noisy_sd(forecast.moments.variance) / forecast.noisy_sd)
        return told * np.log1p(forecast.moments.variance / self.noise) / 2

    def entropy(self, forecast: Forecast) -> Floats:
        """[n]: a measurement's entropy in the user's units, roughly if it is bent or censored."""
        ends = self.scale.offsets(forecast.moments.mean + np.array([-1e-4, 1e-4]))
        sd = self.noisy_sd(forecast.moments.variance) ** 2 / forecast.noisy_sd
        sd *= np.maximum(np.diff(ends)[:, 0] / 2e-4, 1e-300)
        return np.log(sd) + math.log(2 * math.pi * math.e) / 2

    def candidate_columns(self, forecast: Forecast) -> CandidateColumns:
        """No columns: a measurement's gain depends only on its correlation with the target."""
        return CandidateColumns(*np.empty((2, 0, len(forecast.noisy_sd))))
