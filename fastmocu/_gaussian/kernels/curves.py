"""Look-ahead gains of a measured number. On each target the gain is a curve in the correlation.

Lanes hold candidates, so a score is summed in one order whatever the number of threads.
"""

import functools

import numpy as np

from fastmocu._gaussian.kernels.gains import TargetWeights
from fastmocu._jit.compile import Kernel, threads_for
from fastmocu._jit.special import log_excess
from fastmocu._jit.vector import (
    LANES,
    address,
    advance,
    fma,
    load,
    magnitude,
    maximum,
    minimum,
    sqrt,
    store,
)
from fastmocu._types import Floats

TERMS = 16  # of a curve's polynomial

# What a target's row of coefficients means.
SQUARE = 0  # the gain is c rho^2
INFORMATION = 1  # -log(1 - c rho^2) / 2
POLYNOMIAL = 2  # |rho| times a polynomial in 2 tan(asin|rho| / 2) - 1, the highest power first


def curve_gains(
    shape: int, floor: float, coefficients: Floats, weights: TargetWeights, rho: Floats
) -> Floats:
    """[2, n]: each candidate's sum of share times gain, and that of their squares. rho: [t, n].

    Gains are held between `floor` times the ceiling and the ceiling.
    """
    (t, n), width = rho.shape, TERMS if shape == POLYNOMIAL else 1
    if n % LANES or (coefficients.shape, len(weights.share)) != ((t, width), t):
        raise ValueError(f"curves {coefficients.shape} do not fit correlations {rho.shape}")
    out, threads = np.zeros((2, n)), threads_for(rho.size * (0.5 if shape == SQUARE else 2))
    _kernel(shape)(threads, n, 16 * LANES, coefficients, weights, rho, floor, out)
    return out


@functools.cache
def _kernel(shape: int) -> Kernel:
    def worker(
        thread: int,
        start: int,
        stop: int,
        coefficients: Floats,
        weights: TargetWeights,
        rho: Floats,
        floor: float,
        out: Floats,
    ) -> None:
        n = rho.shape[1]
        total, squares = advance(address(out), start), advance(address(out), n + start)
        for t in range(len(weights.share)):
            row, share, ceiling = (
                advance(address(rho), t * n + start),
                weights.share[t],
                weights.ceiling[t],
            )
            c = advance(address(coefficients), t * coefficients.shape[1])
            for i in range((stop - start) // LANES):
                r = minimum(magnitude(load(row, i)), 1.0)
                if shape == SQUARE:
                    value = r * r * c[0]
                elif shape == INFORMATION:
                    value = log_excess(r * r * -c[0])[0] * -0.5
                else:
                    x = (r + r) / (sqrt(1.0 - r * r) + 1.0) - 1.0
                    square = x * x
                    odd, even = fma(square, c[0], c[2]), fma(square, c[1], c[3])
                    for k in range(4, TERMS, 2):
                        odd, even = fma(odd, square, c[k]), fma(even, square, c[k + 1])
                    value = fma(odd, x, even) * r
                value = maximum(minimum(value, ceiling), floor * ceiling) * share
                store(total, i, load(total, i) + value)
                store(squares, i, fma(value, value, load(squares, i)))

    worker.__name__ = f"curve_gains_{shape}"
    return Kernel(worker)
