"""The sweep multiplies candidates by targets, and sums a criterion's epilogue over the targets.

Lanes hold candidates and targets pass by one at a time. So a candidate's score is summed in an
order that depends on neither its neighbours nor the number of threads, and targets are read in
place, through an index, with only the columns that can matter.
"""

import functools
from typing import NamedTuple

import numpy as np

from fastmocu import _tuning
from fastmocu._epilogues.interface import (
    APART,
    BINARY,
    GENERAL,
    NEGLIGIBLE,
    SINGLE,
    STAIRCASE,
    STATE,
    Gain,
    Products,
    Settings,
    compiled_epilogue,
)
from fastmocu._jit.compile import Kernel, call, inline, threads_for
from fastmocu._jit.scratch import floats_at, ints_at, scratch
from fastmocu._jit.tile import pack
from fastmocu._jit.vector import (
    LANES,
    TILE,
    Pointer,
    address,
    advance,
    as_singles,
    lane_bits,
    load,
    where,
)
from fastmocu._samples.kernels import panel_products
from fastmocu._samples.kernels.panel_products import Operands
from fastmocu._types import Floats, Ints

SMALLEST = 1e-280  # a probability below this has no usable reciprocal, and counts as impossible
_FAINT = 2.0**-63  # less counts as 0 in float32, where its products would be subnormal and slow

BLOCK = 96  # target columns multiplied before their epilogues run; the products stay in L1
_TASK_BYTES = 512 * 1024  # a task's packed candidates stay in L2. Sparse lists need more reuse


class Centred(NamedTuple):
    """The centred likelihoods of n candidates, each with F rows and Y outcomes.

    Either Y = F + 1, and the last outcome's products follow by subtraction. Or Y = F = 1: the
    outcomes are *apart*, and each stands as a candidate of its own, to be screened by itself.
    """

    rows: Floats  # [n, F, S]: w (l - m)
    mass: Floats  # [n, Y]: m
    swing: Floats  # [n, Y]: sd(l) / m, which limits how far an outcome moves any mean
    error: Floats  # [n, Y]: of narrow rows; 0 for exact ones
    reach: Floats  # [n]: the largest swing
    order: Ints  # the candidates to visit; neighbours of like reach screen best


class Columns(NamedTuple):
    """The values under each sample of t targets, each with up to Q columns."""

    values: Floats  # [R, S]
    first: Ints  # [t]: where a target's columns begin in `values`
    width: Ints  # [t]
    mean: Floats  # [t, Q]
    spread: Floats  # [t, Q]: a screened column is used where this times the reach is above 1
    extra: Floats  # [t, Q]: passed on to the epilogue
    error: Floats  # [t, Q]: of narrow columns; not read for exact ones
    weight: Floats  # [t]
    priority: Floats  # [t]
    order: Ints  # the targets to visit, by falling priority
    layout: int  # which of the multipliers suits them

    def in_singles(self) -> "Columns":
        """Return columns to be multiplied in float32, or these if their layout has no such form."""
        if self.layout not in panel_products.IN_SINGLES:
            return self
        room = np.empty(self.values.shape)  # the kernel's type and shape; half of it is used
        singles = room.reshape(-1).view(np.float32)[: room.size]
        with np.errstate(all="ignore"):  # unused rows may hold anything
            np.add(self.values.reshape(-1), 2.0**24 * _FAINT, out=singles, casting="same_kind")
            singles -= np.float32(2.0**24 * _FAINT)  # which has rounded faint values away
        return self._replace(values=room, layout=panel_products.IN_SINGLES[self.layout])


class Blocking(NamedTuple):
    """How the work is cut up to fit the caches. A panel is `LANES` candidates, transposed."""

    panels: int  # per task
    panel_size: int  # numbers in a panel: its rows, then its state and its outcomes
    group: int  # panels multiplied together
    capacity: int  # columns per block of targets
    room: int  # the same, with space to round up to a whole tile
    span: int  # numbers in one panel's products with a block
    singles: bool  # whether the panels' rows are in float32


class _SweepScratch(NamedTuple):
    panels: int
    products: int  # [group, F + 2, room, LANES]
    means: int
    extras: int
    errors: int
    weights: int
    starts: int
    bases: int
    ends: int
    notes: int


@functools.lru_cache(maxsize=64)
def _blocking(
    n_panels: int, rows: tuple[int, int], n_columns: int, layout: int, threads: int
) -> tuple[Blocking, _SweepScratch]:
    """Return the blocking and the scratch sizes for candidates whose `rows` have shape [F, S]."""
    free, depth = rows
    panel = LANES * (free * depth + 3 * (free + 1) + STATE)
    multiplier = panel_products.MULTIPLIERS[layout]
    group = multiplier.group
    panels = min(_TASK_BYTES // (8 * panel), 48)
    if layout in panel_products.LISTED:
        # Each task makes the lists anew, so there are few tasks, and as many for each thread.
        tasks = threads * -(-n_panels // (threads * max(2 * panels, 1)))
        panels = -(-n_panels // (tasks * group)) * group
    else:
        panels = min(panels, n_panels // 10)
        panels = max(group, panels - panels % group)
    capacity = max(BLOCK, n_columns)
    room = capacity + TILE
    span = (free + 2) * room * LANES
    notes, singles = multiplier.notes(room, depth), layout in panel_products.IN_SINGLES.values()
    sizes = _SweepScratch._make([panels * panel, group * span, *[room] * 7, notes])
    return Blocking(panels, panel, group, capacity, room, span, singles), sizes


@inline
def _load_panel(candidates: Centred, start: int, panel: Pointer, singles: bool) -> None:
    """Transpose the candidates from position `start` of their order into lanes."""
    _, free, depth = candidates.rows.shape
    lanes = advance(panel, LANES * free * depth)
    for lane in range(LANES):
        i = candidates.order[min(start + lane, len(candidates.order) - 1)]
        for y in range(free):
            row = advance(address(candidates.rows), (i * free + y) * depth)
            own = advance(panel, y * depth * LANES)
            pack(row, 0 if singles else depth, own, lane)
            for k in range(depth if singles else 0):
                as_singles(own)[k * LANES + lane] = row[k] if abs(row[k]) > _FAINT else 0.0
        lanes[lane] = lanes[LANES + lane] = lanes[3 * LANES + lane] = 0.0
        lanes[2 * LANES + lane] = candidates.reach[i]
        for y in range(candidates.mass.shape[1]):
            mass = candidates.mass[i, y]
            place = (STATE + 3 * y) * LANES + lane
            lanes[place] = mass
            lanes[place + LANES] = 1 / mass if mass > SMALLEST else 0.0
            lanes[place + 2 * LANES] = candidates.error[i, y]


@inline
def gather(
    columns: Columns, t: int, reach: float, settings: Settings, count: int, out: tuple[Pointer, ...]
) -> int:
    """List the columns of target t that matter at this reach, after the `count` listed before.

    `out` takes their starts, means, extras and errors. Returns the new count.
    """
    (starts, means, extras, errors), depth = out, columns.values.shape[1]
    for j in range(settings.first, columns.width[t]):
        if j < settings.screened or columns.spread[t, j] * reach > 1:
            starts[count], means[count] = (columns.first[t] + j) * depth, columns.mean[t, j]
            extras[count], errors[count] = columns.extra[t, j], columns.error[t, j]
            count += 1
    return count


@Kernel
def _sweep(
    thread: int,
    start: int,
    stop: int,
    multiplier: int,
    epilogue: int,
    candidates: Centred,
    columns: Columns,
    settings: Settings,
    blocking: Blocking,
    work: Floats,
    at: _SweepScratch,
    out: Floats,
) -> None:
    _, free, depth = candidates.rows.shape
    n_targets = len(columns.order)
    room, panel_size, span = blocking.room, blocking.panel_size, blocking.span
    panels = floats_at(work, thread, at.panels)
    products = floats_at(work, thread, at.products)
    means, extras = floats_at(work, thread, at.means), floats_at(work, thread, at.extras)
    errors, weights = floats_at(work, thread, at.errors), floats_at(work, thread, at.weights)
    starts, ends = ints_at(work, thread, at.starts), ints_at(work, thread, at.ends)
    bases, notes = ints_at(work, thread, at.bases), floats_at(work, thread, at.notes)
    source = address(columns.values)

    reach = 0.0
    for k in range(start, stop):
        reach = max(reach, candidates.reach[candidates.order[k]])
    n_panels = (stop - start + LANES - 1) // LANES
    if settings.stop == STAIRCASE and not columns.priority[columns.order[0]] * reach > 1:
        return
    for p in range(n_panels):
        _load_panel(
            candidates, start + p * LANES, advance(panels, p * panel_size), blocking.singles
        )

    position = 0
    while position < n_targets:
        # Gather the columns of the next few targets.
        priority = columns.priority[columns.order[position]]
        count = size = 0
        while position < n_targets:
            t = columns.order[position]
            if count + columns.width[t] - settings.first > blocking.capacity:
                break
            if settings.stop == STAIRCASE and not columns.priority[t] * reach > 1:
                position = n_targets
                break
            before = count
            count = gather(columns, t, reach, settings, count, (starts, means, extras, errors))
            if count > before:
                bases[size] = columns.first[t] * depth
                ends[size], weights[size] = count, columns.weight[t]
                size += 1
            position += 1

        p, is_new = 0, True
        while p < n_panels:
            group = blocking.group if p + blocking.group <= n_panels else 1
            panel = advance(panels, p * panel_size)
            lanes = advance(panel, LANES * free * depth)
            p += group
            if settings.stop == NEGLIGIBLE:
                changing = 0
                for g in range(group):
                    state = advance(lanes, g * panel_size)
                    bound = where(load(state, 2) > 0.0, priority, 0.0)
                    changing |= lane_bits(bound > load(state, 0) * 2.0**-56)
                if not changing:
                    continue
            for y in range(free):
                rows = advance(panel, y * depth * LANES)
                result = advance(products, y * room * LANES)
                pointers = rows, source, result, notes, starts, bases, ends
                sizes = group, panel_size, span, size, count, depth
                call(multiplier, (Operands(*pointers, *sizes, is_new),))
                is_new = False
            for g in range(group):
                result = advance(products, g * span)
                block = Products(result, means, extras, errors, weights, ends, size, free, room)
                call(epilogue, (block, advance(lanes, g * panel_size), settings))

    for k in range(stop - start):
        lanes = advance(panels, k // LANES * panel_size + LANES * free * depth + k % LANES)
        i = candidates.order[start + k]
        out[0, i] += lanes[0]
        out[1, i] += lanes[LANES]
        if len(out) > 3:
            out[3, i] = max(out[3, i], lanes[3 * LANES])


def epilogue_form(outcomes: int, width: int, settings: Settings) -> str:
    """Return what an epilogue may assume of lanes with so many outcomes, and targets so wide."""
    if outcomes == 1:
        return APART
    if outcomes == 2 and width <= 2:
        return SINGLE if width - settings.first == 1 else BINARY
    return GENERAL


def sweep(
    gain: Gain, candidates: Centred, columns: Columns, settings: Settings, out: Floats
) -> None:
    """Add to out[0] each candidate's sum of weighted gains, and to out[1] their sum of squares.

    If `out` has a fourth row, it keeps each candidate's largest weighted gain.
    """
    n, n_targets = len(candidates.order), len(columns.order)
    if not n or not n_targets:
        return
    _, free, depth = candidates.rows.shape
    width, target_depth = columns.mean.shape[1], columns.values.shape[1]
    if target_depth != depth:
        raise ValueError(f"the candidates have {depth} samples, but the targets {target_depth}")
    each = n_targets * free * width * (depth / 24 + 1)  # nanoseconds per candidate, roughly
    threads = threads_for(n * each)
    blocking, sizes = _blocking(-(-n // LANES), (free, depth), width, columns.layout, threads)
    work = scratch(threads, sizes)
    form = epilogue_form(candidates.mass.shape[1], width, settings)
    code = panel_products.compiled(columns.layout).address, compiled_epilogue(gain, form).address
    order, step = candidates.order, blocking.panels * LANES
    size = max(1, int(_tuning.current().slice_nanoseconds / (each * step))) * step * threads
    for start in range(0, n, size):
        part = candidates if size >= n else candidates._replace(order=order[start:][:size])
        _sweep(threads, len(part.order), step, *code, part, columns, settings, blocking, *work, out)
