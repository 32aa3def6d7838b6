"""When to stop: whether labels still lower the error."""

import math
from typing import NamedTuple

import numpy as np

from fastmocu._goals.evidence import ClassEvidence, NumberEvidence
from fastmocu._goals.report import Report
from fastmocu._loss import Loss
from fastmocu._types import Floats, Ints, Mask

FEWEST_LABELS = 50  # with fewer, two fits can agree by luck
_REMOVED = 0.4  # the share of MOCU that a doubling usually removes, on twelve real sets
_REMOVED_OF_TAGS = 0.2  # the same, on six real sets of tags
_POINT, _TENTH = 0.01, 0.1  # a doubling of the labels pays if it gains both


class Advice(NamedTuple):
    """A forecast of the fall in error: in points of 1 for classes, and as a share for numbers."""

    next_hundred: float
    is_paying: bool


def of_classes(
    evidence: ClassEvidence, n_met: int, earlier: Ints, mocu: float, loss: Loss
) -> Advice:
    """Forecast the fall in error, counted in units of the loss's cheapest mistake.

    The model has met the first `n_met` classes, and `earlier` has its predictions from half the
    labels. Twice the labels are taken to gain the mean of two forecasts: what the last doubling
    gained on the rows that are still unlabelled, and a part of the error that labels could remove.
    """
    probs, rows, predicted = (
        evidence.model.probs[:, :n_met],
        np.arange(len(earlier)),
        evidence.model.predicted,
    )
    regrets = (loss.utility.max(axis=1, keepdims=True) - loss.utility)[:n_met]
    unit = regrets[regrets > 0].min()
    expected = 1 - probs if loss.zero_one else probs @ regrets / unit
    gains = (expected[rows, earlier] - expected[rows, predicted])[evidence.unseen]
    last = max(float(gains.sum()) / max(len(gains), 1), 0)
    gain = (last + _REMOVED * mocu / loss.scale / unit) / 2
    error = float(expected[rows, predicted].mean())
    if n := len(audit := evidence.answered):
        # The audit may show that the model is too sure, or has a class still to meet.
        wrong = int((evidence.truth != predicted)[audit].sum())
        doubt = max((wrong - 2 * math.sqrt(wrong)) / n / (1 - evidence.confidence.mean() + 1e-9), 1)
        unmet = float(np.mean(evidence.truth[audit] >= n_met))
        gain, error = doubt * gain + unmet, doubt * error
    return _advice(gain, error, len(evidence.model.learned))


def of_tags(probs: Floats, predicted: Mask, earlier: Mask, n_labels: int, mocu: float) -> Advice:
    """Forecast the rise in F1, from the two forecasts of `of_classes`.

    The arrays are [rows that the model has not learned from, tags]. `mocu` counts tags for a row.
    """
    now, before = (
        2 * probs[own].sum() / max(probs.sum() + own.sum(), 1e-300) for own in (predicted, earlier)
    )
    removable = mocu * len(probs) / max(probs.sum() + predicted.sum(), 1e-300)
    gain, error = (max(now - before, 0) + _REMOVED_OF_TAGS * min(removable, 1)) / 2, 1 - now
    return _advice(gain, error, n_labels)


def _advice(gain: float, error: float, n_labels: int) -> Advice:
    """`gain` is the fall in this error after twice the labels."""
    next_hundred = min(gain * math.log2(1 + 100 / n_labels), max(gain, error / 2))
    return Advice(float(next_hundred), bool(gain >= max(_POINT, _TENTH * error)))


def of_numbers(evidence: NumberEvidence, earlier: Floats) -> Advice:
    """The squared change of a posterior mean is the fall in its squared error, on average."""
    changes = np.square(evidence.model.predicted - earlier)[evidence.unseen]
    fall = float(changes.sum()) / max(len(changes), 1)
    now = float(evidence.model.variances.mean())
    left = math.sqrt(now / (now + fall)) if fall else 1.0
    return Advice(1 - left ** math.log2(1 + 100 / len(evidence.model.learned)), left <= 1 - _TENTH)


def advise(report: Report, advice: Advice | None, left: int, unit: str) -> str:
    """Put the advice in a report of `left` unlabelled rows, and return it as a sentence."""
    report.done = not left or (advice is not None and not advice.is_paying)
    report.next_hundred = None if advice is None else advice.next_hundred
    if not left:
        return "There is nothing left to label."
    if advice is None:
        return f"Keep labelling: it takes {FEWEST_LABELS} labels, not all alike, to judge progress."
    gain = 100 * advice.next_hundred
    amount = f"about {gain:.1f} points" if unit == "points" else f"about {gain:.0f}% of it"
    amount = amount if gain >= (0.1 if unit == "points" else 1) else "next to nothing"
    verdict = "Keep labelling" if advice.is_paying else "You can stop labelling"
    return f"{verdict}: the next 100 labels should lower the error by {amount}."
