"""The few candidates on which a greedy batch spends its look-ahead.

The highest scores alone make a poor shortlist: in a large pool they are all neighbours of the best
candidate, and worth little once it is picked. So the list is chosen to be both good and varied.
"""

import numpy as np

from fastmocu._sweep import picks
from fastmocu._sweep.pool import Pool, all_classes
from fastmocu._types import Floats, Ints

LONGLIST = 4  # candidates that are read for each place on the shortlist
_SKETCH = 24  # dimensions in which candidates are compared
_FAVOUR = 2  # the power of merit that is traded against squared distance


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
    """Up to `size` open candidates, each standing in for a group of similar ones.

    `rows` are their positions in the pool and `probs` their probabilities, as a pool serves them.
    """

    def __init__(
        self, pool: Pool, weights: Floats, merit: Floats, size: int, rng: np.random.Generator
    ) -> None:
        self._pool = pool
        longlist = _longlist(merit, LONGLIST * size, rng)
        if len(longlist) <= size:
            heads = self._groups = np.arange(len(longlist))
        else:
            points = _sketch(pool.subset(longlist), weights, rng)
            heads, self._groups = _spread(points, merit[longlist], size)
        self._longlist, self._waiting = longlist, merit[longlist]
        self._waiting[heads] = -np.inf
        self._heads = np.sort(heads)
        self.probs = read_rows(pool, self.rows)

    @property
    def rows(self) -> Ints:
        return self._longlist[self._heads]

    def remove(self, place: int) -> None:
        """Hand this place to the best of its group, as a second label there may still be best."""
        group = self._groups == self._groups[self._heads[place]]
        waiting = np.where(group, self._waiting, -np.inf)
        heir = int(waiting.argmax())
        if waiting[heir] == -np.inf:
            self._heads = np.delete(self._heads, place)
            self.probs = np.delete(self.probs, place, axis=0)
        else:
            self._heads[place], self._waiting[heir] = heir, -np.inf
            self.probs[place] = read_rows(self._pool, self._longlist[[heir]])[0]


def read_rows(pool: Pool, rows: Ints) -> Floats:
    return np.concatenate([probs for _, probs in pool.subset(rows).chunks()])


def _longlist(merit: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Increasing positions: half are the best, and half are drawn in proportion to merit."""
    open_ = np.flatnonzero(merit > -np.inf)
    if len(open_) <= size:
        return open_
    best = picks.top(merit, size // 2, rng)
    rest = merit.copy()
    rest[best] = -np.inf
    return np.sort(np.r_[best, picks.power(rest, size - len(best), rng)])


def _sketch(pool: Pool, weights: Floats, rng: np.random.Generator) -> Floats:
    """[_SKETCH, n]: points that are close when the same samples explain the same outcomes.

    They are random projections of sqrt(w l), less its mean over the samples.
    """
    root = np.sqrt(weights)
    directions = rng.normal(size=(_SKETCH, pool.n_classes, len(weights)))
    directions -= (directions @ root)[..., None] * root
    directions = (directions * root).reshape(_SKETCH, -1)
    parts = (np.sqrt(all_classes(probs)).reshape(len(probs), -1).T for _, probs in pool.chunks())
    return np.concatenate([directions @ part for part in parts], axis=1)


def _spread(points: Floats, merit: Floats, size: int) -> tuple[Ints, Ints]:
    """Farthest-point traversal that favours merit: `size` heads, and each point's nearest head."""
    top = merit.max()
    appeal = np.maximum(merit / top, 0.05) ** _FAVOUR if top > 0 else np.ones(len(merit))
    distance = np.full(len(merit), np.inf)
    groups, heads = np.zeros(len(merit), np.int64), np.empty(size, np.int64)
    head = int(merit.argmax())
    for group in range(size):
        heads[group] = head
        offsets = points - points[:, head, None]
        squared = np.einsum("dn,dn->n", offsets, offsets)
        closer = squared < distance
        distance[closer], groups[closer] = squared[closer], group
        distance[head], groups[head] = -1.0, group
        head = int((appeal * distance).argmax())
    return heads, groups
