"""Works out exact scores by the sweep, with the smooth term from a `Gram` if that is cheaper."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastmocu._epilogues.interface import NEVER, STAIRCASE, Settings
from fastmocu._progress import SILENT, Progress
from fastmocu._samples.kernels.panel_products import LISTED, SPLIT
from fastmocu._samples.kernels.sweep import SMALLEST, Centred, sweep
from fastmocu._samples.pool import Pool
from fastmocu._samples.scoring import many_samples
from fastmocu._samples.scoring.centring import (
    centre_for_sweep,
    on_centred_chunks,
    per_candidate,
    without_twins,
)
from fastmocu._samples.scoring.gram import MAX_SAMPLES, Gram
from fastmocu._samples.scoring.passes import Passes
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Ints

SMALL = 3e7  # N T S below which planning would cost more than it could save

# u' G u is used while its likely error, GRAM_ERROR times its scale, is under ACCURACY times the
# top score. The pairwise form has no such cancellation.
GRAM_ERROR = 2.0**-49
ACCURACY = 5e-11
_LEAST_RTOL = 1e-5  # float32 seldom passes the check for less
_CHECKED, _MARGIN = 16, 20  # of each kind of candidate; the factor on their largest error
_CANDIDATES, _TARGETS = 64, 256
_MOST_NUMBERS = 1 << 21  # that are read of each pool


class Probe(NamedTuple):
    """Estimates of how much work a sweep has, from a few candidates and targets."""

    live: float  # the share of targets on which anything can be gained
    flippable: float  # the share of pairs whose label might flip
    width: float  # the columns of a live target
    dense_width: float  # the number of dense columns that would take as long to multiply

    @classmethod
    def of(cls, passes: Passes, probs: Floats | None = None) -> "Probe":
        """Measure a few rows of each pool. `probs` are some candidates that the caller has read."""
        pool, targets = passes.candidates, passes.targets
        if probs is None:
            probs = passes.read_candidates(evenly(len(pool), few_rows(_CANDIDATES, passes)))
        chunk = centre_for_sweep(probs, passes.weights)
        reach = np.sort(chunk.reach[chunk.order])
        some = evenly(len(targets), few_rows(_TARGETS, passes))
        parts = passes.with_targets(some, passes.share[some]).over_targets(_describe)
        spread, width, dense_width = np.concatenate(parts, axis=1)
        live = max(int(np.count_nonzero(width)), 1)
        flips = len(reach) - reach.searchsorted(1 / np.clip(spread, 1e-100, 1e100), "right")
        flippable = flips.mean() / max(len(reach), 1)
        return cls(live / len(some), flippable, width.sum() / live, dense_width.sum() / live)


def few_rows(wanted: int, passes: Passes) -> int:
    """Return how many rows to read for an estimate: `wanted`, or fewer if rows are very long."""
    classes = max(passes.candidates.n_classes, passes.targets.n_classes)
    return min(wanted, max(8, _MOST_NUMBERS // (classes * len(passes.weights))))


def _describe(targets: TargetCache) -> Floats:
    """Return [3, t]: each target's largest spread, its columns, and their cost in dense columns."""
    parts = []
    for block in targets.blocks():
        summary, columns = block.summary, block.columns
        width = np.where(columns.priority > 0, summary.width - targets.rule.settings.first, 0)
        dense = {SPLIT: 0.6 * width, **dict.fromkeys(LISTED, np.minimum(width, 2 + 0.1 * width))}
        parts.append([summary.top_spread, width, dense.get(columns.layout, width)])
    return np.concatenate(parts, axis=1)


def scores_within(passes: Passes, rtol: float, progress: Progress) -> Floats:
    """Return all scores, each off by at most `rtol` times the largest.

    They come from products in float32, if the leaders and a spread of the others show those to be
    good enough by a wide margin.
    """
    n, pool = len(passes.candidates), passes.candidates
    if rtol >= _LEAST_RTOL and n >= passes.tuning.rows_for_singles and not pool.has_long_rows:
        scores = exact_scores(passes, None, progress, singles=True)
        checked = np.union1d(np.abs(scores).argsort()[-_CHECKED:], evenly(n, _CHECKED))
        exact = exact_scores(passes, checked)
        if _MARGIN * np.abs(scores[checked] - exact).max() < rtol * np.abs(exact).max():
            return scores
    return exact_scores(passes, None, progress)


def exact_scores(
    passes: Passes, rows: Ints | None, progress: Progress = SILENT, singles: bool = False
) -> Floats:
    """Return the scores of the candidates at `rows`, or of all, in the loss's units.

    With `singles`, the sweep multiplies in float32.
    """
    n = len(passes.candidates) if rows is None else len(rows)
    job = partial(sums, singles=singles)
    if gram_pays(passes, n):
        smooth = passes.rule.settings.smooth
        for rebuild in (False, True):
            gram = passes.gram(rebuild)
            progress.start("scoring", n)
            if passes.rule.flips:
                scores, _, scale = passes.over_pairs(partial(job, gram), rows, progress)
            else:
                quadratic = partial(on_centred_chunks, gram.apply, passes.weights)
                scores, scale = smooth * passes.over_candidates(quadratic, rows, progress)
            if GRAM_ERROR * scale.max() <= ACCURACY * np.abs(scores).max():
                return scores * passes.loss.scale
            if not gram.has_drifted:
                break
    progress.start("scoring", n)
    return passes.over_pairs(partial(job, None), rows, progress)[0] * passes.loss.scale


def sums(
    gram: Gram | None,
    pool: Pool,
    targets: TargetCache,
    first: bool,
    progress: Progress,
    singles: bool = False,
) -> Floats:
    """Return [3, n]: each candidate's sums of weighted gains and their squares, and an error.

    With `gram`, the smooth term comes from that matrix, and the last row is the scale of its
    rounding error. Both are added only if this is the `first` part of the targets.
    """
    if pool.has_long_rows and gram is None:
        return many_samples.sums(pool, targets, progress)
    rule = targets.rule
    settings = rule.settings if gram is None else flips_alone(rule.settings)
    parts = []
    for _, probs in pool.chunks():
        chunk, left = centre_for_sweep(probs, targets.weights), float(len(probs))
        out = np.zeros((3, len(chunk.reach)))
        if gram is not None and first:
            out[::2] = rule.settings.smooth * gram.apply(chunk)
        if has_twins := chunk.mass.shape[1] == 1 and len(chunk.order) > len(targets.weights):
            chunk, left_out, twins = without_twins(chunk, targets.weights)
        for block in targets.blocks(least_priority(chunk) if settings.stop == STAIRCASE else 0.0):
            columns = block.columns.in_singles() if singles else block.columns
            sweep(rule.gain, chunk, columns, settings, out)
            done = len(probs) * len(block.columns.weight) / len(targets)
            progress.advance(done)
            left -= done
        if left > 0:
            progress.advance(left)
        if has_twins:
            out[:, left_out] = out[:, twins]
        parts.append(per_candidate(out, len(probs)))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def flips_alone(settings: Settings) -> Settings:
    """Return settings that sweep only the flip term, for when a `Gram` gives the smooth term."""
    return settings._replace(stop=STAIRCASE, smooth=0.0)


def least_priority(chunk: Centred) -> float:
    """Return the priority that a target must exceed for a candidate here to flip its label."""
    return 1 / max(float(chunk.reach.max()), SMALLEST)


pairwise_sums = partial(sums, None)


def gram_pays(passes: Passes, n: int, probe: Probe | None = None, column: float = 1.0) -> bool:
    """Return whether a `Gram` gives n candidates' smooth terms more cheaply than the sweep does.

    `column` is the cost of a column in the sweep, relative to a dense one in float64.
    """
    rule, size, n_targets = passes.rule, len(passes.weights), len(passes.targets)
    if not rule.settings.smooth or size > MAX_SAMPLES:
        return False
    if passes.tuning.always_use_gram or n * n_targets * size < SMALL + 2 * passes.latency:
        return passes.tuning.always_use_gram
    n_classes = passes.targets.n_classes
    columns = n_targets * (1 if rule.flips or n_classes == 2 else n_classes)
    building = 0.0
    if not passes.has_gram:
        building = columns * size / (2 * n * (passes.candidates.n_classes - 1))
        building *= probe.live if probe else 1
    cost = 1.5 * (size + building) / column
    if cost >= columns or rule.settings.stop != NEVER:
        return cost < columns
    # A flip term needs the regret column wherever a label can flip, so only the rest is saved.
    probe = probe or Probe.of(passes)
    return cost < columns * (probe.live - probe.flippable)
