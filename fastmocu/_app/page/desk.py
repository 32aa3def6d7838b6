"""Which tab has which rows, and what every row's label is. No method waits for the model."""

import re
import threading
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from fastmocu._app.project.answers import Answers
from fastmocu._app.project.goal import Goal
from fastmocu._goals.audit import Draw
from fastmocu._limits import MAX_CLASSES
from fastmocu._tables.cells import marks_gap, tidy
from fastmocu._tables.labels import SKIP, Labels, key_of, written

_PATIENCE = 20.0  # seconds of silence, after which a tab's rows go back to the pool
_LONGEST_NAME = 200


class Tab(NamedTuple):
    rows: list[int]
    seen: float


class Desk:
    """Hold `lock` to use it. `changed` is set whenever the worker may have something to do."""

    def __init__(self, answers: Answers, goal: Goal, labels: Labels, seed: int) -> None:
        self.answers, self.goal, self._seed = answers, goal, seed
        self.lock, self.changed = threading.RLock(), threading.Event()
        self.version = 0  # of the labels, skips and audit
        self.names = dict(goal.classes)  # by key, in the order of their first use
        self.queue: list[int] = []  # the worker's picks that no tab has
        self.guesses: dict[int, str | None] = {}
        self.expected: tuple[int, float] | None = None  # after so many labels
        self.handed_out = 0
        self.problem: str | None = None
        self._tabs: dict[str, Tab] = {}
        self._take(labels)

    # Labels

    def _take(self, labels: Labels) -> None:
        self.keys = dict(zip(labels.rows, labels.keys, strict=True))
        self.skipped = set(labels.skipped)
        if not self.goal.is_numeric:
            own = {key for row, key in self.keys.items() if row not in self.answers.told}
            logged = [key_of(written(label)) for label in self.answers.spoken]
            for key in dict.fromkeys([*sorted(own, key=_naturally), *logged]):
                if key in labels.spellings:
                    self.names.setdefault(key, self.goal.name(key, labels))
        self._entries = self.answers.entries
        self._note_change()

    def _note_change(self) -> None:
        self.version += 1
        self.changed.set()

    def refresh(self) -> None:
        """Take in what other programs have logged."""
        self.answers.refresh()
        if self._entries != self.answers.entries:
            try:
                self._take(self.goal.labels(self.answers.table()))
                self.problem = None
            except ValueError as error:  # someone else's label must not stop ours being saved
                self._entries, self.problem = self.answers.entries, str(error)

    def classes(self) -> list[str]:
        """List the names of the classes that are declared, or that some row has."""
        used = {*self.goal.classes, *self.keys.values()}
        return [name for key, name in self.names.items() if key in used]

    def snapshot(self) -> tuple[Labels, list[Draw]]:
        counts = {} if self.goal.is_numeric else Counter(self.keys.values())
        spellings = {key: Counter({self.names[key]: n}) for key, n in counts.items()}
        labels = Labels([*self.keys], [*self.keys.values()], sorted(self.skipped), spellings)
        return labels, list(self.answers.draws)

    def label_of(self, row: int) -> Any:
        """Return a row's label as `record` takes it."""
        if row not in self.keys:
            return SKIP if row in self.skipped else None
        return self.keys[row] if self.goal.is_numeric else self.names[self.keys[row]]

    def _key_for(self, label: Any) -> Any:
        if self.goal.is_numeric:
            if type(label) not in (int, float) or not abs(label) <= 1e60:
                raise ValueError(f"{label!r} is not a finite number")
            return float(label)
        key = key_of(label) if isinstance(label, str) else ""
        if key in self.names:
            return key
        if self.goal.classes:
            raise ValueError(f"{label!r} is none of the --classes")
        if key in ("", SKIP) or marks_gap(key):
            raise ValueError(f"{label!r} would be read as a missing label. Choose another name")
        if len(key) > _LONGEST_NAME or len(self.names) >= MAX_CLASSES - 1:
            raise ValueError(
                f"there is room for {MAX_CLASSES - 1:,} classes, of {_LONGEST_NAME} letters each"
            )
        return key

    def record(self, row: int, label: Any, seen: Any, who: str | None) -> None:
        """Log a label, a skip, or None to withdraw either. On return it is on disk.

        `seen` is what the tab takes the row to have. If that is a label, this one overrules it.
        """
        key, says = None if label in (None, SKIP) else self._key_for(label), self.answers.says
        if says(now := self.label_of(row)) != says(seen):
            if says(now) == says(label):
                return  # it was sent again, as our answer got lost
            if now not in (None, SKIP):
                raise ValueError(f"someone else has meanwhile labelled it {now!r}")
        if isinstance(key, str):
            label = self.names.get(key) or tidy(label)
        notes = {} if self.expected is None else {"expected": self.expected}
        self.answers.record({row: label}, who, seen is not None, notes)
        self._entries += 1
        self.keys.pop(row, None)
        self.skipped.discard(row)
        if key is not None:
            self.keys[row] = key
            self.names |= {key: written(label)} if isinstance(key, str) else {}
        elif label == SKIP:
            self.skipped.add(row)
        self._note_change()
        self.refresh()

    def audit(self, n: int, who: str | None) -> None:
        """Rows that a tab has are left out, as it may have shown their guesses."""
        self.answers.draw(n, [*self.keys, *self.skipped, *self.out()], self._seed, who)
        self.refresh()

    # Rows

    def is_open(self, row: int) -> bool:
        return row not in self.keys and row not in self.skipped

    def out(self) -> set[int]:
        """Return the rows that tabs have. Those of tabs that have gone quiet come back."""
        for name, tab in list(self._tabs.items()):
            if time.monotonic() - tab.seen > _PATIENCE:
                self.release(name)
        return {row for tab in self._tabs.values() for row in tab.rows}

    def release(self, name: str) -> None:
        if tab := self._tabs.pop(name, None):
            self.queue[:0] = tab.rows
            self.changed.set()

    def waiting(self) -> list[int]:
        """List the audit rows that have no answer."""
        return list(filter(self.is_open, self.answers.audited))

    def stock(self) -> list[int]:
        """List the picks that could be handed out."""
        closed = self.out().union(self.answers.audited)
        self.queue = [r for r in dict.fromkeys(self.queue) if self.is_open(r) and r not in closed]
        return self.queue

    def lend(self, name: str, held: Iterable[int], wanted: int) -> tuple[list[int], list[int]]:
        """Return which of its rows a tab can keep, and some more. The audit's come first."""
        before = self._tabs.pop(name, Tab([], 0)).rows
        others = self.out()
        kept = [row for row in held if self.is_open(row) and row not in others]
        self._tabs[name] = Tab(kept, time.monotonic())
        self.queue[:0] = before
        audit = [row for row in self.waiting() if row not in others and row not in kept]
        new = (audit + self.stock())[: max(wanted, 0)]
        self._tabs[name] = Tab(kept + new, time.monotonic())
        self.handed_out += len(new)
        if wanted > 0:
            self.changed.set()
        return kept, new


def _naturally(name: str) -> list[Any]:
    """Put 2 before 10."""
    return [
        (len(part), part) if part.isdecimal() else (0, part) for part in re.split(r"(\d+)", name)
    ]
