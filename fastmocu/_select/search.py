"""Finding the best candidates without scoring them all. docs/performance.md lists the stages."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select.contest import Contest
from fastmocu._select.race import race
from fastmocu._select.request import Request
from fastmocu._select.scorer import Scorer, TargetSums
from fastmocu._select.sifting import sift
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
    stages = list(scorer.pruning_stages(request))
    sums = scorer.target_sums()
    if sums is not None and sums.cost > request.tuning.worth_pruning:
        stages.append(partial(_bound, sums))
    if not stages:
        open_, rows = request.open, None
        if open_ is not None and 8 * np.count_nonzero(open_) <= 7 * len(open_):
            rows = np.flatnonzero(open_)
        return Leaders(rows, scorer.scores(rows, progress))
    contest = Contest(scorer, request, keep, np.random.default_rng(seed), progress)
    for stage in stages:
        stage(contest)
    finalists = contest.finalists()
    if len(finalists) == scorer.n_candidates:
        return Leaders(None, scorer.scores(None, progress), contest.estimates)
    return Leaders(finalists, contest.exact_scores(finalists), contest.estimates)


def _bound(sums: TargetSums, contest: Contest) -> None:
    """Bounds on a growing sample of the targets, and then on all of them."""
    if contest.decided:
        return
    bounds, entered = sums.bounds(contest.alive), len(contest.alive)
    all_tied = race(bounds, sums.share, contest)
    if not all_tied:
        sift(bounds, contest, trusted=2 * len(contest.alive) <= entered)
