"""A model that follows a table's record, and what the commands and the page want of it."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, cast

import numpy as np

from fastmocu import _tuning
from fastmocu._app.project.guess_columns import Meanings, TableGuesses
from fastmocu._app.project.tag_book import TagBook
from fastmocu._app.project.task import Task
from fastmocu._gaussian.pool_fit import is_due
from fastmocu._goals.accepting import Acceptance
from fastmocu._goals.classes import Classes
from fastmocu._goals.goal import Names
from fastmocu._goals.report import Report
from fastmocu._goals.suspects import suspected
from fastmocu._labels.record import Asked, Event, Label, Record, Staked, Told
from fastmocu._labels.tags import renamed
from fastmocu._labels.votes import settled
from fastmocu._sampling import evenly
from fastmocu._saving.learners import Saved
from fastmocu._tables.table import Table
from fastmocu._types import Ints, Mask
from fastmocu.criteria import Find
from fastmocu.models._keeper import Keeper
from fastmocu.models._picker import Options, Picker
from fastmocu.models._predictor import ONE_DEVIATION
from fastmocu.models._process_model import ProcessModel
from fastmocu.models._tag_predictor import predictor_of

LEVEL = 0.95
_SAMPLE = 500  # rows that stand for the table in a quick estimate


def fitted_first(record: Record) -> list[Label]:
    """Return the labels that a learner which was told them batch by batch last fitted in full.

    The rest are quickly added to that fit. Where labels are few, or a team's, none are set apart.
    """
    labels, tuning, size = record.training, _tuning.current(), 0
    for n in accumulate(len(list(batch)) for _, batch in groupby(y.batch for y in labels)):
        size = n if is_due(n, size, tuning) else size
    return labels[:size] if size > tuning.refitted_labels and len(record.voices) < 2 else []


class TableLearner:
    def __init__(
        self,
        model: ProcessModel,
        table: Table,
        task: Task,
        seed: int,
        guessing: tuple[TableGuesses, Meanings] | None = None,
    ) -> None:
        """`guessing` has the table's guesses, and what the model has taken them to mean."""
        self.task, self.model, self._numbers, self._guessing = task, model, table.numbers, guessing
        self._keeper = Keeper(model, None)
        self._names: dict[Any, str] = {}
        self._aim(np.random.default_rng(seed))

    def _aim(self, rng: np.random.Generator) -> None:
        self.goal = self.task.goal
        self._picker = Picker(self.model, self.goal.criterion, Options(), rng)
        self.predictor = predictor_of(self._keeper, self._picker)

    @property
    def record(self) -> Record:
        return self._keeper.record

    @property
    def can_predict(self) -> bool:
        return bool(self.record.training or self.predictor.machine_names())

    def is_outdated(self, record: Record) -> bool:
        """Say whether the model must be made anew, as its fixed classes or guesses have changed."""
        declared = list(self.task.labels.declared)
        if declared and declared != self.model.classes.tolist():
            return True
        return (
            self._guessing is not None and self._guessing[0].meanings(record) != self._guessing[1]
        )

    def follow(self, record: Record) -> None:
        self.task.labels.check(record, self._numbers)
        self._keeper.follow(record)
        if self.goal is not self.task.goal:
            self._aim(self._picker.rng)
        self._names = self.task.labels.names(record)

    def name(self, label: Any) -> str:
        """Return a class, or a set of tags, as it is shown."""
        if isinstance(label, tuple):
            return ", ".join(map(self.name, label)) or "no tag"
        return self._names.get(label, label)

    def cell(self, label: Any) -> Any:
        """Return the same as it is written in a table."""
        if isinstance(book := self.task.labels, TagBook):
            return book.form.cell(list(map(self.name, label)))
        return self.name(label)

    def ask(
        self, most: int, pending: Sequence[int] = (), by: str | None = None
    ) -> tuple[Asked, Staked | None] | None:
        """Pick up to so many rows for a person or for anyone, or return None if none is open."""
        waiting = np.array(pending, np.int64)
        open_ = cast(Mask, self._picker.open(by))
        if not (size := min(most, len(np.setdiff1d(np.flatnonzero(open_), waiting)))):
            return None
        return self._picker.ask(self.predictor, size, "greedy", None, waiting, by)[1:]

    def final_labels(self) -> dict[int, Any]:
        """Return the label of each row that has any, as it is shown."""
        agreed = self.predictor.agreed(anew=True).items()
        if not self.goal.has_classes:
            return dict(agreed)
        return {row: self.cell(self.goal.class_of(label)) for row, label in agreed}

    def disagreements(self) -> list[int]:
        """List the rows whose votes differ and that have no ruling, the most doubtful first."""
        if (weighed := self.predictor.consensus()) is None:
            return []
        by_row, consensus = self.record.by_row, weighed[1]
        rows = [
            row for row, labels in by_row.items() if len({y.value for y in settled(labels)}) > 1
        ]
        sure = consensus.sureness[consensus.ballots.rows.searchsorted(rows)]
        return [rows[i] for i in np.argsort(sure, kind="stable")]

    def guesses(self, rows: Ints) -> list[str | None]:
        """Word what the model expects of these rows."""
        if not self.can_predict or not len(rows):
            return [None] * len(rows)
        inputs = self.predictor.inputs_of(rows)
        if self.task.is_numeric:
            return [
                f"{low:.4g} to {high:.4g}" for low, high in self.predictor.interval(inputs, 0.9)
            ]
        labels, confidence, _ = self.predictor.decided(inputs)
        return [f"{self.name(y)} ({p:.0%})" for y, p in zip(labels, confidence, strict=True)]

    def expected(self) -> float | None:
        """Return the accuracy that the model expects, or for numbers its error, if it can tell."""
        if len({label.value for label in self.record.training}) < 2:
            return None
        inputs = self.predictor.inputs_of(evenly(len(self._numbers), _SAMPLE))
        if self.goal.has_classes:
            return float(self.predictor.decided(inputs).confidence.mean())
        widths = np.diff(self.predictor.interval(inputs, ONE_DEVIATION))
        return float(np.sqrt(np.mean(np.square(widths))) / 2)

    def report(self) -> Report:
        return self.goal.report(self.predictor, LEVEL, Names(self.name, self._numbers.__getitem__))

    def acceptance(self, precision: float) -> Acceptance:
        if not isinstance(self.goal, Classes) or not 0 < precision <= 1:
            raise ValueError("only classes can be accepted, at a precision above 0 and up to 100%")
        return self.goal.acceptance(self.predictor, precision, LEVEL)

    def finished(self, column: str) -> Saved:
        """Return the learner as it is saved, with its classes under the names that are shown."""
        names = {} if self.task.is_numeric else self._names
        record = Record().extended(*(self._renamed(event, names) for event in self.record.events))
        criterion = self.goal.criterion
        if self.goal.sought is not None:
            criterion = Find(names.get(self.goal.sought, self.goal.sought))
        model = self._keeper.renamed(names, record)
        guesses = None if self._guessing is None else self._guessing[0].columns._asdict()
        form = None
        if isinstance(book := self.task.labels, TagBook):
            former = (tag for tag, own in book.listings.items() if own.into)
            spellings = {tag: self.name(book.resolved(tag)) for tag in former}
            form = {"form": list(book.form), "former": list(spellings.items())}
        return Saved(model, criterion, Options(), self._picker.rng, False, column, guesses, form)

    def _renamed(self, event: Event, names: dict[Any, str]) -> Event:
        if isinstance(event, Asked):
            forecasts = event.forecasts and [
                (renamed(y, names), doubt) for y, doubt in event.forecasts
            ]
            return event._replace(sought=names.get(event.sought, event.sought), forecasts=forecasts)
        if isinstance(event, Staked):
            return event._replace(classes=[renamed(label, names) for label in event.classes])
        if not isinstance(event, Told):
            return event
        kept = [i for i, label in enumerate(event.labels) if self.predictor.can_take(label)]
        rows, labels, typed = (
            [own[i] for i in kept] for own in (event.rows, event.labels, event.typed or ())
        )
        who = [event.who[i] for i in kept] if isinstance(event.who, list) else event.who
        labels = [renamed(label, names) for label in labels]
        return event._replace(rows=rows, labels=labels, typed=typed, who=who)

    def suspects(self) -> list[int]:
        """List the rows whose labels the others make unlikely, the least likely first."""
        if len(self.record.training) < 2:
            return []
        rows, chances = self.predictor.left_out()
        is_suspect = suspected(chances, 0 if self.task.is_numeric else self.predictor.n_choices)
        # To correct only those draws that the model doubts would flatter it.
        is_suspect &= ~np.isin(rows, self.record.drawn_for_certificate)
        return rows[is_suspect][np.argsort(chances[is_suspect], kind="stable")].tolist()

    def likelier(self, rows: list[int]) -> list[str | None]:
        """Word what the other labels make of these rows, which the model has learned from."""
        if self.task.is_numeric or not rows:
            return self.guesses(np.array(rows, np.int64))
        best = dict(zip(*self.predictor.left_out_classes(), strict=True))
        return [self.name(best.get(row)) for row in rows]

    def audit_checks(self) -> list[int]:
        """List the audit's rows that may be slips, each with another that is there by chance.

        So that the model's opinion cannot sway the second look, nothing shows which is which.
        """
        told = self.predictor.agreed()
        rows = [row for row in self.record.audited.tolist() if row in told]
        if not rows or not self.record.training:
            return []
        inputs, labels = self.predictor.inputs_of(np.array(rows)), [told[row] for row in rows]
        if self.task.is_numeric:
            low, high = self.predictor.interval(inputs, 0.998).T
            is_odd = (labels < low) | (labels > high)
        else:
            is_odd = suspected(self.predictor.chances_of(inputs, labels), self.predictor.n_choices)
        others = np.flatnonzero(~is_odd)
        beside = (
            np.r_[others, others[:1]][others.searchsorted(np.flatnonzero(is_odd))]
            if len(others)
            else []
        )
        return sorted({rows[i] for i in (*np.flatnonzero(is_odd), *beside)})
