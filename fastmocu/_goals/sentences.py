"""A report in plain words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastmocu._goals.evidence import Evidence, NumberEvidence
from fastmocu._goals.stopping import FEWEST_LABELS, Outlook
from fastmocu._tables.cells import counted

LISTED = 4  # classes
FOLLOWED_UP = (
    "Some rows were labelled after the audit without being asked for. If its answers led you to "
    "them, the accuracy is overstated."
)
Interval = Sequence[float]  # an estimate and its two ends


def percentages(interval: Interval) -> str:
    """The ends are rounded outwards."""
    estimate, low, high = interval
    low, high = math.floor(1000 * low + 1e-6) / 1000, math.ceil(1000 * high - 1e-6) / 1000
    return f"{estimate:.1%} ({low:.1%} to {high:.1%})"


def figures(interval: Interval) -> str:
    """With the digits that the interval's width calls for."""
    estimate, low, high = interval
    if math.isinf(high):
        return f"about {estimate:.4g}"
    size = max(abs(low), abs(high))
    digits = min(15, 3 + int(math.log10(size / (high - low) + 1))) if high > low else 6
    return f"{estimate:.{digits}g} ({low:.{digits}g} to {high:.{digits}g})"


def of_labels(evidence: Evidence, level: float) -> str:
    rows, audited = evidence.unlabelled, len(evidence.answered)
    start = f"Labels are known for {int((~rows).sum()):,} of {counted(len(rows), 'row')}"
    if audited:
        return (
            f"{start}, {audited:,} of them from a random audit. The ranges in brackets hold with "
            f"{100 * level:.6g}% confidence."
        )
    return f"{start}." + " With no audit, the estimates are the model's own word." * bool(
        rows.any()
    )


def of_classes(accuracy: Interval, shares: dict[Any, Any], evidence: Evidence) -> Iterator[str]:
    if (left := int(evidence.unlabelled.sum())) and not len(evidence.learned):
        yield "The model has no labels yet, as it does not learn from an audit's."
    elif left:
        others = counted(left, "row")
        yield f"On the other {others}, {percentages(accuracy)} of the predictions are right."
    largest = sorted(shares, key=lambda label: -shares[label].estimate)
    if listed := [f"{label!r} is {percentages(shares[label])}" for label in largest[:LISTED]]:
        rest = f", and {len(largest) - LISTED:,} more are rarer" * (len(largest) > LISTED)
        yield f"Of all rows, {', '.join(listed)}{rest}."


def of_numbers(error: Interval, mean: Interval, evidence: NumberEvidence) -> Iterator[str]:
    left = int(evidence.unlabelled.sum())
    if left:
        others = counted(left, "row")
        yield f"On the other {others}, the root mean square error is {figures(error)}."
    yield f"The mean of all rows is {figures(mean)}."
    if left and math.isfinite(error[2]):
        yield f"The ranges assume that no prediction is off by more than {evidence.reach:.3g}."


def of_audit(evidence: Evidence, halving: int) -> Iterator[str]:
    drawn = evidence.sample.rows
    unknown = drawn[evidence.unlabelled[drawn]]
    skipped = int(np.isin(unknown, evidence.skipped).sum())
    if waiting := len(unknown) - skipped:
        yield f"The audit still needs the labels of {counted(waiting, 'row')}."
    if skipped:
        yield f"The ranges assume the worst of {counted(skipped, 'skipped audit row')}."
    if halving:
        yield f"About {counted(halving, 'more audit row')} would halve the ranges."
    elif not len(unknown) and (left := int(evidence.unlabelled.sum()) - len(evidence.skipped)) > 0:
        yield f"Audit {counted(min(left, 100), 'row')} to measure this."


def of_stopping(outlook: Outlook | None, left: int, unit: str) -> str:
    if not left:
        return "There is nothing left to label."
    if outlook is None:
        return f"Keep labelling: it takes {FEWEST_LABELS} labels, not all alike, to judge progress."
    gain = 100 * outlook.next_hundred
    amount = f"about {gain:.1f} points" if unit == "points" else f"about {gain:.0f}% of it"
    amount = amount if gain >= (0.1 if unit == "points" else 1) else "next to nothing"
    verdict = "Keep labelling" if outlook.is_paying else "You can stop labelling"
    return f"{verdict}: the next 100 labels should lower the error by {amount}."


def of_finding(label: Any, found: Interval | None, done: bool) -> str:
    if found is None or not found[0]:
        return f"Keep labelling: no row of {label!r} has been found yet."
    verdict = "You can stop labelling" if done else "Keep labelling"
    least = math.floor(100 * found[1] + 1e-6)
    return f"{verdict}: at least {least}% of the rows of {label!r} have been found."
