"""Centres chunks of candidates for the sweep, and works out BALD from the centred rows."""

from collections.abc import Callable

import numpy as np

from fastmocu._jit.compile import threads_for
from fastmocu._jit.scratch import scratch
from fastmocu._jit.vector import padded
from fastmocu._progress import Progress
from fastmocu._samples.kernels import candidates as kernels
from fastmocu._samples.kernels.sweep import Centred
from fastmocu._samples.pool import Pool, rows_per_task
from fastmocu._types import Floats, Ints

_WORTH_SORTING = 128
_APART_FROM = 5  # outcomes; with fewer, the product that subtraction saves is worth more


def _blank(
    probs: Floats, weights: Floats, n: int, free: int, outcomes: int, spare: Floats | None
) -> Centred:
    size = probs.shape[2]
    if size != len(weights):
        raise ValueError(f"a chunk of the pool has {size} samples, but there are {len(weights)}")
    shape = (n, outcomes)
    mass, swing, error = np.empty(shape), np.empty(shape), np.empty(shape)
    rows = np.empty((n, free, size)) if spare is None else spare[:n]
    return Centred(rows, mass, swing, error, np.empty(n), np.empty(n, np.int64))


def centre(probs: Floats, weights: Floats, spare: Floats | None = None) -> Centred:
    """Return the centred likelihoods of a chunk of candidates, as the sweep reads them.

    `spare` is an earlier result's `rows`, to be written over. That saves time where new memory is
    slow, as on Dask's workers.
    """
    n, free = len(probs), max(1, probs.shape[1] - 1)
    chunk = _blank(probs, weights, n, free, free + 1, spare)
    kernels.centre(threads_for(1.5 * probs.size), n, rows_per_task(probs), probs, weights, chunk)
    if n > _WORTH_SORTING:
        chunk.order[::-1] = chunk.reach.argsort()
    return chunk


def centre_for_sweep(
    probs: Floats, weights: Floats, apart_from: int = _APART_FROM, spare: Floats | None = None
) -> Centred:
    """Do what `centre` does, but from `apart_from` outcomes on make each a candidate of its own.

    Outcomes on which all samples agree are then left out of the order.
    """
    n, outcomes, _ = probs.shape
    if outcomes < apart_from:
        return centre(probs, weights, spare)
    chunk = _blank(probs, weights, n * outcomes, 1, 1, spare)
    threads = threads_for(1.5 * probs.size)
    kernels.centre_apart(threads, n, rows_per_task(probs), probs, weights, chunk)
    return chunk._replace(order=chunk.reach.argsort()[::-1][: np.count_nonzero(chunk.reach)].copy())


def on_centred_chunks(
    function: Callable[[Centred], Floats], weights: Floats, pool: Pool, progress: Progress
) -> Floats:
    """Apply `function` to each centred chunk, and join the results along their last axis."""
    parts = []
    for _, probs in pool.chunks():
        parts.append(function(centre(probs, weights)))
        progress.advance(len(probs))
    return np.concatenate(parts, axis=-1)


def without_twins(chunk: Centred, weights: Floats) -> tuple[Centred, Ints, Ints]:
    """Drop from a chunk's order the repeats of outcomes that one sample alone allows.

    A lone tree's vote is such an outcome. Returns the new chunk, the positions of the dropped
    outcomes, and for each the position of the equal one that was kept.
    """
    lone = chunk.order[np.isin(chunk.mass[chunk.order, 0], weights)]
    rows = chunk.rows[lone, 0]
    _, first, group = np.unique(rows.argmax(axis=1), return_index=True, return_inverse=True)
    twins = lone[first[group]]
    same = (rows == rows[first[group]]).all(axis=1) & (twins != lone)
    same &= chunk.mass[lone, 0] == chunk.mass[twins, 0]
    order = chunk.order[~np.isin(chunk.order, lone[same])]
    return chunk._replace(order=order), lone[same], twins[same]


def per_candidate(sums: Floats, n: int) -> Floats:
    """Return [k, n] sums for n candidates, from sums that may have a column for each outcome.

    sums[1] holds sums of squares, of which the result is an upper bound (Minkowski's inequality).
    """
    if sums.shape[1] == n:
        return sums
    total = sums.reshape(len(sums), n, -1).sum(axis=2)
    total[1] = np.square(np.sqrt(sums[1]).reshape(n, -1).sum(axis=1))
    return total


def power(chunk: Centred, n: int) -> Floats:
    """Return each of the chunk's n candidates' power: min(1, sum over outcomes of Var(l) / m)."""
    return np.minimum((chunk.swing * chunk.mass * chunk.swing).reshape(n, -1).sum(axis=1), 1)


def bald(chunk: Centred, weights: Floats) -> Floats:
    """Return the mutual information between each candidate's outcome and the sample."""
    inverse = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
    both, n = padded(np.array([weights, inverse])), len(chunk.rows)
    threads = threads_for(6 * chunk.rows.size)
    work, out = scratch(threads, kernels.BaldScratch(*[both.shape[1]] * 2)), np.empty(n)
    kernels.bald(threads, n, rows_per_task(chunk.rows), chunk, both, *work, out)
    return out
