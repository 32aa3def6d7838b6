"""The normal distribution on vectors, with its relative accuracy kept far into the tail."""

import math
from typing import Any

import numpy as np

from fastmocu._jit.compile import inline
from fastmocu._jit.special import exp, polynomial
from fastmocu._jit.vector import Vector, fma, maximum, where

DENSITY_AT_ZERO = 1 / math.sqrt(2 * math.pi)
_BEND = 4.0  # t = _BEND / (_BEND + x) maps x >= 0 to (0, 1], where the ratio over t is smooth
_TERMS = 16


def _mills_ratio(x: float) -> float:
    if x < 8:
        return math.erfc(x / math.sqrt(2)) * math.exp(x * x / 2) / (2 * DENSITY_AT_ZERO)
    denominator = x
    for k in range(40, 0, -1):  # Laplace's continued fraction
        denominator = x + k / denominator
    return 1 / denominator


def _series() -> tuple[float, ...]:
    """Return the coefficients of the Mills ratio over t, in powers of 2 t - 1, highest first."""

    def values(u: Any) -> Any:
        return np.array([_mills_ratio(_BEND / t - _BEND) / t for t in (u + 1) / 2])

    chebyshev = np.polynomial.chebyshev
    return tuple(chebyshev.cheb2poly(chebyshev.chebinterpolate(values, _TERMS - 1))[::-1].tolist())


_SERIES = _series()


@inline
def mills_ratio(x: Vector) -> Vector:
    """Return Phi(-x) / phi(x) for x >= 0, to 1e-10."""
    t = _BEND / (x + _BEND)
    return t * polynomial(fma(t, 2.0, -1.0), _SERIES)


@inline
def cdf_parts(z: Vector) -> tuple[Vector, Vector, Vector]:
    """Return (a, b, phi(z) / Phi(z)), where Phi(z) = a exp(b) and neither a nor b underflows."""
    tail, exponent = mills_ratio(maximum(z, 0.0 - z)), z * z * -0.5
    density = exp(maximum(exponent, -300.0)) * DENSITY_AT_ZERO
    upper = 1.0 - density * tail
    below = z < 0.0
    ratio = where(below, 1.0, density) / where(below, tail, upper)
    return where(below, tail * DENSITY_AT_ZERO, upper), where(below, exponent, 0.0), ratio
