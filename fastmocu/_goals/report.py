"""How good the predictions are, as numbers with intervals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._goals import sentences
from fastmocu._goals.evidence import ClassEvidence, Evidence, NumberEvidence
from fastmocu._goals.stopping import Outlook, most_unfound

_FEWEST_VALUES = 10  # audit rows, which must show how far a number can be off
ENOUGH_FOUND = 0.95


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float

    @classmethod
    def within(cls, estimate: float, low: float, high: float) -> "Estimate":
        """With a small chance the ends cross, as each is the best that any look has shown."""
        low, high = sorted((float(low), float(high)))
        return cls(min(max(float(estimate), low), high), low, high)


class _Figures(NamedTuple):
    accuracy: Estimate
    shares: dict[Any, Estimate]
    found: dict[Any, Estimate]


class Report(_Figures):
    """What `Learner.report` returns. Print it to read it as sentences.

    Attributes
    ----------
    accuracy : (estimate, low, high)
        Of the predictions for the pool's rows that have no label. For numbers, their root mean
        square error.
    shares : dict
        Each class's share of the pool. For numbers, the pool's mean, under the key "mean".
    found : dict
        For each class, the share of its rows that are labelled.
    done : bool
        The advice to stop labelling.
    next_hundred : float or None
        About how much a hundred more labels would lower the error: in the units of `accuracy` for
        classes, and as a share of it for numbers. It is None with too few labels, and under `Find`.
    """

    done: bool = False
    next_hundred: float | None = None
    _text: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join(self._text)


def of_classes(
    evidence: ClassEvidence,
    level: float,
    outlook: Outlook | None,
    sought: Any,
    name: Callable[[Any], Any],
) -> Report:
    """`sought` is the label that the learner is to find, or None. `name` shows a label."""
    sample, rows, risk = evidence.sample, evidence.unlabelled, 1 - level
    n, left = len(rows), int(rows.sum())

    def count(quantity: Any, risk: float) -> Estimate:
        low, high = sample.interval(quantity, rows, risk)
        ends = math.ceil(low - 1e-6), math.floor(high + 1e-6)
        return Estimate.within(sample.estimate(quantity, rows), *ends)

    wrong = count(evidence.errors(rows), risk)
    accuracy = Estimate.within(*(1 - errors / max(left, 1) for errors in wrong))
    counts = [count(evidence.members(code), risk) for code in range(len(evidence.classes))]
    scale = left / (sum(own.estimate for own in counts) or 1)
    shares, found = {}, {}
    for code, (label, own) in enumerate(zip(evidence.classes, counts, strict=True)):
        known, own = int((evidence.truth == code).sum()), Estimate.within(scale * own[0], *own[1:])
        shares[label] = Estimate(*((known + more) / n for more in own))
        if label == sought:
            own = _unfound(evidence, code, count(evidence.members(code), risk / 2), risk / 2)
        found[label] = Estimate.within(*(known / (known + more) if more else 1.0 for more in own))

    report, shown = Report(accuracy, shares, found), accuracy.high - accuracy.low
    spread = math.sqrt(accuracy.estimate * (1 - accuracy.estimate))
    _advise(report, outlook, left)
    if sought is not None:
        report.done = not left or (sought in found and found[sought].low >= ENOUGH_FOUND)
        advice = sentences.of_finding(name(sought), found.get(sought), report.done)
    else:
        advice = sentences.of_stopping(outlook, left, "points")
    report._text = (
        sentences.of_labels(evidence, level),
        *sentences.of_classes(accuracy, {name(y): share for y, share in shares.items()}, evidence),
        *sentences.of_audit(evidence, _halving(evidence, shown / 2, spread)),
        advice,
    )
    return report


def _unfound(evidence: ClassEvidence, code: int, audited: Estimate, risk: float) -> Estimate:
    """The audit's count of a class's unlabelled rows, narrowed by how few the last picks found."""
    skipped = int(evidence.unlabelled[evidence.skipped].sum())  # they may all be finds
    finds = evidence.truth[evidence.learned[evidence.asked]] == code
    most = most_unfound(finds, int(evidence.unlabelled.sum()) - skipped, risk) + skipped
    seen = np.mean(evidence.truth[evidence.answered] == code) if len(evidence.answered) else 0
    if max(audited.low, seen * evidence.unlabelled.sum()) > most:  # the ranking cannot be trusted
        return audited
    return Estimate.within(audited.estimate, audited.low, min(audited.high, most))


def of_numbers(evidence: NumberEvidence, level: float, outlook: Outlook | None) -> Report:
    sample, rows, risk = evidence.sample, evidence.unlabelled, 1 - level
    n, left, centre = len(rows), int(rows.sum()), float(evidence.predicted.mean())
    squares, values, everything = (
        evidence.squared_errors(),
        evidence.values(centre),
        np.ones(n, bool),
    )
    ends = (0.0, math.inf), (-math.inf, math.inf)
    if len(evidence.answered) >= _FEWEST_VALUES or not left:
        ends = sample.interval(squares, rows, risk), sample.interval(values, everything, risk)
    total = Estimate.within(sample.estimate(squares, rows), *ends[0])
    error = Estimate(*(math.sqrt(max(0.0, each) / max(left, 1)) for each in total))
    total = Estimate.within(sample.estimate(values, everything), *ends[1])
    mean = Estimate(*(centre + each / n for each in total))

    report = Report(error, {"mean": mean}, {})
    _advise(report, outlook, left)
    halving = _halving(evidence, (mean.high - mean.low) / 2, error.estimate)
    report._text = (
        sentences.of_labels(evidence, level),
        *sentences.of_numbers(error, mean, evidence),
        *sentences.of_audit(evidence, halving),
        sentences.of_stopping(outlook, left, "share"),
    )
    return report


def _advise(report: Report, outlook: Outlook | None, left: int) -> None:
    report.done = not left or (outlook is not None and not outlook.is_paying)
    report.next_hundred = None if outlook is None else outlook.next_hundred


def _halving(evidence: Evidence, half_width: float, deviation: float) -> int:
    """About how many more audit rows would halve an interval, or 0 if there is none to halve.

    Part of its width falls as the root of the rows, and the rest in proportion to them.
    """
    n, left = len(evidence.answered), int(evidence.unlabelled.sum())
    unknown = 1 - n / max(len(evidence.sample.rows), 1)  # more rows would not make up for these
    if not n or not 0 < half_width < math.inf or unknown > min(half_width / 2, 0.05):
        return 0
    part = min(3 * deviation / math.sqrt(n) / half_width, 1)
    factor = (part + math.sqrt(part**2 + 2 * (1 - part))) ** 2
    needed = 1 / ((1 / n - 1 / (n + 2 * left)) / factor + 1 / (n + 2 * left))
    return max(1, min(left, int(float(f"{needed - n:.2g}"))))
