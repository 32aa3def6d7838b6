"""Sums over the samples of one row, in a fixed order."""

import math

from fastmocu._kernels.simd.compile import device, inline
from fastmocu._kernels.simd.vector import (
    LANES,
    Pointer,
    fma,
    lane_min,
    lane_sum,
    load,
    minimum,
    splat,
)


@inline
def moments(w: Pointer, a: Pointer, n: int, centre: float, scale: float) -> tuple[float, float]:
    """sum w v and sum w v^2, for v = scale (a - centre)."""
    first = second = splat(0.0)
    for i in range(n // LANES):
        v = (load(a, i) - centre) * scale
        weighted = load(w, i) * v
        first += weighted
        second = fma(weighted, v, second)
    linear, square = lane_sum(first), lane_sum(second)
    for s in range(n - n % LANES, n):
        x = (a[s] - centre) * scale
        linear += w[s] * x
        square += w[s] * x * x
    return linear, square


@device
def lowest(a: Pointer, n: int) -> float:
    lanes = splat(math.inf)
    for i in range(n // LANES):
        lanes = minimum(load(a, i), lanes)
    low = lane_min(lanes)
    for s in range(n - n % LANES, n):
        low = a[s] if a[s] < low else low
    return low
