"""A test that a mean is below a given value, by betting (Waudby-Smith and Ramdas, 2024).

Each draw z, which is at most `top`, multiplies a gambler's wealth by 1 + L x, for
x = (u - z) / (top - u) >= -1. If the true mean is at least u the game is at best fair, so by
Ville's inequality the wealth ever reaches 1 / risk with at most that chance. The stake L is the
best of a fixed grid, and each gets its share of the risk. docs/method.md has the proof.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._types import Floats, Ints, Mask

_LOG_ODDS = np.linspace(-7.0, 3.85, 32)  # of the stakes
_STAKES = 1 / (1 + np.exp(-_LOG_ODDS))
# The highest stake is the best for most candidates, so it has half of the risk.
_SHARES = np.r_[np.full(len(_STAKES) - 1, 0.5 / (len(_STAKES) - 1)), 0.5]
_LEAST_LOSS = 0.05  # with less, the penalty would lose digits and hardly fall
_AT_A_TIME = 1 << 14  # candidates, to keep the temporary arrays small


class Tally(NamedTuple):
    """Each candidate's draws so far. They may be upper bounds on the true ones."""

    drawn: int
    total: Floats
    squares: Floats
    top: Floats
    largest: Floats  # no draw so far was above it

    def of(self, some: Mask | slice) -> "Tally":
        return Tally(self.drawn, *(values[some] for values in self[1:]))

    def plus(self, other: "Tally") -> "Tally":
        sums = self.total + other.total, self.squares + other.squares
        largest = np.maximum(self.largest, other.largest)
        return Tally(self.drawn + other.drawn, *sums, self.top, largest)

    def leads(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean of x, that of its square, and a bound on -x so far."""
        mean, room = self.total / self.drawn, np.maximum(self.top - u, 1e-9)
        variance = np.maximum(self.squares / self.drawn - mean**2, 0)
        lead, loss = (u - mean) / room, np.clip((self.largest - u) / room, _LEAST_LOSS, 1)
        return lead, lead**2 + variance / room**2, loss


def _pace(lead: Floats, square: Floats, loss: Floats, risk: float) -> Floats:
    """Return the least share of the log-wealth that the test needs which an average draw earns.

    It is the better of two stakes: the one that about maximises the logarithm, and the highest.
    """
    odds = np.log(np.maximum(lead, 1e-300) / np.maximum(square - (1 - loss) * lead, 1e-300))
    place = np.nan_to_num((odds - _LOG_ODDS[0]) / (_LOG_ODDS[1] - _LOG_ODDS[0]))
    goals = np.maximum(-np.log(_SHARES * risk), 0.5)  # positive, however large the risk

    def at(stake: Ints | int) -> Floats:
        worst = _STAKES[stake] * loss
        penalty = (-worst - np.log1p(-worst)) / loss**2
        return (_STAKES[stake] * lead - penalty * square) / goals[stake]

    return np.maximum(at(np.rint(np.clip(place, 0, len(_STAKES) - 1)).astype(np.int64)), at(-1))


def is_below(tally: Tally, u: Floats, risk: float) -> Mask:
    """Whether each mean is shown to be under its u. This may be asked after any draw."""
    below = u > tally.top
    for start in range(0, len(u), _AT_A_TIME):
        some = slice(start, start + _AT_A_TIME)
        with np.errstate(all="ignore"):
            below[some] |= tally.drawn * _pace(*tally.of(some).leads(u[some]), risk) >= 1
    return below


def draws_needed(tally: Tally, u: Floats, risk: float) -> Floats:
    """A cautious guess at the count at which `is_below` will hold."""
    with np.errstate(all="ignore"):
        lead, square, loss = tally.leads(u)
        pace = _pace(lead - 0.5 * np.sqrt((square - lead**2) / tally.drawn), square, loss, risk)
        return np.where(u > tally.top, 0, np.where(pace > 0, 1 / pace, np.inf))
