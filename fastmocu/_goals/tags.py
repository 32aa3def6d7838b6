"""The goals of rows that have tags. A row counts as right if all of its tags are."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from fastmocu._goals import sentences, stopping
from fastmocu._goals.certifying import Certifying, Standing
from fastmocu._goals.classes import Audited, Classes, report_of
from fastmocu._goals.evidence import ClassEvidence, ClassPredictions
from fastmocu._goals.finding import Finding
from fastmocu._goals.goal import Known, Names, Subject
from fastmocu._goals.report import Interval, Report
from fastmocu._goals.tag_evidence import SetChances, TagPredictions
from fastmocu._labels.tags import marks_of
from fastmocu._labels.training import Training
from fastmocu._types import Floats


class Tagging(Classes):
    def _figures(self, subject: Subject, audited: Audited, risk: float) -> Report:
        now = audited.now
        report = _begun(audited.errors(risk), int(now.unlabelled.sum()))
        for tag, truth in _truths(_each(now.model).tags, now.model.classes, now.truth):
            own = _of_tag(audited, tag, truth)
            members = own.members(1, risk)
            unfound = self._unfound(subject, own, risk, 1, members)
            wrong = own.errors(risk, 1), own.errors(risk / 2, 1), own.errors(risk / 2, 0)
            _add(report, tag, own.now.model, truth, members, unfound, *wrong)
        return report

    def _sentences(self, report: Report, names: Names, left: int, n_met: int) -> Iterator[str]:
        return sentences.of_tags(report, names, left)

    def _advice(
        self, subject: Subject, audited: Audited, half: ClassPredictions
    ) -> stopping.Advice:
        now, earlier = _each(audited.now.model), _each(half)
        rows = np.zeros(now.predicted.shape, bool)
        for place, tag in enumerate(now.tags):
            rows[:, place] = earlier.of_tag(tag).predicted
        unseen = audited.now.unseen
        predictions = now.probs[unseen], now.predicted[unseen], rows[unseen]
        return stopping.of_tags(*predictions, len(now.learned), subject.mocu / subject.loss.scale)


class FindingTag(Finding, Tagging):
    def is_find(self, label: Any) -> bool:
        return self.sought in label

    def _choices(self, known: Known) -> list[Any]:
        return known.classes

    def _has_find(self, known: Known, labels: Training, code: int) -> bool:
        return any(self.is_find(known.outcomes[own]) for own in np.unique(labels.outcomes))


class CertifyingTags(Certifying, Tagging):
    def _bounded_figures(self, now: Standing, errors: Interval) -> Report:
        """No tag can be wrong on more rows than are not wholly right."""
        rows, each = now.unlabelled, cast(SetChances, now.probs).each
        report = _begun(errors, int(rows.sum()))
        for tag, truth in _truths(each.tags, now.classes, now.truth):
            model = each.of_tag(tag)
            chances, given = model.probs[rows, 1], model.predicted[rows] == 1
            extra, missed = (
                Interval.between(own.sum(), 0, min(errors.high, len(own)))
                for own in (1 - chances[given], chances[~given])
            )
            members = Interval.between(chances.sum(), *(given.sum() + np.r_[-extra[2], missed[2]]))
            _add(report, tag, model, truth, members, members, extra, extra, missed)
        return report


def _begun(errors: Interval, left: int) -> Report:
    report = report_of(errors, left)
    report.precision, report.recall = {}, {}
    return report


def _each(model: ClassPredictions) -> TagPredictions:
    return cast(SetChances, model.probs).each


def _truths(tags: list[Any], sets: list[Any], truth: Floats) -> Iterator[tuple[Any, Floats]]:
    """Give each tag with its truth: 1 or 0 for a labelled row, and else NaN."""
    places = np.nan_to_num(truth).astype(np.int64)
    for tag, has in zip(tags, marks_of(sets, tags).T, strict=True):
        yield tag, np.where(np.isnan(truth), np.nan, has[places])


def _of_tag(audited: Audited, tag: Any, truth: Floats) -> Audited:
    def seen(evidence: ClassEvidence) -> ClassEvidence:
        return ClassEvidence(truth, evidence.period, _each(evidence.model).of_tag(tag))

    periods = list(map(seen, audited.periods))
    is_latest = audited.now is audited.periods[-1]
    return Audited(periods[-1] if is_latest else seen(audited.now), periods, 2)


def _add(
    report: Report,
    tag: Any,
    model: ClassPredictions,
    truth: Floats,
    members: Interval,
    unfound: Interval,
    *wrong: Interval,
) -> None:
    """Put a tag's figures in the report, from counts of the unlabelled rows.

    `wrong` counts the rows that are given it wrongly, and then, at half the risk each, those again
    and the rows that miss it.
    """
    (extra, wider, missed), told = wrong, int(np.sum(truth == 1))
    given = int(model.predicted[np.isnan(truth)].sum())
    report.shares[tag] = Interval(*((told + more) / len(truth) for more in members))
    report.found[tag] = Interval.between(*(told / (told + m) if m else 1.0 for m in unfound))
    report.precision[tag] = _share([given - n for n in extra], extra)
    report.recall[tag] = _share([given - n for n in wider], missed)


def _share(right: list[float], wrong: Interval) -> Interval:
    """Both run from the estimate to the best and the worst case. Of no rows, nothing is known."""
    estimate, high, low = (
        yes / (yes + no) if yes + no else none
        for yes, no, none in zip(right, wrong, (0.0, 1.0, 0.0), strict=True)
    )
    return Interval.between(estimate, low, high)
