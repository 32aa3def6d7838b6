"""Learning the covariance: the parameters under which the labels are likeliest, given their prior.

The labels' marginal likelihood is that of their EP sites, held fixed. It stays valid although the
labels were chosen to be hard, which a leave-one-out score does not.

With more than two classes, a label tells only about one direction among the classes: its own
against those that it beat. So each site counts along that direction alone, and two labels are
related by their covariance times the cosine between their directions.
"""

import numpy as np

from fastmocu._kernels.gaussian.covariance import product
from fastmocu._scorers.gaussian.process import covariance_under
from fastmocu._types import Floats, Ints
from fastmocu.models._inference import ep
from fastmocu.models._inference.matern import Matern

_STEPS = 8  # the sites go stale as the parameters move, so more would be wasted
_FARTHEST = 5.0  # prior standard deviations


def prior_covariance(prior: Matern, features: Floats) -> Floats:
    points = prior.points(features)
    return covariance_under(prior, points, points)


def log_evidence(
    prior: Matern, features: Floats, sites: ep.Sites, cosines: Floats | float
) -> tuple[float, Floats]:
    """Of scalar sites, up to a constant; and its gradient in the prior's parameters."""
    _, whitener, evidence = ep.solve(prior_covariance(prior, features) * cosines, sites)
    value = np.log(whitener.diagonal()).sum() - np.square(evidence).sum() / 2
    weights = product(whitener.T, evidence.T)
    effect = (weights * weights.T - product(whitener.T, whitener.T)) * cosines / 2
    return float(value), prior.gradient(features, effect)


def improved(prior: Matern, features: Floats, labels: Ints, solution: ep.Solution) -> Matern:
    """A covariance that suits the labels better. `solution` has their sites under `prior`."""
    from scipy.optimize import minimize

    geometry, (sites, cosines) = prior.geometry, _along_own_direction(solution, labels)
    usual, deviations = geometry.usual(), geometry.deviations(max(2, solution.evidence.shape[1]))

    def cost(offsets: Floats) -> tuple[float, Floats]:
        trial = Matern(geometry, usual + deviations * offsets)
        value, gradient = log_evidence(trial, features, sites, cosines)
        return float(offsets @ offsets) / 2 - value, offsets - gradient * deviations

    start = (prior.parameters - usual) / np.where(deviations > 0, deviations, np.inf)
    bounds, options = [(-_FARTHEST, _FARTHEST)] * len(start), {"maxiter": _STEPS, "ftol": 1e-4}
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Matern(geometry, usual + deviations * best)


def _along_own_direction(solution: ep.Solution, labels: Ints) -> tuple[ep.Sites, Floats | float]:
    precision, shift = solution.sites
    if shift.shape[1] == 1:
        return solution.sites, 1.0
    mean, variance = ep.cavities(solution)
    direction = ep.label_pull(mean / np.sqrt(1 + variance)[:, None], labels).gradient
    direction /= np.maximum(direction.max(axis=1, keepdims=True), 1e-300)  # it can be tiny
    direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-300)
    along = (direction * shift).sum(axis=1, keepdims=True)
    return ep.Sites(precision, along), product(direction, direction)
