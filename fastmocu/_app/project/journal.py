"""The entries that are added to a table's log: asks, draws and labels."""

import getpass
from collections.abc import Callable, Sequence
from itertools import takewhile

import numpy as np

from fastmocu._app.project.answers import Answers
from fastmocu._app.project.log import Entry, packed
from fastmocu._app.project.vote_book import Vote
from fastmocu._labels.record import GONE, Asked, Drawn, Staked
from fastmocu._tables.cells import warn
from fastmocu._tables.labels import Answer
from fastmocu._types import Ints

MakeEntry = Callable[[Ints], Entry | None]  # from each row's place in a snapshot


class Journal(Answers):
    """Answers that can be added to. What it writes reaches the record by being read back."""

    def write(
        self, make: MakeEntry, rows: Sequence[int] | None = None, who: str | None = None
    ) -> None:
        """Log an entry about these rows, or about all. It is on disk when this returns."""
        with self.log.writing() as append:
            self.refresh()
            about = {"who": who or _user(), "column": self._column}
            snapshot, name, places = self.rows.naming(rows)
            for entry in (snapshot, *self._old.bindings(name, places)):
                if entry is not None:
                    append(about | entry)
                    self.refresh()
            if (entry := make(places)) is not None:
                append(about | {"in": name} | entry)
        self.refresh()

    def write_if_able(self, make: MakeEntry, rows: Sequence[int] | None = None) -> None:
        """Log an entry that no label depends on, so that a folder may also be read-only."""
        try:
            self.write(make, rows)
        except OSError as error:
            warn(f"{error}, so this run is not recorded")

    def _listed(self, rows: Sequence[int], places: Ints) -> Entry:
        return {"at": places[list(rows)].tolist(), "rows": [self._table.numbers[r] for r in rows]}

    def _asking(self, asked: Asked, places: Ints) -> Entry:
        how: Entry = {"criterion": asked.criterion, "sought": self._task.search_name(asked.sought)}
        if asked.sought is not None and len(asked.held):
            how["held"] = places[asked.held].tolist()
        if asked.forecasts is not None:
            how["forecasts"] = [(label, float(f"{doubt:.3g}")) for label, doubt in asked.forecasts]
        return {"asked": self._listed(asked.rows, places) | how}

    def hand_out(self, rows: Sequence[int]) -> None:
        """Log the numbers that these rows are about to be written with, if they are new."""
        if any(self.numbered.get(self._table.numbers[row]) != row for row in rows):
            self.write_if_able(lambda places: {"again": self._listed(rows, places)}, rows)

    def ask(self, asked: Asked, person: str | None = None) -> None:
        def make(places: Ints) -> Entry:
            entry = self._asking(asked, places)
            entry["asked"] |= {} if person is None else {"for": person}
            if asked.sought is not None:  # which rows were open decides what a search shows
                own = np.sort(places[list(self._own)])
                entry["asked"]["own"] = packed(np.diff(own, prepend=0), "<i4")
            return entry

        self.write_if_able(make, asked.rows if asked.sought is None else None)

    def stake(self, staked: Staked) -> None:
        """Log a round of draws for a certificate. They must not be shown unless it is on disk."""

        def make(places: Ints) -> Entry:
            play = {
                "at": places[staked.rows].tolist(),
                "stakes": staked.stakes.tolist(),
                "times": staked.times.tolist(),
                "changed": packed(np.diff(places[staked.changed], prepend=0), "<i4"),
                "changes": packed(staked.changes, "<i4"),
                "classes": list(staked.classes),
            }
            return {"staked": play | {"fresh": staked.is_fresh, "after": staked.after}}

        self.write(make)

    def tell(
        self,
        answers: dict[int, Answer | None],
        who: str | None = None,
        overrule: bool = False,
        asked: Asked | None = None,
        notes: Entry | None = None,
    ) -> None:
        """Log these answers, all or none. If they `overrule`, earlier ones are no conflict."""
        cells = (self._own.get(row) or Answer("", None) for row in answers)
        over = ({"over": own.typed} if overrule else {} for own in cells)
        self._log_labels(list(zip(answers, answers.values(), over, strict=True)), who, asked, notes)

    def vote(
        self, votes: Sequence[Vote], asked: Asked | None = None, notes: Entry | None = None
    ) -> None:
        """Log these votes, all or none."""
        who = votes[0].name if len({vote.name for vote in votes}) == 1 else None
        self._log_labels([(row, y, {"by": name}) for row, name, y in votes], who, asked, notes)

    def _log_labels(
        self,
        answers: list[tuple[int, Answer | None, Entry]],
        who: str | None,
        asked: Asked | None,
        notes: Entry | None,
    ) -> None:
        def make(places: Ints) -> Entry:
            told = [
                {"at": int(places[row]), "row": self._table.numbers[row]}
                | (self._task.labels.to_log(answer) if answer else {"label": None})
                | more
                for row, answer, more in answers
            ]
            return (self._asking(asked, places) if asked else {}) | {"labels": told} | (notes or {})

        self.write(make, [row for row, *_ in answers], who)

    def draw(self, n: int, seed: int, held: Sequence[int] = (), who: str | None = None) -> None:
        """Log an audit of up to n more rows, drawn from the open ones that are not `held`."""

        def make(places: Ints) -> Entry | None:
            rng = np.random.default_rng([seed, len(self.record.audited)])
            draw = self.record.draw(n, len(places), rng, held, self.released)
            among = np.zeros(places.max() + 1, bool)
            among[places[draw.population(len(places))]] = True
            listed = self._listed(draw.rows.tolist(), places)
            audit = listed | {"among": packed(np.packbits(among), "u1")}
            return {"audit": audit} if len(draw.rows) else None

        self.write(make, None, who)

    def end_audit(self, held: Sequence[int] = (), who: str | None = None) -> None:
        """Release the audit's rows that come after the last one which is answered or `held`.

        Its bounds hold wherever it stops. The next audit begins with those rows, in their order, so
        no hard row can be avoided by stopping at it.
        """

        def make(_: Ints) -> Entry | None:
            record = self.record
            rows = [r for e in record.events if isinstance(e, Drawn) for r in e.rows.tolist()]
            tail = list(takewhile(lambda r: record.is_open(r) and r not in held, reversed(rows)))
            while tail and tail[-1] == GONE:  # it may have been answered before it went
                tail.pop()
            return {"ended": len(tail)} if tail else None

        self.write(make, [], who)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
