"""Upper bounds on weighted-MOCU and ELR scores. docs/method.md proves them.

Both add a bound on the flip term to the quadratic term, which is exact.
"""

import functools
import itertools
import operator
from collections.abc import Iterator

import numpy as np

from fastmocu._data.pool import Pool
from fastmocu._kernels.products import project
from fastmocu._kernels.sweep import STAIRCASE, Candidates, Columns, Settings, sweep
from fastmocu._progress import Progress
from fastmocu._scorers.sampled.centring import centre
from fastmocu._scorers.sampled.exact import least_priority, total_gram
from fastmocu._scorers.sampled.gram import Gram
from fastmocu._scorers.sampled.passes import Passes
from fastmocu._scorers.sampled.rules import FlipBound
from fastmocu._scorers.sampled.target_cache import Block, TargetCache
from fastmocu._types import Floats, Ints

# Relative to its scale, the rounding of any sum here is below this, up to the largest S accepted
# by the callers.
_ROUNDING = 1e-11
_KNOTS = np.r_[0.0, np.geomspace(1e-6, 1e4, 1024)]
_PROJECTED_BYTES = 64 << 20  # of candidates, held while the targets pass by once


def coarse_bounds(passes: Passes, indices: Ints, progress: Progress) -> Floats:
    """[2, n]: bounds on the quadratic term and on the flip term, with no pass over pairs."""
    gram = total_gram(passes) if passes.rule.settings.smooth else None
    envelope = passes.sum_over_targets(_envelope, operator.add)
    job = functools.partial(_coarse, gram, envelope, passes.rule.settings.smooth, passes.weights)
    progress.start("bounding", len(indices))
    return passes.over_candidates(job, indices, progress) * passes.loss.scale


def _envelope(targets: TargetCache) -> Floats:
    """[2, knots]: sums of p sd(g) and of p E[g], binned by the knot above E[g] / sd(g)."""
    total = np.zeros((2, len(_KNOTS) + 1))
    for block in targets.blocks():
        summary = block.summary
        t, j = np.nonzero(summary.spread)
        bins = np.searchsorted(_KNOTS, 1 / summary.spread[t, j])
        for row, values in enumerate((np.sqrt(summary.variance[t, j]), summary.mean[t, j])):
            total[row] += np.bincount(bins, block.columns.weight[t] * values, len(_KNOTS) + 1)
    return total


def _coarse(
    gram: Gram | None,
    envelope: Floats,
    smooth: float,
    weights: Floats,
    pool: Pool,
    progress: Progress,
) -> Floats:
    # By Cauchy-Schwarz an outcome's flips sum to at most m H(sd(l) / m), where H(x) is the sum of
    # p max(0, x sd(g) - E[g]). H is convex, so its chords between the knots lie above it.
    slope, offset = envelope.cumsum(axis=1)
    heights = _KNOTS * slope[:-1] * (1 + _ROUNDING) - offset[:-1]
    out = np.zeros((2, len(pool)))
    for rows, probs in pool.chunks():
        chunk = centre(probs, weights)
        if gram is not None:
            value, scale = gram.apply(chunk)
            out[0, rows] = smooth * (value + _ROUNDING * scale)
        swing = chunk.swing * (1 + _ROUNDING)
        beyond = slope[-1] * np.maximum(swing - _KNOTS[-1], 0)
        flips = chunk.mass * (np.interp(swing, _KNOTS, heights) + beyond)
        # Two outcomes move a gap in opposite directions, so only one of them can flip it.
        out[1, rows] = flips.max(axis=1) if flips.shape[1] == 2 else flips.sum(axis=1)
        progress.advance(len(probs))
    return out


def scaled_rows(passes: Passes, indices: Ints) -> Floats:
    """These candidates' sqrt(w) (l - m), one row per free outcome, at a convenient scale."""
    pool = passes.candidates.subset(indices)
    chunks = [centre(probs, passes.weights).rows for _, probs in pool.chunks()]
    rows = np.concatenate(chunks).reshape(-1, pool.n_samples) * _inverse_root(passes.weights)
    return rows / (np.abs(rows).max() or 1)


def principal_directions(rows: Floats) -> Iterator[tuple[Floats, float]]:
    """Orthonormal bases of growing rank, each with the relative norm of what it leaves of `rows`.

    A few power iterations per direction are enough, as the basis affects only how tight a bound
    is. An SVD would leave BLAS threads spinning into the kernels that follow.
    """
    rest, total = rows.copy(), float(np.square(rows).sum())
    basis = np.empty((0, rows.shape[1]))
    norms = np.einsum("ns,ns->n", rest, rest)
    while len(basis) < min(rows.shape) and norms.sum() > 1e-14 * total:
        direction = rest[norms.argmax()]
        for _ in range(3):
            direction = np.einsum("n,ns->s", np.einsum("ns,s->n", rest, direction), rest)
            direction /= np.abs(direction).max()
        for _ in range(2):
            direction -= np.einsum("k,ks->s", np.einsum("ks,s->k", basis, direction), basis)
        direction /= np.sqrt(np.square(direction).sum())
        rest -= np.outer(np.einsum("ns,s->n", rest, direction), direction)
        basis, norms = np.vstack([basis, direction]), np.einsum("ns,ns->n", rest, rest)
        yield basis, float(np.sqrt(norms.sum() / total))


def least_rank(rows: Floats, residual: float) -> float:
    """No fewer directions can leave so small a relative residual."""
    products = project(rows, rows)
    return ((1 - residual**2) * products.trace()) ** 2 / (np.square(products).sum() or 1)


def basis_of(rows: Floats, rank: int) -> Floats:
    """Up to `rank` principal directions, and at least one."""
    bases = [basis for basis, _ in itertools.islice(principal_directions(rows), rank)]
    return bases[-1] if bases else np.eye(1, rows.shape[1])


def projected_bounds(
    passes: Passes, indices: Ints, basis: Floats, bound: FlipBound, progress: Progress
) -> Floats:
    """A bound on the flip term from the products in the span of `basis`, [k, S] and orthonormal.

    Each product is then known to within the product of the two residual norms.
    """
    progress.start(f"bounding at rank {len(basis)}", len(indices))
    job = functools.partial(_projected, basis, bound)
    return passes.over_pairs(job, indices, progress) * passes.loss.scale


def _projected(
    basis: Floats,
    bound: FlipBound,
    pool: Pool,
    targets: TargetCache,
    first: bool,
    progress: Progress,
) -> Floats:
    settings = Settings(bound.first, 1, STAIRCASE, targets.rule.settings.parameter, 0.0)
    group = max(1, _PROJECTED_BYTES // (8 * pool.n_classes * (len(basis) + 4)))
    results = []
    for start in range(0, len(pool), group):
        part = pool.subset(np.arange(start, min(start + group, len(pool))))
        chunks = [_project_candidates(probs, targets.weights, basis) for _, probs in part.chunks()]
        outs = [np.zeros((2, len(chunk.order))) for chunk in chunks]
        least = min(map(least_priority, chunks))
        for block in targets.blocks(least):
            columns = _project_targets(block, targets.weights, basis, least)
            for chunk, out in zip(chunks, outs, strict=True):
                sweep(bound.gain, chunk, columns, settings, out)
            progress.advance(len(part) * len(block.columns.weight) / len(targets))
        results += [out[0] for out in outs]
    return np.concatenate(results)


def _inverse_root(weights: Floats) -> Floats:
    return np.divide(1, np.sqrt(weights), out=np.zeros_like(weights), where=weights > 0)


def _project_candidates(probs: Floats, weights: Floats, basis: Floats) -> Candidates:
    chunk = centre(probs, weights)
    rows = project(chunk.rows, basis * _inverse_root(weights))
    norm = chunk.swing * chunk.mass  # sd(l)
    every = np.concatenate([rows, rows.sum(axis=1, keepdims=True)], axis=1)
    kept = np.square(every / np.maximum(norm, 1e-300)[..., None]).sum(axis=2)
    residual = norm * np.sqrt(np.maximum(1 - kept, 0) + _ROUNDING)
    return chunk._replace(rows=rows, residual=residual)


def _project_targets(block: Block, weights: Floats, basis: Floats, least: float) -> Columns:
    """The block's targets whose priority is above `least`."""
    summary, columns = block.summary, block.columns
    some = columns.order[columns.priority[columns.order] > least]
    scaled = basis * np.sqrt(weights)
    mean, variance = summary.mean[some], summary.variance[some]
    stored_mean = mean - np.maximum(summary.low[some], 0)
    values = project(summary.values[some], scaled) - stored_mean[..., None] * scaled.sum(axis=1)
    left = np.maximum(variance - np.square(values).sum(axis=2), 0)
    residual = np.sqrt(left + _ROUNDING * (variance + mean**2))
    weight, priority, order = columns.weight[some], columns.priority[some], np.arange(len(some))
    return Columns(values, mean, summary.spread[some], residual, weight, priority, order)
