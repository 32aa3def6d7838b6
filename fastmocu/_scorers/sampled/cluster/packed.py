"""One part's packed targets, which stay on a worker and may serve several tasks at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._data.pool import Pool
from fastmocu._scorers.sampled.rules import Rule
from fastmocu._scorers.sampled.target_cache import TargetCache
from fastmocu._types import Floats


class PackedTargets:
    """A `TargetCache` of up to `budget` bytes, without its pool, which Dask may move or drop.

    It only saves time: it is pickled empty, and a task gets the same result from an empty one.
    """

    def __init__(self, share: Floats, rule: Rule, loss: Loss, budget: int) -> None:
        self._share, self._rule, self._loss, self._budget = share, rule, loss, budget
        self._lock = threading.Lock()
        self._cache: TargetCache | None = None
        self._readers = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedTargets, (self._share, self._rule, self._loss, self._budget)

    @contextmanager
    def reading(self, pool: Pool, weights: Floats) -> Iterator[TargetCache]:
        """A cache for one task, which shares the blocks that are packed and writes to none."""
        if not self._budget:
            yield self._empty(pool, weights)
            return
        with self._lock:
            cache, self._cache = self._cache, None  # and stays so, if packing fails
            stale = cache is not None and not np.array_equal(cache.weights, weights)
            if cache is None or (stale and self._readers):
                cache = self._empty(pool, weights)
            else:
                cache = cache.over(pool)
                if stale:
                    cache.reweight(weights)
            cache.regret()  # visits each block that is out of date
            self._cache = cache.over(_without_rows(pool))
            self._readers += 1
        try:
            yield cache
        finally:
            with self._lock:
                self._readers -= 1

    def _empty(self, pool: Pool, weights: Floats) -> TargetCache:
        return TargetCache(pool, self._share, weights, self._rule, self._loss, self._budget)


def _without_rows(pool: Pool) -> Pool:
    return Pool(np.zeros((1, 1)), pool.name, trusted=True)
