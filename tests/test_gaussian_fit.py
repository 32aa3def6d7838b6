"""Expectation propagation and the learning of the kernel, against slow references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import fastmocu as fm
from fastmocu._progress import SILENT
from fastmocu._scorers.gaussian.forecast import Forecast
from fastmocu._scorers.gaussian.process import GaussianPosterior
from fastmocu.models._inference import cholesky, ep, evidence
from fastmocu.models._inference.gaussian_fit import Fitted
from fastmocu.models._inference.matern import WEIGHTS, Geometry, Matern

X = np.random.default_rng(0).normal(size=(60, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 2]]
GEOMETRY = Geometry.of(X)
PRIOR = Matern(GEOMETRY, GEOMETRY.usual())


def fitted(labels, n_classes):
    start = ep.Sites.blank(len(labels), 1 if n_classes == 2 else n_classes)
    covariance = evidence.prior_covariance(PRIOR, X[: len(labels)])
    return Fitted.given(PRIOR, X[: len(labels)], ep.propagate(covariance, labels, start).sites)


@pytest.mark.parametrize("n_classes, tolerance", [(2, 0.015), (3, 0.05)])
def test_predictions_match_exact_draws_from_the_posterior(n_classes, tolerance):
    """The draws are the prior's simulations whose labels came out as told."""
    rng, labels = np.random.default_rng(1), np.array([0, 1, 2, 1, 0]) % n_classes
    root = np.linalg.cholesky(evidence.prior_covariance(PRIOR, X[:12]) + np.eye(12))
    simulated = (rng.normal(size=(1_000_000, n_classes, 5)) @ root[:5, :5].T).astype(np.float32)
    kept = simulated[(simulated.argmax(axis=1) == labels).all(axis=1)]
    white = np.linalg.solve(root[:5, :5], kept[..., None])[..., 0].repeat(4, axis=0)
    rest = np.dstack([white, rng.normal(size=(*white.shape[:2], 7))]) @ root[5:].T
    exact = np.eye(n_classes)[rest.argmax(axis=1)].mean(axis=0)
    ours = Forecast.of(fitted(labels, n_classes).process.moments(X[5:12])).probs
    assert len(kept) > 1000 and np.ptp(exact) > 0.4
    assert_allclose(ours, exact, atol=tolerance)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_adding_labels_equals_solving_for_the_same_sites(n_classes):
    labels, share = np.arange(40) % n_classes, np.full(60, 1 / 60)
    fit = fitted(labels[:30], n_classes)
    posterior = GaussianPosterior.of(fit.process, X, X, share, None, SILENT)
    for part in (slice(30, 31), slice(31, 40)):
        fit = fit.extended(X[part], labels[part])
        posterior = posterior.extended(fit.process, SILENT)
    afresh = Fitted.given(PRIOR, X[:40], fit.sites).process
    assert_allclose(fit.process.whitener, afresh.whitener, atol=1e-10)
    for ours, theirs in zip(posterior.targets.moments, afresh.moments(X), strict=True):
        assert_allclose(ours, theirs, atol=1e-9)
    refitted = Forecast.of(fitted(labels, n_classes).process.moments(X)).probs
    assert np.abs(Forecast.of(afresh.moments(X)).probs - refitted).mean() < 0.04


def test_the_posterior_is_the_textbook_one():
    fit = fitted(np.arange(20) % 2, 2)
    prior, (precision, shift) = evidence.prior_covariance(PRIOR, X), fit.sites
    gain = prior[:, :20] @ np.linalg.inv(prior[:20, :20] + np.diag(1 / precision))
    covariance = prior - gain @ prior[:20]
    mean, variance = fit.process.moments(X)
    assert_allclose(mean, gain @ (shift / precision[:, None]), atol=1e-9)
    assert_allclose(variance, covariance.diagonal(), atol=1e-9)
    sides = (fit.process.side(X, np.ones(60), solved) for solved in (True, False))
    assert_allclose(fit.process.covariance(*sides), covariance, atol=1e-9)


def test_the_gradient_of_the_evidence():
    rng, sites = np.random.default_rng(2), fitted((X[:30, 0] > 0) * 1, 2).sites
    start, cosines = GEOMETRY.usual() + rng.normal(size=9) / 3, np.corrcoef(rng.random((30, 4)))

    def evaluate(parameters):
        return evidence.log_evidence(Matern(GEOMETRY, parameters), X[:30], sites, cosines)

    numeric = optimize.approx_fprime(start, lambda parameters: evaluate(parameters)[0], 1e-6)
    assert_allclose(evaluate(start)[1], numeric, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_features_that_matter_get_the_largest_weights(n_classes):
    features = np.random.default_rng(3).uniform(-1, 1, (150, 8))
    labels = (features[:, 2] > 0) + 2 * (features[:, 5] > 0)
    learner = fm.Learner(fm.models.GaussianProcess(features, n_classes))
    learner.tell(np.arange(150), labels if n_classes == 4 else labels % 3 == 0)
    weights = learner.model._fit.fitted.prior.parameters[WEIGHTS:]
    assert set(np.argsort(weights)[-2:]) == {2, 5}


@pytest.mark.parametrize("n", [1, 100, 101, 431])
def test_the_inverse_root(n):
    factors = np.random.default_rng(4).normal(size=(n, 20))
    matrix = factors @ factors.T + np.eye(n)
    expected = np.linalg.inv(np.linalg.cholesky(matrix))
    assert_allclose(cholesky.inverse_root(matrix), expected, atol=1e-11)
