"""Each row's label, from the table's own column and from the log, and the rows that are audited."""

import base64
import getpass
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmocu._app.project.keys import comparable, identifying, row_keys
from fastmocu._app.project.log import Entry, Log
from fastmocu._goals.audit import Draw
from fastmocu._tables.cells import folded, text, tidy
from fastmocu._tables.labels import SKIP, key_of, written
from fastmocu._tables.table import Table
from fastmocu._types import Ints
from fastmocu.models._evidence import Course

_PREVIEW = 60  # letters


class Told(NamedTuple):
    """A row's last label in the log."""

    label: Any  # text or a number, or None if it was withdrawn
    who: str
    entry: int  # counted from 1
    rival: "Told | None"  # someone else's earlier label, if it differs
    overruled: Any  # the table's own label, if this one was chosen over it


class Answers:
    def __init__(self, path: Path, table: Table, ignored: set[int], numeric: bool = False) -> None:
        self._is_numeric = numeric
        self.log, self.told = Log(path), dict[int, Told]()
        self.draws: list[Draw] = []
        self.curve: list[tuple[int, float]] = []  # what the page noted of the model, by labels
        self.entries = 0
        self.unit = ""  # of the numbers that were told
        self.spoken: dict[Any, None] = {}  # every label in the log, in the order of its first use
        self.has_moved = False  # whether a row's number has changed since it was labelled
        self._strangers: dict[str, None] = {}  # the log's label columns that the table lacks
        self._table, self._ignored, self._column = table, ignored, tidy(table.names[table.label])
        self._by: list[str] | None = None  # the columns that the keys are made from
        self._keys: list[str] = []
        self._rows: dict[str, int] = {}
        self._lost: dict[str, Entry] = {}  # labels whose rows are not in the table
        self.refresh()

    # Reading

    def says(self, label: Any) -> str:
        """Return the form in which two labels are the same, which is "" for none."""
        return (comparable if self._is_numeric else key_of)(written(label))

    def refresh(self) -> None:
        """Take in what has been added to the log."""
        for entry in self.log.new_entries():
            if (column := folded(entry["column"])) != folded(self._column):
                if column not in map(folded, self._table.names):
                    self._strangers[entry["column"]] = None
                continue
            self.entries, self.unit = self.entries + 1, str(entry.get("unit", self.unit))
            if "by" in entry:
                self._know_rows_by(entry["by"])
            for told in entry.get("labels", []):
                self._take(told, entry["who"])
            if "audit" in entry:
                self._take_draw(entry)
            match entry.get("expected"):
                case [int(count), float(value)] if self.curve[-1:] != [(count, value)]:
                    self.curve.append((count, value))

    @property
    def key_columns(self) -> list[str]:
        if self._by is None:
            self._know_rows_by(identifying(self._table, self._ignored))
        return self._by or []

    @property
    def keys(self) -> list[str]:
        self._know_rows_by(self.key_columns)
        return self._keys

    def row_of(self, key: str) -> int | None:
        self._know_rows_by(self.key_columns)
        return self._rows.get(key)

    def _know_rows_by(self, names: list[str]) -> None:
        if names == self._by:
            return
        try:
            self._keys = row_keys(self._table, list(map(self._table.position, names)))
        except ValueError as error:
            raise ValueError(
                f"{self.log.path.name} knows rows by a column that the table has lost, so put it "
                f"back: {error}"
            ) from None
        self._by, self._rows = names, {key: row for row, key in enumerate(self._keys)}

    def _take(self, told: Entry, who: str) -> None:
        if (row := self.row_of(told["key"])) is None:
            self._lost[told["key"]] = told
            return
        self.spoken.setdefault(told["label"])
        self.has_moved |= told.get("row") != self._table.numbers[row]
        if self._lost:  # a changed row has been labelled again
            same = told.get("row"), told["label"]
            self._lost = {k: v for k, v in self._lost.items() if (v.get("row"), v["label"]) != same}
        new = Told(told["label"], who, self.entries, None, told.get("over"))
        if (old := self.told.get(row)) and "over" not in told:
            if (
                self.says(new.label) == SKIP
                and self.says(old.label) not in ("", SKIP)
                and old.who != who
            ):
                return  # someone else could tell
            rival = old if old.who != who else old.rival
            if rival and self.says(rival.label) not in ("", SKIP, self.says(new.label)):
                new = new._replace(rival=rival._replace(rival=None))
        self.told[row] = new

    def _take_draw(self, entry: Entry) -> None:
        among = np.frombuffer(base64.b64decode(entry["among"]), ">u8")
        closed = np.flatnonzero(~np.isin(_numbers(self.keys), among))
        rows = [row for key in entry["audit"] if (row := self.row_of(key)) is not None]
        self.draws.append(Draw(np.array(rows, np.int64), len(self.keys), closed))

    def label(self, row: int) -> Any:
        """Return the cell that counts. The table's wins, unless the log's was chosen over it."""
        own = self._table.rows[row][self._table.label]
        if (told := self.told.get(row)) is None:
            return own
        is_label = comparable(written(own)) not in ("", SKIP)
        return own if is_label and self.says(own) != self.says(told.overruled) else told.label

    def has(self, row: int, label: Any) -> bool:
        """Say whether logging this label would change nothing."""
        told = self.told.get(row)
        return self.says(label) == self.says(self.label(row) if told is None else told.label)

    def table(self) -> Table:
        """Return the table with the log's labels in its column."""
        rows, at = list(self._table.rows), self._table.label
        for row in self.told:
            rows[row] = [*rows[row][:at], self.label(row), *rows[row][at + 1 :]]
        return self._table._replace(rows=rows)

    @property
    def audited(self) -> list[int]:
        return [row for draw in self.draws for row in draw.rows.tolist()]

    def course(self, rows: Ints) -> Course:
        """Say when these rows were labelled. The table's own count as first, and as not asked."""
        entries = [self.told[row].entry if row in self.told else 0 for row in rows.tolist()]
        times = np.array(entries, np.int64)
        return Course(np.lexsort((np.random.default_rng(0).random(len(rows)), times)), times > 0)

    def problems(self) -> Iterator[str]:
        """Name the rows that have changed, or whose labels conflict."""
        for column in self._strangers:
            yield f"{self.log.path.name} has labels for a column {column!r}, which the table lacks"
        for lost in self._lost.values():
            if lost["label"] is not None:
                yield (
                    f"row {lost.get('row')} ({lost.get('cells')!r}) has changed or gone since it "
                    f"was labelled {lost['label']!r}, so that label is not used"
                )
        for row, told in self.told.items():
            used, n = self.label(row), self._table.numbers[row]
            if self.says(told.label) not in ("", SKIP, self.says(used)):
                yield (
                    f"row {n} is {written(used)!r} in the table but {told.label!r} in the log. The "
                    "table's label is used; empty its cell to use the log's"
                )
            elif told.rival and self.says(told.label):
                yield (
                    f"row {n} is {told.rival.label!r} to {told.rival.who} but {told.label!r} to "
                    f"{told.who}. The later label is used"
                )

    # Writing

    def record(
        self,
        labels: dict[int, Any],
        who: str | None = None,
        overrule: bool = False,
        notes: Entry | None = None,
    ) -> None:
        """Log these rows' labels, all or none. If they `overrule`, earlier ones are no conflict."""
        with self.log.writing() as append:
            self.refresh()
            told = [
                {"key": self.keys[row], "row": self._table.numbers[row], "label": label}
                | {"cells": self._preview(row)}
                | ({"over": written(self._table.rows[row][self._table.label])} if overrule else {})
                for row, label in labels.items()
            ]
            append(self._entry(who) | {"labels": told} | (notes or {}))
        self.refresh()

    def draw(self, n: int, closed: Iterable[int], seed: int, who: str | None = None) -> None:
        """Log an audit of up to n more rows, drawn from those that are not `closed`."""
        with self.log.writing() as append:
            self.refresh()
            told = (row for row in self.told if self.says(self.label(row)))
            among = np.setdiff1d(np.arange(len(self.keys)), [*closed, *told, *self.audited])
            if len(among) and n > 0:
                rng = np.random.default_rng([seed, len(self.audited)])
                drawn = [self.keys[row] for row in rng.choice(among, min(n, len(among)), False)]
                packed = base64.b64encode(_numbers(self.keys)[among].tobytes()).decode()
                append(self._entry(who) | {"audit": drawn, "among": packed})
        self.refresh()

    def _entry(self, who: str | None) -> Entry:
        entry: Entry = {"who": who or _user(), "column": self._column}
        return entry if self.entries else entry | {"by": self.key_columns}

    def _preview(self, row: int) -> str:
        cells = (self._table.rows[row][self._table.position(name)] for name in self.key_columns[:8])
        return tidy(", ".join(text(cell)[:_PREVIEW] for cell in cells))[:_PREVIEW]


def _numbers(keys: list[str]) -> Any:
    return np.frombuffer(bytes.fromhex("".join(keys)), ">u8")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
