"""Rows as CSV, TSV, Parquet or xlsx. Text stays text: never a formula or a terminal's command."""

import csv
import datetime
import io
import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

from fastmocu._cli.messages import harmless, print_note
from fastmocu._cli.tables.notation import is_number
from fastmocu._cli.tables.spelling import counted, folded, text, tidy
from fastmocu._cli.tables.table import Table
from fastmocu._extras import require
from fastmocu._files import replacing
from fastmocu._sheets import Rows

_XLSX_ROWS, _XLSX_LETTERS = 1 << 20, 32_767
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_output(path: Path, inputs: dict[str, Path | None]) -> None:
    """Refuse, before any work is done, a place that cannot or must not be written to."""
    for what, source in inputs.items():
        if source is not None and source.exists() and path.exists() and path.samefile(source):
            raise ValueError(f"--out {path} is {what}, which is never written to. Name a new file")
    if path.suffix.casefold() not in _WRITERS:
        raise ValueError(f"--out {path} must end in one of {', '.join(_WRITERS)}")
    if path.exists() and not path.is_file():
        raise ValueError(f"--out {path} is not a regular file")
    if not (folder := Path(os.path.realpath(path)).parent).is_dir():
        raise FileNotFoundError(f"--out: the folder {folder} does not exist")


def write_rows(
    table: Table, positions: Iterable[int], added: dict[str, list[Any]], path: Path | None
) -> None:
    """These rows of the table, each after its number and before its `added` cells."""
    names = list(table.names)
    names.insert(0, _unused("row", names))
    for name in added:
        names.append(_unused(name, names))
    rows: Rows = [names]
    for i in positions:
        rows.append([table.numbers[i], *table.rows[i], *(cells[i] for cells in added.values())])
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # the locale's may lack the user's letters
        shown = ([harmless(_inert(cell).replace("\r\n", "\n")) for cell in row] for row in rows)
        csv.writer(sys.stdout, lineterminator="\n").writerows(shown)
        return
    suffix = path.suffix.casefold()
    if table.separator and suffix == ".xlsx":
        rows[1:] = [[_number_if_same(cell) for cell in row] for row in rows[1:]]
    try:
        with replacing(path) as file:
            _WRITERS[suffix](rows, file)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    print_note(f"Wrote {counted(len(rows) - 1, 'row')} to {path}")


def _unused(name: str, names: list[str]) -> str:
    taken = set(map(folded, names))
    choices = (name, *(f"{name} {i}" for i in range(2, len(names) + 2)))
    return next(choice for choice in choices if folded(choice) not in taken)


def _inert(cell: Any) -> str:
    """Its text, behind an apostrophe if a spreadsheet would take it for a formula."""
    written, bare = text(cell), tidy(cell)
    is_figure = bare == "-" or is_number(bare.removesuffix("%"))
    return f"'{written}" if bare.startswith(("=", "+", "-", "@")) and not is_figure else written


def _number_if_same(cell: Any) -> Any:
    """Text as a number, if a spreadsheet then shows the same digits."""
    plain = isinstance(cell, str) and re.fullmatch(r"-?[0-9.]{1,15}", cell) and cell.count(".") < 2
    return float(cell) if plain and is_number(cell) and text(float(cell)) == cell else cell


def _delimited(separator: str, rows: Rows, file: IO[bytes]) -> None:
    lines = io.StringIO(newline="")
    csv.writer(lines, delimiter=separator).writerows(map(_inert, row) for row in rows)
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
        names[i] = name or _unused(f"column {i}", names)
    columns = [column([row[i] for row in rows[1:]]) for i in range(len(names))]
    require("pyarrow.parquet", "tables").write_table(arrow.table(columns, names), file)


def _xlsx(rows: Rows, file: IO[bytes]) -> None:
    values = [[_xlsx_value(cell) for cell in row] for row in rows]
    longest = max(len(value) for row in values for value in row if isinstance(value, str))
    if len(rows) > _XLSX_ROWS or longest > _XLSX_LETTERS:
        raise ValueError(
            f"a workbook holds at most {_XLSX_ROWS:,} rows, and {_XLSX_LETTERS:,} characters in a "
            "cell. End --out in .csv or .parquet"
        )
    book = require("openpyxl", "tables").Workbook(write_only=True)
    sheet, new_cell = book.create_sheet(), require("openpyxl.cell", "tables").WriteOnlyCell
    for row in values:
        cells = [new_cell(sheet, value) for value in row]
        for cell, value in zip(cells, row, strict=True):
            if isinstance(value, str):
                cell.data_type = "s"
                if _inert(value) != value:
                    cell.quotePrefix = True  # so that it is still text after an edit
        sheet.append(cells)
    book.save(file)


def _xlsx_value(cell: Any) -> Any:
    """The cell if a workbook can hold it exactly, and else its text."""
    if isinstance(cell, float) and math.isfinite(cell):
        return cell
    if isinstance(cell, int) and abs(cell) < 10**15:
        return cell
    if isinstance(cell, datetime.date | datetime.time) and not getattr(cell, "tzinfo", None):
        return cell
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text(cell)) or None


_WRITERS: dict[str, Callable[[Rows, IO[bytes]], None]] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}
