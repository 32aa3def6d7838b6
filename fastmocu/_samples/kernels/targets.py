"""Works out each target's Bayes label, its expected regret K, and its columns for the sweep."""

import functools
import math
from typing import NamedTuple

from fastmocu._jit.compile import Kernel, device, inline
from fastmocu._jit.reductions import lowest, moments, total
from fastmocu._jit.scratch import floats_at
from fastmocu._jit.vector import (
    LANES,
    Pointer,
    address,
    advance,
    lane_bits,
    load,
    maximum,
    prefetch,
    store,
)
from fastmocu._types import Floats, Ints

# What a target's columns are, for a Bayes label h.
GAPS = 0  # the regret max_j p_j - p_h, then p_h - p_j for each rival j
CLASSES = 1  # every p_j; with two classes, only the one that is not h

# In place of a label: every sample agrees on it, so K is 0 whatever the weights.
SETTLED = -2

# How much of a summary is out of date.
REWEIGHT = 0  # the columns are valid for the stored labels
REBUILD = 1  # the labels are a starting point, or -1
REPLAY = 2  # write the columns of the stored labels, Bayes or not
PART = 3  # write only the values, from some of the samples


class Recipe(NamedTuple):
    """The options that tell the summarising kernel which columns to make."""

    kind: int  # GAPS or CLASSES
    zero_one: bool  # the utilities are the class probabilities
    settle: bool  # mark the targets that are SETTLED, which then cost nothing
    contenders_only: bool  # leave out the classes that no weights could make the Bayes label


class Summary(NamedTuple):
    """The labels, columns and moments of t targets. Entries past a target's `width` are 0."""

    labels: Ints  # [t]: positions in `classes`
    classes: Ints  # [t, C]: those that have a column
    first: Ints  # [t]: where a target's columns begin in `values`
    width: Ints  # [t]
    values: Floats  # [R, S]: the columns. One with a positive `low` is stored less that `low`
    low: Floats  # [t, Q]: the smallest value over the samples
    mean: Floats  # [t, Q]; K is mean[:, 0] of GAPS
    variance: Floats  # [t, Q]
    spread: Floats  # [t, Q]: sd / mean of a gap that some sample makes negative; see `Columns`
    top_spread: Floats  # [t]: the largest spread, or 0 where K is 0


@device
def two_class_utility(utility: Floats, j: int, kind: int) -> tuple[float, float, float]:
    """Return (pivot, slope, base), such that predicting j is worth (p - pivot) * slope + base.

    p is the chance of class 1. The pivot is chosen so that small gaps stay accurate.
    """
    slope = utility[1, j] - utility[0, j]
    if kind == GAPS and utility[0, 0] == 1:
        return 0.5, slope, 0.0  # 0-1 loss, less a constant that no gap sees
    if kind == GAPS and slope > 0:
        return 1.0, slope, utility[1, j]
    return 0.0, slope, utility[0, j]


@device
def fill_utilities(
    probs: Pointer, stored: int, size: int, utility: Floats, kind: int, out: Pointer
) -> None:
    """Write to out[j, s] the expected utility of predicting j under sample s."""
    for j in range(len(utility)):
        row = advance(out, j * size)
        if stored == 1:
            pivot, slope, base = two_class_utility(utility, j, kind)
            for s in range(size):
                row[s] = (probs[s] - pivot) * slope + base
            continue
        for s in range(size):
            row[s] = 0.0
        for y in range(stored):
            factor = utility[y, j]
            if factor != 0:
                for s in range(size):
                    row[s] += probs[y * size + s] * factor


@device
def _contenders(utilities: Pointer, n_classes: int, size: int, out: Pointer) -> int:
    """Write to `out` the classes that some weights could make the Bayes label; return their count.

    They are the class with the best unweighted mean, and all that beat it under some sample.
    """
    top, strong = -math.inf, 0
    for j in range(n_classes):
        own = total(advance(utilities, j * size), size)
        if own > top:
            top, strong = own, j
    count, rival = 0, advance(utilities, strong * size)
    for j in range(n_classes):
        row, wins = advance(utilities, j * size), int(j == strong)
        for start in range(0, size if size >= LANES else 0, LANES):
            s = min(start, size - LANES)
            wins |= lane_bits(load(advance(row, s), 0) > load(advance(rival, s), 0))
        for s in range(size if size < LANES else 0):
            wins |= int(row[s] > rival[s])
        out[count] = j
        count += wins != 0
    return count


@inline
def _write_two_classes(probs: Pointer, utility: Floats, t: int, out: Summary) -> None:
    """Write target t's regret and gap columns from its P(class 1), for `LANES` samples or more."""
    size, label = out.values.shape[1], out.labels[t]
    values = advance(address(out.values), out.first[t] * size)
    own = two_class_utility(utility, label, GAPS)
    rival = two_class_utility(utility, 1 - label, GAPS)
    for start in range(0, size, LANES):
        s = min(start, size - LANES)
        for line in range(0, LANES, 8):
            prefetch(advance(probs, size + s + line))
        p = load(advance(probs, s), 0)
        gap = ((p - own[0]) * own[1] + own[2]) - ((p - rival[0]) * rival[1] + rival[2])
        store(advance(values, s), 0, maximum(0.0 - gap, 0.0))
        store(advance(values, size + s), 0, gap)


@inline
def _write(utilities: Pointer, t: int, kind: int, out: Summary) -> None:
    size, width, label = out.values.shape[1], out.width[t], out.labels[t]
    values = advance(address(out.values), out.first[t] * size)
    if kind == GAPS:
        chosen = advance(utilities, out.classes[t, label] * size)
        for j in range(width):
            place = label if j == 0 else j - 1 if j <= label else j
            rival, row = advance(utilities, out.classes[t, place] * size), advance(values, j * size)
            # The gap to the label itself is 0, which is where the regret starts.
            for start in range(0, size if size >= LANES else 0, LANES):
                s = min(start, size - LANES)
                gaps = load(advance(chosen, s), 0) - load(advance(rival, s), 0)
                store(advance(row, s), 0, gaps)
                store(advance(values, s), 0, maximum(0.0 - gaps, load(advance(values, s), 0)))
            for s in range(size if size < LANES else 0):
                row[s] = gap = chosen[s] - rival[s]
                values[s] = -gap if -gap > values[s] else values[s]
    else:
        source = advance(utilities, (1 - label) * size if width == 1 else 0)
        for s in range(width * size):
            values[s] = source[s]


@inline
def _shift(t: int, measure_low: bool, out: Summary) -> None:
    """Subtract each column's least value if positive, so that its covariances lose fewer digits."""
    size = out.values.shape[1]
    for j in range(out.width[t]):
        row = advance(address(out.values), (out.first[t] + j) * size)
        if measure_low:
            out.low[t, j] = lowest(row, size, 1.0)
        shift = out.low[t, j]
        if shift > 0:
            for s in range(size):
                row[s] -= shift


@inline
def _measure(w: Pointer, t: int, kind: int, out: Summary) -> int:
    """Fill in the means, variances and spreads of target t's columns, and return its best label."""
    size, width = out.values.shape[1], out.width[t]
    better = label = out.labels[t]
    deficit = top_spread = 0.0
    for j in range(width):
        row = advance(address(out.values), (out.first[t] + j) * size)
        low = out.low[t, j]
        mean = moments(w, row, size, 0.0, 1.0)[0]
        variance = moments(w, row, size, mean, 1.0)[1]
        mean += max(low, 0.0)
        spread = 0.0
        if kind == GAPS and low < 0:
            spread = math.sqrt(variance) / mean if mean > 0 else math.inf
            top_spread = max(top_spread, spread)
            if mean < deficit:
                deficit, better = mean, (j - 1 if j <= label else j)
        elif kind == CLASSES and mean > 0:
            spread = math.inf  # a class that can happen counts for every candidate
            if width == 1 and mean > 0.5:
                better = 1 - label
        out.mean[t, j], out.variance[t, j], out.spread[t, j] = max(mean, 0.0), variance, spread
    out.top_spread[t] = top_spread if out.mean[t, 0] > 0 else 0.0
    return better


@inline
def _all_agree(probs: Pointer, size: int) -> bool:
    """Return whether all samples agree on which of two classes is likelier."""
    return lowest(probs, size, 1.0) >= 0.5 or lowest(probs, size, -1.0) >= -0.5


@inline
def _likely_label(probs: Pointer, w: Pointer, size: int, utility: Floats) -> int:
    """Return the Bayes label of a two-class target, which rounding may get wrong in a near tie."""
    no, yes = two_class_utility(utility, 0, GAPS), two_class_utility(utility, 1, GAPS)
    mean = moments(w, probs, size, 0.5, 1.0)[0] + 0.5
    return int((mean - yes[0]) * yes[1] + yes[2] > (mean - no[0]) * no[1] + no[2])


class SummaryScratch(NamedTuple):
    utilities: int  # [C, S]


def summariser(probs: Floats, kind: int) -> Kernel:
    """Return the kernel that fills a `Summary` for this chunk of targets.

    Two classes have a kernel of their own, which compiles sooner.
    """
    return _summariser(probs.shape[1] == 1 and kind == GAPS and probs.shape[2] >= LANES)


@functools.cache
def _summariser(direct: bool) -> Kernel:
    def summarise(
        thread: int,
        start: int,
        stop: int,
        probs: Floats,
        weights: Floats,
        pairs: Ints,
        utility: Floats,
        recipe: Recipe,
        mode: int,
        work: Floats,
        at: SummaryScratch,
        out: Summary,
    ) -> None:
        """Bring `out` up to date. With REWEIGHT, only targets whose label flips are rewritten.

        REBUILD and REPLAY take a summary that is all 0 but for its labels and `first`. Unless
        `pairs` [2, t] is empty, it names each target's row of `weights` and its row of `probs`.
        """
        _, stored, size = probs.shape
        n_classes, kind = len(utility), recipe.kind
        for t in range(start, stop):
            path, row = (pairs[0, t], pairs[1, t]) if pairs.shape[1] else (0, t)
            w = advance(address(weights), path * size)
            label = out.labels[t]
            if label == SETTLED:
                continue
            if mode == REWEIGHT:
                label = _measure(w, t, kind, out)
                if label == out.labels[t]:
                    continue
            utilities = advance(address(probs), row * stored * size)
            if direct and label < 0:
                if recipe.settle and recipe.zero_one and _all_agree(utilities, size):
                    out.labels[t] = SETTLED
                    continue
                label = _likely_label(utilities, w, size, utility)
            if not direct and (stored == 1 or not recipe.zero_one):
                source, utilities = utilities, floats_at(work, thread, at.utilities)
                fill_utilities(source, stored, size, utility, kind, utilities)
            classes, choices = advance(address(out.classes), t * n_classes), n_classes
            if mode in (REBUILD, REPLAY):
                if not direct and recipe.contenders_only:
                    choices = out.width[t] = _contenders(utilities, n_classes, size, classes)
                else:
                    out.width[t] = out.mean.shape[1]
                    for j in range(n_classes):
                        classes[j] = j
            if label < 0:
                top, label = -math.inf, 0
                for j in range(choices):
                    value = moments(w, advance(utilities, classes[j] * size), size, 0.0, 1.0)[0]
                    if value > top:
                        top, label = value, j
            # Mean gaps resolve ties that the means themselves round away, so they have the last
            # word. Rounding could make them go in a circle, hence the limit.
            for _ in range(n_classes):
                out.labels[t] = label
                if direct:
                    _write_two_classes(utilities, utility, t, out)
                else:
                    _write(utilities, t, kind, out)
                _shift(t, mode != PART, out)
                if mode != PART:
                    label = _measure(w, t, kind, out)
                if label == out.labels[t] or mode == REPLAY:
                    break
            low = advance(address(out.low), t * out.low.shape[1])
            if recipe.settle and lowest(low, out.width[t], 1.0) >= 0:
                for j in range(out.width[t]):
                    out.low[t, j] = out.mean[t, j] = out.variance[t, j] = 0.0
                out.labels[t], out.width[t] = SETTLED, 0

    summarise.__name__ = "summarise_two_classes" if direct else "summarise"
    return Kernel(summarise)
