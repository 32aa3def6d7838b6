"""The only code that changes a model. It keeps the fit in step with the record of labels."""

import copy
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._labels.record import (
    PLAIN,
    VOTE,
    Asked,
    Drawn,
    Event,
    Label,
    Record,
    Skipped,
    Staked,
    Told,
    Withdrawn,
)
from fastmocu._labels.votes import is_team, settled
from fastmocu._progress import Progress
from fastmocu._tables.doubts import LabelWarning
from fastmocu._types import Ints, Mask
from fastmocu.models._base import Knowledge, Model, Outline


class Keeper:
    """Each change is worked out first and then made in one step, so none is ever half done."""

    def __init__(self, model: Model[Any], shows_progress: bool | None) -> None:
        self.model, self._shows_progress = model, shows_progress

    @property
    def record(self) -> Record:
        return self.model._record

    @property
    def outline(self) -> Outline:
        return self.model._outline

    @property
    def warning(self) -> str | None:
        """Why the posterior can no longer be trusted."""
        return self.model._warning()

    def _progress(self) -> Progress:
        return Progress(self._shows_progress, self.model._QUICKER_FIT)

    def _commit(self, knowledge: Knowledge[Any], *events: Event) -> None:
        vars(self.model).update(_knowledge=knowledge, _record=self.record.extended(*events))

    def note(self, *events: Asked | Drawn | Staked | None) -> None:
        """Record a choice of rows, which teaches the model nothing."""
        self.model._record = self.record.extended(*filter(None, events))

    def read(self, labels: Any, is_one: bool) -> tuple[list[Any], list[Any] | None]:
        """Return a user's labels as `tell` takes them, and any `columns` that are news."""
        told, columns = self.model._read_labels(labels, is_one)
        is_known = not self.outline.is_open or self.record.columns.issuperset(columns)
        return told, None if is_known else columns

    def tell(
        self,
        rows: Ints,
        told: list[Any],
        mocu_of: Callable[[Knowledge[Any]], float],
        by: list[str] | None = None,
        columns: list[Any] | None = None,
    ) -> None:
        """Record these labels, or votes, and give the model those that are not the audit's."""
        event = Told(
            rows.tolist(), told, who=by, kind=PLAIN if by is None else VOTE, columns=columns
        )
        is_alone = len(self.record.voices.union(by or [None])) == 1
        if not is_alone or (by is not None and self.first_repeat(rows) is not None):
            labels = self.model._checked_labels(told)
            if self.outline.is_open:
                self.model._warn_of_new([label.value for label in self.record.labels], labels)
            after = self._knowledge_of(self.record.extended(event._replace(labels=labels)))
        elif len(self.record.audited) and (drawn := np.isin(rows, self.record.audited)).any():
            labels = self.model._checked_labels(told)
            after = self._told_outside_audit(rows, labels, drawn)
        else:
            with self._progress() as progress:
                after = self.model._told(rows, told, progress)
            labels = after.labels.last(len(rows))
            if not after.outline.is_numeric:
                labels = [after.outline.names[int(code)] for code in labels]
        try:
            mocu = mocu_of(after)
        except KeyboardInterrupt:  # the labels matter more than the MOCU
            self._commit(after, event._replace(labels=labels))
            raise
        self._commit(after, event._replace(labels=labels, mocu=mocu))

    def _told_outside_audit(self, rows: Ints, labels: list[Any], drawn: Mask) -> Knowledge[Any]:
        after = self.model._knowledge
        if self.outline.is_open:
            held = [label.value for label in self.record.labels]
            self.model._warn_of_new(held, list(compress(labels, drawn)))
        if not drawn.all():
            with self._progress() as progress:
                after = self.model._told(rows[~drawn], list(compress(labels, ~drawn)), progress)
        return _skipping(after, np.setdiff1d(after.labels.skipped, rows))

    def skip(self, rows: Ints) -> None:
        now = self.model._knowledge
        self._commit(_skipping(now, np.union1d(now.labels.skipped, rows)), Skipped(rows.tolist()))

    def forget(self, rows: Ints) -> None:
        event = Withdrawn(rows.tolist())
        if len(self.record.voices) > 1:
            after = self._knowledge_of(self.record.extended(event))
        else:
            after = self._without(rows)
        self._commit(_skipping(after, np.setdiff1d(after.labels.skipped, rows)), event)

    def _without(self, rows: Ints | list[int]) -> Knowledge[Any]:
        labels = self.model._knowledge.labels
        if not (gone := np.isin(labels.rows, rows)).any():
            return self.model._knowledge
        with self._progress() as progress:
            return self.model._forgotten(labels.where(gone), labels.where(~gone), progress)

    def add(self, X: Any, check: Callable[[int], object]) -> None:
        """Take more rows, unless `check` refuses their number."""
        with Progress(self._shows_progress) as progress:
            after = self.model._added(X, progress)
        check(after.outline.n_candidates - self.outline.n_candidates)
        self._commit(after)

    def follow(self, record: Record) -> None:
        """Make this the model's record, such as one that was read from a table's log."""
        vars(self.model).update(_knowledge=self._knowledge_of(record), _record=record)

    def _knowledge_of(self, record: Record) -> Knowledge[Any]:
        after = self.model_of(record.training)._knowledge
        return _skipping(after, np.array(sorted(record.skipped), np.int64))

    def model_of(self, labels: Sequence[Label], anew: bool = False) -> Model[Any]:
        """Return a copy of the model that has learned from these labels in place of its own.

        `anew` asks for the fit to a team's votes that does not depend on their order.
        """
        model, own = copy.copy(self.model), self.model._knowledge.labels
        with self._progress() as progress:
            if is_team(labels) and (weighed := model._voted(labels, progress, anew)) is not None:
                model._knowledge = weighed
                return model
        held = _by_row(zip(own.rows.tolist(), model._as_told(own).tolist(), strict=True))
        labels, had_votes = settled(labels), model._vote_priors() is not None
        wanted = _by_row((label.row, label.value) for label in labels)
        gone = [row for row, ys in held.items() if had_votes or ys != wanted[row][: len(ys)]]
        model._knowledge = self._without(gone)
        for row in gone:
            held[row] = []
        new, seen = [], Counter[int]()
        for label in labels:
            seen[label.row] += 1
            if seen[label.row] > len(held[label.row]):
                new.append(label)
        if new:
            rows, values = np.array([label.row for label in new]), [label.value for label in new]
            # Any doubt about these labels was raised when they were first told.
            quiet = warnings.catch_warnings(action="ignore", category=LabelWarning)
            with quiet, self._progress() as progress:
                model._knowledge = model._told(rows, values, progress)
        return model

    def renamed(self, names: dict[Any, Any], record: Record) -> Model[Any]:
        """Return a copy of the model whose classes have these names, as they have in `record`."""
        model = copy.copy(self.model)
        vars(model).update(_knowledge=model._renamed(names), _record=record)
        return model

    def values(self) -> NDArray[Any]:
        """Return the labels of the record, in an array of the type of the model's outcomes."""
        return self.model._shown([label.value for label in self.record.labels])

    def first_repeat(self, rows: Ints) -> int | None:
        """Find the first of these rows that has a label already, or that came before among them."""
        unlabelled = self.model._knowledge.labels.unlabelled(self.outline.n_candidates)
        answered = self.record.by_row if len(self.record.audited) else {}
        seen = set()
        for i, row in enumerate(rows.tolist()):
            if row in seen or row in answered or not unlabelled[row]:
                return i
            seen.add(row)
        return None


def _skipping(knowledge: Knowledge[Any], rows: Ints) -> Knowledge[Any]:
    return knowledge._replace(labels=knowledge.labels.with_skipped(rows))


def _by_row(labels: Iterable[tuple[int, Any]]) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for row, value in labels:
        found[row].append(value)
    return found
