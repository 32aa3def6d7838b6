"""Look-ahead gains from correlations, through the same epilogues as the sweep over samples.

An epilogue reads Cov(l, a) for each outcome l and each column a of a target. Here those come from
the pair's correlation rho: exactly for two classes, and to first order in rho for more.
Tags are several problems of two classes with one rho, whose gains are added up.
Lanes hold candidates, so a score is summed in one order whatever the number of threads.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastmocu._epilogues.interface import Gain, Outcome, Settings, Target
from fastmocu._jit.compile import Kernel, inline, threads_for
from fastmocu._jit.scratch import floats_at, scratch
from fastmocu._jit.vector import (
    LANES,
    Pointer,
    Vector,
    address,
    advance,
    fma,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from fastmocu._types import Floats, Ints

TERMS = 32  # of the series in rho
# Near rho = 1 the series falls only as k^-1.5 rho^k. At rho = 0.98 the terms left out sum to
# four times the last four, which therefore count five times. For smaller rho all are negligible.
_LAST_TERMS, _TAIL = 4, 5.0
_RAREST = 1e-100  # an outcome with less chance counts as impossible
ABSENT = 1e100  # the mean of a column that is not there: a gap that nothing closes


class CandidateColumns(NamedTuple):
    """The outcomes of n candidates, which are the last axis. n must be a multiple of `LANES`.

    With T tags, each row of the arrays for two classes becomes T rows.
    """

    mass: Floats  # [C, n]
    response: Floats  # two classes: [2, n], the standardised mean and its density; else slopes


class TargetColumns(NamedTuple):
    """t targets with Q columns each, and with more than two classes one more for each outcome."""

    response: Floats  # two classes: [t, Q, TERMS] Hermite coefficients; else [t, Q, C] gradients
    mean: Floats  # [t, Q]
    extra: Floats  # [t, Q]: passed on to the epilogue
    # [t, 4, C]: the outcome's own column, as its gradient in that class and in the target's `top`
    # class, its mean and its extra.
    own: Floats
    top: Ints  # [t]. For two classes it is [t, F]: the tags, or 0, that share the Q columns


class TargetWeights(NamedTuple):
    """How the gains on t targets count in a score. Each field is [t]."""

    share: Floats
    ceiling: Floats
    nearby: Floats  # with more than two classes, this times max(0, rho)^4 is added to a gain


class Epilogue(NamedTuple):
    gain: Gain
    settings: Settings
    floor: float  # gains are held between this multiple of the ceiling and the ceiling
    pooled: bool = False  # the last column pools rivals, and gives up the own column's extra


class _Parts(NamedTuple):
    mass: int
    inverse: int
    response: int
    series: int
    products: int
    dots: int
    means: int
    extras: int


def gains(
    epilogue: Epilogue,
    candidates: CandidateColumns,
    targets: TargetColumns,
    weights: TargetWeights,
    rho: Floats,
) -> Floats:
    """[2, n]: each candidate's sum of share times gain, and that of their squares. rho: [t, n]."""
    (n_classes, n), (t, width, depth) = candidates.mass.shape, targets.response.shape
    gain, settings, floor, pooled = epilogue
    if targets.top.ndim == 2:
        each, followed = width // targets.top.shape[1], targets.top.shape[1]
        kernel, steps = _two_classes(gain, each), 4 * followed
        depth *= n_classes // 2
    else:
        kernel, steps = _many_classes(gain, width, pooled), 2 * n_classes
    shapes = rho.shape, len(weights.share), candidates.response.shape
    if n % LANES or shapes != ((t, n), t, (n_classes, n)):
        raise ValueError(f"{n} candidates and {t} targets do not fit correlations {rho.shape}")
    threads = threads_for(rho.size * steps)
    outcomes, columns = n_classes * LANES, (width + 1) * LANES
    work = scratch(threads, _Parts(outcomes, outcomes, outcomes, depth * LANES, *[columns] * 4))
    out = np.empty((2, n))
    kernel(threads, n, LANES, candidates, targets, weights, rho, settings, floor, *work, out)
    return out


def nearby_gains(weights: Floats, rho: Floats) -> Floats:
    """[n]: the sum over targets of weight times max(0, rho)^4, without the rest of the gain."""
    (t, n), out = rho.shape, np.zeros(rho.shape[1])
    if n % LANES or len(weights) != t:
        raise ValueError(f"{len(weights)} targets do not fit correlations {rho.shape}")
    _nearby(threads_for(rho.size / 2), n, 16 * LANES, weights, rho, out)
    return out


@inline
def _nearness(rho: Vector) -> Vector:
    square = maximum(rho, 0.0) * rho
    return square * square


@Kernel
def _nearby(thread: int, start: int, stop: int, weights: Floats, rho: Floats, out: Floats) -> None:
    total = advance(address(out), start)
    for t in range(len(weights)):
        row = advance(address(rho), t * rho.shape[1] + start)
        for i in range((stop - start) // LANES):
            store(total, i, fma(_nearness(load(row, i)), weights[t], load(total, i)))


@inline
def _load_panel(
    candidates: CandidateColumns, start: int, work: Floats, thread: int, at: _Parts
) -> tuple[Pointer, Pointer, Pointer]:
    mass, inverse = floats_at(work, thread, at.mass), floats_at(work, thread, at.inverse)
    response, n = floats_at(work, thread, at.response), candidates.mass.shape[1]
    for y in range(len(candidates.mass)):
        chance = load(advance(address(candidates.mass), y * n + start), 0)
        store(mass, y, chance)
        store(inverse, y, where(chance > _RAREST, 1.0 / maximum(chance, _RAREST), 0.0))
    for k in range(len(candidates.response)):
        store(response, k, load(advance(address(candidates.response), k * n + start), 0))
    return mass, inverse, response


@inline
def _label_series(series: Pointer, z: Vector, density: Vector) -> None:
    """The Hermite coefficients, from the first on, of a label as a function of its noisy value."""
    before, now = splat(0.0), density
    for k in range(TERMS):
        scale = 1 / math.sqrt(k + 1)
        store(series, k, now * (scale * _TAIL if k >= TERMS - _LAST_TERMS else scale))
        before, now = now, fma(z, now, before * math.sqrt(k)) * -scale


@inline
def _held(value: Vector, ceiling: float, floor: float) -> Vector:
    return maximum(minimum(value, ceiling), floor * ceiling)


@functools.cache
def _two_classes(gain: Gain, width: int) -> Kernel:
    def worker(
        thread: int,
        start: int,
        stop: int,
        candidates: CandidateColumns,
        targets: TargetColumns,
        weights: TargetWeights,
        rho: Floats,
        settings: Settings,
        floor: float,
        work: Floats,
        at: _Parts,
        out: Floats,
    ) -> None:
        mass, inverse, response = _load_panel(candidates, start, work, thread, at)
        products, n = floats_at(work, thread, at.products), rho.shape[1]
        n_tags, followed = len(candidates.mass) // 2, targets.top.shape[1]
        every = floats_at(work, thread, at.series)
        for tag in range(n_tags):
            z, density = load(response, tag), load(response, n_tags + tag)
            _label_series(advance(every, tag * TERMS * LANES), z, density)
        total = squares = splat(0.0)
        for t in range(len(weights.share)):
            r = load(advance(address(rho), t * n + start), 0)
            r = maximum(minimum(r, 1.0), -1.0)
            square, value = r * r, splat(0.0)
            for place in range(followed):
                tag, column = targets.top[t, place], (t * followed + place) * width
                series = advance(every, tag * TERMS * LANES)
                first = advance(address(targets.response), column * TERMS)
                last = advance(first, (width - 1) * TERMS)
                # Mehler's series by Horner's rule, in four chains that do not wait for each other.
                a, b, c, d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
                for k in range(TERMS - 2, -1, -2):
                    odd, even = load(series, k), load(series, k + 1)
                    a, b = fma(a, square, odd * first[k]), fma(b, square, even * first[k + 1])
                    c, d = fma(c, square, odd * last[k]), fma(d, square, even * last[k + 1])
                store(products, 0, fma(b, r, a) * r)
                if width > 1:
                    store(products, 1, fma(d, r, c) * r)
                means = advance(address(targets.mean), column)
                extras = advance(address(targets.extra), column)
                no = Outcome(load(mass, tag), load(inverse, tag), splat(0.0))
                yes = Outcome(load(mass, n_tags + tag), load(inverse, n_tags + tag), splat(0.0))
                value += gain(Target(products, 1.0, means, extras, extras, width), yes, settings)
                value += gain(Target(products, -1.0, means, extras, extras, width), no, settings)
            value = _held(value, weights.ceiling[t], floor) * weights.share[t]
            total, squares = total + value, fma(value, value, squares)
        store(advance(address(out), start), 0, total)
        store(advance(address(out), n + start), 0, squares)

    worker.__name__ = f"two_classes_{gain.__name__}_{width}"
    return Kernel(worker)


@functools.cache
def _many_classes(gain: Gain, width: int, pooled: bool) -> Kernel:
    def worker(
        thread: int,
        start: int,
        stop: int,
        candidates: CandidateColumns,
        targets: TargetColumns,
        weights: TargetWeights,
        rho: Floats,
        settings: Settings,
        floor: float,
        work: Floats,
        at: _Parts,
        out: Floats,
    ) -> None:
        """A column with the gradient G has Cov(l_y, a) = rho slope_y (G_y - mass . G)."""
        mass, inverse, slopes = _load_panel(candidates, start, work, thread, at)
        products, dots = floats_at(work, thread, at.products), floats_at(work, thread, at.dots)
        means, extras = floats_at(work, thread, at.means), floats_at(work, thread, at.extras)
        n_classes, n = candidates.mass.shape
        target = Target(products, 1.0, means, extras, extras, width + 1)
        total = squares = splat(0.0)
        for t in range(len(weights.share)):
            r = load(advance(address(rho), t * n + start), 0)
            gradients = advance(address(targets.response), t * width * n_classes)
            own = advance(address(targets.own), t * 4 * n_classes)
            for q in range(width):
                row, odd, even = advance(gradients, q * n_classes), splat(0.0), splat(0.0)
                for c in range(0, n_classes - 1, 2):
                    even = fma(load(mass, c), row[c], even)
                    odd = fma(load(mass, c + 1), row[c + 1], odd)
                if n_classes % 2:
                    even = fma(load(mass, n_classes - 1), row[n_classes - 1], even)
                store(dots, q, odd + even)
                means[q], extras[q] = targets.mean[t, q], targets.extra[t, q]
            top_mass, value = load(mass, targets.top[t]), splat(0.0)
            for y in range(n_classes):
                chance, scale = load(mass, y), r * load(slopes, y)
                for q in range(width):
                    store(products, q, (gradients[q * n_classes + y] - load(dots, q)) * scale)
                change = own[y] - fma(chance, own[y], top_mass * own[n_classes + y])
                store(products, width, change * scale)
                means[width], extras[width] = own[2 * n_classes + y], own[3 * n_classes + y]
                if pooled:
                    extras[width - 1] = max(targets.extra[t, width - 1] - extras[width], 0.0)
                value += gain(target, Outcome(chance, load(inverse, y), chance), settings)
            value = fma(_nearness(r), weights.nearby[t], _held(value, weights.ceiling[t], floor))
            value *= weights.share[t]
            total, squares = total + value, fma(value, value, squares)
        store(advance(address(out), start), 0, total)
        store(advance(address(out), n + start), 0, squares)

    worker.__name__ = f"many_classes_{gain.__name__}_{width}_{pooled}"
    return Kernel(worker)
