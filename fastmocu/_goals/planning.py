"""The cheapest way to a certificate: which rows to hand over, and how often to draw the others.

Nothing here can make a certificate false. A poor plan only costs labels.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fastmocu._types import Floats, Ints

RESTS = np.inf  # the stake of a row that is left out of play
_STAKES = np.r_[0, 1 / (1 + np.exp(np.linspace(4, -2.5, 14))), RESTS]  # one of 0 is handed over
_TIMES = np.geomspace(0.05, 200, 26)  # over the time that would do if nothing were wrong
_STEP, _SUREST = 0.15, -12.0  # in log odds of a mistake: rows are planned for in groups
_CREDITS = 4  # groups by what rows have earned

# A row is wrong with the chance floor + (1 - floor) sigmoid(shift + slope logit(doubt)).
_FLOOR, _SHIFT, _SLOPE = (
    grid.ravel()[:, None]
    for grid in np.meshgrid(
        np.geomspace(1e-4, 0.3, 13), np.linspace(-2, 2, 13), np.geomspace(0.4, 2.5, 9)
    )
)
_USUAL_FLOOR = 0.1  # of the share of mistakes that is allowed
_SPREADS = (
    1.5,
    0.5,
    0.3,
)  # beforehand, of the floor's logarithm, the shift and the slope's logarithm
_RECENT = 2  # the power of its place in time by which a forecast counts, as the model changes
_LEVELS = np.arange(_SUREST, 6.0, 0.25)


class Plan(NamedTuple):
    labels: float  # that it is expected to take
    stakes: Floats  # of the open rows


def calibrated(doubts: Floats, earlier: Floats, was_wrong: Floats, allowed: float) -> Floats:
    """Turn the model's doubts into chances of a mistake, by how its `earlier` ones came out."""
    weights = (np.arange(1, len(earlier) + 1) / max(len(earlier), 1)) ** _RECENT
    levels = np.abs(_log_odds(earlier)[:, None] - _LEVELS).argmin(axis=1)
    wrong, right = (
        np.bincount(levels, weights * own, len(_LEVELS)) for own in (was_wrong, 1 - was_wrong)
    )
    curves, log_wrong, log_right = _curves()
    offsets = np.c_[np.log(_FLOOR / (_USUAL_FLOOR * allowed)), _SHIFT, np.log(_SLOPE)] / _SPREADS
    fits = log_wrong @ wrong + log_right @ right - np.square(offsets).sum(axis=1) / 2
    odds = np.exp(fits - fits.max())
    curve = np.einsum("g,gl->l", odds / odds.sum(), curves)
    return np.exp(np.interp(_log_odds(doubts), _LEVELS, np.log(curve)))


@cache
def _curves() -> tuple[Floats, Floats, Floats]:
    """[curve, level]: the chances of a mistake, their logarithms, and those of no mistake."""
    right = (1 - _FLOOR) / (1 + np.exp(_SHIFT + _SLOPE * _LEVELS))
    return 1 - right, np.log1p(-right), np.log(right)


def planned(chances: Floats, gains: Floats, stuck: Floats, allowed: int, short: float) -> Plan:
    """Find the stakes that are expected to earn what is `short`, with the fewest labels.

    `chances` and `gains` are those of the open rows, and `stuck` the gains of the skipped ones. A
    truth with more mistakes than are `allowed` gains at least (allowed + 1) g, for any level g,
    less what each unlabelled row's gain lacks of g. So for each time and level, a price in labels
    on the earnings lets every row choose its own stake.
    """
    groups, counts, chance, gain = _grouped(chances, gains)
    usual = np.unique([0.0, max(float(np.median(gains)), 0.0)])
    time = np.tile(_TIMES * 3 / (allowed + 1), len(usual))[:, None, None]  # [plan, group, stake]
    level = time + usual.repeat(len(_TIMES))[:, None, None]
    in_play = time * (_STAKES != RESTS)
    asked = -np.expm1(-time / np.maximum(_STAKES, 1e-300))
    stakes = np.where(_STAKES == RESTS, 0, _STAKES)
    if_wrong = asked * (gain + stakes + np.log1p(-stakes)) - (1 - asked) * in_play
    earnings = chance * if_wrong - (1 - asked) * np.maximum(level - gain - in_play, 0)
    level, asked = level.ravel(), np.broadcast_to(asked, earnings.shape)
    wanted = short - (allowed + 1) * level + np.maximum(level[:, None] - stuck, 0).sum(axis=1)

    def at(log_price: Floats) -> tuple[Ints, Floats, Floats]:
        best = (asked - np.exp(log_price)[:, None, None] * earnings).argmin(axis=2)[..., None]
        labels, earned = (
            np.take_along_axis(x, best, 2)[..., 0] @ counts for x in (asked, earnings)
        )
        return best[..., 0], labels, earned

    low, high = -np.log(level) - 8, -np.log(level) + 12
    for _ in range(11):
        middle = (low + high) / 2
        is_enough = at(middle)[2] >= wanted
        low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
    best, labels, earned = at(high)
    labels = np.where(earned >= wanted, labels - np.exp(low) * (earned - wanted), np.inf)
    return Plan(float(labels.min()), _STAKES[best[labels.argmin()]][groups])


def _log_odds(chances: Floats) -> Floats:
    chances = np.clip(chances, np.exp(_SUREST), 1 - 1e-3)
    return np.log(chances / (1 - chances))


def _grouped(chances: Floats, gains: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """Return each row's group, and the groups' sizes [G], chances [G, 1] and gains [G, 1]."""
    unit = max(float(gains.max()), 1e-300) / _CREDITS
    credits = np.clip(np.round(gains / unit), -1, _CREDITS) + 1
    steps = np.round((_log_odds(chances) - _SUREST) / _STEP)
    groups = np.unique(steps * (_CREDITS + 2) + credits, return_inverse=True)[1]
    counts = np.bincount(groups).astype(np.float64)
    chance, gain = ((np.bincount(groups, own) / counts)[:, None] for own in (chances, gains))
    return groups, counts, chance, gain
