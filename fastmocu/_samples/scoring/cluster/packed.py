"""Keeps a part of the targets prepared for the sweep on a worker, for several tasks to share."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from fastmocu._loss import Loss
from fastmocu._samples.pool import Pool
from fastmocu._samples.scoring.rules import SweepRule
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._types import Floats


class PackingBudget(NamedTuple):
    """How many bytes of prepared targets one part, and one worker process, may keep."""

    part: int
    process: int  # for all the parts of one `owner` that Dask brings to one process
    owner: str


_granted: "weakref.WeakKeyDictionary[PackedTargets, PackingBudget]" = weakref.WeakKeyDictionary()
_granting = threading.Lock()
_NO_POOL = Pool(np.zeros((1, 1)), "targets", trusted=True)


class PackedTargets:
    """Keeps a `TargetCache` on a worker without its pool, which Dask may move or drop.

    The cache only saves time, so it is left out when this is pickled.
    """

    def __init__(self, share: Floats, rule: SweepRule, loss: Loss, budget: PackingBudget) -> None:
        self._share, self._rule, self._loss, self._budget = share, rule, loss, budget
        self._lock = threading.Lock()
        self._cache: TargetCache | None = None
        self._readers = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedTargets, (self._share, self._rule, self._loss, self._budget)

    @contextmanager
    def reading(self, pool: Pool, weights: Floats) -> Iterator[TargetCache]:
        """Lend one task a cache that is up to date with `weights`, for reading only."""
        if not self._budget.part:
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
            self._cache = cache.over(_NO_POOL)
            self._readers += 1
        try:
            yield cache
        finally:
            with self._lock:
                self._readers -= 1

    def _empty(self, pool: Pool, weights: Floats) -> TargetCache:
        budget = self._budget
        with _granting:
            _granted.pop(self, None)
            used = sum(other.part for other in _granted.values() if other.owner == budget.owner)
            _granted[self] = granted = budget._replace(part=min(budget.part, budget.process - used))
        return TargetCache(pool, self._share, weights, self._rule, self._loss, granted.part)
