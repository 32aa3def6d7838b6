"""The rows of a log of version 1, which names each by one hash of its cells.

The first later write adds the keys of a snapshot's rows, and they are then found as any are.
"""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from fastmocu._app.project.log import Entry, packed, unpacked
from fastmocu._app.project.rows import RowIndex
from fastmocu._labels.record import GONE
from fastmocu._tables.cells import (
    decimal_marks,
    folded,
    marks_gap,
    plain_number,
    text,
    tidy,
    unguarded,
)
from fastmocu._tables.table import Table
from fastmocu._types import Ints

Columns = tuple[str, ...]  # that keys are made from


class OldKeys:
    def __init__(self, table: Table, rows: RowIndex) -> None:
        self._table, self._rows = table, rows
        self._by: Columns = ()
        self._bound: dict[Columns, Entry | None] = {}
        self._found: dict[Columns, dict[int, int]] = {}
        self._lost: dict[Any, str] = {}  # the keys of labels with no row, by its number and label
        self.has_moved = False
        self._keyed: set[int] = set()  # every label's key
        self.cause = ""  # what must have changed, if a label's row is not found

    def take(self, entry: Entry) -> None:
        if entry["version"] == 1:
            self._by = entry["by"] = tuple(entry.get("by", self._by))
            self._bound.setdefault(self._by, None)
            self._keyed.update(int(told["key"], 16) for told in entry.get("labels", []))
        elif "keys" in entry:
            self._bound[tuple(entry["by"])] = entry

    def _keys(self, by: Columns) -> list[int]:
        """Return each row's key, or none if the table has lost one of these columns."""
        try:
            positions = list(map(self._table.position, by))
        except ValueError:
            return []
        seen, keys, form = Counter[tuple[str, ...]](), [], cache(_comparable)
        for row in self._table.rows:
            cells = tuple(form(folded(row[i])) for i in positions)
            digest = hashlib.sha256(json.dumps([seen[cells], *cells]).encode()).digest()
            keys.append(int.from_bytes(digest[:8]))
            seen[cells] += 1
        return keys

    def _rows_by_key(self, by: Columns) -> dict[int, int]:
        """A row that may still be there, changed, has -2."""
        if by not in self._found:
            found = {key: row for row, key in enumerate(self._keys(by))}
            if (bound := self._bound[by]) is not None:
                match, keys = self._rows.match(bound["in"]), unpacked(bound["keys"], "<u8").tolist()
                rows = (match.rows - match.doubtful).tolist()
                found |= {key: row for key, row in zip(keys, rows, strict=False) if key}
            self._found[by] = found
        return self._found[by]

    def labelled(self, entry: Entry, told: Entry) -> tuple[int, bool]:
        """Return a label's row or GONE, and whether the row may be there in another form."""
        found, by = self._rows_by_key(entry["by"]), entry["by"]
        if (row := found.get(int(told["key"], 16))) is not None:
            self.has_moved |= row > GONE and self._table.numbers[row] != told.get("row")
            return max(row, GONE), row < GONE
        self._lost[told.get("row"), told["label"]] = told["key"]
        if self._bound[by] is not None or self._rows.is_vouched_for:
            return GONE, False
        self.cause = f"one of the columns {', '.join(map(repr, by))}"
        return GONE, 2 * len(self._keyed & found.keys()) < len(self._keyed) or self._looks_like(
            told, by
        )

    def _looks_like(self, told: Entry, by: Columns) -> bool:
        """Say whether the row with a lost label's number still starts as the log shows it."""
        table = self._table
        if told.get("row") not in table.numbers:
            return False
        row = table.rows[table.numbers.index(told["row"])]
        start = tidy(", ".join(text(row[table.position(name)]) for name in by[:8]))[:60]
        return start[:12] == str(told.get("cells"))[:12]

    def told_again(self, told: Entry, row: int) -> str | None:
        """Return the key of the lost label, if any, that this one of a known row repeats."""
        return None if row == GONE else self._lost.pop((told.get("row"), told["label"]), None)

    def drawn(self, entry: Entry) -> tuple[Ints, Ints]:
        """Return the rows that an audit drew, and all that it could have."""
        found = self._rows_by_key(entry["by"])
        among = np.frombuffer(base64.b64decode(entry["among"]), ">u8").tolist()
        lists = [int(key, 16) for key in entry["audit"]], among
        drawn, every = ([max(found.get(key, GONE), GONE) for key in keys] for keys in lists)
        return np.array(drawn, np.int64), np.array(every, np.int64)

    def bindings(self, snapshot: str, places: Ints) -> Iterator[Entry]:
        """Yield the entries that tie keys to a snapshot, for those that are not yet tied."""
        for by in [by for by, bound in self._bound.items() if bound is None]:
            keys, own = np.zeros(places.max() + 1, np.uint64), np.array(self._keys(by), np.uint64)
            if len(own):
                keys[places[places >= 0]] = own[places >= 0]
            yield {"in": snapshot, "by": by, "keys": packed(keys, "<u8")}


def _comparable(word: str) -> str:
    word = unguarded(word)
    if re.fullmatch(r"\d{16,}", word):
        return word
    if marks := decimal_marks(word):
        number = float(plain_number(word, marks[0]))
        return f"{number + 0:.15g}" if abs(number) < 1e300 else word
    word = re.sub(r"^(\d{4}-\d\d-\d\d)[ t](?=\d\d:)", r"\1 ", word).removesuffix(" 00:00:00")
    return "" if marks_gap(word) else word
