"""The goal of showing that the whole table, labels and predictions together, is accurate enough.

The rows that are likely to be wrong are handed over first, which also teaches the model. Draws then
bound the mistakes among the rest. The plan is made anew at every ask.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastmocu._goals import sentences
from fastmocu._goals.accepting import Acceptance
from fastmocu._goals.certificate import Certificate, before, drawn, needed
from fastmocu._goals.classes import Classes, class_figures, numbered_truth, with_team
from fastmocu._goals.goal import Asking, Known, Names, Round, Subject
from fastmocu._goals.planning import RESTS, Plan, calibrated, planned
from fastmocu._goals.report import Interval, Report, Source
from fastmocu._goals.sources import machines_of
from fastmocu._labels.record import OUT, Asked, Staked
from fastmocu._labels.training import Training
from fastmocu._select.request import Request, Selection
from fastmocu._types import Floats, Ints, Mask
from fastmocu.criteria import Certify, WeightedMOCU

_FIRST_LABELS = 20  # are picked only to learn from, as a model's doubts mean little before
_DISPUTED = 0.3  # the doubt of a consensus from which it gets a second opinion
_LEARNING = 400  # labels, up to which the look-ahead chooses among the rows to hand over


class Standing:
    """Today's predictions, what the draws show of them, and the plan for the rest."""

    def __init__(self, goal: "Certifying", subject: Subject) -> None:
        self.record, self._risk = subject.record, 1 - goal.aim.level
        met, self.probs, self.predicted, self.doubts = subject.outlook()
        self.classes, self.truth = numbered_truth(goal.agreed(subject), met, subject.n_rows)
        self.n_met, self.unlabelled = len(met), np.isnan(self.truth)
        self.allowed = math.floor((1 - goal.aim.accuracy) * subject.n_rows + 1e-9)
        final = np.where(self.unlabelled, self.predicted, self.truth).astype(np.int64)
        final[tied := subject.tied()] = -1  # their final labels are not the predictions
        self.skipped = self.unlabelled & self._marked([*self.record.skipped, *tied])
        # Rows that were drawn and are still to be answered, in the order drawn.
        self.waiting = list(filter(self.record.is_open, self.record.drawn_for_certificate))
        rounds: list[Sequence[Staked]] = [self.record.staked]
        rounds += [before(self.record.staked, row) for row in self.waiting[:1]]
        self._shown = [Certificate.of(own, self.classes, final, self.unlabelled) for own in rounds]
        self.certificate = self._shown[0]
        self.is_done = self.most_wrong(self._risk) <= self.allowed

    def most_wrong(self, risk: float) -> int:
        """A draw with no label counts as the worst, so play may also stop just before the first."""
        return min(each.most_wrong(risk) for each in self._shown)

    def _marked(self, rows: Any) -> Mask:
        marks = np.zeros(len(self.truth), bool)
        marks[list(rows)] = True
        return marks

    @cached_property
    def chances(self) -> Floats:
        """[N]: of a mistake, by the model's doubts and by how the earlier ones came out."""
        codes, forecasts = {y: code for code, y in enumerate(self.classes)}, dict[int, Any]()
        for event in self.record.events:
            if isinstance(event, Asked) and event.forecasts is not None:
                forecasts.update(zip(event.rows, event.forecasts, strict=True))
        met = [
            (doubt, codes.get(label) != self.truth[row])
            for row, (label, doubt) in forecasts.items()
            if not self.unlabelled[row] and label is not None
        ]
        earlier, was_wrong = np.array(met, np.float64).reshape(-1, 2).T
        return calibrated(self.doubts, earlier, was_wrong, (self.allowed + 1) / len(self.truth))

    def errors(self, risk: float) -> Interval:
        estimate = self.chances[self.unlabelled].sum()
        return Interval.between(estimate, 0, self.most_wrong(risk))

    def matching(self, codes: Ints, most_wrong: float) -> Interval:
        """Count the unlabelled rows whose truth is their class among `codes`. -1 is none."""
        rows = np.flatnonzero(self.unlabelled & (codes >= 0))
        agreeing, met = np.sum(codes[rows] == self.predicted[rows]), rows[codes[rows] < self.n_met]
        ends = max(agreeing - most_wrong, 0), min(agreeing + most_wrong, len(rows))
        return Interval.between(self.probs[met, codes[met]].sum(), *ends)

    def plan(self, open_: Mask) -> tuple[Plan, bool]:
        """Plan for these rows, if the others that are not skipped get their labels.

        Say too whether that is a fresh start.
        """
        earned, gains, _, _, n_restarts = self.certificate
        chances, stuck = self.chances[open_], gains[self.skipped]
        # Whatever the model is worth, it is enough to leave no more rows than may be wrong.
        spare = max(self.allowed - len(stuck), 0)
        plans = [(Plan(max(len(chances) - spare, 0), np.zeros(len(chances))), False)]
        if len(chances) <= spare or len(stuck) > self.allowed or not self.n_met or self.is_done:
            return plans[0]
        coming = self.unlabelled & ~open_ & ~self.skipped
        short = needed(self._risk, n_restarts) - earned - (self.chances * gains)[coming].sum()
        plans.append((planned(chances, gains[open_], stuck, self.allowed, short), False))
        if short > (anew := needed(self._risk, n_restarts + 1)):
            plans.append((planned(chances, 0 * chances, 0 * stuck, self.allowed, anew), True))
        return min(plans, key=lambda each: each[0].labels)

    def labels_to_go(self) -> int:
        if self.is_done:
            return 0
        open_ = self.unlabelled & ~self.skipped & ~self._marked(self.waiting)
        return max(math.ceil(self.plan(open_)[0].labels) + len(self.waiting), 1)


class Certifying(Classes):
    def __init__(self, criterion: Certify, threshold: float | None = None) -> None:
        super().__init__(criterion, threshold)
        self.aim = criterion

    def asking(self, known: Known, labels: Training) -> Asking:
        return Asking(WeightedMOCU())

    def round(
        self,
        subject: Subject,
        request: Request,
        pick: Callable[[Request], Selection],
        rng: np.random.Generator,
    ) -> Round:
        """Ask for the draws that still wait, then the rows to hand over, and then new draws."""
        now = Standing(self, subject)
        open_ = now.unlabelled.copy() if request.open is None else now.unlabelled & request.open
        waiting = np.array([row for row in now.waiting if open_[row]][: request.size], np.int64)
        again = _second_opinions(subject, request, len(waiting), int(open_.sum()))
        if request.size > open_.sum() + len(again):
            raise ValueError(f"batch_size is {request.size}, but {open_.sum()} rows lack a label")
        picks, staked = np.r_[waiting, again], None
        open_[picks] = False
        if size := request.size - len(picks):
            (_, stakes), is_fresh = now.plan(open_)
            rows, n_labels = np.flatnonzero(open_), len(subject.record.training)
            if n_labels < _FIRST_LABELS or np.sum(stakes != RESTS) < size:
                stakes = np.zeros(len(rows))
            handed = rows[stakes == 0]
            handed = handed[np.argsort(-now.doubts[handed], kind="stable")]
            if len(handed) > size and n_labels < _LEARNING:
                among = np.zeros(len(open_), bool)
                among[handed] = True
                handed = pick(request._replace(size=size, open=among)).indices
            picks = np.r_[picks, handed[:size]]
            if len(picks) < request.size:
                plays = (stakes > 0) & (stakes != RESTS)
                more = request.size - len(picks)
                staked = _staked(now, rows[plays], stakes[plays], more, is_fresh, rng)
                picks = np.r_[picks, staked.rows]
        named = [*now.classes, None]
        codes = np.where(now.unlabelled, now.predicted, -1)
        forecasts = [(named[codes[row]], float(now.doubts[row])) for row in picks]
        asked = Asked(picks.tolist(), self.aim._name, is_free=False, forecasts=forecasts)
        return Round(Selection(picks, now.chances[picks], False), asked, staked)

    def _machines(self, subject: Subject, risk: float) -> dict[str, Source]:
        if not subject.record.staked:
            return super()._machines(subject, risk)
        return _sources(Standing(self, subject), subject, risk)

    def report(self, subject: Subject, level: float, names: Names) -> Report:
        now, record, n = Standing(self, subject), subject.record, subject.n_rows
        if len(record.audited) and not record.staked:
            report = super().report(subject, level, names)
            lines = report._text[:-1]
        else:
            report = self._bounded_figures(now, now.errors(1 - level))
            report.sources = _sources(now, subject, 1 - level)
            lines = (
                sentences.of_labels(record, n, level, record.drawn_for_certificate),
                *self._sentences(report, names, int(now.unlabelled.sum()), now.n_met),
                *sentences.of_sources(report.sources),
                *with_team(report, subject, names),
            )
        report.done, report.labels_to_go = now.is_done, now.labels_to_go()
        skipped = int(now.skipped.sum())
        verdict = sentences.of_certificate(self.aim, report.labels_to_go, skipped, now.allowed)
        report._text = *lines, verdict
        return report

    def _bounded_figures(self, now: Standing, errors: Interval) -> Report:
        """The figures that follow from a bound on the errors alone."""
        each = (np.full(len(now.truth), code) for code in range(len(now.classes)))
        members = [now.matching(codes, errors.high) for codes in each]
        return class_figures(now.classes, now.n_met, now.truth, errors, members)

    def _advise(self, *_: Any) -> str:
        return ""

    def accept(self, subject: Subject, precision: float, level: float) -> Ints:
        """The draws bound the mistakes of all unlabelled rows together, so it is all or none."""
        if not subject.record.staked:
            return super().accept(subject, precision, level)
        now = Standing(self, subject)
        rows = np.flatnonzero(now.unlabelled)
        most = now.most_wrong(1 - level)
        return rows if most <= (1 - precision) * len(rows) + 1e-9 else rows[:0]

    def acceptance(self, subject: Subject, precision: float, level: float) -> Acceptance:
        return Acceptance(self.accept(subject, precision, level), None)


def _second_opinions(subject: Subject, request: Request, n_waiting: int, n_new: int) -> Ints:
    """Choose labelled rows that this person may answer: the disputed, and any to fill the batch."""
    if request.open is None or not subject.record.voices - {None}:
        return np.empty(0, np.int64)
    rows = np.array(sorted(subject.record.by_row), np.int64)
    weighed = subject.consensus()
    doubts = np.zeros(len(rows)) if weighed is None else 1 - weighed[1].sureness
    rows, doubts = rows[request.open[rows]], doubts[request.open[rows]]
    n_disputed = min(np.sum(doubts > _DISPUTED), (request.size - n_waiting + 1) // 2)
    return rows[np.argsort(-doubts, kind="stable")[: max(n_disputed, request.size - n_new)]]


def _staked(
    now: Standing, rows: Ints, stakes: Floats, size: int, is_fresh: bool, rng: np.random.Generator
) -> Staked:
    """Put these rows in play, and draw some."""
    # Each run of a command starts from the same seed, and must not get the same clocks.
    own = np.random.default_rng([int(rng.integers(2**63)), len(now.record.staked)])
    first, times = drawn(stakes, size, own)
    in_play = np.full(len(now.truth), OUT)
    in_play[rows] = now.predicted[rows]
    changed = np.flatnonzero(in_play != now.certificate.in_play)
    used = np.setdiff1d(in_play[changed], OUT)
    changes = np.where(in_play[changed] == OUT, OUT, used.searchsorted(in_play[changed]))
    play = changed, changes, [now.classes[code] for code in used]
    return Staked(rows[first], stakes[first], times, *play, is_fresh, now.record.last_draw_time)


def _sources(now: Standing, subject: Subject, risk: float) -> dict[str, Source]:
    most = now.most_wrong(risk)
    is_audited = most < now.unlabelled.sum()
    return machines_of(
        subject, now.classes, now.truth, lambda codes: now.matching(codes, most), bool(is_audited)
    )
