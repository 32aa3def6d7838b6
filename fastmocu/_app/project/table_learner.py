"""A learner that is kept in step with a table's labels."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmocu import Learner, Report
from fastmocu._app.project.goal import Goal
from fastmocu._goals.audit import Draw
from fastmocu._sampling import evenly
from fastmocu._tables.doubts import LabelWarning
from fastmocu._tables.labels import Labels
from fastmocu._types import Ints
from fastmocu.models._evidence import ONE_DEVIATION, Course
from fastmocu.models._process_model import ProcessModel

_SAMPLE = 500  # rows that stand for the table in a quick estimate


class TableLearner:
    def __init__(self, model: ProcessModel, goal: Goal, seed: int) -> None:
        self.learner, self.goal = Learner(model, goal.criterion, seed=seed), goal
        self.labels, self._model = Labels([], [], [], {}), model

    def update(self, labels: Labels, draws: Sequence[Draw]) -> None:
        """Make these its labels, skips and audit, by telling it only what has changed."""
        learner, history = self.learner, self.learner.history
        self._model._audit = self._model._audit.with_draws(draws)
        held = dict(zip(history.indices.tolist(), history.labels.tolist(), strict=True))
        wanted = dict(zip(labels.rows, labels.keys, strict=True))
        gone = [row for row, key in held.items() if wanted.get(row) != key]
        learner.forget(gone + sorted(set(learner.skipped.tolist()).difference(labels.skipped)))
        new = {row: key for row, key in wanted.items() if held.get(row) != key}
        with warnings.catch_warnings(action="ignore", category=LabelWarning):  # given, with rows
            learner.tell(list(new), list(new.values()))
        learner.skip(labels.skipped)
        self.labels = labels

    @property
    def learned(self) -> Ints:
        """The rows of the model's own labels, which leave out the audit's."""
        return self._model._knowledge.labels.rows

    def n_open(self, pending: Sequence[int] = ()) -> int:
        """Count the rows that can be asked."""
        closed = {*self.labels.rows, *self.labels.skipped, *self.learner.audited.tolist(), *pending}
        return self._model._outline.n_candidates - len(closed)

    def name(self, key: Any) -> str:
        return self.goal.name(key, self.labels)

    def _rows(self, rows: Ints) -> Any:
        fit = self._model._fit
        return fit.pool.features_of(fit.preparation, rows)

    def guesses(self, rows: Ints) -> list[str | None]:
        """Word what the model expects of these rows."""
        if not len(self.learned) or not len(rows):
            return [None] * len(rows)
        if self.goal.is_numeric:
            ends = zip(*self.learner.predict_interval(self._rows(rows)), strict=True)
            return [f"{low:.4g} to {high:.4g}" for low, high in ends]
        probs, classes = self.learner.predict_proba(self._rows(rows)), self._model.classes.tolist()
        return [f"{self.name(classes[p.argmax()])} ({p.max():.0%})" for p in probs]

    def expected(self) -> float | None:
        """Return the accuracy that the model expects, or for numbers its error, if it can tell."""
        values, n = self._model._knowledge.labels.values, self._model._outline.n_candidates
        if not len(values) or not np.ptp(values):
            return None
        rows = self._rows(evenly(n, _SAMPLE))
        if self.goal.has_classes:
            return float(self.learner.predict_proba(rows).max(axis=1).mean())
        low, high = self.learner.predict_interval(rows, ONE_DEVIATION)
        return float(np.sqrt(np.mean(np.square(high - low))) / 2)

    def report(self, course: Course) -> Report:
        return self.learner._report(0.95, course, self.name)

    def suspects(self, most: int) -> list[tuple[int, float]]:
        """List the rows whose labels the others make unlikely, each with that chance."""
        if len(self.learned) < 2:
            return []
        chances, limit = self._model._left_out_chances(), 0.01  # of a density's peak
        if not self.goal.is_numeric:
            limit = 0.4 / max(2, len(self._model.classes))
        places = np.argsort(chances, kind="stable")[:most]
        return [(int(self.learned[i]), float(chances[i])) for i in places if chances[i] < limit]
