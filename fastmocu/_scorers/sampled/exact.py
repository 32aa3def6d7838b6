"""Exact scores: the screened sweep, with the quadratic term through G when that is cheaper."""

import functools

import numpy as np

from fastmocu._data.pool import Pool
from fastmocu._kernels.sweep import NEVER, SMALLEST, STAIRCASE, Candidates, Plan, sweep
from fastmocu._progress import SILENT, Progress
from fastmocu._scorers.sampled import gram as gram_module
from fastmocu._scorers.sampled.centring import centre
from fastmocu._scorers.sampled.gram import Gram
from fastmocu._scorers.sampled.passes import Problem
from fastmocu._scorers.sampled.target_cache import Targets
from fastmocu._types import Floats, Ints

SMALL = 3e7  # N T S below which planning would cost more than it could save

# u' G u is used while its likely error, GRAM_ERROR times its scale, is under ACCURACY times the
# top score. The pairwise form has no such cancellation.
GRAM_ERROR = 2.0**-49
ACCURACY = 5e-11

_PROBE = 64  # candidates and targets from which the staircase's size is estimated


def exact_scores(problem: Problem, indices: Ints | None, progress: Progress = SILENT) -> Floats:
    """The scores of these candidates, in the loss's units."""
    n = len(problem.candidates) if indices is None else len(indices)
    if _gram_pays(problem, n):
        for rebuild in (False, True):
            gram = total_gram(problem, rebuild)
            progress.start("scoring", n)
            if problem.rule.flips:
                scores, _, scale = problem.over_pairs(
                    functools.partial(sums, gram), indices, progress
                )
            else:
                job = functools.partial(_quadratic, gram, problem.weights)
                scores, scale = problem.rule.plan.smooth * problem.over_candidates(
                    job, indices, progress
                )
            if GRAM_ERROR * scale.max() <= ACCURACY * np.abs(scores).max():
                return scores * problem.loss.scale
            if not gram.worn:
                break
    progress.start("scoring", n)
    return problem.over_pairs(pairwise_sums, indices, progress)[0] * problem.loss.scale


def total_gram(problem: Problem, rebuild: bool = False) -> Gram:
    return problem.sum_over_targets(functools.partial(Targets.gram, rebuild=rebuild), Gram.plus)


def _quadratic(gram: Gram, weights: Floats, pool: Pool, bar: Progress) -> Floats:
    out = np.empty((2, len(pool)))
    for rows, probs in pool.chunks():
        out[:, rows] = gram.apply(centre(probs, weights))
        bar.advance(len(probs))
    return out


def sums(gram: Gram | None, pool: Pool, targets: Targets, first: bool, bar: Progress) -> Floats:
    """[3, n]: the sum of weighted gains, the sum of their squares, and the scale of G's error."""
    rule = targets.rule
    plan = rule.plan
    if gram is not None:
        plan = Plan(plan.first, plan.screened, STAIRCASE, plan.parameter, 0.0)
    parts = []
    for _, probs in pool.chunks():
        chunk, left = centre(probs, targets.weights), float(len(probs))
        out = np.zeros((3, len(probs)))
        if gram is not None and first:
            out[::2] = rule.plan.smooth * gram.apply(chunk)
        for block in targets.blocks(least_priority(chunk) if plan.stop == STAIRCASE else 0.0):
            sweep(rule.gain, chunk, block.columns, plan, out)
            done = len(probs) * len(block.columns.weight) / len(targets)
            bar.advance(done)
            left -= done
        if left > 0:
            bar.advance(left)
        parts.append(out)
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def least_priority(chunk: Candidates) -> float:
    """No candidate of the chunk can flip the label of a target with only this priority."""
    return 1 / max(float(chunk.reach.max()), SMALLEST)


pairwise_sums = functools.partial(sums, None)


def _gram_pays(problem: Problem, n: int) -> bool:
    """Whether G takes fewer products per candidate than the columns that it replaces."""
    rule, size, n_targets = problem.rule, len(problem.weights), len(problem.targets)
    if not rule.plan.smooth or size > gram_module.MAX_SAMPLES or n * n_targets * size < SMALL:
        return False
    n_classes = problem.targets.n_classes
    columns = n_targets * (1 if rule.flips or n_classes == 2 else n_classes)
    building = 0.0
    if not all(problem.over_targets(_has_gram)):
        building = columns * size / (2 * n * (problem.candidates.n_classes - 1))
    cost = 1.5 * (size + building)
    if cost >= columns or rule.plan.stop != NEVER:
        return cost < columns
    # A flip term needs the regret column wherever a label can flip, so only the rest is saved.
    live, flippable = staircase_shares(problem)
    return cost < columns * (live - flippable)


def _has_gram(targets: Targets) -> bool:
    return targets.has_gram


def evenly(n: int, size: int) -> Ints:
    """Up to `size` increasing positions below n, spread with no period that data could share."""
    return np.unique((np.arange(min(n, size)) * 0.6180339887498949 % 1 * n).astype(np.int64))


def staircase_shares(problem: Problem) -> tuple[float, float]:
    """Estimates of the share of targets with K > 0, and of pairs whose label might flip."""
    pool = problem.candidates.subset(evenly(len(problem.candidates), _PROBE))
    reach = np.concatenate([centre(probs, problem.weights).reach for _, probs in pool.chunks()])
    some = evenly(len(problem.targets), 4 * _PROBE)
    parts = problem.with_targets(some, problem.share[some]).over_targets(_widest)
    widest = np.minimum(np.concatenate(parts), 1e100)
    return float(np.mean(widest > 0)), float(np.mean(np.outer(reach, widest) > 1))


def _widest(targets: Targets) -> Floats:
    return np.concatenate([block.facts.widest for block in targets.blocks()])
