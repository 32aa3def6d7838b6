"""Read a table of numbers with one label column, however a spreadsheet saved it."""

import codecs
import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._types import Floats

TEXT_SUFFIXES = (".data", ".csv", ".tsv", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, ".xls", ".zip")

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_LARGEST_MEMBER = 50_000_000  # bytes; far above either data set

Rows = list[list[str]]


class Schema(NamedTuple):
    """What a data set looks like. Columns and classes are compared by `squeeze`."""

    keyword: str  # part of the file's name
    columns: tuple[str, ...]
    label: str  # the one column that is not a number
    classes: tuple[str, ...]
    largest: float  # features lie between 0 and this
    n_rows: int


def squeeze(text: str) -> str:
    """Only the letters and digits, in lower case: 'Very Low' and 'very_low' are one word."""
    return re.sub(r"[\W_]", "", text).casefold()


def is_named_for(schema: Schema, name: str) -> bool:
    """Whether a file name suggests this data set, in a form that can be read."""
    path = PurePosixPath(name.casefold())
    hidden = path.name.startswith((".", "~"))
    return not hidden and path.suffix in SUFFIXES and bool(re.search(schema.keyword, path.name))


def parse(content: bytes, schema: Schema) -> tuple[Floats, NDArray[np.str_]]:
    """Features and labels from delimited text, an .xls workbook, or a zip that holds either."""
    if content.startswith(b"PK"):
        content = _unzip(content, schema)
    sheets = _workbook(content) if content.startswith(_XLS_SIGNATURE) else {"": _text(content)}
    records = [row for name, rows in sheets.items() for row in _records(name, rows, schema)]
    if len(records) != schema.n_rows:
        raise ValueError(f"it holds {len(records):,} rows of data instead of {schema.n_rows:,}")
    features, labels = zip(*records, strict=True)
    return np.array(features), np.array(labels)


def _unzip(content: bytes, schema: Schema) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                if is_named_for(schema, member.filename) and member.file_size < _LARGEST_MEMBER:
                    return archive.read(member)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the zip archive is damaged ({error})") from error
    raise ValueError("it is an archive with no data file inside (save an .xlsx as .csv)")


def _workbook(content: bytes) -> dict[str, Rows]:
    xlrd = require("xlrd", "demo")
    try:
        book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO())
    except Exception as error:  # xlrd has no one type for a damaged file
        raise ValueError(f"the workbook is damaged ({error})") from error
    return {
        f"sheet {sheet.name}, ": [[str(cell.value) for cell in row] for row in sheet.get_rows()]
        for sheet in book.sheets()
    }


def _text(content: bytes) -> Rows:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    lines = text.rstrip("\x1a").splitlines()
    # A mark in most lines separates the cells. Commas come last, as they may be decimal marks.
    filled = sum(bool(line.strip()) for line in lines)
    delimiter = next((d for d in ";\t|," if 2 * sum(d in line for line in lines) > filled), " ")
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"it is not a table ({error})") from error


def _number(cell: str) -> float:
    """The cell's value, or NaN. No feature reaches 1,000, so a comma is a decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _records(sheet: str, rows: Rows, schema: Schema) -> Iterator[tuple[list[float], str]]:
    """The data rows. Titles and notes are passed over: the row count catches any loss."""
    names = [squeeze(name) for name in schema.columns]
    classes = {squeeze(name): name for name in schema.classes}
    label_column = schema.columns.index(schema.label)
    positions = list(range(len(names)))
    for line, row in enumerate(rows, start=1):
        if sum(cell.strip()[:1].isdigit() or cell.strip()[:1] in (".", ",") for cell in row) < 3:
            header = [squeeze(cell) for cell in row]
            if set(names) <= set(header):
                positions = [header.index(name) for name in names]
            continue
        place = f"{sheet}row {line}"
        if len(row) <= max(positions):
            raise ValueError(f"{place} has {len(row)} columns instead of {max(positions) + 1}")
        cells = [row[position] for position in positions]
        label = cells.pop(label_column)
        if squeeze(label) not in classes:
            raise ValueError(f"{place} has {label!r} where the class should be")
        features = [_number(cell) for cell in cells]
        for cell, value in zip(cells, features, strict=True):
            if not 0 <= value <= schema.largest:
                raise ValueError(
                    f"{place} has {cell!r} where a number from 0 to {schema.largest:g} should be"
                )
        yield features, classes[squeeze(label)]
