"""Rows as CSV, TSV, Parquet or xlsx. Text stays text: never a formula."""

import csv
import datetime
import io
import math
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

from fastmocu._extras import require
from fastmocu._files import replacing
from fastmocu._tables.cells import decimal_marks, escaped, folded, text, tidy
from fastmocu._tables.sheets import Rows

_XLSX_ROWS, _XLSX_LETTERS = 1 << 20, 32_767
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_output(path: Path) -> None:
    """Refuse, before any work is done, a place that cannot be written to."""
    if path.suffix.casefold() not in _WRITERS:
        raise ValueError(f"{path} must end in one of {', '.join(_WRITERS)}")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    if not (folder := Path(os.path.realpath(path)).parent).is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {folder} does not exist")


def write_table(rows: Rows, path: Path, from_text: bool) -> None:
    """Write a header and rows, whole or not at all. Cells `from_text` may really be numbers."""
    suffix = path.suffix.casefold()
    if from_text and suffix == ".xlsx":
        rows = [rows[0], *([_number_if_same(cell) for cell in row] for row in rows[1:])]
    try:
        with replacing(path) as file:
            _WRITERS[suffix](rows, file)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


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
    file.write(lines.getvalue().encode("utf-8-sig"))  # Excel needs the mark to know it as UTF-8


def _parquet(rows: Rows, file: IO[bytes]) -> None:
    arrow = require("pyarrow", "tables")

    def column(cells: list[Any]) -> Any:
        values = [None if cell == "" else cell for cell in cells]
        if len({type(value) for value in values if value is not None}) > 1:
            values = [text(cell) or None for cell in cells]
        try:
            return arrow.array(values)
        except (arrow.ArrowException, OverflowError):
            return arrow.array([text(cell) or None for cell in cells])

    names = list(rows[0])
    for i, name in enumerate(names):
        names[i] = name or unused_name(f"column {i}", names)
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
    if isinstance(cell, datetime.date | datetime.time) and not getattr(cell, "tzinfo", None):
        return cell
    return escaped(_NOT_XML, text(cell)) or None


_WRITERS: dict[str, Callable[[Rows, IO[bytes]], None]] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}
