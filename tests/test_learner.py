"""Asking, telling and forgetting, and the cache behind them."""

import copy
import pickle

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu._loss import Loss
from fastmocu._progress import SILENT
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring import target_cache as targets_module
from fastmocu._samples.scoring.scoring import sampled_scoring
from fastmocu._tuning import Tuning

pytestmark = pytest.mark.filterwarnings("ignore:the effective sample size")


def draw(rng, probs, index):
    """A label from sample 0."""
    row = naive.classes(probs[[index]])[0, 0]
    return rng.choice(len(row), p=row)


def snapshot(learner):
    return [learner.model.weights, learner.scores(), learner.mocu, *learner.history]


def assert_unchanged(learner, before):
    for now, then in zip(snapshot(learner), before, strict=True):
        assert_array_equal(now, then)


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("c", [2, 3])
def test_each_step_matches_naive(name, c, small_chunks):
    rng = np.random.default_rng(0)
    probs, w = pools.noise(rng, 60, 9, c), rng.random(9)
    learner = fm.Learner(fm.models.Particles(probs, weights=w), name, seed=0)
    for step in range(5):
        expected = naive.score(probs, name, weights=w)
        assert_allclose(learner.scores(), expected, atol=1e-12, rtol=0)
        expected[learner.history.indices] = -np.inf
        (index,) = learner.ask().indices
        assert index == expected.argmax()
        learner.tell(index, label := draw(rng, probs, index))
        w = naive.normalised(w * naive.classes(probs)[index, :, label], 9)
        assert_allclose(learner.model.weights, w, rtol=1e-12)
        assert learner.model.ess == pytest.approx(1 / (w @ w))
        assert learner.history.mocu[step] == pytest.approx(naive.mocu(probs, weights=w), abs=1e-14)
    assert_allclose(learner.predict_proba(), naive.classes(probs).transpose(0, 2, 1) @ w)
    assert_array_equal(learner.predict(probs[:7]), learner.predict_proba()[:7].argmax(axis=1))


@pytest.mark.parametrize("budget", [0, 60_000, 1 << 30])
@pytest.mark.parametrize("name, c", [("wmocu", 2), ("wmocu", 3), ("brier", 2), ("epig", 2)])
@pytest.mark.slow
def test_the_cache_does_not_drift_over_a_thousand_labels(name, c, budget, eager, tune):
    tune(learner_cache_bytes=budget)
    rng = np.random.default_rng(1)
    probs = pools.logistic(rng, 300, 30, c, width=0.6)
    learner = fm.Learner(probs, name, repeats=True)
    for step in range(1, 1001):
        index = rng.integers(300)
        learner.tell(index, draw(rng, probs, index))
        if step % 125 == 0 or step < 4:
            fresh = fm.score(probs, name, weights=learner.model.weights)
            assert_allclose(learner.scores(), fresh, rtol=0, atol=1e-9 * fresh.max())
            assert learner.mocu == pytest.approx(
                fm.mocu(probs, weights=learner.model.weights), 1e-9
            )


def test_a_step_updates_the_matrix_by_the_flipped_targets_alone(eager, monkeypatch):
    probs = pools.logistic(np.random.default_rng(2), 400, 30)
    learner, sizes = fm.Learner(probs), []
    index, labels = learner.ask().indices[0], learner.predict()
    original = targets_module.Gram.of
    monkeypatch.setattr(
        targets_module.Gram, "of", lambda *args: sizes.append(len(args[1])) or original(*args)
    )
    learner.tell(index, 0)
    learner.scores()
    assert sum(sizes) == 2 * (learner.predict() != labels).sum() > 0


def test_light_samples_are_left_out_and_come_back():
    rng = np.random.default_rng(3)
    probs = pools.noise(rng, 20, 40)
    posterior = Posterior.checked(probs, None, None, None)
    scoring = sampled_scoring(fm.WeightedMOCU(), Loss.default(2), rng, 1 << 30, Tuning())

    def task(scorer):
        scores = scorer.scores(None, SILENT)
        return (scores, len(scorer.passes.weights)), scores.max()

    for first_ten, others, in_use in ((1, 1, 40), (1, 1e-40, 10), (1e-60, 1e-40, 30)):
        weights = naive.normalised(np.where(np.arange(40) < 10, first_ten, others), 40)
        scores, used = scoring.run(posterior._replace(weights=weights), task)
        fresh = fm.score(probs, weights=weights)
        assert_allclose(scores, fresh, rtol=0, atol=1e-12 * fresh.max())
        assert used == in_use or used > in_use == 30


def test_a_left_out_sample_returns_when_it_is_all_that_is_left_to_learn():
    probs = np.array([[0.9, 0.1, 0.2, 0.3], [0.5, 0.5, 1e-40, 1e-40], [1, 0, 1, 1]])
    learner = fm.Learner(probs)
    learner.scores()
    learner.tell(1, 1)
    learner.scores()
    learner.tell(2, 1)
    expected = naive.exact_score(probs, "wmocu", learner.model.weights)
    assert 0 < expected.max() < 1e-39
    assert_allclose(learner.scores(), expected, rtol=0, atol=1e-9 * expected.max())
    assert learner.mocu > 0


def test_weights_recover_from_far_below_the_smallest_float():
    learner = fm.Learner([[0.9, 0.1], [0.8, 0.7]], repeats=True)
    learner.tell([0] * 2000, [1] * 2000)
    assert_array_equal(learner.model.weights, [1, 0])
    assert not learner.ask().stuck
    learner.tell([0] * 2000, [0] * 2000)
    assert_allclose(learner.model.weights, 0.5)


def test_labelled_candidates_are_not_asked_again_unless_they_may_repeat():
    probs = pools.noise(np.random.default_rng(4), 3, 5)
    learner = fm.Learner(probs, seed=0)
    for _ in range(3):
        learner.tell(learner.ask().indices, 1)
    assert sorted(learner.history.indices) == [0, 1, 2]
    with pytest.raises(ValueError, match="all 3 are excluded or already labelled"):
        learner.ask()
    learner = fm.Learner(probs, repeats=True)
    learner.tell([0, 1, 2, 2], [1, 1, 0, 1])
    assert learner.ask().indices[0] == learner.scores().argmax()


def test_a_pick_can_be_ignored():
    learner = fm.Learner(pools.noise(np.random.default_rng(5), 20, 5))
    before, first = snapshot(learner), learner.ask(3)
    assert_unchanged(learner, before)
    assert learner.ask().indices[0] == first.indices[0]
    assert learner.ask(exclude=first.indices[0]).indices[0] != first.indices[0]


def test_forget_revives_the_samples_that_a_wrong_label_ruled_out():
    probs = pools.one_hot(np.random.default_rng(6), 30, 12)
    right, wrong = fm.Learner(probs), fm.Learner(probs)
    right.tell([5, 3], probs[[5, 3], 0])
    wrong.tell([3, 5], probs[[3, 5], 0])
    index = wrong.ask().indices[0]
    wrong.tell(index, 1 - probs[index, 0])
    assert wrong.model.weights[0] == 0
    wrong.forget(index)
    assert_allclose(wrong.scores(), right.scores(), atol=1e-15)
    assert_array_equal(wrong.history.indices, [3, 5])
    assert index in wrong.ask(28, batch_rule="top").indices


@pytest.mark.parametrize(
    "indices, labels, error, message",
    [
        ([1, 9], [0, 0], ValueError, r"indices\[1\] is 9; positions run from 0 to 3"),
        (-1, 0, ValueError, "indices is -1"),
        (1.0, 0, TypeError, "integer positions"),
        ([True], [0], TypeError, "integer positions"),
        ([1, 2], [0], ValueError, "2 indices but 1 labels"),
        ([1, 2], [0, 2], ValueError, r"labels\[1\] is 2, an unknown label"),
        (1, np.nan, ValueError, "unknown label"),
        (1, "1", ValueError, "unknown label"),
        ([1, 0], [0, 0], ValueError, r"indices\[1\] is 0, which is already labelled"),
        ([1, 1], [0, 0], ValueError, r"indices\[1\] is 1, which is already labelled"),
        (3, 1, ValueError, r"labels\[0\] is impossible"),
        ([1, 2], [1, 1], ValueError, r"labels\[1\] is impossible"),
    ],
)
def test_a_refused_tell_changes_nothing(indices, labels, error, message):
    learner = fm.Learner([[0.2, 0.7, 0.4], [1, 0, 0], [0, 1, 1], [0, 0, 0]])
    learner.tell(0, 1)
    before = snapshot(learner)
    with pytest.raises(error, match=message):
        learner.tell(indices, labels)
    assert_unchanged(learner, before)
    assert sorted(learner.ask(3).indices) == [1, 2, 3]


def test_forgetting_what_was_never_told_changes_nothing():
    learner = fm.Learner(pools.noise(np.random.default_rng(7), 5, 4))
    learner.tell(0, 1)
    before = snapshot(learner)
    with pytest.raises(ValueError, match=r"indices\[1\] is 2; it has no label"):
        learner.forget([0, 2])
    assert_unchanged(learner, before)


@pytest.mark.parametrize("calls", range(1, 12))
def test_an_interrupt_at_any_read_leaves_the_learner_usable(calls, eager):
    probs, countdown = pools.logistic(np.random.default_rng(8), 600, 12), [np.inf]

    def likelihood(rows):
        countdown[0] -= 1
        if countdown[0] == 0:
            raise KeyboardInterrupt
        return probs[rows]

    learner = fm.Learner(fm.LazyProbs(likelihood, np.arange(600)))
    index = learner.ask().indices[0]
    countdown[0] = calls
    with pytest.raises(KeyboardInterrupt):
        learner.tell(index, 1)
        learner.ask()
    weights = probs[index] if len(learner.history.indices) else None
    assert_allclose(learner.scores(), fm.score(probs, weights=weights), rtol=0, atol=1e-14)


def test_collapse_is_reported_once():
    learner = fm.Learner(pools.noise(np.random.default_rng(9), 60, 50))
    with pytest.warns(UserWarning, match="effective sample size") as caught:
        for index in range(60):
            learner.tell(index, 1)
    assert len(caught) == 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_its_own_way(clone):
    probs = pools.noise(np.random.default_rng(11), 20, 6)
    learner = fm.Learner(probs)
    before, other = snapshot(learner), clone(learner)
    other.tell(4, 1)
    assert_allclose(other.scores(), fm.score(probs, weights=probs[4]), atol=1e-15)
    assert_unchanged(learner, before)


def test_predictions_follow_the_loss():
    probs = [[0.2, 0.4], [0.02, 0.04]]
    assert_array_equal(fm.Learner(probs).predict(), [0, 0])
    assert_array_equal(fm.Learner(probs, loss=[[0, 1], [5, 0]]).predict(), [1, 0])


def test_learners_that_share_a_model_see_each_others_labels():
    probs = pools.noise(np.random.default_rng(10), 20, 6)
    model = fm.models.Particles(probs)
    watcher = fm.Learner(model, "smocu")
    watcher.scores()
    fm.Learner(model).tell(4, 1)
    assert_allclose(watcher.scores(), naive.score(probs, "smocu", weights=probs[4]), atol=1e-12)


MODELS = {
    "particles": lambda X: fm.models.Particles(0.1 + 0.8 * (np.linspace(-1, 1, 40) < X)),
    "logistic": lambda X: fm.models.Logistic(X, n_samples=50, seed=0),
    "gaussian": lambda X: fm.models.GaussianProcess(X, 2),
    "bins": lambda X: fm.models.DirichletBins(np.arange(30) % 4, np.ones((4, 2))),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_new_learner_on_a_used_model_has_its_labels(kind, tmp_path):
    X = np.linspace(-1, 1, 30)[:, None]
    first, told = fm.Learner(MODELS[kind](X)), np.delete(np.arange(30), 12)
    first.tell(told, X[told, 0] > 0)
    second = fm.Learner(first.model, "epig")
    assert_array_equal(second.ask().indices, [12])
    with pytest.raises(ValueError, match="already labelled"):
        second.tell(3, 0)
    second.tell(12, 0)
    second.save(tmp_path / "learner.zip")
    for learner in (first, second, fm.Learner.load(tmp_path / "learner.zip")):
        assert_array_equal(learner.history.indices, [*told, 12])
    first.forget(5)
    assert_array_equal(second.ask().indices, [5])


@pytest.mark.parametrize("kind", MODELS)
def test_a_shallow_copy_of_a_model_has_labels_of_its_own(kind):
    one = fm.Learner(MODELS[kind](np.linspace(-1, 1, 30)[:, None]))
    one.tell(0, 0)
    other = fm.Learner(copy.copy(one.model))
    one.tell(1, 0)
    other.tell(29, 1)
    one.tell(2, 0)
    assert one.history.indices.tolist() == [0, 1, 2]
    assert other.history.indices.tolist() == [0, 29]


@pytest.mark.parametrize("column", [np.array, list, lambda x: list(np.array(x))])
def test_labels_and_indices_can_be_a_column(column):
    learner = fm.Learner(pools.noise(np.random.default_rng(12), 9, 5))
    learner.tell(column([[4], [2]]), column([[1], [0]]))
    assert learner.history.indices.tolist() == [4, 2]
    assert learner.history.labels.tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"one column|not one label"):
        learner.tell([0, 1], column([[1, 0], [0, 1]]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_a_fine_grid_converges_without_a_warning(seed):
    rng, x = np.random.default_rng(seed), np.linspace(-2, 2, 60)[:, None]
    middle, slope = (a.ravel() for a in np.meshgrid(np.linspace(-1, 1, 15), np.linspace(1, 6, 8)))
    probs = 1 / (1 + np.exp(slope * (middle - x)))
    learner, rows = fm.Learner(probs, repeats=True), rng.integers(60, size=600)
    learner.tell(rows, rng.random(600) < probs[rows, rng.integers(120)])
    assert learner.model.ess < 7


def test_the_collapse_of_a_slow_chain_is_usually_reported():
    with pytest.warns(UserWarning, match="effective sample size") as caught:
        for seed in range(8):
            rng = np.random.default_rng(seed)
            X, draws = rng.normal(size=(200, 10)), [rng.normal(size=10)]
            for _ in range(499):
                draws.append(0.995 * draws[-1] + 0.1 * rng.normal(size=10))
            learner = fm.Learner(1 / (1 + np.exp(-X @ np.transpose(draws))))
            learner.tell(np.arange(200), X @ rng.normal(size=10) > 0)
    assert len(caught) >= 7


@pytest.mark.parametrize("name", [*naive.SCORED, "random"])
def test_a_learner_of_any_criterion_can_be_pickled(name):
    learner = fm.Learner(pools.wide(np.random.default_rng(0), 40, 30), name, seed=0)
    learner.tell(learner.ask().indices, [1])
    assert pickle.loads(pickle.dumps(learner)).ask().indices == learner.ask().indices
