"""Chooses how to find the best candidates. docs/performance.md describes the choice."""

import functools

import numpy as np

from fastmocu._data.pool import Pool
from fastmocu._progress import Progress
from fastmocu._scorers.sampled import gram
from fastmocu._scorers.sampled.centring import centre
from fastmocu._scorers.sampled.exact import exact_scores
from fastmocu._scorers.sampled.low_rank import certify
from fastmocu._scorers.sampled.passes import Problem
from fastmocu._scorers.sampled.rules import Baseline
from fastmocu._select.contest import Contest
from fastmocu._select.picks import Request
from fastmocu._select.race import race
from fastmocu._types import Floats

# Bounds and races cost a few passes over each pool. They are tried only when the
# sweep takes this many multiplications, and has this many targets for each sample.
WORTH_PRUNING = 4e9
TARGETS_PER_SAMPLE = 8


def leaders(
    problem: Problem, request: Request, keep: int, seed: int | None, progress: Progress
) -> Floats:
    """[N]: exact scores that include the `keep` best open candidates, and -inf for the others.

    With `request.rtol`, a candidate left out may be better than those kept by that much. `seed` is
    for the race.
    """
    n, n_targets, size = len(problem.candidates), len(problem.targets), len(problem.weights)
    rule = problem.rule
    work = n * n_targets * size * (problem.candidates.n_classes - 1)
    linear = not rule.flips and rule.plan.smooth and size <= gram.MAX_SAMPLES
    if work < WORTH_PRUNING or linear or not (rule.flips or request.rtol):
        if request.open is None or 8 * np.count_nonzero(request.open) > 7 * n:
            return exact_scores(problem, None, progress)
        finalists = np.flatnonzero(request.open)
    else:
        contest = Contest(problem, request, keep, progress)
        if rule.flips and n_targets >= TARGETS_PER_SAMPLE * size and not contest.decided:
            certify(contest)
        if request.rtol:
            race(contest, np.random.default_rng(seed))
        finalists = contest.finalists()
    # Finalists are scored together, by one method, so that equal rows get equal bits.
    scores = np.full(n, -np.inf)
    scores[finalists] = exact_scores(problem, finalists, progress)
    return scores


def baseline_scores(problem: Problem, baseline: Baseline, progress: Progress) -> Floats:
    progress.start("scoring", len(problem.candidates))
    job = functools.partial(_each_alone, baseline, problem.weights)
    return problem.over_candidates(job, None, progress)


def _each_alone(baseline: Baseline, weights: Floats, pool: Pool, bar: Progress) -> Floats:
    assert baseline.function is not None
    out = np.empty(len(pool))
    for rows, probs in pool.chunks():
        out[rows] = baseline.function(centre(probs, weights), weights)
        bar.advance(len(probs))
    return out
