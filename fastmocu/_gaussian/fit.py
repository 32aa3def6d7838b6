"""Fitting a Gaussian process to labels, afresh or by adding to an earlier fit.

The hyperparameters are those under which the labels are likeliest, given their prior. The labels'
marginal likelihood is that of their sites, held fixed. It stays valid although the labels were
chosen to be hard, which a leave-one-out score does not.
"""

import numpy as np

from fastmocu._data.sampling import evenly
from fastmocu._data.sparse_rows import dots, squared_norms, stacked
from fastmocu._gaussian import ep
from fastmocu._gaussian.condensed import condensed
from fastmocu._gaussian.covariance import LENGTH, Covariance, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.forecasting import EXACT_BOLDNESS, boldness_of, judged
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.posterior import Process
from fastmocu._kernels.gaussian.covariance import product
from fastmocu._labels import Labels
from fastmocu._progress import Progress
from fastmocu._types import Floats, Ints

_HYPERPARAMETER_LABELS = 800  # at most this many are used to learn the hyperparameters
_HELD_OUT = 1000
_ROUGHLY = 3e-2  # EP's tolerance while the hyperparameters are still changing
_MAX_ROUNDS = 4
_REACH = 0.8  # the covering length, over a usual row's distance from its nearest label
_RIM_LABELS = 20
_STEPS = 8  # in a round. The sites go stale as the hyperparameters move, so more would be wasted
_FARTHEST = 5.0  # prior standard deviations


def solved(prior: Covariance, likelihood: Likelihood, features: Features, sites: Sites) -> Process:
    """The process whose labelled rows have these sites."""
    solution = ep.solve(prior.among(features), sites)
    return Process(prior, likelihood, prior.placed(features), *solution)


def refitted(
    start: Process,
    features: Features,
    log: Labels,
    pool: Features,
    wrong: float | None,
    exact: int,
    progress: Progress,
) -> Process:
    """The fit to these labels, which begin with `start`'s. It learns every site and the prior.

    `wrong` is the share of wrong labels, or None to learn it. Over `exact` labels are condensed.
    """
    prior, likelihood, n, known = start.prior, start.likelihood, len(log), len(start.sites.shift)
    labels, boldness = log.outcomes, EXACT_BOLDNESS if wrong == 0 else 1.0
    sites = Sites(*map(stacked, start.sites, Sites.blank(n - known, likelihood.n_latent)))
    alike = n and not np.ptp(labels)
    strengths = prior.strengths._replace(covering=0.0, trend=1.0)
    prior = prior.with_strengths(_covering(prior, features, pool) if alike else strengths)
    order = log.shuffled_within_tells()
    some = order[evenly(n, _HYPERPARAMETER_LABELS)]
    theirs, their_sites = features[some], sites.take(some)
    if len(start.basis):  # such sites do not suit a part of the labels
        their_sites = Sites.blank(len(some), likelihood.n_latent)
    if n and not alike:
        # Labels that come a few at a time get a round each time. Many at once must catch up.
        rounds = int(np.clip(np.log2(n / max(known, 10)) + 1, 1, _MAX_ROUNDS))
        progress.start("learning the kernel", rounds)
        once = np.sort(np.unique(log.rows[some], return_index=True)[1])  # repeats would mislead
        for number in range(rounds):
            prior, their_sites = _learned(prior, likelihood, theirs, labels[some], their_sites)
            if number in (0, rounds - 1) and not prior.geometry.graded:
                verdict = judged(prior, likelihood, theirs[once], labels[some[once]], wrong)
                prior = prior.with_strengths(prior.strengths._replace(graph=verdict.graph))
                likelihood, boldness = likelihood.with_wrong(verdict.wrong), verdict.boldness
            progress.advance(1)
    # A part of the labels says little about how bold a fit to all can be, so the last are held out.
    judging = len(some) < n and not alike and not prior.geometry.graded
    held = order[n - judging * min(n // 8, _HELD_OUT) :]
    if n > exact:
        solution = ep.propagate(likelihood, prior.among(theirs), labels[some], their_sites)
        pilot = Process(prior, likelihood, prior.placed(theirs), *solution, boldness)
        return condensed(pilot, features, labels, held, exact, progress)
    if len(some) == n:
        sites.precision[some], sites.shift[some] = their_sites
    elif len(held):
        kept = order[: -len(held)]
        matrix = prior.among(features[kept])
        solution = ep.propagate(
            likelihood, matrix, labels[kept], sites.take(kept), 0.0, _ROUGHLY, progress
        )
        sites.precision[kept], sites.shift[kept] = solution.sites
        moments = Process(prior, likelihood, prior.placed(features[kept]), *solution).moments(
            features[held]
        )
        boldness = boldness_of(likelihood, moments, labels[held])
    solution = ep.propagate(likelihood, prior.among(features), labels, sites, progress=progress)
    return Process(prior, likelihood, prior.placed(features), *solution, boldness)


def _covering(prior: Covariance, labelled: Features, pool: Features) -> Strengths:
    """Settings that spread the queries over the pool, for as long as all labels are the same.

    Such labels say nothing about the length, and the linear and radial terms would rule out rows
    that no label is near. Those terms do send the first queries to the rim, where a rare class
    often is. So they fade, while the length shrinks to the distance between the labels.
    """
    length, early = float(np.exp(prior.geometry.usual()[LENGTH])), _RIM_LABELS / len(labelled)
    if not prior.geometry.length:
        rows, known = (x.main[evenly(len(x), _HYPERPARAMETER_LABELS)] for x in (pool, labelled))
        squares = squared_norms(rows)[:, None] + squared_norms(known) - 2 * dots(rows, known)
        gap = np.sqrt(np.maximum(squares.min(axis=1), 0).mean()) / prior.geometry.radius
        length = float(np.clip((_REACH + early**2) * gap, 1e-3 * length, length))
    return prior.strengths._replace(covering=length, trend=min(early, 1) ** 4)


def _learned(
    prior: Covariance, likelihood: Likelihood, features: Features, labels: Ints, sites: Sites
) -> tuple[Covariance, Sites]:
    """One round: the labels' sites under this prior, and a prior under which they are likelier."""
    solution = ep.propagate(likelihood, prior.among(features), labels, sites, tolerance=_ROUGHLY)
    scalar = likelihood.scalar_sites(solution.sites, solution.cavities(), labels)
    return _improved(prior, likelihood.prior_spread, features, *scalar), solution.sites


def extended(old: Process, features: Features, labels: Ints | Sites) -> Process:
    """The fit with these labels too, or with these sites. The earlier sites stay as they are."""
    points, n = old.prior.placed(features), old.n_points
    v = old.whitened(old.prior.between(points, old.labelled))
    matrix, mean = (
        old.prior.between(points, points) - product(v, v),
        product(v, old.whitened_means.T),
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


def left_out(process: Process, features: Features, labels: Ints) -> Floats:
    """[n]: the log chance that each label is right, by the other labels alone."""
    likelihood, sites = process.likelihood.with_wrong(0.0), process.sites
    if len(process.basis):
        mean, variance = process._replace(boldness=1.0).moments(features)
        # A label whose row is none of the process's own points has little say in its mean.
        own = np.r_[
            process.basis, len(labels) - process.n_points + len(process.basis) : len(labels)
        ]
        variance[own] /= np.maximum(1 - variance[own] * sites.precision[own], 1e-9)
        mean[own] -= variance[own, None] * (sites.shift - sites.precision[:, None] * mean)[own]
    else:
        mean, variance = ep.Solution(sites, process.whitener, process.whitened_means).cavities()
    mean *= likelihood.emboldening(process.boldness, variance)[:, None]
    return likelihood.derivatives(Moments(mean, variance), labels).log_chance


def log_marginal_likelihood(
    prior: Covariance, features: Features, sites: Sites, factor: Floats | float
) -> tuple[float, Floats]:
    """Its value for `Likelihood.scalar_sites`, up to a constant, and its gradient."""
    _, whitener, whitened_means = ep.solve(prior.among(features) * factor, sites)
    value = np.log(whitener.diagonal()).sum() - np.square(whitened_means).sum() / 2
    weights = product(whitener.T, whitened_means.T)
    effect = (weights * weights.T - product(whitener.T, whitener.T)) * factor / 2
    return float(value), prior.gradient(features, effect)


def _improved(
    prior: Covariance, spread: float, features: Features, sites: Sites, factor: Floats | float
) -> Covariance:
    """A covariance under which these sites are likelier."""
    from scipy.optimize import minimize

    geometry = prior.geometry
    usual, deviations = geometry.usual(), geometry.deviations(spread)

    def cost(offsets: Floats) -> tuple[float, Floats]:
        trial = Covariance(geometry, usual + deviations * offsets, prior.strengths)
        value, gradient = log_marginal_likelihood(trial, features, sites, factor)
        return float(offsets @ offsets) / 2 - value, offsets - gradient * deviations

    start = (prior.hyperparameters - usual) / np.where(deviations > 0, deviations, np.inf)
    bounds, options = [(-_FARTHEST, _FARTHEST)] * len(start), {"maxiter": _STEPS, "ftol": 1e-4}
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Covariance(geometry, usual + deviations * best, prior.strengths)
