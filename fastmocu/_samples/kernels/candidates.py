"""Per-candidate kernels: normalising, centring and BALD.

`probs` is always [n, C, S], or [n, 1, S] holding the probability of class 1.
"""

import math
from typing import NamedTuple

from fastmocu._jit.compile import Kernel, device
from fastmocu._jit.reductions import lowest, moments
from fastmocu._jit.scratch import floats_at
from fastmocu._jit.special import divergence
from fastmocu._jit.vector import (
    LANES,
    Pointer,
    address,
    advance,
    fma,
    lane_min,
    lane_sum,
    load,
    magnitude,
    minimum,
    prefetch,
    splat,
    store,
)
from fastmocu._samples.kernels.sweep import SMALLEST, Centred
from fastmocu._types import Floats, Ints

_MARGIN = 1 + 1e-9  # so that rounding never screens out a pair that could flip


@Kernel
def normalise(
    thread: int, start: int, stop: int, raw: Floats, probs: Floats, drift: Floats
) -> None:
    """Turn raw [n, S, C] into probs [n, C, S]. drift[i] is how far row i's sums are from 1."""
    _, n_samples, n_classes = raw.shape
    size, whole = n_samples * n_classes, n_samples - n_samples % LANES
    for i in range(start, stop):
        source, rows = advance(address(raw), i * size), advance(address(probs), i * size)
        least = splat(0.0)
        for s in range(0, whole, LANES):
            block, sums = advance(source, s * n_classes), splat(0.0)
            for y in range(n_classes):
                for line in range(0, LANES, 8):
                    prefetch(advance(block, (n_classes + y) * LANES + line))
                for lane in range(LANES):
                    rows[y * n_samples + s + lane] = block[lane * n_classes + y]
            for y in range(n_classes):
                sums += load(advance(rows, y * n_samples + s), 0)
            scales = 1.0 / sums
            for y in range(n_classes):
                row = advance(rows, y * n_samples + s)
                store(row, 0, load(row, 0) * scales)
            least = minimum(0.0 - magnitude(sums - 1.0), least)
        worst = -lane_min(least)
        for s in range(whole, n_samples):
            total = 0.0
            for y in range(n_classes):
                total += raw[i, s, y]
            scale = 1 / total
            for y in range(n_classes):
                probs[i, y, s] = raw[i, s, y] * scale
            worst = max(worst, abs(total - 1))
        drift[i] = worst


@device
def _centre(like: Pointer, w: Pointer, n: int, heaviest: int, mass: float, out: Pointer) -> float:
    """Write w (l - m) to `out` for the likelihood l = `like`, and return the swing sd(l) / m.

    Taking off the heaviest sample's value first makes the result exactly 0 when all samples agree,
    and keeps it accurate when they nearly do.
    """
    pivot = like[heaviest]
    rest = moments(w, like, n, pivot, 1.0)[0]
    scale = 1 / mass if mass > SMALLEST else 0.0
    squares = splat(0.0)
    for i in range(n // LANES):
        centred = (load(like, i) - pivot) - rest
        weighted = centred * load(w, i)
        store(out, i, weighted)
        squares = fma(weighted * scale, centred * scale, squares)
    total = lane_sum(squares)
    for s in range(n - n % LANES, n):
        value = (like[s] - pivot) - rest
        out[s] = value * w[s]
        total += (out[s] * scale) * (value * scale)
    return math.sqrt(total)


@device
def _heaviest(w: Pointer, n: int) -> int:
    top = -lowest(w, n, -1.0)
    for s in range(n):
        if w[s] == top:
            return s
    return 0


@device
def _last_swing(own: float, others: float, mass: float, n_outcomes: int) -> float:
    """Return the swing of the outcome whose row is minus the sum of the other outcomes' rows.

    `others` is the total of their standard deviations. That row differs from the outcome's own by
    rounding, which is all there is when its probability is 1 in every sample.
    """
    return min(own + n_outcomes * 2.0**-50 / mass, others / mass)


@Kernel
def centre(
    thread: int, start: int, stop: int, probs: Floats, weights: Floats, out: Centred
) -> None:
    """Fill `out` with w (l - m), m and sd(l) / m for the outcomes of each candidate in `probs`."""
    _, stored, size = probs.shape
    free = out.rows.shape[1]
    w = address(weights)
    heaviest = _heaviest(w, size)
    for i in range(start, stop):
        like = advance(address(probs), i * stored * size)
        rows = advance(address(out.rows), i * free * size)
        mass = advance(address(out.mass), i * (free + 1))
        swing = advance(address(out.swing), i * (free + 1))
        if stored == 1:
            mass[0] = moments(w, like, size, 0.0, 1.0)[0]
            mass[1] = moments(w, like, size, 1.0, -1.0)[0]
            rarer = min(mass[0], mass[1])
            deviation = _centre(like, w, size, heaviest, rarer, rows) * rarer
            for y in range(2):
                swing[y] = deviation / max(mass[y], SMALLEST)
        else:
            # The likeliest outcome goes last: a rare one would divide the rounding of the
            # subtraction by its small mass. Its row is written first, to be overwritten.
            likeliest = 0
            for y in range(stored):
                mass[y] = moments(w, advance(like, y * size), size, 0.0, 1.0)[0]
                if mass[y] > mass[likeliest]:
                    likeliest = y
            mass[likeliest], mass[free] = mass[free], mass[likeliest]
            for slot in range(free, -1, -1):
                y = likeliest if slot == free else free if slot == likeliest else slot
                row = advance(rows, slot % free * size)
                source = advance(like, y * size)
                swing[slot] = _centre(source, w, size, heaviest, mass[slot], row)
            others = 0.0
            for y in range(free):
                others += swing[y] * mass[y]
            swing[free] = _last_swing(swing[free], others, mass[free], stored)
        reach = 0.0
        for y in range(free + 1):
            reach = max(reach, swing[y])
            out.error[i, y] = 0.0
        out.reach[i], out.order[i] = reach * _MARGIN, i


@Kernel
def centre_apart(
    thread: int, start: int, stop: int, probs: Floats, weights: Floats, out: Centred
) -> None:
    """Centre the rows of `probs`, with each of three or more outcomes as a candidate of its own."""
    _, n_outcomes, size = probs.shape
    w = address(weights)
    heaviest = _heaviest(w, size)
    for i in range(start, stop):
        first = i * n_outcomes
        like = advance(address(probs), first * size)
        rows = advance(address(out.rows), first * size)
        mass, swing = advance(address(out.mass), first), advance(address(out.swing), first)
        likeliest = 0
        for y in range(n_outcomes):
            source, row = advance(like, y * size), advance(rows, y * size)
            mass[y] = moments(w, source, size, 0.0, 1.0)[0]
            swing[y] = _centre(source, w, size, heaviest, mass[y], row)
            if mass[y] > mass[likeliest]:
                likeliest = y
        # A likelihood near 1 has lost the digits that the rare outcomes still have.
        last, others = advance(rows, likeliest * size), 0.0
        for s in range(size):
            last[s] = 0.0
        for y in range(n_outcomes):
            if y != likeliest and mass[y] > 0:
                others += swing[y] * mass[y]
                for s in range(size):
                    last[s] -= rows[y * size + s]
        swing[likeliest] = _last_swing(swing[likeliest], others, mass[likeliest], n_outcomes)
        for y in range(n_outcomes):
            out.error[first + y, 0], out.reach[first + y] = 0.0, swing[y] * _MARGIN


@Kernel
def centre_samples(
    thread: int,
    start: int,
    stop: int,
    probs: Floats,
    weights: Floats,
    pivot: Floats,
    rest: Floats,
    likeliest: Ints,
    out: Floats,
) -> None:
    """Write the rows of `centre_apart` for a block of the samples, as w ((l - pivot) - rest)."""
    _, stored, size = probs.shape
    for i in range(start, stop):
        for y in range(stored):
            first, second = pivot[i, y], rest[i, y]
            for s in range(size):
                out[i, y, s] = ((probs[i, y, s] - first) - second) * weights[s]
        if stored > 1:
            last = likeliest[i]
            for s in range(size):
                out[i, last, s] = 0.0
            for y in range(stored):
                for s in range(0 if y == last else size):
                    out[i, last, s] -= out[i, y, s]


class BaldScratch(NamedTuple):
    row: int
    last: int  # the last outcome's row, which follows by subtraction


@Kernel
def bald(
    thread: int,
    start: int,
    stop: int,
    candidates: Centred,
    weights: Floats,
    work: Floats,
    at: BaldScratch,
    out: Floats,
) -> None:
    """Write each BALD score: the sum over outcomes and samples of w m divergence((l - m) / m).

    `weights` [2, S'] holds w and 1 / w, padded with zeros to whole vectors. Both parts of the
    scratch have that size too.
    """
    _, free, size = candidates.rows.shape
    padded = weights.shape[1]
    w = address(weights)
    row, last = floats_at(work, thread, at.row), floats_at(work, thread, at.last)
    for s in range(size, padded):
        row[s] = last[s] = 0.0
    for i in range(start, stop):
        out[i] = 0.0
        for y in range(free + 1):
            if y < free:
                for s in range(size):
                    row[s] = candidates.rows[i, y, s]
                    last[s] = (last[s] if y else 0.0) - row[s]
            mass = candidates.mass[i, y]
            if mass > SMALLEST:
                total = splat(0.0)
                for k in range(padded // LANES):
                    change = load(row if y < free else last, k) * load(advance(w, padded), k)
                    total = fma(divergence(change * (1 / mass)), load(w, k), total)
                out[i] += mass * lane_sum(total)
