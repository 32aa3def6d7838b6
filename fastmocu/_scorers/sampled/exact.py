"""Exact scores: the screened sweep, with the quadratic term through G when that is cheaper."""

import functools

import numpy as np

from fastmocu._data.pool import Pool, all_classes
from fastmocu._data.sampling import evenly
from fastmocu._kernels.sweep import NEVER, SMALLEST, STAIRCASE, Candidates, Settings, sweep
from fastmocu._progress import SILENT, Progress
from fastmocu._scorers.sampled import gram as gram_module
from fastmocu._scorers.sampled.centring import centre
from fastmocu._scorers.sampled.gram import Gram
from fastmocu._scorers.sampled.passes import Passes
from fastmocu._scorers.sampled.target_cache import TargetCache
from fastmocu._types import Floats, Ints

SMALL = 3e7  # N T S below which planning would cost more than it could save

# u' G u is used while its likely error, GRAM_ERROR times its scale, is under ACCURACY times the
# top score. The pairwise form has no such cancellation.
GRAM_ERROR = 2.0**-49
ACCURACY = 5e-11

_ROUNDING = 1e-13  # of a difference of two uncertainties
_PROBE = 64  # candidates and targets from which the staircase's size is estimated


def exact_scores(passes: Passes, indices: Ints | None, progress: Progress = SILENT) -> Floats:
    """The scores of these candidates, in the loss's units."""
    n = len(passes.candidates) if indices is None else len(indices)
    if _gram_pays(passes, n):
        for rebuild in (False, True):
            gram = total_gram(passes, rebuild)
            progress.start("scoring", n)
            if passes.rule.flip_bounds:
                scores, _, scale = passes.over_pairs(
                    functools.partial(sums, gram), indices, progress
                )
            else:
                job = functools.partial(_quadratic, gram, passes.weights)
                scores, scale = passes.rule.settings.smooth * passes.over_candidates(
                    job, indices, progress
                )
            if GRAM_ERROR * scale.max() <= ACCURACY * np.abs(scores).max():
                return scores * passes.loss.scale
            if not gram.has_drifted:
                break
    progress.start("scoring", n)
    return passes.over_pairs(pairwise_sums, indices, progress)[0] * passes.loss.scale


def total_gram(passes: Passes, rebuild: bool = False) -> Gram:
    return passes.sum_over_targets(functools.partial(TargetCache.gram, rebuild=rebuild), Gram.plus)


def _quadratic(gram: Gram, weights: Floats, pool: Pool, progress: Progress) -> Floats:
    out = np.empty((2, len(pool)))
    for rows, probs in pool.chunks():
        out[:, rows] = gram.apply(centre(probs, weights))
        progress.advance(len(probs))
    return out


def sums(
    gram: Gram | None, pool: Pool, targets: TargetCache, first: bool, progress: Progress
) -> Floats:
    """[3, n]: the sum of weighted gains, the sum of their squares, and the scale of G's error."""
    rule = targets.rule
    settings = rule.settings
    if gram is not None:
        settings = Settings(settings.first, settings.screened, STAIRCASE, settings.parameter, 0.0)
    parts = []
    for _, probs in pool.chunks():
        chunk, left = centre(probs, targets.weights), float(len(probs))
        out = np.zeros((3, len(probs)))
        if gram is not None and first:
            out[::2] = rule.settings.smooth * gram.apply(chunk)
        for block in targets.blocks(least_priority(chunk) if settings.stop == STAIRCASE else 0.0):
            sweep(rule.gain, chunk, block.columns, settings, out)
            done = len(probs) * len(block.columns.weight) / len(targets)
            progress.advance(done)
            left -= done
        if left > 0:
            progress.advance(left)
        parts.append(out)
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def least_priority(chunk: Candidates) -> float:
    """No candidate of the chunk can flip the label of a target with only this priority."""
    return 1 / max(float(chunk.reach.max()), SMALLEST)


pairwise_sums = functools.partial(sums, None)


def _gram_pays(passes: Passes, n: int) -> bool:
    """Whether G takes fewer products per candidate than the columns that it replaces."""
    rule, size, n_targets = passes.rule, len(passes.weights), len(passes.targets)
    if not rule.settings.smooth or size > gram_module.MAX_SAMPLES:
        return False
    if passes.tuning.always_use_gram or n * n_targets * size < SMALL:
        return passes.tuning.always_use_gram
    n_classes = passes.targets.n_classes
    columns = n_targets * (1 if rule.flip_bounds or n_classes == 2 else n_classes)
    building = 0.0
    if not all(passes.over_targets(_has_gram)):
        building = columns * size / (2 * n * (passes.candidates.n_classes - 1))
    cost = 1.5 * (size + building)
    if cost >= columns or rule.settings.stop != NEVER:
        return cost < columns
    # A flip term needs the regret column wherever a label can flip, so only the rest is saved.
    live, flippable = staircase_shares(passes)
    return cost < columns * (live - flippable)


def _has_gram(targets: TargetCache) -> bool:
    return targets.has_gram


def staircase_shares(passes: Passes) -> tuple[float, float]:
    """Estimates of the share of targets with K > 0, and of pairs whose label might flip."""
    pool = passes.candidates.subset(evenly(len(passes.candidates), _PROBE))
    reach = np.concatenate([centre(probs, passes.weights).reach for _, probs in pool.chunks()])
    some = evenly(len(passes.targets), 4 * _PROBE)
    parts = passes.with_targets(some, passes.share[some]).over_targets(_top_spreads)
    top_spread = np.minimum(np.concatenate(parts), 1e100)
    return float(np.mean(top_spread > 0)), float(np.mean(np.outer(reach, top_spread) > 1))


def _top_spreads(targets: TargetCache) -> Floats:
    return np.concatenate([block.summary.top_spread for block in targets.blocks()])


def ceilings(tight: bool, targets: TargetCache) -> Floats:
    """The most that any candidate can gain on each target, in units of the loss's scale."""
    rule, w = targets.rule, targets.weights
    parts = []
    for block in targets.blocks():
        ceiling = rule.ceiling(block.summary)
        if tight and rule.uncertainty is not None:
            probs = all_classes(targets.pool.read(block.rows.start, block.rows.stop))
            now = rule.uncertainty(np.einsum("tcs,s->tc", probs, w))
            known = np.einsum("ts,s->t", rule.uncertainty(probs.transpose(0, 2, 1)), w)
            ceiling = np.minimum(ceiling, np.maximum(now - known, 0) + _ROUNDING * (1 + abs(now)))
        parts.append(ceiling)
    return np.concatenate(parts)
