"""How each label's row was chosen, and what follows from that for the claims of a report."""

from collections import Counter
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from fastmocu._labels.record import GONE, Asked, Drawn, Record, Skipped, Told, Withdrawn


class _Answers(NamedTuple):
    """Which asks were answered. An answer belongs to the latest ask that picked its row."""

    asks: dict[tuple[int, int], int]  # the ask's place, under the answer's place and its row
    reached: Counter[int]  # for each ask, the number of its rows up to the last that was answered
    answered: Counter[int]  # and how many of those were


def _answers(record: Record) -> _Answers:
    latest: dict[int, tuple[int, int]] = {}
    found, seen = _Answers({}, Counter(), Counter()), set[tuple[int, int]]()
    for place, event in enumerate(record.events):
        if isinstance(event, Asked):
            latest.update({row: (place, rank) for rank, row in enumerate(event.rows)})
        elif isinstance(event, Told | Skipped):
            for row in filter(latest.__contains__, event.rows):
                ask, rank = latest[row]
                found.asks[place, row] = ask
                found.reached[ask] = max(found.reached[ask], rank + 1)
                found.answered[ask] += (ask, rank) not in seen
                seen.add((ask, rank))
    return found


def search_order(record: Record, sought: Any) -> dict[int, int]:
    """Map the rows that `Find` picked for this label to the places of their asks.

    They are in the order of its ranking, which was fixed before anyone saw them. Each ask counts up
    to its last row that was answered, so some of the rows may have been passed over.
    """
    reached, asks = _answers(record).reached, dict[int, int]()
    voted: set[int] = set()  # a second opinion is no pick from the unlabelled rows
    for place, event in enumerate(record.events):
        if isinstance(event, Asked) and event.is_free and event.sought == sought:
            for row in filterfalse(voted.__contains__, event.rows[: reached[place]]):
                asks.setdefault(row, place)
        elif isinstance(event, Told) and len(record.voices) > 1:
            voted.update(event.rows)
    return asks


class Period(NamedTuple):
    """Draws that all test one model: the latest that their answers could not have shaped."""

    draws: list[Drawn]
    first: int  # how many draws came before them
    end: int | None  # the place of the event that ended it, or None if they test today's model


def periods(record: Record) -> list[Period]:
    """Split the audit wherever a person's own choice changed what the model learns from.

    Whoever has seen an audit's rows can lead the model to them, by labelling their neighbours or
    by taking labels back. The model's own picks are safe, as it never sees the audit, unless most
    of an ask was passed over. There is always a period, though it may have no draw.
    """
    events, (asks, reached, answered) = record.events, _answers(record)
    audited, found = set(record.audited.tolist()), [Period([], 0, None)]
    learned: set[int] = set()
    tested: set[int] = set()  # the rows that had been learned at the latest draw

    def is_picked(place: int, row: int) -> bool:
        if (ask := asks.get((place, row))) is None:
            return False
        event = events[ask]
        return isinstance(event, Asked) and event.is_free and 2 * answered[ask] >= reached[ask]

    for place, event in enumerate(events):
        last, is_steered = found[-1], False
        if isinstance(event, Drawn):
            if last.end is not None:
                found.append(last := Period([], last.first + len(last.draws), None))
            _add(last.draws, event)
            tested = set(learned)
        elif isinstance(event, Told):
            rows = [row for row in event.rows if row not in audited]
            is_steered = not all(is_picked(place, row) for row in rows)
            learned.update(rows)
        elif isinstance(event, Withdrawn):
            is_steered = not tested.isdisjoint(event.rows)
            learned.difference_update(event.rows)
        if is_steered and last.draws and last.end is None:
            found[-1] = last._replace(end=place)
    return found


def _add(draws: list[Drawn], new: Drawn) -> None:
    """Append a draw, or let it continue the last one if it was made from the rows it left."""
    if draws and (last := draws[-1]).n_pool == new.n_pool:
        is_gone = last.rows == GONE
        closed = np.union1d(last.closed, last.rows[~is_gone])
        if np.array_equal(closed, new.closed) and last.n_gone - is_gone.sum() == new.n_gone:
            draws[-1] = last._replace(rows=np.r_[last.rows, new.rows])
            return
    draws.append(new)
