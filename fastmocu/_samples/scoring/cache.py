"""Keeps the prepared targets from one posterior to the next, and leaves out negligible samples."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmocu._dask_blocks import is_dask
from fastmocu._loss import Loss
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring.passes import LocalPasses, Passes, Result
from fastmocu._samples.scoring.rules import SweepRule
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints

# Leaving out samples of total weight d moves a score, or MOCU, by less than SENSITIVITY (1 + c) d.
# EPIG sets the constant, through the d log(1 / d) of an entropy.
SENSITIVITY = 4096
TOLERANCE = 1e-12  # of the result
_HEADROOM = 1e-6  # results may fall by this factor before a sample has to come back
_WORTH_LEAVING = 0.25  # share of the samples
_NONE = np.empty(0, np.int64)


def passes_over(
    posterior: Posterior, rule: SweepRule, loss: Loss, budget: int, tuning: Tuning
) -> Passes:
    """Return the `Passes` for a posterior: on Dask if either pool is, and else in this process.

    `budget` limits the cache of targets, in bytes.
    """
    if is_dask(posterior.candidates.source) or is_dask(posterior.targets.source):
        from fastmocu._samples.scoring.cluster.passes import DaskPasses

        return DaskPasses(posterior, rule, loss, budget, tuning)
    targets = TargetCache(posterior.targets, posterior.share, posterior.weights, rule, loss, budget)
    return LocalPasses(posterior.candidates, targets, tuning)


class PassCache:
    """Keeps one criterion's `Passes` up to date as the posterior changes, within `budget` bytes.

    New weights only update the passes, and new samples replace them. Samples too light to affect
    the last result are left out of the next. That is a guess, so each result is checked, and is
    worked out again with them if they could have mattered.
    """

    def __init__(self, rule: SweepRule, loss: Loss, budget: int, tuning: Tuning) -> None:
        self._rule, self._loss, self._budget, self._tuning = rule, loss, budget, tuning
        # The weight that may be left out, for each unit of the result.
        self._allowance = TOLERANCE / (SENSITIVITY * (1 + rule.settings.smooth) * loss.scale)
        self._passes: Passes | None = None
        self._posterior: Posterior | None = None  # the one that the passes are up to date with
        self._active: Ints | None = None  # the samples in use; None for all
        self._left_out = _NONE
        self._missing = 0.0  # their weight
        self._negligible = 0.0  # a sample with no more weight than this can be left out

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_passes": None}

    def run(
        self,
        posterior: Posterior,
        task: Callable[[Passes], tuple[Result, float]],
        leave_out_more: bool = True,
    ) -> Result:
        """Run `task` on the posterior's passes, and return its result.

        The task returns (result, size), and the samples left out must be negligible beside that
        size. Without `leave_out_more`, samples may be brought back, but no more are left out.
        """
        try:
            result, size = task(self._passes_for(posterior))
            if leave_out_more or self._missing > self._allowance * size:
                self._negligible = _HEADROOM * self._allowance * size / len(posterior.weights)
            while self._missing > self._allowance * size:
                self._passes = None
                result, size = task(self._passes_for(posterior))
                self._negligible = min(self._negligible, _HEADROOM * self._allowance * size)
        except BaseException:
            self._passes = None  # an interrupt can leave them half updated
            raise
        return result

    def _passes_for(self, posterior: Posterior) -> Passes:
        before, w = self._posterior, posterior.weights
        if self._passes is not None and posterior is before:
            return self._passes
        if before is not None and posterior.candidates is not before.candidates:  # new samples
            self._passes, self._negligible = None, 0.0
        if self._passes is None or self._weight_left_out(w) > TOLERANCE or self._can_shrink(w):
            self._passes = None  # frees the old cache before the new one is built
            self._choose_samples(w)
        self._missing = self._weight_left_out(w)
        active = w if self._active is None else w[self._active]
        if self._passes is None:
            self._passes = self._build(posterior, active)
        else:
            self._passes.reweight(active)
        self._posterior = posterior
        return self._passes

    def _choose_samples(self, w: Floats) -> None:
        needed = w > self._negligible
        if np.count_nonzero(needed) <= (1 - _WORTH_LEAVING) * len(w):
            self._active, self._left_out = np.flatnonzero(needed), np.flatnonzero(~needed)
        else:
            self._active, self._left_out = None, _NONE

    def _weight_left_out(self, w: Floats) -> float:
        return 0.0 if self._active is None else float(w[self._left_out].sum())

    def _can_shrink(self, w: Floats) -> bool:
        needed = max(int(np.count_nonzero(w > self._negligible)), 2)
        return needed <= (1 - _WORTH_LEAVING) * (len(w) - len(self._left_out))

    def _build(self, posterior: Posterior, weights: Floats) -> Passes:
        candidates = targets = posterior.candidates.with_samples(self._active)
        if posterior.targets is not posterior.candidates:
            targets = posterior.targets.with_samples(self._active)
        active = Posterior(candidates, targets, posterior.share, weights)
        return passes_over(active, self._rule, self._loss, self._budget, self._tuning)
