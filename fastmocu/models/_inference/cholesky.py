"""The inverse of a Cholesky factor.

BLAS threads keep spinning after a call, and at middling sizes that costs the kernels in between
several times what the call itself does. So those sizes are split into blocks that LAPACK does on
one thread, and joined by the package's own products. So are the largest, since Ctrl-C has to
wait for LAPACK.
"""

import numpy as np

from fastmocu._kernels.gaussian.covariance import product
from fastmocu._types import Floats

_SMALL, _LARGE, _INTERRUPTIBLE = 100, 1200, 3000


def inverse_root(matrix: Floats) -> Floats:
    """The lower triangular W with W' W = inverse(matrix). It may overwrite `matrix`."""
    n = len(matrix)
    if n <= _SMALL or _LARGE <= n <= _INTERRUPTIBLE:
        return _by_lapack(matrix)
    half, out = n // 2, np.zeros((n, n))
    out[:half, :half] = first = inverse_root(matrix[:half, :half].copy())
    below = product(matrix[half:, :half], first, triangular=True)
    out[half:, half:] = second = inverse_root(matrix[half:, half:] - product(below, below))
    out[half:, :half] = -product(product(first.T, below), second, triangular=True).T
    return out


def _by_lapack(matrix: Floats) -> Floats:
    from scipy.linalg import lapack

    # The transposes are in LAPACK's order, so that nothing is copied.
    factor, failed = lapack.dpotrf(matrix.T, lower=False, overwrite_a=True)
    if failed:
        raise ValueError(
            "the labelled rows are too far apart for their covariance to be factored. Leave "
            "standardize and length_scale at their defaults, or remove the extreme rows"
        )
    return lapack.dtrtri(factor, lower=False, overwrite_c=True)[0].T
