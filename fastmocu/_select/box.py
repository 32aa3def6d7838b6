"""The best points of a box: a quasi-random sweep, and then a search around its leaders."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.matrices import column_names, in_pool_order, snapped
from fastmocu._limits import BYTES_PER_ROW, check_memory
from fastmocu._types import Floats, Ints, Mask

_SPREAD = 512  # points in the first sweep, or eight for each pick if that is more
_LEADERS = 8
_NEIGHBOURS = 16  # of a leader, in each round
_ROUNDS = 4
_MOST_TRIED = 1 << 18  # points, in search of allowed ones
_FEWEST_ALLOWED = 16
_CLEARANCE = 0.05  # of the box's diagonal: how far a proposal stays from a skipped point


def checked_bounds(bounds: Any, n_inputs: int) -> Floats:
    """[D, 2]. With one input, a bare pair will do."""
    given = _checks.real_array(bounds, "bounds")
    given = given[None] if given.shape == (2,) and n_inputs == 1 else given
    box = _checks.finite(given, "bounds", (n_inputs, 2), "a pair (low, high) for each input")
    _checks.refuse(box[:, 0] > box[:, 1], box[:, 0], "bounds", "a low end is above its high end")
    return box


def checked_points(
    pending: Any, n_inputs: int, columns: list[str], name: str = "pending"
) -> Floats:
    """[n, D]. One flat point will do, and so will a list of what `propose` returned."""
    if isinstance(pending, list | tuple) and any(
        np.iterable(part) and not isinstance(part, str) for part in pending
    ):
        parts = (
            checked_points(p, n_inputs, columns, f"{name}[{i}]") for i, p in enumerate(pending)
        )
        return np.concatenate(list(parts))
    given, names = (
        _checks.real_array([] if pending is None else pending, name),
        column_names(pending),
    )
    if given.size == 0:
        return np.empty((0, n_inputs))
    if hasattr(pending, "iloc") and given.ndim == 1 and n_inputs > 1:  # one row of a frame
        names = list(map(str, pending.index))
    if given.shape[-1:] == (n_inputs,) or (n_inputs == 1 and given.ndim < 2):
        given = given.reshape(-1, n_inputs)
    shape = (len(np.atleast_2d(given)), n_inputs)
    points = _checks.finite(given, name, shape, "a row of inputs for each point")
    return in_pool_order(points, names, name, columns)


class Search(NamedTuple):
    """A search in a box. It works in unit coordinates, which run from 0 to 1 along each side."""

    box: Floats  # [D, 2]
    score: Callable[[Floats], Floats]  # rates each point alone
    pick: Callable[[Floats, int], Ints]  # chooses so many points, to follow the pending ones
    pending: Floats  # [n, D]
    skipped: Floats  # [n, D]
    levels: dict[int, Floats]  # the only values that some inputs take
    allowed: Any = None  # the user's function, which says where trials can be made
    known: Floats | None = None  # [n, D]: the pool's points, which may show where that is

    def best_points(self, size: int, rng: np.random.Generator) -> Floats:
        """[size, D]"""
        width, alone = len(self.box), size == 1 and not len(self.pending)
        needed = 100 * size * (32 * width + BYTES_PER_ROW)  # it scores about 100 points for each
        check_memory(needed, f"Proposing {size:,} points", "Lower batch_size.")
        unit, tried = self._sweep(max(_SPREAD, 8 * size), max(_FEWEST_ALLOWED, size), rng)
        radius = 0.5 * tried ** (-1 / self._n_free)
        # However many points were skipped, they close at most half of the box.
        clearance = min(_CLEARANCE * np.sqrt(self._n_free), np.median(self._from_skipped(unit)))
        unit = unit[self._from_skipped(unit) >= clearance]
        scores = self.score(self._placed(unit))
        leaders = np.argsort(-scores, kind="stable")[:_LEADERS]
        if not alone:  # the picks of a batch lie apart, and each is improved where it is
            leaders = np.union1d(leaders, self.pick(self._placed(unit), size))
        for _ in range(_ROUNDS):
            steps = rng.normal(0, radius, (len(leaders), _NEIGHBOURS, width))
            near = np.clip(unit[leaders, None] + steps, 0, 1).reshape(-1, width)
            open_ = self._is_allowed(near) & (self._from_skipped(near) >= clearance)
            near = np.where(open_[:, None], near, unit[leaders.repeat(_NEIGHBOURS)])
            found = self.score(self._placed(near))
            best = found.reshape(-1, _NEIGHBOURS).argmax(axis=1)
            best += _NEIGHBOURS * np.arange(len(leaders))
            leaders = np.where(found[best] > scores[leaders], len(unit) + best, leaders)
            unit, scores, radius = np.r_[unit, near], np.r_[scores, found], radius / 2
        if alone:  # the best few are scored again, for the usual ties and warnings
            unit = unit[leaders]
        points = np.unique(self._placed(unit), axis=0)
        if (new := _distances(points, self.pending) > 0).any():
            points = points[new]
        return np.resize(points[self.pick(points, min(size, len(points)))], (size, width))

    @property
    def _n_free(self) -> int:
        return max(int(np.count_nonzero(np.ptp(self.box, axis=1))), 1)

    def _sweep(self, count: int, fewest: int, rng: np.random.Generator) -> tuple[Floats, int]:
        """About `count` allowed points, and the number of points that were tried to find them."""
        from scipy.stats import qmc

        sequence = qmc.Sobol(len(self.box), seed=int(rng.integers(2**63)))
        unit, most = (
            np.empty((0, len(self.box))),
            max(_MOST_TRIED // -(-len(self.box) // 16), count),
        )
        while len(unit) < count and (tried := sequence.num_generated) < most:
            new = sequence.random_base2(int(np.ceil(np.log2(tried or count))))
            unit = np.r_[unit, new[self._is_allowed(new)]]
        if len(unit) < count and self.known is not None:
            own = (self.known - self.box[:, 0]) / np.maximum(np.ptp(self.box, axis=1), 1e-300)
            own = np.clip(own, 0, 1)
            if len(own := own[self._is_allowed(own)]) > 1:
                first, second = own[rng.integers(len(own), size=(2, count))]
                blends = first + rng.random((count, 1)) * (second - first)
                unit = np.unique(np.r_[unit, own, blends[self._is_allowed(blends)]], axis=0)
        if len(unit) < fewest:
            raise ValueError(
                f"allowed is true at {len(unit)} of {sequence.num_generated:,} points spread over "
                "the bounds, so its region is empty or too small to search. Narrow the bounds to "
                "it, or give the model a pool inside it. For a mixture, leave one share out"
            )
        return unit, sequence.num_generated

    def _placed(self, unit: Floats) -> Floats:
        low, high = self.box.T
        inside = {i: own[(low[i] <= own) & (own <= high[i])] for i, own in self.levels.items()}
        points = np.clip(low * (1 - unit) + high * unit, low, high)
        return snapped(points, {i: own for i, own in inside.items() if len(own)})

    def _is_allowed(self, unit: Floats) -> Mask:
        if self.allowed is None:
            return np.ones(len(unit), bool)
        if not callable(self.allowed):
            raise TypeError(f"allowed must be a function, not {type(self.allowed).__name__}")
        found = _checks.array(self.allowed(self._placed(unit)), "the result of allowed")
        if found.dtype != bool or found.shape not in ((len(unit),), (len(unit), 1)):
            raise ValueError(
                f"allowed must return one boolean for each of the {len(unit)} points that it gets, "
                f"but returned {found.dtype} of shape {found.shape}"
            )
        return found.ravel()

    def _from_skipped(self, unit: Floats) -> Floats:
        sides = np.ptp(self.box, axis=1)
        sides[sides == 0] = 1
        return _distances(self._placed(unit) / sides, self.skipped / sides)


def _distances(points: Floats, others: Floats) -> Floats:
    """[n]: from each point to the nearest of the others, or infinity if there are none."""
    from scipy.spatial import KDTree

    return KDTree(others).query(points)[0] if len(others) else np.full(len(points), np.inf)
