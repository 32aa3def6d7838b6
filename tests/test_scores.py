"""Scores against the naive reference, exact fractions, the papers' code and their examples."""

import json
from pathlib import Path

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu._loss import Loss
from fastmocu.criteria import _resolve

REFERENCE = json.loads((Path(__file__).parent / "data/reference-scores.json").read_text())["cases"]
APPENDIX_D = {"probs": [[0.4, 0.7], [0.3, 0.6]], "weights": [0.15, 0.85]}
APPENDIX_E = {
    "probs": [[[0.4, 0.3, 0.3], [0.4, 0.1, 0.5], [0.4, 0.5, 0.1]]],
    "weights": [0.8, 0.1, 0.1],
}


def close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("make", pools.ALL)
def test_matches_naive(make, name):
    rng = np.random.default_rng(1)
    for trial in range(6):
        n, t, s = rng.integers(3, 30), rng.integers(3, 70), rng.integers(3, 40)
        outcomes, classes = rng.choice([2, 2, 3, 5], 2)
        probs, options = naive.classes(make(rng, n, s, outcomes)), {}
        if outcomes == 2 and trial % 3:
            probs = probs[..., 1]
        if trial % 2:
            options["weights"] = pools.uneven(rng, s)
        if trial > 1:
            options["targets"] = make(rng, t, s, classes)
            options["target_weights"] = pools.uneven(rng, t)
        close(fm.score(probs, name, **options), naive.score(probs, name, **options))


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("n, s, c", [(1, 2, 3), (17, 700, 2), (5, 9, 101), (130, 16, 2)])
def test_shapes_around_tiles_and_blocks(name, n, s, c):
    probs = pools.noise(np.random.default_rng(2), n, s, c)
    close(fm.score(probs, name), naive.score(probs, name))


@pytest.mark.parametrize("name", naive.WITH_LOSS)
@pytest.mark.parametrize("c", [2, 4])
def test_loss_matrix(name, c):
    rng = np.random.default_rng(3)
    probs, weights = pools.noise(rng, 25, 7, c), rng.random(7)
    loss = rng.uniform(1, 9, (c, c)) * (1 - np.eye(c)) + rng.normal(size=(c, 1))
    options = {"weights": weights, "loss": loss}
    close(fm.score(probs, name, **options), naive.score(probs, name, **options))
    close(fm.mocu(probs, **options), naive.mocu(probs, **options))
    close(fm.score(probs, name, loss=3 * (1 - np.eye(c))), 3 * fm.score(probs, name))


@pytest.mark.parametrize("name", ["elr", "wmocu"])
def test_one_huge_loss_does_not_erase_the_others(name):
    rng = np.random.default_rng(10)
    two, w = pools.noise(rng, 8, 5), rng.random(5)
    three = np.stack([0 * two, 1 - two, two], axis=-1)
    for targets, loss in (
        (three, np.array([[0, 1, 1e18], [1, 0, 1], [1, 1, 0]])),
        (two * 2e-12, np.array([[0, 1], [1e12, 0]])),
        (1 - two * 2e-12, np.array([[0, 1e12], [1, 0]])),
    ):
        expected = naive.exact_score(two, name, w, targets, loss)
        scores = fm.score(two, name, weights=w, targets=targets, loss=loss)
        assert expected.max() > 1e-3
        close(scores, expected)


@pytest.mark.parametrize("name", naive.LOOK_AHEAD)
def test_a_criterions_definition_is_the_naive_one(name):
    probs, w = pools.noise(np.random.default_rng(11), 9, 4, 3), np.full(4, 0.25)
    gaps, expected = (
        naive.uncertainty(n, probs, w, 1 - np.eye(3), None, 10) for n in ("elr", name)
    )
    close(_resolve(name)._uncertainty(probs.mean(axis=1), gaps, Loss.default(3)), expected)


def test_epig_of_a_very_rare_class():
    rare, rarer = (fm.score([[0.2, 0.9]], "epig", targets=[[p, 3 * p]]) for p in (1e-30, 1e-170))
    assert_allclose(rarer * 1e140, rare, rtol=1e-12)


def test_stuck_ignores_weightless_targets_and_the_scale_of_the_loss():
    targets = [[0.5, 0.9, 0.1], [1, 0, 0.5], [0, 0.5, 1]]
    assert fm.select([[0.9, 0.3, 0.3]], "elr", targets=targets, target_weights=[1, 0, 0]).stuck
    assert fm.select(criterion="elr", loss=1e-99 * (1 - np.eye(2)), **APPENDIX_D).stuck


@pytest.mark.parametrize("k", [1e-3, 1, 100, 700, 1e4, 1e7])
@pytest.mark.parametrize("make", [pools.noise, pools.one_hot, pools.rare])
@pytest.mark.parametrize("c", [2, 4])
def test_soft_mocu_at_any_sharpness(k, make, c):
    rng = np.random.default_rng(4)
    probs, weights = make(rng, 20, 5, c), rng.random(5) ** 4
    expected = naive.score(probs, "smocu", weights=weights, k=k)
    close(fm.score(probs, fm.SoftMOCU(k), weights=weights), expected)


@pytest.mark.parametrize("c", [0, 0.3, 1, 5])
def test_weighted_mocu_at_any_c(c):
    probs = pools.noise(np.random.default_rng(5), 20, 6, 3)
    close(fm.score(probs, fm.WeightedMOCU(c)), naive.score(probs, "wmocu", c=c))


@pytest.mark.parametrize("case", REFERENCE.values(), ids=REFERENCE)
def test_matches_the_authors_code(case):
    criteria = {"wmocu": fm.WeightedMOCU(c=1), "smocu10": "smocu", "smocu100": fm.SoftMOCU(100)}
    options = {"weights": case["weights"], "targets": case["targets"]}
    for key in {*naive.SCORED, *criteria} & set(case):
        close(fm.score(case["probs"], criteria.get(key, key), **options), case[key])
    if "mocu" in case:
        close(fm.mocu(case["targets"], weights=case["weights"]), case["mocu"])


def test_follows_the_authors_queries():
    case = REFERENCE["binary_noisy_labels"]
    model = fm.models.Particles(case["probs"], weights=case["weights"], targets=case["targets"])
    learner = fm.Learner(model, repeats=True)
    for index, label in case["queries"]:
        assert learner.ask().indices[0] == index
        learner.tell(index, label)
    close(model.weights, case["final_weights"])


def test_appendix_d():
    assert fm.mocu(**APPENDIX_D) == pytest.approx(0.045)
    assert_array_equal(fm.score(criterion="elr", **APPENDIX_D), 0)
    assert_allclose(fm.score(**APPENDIX_D), [6.474444e-4, 5.923930e-4], rtol=1e-6)
    assert_allclose(fm.score(criterion="smocu", **APPENDIX_D), [1.411996e-3, 1.243104e-3], 1e-6)
    for label, posterior in enumerate([0.260870, 0.091603]):
        model = fm.models.Particles(**APPENDIX_D)
        fm.Learner(model).tell(0, label)
        assert model.weights[0] == pytest.approx(posterior, abs=1e-6)


def test_appendix_e():
    assert fm.mocu(**APPENDIX_E) == pytest.approx(0.02)
    assert abs(fm.score(criterion=fm.WeightedMOCU(c=1), **APPENDIX_E)[0]) < 1e-30
    assert fm.select(criterion=fm.WeightedMOCU(c=1), **APPENDIX_E).stuck
    for name, expected in (("wmocu2", 9.779e-7), ("smocu", 9.028e-4)):
        pick = fm.select(criterion=name, **APPENDIX_E)
        assert pick.scores[0] == pytest.approx(expected, rel=1e-4)
        assert not pick.stuck


def test_negative_scores_are_returned_as_they_are():
    observed = np.full((1, 3, 3), 0.25) + np.eye(3) / 4
    score = fm.score(observed, fm.WeightedMOCU(c=1), targets=np.eye(3)[None])
    assert score[0] == pytest.approx(-1 / 36)
    options = {"targets": np.eye(3)[None], "query_costs": [100, 1]}
    assert fm.select(observed[[0, 0]], fm.WeightedMOCU(c=1), **options).indices[0] == 1


def tiny_cases():
    rng = np.random.default_rng(6)
    for c in (2, 3):
        light = np.r_[1, rng.random(4)]
        probs = pools.noise(rng, 6, 5, c)
        yield "wmocu", probs, light * [1, *[1e-15] * 4], None
        yield "brier", probs, light * [1, *[1e-15] * 4], None
        votes = pools.one_hot(rng, 12, 5, c)
        for name in ("elr", "wmocu"):
            yield name, votes, light * [1, *[1e-30] * 4], None
            scarce = rng.random((6, 5)) ** 8 * 1e-29
            yield name, scarce, light, probs
            yield name, np.stack([1 - scarce, scarce / 3, scarce / 2], axis=-1), light, probs
        near_tie = 0.5 + np.array([[3, -2.9, 1, 1, -1]]) * 1e-14
        yield "elr", scarce * 1e15, light * 0 + 1, near_tie
        yield "wmocu", 0.3 + rng.normal(size=(6, 5)) * 1e-14, light, probs


@pytest.mark.parametrize("name, probs, weights, targets", list(tiny_cases()))
def test_tiny_scores_keep_their_relative_accuracy(name, probs, weights, targets):
    expected = naive.exact_score(probs, name, weights, targets)
    assert 0 < expected.max() < 1e-26
    options = {"weights": weights, "targets": targets}
    assert_allclose(fm.score(probs, name, **options), expected, rtol=0, atol=1e-9 * expected.max())
    assert not fm.select(probs, name, **options).stuck


@pytest.mark.parametrize("name", ["smocu", "epig", "wmocu2", "bald"])
@pytest.mark.parametrize("c", [2, 3])
def test_smooth_scores_stay_quadratic_in_a_weak_signal(name, c):
    rng = np.random.default_rng(7)
    signal, targets = rng.integers(-8, 9, (5, 6)), pools.noise(rng, 9, 6, c)
    weak, weaker = (fm.score(0.5 + signal * 2.0**-e, name, targets=targets) for e in (25, 50))
    assert_allclose(weaker * 2.0**50, weak, rtol=1e-9)


@pytest.mark.parametrize("name", [*naive.LOOK_AHEAD, "bald"])
@pytest.mark.parametrize("c", [2, 3])
def test_a_candidate_on_which_all_samples_agree_scores_zero(name, c):
    rng = np.random.default_rng(8)
    probs = pools.noise(rng, 9, 11, c)
    probs[::2] = probs[::2, :1]
    scores = fm.score(probs, name, weights=rng.random(11))
    assert_array_equal(scores[::2], 0)
    assert scores[1::2].any()


def test_random_scores_follow_the_seed():
    probs = pools.noise(np.random.default_rng(9), 20, 4)
    first, again, other = (fm.score(probs, "random", seed=seed) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).all()
