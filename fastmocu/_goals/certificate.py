"""A bound on the mistakes among the unlabelled rows, from draws that favour the doubtful ones.

In a round of draws, each row in play has a prediction, a *stake* s, and a clock that rings after a
time that is exponential with mean s. The rows whose clocks ring first are drawn. Suppose some truth
for every row. A row whose prediction is then wrong earns the time for which it was in play, and
pays -log(1 - s) if it is drawn. If that truth is the real one, the earnings ever reach
log(1 / risk) with at most that chance. docs/finishing.md has the proof.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmocu._labels.record import GONE, OUT, Staked
from fastmocu._types import Floats, Ints, Mask

_FIRST_SHARE = 0.95  # of the risk. Each fresh start has half of what is left


def needed(risk: float, n_restarts: int) -> float:
    """Return the earnings that rule a truth out, after so many fresh starts."""
    if not n_restarts:
        return float(-np.log(risk * _FIRST_SHARE))
    return float(n_restarts * np.log(2) - np.log(risk * (1 - _FIRST_SHARE)))


class Certificate(NamedTuple):
    earned: float  # if no unlabelled row is a mistake
    gains: Floats  # [N]: the least that a row adds to that, if it is one
    unlabelled: Mask
    in_play: Ints  # [N]: the predictions at the end of the last round, or OUT
    n_restarts: int

    @classmethod
    def of(
        cls, rounds: Sequence[Staked], classes: list[Any], final: Ints, unlabelled: Mask
    ) -> "Certificate":
        """`final` has each row's label, or else today's prediction, as a place among `classes`."""
        n, book = len(final), _Book(len(final), classes)
        for each in rounds:
            book.play(each)
        in_play = book.in_play.copy()
        rows, codes, amounts = book.totals()
        is_final = codes == final[rows]
        # A prediction earns under every truth but itself. So the least is earned if the truth is
        # the other prediction that has most to lose, or else a class that was never predicted.
        other = np.zeros(n)
        np.maximum.at(other, rows[~is_final], amounts[~is_final])
        gains = np.bincount(rows[is_final], amounts[is_final], n) - other
        earned = book.lost + float(amounts[~is_final].sum())
        return cls(earned, gains, unlabelled, in_play, sum(each.is_fresh for each in rounds))

    def most_wrong(self, risk: float) -> int:
        """Return the most mistakes of any truth that is not ruled out."""
        least = self.earned + np.cumsum(np.sort(self.gains[self.unlabelled]))
        return int(np.flatnonzero(least < needed(risk, self.n_restarts)).max(initial=-1)) + 1


def before(rounds: Sequence[Staked], row: int) -> list[Staked]:
    """Return the rounds as they were before this row was drawn."""
    place = next(i for i, each in enumerate(rounds) if row in each.rows)
    last, n = rounds[place], int((rounds[place].rows == row).argmax())
    begun = last._replace(rows=last.rows[:n], stakes=last.stakes[:n], times=last.times[:n])
    return [*rounds[:place], *[begun] * bool(n)]


def drawn(stakes: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Return the places of the first `size` clocks to ring, and their times."""
    times = stakes * rng.standard_exponential(len(stakes))
    first = np.argpartition(times, size - 1)[:size]
    first = first[np.argsort(times[first], kind="stable")]
    return first, times[first]


class _Book:
    """What each prediction for each row has earned, should it be wrong."""

    def __init__(self, n: int, classes: list[Any]) -> None:
        self.in_play, self.lost = np.full(n, OUT), 0.0  # that is on rows which have left the table
        self._codes = {label: code for code, label in enumerate(classes)}
        self._since, self._clock = np.zeros(n), 0.0
        self._entries: list[tuple[Ints, Ints, Floats]] = []

    def play(self, staked: Staked) -> None:
        if staked.is_fresh:
            self._entries, self._since[:], self.lost = [], self._clock, 0.0
        codes = [self._codes.setdefault(label, len(self._codes)) for label in staked.classes]
        self._settle(staked.changed, 0.0)
        self.in_play[staked.changed] = np.array([*codes, OUT])[staked.changes]
        paid = np.log1p(-staked.stakes)
        is_here = (staked.rows != GONE) & (self.in_play[staked.rows] != OUT)
        self._settle(staked.rows[is_here], (staked.times + paid)[is_here])
        self.lost += float(paid[~is_here].sum())
        self._clock += float(staked.times[-1])

    def _settle(self, rows: Ints, more: Floats | float) -> None:
        self._entries.append((rows, self.in_play[rows], self._clock - self._since[rows] + more))
        self.in_play[rows], self._since[rows] = OUT, self._clock

    def totals(self) -> tuple[Ints, Ints, Floats]:
        """End the play, and return rows, predictions and their sums."""
        self._settle(np.flatnonzero(self.in_play != OUT), 0.0)
        rows, codes, amounts = map(np.concatenate, zip(*self._entries, strict=True))
        played, width = codes != OUT, max(len(self._codes), 1)
        keys, places = np.unique((rows * width + codes)[played], return_inverse=True)
        sums = np.bincount(places, amounts[played], len(keys)).astype(np.float64)
        return keys // width, keys % width, sums
