"""A file's table: whole, or a part at a time."""

import contextlib
import io
import itertools
import json
import numbers
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from fastmocu._extras import require
from fastmocu._tables import annotations, ris
from fastmocu._tables.cells import folded, listed, refuse_all, text, tidy, unguarded, warn
from fastmocu._tables.decoding import Open, lines_of
from fastmocu._tables.layout import TITLE_ROWS, Layout, Numbered, header_with, likely_header
from fastmocu._tables.names import NoColumn, distinct, no_column, position_of
from fastmocu._tables.records import Record, Records, json_records, keys_of
from fastmocu._tables.sheets import Rows, Sheet, read_sheets

_JSON = (".jsonl", ".ndjson", ".json")


class Table(NamedTuple):
    names: list[str]  # "" for a column that has cells but no name. Only the label's is unique
    rows: Rows  # the cells as the file has them
    numbers: list[int]  # of the rows, as a spreadsheet shows them, or of lines or records
    label: int  # the position of its column
    separator: str  # "" unless the file is delimited text
    place: str  # where in the file it was found, for a message
    shows_percent: bool = False  # whether a workbook shows its labels as percentages
    is_ris: bool = False
    lacks_label: bool = False  # whether the file has no label column, so that it is empty here
    unfilled: Rows | None = None  # the rows before merged cells were filled, if any were
    holds_lists: bool = False  # whether its kind of file can have a list in a cell

    def column(self, position: int) -> list[Any]:
        return list(map(itemgetter(position), self.rows))

    @property
    def distinct_names(self) -> list[str]:
        """The names that `frame` gives the columns: tidy, and 'date (2)' for a second 'date'."""
        return distinct(self.names)

    @property
    def bookkeeping(self) -> list[int]:
        """The columns in which a labelling tool noted who labelled a row, when and how fast."""
        return [i for i in annotations.bookkeeping(self.names) if i != self.label]

    def position(self, name: str) -> int:
        if name and name in self.names:
            return self.names.index(name)
        if (found := position_of(name, self.distinct_names)) is None:
            raise ValueError(no_column([name], self.names))
        return found

    def positions(self, name: str) -> list[int]:
        """Find every column of this name."""
        first = self.position(name)
        if folded(name) != folded(self.names[first]):  # it is one of the `distinct_names`
            return [first]
        return [i for i, own in enumerate(self.names) if tidy(own) == tidy(self.names[first])]

    def frame(self, positions: Sequence[int]) -> Any:
        """Return these columns as a pandas frame for a model, with the row numbers as its index."""
        names, blank = self.distinct_names, self.bookkeeping
        columns = {names[i]: "" if i in blank else _frame_cells(self.column(i)) for i in positions}
        return require("pandas", "tables").DataFrame(columns, self.numbers, dtype=object)


Parts = Callable[[], Iterator[Table]]  # reads them anew


def _frame_cells(column: list[Any]) -> list[Any]:
    is_bare = set(map(type, column)) == {str} and "'" not in "".join(column)
    return column if is_bare else list(map(_frame_cell, column))


def _frame_cell(cell: Any) -> Any:
    """Make a cell text, unless it is a number. Bytes and vectors say nothing as text."""
    if isinstance(cell, str | bool) or cell is None:
        return unguarded(text(cell))
    if isinstance(cell, bytes) or (isinstance(cell, list) and all(type(x) is float for x in cell)):
        return ""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=lambda x: text(_frame_cell(x))) * bool(
            cell
        )
    return cell if isinstance(cell, numbers.Number) else text(cell)


class _Source(NamedTuple):
    table: Table  # with no rows, and -1 for a label column that it lacks
    rows: Callable[[], Iterator[Numbered]]
    merged: dict[int, dict[int, Any]]  # cells to fill in, by row number and position


def read_table(path: Path, label: str, numeric: bool = False, begin: bool = False) -> Table:
    """Read the table that has a column called `label`, from the sheet that has one.

    If its labels are `numeric`, one that a workbook shows as 37% is read as that, and not as 0.37.
    To `begin` a label column, a table without one gets an empty one.
    """
    with _naming(path):
        # Its passes then see the same rows, even if the file is being saved.
        opened = partial(io.BytesIO, path.read_bytes())
        source = _source(opened, path, label, [] if begin else None, numeric, held=True)
        return _part(source, list(source.rows()), label)


def table_parts(path: Path, columns: Sequence[str], label: str, numeric: bool, size: int) -> Parts:
    """Open a table that has these columns, to be read up to `size` rows at a time.

    If it has no column `label`, the parts end with an empty one. The whole file is checked first.
    Delimited text, JSON Lines and Parquet are never held whole.
    """
    with _naming(path):
        opened: Open = lambda: path.open("rb")  # noqa: E731
        if not path.is_file():  # a pipe cannot be read twice
            opened = partial(io.BytesIO, path.read_bytes())
        source = _source(opened, path, label, columns, numeric)

    def parts() -> Iterator[Table]:
        with _naming(path):
            rows = source.rows()
            while some := list(itertools.islice(rows, size)):
                yield _part(source, some, label)

    return parts


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror or error}") from error
    except ValueError as error:
        raise (NoColumn if isinstance(error, NoColumn) else ValueError)(
            f"{path}: {error}"
        ) from error


def _part(source: _Source, numbered: list[Numbered], label: str) -> Table:
    table, merged = source.table, source.merged
    if table.label < 0:
        table = table._replace(
            names=[*table.names, label], label=len(table.names), lacks_label=True
        )
        numbered = [(n, [*row, ""]) for n, row in numbered]
    table = table._replace(rows=[row for _, row in numbered], numbers=[n for n, _ in numbered])
    if not merged:
        return table
    filled = [[merged.get(n, {}).get(i, cell) for i, cell in enumerate(row)] for n, row in numbered]
    return table._replace(rows=filled, unfilled=table.rows)


def _source(
    opened: Open,
    path: Path,
    label: str,
    columns: Sequence[str] | None,
    numeric: bool,
    held: bool = False,
) -> _Source:
    """Find the table with these `columns`, or for None, the one with the label's.

    If its rows are to be `held`, they are split only once.
    """
    suffix = path.suffix.casefold()
    with opened() as file:
        is_ris = suffix == ".txt" and re.match(rb"(?s)(\W*|.*\n)TY  - ", file.read(1000))
    if is_ris or suffix == ".ris":
        found = ris.read_records(lines_of(opened))
        if absent := ris.absent(found, columns or []):
            warn(f"no record has {listed(list(map(repr, absent)))}, so those cells are empty")
            found[-1] |= dict.fromkeys(absent)
        place = "(RIS), numbered by record"
        source = _of_records(lambda: enumerate(found, 1), place, label, columns or [])
        return source._replace(table=source.table._replace(is_ris=True))
    if suffix in _JSON:
        return _of_json(*json_records(lines_of(opened)), label, columns)
    find_header = partial(header_with, [label, *(columns or [])])
    sheets = read_sheets(opened, suffix, find_header)
    sheet, top = _sheet_with(sheets, find_header, label, columns)
    if held and sheet.worksheet is None:
        sheet = sheet._replace(rows=list(sheet.rows()).__iter__)
    return _of_sheet(sheet, top, label, columns or [], numeric)


def _checked(names: list[str], label: str, columns: Sequence[str], problems: list[str]) -> int:
    """Refuse a table with any problem, and name them all. Return the label's position, or -1."""
    own = distinct(names)
    if missing := [name for name in columns if position_of(name, own) is None]:
        problems = [no_column(missing, names), *problems]
    at = position_of(label, names)
    if at is not None and (times := list(map(tidy, names)).count(tidy(names[at]))) > 1:
        problems = [f"{times} columns are called {own[at]!r}. Give each its own name", *problems]
    refuse_all(problems)
    return -1 if at is None else at


def _of_json(given: Records, place: str, label: str, columns: Sequence[str] | None) -> _Source:
    has_tasks = has_answers = False
    column: str | None = None

    def records() -> Iterator[tuple[int, Record]]:
        nonlocal has_tasks, has_answers
        is_first = not has_tasks  # of the passes
        for n, record in given():
            if annotations.is_task(record, label):
                task, record = record, annotations.flattened(record, label, is_first, column)
                has_tasks = True
                has_answers |= bool(record.keys() - task["data"].keys() - {"id"})
            yield n, record

    source = _of_records(records, place, label, columns or [])
    if columns is None and source.table.label < 0 and (has_answers or not has_tasks):
        raise NoColumn(no_column([label], source.table.names))
    column = source.table.names[source.table.label] if source.table.label >= 0 else None
    return source._replace(table=source.table._replace(holds_lists=True))


def _of_records(records: Records, place: str, label: str, columns: Sequence[str]) -> _Source:
    """Make a column of each key. A record that lacks it has an empty cell."""
    names = keys_of(records)
    table = Table(names, [], [], _checked(names, label, columns, []), "", place)
    return _Source(table, lambda: ((n, list(map(r.get, names))) for n, r in records()), {})


def _sheet_with(
    sheets: list[Sheet],
    find_header: Callable[[Rows], int | None],
    label: str,
    columns: Sequence[str] | None,
) -> tuple[Sheet, int]:
    """Find the first sheet with such a header, and its position there."""
    heads = [(sheet, list(itertools.islice(sheet.rows(), TITLE_ROWS))) for sheet in sheets]
    found = [(s, top, rows) for s, rows in heads if (top := find_header(rows)) is not None]
    if found:
        (sheet, top, rows), *others = found
        alike = [
            other.place
            for other, at, own in others
            if other.worksheet and not other.worksheet.is_hidden and own[at + 1 :]
            if {"", *map(tidy, own[at])} == {"", *map(tidy, rows[top])}
        ]
        if alike:
            raise ValueError(
                f"{sheet.place} has the same columns as {', '.join(alike)}. Move all the rows to "
                "one sheet, or hide the sheets that are not to be read"
            )
        return sheet, top
    sheet, rows = max(heads, key=lambda head: len(head[1]))
    if (likely := likely_header(rows)) is None:
        raise ValueError("it is empty")
    if columns is not None:
        return sheet, likely
    where = f"row {likely + 1}" + f" of {sheet.place}" * (len(sheets) > 1)
    raise NoColumn(
        f"{no_column([label], rows[likely])}, in {where}. If the names are in a later row, delete "
        "the rows above it"
    )


def _of_sheet(sheet: Sheet, top: int, label: str, columns: Sequence[str], numeric: bool) -> _Source:
    problems, shows_percent = [], False
    if (worksheet := sheet.worksheet) is not None:
        worksheet.restore_formula_errors()
        problems = list(filter(None, [worksheet.unsaved_formulas(top)]))
        if numeric and (at := position_of(label, worksheet.rows[top])) is not None:
            shows_percent = worksheet.write_percentages(at)
    layout = Layout(sheet, top, label)
    at = _checked(layout.names, label, columns, problems + layout.problems)
    place = f"({sheet.place}), below the column names in row {top + 1}"
    table = Table(layout.names, [], [], at, sheet.separator, place, shows_percent)
    table = table._replace(holds_lists=not sheet.separator and worksheet is None)
    return _Source(table, layout.rows, layout.merged_cells())
