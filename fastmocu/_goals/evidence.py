"""What a learner knows of its own pool, as quantities that an audit can add up."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmocu._goals.audit import Draw
from fastmocu._goals.betting import Quantity, Sample
from fastmocu._types import Floats, Ints, Mask


@dataclass(frozen=True)
class Evidence:
    truth: Floats  # [N]: each row's class number or value, or NaN if it has no label
    learned: Ints  # the rows of the model's own labels, in order of time
    asked: Mask  # which of those the learner itself picked
    draws: tuple[Draw, ...]
    skipped: Ints

    @cached_property
    def unlabelled(self) -> Mask:
        return np.isnan(self.truth)

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.draws, np.ones(len(self.truth), bool))

    @cached_property
    def answered(self) -> Ints:
        """The audit rows that have labels."""
        return self.sample.rows[~self.unlabelled[self.sample.rows]]

    @cached_property
    def unseen(self) -> Mask:
        """The rows that the model has not learned from."""
        mask = np.ones(len(self.truth), bool)
        mask[self.learned] = False
        return mask

    def misses(self, losses: Floats, guess: Floats, most: float, variance: float) -> Quantity:
        """Each prediction's loss. That of a row which the model has learned counts as unknown.

        Rows that are asked after an audit are the hard ones, and so are the audit's rows that would
        have been asked. Their losses may therefore stand for rows that are no longer unlabelled.
        """
        known = self.unseen & ~self.unlabelled
        return Quantity(*_bounded(losses, known, 0.0, most), guess, 0.0, most, variance)


@dataclass(frozen=True)
class ClassEvidence(Evidence):
    classes: list[Any]  # the model's, and then any that only the audit has met
    probs: Floats  # [N, C], for the model's classes
    predicted: Ints  # [N]
    left_out: Floats  # for each of `learned`, the chance of its label given the others

    @cached_property
    def confidence(self) -> Floats:
        """[N]: the chance of the prediction."""
        if not self.probs.shape[1]:
            return np.zeros(len(self.truth))
        return self.probs[np.arange(len(self.probs)), self.predicted]

    @cached_property
    def _usual(self) -> Floats:
        return 1e-6 * self.probs.mean(axis=0)

    def errors(self, rows: Mask) -> Quantity:
        """1 for a wrong prediction. The stakes are to suit these rows."""
        guess = 1 - self.confidence
        rate = float(guess[rows].mean()) if rows.any() else 0.0
        guess[self.learned] = self.left_out < 0.5
        return self.misses(1.0 * (self.predicted != self.truth), guess, 1.0, rate * (1 - rate))

    def members(self, code: int) -> Quantity:
        """1 for a row of this class. A learned row's guess leaves out its own label."""
        ends = _bounded(1.0 * (self.truth == code), ~self.unlabelled, 0.0, 1.0)
        if code >= self.probs.shape[1]:
            return Quantity(*ends, np.zeros(len(self.truth)), 0.0, 1.0, 0.05)
        guess, told = self.probs[:, code].copy(), self.truth[self.learned].astype(np.int64)
        usual = self._usual  # parts what is left among the rivals, if the model gives them nothing
        others = 1 - self.probs[self.learned, told] + usual.sum() - usual[told]
        part = (guess[self.learned] + usual[code]) / np.maximum(others, 1e-300)
        rival = np.minimum(part, 1) * (1 - self.left_out)
        guess[self.learned] = np.where(told == code, self.left_out, rival)
        return Quantity(*ends, guess, 0.0, 1.0, float(np.mean(guess * (1 - guess))), 1.0)


@dataclass(frozen=True)
class NumberEvidence(Evidence):
    """No sample bounds a mean unless the values are bounded, so this assumes a `reach`."""

    predicted: Floats  # [N]
    variances: Floats  # [N], of a new measurement

    @cached_property
    def reach(self) -> float:
        """The most by which a prediction is taken to miss: twice the audit's worst, or more."""
        worst = np.abs(self.truth - self.predicted)[self.answered].max(initial=0)
        span = np.nanmax(self.truth) - np.nanmin(self.truth)
        return float(max(2 * worst, span / 8, 3 * np.sqrt(self.variances.mean())))

    def squared_errors(self) -> Quantity:
        losses, variance = np.square(self.truth - self.predicted), self.variances.mean() ** 2
        return self.misses(losses, self.variances, self.reach**2, 2 * variance)

    def values(self, centre: float) -> Quantity:
        guess, reach = self.predicted - centre, self.reach
        ends = _bounded(self.truth - centre, ~self.unlabelled, guess - reach, guess + reach)
        extremes = guess.min() - reach, guess.max() + reach
        return Quantity(*ends, guess, *extremes, float(self.variances.mean()), reach)


def _bounded(values: Floats, known: Mask, low: Any, high: Any) -> tuple[Floats, Floats]:
    return np.where(known, values, low), np.where(known, values, high)
