"""Which tab has which rows, and what every row's label is. No method waits for the model."""

import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._app.page.classes import ClassList
from fastmocu._app.project.journal import Journal
from fastmocu._app.project.tag_book import TagBook
from fastmocu._app.project.task import Task
from fastmocu._app.project.vote_book import Vote
from fastmocu._app.project.voters import person_named
from fastmocu._labels.record import Asked, Record
from fastmocu._tables.labels import SKIP, Answer

_PATIENCE = 20.0  # seconds of silence, after which a tab's rows go back to the pool


class Given(NamedTuple):
    """A label, a skip, or None to withdraw either, as a tab sends it."""

    name: str  # by which it is known again, if the reply is lost
    label: Any
    seen: Any  # what the tab takes the row to have. If that is a label, this one overrules it
    picked: str | None  # the criterion that chose the row, if one did
    is_undo: bool
    rules: bool = False  # whether it was given in Review, where it settles the row


class Tab(NamedTuple):
    rows: list[int]
    seen: float
    who: str | None = None


class Desk:
    """Hold `lock` to use it. `changed` is set whenever the worker may have something to do."""

    def __init__(self, answers: Journal, task: Task, seed: int, who: str | None = None) -> None:
        """`who` is taken to be at any tab that gives no name."""
        self.who = who
        self.answers, self.task, self._seed = answers, task, seed
        self.lock, self.changed = threading.RLock(), threading.Event()
        self.queues: dict[str | None, list[int]] = {}  # each person's picks that no tab has
        self.picked: dict[int, str] = {}  # the criterion that picked each
        self.guesses: dict[int, str | None] = {}
        self.forecasts: dict[int, Any] = {}  # as `Asked` has them
        self.expected: tuple[int, float] | None = None  # after so many labels
        self.handed_out = 0
        self._tabs: dict[str, Tab] = {}
        self.classes = ClassList(answers, task)  # unless the labels are numbers
        answers.write(lambda _: None)  # a tab knows its rows by their places in a snapshot

    # Labels

    @property
    def record(self) -> Record:
        return self.answers.record

    def person(self, name: str | None) -> str | None:
        """Return who is at a tab that gives this name."""
        name = person_named(name or "") or self.who
        return name and self.answers.votes.known_as(name)

    def is_open(self, row: int, who: str | None) -> bool:
        """Say whether a row can be handed to a person, for a label or a second opinion."""
        if who is None or row not in self.record.by_row:
            return self.record.is_open(row)
        is_over = row in self.answers.votes.passed.get(who, ()) or row in self.record.drawn
        return self.record.is_open_to(row, who) and not is_over

    def refresh(self) -> None:
        """Take in what other programs have logged."""
        before = self.record
        self.answers.refresh()
        if self.record is not before:
            self.changed.set()

    def label_of(self, row: int, who: str | None = None) -> Any:
        """Return a row's label as `answer` takes it. A person is not shown the others' votes."""
        value: Any = (shown := self.answers.shown_to(row, who)) and shown.value
        names = {} if self.task.is_numeric else self.classes.names()
        return (
            [names[tag] for tag in value] if isinstance(value, tuple) else names.get(value, value)
        )

    def _checked(self, row: int, label: Any, who: str | None) -> Answer:
        labels = self.task.labels
        kind = list if self.task.has_tags else (int, float) if self.task.is_numeric else str
        if label != SKIP and not isinstance(label, kind):
            wanted = "list of tags" if kind is list else "name" if kind is str else "number"
            raise ValueError(f"{label!r} is not a {wanted}")
        if label != SKIP and isinstance(labels, TagBook):
            label = labels.form.cell([self.classes.add(tag, False, who)["name"] for tag in label])
        elif label != SKIP and not self.task.is_numeric:
            self.classes.add(label, False, who)
        if (answer := labels.answer(label)) is None:
            raise ValueError(f"{label!r} would be read as no label")
        if self.task.is_numeric:
            labels.refuse_bad([(self.answers.number_of(row), answer)])
        return answer

    def answer(self, row: int, given: Given, who: str | None, tab: str) -> None:
        """Log what was given for a row. On return it is on disk."""
        if self.answers.log.has(given.name):
            return
        new = None if given.label is None else self._checked(row, given.label, who)
        now, before = self.answers.value(row), self.task.labels.answer(given.seen)
        is_ruling = who is None or given.rules or (before is not None and now not in (None, SKIP))
        if is_ruling and not given.rules and (shown := self.answers.shown_to(row, None)):
            now = shown.value
        if is_ruling and now not in (None, SKIP, before and before.value, new and new.value):
            raise ValueError(f"it has meanwhile been labelled {self.label_of(row)!r}")
        asked = None
        if given.picked is not None and self.is_open(row, who) and row not in self.record.audited:
            held = list(self.out(tab))
            sought = self.task.goal.sought if given.picked == "find" else None
            asked = Asked([row], given.picked, sought, held=np.array(held, np.int64))
            if given.picked == "certify":
                asked = asked._replace(forecasts=[self.forecasts.get(row, (None, 0.0))])
        notes: dict[str, Any] = {"id": given.name} | ({"undo": True} if given.is_undo else {})
        notes |= {} if self.expected is None else {"expected": self.expected}
        if is_ruling or who is None:
            self.answers.tell({row: new}, who, given.seen is not None, asked, notes)
        else:
            self.answers.vote([Vote(row, who, new)], asked, notes)
        self.changed.set()

    def audit(self, n: int, who: str | None, tab: str, has_seen_guesses: bool) -> None:
        """Draw rows, but none whose guess may have been shown. The tab gives its own back."""
        self.answers.draw(n, self._seed, list(self.out(None if has_seen_guesses else tab)), who)
        self.release(tab)
        self.changed.set()

    def end_audit(self, who: str | None, tab: str) -> None:
        self.answers.end_audit(list(self.out(tab)), who)
        self.release(tab)
        self.changed.set()

    # Rows

    def out(self, but: str | None = None) -> set[int]:
        """Return the rows that tabs have, `but` for one. A tab that has gone quiet loses its."""
        for name, tab in list(self._tabs.items()):
            if time.monotonic() - tab.seen > _PATIENCE:
                self.release(name)
        return {row for name, tab in self._tabs.items() if name != but for row in tab.rows}

    def release(self, name: str) -> None:
        if tab := self._tabs.pop(name, None):
            self.stock(tab.who)[:0] = tab.rows
            self.changed.set()

    def people(self) -> list[str | None]:
        """List who is at the tabs, or else who was last."""
        return list(
            dict.fromkeys(tab.who for tab in self._tabs.values()) or self.queues or [self.who]
        )

    def stock(self, who: str | None = None) -> list[int]:
        """List the picks that could be handed to a person. A newcomer starts from the others'."""
        closed = {row for tab in self._tabs.values() for row in tab.rows}
        closed.update(self.record.audited.tolist())
        rows = self.queues.get(who, [row for own in self.queues.values() for row in own])
        picks = filter(self.picked.__contains__, dict.fromkeys(rows))
        self.queues[who] = [row for row in picks if self.is_open(row, who) and row not in closed]
        return self.queues[who]

    def lend(
        self, name: str, held: Iterable[int], wanted: int, who: str | None = None
    ) -> tuple[list[int], list[int]]:
        """Return which of its rows a tab can keep, and some more. The audit's come first."""
        before = self._tabs.pop(name, Tab([], 0)).rows
        others = self.out()
        kept = [row for row in held if self.is_open(row, who) and row not in others]
        self._tabs[name] = Tab(kept, time.monotonic(), who)
        self.stock(who)[:0] = before
        audit = [row for row in self.record.waiting if row not in others and row not in kept]
        new = (audit + self.stock(who))[: max(wanted, 0)]
        self._tabs[name] = Tab(kept + new, time.monotonic(), who)
        self.handed_out += len(new)
        if wanted > 0:
            self.changed.set()
        return kept, new
