"""Closed forms for one normal latent value f, whose label is 1 with the chance Phi(f)."""

import math

import numpy as np

from fastmocu._gaussian.kernels.gains import TERMS
from fastmocu._jit.normal import DENSITY_AT_ZERO
from fastmocu._types import Floats

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
FAR = 20.0  # standard deviations. Chances beyond it count as that at it, so none underflows.


def density(z: Floats) -> Floats:
    return DENSITY_AT_ZERO * np.exp(-0.5 * np.minimum(z * z, FAR**2))


def cdf(z: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr(np.maximum(z, -FAR))


def quantile(chance: Floats) -> Floats:
    from scipy.special import ndtri

    return np.clip(ndtri(chance), -FAR, FAR)


def shortfall(mean: Floats, variance: Floats, level: Floats) -> Floats:
    """E max(0, Phi(level) - Phi(f)): a bivariate normal probability, through Owen's T."""
    from scipy.special import owens_t

    s, sd = np.sqrt(1 + variance), np.sqrt(variance)
    k = np.clip(-mean / s, -FAR, FAR)
    k = np.where(np.abs(k) < 1e-100, -1e-100, k)
    if not np.any(level):
        return np.maximum(cdf(k) / 2 - owens_t(k, 1 / sd), 0)
    h = np.where(np.abs(level) < 1e-100, 1e-100, level)
    value = (cdf(h) + cdf(k) - (h * k < 0)) / 2
    value -= owens_t(h, (k * s + h) / (h * sd)) + owens_t(k, (h * s + k) / (k * sd))
    return np.maximum(value, 0)


def information(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The label's information about f, and its entropy."""
    # The entropy of Phi(f) is a smooth multiple of exp(-f^2 / 2), whose product with f's density
    # is normal. So a Gauss rule for that product serves however wide f is.
    s = np.sqrt(1 + variance)
    z = np.clip(mean / s, -FAR, FAR)
    f = (z / s)[..., None] + (np.sqrt(variance) / s)[..., None] * _NODES
    noise = (_entropy(f) / density(f) * _WEIGHTS).sum(axis=-1) * DENSITY_AT_ZERO * density(z) / s
    total = _entropy(z)
    return np.maximum(total - noise, 0), total


def _entropy(z: Floats) -> Floats:
    rare = cdf(-np.abs(z))
    return -rare * np.log(rare) - (1 - rare) * np.log1p(-rare)


def chance_series(mean: Floats, variance: Floats, below: Floats | None = None) -> Floats:
    """[TERMS, n]: the Hermite coefficients of Phi(f), or of min(Phi(f), Phi(below)).

    The variable is the standardised f. Integrating by parts leaves moments of a normal density,
    cut at `below`, which have a three-term recurrence.
    """
    s, sd = np.sqrt(1 + variance), np.sqrt(variance)
    z, kept = np.clip(mean / s, -FAR, FAR), variance / (1 + variance)
    centre, out = -z * sd / s, np.empty((TERMS, len(mean)))
    out[0] = density(z) * sd / s
    if below is not None:
        edge = np.clip((below - mean) / sd, -FAR, FAR)
        out[0] *= cdf((edge - centre) * s)
        cut = _hermite(edge, density(below) * density(edge) * sd / (1 + variance))
    for n in range(1, TERMS):
        value = centre * out[n - 1]
        if n > 1:
            value -= np.sqrt(n - 1) * kept * out[n - 2]
        if below is not None:
            value -= cut[n - 1]
        out[n] = value / np.sqrt(n)
    out /= np.sqrt(np.arange(1, TERMS + 1))[:, None]
    return np.where(np.abs(out) < 1e-130, 0.0, out)  # products must not be subnormal


def _hermite(x: Floats, factor: Floats) -> Floats:
    """[TERMS, n]: factor times the orthonormal Hermite polynomials at x, from degree 0."""
    x, out = np.clip(x, -FAR, FAR), np.empty((TERMS, len(x)))
    out[0], out[1] = factor, factor * x
    for n in range(2, TERMS):
        row = np.multiply(x, out[n - 1], out=out[n])
        row -= math.sqrt(n - 1) * out[n - 2]
        row *= 1 / math.sqrt(n)
    return out
