"""Find a known data set's features and labels among the cells of a file."""

import contextlib
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu import _sheets
from fastmocu._types import Floats

# In order of preference.
SUFFIXES = (".data", ".csv", ".tsv", ".txt", ".xls", ".zip", ".xlsx")

_LARGEST_MEMBER = 50_000_000  # bytes; far above either data set
_PREVIEW = 50  # rows from which the layout is worked out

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
    """Whether a file name suggests this data set."""
    path = PurePosixPath(name.casefold())
    hidden = path.name.startswith((".", "~"))
    return not hidden and path.suffix in SUFFIXES and bool(re.search(schema.keyword, path.name))


def parse(content: bytes, schema: Schema) -> tuple[Floats, NDArray[np.str_]]:
    """Features and labels from delimited text, a workbook, or a zip that holds either."""
    failures = []
    is_archive = content.startswith(b"PK") and not _is_workbook(content)
    for member in _unzip(content, schema) if is_archive else [content]:
        try:
            return _table(member, schema)
        except ValueError as error:  # a description may lie beside the data
            failures.append(error)
    raise failures[0]


def _is_workbook(content: bytes) -> bool:
    """Whether it is an .xls file, or the kind of zip that an .xlsx file is."""
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return True
    return content.startswith(b"\xd0\xcf\x11\xe0")


def _table(content: bytes, schema: Schema) -> tuple[Floats, NDArray[np.str_]]:
    sheets = _workbook(content) if _is_workbook(content) else {"": _text(content, schema)}
    records = [row for name, rows in sheets.items() for row in _records(name, rows, schema)]
    if len(records) != schema.n_rows:
        raise ValueError(f"it holds {len(records):,} rows of data instead of {schema.n_rows:,}")
    features, labels = zip(*records, strict=True)
    return np.array(features), np.array(labels)


def _unzip(content: bytes, schema: Schema) -> list[bytes]:
    """The members that may hold the data, largest first."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [
                archive.read(member)
                for member in archive.infolist()
                if is_named_for(schema, member.filename) and member.file_size < _LARGEST_MEMBER
            ]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the zip archive is damaged ({error})") from error
    members = [member for member in members if _is_workbook(member) or member[:2] != b"PK"]
    if not members:
        raise ValueError("it is an archive with no data file inside")
    return sorted(members, key=len, reverse=True)


def _workbook(content: bytes) -> dict[str, Rows]:
    return {
        f"sheet {name}, ": [list(map(str, row)) for row in rows]
        for name, rows in _sheets.workbook(content).items()
    }


def _text(content: bytes, schema: Schema) -> Rows:
    # Only ASCII matters in these files, so no encoding need be known, and no extra installed.
    text = content.replace(b"\0", b"").decode("ascii", errors="replace").replace("\ufffd", " ")
    for name in schema.classes:
        if " " in name:  # spaces may also be what separates the cells
            text = re.sub(name, name.replace(" ", "_"), text, flags=re.IGNORECASE)
    # Commas come after the others, as they may be decimal marks.
    return _sheets.delimited(text, ";\t|, ", _has_numbers, strict=False)[0]


def _number(cell: str) -> float:
    """The cell's value, or NaN. No feature reaches 1,000, so a comma is a decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _has_numbers(row: list[str]) -> bool:
    return sum(_number(cell) >= 0 for cell in row) >= 3


def _is_data(row: list[str]) -> bool:
    cells = [cell for cell in map(str.strip, row) if cell]
    if all(cell == str(i) for i, cell in enumerate(cells)):  # how pandas heads nameless columns
        return False
    return sum(cell[0].isdigit() or cell[0] in ".," for cell in cells) >= 3


def _positions(header: list[str], rows: Rows, schema: Schema) -> list[int]:
    """Where the label is, then each feature: by name if there are names, and else by order."""
    features = [squeeze(name) for name in schema.columns if name != schema.label]
    leading = [_number(row[0]) for row in rows]
    skip = int(len(rows) > 1 and all(np.diff(leading) == 1))  # a column of row numbers
    classes = {squeeze(name) for name in schema.classes}
    usual = skip + schema.columns.index(schema.label)
    label = next((i for i, cell in enumerate(rows[0]) if squeeze(cell) in classes), usual)
    if squeeze(schema.label) in header:
        label = header.index(squeeze(schema.label))
    if set(features) <= set(header):
        return [label, *map(header.index, features)]

    if label not in (skip, skip + len(features)):
        label = usual
    in_order = [i for i in range(skip, skip + len(features) + 1) if i != label]
    named = zip(features, in_order, strict=True)
    if any(name in header and header.index(name) != position for name, position in named):
        missing = next(name for name in schema.columns if squeeze(name) in {*features} - {*header})
        raise ValueError(f"its columns are out of order, and the header has no {missing!r}")
    return [label, *in_order]


def _records(sheet: str, rows: Rows, schema: Schema) -> Iterator[tuple[list[float], str]]:
    """The data rows. Titles and notes are passed over: the row count catches any loss."""
    names = {squeeze(name) for name in schema.columns}
    classes = {squeeze(name): name for name in schema.classes}
    header: list[str] = []
    positions: list[int] = []
    for line, row in enumerate(rows, start=1):
        if not _is_data(row):
            words = [squeeze(cell) for cell in row]
            enough = 2 if header or positions else 1  # a later note may mention one column
            if len(row) >= len(names) and len(names.intersection(words)) >= enough:
                header, positions = words, []
            continue
        if not positions:
            following = list(itertools.islice(filter(_is_data, rows[line - 1 :]), _PREVIEW))
            positions = _positions(header, following, schema)
        place = f"{sheet}row {line}"
        if len(row) <= max(positions):
            raise ValueError(f"{place} has {len(row)} columns instead of {max(positions) + 1}")
        label, *cells = (row[position] for position in positions)
        if squeeze(label) not in classes:
            raise ValueError(f"{place} has {label!r} where the class should be")
        features = [_number(cell) for cell in cells]
        for cell, value in zip(cells, features, strict=True):
            if not 0 <= value <= schema.largest:
                raise ValueError(
                    f"{place} has {cell!r} where a number from 0 to {schema.largest:g} should be"
                )
        yield features, classes[squeeze(label)]
