"""Each look-ahead criterion on a Gaussian posterior of numbers: a curve in rho for each target."""

from functools import lru_cache, partial

import numpy as np

from fastmocu._gaussian.kernels import curves
from fastmocu._gaussian.kernels.gains import TargetWeights
from fastmocu._gaussian.likelihoods import probit
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast
from fastmocu._gaussian.likelihoods.numbers import DEGREES, NumberLikelihood
from fastmocu._gaussian.scoring.rules import Rule
from fastmocu._loss import Loss
from fastmocu._types import Floats
from fastmocu.criteria import LookAhead

# A curve is the polynomial through its values at Chebyshev's nodes. rho is the sine of an angle.
_NODES = np.cos((np.arange(curves.TERMS) + 0.5) * np.pi / curves.TERMS)
_ANGLES = 2 * np.arctan((_NODES + 1) / 2)
_SINES, _COSINES = np.sin(_ANGLES), np.cos(_ANGLES)
_FROM_GAINS = np.linalg.inv(np.vander(_NODES)).T / _SINES[:, None]  # [node, coefficient]
_EVEN_POWERS = _SINES ** (2 * np.arange(1, DEGREES + 1)[:, None]) @ _FROM_GAINS

_LEADS = np.linspace(-6, 6, 481)  # further out, a curve keeps its shape and only shrinks
_STEPS = np.linspace(-10, 10, 201)


def _gains(
    shape: int, floor: float, _: object, coefficients: Floats, weights: TargetWeights, rho: Floats
) -> Floats:
    shape = curves.SQUARE if shape == curves.POLYNOMIAL and coefficients.shape[1] == 1 else shape
    return curves.curve_gains(shape, floor, coefficients, weights, rho)


def _variance(likelihood: NumberLikelihood, forecast: Forecast, decision: Decision) -> Floats:
    return decision.regret


def _variance_curves(
    likelihood: NumberLikelihood, forecast: Forecast, decision: Decision, _: Loss
) -> Floats:
    if likelihood.is_linear:
        return decision.regret[:, None].copy()
    return np.einsum("tk,kc->tc", likelihood.variances(forecast.moments), _EVEN_POWERS)


def _known_share(likelihood: NumberLikelihood, forecast: Forecast, *_: object) -> Floats:
    return np.minimum(forecast.known_share, 1 - 1e-12)[:, None]


def _information(likelihood: NumberLikelihood, forecast: Forecast, decision: Decision) -> Floats:
    return -np.log1p(-_known_share(likelihood, forecast)[:, 0]) / 2


SQUARED_ERROR = Rule(partial(_gains, curves.POLYNOMIAL, 0.0), _variance, _variance_curves)
INFORMATION = Rule(partial(_gains, curves.INFORMATION, 0.0), _information, _known_share)


@lru_cache(maxsize=16)
def of_side(criterion: LookAhead, loss: Loss) -> Rule:
    """The rule for a value's side of the threshold. Its gain is tabulated against the lead."""
    ends = criterion._uncertainty(np.eye(2), np.zeros(2), loss)

    def uncertainty(lead: Floats) -> Floats:
        """The criterion's uncertainty at these leads, less a line that makes it 0 at both ends."""
        probs = probit.cdf(lead[..., None] * [-1, 1])
        return criterion._uncertainty(probs, loss.least_regret(probs), loss) - probs @ ends

    # The lead after a label is normal. It is integrated where the uncertainty has not vanished.
    z, now = _LEADS[:, None], uncertainty(_LEADS)
    after = [
        (uncertainty(z * cos + _STEPS * sin) * probit.density(_STEPS * cos - z * sin)).sum(axis=1)
        for sin, cos in zip(_SINES, _COSINES, strict=True)
    ]
    gains = now[:, None] - np.transpose(after) * _COSINES * (_STEPS[1] - _STEPS[0])
    gains /= probit.cdf(-abs(z))
    ceilings = np.maximum(abs(gains).max(axis=1), now / probit.cdf(-abs(_LEADS)))[:, None]
    floor = -1.0 if (gains < -0.01 * ceilings).any() else 0.0
    return Rule(
        partial(_gains, curves.POLYNOMIAL, floor),
        partial(_side_ceiling, ceilings),
        partial(_looked_up, gains @ _FROM_GAINS),
    )


def _looked_up(
    table: Floats, likelihood: NumberLikelihood, forecast: Forecast, *_: object
) -> Floats:
    """The table's rows at the targets' leads, times the chance of the less likely side."""
    place = np.interp(likelihood.lead(forecast.moments), _LEADS, np.arange(len(_LEADS)))
    below = np.minimum(place.astype(np.int64), len(_LEADS) - 2)
    between = table[below] + (place - below)[:, None] * (table[below + 1] - table[below])
    return between * forecast.probs.min(axis=1, keepdims=True)


def _side_ceiling(
    table: Floats, likelihood: NumberLikelihood, forecast: Forecast, decision: Decision
) -> Floats:
    return _looked_up(table, likelihood, forecast)[:, 0]
