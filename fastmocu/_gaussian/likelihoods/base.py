"""The interface through which the fit and the scorer relate latent functions to labels."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from fastmocu._gaussian.kernels.gains import CandidateColumns
from fastmocu._gaussian.kernels.winners import Pull
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast, Moments
from fastmocu._loss import Loss
from fastmocu._storage import State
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


class Likelihood(ABC):
    """A label is a function of its row's latent values, after normal noise is added to them."""

    n_columns: int  # of `expectation`
    n_latent: int  # the number of latent functions, which share one covariance
    noise = 1.0  # the variance of that noise
    predicts_labels = True  # whether `target_forecast` is `forecast`

    momentum = 0.0  # the share of the last step of expectation propagation that the next repeats
    tells_value = False  # whether a label is the noisy value itself, and not just its side
    nearby = 0.0  # the weight of the term that `rules.nearby` adds to a gain
    gain_cost: int  # multiplications that take as long as one pair's gain, given its correlation

    def noisy_sd(self, variance: Floats) -> Floats:
        """The deviation of a latent value plus its noise."""
        return np.sqrt(self.noise + variance)

    def emboldening(self, boldness: Floats | float, variance: Floats) -> Floats:
        """The factor on rows' latent means. It fades to 1 where the labels have settled them."""
        return 1 + (boldness - 1) * variance / (self.noise + variance)

    # The fit

    @abstractmethod
    def state(self) -> State:
        """What was learned, for a saved file."""

    @abstractmethod
    def as_saved(self, state: State) -> Self:
        """The same likelihood, with what a file says was learned."""

    def trusting(self) -> Self:
        """The same likelihood, with no label taken to be wrong."""
        return self

    @abstractmethod
    def derivatives(self, moments: Moments, labels: Any) -> Pull:
        """Each label's log chance under these moments, and its derivatives in the means."""

    def sites(self, cavity: Moments, labels: Any) -> Sites:
        """One EP update: the sites that move these cavities' moments as the labels would."""
        (mean, variance), (gradient, curvature, _) = cavity, self.derivatives(cavity, labels)
        left = np.maximum(1 - variance * curvature, self.noise / (self.noise + variance))
        precision = np.maximum(curvature / left, LEAST_PRECISION)
        return Sites(
            precision, precision[:, None] * (mean + variance[:, None] * gradient) + gradient
        )

    # Predictions

    @abstractmethod
    def expectation(self, latent: Floats) -> Floats:
        """The classes' chances, or the expected number, at known latent values [n, n_latent]."""

    @abstractmethod
    def forecast(self, moments: Moments) -> Forecast:
        """The distribution of the label that a query of each row would return."""

    def target_forecast(self, moments: Moments) -> Forecast:
        """The distribution of what is to be predicted for each row, by default its label."""
        return self.forecast(moments)

    @abstractmethod
    def doubt(self, moments: Moments) -> Floats:
        """[n]: roughly how much there is to learn about each row as a target."""

    @abstractmethod
    def decision(self, forecast: Forecast, loss: Loss) -> Decision: ...

    @abstractmethod
    def information(self, forecast: Forecast) -> Floats:
        """[n]: each label's information about its latent values, which is BALD's score."""

    # The look-ahead

    def target_sd(self, variance: Floats) -> Floats:
        """The target's deviation, by which a covariance is divided to give the correlation rho."""
        return np.sqrt(variance)

    @abstractmethod
    def candidate_columns(self, forecast: Forecast) -> CandidateColumns: ...
