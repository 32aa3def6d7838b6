"""Finding the best candidates without scoring them all. docs/method.md describes the stages."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastmocu._progress import Progress
from fastmocu._sampling import evenly
from fastmocu._select.contest import Contest
from fastmocu._select.race import race
from fastmocu._select.request import Request
from fastmocu._select.scorer import Bounds, Scorer, TargetSums
from fastmocu._types import Floats, Ints, Seed

_TRIAL = 24  # one candidate in so many shows whether the bounds are tight enough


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
    rng = np.random.default_rng(seed)
    contest = Contest(scorer.scores, scorer.n_candidates, request, keep, rng, progress)
    for stage in stages:
        stage(contest)
    finalists = contest.finalists()
    if len(finalists) == scorer.n_candidates:
        return Leaders(None, scorer.scores(None, progress), contest.estimates)
    return Leaders(finalists, contest.exact_scores(finalists), contest.estimates)


def _bound(sums: TargetSums, contest: Contest) -> None:
    """Prune by bounds on a growing sample of the targets, and then on all of them."""
    if contest.decided:
        return
    bounds, entered = sums.bounds(contest.alive), len(contest.alive)
    all_tied = race(bounds, sums.share, contest)
    if not all_tied:
        _sift(bounds, contest, trusted=2 * len(contest.alive) <= entered)


def _sift(bounds: Bounds, contest: Contest, trusted: bool) -> None:
    """Discard the candidates whose bound on all targets is under an exact score. This has no risk.

    `trusted` says that these bounds have already discarded many, and need no trial.
    """
    rows, tuning, progress = contest.alive, contest.request.tuning, contest.progress
    if contest.decided:
        return
    exact, bounded, _ = bounds.costs(len(rows))
    two_passes = 2 * tuning.candidates_per_pass / len(rows)
    # All of these are shares of the work of scoring the rows exactly.
    saving = 1 - bounded / exact - two_passes
    idle = two_passes + bounded / exact / _TRIAL
    if saving < tuning.least_saving or not (trusted or idle <= 1.4 * tuning.idle_share):
        return

    upper, left = np.empty(len(rows)), np.ones(len(rows), bool)
    progress.start("bounding", len(rows))
    if not trusted:
        trial = evenly(len(rows), max(len(rows) // _TRIAL, 4 * contest.keep))
        upper[trial], left[trial] = bounds.on_all(rows[trial], progress), False
        contest.score_leaders(rows[trial], upper[trial])
        # If nobody scores above 0 so far, the bounds may still single out a few who do.
        behind = ~contest.could_win(rows[trial], upper[trial])
        hopeful = contest.to_beat == 0 and (upper[trial] > 0).mean() < 0.5
        if saving - (1 - behind.mean()) < min(tuning.least_saving, 0) and not hopeful:
            return
        progress.start("bounding", int(left.sum()))
    if left.any():
        upper[left] = bounds.on_all(rows[left], progress)
    contest.note_estimates(rows, upper)
    # Enough that the finalists are usually among them, and need no pass of their own.
    contest.score_leaders(rows, upper, times=4)
    contest.alive = rows[contest.could_win(rows, upper)]
