"""Keep only the candidates that lead on a growing sample of targets.

Unlike the race this proves nothing, and its work is fixed in advance. It suits scores that are
themselves approximate. docs/performance.md has the measured loss.
"""

from collections.abc import Callable

import numpy as np

from fastmocu._select.contest import Contest
from fastmocu._types import Floats, Ints

_FEWEST_TARGETS = 128
_GROWTH = 4  # of the sample from one round to the next
_KEPT = 1 / 16  # of the candidates


def shortlist(
    estimate: Callable[[Ints, int, Contest], Floats],
    n_targets: int,
    pair_cost: float,
    enough: int,
    contest: Contest,
) -> None:
    """`estimate(rows, size, contest)` gives scores from a sample of that many targets.

    The first round takes `enough` of them, if it can afford so many.
    """
    tuning = contest.request.tuning
    finalists = 4 * tuning.scored_per_pass + contest.keep - 1
    affordable = tuning.gaussian_sweep_work / 1.25 / pair_cost / len(contest.alive)
    size = int(np.clip(affordable, _FEWEST_TARGETS, enough))
    while len(contest.alive) > finalists:
        rows = contest.alive
        estimates = estimate(rows, min(size, n_targets), contest)
        if contest.estimates is None:
            contest.estimates = np.full(contest.scorer.n_candidates, -np.inf)
        contest.estimates[rows] = estimates
        # In random order first, or ties would favour one end of the pool.
        order = contest.rng.permutation(len(rows))
        merit = contest.request.per_cost(estimates, rows)[order]
        kept = max(int(len(rows) * _KEPT), finalists)
        contest.alive = np.sort(rows[order[np.argpartition(-merit, kept)[:kept]]])
        if size >= n_targets:
            return
        size *= _GROWTH
