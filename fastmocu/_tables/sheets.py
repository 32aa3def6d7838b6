"""A file's cells as a spreadsheet lays them out: row 1 comes first, and blank rows are kept."""

import contextlib
import csv
import io
import itertools
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from fastmocu._extras import require

Rows = list[list[Any]]

_OTHER_ENCODINGS = ["utf_16", "utf_16_le", "cp1252"]
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
HIDDEN = "hidden "  # starts the description of such a sheet
_PREVIEW = 1000  # rows by which a separator is judged


def read_sheets(
    content: bytes, suffix: str, expected: Callable[[list[str]], bool]
) -> tuple[dict[str, Rows], str]:
    """Return a file's sheets by their descriptions, and its separator if it is delimited text."""
    if not content:
        raise ValueError("it is empty")
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _with_formula_errors(workbook(content), content), ""
    if suffix in (".parquet", ".pq"):
        return {"Parquet": _parquet(content)}, ""
    if content.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ValueError(
            "it is not text. Unpack it if it is an archive, or end its name in .xlsx, .xls or "
            ".parquet if it is one of those"
        )
    if content.startswith(b'{"'):
        raise ValueError("it looks like JSON Lines. If it is, end its name in .jsonl")
    rows, separator = delimited(_decoded(content), "".join(_SEPARATORS), expected, strict=True)
    return {f"separated by {_SEPARATORS[separator]}": rows}, separator


def _decoded(content: bytes) -> str:
    """Read UTF-8 as it is. The library judges by how natural a text looks, and can turn it down."""
    with contextlib.suppress(UnicodeDecodeError):
        if 10 * content.count(0) <= len(content):  # UTF-16 can pass for UTF-8
            return content.decode("utf-8-sig")
    library = require("charset_normalizer", "tables")
    if (best := library.from_bytes(content, cp_isolation=_OTHER_ENCODINGS).best()) is None:
        raise ValueError("it is not text in a usual encoding. Save it as CSV UTF-8, or as .xlsx")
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


def json_lines(content: bytes) -> dict[int, dict[str, Any]]:
    """Read a JSON object from each line that is not blank, and return them by line number."""
    records = {}
    for n, line in enumerate(io.StringIO(_decoded(content), newline=None), 1):
        if not (line := line.strip().lstrip("\ufeff")):  # joined files each bring their mark
            continue
        try:
            records[n] = json.loads(line, object_pairs_hook=_object)
            if not isinstance(records[n], dict):
                raise ValueError("it does not start with {")
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ValueError(
                f"line {n} is not one whole JSON object ({cause}). JSON Lines has one on each line"
            ) from error
    return records


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"it has {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return found


def workbook(content: bytes) -> dict[str, Rows]:
    """Read the sheets of a workbook. A formula gives its saved value."""
    calamine = require("python_calamine", "tables")
    try:
        book = calamine.load_workbook(io.BytesIO(content))
        sheets = {}
        for sheet in book.sheets_metadata:
            hidden = HIDDEN * (sheet.visible != calamine.SheetVisibleEnum.Visible)
            rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            sheets[f"{hidden}sheet {sheet.name!r}"] = rows
        return sheets
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in its Rust code is not an Exception
        raise ValueError(f"the workbook is damaged or has a password ({error})") from error


def _formatted_cells(
    sheets: dict[str, Rows], content: bytes, part: str, sign: bytes
) -> Iterator[tuple[str, list[Any], int, Any]]:
    """Yield each cell of an xlsx file as its sheet, its row, its place there and openpyxl's cell.

    That is slow, so nothing is read unless the pattern `sign` occurs in that `part` of the file.
    """
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        return
    with zipfile.ZipFile(file) as archive:
        parts = (name for name in archive.namelist() if name.startswith(part))
        if not any(re.search(sign, archive.read(name)) for name in parts):
            return
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
        book = require("openpyxl", "tables").load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            name = f"sheet {sheet.title!r}"
            name = name if name in sheets else HIDDEN + name
            sheet.reset_dimensions()
            for row, cells in zip(sheets.get(name, []), sheet.rows, strict=False):
                yield from ((name, row, i, cell) for i, cell in enumerate(cells[: len(row)]))


def _with_formula_errors(sheets: dict[str, Rows], content: bytes) -> dict[str, Rows]:
    """Put back errors such as #DIV/0!, which calamine reads as empty."""
    for _, row, i, cell in _formatted_cells(sheets, content, "xl/worksheets/", b' t="e"'):
        if cell.data_type == "e":
            row[i] = cell.value
    return sheets


def write_percentages(sheets: dict[str, Rows], content: bytes, sheet: str, column: int) -> bool:
    """Make text of a column's numbers that are shown as percentages, and say if there are any."""
    found, sign = False, rb'%|numFmtId="(9|10)"'
    for name, row, i, cell in _formatted_cells(sheets, content, "xl/styles", sign):
        is_number = (name, i) == (sheet, column) and type(row[i]) in (int, float)
        if is_number and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
            row[i], found = f"{100 * row[i]:.15g}%", True
    return found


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
