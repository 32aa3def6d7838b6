"""The sheets of a workbook, and what their saved values leave out."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from fastmocu._extras import require
from fastmocu._tables.cells import listed

Merged = tuple[tuple[int, int], tuple[int, int]]  # the row and column of two corners, from 0

_UNSAVED = rb"(</f>|<f\b[^>]*/>)\s*(<v\s*/>|<v></v>|</c>)"
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Worksheet:
    def __init__(self, content: bytes, book: Any, name: str, is_hidden: bool) -> None:
        self._content, self._name, self.is_hidden = content, name, is_hidden
        is_ods = bool(self._part("mimetype", b"opendocument"))
        sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
        self._merged = None if is_ods else sheet.merged_cell_ranges
        self.place = "hidden " * is_hidden + f"sheet {sheet.name!r}"
        self.rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)

    def _part(self, start: str, sign: bytes) -> bytes:
        """Return the first part of the file, of those named so, in which a pattern occurs."""
        if not zipfile.is_zipfile(file := io.BytesIO(self._content)):
            return b""
        with zipfile.ZipFile(file) as archive:
            parts = (archive.read(name) for name in archive.namelist() if name.startswith(start))
            return next((part for part in parts if re.search(sign, part)), b"")

    def _cells(
        self, start: str, sign: bytes, values: bool = True
    ) -> Iterator[tuple[int, int, Any]]:
        """Yield openpyxl's cells after their places. That is slow, so it takes a `sign` of need."""
        if not self._part(start, sign):
            return
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            load = require("openpyxl", "tables").load_workbook
            sheet = load(io.BytesIO(self._content), read_only=True, data_only=values)[self._name]
            sheet.reset_dimensions()
            for n, cells in enumerate(sheet.rows):
                yield from ((n, i, cell) for i, cell in enumerate(cells))

    def _holds(self, n: int, i: int) -> bool:
        return n < len(self.rows) and i < len(self.rows[n])

    def restore_formula_errors(self) -> None:
        """Put back errors such as #DIV/0!, which calamine reads as empty."""
        for n, i, cell in self._cells("xl/worksheets/", b' t="e"'):
            if cell.data_type == "e" and self._holds(n, i):
                self.rows[n][i] = cell.value

    def unsaved_formulas(self, top: int) -> str:
        """Word the problem of any formulas below the header that were never worked out."""
        formulas, values = (
            list(self._cells("xl/worksheets/", _UNSAVED, values)) for values in (False, True)
        )
        unsaved = [
            formula.coordinate
            for (n, _, formula), (_, _, cell) in zip(formulas, values, strict=True)
            if n > top and formula.data_type == "f" and cell.value is None
            if cell.data_type != "str"  # that is a saved empty text
        ]
        return (
            f"the formula in {listed(unsaved)} has no saved value. Open the workbook in a "
            "spreadsheet, and save it"
        ) * bool(unsaved)

    def write_percentages(self, column: int) -> bool:
        """Make text of a column's numbers that are shown as percentages, and say if any are."""
        found = False
        for n, i, cell in self._cells("xl/styles", rb'%|numFmtId="(9|10)"'):
            is_number = i == column and self._holds(n, i) and type(self.rows[n][i]) in (int, float)
            if is_number and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
                self.rows[n][i], found = f"{100 * self.rows[n][i]:.15g}%", True
        return found

    def merged(self) -> list[Merged]:
        found = self._merged_in_ods() if self._merged is None else self._merged
        return [corners for corners in found if self._holds(*corners[0])]

    def _merged_in_ods(self) -> Iterator[Merged]:
        """calamine does not list these."""

        def count(element: Any, what: str) -> int:
            return int(element.get(f"{_ODS}number-{what}", 1))

        if not (part := self._part("content.xml", b"-spanned=")):
            return
        sheets = ElementTree.fromstring(part).iter(f"{_ODS}table")
        n = 0
        for row in next(s for s in sheets if s.get(f"{_ODS}name") == self._name).iter(
            f"{_ODS}table-row"
        ):
            i = 0
            for cell in row:
                height, width = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                if height * width > 1:
                    yield (n, i), (n + height - 1, i + width - 1)
                i += count(cell, "columns-repeated")
            n += count(row, "rows-repeated")


def worksheets(content: bytes) -> list[Worksheet]:
    """Read a workbook's sheets, the hidden ones last. A formula gives its saved value."""
    calamine = require("python_calamine", "tables")
    try:
        book, shown = calamine.load_workbook(io.BytesIO(content)), calamine.SheetVisibleEnum.Visible
        found = [
            Worksheet(content, book, sheet.name, sheet.visible != shown)
            for sheet in book.sheets_metadata
        ]
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in its Rust code is not an Exception
        raise ValueError(f"the workbook is damaged or has a password ({error})") from error
    return sorted(found, key=lambda sheet: sheet.is_hidden)
