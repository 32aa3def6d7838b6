"""The few directions in the space of samples that hold nearly all of a low-rank pool."""

from collections.abc import Iterator

import numpy as np

from fastmocu._kernels.simd.short_tile import PER_WORD
from fastmocu._types import Floats

_MAX_RANK = 48


def main_directions(rows: Floats, residual: float) -> Floats:
    """An orthonormal [k, S] that leaves this share of the rows' norm. k is small, or else 0."""
    most = min(_MAX_RANK, min(rows.shape) // 3)
    basis = none = np.empty((0, rows.shape[1]))
    for basis, left in principal_directions(rows / (np.abs(rows).max() or 1)):
        if left <= residual and len(basis) % PER_WORD == 0:
            break
        # Give up as soon as the residual falls too slowly to get there.
        if left > residual and (len(basis) >= most or left > 2 * residual ** (len(basis) / most)):
            return none
    return basis


def principal_directions(rows: Floats) -> Iterator[tuple[Floats, float]]:
    """Orthonormal bases of growing rank, each with the relative norm of what it leaves of `rows`.

    A few power iterations per direction are enough, as the basis affects only how tight a bound
    is. An SVD would leave BLAS threads spinning into the kernels that follow.
    """
    rest, total = rows.copy(), float(np.square(rows).sum())
    basis = np.empty((0, rows.shape[1]))
    norms = np.einsum("ns,ns->n", rest, rest)
    while len(basis) < min(rows.shape) and norms.sum() > 1e-14 * total:
        direction = rest[norms.argmax()]
        for _ in range(3):
            direction = np.einsum("n,ns->s", np.einsum("ns,s->n", rest, direction), rest)
            direction /= np.abs(direction).max()
        for _ in range(2):
            direction -= np.einsum("k,ks->s", np.einsum("ks,s->k", basis, direction), basis)
        direction /= np.sqrt(np.square(direction).sum())
        rest -= np.outer(np.einsum("ns,s->n", rest, direction), direction)
        basis, norms = np.vstack([basis, direction]), np.einsum("ns,ns->n", rest, rest)
        yield basis, float(np.sqrt(norms.sum() / total))
