"""Find, for every model and in the adapters."""

import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu import models

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
RARE = X[:, 0] + X[:, 1] > 2
WORDS = np.where(RARE, "hit", np.where(X[:, 2] > 0, "a", "z"))
KNOWN = np.r_[np.flatnonzero(RARE)[:3], np.flatnonzero(~RARE)[:20]]


def test_a_score_is_the_chance_of_the_class():
    probs, weights = pools.noise(rng, 30, 10, 3), rng.dirichlet(np.ones(10))
    chances = probs[:, :, 2] @ weights
    assert_allclose(fm.score(probs, fm.Find(2), weights=weights), chances)
    pick = fm.select(probs, fm.Find(2), weights=weights, batch_size=4)
    assert_array_equal(pick.indices, np.argsort(-chances)[:4])
    with pytest.raises(ValueError, match="the classes are"):
        fm.score(probs, fm.Find(3))


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.GaussianProcess(X),
        lambda: models.Logistic(X, n_samples=100, seed=0),
        lambda: models.DirichletBins(models.bin_features(X[:, :2], 4), np.ones((16, 2))),
        lambda: models.Particles(1 / (1 + np.exp(2 - X @ rng.normal(0.5, 1, (3, 300))))),
        lambda: models.Parametric(
            lambda x, a: np.where(x[:, :1] + x[:, 1:2] > a, 0.9, 0.1),
            X,
            {"a": np.linspace(0, 3, 30)},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*effective sample size")
def test_every_model_asks_for_the_likeliest_rows(make, tmp_path):
    learner = fm.Learner(make(), fm.Find(1), seed=0)
    learner.tell(KNOWN, RARE[KNOWN].astype(int))
    chances = np.delete(learner.predict_proba()[:, 1], KNOWN)
    assert learner.predict_proba()[learner.ask().indices[0], 1] == pytest.approx(chances.max())
    assert RARE[learner.ask(10).indices].mean() >= 0.3 > 3 * RARE.mean()


def test_it_explores_until_the_label_turns_up_and_is_saved(tmp_path):
    learner = fm.Learner(models.GaussianProcess(X), fm.Find("hit"), seed=0)
    for _ in range(12):
        rows = learner.ask(5).indices
        learner.tell(rows, WORDS[rows])
    assert RARE[learner.history.indices].sum() > 0.8 * RARE.sum()
    learner.save(tmp_path / "f.zip")
    assert_array_equal(fm.Learner.load(tmp_path / "f.zip").ask(3).indices, learner.ask(3).indices)


def test_a_large_pool_is_searched_beyond_its_working_set(tune):
    tune(working_rows=64)
    learner = fm.Learner(models.GaussianProcess(X, 2), fm.Find(1), seed=0)
    learner.tell(KNOWN, RARE[KNOWN].astype(int))
    scores = learner.scores()
    scores[KNOWN] = 0
    assert_array_equal(learner.ask(5).indices, np.argsort(-scores)[:5])


def test_values_above_a_threshold():
    learner = fm.Learner(models.GaussianRegression(X, threshold=2), fm.Find(True), seed=0)
    learner.tell(KNOWN, X[KNOWN, :2].sum(axis=1))
    assert RARE[learner.ask(10).indices].all()


@pytest.mark.parametrize("with_forest", [False, True])
@pytest.mark.parametrize("known", [KNOWN, KNOWN[3:]], ids=["met", "unmet"])
def test_the_adapters_take_the_users_own_label(with_forest, known):
    ActiveLearner = pytest.importorskip("modAL.models").ActiveLearner
    pytest.importorskip("skactiveml")
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    find, forest = fm.Find("hit"), RandomForestClassifier(30, random_state=0)
    y = np.where(np.isin(np.arange(400), known), WORDS, "")
    strategy = fm.interop.skactiveml.MOCUSampling(find, "", random_state=0)
    modal = ActiveLearner(
        forest if with_forest else LogisticRegression(), print, X[known], y[known]
    )
    classifier = fm.interop.sklearn.MOCUClassifier(find, 0).fit(X[known], y[known])
    for picks in (
        strategy.query(X, y, forest if with_forest else None, batch_size=6),
        fm.interop.modal.mocu_sampling(modal, X, 6, find, exclude=known, seed=0)[0],
        classifier.query(X, 6),
    ):
        assert len(set(picks) - set(known)) == 6
        assert len(known) == 20 or RARE[picks].sum() >= 3


@pytest.mark.parametrize("model", [models.GaussianProcess, models.Logistic])
def test_the_copy_of_a_find_is_not_asked_last(model):
    best = X[:, :2].sum(axis=1).argmax()
    learner, known = fm.Learner(model(np.r_[X, X[[best]]], 2), fm.Find(1)), np.union1d(KNOWN, best)
    learner.tell(known, RARE[known].astype(int))
    assert 400 in learner.ask(30).indices
