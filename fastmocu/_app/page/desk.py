"""Which tab has which rows, and what every row's label is. No method waits for the model."""

import re
import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._app.project.journal import Journal
from fastmocu._app.project.task import Task
from fastmocu._labels.record import Asked, Record, Told
from fastmocu._limits import MAX_CLASSES
from fastmocu._tables.cells import tidy
from fastmocu._tables.labels import SKIP, Answer

_PATIENCE = 20.0  # seconds of silence, after which a tab's rows go back to the pool
_LONGEST_NAME = 200


class Tab(NamedTuple):
    rows: list[int]
    seen: float


class Desk:
    """Hold `lock` to use it. `changed` is set whenever the worker may have something to do."""

    def __init__(self, answers: Journal, task: Task, seed: int) -> None:
        self.answers, self.task, self._seed = answers, task, seed
        self.lock, self.changed = threading.RLock(), threading.Event()
        self.queue: list[int] = []  # the worker's picks that no tab has
        self.picked: dict[int, str] = {}  # the criterion that picked each
        self.guesses: dict[int, str | None] = {}
        self.expected: tuple[int, float] | None = None  # after so many labels
        self.handed_out = 0
        self._tabs: dict[str, Tab] = {}
        self._names = dict(task.labels.declared)  # by key, in the order of their first use
        self._named = 0  # events
        answers.write(lambda _: None)  # a tab knows its rows by their places in a snapshot

    # Labels

    @property
    def record(self) -> Record:
        return self.answers.record

    def refresh(self) -> None:
        """Take in what other programs have logged."""
        before = self.record
        self.answers.refresh()
        if self.record is not before:
            self.changed.set()

    def names(self) -> dict[str, str]:
        """Return the name of each class that there has been. The table's own come in order."""
        is_known = self.task.is_numeric or self._named == len(self.record)
        events = () if is_known else self.record.events[self._named :]
        for event in (event for event in events if isinstance(event, Told)):
            pairs = list(zip(event.labels, event.typed or (), strict=True))
            for key, typed in pairs if event.who else sorted(pairs, key=lambda p: _naturally(p[0])):
                self._names.setdefault(key, tidy(typed))
        self._named = len(self.record)
        return self._names

    def classes(self) -> list[str]:
        """List the names of the classes that are declared, or that some row has."""
        used = {*self.task.labels.declared, *(y[0].value for y in self.record.by_row.values())}
        return [name for key, name in self.names().items() if key in used]

    def label_of(self, row: int) -> Any:
        """Return a row's label as `answer` takes it."""
        value = self.answers.value(row)
        return self.names().get(value, value)

    def _checked(self, row: int, label: Any) -> Answer:
        labels = self.task.labels
        if label != SKIP and isinstance(label, str) == self.task.is_numeric:
            raise ValueError(f"{label!r} is not a {'number' if self.task.is_numeric else 'name'}")
        if (answer := labels.answer(label)) is None:
            raise ValueError(f"{label!r} would be read as a missing label. Choose another name")
        if self.task.is_numeric:
            labels.refuse_bad([(self.answers.number_of(row), answer)])
        elif answer.value != SKIP and answer.typed != self.names().get(answer.value):
            if len(answer.typed) > _LONGEST_NAME or len(self._names) >= MAX_CLASSES - 1:
                raise ValueError(
                    f"there is room for {MAX_CLASSES - 1:,} classes of {_LONGEST_NAME} letters"
                )
            others = [y for y in self.record.labels if y.row != row]
            given = [(self.answers.number_of(y.row), Answer(y.typed, y.value)) for y in others]
            labels.refuse_bad([(self.answers.number_of(row), answer), *given])
        return answer

    def answer(
        self, row: int, label: Any, seen: Any, picked: str | None, who: str | None, tab: str
    ) -> None:
        """Log a label, a skip, or None to withdraw either. On return it is on disk.

        `seen` is what the tab takes the row to have. If that is a label, this one overrules it.
        `picked` names the criterion that chose the row, if one did.
        """
        new = None if label is None else self._checked(row, label)
        now, before = self.answers.value(row), self.task.labels.answer(seen)
        if now != (before and before.value):
            if now == (new and new.value):
                return  # it was sent again, as our answer got lost
            if now not in (None, SKIP):
                raise ValueError(f"someone else has meanwhile labelled it {self.label_of(row)!r}")
        asked = None
        if picked is not None and now is None:
            held = [own for name, other in self._tabs.items() if name != tab for own in other.rows]
            sought = self.task.goal.sought if picked == "find" else None
            asked = Asked([row], picked, sought, held=np.array(held, np.int64))
        notes = {} if self.expected is None else {"expected": self.expected}
        self.answers.tell({row: new}, who, seen is not None, asked, notes)
        self.changed.set()

    def audit(self, n: int, who: str | None) -> None:
        """Rows that a tab has are left out, as it may have shown their guesses."""
        self.answers.draw(n, self._seed, list(self.out()), who)
        self.changed.set()

    # Rows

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

    def stock(self) -> list[int]:
        """List the picks that could be handed out."""
        closed = self.out().union(self.record.audited.tolist())
        self.queue = [
            r for r in dict.fromkeys(self.queue) if self.record.is_open(r) and r not in closed
        ]
        return self.queue

    def lend(self, name: str, held: Iterable[int], wanted: int) -> tuple[list[int], list[int]]:
        """Return which of its rows a tab can keep, and some more. The audit's come first."""
        before = self._tabs.pop(name, Tab([], 0)).rows
        others = self.out()
        kept = [row for row in held if self.record.is_open(row) and row not in others]
        self._tabs[name] = Tab(kept, time.monotonic())
        self.queue[:0] = before
        audit = [row for row in self.record.waiting if row not in others and row not in kept]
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
