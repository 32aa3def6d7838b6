"""A test that a mean is below a given value, by betting (Waudby-Smith and Ramdas, 2024).

Each draw z, which is at most `top`, multiplies a gambler's wealth by 1 + L x, for
x = (u - z) / (top - u) >= -1. If the true mean is at least u the game is at best fair, so by
Ville's inequality the wealth ever reaches 1 / risk with at most that chance. The stake L is the
best of a fixed grid, and each gets its share of the risk. docs/method.md has the proof.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmocu._types import Floats, Mask

_LOG_ODDS = np.linspace(-7.0, 3.85, 32)  # of the stakes
_STAKES = 1 / (1 + np.exp(-_LOG_ODDS))
_PENALTIES = -_STAKES - np.log1p(-_STAKES)
_AT_A_TIME = 1 << 14  # candidates, to keep the temporary arrays small


class Tally(NamedTuple):
    """Each candidate's draws so far. Either sum may be of upper bounds on them."""

    drawn: int
    total: Floats
    squares: Floats
    top: Floats

    def of(self, some: Mask | slice) -> "Tally":
        return Tally(self.drawn, self.total[some], self.squares[some], self.top[some])

    def plus(self, other: "Tally") -> "Tally":
        sums = self.total + other.total, self.squares + other.squares
        return Tally(self.drawn + other.drawn, *sums, self.top)

    def leads(self, u: Floats) -> tuple[Floats, Floats]:
        """The mean of x, and that of its square."""
        mean, room = self.total / self.drawn, np.maximum(self.top - u, 1e-9)
        variance = np.maximum(self.squares / self.drawn - mean**2, 0)
        lead = (u - mean) / room
        return lead, lead**2 + variance / room**2


def _growth(lead: Floats, square: Floats) -> Floats:
    """A lower bound on the mean logarithm of 1 + L x, at the stake that about maximises it."""
    odds = np.log(np.maximum(lead, 1e-300) / np.maximum(square, 1e-300))
    place = np.nan_to_num((odds - _LOG_ODDS[0]) / (_LOG_ODDS[1] - _LOG_ODDS[0]))
    stake = np.rint(np.clip(place, 0, len(_STAKES) - 1)).astype(np.int64)
    return _STAKES[stake] * lead - _PENALTIES[stake] * square


def _goal(risk: float) -> float:
    return math.log(len(_STAKES) / risk)


def is_below(tally: Tally, u: Floats, risk: float) -> Mask:
    """Whether each mean is shown to be under its u. This may be asked after any draw."""
    below = u > tally.top
    for start in range(0, len(u), _AT_A_TIME):
        some = slice(start, start + _AT_A_TIME)
        with np.errstate(all="ignore"):
            below[some] |= tally.drawn * _growth(*tally.of(some).leads(u[some])) >= _goal(risk)
    return below


def draws_needed(tally: Tally, u: Floats, risk: float) -> Floats:
    """A cautious guess at the count at which `is_below` will hold."""
    with np.errstate(all="ignore"):
        lead, square = tally.leads(u)
        growth = _growth(lead - 0.5 * np.sqrt((square - lead**2) / tally.drawn), square)
        return np.where(u > tally.top, 0, np.where(growth > 0, _goal(risk) / growth, np.inf))
