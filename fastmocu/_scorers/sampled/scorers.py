"""The scorers of weighted samples: by looking ahead at the targets, or at each candidate alone."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastmocu._data.pool import Pool
from fastmocu._kernels.sweep import Candidates
from fastmocu._progress import Progress
from fastmocu._scorers.sampled import gram, low_rank, paths
from fastmocu._scorers.sampled.centring import bald, centre
from fastmocu._scorers.sampled.exact import ceilings, exact_scores, pairwise_sums
from fastmocu._scorers.sampled.passes import Passes
from fastmocu._select.request import Request
from fastmocu._select.scorer import Conditioning, Scorer, Stage, TargetSample, TargetSums
from fastmocu._types import Floats, Ints


class _OnPasses(Scorer):
    def __init__(self, passes: Passes) -> None:
        self.passes = passes

    @property
    def n_candidates(self) -> int:
        return len(self.passes.candidates)

    def _each_alone(
        self, job: Callable[[Candidates, Floats], Floats], rows: Ints | None, progress: Progress
    ) -> Floats:
        progress.start("scoring", self.n_candidates if rows is None else len(rows))
        by_chunk = partial(_by_chunk, job, self.passes.weights)
        return self.passes.over_candidates(by_chunk, rows, progress)


def _by_chunk(
    job: Callable[[Candidates, Floats], Floats], weights: Floats, pool: Pool, progress: Progress
) -> Floats:
    out = np.empty(len(pool))
    for rows, probs in pool.chunks():
        out[rows] = job(centre(probs, weights), weights)
        progress.advance(len(probs))
    return out


class LookAheadScorer(_OnPasses, TargetSums):
    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        return exact_scores(self.passes, rows, progress)

    def target_sums(self) -> TargetSums:
        return self

    def pruning_stages(self, request: Request) -> list[Stage]:
        if self.cost > request.tuning.worth_pruning and low_rank.may_pay(self.passes):
            return [partial(low_rank.prune_by_bounds, self.passes)]
        return []

    def conditioning(self, request: Request) -> Conditioning:
        effort = paths.affordable_effort(self.passes, request)
        return paths.conditioning(self.passes, LookAheadScorer, effort)

    @property
    def share(self) -> Floats:
        return self.passes.share

    @property
    def cost(self) -> float:
        passes, size = self.passes, len(self.passes.weights)
        if passes.rule.settings.smooth and not passes.rule.flip_bounds and size <= gram.MAX_SAMPLES:
            return 0.0  # the quadratic term is all there is, and it goes through G
        pool = passes.candidates
        return len(pool) * len(passes.share) * size * (pool.n_classes - 1)

    @property
    def floor(self) -> float:
        return self.passes.rule.floor

    def ceilings(self, tight: bool = True) -> Floats:
        parts = self.passes.over_targets(partial(ceilings, tight))
        return np.concatenate(parts) * self.passes.loss.scale

    def estimates(self, rows: Ints | None, sample: TargetSample, progress: Progress) -> Floats:
        return exact_scores(self.passes.with_targets(*sample), rows, progress)

    def moments(self, rows: Ints, sample: TargetSample, progress: Progress) -> Floats:
        scaled = self.passes.with_targets(sample.rows, sample.share * self.passes.loss.scale)
        return scaled.over_pairs(pairwise_sums, rows, progress)[:2]


class BaldScorer(_OnPasses):
    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        return self._each_alone(bald, rows, progress)

    def conditioning(self, request: Request) -> Conditioning:
        effort = paths.useful_effort(self.passes, request)._replace(targets=0)
        return paths.conditioning(self.passes, BaldScorer, effort)


class PredictionScorer(_OnPasses):
    """Scores by a function of each candidate's outcome probabilities."""

    def __init__(self, function: Callable[[Floats], Floats], passes: Passes) -> None:
        super().__init__(passes)
        self._job = partial(_of_mass, function)

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        return self._each_alone(self._job, rows, progress)


def _of_mass(function: Callable[[Floats], Floats], chunk: Candidates, weights: Floats) -> Floats:
    return function(chunk.mass)
