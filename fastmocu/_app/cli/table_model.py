"""The model of a table's rows, made from its columns or from embeddings."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastmocu._app.cli.arrays import open_array
from fastmocu._app.cli.messages import print_note, print_warning
from fastmocu._tables.cells import folded, lookalikes, marks_gap, tidy
from fastmocu._tables.labels import Labels
from fastmocu._tables.table import Table
from fastmocu.models._process_model import ProcessModel

MakeModel = Callable[[Any], ProcessModel]  # from features

_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid|guid)$|[a-z]I[Dd]$|^(?i:id[\W_]|(index|key|row)$)"
)
_ADDED = re.compile(r"(probability( of .+)?|low|high|accepted)( \d+)?")
_HASH = re.compile(r"[0-9a-f-]{24,}", re.I)


def checked_embeddings(table: Table, path: Path) -> Any:
    array = open_array(path)
    if array.ndim != 2 or len(array) != len(table.rows):
        raise ValueError(
            f"{path} has the shape {array.shape}, but must be ({len(table.rows)}, features): one "
            "row for each of the table's, in order, without the header and the blank rows"
        )
    return array


def model_of_embeddings(array: Any, path: Path, make: MakeModel) -> ProcessModel:
    try:
        model = make(array)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error
    print_note(f"  {path.name}: {array.shape[1]:,} features, in place of the columns")
    return model


def model_of_columns(
    table: Table, ignored: set[int], labels: Labels, make: MakeModel, embed: Any
) -> ProcessModel:
    remarks = {i: "not used, as it has no name" for i, name in enumerate(table.names) if not name}
    remarks |= dict.fromkeys(earlier_predictions(table), "not used, as 'predict' added it")
    remarks |= dict.fromkeys(ignored, "ignored") | {table.label: "the labels"}
    used = {tidy(name): i for i, name in enumerate(table.names) if i not in remarks}
    words = {name: list(map(tidy, table.column(i))) for name, i in used.items()}
    if not any(word and not marks_gap(word) for column in words.values() for word in column):
        raise ValueError("no column is left to learn from. Ignore fewer, or pass --features")
    frame = table.frame(list(used.values()))
    frame.attrs["embed"] = embed
    try:
        model = make(frame)
    except ValueError as error:
        if not str(error).startswith("column "):
            raise
        raise ValueError(f"{error}. To do without that column, name it after --ignore") from error

    for name, description in model._preparation.reading.descriptions().items():
        notes = "; ".join(f"{w!r} is a gap" for w in sorted(set(words[name])) if marks_gap(w))
        remarks[used[name]] = description + f" ({notes})" * bool(notes)
        for n, word in zip(table.numbers, words[name], strict=True):
            if word.startswith("#") and marks_gap(word) and word.upper() != "#N/A":
                print_warning(f"column {name!r} has the formula error {word!r} in row {n}, a gap")
                break
        if "categories" in description:
            _warn_of_lookalikes(name, dict(zip(table.numbers, words[name], strict=True)))
    if embed is not None and not any("embedded" in remarks[i] for i in used.values()):
        print_warning("--embed has no effect, as no column is free text")
    for i, name in enumerate(table.names):
        print_note(f"  {tidy(name) or f'column {i + 1}'}: {remarks[i]}")
    _warn_of_bookkeeping(words, {*labels.rows, *labels.skipped})
    return model


def earlier_predictions(table: Table) -> list[int]:
    """Find the columns that `predict` added, if it wrote the table."""
    predicted = re.escape(f"predicted {folded(table.names[table.label])}")
    names = [folded(name) for name in table.names]
    added: list[int] = []
    runs = 0
    for i, (name, after) in enumerate(itertools.pairwise(names)):
        if re.fullmatch(rf"{predicted}( \d+)?", name) and _ADDED.fullmatch(after):
            following = itertools.takewhile(_ADDED.fullmatch, names[i + 1 :])
            added, runs = [*added, *range(i, i + 1 + len(list(following)))], runs + 1
    numbering = names[:runs]  # each run puts one in front
    return added + [i for i, name in enumerate(numbering) if re.fullmatch(r"row( \d+)?", name)]


def _warn_of_bookkeeping(columns: dict[str, list[str]], answered: set[int]) -> None:
    """Name the columns that describe the labelling or the file, and not the rows."""
    identifiers, traces = [], []
    for name, column in columns.items():
        filled = {i: word for i, word in enumerate(column) if word and not marks_gap(word)}
        chance = (len(answered) / len(column)) ** len(filled)  # that only answered rows are filled
        if len(filled) >= 3 and filled.keys() <= answered and chance < 0.01:
            traces.append(name)
        elif _is_identifier(name, list(filled.values())):
            identifiers.append(name)
    for names, sign in (
        (identifiers, "look like identifiers"),
        (traces, "are filled only on labelled rows"),
    ):
        if names:
            print_warning(
                f"columns that {sign} can mislead the model: {', '.join(map(repr, names))}. To do "
                "without them, name them after --ignore"
            )


def _is_identifier(name: str, words: list[str]) -> bool:
    if len(set(words)) < max(10, len(words) / 2):
        return False
    counts_rows = any(words == [str(i + first) for i in range(len(words))] for first in (0, 1))
    return bool(_IDENTIFIER_NAME.search(name)) or counts_rows or all(map(_HASH.fullmatch, words))


def _warn_of_lookalikes(name: str, column: dict[int, str]) -> None:
    rows: dict[str, int] = {}
    for n, cell in column.items():
        rows.setdefault(folded(cell), n)
    for pair in lookalikes(word for word in rows if not marks_gap(word)):
        both = " and ".join(f"{column[rows[word]]!r} (row {rows[word]})" for word in pair)
        print_warning(
            f"in column {name!r}, {both} count as two categories. If they are one, spell them alike"
        )
