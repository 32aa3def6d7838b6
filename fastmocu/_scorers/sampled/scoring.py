"""Each criterion's way of scoring a `Posterior` that may change between calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastmocu._data.dask_blocks import is_dask
from fastmocu._data.loss import Loss
from fastmocu._data.pool import Pool
from fastmocu._data.posterior import Posterior
from fastmocu._progress import Progress
from fastmocu._scorers.random import RandomScorer
from fastmocu._scorers.sampled import diagnosis, rules
from fastmocu._scorers.sampled.cache import PassCache
from fastmocu._scorers.sampled.passes import Passes, passes_over
from fastmocu._scorers.sampled.scorers import BaldScorer, LookAheadScorer, PredictionScorer
from fastmocu._scorers.sampled.survey import EntropyTable, OfPrediction, Survey
from fastmocu._scorers.sampled.target_cache import TargetCache
from fastmocu._select.scorer import CONVERGED, HEALTHY, Diagnosis, Result, Scorer, Scoring
from fastmocu._tuning import Tuning
from fastmocu._types import Floats
from fastmocu.criteria import Criterion, _entropy


class _LookAheadScoring:
    may_rerun = True
    quicker = (
        "To shorten it, pass a few thousand rows as targets, or use fewer posterior samples. With "
        "many classes, models.GaussianProcess is far quicker than samples"
    )

    def __init__(self, rule: rules.Rule, loss: Loss, budget: int, tuning: Tuning) -> None:
        self._loss = loss
        self._clearly_real = diagnosis.CLEARLY_REAL * loss.scale * (1 + rule.settings.smooth)
        self._cache, self._tuning = PassCache(rule, loss, budget, tuning), tuning
        self._has_regret = rule.kind == rules.ELR.kind  # then its own columns give MOCU

    def run(self, posterior: Posterior, task: Callable[[Scorer], tuple[Result, float]]) -> Result:
        return self._cache.run(posterior, lambda passes: task(LookAheadScorer(passes)))

    def mocu(self, posterior: Posterior) -> float:
        if self._has_regret:
            return self._cache.run(posterior, _mocu, leave_out_more=False)
        targets_alone = posterior._replace(candidates=posterior.targets)
        return _survey(targets_alone, None, self._loss, self._tuning).mocu()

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


def _survey(
    posterior: Posterior, function: OfPrediction | None, loss: Loss, tuning: Tuning
) -> Survey:
    return Survey(passes_over(posterior, rules.ELR, loss, 0, tuning), function)


class _BaselineScoring:
    """For a criterion that ignores the targets. One `Survey` serves its scores and MOCU."""

    may_rerun = True
    quicker = "To shorten it, use fewer candidates or posterior samples"

    def __init__(
        self,
        function: OfPrediction | None,
        make_scorer: Callable[[Survey], Scorer],
        why_arbitrary: Callable[[Pool, int, float], str | None] | None,
        loss: Loss,
        tuning: Tuning,
    ) -> None:
        self._function, self._make_scorer = function, make_scorer
        self._why_arbitrary, self._loss, self._tuning = why_arbitrary, loss, tuning
        self._latest: tuple[Posterior, Survey] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_latest": None}

    def _survey(self, posterior: Posterior) -> Survey:
        if self._latest is None or self._latest[0] is not posterior:
            self._latest = posterior, _survey(posterior, self._function, self._loss, self._tuning)
        return self._latest[1]

    def run(self, posterior: Posterior, task: Callable[[Scorer], tuple[Result, float]]) -> Result:
        return task(self._make_scorer(self._survey(posterior)))[0]

    def mocu(self, posterior: Posterior) -> float:
        return self._survey(posterior).mocu()

    def diagnose(self, posterior: Posterior, row: int, score: float) -> Diagnosis:
        if self._why_arbitrary is None:
            return HEALTHY
        return Diagnosis(warning=self._why_arbitrary(posterior.candidates, row, score))


class _BaldScorers:
    """Makes each posterior's scorer. The entropies are tabulated for all weights to come."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._pool: Pool | None = None
        self._table: EntropyTable | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pool": None, "_table": None}

    def __call__(self, survey: Survey) -> Scorer:
        pool = survey.passes.candidates
        if pool is not self._pool:
            self._pool, self._table = pool, None
            if not pool.is_array:  # then a second pass may cost more than it saves on one call
                return BaldScorer(survey.passes)
        entries = len(pool) * EntropyTable.shape(pool)[1]
        suits = survey.passes.tuning.worth_tabulating <= entries <= self._budget / 2
        if not suits or is_dask(pool.source):
            return BaldScorer(survey.passes)
        return BaldScorer(survey.passes, partial(self._shortcut, survey))

    def _shortcut(self, survey: Survey, progress: Progress) -> tuple[Floats, EntropyTable]:
        if self._table is None:
            self._table = EntropyTable(survey.passes.candidates, progress)
        return survey.values(progress), self._table


def _random(rng: np.random.Generator, survey: Survey) -> Scorer:
    return RandomScorer(rng, len(survey.passes.candidates))


class _Scorings:
    def __init__(self, loss: Loss, rng: np.random.Generator, budget: int, tuning: Tuning) -> None:
        self._loss, self._rng, self._budget = loss, rng, budget
        self._look_ahead = partial(_LookAheadScoring, loss=loss, budget=budget, tuning=tuning)
        self._baseline = partial(_BaselineScoring, loss=loss, tuning=tuning)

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
        return self._baseline(_entropy, _BaldScorers(self._budget), diagnosis.why_no_information)

    def of_prediction(self, function: Callable[[Floats], Floats]) -> Scoring[Posterior]:
        certain = float(function(np.array([[0.0, 1.0]]))[0])
        why = partial(diagnosis.why_certain, certain)
        return self._baseline(function, PredictionScorer, why)

    def random(self) -> Scoring[Posterior]:
        return self._baseline(None, partial(_random, self._rng), None)


def sampled_scoring(
    criterion: Criterion, loss: Loss, rng: np.random.Generator, budget: int, tuning: Tuning
) -> Scoring[Posterior]:
    """`budget` limits the caches, in bytes. The pools must have passed the criterion's check."""
    return criterion._form(_Scorings(loss, rng, budget, tuning), loss)
