"""What the page is told: rows, the state of the work, the report and the labels to review."""

from collections import Counter
from typing import Any

import numpy as np

from fastmocu._app.page.cards import Cards
from fastmocu._app.page.desk import Desk
from fastmocu._app.page.worker import Worker
from fastmocu._goals.sentences import percentages
from fastmocu._labels.record import Skipped, Told
from fastmocu._tables.table import Table

Json = dict[str, Any]

_LISTED = 30  # rows at a time


class Views:
    def __init__(self, table: Table, cards: Cards, desk: Desk, worker: Worker) -> None:
        self._table, self._cards, self._desk, self._worker = table, cards, desk, worker

    def rows(self, rows: list[int]) -> list[Json]:
        desk = self._desk
        audited = set(desk.record.audited.tolist())
        return [
            {
                "key": desk.answers.rows.key_of(row),
                "number": self._table.numbers[row],
                "fields": self._cards.fields(row),
                "label": desk.label_of(row),
                "picked": desk.picked.get(row),
                "audit": row in audited,
                "guess": None if row in audited else desk.guesses.get(row),
            }
            for row in rows
        ]

    def state(self) -> Json:
        desk, worker = self._desk, self._worker
        return {
            "classes": desk.classes(),
            "labelled": len(desk.record.by_row),
            "skipped": len(desk.record.skipped),
            "audit": {"size": len(desk.record.audited), "waiting": len(desk.record.waiting)},
            "elsewhere": len(desk.out()),
            "stage": worker.stage,
            "problem": worker.problem,
            "advice": worker.advice,
        }

    def progress(self) -> Json:
        """For the worker's thread."""
        desk, source = self._desk, self._worker.source
        if not source.record.training:
            return {"advice": "Label some rows first.", "sentences": [], "classes": [], "curve": []}
        report, record, goal = self._worker.report(), source.record, source.goal
        *sentences, advice = str(report).splitlines()
        told = [goal.class_of(label.value) for label in record.labels]
        counts = Counter(told)
        with desk.lock:
            points = dict(filter(None, [*desk.answers.curve, desk.expected]))
        curve = sorted(point for point in points.items() if point[0] <= len(record.training))
        if goal.sought is not None:
            curve = [(0, 0), *enumerate(np.cumsum([y == goal.sought for y in told]).tolist(), 1)]
        classes = [
            {
                "name": source.name(key),
                "labels": counts[key],
                "share": percentages(share),
                "bar": share,
            }
            for key, share in sorted(report.shares.items(), key=lambda item: -item[1].estimate)
            if source.goal.has_classes
        ]
        return {
            "advice": advice,
            "done": report.done,
            "sentences": sentences,
            "classes": classes,
            "curve": curve,
        }

    def suspects(self) -> Json:
        """For the worker's thread. A label that has been confirmed is no longer suspect."""
        desk, source = self._desk, self._worker.source
        ranked = source.suspects()
        with desk.lock:
            settled = {
                row for row, told in desk.answers.logged.items() if told.overruled is not None
            }
            rows = [row for row in ranked if row not in settled][:_LISTED]
            return {"rows": self.rows(rows), "conflicts": list(desk.answers.problems())[:_LISTED]}

    def earlier(self, start: int, only: str | None) -> Json:
        """List answered rows, the latest first. `only` is a class's name, or the mark of a skip."""
        desk = self._desk
        events = [e for e in desk.record.events if isinstance(e, Told | Skipped)]
        latest = dict.fromkeys(row for event in reversed(events) for row in event.rows)
        answered = (row for row in latest if not desk.record.is_open(row))
        rows = [row for row in answered if only in (None, desk.label_of(row))]
        return {
            "rows": self.rows(rows[start : start + _LISTED]),
            "more": len(rows) > start + _LISTED,
        }
