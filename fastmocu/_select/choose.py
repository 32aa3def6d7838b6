"""Scores and picks from any way of scoring. The batch rules part here."""

from __future__ import annotations  # or each call would build those of its inner function

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select import ties
from fastmocu._select.batch import greedy
from fastmocu._select.request import Request, Selection
from fastmocu._select.scorer import Scorer, Scoring
from fastmocu._select.search import leaders
from fastmocu._tables import cells
from fastmocu._types import Floats, Ints

AnyPosterior = TypeVar("AnyPosterior")


def all_scores(
    scoring: Scoring[AnyPosterior], posterior: AnyPosterior, shown: bool | None, rtol: float = 0.0
) -> Floats:
    """Every candidate's score. `shown` is the user's `progress`."""

    def task(scorer: Scorer) -> tuple[Floats, float]:
        scores = scorer.scores_within(rtol, progress)
        return scores, float(np.abs(scores).max())

    with Progress(shown, scoring.quicker) as progress:
        return scoring.run(posterior, task)


def choose(
    scoring: Scoring[AnyPosterior],
    posterior: AnyPosterior,
    request: Request,
    rng: np.random.Generator,
    shown: bool | None,
    warn: bool = True,
) -> Selection:
    """The picks that `request` asks for. `warn` allows a warning that they are arbitrary."""
    # A task that can run twice gets a seed: `rng` must not depend on the state of a cache.
    # So does a race with `rtol`, whose guarantee needs draws that no earlier call has used.
    seeded = request.rtol or (request.total > 1 and scoring.may_rerun)
    seed = int(rng.integers(2**63)) if seeded else rng

    def task(scorer: Scorer) -> tuple[tuple[Ints | None, Floats, Floats | None], float]:
        """Candidates, their scores, and their merit if they are still to be ranked by it."""
        rows: Ints | None = None
        in_turn = request.rule == "greedy" and request.total > 1
        if in_turn and (conditioning := scorer.conditioning(request)):
            stream = np.random.default_rng(seed)
            rows, scores = greedy(scorer, conditioning, request, stream, progress)
            return (rows, scores, None), float(np.abs(scores).max())
        if request.rule == "power":
            scores = scorer.scores(None, progress)
        else:
            rows, scores, _ = leaders(scorer, request, request.size, seed, progress)
        merit = request.merit(scores, rows)
        return (rows, scores, merit), abs(float(scores[merit.argmax()]))

    with Progress(shown, scoring.quicker) as progress:
        rows, scores, merit = scoring.run(posterior, task)
    if merit is not None:
        places = (ties.power if request.rule == "power" else ties.top)(merit, request.size, rng)
        rows, scores = places if rows is None else rows[places], scores[places]
    assert rows is not None

    best = scores.argmax() if len(scores) > 1 else 0
    stuck, warning = scoring.diagnose(posterior, int(rows[best]), float(scores[best]))
    if warn and warning is not None:
        cells.warn(warning)
    return Selection(rows[: request.size], scores[: request.size], stuck)


def distinct_picks(
    pick: Callable[[Request], Selection], request: Request, groups: Ints, closed: Ints
) -> Selection:
    """Picks that copy no other pick and no `closed` or pending row, while others remain.

    Copies share a number in `groups`.
    """
    open_ = np.ones(len(groups), bool) if request.open is None else request.open
    rows = np.flatnonzero(open_ & ~np.isin(groups, groups[np.r_[closed, request.pending]]))
    if request.costs is not None:  # the cheapest copy stands for the rest
        rows = rows[np.argsort(request.costs[rows], kind="stable")]
    fresh = np.zeros(len(groups), bool)
    fresh[rows[np.unique(groups[rows], return_index=True)[1]]] = True
    size = min(request.size, int(fresh.sum()))
    if not size:
        return pick(request)
    first = pick(request._replace(size=size, open=fresh))
    if size == request.size:
        return first
    rest = pick(request._replace(size=request.size - size, open=open_ & ~fresh))
    indices, scores = np.r_[first.indices, rest.indices], np.r_[first.scores, rest.scores]
    return Selection(indices, scores, first.stuck and rest.stuck)
