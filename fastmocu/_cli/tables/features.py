"""The model of a table's rows, made from its columns or from embeddings."""

import itertools
import numbers
import re
from pathlib import Path
from typing import Any

from fastmocu._cli.arrays import open_array
from fastmocu._cli.messages import print_note, print_warning
from fastmocu._cli.tables.notation import Column, plain_numbers, plain_times
from fastmocu._cli.tables.spelling import folded, lookalikes, marks_gap, text, tidy
from fastmocu._cli.tables.table import Table
from fastmocu._extras import require
from fastmocu.models import GaussianProcess


def model_of_embeddings(table: Table, path: Path) -> GaussianProcess:
    array = open_array(path)
    if array.ndim != 2 or len(array) != len(table.rows):
        raise ValueError(
            f"{path} has the shape {array.shape}, but must be ({len(table.rows)}, features): one "
            "row for each of the table's, in order, without the header and the blank rows"
        )
    try:
        model = GaussianProcess(array)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error
    print_note(f"  {path.name}: {array.shape[1]:,} features, in place of the columns")
    return model


def model_of_columns(table: Table, ignored: set[int]) -> GaussianProcess:
    remarks = {i: "not used, as it has no name" for i, name in enumerate(table.names) if not name}
    remarks |= dict.fromkeys(_earlier_predictions(table), "not used, as 'predict' added it")
    remarks |= dict.fromkeys(ignored, "ignored") | {table.label: "the labels"}
    used = {tidy(name): i for i, name in enumerate(table.names) if i not in remarks}
    columns, gap_marks = {}, {}
    for name, i in used.items():
        columns[name], gap_marks[name] = _filled_cells(table, i)
    if not any(columns.values()):
        raise ValueError("no column is left to learn from. Ignore fewer, or pass --features")

    pd = require("pandas", "tables")
    times = plain_times(columns)
    try:
        with_commas = plain_numbers(columns, table.separator)
        cells = {name: [column.get(n) for n in table.numbers] for name, column in columns.items()}
        model = GaussianProcess(pd.DataFrame(cells, table.numbers, dtype=object))
    except ValueError as error:
        if not str(error).startswith("column "):
            raise
        raise ValueError(f"{error}. To do without that column, name it after --ignore") from error

    for name, description in model._preparation.reading.descriptions().items():
        notes = ["decimal commas"] * (name in with_commas) + ["times"] * (name in times)
        notes += [f"{mark!r} is a gap" for mark in gap_marks[name]]
        remarks[used[name]] = description + f" ({'; '.join(notes)})" * bool(notes)
        if "categories" in description:
            _warn_of_lookalikes(name, columns[name])
    for i, name in enumerate(table.names):
        print_note(f"  {tidy(name) or f'column {i + 1}'}: {remarks[i]}")
    return model


def _earlier_predictions(table: Table) -> list[int]:
    """Where `predict` wrote the table, the columns that it added."""
    predicted = re.escape(f"predicted {folded(table.names[table.label])}")
    names = [folded(name) for name in table.names]
    added = []
    for i, pair in enumerate(itertools.pairwise(names)):
        if re.fullmatch(rf"{predicted}( \d+)?\nprobability( \d+)?", "\n".join(pair)):
            added += [i, i + 1]
    numbering = names[: len(added) // 2]  # each run puts one in front
    return added + [i for i, name in enumerate(numbering) if re.fullmatch(r"row( \d+)?", name)]


def _warn_of_lookalikes(name: str, column: Column) -> None:
    rows: dict[str, int] = {}
    for n, cell in column.items():
        rows.setdefault(folded(cell), n)
    for pair in lookalikes(rows):
        both = " and ".join(f"{column[rows[word]]!r} (row {rows[word]})" for word in pair)
        print_warning(
            f"in column {name!r}, {both} count as two categories. If they are one, spell them alike"
        )


def _filled_cells(table: Table, position: int) -> tuple[Column, list[str]]:
    """Also the words in the column that stand for gaps."""
    column: Column = {}
    marks = set()
    for n, cell in zip(table.numbers, table.column(position), strict=True):
        if marks_gap(word := tidy(cell)):
            marks.add(word)
        elif word:
            column[n] = cell if _is_typed(cell) else word
    return column, sorted(marks)


def _is_typed(cell: Any) -> bool:
    """Whether its text would say less: a number has no notation to doubt, and a list is no word."""
    is_number = isinstance(cell, numbers.Number) and text(cell) not in ("True", "False")
    return is_number or isinstance(cell, list | dict)
