"""Does the sweep's work for pools with so many samples that a chunk holds only a few rows.

Rows are first read whole, for their means and labels. The products of a large tile of candidates
and targets are then summed over blocks of samples, so time stays linear in their number.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmocu._jit.compile import threads_for
from fastmocu._jit.vector import LANES
from fastmocu._progress import Progress
from fastmocu._samples.kernels.candidates import centre_samples
from fastmocu._samples.kernels.panel_products import DENSE, MULTIPLIERS, SPLIT
from fastmocu._samples.kernels.sample_blocks import Wanted, add_products
from fastmocu._samples.kernels.sweep import Centred, Columns, sweep
from fastmocu._samples.kernels.targets import GAPS, Summary
from fastmocu._samples.pool import Pool, rows_per_task
from fastmocu._samples.scoring.centring import centre_for_sweep, per_candidate
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._types import Floats, Ints

_TILE_PROBABILITIES = 2048  # rows times classes, on each side
_HELD_BYTES = 48 << 20  # on each side, of a pool that can only be read in whole rows
_SAMPLES = 520  # at a time; a power of two would make the rows collide in the cache
_EPILOGUE_ROWS = 8 * LANES  # rows whose epilogues are run in one call
_WORTH_SPLITTING = 2 * MULTIPLIERS[SPLIT].group * LANES  # rows; that tile takes whole groups
_MIRRORED_SPREAD = 1 / 16  # a product read from its mirror image loses at most a factor 1 / this


class _LongRows(NamedTuple):
    """A tile of candidates whose centred rows are remade when needed, as w (l - pivot - rest)."""

    rows: slice
    lanes: Centred
    pivot: Floats  # [n, C or 1]
    rest: Floats


def sums(pool: Pool, targets: TargetCache, progress: Progress) -> Floats:
    """Return the [3, n] sums of `exact.sums`, for a pool with long rows."""
    ours = [_candidates(pool, rows, targets.weights) for rows in _tiles(pool)]
    outs = [np.zeros((3, len(tile.lanes.reach))) for tile in ours]
    for rows, summary in _target_tiles(targets):
        columns = targets.columns(summary, targets.share[rows], DENSE)
        for tile, out in zip(ours, outs, strict=True):
            work = len(tile.pivot) * len(summary.labels) / len(targets)
            if len(columns.order):
                products = _products(pool, tile, targets, rows, summary, columns, progress, work)
                _add_gains(tile.lanes, products, columns, targets, out)
            else:
                progress.advance(work)
    parts = [per_candidate(out, len(tile.pivot)) for tile, out in zip(ours, outs, strict=True)]
    return np.concatenate(parts, axis=1)


def _tile_rows(pool: Pool) -> int:
    rows = _TILE_PROBABILITIES // pool.n_classes
    held = _HELD_BYTES // (8 * int(np.prod(pool.source.shape[1:])))
    return max(1, rows if pool.is_array else min(rows, held))


def _tiles(pool: Pool) -> list[slice]:
    size = _tile_rows(pool)
    return [slice(i, min(i + size, len(pool))) for i in range(0, len(pool), size)]


def _candidates(pool: Pool, rows: slice, weights: Floats) -> _LongRows:
    parts, heaviest = [], weights.argmax()
    for start in range(rows.start, rows.stop, pool.chunk_rows):
        probs = pool.read(start, min(start + pool.chunk_rows, rows.stop))
        chunk = centre_for_sweep(probs, weights, apart_from=2)
        pivot = probs[..., heaviest].copy()
        shape = (len(probs), -1, len(weights))
        rest = chunk.rows.reshape(shape)[..., heaviest] / -weights[heaviest]
        parts.append((chunk.mass, chunk.swing, chunk.error, chunk.reach, pivot, rest))
    mass, swing, error, reach, pivot, rest = map(np.concatenate, zip(*parts, strict=True))
    lanes = Centred(np.empty(0), mass, swing, error, reach, np.arange(len(reach)))
    return _LongRows(rows, lanes, pivot, rest)


def _target_tiles(targets: TargetCache) -> Iterator[tuple[slice, Summary]]:
    """Yield each tile of targets as its rows and its `Summary`, with `values` left empty."""
    size, start, parts = _tile_rows(targets.pool), 0, []
    for block in targets.blocks():
        parts.append(block.summary._replace(values=np.empty(0)))
        stop = block.rows.stop
        if stop == len(targets) or stop + targets.pool.chunk_rows - start > size:
            summary = Summary(*map(np.concatenate, zip(*parts, strict=True)))
            yield slice(start, stop), summary._replace(first=summary.width.cumsum() - summary.width)
            start, parts = stop, []


def _products(
    pool: Pool,
    tile: _LongRows,
    targets: TargetCache,
    rows: slice,
    summary: Summary,
    columns: Columns,
    progress: Progress,
    work: float,
) -> Floats:
    """Return the product of each target column with each candidate, [R, n], or 0 where unused."""
    n, same = len(tile.lanes.reach), pool is targets.pool and tile.rows == rows
    whole = same and n == len(tile.pivot) == len(pool)  # and each row has one lane
    picks = _picks(tile.lanes, targets, summary, columns)
    mirrored = _mirrored(tile, targets, summary, picks) if whole else picks[:0]
    gaps, ranks = summary.first[mirrored] + 1, np.full(len(picks), n)
    ranks[picks.searchsorted(gaps)] = np.arange(len(gaps))
    order = np.r_[mirrored, np.delete(np.arange(n), mirrored)]
    layout = SPLIT if targets.is_split and len(pool) >= _WORTH_SPLITTING else DENSE
    wanted = Wanted(order, len(mirrored), picks, ranks, layout)

    out = np.zeros((summary.width.sum(), n + -n % LANES))
    likeliest = tile.lanes.mass.reshape(len(tile.pivot), -1).argmax(axis=1)
    blocks = pool.by_samples(tile.rows, _SAMPLES)
    others = None if same else targets.pool.by_samples(rows, _SAMPLES)
    for samples, ours in blocks:
        theirs = ours if others is None else next(others)[1]
        centred, weights = np.empty(ours.shape), targets.weights[samples]
        arguments = ours, weights, tile.pivot, tile.rest, likeliest, centred
        centre_samples(threads_for(ours.size), len(ours), rows_per_task(ours), *arguments)
        values = targets.values_of_samples(theirs, summary)
        add_products(centred.reshape(n, -1), values, wanted, out)
        progress.advance(work * ours.shape[2] / pool.n_samples)

    signs, known = 2.0 * summary.labels[mirrored] - 1, out[gaps, : len(gaps)]
    images = known.T * signs * signs[:, None]
    out[gaps, : len(gaps)] = np.where(np.tri(len(gaps), dtype=bool), known, images)
    return out.take(order.argsort(), axis=1)


def _picks(lanes: Centred, targets: TargetCache, summary: Summary, columns: Columns) -> Ints:
    """Return the positions in `summary.values` of the columns that the sweep may use, in order."""
    settings, order, place = targets.rule.settings, np.sort(columns.order), np.arange(targets.width)
    reach = max(float(lanes.reach.max()), 1e-300)
    used = (place < settings.screened) | (summary.spread[order] > 0.999 / reach)
    used &= (place >= settings.first) & (place < summary.width[order, None])
    return (summary.first[order, None] + place)[used]


def _mirrored(tile: _LongRows, targets: TargetCache, summary: Summary, picks: Ints) -> Ints:
    """Return the rows among which half of the gaps' products follow from the other half.

    The pool must be its own targets. With two classes a gap is +-(2 l - 1), so Cov(l_i, g_t) =
    +-Cov(l_t, g_i). Gaps are not centred, so one that hardly varies would lose digits. Copies are
    left out, to keep their bits equal.
    """
    if targets.rule.kind != GAPS or targets.width != 2 or not targets.loss.zero_one:
        return picks[:0]
    moments = np.c_[tile.lanes.mass, tile.lanes.swing, tile.pivot]
    _, group, copies = np.unique(moments, axis=0, return_inverse=True, return_counts=True)
    varies = summary.spread[:, 1] > _MIRRORED_SPREAD
    return np.flatnonzero(varies & np.isin(summary.first + 1, picks) & (copies[group.ravel()] == 1))


def _add_gains(
    lanes: Centred, products: Floats, columns: Columns, targets: TargetCache, out: Floats
) -> None:
    """Add to `out` the gains that follow from `products`, which are already worked out.

    The sweep is reused for this: given the identity matrix as its candidates and the products as
    its columns, it hands those products to the epilogue unchanged.
    """
    for start in range(0, len(lanes.reach), _EPILOGUE_ROWS):
        part = slice(start, min(start + _EPILOGUE_ROWS, len(lanes.reach)))
        n = part.stop - start
        chunk = Centred._make([np.eye(n)[:, None], *(x[part] for x in lanes[1:-1]), np.arange(n)])
        sums, known = np.zeros((2, n)), columns._replace(values=products[:, part].copy())
        sweep(targets.rule.gain, chunk, known, targets.rule.settings, sums)
        out[:2, part] += sums
