"""Three classes or more: each has a latent function, and the label is the largest after noise.

Class y's chance has about the gradient slope_y (e_y - probs) in the standardised means, as a
softmax has exactly. The columns are such gradients, so the look-ahead is of first order.
"""

import numpy as np

from fastmocu._gaussian.kernels import winners
from fastmocu._gaussian.kernels.gains import ABSENT, CandidateColumns, TargetColumns
from fastmocu._gaussian.likelihoods import probit
from fastmocu._gaussian.likelihoods.classes import ClassLikelihood, Gaps
from fastmocu._gaussian.likelihoods.forecast import STRONGEST, Decision, Forecast, Moments, leading
from fastmocu._loss import Loss
from fastmocu._types import Floats, Ints

FOLLOWED = 4  # classes of a target that have a column of their own, besides the outcome's
_LEAST_LEAD = 1e-6


class ManyClasses(ClassLikelihood):
    momentum = 0.7  # a site also holds the classes that its label says nothing of, and they creep
    prior_spread = 0.25  # the marginal likelihood is approximate, and overstates every variance
    nearby = 2.0

    def __init__(self, n_classes: int) -> None:
        self.n_columns, self.n_latent, self.gain_cost = n_classes, n_classes, 25 * n_classes

    def pull(self, z: Floats, labels: Ints) -> winners.Pull:
        return winners.pull(z, labels)

    def directions(self, cavity: Moments, labels: Ints) -> Floats:
        """A label tells about one direction among the classes: its own against those it beat."""
        z = cavity.mean / self.noisy_sd(cavity.variance)[:, None]
        direction = self.pull(z, self.codes(labels)).gradient
        direction /= np.maximum(direction.max(axis=1, keepdims=True), 1e-300)  # it can be tiny
        direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-300)
        return direction

    def expectation(self, latent: Floats) -> Floats:
        return winners.chances(latent)[0]

    def forecast(self, moments: Moments) -> Forecast:
        s = self.noisy_sd(moments.variance)
        probs, derivatives = winners.chances(moments.mean / s[:, None])
        top = np.arange(len(s)), probs.argmax(axis=1)
        rest = probs.copy()
        rest[top] = 0
        rest, rest_of_top = 1 - rest, rest.sum(axis=1)  # 1 - probs, without cancellation
        rest[top] = rest_of_top
        return Forecast(moments, s, probs, derivatives / np.maximum(rest, 1e-200))

    def decision(self, forecast: Forecast, loss: Loss) -> Decision:
        return Decision.of(forecast, loss, _sharpness(forecast))

    def information(self, forecast: Forecast) -> Floats:
        """The entropy, times the share of it that the strongest two-class problems would teach."""
        from scipy.special import entr

        probs, variance = forecast.probs, forecast.moments.variance[:, None]
        strong = np.take_along_axis(probs, leading(probs, STRONGEST + 1), 1)
        mass, variance = strong[:, :1] + strong[:, 1:], variance / _sharpness(forecast) ** 2
        lead = probit.quantile(strong[:, 1:] / mass) * np.sqrt(1 + variance)
        learned, total = ((mass * part).sum(axis=1) for part in probit.information(lead, variance))
        return entr(probs).sum(axis=1) * learned / total

    def target_sd(self, variance: Floats) -> Floats:
        return self.noisy_sd(variance)

    def candidate_columns(self, forecast: Forecast) -> CandidateColumns:
        return CandidateColumns(forecast.probs.T.copy(), forecast.slopes.T.copy())

    def class_columns(self, forecast: Forecast) -> TargetColumns:
        """The targets' class probabilities as kernel columns, with reciprocals as extras."""
        probs, slopes, n = forecast.probs, forecast.slopes, len(forecast.probs)
        order, rows = leading(probs, FOLLOWED), np.arange(n)[:, None]
        top, used = order[:, :1], order.shape[1]
        gradients, mean = np.zeros((n, FOLLOWED, self.n_columns)), np.ones((n, FOLLOWED))
        mean[:, :used] = np.maximum(probs[rows, order], 1e-100)
        gradients[:, :used] = -mean[:, :used, None] * slopes[:, None]
        gradients[rows, np.arange(used), order] += slopes[rows, order]
        inverse = 1 / np.maximum(probs, 1e-100)
        own = np.stack([(1 - probs) * slopes, -probs * slopes[rows, top], probs, inverse], 1)
        own[rows, :2, order] = 0
        return TargetColumns(gradients, mean, 1 / mean, own, top[:, 0].copy())

    def gap_columns(
        self, forecast: Forecast, decision: Decision, loss: Loss, wanted: Gaps
    ) -> TargetColumns:
        """The targets' regrets and gaps, with their gradients in the standardised latent means.

        Each outcome also has its own column: the gap to the prediction that suits it best.
        """
        (n, n_classes), pooled = decision.gap.shape, wanted.softmax is not None
        rows, listed = np.arange(n)[:, None], decision.rivals[:, : wanted.rivals]
        width, used = 1 + wanted.rivals + pooled, 1 + listed.shape[1]
        gradients, odds = np.zeros((n, width, n_classes)), decision.odds(wanted.softmax)
        mean, extra = np.full((n, width), ABSENT), np.zeros((n, width))
        mean[:, :used], extra[:, :used] = decision.regret_and_gaps(wanted.rivals, odds)
        utility = loss.utility.T  # [prediction, class]
        predicted = utility[decision.label]
        gradients[:, 0] = -2 * decision.risk[:, None] * _gradient(forecast, predicted)
        # The secant makes a gap close just when the latent means cross, however far that is.
        secant = _secants(forecast, decision, loss)
        for q, rival in enumerate(listed.T, 1):
            balanced = _balanced(predicted - utility[rival], forecast.probs)
            gradients[:, q] = secant[rows, rival[:, None]] * balanced

        unlisted = np.ones((n, n_classes), bool)
        unlisted[rows, np.c_[decision.label, listed]] = False
        if pooled and n_classes > used:
            weights = np.where(unlisted, odds, 0)
            extra[:, -1] = weights.sum(axis=1)
            weights /= extra[:, -1:]
            mean[:, -1] = (weights * decision.gap).sum(axis=1)
            mixed = weights if loss.zero_one else np.einsum("nj,jc->nc", weights, utility)
            gradients[:, -1] = _gradient(forecast, predicted - mixed)

        top, best = forecast.probs.argmax(axis=1), utility.argmax(axis=0)
        there = unlisted[:, best] & (np.arange(n_classes) != top[:, None])
        own = np.empty((n, 4, n_classes))
        own[:, 1] = secant[:, best] * there
        own[:, 0], own[:, 3] = -own[:, 1], odds[:, best] * there
        own[:, 2] = np.where(there, decision.gap[:, best], ABSENT)
        first = 0 if wanted.regret else 1
        gradients, mean, extra = (part[:, first:].copy() for part in (gradients, mean, extra))
        return TargetColumns(gradients, mean, extra, own, top)


def _sharpness(forecast: Forecast) -> Floats:
    """[n, 1]: how much faster the odds of the top two classes move than if they were alone.

    A crowd of classes puts the winning value in both their tails. Many-class quantities are
    estimated from two-class problems whose latent deviation is smaller by this factor.
    """
    order = leading(forecast.probs, 2)
    first, second = np.take_along_axis(forecast.probs, order, 1).T
    second = np.maximum(second, 1e-80)
    z = probit.quantile(second / (first + second))
    alone = probit.density(z) / (np.sqrt(2) * probit.cdf(z) * probit.cdf(-z))
    together = np.take_along_axis(forecast.slopes, order[:, 1:], 1)[:, 0] / second
    return np.clip(together / alone, 1, 4)[:, None]


def _gradient(forecast: Forecast, values: Floats) -> Floats:
    """[n, C]: the gradient of sum(values * probs) in the standardised latent means."""
    values = values - np.take_along_axis(values, forecast.probs.argmax(axis=1)[:, None], 1)
    return (values - (values * forecast.probs).sum(axis=1, keepdims=True)) * forecast.slopes


def _secants(forecast: Forecast, decision: Decision, loss: Loss) -> Floats:
    """[n, C]: each gap's mean slope, up to where the means close it. A tie gets its tangent."""
    label, mean, lead = decision.label[:, None], forecast.moments.mean, decision.lead
    if loss.zero_one:
        lead = (np.take_along_axis(mean, label, 1) - mean) / forecast.noisy_sd[:, None]
    tied = np.take_along_axis(forecast.slopes, label, 1)
    return np.where(lead > _LEAST_LEAD, decision.gap / np.maximum(lead, _LEAST_LEAD), tied)


def _balanced(edge: Floats, probs: Floats) -> Floats:
    """[n, C]: edge times probs, scaled so that the positives sum to 1 and the others to -1."""
    weighted = edge * np.maximum(probs, 1e-100)
    up, down = np.maximum(weighted, 0), np.minimum(weighted, 0)
    totals = (np.abs(part.sum(axis=1, keepdims=True)) + 1e-300 for part in (up, down))
    return up / next(totals) + down / next(totals)
