"""Fitting a Gaussian process to labels, afresh or by adding to an earlier fit.

The hyperparameters are those under which the labels are likeliest, given their prior. The labels'
marginal likelihood is that of their sites, held fixed. It stays valid although the labels were
chosen to be hard, which a leave-one-out score does not.
"""

import numpy as np

from fastmocu._data.sampling import evenly
from fastmocu._data.sparse_rows import stacked
from fastmocu._gaussian import ep
from fastmocu._gaussian.covariance import Covariance
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.posterior import Process
from fastmocu._kernels.gaussian.covariance import Points, product
from fastmocu._progress import Progress
from fastmocu._types import Floats, Ints

_HYPERPARAMETER_LABELS = 800  # at most this many are used to learn the hyperparameters
_ROUGHLY = 3e-2  # EP's tolerance while the hyperparameters are still changing
_MAX_ROUNDS = 4
_STEPS = 8  # in a round. The sites go stale as the hyperparameters move, so more would be wasted
_FARTHEST = 5.0  # prior standard deviations


def solved(prior: Covariance, likelihood: Likelihood, features: Floats, sites: Sites) -> Process:
    """The process whose labelled rows have these sites."""
    solution = ep.solve(prior.among(features), sites)
    return Process(prior, likelihood, prior.points(features), *solution)


def refitted(start: Process, features: Floats, labels: Ints, progress: Progress) -> Process:
    """The fit to these labels, which begin with `start`'s. It learns every site and the prior."""
    prior, likelihood, n, known = start.prior, start.likelihood, len(labels), start.n_labels
    sites = Sites(*map(stacked, start.sites, Sites.blank(n - known, likelihood.n_latent)))
    some = evenly(n, _HYPERPARAMETER_LABELS) if n > _HYPERPARAMETER_LABELS else np.arange(n)
    their_sites = Sites(sites.precision[some], sites.shift[some])
    # Labels that come a few at a time get a round each time. Many at once must catch up.
    rounds = int(np.clip(np.log2(max(n, 1) / max(known, 10)) + 1, 1, _MAX_ROUNDS)) if n else 0
    progress.start("learning the kernel", rounds)
    for _ in range(rounds):
        matrix = prior.among(features[some])
        solution = ep.propagate(likelihood, matrix, labels[some], their_sites, tolerance=_ROUGHLY)
        their_sites = solution.sites
        scalar = likelihood.scalar_sites(their_sites, solution.cavities(), labels[some])
        prior = _improved(prior, likelihood.prior_spread, features[some], *scalar)
        progress.advance(1)
    sites = their_sites if len(some) == n else sites
    solution = ep.propagate(likelihood, prior.among(features), labels, sites, progress=progress)
    return Process(prior, likelihood, prior.points(features), *solution)


def extended(old: Process, features: Floats, labels: Ints) -> Process:
    """The fit with these labels too, and the earlier sites as they are. A label costs n^2."""
    points, n = old.prior.points(features), old.n_labels
    v = old.whitened(points)
    matrix, mean = (
        old.prior.between(points, points) - product(v, v),
        product(v, old.whitened_means.T),
    )
    blank = Sites.blank(len(labels), old.likelihood.n_latent)
    new = ep.propagate(old.likelihood, matrix, labels, blank, mean)
    whitener = np.zeros((n + len(labels),) * 2)
    whitener[:n, :n], whitener[n:, n:] = old.whitener, new.whitener
    whitener[n:, :n] = -product(new.whitener, product(v, old.whitener.T).T)
    return old._replace(
        labelled=Points(*map(stacked, old.labelled, points)),
        sites=Sites(*map(stacked, old.sites, new.sites)),
        whitener=whitener,
        whitened_means=stacked(old.whitened_means, new.whitened_means),
    )


def log_marginal_likelihood(
    prior: Covariance, features: Floats, sites: Sites, factor: Floats | float
) -> tuple[float, Floats]:
    """Its value for `Likelihood.scalar_sites`, up to a constant, and its gradient."""
    _, whitener, whitened_means = ep.solve(prior.among(features) * factor, sites)
    value = np.log(whitener.diagonal()).sum() - np.square(whitened_means).sum() / 2
    weights = product(whitener.T, whitened_means.T)
    effect = (weights * weights.T - product(whitener.T, whitener.T)) * factor / 2
    return float(value), prior.gradient(features, effect)


def _improved(
    prior: Covariance, spread: float, features: Floats, sites: Sites, factor: Floats | float
) -> Covariance:
    """A covariance under which these sites are likelier."""
    from scipy.optimize import minimize

    geometry = prior.geometry
    usual, deviations = geometry.usual(), geometry.deviations(spread)

    def cost(offsets: Floats) -> tuple[float, Floats]:
        trial = Covariance(geometry, usual + deviations * offsets)
        value, gradient = log_marginal_likelihood(trial, features, sites, factor)
        return float(offsets @ offsets) / 2 - value, offsets - gradient * deviations

    start = (prior.hyperparameters - usual) / np.where(deviations > 0, deviations, np.inf)
    bounds, options = [(-_FARTHEST, _FARTHEST)] * len(start), {"maxiter": _STEPS, "ftol": 1e-4}
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Covariance(geometry, usual + deviations * best)
