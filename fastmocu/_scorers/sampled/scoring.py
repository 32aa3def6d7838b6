"""Each criterion's way of scoring a `Posterior` that may change between calls."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastmocu._data import limits
from fastmocu._data.loss import Loss
from fastmocu._data.pool import Pool
from fastmocu._data.posterior import Posterior
from fastmocu._scorers.random import RandomScorer
from fastmocu._scorers.sampled import diagnosis, rules
from fastmocu._scorers.sampled.cache import PassCache
from fastmocu._scorers.sampled.passes import Passes
from fastmocu._scorers.sampled.scorers import BaldScorer, LookAheadScorer, PredictionScorer
from fastmocu._scorers.sampled.target_cache import TargetCache
from fastmocu._select.scorer import CONVERGED, HEALTHY, Diagnosis, Result, Scorer, Scoring
from fastmocu._tuning import Tuning
from fastmocu._types import Floats
from fastmocu.criteria import Criterion


class _LookAheadScoring:
    may_rerun = True

    def __init__(self, rule: rules.Rule, loss: Loss, budget: int, tuning: Tuning) -> None:
        self._loss = loss
        self._clearly_real = diagnosis.CLEARLY_REAL * loss.scale * (1 + rule.settings.smooth)
        if rule.kind == rules.ELR.kind:  # then its own columns give MOCU
            self._cache = self._mocu_cache = PassCache(rule, loss, budget, tuning)
        else:
            self._cache = PassCache(rule, loss, budget // 2, tuning)
            self._mocu_cache = PassCache(rules.ELR, loss, budget // 2, tuning)

    def run(self, posterior: Posterior, task: Callable[[Scorer], tuple[Result, float]]) -> Result:
        return self._cache.run(posterior, lambda passes: task(LookAheadScorer(passes)))

    def mocu(self, posterior: Posterior) -> float:
        return self._mocu_cache.run(posterior, _mocu, leave_out_more=False)

    def diagnose(self, posterior: Posterior, row: int, score: float) -> Diagnosis:
        def is_zero(passes: Passes) -> tuple[bool, float]:
            return diagnosis.is_rounding(passes, row, score), np.inf

        if abs(score) > self._clearly_real:
            return HEALTHY
        zero = self._cache.run(posterior, is_zero, leave_out_more=False)
        stuck = zero and self.mocu(posterior) > CONVERGED * self._loss.scale
        warning = diagnosis.why_no_information(posterior.candidates, row, 0.0)
        if warning is None and zero and not stuck:
            warning = diagnosis.why_mocu_is_zero(posterior, self._loss)
        return Diagnosis(stuck, None if stuck else warning)


class _BaselineScoring:
    """For a criterion that ignores the targets. Only MOCU needs their cache."""

    may_rerun = True

    def __init__(
        self,
        make_scorer: Callable[[Passes], Scorer],
        why_arbitrary: Callable[[Pool, int, float], str | None] | None,
        cache: PassCache,
    ) -> None:
        self._make_scorer, self._why_arbitrary, self._cache = make_scorer, why_arbitrary, cache

    def run(self, posterior: Posterior, task: Callable[[Scorer], tuple[Result, float]]) -> Result:
        return self._cache.run(posterior, lambda passes: task(self._make_scorer(passes)), False)

    def mocu(self, posterior: Posterior) -> float:
        wide = posterior.targets.n_classes > limits.MAX_CLASSES
        return self._cache.run(posterior, _plain_mocu if wide else _mocu, leave_out_more=False)

    def diagnose(self, posterior: Posterior, row: int, score: float) -> Diagnosis:
        if self._why_arbitrary is None:
            return HEALTHY
        return Diagnosis(warning=self._why_arbitrary(posterior.candidates, row, score))


def _mocu(passes: Passes) -> tuple[float, float]:
    value = sum(passes.over_targets(TargetCache.regret)) * passes.loss.scale
    return value, value


def _plain_mocu(passes: Passes) -> tuple[float, float]:
    """Under 0-1 loss, for more classes than a matrix of utilities could hold."""
    value = sum(passes.over_targets(_plain_regret))
    return value, value


def _plain_regret(targets: TargetCache) -> float:
    total = 0.0
    for rows, probs in targets.pool.chunks():
        chosen = probs[np.arange(len(probs)), (probs @ targets.weights).argmax(axis=1)]
        total += targets.share[rows] @ (probs.max(axis=1) - chosen) @ targets.weights
    return float(total)


def _random(rng: np.random.Generator, passes: Passes) -> Scorer:
    return RandomScorer(rng, len(passes.candidates))


class _Scorings:
    def __init__(self, loss: Loss, rng: np.random.Generator, budget: int, tuning: Tuning) -> None:
        self._loss, self._rng = loss, rng
        self._look_ahead = partial(_LookAheadScoring, loss=loss, budget=budget, tuning=tuning)
        self._baseline = partial(_BaselineScoring, cache=PassCache(rules.ELR, loss, budget, tuning))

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
        return self._baseline(BaldScorer, diagnosis.why_no_information)

    def of_prediction(self, function: Callable[[Floats], Floats]) -> Scoring[Posterior]:
        certain = float(function(np.array([[0.0, 1.0]]))[0])
        why = partial(diagnosis.why_certain, certain)
        return self._baseline(partial(PredictionScorer, function), why)

    def random(self) -> Scoring[Posterior]:
        return self._baseline(partial(_random, self._rng), None)


def sampled_scoring(
    criterion: Criterion, loss: Loss, rng: np.random.Generator, budget: int, tuning: Tuning
) -> Scoring[Posterior]:
    """`budget` limits the caches, in bytes. The pools must have passed the criterion's check."""
    return criterion._form(_Scorings(loss, rng, budget, tuning), loss)
