"""Expectation propagation (EP), which replaces each label by a normal measurement, its *site*.

A label has one site precision for all latent functions, so they share one covariance. Its mean is
matched exactly, and its variance along the direction in which the mean moves. With one function
this is ordinary EP (Rasmussen and Williams, 2006, section 3.6), with all sites updated at once.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._progress import SILENT, Progress
from fastmocu._types import Floats, Ints

_TOLERANCE = 1e-2  # of a label's latent mean, in its standard deviations
_MAX_PASSES = 60
_SMALL, _LARGE, _INTERRUPTIBLE = 100, 1200, 3000  # sizes of a matrix; see `inverse_root`


class Solution(NamedTuple):
    """The posterior at n labelled rows, as a factorisation of their covariance and their sites."""

    sites: Sites
    whitener: Floats  # [n, n], lower triangular: its Gram matrix inverts covariance + 1 / precision
    whitened_means: Floats  # [n, latent functions]: whitener @ (the sites' means less the prior's)

    def cavities(self) -> Moments:
        """Each labelled row's latent moments, given the other labels."""
        precision, shift = self.sites
        inverse = np.einsum("ki,ki->i", self.whitener, self.whitener)
        weights = product(self.whitener.T, self.whitened_means.T)
        mean = shift / precision[:, None] - weights / inverse[:, None]
        return Moments(mean, np.maximum(1 / inverse - 1 / precision, 0))


def solve(covariance: Floats, sites: Sites, prior_mean: Floats | float = 0.0) -> Solution:
    if not len(covariance):
        return Solution(sites, covariance, sites.shift)
    root = np.sqrt(sites.precision)
    matrix = covariance * root
    matrix *= root[:, None]
    matrix[np.diag_indices_from(matrix)] += 1
    whitener = inverse_root(matrix)
    whitener *= root
    means = sites.shift / sites.precision[:, None] - prior_mean
    return Solution(sites, whitener, product(means.T, whitener, triangular=True).T.copy())


def propagate(
    likelihood: Likelihood,
    covariance: Floats,
    labels: Ints,
    start: Sites,
    prior_mean: Floats | float = 0.0,
    tolerance: float = _TOLERANCE,
    progress: Progress = SILENT,
) -> Solution:
    """Find the sites of these labels, from a first guess."""
    solution, step, change = solve(covariance, start, prior_mean), 0.8, np.inf
    done, earlier = 0.0, None
    tolerance *= min(np.sqrt(likelihood.n_latent), 5)  # the change is summed over the functions
    progress.start("fitting", 1)
    for number in range(_MAX_PASSES if len(labels) else 0):
        cavity = solution.cavities()
        old, new = solution.sites, likelihood.sites(cavity, labels)
        change, before = _difference(old, new, cavity), change
        if change < tolerance:
            break
        if change > before:  # sites that all correct the same error have overshot together
            step, earlier = max(0.7 * step, 0.1), None
        precision, shift = (a + step * (b - a) for a, b in zip(old, new, strict=True))
        now = _latent_means(old, cavity)
        if number > 1 and earlier is not None:
            shift += likelihood.momentum * precision[:, None] * (now - earlier)
        sites, earlier = Sites(precision, shift), now
        del solution  # it can be large
        solution = solve(covariance, sites, prior_mean)
        reached = max(done, float(np.log(min(change, 1)) / np.log(tolerance)))
        progress.advance(reached - done)
        done = reached
    return solution


def _latent_means(sites: Sites, cavity: Moments) -> Floats:
    """The labelled rows' posterior means, from their cavities."""
    mean, variance = cavity
    return (mean + variance[:, None] * sites.shift) / (1 + variance * sites.precision)[:, None]


def _difference(old: Sites, new: Sites, cavity: Moments) -> float:
    """The root mean square of how far the new sites would move their own rows' moments."""
    before, after = (1 / (1 + cavity.variance * sites.precision) for sites in (old, new))
    moved = np.square(_latent_means(new, cavity) - _latent_means(old, cavity))
    moved = moved.sum(axis=1) / (1 + cavity.variance * after)
    return float(np.sqrt(np.mean(moved + np.square(np.log(after / before)))))


def inverse_root(matrix: Floats) -> Floats:
    """The lower triangular W with W' W = inverse(matrix). It may overwrite `matrix`.

    BLAS threads keep spinning after a call, and at middling sizes that costs the kernels in between
    several times what the call itself does. So those sizes are split into blocks that LAPACK does
    on one thread. So are the largest, since Ctrl-C has to wait for LAPACK.
    """
    from scipy.linalg import lapack

    n = len(matrix)
    if n <= _SMALL or _LARGE <= n <= _INTERRUPTIBLE:
        # The transposes are in LAPACK's order, so that nothing is copied.
        factor, failed = lapack.dpotrf(matrix.T, lower=False, overwrite_a=True)
        if failed:
            raise ValueError(
                "the labelled rows are too far apart for their covariance to be factored. Leave "
                "standardize and length_scale at their defaults, or remove the extreme rows"
            )
        return lapack.dtrtri(factor, lower=False, overwrite_c=True)[0].T
    half, out = n // 2, np.zeros((n, n))
    out[:half, :half] = first = inverse_root(matrix[:half, :half].copy())
    below = product(matrix[half:, :half], first, triangular=True)
    out[half:, half:] = second = inverse_root(matrix[half:, half:] - product(below, below))
    out[half:, :half] = -product(product(first.T, below), second, triangular=True).T
    return out
