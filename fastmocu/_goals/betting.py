"""Bounds on a sum over the pool, from an audit, by betting (Waudby-Smith and Ramdas, 2024).

Suppose that the sum is s. That fixes the mean m of the rows that each draw x was made from, and a
gambler's wealth is multiplied by 1 + stake (m - x). If s is true the game is fair, so by Ville's
inequality the wealth *ever* reaches 1 / risk with at most that chance, whenever we look. Every s
at which it does is ruled out. Where a row's value is unknown, or the row has left the table, it
counts as whatever helps least.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmocu._labels.record import GONE, Drawn
from fastmocu._types import Floats, Ints, Mask

# Several gamblers share the wealth. Their stakes, over a draw's deviation, suit audits of about 16,
# 64, ... rows, and none stakes more than its limit of what it has.
_STAKES = 0.75 / 2.0 ** np.arange(6)[:, None]
_LIMITS = np.array([0.99, 0.95, 0.85, 0.7, 0.5, 0.3])[:, None]
_SHARES = np.array([0.2, 0.3, 0.28, 0.14, 0.06, 0.02])
_LATE_SHARE = 0.1  # for those who join at a later draw, as old draws say less about today's rows
_BELIEF = 10  # draws, which count as much as the model's own word in choosing the stakes


class Quantity(NamedTuple):
    """A number for each row of the pool. It is known where `low` and `high` are equal."""

    low: Floats
    high: Floats
    guess: Floats  # the model's
    least: float  # of any row's value
    most: float
    variance: float  # what the model expects of a draw
    reach: float | None = None  # if the guesses are to be used, the most by which one can miss

    def negated(self) -> "Quantity":
        arrays = -self.high, -self.low, -self.guess
        return Quantity(*arrays, -self.most, -self.least, self.variance, self.reach)


class Sample:
    """The draws that fell within some rows, or may have. They are uniform there, too.

    `first` is the number of draws before them. All draws of an audit share one unit of wealth.
    """

    def __init__(self, draws: Sequence[Drawn], within: Mask, first: int = 0) -> None:
        self._parts = [
            (
                d.rows[within[d.rows] | (d.rows == GONE)],
                d.population(len(within)) & within,
                d.n_gone,
            )
            for d in draws
        ]
        self.rows: Ints = np.concatenate([np.empty(0, np.int64), *(p[0] for p in self._parts)])
        self._is_here = self.rows != GONE
        self._n_gone = self.sums(np.zeros(len(within)), of_gone=1.0)
        self.sizes = self.sums(np.ones(len(within))) + self._n_gone
        numbers = range(first, first + len(draws))
        shares = [_LATE_SHARE / (k * (k + 1)) if k else 1 - _LATE_SHARE for k in numbers]
        starts = np.cumsum([0, *(len(part[0]) for part in self._parts)])[:-1]
        self._joining: Any = np.bincount(starts, shares, len(self.rows) + 1)

    def sums(self, values: Floats, without_own: bool = False, of_gone: float = 0.0) -> Floats:
        """For each draw, the sum over the rows that it was made from, or that its batch left."""
        parts = [np.empty(0)]
        for rows, population, n_gone in self._parts:
            own = np.where(rows == GONE, of_gone, values[rows])
            taken = np.full(len(rows), own.sum()) if without_own else own.cumsum() - own
            parts.append(values.sum(where=population) + n_gone * of_gone - taken)
        return np.concatenate(parts)

    def _slopes(self, quantity: Quantity) -> Floats:
        """[n + 1]: how far to trust the guesses, judged by the known draws before each."""
        if quantity.reach is None:
            return np.zeros(len(self.rows) + 1)
        low, high, guess = (values[self.rows] for values in quantity[:3])
        centred = (guess - quantity.guess.mean()) * (low == high) * self._is_here
        prior = _BELIEF * quantity.guess.var() + 1e-300
        agreed = prior + np.r_[0, np.cumsum(centred * (low - quantity.guess.mean()))]
        return np.clip(agreed / (prior + np.r_[0, np.cumsum(centred**2)]), 0, 1)

    def estimate(self, quantity: Quantity, rows: Mask) -> float:
        """The sum over these rows: that of the guesses, corrected by the known draws."""
        known = quantity.low == quantity.high
        likely = np.where(known, quantity.low, quantity.guess)
        used = known[self.rows] & self._is_here
        if not used.any():
            return float(likely.sum(where=rows))
        left, guessed, whole = (
            self.sums(values, True) for values in (np.ones(len(rows)), quantity.guess, likely)
        )
        slope = self._slopes(quantity)[-1]
        each = left * (likely - slope * quantity.guess)[self.rows] + slope * guessed - whole
        return float(likely.sum(where=rows) + each[used].mean())

    def game(self, quantity: Quantity, rows: Mask) -> "Game":
        """The bets against a large sum over these rows."""
        slopes, means = self._slopes(quantity)[:-1], self.sums(quantity.guess) / self.sizes
        reach = quantity.reach or 0
        tops = (1 - slopes) * quantity.most + slopes * (reach + means)
        draws = quantity.high[self.rows] - slopes * (quantity.guess[self.rows] - means)
        draws = np.where(self._is_here, draws, tops)
        others = self.sums(np.where(rows, quantity.high, quantity.low))
        others += self._n_gone * ((1 - slopes) * quantity.least - slopes * reach)
        others -= quantity.high.sum(where=rows)

        count = np.arange(len(draws))
        before = (draws.cumsum() - draws + means) / (count + 1)
        squares = np.square(draws - before)
        surprise = (quantity.reach or quantity.most - quantity.least) ** 2 / 4
        spent = _BELIEF * quantity.variance + surprise + squares.cumsum() - squares
        deviations = np.sqrt(spent / (_BELIEF + count) + 1e-300)
        return Game(draws, tops, deviations, others, self.sizes, self._joining[: len(draws)])

    def interval(self, quantity: Quantity, rows: Mask, risk: float) -> tuple[float, float]:
        """Ends that hold the sum over these rows, but for this risk in all."""
        return -self.most(quantity.negated(), rows, risk / 2), self.most(quantity, rows, risk / 2)

    def most(self, quantity: Quantity, rows: Mask, risk: float) -> float:
        """The most that the sum over these rows can be, but for this risk."""
        low, high = (float(values.sum(where=rows)) for values in quantity[:2])
        game = self.game(quantity, rows)
        if low == high or not game.rules_out(high, risk):
            return high
        for _ in range(20 + int(np.log2(len(rows))) // 2):
            middle = (low + high) / 2
            low, high = (low, middle) if game.rules_out(middle, risk) else (middle, high)
        return high


class Game(NamedTuple):
    """Each array has an entry for each draw."""

    draws: Floats
    tops: Floats  # the most that it could have been
    deviations: Floats  # as foreseen from the draws before it
    others: Floats  # the sum over the rows that it was made from, less the sum in question
    sizes: Floats
    joining: Floats  # the share of the wealth that joins the game at it

    def rules_out(self, total: float, risk: float) -> bool:
        """Whether the sum is shown to be less than this."""
        means = (total + self.others) / self.sizes
        room = np.maximum(self.tops - means, 1e-9 * self.deviations)
        stakes = np.minimum(_STAKES / self.deviations, _LIMITS / room)
        gains = np.log1p(stakes * (means - self.draws))
        grown = gains.cumsum(axis=1)
        with np.errstate(divide="ignore"):
            joined = np.logaddexp.accumulate(np.log(self.joining) - (grown - gains), axis=1)
        wealth = np.einsum("k,kn->n", _SHARES, np.exp(np.minimum(grown + joined, 100)))
        return bool(wealth.max(initial=0) * risk >= 1)
