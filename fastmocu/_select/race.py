"""Discard the candidates that a growing sample of targets shows to be behind.

Targets are drawn in proportion to a bound on their gain, so each draw's gain over that bound is a
bounded, unbiased estimate of the score. A candidate goes when the empirical Bernstein bound
(Maurer and Pontil, 2009) puts it under an exact score. A miss needs the best candidate's own
bound to fail in some round, so the risk does not grow with the pool.
"""

import math

import numpy as np

from fastmocu._data.pool import all_classes
from fastmocu._scorers.sampled.exact import pairwise_sums
from fastmocu._scorers.sampled.target_cache import Targets
from fastmocu._select.contest import Contest
from fastmocu._types import Floats

RISK = 0.01  # of a miss, over all rounds
FIRST_DRAW = 256
_ROUNDING = 1e-13  # of a difference of two uncertainties


def race(contest: Contest, rng: np.random.Generator) -> None:
    problem, progress = contest.problem, contest.progress
    # By the time that a quarter of the targets is drawn, finishing exactly is the better bet.
    rounds = int(math.log2(max(len(problem.targets) / (2 * FIRST_DRAW), 1)))
    if not rounds or contest.decided:
        return
    ceiling = np.concatenate(problem.over_targets(ceilings))
    cumulative = np.cumsum(problem.share * ceiling)
    if not cumulative[-1] > 1e-200:
        return
    unit = cumulative[-1] * problem.loss.scale
    width = 2 if problem.rule.signed else 1
    confidence = math.log(2 * rounds * contest.keep / RISK)

    sums, drawn = np.zeros((2, len(contest.alive))), 0
    for _ in range(rounds):
        size = drawn or FIRST_DRAW
        draw = np.sort(np.searchsorted(cumulative, (1 - rng.random(size)) * cumulative[-1]))
        drawn += size
        progress.start(f"racing on {drawn:,} targets", len(contest.alive))
        sample = problem.with_targets(draw, 1 / np.maximum(ceiling[draw], 1e-300))
        sums += sample.over_pairs(pairwise_sums, contest.alive, progress)[:2]

        mean = sums[0] / drawn
        variance = np.maximum(sums[1] - drawn * mean**2, 0) / (drawn - 1)
        margin = np.sqrt(2 * variance * confidence / drawn)
        margin += 7 * width * confidence / (3 * (drawn - 1))
        contest.settle(contest.alive, unit * mean)
        if not contest.bar > 0:
            return
        stay = contest.could_win(contest.alive, unit * (mean + margin))
        contest.alive, sums = contest.alive[stay], sums[:, stay]
        if contest.decided:
            return


def ceilings(targets: Targets) -> Floats:
    """The most that any candidate can gain on each target."""
    rule, w = targets.rule, targets.weights
    parts = []
    for block in targets.blocks():
        ceiling = rule.ceiling(block.facts)
        if rule.uncertainty is not None:
            probs = all_classes(targets.pool.read(block.rows.start, block.rows.stop))
            now = rule.uncertainty(np.einsum("tcs,s->tc", probs, w))
            known = np.einsum("ts,s->t", rule.uncertainty(probs.transpose(0, 2, 1)), w)
            ceiling = np.minimum(ceiling, np.maximum(now - known, 0) + _ROUNDING * (1 + abs(now)))
        parts.append(ceiling)
    return np.concatenate(parts)
