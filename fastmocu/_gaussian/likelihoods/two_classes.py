"""Two classes: there is one latent function f, and label 1 has the chance Phi(f).

The columns are Hermite series in the standardised f, so the look-ahead is exact.
"""

from dataclasses import dataclass

import numpy as np

from fastmocu._gaussian.kernels.gains import CandidateColumns, TargetColumns
from fastmocu._gaussian.kernels.winners import Pull
from fastmocu._gaussian.likelihoods import probit
from fastmocu._gaussian.likelihoods.classes import ClassLikelihood, Gaps
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast, Moments
from fastmocu._loss import Loss
from fastmocu._types import Floats, Ints

_STEEP = 1e8


class TwoClasses(ClassLikelihood):
    n_columns, n_latent, gain_cost = 2, 1, 120

    def pull(self, z: Floats, labels: Ints) -> Pull:
        from scipy.special import log_ndtr

        sign = 2.0 * labels - 1
        lead = sign * z[:, 0]
        log_chance = log_ndtr(lead)
        ratio = np.exp(np.maximum(-lead * lead / 2 - log_chance, -200)) / np.sqrt(2 * np.pi)
        return Pull((sign * ratio)[:, None], ratio * (lead + ratio), log_chance)

    def expectation(self, latent: Floats) -> Floats:
        return probit.cdf(latent * [-1, 1])

    def forecast(self, moments: Moments) -> Forecast:
        s = self.noisy_sd(moments.variance)
        z = moments.mean / s[:, None]
        return Forecast(moments, s, self.expectation(z), z[:, :0])

    def information(self, forecast: Forecast) -> Floats:
        mean, variance = forecast.moments
        return probit.information(mean[:, 0], variance)[0]

    def candidate_columns(self, forecast: Forecast) -> CandidateColumns:
        z = np.clip(forecast.moments.mean[:, 0] / forecast.noisy_sd, -probit.FAR, probit.FAR)
        return CandidateColumns(
            np.ascontiguousarray(forecast.probs.T), np.array([z, probit.density(z)])
        )

    def class_columns(self, forecast: Forecast) -> TargetColumns:
        """One column, the rarer class's probability, since the other's follows from it."""
        probs, (mean, variance) = forecast.probs, forecast.moments
        sign, rare = np.where(probs[:, 1] < 0.5, 1.0, -1.0), probs.min(axis=1, keepdims=True)
        return _columns([probit.chance_series(mean[:, 0], variance) * sign], rare, 1 / rare)

    def gap_columns(
        self, forecast: Forecast, decision: Decision, loss: Loss, wanted: Gaps
    ) -> TargetColumns:
        mean, variance = forecast.moments
        edge = loss.utility[:, 1] - loss.utility[:, 0]
        rise = (edge[1] - edge[0]) * (2 * decision.label - 1)  # of the gap, with class 1's chance
        series = [rise * probit.chance_series(mean[:, 0], variance)]
        if wanted.regret:
            # In f or -f, whichever the gap rises with, K is |rise| (level - min(Phi, level)).
            sign = np.where(rise < 0, -1.0, 1.0)
            capped = probit.chance_series(sign * mean[:, 0], variance, decision.level[:, 0])
            capped[::2] *= sign  # the terms of odd degree
            series.insert(0, -np.abs(rise) * capped)
        means, extras = decision.regret_and_gaps(1, decision.odds(wanted.softmax))
        return _columns(series, means[:, -len(series) :], extras[:, -len(series) :])


@dataclass
class Threshold(TwoClasses):
    """Labels are as with two classes, but a target's class is whether f is above `level`."""

    level: float
    predicts_labels = False

    def target_forecast(self, moments: Moments) -> Forecast:
        """The chance that f is above `level`, as the label of f scaled up until noise is nil."""
        lead = (moments.mean - self.level) / np.sqrt(moments.variance)[:, None]
        return self.forecast(Moments(_STEEP * lead, np.full(len(lead), _STEEP**2)))


def _columns(series: list[Floats], mean: Floats, extra: Floats) -> TargetColumns:
    response = np.stack([coefficients.T for coefficients in series], axis=1)
    no_own_column = np.empty((len(mean), 4, 0)), np.zeros((len(mean), 1), np.int64)
    return TargetColumns(response.copy(), mean.copy(), extra.copy(), *no_own_column)
