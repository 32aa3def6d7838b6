"""The expected value of perfect information: what a target gains if the true sample is revealed.

The criterion's own epilogue works it out, for a made-up candidate whose outcomes are the samples.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._epilogues.interface import APART, STATE, Gain, Products, Settings, compiled_epilogue
from fastmocu._jit.compile import Kernel, call, threads_for
from fastmocu._jit.reductions import moments
from fastmocu._jit.scratch import floats_at, ints_at, scratch
from fastmocu._jit.vector import (
    LANES,
    address,
    advance,
    lane_sum,
    load,
    padded,
    splat,
    store,
)
from fastmocu._samples.kernels.sweep import SMALLEST, Columns
from fastmocu._types import Floats


class _KnowingScratch(NamedTuple):
    products: int
    lanes: int
    centres: int
    means: int
    extras: int
    one: int
    end: int


def gain_of_knowing(gain: Gain, columns: Columns, settings: Settings, weights: Floats) -> Floats:
    """Return each target's gain from knowing the true sample, or 0 if not in `columns.order`."""
    n, width = len(columns.order), columns.mean.shape[1]
    inverse = np.divide(1, weights, out=np.zeros_like(weights), where=weights > SMALLEST)
    threads, out = threads_for(3 * n * width * len(weights)), np.zeros(len(columns.mean))
    work = scratch(
        threads, _KnowingScratch(width * LANES, (STATE + 3) * LANES, width, width, width, 1, 1)
    )
    epilogue, masses = compiled_epilogue(gain, APART).address, padded(np.array([weights, inverse]))
    _know(threads, n, 4, epilogue, columns, settings, masses, *work, out)
    return out


@Kernel
def _know(
    thread: int,
    start: int,
    stop: int,
    epilogue: int,
    columns: Columns,
    settings: Settings,
    masses: Floats,
    work: Floats,
    at: _KnowingScratch,
    out: Floats,
) -> None:
    size, w = columns.values.shape[1], address(masses)
    products, lanes = floats_at(work, thread, at.products), floats_at(work, thread, at.lanes)
    means, extras = floats_at(work, thread, at.means), floats_at(work, thread, at.extras)
    centres, one = floats_at(work, thread, at.centres), floats_at(work, thread, at.one)
    end = ints_at(work, thread, at.end)
    one[0] = 1.0
    for t in columns.order[start:stop]:
        values = advance(address(columns.values), (columns.first[t] + settings.first) * size)
        end[0] = width = columns.width[t] - settings.first
        for j in range(width):
            centres[j] = moments(w, advance(values, j * size), size, 0.0, 1.0)[0]
            means[j] = columns.mean[t, j + settings.first]
            extras[j] = columns.extra[t, j + settings.first]
        for k in range(STATE + 3):
            store(lanes, k, splat(0.0))
        for k in range(masses.shape[1] // LANES):
            for j in range(width):
                row, whole = advance(values, j * size + k * LANES), (k + 1) * LANES <= size
                store(products, j, load(row, 0) if whole else splat(0.0))
                for s in range(0 if whole else size % LANES):
                    products[j * LANES + s] = row[s]
                store(products, j, (load(products, j) - centres[j]) * load(w, k))
            store(lanes, STATE, load(w, k))
            store(lanes, STATE + 1, load(advance(w, masses.shape[1]), k))
            block = Products(products, means, extras, extras, one, end, 1, 1, width)
            call(epilogue, (block, lanes, settings))
        out[t] = lane_sum(load(lanes, 0))
