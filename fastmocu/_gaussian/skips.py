"""Which rows are likely to be skipped, learned from those that were answered and were not."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastmocu._gaussian import ep
from fastmocu._gaussian.covariance import Covariance, Geometry, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import Sites
from fastmocu._gaussian.likelihoods.two_classes import TwoClasses
from fastmocu._gaussian.posterior import Process
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Ints

_MOST = 256  # rows of each kind that are learned from
_STRAY = 0.05  # the share of skips and answers that say nothing about their rows
_STRENGTHS = Strengths(graph=40.0, overall=0.3)
# A row that cannot be answered teaches nothing, about neighbours that do not matter. Such rows also
# stay the most uncertain, so their chance of an answer must weigh heavily to keep them back.
# The first skips may be stray ones, and weigh less.
_POWER = 4


def skip_costs(
    geometry: Geometry, answered: Features, skipped: Features, pool: Features
) -> tuple[Floats, Callable[[Features], Floats]]:
    """Return a factor by which to divide each pool row's score, and a function for other rows'.

    It is 1 for the pool's usual row, and grows with the chance of being skipped, by a classifier of
    the two sets of examples.
    """
    middle, spread = np.median(pool.isolation), max(float(pool.isolation.std()), 1e-9)

    def with_isolation(rows: Features) -> Features:
        """Add each row's isolation as a feature: junk is often unlike even other junk."""
        return replace(rows, graph=np.c_[rows.graph, (rows.isolation - middle) / spread])

    answered, skipped = with_isolation(answered), with_isolation(skipped)
    features, labels = (
        answered.followed_by(skipped),
        np.repeat([1, 0], [len(answered), len(skipped)]),
    )
    geometry = geometry._replace(numeric=False)
    prior = Covariance(geometry, geometry.usual(), _STRENGTHS)
    likelihood, blank = TwoClasses().with_wrong(_STRAY), Sites.blank(len(labels), 1)
    solution = ep.propagate(likelihood, prior.among(features), labels, blank)
    process = Process(prior, likelihood, prior.placed(features), *solution)

    def chances(rows: Features) -> Floats:
        return likelihood.forecast(process.moments(with_isolation(rows))).probs[:, 1]

    usual = np.median(own := chances(pool))

    def costs(answers: Floats) -> Floats:
        return np.clip(usual / answers, 1, 1e3) ** min(_POWER, len(skipped))

    return costs(own), lambda rows: costs(chances(rows))


def some_of(rows: Ints) -> Ints:
    """An evenly spread part of these rows, few enough to fit the classifier quickly."""
    return rows[evenly(len(rows), _MOST)]
