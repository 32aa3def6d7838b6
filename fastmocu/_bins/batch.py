"""Greedy batches for Dirichlet bins. An earlier pick changes the gain of its own bin alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select.request import Request
from fastmocu._types import Floats, Ints


class BinBatch:
    """Offers each bin's cheapest open candidate.

    `gain_of(slot, alpha)` gives one bin's gain under several concentrations [M, C]. Up to `limit`
    of those are enumerated for a bin.
    """

    def __init__(
        self,
        slots: Ints,
        alpha: Floats,
        gains: Floats,
        gain_of: Callable[[int, Floats], Floats],
        limit: int,
        request: Request,
        rng: np.random.Generator,
    ) -> None:
        self._slots, self._alpha, self._gains = slots, alpha, gains.copy()
        self._gain_of, self._limit, self._open, self._rng = gain_of, limit, request.open, rng
        self._laws: dict[int, CountLaw] = {}
        costs = np.ones(len(slots)) if request.costs is None else request.costs
        queue = rng.permutation(len(slots) if request.open is None else request.open.nonzero()[0])
        self._queue = queue[np.lexsort((costs[queue], slots[queue]))]  # by bin, cheapest first
        waiting = np.bincount(slots[queue], minlength=len(alpha))
        self._ends = waiting.cumsum()
        self._heads = self._ends - waiting

    def add(self, row: int) -> None:
        slot = int(self._slots[row])
        head, end = self._heads[slot], self._ends[slot]
        if self._open is None or self._open[row]:  # a pending row is not in the queue
            if self._queue[head] != row:  # the first pick is any of its bin's cheapest
                self._queue[head + (self._queue[head:end] == row).argmax()] = self._queue[head]
            self._heads[slot] += 1
        if self._heads[slot] < end:
            alpha = self._alpha[slot]
            now = self._laws.get(slot) or CountLaw(np.zeros((1, len(alpha))), np.ones(1))
            self._laws[slot] = after = now.after_label(alpha, self._limit, self._rng)
            self._gains[slot] = after.chance @ self._gain_of(slot, alpha + after.counts)

    def gains(self, progress: Progress) -> tuple[Ints, Floats]:
        progress.advance(1)
        waiting = self._heads < self._ends
        return self._queue[self._heads[waiting]], self._gains[waiting]


class CountLaw(NamedTuple):
    """The class counts that a bin's unanswered picks may come back with (Dirichlet-multinomial)."""

    counts: Floats  # [M, C]
    chance: Floats  # [M]

    def after_label(self, alpha: Floats, limit: int, rng: np.random.Generator) -> "CountLaw":
        """Return the law after one more pick. Beyond `limit` outcomes, it is a sample of them."""
        n_classes = len(alpha)
        odds = alpha + self.counts
        joint = (self.chance[:, None] * odds / odds.sum(axis=1, keepdims=True)).ravel()
        grown = (self.counts[:, None] + np.eye(n_classes)).reshape(-1, n_classes)
        counts, where = np.unique(grown, axis=0, return_inverse=True)
        chance = np.bincount(where.ravel(), joint).astype(np.float64)
        if len(chance) > limit:
            points = (rng.random() + np.arange(limit)) / limit
            drawn = np.minimum(chance.cumsum().searchsorted(points), len(chance) - 1)
            kept, copies = np.unique(drawn, return_counts=True)
            return CountLaw(counts[kept], copies / limit)
        return CountLaw(counts, chance)
