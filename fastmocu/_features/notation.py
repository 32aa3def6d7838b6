"""How a later file writes its numbers and dates, which need not be as the model's table did."""

import re
from collections import defaultdict
from typing import Any

from fastmocu._features.columns import Column, Dates, Numbers
from fastmocu._features.encoding import Encoding
from fastmocu._tables import dates, numbers, series, units
from fastmocu._tables.dialect import decimal_mark
from fastmocu._tables.table import Table

_EXAMPLES = 2000  # of a column's days
_USUAL = {",": ".", ";": ","}  # decimal marks, by the separator


class Notation:
    """It is shown every part of the file first, so that all of them are read alike."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._separator, self._anywhere = encoding, "", set[str]()
        self._marks = defaultdict[str, set[str]](set)
        # A row and its cell, for each day that the model's own format cannot read.
        self._unread = defaultdict[str, dict[str, tuple[int, Any]]](dict)

    def take(self, part: Table) -> None:
        self._separator = part.separator
        if not self._anywhere and (mark := decimal_mark(part)):
            # Columns that the model does not read may hold anything, so they only confirm.
            self._anywhere = {mark} & {_USUAL.get(part.separator, mark)}
        for name, kind in zip(self._encoding.names, self._encoding.columns, strict=True):
            if isinstance(kind, Numbers) and not self._marks[name]:
                cells = part.column(part.position(name))
                if any(isinstance(cell, str) and ("." in cell or "," in cell) for cell in cells):
                    column = units.without_unit(_column(part, name), kind.unit)
                    self._marks[name] = numbers.marks_shown(column)
            elif isinstance(kind, Dates) and len(self._unread[name]) < _EXAMPLES:
                for row, cell in dates.unread(_column(part, name), kind.form).items():
                    if re.search(r"\d", day := re.sub(r" \d+:.*", "", str(cell))):
                        self._unread[name].setdefault(day, (row, cell))

    def encoding(self) -> Encoding:
        """Return the encoding that gives this file's cells the model's features."""
        own = self._encoding
        return own._replace(columns=list(map(self._adapted, own.names, own.columns)))

    def _adapted(self, name: str, kind: Column) -> Column:
        if isinstance(kind, Numbers):
            shown = self._marks[name] or self._anywhere.union(*self._marks.values())
            if not shown and _USUAL.get(self._separator, kind.decimal) == kind.decimal:
                return kind
            unknown = numbers.EITHER if self._separator == ";" else ""
            return kind._replace(decimal=min(shown) if len(shown) == 1 else unknown)
        if isinstance(kind, Dates) and self._unread[name]:
            rows, cells = zip(*self._unread[name].values(), strict=True)
            form = dates.date_format(series.pd.Series(cells, rows, object, name))
            return kind._replace(form=form or kind.form)
        return kind


def _column(part: Table, name: str) -> Any:
    return series.column_of(part.frame([part.position(name)]), 0, True)
