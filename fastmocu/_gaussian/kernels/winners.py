"""Which of C independent normals of variance 1 is the largest, by quadrature over its value."""

from typing import NamedTuple

import numpy as np

from fastmocu._jit.compile import Kernel, threads_for
from fastmocu._jit.normal import cdf_parts
from fastmocu._jit.scratch import floats_at, scratch
from fastmocu._jit.special import exp, log_excess
from fastmocu._jit.vector import (
    LANES,
    address,
    fma,
    lane_sum,
    load,
    maximum,
    splat,
    sqrt,
    store,
    where,
)
from fastmocu._types import Floats, Ints

# Relative to the top mean. A class that trails by d wins at about -d / 2, so this serves d < 10.
_GRID = np.linspace(-7.0, 6.2, 32)
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(12)
_NEWTON_STEPS = 7
_NEVER = 1e3  # a lead that no noise overturns


class _Parts(NamedTuple):
    ratios: int  # phi / Phi of each class at each node
    first: int
    second: int


def chances(means: Floats) -> tuple[Floats, Floats]:
    """Each class's chance of winning [n, C], and its derivative in the class's own mean."""
    n, n_classes = means.shape
    threads = threads_for(60 * means.size)
    work = scratch(threads, _Parts(n_classes * len(_GRID), len(_GRID), len(_GRID)))
    out = np.empty((2, n, n_classes))
    _chances(threads, n, 32, np.ascontiguousarray(means), _GRID, *work, out)
    return out[0], out[1]


@Kernel
def _chances(
    thread: int,
    start: int,
    stop: int,
    means: Floats,
    grid: Floats,
    work: Floats,
    at: _Parts,
    out: Floats,
) -> None:
    """With F the product of Phi and r = phi / Phi, integrates F r_c and F r_c (sum r - r_c)."""
    n_classes, n_vectors = means.shape[1], len(grid) // LANES
    ratios = floats_at(work, thread, at.ratios)
    products, others = floats_at(work, thread, at.first), floats_at(work, thread, at.second)
    for i in range(start, stop):
        top = 0
        for c in range(n_classes):
            if means[i, c] > means[i, top]:
                top = c
        for k in range(n_vectors):
            nodes = load(address(grid), k)
            factor, exponent, rest = splat(1.0), splat(0.0), splat(0.0)
            for c in range(n_classes):
                part, power, ratio = cdf_parts(nodes + (means[i, top] - means[i, c]))
                factor, exponent = maximum(factor * part, 1e-100), exponent + power
                store(ratios, c * n_vectors + k, ratio)
                if c != top:  # subtracting the top's share afterwards would cancel
                    rest += ratio
            store(products, k, factor * exp(maximum(exponent, -100.0)))
            store(others, k, rest)
        total = 0.0
        for c in range(n_classes):
            chance = slope = splat(0.0)
            for k in range(n_vectors):
                ratio, rest = load(ratios, c * n_vectors + k), load(others, k)
                density = load(products, k) * ratio
                if c != top:
                    rest = (rest - ratio) + load(ratios, top * n_vectors + k)
                chance, slope = chance + density, fma(density, rest, slope)
            out[0, i, c], out[1, i, c] = lane_sum(chance), lane_sum(slope)
            total += out[0, i, c]
        for c in range(n_classes):
            out[0, i, c] /= total
            out[1, i, c] /= total


class Pull(NamedTuple):
    """Derivatives, in the means, of the logarithm of the chance that a given class wins."""

    gradient: Floats  # [n, C]
    curvature: Floats  # [n]: minus the second derivative along the gradient, from 0 to 1
    log_chance: Floats  # [n]


def pull(means: Floats, winners: Ints) -> Pull:
    """The `Pull` of these winners. Its nodes follow the integrand's peak, so it suits any tail."""
    n, n_classes = means.shape
    threads = threads_for(50 * means.size)
    rows = (n_classes + len(_NODES)) * LANES
    work = scratch(threads, _Parts(len(_NODES) * n_classes * LANES, rows, rows))
    out = Pull(np.empty((n, n_classes)), np.empty(n), np.empty(n))
    _pull(threads, n, LANES, np.ascontiguousarray(means), winners, _NODES, _WEIGHTS, *work, out)
    return out


@Kernel
def _pull(
    thread: int,
    start: int,
    stop: int,
    means: Floats,
    winners: Ints,
    nodes: Floats,
    weights: Floats,
    work: Floats,
    at: _Parts,
    out: Pull,
) -> None:
    """Lanes hold rows. With u the winner's noise, integrates phi(u) times each Phi(u + lead)."""
    n_classes, n_nodes = means.shape[1], len(nodes)
    ratios = floats_at(work, thread, at.ratios)
    leads, sums = floats_at(work, thread, at.first), floats_at(work, thread, at.second)
    for lane in range(LANES):
        i = min(start + lane, stop - 1)
        for c in range(n_classes):
            lead = means[i, winners[i]] - means[i, c]
            leads[c * LANES + lane] = _NEVER if c == winners[i] else lead

    peak = height = bend = splat(0.0)
    for _ in range(_NEWTON_STEPS):
        slope, height, bend = 0.0 - peak, peak * peak * -0.5, splat(1.0)
        for c in range(n_classes):
            z = peak + load(leads, c)
            _, power, ratio = cdf_parts(z)
            slope, height, bend = slope + ratio, height + power, fma(ratio, z + ratio, bend)
        peak += slope / bend
    width, total = 1.0 / sqrt(bend), splat(0.0)
    for k in range(n_nodes):  # each node's mass is kept after the leads
        u = fma(width, nodes[k], peak)
        mass, exponent = splat(weights[k]), fma(u * u, -0.5, nodes[k] ** 2 / 2 - height)
        for c in range(n_classes):
            part, power, ratio = cdf_parts(u + load(leads, c))
            mass, exponent = maximum(mass * part, 1e-100), exponent + power
            store(ratios, k * n_classes + c, ratio)
        mass *= exp(maximum(exponent, -100.0))
        store(leads, n_classes + k, mass)
        total += mass

    gain = squares = splat(0.0)  # the gradient is `gain` for the winner, and -sums for the rest
    for c in range(n_classes):
        mean = splat(0.0)
        for k in range(n_nodes):
            mean = fma(load(leads, n_classes + k), load(ratios, k * n_classes + c), mean)
        mean = where(load(leads, c) < _NEVER, mean / total, 0.0)
        store(sums, c, mean)
        gain += mean
    inverse = 1.0 / maximum(gain, 1e-100)
    for c in range(n_classes):
        squares = fma(load(sums, c) * inverse, load(sums, c) * inverse, squares)
    first = second = splat(0.0)
    for k in range(n_nodes):
        u = fma(width, nodes[k], peak)
        slope = bend = splat(0.0)
        for c in range(n_classes):
            ratio, step = load(ratios, k * n_classes + c), fma(load(sums, c), inverse, 1.0)
            slope = fma(step, ratio, slope)
            bend = fma(step * step * ratio, u + load(leads, c) + ratio, bend)
        share = load(leads, n_classes + k) / total
        first, second = fma(share, slope, first), fma(share, bend - slope * slope, second)
    store(sums, n_classes, fma(first, first, second) / (squares + 1.0))
    store(sums, n_classes + 1, gain)
    scaled = total * width * (1e100 / np.sqrt(2 * np.pi))
    store(sums, n_classes + 2, log_excess(scaled)[0] + height - np.log(1e100))

    for lane in range(stop - start):
        i = start + lane
        for c in range(n_classes):
            out.gradient[i, c] = -sums[c * LANES + lane]
        out.curvature[i] = sums[n_classes * LANES + lane]
        out.gradient[i, winners[i]] = sums[(n_classes + 1) * LANES + lane]
        out.log_chance[i] = sums[(n_classes + 2) * LANES + lane]
