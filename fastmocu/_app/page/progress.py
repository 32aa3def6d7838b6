"""Where a project stands, and its one next step, in a newcomer's words."""

import math
from collections import Counter
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastmocu import Report
from fastmocu._app.page.views import Json, Views
from fastmocu._app.project.table_learner import LEVEL, TableLearner
from fastmocu._goals import sentences
from fastmocu._goals.accepting import Acceptance
from fastmocu._goals.finding import ENOUGH_FOUND
from fastmocu._goals.report import Interval
from fastmocu._labels.choices import periods
from fastmocu._tables.cells import counted

_TO_MEASURE = 150  # audit rows. If all are right, that is enough to accept at 95%
_TOO_FEW = 200  # rows, of which an audit would take most
_OWN_WORD = "This is the model's own opinion, which can be far off. An audit measures it."
_RANGE = f"The truth lies in the range in brackets, with {LEVEL:.0%} confidence."


class Step(NamedTuple):
    action: str  # label, review, audit or download
    title: str
    why: str


def progress(views: Views, precision: float) -> Json:
    """For the worker's thread. `precision` is the share of accepted rows that must be right."""
    source, n = views.worker.source, len(views.table.rows)
    record, goal = source.record, source.goal
    found: Json = {"figures": [], "notes": [], "classes": [], "curve": [], "size": _TO_MEASURE}
    found["measure"] = (
        "found" if goal.sought is not None else "accuracy" if goal.has_classes else "error"
    )
    found["team"] = []
    found["canAccept"], found["hasModel"] = goal.has_classes, source.can_predict
    step = Step("label", "Label some rows", "The model has nothing to learn from yet.")
    if record.by_row and not record.training:
        step = step._replace(why="The model does not learn from an audit's labels, so it has none.")
    if not _n_open(source, n):
        step = Step("download", "Download the table", "Every row is answered.")
    if source.task.certify is not None:
        return found | _certifying(views, n)
    if source.can_predict:
        report = views.worker.report()
        accepts = goal.has_classes and goal.sought is None and len(record.by_row) < n
        accepted = source.acceptance(precision) if accepts else None
        found["size"] = (accepted and accepted.needed) or _TO_MEASURE
        found["figures"] = _figures(source, report, accepted, precision, n) + _sources(report)
        found["notes"] = list(sentences.of_audit(record, n, 0, is_enough=True))
        found["classes"], found["curve"] = _classes(source, report), _curve(views)
        found["team"] = report._of_team
        step = _step(views, report, accepted, precision)
    if waiting := len(record.waiting):
        why = "They were drawn at random, so they show how good the predictions really are."
        step = Step("label", f"Label the audit's {counted(waiting, 'remaining row')}", why)
    found["size"] = min(found["size"], _n_open(source, n) - waiting)
    return found | {"step": step._asdict()}


def _certifying(views: Views, n: int) -> Json:
    """The one loop of labelling is all there is to do, so no audit is offered."""
    source, report = views.worker.source, views.worker.report()
    verdict, left = report._verdict, n - len(source.record.by_row)
    step = Step("label", "Label more rows", verdict)
    if report.done or not _n_open(source, n):
        step = Step("download", "Download the table", verdict)
    least = math.floor(1000 * (1 - left * (1 - report.accuracy.low) / n) + 1e-6) / 1000
    meaning = (
        f"Of all rows, with your labels and the predictions. It holds with {LEVEL:.0%} confidence."
    )
    figures = [("Shown to be right", f"at least {least:.1%}", meaning), *_sources(report)]
    return {
        "step": step._asdict(),
        "size": 0,
        "team": report._of_team,
        "figures": figures,
        "classes": _classes(source, report),
    }


def _sources(report: Report) -> list[tuple[str, str, str]]:
    ranked = sorted(report.sources.items(), key=lambda item: -item[1].estimate)
    return [
        (
            f"Right guesses of “{name}”",
            sentences.percentages(own),
            _RANGE if own.audited else _OWN_WORD,
        )
        for name, own in ranked
        if not own.is_person
    ]


def _n_open(source: TableLearner, n: int) -> int:
    return n - len(source.record.skipped.union(source.record.by_row))


def _step(views: Views, report: Report, accepted: Acceptance | None, precision: float) -> Step:
    source, advice = views.worker.source, report._verdict
    left = _n_open(source, len(views.table.rows))
    if left and not report.done:
        return Step("label", "Label more rows", advice)
    latest = periods(source.record)[-1]
    is_audited = bool(latest.draws) and latest.end is None
    conflicts, suspects, checks = views.doubts()
    # Mending a label that the model has learned from would weaken an audit.
    if count := len(checks) if is_audited else len(conflicts) + len(suspects):
        why = "Some of them may be slips. Give each its label again, or a better one."
        return Step("review", f"Review {counted(count, 'label')}", why)
    if not left or source.goal.sought is not None:
        return Step("download", "Download the table", advice if left else "Every row is answered.")
    if accepted and accepted.needed:
        share = f"{100 * precision:g}%"
        why = f"That is likely to be enough to accept the surest predictions as {share} right."
        return Step("audit", f"Audit {accepted.needed:,}{' more' * is_audited} rows", why)
    if not is_audited and accepted and left < _TOO_FEW:
        why = "An audit would take most of them, and labelling them all leaves nothing to doubt."
        return Step("label", f"Label the last {counted(left, 'row')}", why)
    if not is_audited:
        why = f"{advice} Rows drawn at random now show how good the predictions really are."
        return Step("audit", f"Audit {counted(min(left, _TO_MEASURE), 'row')}", why)
    return Step("download", "Download the table", f"{advice} The audit has measured the result.")


def _figures(
    source: TableLearner, report: Report, accepted: Acceptance | None, precision: float, n: int
) -> list[tuple[str, str, str]]:
    """Give each figure's title, its value, and what it means."""
    record, goal = source.record, source.goal
    if goal.sought is not None:
        count = sum(map(goal.is_find, goal.agreed(source.predictor).values()))
        found = [(f"Rows of “{source.name(goal.sought)}” found", f"{count:,}", "")]
        if not count:
            return found
        estimate, low, _ = report.found[goal.sought]
        least = (
            f"This holds with {LEVEL:.0%} confidence, and rises as a run of picks finds nothing."
        )
        return [
            *found,
            ("Their share of all there are", f"about {estimate:.0%}", "The model's estimate."),
            ("That share is at least", f"{math.floor(100 * low + 1e-6)}%", least),
            ("The goal", f"{ENOUGH_FOUND:.0%}", "You can stop once at least this share is shown."),
        ]
    if not (left := n - len(record.by_row)):
        return []
    is_measured = bool(record.by_row.keys() & record.audited.tolist())
    rows = f"Of the {counted(left, 'row')} without a label."
    if not goal.has_classes:
        basis = "From the audit." if is_measured else _OWN_WORD
        error = f"{rows} It is the root of the mean square miss. {basis}"
        found = [("The usual error", sentences.figures(report.accuracy), error)]
        if math.isfinite(within := report.within or 0):
            most = sentences.rounded_up(within)
            found += [("Nine in ten are within", most, f"With {LEVEL:.0%} confidence.")]
        return [*found, ("The mean of all rows", sentences.figures(report.shares["mean"]), "")]
    right = sentences.percentages(report.accuracy)
    basis = (
        _RANGE
        if "(" in right
        else "The audit is too small to say more."
        if is_measured
        else _OWN_WORD
    )
    title = "Rows that get just the right tags" if report.recall else "Predictions that are right"
    found = [(title, right, f"{rows} {basis}")]
    if accepted is not None and is_measured:
        meaning = f"The audit shows that at least {100 * precision:g}% of these are right."
        meaning = meaning * bool(len(accepted.rows)) + f" {accepted.advice()}" * (
            len(accepted.rows) < left
        )
        found += [("Predictions that can be accepted", f"{len(accepted.rows):,}", meaning.strip())]
    return found


def _classes(source: TableLearner, report: Report) -> list[Json]:
    if not (goal := source.goal).has_classes:
        return []
    labels = goal.agreed(source.predictor).values()
    counts = Counter(chain.from_iterable(labels) if source.task.has_tags else labels)
    is_audited = len(source.record.audited) > len(source.record.waiting)

    def shown(own: Interval) -> str:
        return sentences.percentages(own) if is_audited else f"about {own.estimate:.0%}"

    return [
        {
            "name": source.name(key),
            "labels": counts[key],
            "share": shown(share),
            "bar": share.estimate,
            "quality": [shown(own[key]) for own in (report.precision, report.recall) if own],
        }
        for key, share in sorted(report.shares.items(), key=lambda item: -item[1].estimate)
    ]


def _curve(views: Views) -> list[tuple[int, float]]:
    """Pair numbers of labels with what the model expected then, or with the finds so far."""
    desk, source = views.desk, views.worker.source
    if (goal := source.goal).sought is not None:
        finds = list(map(goal.is_find, goal.agreed(source.predictor).values()))
        return [(0, 0), *enumerate(np.cumsum(finds).tolist(), 1)]
    with desk.lock:
        points = dict(filter(None, [*desk.answers.curve, desk.expected]))
    return sorted(point for point in points.items() if point[0] <= len(source.record.training))
