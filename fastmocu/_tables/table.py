"""The table within a file: its header and its rows of data, without what lies around them."""

import difflib
import numbers
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastmocu._extras import require
from fastmocu._tables.cells import counted, decimal_marks, folded, marks_gap, text, tidy, warn
from fastmocu._tables.sheets import HIDDEN, Rows, json_lines, read_sheets, write_percentages

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_TITLE_ROWS = 100  # the most that may lie above the header
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|average:?|mean:?")
_SURVEY_HEADING = re.compile(r"(open-ended )?response")
_FIGURE = re.compile(r"[-+]?[\d.,\s]+")


class Table(NamedTuple):
    names: list[str]  # "" for a column that has cells but no name
    rows: Rows  # the cells as the file has them
    numbers: list[int]  # of the rows, as a spreadsheet shows them, or the lines of JSON Lines
    label: int  # the position of its column
    separator: str  # "" unless the file is delimited text
    place: str  # where in the file it was found, for a message
    shows_percent: bool = False  # whether a workbook shows its labels as percentages

    def column(self, position: int) -> list[Any]:
        return [row[position] for row in self.rows]

    def position(self, name: str) -> int:
        if name and name in self.names:
            return self.names.index(name)
        if (found := _position_of(name, self.names)) is None:
            raise ValueError(_no_column(name, self.names))
        return found

    def positions(self, name: str) -> list[int]:
        """Find every column of this name."""
        return [self.position(name)]

    def frame(self, positions: Sequence[int]) -> Any:
        """Return these columns as a pandas frame for a model, with the row numbers as its index."""
        columns = {tidy(self.names[i]): list(map(_frame_cell, self.column(i))) for i in positions}
        return require("pandas", "tables").DataFrame(columns, self.numbers, dtype=object)


def _frame_cell(cell: Any) -> Any:
    """Make a cell text, unless that says less: a number has no notation, and a list is no word."""
    is_typed = isinstance(cell, numbers.Number | list | dict) and not isinstance(cell, bool)
    return cell if is_typed else text(cell)


def read_table(path: Path, label: str, numeric: bool = False) -> Table:
    """Read the table that has a column called `label`, from the first sheet that has one.

    If its labels are `numeric`, one that a workbook shows as 37% is read as that, and not as 0.37.
    """

    def is_header(row: list[str]) -> bool:
        return len(row) > 1 and _position_of(label, row) is not None

    try:
        if path.suffix.casefold() in _JSON_LINES:
            return _table_of_records(json_lines(path.read_bytes()), label)
        content = path.read_bytes()
        sheets, separator = read_sheets(content, path.suffix.casefold(), is_header)
        place, top = _place(sheets, label)
        column = _position_of(label, sheets[place][top]) or 0
        shows_percent = numeric and write_percentages(sheets, content, place, column)
        table = _table_of(sheets[place], top, label, separator, place)
        return table._replace(shows_percent=shows_percent)
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror or error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _table_of_records(records: dict[int, dict[str, Any]], label: str) -> Table:
    """Make a column of each key. An object that lacks it has an empty cell."""
    names = list(dict.fromkeys(key for record in records.values() for key in record))
    if not names:
        raise ValueError("it is empty")
    if len(names) > 100 * max(10, max(map(len, records.values()))):
        raise ValueError(f"its lines have {len(names):,} different keys. Give all the same ones")
    _check_names(names)
    if (position := _position_of(label, names)) is None:
        raise ValueError(
            f"{_no_column(label, names)}. To start labelling, give one line that key, with null"
        )
    spelt: dict[str, str] = {}
    for name in names:
        other = spelt.setdefault(folded(name), name)
        if other != name and not any(name in r and other in r for r in records.values()):
            raise ValueError(f"some lines have the key {other!r} and some {name!r}. Use one")
    rows = [[record.get(name) for name in names] for record in records.values()]
    return Table(names, rows, list(records), position, "", "(JSON Lines), numbered by line")


def _place(sheets: dict[str, Rows], label: str) -> tuple[str, int]:
    """Find the first sheet with the label column, hidden ones last, and its header's position."""
    sheets = dict(sorted(sheets.items(), key=lambda item: item[0].startswith(HIDDEN)))
    tops = {place: _header_with(label, rows) for place, rows in sheets.items()}
    if found := [(place, top) for place, top in tops.items() if top is not None]:
        for place, _ in found[1:]:
            if not place.startswith(HIDDEN):
                warn(f"{place} has that column too. To read it, make it the first sheet")
        return found[0]
    place = max(sheets, key=lambda place: len(sheets[place]))
    if (top := _likely_header(sheets[place])) is None:
        raise ValueError("it is empty")
    where = f"row {top + 1}" + f" of {place}" * (len(sheets) > 1)
    raise ValueError(
        f"{_no_column(label, sheets[place][top])}, in {where}. To start labelling, add an empty "
        "column of that name. If the names are in a later row, delete the rows above it"
    )


def _position_of(name: str, names: Sequence[Any]) -> int | None:
    """Case and spacing matter only between names that differ in nothing else."""
    for form in (tidy, folded):
        if form(name) and form(name) in (formed := [form(cell) for cell in names]):
            return formed.index(form(name))
    return None


def _no_column(name: str, names: Sequence[Any]) -> str:
    real = {folded(cell): tidy(cell) for cell in names if tidy(cell)}
    close = difflib.get_close_matches(folded(name), real, n=1)
    hint = f" Did you mean {real[close[0]]!r}?" if close else ""
    return (
        f"no column is called {name!r}.{hint} The columns are {', '.join(map(repr, real.values()))}"
    )


def _filled(row: list[Any]) -> int:
    return sum(bool(text(cell).strip()) for cell in row)


def _likely_header(rows: Rows) -> int | None:
    """Find the first row that is about as full as any, or None in an empty sheet."""
    sizes = [_filled(row) for row in rows[:_TITLE_ROWS]]
    return next((i for i, size in enumerate(sizes) if 2 * size > max(sizes)), None)


def _header_with(label: str, rows: Rows) -> int | None:
    """Find the first row that has this name, and is neither a title nor below a row as full."""
    sizes = [_filled(row) for row in rows[:_TITLE_ROWS]]
    for i, size in enumerate(sizes):
        if size >= min(2, max(sizes)) and _position_of(label, rows[i]) is not None:
            return i if max(sizes[:i], default=0) < max(2, 0.8 * size) else None
    return None


def _table_of(sheet: Rows, top: int, label: str, separator: str, place: str) -> Table:
    """Take the table whose header is ``sheet[top]``."""
    header = [text(cell) for cell in sheet[top]]
    rows = {n: row for n, row in enumerate(sheet[top + 1 :], top + 2) if _filled(row)}
    if separator:
        _refuse_joined_rows(rows, len(header), separator)
    _check_widths(rows, header, separator)
    rows = {n: row[: len(header)] + [""] * (len(header) - len(row)) for n, row in rows.items()}
    used = [
        i for i, name in enumerate(header) if tidy(name) or any(tidy(r[i]) for r in rows.values())
    ]
    names = [header[i] if tidy(header[i]) else "" for i in used]
    rows = {n: [row[i] for i in used] for n, row in rows.items()}
    _check_names(names)
    position = _position_of(label, names)
    assert position is not None
    for n, what in _not_data(rows, names, position).items():
        warn(f"row {n} is left out, as it looks like {what}")
        del rows[n]
    if not rows:
        raise ValueError(f"it has no rows below the column names in row {top + 1}")
    place = f"({place}), below the column names in row {top + 1}"
    return Table(names, list(rows.values()), list(rows), position, separator, place)


def _check_names(names: list[str]) -> None:
    for name, times in Counter(map(tidy, names)).items():
        if name and times > 1:
            raise ValueError(f"{times} columns are called {name!r}. Give each its own name")


def _refuse_joined_rows(rows: dict[int, list[Any]], width: int, separator: str) -> None:
    """Find a cell whose lines are whole rows, in a file where cells seldom have several lines."""
    lines = {n: re.split(r"[\r\n]+", separator.join(row)) for n, row in rows.items()}
    long = [n for n in rows if len(lines[n]) > 1]
    joined = [n for n in long if all(line.count(separator) == width - 1 for line in lines[n])]
    if width > 1 and joined and 2 * len(joined) >= len(long):
        raise ValueError(
            f"row {joined[0]} looks like {len(lines[joined[0]])} rows that two stray quotation "
            "marks have joined. Remove the marks, or if it is one row, save the table as .xlsx"
        )


def _check_widths(rows: dict[int, list[Any]], header: list[str], separator: str) -> None:
    """A separator too many or too few moves cells to other columns, the label among them."""
    widths = Counter(map(len, rows.values()))
    usual = max(len(header), max(widths, key=widths.__getitem__, default=0))
    for n, row in rows.items():
        if len(row) > usual or _filled(row[len(header) :]):
            raise ValueError(
                f"row {n} has {len(row)} cells, but the header has {len(header)}. Put quotation "
                f"marks around a cell that holds {separator!r}, or give every column a name"
            )
    named = max(i for i, name in enumerate(header) if tidy(name))
    if short := [n for n, row in rows.items() if len(row) <= named]:
        warn(
            f"the header has more cells than {counted(len(short), 'row')}, from row {short[0]}. "
            "The last cells are taken to be empty; if others are missing, add their separators"
        )


def _same(cell: Any, name: str) -> bool:
    return folded(cell) == folded(name)


def _is_second_header(row: list[Any], below: Rows) -> bool:
    """Say whether a row has words, such as units or questions, unlike all the cells below them."""
    headings = over_numbers = over_categories = ordinary = 0
    for i, cell in enumerate(map(folded, row)):
        if not cell or marks_gap(cell):
            continue
        column = [word for other in below if (word := folded(other[i]))]
        if cell in column or _FIGURE.fullmatch(cell):
            ordinary += 1
        elif _SURVEY_HEADING.fullmatch(cell):
            headings += 1
        elif len(column) >= 5 and not re.match(r"\W*\d", cell):
            numeric = sum(bool(decimal_marks(word)) for word in column) > 0.8 * len(column)
            over_numbers += numeric
            over_categories += not numeric and 4 * len(set(column)) <= len(column)
    return headings >= 2 or (not ordinary and 2 * (headings + over_numbers) + over_categories >= 4)


def _not_data(rows: dict[int, list[Any]], names: list[str], label: int) -> dict[int, str]:
    again = (n for n, row in rows.items() if all(map(_same, row, names)) and len(row) > 1)
    found = dict.fromkeys(again, "the header again")
    first_rows = [n for n in rows if n not in found][:200]
    for n in first_rows[:2]:
        if not _is_second_header(rows[n], [rows[later] for later in first_rows if later > n]):
            break
        found[n] = "a second header row"
    is_wide = min(map(_filled, list(rows.values())[:5]), default=0) >= 3
    for n in reversed(rows):
        first, *others = filter(None, map(folded, rows[n]))
        if others and _TOTAL.fullmatch(first) and all(map(_FIGURE.fullmatch, others)):
            if first == folded(rows[n][label]):
                break
            found[n] = "a row of totals"
        elif is_wide and not others and not _FIGURE.fullmatch(first) and not tidy(rows[n][label]):
            found[n] = "a note below the table"
        else:
            break
    return found
