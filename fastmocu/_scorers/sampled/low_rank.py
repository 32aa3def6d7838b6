"""The pruning stage for pools of low rank: discard the candidates that provably cannot win.

Every candidate first gets a coarse bound, at no cost per pair. Passes at growing rank then tighten
the bounds of those that are left.
"""

import itertools

import numpy as np

from fastmocu._data.sampling import evenly
from fastmocu._scorers.sampled import bounds, gram
from fastmocu._scorers.sampled.exact import staircase_shares
from fastmocu._scorers.sampled.passes import Passes
from fastmocu._scorers.sampled.rules import FlipBound
from fastmocu._select.contest import Contest
from fastmocu._types import Floats, Ints

_RANKS = (4, 16, 64)
_BASIS_ROWS = 192

# With rtol, a pass must also beat the race, which takes about this many targets per candidate.
_RACE_TARGETS = 4000
_EPILOGUE = 16  # costs as much as this many more directions


def may_pay(passes: Passes) -> bool:
    """Whether the criterion has such bounds, and the pool's shape suits them."""
    size = len(passes.weights)
    enough_targets = len(passes.targets) >= passes.tuning.targets_per_sample * size
    return bool(passes.rule.flip_bounds) and enough_targets and size <= gram.MAX_SAMPLES


def prune_by_bounds(passes: Passes, contest: Contest) -> None:
    if contest.decided or not (ranks := _useful_ranks(passes, contest)):
        return
    tuning, upper = passes.tuning, _UpperBounds(passes, contest)
    *looser, tightest = passes.rule.flip_bounds
    steps = [(rank, tightest) for rank in ranks]
    if len(contest.alive) > 16 * tuning.trial_rows:
        steps = [(ranks[0], bound) for bound in looser] + steps
    for rank, bound in steps:
        if contest.decided:
            return
        n = len(contest.alive)
        # A trial on a few shows whether this step pays. It also sets a score to beat, which lets
        # the coarse bounds discard most of the others before their turn.
        if n > 4 * tuning.trial_rows or contest.to_beat == -np.inf:
            trial = evenly(n, min(tuning.trial_rows, n // 16 + 1))
            if upper.tighten(trial, rank, bound) > tuning.max_survivors:
                continue
        if not contest.decided:
            upper.tighten(np.arange(len(contest.alive)), rank, bound)


def _typical_rows(passes: Passes, contest: Contest) -> Floats:
    """Rows of a few of the candidates still alive, from which to find the main directions."""
    count = max(2, _BASIS_ROWS // (passes.candidates.n_classes - 1))
    return bounds.scaled_rows(passes, contest.alive[evenly(len(contest.alive), count)])


def _useful_ranks(passes: Passes, contest: Contest) -> list[int]:
    """The ranks that leave a small enough residual, and that cost less than a race."""
    rows, residual = _typical_rows(passes, contest), passes.tuning.max_residual
    least = bounds.least_rank(rows, residual)
    ranks = [rank for rank in _RANKS if least <= rank <= min(rows.shape) / 2]
    if ranks:
        found = itertools.islice(bounds.principal_directions(rows), ranks[-1])
        needed = 1 + sum(1 for _ in itertools.takewhile(lambda f: f[1] > residual, found))
        ranks = [rank for rank in ranks if rank >= needed]
    if ranks and contest.request.rtol:
        flippable = staircase_shares(passes)[1] * len(passes.targets)
        race_cost = _RACE_TARGETS * len(passes.weights)
        ranks = [rank for rank in ranks if flippable * (rank + _EPILOGUE) < race_cost]
    return ranks


class _UpperBounds:
    """Bounds on the smooth term and on the flip term of each candidate in `contest.alive`."""

    def __init__(self, passes: Passes, contest: Contest) -> None:
        self._passes, self._contest = passes, contest
        self._smooth, self._flips = bounds.coarse_bounds(passes, contest.alive, contest.progress)

    def tighten(self, places: Ints, rank: int, bound: FlipBound) -> float:
        """Bound alive[places] anew, and discard all who cannot win.

        Returns the share of those at `places` that are left.
        """
        passes, contest = self._passes, self._contest
        rows, basis = contest.alive[places], bounds.basis_of(_typical_rows(passes, contest), rank)
        tighter = bounds.projected_bounds(passes, rows, basis, bound, contest.progress)
        self._flips[places] = np.minimum(self._flips[places], tighter)
        upper = self._smooth + self._flips
        contest.score_leaders(rows, upper[places])
        stay = contest.could_win(contest.alive, upper)
        contest.alive = contest.alive[stay]
        self._smooth, self._flips = self._smooth[stay], self._flips[stay]
        return float(stay[places].mean())
