"""Scores, picks and MOCU of a posterior that may change between calls."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._data.pool import is_dask
from fastmocu._data.posterior import Posterior
from fastmocu._progress import Progress
from fastmocu._scorers.sampled.diagnosis import CLEARLY_REAL, is_rounding
from fastmocu._scorers.sampled.exact import exact_scores
from fastmocu._scorers.sampled.passes import LocalProblem, Problem
from fastmocu._scorers.sampled.rules import REGRET, Baseline, Rule
from fastmocu._scorers.sampled.target_cache import Targets
from fastmocu._select import picks
from fastmocu._select.batch import greedy
from fastmocu._select.picks import Request, Selection
from fastmocu._select.search import baseline_scores, leaders
from fastmocu._types import Floats, Ints

Result = TypeVar("Result")

# Leaving out samples of total weight d moves a score, or MOCU, by less than SENSITIVITY (1 + c) d.
# EPIG sets the constant, through the d log(1 / d) of an entropy.
SENSITIVITY = 4096
TOLERANCE = 1e-12  # of the result
_HEADROOM = 1e-6  # results may fall by this factor before a sample has to come back
_WORTH_LEAVING = 0.25  # share of the samples


class Tracker:
    """One rule's cached view of a posterior, without the samples that no longer matter."""

    def __init__(self, posterior: Posterior, rule: Rule, loss: Loss, budget: int) -> None:
        self._posterior, self._rule, self._loss, self._budget = posterior, rule, loss, budget
        self._limit = TOLERANCE / (SENSITIVITY * (1 + rule.plan.smooth) * loss.scale)
        self._problem: Problem | None = None
        self._pools = (posterior.candidates, posterior.targets)
        self._version = -1
        self._active: Ints | None = None  # None for all samples
        self._left_out = np.empty(0, np.int64)
        self._missing = 0.0  # their weight
        self._negligible = 0.0  # a weight that the last result says can be left out

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_problem": None}

    def solve(self, task: Callable[[Problem], tuple[Result, float]], narrow: bool = True) -> Result:
        """The task's result. The task also returns the size that its error is relative to."""
        try:
            result, size = task(self._current())
            if narrow or self._missing > self._limit * size:
                self._negligible = _HEADROOM * self._limit * size / len(self._posterior.weights)
            while self._missing > self._limit * size:
                self._problem = None
                result, size = task(self._current())
                self._negligible = min(self._negligible, _HEADROOM * self._limit * size)
        except BaseException:
            self._problem = None  # an interrupt can leave the cache half updated
            raise
        return result

    def _current(self) -> Problem:
        posterior, problem = self._posterior, self._problem
        if problem is not None and self._version == posterior.version:
            return problem
        w = posterior.weights
        pools = (posterior.candidates, posterior.targets)
        if pools != self._pools:
            problem, self._pools, self._negligible = None, pools, 0.0
        missing = self._weight_left_out(w)
        if problem is None or missing > TOLERANCE or self._can_shrink(w):
            problem = self._problem = None  # frees the old cache before the new one is built
            needed = w > self._negligible
            worth = np.count_nonzero(needed) <= (1 - _WORTH_LEAVING) * len(w)
            self._active = np.flatnonzero(needed) if worth else None
            self._left_out = np.flatnonzero(~needed & worth)
            missing = self._weight_left_out(w)
        active, self._missing = w if self._active is None else w[self._active], missing
        if problem is None:
            problem = self._build(active)
        else:
            problem.reweight(active)
        self._problem, self._version = problem, posterior.version
        return problem

    def _weight_left_out(self, w: Floats) -> float:
        return 0.0 if self._active is None else float(w[self._left_out].sum())

    def _can_shrink(self, w: Floats) -> bool:
        needed = max(int(np.count_nonzero(w > self._negligible)), 2)
        return needed <= (1 - _WORTH_LEAVING) * (len(w) - len(self._left_out))

    def _build(self, weights: Floats) -> Problem:
        posterior = self._posterior
        candidates = targets = posterior.candidates.with_samples(self._active)
        if posterior.targets is not posterior.candidates:
            targets = posterior.targets.with_samples(self._active)
        if is_dask(candidates.source) or is_dask(targets.source):
            from fastmocu._scorers.sampled.cluster import DaskProblem

            return DaskProblem(
                candidates, targets, posterior.share, weights, self._rule, self._loss
            )
        state = Targets(targets, posterior.share, weights, self._rule, self._loss, self._budget)
        return LocalProblem(candidates, state)


class SweepEngine:
    """Scores a `Posterior` under one criterion. `budget` limits each cache, in bytes."""

    def __init__(
        self, posterior: Posterior, rule: Rule | Baseline, loss: Loss, budget: int
    ) -> None:
        self._posterior, self._scale = posterior, loss.scale
        self._baseline = rule if isinstance(rule, Baseline) else None
        rule = rule if isinstance(rule, Rule) else REGRET
        self._clearly_real = CLEARLY_REAL * loss.scale * (1 + rule.plan.smooth)
        if rule.kind == REGRET.kind:
            self._scoring = self._regret = Tracker(posterior, rule, loss, budget)
        else:
            self._scoring = Tracker(posterior, rule, loss, budget // 2)
            self._regret = Tracker(posterior, REGRET, loss, budget // 2)

    def mocu(self) -> float:
        return self._regret.solve(_mocu, narrow=False)

    def scores(self, rng: np.random.Generator, progress: bool | None) -> Floats:
        baseline = self._baseline
        if baseline is not None and baseline.function is None:
            return rng.random(len(self._posterior.candidates))

        def task(problem: Problem) -> tuple[Floats, float]:
            if baseline is None:
                scores = exact_scores(problem, None, bar)
            else:
                scores = baseline_scores(problem, baseline, bar)
            return scores, float(np.abs(scores).max())

        with Progress(progress) as bar:
            return self._scoring.solve(task, narrow=baseline is None)

    def select(
        self, request: Request, rng: np.random.Generator, progress: bool | None
    ) -> Selection:
        baseline = self._baseline
        conditions = baseline is None or baseline.name == "bald"
        # A task can run twice, so it gets a seed: `rng` must not depend on the state of a cache.
        seed = int(rng.integers(2**63)) if request.rtol or request.size > 1 else None

        def batch(problem: Problem) -> tuple[tuple[Ints, Floats], float]:
            indices, scores = greedy(problem, baseline, request, np.random.default_rng(seed), bar)
            return (indices, scores), float(np.abs(scores).max())

        def best(problem: Problem) -> tuple[tuple[Floats, Floats], float]:
            scores = leaders(problem, request, request.size, seed, bar)
            merit = picks.merit(scores, request)
            return (scores, merit), abs(float(scores[merit.argmax()]))

        with Progress(progress) as bar:
            if request.rule == "greedy" and request.size > 1 and conditions:
                indices, scores = self._scoring.solve(batch, narrow=baseline is None)
            else:
                if baseline is None and request.rule != "power":
                    scores, merit = self._scoring.solve(best)
                else:
                    scores = self.scores(rng, progress)
                    merit = picks.merit(scores, request)
                rank = picks.power if request.rule == "power" else picks.top
                indices = rank(merit, request.size, rng)
                scores = scores[indices]
        return picks.selection(indices, scores, baseline is None and self._stuck(indices, scores))

    def _stuck(self, indices: Ints, scores: Floats) -> bool:
        if scores[0] > self._clearly_real:
            return False
        i = scores.argmax()
        index, score = int(indices[i]), float(scores[i])
        if abs(score) > self._clearly_real:
            return False
        zero = self._scoring.solve(lambda p: (is_rounding(p, index, score), np.inf), narrow=False)
        return zero and self.mocu() > picks.CONVERGED * self._scale


def _mocu(problem: Problem) -> tuple[float, float]:
    value = sum(problem.over_targets(Targets.regret)) * problem.loss.scale
    return value, value
