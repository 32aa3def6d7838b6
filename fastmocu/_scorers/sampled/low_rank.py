"""Discard the candidates that provably cannot win, when the pool's low rank makes that cheap."""

import itertools

import numpy as np

from fastmocu._scorers.sampled import bounds, gram
from fastmocu._scorers.sampled.exact import evenly, staircase_shares
from fastmocu._select.contest import Contest

RANKS = (4, 16, 64)
MAX_RESIDUAL = 0.3  # with more than this outside the subspace, its bounds discard too few
MAX_SURVIVORS = 0.5  # a rank is used if a trial discards at least the rest
_BASIS_ROWS = 192
_TRIAL_ROWS = 2048

# With rtol, a pass must also beat the race, which takes about this many targets per candidate.
_RACE_TARGETS = 4000
_EPILOGUE = 16  # costs as much as this many more directions


def certify(contest: Contest) -> None:
    problem, progress = contest.problem, contest.progress
    size = len(problem.weights)
    if size > gram.MAX_SAMPLES:
        return
    basis_rows = max(2, _BASIS_ROWS // (problem.candidates.n_classes - 1))

    def sample() -> np.ndarray:
        return bounds.scaled_rows(problem, contest.alive[evenly(len(contest.alive), basis_rows)])

    rows = sample()
    least = bounds.least_rank(rows, MAX_RESIDUAL)
    ranks = [rank for rank in RANKS if least <= rank <= min(rows.shape) / 2]
    if ranks:
        found = itertools.islice(bounds.principal_directions(rows), ranks[-1])
        needed = 1 + sum(1 for _ in itertools.takewhile(lambda f: f[1] > MAX_RESIDUAL, found))
        ranks = [rank for rank in ranks if rank >= needed]
    if ranks and contest.request.rtol:
        flippable = staircase_shares(problem)[1] * len(problem.targets)
        ranks = [rank for rank in ranks if flippable * (rank + _EPILOGUE) < _RACE_TARGETS * size]
    if not ranks:
        return

    smooth, flips = bounds.coarse_bounds(problem, contest.alive, progress)

    def discard() -> None:
        nonlocal smooth, flips
        stay = contest.could_win(contest.alive, smooth + flips)
        contest.alive, smooth, flips = contest.alive[stay], smooth[stay], flips[stay]

    def tighten(some: np.ndarray, rank: int, weighted: bool) -> float:
        """Bound alive[some] anew. Returns the share of them that could still win."""
        indices, basis = contest.alive[some], bounds.basis_of(sample(), rank)
        tighter = bounds.projected_bounds(problem, indices, basis, weighted, progress)
        flips[some] = np.minimum(flips[some], tighter)
        upper = smooth[some] + flips[some]
        contest.settle(indices, upper)
        share = float(contest.could_win(indices, upper).mean())
        discard()
        return share

    weighted = problem.rule.plan.parameter > 0
    stages = [(rank, weighted) for rank in ranks]
    if weighted and len(contest.alive) > 16 * _TRIAL_ROWS:
        stages.insert(0, (ranks[0], False))
    for stage in stages:
        if contest.decided:
            return
        n = len(contest.alive)
        # A trial on a few shows whether this stage pays. It also sets a bar, which lets the coarse
        # bounds discard most of the others before their turn.
        if n > 4 * _TRIAL_ROWS or contest.bar == -np.inf:
            trial = evenly(n, min(_TRIAL_ROWS, n // 16 + 1))
            if tighten(trial, *stage) > MAX_SURVIVORS:
                continue
        if not contest.decided:
            tighten(np.arange(len(contest.alive)), *stage)
