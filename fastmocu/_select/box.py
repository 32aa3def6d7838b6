"""The best points of a box: a quasi-random sweep, and then a search around its leaders."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._types import Floats, Ints

_SPREAD = 512  # points in the first sweep, or eight for each pick if that is more
_LEADERS = 8
_NEIGHBOURS = 16  # of a leader, in each round
_ROUNDS = 4


def checked_bounds(bounds: Any, n_inputs: int) -> Floats:
    """[D, 2]. With one input, a bare pair will do."""
    given = _checks.real_array(bounds, "bounds")
    given = given[None] if given.shape == (2,) and n_inputs == 1 else given
    box = _checks.finite(given, "bounds", (n_inputs, 2), "a pair (low, high) for each input")
    _checks.refuse(box[:, 0] > box[:, 1], box[:, 0], "bounds", "a low end is above its high end")
    return box


def best_points(
    box: Floats,
    size: int,
    score: Callable[[Floats], Floats],
    pick: Callable[[Floats, int], Ints],
    rng: np.random.Generator,
) -> Floats:
    """[size, D]. `pick(points, size)` chooses a batch of points, and `score` rates each alone."""
    from scipy.stats import qmc

    def placed(unit: Floats) -> Floats:
        return np.clip(box[:, 0] * (1 - unit) + box[:, 1] * unit, box[:, 0], box[:, 1])

    power = int(np.ceil(np.log2(max(_SPREAD, 8 * size))))
    unit = qmc.Sobol(len(box), seed=int(rng.integers(2**63))).random_base2(power)
    scores = score(placed(unit))
    leaders = np.argsort(-scores, kind="stable")[:_LEADERS]
    if size > 1:  # the picks of a batch lie apart, and each is improved where it is
        leaders = np.union1d(leaders, pick(placed(unit), size))
    radius = 0.5 * len(unit) ** (-1 / max(int(np.count_nonzero(np.ptp(box, axis=1))), 1))
    for _ in range(_ROUNDS):
        steps = rng.normal(0, radius, (len(leaders), _NEIGHBOURS, len(box)))
        near = np.clip(unit[leaders, None] + steps, 0, 1).reshape(-1, len(box))
        found = score(placed(near))
        best = found.reshape(-1, _NEIGHBOURS).argmax(axis=1) + _NEIGHBOURS * np.arange(len(leaders))
        leaders = np.where(found[best] > scores[leaders], len(unit) + best, leaders)
        unit, scores, radius = np.r_[unit, near], np.r_[scores, found], radius / 2
    if size == 1:  # the best few are scored again, for the usual ties and warnings
        unit = unit[leaders]
    points = np.unique(placed(unit), axis=0)
    return np.resize(points[pick(points, min(size, len(points)))], (size, len(box)))
