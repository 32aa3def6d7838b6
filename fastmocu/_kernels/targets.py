"""Per-target kernel: Bayes labels, K, and the columns that the sweep multiplies by."""

import math
from typing import NamedTuple

from fastmocu._kernels.scratch import floats_at
from fastmocu._kernels.simd.compile import Kernel, device
from fastmocu._kernels.simd.reductions import lowest, moments
from fastmocu._kernels.simd.vector import Pointer, address, advance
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


class Summary(NamedTuple):
    """t targets under the current weights."""

    labels: Ints  # [t]
    values: Floats  # [t, Q, S]: the columns. One with a positive `low` is stored less that `low`
    low: Floats  # [t, Q]: the smallest value over the samples
    mean: Floats  # [t, Q]; K is mean[:, 0] of GAPS
    variance: Floats  # [t, Q]
    spread: Floats  # [t, Q]: sd / mean of a gap that some sample makes negative, else 0
    top_spread: Floats  # [t]: the largest spread, or 0 where K is 0


@device
def _utilities(
    probs: Pointer, stored: int, size: int, utility: Floats, kind: int, out: Pointer
) -> None:
    """out[j, s] = the expected utility of predicting j under sample s."""
    for j in range(len(utility)):
        row = advance(out, j * size)
        if stored == 1:
            # Measure p from where it matters most that p - pivot is exact.
            slope, pivot, base = utility[1, j] - utility[0, j], 0.0, utility[0, j]
            if kind == GAPS and utility[0, 0] == 1:
                pivot, base = 0.5, 0.0  # 0-1 loss, less a constant that no gap sees
            elif kind == GAPS and utility[1, j] > base:
                pivot, base = 1.0, utility[1, j]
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
def _write(
    utilities: Pointer, label: int, kind: int, width: int, size: int, out: Pointer, low: Pointer
) -> None:
    if kind == GAPS:
        chosen = advance(utilities, label * size)
        for s in range(size):
            out[s] = 0.0
        for j in range(1, width):
            rival = advance(utilities, (j - 1 if j <= label else j) * size)
            row = advance(out, j * size)
            for s in range(size):
                gap = chosen[s] - rival[s]
                row[s] = gap
                out[s] = -gap if -gap > out[s] else out[s]
    else:
        source = advance(utilities, (1 - label) * size if width == 1 else 0)
        for s in range(width * size):
            out[s] = source[s]
    # A constant changes no covariance, and a row that hardly varies is more accurate without it.
    for j in range(width):
        row = advance(out, j * size)
        low[j] = shift = lowest(row, size)
        if shift > 0:
            for s in range(size):
                row[s] -= shift


@device
def _measure(w: Pointer, t: int, kind: int, out: Summary) -> int:
    """Fill in target t's moments. Returns a better label than the stored one, if there is one."""
    _, width, size = out.values.shape
    better = label = out.labels[t]
    deficit = top_spread = 0.0
    for j in range(width):
        row = advance(address(out.values), (t * width + j) * size)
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
        elif kind == CLASSES and width == 1 and mean > 0.5:
            better = 1 - label
        out.mean[t, j], out.variance[t, j], out.spread[t, j] = max(mean, 0.0), variance, spread
    out.top_spread[t] = top_spread if out.mean[t, 0] > 0 else 0.0
    return better


class SummaryParts(NamedTuple):
    utilities: int  # [C, S]


@Kernel
def summarise(
    thread: int,
    start: int,
    stop: int,
    probs: Floats,
    weights: Floats,
    utility: Floats,
    kind: int,
    mode: int,
    settle: bool,
    work: Floats,
    at: SummaryParts,
    out: Summary,
) -> None:
    """Bring `out` up to date. With REWEIGHT, only targets whose label flips are rewritten.

    With `settle`, SETTLED targets are marked as such, and then cost nothing.
    """
    _, stored, size = probs.shape
    n_classes, width = len(utility), out.values.shape[1]
    w = address(weights)
    utilities = floats_at(work, thread, at.utilities)
    for t in range(start, stop):
        label = out.labels[t]
        if label == SETTLED:
            out.top_spread[t] = 0.0
            for j in range(width):
                out.low[t, j] = out.mean[t, j] = out.variance[t, j] = out.spread[t, j] = 0.0
            continue
        if mode == REWEIGHT:
            label = _measure(w, t, kind, out)
            if label == out.labels[t]:
                continue
        source = advance(address(probs), t * stored * size)
        _utilities(source, stored, size, utility, kind, utilities)
        if label < 0:
            top, label = -math.inf, 0
            for j in range(n_classes):
                value = moments(w, advance(utilities, j * size), size, 0.0, 1.0)[0]
                if value > top:
                    top, label = value, j
        # Mean gaps resolve ties that the means themselves round away, so they have the last
        # word. Rounding could make them go in a circle, hence the limit.
        values = advance(address(out.values), t * width * size)
        low = advance(address(out.low), t * width)
        for _ in range(n_classes):
            out.labels[t] = label
            _write(utilities, label, kind, width, size, values, low)
            label = _measure(w, t, kind, out)
            if label == out.labels[t] or mode == REPLAY:
                break
        if settle and lowest(low, width) >= 0:
            out.labels[t] = SETTLED
