"""Numbers: on its `ValueScale`, a label is one latent function plus normal noise."""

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
from fastmocu._gaussian.value_scale import ValueScale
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
class Numbers(Likelihood):
    """A row's *value* is the mean of its measurements. With a threshold, its class is its side."""

    threshold: float | None
    is_exact: bool  # if so, no label is an outlier, and the noise only keeps the algebra stable
    noise: float = 1.0
    scale: ValueScale = ValueScale()  # noqa: RUF009 (it is immutable)

    n_columns, n_latent, gain_cost, tells_value = 1, 1, 40, True

    def state(self) -> State:
        return {"latent_noise": self.noise, "scale": self.scale._asdict()}

    def as_saved(self, state: State) -> Self:
        scale = ValueScale(**{k: _checks.number(v, k) for k, v in state["scale"].items()})
        noise = _checks.number(state["latent_noise"], "latent_noise")
        if min(noise, scale.span, scale.spread) <= 0:
            raise ValueError("the noise and the scale must be positive")
        return replace(self, noise=noise, scale=scale)

    # The fit

    def surprises(self, moments: Moments, labels: Floats) -> Floats:
        """How many deviations each label lies above its forecast."""
        return (self.scale.latent(labels) - moments.mean[:, 0]) / self.noisy_sd(moments.variance)

    def derivatives(self, moments: Moments, labels: Floats) -> Pull:
        """Beyond `OUTLYING`, the chance of a label falls only as a power of its surprise."""
        z, s = self.surprises(moments, labels), self.noisy_sd(moments.variance)
        excess = 1.0 if self.is_exact else np.maximum(np.square(z / OUTLYING), 1)
        log_chance = -(z * z / excess + OUTLYING**2 * np.log(excess)) / 2
        return Pull((z / s / excess)[:, None], 1 / s**2 / excess, log_chance)

    def plain_sites(self, labels: Floats) -> Sites:
        """The sites of labels that are no outliers."""
        precision = np.full(len(labels), 1 / self.noise)
        return Sites(precision, (precision * self.scale.latent(labels))[:, None])

    # Predictions

    @property
    def _lift(self) -> float:
        """The noise raises the mean of a bent value as much as this rise in the latent one."""
        return self.scale.bend * self.scale.spread * self.noise / 2

    def expectation(self, latent: Floats) -> Floats:
        return self.scale.values(latent + self._lift)

    def _at_nodes(self, moments: Moments) -> Floats:
        sd = np.sqrt(moments.variance)[:, None]
        return self.scale.offsets(moments.mean + self._lift + sd * _NODES)

    def mean(self, moments: Moments) -> Floats:
        """[n]: of each row's value."""
        if not self.scale.bend:
            return self.scale.values(moments.mean[:, 0])
        return self.scale.low + np.einsum("nq,q->n", self._at_nodes(moments), _WEIGHTS)

    def variances(self, moments: Moments) -> Floats:
        """[n, K]: the parts of each value's variance. A label explains rho^2k of the k-th."""
        if not self.scale.bend:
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
        return self.scale.values(moments.mean + reach[:, None] * [-1, 1])

    def lead(self, moments: Moments) -> Floats:
        """[n]: how many deviations each latent mean lies above the threshold's."""
        level = self.scale.latent(np.array(self.threshold)) - self._lift
        return (moments.mean[:, 0] - level) / np.sqrt(moments.variance)

    def forecast(self, moments: Moments) -> Forecast:
        """Its `probs` are those of the value's side of the threshold, if there is one."""
        none = moments.mean[:, :0]
        probs = (
            none if self.threshold is None else probit.cdf(self.lead(moments)[:, None] * [-1, 1])
        )
        return Forecast(moments, self.noisy_sd(moments.variance), probs, none)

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
        return np.log1p(forecast.moments.variance / self.noise) / 2

    def entropy(self, forecast: Forecast) -> Floats:
        """[n]: of a measurement, in the user's units. The bend counts by its slope at the mean."""
        ends = self.scale.offsets(forecast.moments.mean + np.array([-1e-4, 1e-4]))
        sd = forecast.noisy_sd * np.maximum(np.diff(ends)[:, 0] / 2e-4, 1e-300)
        return np.log(sd) + math.log(2 * math.pi * math.e) / 2

    def candidate_columns(self, forecast: Forecast) -> CandidateColumns:
        """A number's correlation is all that matters about it."""
        return CandidateColumns(*np.empty((2, 0, len(forecast.noisy_sd))))
