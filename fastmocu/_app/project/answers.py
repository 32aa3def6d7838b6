"""A table's record of labels, read from the log beside it and from its own column."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmocu._app.project.class_book import ClassBook
from fastmocu._app.project.log import Entry, Log, unpacked
from fastmocu._app.project.rows import RowIndex
from fastmocu._app.project.task import Task
from fastmocu._app.project.version_1 import OldKeys
from fastmocu._app.project.vote_book import Vote, VoteBook
from fastmocu._labels.record import (
    GONE,
    NO_ROWS,
    RULING,
    Asked,
    Drawn,
    Record,
    Skipped,
    Staked,
    Told,
    Withdrawn,
)
from fastmocu._labels.votes import leading
from fastmocu._tables.annotations import finished_rows
from fastmocu._tables.cells import counted, folded, tidy
from fastmocu._tables.dialect import decimal_mark
from fastmocu._tables.labels import SKIP, Answer
from fastmocu._tables.table import Table
from fastmocu._types import Ints


class Logged(NamedTuple):
    """A row's last label in the log."""

    answer: Answer | None  # None if it was withdrawn
    who: str
    rival: "Logged | None"  # someone else's earlier label, if it differs
    overruled: str | None  # the table's own cell, if this label was chosen over an earlier one
    is_confirmed: bool = False  # whether the row had that label already


class Answers:
    def __init__(
        self,
        path: Path,
        table: Table,
        task: Task,
        ignored: Iterable[int] = (),
        match_by: Sequence[str] = (),
    ) -> None:
        self.ignored = set(ignored)  # the positions of columns that are not learned from
        self.log, self.is_begun = Log(path), False  # whether the log has begun the label column
        self.entries: list[Entry] = []
        self.n_renamings = 0  # how often classes were renamed, merged or parted
        self._table, self._task, self._column = table, task, tidy(table.names[table.label])
        task.labels.refuse_unclear(table, table)
        self._own, self.unit = task.labels.column(table)
        has_own = np.isin(np.arange(len(table.rows)), list(self._own))
        # A log knows a row by the cells that the file stores, so a merged one counts as empty.
        stored = table._replace(rows=table.unfilled or table.rows)
        names = [table.distinct_names[table.position(name)] for name in match_by]
        self.rows = RowIndex(stored, has_own, names)
        self._old = OldKeys(stored, self.rows)
        self._strangers: set[str] = set()  # the log's label columns that the table lacks
        try:
            self._new_entries()
            self._replay()
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(f"{self.log.path} is damaged ({error!r})") from error
        self._refuse_lost()
        if not self.logged and not self.record.voices:
            self._refuse_other_logs()

    def _new_entries(self) -> list[Entry]:
        start, begun = len(self.entries), set()
        for entry in self.log.new_entries():
            if (column := folded(entry["column"])) == folded(self._column):
                self.entries.append(entry)
                self.rows.take(entry)
                self._old.take(entry)
                self.is_begun |= "begun" in entry
                for change in entry.get("classes", ()):
                    if isinstance(self._task.labels, ClassBook):
                        self._task.labels.take(change)
                        self.n_renamings += "into" in change
            elif "begun" in entry:
                begun.add(column)
            elif "labels" in entry and column not in (*map(folded, self._table.names), *begun):
                self._strangers.add(entry["column"])
        return self.entries[start:]

    def _replay(self) -> None:
        """Make the record. A label in the table goes after the last sign that its row had none."""
        self.record, self.logged = Record(), dict[int, Logged]()
        self.curve: list[tuple[int, float]] = []  # what the page noted of the model, by labels
        self.numbered: dict[int, int] = {}  # the row that was last handed out under each number
        self.votes = VoteBook()
        self.vectors: Entry | None = None  # the latest entry about --features
        self.released: list[Drawn] = []  # what ended audits had yet to come to, in order
        self._unseen = set(self._own)  # the table's labels that the record has not reached
        self._gone: dict[Any, bool] = {}  # labels with no row, and whether it may be there still
        self._edited: dict[str, Ints] = {}  # the draws of each snapshot that were mended since
        self._search_starts = 0  # the events before this count towards no search
        if self.n_renamings:
            self._own = {r: self._task.labels.answer(y.typed) or y for r, y in self._own.items()}
        entries, after = self.entries, np.full(len(self._table.rows), -1)
        drawn = NO_ROWS
        for i, entry in enumerate(entries):
            if "asked" in entry or "audit" in entry:
                after[self._open_at(entry)] = i
            if "audit" in entry:
                drawn = np.r_[drawn, self._drawn(entry)[0]]
            if "ended" in entry:
                drawn, released = np.split(drawn, [-entry["ended"]])
                after[released[released != GONE]] = i
        arriving: dict[int, list[int]] = {}
        for row in self._own:
            arriving.setdefault(after[row], []).append(row)
        for i in range(-1, len(entries)):
            if i >= 0:
                self._take(entries[i])
            before = {row: self.answer(row) for row in arriving.get(i, [])}
            self._unseen.difference_update(before)
            self._note_changes(before, None)
        events, start = self.record.events, self._search_starts
        earlier = (e._replace(sought=None) if isinstance(e, Asked) else e for e in events[:start])
        self.record = Record().extended(*earlier, *events[start:])

    def refresh(self) -> None:
        """Take in what has been added to the log."""
        before, entries = self.n_renamings, self._new_entries()
        if self.n_renamings > before:
            self._replay()
        else:
            for entry in entries:
                self._take(entry)

    def _rows(self, entry: Entry, places: Any) -> Ints:
        """Find these rows of an entry in the table. One that is not there is GONE."""
        return self.rows.match(entry["in"]).rows[places]

    def _drawn(self, entry: Entry) -> tuple[Ints, Ints]:
        """Return the rows that an audit drew, and all that it could have."""
        if entry["version"] == 1:
            return self._old.drawn(entry)
        among = np.flatnonzero(np.unpackbits(unpacked(entry["audit"]["among"], "u1")))
        return self._rows(entry, entry["audit"]["at"]), self._rows(entry, among)

    def _open_at(self, entry: Entry) -> Ints:
        """List rows that had no label when an ask or a draw was made, or were not yet there."""
        if "audit" in entry:
            added = self.rows.added(entry["in"]) if "in" in entry else NO_ROWS
            rows = np.r_[self._drawn(entry)[1], added]
        elif "own" in entry["asked"]:
            own = self._rows(entry, unpacked(entry["asked"]["own"], "<i4").cumsum())
            rows = np.setdiff1d(np.arange(len(self._table.rows)), own)
        else:
            rows = self._rows(entry, entry["asked"]["at"])
        return rows[rows != GONE]

    def _take(self, entry: Entry) -> None:
        self.unit = self.unit or entry.get("unit", "")
        if "vectors" in entry:
            self.vectors = entry
        if "asked" in entry:
            self._take_ask(entry, entry["asked"])
        if "staked" in entry:
            self._take_stakes(entry, entry["staked"])
        if "again" in entry:
            self._handed_out(entry, entry["again"])
        if "audit" in entry:
            self._take_draw(entry)
        if "ended" in entry:
            self.record, released = self.record.without_last_draws(entry["ended"])
            self.released[:0] = released
        if "labels" in entry:
            self._take_labels(entry)
        match entry.get("expected"):
            case [int(count), float(value)] if self.curve[-1:] != [(count, value)]:
                self.curve.append((count, value))

    def _take_ask(self, entry: Entry, asked: Entry) -> None:
        rows, sought = self._handed_out(entry, asked), self._task.sought_by(asked.get("sought"))
        held = NO_ROWS
        if sought is not None:
            held = np.r_[self._rows(entry, asked.get("held", [])), self.rows.added(entry["in"])]
        event = Asked(rows, asked["criterion"], sought, True, held[held != GONE])
        if (forecasts := asked.get("forecasts")) is not None:
            pairs = zip(self._rows(entry, asked["at"]), forecasts, strict=True)
            kept = [(self._task.class_now(y), doubt) for row, (y, doubt) in pairs if row != GONE]
            event = event._replace(is_free=False, forecasts=kept)
        if "for" in asked:
            self.votes.handed[self.votes.spelt(asked["for"])] = rows
        self.record = self.record.extended(event)

    def _take_stakes(self, entry: Entry, staked: Entry) -> None:
        """Of rounds that follow the same one, as they may in joined logs, only the first counts."""
        if staked["after"] != self.record.last_draw_time:
            return
        if (name := entry["in"]) not in self._edited:  # one round is too few rows to judge by
            rounds = (
                own["staked"] for own in self.entries if "staked" in own and own["in"] == name
            )
            drawn = [place for own in rounds for place in own["at"]]
            self._edited[name] = np.array(drawn)[self.rows.edited(name, drawn, self.ignored)]
        is_edited = np.isin(staked["at"], self._edited[name])
        rows = np.where(is_edited, GONE, self._rows(entry, staked["at"]))
        changed = self._rows(entry, unpacked(staked["changed"], "<i4").cumsum())
        is_here, changes = changed != GONE, unpacked(staked["changes"], "<i4").astype(np.int64)
        play = (
            changed[is_here],
            changes[is_here],
            list(map(self._task.class_now, staked["classes"])),
        )
        draws = rows, np.array(staked["stakes"], np.float64), np.array(staked["times"], np.float64)
        self.record = self.record.extended(Staked(*draws, *play, staked["fresh"], staked["after"]))

    def _handed_out(self, entry: Entry, listed: Entry) -> list[int]:
        rows = self._rows(entry, listed["at"]).tolist()
        self.numbered.update(zip(listed["rows"], rows, strict=True))
        return [row for row in rows if row != GONE]

    def _take_draw(self, entry: Entry) -> None:
        """Leave out rows that were drawn or answered before, as they may be in joined logs."""
        (rows, among), record, n = self._drawn(entry), self.record, len(self._table.rows)
        if entry["version"] > 1:
            self._handed_out(entry, entry["audit"])
            # A row that was mended once it had been seen no longer stands for the others.
            edited = rows[self.rows.edited(entry["in"], entry["audit"]["at"], self.ignored)]
            rows, among = (np.where(np.isin(own, edited), GONE, own) for own in (rows, among))
            doubtful = self.rows.match(entry["in"]).doubtful
            self._gone |= {(entry["in"], at): True for at in entry["audit"]["at"] if doubtful[at]}
        taken = [*record.by_row, *record.skipped, *record.audited.tolist()]
        closed = np.union1d(np.setdiff1d(np.arange(n), among), np.array(taken, np.int64))
        if len(rows := rows[~np.isin(rows, closed)]):
            self.record = record.extended(Drawn(rows, n, closed, int((among == GONE).sum())))
            self.released = [d._replace(closed=np.union1d(d.closed, closed)) for d in self.released]

    def _take_labels(self, entry: Entry) -> None:
        # Version 1 read a workbook's 37% as 0.37, and its labels were given beside that.
        is_fraction = entry["version"] == 1 and self._table.shows_percent and "unit" not in entry
        before: dict[int, Answer | None] = {}
        votes: list[Vote] = []
        for told in entry["labels"]:
            if entry["version"] == 1:
                name, (row, is_doubtful) = told["key"], self._old.labelled(entry, told)
                self._gone.pop(self._old.told_again(told, row), None)
            else:
                match, name = self.rows.match(entry["in"]), (entry["in"], told["at"])
                row, is_doubtful = int(match.rows[told["at"]]), bool(match.doubtful[told["at"]])
            if row != GONE and "by" in told:
                vote = Vote(row, self.votes.spelt(told["by"]), self._task.labels.logged(told))
                if self.votes.takes(vote, self.record):
                    votes.append(vote)
                    if self.value(row) == SKIP and _is_label(vote.answer):
                        self.logged.pop(row, None)
                    continue
            if row != GONE:
                before.setdefault(row, self.answer(row))
                if is_fraction and isinstance(told["label"], float):
                    told = told | {"label": float(f"{100 * told['label']:.15g}")}
                answer = self._task.labels.logged(told)
                is_again = "undo" not in entry and _value(answer) == self.value(row)
                self._log(row, Logged(answer, entry["who"], None, told.get("over"), is_again))
            elif told["label"] is None:
                self._gone.pop(name, None)
            else:
                self._gone[name] = is_doubtful
                self._note_gone(self._task.labels.logged(told))
        self._note_changes(before, entry["who"])
        if votes:
            self.record = self.record.extended(*self.votes.events(votes, self.record))

    def _note_gone(self, answer: Answer | None) -> None:
        """With a find deleted, the picks so far would look like a longer run of misses."""
        goal = self._task.goal
        if goal.sought is not None and answer and _is_label(answer):
            with contextlib.suppress(TypeError):  # a label that is no number is no find
                if goal.is_find(goal.class_of(answer.value)):
                    self._search_starts = len(self.record)

    def _log(self, row: int, new: Logged) -> None:
        if (old := self.logged.get(row)) and new.overruled is None:
            if _value(new.answer) == SKIP and _is_label(old.answer) and old.who != new.who:
                return  # someone else could tell
            rival = old if old.who != new.who else old.rival
            if rival and _is_label(rival.answer) and _value(rival.answer) != _value(new.answer):
                new = new._replace(rival=rival._replace(rival=None))
        self.logged[row] = new

    def answer(self, row: int) -> Answer | None:
        """Return the label or skip that counts. The table's wins, unless it was overruled."""
        own = None if row in self._unseen else self._own.get(row)
        if (logged := self.logged.get(row)) is None or own is None:
            return own if logged is None else logged.answer
        over = logged.overruled or ""
        is_overruled = own.typed == over or own.value == _value(self._task.labels.answer(over))
        return logged.answer if is_overruled or own.value == SKIP else own

    def value(self, row: int) -> Any:
        """Return a row's class or number, SKIP, or None."""
        return _value(self.answer(row))

    @property
    def has_moved(self) -> bool:
        """Whether any row is known to have had another position."""
        return self.rows.has_moved or self._old.has_moved

    def number_of(self, row: int) -> int:
        return self._table.numbers[row]

    def has(self, row: int, answer: Answer) -> bool:
        """Say whether logging this answer would change nothing."""
        logged = self.logged.get(row)
        return answer.value == (self.value(row) if logged is None else _value(logged.answer))

    def _note_changes(self, before: dict[int, Answer | None], who: str | None) -> None:
        now = {row: self.answer(row) for row in before if self.value(row) != _value(before[row])}
        ended = [row for row, new in now.items() if _is_label(before[row]) or new is None]
        told = {row: new for row, new in now.items() if new and new.value != SKIP}
        labels, typed = [a.value for a in told.values()], [a.typed for a in told.values()]
        skipped = [row for row, new in now.items() if _value(new) == SKIP]
        settling = Told(list(told), labels, typed, who, kind=RULING)
        events = Withdrawn(ended, who, RULING), settling, Skipped(skipped, who)
        if now:
            self.record = self.record.extended(*(event for event in events if event.rows))

    def _refuse_lost(self) -> None:
        if not (lost := sum(self._gone.values())):
            return
        changed = {n: k for s in self.rows.latest for n, k in self.rows.match(s).changed.items()}
        names = [repr(n) for n in changed if 2 * changed[n] >= max(changed.values())]
        cause = f"column{'s' * (len(names) > 1)} {', '.join(names[:8])}" if names else "some cells"
        raise ValueError(
            f"{counted(lost, 'labelled or audited row')} of {self.log.path.name} cannot be found "
            f"again: {self._old.cause or cause} changed, and the rest do not tell the rows apart. "
            "Undo that change, or put back the earlier file. Or name columns that still identify "
            "the rows after --match-by, once, and go on without the labels that they do not find"
        )

    def _refuse_other_logs(self) -> None:
        """With no label in its own log, look for one that the table has been parted from."""
        if self._strangers and not self.is_begun:
            raise ValueError(
                f"{self.log.path.name} has labels for a column {min(self._strangers)!r}, which the "
                "table lacks. Give the label column that name again. To start on other labels, add "
                "an empty column of that name too"
            )
        if not self._own and (other := self.log.left_behind(self._column)):
            raise ValueError(
                f"there are no labels for this table, but {other.name} has some for a table of its "
                f"name. To carry them over, rename it to {self.log.path.name}. To start afresh, "
                "give the table another name"
            )

    def shown_to(self, row: int, person: str | None) -> Answer | None:
        """Return a row's ruling or skip, or else a person's vote, or for None the majority's."""
        labels, own = self.record.by_row.get(row, ()), self.answer(row)
        if _is_label(own) or not labels:
            return own
        wanted = (y for y in labels if y.voter == person)
        if person is None:
            wanted = (y for y in labels if y.value == leading(labels)[0])
        return next((Answer(label.typed, label.value) for label in wanted), None)

    def table(self, with_votes: bool = True) -> Table:
        """Return the table with the log's labels in its column. Of votes, it has the majority's."""
        rows, at = list(self._table.rows), self._table.label
        mark = decimal_mark(self._table) if self.unit else ""
        voted = self.record.by_row if with_votes and self.record.voices else ()
        is_anew = self.n_renamings or (self._task.has_tags and self._table.holds_lists)
        # In a row that Label Studio has finished, an empty cell would be read back as no tag.
        finished = finished_rows(self._table.names, rows) if self._task.has_tags else ()
        blanks = dict.fromkeys(finished, SKIP)
        for row in {*self.logged, *voted, *(self._own if is_anew else ())}:
            answer = self.shown_to(row, None) if with_votes else self.answer(row)
            if answer is not self._own.get(row) or is_anew:
                cell = (
                    self._task.labels.cell(answer, self.unit, mark) if answer else blanks.get(row)
                )
                rows[row] = [*rows[row][:at], cell, *rows[row][at + 1 :]]
        return self._table._replace(rows=rows)

    def problems(self) -> Iterator[str]:
        """Name the labels that are not used."""
        if self._gone:
            yield (
                f"the table no longer has {counted(len(self._gone), 'labelled row')}. "
                "Their labels stay in the log, and count again if the rows come back"
            )
        yield from (conflict for _, conflict in self.conflicts())

    def conflicts(self) -> Iterator[tuple[int, str]]:
        """Find the rows that have two labels, and word each case."""
        for row, (answer, who, rival, *_) in self.logged.items():
            used, n = self.answer(row), self._table.numbers[row]
            if answer and used and _is_label(answer) and answer.value != used.value:
                yield (
                    row,
                    (
                        f"row {n} is {used.typed!r} in the table but {answer.typed!r} in the log. "
                        "The table's label is used; empty its cell to use the log's"
                    ),
                )
            elif answer and rival and rival.answer:
                yield (
                    row,
                    (
                        f"row {n} is {rival.answer.typed!r} to {rival.who} but {answer.typed!r} to "
                        f"{who}. The later label is used"
                    ),
                )


def _value(answer: Answer | None) -> Any:
    return None if answer is None else answer.value


def _is_label(answer: Answer | None) -> bool:
    return _value(answer) not in (None, SKIP)
