"""The record of labels: all that was asked, drawn, told, skipped and withdrawn, in order.

A learner's history, a table's log and the page's state are views of one `Record`. What a model is
given to learn from, and every claim of a report, are worked out from it.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmocu._types import Floats, Ints, Mask

GONE = -1  # in place of a drawn row that has since left the table
OUT = -1  # in place of the prediction for a row that is not in play
# The kinds of label. A vote has a name, and replaces that person's earlier one. A ruling is right.
PLAIN, VOTE, RULING = "plain", "vote", "ruling"
NO_ROWS = np.empty(0, np.int64)


class Asked(NamedTuple):
    """A criterion picked these rows, the best first."""

    rows: Sequence[int]
    criterion: str
    sought: Any = None  # the label by whose chance they were ranked, under `Find`
    is_free: bool = True  # false if the user narrowed the choice, and so had a hand in it
    held: Ints = NO_ROWS  # under `Find`, open rows that it could not pick, such as pending ones
    n_pool: int | None = None  # the pool's size at the time, if later rows are not among those
    forecasts: Sequence[Any] | None = None  # under `Certify`, each row's prediction and its doubt


class Drawn(NamedTuple):
    """An audit drew these rows one after another, each uniformly from those that were left."""

    rows: Ints
    n_pool: int  # the pool's size at the time
    closed: Ints  # its rows that could not be drawn, in increasing order
    n_gone: int = 0  # how many of the rows that could be drawn have since left the table

    def population(self, n: int) -> Mask:
        """[n]: the rows that the first was drawn from."""
        inside = np.arange(n) < self.n_pool
        inside[self.closed] = False
        return inside


class Staked(NamedTuple):
    """A round of draws for a certificate. Unlike an audit's, the model learns from their labels."""

    rows: Ints  # in the order drawn
    stakes: Floats  # theirs
    times: Floats  # at which their clocks rang. The last ends the round
    changed: Ints  # the rows whose predictions in play differ from those at the end of the last
    changes: Ints  # their new ones, as places among the classes, or OUT
    classes: Sequence[Any]
    is_fresh: bool = False  # whether the earlier rounds count no longer
    after: float = 0.0  # the last time of the round before it, by which that is known again


class Told(NamedTuple):
    """One batch of labels. They end their rows' skips."""

    rows: Sequence[int]
    labels: Sequence[Any]  # classes, numbers or sets of tags
    typed: Sequence[Any] | None = None  # as a person wrote them, if they came from a table
    who: str | list[str] | None = None  # votes may have a name each
    mocu: float = math.nan  # of the model, after them
    kind: str = PLAIN
    columns: Sequence[Any] | None = None  # the tags of their matrix, which no row need have

    @property
    def names(self) -> Sequence[str | None]:
        return self.who if isinstance(self.who, list) else [self.who] * len(self.rows)


class Skipped(NamedTuple):
    rows: Sequence[int]
    who: str | None = None


class Withdrawn(NamedTuple):
    """Earlier labels and skips of these rows are taken back."""

    rows: Sequence[int]
    who: str | None = None
    kind: str | None = None  # None for all, VOTE for this person's votes, and RULING for no votes

    def spares(self, label: "Label") -> bool:
        if self.kind == VOTE:
            return label.voter != self.who
        return self.kind == RULING and label.kind == VOTE


Event: TypeAlias = Asked | Drawn | Staked | Told | Skipped | Withdrawn


class Label(NamedTuple):
    row: int
    value: Any
    typed: Any
    who: str | None
    batch: int  # the place of its `Told` among the events
    place: int  # in that batch
    kind: str = PLAIN

    @property
    def voter(self) -> str | None:
        return self.who if self.kind == VOTE else None


class _Standing(NamedTuple):
    """What holds after some events."""

    labels: dict[int, tuple[Label, ...]]  # a row has several by repeats, or by votes
    skipped: set[int]

    def after(self, events: Sequence[Event], first: int) -> "_Standing":
        """Return what holds after these events too. `first` is the place of the first."""
        labels, skipped = dict(self.labels), set(self.skipped)
        for batch, event in enumerate(events, first):
            if isinstance(event, Told):
                typed = event.typed or event.labels
                cells = zip(event.rows, event.labels, typed, event.names, strict=True)
                for place, (row, value, text, who) in enumerate(cells):
                    kept = labels.get(row, ())
                    if event.kind == VOTE:
                        kept = tuple(label for label in kept if label.voter != who)
                    labels[row] = (*kept, Label(row, value, text, who, batch, place, event.kind))
                skipped.difference_update(event.rows)
            elif isinstance(event, Skipped):
                skipped.update(event.rows)
            elif isinstance(event, Withdrawn):
                skipped.difference_update(() if event.kind == VOTE else event.rows)
                for row in event.rows:
                    if kept := tuple(filter(event.spares, labels.pop(row, ()))):
                        labels[row] = kept
        return _Standing(labels, skipped)


class Record:
    """A sequence of events. It is never changed: adding to it gives a new record.

    A longer record shares its storage with the one that it came from, so an event costs the same
    however many came before it. What the properties return must not be written to.
    """

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._end = 0
        self._known = 0, _Standing({}, set())  # after so many events
        self.audited: Ints = NO_ROWS  # the rows that were drawn, in order
        self.staked: tuple[Staked, ...] = ()
        self.voices: frozenset[str | None] = frozenset()  # all that ever voted, and None for PLAIN
        self.columns: frozenset[Any] = frozenset()  # of all matrices of tags

    def extended(self, *events: Event) -> "Record":
        longer = Record.__new__(Record)
        is_newest = 0 < len(self._events) == self._end  # an empty record is shared by all models
        longer._events = self._events if is_newest else self.events
        longer._events.extend(events)
        longer._end, longer._known, longer.audited = len(longer._events), self._known, self.audited
        if drawn := [event.rows[event.rows != GONE] for event in events if type(event) is Drawn]:
            longer.audited = np.concatenate([self.audited, *drawn])
        longer.staked = self.staked + tuple(event for event in events if type(event) is Staked)
        longer.voices, longer.columns = self.voices, self.columns
        for event in events:
            if type(event) is Told and event.columns:
                longer.columns = longer.columns.union(event.columns)
            if type(event) is Told and event.kind != RULING:
                own = set(event.names) if event.kind == VOTE else {None}
                longer.voices = longer.voices if own <= longer.voices else longer.voices | own
        return longer

    def __len__(self) -> int:
        return self._end

    @property
    def events(self) -> list[Event]:
        return self._events[: self._end]

    def before(self, place: int) -> "Record":
        """Return the record as it was before the event at this place."""
        return Record().extended(*self._events[:place])

    @property
    def _standing(self) -> _Standing:
        end, standing = self._known
        if end < self._end:
            standing = standing.after(self._events[end : self._end], end)
            self._known = self._end, standing
        return standing

    @property
    def by_row(self) -> dict[int, tuple[Label, ...]]:
        """The labels of each row that has any."""
        return self._standing.labels

    @property
    def skipped(self) -> set[int]:
        return self._standing.skipped

    @cached_property
    def labels(self) -> list[Label]:
        """All labels that stand, oldest first."""
        found = (label for labels in self.by_row.values() for label in labels)
        return sorted(found, key=lambda label: (label.batch, label.place))

    @cached_property
    def training(self) -> list[Label]:
        """The labels that a model learns from, which are all but the audit's."""
        audited = set(self.audited.tolist())
        return [label for label in self.labels if label.row not in audited]

    @property
    def last_draw_time(self) -> float:
        return float(self.staked[-1].times[-1]) if self.staked else 0.0

    @cached_property
    def drawn_for_certificate(self) -> list[int]:
        rows = (row for each in self.staked for row in each.rows.tolist() if row != GONE)
        return list(dict.fromkeys(rows))

    def is_open(self, row: int) -> bool:
        """Say whether a row has neither a label nor a skip."""
        return row not in self.by_row and row not in self.skipped

    def is_open_to(self, row: int, person: str) -> bool:
        """Say whether a row has no skip, no ruling, and no vote by this person."""
        labels = self.by_row.get(row, ())
        is_closed = any(label.kind == RULING or label.voter == person for label in labels)
        return not is_closed and row not in self.skipped

    @cached_property
    def drawn(self) -> set[int]:
        """The rows that were drawn at random, for an audit or a certificate."""
        return {*self.audited.tolist(), *self.drawn_for_certificate}

    @property
    def waiting(self) -> list[int]:
        """The audit's rows that are still open, in the order drawn."""
        return list(filter(self.is_open, self.audited.tolist()))

    def draw(
        self,
        n: int,
        n_pool: int,
        rng: np.random.Generator,
        held: Sequence[int] = (),
        released: Sequence[Drawn] = (),
    ) -> Drawn:
        """Draw up to n rows from the open ones that are neither drawn already nor `held`.

        It goes on with what was `released` of earlier draws. Rows that those could not have drawn
        keep their random places among them, so every row has the same chance.
        """
        taken = np.array([*self.by_row, *self.skipped, *held], np.int64)
        draw = Drawn(NO_ROWS, n_pool, np.union1d(taken, self.audited))
        # With one seed, two copies of a project draw the same rows, so their audits can be joined.
        order = rng.permutation(n_pool)
        order = order[draw.population(n_pool)[order]]
        places = np.arange(len(order))
        for earlier in released:
            own = order[places := places[earlier.population(n_pool)[order[places]]]]
            first = earlier.rows[np.isin(earlier.rows, own)]
            order[places] = np.r_[first, own[~np.isin(own, first)]]
            places = places[len(first) :]
        return draw._replace(rows=order[:n].copy())

    def without_last_draws(self, count: int) -> tuple["Record", list[Drawn]]:
        """Return the record as if up to so many rows had not been drawn yet, and their draws.

        Only rows after the last one that was answered can go.
        """
        events, released = self.events, list[Drawn]()
        for place in reversed(range(len(events))):
            if isinstance(draw := events[place], Drawn):
                end = len(draw.rows)
                while end and count and self.is_open(int(draw.rows[end - 1])):
                    end, count = end - 1, count - 1
                released.insert(0, draw._replace(rows=draw.rows[end:]))
                events[place : place + 1] = [draw._replace(rows=draw.rows[:end])] * bool(end)
                if end:
                    break
        return Record().extended(*events), [draw for draw in released if len(draw.rows)]
