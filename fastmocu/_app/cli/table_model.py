"""The model of a table's rows, made from its columns or from embeddings."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastmocu._app.cli.messages import print_note, print_warning
from fastmocu._app.project.output import earlier_predictions
from fastmocu._features.pretrained import Pretrained, reads_pictures
from fastmocu._features.reading import FileFrame
from fastmocu._labels.record import Asked, Record
from fastmocu._tables import pictures
from fastmocu._tables.cells import folded, lookalikes, marks_gap, tidy, warn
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
_HASH = re.compile(r"[0-9a-f-]{24,}", re.I)


def model_of_embeddings(array: Any, path: Path, make: MakeModel) -> ProcessModel:
    try:
        model = make(array)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error
    print_note(f"  {path.name}: {array.shape[1]:,} features, in place of the columns")
    return model


class UsedColumns:
    """The columns that a table's model learns from, and why it does not learn from the others."""

    def __init__(
        self, table: Table, ignored: set[int], record: Record, path: Path, embed: list[Any] | None
    ) -> None:
        """`embed` has what followed each --embed."""
        self._table, names = table, table.distinct_names
        unused = {i: "as it has no name" for i, name in enumerate(table.names) if not name}
        unused |= dict.fromkeys(earlier_predictions(table), "as 'predict' added it")
        unused |= dict.fromkeys(table.bookkeeping, "as a labelling tool added it")
        others = set(range(len(names))) - unused.keys() - ignored - {table.label}
        words = {i: list(map(tidy, table.column(i))) for i in sorted(others)}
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
        files = [names[i] for i in shown if i not in unused]
        frame = pictures.with_files(table.frame(list(self._words)), files, pictures.folder_of(path))
        self._frame = FileFrame(
            frame, table.separator, _models(embed, bool(files)) if embed else None
        )

    def problems(self) -> list[str]:
        """Name the cells that no model can be made with."""
        from fastmocu._features.encoding import read_columns  # it needs pandas

        try:
            read_columns(self._frame.frame, self._frame.separator)
        except ValueError as error:
            return [_with_advice(error)]
        return []

    def model(self, make: MakeModel) -> ProcessModel:
        try:
            model = make(self._frame)
        except ValueError as error:
            raise ValueError(_with_advice(error)) from error
        table, remarks, described = (
            self._table,
            self._remarks,
            model._preparation.reading.descriptions(),
        )
        for (i, words), (name, description) in zip(
            self._words.items(), described.items(), strict=True
        ):
            marks = sorted(word for word in set(words) if marks_gap(word))
            notes = "; ".join(f"{word!r} is a gap" for word in marks)
            remarks[i] = description + f" ({notes})" * bool(notes)
            for word in (word for word in marks if word.startswith("#") and word.upper() != "#N/A"):
                n = table.numbers[words.index(word)]
                print_warning(f"column {name!r} has the formula error {word!r} in row {n}, a gap")
                break
            if "categories" in description:
                _warn_of_lookalikes(name, dict(zip(table.numbers, words, strict=True)))
        if self._frame.models and not re.search("embedded|pictures", str(described.values())):
            print_warning("--embed has no effect, as no column has free text or pictures")
        for i, name in enumerate(table.names):
            print_note(f"  {tidy(name) or f'column {i + 1}'}: {remarks[i]}")
        return model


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
    for place, column in columns.items():
        rest = Counter(word for row, word in enumerate(column) if row not in answered)
        if not answered or not rest:
            return
        usual, times = rest.most_common(1)[0]
        filled, strays = {row for row in answered if column[row] != usual}, rest.total() - times
        if _stand_out(len(filled & audited), len(audited), strays, rest.total()):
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
    for n, cell in column.items():
        rows.setdefault(folded(cell), n)
    for pair in lookalikes(word for word in rows if not marks_gap(word)):
        both = " and ".join(f"{column[rows[word]]!r} (row {rows[word]})" for word in pair)
        print_warning(
            f"in column {name!r}, {both} count as two categories. If they are one, spell them alike"
        )
