"""The goal of finding nearly all rows of one class.

The picks bound how many are left, if each is at least as likely to be a find as a row drawn at
random would be (Callaghan and Müller-Hansen, 2020). Suppose that some number are left. That fixes
the share of finds among the rows open at each pick. After each find, new gamblers start to bet that
finds come more seldom. If the number is true, their wealth ever reaches 1 / risk with at most that
chance. So the bound holds for every stretch of picks and at every look.
"""

import bisect
from typing import Any, NamedTuple, cast

import numpy as np

from fastmocu._goals import sentences
from fastmocu._goals.classes import Audited, Classes
from fastmocu._goals.goal import Asking, Known, Names, Subject
from fastmocu._goals.report import Interval, Report
from fastmocu._labels.choices import search_order
from fastmocu._labels.record import Asked, Record
from fastmocu._labels.training import Training
from fastmocu._types import Ints, Mask
from fastmocu.criteria import Find, WeightedMOCU

ENOUGH_FOUND = 0.95
_FOR_PICKS = 0.75  # the share of the risk. The rest is the audit's
_RATES = np.array([0.01, 0.3, 0.6])[:, None]  # that gamblers bet on, over that of random rows
_SHARES = np.array([0.6, 0.3, 0.1])
_NEAR_GOAL = 0.85  # the share of the wealth for those who start with nearly enough found


class Picks(NamedTuple):
    """Each array has an entry for each row that `Find` picked, in order."""

    finds: Mask  # one that was passed over may be a find, and counts as one
    found_since: Ints  # the finds that have been labelled from its turn on
    n_open: Ints  # the rows that it was picked from
    found_among: Ints  # the finds among those that have been labelled by now
    n_held: Ints  # the rows that it could not pick, and that have no label yet
    n_found: int  # in all

    @classmethod
    def of(cls, record: Record, sought: Any, is_find: Mask) -> "Picks":
        """`is_find` marks the pool's rows that are labelled as sought."""
        unasked, n = record.skipped.union(record.audited.tolist()), len(is_find)
        asks = {r: ask for r, ask in search_order(record, sought).items() if r not in unasked}
        # A pick is answered in its turn, and any other row when its label was told.
        times, picks, events = np.full(n, np.inf), np.array(list(asks), int), record.events
        for row, labels in record.by_row.items():
            times[row] = asks[row] + 0.5 if row in asks else labels[0].batch
        may_be_find = np.isinf(times)
        may_be_find[list(record.skipped)] = False  # those are counted apart
        answered, found = np.sort(times[np.isfinite(times)]), np.sort(times[is_find])
        counts = np.zeros((4, len(picks)), int)
        places, starts, sizes = np.unique(
            list(asks.values()), return_index=True, return_counts=True
        )
        for place, start, size in zip(places, starts, sizes, strict=True):
            ask, own = cast(Asked, events[place]), picks[start : start + size]
            held = np.r_[ask.held, ask.n_pool or n : n]
            held = held[times[held] > place]
            gone, met = (marks.cumsum() - marks for marks in (times[own] < np.inf, is_find[own]))
            since = len(found) - found.searchsorted(place) - met
            n_open = n - answered.searchsorted(place) - len(held) - gone
            counts[:3, start : start + size] = since, n_open, since - is_find[held].sum()
            counts[3, start : start + size] = may_be_find[held].sum()
        found_since, n_open, found_among, n_held = counts
        finds = is_find[picks] | np.isinf(times[picks])
        return cls(finds, found_since, n_open, found_among, n_held, len(found))

    def rules_out(self, left: int, risk: float) -> bool:
        """Whether the picks show that fewer finds than this are left."""
        unfound, total = left + self.found_since, left + self.n_found
        least = np.maximum(left - self.n_held, 0) + self.found_among
        chance = np.minimum(least / self.n_open, 1 - 1e-9)
        gains = np.where(self.finds, np.log(_RATES), np.log1p(-_RATES * chance) - np.log1p(-chance))
        # Gamblers start at each number of unfound rows, and most where it is just too many to stop.
        counts = np.arange(1.0, total + 1)
        near = counts**-4 * (counts > (1 - ENOUGH_FOUND) * total)
        shares = _NEAR_GOAL * near / near.sum() + (1 - _NEAR_GOAL) / counts / np.sum(1 / counts)
        is_start = np.diff(unfound, prepend=0) != 0
        joining = np.where(is_start, np.log(shares[unfound - 1]), -np.inf)
        grown = gains.cumsum(axis=1)
        joined = np.logaddexp.accumulate(joining - (grown - gains), axis=1)
        wealth = np.einsum("k,kn->n", _SHARES, np.exp(np.minimum(grown + joined, 100)))
        return bool(wealth.max(initial=0) * risk >= 1)

    def most_left(self, n_unlabelled: int, risk: float) -> int:
        numbers = range(1, n_unlabelled + 1)
        return bisect.bisect_left(numbers, True, key=lambda left: self.rules_out(left, risk))


class Finding(Classes):
    def __init__(self, criterion: Find, threshold: float | None = None) -> None:
        super().__init__(criterion, threshold)
        self._find, self.sought = criterion, criterion.label

    def asking(self, known: Known, labels: Training) -> Asking:
        """Rank rows by the chance of the class, or explore if there is nothing yet to rank by."""
        if known.is_open and self.sought not in self._choices(known):
            return Asking(WeightedMOCU())
        numbered = self._find._among(self._choices(known))
        if known.explores and not self._has_find(known, labels, numbered.label):
            return Asking(WeightedMOCU())
        return Asking(numbered, numbered.label, self.sought)

    def _choices(self, known: Known) -> list[Any]:
        return known.outcomes if self.threshold is None else [False, True]

    def _has_find(self, known: Known, labels: Training, code: int) -> bool:
        return code in self.class_of(labels.values)

    def _unfound(
        self, subject: Subject, audited: Audited, risk: float, code: int, members: Interval
    ) -> Interval:
        """For the class that is sought, the audit shares its risk with the test of the picks."""
        now, record = audited.now, subject.record
        if now.model.classes[code] != self.sought:
            return members
        members, left = audited.members(code, (1 - _FOR_PICKS) * risk), int(now.unlabelled.sum())
        skipped = len(record.skipped.difference(record.by_row))  # they may all be finds
        picks = Picks.of(record, self.sought, now.truth == code)
        most = picks.most_left(left - skipped, _FOR_PICKS * risk) + skipped
        drawn = now.truth[record.audited][~now.unlabelled[record.audited]]
        seen = np.mean(drawn == code) if len(drawn) else 0
        if max(members.low, seen * left) > most:  # the audit shows that the ranking misses rows
            return members
        return Interval.between(members.estimate, members.low, min(members.high, most))

    def _advise(self, report: Report, subject: Subject, audited: Audited, names: Names) -> str:
        found = report.found.get(self.sought)
        is_enough = found is not None and found.estimate > 0 and found.low >= ENOUGH_FOUND
        report.done = is_enough or not audited.now.unlabelled.any()
        return sentences.of_finding(names.of_class(self.sought), found, report.done, ENOUGH_FOUND)
