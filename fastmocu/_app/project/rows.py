"""How a log names a table's rows: by their places in a snapshot of its fingerprints.

A new snapshot says where the rows of the one before it went, so only the latest is matched.
"""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmocu._app.project.fingerprints import GAP, LOOSE, Fingerprints, Prints, number_in
from fastmocu._app.project.log import Entry, packed, unpacked
from fastmocu._app.project.matching import Match, Pairing, Side
from fastmocu._tables.table import Table
from fastmocu._types import Ints, Mask

_CELLS = 1 << 22  # in a snapshot. Of a larger table, it has only the most telling columns
_FEWEST_COLUMNS, _MOST_COLUMNS = 4, 48
_SAMPLE = 2000  # rows by which columns are judged
_RESPELT = 0.1  # the share of a column's cells from which a change calls for a new snapshot


class RowIndex:
    def __init__(self, table: Table, has_own: Mask, match_by: Sequence[str] = ()) -> None:
        """`has_own` marks the rows that have a label in the table. `match_by` names columns."""
        self.prints, self._has_own, self._match_by = Fingerprints(table), has_own, list(match_by)
        self._snapshots: dict[str, Entry] = {}
        self._followers: dict[str, str] = {}  # the snapshot that says where each one's rows went
        self._labelled: dict[str, list[int]] = defaultdict(list)
        self._matches: dict[str, Match] = {}
        self._added: dict[str, Ints] = {}
        self._current: tuple[str, Ints] | None = None  # a snapshot, and each row's place in it

    def take(self, entry: Entry) -> None:
        """Note an entry's snapshot and labelled rows. Do so for all before asking for any row."""
        if (snapshot := entry.get("table")) is not None:
            self._snapshots[snapshot["id"]] = snapshot
            self._followers |= dict.fromkeys(snapshot["from"], snapshot["id"])
            if snapshot["id"] in self._matches:  # it is our own, and is now safely in the log
                self._current = snapshot["id"], self._matches[snapshot["id"]].rows
        elif "in" in entry:
            self._labelled[entry["in"]] += [told["at"] for told in entry.get("labels", [])]
            for draw in ("audit", "staked"):
                self._labelled[entry["in"]] += entry.get(draw, {}).get("at", [])

    @property
    def latest(self) -> list[str]:
        """The snapshots that no other follows. Joined logs have several."""
        return [name for name in self._snapshots if name not in self._followers]

    @property
    def is_vouched_for(self) -> bool:
        """Whether the user has said by which columns rows are to be found."""
        return bool(self._match_by)

    @property
    def has_moved(self) -> bool:
        """Whether any row is known to have had another position."""
        found = (self.match(name).rows for name in self._snapshots)
        return any(((rows != np.arange(len(rows))) & (rows >= 0)).any() for rows in found)

    def row_of(self, key: str) -> int | None:
        """Find the row that `key_of` gave this key, now or in an earlier run."""
        name, _, place = key.partition("-")
        if name not in self._snapshots or not place.isdecimal():
            return None
        found = self.match(name).rows[int(place) :][:1]
        return int(found[0]) if len(found) and found[0] >= 0 else None

    def key_of(self, row: int) -> str:
        assert self._current is not None
        return f"{self._current[0]}-{self._current[1][row]}"

    def match(self, name: str) -> Match:
        """Find the rows of a snapshot in today's table."""
        chain = [name]
        while chain[-1] not in self._matches and chain[-1] in self._followers:
            chain.append(self._followers[chain[-1]])
        for each in reversed(chain):
            if each not in self._snapshots:
                raise ValueError("it names rows by a line that it has lost. Put that line back")
            if each not in self._matches:
                follow = self._followed if each in self._followers else self._matched
                self._matches[each] = follow(each)
        return self._matches[name]

    def _moves(self, name: str) -> Ints:
        """For each row of a snapshot, its place in the one that follows it, or -1."""
        return unpacked(self._snapshots[self._followers[name]]["from"][name], "<i4").cumsum()

    def _labelled_in(self, name: str) -> Mask:
        """Mark a snapshot's rows that have labels or were drawn, under its name or earlier ones."""
        found = np.zeros(self._snapshots[name]["rows"], bool)
        places: Any = np.arange(len(found))
        earlier = [(name, places)]
        while earlier:
            each, places = earlier.pop()
            own = places[self._labelled[each]]
            found[own[own >= 0]] = True
            before = (n for n in self._snapshots[each]["from"] if self._followers[n] == each)
            earlier += [
                (n, np.r_[places, -1][self._moves(n)]) for n in before if n in self._snapshots
            ]
        return found

    def _followed(self, name: str) -> Match:
        later, moves = self._matches[self._followers[name]], self._moves(name)
        rows, doubtful = np.r_[later.rows, -1][moves], np.r_[later.doubtful, False][moves]
        if (moves[self._labelled[name]] < 0).any() and np.count_nonzero(rows >= 0) < len(
            self.prints
        ):
            direct = self._matched(name, is_latest=False).rows
            is_back = (moves < 0) & ~np.isin(direct, rows)
            rows[is_back] = direct[is_back]
        return Match(rows, doubtful, later.changed)

    def _matched(self, name: str, is_latest: bool = True) -> Match:
        snapshot, prints = self._snapshots[name], self.prints
        names = list(filter(None, map(prints.name_like, snapshot["names"])))
        old = Side(unpacked(snapshot["whole"], "<u8"), {}, self._labelled_in(name))
        new = Side(prints.of_rows(names), {}, self._has_own)
        (pairing := Pairing(old, new)).pair_alike()
        if pairing.is_done:
            return pairing.result([])
        missing = []
        for then, saved in snapshot["columns"].items():
            earlier = unpacked(saved, "<u4").reshape(2, -1)
            if now := prints.name_like(then) or self._renamed(earlier, {*names, *new.columns}):
                old.columns[now], new.columns[now] = earlier, prints.of_column(now)
            else:
                missing.append(then)
        if is_latest and self._match_by:
            if unknown := [n for n in self._match_by if n not in old.columns]:
                raise ValueError(f"--match-by {unknown[0]!r} is none of {list(old.columns)}")
            pairing.pair_by(self._match_by)
            return pairing.result(missing)._replace(doubtful=np.zeros(len(old.whole), bool))
        if not is_latest:  # a row that had gone is back only if all its cells are
            pairing.pair_by(list(old.columns))
        else:
            kinds = prints.counts_rows, prints.has_fractions
            pairing.pair_changed(*(set(filter(is_kind, new.columns)) for is_kind in kinds))
        return pairing.result(missing)

    def added(self, name: str) -> Ints:
        """List today's rows that a snapshot lacks."""
        if name not in self._added:
            self._added[name] = np.setdiff1d(np.arange(len(self.prints)), self.match(name).rows)
        return self._added[name]

    def edited(self, name: str, places: list[int], ignored: set[int]) -> Mask:
        """Mark those of a snapshot's rows that changed in a column where few other rows did."""
        snapshot, rows, prints = self._snapshots[name], self.match(name).rows, self.prints
        found, here = np.zeros(len(rows), bool), np.flatnonzero(rows >= 0)
        names = list(filter(None, map(prints.name_like, snapshot["names"])))
        if (unpacked(snapshot["whole"], "<u8")[here] == prints.of_rows(names)[rows[here]]).all():
            return found[places]
        is_given = np.isin(here, places)
        for then, saved in snapshot["columns"].items():
            if (now := prints.name_like(then)) and prints.positions[now] not in ignored:
                before = unpacked(saved, "<u4").reshape(2, -1)[LOOSE, here]
                differs = (before != prints.of_column(now)[LOOSE, rows[here]]) & (before != GAP)
                own, others = differs[is_given], differs[~is_given]
                if own.sum() * len(others) > 4 * others.sum() * len(own):
                    found[here[differs]] = True
        return found[places]

    def _renamed(self, earlier: Prints, taken: set[str]) -> str | None:
        """Find the new column that has most of an earlier one's values, and no others."""
        ours = np.unique(earlier[LOOSE])
        for name in (name for name in self.prints.filled if name not in taken):
            theirs = np.unique(self.prints.of_column(name)[LOOSE])
            if 2 * len(np.intersect1d(ours, theirs)) > max(len(ours), len(theirs)):
                return name
        return None

    def naming(self, rows: Sequence[int] | None) -> tuple[Entry | None, str, Ints]:
        """Choose a snapshot that has these rows, or all for None.

        Returns the entry to log first if the snapshot is new, its name, and each row's place in it.
        """
        needed = slice(None) if rows is None else list(rows)
        if self._current is None and len(self.latest) == 1:
            match, places = self.match(name := self.latest[0]), np.full(len(self.prints), -1)
            places[match.rows[match.rows >= 0]] = np.flatnonzero(match.rows >= 0)
            most = max(match.changed.values(), default=0)
            if most <= (0 if self._match_by else _RESPELT * len(places)):
                self._current = name, places
        if self._current is not None and (self._current[1][needed] >= 0).all():
            return None, *self._current
        return self._snapshot()

    def _snapshot(self) -> tuple[Entry, str, Ints]:
        prints, places, name = self.prints, np.arange(len(self.prints)), secrets.token_hex(4)
        room = int(np.clip(_CELLS // len(places), _FEWEST_COLUMNS, _MOST_COLUMNS))
        kept = prints.filled
        if len(kept) > room:
            kept = sorted(kept, key=self._telling, reverse=True)[:room]
        snapshot = {
            "id": name,
            "rows": len(places),
            "names": prints.filled,
            "whole": packed(prints.of_rows(prints.filled), "<u8"),
            "columns": {own: packed(prints.of_column(own), "<u4") for own in kept},
            "from": {n: packed(np.diff(self.match(n).rows, prepend=0), "<i4") for n in self.latest},
        }
        self._matches[name] = Match(places, np.zeros(len(places), bool), {})
        return {"table": snapshot}, name, places

    def _telling(self, name: str) -> float:
        """Rate a column by its different values. Fractions count less, as they get rounded."""
        words = set(self.prints.texts(name)[:: max(1, len(self.prints) // _SAMPLE)])
        return len(words) - sum((number_in(word) or 0.0) % 1 > 0 for word in words) / 2
