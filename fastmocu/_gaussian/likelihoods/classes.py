"""The base of the likelihoods whose labels are classes, with their allowance for wrong labels."""

import copy
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from fastmocu import _checks
from fastmocu._gaussian.kernels.winners import Pull
from fastmocu._gaussian.likelihoods.base import Likelihood
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast, Moments
from fastmocu._loss import Loss
from fastmocu._storage import State
from fastmocu._types import Floats, Ints


class Gaps(NamedTuple):
    """The columns that a criterion of the MOCU family reads of a target, in this order."""

    regret: bool  # whether the first is the regret
    rivals: int  # how many gaps to rival predictions follow
    # If set, the columns' extras are the softmax of this multiple of the utilities (the regret's
    # is the prediction's own), and a last column pools the other rivals.
    softmax: float | None = None


def classes_of(labels: Any) -> Ints:
    """Labels that sum up votes have a second column: see `Consensus.as_labels`."""
    return labels if labels.ndim == 1 else labels[:, 0].astype(np.int64)


def as_voted(log_chance: Floats, labels: Any) -> Floats:
    """The log chance of the votes, from that of their labels, which lie along its last axis."""
    if labels.ndim == 1:
        return log_chance
    return np.logaddexp(log_chance + np.log1p(-labels[:, 1]), np.log(labels[:, 1]))


class ClassLikelihood(Likelihood):
    """A label is one of `n_columns` classes."""

    wrong = 0.0  # the share of labels that are told as another class, chosen at random
    prior_spread = 1.0  # scales the prior deviations of the covariance's variances and length
    slips = 1.0  # scales the shares of wrong labels that are tried
    graph_scale = 1.0  # and this the variances of the graph term
    learns_boldness = True

    def with_wrong(self, share: float) -> Self:
        other = copy.copy(self)
        other.wrong = share
        return other

    def trusting(self) -> Self:
        return self.with_wrong(0.0)

    def state(self) -> State:
        return {"wrong": self.wrong}

    def as_saved(self, state: State) -> Self:
        return self.with_wrong(_checks.number(state["wrong"], "wrong"))

    @abstractmethod
    def pull(self, z: Floats, labels: Ints) -> Pull:
        """The log chance of each label and its derivatives, at latent means over `noisy_sd`."""

    def as_told(self, log_chance: Floats, wrong: float) -> Floats:
        """The log chance of being told a class, from that of its being the true one."""
        if not wrong:
            return log_chance
        stray = wrong / (self.n_columns - 1)
        return np.logaddexp(log_chance + np.log1p(-wrong - stray), np.log(stray))

    def told_pull(self, z: Floats, labels: Any) -> Pull:
        """`pull`, with each label counting by the chance that it is no slip.

        The exact curvature has one more term, which can make a site's precision negative.
        """
        pull = self.pull(z, classes_of(labels))
        if not self.wrong and labels.ndim == 1:
            return pull
        told, least = self.as_told(pull.log_chance, self.wrong), self.wrong / (self.n_columns - 1)
        if labels.ndim > 1:
            told, least = as_voted(told, labels), labels[:, 1] + least * (1 - labels[:, 1])
        trust = -np.expm1(np.log(least) - told)
        return Pull(trust[:, None] * pull.gradient, trust * pull.curvature, told)

    def log_chances(self, z: Floats, labels: Any, shares: Floats) -> Floats:
        """[shares, ..., n]: the labels' log chances at z [..., n, K], if so many are wrong."""
        every = np.resize(classes_of(labels), z.size // z.shape[-1])
        true = self.pull(z.reshape(len(every), -1), every).log_chance.reshape(z.shape[:-1])
        return np.array([as_voted(self.as_told(true, share), labels) for share in shares])

    def codes(self, labels: Any) -> Ints:
        """The classes that the labels tell of, by their numbers."""
        return classes_of(labels)

    def derivatives(self, moments: Moments, labels: Ints) -> Pull:
        s = self.noisy_sd(moments.variance)
        gradient, curvature, log_chance = self.told_pull(moments.mean / s[:, None], labels)
        return Pull(gradient / s[:, None], np.clip(curvature, 0, 1) / s**2, log_chance)

    def directions(self, cavity: Moments, labels: Any) -> Floats:
        """[n, latent functions]: the unit vector along which each label tells about its row."""
        return np.ones((len(labels), 1))

    def doubt(self, moments: Moments) -> Floats:
        forecast = self.target_forecast(moments)
        return forecast.known_share * (1 - forecast.probs.max(axis=1))

    def decision(self, forecast: Forecast, loss: Loss) -> Decision:
        return Decision.of(forecast, loss, sharpness=1.0)
