"""Which rows of today's table are those of an earlier one.

Rows that are written alike are paired first. The rest are paired by ever fewer *clues*, each the
exact or the loose fingerprints of one column, giving up first those that have changed most. A pair
is made only where the clues leave no choice, and are too telling to agree by chance.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmocu._app.project.fingerprints import EXACT, GAP, LOOSE, Hashes, Prints
from fastmocu._types import Ints, Mask

_CHANCE = 1e-3  # that a new row looks like an old one, below which the likeness is believed
_MANY = 10  # rows

Clue = tuple[str, int]  # a column's name, and EXACT or LOOSE


class Side(NamedTuple):
    """One of the two tables. Both have the same `columns`."""

    whole: Hashes  # rows that share one are interchangeable
    columns: dict[str, Prints]
    labelled: Mask  # in the earlier table by the log, and in today's by its own column


class Match(NamedTuple):
    rows: Ints  # for each earlier row, its position today, or -1
    doubtful: Mask  # those not found that may still be there, changed
    changed: dict[str, int]  # for each column that has changed, in about how many rows


class Pairing:
    def __init__(self, old: Side, new: Side) -> None:
        self.old, self.new = old, new
        self.rows = np.full(len(old.whole), -1)
        self._twins, self._counters, self._fractions = old.whole, set[str](), set[str]()

    @property
    def left(self) -> tuple[Ints, Ints]:
        """The rows of each table that have no partner yet."""
        is_free = np.ones(len(self.new.whole), bool)
        is_free[self.rows[self.rows >= 0]] = False
        return np.flatnonzero(self.rows < 0), np.flatnonzero(is_free)

    @property
    def is_done(self) -> bool:
        return np.count_nonzero(self.rows >= 0) == min(len(self.rows), len(self.new.whole))

    def pair_alike(self) -> None:
        if np.array_equal(self.old.whole, self.new.whole):
            self.rows = np.arange(len(self.rows))
        else:
            olds, news = self._pairs(self.old.whole, self.new.whole)
            self.rows[olds] = news

    def pair_by(self, names: list[str]) -> None:
        """Pair rows by these columns, which the user vouches for."""
        for form in (EXACT, LOOSE):
            olds, news = self._pairs(*self._keys([(name, form) for name in names]))
            self.rows[olds] = news

    def pair_changed(self, counters: set[str], fractions: set[str]) -> None:
        """`counters` are the columns that only number the rows, and so prove little.

        Those with `fractions` may have been rounded.
        """
        self._counters, self._fractions = counters, fractions
        clues = [(name, form) for name in self.old.columns for form in (EXACT, LOOSE)]
        self._try(clues)
        while lost := [c for c in clues if c[1] == EXACT and self._loss(c)]:
            clues.remove(max(lost, key=self._loss))
            self._try(clues)
        self._narrow([clue for clue in clues if clue[0] not in counters])
        if counters and self._agreement(counters) < 0.5:  # they were numbered anew
            others = [(name, EXACT) for name in self.old.columns if name not in counters]
            self._twins = self._keys(others)[0]
            self._narrow([clue for clue in clues if clue[0] not in counters])
        elif counters:
            self._narrow(clues)

    def _narrow(self, clues: list[Clue]) -> None:
        """Give up the columns that have lost values, one by one."""
        clues, is_first = list(clues), True
        while clues and not self.is_done:
            has_paired = self._try(clues)
            losses = {clue[0]: loss for clue in clues if (loss := self._loss(clue))}
            for name in losses if has_paired or is_first else ():  # each row may have its own edit
                self._try([clue for clue in clues if clue[0] != name])
            if not losses:
                return
            worst = max(losses, key=losses.__getitem__)
            clues, is_first = [clue for clue in clues if clue[0] != worst], False

    def _loss(self, clue: Clue) -> int:
        """Count the unpaired rows that cannot be paired by this clue alone."""
        (olds, news), (name, form) = self.left, clue
        ours, theirs = self.old.columns[name][form, olds], self.new.columns[name][form, news]
        groups = _Groups(ours, theirs)
        return min(len(olds), len(news)) - int(np.minimum(*groups.sizes).sum())

    def _keys(self, clues: list[Clue]) -> tuple[Hashes, Hashes]:
        found = np.zeros(len(self.rows), np.uint64), np.zeros(len(self.new.whole), np.uint64)
        for keys, side in zip(found, (self.old, self.new), strict=True):
            for name, form in clues:
                keys += side.columns[name][form]
                keys *= np.uint64(0x9E3779B97F4A7C15)
                keys ^= keys >> np.uint64(32)
        return found

    def _pairs(self, old_keys: Hashes, new_keys: Hashes) -> tuple[Ints, Ints]:
        """Pair the unpaired rows that have one key, in order, if they are interchangeable."""
        olds, news = self.left
        groups = _Groups(old_keys[olds], new_keys[news])
        (ours, theirs), (n_old, n_new) = groups.numbers, groups.sizes
        is_clear = groups.are_alike(0, self._twins[olds]) & (
            (n_old == n_new) | groups.are_alike(1, self.new.whole[news])
        )
        # Where it matters, the log's labels go to the rows that stay, and that have none.
        has_own = np.bincount(theirs, self.new.labelled[news], len(n_new)) > 0
        is_later = ~self.old.labelled[olds] & ((n_old > n_new) | has_own)[ours]
        has_logged = np.bincount(ours, self.old.labelled[olds], len(n_old)) > 0
        size = np.minimum(n_old, n_new) * is_clear
        first = _firsts(ours, is_later & has_logged[ours], size)
        return olds[first], news[
            _firsts(theirs, self.new.labelled[news] & has_logged[theirs], size)
        ]

    def _agreement(self, names: set[str]) -> float:
        """The share of the pairs so far that agree in these columns, or 1 if there are none."""
        olds, (ours, theirs) = (
            np.flatnonzero(self.rows >= 0),
            self._keys([(n, LOOSE) for n in names]),
        )
        return float(np.mean(ours[olds] == theirs[self.rows[olds]])) if len(olds) else 1.0

    def _likeness(self, clues: list[Clue]) -> float:
        """The chance that two different rows of the earlier table agree in these clues."""
        distinct = np.unique(self._twins, return_index=True)[1]
        sizes = np.unique(self._keys(clues)[0][distinct], return_counts=True)[1]
        return float(sizes @ (sizes - 1.0) / max(len(distinct) * (len(distinct) - 1), 1))

    def _try(self, clues: list[Clue]) -> bool:
        """Make the pairs that these clues show, as far as they can be believed."""
        if not clues or self.is_done:
            return False
        olds, news = self._pairs(*self._keys(clues))
        if len(olds):
            is_believed = self._believed(clues, olds, news)
            self.rows[olds[is_believed]] = news[is_believed]
        return bool(len(olds) and is_believed.any())

    def _believed(self, clues: list[Clue], olds: Ints, news: Ints) -> Mask:
        n, (n_old, n_new) = len(self.rows), map(len, self.left)
        share, likeness = len(olds) / min(n_old, n_new), self._likeness(clues)
        each = (self._likeness([(name, LOOSE)]) + 2 / n**2 for name in dict(clues))
        is_telling = n_new * (likeness + min(2 / n**2, 10 * math.prod(each))) < _CHANCE
        others = [clue for clue in clues if clue[0] not in self._counters]
        if len(others) < len(clues) and 2 * n_old > n:
            # The next month's table has the same numbers, so other columns must bear them out.
            is_telling = explains = share >= 0.95 and bool(others) and self._likeness(others) <= 0.6
        else:
            explains = share >= 0.5 and (not likeness or len(olds) >= _MANY)
        paired = np.flatnonzero(self.rows >= 0)
        is_unmoved = n == len(self.new.whole) and np.array_equal(self.rows[paired], paired)
        is_in_place = (olds == news) & (is_unmoved and 2 * n_old <= n and likeness < 0.1)
        is_edited, is_other = self._differences(olds, news)
        return ~is_other & (is_telling | is_in_place | (explains & ~is_edited))

    def _differences(self, olds: Ints, news: Ints) -> tuple[Mask, Mask]:
        """Mark the pairs that differ where most rows do not, and those that differ too much.

        A spreadsheet changes whole columns: it rounds fractions, and counters are made anew.
        """
        has_examples = 10 * np.count_nonzero(self.rows >= 0) >= len(self.rows)
        edited, changed, rounded, agreed = np.zeros((4, len(olds)), int)
        for name, ours in self.old.columns.items():
            before, now = ours[LOOSE, olds], self.new.columns[name][LOOSE, news]
            differs = (before != now) & (before != GAP)  # an empty cell may be filled in
            agreed += before == now
            if has_examples and self._agreement({name}) >= 0.9:
                edited += differs
            elif name in self._fractions:
                rounded += differs
            elif name not in self._counters:
                changed += differs
        count = np.where(edited + changed, edited + changed + rounded, 0)
        return edited > 0, count > np.maximum(agreed // 2, 1)

    def result(self, missing: list[str]) -> Match:
        """`missing` names the earlier columns that today's table lacks."""
        (olds, news), paired = self.left, np.flatnonzero(self.rows >= 0)
        doubtful, changed = np.zeros(len(self.rows), bool), dict.fromkeys(missing, len(self.rows))
        n_left, n = min(len(olds), len(news)), min(len(self.rows), len(self.new.whole))
        if n_left:
            is_bulk = 2 * n_left >= n
            is_in_place = np.isin(olds, news) & (len(olds) == len(news))
            doubtful[olds] = is_bulk | is_in_place
        columns = {
            n: (own[EXACT], self.new.columns[n][EXACT]) for n, own in self.old.columns.items()
        }
        for ours, theirs in columns.values() if n_left else ():
            if len(np.unique(ours)) == len(ours):  # it names the rows
                doubtful[olds] |= np.isin(ours[olds], theirs[news])
        for name, (ours, theirs) in columns.items():
            count = int(np.count_nonzero(ours[paired] != theirs[self.rows[paired]]))
            if count := count + self._loss((name, EXACT)) * bool(doubtful.any()):
                changed[name] = count
        if doubtful.any() and not changed:  # their values are all there, but in other rows
            changed = dict.fromkeys(self._counters or columns, n_left)
        return Match(self.rows, doubtful, changed)


class _Groups:
    """The rows of two tables, grouped by their keys."""

    def __init__(self, old: Hashes | Prints, new: Hashes | Prints) -> None:
        distinct, numbers = np.unique(np.r_[old, new], return_inverse=True)
        self.numbers = np.split(numbers, [len(old)])
        self.sizes = [np.bincount(own, minlength=len(distinct)) for own in self.numbers]

    def are_alike(self, side: int, values: Hashes) -> Mask:
        """For each group, whether its rows in one table all have the same value."""
        numbers, some = self.numbers[side], np.zeros(len(self.sizes[side]), np.uint64)
        some[numbers] = values
        return np.bincount(numbers, some[numbers] != values, len(some)) == 0


def _firsts(groups: Ints, is_later: Mask, size: Ints) -> Ints:
    """Return the places of the first `size` rows of each group, one group after another."""
    order = np.lexsort((is_later, groups))
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order[ranks < size[groups[order]]]
