"""A model's predictions beside the labels, as quantities that an audit can add up."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from fastmocu._goals.betting import Quantity, Sample
from fastmocu._labels.choices import Period
from fastmocu._labels.record import GONE
from fastmocu._types import Floats, Ints, Mask


class ClassPredictions(NamedTuple):
    classes: list[Any]
    probs: Floats  # [N, C]. For sets of tags, it is a `SetChances`
    predicted: Ints  # [N]: places among the classes, or -1 if there is no class yet
    learned: Ints  # the row of each label that the model has learned from
    told: Ints  # the place of that label among the classes
    left_out: Floats  # its chance, given the others

    def among(self, classes: list[Any]) -> "ClassPredictions":
        """Return the same predictions, numbered by a list that has these classes and more."""
        if classes == self.classes:
            return self
        codes = {label: code for code, label in enumerate(classes)}
        places, probs = np.array([*map(codes.__getitem__, self.classes), -1]), cast(Any, self.probs)
        if isinstance(probs, np.ndarray):
            probs = np.zeros((len(self.probs), len(classes)))
            probs[:, places[:-1]] = self.probs
        else:
            probs = probs.among(classes)
        numbered = {"predicted": places[self.predicted], "told": places[self.told]}
        return self._replace(classes=classes, probs=probs, **numbered)


class Outlook(NamedTuple):
    """Today's predictions alone, which take less work than `ClassPredictions`."""

    classes: list[Any]
    probs: Floats
    predicted: Ints
    doubts: Floats  # [N]: the chance of a mistake, as the model best ranks it


class NumberPredictions(NamedTuple):
    predicted: Floats  # [N]
    variances: Floats  # [N], of a new measurement
    learned: Ints  # the row of each label that the model was given
    told: Floats  # its value
    set_aside: Mask  # whether the model has left it out, as an outlier


@dataclass(frozen=True)
class Evidence:
    """One period of the audit, with the predictions of the model that it tests."""

    truth: Floats  # [N]: each row's class number or value, or NaN if it has no label
    period: Period
    model: ClassPredictions | NumberPredictions

    @cached_property
    def unlabelled(self) -> Mask:
        return np.isnan(self.truth)

    def sample_within(self, rows: Mask) -> Sample:
        return Sample(self.period.draws, rows, self.period.first)

    @cached_property
    def sample(self) -> Sample:
        return self.sample_within(np.ones(len(self.truth), bool))

    @cached_property
    def answered(self) -> Ints:
        """The drawn rows that have labels."""
        rows = self.sample.rows[self.sample.rows != GONE]
        return rows[~self.unlabelled[rows]]

    @cached_property
    def unseen(self) -> Mask:
        """The rows that the model has not learned from."""
        mask = np.ones(len(self.truth), bool)
        mask[self.model.learned] = False
        return mask

    def losses(self, losses: Floats, guess: Floats, most: float, variance: float) -> Quantity:
        """Each prediction's loss. That of a row which the model has learned counts as unknown.

        Rows that are asked after an audit are the hard ones, and so are the audit's rows that would
        have been asked. Their losses may therefore stand for rows that are no longer unlabelled.
        """
        known = self.unseen & ~self.unlabelled
        return Quantity(*_bounded(losses, known, 0.0, most), guess, 0.0, most, variance)


@dataclass(frozen=True)
class ClassEvidence(Evidence):
    model: ClassPredictions

    @cached_property
    def confidence(self) -> Floats:
        """[N]: the chance of the prediction."""
        probs = self.model.probs
        if not probs.shape[1]:
            return np.zeros(len(probs))
        return probs[np.arange(len(probs)), self.model.predicted]

    @cached_property
    def _usual(self) -> Floats:
        return 1e-6 * self.model.probs.mean(axis=0)

    def errors(self, rows: Mask) -> Quantity:
        """1 for a wrong prediction. The stakes are to suit these rows."""
        guess = 1 - self.confidence
        rate = float(guess[rows].mean()) if rows.any() else 0.0
        guess[self.model.learned] = self.model.left_out < 0.5
        wrong = 1.0 * (self.model.predicted != self.truth)
        return self.losses(wrong, guess, 1.0, rate * (1 - rate))

    def matching(self, codes: Ints) -> Quantity:
        """1 for a row whose class is its own among `codes`. -1 is none."""
        ends = _bounded(1.0 * (self.truth == codes), ~self.unlabelled | (codes < 0), 0.0, 1.0)
        guess = self.model.probs[np.arange(len(codes)), codes] * (codes >= 0)
        return Quantity(*ends, guess, 0.0, 1.0, float(np.mean(guess * (1 - guess))), 1.0)

    def members(self, code: int) -> Quantity:
        """1 for a row of this class. A learned row's guess leaves out its own label."""
        ends = _bounded(1.0 * (self.truth == code), ~self.unlabelled, 0.0, 1.0)
        _, probs, _, learned, told, left_out = self.model
        if not (usual := self._usual)[code]:  # the model has not met the class
            return Quantity(*ends, np.zeros(len(self.truth)), 0.0, 1.0, 0.05)
        # `usual` parts what is left among the rivals, if the model gives them nothing.
        guess, others = probs[:, code].copy(), 1 - probs[learned, told] + usual.sum() - usual[told]
        part = (guess[learned] + usual[code]) / np.maximum(others, 1e-300)
        guess[learned] = np.where(told == code, left_out, np.minimum(part, 1) * (1 - left_out))
        return Quantity(*ends, guess, 0.0, 1.0, float(np.mean(guess * (1 - guess))), 1.0)


@dataclass(frozen=True)
class NumberEvidence(Evidence):
    """No sample bounds a mean from a side on which the values have no bound.

    Values are therefore clipped to `limits`. That can only lower an error, and can move the mean
    only away from a side with no bound. So the intervals' other ends hold for the true values.
    """

    model: NumberPredictions
    bounds: tuple[float, float]

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The bounds. Where there is none, the range of what the model knows, and a bit more."""
        known = np.r_[self.model.told, self.model.predicted]
        more = np.ptp(known) / 4 + 3 * np.sqrt(self.model.variances.mean())
        own = known.min() - more, known.max() + more
        low, high = np.where(np.isfinite(self.bounds), self.bounds, own)
        return float(low), float(high)

    @cached_property
    def reach(self) -> float:
        """The most by which a prediction can miss a value within the limits."""
        (low, high), predicted = self.limits, self.model.predicted
        return float(max(high - predicted.min(), predicted.max() - low))

    @cached_property
    def outliers(self) -> Mask:
        """The model's labels that it has set aside, or that lie far outside what it expects."""
        predicted, variances, learned, told, set_aside = self.model
        return set_aside | (
            np.square(told - predicted[learned]) > 25 * variances[learned] + 1e-18 * told**2
        )

    @cached_property
    def _outlying(self) -> tuple[float, float]:
        """What the outliers add to the mean miss, and to the mean square."""
        misses = (self.model.told - self.model.predicted[self.model.learned]) * self.outliers
        return float(misses.mean()), float(np.square(misses).mean())

    def squared_errors(self, clipped: bool) -> Quantity:
        """Bounds rest on the `clipped` values, and estimates on the true ones."""
        truth = np.clip(self.truth, *self.limits) if clipped else self.truth
        guess = self.model.variances + self._outlying[1]
        losses = np.square(truth - self.model.predicted)
        return self.losses(losses, guess, self.reach**2, 2 * guess.mean() ** 2)

    def values(self, centre: float, clipped: bool) -> Quantity:
        """Each row's value less the `centre`, which keeps its digits."""
        truth = np.clip(self.truth, *self.limits) if clipped else self.truth
        low, high = (limit - centre for limit in self.limits)
        guess = self.model.predicted - centre + (0 if clipped else self._outlying[0])
        ends = _bounded(truth - centre, ~self.unlabelled, low, high)
        variance = float(self.model.variances.mean()) + self._outlying[1]
        return Quantity(*ends, guess, low, high, variance, self.reach)

    def misses_over(self, size: float) -> Quantity:
        """1 for a prediction that is off by more than this."""
        is_over = np.where(np.abs(self.truth - self.model.predicted) > size, 1.0, 0.0)
        return self.losses(is_over, np.full(len(is_over), 0.05), 1.0, 0.05)


def _bounded(values: Floats, known: Mask, low: float, high: float) -> tuple[Floats, Floats]:
    return np.where(known, values, low), np.where(known, values, high)
