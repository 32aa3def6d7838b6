"""From a file to the table that has the label column."""

from pathlib import Path

from fastmocu import _sheets
from fastmocu._cli.messages import print_note, print_warning
from fastmocu._cli.tables.spelling import counted
from fastmocu._cli.tables.table import (
    Table,
    header_with,
    likely_header,
    no_column,
    position_of,
    table_of,
)

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_table(path: Path, label: str) -> Table:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror or error}") from error
    try:
        sheets, separator = _sheets_of(content, path.suffix.casefold(), label)
        place, top = _place(sheets, label)
        table = table_of(sheets[place], top, label, separator)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    size = counted(len(table.rows), "row")
    print_note(f"Read {size} of {path.name} ({place}), below the column names in row {top + 1}")
    return table


def _sheets_of(content: bytes, suffix: str, label: str) -> tuple[dict[str, _sheets.Rows], str]:
    """The sheets by their descriptions, and the separator if the file is text."""
    if not content:
        raise ValueError("it is empty")
    if suffix in _WORKBOOKS:
        return {f"sheet {name!r}": rows for name, rows in _sheets.workbook(content).items()}, ""
    if suffix in (".parquet", ".pq"):
        return {"Parquet": _sheets.parquet(content)}, ""
    if content.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ValueError(
            "it is not text. Unpack it if it is an archive, or end its name in .xlsx, .xls or "
            ".parquet if it is one of those"
        )
    text, encoding = _sheets.decoded(content)
    if encoding == "cp1252":
        print_warning(
            "the file is not UTF-8, and is read as Windows-1252. If its letters come out wrong, "
            "save it as CSV UTF-8"
        )

    def is_header(row: list[str]) -> bool:
        return len(row) > 1 and position_of(label, row) is not None

    rows, separator = _sheets.delimited(text, "".join(_SEPARATORS), is_header, strict=True)
    return {f"separated by {_SEPARATORS[separator]}": rows}, separator


def _place(sheets: dict[str, _sheets.Rows], label: str) -> tuple[str, int]:
    """The first sheet that has the label column, and the position of its header."""
    tops = {place: header_with(label, rows) for place, rows in sheets.items()}
    if found := [(place, top) for place, top in tops.items() if top is not None]:
        for place, _ in found[1:]:
            print_warning(f"{place} has that column too. To read it, make it the first sheet")
        return found[0]
    place = max(sheets, key=lambda place: len(sheets[place]))
    if (top := likely_header(sheets[place])) is None:
        raise ValueError("it is empty")
    where = f"row {top + 1}" + f" of {place}" * (len(sheets) > 1)
    raise ValueError(
        f"{no_column(label, sheets[place][top])}, in {where}. To start labelling, add an empty "
        "column of that name. If the names are in a later row, delete the rows above it"
    )
