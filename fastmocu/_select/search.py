"""Finding the best candidates without scoring them all. docs/performance.md lists the stages."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select.contest import Contest
from fastmocu._select.race import race
from fastmocu._select.request import Request
from fastmocu._select.scorer import Scorer, Stage
from fastmocu._types import Floats, Ints, Seed


class Leaders(NamedTuple):
    rows: Ints | None  # None for all
    scores: Floats  # theirs, exact
    estimates: Floats | None = None  # [N]: of the open candidates' scores, if a stage made any


def leaders(scorer: Scorer, request: Request, keep: int, seed: Seed, progress: Progress) -> Leaders:
    """Candidates that include the `keep` best open ones.

    With `request.rtol`, a candidate left out may be better than those kept by that much. `seed` is
    for the stages' random draws.
    """
    finalists = estimates = None
    if stages := _stages(scorer, request):
        contest = Contest(scorer, request, keep, np.random.default_rng(seed), progress)
        for stage in stages:
            stage(contest)
        finalists, estimates = contest.finalists(), contest.estimates
    elif request.open is not None and 8 * np.count_nonzero(request.open) <= 7 * len(request.open):
        finalists = np.flatnonzero(request.open)
    # Finalists are scored together, by one method, so that equal rows get equal bits.
    return Leaders(finalists, scorer.scores(finalists, progress), estimates)


def _stages(scorer: Scorer, request: Request) -> list[Stage]:
    """The scorer's own stages, and then the race."""
    stages = list(scorer.pruning_stages(request))
    sums = scorer.target_sums() if request.rtol else None
    if sums is not None and sums.cost > request.tuning.worth_pruning:
        stages.append(partial(race, sums))
    return stages
