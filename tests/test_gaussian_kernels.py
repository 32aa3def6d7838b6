"""The Gaussian kernels and closed forms, against plain NumPy and fine quadrature."""

import math

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermeval
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from scipy.spatial.distance import cdist

from fastmocu._epilogues import exact as epilogues
from fastmocu._epilogues.interface import NEVER, Settings
from fastmocu._features.kernels.covariance import Points, Terms, covariance, product, side_of
from fastmocu._gaussian.kernels import gains, winners
from fastmocu._gaussian.likelihoods import probit
from fastmocu._jit import normal
from fastmocu._jit.compile import Kernel
from fastmocu._jit.vector import LANES, address, load, store


@Kernel
def cdf_parts(thread, start, stop, x, out):
    factor, exponent, ratio = normal.cdf_parts(load(address(x), start))
    store(address(out[0]), start, factor)
    store(address(out[1]), start, exponent)
    store(address(out[2]), start, ratio)


def test_the_normal_cdf_is_accurate_far_into_the_tail():
    x, out = np.r_[np.linspace(-20, 20, 144), -np.geomspace(20, 500, 16)], np.empty((3, 160))
    cdf_parts(1, 160 // LANES, 1, x, out)
    assert_allclose(np.log(out[0]) + out[1], special.log_ndtr(x), rtol=0, atol=1e-9)
    assert_allclose(out[2], np.exp(stats.norm.logpdf(x) - special.log_ndtr(x)), rtol=1e-9)


@pytest.mark.parametrize(
    "n, m, d, e", [(1, 1, 1, 0), (7, 17, 3, 2), (1200, 9, 40, 700), (0, 4, 2, 1)]
)
def test_covariance(n, m, d, e):
    rng = np.random.default_rng(0)
    a, b = (Points(rng.normal(size=(k, d)), rng.normal(size=(k, e)), rng.random(k)) for k in (n, m))
    distance = cdist(a.place, b.place)
    plain = 3 * (1 + distance) * np.exp(-distance) + a.place @ b.place.T / 2
    plain, terms = plain + 2 * np.exp(-0.1 * distance**2), Terms(3.0, 0.5, 2.0, 0.1)
    plain = (plain + a.factors @ b.factors.T) * np.outer(a.scale, b.scale)
    assert_allclose(covariance(a, b, terms), plain, atol=1e-12)
    rough = [side_of(p._replace(factors=p.factors[:, :1]), p.factors[:, 1:], True) for p in (a, b)]
    assert_allclose(covariance(*rough, terms), plain, atol=1e-4)
    with pytest.raises(ValueError, match="both sides must be rough"):
        covariance(rough[0], b, terms)


@pytest.mark.parametrize("n", [0, 1, 37, 300])
def test_a_triangular_product(n):
    rng = np.random.default_rng(1)
    rows, lower = rng.normal(size=(20, n)), np.tril(rng.normal(size=(n, n)))
    assert_allclose(product(rows, lower, triangular=True), rows @ lower.T, atol=1e-12)


def log_chance(means, winner):
    u = np.linspace(-15, 90, 6001)
    leads = means[winner] - np.delete(means, winner)
    logs = stats.norm.logpdf(u) + special.log_ndtr(u[:, None] + leads).sum(axis=1)
    return special.logsumexp(logs) + np.log(u[1] - u[0])


@pytest.mark.parametrize("n_classes, scale", [(3, 1), (10, 2), (77, 0.3), (200, 0), (5, 20)])
def test_the_pull_of_a_label(n_classes, scale):
    means = np.random.default_rng(2).normal(size=(LANES + 1, n_classes)) * scale
    told = means.argmin(axis=1)
    gradient, curvature, logs = winners.pull(means, told)
    for i in (0, LANES):
        step = 0.01 * gradient[i] / np.linalg.norm(gradient[i])
        down, here, up = (log_chance(means[i] + k * step, told[i]) for k in (-1, 0, 1))
        assert logs[i] == pytest.approx(here, abs=1e-3)
        assert np.linalg.norm(gradient[i]) == pytest.approx((up - down) / 0.02, rel=1e-3)
        assert curvature[i] == pytest.approx((2 * here - up - down) / 1e-4, rel=1e-2)
    assert_allclose(gradient.sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("n_classes, scale", [(3, 1), (10, 1.5), (77, 0.5), (200, 0)])
def test_chances(n_classes, scale):
    means = np.random.default_rng(3).normal(size=(1, n_classes)) * scale
    probs, slopes = winners.chances(means)
    for c in (means.argmax(), means.argmin()):
        step = 1e-3 * np.eye(n_classes)[c]
        down, here, up = np.exp([log_chance(means[0] + k * step, c) for k in (-1, 0, 1)])
        assert probs[0, c] == pytest.approx(here, rel=1e-3)
        assert slopes[0, c] == pytest.approx((up - down) / 2e-3, rel=5e-3)


@pytest.mark.parametrize(
    "mean, variance, level", [(1, 4, 0), (0.5, 0.3, -0.4), (2, 30, 0.6), (0, 2, 0), (-0.2, 1, -0.7)]
)
def test_closed_forms_of_one_latent_value(mean, variance, level):
    z = np.linspace(-12, 12, 100_001)
    weight, chance = stats.norm.pdf(z) * (z[1] - z[0]), special.ndtr(mean + variance**0.5 * z)
    arguments, cap = np.array([[mean], [variance], [level]], float), special.ndtr(level)
    assert_allclose(probit.shortfall(*arguments), weight @ np.maximum(cap - chance, 0), 1e-5)
    entropy = stats.bernoulli.entropy
    information = entropy(weight @ chance) - weight @ entropy(chance)
    assert_allclose(probit.information(*arguments[:2])[0], information, 1e-5)
    for n in (1, 2, 7):
        hermite = weight * hermeval(z, np.eye(n + 1)[n]) / math.factorial(n) ** 0.5
        pairs = [
            (probit.chance_series(*arguments[:2]), chance),
            (probit.chance_series(*arguments), np.minimum(chance, cap)),
            (label_series(arguments[0], probit.density(arguments[0])), z > -mean),
        ]
        for series, function in pairs:
            assert series[n - 1, 0] == pytest.approx(hermite @ function, abs=1e-4)


def label_series(z, density):
    degrees = np.arange(gains.TERMS)[:, None]
    return special.eval_hermitenorm(degrees, -z) * density / np.sqrt(special.factorial(degrees + 1))


def plain_gains(mass, covs, means, c):
    """Weighted MOCU from Cov(l, a) [t, n, y, Q], as in the method. Column 0 is the regret."""
    after = mass[..., None] * means + covs
    flip = np.maximum(-after[..., 1:].min(axis=-1), 0)
    smooth = c * covs[..., 0] ** 2 / mass
    return (smooth + flip * (1 - c * (2 * after[..., 0] - flip) / mass)).sum(axis=-1)


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_gains(n_classes, tune):
    rng, t, n = np.random.default_rng(4), 9, 3 * LANES
    depth = gains.TERMS if n_classes == 2 else n_classes
    mass, response = rng.dirichlet(np.ones(n_classes), n), rng.random((n, n_classes)) / 5
    columns, mean = rng.normal(size=(t, 2, depth)) / 3, rng.random((t, 2)) / 9
    own, top = rng.random((t, 4, n_classes)) / 9, rng.integers(n_classes, size=t)
    rho, share, ceiling, nearby = rng.uniform(-1, 1, (t, n)), *rng.random((3, t)) / 9
    if n_classes == 2:
        powers = rho[..., None] ** np.arange(1, depth + 1)
        response[:, 0] = rng.normal(size=n)
        series = label_series(*response.T).T * np.where(np.arange(depth) < depth - 4, 1, 5)
        covs = np.einsum("tnk,nk,tqk,y->tnyq", powers, series, columns, [-1, 1])
        means, added = mean[:, None, None], 0
        top = np.zeros((t, 1), np.int64)
    else:
        gradients = np.zeros((t, n_classes, 3, n_classes))  # target, outcome, column, class
        gradients[:, :, :2] = columns[:, None]
        for i, y in np.ndindex(t, n_classes):
            own[i, :2, y] *= y != top[i]
            gradients[i, y, 2, [y, top[i]]] = own[i, :2, y]
        label_gradient = response[..., None] * (np.eye(n_classes) - mass[:, None])
        covs = np.einsum("tn,nyc,tyqc->tnyq", rho, label_gradient, gradients)
        means = np.dstack([mean[:, None].repeat(n_classes, axis=1), own[:, 2]])[:, None]
        added = nearby[:, None] * np.maximum(rho, 0) ** 4
    each = share[:, None] * (plain_gains(mass, covs, means, 0.7).clip(0, ceiling[:, None]) + added)

    epilogue = gains.Epilogue(epilogues.weighted, Settings(0, 0, NEVER, 0.7, 0.7), 0.0)
    candidates = gains.CandidateColumns(mass.T.copy(), response.T.copy())
    targets = gains.TargetColumns(columns, mean, mean, own, top)
    arguments = epilogue, candidates, targets, gains.TargetWeights(share, ceiling, nearby), rho
    serial = gains.gains(*arguments)
    assert_allclose(serial, [each.sum(axis=0), (each**2).sum(axis=0)], rtol=1e-10)
    tune(parallel_nanoseconds=0)
    assert_array_equal(gains.gains(*arguments), serial)
