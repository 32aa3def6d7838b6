"""Scores and picks from a model, by the criterion that its goal asks for."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks, _tuning
from fastmocu._goals.choosing import goal_of
from fastmocu._goals.goal import Asking, Known, Subject
from fastmocu._labels.record import Asked, Staked
from fastmocu._loss import Loss
from fastmocu._sampling import evenly
from fastmocu._select import box
from fastmocu._select.choose import all_scores, choose, distinct_picks
from fastmocu._select.request import Request, Selection
from fastmocu._select.scorer import Scoring
from fastmocu._types import Floats, Ints, Mask
from fastmocu.criteria import Criterion
from fastmocu.models._base import Knowledge, Model, Outline


class Options(NamedTuple):
    """The keywords of `Learner` that a saved file keeps as they are."""

    repeats: bool = False
    rtol: float = 0.0
    loss: Floats | None = None
    query_costs: Floats | None = None
    progress: bool | None = None


class _Setup(NamedTuple):
    """What is kept for as long as the model has the same rows and classes."""

    outline: Outline
    own_loss: Loss | None
    asking: Asking
    loss: Loss
    scoring: Scoring[Any]


class Picker:
    def __init__(
        self, model: Model[Any], criterion: Criterion, options: Options, rng: np.random.Generator
    ) -> None:
        outline = model._outline
        self.goal = goal_of(
            criterion, outline.is_numeric, outline.threshold, outline.bounds, outline.has_tags
        )
        self.options, self.rng = options, rng
        self._model, self._tuning = model, _tuning.current()
        self._latest: _Setup | None = None
        self._setup(model._knowledge)
        if options.loss is not None:  # it has now been checked, and the user's may change
            self.options = options._replace(loss=np.array(options.loss, np.float64))

    def _setup(self, knowledge: Knowledge[Any]) -> _Setup:
        model, (labels, fit, outline) = self._model, knowledge
        known = Known(outline.names, outline.class_names, outline.is_open, model._explores())
        asking = self.goal.asking(known, labels)
        key = outline, model._own_loss(fit), asking
        if self._latest is None or self._latest[:3] != key:
            loss = model._loss(self.options.loss, self.goal.criterion, knowledge)
            scoring = model._scoring(fit, asking.criterion, loss, self.rng, self._tuning)
            self._latest = _Setup(*key, loss, scoring)
        return self._latest

    @property
    def loss(self) -> Loss:
        return self._setup(self._model._knowledge).loss

    def mocu(self, knowledge: Knowledge[Any] | None = None) -> float:
        """Return the MOCU of the model, or what it would be if the model had this knowledge."""
        knowledge = knowledge or self._model._knowledge
        return self._setup(knowledge).scoring.mocu(knowledge.fit.posterior)

    @property
    def costs(self) -> Floats | None:
        """Each row's cost. One that was added without a cost has the mean of the others."""
        costs, n = self.options.query_costs, self._model._outline.n_candidates
        if costs is None or len(costs) == n:
            return costs
        return np.r_[costs, np.full(n - len(costs), costs.mean())]

    def _in_team(self, by: str | None) -> str | None:
        """Return the name, if anyone else has given labels."""
        return by if self._model._record.voices - {by} else None

    def open(self, by: str | None = None) -> Mask | None:
        """Mark the rows that can be asked of a person or of anyone, or return None if all can."""
        (labels, _, outline), audited = self._model._knowledge, self._model._record.audited
        is_free = self.options.repeats and by is None
        open_ = None if is_free else labels.unlabelled(outline.n_candidates)
        if open_ is not None and by is not None and self._in_team(by):
            record, open_ = self._model._record, open_.copy()
            open_[[row for row in record.by_row if record.is_open_to(row, by)]] = True
            # Second opinions go where the model disagrees, which would flatter it in a draw.
            open_[list(record.by_row.keys() & record.drawn)] = False
        if not len(labels.skipped) and not len(audited):
            return open_
        return _checks.open_candidates(np.r_[labels.skipped, audited], outline.n_candidates, open_)

    def scores(self) -> Floats:
        setup, shown = self._setup(self._model._knowledge), self.options.progress
        parts = self._model._posteriors(setup.asking.code)
        return np.concatenate([all_scores(setup.scoring, part, shown) for part in parts])

    def _choose(self, scoring: Scoring[Any], posterior: Any, request: Request) -> Selection:
        warn = not self._model._agreement_is_learned()
        return choose(scoring, posterior, request, self.rng, self.options.progress, warn)

    def ask(
        self,
        subject: Subject,
        size: int,
        rule: str,
        exclude: ArrayLike | None,
        pending: ArrayLike | None,
        by: str | None = None,
    ) -> tuple[Selection, Asked, Staked | None]:
        """Pick rows as `Learner.ask` does, and say how, for the record."""
        n, costs, every = self._model._outline.n_candidates, self.costs, self.open(by)
        waiting = _checks.positions_or_mask(pending, "pending", n)
        if every is not None and len(waiting):  # the answer has come for those that are closed
            waiting = waiting[every[waiting]]
        open_ = _checks.open_candidates(exclude, n, every)
        rtol = self.options.rtol
        request = Request.checked(n, size, rule, open_, rtol, costs, self._tuning, waiting)
        picks, asked, staked = self.goal.round(subject, request, partial(self._best, by), self.rng)
        if asked is not None:
            return picks, asked, staked
        criterion, _, sought = self._setup(self._model._knowledge).asking
        is_free = exclude is None or _count(open_, n) == _count(every, n)
        ranked_by = sought if costs is None else None  # the cheap rows need not be the likely ones
        asked = Asked(picks.indices.tolist(), criterion._name, ranked_by, is_free)
        if ranked_by is not None:
            asked = asked._replace(held=waiting.copy(), n_pool=n)
        return picks, asked, None

    def _best(self, by: str | None, request: Request) -> Selection:
        setup, repeats = self._setup(self._model._knowledge), self.options.repeats
        focus = self._model._focus(request, repeats, setup.asking.code, self._in_team(by))
        posterior, request, rows, copies, closed = focus
        pick = partial(self._choose, setup.scoring, posterior)
        picks = pick(request) if copies is None else distinct_picks(pick, request, copies, closed)
        return picks if rows is None else picks._replace(indices=rows[picks.indices])

    def points(self) -> Floats:
        """Return the candidates as an array [N, D], in the user's units."""
        self._model._inputs().n_inputs()  # refuses a model whose candidates are not points
        return self._model._points(np.arange(self._model._outline.n_candidates))

    def propose(
        self,
        bounds: ArrayLike,
        size: int,
        pending: ArrayLike | None,
        allowed: Callable[[Floats], ArrayLike] | None,
    ) -> Floats:
        """Search a box as `Learner.propose` does."""
        model, inputs = self._model, self._model._inputs()
        limits = box.checked_bounds(bounds, inputs.n_inputs())
        waiting = box.checked_points(pending, len(limits), inputs.columns)
        setup = self._setup(model._knowledge)
        # A scoring of its own leaves the pool's caches as they are.
        scoring = model._scoring(
            model._fit, setup.asking.criterion, setup.loss, self.rng, self._tuning
        )

        avoidance = model._avoidance()

        def request(points: Floats, size: int, n_waiting: int) -> Request:
            n, costs, rtol = len(points), avoidance(points), self.options.rtol
            last = np.arange(n - n_waiting, n)
            return Request.checked(n, size, "greedy", None, rtol, costs, self._tuning, last)

        def score(points: Floats) -> Floats:
            scores = all_scores(scoring, model._posterior_at(points), self.options.progress)
            return request(points, 1, 0).per_cost(scores)

        def pick(points: Floats, size: int) -> Ints:
            every = np.r_[points, waiting]
            posterior = model._posterior_at(every)
            return self._choose(scoring, posterior, request(every, size, len(waiting))).indices

        skipped = model._points(model._knowledge.labels.skipped)
        known = None if allowed is None else model._points(evenly(model._outline.n_candidates, 512))
        search = box.Search(limits, score, pick, waiting, skipped, inputs.levels(), allowed, known)
        return search.best_points(size, self.rng)


def _count(open_: Mask | None, n: int) -> int:
    return n if open_ is None else int(np.count_nonzero(open_))
