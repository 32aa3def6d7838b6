"""Chunks of candidates, centred for the sweep, and BALD, which needs nothing more."""

import numpy as np

from fastmocu._data.pool import ROWS_PER_TASK
from fastmocu._kernels import candidates as kernels
from fastmocu._kernels.scratch import scratch
from fastmocu._kernels.simd.compile import threads_for
from fastmocu._kernels.simd.vector import LANES
from fastmocu._kernels.sweep import Candidates
from fastmocu._types import Floats

_WORTH_SORTING = 128


def centre(probs: Floats, weights: Floats) -> Candidates:
    """From a chunk of a pool."""
    n, stored, size = probs.shape
    if size != len(weights):
        raise ValueError(f"a chunk of the pool has {size} samples, but there are {len(weights)}")
    free = max(1, stored - 1)
    shape = (n, free + 1)
    mass, swing, residual = np.empty(shape), np.empty(shape), np.empty(shape)
    rows, reach, order = np.empty((n, free, size)), np.empty(n), np.empty(n, np.int64)
    chunk = Candidates(rows, mass, swing, residual, reach, order)
    threads = threads_for(1.5 * probs.size)
    kernels.centre(threads, n, ROWS_PER_TASK, probs, weights, chunk)
    if n > _WORTH_SORTING:
        chunk.order[::-1] = reach.argsort()
    return chunk


def bald(chunk: Candidates, weights: Floats) -> Floats:
    """The mutual information between the outcome and the sample."""
    n, size = len(chunk.rows), len(weights)
    padded = np.zeros((2, size + -size % LANES))
    padded[0, :size] = weights
    np.divide(1, weights, out=padded[1, :size], where=weights > 0)
    threads = threads_for(6 * chunk.rows.size)
    sizes = kernels.InformationParts(padded.shape[1], padded.shape[1])
    work, out = scratch(threads, sizes), np.empty(n)
    kernels.information(threads, n, ROWS_PER_TASK, chunk, padded, *work, out)
    return out
