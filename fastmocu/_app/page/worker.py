"""The one thread that has the learner. It picks rows ahead, and does the page's slow jobs."""

import queue
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NoReturn, TypeVar

import numpy as np

from fastmocu import Report
from fastmocu._app.page.desk import Desk
from fastmocu._app.project.table_learner import TableLearner
from fastmocu._goals.stopping import FEWEST_LABELS
from fastmocu._labels.record import Record
from fastmocu._progress import watching

Result = TypeVar("Result")

_FEWEST, _MOST = 8, 64  # picks in a round
_GROWTH = 1.25  # of the labels, at which the advice on stopping is renewed unasked


class Worker:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self.stage: tuple[str, float | None] | None = ("choosing rows", None)
        self.problem: str | None = None
        self.advice: str | None = None  # to stop, if that is the advice
        self.labels_to_go: int | None = None
        self._handed_out = self._advised_at = 0
        self._report: tuple[Record, Report] | None = None

    def call(self, job: Callable[[], Result]) -> Result:
        """From another thread: wait for a job, which may use `source`, on the latest labels."""
        future: Future[Result] = Future()
        self._jobs.put((job, future))
        self._desk.changed.set()
        return future.result()

    def run(self, source: TableLearner, remake: Callable[[], TableLearner]) -> NoReturn:
        """`remake` makes the learner anew, as it must be if its fixed classes or guesses change."""
        self.source, self._remake = source, remake
        with watching(self._show):
            while True:
                self._desk.changed.clear()
                self._step()
                self.stage = None
                self._desk.changed.wait(1)

    def _show(self, stage: str, share: float | None = None) -> None:
        self.stage = stage, share

    def _step(self) -> None:
        jobs = [self._jobs.get() for _ in range(self._jobs.qsize())]  # before the labels are read
        try:
            self._round()
            self.problem = None
        except (
            ValueError,
            MemoryError,
            OSError,
        ) as error:  # an undo may mend it, so the page goes on
            self.problem = str(error)
        for job, future in jobs:
            try:
                if self.problem:
                    raise ValueError(self.problem)
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    def _round(self) -> None:
        desk = self._desk
        with desk.lock:
            record, stock = desk.record, min(len(desk.stock(who)) for who in desk.people())
        if record is not self.source.record and self.source.is_outdated(record):
            self._show("reading the table")
            self.source = self._remake()
        source = self.source
        if is_new := record is not source.record:
            self._show("learning from the labels")
            source.follow(record)
        if is_new or stock < _FEWEST // 2:
            self._restock()
        if is_new:
            expected, n = source.expected(), len(record.training)
            desk.expected = None if expected is None else (n, float(f"{expected:.4g}"))
            is_search = source.goal.sought is not None
            due = self._advised_at + 10 if is_search else _GROWTH * self._advised_at
            if n >= max(FEWEST_LABELS, due) or desk.task.certify is not None:
                self.report()

    def _restock(self) -> None:
        """Replace the picks, but for those that are likely to be handed out meanwhile."""
        with (desk := self._desk).lock:
            pace, self._handed_out = desk.handed_out - self._handed_out, desk.handed_out
            desk.out()  # tabs that have gone quiet go
            people = desk.people()
            desk.queues = {who: desk.stock(who) for who in people}
        self._show("choosing rows")
        for place, who in enumerate(people):
            self._restock_for(who, -(-pace // len(people)), people[:place])

    def _restock_for(self, who: str | None, pace: int, served: list[str | None]) -> None:
        desk, source = self._desk, self.source
        with desk.lock:
            others = {row for other in served for row in desk.stock(other)}
            kept = [row for row in desk.stock(who) if row not in others][:pace]
            answered = desk.record.by_row.keys() - source.record.by_row.keys()
            passed = desk.answers.votes.passed.get(who or "", ())
            pending = [*desk.out(), *kept, *others, *answered, *passed, *desk.record.skipped]
        size = int(np.clip(3 * pace, _FEWEST, _MOST))
        asked, staked = source.ask(size, pending, who) or (None, None)
        rows = kept + list(asked.rows if asked else ())
        guesses = dict(zip(rows, source.guesses(np.array(rows, np.int64)), strict=True))
        with desk.lock:
            if staked is not None:
                desk.answers.stake(staked)
            if asked and asked.forecasts:
                desk.forecasts |= zip(asked.rows, asked.forecasts, strict=True)
            desk.queues[who], desk.guesses = rows, desk.guesses | guesses
            desk.picked |= dict.fromkeys(asked.rows, asked.criterion) if asked else {}
        if staked is not None:  # the next person's draws follow these
            source.follow(source.record.extended(staked))

    def report(self) -> Report:
        record = self.source.record
        if self._report is None or self._report[0] is not record:
            self._show("judging the progress")
            self._report = record, (report := self.source.report())
            self.labels_to_go = report.labels_to_go
            self._advised_at = len(record.training)
            self.advice = report._verdict if report.done else None
        return self._report[1]
