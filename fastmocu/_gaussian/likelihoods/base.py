"""What the fit and the scorer need to know about labels. No other code asks what kind they are."""

import copy
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast, Moments
from fastmocu._kernels.gaussian.gains import CandidateColumns, TargetColumns
from fastmocu._kernels.gaussian.winners import Pull
from fastmocu._types import Floats, Ints

LEAST_PRECISION = 1e-8


class Sites(NamedTuple):
    """For each of n labels, a normal measurement that moves the posterior as the label does."""

    precision: Floats  # [n]
    shift: Floats  # [n, latent functions]: precision times mean

    def take(self, rows: slice | Ints) -> "Sites":
        return Sites(self.precision[rows], self.shift[rows])

    @classmethod
    def blank(cls, n: int, n_latent: int) -> "Sites":
        """Sites that say nothing."""
        return cls(np.full(n, LEAST_PRECISION), np.zeros((n, n_latent)))


class Gaps(NamedTuple):
    """The columns that a criterion of the MOCU family reads of a target, in this order."""

    regret: bool  # whether the first is the regret
    rivals: int  # how many gaps to rival predictions follow
    # If set, the columns' extras are the softmax of this multiple of the utilities (the regret's
    # is the prediction's own), and a last column pools the other rivals.
    softmax: float | None = None


class Likelihood(ABC):
    """A label is a function of its row's latent values, after normal noise is added to them."""

    n_classes: int
    n_latent: int  # the number of latent functions, which share one covariance
    noise = 1.0  # the variance of that noise
    wrong = 0.0  # the share of labels that are told as another class, chosen at random
    predicts_labels = True  # whether `target_forecast` is `forecast`

    momentum = 0.0  # the share of the last step of expectation propagation that the next repeats
    prior_spread = 1.0  # scales the prior deviations of the covariance's variances and length
    nearby = 0.0  # the weight of the term that `rules.nearby` adds to a gain
    gain_cost: int  # multiplications that take as long as one pair's gain, given its correlation

    def noisy_sd(self, variance: Floats) -> Floats:
        """The deviation of a latent value plus its noise."""
        return np.sqrt(self.noise + variance)

    def emboldening(self, boldness: Floats | float, variance: Floats) -> Floats:
        """The factor on rows' latent means. It fades to 1 where the labels have settled them."""
        return 1 + (boldness - 1) * variance / (self.noise + variance)

    def with_wrong(self, share: float) -> Self:
        other = copy.copy(self)
        other.wrong = share
        return other

    # The fit

    @abstractmethod
    def pull(self, z: Floats, labels: Ints) -> Pull:
        """The log chance of each label and its derivatives, at latent means over `noisy_sd`."""

    def as_told(self, log_chance: Floats, wrong: float) -> Floats:
        """The log chance of being told a class, from that of its being the true one."""
        if not wrong:
            return log_chance
        stray = wrong / (self.n_classes - 1)
        return np.logaddexp(log_chance + np.log1p(-wrong - stray), np.log(stray))

    def told_pull(self, z: Floats, labels: Ints) -> Pull:
        """`pull`, with each label counting by the chance that it is no slip.

        The exact curvature has one more term, which can make a site's precision negative.
        """
        pull = self.pull(z, labels)
        if not self.wrong:
            return pull
        told = self.as_told(pull.log_chance, self.wrong)
        trust = -np.expm1(np.log(self.wrong / (self.n_classes - 1)) - told)
        return Pull(trust[:, None] * pull.gradient, trust * pull.curvature, told)

    def derivatives(self, moments: Moments, labels: Ints) -> Pull:
        """Each label's log chance under these moments, and its derivatives in the means."""
        s = self.noisy_sd(moments.variance)
        gradient, curvature, log_chance = self.told_pull(moments.mean / s[:, None], labels)
        return Pull(gradient / s[:, None], np.clip(curvature, 0, 1) / s**2, log_chance)

    def sites(self, cavity: Moments, labels: Ints) -> Sites:
        """The sites that act on these cavities as the labels do."""
        (mean, variance), (gradient, curvature, _) = cavity, self.derivatives(cavity, labels)
        left = np.maximum(1 - variance * curvature, self.noise / (self.noise + variance))
        precision = np.maximum(curvature / left, LEAST_PRECISION)
        return Sites(
            precision, precision[:, None] * (mean + variance[:, None] * gradient) + gradient
        )

    def scalar_sites(
        self, sites: Sites, cavity: Moments, labels: Ints
    ) -> tuple[Sites, Floats | float]:
        """Sites of one latent function, and a factor [n, n] on their covariances.

        The covariance is learned from their marginal likelihood.
        """
        return sites, 1.0

    # Predictions

    @abstractmethod
    def chances(self, latent: Floats) -> Floats:
        """[n, C]: the classes' chances if the latent values [n, n_latent] were known."""

    @abstractmethod
    def forecast(self, moments: Moments) -> Forecast:
        """The label that a query of each row would return."""

    def target_forecast(self, moments: Moments) -> Forecast:
        """The class that is to be predicted for each row."""
        return self.forecast(moments)

    def doubt(self, moments: Moments) -> Floats:
        """[n]: roughly how much there is to learn about each row as a target."""
        forecast = self.target_forecast(moments)
        return forecast.known_share * (1 - forecast.probs.max(axis=1))

    def decision(self, forecast: Forecast, loss: Loss) -> Decision:
        return Decision.of(forecast, loss, sharpness=1.0)

    @abstractmethod
    def information(self, forecast: Forecast) -> Floats:
        """[n]: each label's information about its latent values, which is BALD's score."""

    # The look-ahead

    def target_sd(self, variance: Floats) -> Floats:
        """What a covariance is divided by on the target's side, to give the kernels' rho."""
        return np.sqrt(variance)

    @abstractmethod
    def candidate_columns(self, forecast: Forecast) -> CandidateColumns: ...

    @abstractmethod
    def class_columns(self, forecast: Forecast) -> TargetColumns:
        """Columns that are the classes' chances, each with its reciprocal as its extra."""

    @abstractmethod
    def gap_columns(
        self, forecast: Forecast, decision: Decision, loss: Loss, wanted: Gaps
    ) -> TargetColumns: ...
