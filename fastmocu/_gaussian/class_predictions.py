"""From a process of classes to what users see: each class's chance, and the likeliest class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmocu._gaussian.exact_labels import ExactLabels
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import Likelihood
from fastmocu._gaussian.posterior import LatentRows, Process
from fastmocu._types import Floats, Ints

# Asked labels lie near the borders, so they never show the odd rows far inside. This share of rows
# is taken to have a class that has nothing to do with their features.
_UNRELATED = 0.02
_ROUNDING = 1e-6  # two chances that are closer than this are worked out, to break the tie alike


def class_chances(
    likelihood: Likelihood, n_met: int, rates: Floats, exact: ExactLabels | None, rows: LatentRows
) -> Floats:
    probs = of_met(
        rows.moments.in_chunks(lambda part: likelihood.target_forecast(part).probs), n_met
    )
    if len(rates):
        probs += _UNRELATED * (of_met(rates, n_met) - probs)
    if exact is not None:
        known, labels = exact.among(rows.features)
        probs[known] = np.eye(n_met)[labels]
    return probs


def with_doubts(
    chances: Callable[[LatentRows], Floats],
    likelihood: Likelihood,
    n_met: int,
    variance: float,
    rows: LatentRows,
) -> Floats:
    """Return the rows' `chances`, and in a last column their doubts at this one variance.

    The variance is least where labels were asked for, which is where they are hard to predict. So
    the means alone rank the mistakes better than the chances do.
    """
    even = rows.moments._replace(variance=np.full(len(rows.features), variance))
    best = even.in_chunks(lambda part: of_met(likelihood.forecast(part).probs, n_met).max(axis=1))
    return np.c_[chances(rows), 1 - best]


def of_met(probs: Floats, n_met: int) -> Floats:
    """These chances, given that the label is one of the classes met so far."""
    if n_met == probs.shape[-1]:
        return probs
    met = np.maximum(probs[..., :n_met], 1e-300)
    return met / met.sum(axis=-1, keepdims=True)


class LikeliestClass(NamedTuple):
    """Finds the largest of the `class_chances`, mostly from the latent means alone.

    A class whose mean trails the top one by d deviations has at most exp(-d) times its chance, and
    the top one has at least an even share. Where that is too much for the base rates to make up,
    neither the variance nor the chances are needed.
    """

    process: Process
    weights: Floats
    n_met: int
    rates: Floats

    @classmethod
    def of(cls, process: Process, n_met: int, rates: Floats) -> "LikeliestClass":
        return cls(process, process.mean_weights(), n_met, rates)

    def among(self, features: Features) -> Ints:
        process, _, n_met, rates = self
        mean, variance = process.rough_moments(features, self.weights)
        mean = (np.c_[0 * mean, mean] if mean.shape[1] == 1 else mean)[:, :n_met]
        rows, best = np.arange(len(mean)), mean.argmax(axis=1)
        lead, mean[rows, best] = mean[rows, best], -np.inf
        lead -= mean.max(axis=1)
        lead *= min(process.boldness, 1) / process.likelihood.noisy_sd(variance)
        shares = of_met(rates, n_met) if len(rates) else np.zeros(n_met)
        needed = _UNRELATED / (1 - _UNRELATED) * (shares.max() - shares[best]) + _ROUNDING
        if len(close := np.flatnonzero(-np.expm1(-lead) / n_met <= needed)):
            moments = process.rows(features[close], linked=False)
            best[close] = class_chances(process.likelihood, n_met, rates, None, moments).argmax(1)
        return best
