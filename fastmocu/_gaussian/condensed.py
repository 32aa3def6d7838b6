"""A fit to very many labels, in time and memory linear in their number.

The latent functions are spanned by the kernel at a *basis* of the labelled rows, chosen where the
labels are hard to predict. What a row has outside that span counts as its own noise (Snelson and
Ghahramani's FITC, 2006). Every label is used, and the sites are those of the posterior's mode.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._gaussian.covariance import Covariance
from fastmocu._gaussian.ep import inverse_root
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.forecasting import boldness_of
from fastmocu._gaussian.likelihoods.base import LEAST_PRECISION, Likelihood, Sites
from fastmocu._gaussian.likelihoods.classes import ClassLikelihood
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.posterior import Process
from fastmocu._progress import SILENT, Progress
from fastmocu._sampling import thin
from fastmocu._types import Floats, Ints

MOST_LOADINGS = 1 << 28  # labels times basis rows. With more labels the basis shrinks,
FEWEST = 512  # but not below this
_JITTER = 1e-7  # of the prior variance, so that copies of a row can be in the basis
_CHUNK = 2048
_RESTARTS, _STEPS = 2, 25
_NEGLIGIBLE = 1e-3  # of the mean precision: a site with less only shifts the mean


class _Span(NamedTuple):
    """The labelled rows' latent values, as linear functions of m independent normal weights."""

    root: Floats  # [m, m]: the inverse root of the basis's covariance
    loadings: NDArray[np.float32]  # [n, m]: each label's latent value, in standard normal weights
    left: Floats  # [n]: the variance that is outside the span

    @classmethod
    def of(cls, prior: Covariance, features: Features, basis: Ints, progress: Progress) -> "_Span":
        from scipy.linalg.blas import dtrmm

        matrix, placed = prior.among(features[basis]), prior.placed(features[basis])
        matrix[np.diag_indices_from(matrix)] *= 1 + _JITTER
        n = len(features)
        span = cls(inverse_root(matrix), np.empty((n, len(basis)), np.float32), np.empty(n))
        for rows in _chunks(n):
            part = prior.placed(features[rows])
            loadings = dtrmm(
                1.0, span.root.T, prior.between(part, placed).T, trans_a=1, overwrite_b=1
            ).T
            explained = np.einsum("nm,nm->n", loadings, loadings)
            span.loadings[rows], span.left[rows] = (
                loadings,
                np.maximum(prior.variances(part) - explained, 0),
            )
            progress.advance(len(explained) / n)
        return span

    def gram(self, precision: Floats) -> Floats:
        """[m, m]: the precision that these sites add to the weights."""
        rows = np.flatnonzero(precision > _NEGLIGIBLE * precision.mean())
        gram = np.zeros(self.root.shape)
        for part in _chunks(len(rows)):
            scaled = self.loadings[rows[part]] * np.sqrt(precision[rows[part], None])
            gram += scaled.T @ scaled
        return gram


def _chunks(n: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, n, _CHUNK)]


def condensed(
    pilot: Process,
    features: Features,
    labels: NDArray[Any],
    held: Ints,
    size: int,
    progress: Progress,
) -> Process:
    """The fit to all these labels on up to `size` of their rows. `pilot` is a fit to a few.

    The `held` labels, which must be classes, are left out at first, to choose the boldness.
    """
    from scipy.optimize import minimize

    likelihood, size = pilot.likelihood, min(size, max(MOST_LOADINGS // len(labels), FEWEST))
    guess = pilot._replace(boldness=1.0).moments(features, progress)
    surprise = np.sqrt(np.square(likelihood.derivatives(guess, labels).gradient).sum(axis=1))
    counts, boldness = np.ones(len(labels)), pilot.boldness
    counts[held] = 0
    basis = thin(
        counts * (surprise + surprise.mean() / 10 + 1e-100), size, np.random.default_rng(0)
    )[0]
    progress.start("fitting", 2 + _RESTARTS)
    span = _Span.of(pilot.prior, features, basis, progress)
    prior_mean = pilot.prior.mean(features)
    weights = span.root @ (guess.mean - prior_mean)[basis]

    def at(weights: Floats) -> Moments:
        return Moments(prior_mean + span.loadings @ weights.astype(np.float32), span.left)

    def cost(offsets: Floats, start: Floats, root: Floats) -> tuple[float, Floats]:
        weights = start + root.T @ offsets.reshape(start.shape)
        gradient, _, log_chance = likelihood.derivatives(at(weights), labels)
        slope = weights - span.loadings.T @ (counts[:, None] * gradient).astype(np.float32)
        progress.advance(1 / (_STEPS + 5))
        return float(np.square(weights).sum() / 2 - counts @ log_chance), (root @ slope).ravel()

    for _ in range(_RESTARTS):  # each in coordinates in which the cost is about round
        curvature = likelihood.derivatives(at(weights), labels).curvature
        root = inverse_root(span.gram(counts * curvature) + np.eye(len(basis)))
        options = {"maxiter": _STEPS, "maxfun": _STEPS + 5, "ftol": 1e-6}
        best = minimize(
            cost, np.zeros(weights.size), (weights, root), "L-BFGS-B", True, options=options
        )
        weights = weights + root.T @ best.x.reshape(weights.shape)
        if not counts.all():
            assert isinstance(likelihood, ClassLikelihood)
            mean, left = at(weights).take(held)
            variance = left + np.square(span.loadings[held] @ root.T).sum(axis=1)
            boldness, counts[:] = boldness_of(likelihood, Moments(mean, variance), labels[held]), 1

    mean, _ = moments = at(weights)
    gradient, curvature, _ = likelihood.derivatives(moments, labels)
    precision = np.where(curvature > _NEGLIGIBLE * curvature.mean(), curvature, LEAST_PRECISION)
    sites = Sites(precision, precision[:, None] * mean + gradient)
    return _process(pilot.prior, likelihood, features, sites, basis, span)._replace(
        boldness=boldness
    )


def solved_on_basis(
    prior: Covariance, likelihood: Likelihood, features: Features, sites: Sites, basis: Ints
) -> Process:
    """The condensed process whose labels have these sites."""
    return _process(
        prior, likelihood, features, sites, basis, _Span.of(prior, features, basis, SILENT)
    )


def _process(
    prior: Covariance,
    likelihood: Likelihood,
    features: Features,
    sites: Sites,
    basis: Ints,
    span: _Span,
) -> Process:
    """Build the process, by merging all sites into one normal measurement of the weights."""
    gram, identity = span.gram(sites.precision), np.eye(len(basis))
    half = inverse_root(gram + (1e-6 + 1e-13 * gram.trace()) * identity)
    noise = half.T @ half
    centred = sites.shift - sites.precision[:, None] * prior.mean(features)
    shift = sum(span.loadings[rows].T @ centred[rows] for rows in _chunks(len(features)))
    root = inverse_root(identity + noise)
    whitener, means = np.tril(root @ span.root), root @ (noise @ shift)
    return Process(
        prior, likelihood, prior.placed(features[basis]), sites, whitener, means, basis=basis
    )
