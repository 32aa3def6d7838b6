"""What Zhao et al. (2021) prove, seen in the scores."""

import numpy as np
import pools
import pytest
from scipy.special import expit

import fastmocu as fm

pytestmark = pytest.mark.filterwarnings("ignore:the effective sample size")


def posteriors():
    rng = np.random.default_rng(0)
    for _ in range(40):
        s = rng.integers(2, 8)
        probs = pools.noise(rng, rng.integers(2, 9), s) * rng.choice([0.5, 0.6, 1])
        yield probs, rng.dirichlet(np.ones(s) / 2)


def test_mocu_is_concave_in_the_posterior():
    rng = np.random.default_rng(1)
    for probs, w in posteriors():
        other = rng.dirichlet(np.ones(len(w)))
        ends = fm.mocu(probs, weights=w) + fm.mocu(probs, weights=other)
        assert fm.mocu(probs, weights=w + other) >= ends / 2 - 1e-15


@pytest.mark.parametrize("name", ["elr", "wmocu", "smocu"])
def test_a_label_never_hurts_on_average(name):
    for probs, w in posteriors():
        assert fm.score(probs, name, weights=w).min() >= 0


def test_no_label_gains_more_than_mocu():
    for probs, w in posteriors():
        for name in ("elr", "wmocu"):
            assert fm.score(probs, name, weights=w).max() <= fm.mocu(probs, weights=w) + 1e-16


@pytest.mark.filterwarnings("ignore:.*the pick is arbitrary")
def test_weighted_mocu_sees_a_gain_exactly_while_mocu_is_positive():
    stuck = converged = 0
    for probs, w in posteriors():
        left = fm.mocu(probs, weights=w)
        assert (fm.score(probs, weights=w).max() > 0) == (left > 0)
        stuck += fm.select(probs, "elr", weights=w).stuck
        converged += left == 0
    assert stuck and converged


def test_an_uninformative_label_channel_is_reported_as_stuck():
    clean = pools.one_hot(np.random.default_rng(2), 10, 6)
    for name in ("wmocu", "smocu", "epig", "brier", "wmocu2"):
        assert fm.select(np.full((10, 6), 0.5), name, targets=clean).stuck


def test_limits_of_c_and_k_are_elr():
    probs = pools.noise(np.random.default_rng(3), 12, 6)
    for criterion in (fm.WeightedMOCU(c=1e-9), fm.SoftMOCU(k=1e9)):
        np.testing.assert_allclose(fm.score(probs, criterion), fm.score(probs, "elr"), atol=1e-8)


def run(name, seed):
    rng = np.random.default_rng(seed)
    probs = expit(6 * (np.linspace(-1, 1, 9)[:, None] - np.linspace(-0.9, 0.9, 6)))
    learner, truth, stuck = fm.Learner(probs, name, repeats=True, seed=seed), seed % 6, False
    for _ in range(300):
        pick = learner.ask()
        stuck |= pick.stuck
        learner.tell(pick.indices, rng.random() < probs[pick.indices, truth])
    assert (learner.predict() == (probs[:, truth] > 0.5)).all()
    return stuck, learner.mocu


@pytest.mark.slow
def test_weighted_and_soft_mocu_converge_where_elr_gets_stuck():
    stuck, left = {}, {}
    for name in ("elr", "wmocu", "smocu"):
        stuck[name], left[name] = np.array([run(name, seed) for seed in range(4)]).T
    assert stuck["elr"].all()
    for name in ("wmocu", "smocu"):
        assert not stuck[name].any()
        assert left[name].max() < 1e-12
        assert np.median(left[name]) < 1e-6 * np.median(left["elr"])
