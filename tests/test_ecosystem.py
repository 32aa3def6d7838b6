"""Inputs that have broken other active-learning libraries, at every door that takes them."""

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import fastmocu as fm
from fastmocu._samples.pool import Pool

pytest.importorskip("skactiveml")
pytest.importorskip("modAL")

import pandas as pd
from modAL.models import ActiveLearner
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastmocu.interop.modal import mocu_sampling
from fastmocu.interop.skactiveml import MOCUSampling

pytestmark = pytest.mark.filterwarnings("error")

CRITERIA = [*naive.SCORED, "random"]
RULES = ["greedy", "top", "power"]
FOREST = RandomForestClassifier(6, random_state=0)
X = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)
TRUTH = (X[:, 0] + X[:, 1] > 0).astype(int)
Y = np.where(np.arange(40) < 10, TRUTH, np.nan)


def frozen(values):
    values = np.array(values)
    values.setflags(write=False)
    return values


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", CRITERIA)
def test_copies_of_two_rows_give_distinct_indices(name, rule):
    probs = np.repeat(pools.noise(np.random.default_rng(0), 2, 7), 5, axis=0)
    for size in (6, 10):
        pick = fm.select(probs, name, batch_size=size, batch_rule=rule, seed=0)
        assert len(set(pick.indices)) == size


def test_copies_give_distinct_indices_in_both_frameworks():
    rows = np.repeat(X[20:22], 5, axis=0)
    assert len(set(MOCUSampling().query(X, Y, FOREST, candidates=rows, batch_size=6))) == 6
    learner = ActiveLearner(clone(FOREST).fit(X[:10], TRUTH[:10]), mocu_sampling)
    assert len(set(learner.query(rows, n_instances=6)[0])) == 6


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_read_only_arrays(n_classes, rule):
    rng = np.random.default_rng(0)
    given = {
        "probs": pools.noise(rng, 12, 9, n_classes),
        "targets": pools.noise(rng, 5, 9, n_classes),
        "weights": rng.random(9),
        "target_weights": rng.random(5),
        "loss": rng.random((n_classes, n_classes)),
        "query_costs": 1 + rng.random(12),
        "exclude": rng.random(12) < 0.3,
    }
    locked = {name: frozen(values) for name, values in given.items()}
    pick = fm.select(**locked, batch_size=3, batch_rule=rule, seed=0)
    assert_array_equal(pick[0], fm.select(**given, batch_size=3, batch_rule=rule, seed=0)[0])
    fm.Learner(locked["probs"]).tell(pick.indices, frozen([0, 1, 1]))
    for name, values in given.items():
        assert_array_equal(values, locked[name])


def test_read_only_arrays_in_a_strategy():
    picks = MOCUSampling(random_state=0).query(
        frozen(X), frozen(Y), FOREST, sample_weight=frozen(np.ones(40)), candidates=frozen([30, 20])
    )
    assert picks[0] in (20, 30)


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("unused", [0, 2])
def test_one_hot_members_and_a_class_that_never_occurs(name, unused):
    votes = pools.one_hot(np.random.default_rng(0), 15, 8)
    probs = np.insert(np.stack([1 - votes, votes], axis=-1), unused, 0, axis=2)
    assert_allclose(fm.score(probs, name), naive.score(probs, name), atol=1e-14)
    pick = fm.select(probs, name, batch_size=12, seed=0)
    assert len(set(pick.indices)) == 12 and np.isfinite(pick.scores).all()


def test_nothing_left_to_pick():
    probs = pools.noise(np.random.default_rng(0), 3, 20)
    for exclude in ([0, 1, 2], np.ones(3, bool)):
        with pytest.raises(ValueError, match="excluded or already labelled"):
            fm.select(probs, exclude=exclude)
    learner = fm.Learner(probs)
    learner.tell([0, 1, 2], [1, 0, 1])
    with pytest.raises(ValueError, match="excluded or already labelled"):
        learner.ask()
    with pytest.raises(ValueError, match="already labelled"):
        MOCUSampling().query(X, TRUTH.astype(float), FOREST)
    with pytest.raises(ValueError, match="excluded or already labelled"):
        mocu_sampling(ActiveLearner(FOREST), X, exclude=np.arange(40))
    with pytest.raises(ValueError, match="empty"):
        mocu_sampling(ActiveLearner(FOREST), X[:0])


@pytest.mark.parametrize("n_labels", [0, 1, 4])
def test_no_label_or_one_class(n_labels):
    known = np.flatnonzero(TRUTH == 1)[:n_labels]
    y = np.where(np.isin(np.arange(40), known), 1, np.nan)
    forest = clone(FOREST).fit(X[known], TRUTH[known]) if n_labels else FOREST
    learner = fm.Learner(fm.models.Logistic(X, n_samples=50, seed=0), seed=0)
    learner.tell(known, TRUTH[known])
    batches = [learner.ask(3).indices]
    for seed in range(4):
        batches.append(MOCUSampling(random_state=seed).query(X, y, FOREST, batch_size=3))
        batches.append(mocu_sampling(ActiveLearner(forest), X, 3, exclude=known, seed=seed)[0])
    assert all(len(set(batch) - set(known)) == 3 for batch in batches)
    assert len(set(np.concatenate(batches))) > 9  # not always the first rows


@pytest.mark.parametrize("columns", [list("abcd"), [3, 2, 1, 0]])
@pytest.mark.parametrize("index", [np.random.default_rng(0).permutation(40), np.arange(40) % 3])
def test_data_frames_give_positions(index, columns):
    frame, labels = pd.DataFrame(X, index, columns), pd.Series(Y, index)
    strategy = MOCUSampling(random_state=0)
    for candidates, rows in [(None, None), ([35, 12, 20], [35, 12, 20]), (frame[20:], X[20:])]:
        assert_array_equal(
            strategy.query(frame, labels, FOREST, candidates=candidates, batch_size=2),
            strategy.query(X, Y, FOREST, candidates=rows, batch_size=2),
        )

    def modal(rows):
        return mocu_sampling(ActiveLearner(clone(FOREST).fit(rows[:10], TRUTH[:10])), rows, seed=0)

    def logistic(rows, answers):
        learner = fm.Learner(fm.models.Logistic(rows, n_samples=50, seed=0), seed=0)
        learner.tell(np.arange(4), answers[:4])
        return learner.ask(2).indices

    def lazy(rows):
        return fm.score(fm.LazyProbs(lambda part: expit(np.asarray(part)), rows))

    assert_array_equal(modal(frame), modal(X))
    assert_array_equal(logistic(frame, labels), logistic(X, Y))
    assert_array_equal(lazy(frame), lazy(X))


def flatten(images):
    assert images.ndim == 3
    return images.reshape(len(images), -1)


WITH_NAN = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
TEXTS = [" ".join(np.array(["aa", "bb", "cc", "dd"])[row > 0]) for row in X]
ODD_ROWS = {
    "csr": (sparse.csr_matrix(X), sparse.csr_matrix(X[:10]), FOREST),
    "coo": (sparse.coo_matrix(X), sparse.coo_matrix(X[:10]), FOREST),
    "nan": (WITH_NAN, WITH_NAN[:10], FOREST),
    "nan, bagged": (WITH_NAN, WITH_NAN[:10], BaggingClassifier(random_state=0)),
    "3-D": (
        X.reshape(40, 2, 2),
        X[:10].reshape(10, 2, 2),
        make_pipeline(FunctionTransformer(flatten), FOREST),
    ),
    "text": (TEXTS, TEXTS[:10], make_pipeline(CountVectorizer(), FOREST)),
}


@pytest.mark.parametrize("kind", ODD_ROWS)
def test_rows_reach_the_estimator_as_they_are(kind):
    rows, train, model = ODD_ROWS[kind]
    fitted = clone(model).fit(train, TRUTH[:10])
    probs, weights = fm.from_ensemble(fitted, rows)
    assert_allclose(np.einsum("nsc,s->nc", probs, weights), fitted.predict_proba(rows))
    expected = fm.score(probs)
    assert expected.max() > 0
    for X_eval in (None, rows):
        _, utilities = MOCUSampling().query(rows, Y, model, return_utilities=True, X_eval=X_eval)
        assert_allclose(utilities[0, 10:], expected[10:])
    assert_allclose(mocu_sampling(ActiveLearner(fitted), rows)[1], expected.max())


@pytest.mark.parametrize("name", naive.SCORED)
def test_one_sigmoid_channel_is_two_classes(name):
    p = pools.noise(np.random.default_rng(0), 9, 6)
    channel = p[..., None]
    for probs in (channel, fm.as_probs(channel), fm.LazyProbs(lambda rows: rows, channel)):
        assert_allclose(fm.score(probs, name, targets=channel), naive.score(p, name), atol=1e-14)
    assert fm.Learner(channel).predict_proba().shape == (9, 2)


@pytest.mark.parametrize("dtype", [np.float64, np.float16])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_one_models_predict_proba_is_refused(n_classes, dtype):
    single = np.random.default_rng(0).dirichlet(np.ones(n_classes), 8).astype(dtype)
    for call in (fm.score, fm.select, fm.mocu, fm.Learner):
        with pytest.raises(ValueError, match="Several posterior samples"):
            call(single)
    with pytest.raises(ValueError, match="targets is ambiguous"):
        fm.score(np.full((3, n_classes), 0.9), targets=single)


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_row_more_than_a_tile_or_chunk(name, n_classes):
    rng = np.random.default_rng(0)
    few = pools.noise(rng, 3, 5, n_classes)
    for n in (17, 33, 65, 257, Pool(few, "probs").chunk_rows + 1):
        many = pools.noise(rng, n, 5, n_classes)
        expected = naive.score(many[[0, -2, -1]], name, targets=few)
        for pool in (many, fm.LazyProbs(lambda rows: rows, many)):
            assert_allclose(fm.score(pool, name, targets=few)[[0, -2, -1]], expected, atol=1e-14)
        assert_allclose(
            fm.score(few, name, targets=many), naive.score(few, name, targets=many), atol=1e-14
        )


@pytest.mark.parametrize("name", [*naive.LOOK_AHEAD, "bald"])
@pytest.mark.parametrize("agreed", [0.0, 0.3, 1.0, [0.1, 0.7, 0.2], [0, 1, 0]])
def test_a_candidate_on_which_all_samples_agree_scores_zero(name, agreed):
    rng = np.random.default_rng(0)
    probs = pools.noise(rng, 9, 13, max(2, np.size(agreed)))
    probs[4] = agreed
    scores = fm.score(probs, name, weights=rng.random(13))
    assert scores[4] == 0 and scores.any()


@pytest.mark.slow
def test_a_batch_of_8000_from_two_million_rows(capsys):
    thresholds = np.linspace(-1, 1, 4)
    x = np.random.default_rng(0).uniform(-8, 8, (2_000_000, 1))
    pool = fm.LazyProbs(lambda rows: expit(3 * (rows - thresholds)), x)
    pick = fm.select(pool, batch_size=8000, targets=pool[:64], seed=0, progress=True)
    assert len(set(pick.indices)) == 8000
    assert np.mean(abs(x[pick.indices]) < 2) > 0.9  # a quarter of the pool is
    assert "%|" in capsys.readouterr().err
