"""The sweep over targets that each have weights of their own: those after one path of labels.

The candidates are transposed once, and each panel is centred anew for each path.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._epilogues.interface import STATE, Gain, Products, Settings, compiled_epilogue
from fastmocu._jit.compile import Kernel, call, inline, threads_for
from fastmocu._jit.scratch import floats_at, ints_at, scratch
from fastmocu._jit.vector import (
    LANES,
    TILE,
    Pointer,
    address,
    advance,
    fma,
    load,
    maximum,
    splat,
    store,
    where,
)
from fastmocu._samples.kernels import panel_products
from fastmocu._samples.kernels.sweep import BLOCK, SMALLEST, Columns, epilogue_form, gather
from fastmocu._types import Floats, Ints

_TASK_TARGETS, _TASK_PANELS = 64, 16


class Outcomes(NamedTuple):
    """The likelihoods of n candidates' outcomes, as panels. Those that never vary are left out."""

    panels: Floats  # [p, S, LANES]
    owners: Ints  # the candidate in each lane that is used
    n: int
    per_lane: int  # 2 if a lane stands for its complement too, and else 1

    @classmethod
    def of(cls, probs: Floats) -> "Outcomes":
        """From candidates as a pool serves them."""
        n, stored, size = probs.shape
        rows = probs[:, -1] if stored <= 2 else probs.reshape(-1, size)
        used = np.flatnonzero((rows != rows[:, :1]).any(axis=1))
        lanes = rows[np.resize(used, len(used) + -len(used) % LANES)]
        panels = lanes.reshape(-1, LANES, size).transpose(0, 2, 1).copy()
        return cls(panels, used // (len(rows) // n), n, 2 if stored <= 2 else 1)


class _PathScratch(NamedTuple):
    panel: int
    lanes: int
    products: int
    means: int
    extras: int
    errors: int
    weights: int
    starts: int
    ends: int


def sweep_paths(
    gain: Gain,
    outcomes: Outcomes,
    columns: Columns,
    settings: Settings,
    weights: Floats,
    path: Ints,
) -> Floats:
    """Return each candidate's sum of weighted gains, where target t is under weights[path[t]].

    It is quickest if the targets of one path follow one another in `columns.order`.
    """
    (n_panels, depth, _), width = outcomes.panels.shape, columns.mean.shape[1]
    if not depth == weights.shape[1] == columns.values.shape[1]:
        raise ValueError(f"the candidates have {depth} samples, unlike the paths or the targets")
    room = max(BLOCK, width) + TILE
    threads = threads_for(outcomes.panels.size * len(columns.order) / 8)
    sizes = depth * LANES, (STATE + 6) * LANES, 3 * room * LANES, *[room] * 6
    work = scratch(threads, _PathScratch(*sizes))
    out = np.zeros((-(-len(columns.order) // _TASK_TARGETS), n_panels * LANES))
    epilogue = compiled_epilogue(gain, epilogue_form(outcomes.per_lane, width, settings))
    code = panel_products.compiled(panel_products.DENSE).address, epilogue.address
    paths = weights, weights.argmax(axis=1), path
    tasks = len(out) * -(-n_panels // _TASK_PANELS)
    _sweep_paths(threads, tasks, 1, *code, outcomes.panels, columns, settings, *paths, *work, out)
    totals = out.sum(axis=0)[: len(outcomes.owners)]
    return np.bincount(outcomes.owners, totals, outcomes.n).astype(np.float64)


@inline
def _centre(
    like: Pointer, w: Pointer, depth: int, heaviest: int, out: Pointer, lanes: Pointer
) -> None:
    """Do for a panel what `candidates.centre` does for a row, and fill in its outcomes' state."""
    pivot = load(like, heaviest)
    rest = mass = other = splat(0.0)
    for s in range(depth):
        value = load(like, s)
        rest, mass = fma(value - pivot, w[s], rest), fma(value, w[s], mass)
        other = fma(1.0 - value, w[s], other)
    for s in range(depth):
        store(out, s, ((load(like, s) - pivot) - rest) * w[s])
    for y in range(2):
        own = other if y else mass
        store(lanes, STATE + 3 * y, own)
        store(lanes, STATE + 3 * y + 1, where(own > SMALLEST, 1.0 / maximum(own, SMALLEST), 0.0))


@Kernel
def _sweep_paths(
    thread: int,
    start: int,
    stop: int,
    multiplier: int,
    epilogue: int,
    panels: Floats,
    columns: Columns,
    settings: Settings,
    weights: Floats,
    heaviest: Ints,
    path: Ints,
    work: Floats,
    at: _PathScratch,
    out: Floats,
) -> None:
    """Add the gains of some panels on the k-th few targets to out[k], for the task `start`."""
    n_panels, depth, _ = panels.shape
    one = min(n_panels, 1)  # a literal would have a type of its own
    room = max(BLOCK, columns.mean.shape[1]) + TILE
    panel, lanes = floats_at(work, thread, at.panel), floats_at(work, thread, at.lanes)
    products, shares = floats_at(work, thread, at.products), floats_at(work, thread, at.weights)
    means, extras = floats_at(work, thread, at.means), floats_at(work, thread, at.extras)
    starts, ends = ints_at(work, thread, at.starts), ints_at(work, thread, at.ends)
    errors, source = floats_at(work, thread, at.errors), address(columns.values)
    for k in range(STATE + 6):
        store(lanes, k, splat(0.0))

    part, first = start % len(out), start // len(out) * _TASK_PANELS
    totals, position = advance(address(out), part * out.shape[1]), part * _TASK_TARGETS
    last = min(position + _TASK_TARGETS, len(columns.order))
    while position < last:
        p, count, size = path[columns.order[position]], 0, 0
        while position < last:
            t = columns.order[position]
            if path[t] != p or count + columns.width[t] > room - TILE:
                break
            before = count
            count = gather(columns, t, np.inf, settings, count, (starts, means, extras, errors))
            if count > before:
                ends[size], shares[size] = count, columns.weight[t]
                size += 1
            position += 1
        w = advance(address(weights), p * depth)
        for i in range(first, min(first + _TASK_PANELS, n_panels)):
            like = advance(address(panels), i * depth * LANES)
            _centre(like, w, depth, heaviest[p], panel, lanes)
            pointers = panel, source, products, products, starts, starts, ends
            sizes = one, depth, room, size, count, depth
            call(multiplier, (panel_products.Operands(*pointers, *sizes, i == first),))
            store(lanes, 0, load(totals, i))
            block = Products(products, means, extras, errors, shares, ends, size, one, room)
            call(epilogue, (block, lanes, settings))
            store(totals, i, load(lanes, 0))
