"""The one pass over the candidates that the baselines need, shared by their scores and MOCU."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._data.loss import Loss
from fastmocu._data.pool import Pool, rows_per_task
from fastmocu._kernels import survey as kernels
from fastmocu._kernels.scratch import scratch
from fastmocu._kernels.simd.compile import threads_for
from fastmocu._kernels.simd.short_tile import UNIT
from fastmocu._kernels.simd.vector import LANES, padded
from fastmocu._progress import SILENT, Progress
from fastmocu._scorers.sampled.passes import Passes
from fastmocu._scorers.sampled.target_cache import TargetCache
from fastmocu._types import Floats

OfPrediction = Callable[[Floats], Floats]

_VIEWED_CHUNKS = 8  # at a time, where reading them copies nothing


class Survey:
    """One posterior's `function` of each candidate's mean probabilities, and its MOCU."""

    def __init__(self, passes: Passes, function: OfPrediction | None) -> None:
        self.passes, self._function = passes, function
        self._found: Floats | None = None
        self._shared = passes.targets is passes.candidates

    def values(self, progress: Progress) -> Floats:
        """[N], not to be written to."""
        return self._over_candidates(progress)[0]

    def mocu(self) -> float:
        passes = self.passes
        if self._shared:
            total = (passes.share * self._over_candidates(SILENT)[1]).sum()
        else:
            total = sum(passes.over_targets(_regret))
        return float(total) * passes.loss.scale

    def _over_candidates(self, progress: Progress) -> Floats:
        if self._found is None:
            passes = self.passes
            loss = passes.loss if self._shared else Loss.default(passes.candidates.n_classes)
            progress.start("scoring", len(passes.candidates))
            job = partial(_survey, self._function, passes.weights, loss)
            self._found = passes.over_candidates(job, None, progress)
        return self._found


def _regret(targets: TargetCache) -> float:
    regret = _survey(None, targets.weights, targets.loss, targets.pool, SILENT)[1]
    return float((targets.share * regret).sum())


def _survey(
    function: OfPrediction | None, weights: Floats, loss: Loss, pool: Pool, progress: Progress
) -> Floats:
    """[2, n]: the function's values, and K."""
    out, w = np.zeros((2, len(pool))), padded(weights)
    for rows, probs in pool.chunks(_VIEWED_CHUNKS if pool.is_viewed else 1):
        n, stored, size = probs.shape
        plain = stored > 1 and loss.zero_one  # then there may be too many classes for a matrix
        utility = np.empty((0, 0)) if plain else loss.utility
        threads, sums = threads_for(0.4 * probs.size), np.zeros((n, 2, pool.n_classes))
        sizes = (len(w), len(utility) * size) if stored > 1 else ()
        work = scratch(threads, kernels.SurveyParts(LANES, *sizes))
        step = max(rows_per_task(probs), min(4, n // 4))
        kernels.survey(threads, n, step, probs, w, utility, *work, sums)
        out[1, rows] = sums[:, 1].min(axis=1)
        if function is not None:
            out[0, rows] = function(sums[:, 0])
        progress.advance(n)
    return out


class EntropyTable:
    """The entropy of each candidate's label under each sample, to within `error`."""

    def __init__(self, pool: Pool, progress: Progress) -> None:
        self._scale = UNIT / math.log(pool.n_classes)
        self.error = 0.501 / self._scale
        self._table: NDArray[Any] = np.empty(self.shape(pool), np.int16)
        progress.start("tabulating entropies", len(pool))
        for rows, probs in pool.chunks():
            threads = threads_for(2 * probs.size)
            arguments = probs, self._scale, *scratch(threads, kernels.SurveyParts(LANES))
            kernels.entropies(
                threads, len(probs), rows_per_task(probs), *arguments, self._table[rows]
            )
            progress.advance(len(probs))

    @staticmethod
    def shape(pool: Pool) -> tuple[int, int]:
        return len(pool), pool.n_samples + -pool.n_samples % LANES

    def mean(self, weights: Floats) -> Floats:
        """[N]: the entropy that is left once the sample is known."""
        table, out = self._table, np.zeros(len(self._table))
        step = max(4, 65_536 // table.shape[1])
        kernels.weigh(threads_for(0.1 * table.size), len(out), step, table, padded(weights), out)
        return out / self._scale
