"""A saved model, as it predicts other tables a part at a time."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastmocu._app.project.guess_columns import BY_NAMES, GuessColumns, meaning_of
from fastmocu._app.project.output import Columns, final, predicted
from fastmocu._app.project.table_learner import LEVEL
from fastmocu._app.project.tag_book import TagBook
from fastmocu._app.project.task import Task
from fastmocu._features.drift import FEWEST, UNFAMILIAR, DriftTest
from fastmocu._goals import sentences
from fastmocu._goals.goal import Names
from fastmocu._labels.guesses import no_class_message
from fastmocu._saving import learners
from fastmocu._tables import pictures
from fastmocu._tables.cells import counted, listed, marks_gap, text
from fastmocu._tables.labels import SKIP, key_of
from fastmocu._tables.table import Table
from fastmocu._tables.tag_cells import TagForm
from fastmocu.models._keeper import Keeper
from fastmocu.models._picker import Picker
from fastmocu.models._process_model import ProcessModel
from fastmocu.models._tag_predictor import predictor_of

_FALSE_ALARMS = 0.01
_NAMED = 5  # columns


class FinishedModel:
    def __init__(self, path: Path, probabilities: bool, precision: float | None) -> None:
        """Open a saved learner, for the output options of `predict`."""
        saved = learners.read(path, dict.fromkeys(["probs", "targets", "likelihood", "goal"]))
        model = saved.model
        if not isinstance(model, ProcessModel) or not (
            model._record.training or model._machine_names()
        ):
            raise ValueError(f"{path} holds no Gaussian process with labels. 'predict --save' does")
        picker = Picker(model, saved.criterion, saved.options, saved.rng)
        self._goal, self._predictor = (
            picker.goal,
            predictor_of(keeper := Keeper(model, False), picker),
        )
        if (probabilities or precision) and not self._goal.has_classes:
            raise ValueError("--probabilities and --accept are about classes, and this has numbers")
        self.column, self.is_numeric = saved.column or "label", keeper.outline.is_numeric
        self._preparation, self._probabilities = model._preparation, probabilities
        self.reading = self._preparation.reading
        described = self.reading.descriptions().items()
        self._pictures = [name for name, kind in described if kind == "pictures"]
        self._found: set[str] = set()  # those of them that name any file that is there
        # NA is a class only if it is declared.
        names = [] if self.is_numeric else list(map(text, self._predictor.classes))
        is_declared = len(names) > 1 and any(map(marks_gap, names))
        self.task = Task(names * is_declared, self.is_numeric, tags=keeper.outline.has_tags)
        self._former = dict((saved.tag_form or {}).get("former", ()))  # names of tags
        if isinstance(book := self.task.labels, TagBook) and saved.tag_form:
            book.form = TagForm(*saved.tag_form["form"])
        self._test: DriftTest | None = None
        if self._predictor.n_rows >= FEWEST:
            with contextlib.suppress(TypeError):  # its texts have no words to compare
                self._test = self._predictor.drift_test()
        self._n_unfamiliar = 0
        self._guesses = GuessColumns(**(saved.guess_columns or {}))
        self._strays: list[str] = []  # guesses that are no class
        self._lacking: set[str] = set()  # machines whose guesses the table has no column for
        self._least = None if precision is None else self._least_accepted(precision)

    def _least_accepted(self, precision: float) -> float:
        """Find the lowest probability among the rows that the audit vouched for."""
        rows = self._goal.accept(self._predictor, precision, LEVEL)
        if not len(rows):
            return math.inf
        return self._predictor.decided(self._predictor.inputs_of(rows)).confidence.min().round(4)

    def _name(self, label: Any) -> Any:
        return ("below", "above")[label] if self.is_numeric else label

    def _cell(self, label: Any) -> Any:
        if isinstance(book := self.task.labels, TagBook):
            return book.form.cell(list(map(text, label)))
        return self._name(label)

    def survey(self, parts: Iterable[Table], folder: Path) -> None:
        """Learn what only the whole table shows: its notation, and whether it has its pictures."""
        from fastmocu._features.notation import Notation  # it needs pandas

        notation = Notation(self._preparation.encoding)
        for part in parts:
            notation.take(part)
            for name in self._pictures:
                files = (pictures.file_of(c, folder) for c in part.column(part.position(name)))
                if name not in self._found and any(map(os.path.isfile, files)):
                    self._found.add(name)
        reading = self.reading._replace(encoding=notation.encoding())
        self._preparation = self._preparation._replace(reading=reading)

    def frame(self, part: Table, folder: Path) -> Any:
        """Take the model's columns, whose pictures are named from this folder."""
        frame = part.frame(list(map(part.position, self.reading.columns)))
        frame.columns = self.reading.columns
        frame = pictures.with_files(frame, self._pictures, folder)
        for name in self._found:  # a part with none of them is then no sign of a wrong folder
            is_missing = (frame[name] != "") & ~frame[name].map(os.path.isfile)
            pictures.warn_of_unread(frame.index[is_missing])
            frame.loc[is_missing, name] = ""
        return frame

    def added(self, part: Table, X: Any) -> Columns:
        """Return the columns that `apply` adds to these rows, whose features are `X`."""
        rows = self._preparation.rows(X, "the table", guesses=self._machines(part, X))
        given = self._given(part)  # first, as its cells show how tags are to be written
        added = predicted(
            self._predictor, rows, self.column, self._name, self._cell, self._probabilities
        )
        is_odd = np.zeros(len(rows), bool)
        if self._test is not None:
            self._n_unfamiliar += int(
                (is_odd := self._predictor.unfamiliar(self._test, rows)).sum()
            )
        if self._least is not None:
            added["confident"] = _yes_or_no(
                (np.array(added["probability"]) >= self._least) & ~is_odd
            )
        added |= final(added, given, self.column)
        return added | ({} if self._test is None else {"unfamiliar": _yes_or_no(is_odd)})

    @cached_property
    def _spellings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The classes under their keys, and under their exact names."""
        # A class that was renamed or merged is still known by what was typed for it.
        labels = () if self.task.has_tags else self._predictor.record.labels
        names = {key_of(text(y.typed)): y.value for y in labels} | self._former
        names |= {key_of(text(name)): name for name in self._predictor.classes}
        return names, {text(name): name for name in self._predictor.classes}

    def _machines(self, part: Table, X: Any) -> dict[str, Any] | None:
        """Read the guesses that these rows have, by the machines that the model has."""
        if self._preparation.guessing is None:
            return None
        known = [machine.name for machine in self._preparation.guessing.machines.each]
        columns, (names, spelt) = self._guesses, self._spellings
        classes = self._preparation.guessing.machines.classes
        cells = columns.cells(part, names if self.task.has_tags else None)

        def class_of(cell: str) -> Any:
            own = spelt.get(cell, names.get(key_of(cell)))
            return own if own in classes else None

        distinct = set(columns.each(cells))
        meanings = {cell: meaning_of(cell, class_of, classes.__contains__) for cell in distinct}
        self._strays += columns.strays(cells, meanings)
        self._lacking |= set(known).difference(cells, [BY_NAMES])
        found = columns.machines(cells, meanings) | columns.by_names(self.reading, X)
        return {name: own for name, own in found.items() if name in known}

    def _given(self, part: Table) -> dict[int, Any]:
        """Read the labels that the rows have of their own, and spell them as the model does."""
        given = self.task.labels.column(part)[0]
        found = {row: y for row, y in given.items() if y.value != SKIP}
        if not self.is_numeric:
            names, spelt = self._spellings
            own: dict[int, list[Any]] = {row: [] for row in found}
            for row, y in self.task.labels.singles(found.items()):
                own[row].append(spelt.get(y.typed, names.get(y.value, y.typed)))
            has_tags = self.task.has_tags
            return {r: self._cell(dict.fromkeys(y) if has_tags else y[0]) for r, y in own.items()}
        sides = {row: self._goal.class_of(y.value) for row, y in found.items()}
        return {row: self._name(y) for row, y in sides.items()} if self._goal.has_classes else sides

    def drift(self) -> str | None:
        """Say how the rows so far differ from the labelled table's, if they do."""
        if self._test is None or self._test.p_value >= _FALSE_ALARMS:
            return None
        names = self._test.shifted(_FALSE_ALARMS)
        where = ", most of all in " + ", ".join(names[:_NAMED]) if names else ""
        return (
            f"these rows differ from those that the model learned from{where}. Its predictions may "
            "be much worse here: label some of these rows, and audit them"
        )

    def notes(self) -> Iterator[str]:
        """Say what is known of the predictions so far, and what is not."""
        if self._strays:
            yield no_class_message(self._strays)
        if self._lacking:
            yield f"The table has no column of the guesses of {listed(sorted(self._lacking))}"
        if self._test is None:
            yield "The model's table has too few rows or words to tell whether these are like it"
        else:
            yield (
                f"Marked {self._n_unfamiliar:,} of {counted(self._test.n_rows, 'row')} as "
                f"unfamiliar. Of rows like the model's own, about {UNFAMILIAR:.0%} are"
            )
        if self._least is not None:
            yield (
                "No row is marked as confident, as the audit vouched for none of its own table"
                if math.isinf(self._least)
                else f"A row is marked as confident if it is familiar and has a probability of "
                f"{self._least:g} or more, as the accepted rows of the audited table had"
            )
        measured = "The model was never audited"
        if len((record := self._predictor.record).audited) or record.staked:
            found = self._goal.report(self._predictor, LEVEL, Names()).accuracy
            measured = f"On the audited table, its error was {sentences.figures(found)}"
            if self._goal.has_classes:
                measured = f"On the audited table, it was right on {sentences.percentages(found)}"
        yield f"{measured}. Nothing is claimed for these rows: only an audit of them can do that"


def _yes_or_no(marks: Any) -> list[str]:
    return ["yes" if mark else "no" for mark in marks]
