"""A report in plain words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fastmocu._goals.goal import Names
from fastmocu._goals.report import Interval, Report, Source
from fastmocu._labels.choices import periods
from fastmocu._labels.record import GONE, Record
from fastmocu._tables.cells import counted
from fastmocu.criteria import Certify

LISTED = 4  # classes
_NO_NEWS = 0.8  # the width of an interval of shares
_NAMED = 8  # rows


def percentages(interval: Interval) -> str:
    """The ends are rounded outwards, and left out if they rule out next to nothing."""
    estimate, low, high = interval
    if high - low >= _NO_NEWS:
        return f"about {estimate:.1%}"
    low, high = math.floor(1000 * low + 1e-6) / 1000, math.ceil(1000 * high - 1e-6) / 1000
    return f"{estimate:.1%} ({low:.1%} to {high:.1%})"


def figures(interval: Interval) -> str:
    """Write an estimate and those ends that are known, with the digits that its width calls for."""
    estimate, low, high = (value + 0.0 for value in interval)  # so that none is -0
    if math.isinf(high - low):
        ends = [f"at least {low:.4g}"] * math.isfinite(low) + [f"at most {high:.4g}"] * (
            math.isfinite(high)
        )
        return f"about {estimate:.4g}" + "".join(f" ({end})" for end in ends)
    size = max(abs(low), abs(high))
    digits = min(15, 3 + int(math.log10(size / (high - low) + 1))) if high > low else 6
    return f"{estimate:.{digits}g} ({low:.{digits}g} to {high:.{digits}g})"


def of_labels(record: Record, n_rows: int, level: float, drawn: Sequence[int] = ()) -> str:
    """`drawn` are the random rows that count, if they are not those of `Learner.audit`."""
    drawn = drawn or record.audited.tolist()
    known, audited = len(record.by_row), len(record.by_row.keys() & drawn)
    start = f"Labels are known for {known:,} of {counted(n_rows, 'row')}"
    if audited:
        return (
            f"{start}, {audited:,} of them from a random audit. The ranges in brackets hold with "
            f"{100 * level:.6g}% confidence."
        )
    return f"{start}." + " With no audit, the estimates are the model's own word." * (
        known < n_rows
    )


def of_classes(report: Report, names: Names, left: int, can_predict: bool) -> Iterator[str]:
    accuracy = report.accuracy
    shares = {names.of_class(label): share for label, share in report.shares.items()}
    if left and not can_predict:
        yield "The model has no labels yet, as it does not learn from an audit's."
    elif left:
        others = counted(left, "row")
        yield f"On the other {others}, {percentages(accuracy)} of the predictions are right."
    largest = sorted(shares, key=lambda label: -shares[label].estimate)
    if listed := [f"{label!r} is {percentages(shares[label])}" for label in largest[:LISTED]]:
        rest = f", and {len(largest) - LISTED:,} more are rarer" * (len(largest) > LISTED)
        yield f"Of all rows, {', '.join(listed)}{rest}."


def of_tags(report: Report, names: Names, left: int) -> Iterator[str]:
    """Give each tag a line, the commonest first."""
    if left:
        others = counted(left, "row")
        yield f"Of the other {others}, {percentages(report.accuracy)} get just the right tags."
    for tag in sorted(report.shares, key=lambda tag: -report.shares[tag].estimate):
        share = f"{names.of_class(tag)!r} is on {percentages(report.shares[tag])} of all rows"
        precision, recall = (percentages(own[tag]) for own in (report.precision, report.recall))
        yield (
            share + f", with a precision of {precision} and a recall of {recall}" * bool(left) + "."
        )


def of_sources(sources: Mapping[str, Source]) -> Iterator[str]:
    """Give each a line, the most accurate first."""
    for name, own in sorted(sources.items(), key=lambda item: -item[1].estimate):
        basis = "by the audit" if own.audited else "by the model's estimate, with no audit"
        yield f"Of the guesses of {name!r}, {percentages(own)} are right, {basis}."


def _first(rows: list[int]) -> str:
    return ", ".join(map(str, rows[:_NAMED])) + " and more" * (len(rows) > _NAMED)


def of_truth(tied: list[int]) -> Iterator[str]:
    yield (
        "The truth of a row that was drawn at random is taken to be its ruling, or else the "
        "majority's answer. So the ranges are no better than those answers."
    )
    if tied:
        yield f"They assume the worst of {counted(len(tied), 'tied row')}. Settle: {_first(tied)}."


def of_certificate(aim: Certify, labels_to_go: int, skipped: int, allowed: int) -> str:
    claim = f"at least {100 * aim.accuracy:.6g}% of all rows are right"
    if not labels_to_go:
        return f"You can stop labelling: {claim}, with {100 * aim.level:.6g}% confidence."
    if skipped > allowed:
        return (
            f"Label some of the {counted(skipped, 'skipped row')}: each may be wrong, and with "
            f"more than {allowed:,} it cannot be shown that {claim}."
        )
    return f"Keep labelling: about {counted(labels_to_go, 'more label')} should show that {claim}."


def rounded_up(bound: float) -> str:
    """Give an upper bound three digits. Rounded down, it would claim too much."""
    step = 10.0 ** (math.floor(math.log10(bound or 1)) - 2)
    return f"{math.ceil(bound / step) * step:.3g}"


def of_numbers(error: Interval, mean: Interval, within: float, left: int) -> Iterator[str]:
    if left:
        shown = error if error[1] or math.isfinite(error[2]) else error._replace(low=-math.inf)
        others = counted(left, "row")
        yield f"On the other {others}, the root mean square error is {figures(shown)}."
    if left and math.isfinite(within):
        most = rounded_up(within)
        yield f"The audit shows that nine in ten of those predictions are within {most}."
    yield f"The mean of all rows is {figures(mean)}."
    if math.isfinite(within) and math.isinf(error[2]):
        yield "Rare extreme values could move both, so their ranges need bounds on the values."


def of_outliers(rows: list[int]) -> Iterator[str]:
    if rows:
        yield (
            f"The model has set aside {counted(len(rows), 'label')} that the others cannot "
            f"explain, in row{'s' * (len(rows) > 1)} {_first(rows)}. "
            "These figures count every label."
        )


def of_audit(record: Record, n_rows: int, halving: int, is_enough: bool = False) -> Iterator[str]:
    """Say what the audit lacks. `halving` more rows would halve its ranges."""
    found = periods(record)
    gone = sum(int((draw.rows == GONE).sum()) for period in found for draw in period.draws)
    skipped = len(record.skipped.difference(record.by_row).intersection(record.audited.tolist()))
    left = n_rows - len(record.skipped.union(record.by_row))
    if waiting := len(record.waiting):
        yield f"The audit still needs the labels of {counted(waiting, 'row')}."
    if skipped:
        yield f"The ranges assume the worst of {counted(skipped, 'skipped audit row')}."
    if gone:
        yield f"The ranges assume the worst of {counted(gone, 'audit row')} gone or edited."
    if left and found[-1].end is not None:
        yield (
            "Labels that were not asked for have come or gone since the audit, so it vouches only "
            "for the predictions that have not changed. A new audit would test them all."
        )
    elif halving:
        yield f"About {counted(halving, 'more audit row')} would halve the ranges."
    elif left and not (waiting or skipped or gone or is_enough):
        yield f"Audit {counted(min(left, 100), 'row')} to measure this."


def of_finding(label: Any, found: Interval | None, done: bool, goal: float) -> str:
    if found is None or not found[0]:
        return f"Keep labelling: no row of {label!r} has been found yet."
    verdict = "You can stop labelling" if done else "Keep labelling"
    least = math.floor(100 * found[1] + 1e-6)
    return (
        f"{verdict}: at least {least}% of the rows of {label!r} have been found. The estimate is "
        f"{found.estimate:.0%}, and the goal is to show {goal:.0%}."
    )
