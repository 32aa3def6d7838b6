"""Builds each criterion's `Scoring` for posterior samples, whose weights change between calls."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring import baselines, diagnosis, gram, path_gains, rules
from fastmocu._samples.scoring.bounds import NarrowBounds
from fastmocu._samples.scoring.cache import PassCache
from fastmocu._samples.scoring.exact import exact_scores, pairwise_sums, scores_within
from fastmocu._samples.scoring.passes import Passes, PassScorer
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._select.race import ExactBounds
from fastmocu._select.request import Request
from fastmocu._select.scorer import (
    CONVERGED,
    HEALTHY,
    Bounds,
    Conditioning,
    Diagnosis,
    Result,
    Scorer,
    Scoring,
    TargetSample,
    TargetSums,
)
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints, Seed
from fastmocu.criteria import Criterion, _chance_of, _entropy


class SweepScorer(PassScorer, TargetSums):
    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        return exact_scores(self.passes, rows, progress)

    def scores_within(self, rtol: float, progress: Progress) -> Floats:
        return scores_within(self.passes, rtol if self.cost else 0.0, progress)

    def target_sums(self) -> TargetSums:
        return self

    def conditioning(self, request: Request) -> Conditioning:
        return path_gains.conditioning(self.passes, request)

    @property
    def share(self) -> Floats:
        return self.passes.share

    @property
    def cost(self) -> float:
        passes, size = self.passes, len(self.passes.weights)
        if passes.rule.settings.smooth and not passes.rule.flips and size <= gram.MAX_SAMPLES:
            return 0.0  # the smooth term is all there is, and it goes through G
        pool = passes.candidates
        return len(pool) * len(passes.share) * size * (pool.n_classes - 1)

    def ceilings(self) -> Floats:
        return (
            np.concatenate(self.passes.over_targets(TargetCache.ceilings)) * self.passes.loss.scale
        )

    def estimates(self, rows: Ints | None, sample: TargetSample, progress: Progress) -> Floats:
        few = SweepScorer(self.passes.with_targets(*sample))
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


class _SweepScoring:
    may_rerun = True
    quicker = (
        "To shorten it, pass a few thousand rows as targets, or use fewer posterior samples. With "
        "many classes, models.GaussianProcess is far quicker than samples"
    )

    def __init__(self, rule: rules.SweepRule, loss: Loss, budget: int, tuning: Tuning) -> None:
        self._loss = loss
        self._clearly_real = diagnosis.CLEARLY_REAL * loss.scale * (1 + rule.settings.smooth)
        self._cache, self._tuning = PassCache(rule, loss, budget, tuning), tuning
        self._has_regret = rule.kind == rules.ELR.kind  # then its own columns give MOCU

    def run(self, posterior: Posterior, task: Callable[[Scorer], tuple[Result, float]]) -> Result:
        return self._cache.run(posterior, lambda passes: task(SweepScorer(passes)))

    def mocu(self, posterior: Posterior) -> float:
        if self._has_regret:
            return self._cache.run(posterior, _mocu, leave_out_more=False)
        targets_alone = posterior._replace(candidates=posterior.targets)
        return baselines.CandidatePass(targets_alone, None, self._loss, self._tuning).mocu()

    def diagnose(self, posterior: Posterior, row: int, score: float) -> Diagnosis:
        if abs(score) > self._clearly_real:
            return HEALTHY

        def is_zero(passes: Passes) -> tuple[bool, float]:
            return diagnosis.is_rounding(passes, row, score), np.inf

        zero = self._cache.run(posterior, is_zero, leave_out_more=False)
        stuck = zero and self.mocu(posterior) > CONVERGED * self._loss.scale
        warning = diagnosis.why_no_information(posterior.candidates, row, 0.0)
        if warning is None and zero and not stuck:
            warning = diagnosis.why_mocu_is_zero(posterior, self._loss)
        return Diagnosis(stuck, None if stuck else warning)


def _mocu(passes: Passes) -> tuple[float, float]:
    value = sum(passes.over_targets(TargetCache.regret)) * passes.loss.scale
    return value, value


class _SampledForms:
    def __init__(self, loss: Loss, seed: Seed, budget: int, tuning: Tuning) -> None:
        self._loss, self._seed, self._budget = loss, seed, budget
        self._look_ahead = partial(_SweepScoring, loss=loss, budget=budget, tuning=tuning)
        self._baseline = partial(baselines.SampledBaselineScoring, loss=loss, tuning=tuning)

    def elr(self) -> Scoring[Posterior]:
        return self._look_ahead(rules.ELR)

    def weighted_mocu(self, c: float) -> Scoring[Posterior]:
        return self._look_ahead(rules.weighted_mocu(c, self._loss))

    def softmax_weighted_mocu(self) -> Scoring[Posterior]:
        return self._look_ahead(rules.softmax_weighted_mocu(self._loss))

    def soft_mocu(self, k: float) -> Scoring[Posterior]:
        return self._look_ahead(rules.soft_mocu(k, self._loss))

    def epig(self) -> Scoring[Posterior]:
        return self._look_ahead(rules.epig(self._loss))

    def brier(self) -> Scoring[Posterior]:
        return self._look_ahead(rules.brier(self._loss))

    def bald(self) -> Scoring[Posterior]:
        return self._baseline(
            _entropy, baselines.BaldScorerCache(self._budget), diagnosis.why_no_information
        )

    def of_prediction(self, function: Callable[[Floats], Floats]) -> Scoring[Posterior]:
        certain = float(function(np.array([[0.0, 1.0]]))[0])
        why = partial(diagnosis.why_certain, certain)
        return self._baseline(function, baselines.PredictionScorer, why)

    def chance_of(self, code: int) -> Scoring[Posterior]:
        return self._baseline(partial(_chance_of, code), baselines.PredictionScorer, None)

    def random(self) -> Scoring[Posterior]:
        rng = np.random.default_rng(self._seed)
        return self._baseline(None, partial(baselines.random_scorer, rng), None)


def sampled_scoring(
    criterion: Criterion, loss: Loss, seed: Seed, budget: int, tuning: Tuning
) -> Scoring[Posterior]:
    """Return the criterion's `Scoring` for weighted samples, with caches of up to `budget` bytes.

    The pools that it is given must have passed the criterion's check.
    """
    return criterion._form(_SampledForms(loss, seed, budget, tuning), loss)
