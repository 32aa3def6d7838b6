"""Scoring for the criteria that look at each candidate alone, such as entropy, margin and BALD."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._dask_blocks import is_dask
from fastmocu._jit.compile import threads_for
from fastmocu._jit.scratch import scratch
from fastmocu._jit.short_tile import UNIT
from fastmocu._jit.vector import LANES, padded
from fastmocu._loss import Loss
from fastmocu._progress import SILENT, Progress
from fastmocu._samples.kernels import survey as kernels
from fastmocu._samples.pool import Pool, rows_per_task
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring import paths, rules
from fastmocu._samples.scoring.cache import passes_over
from fastmocu._samples.scoring.centring import bald, centre, on_centred_chunks
from fastmocu._samples.scoring.passes import Passes, PassScorer
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._select.contest import Contest
from fastmocu._select.request import Request
from fastmocu._select.scorer import (
    HEALTHY,
    Conditioning,
    Diagnosis,
    RandomScorer,
    Result,
    Scorer,
    Stage,
)
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints

OfPrediction = Callable[[Floats], Floats]

_VIEWED_CHUNKS = 8  # at a time, where reading them copies nothing


class CandidatePass:
    """Reads a pool once, to get both `function` of each candidate's mean prediction and MOCU."""

    def __init__(
        self, posterior: Posterior, function: OfPrediction | None, loss: Loss, tuning: Tuning
    ) -> None:
        self.passes, self._function = passes_over(posterior, rules.ELR, loss, 0, tuning), function
        self._found: Floats | None = None
        self._shared = posterior.targets is posterior.candidates

    def values(self, progress: Progress) -> Floats:
        """Return the function's value for each candidate. The caller must not change the array."""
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
    """Return [2, n]: `function` of each row's mean prediction, and the row's expected regret."""
    out, w = np.zeros((2, len(pool))), padded(weights)
    for rows, probs in pool.chunks(_VIEWED_CHUNKS if pool.is_viewed else 1):
        n, stored, size = probs.shape
        plain = stored > 1 and loss.zero_one  # then there may be too many classes for a matrix
        utility = np.empty((0, 0)) if plain else loss.utility
        threads, sums = threads_for(0.4 * probs.size), np.zeros((n, 2, pool.n_classes))
        sizes = (len(w), len(utility) * size) if stored > 1 else ()
        work = scratch(threads, kernels.SurveyScratch(LANES, *sizes))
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
            arguments = probs, self._scale, *scratch(threads, kernels.SurveyScratch(LANES))
            kernels.entropies(
                threads, len(probs), rows_per_task(probs), *arguments, self._table[rows]
            )
            progress.advance(len(probs))

    @staticmethod
    def shape(pool: Pool) -> tuple[int, int]:
        return len(pool), pool.n_samples + -pool.n_samples % LANES

    def mean(self, weights: Floats) -> Floats:
        """Return each candidate's entropy, averaged over the samples with these weights."""
        table, out = self._table, np.zeros(len(self._table))
        step = max(4, 65_536 // table.shape[1])
        kernels.weigh(threads_for(0.1 * table.size), len(out), step, table, padded(weights), out)
        return out / self._scale


class PredictionScorer(PassScorer):
    """Scores by a function of each candidate's outcome probabilities."""

    def __init__(self, survey: CandidatePass) -> None:
        super().__init__(survey.passes)
        self._survey = survey

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        values = self._survey.values(progress)
        return values.copy() if rows is None else values[rows]


class SampledBaldScorer(PassScorer):
    """Scores candidates by BALD.

    `shortcut` returns the entropy of each candidate's label and an `EntropyTable`. Their difference
    is a rough score, which discards the candidates that cannot be the best.
    """

    def __init__(
        self,
        passes: Passes,
        shortcut: Callable[[Progress], tuple[Floats, EntropyTable]] | None = None,
    ) -> None:
        super().__init__(passes)
        self._shortcut = shortcut

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        progress.start("scoring", self.n_candidates if rows is None else len(rows))
        weights = self.passes.weights
        job = partial(on_centred_chunks, partial(bald, weights=weights), weights)
        return self.passes.over_candidates(job, rows, progress)

    def pruning_stages(self, request: Request) -> list[Stage]:
        return [] if self._shortcut is None else [self._prune]

    def _prune(self, contest: Contest) -> None:
        assert self._shortcut is not None
        total, table = self._shortcut(contest.progress)
        rough = (total - table.mean(self.passes.weights))[contest.alive]
        contest.keep_contenders(rough - table.error, rough + table.error)

    def conditioning(self, request: Request) -> Conditioning:
        effort = paths.useful_effort(self.passes, request)._replace(targets=0)
        return paths.conditioning(self.passes, request, effort, lambda *_: _bald_gains)


def _bald_gains(probs: Floats, after: paths.Paths, _: paths.Rank) -> tuple[Ints, Floats]:
    gains = (chance * bald(centre(probs, w), w) for chance, w in zip(*after, strict=True))
    return np.arange(len(probs)), sum(gains, np.zeros(len(probs)))


class BaldScorerCache:
    """Makes a BALD scorer for each posterior, and keeps one `EntropyTable` for all of them."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._pool: Pool | None = None
        self._table: EntropyTable | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pool": None, "_table": None}

    def __call__(self, survey: CandidatePass) -> Scorer:
        pool = survey.passes.candidates
        if pool is not self._pool:
            self._pool, self._table = pool, None
            if not pool.is_array:  # then a second pass may cost more than it saves on one call
                return SampledBaldScorer(survey.passes)
        entries = len(pool) * EntropyTable.shape(pool)[1]
        suits = survey.passes.tuning.worth_tabulating <= entries <= self._budget / 2
        if not suits or is_dask(pool.source):
            return SampledBaldScorer(survey.passes)
        return SampledBaldScorer(survey.passes, partial(self._shortcut, survey))

    def _shortcut(self, survey: CandidatePass, progress: Progress) -> tuple[Floats, EntropyTable]:
        if self._table is None:
            self._table = EntropyTable(survey.passes.candidates, progress)
        return survey.values(progress), self._table


class SampledBaselineScoring:
    """The `Scoring` of a criterion that ignores the targets. Its scores and MOCU share one pass."""

    may_rerun = True
    quicker = "To shorten it, use fewer candidates or posterior samples"

    def __init__(
        self,
        function: OfPrediction | None,
        make_scorer: Callable[[CandidatePass], Scorer],
        why_arbitrary: Callable[[Pool, int, float], str | None] | None,
        loss: Loss,
        tuning: Tuning,
    ) -> None:
        self._function, self._make_scorer = function, make_scorer
        self._why_arbitrary, self._loss, self._tuning = why_arbitrary, loss, tuning
        self._latest: tuple[Posterior, CandidatePass] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_latest": None}

    def _survey(self, posterior: Posterior) -> CandidatePass:
        if self._latest is None or self._latest[0] is not posterior:
            self._latest = (
                posterior,
                CandidatePass(posterior, self._function, self._loss, self._tuning),
            )
        return self._latest[1]

    def run(self, posterior: Posterior, task: Callable[[Scorer], tuple[Result, float]]) -> Result:
        return task(self._make_scorer(self._survey(posterior)))[0]

    def mocu(self, posterior: Posterior) -> float:
        return self._survey(posterior).mocu()

    def diagnose(self, posterior: Posterior, row: int, score: float) -> Diagnosis:
        if self._why_arbitrary is None:
            return HEALTHY
        return Diagnosis(warning=self._why_arbitrary(posterior.candidates, row, score))


def random_scorer(rng: np.random.Generator, survey: CandidatePass) -> Scorer:
    return RandomScorer(rng, len(survey.passes.candidates))
