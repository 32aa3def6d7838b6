"""The goal of predicting each row's class, or on which side of a threshold its value lies."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmocu._goals import sentences, stopping
from fastmocu._goals.accepting import Acceptance, accepted, draws_needed
from fastmocu._goals.betting import Quantity
from fastmocu._goals.evidence import ClassEvidence, ClassPredictions
from fastmocu._goals.goal import Goal, Names, Subject, earlier_half, tested
from fastmocu._goals.people import People
from fastmocu._goals.report import Interval, Report, Source, rows_to_halve
from fastmocu._goals.sources import machines_of
from fastmocu._labels.choices import Period
from fastmocu._types import Floats, Ints, Mask
from fastmocu.criteria import Criterion


class Audited(NamedTuple):
    """Today's predictions, and the evidence of each period of the audit."""

    now: ClassEvidence  # it has the draws that test today's model, if any do
    periods: list[ClassEvidence]
    n_met: int  # the classes of today's model come first, and then any that it has not met

    def members(self, code: int, risk: float) -> Interval:
        """Count the unlabelled rows of a class."""
        return Interval.joined(_count(each, each.members(code), risk) for each in self.periods)

    def matching(self, codes: Ints, risk: float) -> Interval:
        """Count the unlabelled rows whose class is their own among `codes`."""
        return Interval.joined(_count(each, each.matching(codes), risk) for each in self.periods)

    def errors(self, risk: float, code: int | None = None) -> Interval:
        """Count the unlabelled rows whose predictions are wrong, and are this class if given."""
        return Interval.joined(self._errors_by(each, risk, code) for each in self.periods)

    def accepted(self, precision: float, risk: float) -> Ints:
        now = self.now
        unchanged = ((each, each.model.predicted == now.model.predicted) for each in self.periods)
        found = (accepted(each, now.unlabelled & same, precision, risk) for each, same in unchanged)
        return max(found, key=len)

    def _errors_by(self, tested: ClassEvidence, risk: float, code: int | None) -> Interval:
        """Each prediction that has changed since a period may be one error more, or one fewer."""
        now, left = self.now.model, self.now.unlabelled
        then, rows = (
            np.ones(len(left), bool) if code is None else own.predicted == code
            for own in (tested.model, now)
        )
        own = _count(tested, tested.errors(left & then), risk, None if code is None else then)
        changed = np.flatnonzero(left & (tested.model.predicted != now.predicted))
        ends = max(own.low - len(changed), 0), min(own.high + len(changed), (left & rows).sum())
        if not len(changed):
            return own
        # The same draws may flatter today's model, so they can raise its estimate but not lower it.
        before, today = (
            tested.model.predicted[changed],
            ClassEvidence(tested.truth, tested.period, now),
        )
        was_wrong = 1 - now.probs[changed, before] * (before >= 0)
        gain = was_wrong @ then[changed] - (1 - self.now.confidence[changed]) @ rows[changed]
        direct = today.sample_within(rows).estimate(today.errors(left & rows), left & rows)
        return Interval.between(max(own.estimate - float(gain), direct), *ends)


def _count(
    evidence: ClassEvidence, quantity: Quantity, risk: float, within: Mask | None = None
) -> Interval:
    """Sum a quantity over the unlabelled rows, or over those `within` rows that no draw chose."""
    sample, rows = evidence.sample, evidence.unlabelled
    if within is not None:
        sample, rows = evidence.sample_within(within), rows & within
    low, high = sample.interval(quantity, rows, risk)
    estimate = sample.estimate(quantity, rows)
    return Interval.between(estimate, math.ceil(low - 1e-6), math.floor(high + 1e-6))


def _sources(audited: Audited, subject: Subject, risk: float) -> dict[str, Source]:
    now, is_audited = audited.now, any(len(each.answered) for each in audited.periods)
    matching = partial(audited.matching, risk=risk)
    return machines_of(subject, now.model.classes, now.truth, matching, is_audited)


def _people(subject: Subject, names: Names) -> People:
    if (weighed := subject.consensus()) is None:
        return People({}, None, ())
    return People.of(weighed[1], weighed[0], names.of_class)


def with_team(report: Report, subject: Subject, names: Names) -> tuple[str, ...]:
    """Put any team's figures in the report, and return them as sentences."""
    sources, report.agreement, lines = _people(subject, names)
    report.sources = {**report.sources, **sources}
    if lines and subject.record.drawn:
        lines += tuple(sentences.of_truth(list(map(names.of_row, subject.tied()))))
    report._of_team = lines
    return lines


def numbered_truth(told: dict[int, Any], met: list[Any], n_rows: int) -> tuple[list[Any], Floats]:
    """Return the classes, those `met` first, and each row's place among them or NaN."""
    codes = {label: i for i, label in enumerate(dict.fromkeys([*met, *told.values()]))}
    truth = np.full(n_rows, np.nan)
    truth[list(told)] = [codes[label] for label in told.values()]
    return list(codes), truth


def report_of(errors: Interval, left: int) -> Report:
    """Begin a report, from the count of errors among the rows that are `left`."""
    return Report(Interval.between(*(1 - wrong / max(left, 1) for wrong in errors)), {}, {})


def class_figures(
    classes: list[Any],
    n_met: int,
    truth: Floats,
    errors: Interval,
    members: list[Interval],
    unfound: Callable[[int, Interval], Interval] = lambda _, members: members,
) -> Report:
    """Make a report from counts of the unlabelled rows: their errors, and each class's members."""
    left = int(np.isnan(truth).sum())
    report = report_of(errors, left)
    known = np.bincount(truth[~np.isnan(truth)].astype(int), None, len(classes))
    codes = [code for code, count in enumerate(known) if count or code < n_met]
    scale = left / (sum(members[code].estimate for code in codes) or 1)
    for code in codes:
        label, told, (estimate, low, high) = classes[code], int(known[code]), members[code]
        own = Interval.between(scale * estimate, low, high)
        report.shares[label] = Interval(*((told + more) / len(truth) for more in own))
        own = unfound(code, own)
        report.found[label] = Interval.between(*(told / (told + m) if m else 1.0 for m in own))
    return report


class Classes(Goal):
    has_classes = True

    def __init__(self, criterion: Criterion, threshold: float | None = None) -> None:
        super().__init__(criterion)
        self.threshold = threshold

    def class_of(self, label: Any) -> Any:
        return label if self.threshold is None else label > self.threshold

    def audited(self, subject: Subject) -> Audited:
        record, today = subject.record, subject.class_predictions()
        models = [
            (period, today if labels is None else subject.class_predictions(labels))
            for period, labels in tested(record)
        ]
        classes, truth = numbered_truth(self.agreed(subject), today.classes, subject.n_rows)
        classes = list(dict.fromkeys([*classes, *(y for _, own in models for y in own.classes)]))
        found = [ClassEvidence(truth, period, model.among(classes)) for period, model in models]
        now = found[-1]
        if now.period.end is not None:
            now = ClassEvidence(truth, Period([], 0, None), today.among(classes))
        return Audited(now, found, len(today.classes))

    def report(self, subject: Subject, level: float, names: Names) -> Report:
        audited, record, risk = self.audited(subject), subject.record, 1 - level
        now, n = audited.now, subject.n_rows
        left, report = int(now.unlabelled.sum()), self._figures(subject, audited, risk)
        report.sources, accuracy = _sources(audited, subject, risk), report.accuracy

        spread = math.sqrt(accuracy.estimate * (1 - accuracy.estimate))
        half_width = (accuracy.high - accuracy.low) / 2
        halving = rows_to_halve(len(now.answered), len(now.sample.rows), left, half_width, spread)
        report._text = (
            sentences.of_labels(record, n, level),
            *self._sentences(report, names, left, audited.n_met),
            *sentences.of_sources(report.sources),
            *with_team(report, subject, names),
            *sentences.of_audit(record, n, halving),
            self._advise(report, subject, audited, names),
        )
        return report

    def _figures(self, subject: Subject, audited: Audited, risk: float) -> Report:
        classes = audited.now.model.classes
        counts = audited.errors(risk), [audited.members(code, risk) for code in range(len(classes))]
        unfound = partial(self._unfound, subject, audited, risk)
        return class_figures(classes, audited.n_met, audited.now.truth, *counts, unfound)

    def _sentences(self, report: Report, names: Names, left: int, n_met: int) -> Iterator[str]:
        return sentences.of_classes(report, names, left, bool(n_met))

    def _unfound(
        self, subject: Subject, audited: Audited, risk: float, code: int, members: Interval
    ) -> Interval:
        """Count the unlabelled rows of a class, given what the audit says of its `members`."""
        return members

    def _advise(self, report: Report, subject: Subject, audited: Audited, names: Names) -> str:
        """Fill in the report's advice on stopping, and return it as a sentence."""
        now, advice = audited.now, None
        if len(now.model.told) >= stopping.FEWEST_LABELS and np.ptp(now.model.told):
            half = subject.class_predictions(earlier_half(subject.record))
            advice = self._advice(subject, audited, half)
        return stopping.advise(report, advice, int(now.unlabelled.sum()), "points")

    def _advice(
        self, subject: Subject, audited: Audited, half: ClassPredictions
    ) -> stopping.Advice:
        """`half` has the predictions from the earlier half of the labels."""
        earlier = half.among(audited.now.model.classes).predicted
        return stopping.of_classes(audited.now, audited.n_met, earlier, subject.mocu, subject.loss)

    def sources(self, subject: Subject, level: float) -> dict[str, Source]:
        machines = self._machines(subject, 1 - level) if subject.machines() else {}
        return machines | _people(subject, Names()).sources

    def _machines(self, subject: Subject, risk: float) -> dict[str, Source]:
        return _sources(self.audited(subject), subject, risk)

    def accept(self, subject: Subject, precision: float, level: float) -> Ints:
        return self.audited(subject).accepted(precision, 1 - level)

    def acceptance(self, subject: Subject, precision: float, level: float) -> Acceptance:
        rows = (audited := self.audited(subject)).accepted(precision, 1 - level)
        return Acceptance(
            rows, draws_needed(audited.now, subject.record, len(rows), precision, 1 - level)
        )
