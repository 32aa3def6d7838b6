"""Discard the candidates whose bound on all targets is under an exact score. This has no risk."""

import numpy as np

from fastmocu._data.sampling import evenly
from fastmocu._select.contest import Contest
from fastmocu._select.scorer import Bounds

_TRIAL = 24  # one candidate in so many shows whether the bounds are tight enough


def sift(bounds: Bounds, contest: Contest, trusted: bool) -> None:
    """`trusted` says that these bounds have already discarded many, and need no trial."""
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
    # Enough that the finalists are usually among them, and need no pass of their own.
    contest.score_leaders(rows, upper, times=4)
    contest.alive = rows[contest.could_win(rows, upper)]
