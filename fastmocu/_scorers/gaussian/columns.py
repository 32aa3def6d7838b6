"""Candidates and targets as the kernels take them: the columns that each epilogue reads."""

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._kernels.gaussian.gains import ABSENT, Queries, Stakes
from fastmocu._scorers.gaussian import probit
from fastmocu._scorers.gaussian.decision import Decision
from fastmocu._scorers.gaussian.forecast import Forecast, leading
from fastmocu._scorers.gaussian.process import Moments
from fastmocu._types import Floats

_LEAST_LEAD = 1e-6

# Near rho = 1 the series falls only as k^-1.5 rho^k. At rho = 0.98 the terms left out sum to
# four times the last four, which therefore count five times. For smaller rho all are negligible.
_LAST_TERMS, _TAIL = 4, 5


def queries(forecast: Forecast) -> Queries:
    mean = forecast.moments.mean
    if mean.shape[1] == 1:
        response = probit.label_series(mean[:, 0] / forecast.noisy_sd)
        response[-_LAST_TERMS:] *= _TAIL
    else:
        response = np.ascontiguousarray(forecast.slopes.T)
    return Queries(np.ascontiguousarray(forecast.probs.T), response)


def target_sd(moments: Moments) -> Floats:
    """What a covariance is divided by on the target's side, to give the kernels' rho."""
    return np.sqrt(moments.variance + (moments.mean.shape[1] > 1))


def class_columns(forecast: Forecast, count: int, ceiling: Floats) -> Stakes:
    """The chances of the `count` likeliest classes, and of the outcome's. Extras are 1 / chance.

    Of two classes, that of the rarer alone.
    """
    probs, slopes, rows = forecast.probs, forecast.slopes, np.arange(len(ceiling))[:, None]
    if probs.shape[1] == 2:
        sign, rare = np.where(probs[:, 1] < 0.5, 1.0, -1.0), probs.min(axis=1, keepdims=True)
        series = probit.chance_series(forecast.moments.mean[:, 0], forecast.moments.variance)
        return _of_two([series * sign], rare, 1 / rare, ceiling)
    order = leading(probs, count)
    top, used = order[:, :1], order.shape[1]
    gradients, mean = np.zeros((len(probs), count, probs.shape[1])), np.ones((len(probs), count))
    mean[:, :used] = np.maximum(probs[rows, order], 1e-100)
    gradients[:, :used] = -mean[:, :used, None] * slopes[:, None]
    gradients[rows, np.arange(used), order] += slopes[rows, order]
    own = np.stack(
        [(1 - probs) * slopes, -probs * slopes[rows, top], probs, 1 / np.maximum(probs, 1e-100)], 1
    )
    own[rows, :2, order] = 0
    return Stakes(gradients, mean, 1 / mean, ceiling, own, top[:, 0].copy(), np.zeros(len(probs)))


def gap_columns(
    forecast: Forecast,
    decision: Decision,
    loss: Loss,
    ceiling: Floats,
    *,
    regret: bool,
    rivals: int,
    softmax: float | None = None,
) -> Stakes:
    """The regret if wanted, the gaps to so many rivals, and the gap to the outcome's best label.

    With `softmax`, extras are the softmax of that multiple of the utilities, the regret's being
    the prediction's own, and a last column pools the other rivals.
    """
    n, n_classes = decision.gap.shape
    rows, label = np.arange(n)[:, None], decision.label[:, None]
    odds = np.zeros((n, n_classes))
    if softmax is not None:
        odds = np.exp(-np.minimum(softmax * decision.gap, 200))
        odds /= odds.sum(axis=1, keepdims=True)
    listed = decision.rivals[:, :rivals]
    mean = np.c_[decision.regret, decision.gap[rows, listed]]
    extra, first = odds[rows, np.c_[label, listed]], 0 if regret else 1
    if n_classes == 2:
        series = _two_class_series(forecast, decision, loss, regret)
        return _of_two(series, mean[:, first:], extra[:, first:], ceiling)

    width, used = 1 + rivals + (softmax is not None), 1 + listed.shape[1]
    gradients = np.zeros((n, width, n_classes))
    mean = np.c_[mean, np.full((n, width - used), ABSENT)]
    extra = np.c_[extra, np.zeros((n, width - used))]
    utility = loss.utility.T  # [prediction, class]
    gradients[:, 0] = -2 * decision.risk[:, None] * _gradient(forecast, utility[decision.label])
    # The secant makes a gap close just when the latent means cross, however far that is.
    secant = _secants(forecast, decision)
    for q, rival in enumerate(listed.T, 1):
        edge = utility[decision.label] - utility[rival]
        gradients[:, q] = secant[rows, rival[:, None]] * _balanced(edge, forecast.probs)

    unlisted = np.ones((n, n_classes), bool)
    unlisted[rows, np.c_[label, listed]] = False
    if softmax is not None and n_classes > used:
        weights = np.where(unlisted, odds, 0)
        extra[:, -1] = weights.sum(axis=1)
        weights /= extra[:, -1:]
        mean[:, -1] = (weights * decision.gap).sum(axis=1)
        pooled = weights if loss.zero_one else np.einsum("nj,jc->nc", weights, utility)
        gradients[:, -1] = _gradient(forecast, utility[decision.label] - pooled)

    top, best = forecast.probs.argmax(axis=1), utility.argmax(axis=0)
    there = unlisted[:, best] & (np.arange(n_classes) != top[:, None])
    own = np.empty((n, 4, n_classes))
    own[:, 1] = secant[:, best] * there
    own[:, 0], own[:, 3] = -own[:, 1], odds[:, best] * there
    own[:, 2] = np.where(there, decision.gap[:, best], ABSENT)
    gradients, mean, extra = (part[:, first:].copy() for part in (gradients, mean, extra))
    return Stakes(gradients, mean, extra, ceiling, own, top, np.zeros(n))


def _gradient(forecast: Forecast, values: Floats) -> Floats:
    """[n, C]: that of sum(values * probs) in the standardised latent means."""
    values = values - np.take_along_axis(values, forecast.probs.argmax(axis=1)[:, None], 1)
    return (values - (values * forecast.probs).sum(axis=1, keepdims=True)) * forecast.slopes


def _secants(forecast: Forecast, decision: Decision) -> Floats:
    """[n, C]: gap / lead, which at a tie is the slope."""
    tied = np.take_along_axis(forecast.slopes, decision.label[:, None], 1)
    lead = decision.lead
    return np.where(lead > _LEAST_LEAD, decision.gap / np.maximum(lead, _LEAST_LEAD), tied)


def _balanced(edge: Floats, probs: Floats) -> Floats:
    """[n, C]: a total of 1 over the classes with a positive edge, and of -1 over the others."""
    stakes = edge * np.maximum(probs, 1e-100)
    up, down = np.maximum(stakes, 0), np.minimum(stakes, 0)
    totals = (np.abs(part.sum(axis=1, keepdims=True)) + 1e-300 for part in (up, down))
    return up / next(totals) + down / next(totals)


def _two_class_series(
    forecast: Forecast, decision: Decision, loss: Loss, regret: bool
) -> list[Floats]:
    """The Hermite coefficients of the regret, if wanted, and of the gap."""
    mean, variance = forecast.moments
    edge = loss.utility[:, 1] - loss.utility[:, 0]
    rise = (edge[1] - edge[0]) * (2 * decision.label - 1)  # of the gap, with the chance of class 1
    series = [rise * probit.chance_series(mean[:, 0], variance)]
    if regret:
        # In f or -f, whichever the gap rises with, the regret is |rise| (level - min(Phi, level)).
        sign = np.where(rise < 0, -1.0, 1.0)
        capped = probit.chance_series(sign * mean[:, 0], variance, decision.level[:, 0])
        capped[::2] *= sign  # the terms of odd degree
        series.insert(0, -np.abs(rise) * capped)
    return series


def _of_two(series: list[Floats], mean: Floats, extra: Floats, ceiling: Floats) -> Stakes:
    response = np.stack([columns.T for columns in series], axis=1)
    unused = np.empty((len(mean), 4, 0)), np.zeros(len(mean), np.int64), np.zeros(len(mean))
    return Stakes(response.copy(), mean.copy(), extra.copy(), ceiling, *unused)
