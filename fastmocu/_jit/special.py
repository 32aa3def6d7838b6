"""Vector `exp` and `log`, in the forms that keep their relative accuracy near zero.

Look-ahead gains are second order in the change of a prediction. The "excess" functions return
what is left after the first-order term, so that no epilogue has to subtract it.
"""

import math

from fastmocu._jit.compile import inline
from fastmocu._jit.vector import (
    Vector,
    add_bits,
    fma,
    lane_bits,
    maximum,
    shift_bits,
    splat,
    where,
)

_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 0.693359375  # short enough that its product with an exponent is exact
_LN2_LOW = -2.1219444005469058e-4
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_TWO_TO_52 = 2.0**52  # with an integer added to its bits, this is 2^52 plus that integer
_SQRT_2 = math.sqrt(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, 1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(21, 1, -2))


@inline
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """Evaluate a polynomial with an even number of coefficients, the highest power first.

    Odd and even terms go through Horner's rule apart, so that the CPU can overlap the two chains.
    """
    square = x * x
    odd, even = splat(coefficients[0]), splat(coefficients[1])
    for i in range(2, len(coefficients), 2):
        odd = fma(odd, square, coefficients[i])
        even = fma(even, square, coefficients[i + 1])
    return fma(odd, x, even)


@inline
def exp_excess(x: Vector) -> tuple[Vector, Vector]:
    """Return exp(x) and exp(x) - 1 - x, for x up to 709. Below -708 the first is 0."""
    clipped = maximum(x, -708.0)
    rounded = fma(clipped, _LOG2_E, _ROUNDER + 1023)
    exponent = rounded - (_ROUNDER + 1023)
    rest = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, clipped))
    excess = rest * rest * polynomial(rest, _EXP_SERIES)
    value = where(clipped > x, 0.0, (excess + rest + 1.0) * shift_bits(rounded, 52))
    return value, where(exponent * exponent > 0.5, value - 1.0 - x, excess)


@inline
def exp(x: Vector) -> Vector:
    """Return exp(x), for x from -708 to 709. It is quicker than `exp_excess`, and as accurate."""
    rounded = fma(x, _LOG2_E, _ROUNDER + 1023)
    exponent = rounded - (_ROUNDER + 1023)
    rest = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    return fma(rest * rest, polynomial(rest, _EXP_SERIES), rest + 1.0) * shift_bits(rounded, 52)


@inline
def _small_log_excess(x: Vector) -> Vector:
    """Return x - log(1 + x), for 1 + x between sqrt(1/2) and sqrt(2)."""
    ratio = x / (x + 2.0)  # log(1 + x) = 2 atanh(ratio)
    square = ratio * ratio
    return ratio * fma(square * -1.0, polynomial(square, _ATANH_SERIES), x)


@inline
def log_excess(x: Vector) -> tuple[Vector, Vector, Vector]:
    """Return log(1 + x), x - log(1 + x), and a flag: 0 where |x| is under about 0.3, else >= 1.

    x must be in (-1, 1e300].
    """
    # The exponent field of sqrt(2) (1 + x) names the power of two nearest to 1 + x.
    whole = x + 1.0
    exponent = add_bits(shift_bits(whole * _SQRT_2, -52), _TWO_TO_52) - (_TWO_TO_52 + 1023)
    far = exponent * exponent
    rest = where(far > 0.5, fma(whole, shift_bits(_ROUNDER + 1023 - exponent, 52), -1.0), x)
    excess = _small_log_excess(rest)
    value = fma(exponent, _LN2_HIGH, fma(exponent, _LN2_LOW, rest - excess))
    return value, where(far > 0.5, x - value, excess), far


@inline
def divergence(x: Vector) -> Vector:
    """Return (1 + x) log(1 + x) - x. Its mean under p is the KL divergence of p (1 + x) from p."""
    if not lane_bits(x * x > 0.08):  # the same bits as below, in half the operations
        excess = _small_log_excess(x)
        return fma(x, x - excess, excess * -1.0)
    x = maximum(x, 2.0**-53 - 1)
    value, excess, far = log_excess(x)
    return where(far > 0.5, fma(x + 1.0, value, x * -1.0), fma(x, value, excess * -1.0))
