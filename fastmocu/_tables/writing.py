"""Rows as CSV, TSV, JSON Lines, Parquet or xlsx. Text stays text: never a formula."""

import csv
import datetime
import io
import json
import math
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

from fastmocu._extras import require
from fastmocu._files import replacing
from fastmocu._tables.cells import SURROGATES, decimal_marks, escaped, folded, text, tidy
from fastmocu._tables.sheets import Rows
from fastmocu._tables.table import Table

_XLSX_ROWS, _XLSX_LETTERS = 1 << 20, 32_767
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XLSX_ESCAPED = re.compile(r"_(?=x[0-9a-fA-F]{4}_)|\r")  # a workbook reads _x0041_ as A
_XLSX_FIRST_DAY = datetime.date(1900, 3, 1).toordinal()  # programs differ on earlier ones


def check_output(path: Path) -> None:
    """Refuse, before any work is done, a place that cannot be written to."""
    if path.suffix.casefold() not in _WRITERS:
        raise ValueError(f"{path} must end in one of {FORMATS}")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    if not (folder := Path(os.path.realpath(path)).parent).is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {folder} does not exist")


def write_table(
    rows: Rows, path: Path, like: Table | None = None, source: Path | None = None
) -> None:
    """Write a header and rows, whole or not at all, in the dialect of the table `like`."""
    try:
        with replacing(path, source) as file:
            file.write(table_bytes(rows, path.suffix.casefold(), like))
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


def table_bytes(rows: Rows, suffix: str, like: Table | None) -> bytes:
    if suffix not in _WRITERS:
        raise ValueError(f"the format must be one of {FORMATS}")
    if like is not None and like.separator and suffix == ".xlsx":
        rows = [rows[0], *([_number_if_same(cell) for cell in row] for row in rows[1:])]
    _WRITERS[suffix](rows, file := io.BytesIO())
    return file.getvalue()


def unused_name(name: str, names: list[str]) -> str:
    taken = set(map(folded, names))
    choices = (name, *(f"{name} {i}" for i in range(2, len(names) + 2)))
    return next(choice for choice in choices if folded(choice) not in taken)


def inert(cell: Any) -> str:
    """Return a cell's text, behind an apostrophe if a spreadsheet would take it for a formula."""
    written, bare = text(cell), tidy(cell)
    is_figure = bare == "-" or decimal_marks(bare.removesuffix("%"))
    return f"'{written}" if bare.startswith(("=", "+", "-", "@")) and not is_figure else written


def _number_if_same(cell: Any) -> Any:
    """Make text a number, if a spreadsheet then shows the same digits."""
    plain = isinstance(cell, str) and re.fullmatch(r"-?[0-9.]{1,15}", cell) and cell.count(".") < 2
    return float(cell) if plain and decimal_marks(cell) and text(float(cell)) == cell else cell


def _delimited(separator: str, rows: Rows, file: IO[bytes]) -> None:
    lines = io.StringIO(newline="")
    csv.writer(lines, delimiter=separator).writerows(map(inert, row) for row in rows)
    # Excel needs the mark to know it as UTF-8.
    file.write(lines.getvalue().encode("utf-8-sig", "backslashreplace"))


def _all_named(header: list[str]) -> list[str]:
    names = list(header)
    for i, name in enumerate(names):
        names[i] = name or unused_name(f"column {i}", names)
    return names


def _json_lines(rows: Rows, file: IO[bytes]) -> None:
    def value(cell: Any) -> Any:
        if isinstance(cell, float) and not math.isfinite(cell):
            cell = text(cell)
        return None if cell == "" else cell

    names = _all_named(rows[0])
    for row in rows[1:]:
        record = dict(zip(names, map(value, row), strict=True))
        line = json.dumps(record, ensure_ascii=False, default=text)
        file.write(f"{line}\n".encode(errors="backslashreplace"))


def _parquet(rows: Rows, file: IO[bytes]) -> None:
    arrow = require("pyarrow", "tables")

    def column(cells: list[Any]) -> Any:
        values = [None if cell == "" else cell for cell in cells]
        if len({type(value) for value in values if value is not None}) > 1:
            values = [text(cell) or None for cell in cells]
        try:
            return arrow.array(values)
        except (arrow.ArrowException, OverflowError, UnicodeError):
            return arrow.array([escaped(SURROGATES, text(cell)) or None for cell in cells])

    names = [escaped(SURROGATES, name) for name in _all_named(rows[0])]
    columns = [column([row[i] for row in rows[1:]]) for i in range(len(names))]
    require("pyarrow.parquet", "tables").write_table(arrow.table(columns, names), file)


def _xlsx(rows: Rows, file: IO[bytes]) -> None:
    values = [[_xlsx_value(cell) for cell in row] for row in rows]
    longest = max(len(value) for row in values for value in row if isinstance(value, str))
    if len(rows) > _XLSX_ROWS or longest > _XLSX_LETTERS:
        raise ValueError(
            f"a workbook holds at most {_XLSX_ROWS:,} rows, and {_XLSX_LETTERS:,} characters in a "
            "cell. Write to .csv or .parquet"
        )
    book = require("openpyxl", "tables").Workbook(write_only=True)
    sheet, new_cell = book.create_sheet(), require("openpyxl.cell", "tables").WriteOnlyCell
    for row in values:
        cells = [new_cell(sheet, value) for value in row]
        for cell, value in zip(cells, row, strict=True):
            if isinstance(value, str):
                cell.data_type = "s"
                if inert(value) != value:
                    cell.quotePrefix = True  # so that it is still text after an edit
        sheet.append(cells)
    book.save(file)


def _xlsx_value(cell: Any) -> Any:
    """Keep a cell that a workbook can hold exactly, and make any other one text."""
    if isinstance(cell, float) and math.isfinite(cell):
        return cell
    if isinstance(cell, int) and abs(cell) < 10**15:
        return cell
    is_day = isinstance(cell, datetime.date) and cell.toordinal() >= _XLSX_FIRST_DAY
    if (is_day or isinstance(cell, datetime.time)) and not getattr(cell, "tzinfo", None):
        return cell
    written = escaped(_NOT_XML, text(cell))
    return _XLSX_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", written) or None


_WRITERS: dict[str, Callable[[Rows, IO[bytes]], None]] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".jsonl": _json_lines,
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}
FORMATS = ", ".join(_WRITERS)
