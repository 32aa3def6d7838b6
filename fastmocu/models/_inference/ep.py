"""Expectation propagation for probit labels of Gaussian latent functions.

Each label is replaced by a normal *site*, chosen so that it moves the posterior as the label does.
A label has one site precision for all classes, so they share one covariance. Its mean is matched
exactly, and its variance along the direction in which the mean moves. With two classes this is
ordinary EP (Rasmussen and Williams, 2006, section 3.6), with all sites updated at once.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._kernels.gaussian.covariance import product
from fastmocu._kernels.gaussian.winners import Pull, pull
from fastmocu._progress import SILENT, Progress
from fastmocu._types import Floats, Ints
from fastmocu.models._inference.cholesky import inverse_root

_LEAST_PRECISION = 1e-8
_TOLERANCE = 1e-2  # of a label's latent mean, in its standard deviations
_MAX_PASSES = 60
_MOMENTUM = 0.7


class Sites(NamedTuple):
    precision: Floats  # [n]
    shift: Floats  # [n, 1] or [n, C]: precision times mean

    @classmethod
    def blank(cls, n: int, width: int) -> "Sites":
        return cls(np.full(n, _LEAST_PRECISION), np.zeros((n, width)))

    def joined(self, other: "Sites") -> "Sites":
        return Sites(np.r_[self.precision, other.precision], np.r_[self.shift, other.shift])


class Solution(NamedTuple):
    sites: Sites
    whitener: Floats  # [n, n]: its Gram matrix is the inverse of covariance + 1 / precision
    evidence: Floats  # [n, 1] or [n, C]: whitener @ (the sites' means less the prior's)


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


def cavities(solution: Solution) -> tuple[Floats, Floats]:
    """Each labelled row's latent mean and variance given the other labels."""
    (precision, shift), whitener, evidence = solution
    inverse = np.einsum("ki,ki->i", whitener, whitener)
    weights = product(whitener.T, evidence.T)
    mean = shift / precision[:, None] - weights / inverse[:, None]
    return mean, np.maximum(1 / inverse - 1 / precision, 0)


def label_pull(means: Floats, labels: Ints) -> Pull:
    """For standardised means [n, 1] or [n, C]."""
    from scipy.special import log_ndtr

    if means.shape[1] > 1:
        return pull(means, labels)
    sign = 2.0 * labels - 1
    z = sign * means[:, 0]
    log_chance = log_ndtr(z)
    ratio = np.exp(np.maximum(-z * z / 2 - log_chance, -200)) / np.sqrt(2 * np.pi)
    return Pull((sign * ratio)[:, None], ratio * (z + ratio), log_chance)


def matched(mean: Floats, variance: Floats, labels: Ints) -> Sites:
    """The sites that act on these cavities as the labels do."""
    s = np.sqrt(1 + variance)[:, None]
    gradient, curvature, _ = label_pull(mean / s, labels)
    curvature = np.clip(curvature, 0, 1)
    precision = np.maximum(curvature / (1 + variance * (1 - curvature)), _LEAST_PRECISION)
    after = mean + variance[:, None] * gradient / s
    return Sites(precision, precision[:, None] * after + gradient / s)


def propagate(
    covariance: Floats,
    labels: Ints,
    start: Sites,
    prior_mean: Floats | float = 0.0,
    tolerance: float = _TOLERANCE,
    progress: Progress = SILENT,
) -> Solution:
    """The sites of these labels, from a first guess."""
    solution, step, change = solve(covariance, start, prior_mean), 0.8, np.inf
    width, done, earlier = start.shift.shape[1], 0.0, None
    tolerance *= min(np.sqrt(width), 5)  # the change is summed over the classes
    progress.start("fitting", 1)
    for number in range(_MAX_PASSES if len(labels) else 0):
        mean, variance = cavities(solution)
        old, new = solution.sites, matched(mean, variance, labels)
        change, before = _difference(old, new, mean, variance), change
        if change < tolerance:
            break
        if change > before:  # sites that all correct the same error have overshot together
            step, earlier = max(0.7 * step, 0.1), None
        precision, shift = (a + step * (b - a) for a, b in zip(old, new, strict=True))
        # A site also holds the classes that its label says nothing about, and they only creep.
        now = _latent_means(old, mean, variance)
        if width > 1 and number > 1 and earlier is not None:
            shift += _MOMENTUM * precision[:, None] * (now - earlier)
        sites, earlier = Sites(precision, shift), now
        del solution  # it can be large
        solution = solve(covariance, sites, prior_mean)
        reached = max(done, float(np.log(min(change, 1)) / np.log(tolerance)))
        progress.advance(reached - done)
        done = reached
    return solution


def _latent_means(sites: Sites, mean: Floats, variance: Floats) -> Floats:
    """The labelled rows' posterior means, from their cavities."""
    return (mean + variance[:, None] * sites.shift) / (1 + variance * sites.precision)[:, None]


def _difference(old: Sites, new: Sites, mean: Floats, variance: Floats) -> float:
    """The root mean square of how far the new sites would move their own rows' moments."""
    before, after = (1 / (1 + variance * sites.precision) for sites in (old, new))
    moved = np.square(_latent_means(new, mean, variance) - _latent_means(old, mean, variance))
    moved = moved.sum(axis=1) / (1 + variance * after)
    return float(np.sqrt(np.mean(moved + np.square(np.log(after / before)))))
