"""Sums over the samples of one row, in a fixed order.

A row's last vector ends with the row, and so may overlap the one before it.
"""

import math

from fastmocu._jit.compile import device, inline
from fastmocu._jit.vector import (
    LANES,
    Pointer,
    Vector,
    advance,
    fma,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    minimum,
    splat,
    where,
)


@inline
def last_weights(w: Pointer, n: int) -> Vector:
    """Return the last `LANES` of n >= LANES weights, with 0 for those that whole vectors cover."""
    return where(lane_numbers() > LANES - 1.0 - n % LANES, load(advance(w, n - LANES), 0), 0.0)


@inline
def moments(w: Pointer, a: Pointer, n: int, centre: float, scale: float) -> tuple[float, float]:
    """Return sum w v and sum w v^2, for v = scale (a - centre)."""
    if n < LANES:
        linear = square = 0.0
        for s in range(n):
            x = (a[s] - centre) * scale
            linear += w[s] * x
            square += w[s] * x * x
        return linear, square
    first = second = splat(0.0)
    for i in range(n // LANES):
        v = (load(a, i) - centre) * scale
        weighted = load(w, i) * v
        first += weighted
        second = fma(weighted, v, second)
    v = (load(advance(a, n - LANES), 0) - centre) * scale
    weighted = last_weights(w, n) * v
    return lane_sum(first + weighted), lane_sum(fma(weighted, v, second))


@inline
def total(a: Pointer, n: int) -> float:
    if n < LANES:
        alone = 0.0
        for s in range(n):
            alone += a[s]
        return alone
    lanes = last_weights(a, n)
    for i in range(n // LANES):
        lanes += load(a, i)
    return lane_sum(lanes)


@device
def lowest(a: Pointer, n: int, sign: float) -> float:
    """Return the least of the n values sign * a."""
    low = math.inf
    if n < LANES:
        for s in range(n):
            low = sign * a[s] if sign * a[s] < low else low
        return low
    lanes = load(advance(a, n - LANES), 0) * sign
    for i in range(n // LANES):
        lanes = minimum(load(a, i) * sign, lanes)
    return lane_min(lanes)
