"""The steps of fitting a Gaussian process that are the same for classes and numbers.

The hyperparameters are those under which the labels are likeliest, given their prior. That stays
valid although the labels were chosen to be hard, which a leave-one-out score does not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._features.sparse_rows import stacked
from fastmocu._gaussian import ep
from fastmocu._gaussian.covariance import Covariance
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.posterior import Process
from fastmocu._types import Floats

HYPERPARAMETER_LABELS = 800  # at most this many are used to learn the hyperparameters
_MAX_ROUNDS = 4
_FARTHEST = 5.0  # prior standard deviations


def solved(prior: Covariance, likelihood: Likelihood, features: Features, sites: Sites) -> Process:
    """The process whose labelled rows have these sites."""
    solution = ep.solve(prior.among(features), sites, prior.mean(features))
    return Process(prior, likelihood, prior.placed(features), *solution)


def extended(old: Process, features: Features, labels: Any) -> Process:
    """Add these labels, or these sites, to a fit. The earlier sites stay as they are."""
    points, n = old.prior.placed(features), old.n_points
    v = old.whitened(old.prior.between(points, old.labelled))
    matrix, mean = (
        old.prior.between(points, points) - product(v, v),
        old.prior.mean(features) + product(v, old.whitened_means.T),
    )
    if isinstance(labels, Sites):
        new = ep.solve(matrix, labels, mean)
    else:
        blank = Sites.blank(len(labels), old.likelihood.n_latent)
        new = ep.propagate(old.likelihood, matrix, labels, blank, mean)
    whitener = np.zeros((n + len(features),) * 2)
    whitener[:n, :n], whitener[n:, n:] = old.whitener, new.whitener
    whitener[n:, :n] = -product(new.whitener, product(v, old.whitener.T).T)
    return old._replace(
        labelled=old.labelled.followed_by(points),
        sites=Sites(*map(stacked, old.sites, new.sites)),
        whitener=whitener,
        whitened_means=stacked(old.whitened_means, new.whitened_means),
    )


def left_out(process: Process, features: Features, labels: Any) -> Floats:
    """[n]: the log chance that each label is right, by the other labels alone."""
    return process.likelihood.trusting().derivatives(cavities(process, features), labels).log_chance


def cavities(process: Process, features: Features) -> Moments:
    """The labelled rows' latent moments, each by the other labels alone."""
    likelihood, sites, n = process.likelihood.trusting(), process.sites, len(features)
    if len(process.basis):
        mean, variance = process._replace(boldness=1.0).moments(features)
        # Only labels on the basis, or told since, move their own means enough to need removing.
        own = np.r_[process.basis, n - process.n_points + len(process.basis) : n]
        variance[own] /= np.maximum(1 - variance[own] * sites.precision[own], 1e-9)
        mean[own] -= variance[own, None] * (sites.shift - sites.precision[:, None] * mean)[own]
    elif likelihood.n_latent > 1 and n:
        mean, variance = _class_cavities(process, process.prior.among(features))
        mean += process.prior.mean(features)
    else:
        mean, variance = ep.Solution(sites, process.whitener, process.whitened_means).cavities()
    mean *= likelihood.emboldening(process.boldness, variance)[:, None]
    return Moments(mean, variance)


def _class_cavities(process: Process, covariance: Floats) -> Moments:
    """Each labelled row's latent moments if its label were taken away, for three classes or more.

    A site holds every class near its present mean, so EP's cavity still has much of the row's own
    label, by way of its neighbours' sites. Here each site acts only in the direction in which its
    label pulls, and the others give way when one is removed.
    """
    weights = product(process.whitener.T, process.whitened_means.T)
    sizes = np.maximum(np.linalg.norm(weights, axis=1), 1e-300)
    directions = weights / sizes[:, None]
    whitener = ep.solve(covariance * product(directions, directions), process.sites).whitener
    inverse = product(whitener.T, whitener.T)
    removed = product(covariance * inverse, directions.T) * (sizes / inverse.diagonal())[:, None]
    variance = np.maximum(1 / inverse.diagonal() - 1 / process.sites.precision, 0)
    return Moments(product(covariance, weights.T) - removed, variance)


def log_marginal_likelihood(
    prior: Covariance, features: Features, sites: Sites, factor: Floats | float
) -> tuple[float, Floats, Floats]:
    """The log marginal likelihood of one latent function's sites, up to a constant.

    Also returns its gradients in the hyperparameters and in each site's variance. `factor`
    multiplies the prior covariance matrix, entry by entry.
    """
    value, effect = evidence(prior.among(features) * factor, sites)
    effect *= factor
    return value, prior.gradient(features, effect), effect.diagonal()


def evidence(covariance: Floats, sites: Sites) -> tuple[float, Floats]:
    """That log marginal likelihood under this covariance matrix, and its gradient in the matrix."""
    _, whitener, whitened_means = ep.solve(covariance, sites)
    value = np.log(whitener.diagonal()).sum() - np.square(whitened_means).sum() / 2
    weights = product(whitener.T, whitened_means.T)
    return float(value), (weights * weights.T - product(whitener.T, whitener.T)) / 2


def n_rounds(n: int, known: int) -> int:
    """The rounds of learning for a fit to n labels: one, and one more per doubling of `known`."""
    return int(np.clip(np.log2(n / max(known, 10)) + 1, 1, _MAX_ROUNDS))


def likeliest(
    log_likelihood: Callable[[Floats], tuple[float, Floats]],
    starts: list[Floats],
    usual: Floats,
    deviations: Floats,
    steps: int,
) -> Floats:
    """Maximise `log_likelihood` plus normal log priors, by a few steps from each of `starts`."""
    from scipy.optimize import minimize

    def cost(offsets: Floats) -> tuple[float, Floats]:
        value, gradient = log_likelihood(usual + deviations * offsets)
        return float(offsets @ offsets) / 2 - value, offsets - gradient * deviations

    bounds, options = [(-_FARTHEST, _FARTHEST)] * len(usual), {"maxiter": steps, "ftol": 1e-4}
    search = partial(minimize, cost, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    found = [search((x - usual) / np.where(deviations > 0, deviations, np.inf)) for x in starts]
    return usual + deviations * min(found, key=lambda result: result.fun).x
