"""A file's cells as a spreadsheet lays them out: row 1 comes first, and blank rows are kept."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from fastmocu._extras import require
from fastmocu._tables import delimited
from fastmocu._tables.decoding import Open, lines_of
from fastmocu._tables.workbooks import Worksheet, worksheets

Rows = list[list[Any]]


class Sheet(NamedTuple):
    place: str  # for a message
    rows: Callable[[], Iterator[list[Any]]]  # reads them anew
    separator: str = ""  # if it is delimited text
    worksheet: Worksheet | None = None  # if it is in a workbook


def read_sheets(opened: Open, suffix: str, find_header: delimited.FindHeader) -> list[Sheet]:
    with opened() as file:
        if not (start := file.read(4)):
            raise ValueError("it is empty")
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            return [Sheet(s.place, s.rows.__iter__, "", s) for s in worksheets(start + file.read())]
    if suffix in (".parquet", ".pq"):
        return [Sheet("Parquet", partial(_parquet, opened))]
    if start.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ValueError(
            "it is not text. Unpack it if it is an archive, or end its name in .xlsx, .xls or "
            ".parquet if it is one of those"
        )
    if start.startswith((b'{"', b"[{")):
        raise ValueError("it looks like JSON. If it is, end its name in .jsonl or .json")
    lines = lines_of(opened)
    separator = delimited.separator_of(lines, find_header)
    place = f"separated by {delimited.SEPARATORS[separator]}"
    return [Sheet(place, delimited.splitter(lines, separator), separator)]


def _parquet(opened: Open) -> Iterator[list[Any]]:
    """The column names are row 1, as they would be in a spreadsheet."""
    arrow, reader = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    with opened() as source:
        try:
            file = reader.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
            # pandas saves a nameless index under such a name.
            yield [re.sub(r"^__index_level_\d+__$", "", name) for name in file.schema_arrow.names]
            for batch in file.iter_batches(1024, use_threads=False):
                yield from map(list, zip(*(c.to_pylist() for c in batch.columns), strict=True))
        except (arrow.ArrowException, OSError) as error:
            raise ValueError(f"the Parquet file is damaged ({error})") from error
