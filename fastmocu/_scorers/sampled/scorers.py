"""The scorers of weighted samples: by looking ahead at the targets, or at each candidate alone."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastmocu._data.pool import Pool
from fastmocu._progress import Progress
from fastmocu._scorers.sampled import gram, paths
from fastmocu._scorers.sampled.bounds import NarrowBounds
from fastmocu._scorers.sampled.centring import bald, centre
from fastmocu._scorers.sampled.exact import exact_scores, pairwise_sums
from fastmocu._scorers.sampled.passes import Passes
from fastmocu._scorers.sampled.survey import EntropyTable, Survey
from fastmocu._scorers.sampled.target_cache import TargetCache
from fastmocu._select.contest import Contest
from fastmocu._select.race import ExactBounds
from fastmocu._select.request import Request
from fastmocu._select.scorer import Bounds, Conditioning, Scorer, Stage, TargetSample, TargetSums
from fastmocu._types import Floats, Ints


class _OnPasses(Scorer):
    def __init__(self, passes: Passes) -> None:
        self.passes = passes

    @property
    def n_candidates(self) -> int:
        return len(self.passes.candidates)


class LookAheadScorer(_OnPasses, TargetSums):
    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        return exact_scores(self.passes, rows, progress)

    def target_sums(self) -> TargetSums:
        return self

    def conditioning(self, request: Request) -> Conditioning:
        effort = paths.affordable_effort(self.passes, request)
        return paths.conditioning(self.passes, LookAheadScorer, effort)

    @property
    def share(self) -> Floats:
        return self.passes.share

    @property
    def cost(self) -> float:
        passes, size = self.passes, len(self.passes.weights)
        if passes.rule.settings.smooth and not passes.rule.flips and size <= gram.MAX_SAMPLES:
            return 0.0  # the quadratic term is all there is, and it goes through G
        pool = passes.candidates
        return len(pool) * len(passes.share) * size * (pool.n_classes - 1)

    def ceilings(self) -> Floats:
        return np.concatenate(self.passes.over_targets(_ceilings)) * self.passes.loss.scale

    def estimates(self, rows: Ints | None, sample: TargetSample, progress: Progress) -> Floats:
        few = LookAheadScorer(self.passes.with_targets(*sample))
        if few.cost <= self.passes.tuning.worth_pruning or self.passes.candidates.has_long_rows:
            return few.scores(rows, progress)
        rows = np.arange(self.n_candidates) if rows is None else rows
        progress.start("scoring roughly", len(rows))
        return few.bounds(rows).on_all(rows, progress)

    def bounds(self, rows: Ints) -> Bounds:
        if self.passes.candidates.has_long_rows:
            return ExactBounds(self, self._moments)
        return NarrowBounds(self.passes, rows)

    def _moments(self, rows: Ints, sample: TargetSample, progress: Progress) -> Floats:
        scaled = self.passes.with_targets(sample.rows, sample.share * self.passes.loss.scale)
        return scaled.over_pairs(pairwise_sums, rows, progress)[:2]


def _ceilings(targets: TargetCache) -> Floats:
    return np.concatenate([targets.rule.ceiling(block.summary) for block in targets.blocks()])


class BaldScorer(_OnPasses):
    """`shortcut` gives the entropy of each candidate's label, and a table of those by sample."""

    def __init__(
        self,
        passes: Passes,
        shortcut: Callable[[Progress], tuple[Floats, EntropyTable]] | None = None,
    ) -> None:
        super().__init__(passes)
        self._shortcut = shortcut

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        progress.start("scoring", self.n_candidates if rows is None else len(rows))
        return self.passes.over_candidates(partial(_bald, self.passes.weights), rows, progress)

    def pruning_stages(self, request: Request) -> list[Stage]:
        return [] if self._shortcut is None else [self._prune]

    def _prune(self, contest: Contest) -> None:
        assert self._shortcut is not None
        total, table = self._shortcut(contest.progress)
        rough = (total - table.mean(self.passes.weights))[contest.alive]
        contest.keep_contenders(rough - table.error, rough + table.error)

    def conditioning(self, request: Request) -> Conditioning:
        effort = paths.useful_effort(self.passes, request)._replace(targets=0)
        return paths.conditioning(self.passes, BaldScorer, effort)


def _bald(weights: Floats, pool: Pool, progress: Progress) -> Floats:
    out = np.empty(len(pool))
    for rows, probs in pool.chunks():
        out[rows] = bald(centre(probs, weights), weights)
        progress.advance(len(probs))
    return out


class PredictionScorer(_OnPasses):
    """Scores by a function of each candidate's outcome probabilities."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey.passes)
        self._survey = survey

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        values = self._survey.values(progress)
        return values.copy() if rows is None else values[rows]
