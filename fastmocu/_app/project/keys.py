"""A row's identity, which outlasts sorting, new rows, and being saved by another program.

docs/file-format.md defines it. Logs hold these keys, so the definition must never change.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fastmocu._tables.cells import decimal_marks, folded, marks_gap, plain_number, tidy
from fastmocu._tables.labels import unguarded
from fastmocu._tables.table import Table


def comparable(cell: Any) -> str:
    """Return the form that a cell keeps when a spreadsheet or a data frame writes it anew."""
    word = unguarded(folded(cell))
    if re.fullmatch(r"\d{16,}", word):  # an identifier, which a float would round
        return word
    if marks := decimal_marks(word):
        number = float(plain_number(word, marks[0]))
        return f"{number + 0:.15g}" if abs(number) < 1e300 else word
    word = re.sub(r"^(\d{4}-\d\d-\d\d)[ t](?=\d\d:)", r"\1 ", word).removesuffix(" 00:00:00")
    return "" if marks_gap(word) else word


def identifying(table: Table, ignored: set[int]) -> list[str]:
    """Choose the columns by which to know rows. Notes are left out, as they may be edited."""
    names = []
    for i, name in enumerate(table.names):
        if name and i != table.label:
            cells = set(map(tidy, table.column(i)))
            is_unique = len(cells - {""}) == len(table.rows)
            names += [tidy(name)] * (is_unique if i in ignored else cells != {""})
    return names


def row_keys(table: Table, positions: Sequence[int]) -> list[str]:
    """Give each row 16 hexadecimal digits. Equal rows are told apart by their order."""
    seen: Counter[tuple[str, ...]] = Counter()
    keys = []
    for cells in comparable_rows(table, positions):
        written = json.dumps([seen[cells], *cells]).encode()
        keys.append(hashlib.sha256(written).hexdigest()[:16])
        seen[cells] += 1
    return keys


def comparable_rows(table: Table, positions: Sequence[int]) -> list[tuple[str, ...]]:
    known: dict[str, str] = {}  # most columns repeat their words

    def of(cell: Any) -> str:
        if type(cell) is not str:
            return comparable(cell)
        return known[cell] if cell in known else known.setdefault(cell, comparable(cell))

    return [tuple(of(row[i]) for i in positions) for row in table.rows]
