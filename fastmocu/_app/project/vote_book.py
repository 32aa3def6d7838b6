"""What a table's log says of named people: their votes, and the rows that each has had."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fastmocu._labels.record import VOTE, Event, Label, Record, Told, Withdrawn
from fastmocu._labels.votes import settled
from fastmocu._tables.cells import folded, tidy
from fastmocu._tables.labels import SKIP, Answer


class Vote(NamedTuple):
    row: int
    name: str
    answer: Answer | None  # None takes the person's earlier one back


class VoteBook:
    def __init__(self) -> None:
        self.passed: dict[str, set[int]] = defaultdict(set)  # labelled rows that each has skipped
        self.handed: dict[str, list[int]] = {}  # the rows of each one's latest ask
        self.confirmed: set[int] = set()  # rows for which someone gave their vote again
        self._spellings: dict[str, str] = {}

    def spelt(self, name: str) -> str:
        """Return a name as it was first written, in whatever case."""
        return self._spellings.setdefault(folded(name), name)

    def known_as(self, name: str) -> str:
        """Do the same for a name that may never be written to the log."""
        return self._spellings.get(folded(name), name)

    def takes(self, vote: Vote, record: Record) -> bool:
        """A skip of a row that has no label, or its undoing, is everyone's, and so is no vote."""
        return vote.row in record.by_row or (vote.answer is not None and vote.answer.value != SKIP)

    def has(self, vote: Vote, record: Record) -> bool:
        """Say whether logging this would change nothing."""
        value = None if vote.answer is None else vote.answer.value
        if value == SKIP:
            return vote.row in record.skipped or vote.row in self.passed[vote.name]
        return [value] == [y.value for y in record.by_row.get(vote.row, ()) if y.voter == vote.name]

    def events(self, votes: list[Vote], record: Record) -> list[Event]:
        """Take in one entry's votes, and return what they add to the record."""
        events, cast = list[Event](), list[tuple[int, str, Answer]]()
        for vote in votes:
            row, name, answer = vote
            self.passed[name].discard(row)
            if answer is None or answer.value == SKIP:
                self.passed[name].update([row] * (answer is not None))
                if any(label.voter == name for label in record.by_row[row]):
                    events.append(Withdrawn([row], name, VOTE))
            elif self.has(vote, record):
                self.confirmed.add(row)
            else:
                cast.append((row, name, answer))
        if cast:
            rows, names, answers = map(list, zip(*cast, strict=True))
            values, typed = [y.value for y in answers], [y.typed for y in answers]
            events.append(Told(rows, values, typed, names, kind=VOTE))
        return events

    def out_of_reach(self, name: str, record: Record) -> list[int]:
        """List the rows that a person has passed, and those that others have yet to answer."""
        others = ((other, rows) for other, rows in self.handed.items() if other != name)
        waiting = (row for other, rows in others for row in rows if record.is_open_to(row, other))
        return [*self.passed[name], *waiting]


def as_given(labels: Sequence[Label]) -> str:
    """Word a row's labels as they were typed, each with the name of any voter."""
    return "; ".join(tidy(y.typed) + f" ({y.voter})" * bool(y.voter) for y in settled(labels))
