"""The one sweep over candidates and targets. A criterion supplies only its epilogue.

Lanes hold candidates and targets pass by one at a time. So a candidate's score is summed in an
order that depends on neither its neighbours nor the number of threads, and targets are read in
place, through an index, with only the columns that can matter.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import typeof, types

from fastmocu._kernels.simd.compile import Kernel, call, inline, native, threads_for
from fastmocu._kernels.simd.split import GROUP, mark, multiply_split, n_masks
from fastmocu._kernels.simd.tile import multiply, pack
from fastmocu._kernels.simd.vector import (
    LANES,
    TILE,
    Pointer,
    Vector,
    address,
    advance,
    align,
    fma,
    lane_bits,
    load,
    store,
    where,
)
from fastmocu._types import Floats, Ints

SMALLEST = 1e-280  # a probability below this has no usable reciprocal, and counts as impossible

# When a task may stop before the last target. Targets come in order of falling priority.
NEVER = 0
STAIRCASE = 1  # priority is the largest spread of a rival: stop when no label can flip
NEGLIGIBLE = 2  # priority bounds the gain: stop when adding it would change no bit of any score

_BATCH = 96  # target columns multiplied before their epilogues run; the products stay in L1
_TASK_BYTES = 192 * 1024  # a task's packed candidates stay in L2
_SLICE_NANOSECONDS = 1.5e8  # Python gets control this often, to act on Ctrl-C
_STATE = 3  # vectors per panel beside those per outcome: sum, sum of squares, is-informative


class Candidates(NamedTuple):
    """n candidates with F + 1 outcomes. The last outcome's products follow by subtraction."""

    rows: Floats  # [n, F, S]: w (l - m)
    mass: Floats  # [n, F + 1]: m
    slack: Floats  # [n, F + 1]: passed on to the epilogue
    reach: Floats  # [n]: the largest sd(l) / m
    order: Ints  # the candidates to visit; neighbours of like reach screen best


class Columns(NamedTuple):
    """t targets with Q columns each."""

    values: Floats  # [t, Q, S]
    mean: Floats  # [t, Q]
    spread: Floats  # [t, Q]: sd / mean of a rival's gap, or 0 if no sample prefers that rival
    extra: Floats  # [t, Q]: passed on to the epilogue
    weight: Floats  # [t]
    priority: Floats  # [t]
    order: Ints  # the targets to visit, by falling priority
    split: bool = False  # the columns are max(0, -g) and g


class Plan(NamedTuple):
    first: int  # columns before this one are not used
    screened: int  # columns from this one on are used only where they can flip the label
    stop: int
    parameter: float  # the criterion's c or k
    smooth: float  # the coefficient of the smooth term, if the epilogue is to add it


class Target(NamedTuple):
    """What an epilogue sees of one target: `size` columns."""

    products: Pointer  # vectors, one lane per candidate
    sign: float
    mean: Pointer
    extra: Pointer
    size: int


class Outcome(NamedTuple):
    mass: Vector
    inverse: Vector  # 1 / mass, or 0 for an impossible outcome
    slack: Vector


Gain: TypeAlias = Callable[[Target, Outcome, Plan], Vector]


class Batch(NamedTuple):
    """A few targets' products with one panel of candidates."""

    products: Pointer  # [F + 1, room, LANES], the last outcome still to be filled in
    means: Pointer  # per column
    extras: Pointer
    weights: Pointer  # per target
    ends: Pointer  # per target: where its columns end
    size: int
    free: int
    room: int


class Layout(NamedTuple):
    panels: int  # per task
    group: int  # panels multiplied together
    masks: int  # per target, or 0 if the columns are not split
    capacity: int  # columns per batch


@functools.lru_cache(maxsize=64)
def _layout(rows: tuple[int, ...], n_columns: int, split: bool) -> tuple[Layout, int, int]:
    """For candidates of shape `rows`; then the floats and integers of one thread's scratch."""
    n, free, depth = rows
    panel = LANES * (free * depth + 3 * (free + 1) + _STATE)
    group, masks = (GROUP, n_masks(depth)) if split else (1, 0)
    panels = min(_TASK_BYTES // (8 * panel), n // (40 * LANES), 24)
    panels = max(group, panels - panels % group)
    capacity = max(_BATCH, n_columns)
    room = capacity + TILE
    floats = 8 + panels * panel + room * (group * (free + 1) * LANES + 3)
    return Layout(panels, group, masks, capacity), floats, (2 + masks) * room


@inline
def covariance(target: Target, j: int) -> Vector:
    """Cov(l, column j), one lane per candidate."""
    return load(target.products, j) * target.sign


@inline
def _outcome(lanes: Pointer, y: int) -> Outcome:
    at = _STATE + 3 * y
    return Outcome(load(lanes, at), load(lanes, at + 1), load(lanes, at + 2))


@inline
def _load_panel(candidates: Candidates, start: int, panel: Pointer) -> None:
    """Transpose the candidates from position `start` of their order into lanes."""
    _, free, depth = candidates.rows.shape
    lanes = advance(panel, LANES * free * depth)
    for lane in range(LANES):
        i = candidates.order[min(start + lane, len(candidates.order) - 1)]
        for y in range(free):
            row = advance(address(candidates.rows), (i * free + y) * depth)
            pack(row, depth, advance(panel, y * depth * LANES), lane)
        lanes[lane] = lanes[LANES + lane] = 0.0
        lanes[2 * LANES + lane] = candidates.reach[i]
        for y in range(free + 1):
            mass = candidates.mass[i, y]
            place = (_STATE + 3 * y) * LANES + lane
            lanes[place] = mass
            lanes[place + LANES] = 1 / mass if mass > SMALLEST else 0.0
            lanes[place + 2 * LANES] = candidates.slack[i, y]


@Kernel
def _sweep(
    thread: int,
    start: int,
    stop: int,
    epilogue: int,
    candidates: Candidates,
    columns: Columns,
    plan: Plan,
    layout: Layout,
    floats: Floats,
    ints: Ints,
    out: Floats,
) -> None:
    _, free, depth = candidates.rows.shape
    width = columns.values.shape[1]
    n_targets = len(columns.order)
    room = layout.capacity + TILE
    panel_size = LANES * (free * depth + 3 * (free + 1) + _STATE)

    panels = align(advance(address(floats), thread * floats.shape[1]))
    products = advance(panels, layout.panels * panel_size)  # [group, F + 1, room, LANES]
    span = (free + 1) * room * LANES
    means = advance(products, layout.group * span)
    extras = advance(means, room)
    weights = advance(extras, room)
    starts = advance(address(ints), thread * ints.shape[1])
    ends = advance(starts, room)
    masks = advance(ends, room)
    source = address(columns.values)

    reach = 0.0
    for k in range(start, stop):
        reach = max(reach, candidates.reach[candidates.order[k]])
    n_panels = (stop - start + LANES - 1) // LANES
    if plan.stop == STAIRCASE and not columns.priority[columns.order[0]] * reach > 1:
        return
    for p in range(n_panels):
        _load_panel(candidates, start + p * LANES, advance(panels, p * panel_size))

    position = 0
    while position < n_targets:
        # Gather the columns of the next few targets.
        priority = columns.priority[columns.order[position]]
        count = size = 0
        while position < n_targets and count + width - plan.first <= layout.capacity:
            t = columns.order[position]
            if plan.stop == STAIRCASE and not columns.priority[t] * reach > 1:
                position = n_targets
                break
            before = count
            for j in range(plan.first, width):
                if j < plan.screened or columns.spread[t, j] * reach > 1:
                    starts[count] = (t * width + j) * depth
                    means[count], extras[count] = columns.mean[t, j], columns.extra[t, j]
                    count += 1
            if count > before:
                ends[size], weights[size] = count, columns.weight[t]
                if layout.masks:
                    gap = advance(source, starts[before] + depth)
                    mark(gap, depth, advance(masks, size * layout.masks))
                size += 1
            position += 1

        p = 0
        while p < n_panels:
            group = layout.group if p + layout.group <= n_panels else 1
            panel = advance(panels, p * panel_size)
            lanes = advance(panel, LANES * free * depth)
            p += group
            if plan.stop == NEGLIGIBLE:
                bound = where(load(lanes, 2) > 0.0, priority, 0.0)
                if not lane_bits(bound > load(lanes, 0) * 2.0**-56):
                    continue
            for y in range(free):
                rows = advance(panel, y * depth * LANES)
                result = advance(products, y * room * LANES)
                if layout.masks:
                    targets = starts, ends, masks, size
                    multiply_split(
                        (rows, panel_size), group, source, targets, depth, (result, span)
                    )
                else:
                    multiply(rows, source, starts, count, depth, result)
            for g in range(group):
                result = advance(products, g * span)
                batch = Batch(result, means, extras, weights, ends, size, free, room)
                call(epilogue, (batch, advance(lanes, g * panel_size), plan))

    for k in range(stop - start):
        lanes = advance(panels, k // LANES * panel_size + LANES * free * depth + k % LANES)
        i = candidates.order[start + k]
        out[0, i] += lanes[0]
        out[1, i] += lanes[LANES]


_epilogues: dict[tuple[Gain, bool], Any] = {}


def _epilogue(gain: Gain, binary: bool) -> Any:
    """Native code that applies `gain` to a batch of products while they are still in L1.

    `binary` promises two outcomes and at most two columns, which lets the inner loops unroll away.
    """

    def finish(batch: Batch, lanes: Pointer, plan: Plan) -> None:
        total, squares = load(lanes, 0), load(lanes, 1)
        free = 1 if binary else batch.free
        last = batch.products if binary else advance(batch.products, free * batch.room * LANES)
        begin = 0
        for i in range(batch.size):
            size = batch.ends[i] - begin
            if binary:
                size = 2 if size > 1 else 1
            else:
                for j in range(begin, begin + size):
                    rest = load(batch.products, j)
                    for y in range(1, free):
                        rest += load(batch.products, y * batch.room + j)
                    store(last, j, rest)
            means, extras = advance(batch.means, begin), advance(batch.extras, begin)
            target = Target(advance(last, begin * LANES), -1.0, means, extras, size)
            value = gain(target, _outcome(lanes, free), plan)
            for y in range(free):
                products = advance(batch.products, (y * batch.room + begin) * LANES)
                value += gain(Target(products, 1.0, means, extras, size), _outcome(lanes, y), plan)
            value *= batch.weights[i]
            total += value
            squares = fma(value, value, squares)
            begin += size
        store(lanes, 0, total)
        store(lanes, 1, squares)

    floats, count = types.CPointer(types.float64), types.int64
    batch = types.NamedTuple([floats] * 4 + [types.CPointer(count)] + [count] * 3, Batch)
    kinds = [batch, floats, typeof(Plan(0, 0, NEVER, 0.0, 0.0))]
    return native(finish, f"{gain.__name__}_{'binary' if binary else 'general'}", kinds)


def sweep(gain: Gain, candidates: Candidates, columns: Columns, plan: Plan, out: Floats) -> None:
    """Add to out[0] each candidate's sum of weighted gains, and to out[1] their sum of squares."""
    n, n_targets = len(candidates.order), len(columns.order)
    if not n or not n_targets:
        return
    _, free, depth = candidates.rows.shape
    width = columns.values.shape[1]
    each = n_targets * free * width * (depth / 24 + 1)  # nanoseconds per candidate, roughly
    threads = threads_for(n * each)
    layout, n_floats, n_ints = _layout(
        candidates.rows.shape, width, columns.split and not plan.first
    )
    work = np.empty((threads, n_floats)), np.empty((threads, n_ints), np.int64)
    key = gain, free == 1 and width <= 2
    epilogue = _epilogues.get(key) or _epilogues.setdefault(key, _epilogue(*key))
    step = layout.panels * LANES
    size = max(1, int(_SLICE_NANOSECONDS / (each * step))) * step * threads
    for start in range(0, n, size):
        part = (
            candidates if size >= n else candidates._replace(order=candidates.order[start:][:size])
        )
        _sweep(
            threads,
            len(part.order),
            step,
            epilogue.address,
            part,
            columns,
            plan,
            layout,
            *work,
            out,
        )
