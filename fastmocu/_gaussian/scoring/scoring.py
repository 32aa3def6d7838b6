"""Each criterion's way of scoring a `GaussianPosterior`."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastmocu._gaussian.likelihoods.base import Likelihood
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast
from fastmocu._gaussian.likelihoods.numbers import NumberLikelihood
from fastmocu._gaussian.likelihoods.tags import Tags
from fastmocu._gaussian.posterior import GaussianPosterior
from fastmocu._gaussian.scoring import batch, number_rules, rules, tag_rules
from fastmocu._gaussian.scoring.pairs import Pairs
from fastmocu._gaussian.scoring.shortlist import Shortlisting
from fastmocu._gaussian.scoring.view import View
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._select.race import ExactBounds
from fastmocu._select.request import Request
from fastmocu._select.scorer import (
    CONVERGED,
    HEALTHY,
    Bounds,
    Conditioning,
    Diagnosis,
    RandomScorer,
    Result,
    Scorer,
    Scoring,
    Stage,
    TargetSample,
    TargetSums,
)
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion, LookAhead, _chance_of, _entropy


class _OnView(Scorer):
    def __init__(self, view: View) -> None:
        self._view = view

    @property
    def n_candidates(self) -> int:
        return len(self._view.posterior.candidates.features)


class _LookAheadScorer(_OnView, TargetSums):
    def __init__(self, rule: rules.Rule, view: View) -> None:
        super().__init__(view)
        self._pairs = Pairs(view, rule)

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        return self.estimates(rows, TargetSample(np.arange(len(self.share)), self.share), progress)

    def target_sums(self) -> TargetSums:
        return self

    def pruning_stages(self, request: Request) -> list[Stage]:
        # Scores here are close together, so the race discards few. It runs only for its guarantee.
        large = self.cost > request.tuning.gaussian_sweep_work
        return [Shortlisting(self._pairs, self)] if large and not request.rtol else []

    def conditioning(self, request: Request) -> Conditioning:
        return batch.look_ahead_conditioning(self._pairs, request)

    @property
    def share(self) -> Floats:
        return self._view.share

    @property
    def cost(self) -> float:
        return self.n_candidates * len(self.share) * self._pairs.cost

    def ceilings(self) -> Floats:
        return self._ceilings

    @cached_property
    def _ceilings(self) -> Floats:
        view, rule = self._view, self._pairs.rule

        def ceiling(forecast: Forecast, decision: Decision) -> Floats:
            held = rule.ceiling(view.likelihood, forecast, decision)
            return held + rules.nearby(view.likelihood, held, decision)

        return view.loss.scale * view.for_each_target(ceiling)

    def groups(self) -> Ints:
        return self._view.targets.moments.mean.argmax(axis=1)

    def estimates(self, rows: Ints | None, sample: TargetSample, progress: Progress) -> Floats:
        rows = np.arange(self.n_candidates) if rows is None else rows
        progress.start("scoring", len(rows))
        return self._pairs.sums(rows, sample, progress)[0]

    def bounds(self, rows: Ints) -> Bounds:
        return ExactBounds(self, self._pairs.sums)


class _AloneScorer(_OnView):
    """Scores by a function of each candidate's own forecast."""

    def __init__(self, function: Callable[[Forecast], Floats], view: View) -> None:
        super().__init__(view)
        self._function = function

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        moments = self._view.posterior.candidates.moments
        moments = moments if rows is None else moments.take(rows)
        return moments.in_chunks(lambda part: self._function(self._view.likelihood.forecast(part)))


class _BaldScorer(_AloneScorer):
    def __init__(self, view: View) -> None:
        super().__init__(view.likelihood.information, view)

    def conditioning(self, request: Request) -> Conditioning:
        return batch.bald_conditioning(self._view.posterior, request)


class _ViewScoring:
    may_rerun = False
    quicker = "To shorten it, give the model a few thousand rows as targets, or a smaller pool"

    def __init__(self, make_scorer: Callable[[View], Scorer], loss: Loss) -> None:
        self._make_scorer, self._loss = make_scorer, loss
        self._view: View | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_view": None}

    def _view_of(self, posterior: GaussianPosterior) -> View:
        if self._view is None:
            self._view = View(posterior, self._loss)
        elif self._view.posterior is not posterior:
            self._view = self._view.at(posterior)
        return self._view

    def run(
        self, posterior: GaussianPosterior, task: Callable[[Scorer], tuple[Result, float]]
    ) -> Result:
        return task(self._make_scorer(self._view_of(posterior)))[0]

    def mocu(self, posterior: GaussianPosterior) -> float:
        return self._view_of(posterior).mocu

    def diagnose(self, posterior: GaussianPosterior, row: int, score: float) -> Diagnosis:
        return HEALTHY


class _LookAheadScoring(_ViewScoring):
    def diagnose(self, posterior: GaussianPosterior, row: int, score: float) -> Diagnosis:
        return Diagnosis(score == 0 and self.mocu(posterior) > CONVERGED * self._loss.scale)


def _of_probs(function: Callable[[Floats], Floats], forecast: Forecast) -> Floats:
    return function(forecast.probs)


def _random(rng: np.random.Generator, view: View) -> Scorer:
    return RandomScorer(rng, len(view.posterior.candidates.features))


class _Scorings:
    def __init__(self, loss: Loss, rng: np.random.Generator) -> None:
        self._loss, self._rng = loss, rng

    def _look_ahead(self, rule: Callable[..., rules.Rule], *parameters: float) -> Scoring[Any]:
        scorer = partial(_LookAheadScorer, rule(*parameters, self._loss))
        return _LookAheadScoring(scorer, self._loss)

    def elr(self) -> Scoring[Any]:
        return self._look_ahead(rules.elr)

    def weighted_mocu(self, c: float) -> Scoring[Any]:
        return self._look_ahead(rules.weighted_mocu, c)

    def softmax_weighted_mocu(self) -> Scoring[Any]:
        return self._look_ahead(rules.softmax_weighted_mocu)

    def soft_mocu(self, k: float) -> Scoring[Any]:
        return self._look_ahead(rules.soft_mocu, k)

    def epig(self) -> Scoring[Any]:
        return self._look_ahead(rules.epig)

    def brier(self) -> Scoring[Any]:
        return self._look_ahead(rules.brier)

    def bald(self) -> Scoring[Any]:
        return _ViewScoring(_BaldScorer, self._loss)

    def of_prediction(self, function: Callable[[Floats], Floats]) -> Scoring[Any]:
        return _ViewScoring(partial(_AloneScorer, partial(_of_probs, function)), self._loss)

    def chance_of(self, code: int) -> Scoring[Any]:
        return self.of_prediction(partial(_chance_of, code))

    def random(self) -> Scoring[Any]:
        return _ViewScoring(partial(_random, self._rng), self._loss)


class _NumberScorings(_Scorings):
    """The criteria for numbers. With a threshold, all but BALD score what a label tells about the
    targets' sides of it. Without one, the look-ahead criteria score the fall in variance.
    """

    def __init__(self, criterion: Criterion, has_sides: bool, *others: Any) -> None:
        super().__init__(*others)
        self._criterion, self._has_sides = criterion, has_sides

    def _look_ahead(self, rule: Callable[..., rules.Rule], *parameters: float) -> Scoring[Any]:
        assert isinstance(self._criterion, LookAhead)
        chosen = number_rules.INFORMATION if rule is rules.epig else number_rules.SQUARED_ERROR
        if self._has_sides:
            chosen = number_rules.of_side(self._criterion, self._loss)
        return _LookAheadScoring(partial(_LookAheadScorer, chosen), self._loss)

    def of_prediction(self, function: Callable[[Floats], Floats]) -> Scoring[Any]:
        if self._has_sides:
            return super().of_prediction(function)
        if function is _entropy:
            return _ViewScoring(_entropy_of_numbers, self._loss)
        raise ValueError(
            f"criterion {self._criterion._name!r} is about classes, and has no meaning for plain "
            "numbers. Give the model a threshold, or use 'wmocu'"
        )


class _TagScorings(_Scorings):
    """Each criterion's score for two classes, summed over the tags."""

    def _look_ahead(self, rule: Callable[..., rules.Rule], *parameters: float) -> Scoring[Any]:
        return super()._look_ahead(lambda *own: tag_rules.over_tags(rule(*own)), *parameters)

    def of_prediction(self, function: Callable[[Floats], Floats]) -> Scoring[Any]:
        return super().of_prediction(partial(_over_tags, function))

    def chance_of(self, code: int) -> Scoring[Any]:
        return super().of_prediction(partial(_chance_of, code))


def _over_tags(function: Callable[[Floats], Floats], probs: Floats) -> Floats:
    return function(np.c_[1 - probs.ravel(), probs.ravel()]).reshape(probs.shape).sum(axis=1)


def _entropy_of_numbers(view: View) -> Scorer:
    assert isinstance(view.likelihood, NumberLikelihood)
    return _AloneScorer(view.likelihood.entropy, view)


def gaussian_scoring(
    likelihood: Likelihood, criterion: Criterion, loss: Loss, rng: np.random.Generator
) -> Scoring[GaussianPosterior]:
    if isinstance(likelihood, Tags):
        return criterion._form(_TagScorings(loss, rng), loss)
    if not isinstance(likelihood, NumberLikelihood):
        return criterion._form(_Scorings(loss, rng), loss)
    has_sides = likelihood.threshold is not None
    return criterion._form(_NumberScorings(criterion, has_sides, loss, rng), loss)
