"""Rows as CSV, TSV, JSON Lines, Parquet, xlsx or RIS. Text stays text: never a formula."""

import datetime
import io
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

from fastmocu._extras import require
from fastmocu._files import replacing
from fastmocu._tables import ris
from fastmocu._tables.cells import SURROGATES, escaped, folded, text
from fastmocu._tables.dialect import Output, inert, output
from fastmocu._tables.names import distinct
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
    rows: Iterable[list[Any]], path: Path, like: Table | None = None, source: Path | None = None
) -> int:
    """Write a header and rows, whole or not at all, in the dialect of the table `like`.

    Returns the number of rows. They are never all held at once.
    """
    write = _writer(path.suffix.casefold())
    with output(rows, like) as taken:
        try:
            with replacing(path, source) as file:
                write(taken, file)
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror or error}") from error
        return taken.count


def table_bytes(rows: Iterable[list[Any]], suffix: str, like: Table | None) -> bytes:
    with output(rows, like) as taken:
        _writer(suffix)(taken, file := io.BytesIO())
    return file.getvalue()


def _writer(suffix: str) -> Callable[[Output, IO[bytes]], None]:
    if suffix not in _WRITERS:
        raise ValueError(f"the format must be one of {FORMATS}")
    return _WRITERS[suffix]


def unused_name(name: str, names: list[str]) -> str:
    taken = set(map(folded, names))
    choices = (name, *(f"{name} {i}" for i in range(2, len(names) + 2)))
    return next(choice for choice in choices if folded(choice) not in taken)


def _write_text(pieces: Iterable[str], file: IO[bytes]) -> None:
    file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)


def _delimited(taken: Output, file: IO[bytes], separator: str) -> None:
    _write_text("\ufeff", file)  # Excel needs the mark to know it as UTF-8
    _write_text((f"{line}\r\n" for line in taken.lines(separator)), file)


def _csv(taken: Output, file: IO[bytes]) -> None:
    own = taken.like.separator if taken.like else ""
    _delimited(taken, file, own if own in (";", "|") else ",")


def _all_named(header: list[str]) -> list[str]:
    """Name each column once, for the formats that find cells by name."""
    names = list(header)
    for i, own in enumerate(distinct(header)):
        if header[i] in header[:i] or not own:
            names[i] = own or unused_name(f"column {i}", names)
    return names


def _ris(taken: Output, file: IO[bytes]) -> None:
    like = taken.like
    label, is_ris = (like.names[like.label], like.is_ris) if like else ("", False)
    records = ris.written(_all_named(taken.names), taken.rows(), label, is_ris)
    _write_text((record.replace("\n", "\r\n") for record in records), file)


def _json_lines(taken: Output, file: IO[bytes]) -> None:
    def value(cell: Any) -> Any:
        if isinstance(cell, float) and not math.isfinite(cell):
            cell = text(cell)
        return None if cell == "" else cell

    names, rows = _all_named(taken.names), itertools.chain.from_iterable(taken.typed())
    records = (dict(zip(names, map(value, row), strict=True)) for row in rows)
    _write_text((json.dumps(r, ensure_ascii=False, default=text) + "\n" for r in records), file)


def _parquet(taken: Output, file: IO[bytes]) -> None:
    arrow = require("pyarrow", "tables")

    def values(cells: Iterable[Any]) -> list[Any]:
        return [None if cell == "" else cell for cell in cells]

    def widened(kind: Any, cells: Iterable[Any]) -> Any:
        """Return the type that holds these cells as well as the earlier ones, or else text."""
        kinds = set(map(type, own := values(cells))) - {type(None)}
        if len(kinds) > 1 and kinds != {int, float}:
            return arrow.string()
        try:
            both = [arrow.schema([("", each)]) for each in (kind, arrow.array(own).type)]
            kind = arrow.unify_schemas(both, promote_options="permissive")[0].type
        except (arrow.ArrowException, OverflowError, UnicodeError):
            return arrow.string()
        return arrow.string() if "struct<>" in str(kind) else kind  # Parquet has no empty object

    def column(kind: Any, cells: Iterable[Any]) -> Any:
        if kind == arrow.string():
            cells = (escaped(SURROGATES, text(cell)) for cell in cells)
        return arrow.array(values(cells), kind)

    names = [escaped(SURROGATES, name) for name in _all_named(taken.names)]
    kinds = [arrow.null()] * len(names)
    for chunk in taken.typed():
        kinds = list(map(widened, kinds, zip(*chunk, strict=True)))
    schema = arrow.schema(zip(names, kinds, strict=True))
    with require("pyarrow.parquet", "tables").ParquetWriter(file, schema) as writer:
        for chunk in taken.typed():
            columns = list(map(column, kinds, zip(*chunk, strict=True)))
            writer.write_table(arrow.table(columns, schema=schema))


def _xlsx(taken: Output, file: IO[bytes]) -> None:
    every = (_xlsx_value(c) for row in itertools.chain([taken.names], taken.rows()) for c in row)
    if taken.count >= _XLSX_ROWS or any(len(text(value)) > _XLSX_LETTERS for value in every):
        raise ValueError(
            f"a workbook holds at most {_XLSX_ROWS:,} rows, and {_XLSX_LETTERS:,} characters in a "
            "cell. Write to .csv or .parquet"
        )
    book = require("openpyxl", "tables").Workbook(write_only=True)
    sheet, new_cell = book.create_sheet(), require("openpyxl.cell", "tables").WriteOnlyCell
    for row in itertools.chain([taken.names], itertools.chain.from_iterable(taken.typed())):
        values = list(map(_xlsx_value, row))
        cells = [new_cell(sheet, value) for value in values]
        for cell, value in zip(cells, values, strict=True):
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


_WRITERS: dict[str, Callable[[Output, IO[bytes]], None]] = {
    ".csv": _csv,
    ".tsv": lambda taken, file: _delimited(taken, file, "\t"),
    ".jsonl": _json_lines,
    ".parquet": _parquet,
    ".xlsx": _xlsx,
    ".ris": _ris,
}
FORMATS = ", ".join(_WRITERS)
