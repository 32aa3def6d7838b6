"""Candidates that are both good and unlike one another.

In a large pool the highest scores all belong to neighbours of the best candidate, and are worth
little once it is picked. A greedy batch needs a varied set twice: as the shortlist on which it
spends its look-ahead, and to fill the places that are left when the look-ahead ends.
"""

import numpy as np

from fastmocu._select import ties
from fastmocu._select.scorer import Sketch
from fastmocu._types import Floats, Ints

_LONGLIST = 4  # candidates that are read for each one that is wanted
_SHORTEST = 2048  # longlist from which a batch is filled
_LEAST_APPEAL = 0.05  # of the best merit: a candidate worth nothing alone may gain after others


def discount_copies(scores: Floats, merit: Floats, rng: np.random.Generator) -> Floats:
    """`merit`, divided by k for the k-th best of the candidates that share one score.

    Equal rows have equal scores, so a million copies of a row weigh about as much as fourteen.
    """
    positive = np.flatnonzero(merit > 0)
    ordered = np.sort(scores[positive])
    if not (ordered[1:] == ordered[:-1]).any():
        return merit
    positive = rng.permutation(positive)
    order = positive[np.lexsort((-merit[positive], scores[positive]))]
    discounted = merit.copy()
    discounted[order] /= 1 + np.arange(len(order)) - ordered.searchsorted(ordered)
    return discounted


class Shortlist:
    """Up to `size` open candidates, each standing in for a group of similar ones."""

    def __init__(self, sketch: Sketch, merit: Floats, size: int, rng: np.random.Generator) -> None:
        longlist = _longlist(merit, _LONGLIST * size, rng)
        if len(longlist) <= size:
            heads = self._groups = np.arange(len(longlist))
        else:
            points = sketch(longlist, rng)
            values = merit[longlist]
            appeal = np.maximum(values, _LEAST_APPEAL * abs(values.max()) or 1.0)
            heads, self._groups = _traverse(points, appeal, size, np.array([values.argmax()]))
        self._longlist, self._waiting = longlist, merit[longlist]
        self._waiting[heads] = -np.inf
        self._heads = np.sort(heads)

    @property
    def rows(self) -> Ints:
        """Their positions in the pool."""
        return self._longlist[self._heads]

    def remove(self, place: int) -> bool:
        """Take out rows[place], and say whether the best of its group has taken that place.

        A second label in the same group may still be the best pick.
        """
        group = self._groups == self._groups[self._heads[place]]
        waiting = np.where(group, self._waiting, -np.inf)
        heir = int(waiting.argmax())
        if waiting[heir] == -np.inf:
            self._heads = np.delete(self._heads, place)
            return False
        self._heads[place], self._waiting[heir] = heir, -np.inf
        return True


def far_apart(
    sketch: Sketch, merit: Floats, chosen: Ints, size: int, rng: np.random.Generator
) -> Ints:
    """`chosen`, extended to at most `size` by candidates of merit that are far from all before."""
    rows = np.union1d(chosen, _longlist(merit, max(_LONGLIST * size, _SHORTEST), rng))
    points = sketch(rows, rng)
    return rows[_traverse(points, np.maximum(merit[rows], 0), size, rows.searchsorted(chosen))[0]]


def _longlist(merit: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Increasing positions: half are the best, and half are drawn in proportion to merit."""
    open_ = np.flatnonzero(merit > -np.inf)
    if len(open_) <= size:
        return open_
    best = ties.top(merit, size // 2, rng)
    rest = merit.copy()
    rest[best] = -np.inf
    return np.sort(np.r_[best, ties.power(rest, size - len(best), rng)])


def _traverse(points: Floats, appeal: Floats, size: int, start: Ints) -> tuple[Ints, Ints]:
    """Up to `size` heads, beginning with `start`, and the number of each point's nearest head.

    Each further head is the point with the largest appeal times distance from the heads so far.
    """
    points = (points / (np.abs(points).max() or 1)).astype(np.float32)
    weight, offsets = np.square(appeal / (appeal.max() or 1)), np.empty_like(points)
    distance, groups = np.full(len(appeal), np.inf, np.float32), np.zeros(len(appeal), np.int64)
    heads = start.tolist()
    for group in range(size):
        if group == len(heads):
            priority = weight * distance
            if not priority[head := int(priority.argmax())]:
                break
            heads.append(head)
        np.subtract(points, points[:, heads[group], None], out=offsets)
        squared = np.einsum("dn,dn->n", offsets, offsets)
        groups[squared < distance] = group
        np.minimum(distance, squared, out=distance)
    return np.array(heads), groups
