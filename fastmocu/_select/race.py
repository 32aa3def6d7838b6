"""Discard the candidates that a growing sample of targets shows to be behind.

Targets are drawn in proportion to a bound on their gain, so each draw's gain over that bound is a
bounded, unbiased estimate of the score. A candidate goes when the empirical Bernstein bound
(Maurer and Pontil, 2009) puts it under an exact score. A miss needs the best candidate's own
bound to fail in some round, so the risk does not grow with the pool.
"""

import math

import numpy as np

from fastmocu._select.contest import Contest
from fastmocu._select.scorer import TargetSample, TargetSums

RISK = 0.01  # of a miss, over all rounds
FIRST_DRAW = 256


def race(sums: TargetSums, contest: Contest) -> None:
    rng, progress = contest.rng, contest.progress
    # By the time that a quarter of the targets is drawn, finishing exactly is the better bet.
    rounds = int(math.log2(max(len(sums.share) / (2 * FIRST_DRAW), 1)))
    if not rounds or contest.decided:
        return
    ceiling = sums.ceilings()
    cumulative = np.cumsum(sums.share * ceiling)
    if not cumulative[-1] > 1e-200:
        return
    unit = cumulative[-1]
    width = 1 - sums.floor
    confidence = math.log(2 * rounds * contest.keep / RISK)

    moments, drawn = np.zeros((2, len(contest.alive))), 0
    for _ in range(rounds):
        size = drawn or FIRST_DRAW
        draw = np.sort(np.searchsorted(cumulative, (1 - rng.random(size)) * cumulative[-1]))
        drawn += size
        progress.start(f"racing on {drawn:,} targets", len(contest.alive))
        sample = TargetSample(draw, 1 / np.maximum(ceiling[draw], 1e-300))
        moments += sums.moments(contest.alive, sample, progress)

        mean = moments[0] / drawn
        variance = np.maximum(moments[1] - drawn * mean**2, 0) / (drawn - 1)
        margin = np.sqrt(2 * variance * confidence / drawn)
        margin += 7 * width * confidence / (3 * (drawn - 1))
        contest.score_leaders(contest.alive, unit * mean)
        if not contest.to_beat > 0:
            return
        stay = contest.could_win(contest.alive, unit * (mean + margin))
        contest.alive, moments = contest.alive[stay], moments[:, stay]
        if contest.decided:
            return
