"""Expectation propagation and the learning of the kernel, against slow references."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.spatial.distance import cdist

import fastmocu as fm
from fastmocu._gaussian import ep, fit, forecasting, graph
from fastmocu._gaussian.covariance import WEIGHTS, Covariance, Geometry, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import Sites
from fastmocu._gaussian.likelihoods.many_classes import ManyClasses
from fastmocu._gaussian.likelihoods.two_classes import TwoClasses
from fastmocu._gaussian.posterior import GaussianPosterior
from fastmocu._gaussian.preparation import Preparation
from fastmocu._progress import SILENT
from fastmocu._tuning import Tuning

MAIN = np.random.default_rng(0).normal(size=(60, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 2]]
X = Features(MAIN, (), np.zeros((60, 0)), np.zeros(60))
GEOMETRY = Geometry.of(MAIN)
PRIOR = Covariance(GEOMETRY, GEOMETRY.usual())


def fitted(labels, n_classes):
    likelihood, rows = TwoClasses() if n_classes == 2 else ManyClasses(n_classes), X[: len(labels)]
    start = Sites.blank(len(labels), likelihood.n_latent)
    sites = ep.propagate(likelihood, PRIOR.among(rows), labels, start).sites
    return fit.solved(PRIOR, likelihood, rows, sites)


def chances(process, rows):
    return process.likelihood.forecast(process.moments(rows)).probs


@pytest.mark.parametrize("n_classes, tolerance", [(2, 0.015), (3, 0.05)])
def test_predictions_match_exact_draws_from_the_posterior(n_classes, tolerance):
    """The draws are the prior's simulations whose labels came out as told."""
    rng, labels = np.random.default_rng(1), np.array([0, 1, 2, 1, 0]) % n_classes
    root = np.linalg.cholesky(PRIOR.among(X[:12]) + np.eye(12))
    simulated = (rng.normal(size=(1_000_000, n_classes, 5)) @ root[:5, :5].T).astype(np.float32)
    kept = simulated[(simulated.argmax(axis=1) == labels).all(axis=1)]
    white = np.linalg.solve(root[:5, :5], kept[..., None])[..., 0].repeat(4, axis=0)
    rest = np.dstack([white, rng.normal(size=(*white.shape[:2], 7))]) @ root[5:].T
    exact = np.eye(n_classes)[rest.argmax(axis=1)].mean(axis=0)
    ours = chances(fitted(labels, n_classes), X[5:12])
    assert len(kept) > 1000 and np.ptp(exact) > 0.4
    assert_allclose(ours, exact, atol=tolerance)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_adding_labels_equals_solving_for_the_same_sites(n_classes):
    labels, share = np.arange(40) % n_classes, np.full(60, 1 / 60)
    process = fitted(labels[:30], n_classes)
    posterior = GaussianPosterior(process, *[process.rows(X)] * 2, share)
    for part in (slice(30, 31), slice(31, 40)):
        process = fit.extended(process, X[part], labels[part])
        posterior = posterior.extended(process, SILENT)
    afresh = fit.solved(PRIOR, process.likelihood, X[:40], process.sites)
    assert_allclose(process.whitener, afresh.whitener, atol=1e-10)
    for ours, theirs in zip(posterior.targets.moments, afresh.moments(X), strict=True):
        assert_allclose(ours, theirs, atol=1e-9)
    unlinked = process.rows(X, linked=False)
    assert posterior.targets.links.shape == (60, 40) and not unlinked.links.size
    assert np.array_equal(*(process.among(x, np.ones(60)) for x in (posterior.targets, unlinked)))
    refitted = chances(fitted(labels, n_classes), X)
    assert np.abs(chances(afresh, X) - refitted).mean() < 0.04


def test_the_posterior_is_the_textbook_one():
    process = fitted(np.arange(20) % 2, 2)
    prior, (precision, shift) = PRIOR.among(X), process.sites
    gain = prior[:, :20] @ np.linalg.inv(prior[:20, :20] + np.diag(1 / precision))
    covariance = prior - gain @ prior[:20]
    mean, variance = process.moments(X)
    assert_allclose(mean, gain @ (shift / precision[:, None]), atol=1e-9)
    assert_allclose(variance, covariance.diagonal(), atol=1e-9)
    assert_allclose(process.among(process.rows(X), np.ones(60)), covariance, atol=1e-9)


def test_the_gradient_of_the_marginal_likelihood():
    rng, sites = np.random.default_rng(2), fitted((MAIN[:30, 0] > 0) * 1, 2).sites
    start, cosines = GEOMETRY.usual() + rng.normal(size=9) / 3, np.corrcoef(rng.random((30, 4)))

    def evaluate(parameters):
        return fit.log_marginal_likelihood(Covariance(GEOMETRY, parameters), X[:30], sites, cosines)

    numeric = optimize.approx_fprime(start, lambda parameters: evaluate(parameters)[0], 1e-6)
    assert_allclose(evaluate(start)[1], numeric, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_features_that_matter_get_the_largest_weights(n_classes):
    features = np.random.default_rng(3).uniform(-1, 1, (150, 8))
    labels = (features[:, 2] > 0) + 2 * (features[:, 5] > 0)
    learner = fm.Learner(fm.models.GaussianProcess(features, n_classes))
    learner.tell(np.arange(150), labels if n_classes == 4 else labels % 3 == 0)
    weights = learner.model._fit.posterior.process.prior.hyperparameters[WEIGHTS:]
    assert set(np.argsort(weights)[-2:]) == {2, 5}


@pytest.mark.parametrize("n", [1, 100, 101, 431])
def test_the_inverse_root(n):
    factors = np.random.default_rng(4).normal(size=(n, 20))
    matrix = factors @ factors.T + np.eye(n)
    expected = np.linalg.inv(np.linalg.cholesky(matrix))
    assert_allclose(ep.inverse_root(matrix), expected, atol=1e-11)


def test_the_gradient_with_words_groups_and_a_graph():
    rng = np.random.default_rng(5)
    words = [" ".join(rng.choice([f"word{i}" for i in range(90)], 6)) for _ in range(400)]
    frame = pd.DataFrame({"a": words[:200], "b": words[200:], "x": rng.normal(size=200)})
    preparation, pool = Preparation.of(frame, None, True, Tuning())
    geometry, rows = preparation.geometry, preparation.take(pool, np.arange(25))
    assert (len(geometry.variances), geometry.word_blocks) == (3, 3)
    sites = Sites(np.full(25, 0.1), rng.normal(size=(25, 1)))
    start = geometry.usual() + rng.normal(size=12) / 3

    def evaluate(parameters):
        prior = Covariance(geometry, parameters, Strengths(20.0, 0.5))
        return fit.log_marginal_likelihood(prior, rows, sites, 1.0)

    numeric = optimize.approx_fprime(start, lambda parameters: evaluate(parameters)[0], 1e-6)
    assert_allclose(evaluate(start)[1], numeric, atol=1e-4)
    prior = Covariance(geometry, start, Strengths(20.0, 0.5))
    placed = prior.placed(rows)
    assert_allclose(prior.between(placed, placed), prior.among(rows), atol=1e-9)
    assert_allclose(prior.variances(placed), prior.among(rows).diagonal(), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_forecasts_are_those_of_a_fit_that_grows_by_one_label(n_classes):
    labels, process, expected = np.arange(15) % n_classes, fitted(np.arange(0), n_classes), []
    likelihood, sites = process.likelihood.with_wrong(0.1), process.sites
    for i in range(15):
        moments = fit.solved(PRIOR, likelihood, X[:i], sites).moments(X[i : i + 1])
        expected.append(moments.mean[0] / np.sqrt(1 + moments.variance))
        new = likelihood.sites(moments, labels[i : i + 1])
        sites = Sites(*map(np.concatenate, zip(sites, new, strict=True)))
    found = forecasting._forecasts(
        likelihood, np.zeros((1, 15, 1)), PRIOR.among(X[:15])[None], labels
    )
    assert_allclose(found[0][0], expected, atol=1e-5)


@pytest.mark.parametrize("likelihood", [TwoClasses(), ManyClasses(4)])
def test_the_pull_of_a_label_that_may_be_wrong(likelihood):
    z, labels, n = (
        np.array([[0.3, -1, 2, 0.5]])[:, : likelihood.n_latent],
        np.array([0]),
        likelihood.n_columns,
    )

    def told(z):
        right = likelihood.expectation(z[None])[0, 0]
        return np.log(0.8 * right + 0.2 * (1 - right) / (n - 1))

    pull = likelihood.with_wrong(0.2).told_pull(z, labels)
    assert_allclose(pull.log_chance, told(z[0]), atol=1e-4)
    assert_allclose(pull.gradient[0], optimize.approx_fprime(z[0], told, 1e-6), atol=1e-4)


def test_the_graphs_neighbours_and_modes_are_the_plain_ones():
    rng = np.random.default_rng(6)
    points = rng.normal(size=(600, 3)) + 30 * rng.integers(4, size=(600, 1))  # in four parts
    made, others = (
        graph.Graph.of(600, points.__getitem__, Geometry.of(points)),
        rng.normal(size=(40, 3)),
    )
    nearest, squares = made._neighbours(others)
    distances = cdist(others, points, "sqeuclidean")
    assert (np.sort(nearest) == np.sort(distances.argsort()[:, :11])).all()
    assert_allclose(np.sort(squares), np.sort(distances)[:, :11], atol=1e-9)

    nearest, squares = made._neighbours(points)
    edges = graph._matrix(nearest, graph._weights(squares), 600).toarray()
    np.fill_diagonal(edges, 0)
    edges += edges.T
    walk = edges / np.sqrt(np.outer(edges.sum(0), edges.sum(0)))
    values, vectors = graph._leading(sparse.csr_array(walk), 60)
    assert_allclose(values, np.linalg.eigvalsh(walk)[-60:], atol=5e-3)
    assert_allclose((walk @ vectors)[:, -30:], (vectors * values)[:, -30:], atol=1e-3)
