"""Finding the best candidates without scoring them all. docs/performance.md lists the stages."""

from functools import partial

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select.contest import Contest
from fastmocu._select.race import race
from fastmocu._select.request import Request
from fastmocu._select.scorer import Scorer, Stage
from fastmocu._types import Floats, Ints, Seed


def leaders(
    scorer: Scorer, request: Request, keep: int, seed: Seed, progress: Progress
) -> tuple[Ints | None, Floats]:
    """Candidates that include the `keep` best open ones (None for all), and their exact scores.

    With `request.rtol`, a candidate left out may be better than those kept by that much. `seed` is
    for the race.
    """
    finalists = None
    if stages := _stages(scorer, request, seed):
        contest = Contest(scorer, request, keep, progress)
        for stage in stages:
            stage(contest)
        finalists = contest.finalists()
    elif request.open is not None and 8 * np.count_nonzero(request.open) <= 7 * len(request.open):
        finalists = np.flatnonzero(request.open)
    # Finalists are scored together, by one method, so that equal rows get equal bits.
    return finalists, scorer.scores(finalists, progress)


def _stages(scorer: Scorer, request: Request, seed: Seed) -> list[Stage]:
    """The scorer's own stages, and then the race."""
    stages = list(scorer.pruning_stages(request))
    sums = scorer.target_sums() if request.rtol else None
    if sums is not None and sums.cost > request.tuning.worth_pruning:
        stages.append(partial(race, sums, np.random.default_rng(seed)))
    return stages
