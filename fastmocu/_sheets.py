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

Rows = list[list[Any]]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_PREVIEW = 1000  # rows by which a separator is judged


def decoded(content: bytes) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    fitting = require("charset_normalizer", "tables").from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not fitting:
        raise ValueError("it is not text in a usual encoding. Save it as CSV UTF-8, or as .xlsx")
    # Not its own ranking, by how natural the text looks: that can turn valid UTF-8 down.
    best = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding))
    return str(best), best.encoding


def delimited(
    text: str, separators: str, expected: Callable[[list[str]], bool], strict: bool
) -> tuple[Rows, str]:
    """The rows, split at whichever separator gives the most `expected` ones, and that separator.

    If none gives any, it is the one that splits the rows most evenly. A tie goes to the first.
    """
    text = re.sub(r'\A"?sep=."?(\r\n|\r|\n)', "", text).rstrip(
        "\x1a"
    )  # a spreadsheet shows neither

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
    """The sheets of an .xlsx or .xls file, by name. A formula gives its saved value."""
    calamine = require("python_calamine", "tables")
    try:
        book = calamine.load_workbook(io.BytesIO(content))
        return {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in its Rust code is not an Exception
        raise ValueError(f"the workbook is damaged or has a password ({error})") from error


def parquet(content: bytes) -> Rows:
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
