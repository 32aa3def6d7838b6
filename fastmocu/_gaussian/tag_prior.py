"""What labels of tags say about their process's prior: its mean, and its hyperparameters."""

from statistics import NormalDist

import numpy as np

from fastmocu._gaussian import fit
from fastmocu._gaussian.covariance import Covariance
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import Sites
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.likelihoods.tags import Tags
from fastmocu._types import Floats, Ints

_TELLING_TAGS = 6  # from which the kernel is learned
_FAINT = 0.02  # of the mean precision


def lean(marks: Floats) -> float:
    """The standardised mean at which tags are as common as in these labels."""
    return NormalDist().inv_cdf((np.count_nonzero(marks > 0) + 1) / (marks.size + 4))


def own_sites(
    likelihood: Tags, cavity: Moments, marks: Floats, mean: Floats
) -> list[tuple[Ints, Sites]]:
    """Give the most telling tags sites of their own, on the rows where those say anything.

    With the one precision that all tags share, the labels would overstate every variance.
    """
    present = np.count_nonzero(marks > 0, axis=0)
    tags = np.argsort(-np.minimum(present, len(marks) - present), kind="stable")[:_TELLING_TAGS]
    found, alone = [], Tags(1).with_wrong(likelihood.wrong)
    for tag in tags.tolist():
        precision, shift = alone.sites(cavity._replace(mean=cavity.mean[:, [tag]]), marks[:, [tag]])
        rows = np.flatnonzero(precision >= _FAINT * precision.mean())
        shift = shift - precision[:, None] * mean[:, [tag % mean.shape[1]]]
        found.append((rows, Sites(precision, shift).take(rows)))
    return found


def evidence(
    prior: Covariance, features: Features, each: list[tuple[Ints, Sites]]
) -> tuple[float, Floats]:
    """The log marginal likelihood of those tags' `own_sites`, and its gradient."""
    matrix, total = prior.among(features), 0.0
    effects = np.zeros(matrix.shape)
    for rows, sites in each:
        value, effect = fit.evidence(matrix[np.ix_(rows, rows)], sites)
        total += value
        effects[np.ix_(rows, rows)] += effect
    return total, prior.gradient(features, effects)
