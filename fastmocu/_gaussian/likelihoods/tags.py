"""Tags: each has a latent function, and a row has the tag if that is positive after noise.

So each tag is a problem of two classes, and a gain is the sum of theirs. A label is a row of
*marks*: 1 for a tag that it has and -1 for the others, or nearer to 0 as votes leave doubt.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmocu._gaussian.kernels.gains import CandidateColumns
from fastmocu._gaussian.kernels.winners import Pull
from fastmocu._gaussian.likelihoods import probit
from fastmocu._gaussian.likelihoods.classes import ClassLikelihood
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast, Moments, leading
from fastmocu._gaussian.likelihoods.two_classes import TwoClasses
from fastmocu._loss import Loss
from fastmocu._types import Floats, Ints

FOLLOWED = 4  # of a target's tags, the most doubtful. They stand for the rest, in proportion
# The chance that a tag is given wrongly, over that of its being missed. Were it larger, the first
# labels of a rare tag would be taken for slips.
_ADDED = 0.02
ONE_TAG = TwoClasses()


class TagDecision(NamedTuple):
    """The Bayes predictions of n targets' followed tags."""

    tags: Ints  # [n, F]
    stretch: Floats  # [n]: by which a sum over those stands for that over all tags
    each: Decision  # its arrays start with [n, F]
    regret: Floats  # [n]: of all tags


class Tags(ClassLikelihood):
    prior_spread = 0.5
    graph_scale = 0.3  # rows of one cluster differ more often in a tag than in their class
    learns_boldness = False  # modest means lie near even odds, and so would make rare tags common
    slips = 0.1  # or tags that the features do not show would all be taken for slips

    def __init__(self, n_tags: int) -> None:
        self.n_columns = self.n_latent = n_tags
        self.gain_cost = ONE_TAG.gain_cost * min(n_tags, FOLLOWED)

    # The fit

    def pull(self, z: Floats, labels: Any) -> Pull:
        return self.trusting().told_pull(z, labels)

    def told_pull(self, z: Floats, labels: Any) -> Pull:
        """The tags share one curvature: their mean, in which each counts by its own size."""
        gradient, curvature, log_chance = self._pulls(z, labels)
        shared = np.square(curvature).sum(axis=1) / np.maximum(curvature.sum(axis=1), 1e-300)
        return Pull(gradient, shared, log_chance.sum(axis=1))

    def _pulls(self, z: Floats, marks: Floats) -> Pull:
        """Each array is [n, T]. A mark counts by the chance that it is no slip."""
        gradient, curvature, log_chance = (
            part.reshape(z.shape) for part in ONE_TAG.pull(z.reshape(-1, 1), self.codes(marks))
        )
        if not self.wrong and (np.abs(marks) == 1).all():
            return Pull(gradient, curvature, log_chance)
        told, least = self._as_marked(np.exp(log_chance), marks, self.wrong)
        trust = 1 - least / told
        return Pull(trust * gradient, trust * curvature, np.log(told))

    def _as_marked(self, chance: Floats, marks: Floats, wrong: float) -> tuple[Floats, Floats]:
        """The chance of the marks, given that of their being true, and the least that it can be.

        A share `wrong` of a row's tags are missed.
        """
        added, doubt = _ADDED * wrong, 1 - np.abs(marks)
        least = doubt + (1 - doubt) * np.where(marks > 0, added, wrong)
        return least + (1 - doubt) * (1 - wrong - added) * chance + 1e-300, least

    def log_chances(self, z: Floats, labels: Any, shares: Floats) -> Floats:
        chance = probit.cdf(np.where(labels > 0, z, -z))
        return np.array([np.log(self._as_marked(chance, labels, w)[0]).sum(-1) for w in shares])

    def directions(self, cavity: Moments, labels: Any) -> Floats:
        """A label tells most about the tags for which it was least expected."""
        direction = self.pull(cavity.mean / self.noisy_sd(cavity.variance)[:, None], labels)[0]
        return direction / np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-300)

    def codes(self, labels: Any) -> Ints:
        return (labels > 0).ravel().astype(np.int64)

    # Predictions

    def expectation(self, latent: Floats) -> Floats:
        return probit.cdf(latent)

    def forecast(self, moments: Moments) -> Forecast:
        s = self.noisy_sd(moments.variance)
        z = moments.mean / s[:, None]
        return Forecast(moments, s, probit.cdf(z), z[:, :0])

    def doubt(self, moments: Moments) -> Floats:
        forecast = self.forecast(moments)
        return forecast.known_share * np.minimum(forecast.probs, 1 - forecast.probs).sum(axis=1)

    def information(self, forecast: Forecast) -> Floats:
        mean, variance = forecast.moments
        return probit.information(mean, variance[:, None] + 0 * mean)[0].sum(axis=1)

    def decision(self, forecast: Forecast, loss: Loss) -> Any:
        # A tag's regret is about proportional to its expected loss, which is quicker to find.
        probs, costs = forecast.probs, loss.utility.diagonal() - loss.utility[[0, 1], [1, 0]]
        doubts = np.minimum((1 - probs) * costs[0], probs * costs[1]) + 1e-300
        tags = leading(doubts, FOLLOWED)
        stretch = doubts.sum(axis=1) / np.take_along_axis(doubts, tags, 1).sum(axis=1)
        own = ONE_TAG.decision(followed(forecast, tags), loss)
        each = Decision._make(part.reshape(*tags.shape, *part.shape[1:]) for part in own)
        return TagDecision(tags, stretch, each, stretch * each.regret.sum(axis=1))

    # The look-ahead

    def candidate_columns(self, forecast: Forecast) -> CandidateColumns:
        (mean, variance), width = forecast.moments, self.n_latent
        each = ONE_TAG.forecast(Moments(mean.T.reshape(-1, 1), np.tile(variance, width)))
        columns = ONE_TAG.candidate_columns(each)
        return CandidateColumns._make(own.reshape(-1, len(mean)) for own in columns)


def followed(forecast: Forecast, tags: Ints) -> Forecast:
    """The forecast of two classes for each of the rows' followed tags, one after another."""
    mean, variance = forecast.moments
    means = np.take_along_axis(mean, tags, 1).reshape(-1, 1)
    return ONE_TAG.forecast(Moments(means, variance.repeat(tags.shape[1])))
