"""The one sweep over candidates and targets. A criterion supplies only its epilogue.

Lanes hold candidates and targets pass by one at a time. So a candidate's score is summed in an
order that depends on neither its neighbours nor the number of threads, and targets are read in
place, through an index, with only the columns that can matter.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from numba import typeof, types

from fastmocu import _tuning
from fastmocu._kernels.scratch import floats_at, ints_at, scratch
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

_BLOCK = 96  # target columns multiplied before their epilogues run; the products stay in L1
_TASK_BYTES = 192 * 1024  # a task's packed candidates stay in L2
_STATE = 3  # vectors per panel beside those per outcome: sum, sum of squares, is-informative


class Candidates(NamedTuple):
    """n candidates with F + 1 outcomes. The last outcome's products follow by subtraction."""

    rows: Floats  # [n, F, S]: w (l - m)
    mass: Floats  # [n, F + 1]: m
    swing: Floats  # [n, F + 1]: sd(l) / m, which limits how far an outcome moves any mean
    residual: Floats  # [n, F + 1]: for bounds, the norm of what projecting the rows left out
    reach: Floats  # [n]: the largest swing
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


class Settings(NamedTuple):
    """What a criterion tells the sweep and its epilogue."""

    first: int  # columns before this one are not used
    screened: int  # columns from this one on are used only where they can flip the label
    stop: int  # NEVER, STAIRCASE or NEGLIGIBLE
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
    residual: Vector


Gain: TypeAlias = Callable[[Target, Outcome, Settings], Vector]


class Products(NamedTuple):
    """A few targets' products with one panel of candidates."""

    products: Pointer  # [F + 1, room, LANES], the last outcome still to be filled in
    means: Pointer  # per column
    extras: Pointer
    weights: Pointer  # per target
    ends: Pointer  # per target: where its columns end
    size: int
    free: int
    room: int


class Blocking(NamedTuple):
    """How the work is cut up to fit the caches. A panel is `LANES` candidates, transposed."""

    panels: int  # per task
    panel_size: int  # numbers in a panel: its rows, then its state and its outcomes
    group: int  # panels multiplied together
    masks: int  # per target, or 0 if the columns are not split
    capacity: int  # columns per block of targets
    room: int  # the same, with space to round up to a whole tile
    span: int  # numbers in one panel's products with a block


class _Parts(NamedTuple):
    panels: int
    products: int  # [group, F + 1, room, LANES]
    means: int
    extras: int
    weights: int
    starts: int
    ends: int
    masks: int


@functools.lru_cache(maxsize=64)
def _blocking(rows: tuple[int, ...], n_columns: int, split: bool) -> tuple[Blocking, _Parts]:
    """For candidates of shape `rows`; and the sizes of one thread's scratch."""
    n, free, depth = rows
    panel = LANES * (free * depth + 3 * (free + 1) + _STATE)
    group, masks = (GROUP, n_masks(depth)) if split else (1, 0)
    panels = min(_TASK_BYTES // (8 * panel), n // (40 * LANES), 24)
    panels = max(group, panels - panels % group)
    capacity = max(_BLOCK, n_columns)
    room = capacity + TILE
    span = (free + 1) * room * LANES
    sizes = _Parts(panels * panel, group * span, room, room, room, room, room, masks * room)
    return Blocking(panels, panel, group, masks, capacity, room, span), sizes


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
            lanes[place + 2 * LANES] = candidates.residual[i, y]


@Kernel
def _sweep(
    thread: int,
    start: int,
    stop: int,
    epilogue: int,
    candidates: Candidates,
    columns: Columns,
    settings: Settings,
    blocking: Blocking,
    work: Floats,
    at: _Parts,
    out: Floats,
) -> None:
    _, free, depth = candidates.rows.shape
    width = columns.values.shape[1]
    n_targets = len(columns.order)
    room, panel_size, span = blocking.room, blocking.panel_size, blocking.span
    panels = floats_at(work, thread, at.panels)
    products = floats_at(work, thread, at.products)
    means, extras = floats_at(work, thread, at.means), floats_at(work, thread, at.extras)
    weights = floats_at(work, thread, at.weights)
    starts, ends = ints_at(work, thread, at.starts), ints_at(work, thread, at.ends)
    masks = ints_at(work, thread, at.masks)
    source = address(columns.values)

    reach = 0.0
    for k in range(start, stop):
        reach = max(reach, candidates.reach[candidates.order[k]])
    n_panels = (stop - start + LANES - 1) // LANES
    if settings.stop == STAIRCASE and not columns.priority[columns.order[0]] * reach > 1:
        return
    for p in range(n_panels):
        _load_panel(candidates, start + p * LANES, advance(panels, p * panel_size))

    position = 0
    while position < n_targets:
        # Gather the columns of the next few targets.
        priority = columns.priority[columns.order[position]]
        count = size = 0
        while position < n_targets and count + width - settings.first <= blocking.capacity:
            t = columns.order[position]
            if settings.stop == STAIRCASE and not columns.priority[t] * reach > 1:
                position = n_targets
                break
            before = count
            for j in range(settings.first, width):
                if j < settings.screened or columns.spread[t, j] * reach > 1:
                    starts[count] = (t * width + j) * depth
                    means[count], extras[count] = columns.mean[t, j], columns.extra[t, j]
                    count += 1
            if count > before:
                ends[size], weights[size] = count, columns.weight[t]
                if blocking.masks:
                    gap = advance(source, starts[before] + depth)
                    mark(gap, depth, advance(masks, size * blocking.masks))
                size += 1
            position += 1

        p = 0
        while p < n_panels:
            group = blocking.group if p + blocking.group <= n_panels else 1
            panel = advance(panels, p * panel_size)
            lanes = advance(panel, LANES * free * depth)
            p += group
            if settings.stop == NEGLIGIBLE:
                bound = where(load(lanes, 2) > 0.0, priority, 0.0)
                if not lane_bits(bound > load(lanes, 0) * 2.0**-56):
                    continue
            for y in range(free):
                rows = advance(panel, y * depth * LANES)
                result = advance(products, y * room * LANES)
                if blocking.masks:
                    targets = starts, ends, masks, size
                    multiply_split(
                        (rows, panel_size), group, source, targets, depth, (result, span)
                    )
                else:
                    multiply(rows, source, starts, count, depth, result)
            for g in range(group):
                result = advance(products, g * span)
                block = Products(result, means, extras, weights, ends, size, free, room)
                call(epilogue, (block, advance(lanes, g * panel_size), settings))

    for k in range(stop - start):
        lanes = advance(panels, k // LANES * panel_size + LANES * free * depth + k % LANES)
        i = candidates.order[start + k]
        out[0, i] += lanes[0]
        out[1, i] += lanes[LANES]


_epilogues: dict[tuple[Gain, bool], Any] = {}


def _epilogue(gain: Gain, binary: bool) -> Any:
    """Native code that applies `gain` to a block of products while they are still in L1.

    `binary` promises two outcomes and at most two columns, which lets the inner loops unroll away.
    """

    def finish(block: Products, lanes: Pointer, settings: Settings) -> None:
        total, squares = load(lanes, 0), load(lanes, 1)
        free = 1 if binary else block.free
        last = block.products if binary else advance(block.products, free * block.room * LANES)
        begin = 0
        for i in range(block.size):
            size = block.ends[i] - begin
            if binary:
                size = 2 if size > 1 else 1
            else:
                for j in range(begin, begin + size):
                    rest = load(block.products, j)
                    for y in range(1, free):
                        rest += load(block.products, y * block.room + j)
                    store(last, j, rest)
            means, extras = advance(block.means, begin), advance(block.extras, begin)
            target = Target(advance(last, begin * LANES), -1.0, means, extras, size)
            value = gain(target, _outcome(lanes, free), settings)
            for y in range(free):
                products = advance(block.products, (y * block.room + begin) * LANES)
                value += gain(
                    Target(products, 1.0, means, extras, size), _outcome(lanes, y), settings
                )
            value *= block.weights[i]
            total += value
            squares = fma(value, value, squares)
            begin += size
        store(lanes, 0, total)
        store(lanes, 1, squares)

    floats, count = types.CPointer(types.float64), types.int64
    block = types.NamedTuple([floats] * 4 + [types.CPointer(count)] + [count] * 3, Products)
    kinds = [block, floats, typeof(Settings(0, 0, NEVER, 0.0, 0.0))]
    return native(finish, f"{gain.__name__}_{'binary' if binary else 'general'}", kinds)


def sweep(
    gain: Gain, candidates: Candidates, columns: Columns, settings: Settings, out: Floats
) -> None:
    """Add to out[0] each candidate's sum of weighted gains, and to out[1] their sum of squares."""
    n, n_targets = len(candidates.order), len(columns.order)
    if not n or not n_targets:
        return
    _, free, depth = candidates.rows.shape
    _, width, target_depth = columns.values.shape
    if target_depth != depth:
        raise ValueError(f"the candidates have {depth} samples, but the targets {target_depth}")
    each = n_targets * free * width * (depth / 24 + 1)  # nanoseconds per candidate, roughly
    threads = threads_for(n * each)
    blocking, sizes = _blocking(candidates.rows.shape, width, columns.split and not settings.first)
    work = scratch(threads, sizes)
    key = gain, free == 1 and width <= 2
    epilogue = _epilogues.get(key) or _epilogues.setdefault(key, _epilogue(*key))
    step = blocking.panels * LANES
    size = max(1, int(_tuning.current().slice_nanoseconds / (each * step))) * step * threads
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
            settings,
            blocking,
            *work,
            out,
        )
