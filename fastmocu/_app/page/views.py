"""What the page is told: rows, the state of the work, the report and the labels to review."""

from collections import Counter
from typing import Any

import numpy as np

from fastmocu._app.page.cards import Cards
from fastmocu._app.page.desk import Desk
from fastmocu._app.page.worker import Worker
from fastmocu._goals.sentences import percentages
from fastmocu._tables.table import Table

Json = dict[str, Any]

_LISTED = 30  # rows at a time


class Views:
    def __init__(self, table: Table, cards: Cards, desk: Desk, worker: Worker) -> None:
        self._table, self._cards, self._desk, self._worker = table, cards, desk, worker

    def rows(self, rows: list[int]) -> list[Json]:
        desk = self._desk
        audited = set(desk.answers.audited)
        return [
            {
                "key": desk.answers.keys[row],
                "number": self._table.numbers[row],
                "fields": self._cards.fields(row),
                "label": desk.label_of(row),
                "audit": row in audited,
                "guess": None if row in audited else desk.guesses.get(row),
            }
            for row in rows
        ]

    def state(self) -> Json:
        desk, worker = self._desk, self._worker
        return {
            "classes": desk.classes(),
            "labelled": len(desk.keys),
            "skipped": len(desk.skipped),
            "audit": {"size": len(desk.answers.audited), "waiting": len(desk.waiting())},
            "elsewhere": len(desk.out()),
            "stage": worker.stage,
            "problem": worker.problem or desk.problem,
            "advice": worker.advice,
        }

    def progress(self) -> Json:
        """For the worker's thread."""
        desk, source = self._desk, self._worker.source
        if not len(source.learned):
            return {"advice": "Label some rows first.", "sentences": [], "classes": [], "curve": []}
        report, labels = self._worker.report(), source.labels
        *sentences, advice = str(report).splitlines()
        limit = desk.goal.limit
        keys = np.array(labels.keys) if limit is None else np.array(labels.keys) > limit
        counts = Counter(keys.tolist())
        with desk.lock:
            points = dict(filter(None, [*desk.answers.curve, desk.expected]))
            order = desk.answers.course(np.array(labels.rows)).order
        curve = sorted(point for point in points.items() if point[0] <= len(source.learned))
        if desk.goal.sought is not None:
            found = np.cumsum(keys[order] == desk.goal.sought).tolist()
            curve = [(0, 0), *enumerate(found, 1)]
        classes = [
            {
                "name": source.name(key),
                "labels": counts[key],
                "share": percentages(share),
                "bar": share,
            }
            for key, share in sorted(report.shares.items(), key=lambda item: -item[1].estimate)
            if desk.goal.has_classes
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
        ranked = [row for row, _ in source.suspects(len(source.learned))]
        with desk.lock:
            settled = {row for row, told in desk.answers.told.items() if told.overruled is not None}
            rows = [row for row in ranked if row not in settled][:_LISTED]
            return {"rows": self.rows(rows), "conflicts": list(desk.answers.problems())[:_LISTED]}

    def earlier(self, start: int, only: str | None) -> Json:
        """List answered rows, the latest first. `only` is a class's name, or the mark of a skip."""
        desk = self._desk
        rows = [row for row in (*desk.keys, *desk.skipped) if only in (None, desk.label_of(row))]
        told = desk.answers.told
        rows.sort(key=lambda row: (-told[row].entry if row in told else 0, row))
        return {
            "rows": self.rows(rows[start : start + _LISTED]),
            "more": len(rows) > start + _LISTED,
        }
