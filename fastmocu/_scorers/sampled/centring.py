"""Chunks of candidates, centred for the sweep, and the baselines that need nothing more."""

import numpy as np

from fastmocu._data.pool import ROWS_PER_TASK
from fastmocu._kernels import candidates as kernels
from fastmocu._kernels.simd.compile import threads_for
from fastmocu._kernels.simd.vector import LANES
from fastmocu._kernels.sweep import Candidates
from fastmocu._types import Floats

_WORTH_SORTING = 128


def centre(probs: Floats, weights: Floats) -> Candidates:
    """From a chunk of a pool. Its `slack` is each outcome's sd(l) / m."""
    n, stored, size = probs.shape
    free = max(1, stored - 1)
    mass, spread, reach = np.empty((n, free + 1)), np.empty((n, free + 1)), np.empty(n)
    chunk = Candidates(np.empty((n, free, size)), mass, spread, reach, np.empty(n, np.int64))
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
    work, out = np.zeros((threads, *padded.shape)), np.empty(n)
    kernels.information(threads, n, ROWS_PER_TASK, chunk, padded, work, out)
    return out


def entropy(chunk: Candidates, weights: Floats) -> Floats:
    """The entropy of the outcome."""
    mass = np.sort(chunk.mass, axis=1)
    rare, rest = mass[:, :-1], mass[:, :-1].sum(axis=1)
    # The likeliest mass is too close to 1 to take its logarithm directly.
    logs = np.log(rare, out=np.zeros_like(rare), where=rare > 0)
    return 0.0 - (rare * logs).sum(axis=1) - (1 - rest) * np.log1p(-rest)
