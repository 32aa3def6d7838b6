"""The model of a table's rows, made from its columns or from embeddings."""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from fastmocu._app.cli.messages import print_note, print_warning
from fastmocu._app.project.model_cache import digest
from fastmocu._app.project.output import earlier_predictions
from fastmocu._app.project.vectors import Vectors
from fastmocu._features.pretrained import Pretrained, reads_pictures
from fastmocu._features.reading import FileFrame
from fastmocu._features.vector_cache import identity
from fastmocu._labels.record import Asked, Record
from fastmocu._sampling import evenly
from fastmocu._tables import pictures
from fastmocu._tables.cells import all_tidy, folded, gap_marks, lookalikes, marks_gap, tidy, warn
from fastmocu._tables.table import Table
from fastmocu.models._process_model import ProcessModel

MakeModel = Callable[[Any], ProcessModel]  # from features

_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid|guid)$|[a-z]I[Dd]$|^(?i:id[\W_]|(index|key|row|doi|pmc?id|eid)$)"
)
_COUNTER_NAME = re.compile(r"(^|[\W_])(n|no|nr|num|number|idx|index|unnamed)($|[\W_])|#", re.I)
_FOR_PICTURES = (
    'To learn from them, run pip install ".[embed]" in a clone of fastmocu, and add --embed'
)
_SAMPLE = 2000  # unlabelled rows, that show what most of them have in a column
_HASH = re.compile(r"[0-9a-f-]{24,}", re.I)


class GivenVectors:
    """The vectors that a table's model learns from, in place of its columns."""

    def __init__(self, vectors: Vectors, path: Path) -> None:
        self.array, self._path = vectors.array, path
        about = path.stat()
        self.digest = digest(vectors.prints.tolist(), about.st_size, about.st_mtime_ns)

    def problems(self) -> list[str]:
        return []

    def model(self, make: MakeModel) -> ProcessModel:
        try:
            return make(self.array)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self._path}: {error}") from error

    def describe(self, model: ProcessModel) -> None:
        print_note(
            f"  {self._path.name}: {self.array.shape[1]:,} features, in place of the columns"
        )


class UsedColumns:
    """The columns that a table's model learns from, and why it does not learn from the others."""

    array = None

    def __init__(
        self, table: Table, ignored: set[int], record: Record, path: Path, embed: list[Any] | None
    ) -> None:
        """`embed` has what followed each --embed."""
        self._table, names = table, table.distinct_names
        unused = {i: "as it has no name" for i, name in enumerate(table.names) if not name}
        unused |= dict.fromkeys(earlier_predictions(table), "as 'predict' added it")
        unused |= dict.fromkeys(table.bookkeeping, "as a labelling tool added it")
        others = set(range(len(names))) - unused.keys() - ignored - {table.label}
        cells = {i: table.column(i) for i in sorted(others)}
        words = {i: all_tidy(column) for i, column in cells.items()}
        traces = _traces_of_labelling(words, record)
        unused |= dict.fromkeys(traces, "as it is filled in only on labelled rows")
        filled = {i for i in words if i not in unused and any(map(_is_value, words[i]))}
        shown = [i for i in sorted(filled) if pictures.names_pictures(words[i])]
        identifiers = {i for i in filled - {*shown} if _is_identifier(names[i], words[i])}
        if shown or filled != identifiers:
            unused |= dict.fromkeys(identifiers, "as it only identifies rows")
        if shown and embed is None:
            unused |= dict.fromkeys(shown, "as pictures need --embed")
            advice = f"column {names[shown[0]]!r} names pictures. {_FOR_PICTURES}"
            if not filled - unused.keys():
                raise ValueError(advice)
            warn(f"{advice}. Until then, only the other columns are learned from")
        if not filled - unused.keys():
            raise ValueError("no column is left to learn from. Ignore fewer, or pass --features")
        self._remarks = {i: f"not used, {why}" for i, why in unused.items()}
        self._remarks |= dict.fromkeys(ignored, "ignored") | {table.label: "the labels"}
        self._words = {i: own for i, own in words.items() if i not in unused}
        self._files, self._folder = [i for i in shown if i not in unused], pictures.folder_of(path)
        self._models = _models(embed, bool(self._files)) if embed else None
        files = (pictures.file_of(cell, self._folder) for i in self._files for cell in cells[i])
        self.digest = digest(
            [table.separator, list(map(identity, self._models or ())), list(map(_about, files))],
            *(
                [names[i], "\n".join(own) if own is cells[i] else cells[i]]
                for i, own in self._words.items()
            ),
        )

    def remark(self, positions: dict[str, int], guesses: Sequence[str]) -> None:
        """Describe these ignored columns as guesses, or else as their confidences."""
        for name, i in positions.items():
            self._remarks[i] = "a machine's " + ("guesses" if name in guesses else "confidence")

    @property
    def _frame(self) -> FileFrame:
        table = self._table
        files = [table.distinct_names[i] for i in self._files]
        frame = pictures.with_files(table.frame(list(self._words)), files, self._folder)
        return FileFrame(frame, table.separator, self._models)

    def problems(self) -> list[str]:
        """Name the cells that no model can be made with."""
        from fastmocu._features.encoding import read_columns  # it needs pandas

        try:
            read_columns(self._frame.frame, self._table.separator)
        except ValueError as error:
            return [_with_advice(error)]
        return []

    def model(self, make: MakeModel) -> ProcessModel:
        try:
            return make(self._frame)
        except ValueError as error:
            raise ValueError(_with_advice(error)) from error

    def describe(self, model: ProcessModel) -> None:
        """Print how the model reads each column, and what may be amiss there."""
        table, remarks = self._table, self._remarks
        described = model._preparation.reading.descriptions()
        for (i, words), (name, description) in zip(
            self._words.items(), described.items(), strict=True
        ):
            marks = sorted(gap_marks(words))
            notes = "; ".join(f"{word!r} is a gap" for word in marks)
            remarks[i] = description + f" ({notes})" * bool(notes)
            for word in (word for word in marks if word.startswith("#") and word.upper() != "#N/A"):
                n = table.numbers[words.index(word)]
                print_warning(f"column {name!r} has the formula error {word!r} in row {n}, a gap")
                break
            if "categories" in description:
                _warn_of_lookalikes(name, dict(zip(table.numbers, words, strict=True)))
        if self._models and not re.search("embedded|pictures", str(described.values())):
            print_warning("--embed has no effect, as no column has free text or pictures")
        for i, name in enumerate(table.names):
            print_note(f"  {tidy(name) or f'column {i + 1}'}: {remarks[i]}")


def _about(file: str) -> Any:
    """Return what shows whether a file has changed."""
    try:
        about = os.stat(file)
    except (OSError, ValueError):
        return None
    return file, about.st_size, about.st_mtime_ns


def _is_value(word: str) -> bool:
    return bool(word) and not marks_gap(word)


def _with_advice(error: ValueError) -> str:
    is_of_column = str(error).startswith("column ")
    return str(error) + ". To do without a column, name it after --ignore" * is_of_column


def _models(named: list[str | None], has_pictures: bool) -> Pretrained:
    """Put each model that was named in the place of the default one of its kind."""
    models = Pretrained()
    for name in map(os.path.expanduser, filter(None, named)):
        name = os.path.abspath(name) if os.path.isdir(name) else name
        is_for_pictures = has_pictures and reads_pictures(name)
        models = models._replace(pictures=name) if is_for_pictures else models._replace(texts=name)
    return models


def _traces_of_labelling(columns: dict[int, list[str]], record: Record) -> Iterator[int]:
    """Find the columns that were filled in along with the labels, as remarks and reasons are.

    They give a row's label away, also to an audit, and the rows that are to be predicted lack them.
    A cell counts as filled if it is not what most unlabelled rows have.
    """
    answered = record.skipped.union(record.by_row)
    picked = {row for event in record.events if isinstance(event, Asked) for row in event.rows}
    audited = answered.intersection(record.audited.tolist())
    n = len(next(iter(columns.values()), ()))
    rest = np.setdiff1d(np.arange(n), list(answered))
    some = rest[evenly(len(rest), _SAMPLE)].tolist()
    for place, column in columns.items() if answered and some else ():
        usual = mode(map(column.__getitem__, some))
        filled = {row for row in answered if column[row] != usual}
        strays = n - column.count(usual) - len(filled)
        if _stand_out(len(filled & audited), len(audited), strays, len(rest)):
            yield place
            continue
        # The model may rightly pick most rows of some rare kind, so its picks prove nothing.
        proof = len(filled - picked) if strays else len(filled)
        log_chance = (
            math.log(math.comb(proof + strays, strays)) if 4 * strays <= proof else math.inf
        )
        if log_chance + proof * math.log(len(answered) / len(column)) < math.log(0.05):
            yield place


def _stand_out(filled: int, audited: int, strays: int, others: int) -> bool:
    """Say whether more audit rows are filled than a random draw could explain, by the G-test."""
    counts = np.array([[filled, audited - filled], [strays, others - strays]])
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    surprise = counts[counts > 0] @ np.log(counts[counts > 0] / expected[counts > 0])
    return bool(filled > expected[0, 0] and surprise > 12)  # once in a million


def _is_identifier(name: str, column: list[str]) -> bool:
    """Say whether a column numbers or names the rows. Later tables would have other values."""
    first = next(filter(_is_value, column), "")
    if not (_IDENTIFIER_NAME.search(name) or _COUNTER_NAME.search(name) or _HASH.fullmatch(first)):
        return False
    words = list(filter(_is_value, column))
    if len(set(words)) < max(10, len(words) / 2):
        return False
    counts_rows = any(words == [str(i + first) for i in range(len(words))] for first in (0, 1))
    is_named = _IDENTIFIER_NAME.search(name) or (counts_rows and _COUNTER_NAME.search(name))
    return bool(is_named and not any(" " in word for word in words)) or all(
        map(_HASH.fullmatch, words)
    )


def _warn_of_lookalikes(name: str, column: dict[int, str]) -> None:
    rows: dict[str, int] = {}
    form = cache(folded)
    for n, cell in column.items():
        rows.setdefault(form(cell), n)
    for pair in lookalikes(word for word in rows if not marks_gap(word)):
        both = " and ".join(f"{column[rows[word]]!r} (row {rows[word]})" for word in pair)
        print_warning(
            f"in column {name!r}, {both} count as two categories. If they are one, spell them alike"
        )
