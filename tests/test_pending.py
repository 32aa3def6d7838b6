"""Labels that are still on their way, and points that were skipped."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn.datasets import load_digits

import fastmocu as fm

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (60, 2))
PROBS = RNG.dirichlet(np.ones(3), (30, 12))
BOX = [(-1, 1), (-1, 1)]


def dose_response(x, a):
    return special.expit(6 * (x[:, :1] + x[:, 1:] - a))


MODELS = {
    "particles": lambda: fm.models.Particles(PROBS),
    "bins": lambda: fm.models.DirichletBins(np.arange(60) % 7, np.ones((7, 2))),
    "logistic": lambda: fm.models.Logistic(X, n_samples=100, seed=0),
    "parametric": lambda: fm.models.Parametric(dose_response, X, {"a": stats.norm()}, seed=0),
    "two classes": lambda: fm.models.GaussianProcess(X, 2),
    "three classes": lambda: fm.models.GaussianProcess(X, 3),
}
OF_POINTS = ["logistic", "parametric", "two classes"]


@pytest.mark.parametrize("criterion", ["wmocu", "epig", "bald"])
def test_pending_picks_are_the_earlier_picks_of_a_greedy_batch(criterion):
    whole = fm.select(PROBS, criterion, batch_size=4, seed=0)
    for done in (1, 2, 3):
        rest = fm.select(PROBS, criterion, batch_size=4 - done, pending=whole.indices[:done])
        assert rest.indices.tolist() == whole.indices[done:].tolist()
        np.testing.assert_allclose(rest.scores, whole.scores[done:])


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"bins"}))
def test_every_model_goes_on_as_one_batch_would(name):
    learner = fm.Learner(MODELS[name](), seed=0)
    learner.tell([0, 1, 2], [0, 1, 0])
    whole = learner.ask(3).indices
    assert learner.ask(2, pending=whole[:1]).indices.tolist() == whole[1:].tolist()
    assert learner.ask(pending=whole[:2]).indices.tolist() == whole[2:].tolist()


def test_a_pending_label_lowers_its_own_bin():
    learner = fm.Learner(fm.models.DirichletBins(np.arange(60) % 3, np.ones((3, 2))), seed=0)
    assert {learner.ask(pending=[0, 4]).indices[0] % 3 for _ in range(8)} == {2}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("rule", ["greedy", "top", "power"])
@pytest.mark.parametrize("criterion", ["wmocu", "margin"])
def test_pending_rows_are_never_picked(name, rule, criterion):
    learner = fm.Learner(MODELS[name](), criterion, seed=0)
    n = len(learner.scores())
    picks = learner.ask(4, batch_rule=rule, pending=np.arange(n) >= 4).indices
    assert sorted(picks) == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="only 4 candidates are open"):
        learner.ask(5, pending=np.arange(4, n))


def test_more_pending_rows_than_any_batch_conditions_on():
    probs = np.random.default_rng(1).random((1500, 4))
    picks = fm.select(probs, batch_size=50, pending=np.arange(1400), seed=0).indices
    assert len(set(picks)) == 50 and picks.min() >= 1400


def test_rows_that_have_been_answered_are_no_longer_pending():
    learner = fm.Learner(MODELS["two classes"](), seed=0)
    learner.tell([0, 1], [0, 1])
    learner.skip(2)
    assert learner.ask(pending=[0, 1, 2]).indices == learner.ask().indices


def test_copies_of_a_pending_row_come_last():
    learner = fm.Learner(fm.models.GaussianProcess([[0.0], [0.0], [0.0], [9.0]], 2), "margin")
    assert learner.ask(pending=[0]).indices == [3]


@pytest.mark.parametrize("pending", [[99], [0.5], np.ones(3, bool)])
def test_bad_pending_is_named(pending):
    with pytest.raises((ValueError, TypeError), match="pending"):
        fm.select(PROBS, pending=pending)


@pytest.mark.slow
def test_four_people_do_as_well_as_one_batch():
    digits, truth = load_digits(return_X_y=True)
    errors = np.zeros(2)
    for seed in range(3):
        rows = np.random.default_rng(seed).permutation(len(truth))[:600]
        for place, calls in enumerate([1, 4]):
            learner, out = fm.Learner(fm.models.GaussianProcess(digits[rows], 10), seed=seed), []
            for _ in range(calls):
                out += learner.ask(20 // calls, pending=out).indices.tolist()
            learner.tell(out, truth[rows][out])
            errors[place] += np.mean(learner.predict(digits) != truth)
    assert errors[1] <= 1.1 * errors[0]


@pytest.mark.parametrize("name", OF_POINTS)
@pytest.mark.slow
def test_proposals_follow_the_pending_points(name):
    learner, out = fm.Learner(MODELS[name](), seed=0), []
    for _ in range(4):
        out.append(learner.propose(BOX, pending=out))
    assert len(np.unique(np.concatenate(out), axis=0)) == 4
    if name == "two classes":
        assert (
            np.sort(np.linalg.norm(np.array(out) - np.concatenate(out), axis=2))[:, 1].min() > 0.2
        )
    with pytest.raises(ValueError, match=r"pending\[0\] must have shape \(1, 2\)"):
        learner.propose(BOX, pending=[[1.0, 2.0, 3.0]])


@pytest.mark.parametrize("name", OF_POINTS)
def test_a_skipped_point_is_not_proposed_again(name):
    learner = fm.Learner(MODELS[name](), seed=0)
    for _ in range(3):
        learner.skip(learner.add(learner.propose(BOX)))
    skipped = learner.points[learner.skipped]
    assert np.linalg.norm(skipped - learner.propose(BOX), axis=1).min() > 0.1


@pytest.mark.parametrize("name", OF_POINTS)
def test_points_are_read_back_in_the_users_units(name):
    learner = fm.Learner(MODELS[name](), seed=0)
    learner.add([[0.25, -7.0]])
    learner.points[:] = 0  # a copy
    np.testing.assert_allclose(learner.points, np.r_[X, [[0.25, -7.0]]], atol=1e-12)


def test_only_points_have_points():
    with pytest.raises(TypeError, match="not points in a space"):
        _ = fm.Learner(PROBS).points
    with pytest.raises(TypeError, match="dense"):
        _ = fm.Learner(fm.models.GaussianProcess(sparse.eye(200, format="csr"), 2)).points


def test_a_huge_batch_of_proposals_is_refused():
    with pytest.raises(MemoryError, match="Proposing 1,000,000,000 points"):
        fm.Learner(MODELS["two classes"]()).propose(BOX, 10**9)


def test_each_race_with_rtol_has_fresh_draws():
    rng = np.random.default_rng(0)
    learner = fm.Learner(MODELS["two classes"](), rtol=0.1, seed=rng)
    learner.tell([0, 1], [0, 1])
    before = rng.bit_generator.state
    learner.ask()
    assert rng.bit_generator.state != before


@pytest.mark.parametrize("name", OF_POINTS)
@pytest.mark.slow
def test_pending_points_may_be_frames_and_batches_of_any_sizes(name):
    frame = pd.DataFrame(X, columns=["a", "b"])
    make = {
        "logistic": lambda: fm.models.Logistic(frame, n_samples=100, seed=0),
        "parametric": lambda: fm.models.Parametric(
            dose_response, frame, {"a": stats.norm()}, seed=0
        ),
        "two classes": lambda: fm.models.GaussianProcess(frame, 2),
    }[name]
    swapped = frame[["b", "a"]]
    forms = X[:3], swapped[:3], [X[:1], X[1:3]], [swapped.iloc[0], swapped[1:3]]
    expected, *found = (fm.Learner(make(), seed=0).propose(BOX, pending=form) for form in forms)
    np.testing.assert_array_equal(found, [expected] * 3)
