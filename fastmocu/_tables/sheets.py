"""A file's cells as a spreadsheet lays them out: row 1 comes first, and blank rows are kept."""

import contextlib
import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from fastmocu._extras import require
from fastmocu._tables.cells import warn

Rows = list[list[Any]]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_PREVIEW = 1000  # rows by which a separator is judged


def read_sheets(
    content: bytes, suffix: str, expected: Callable[[list[str]], bool]
) -> tuple[dict[str, Rows], str]:
    """Return a file's sheets by their descriptions, and its separator if it is delimited text."""
    if not content:
        raise ValueError("it is empty")
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return workbook(content), ""
    if suffix in (".parquet", ".pq"):
        return {"Parquet": _parquet(content)}, ""
    if content.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ValueError(
            "it is not text. Unpack it if it is an archive, or end its name in .xlsx, .xls or "
            ".parquet if it is one of those"
        )
    rows, separator = delimited(_decoded(content), "".join(_SEPARATORS), expected, strict=True)
    return {f"separated by {_SEPARATORS[separator]}": rows}, separator


def _decoded(content: bytes) -> str:
    fitting = require("charset_normalizer", "tables").from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not fitting:
        raise ValueError("it is not text in a usual encoding. Save it as CSV UTF-8, or as .xlsx")
    # Not its own ranking, by how natural the text looks: that can turn valid UTF-8 down.
    best = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding))
    if best.encoding == "cp1252":
        warn(
            "the file is not UTF-8, and is read as Windows-1252. If its letters come out wrong, "
            "save it as CSV UTF-8"
        )
    return str(best)


def delimited(
    text: str, separators: str, expected: Callable[[list[str]], bool], strict: bool
) -> tuple[Rows, str]:
    """Split rows at whichever separator gives the most `expected` ones, and return that too.

    If none gives any, it is the one that splits the rows most evenly. A tie goes to the first.
    """
    # A spreadsheet shows neither the line that names a separator nor DOS's mark for the end.
    text = re.sub(r'\A"?sep=."?(\r\n|\r|\n)', "", text).rstrip("\x1a")

    def split(separator: str, strict: bool) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def merit(separator: str) -> tuple[int, int]:
        first: Rows = []
        with contextlib.suppress(csv.Error):
            first.extend(itertools.islice(filter(None, split(separator, False)), _PREVIEW))
        if found := sum(map(expected, first)):
            return found, 0
        return 0, max(Counter(len(row) for row in first if len(row) > 1).values(), default=0)

    separator = max(separators, key=merit)
    rows: Rows = []
    try:
        for row in split(separator, strict):
            rows.append(row)
    except csv.Error as error:
        raise ValueError(
            f"row {len(rows) + 1} has a quotation mark that does not close at the end of its "
            f"cell, or an enormous cell ({error}). Correct it, or save the table as .xlsx"
        ) from error
    return rows, separator


def workbook(content: bytes) -> dict[str, Rows]:
    """Read the sheets of a workbook. A formula gives its saved value."""
    calamine = require("python_calamine", "tables")
    try:
        book = calamine.load_workbook(io.BytesIO(content))
        return {
            f"sheet {name!r}": book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in its Rust code is not an Exception
        raise ValueError(f"the workbook is damaged or has a password ({error})") from error


def _parquet(content: bytes) -> Rows:
    """The column names are row 1, as they would be in a spreadsheet."""
    arrow, reader = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    try:
        table = reader.ParquetFile(arrow.BufferReader(content)).read()
        columns = [column.to_pylist() for column in table.columns]
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"the Parquet file is damaged ({error})") from error
    # pandas saves a nameless index under such a name.
    names = [re.sub(r"^__index_level_\d+__$", "", name) for name in table.column_names]
    return [names, *map(list, zip(*columns, strict=True))]
