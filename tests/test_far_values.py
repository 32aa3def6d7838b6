"""Values far from the rest of their column, and pools that are very wide or very long."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastmocu as fm
from fastmocu._features.fences import Fences
from fastmocu._features.reading import Reading

MODELS = {
    "gaussian": lambda X: fm.models.GaussianProcess(X, 2),
    "fixed length": lambda X: fm.models.GaussianProcess(X, 2, length_scale=2.0),
    "logistic": lambda X: fm.models.Logistic(X, n_samples=200, seed=0),
}


def taught(model, truth):
    learner = fm.Learner(model, seed=0)
    for _ in range(3):
        picks = learner.ask(10).indices
        learner.tell(picks, truth[picks])
    return learner


def fences_of(column):
    return Fences.of(np.array(column, float)[:, None], np.ones(1, bool))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("code", "count"), [(-9999, 1), (-9999, 8), (-99, 8), (1e30, 5), (999, 50)]
)
@pytest.mark.slow
def test_a_code_for_a_gap_does_not_erase_its_column(name, code, count, tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 3))
    truth = (X[:, 0] > 0).astype(int)
    X[:count, 0] = code
    learner = taught(MODELS[name](X), truth)
    assert np.mean(learner.predict()[count:] == truth[count:]) >= (0.9 if count < 8 else 0.8)
    np.testing.assert_allclose(learner.points, X, rtol=1e-9)
    learner.save(tmp_path / "learner.zip")
    loaded = fm.Learner.load(tmp_path / "learner.zip")
    np.testing.assert_allclose(loaded.predict_proba(X), learner.predict_proba(), atol=1e-9)


def chances_or_values(name, pool, rows=None):
    values = np.asarray(pool, float)[:, 1] + np.arange(len(pool)) % 2
    model = fm.models.GaussianRegression(pool) if name == "numbers" else MODELS[name](pool)
    learner = fm.Learner(model)
    learner.tell(np.arange(30), values[:30] if name == "numbers" else values[:30] > 0.5)
    return learner.predict(rows) if name == "numbers" else learner.predict_proba(rows)


@pytest.mark.parametrize("name", ["logistic", "gaussian", "numbers"])
def test_a_code_gives_the_predictions_of_an_empty_cell(name):
    X = np.random.default_rng(0).normal(size=(100, 2))
    coded, empty = X.copy(), X.copy()
    coded[::10, 1], empty[::10, 1] = -9999, np.nan
    coded, empty = np.c_[coded[:, 1], X[:, 0]], pd.DataFrame(np.c_[empty[:, 1], X[:, 0]])
    expected = chances_or_values(name, empty)
    for pool in (coded, pd.DataFrame(coded)):
        assert np.abs(chances_or_values(name, pool) - expected).mean() < 0.05
    # The pool has no code, and later rows do.
    whole = pd.DataFrame(X[:, ::-1])
    found, expected = (chances_or_values(name, whole, rows) for rows in (coded, empty))
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_codes_in_a_large_array_and_beside_a_prior_mean(tune):
    X = np.random.default_rng(0).normal(size=(300, 2))
    truth, X[::10, 0] = X[:, 0] > 0, -9999
    tune(working_rows=100)
    for model in (MODELS["gaussian"](X), fm.models.Logistic(X, prior_mean=[1, 0, 0], seed=0)):
        learner = taught(model, truth)
        assert np.mean((learner.predict(X) == truth)[X[:, 0] > -9999]) > 0.9
        np.testing.assert_allclose(learner.points, X, atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_one_wild_value_is_drawn_in_quietly_and_ordinary_columns_are_left_alone():
    rng = np.random.default_rng(0)
    ordinary = [
        rng.normal(size=500),
        rng.lognormal(0, 2, 500),
        rng.integers(0, 2, 500),
        10.0 ** rng.integers(-2, 4, 500),
        rng.normal(size=500) + 1000 * rng.integers(0, 2, 500),
        np.zeros(500),
    ]
    X = np.column_stack([*ordinary, np.r_[rng.normal(size=499), 123456.0]])
    assert Fences.of(X, np.ones(7, bool)).columns.tolist() == [6]


def test_a_common_level_among_a_few_is_fenced_only_if_it_is_a_code():
    assert not len(fences_of([0, 1, 2, 50] * 10).columns)
    assert not len(fences_of([99, 199, 299, 499, 999] * 10).columns)
    for column in ([0, 1, 2, 999] * 10, [0, 1, 2, 1e30] * 10, [0, 1, 2] * 30 + [50]):
        assert fences_of(column).high.tolist() == [2]


@pytest.mark.parametrize("code", [-9999, -999, 99999])
def test_nines_that_lie_apart_are_a_code(code):
    column = 3000 + 500 * np.random.default_rng(0).normal(size=(200, 1))
    column[::10] = code
    fences = Fences.of(column, np.ones(1, bool))
    rest = column[column != code]
    assert (fences.low, fences.high) == (rest.min(), rest.max())


def test_sparse_columns_are_fenced_as_dense_ones_are():
    X = np.random.default_rng(0).normal(size=(200, 5)) * (np.arange(200) % 3 > 0)[:, None]
    X[0, 1], X[:4, 3], X[:, 4] = 1e30, -9999, 0
    moved = []
    for rows in (X, sparse.csr_array(X)):
        moved.append(Fences.of(rows, np.ones(5, bool)).apply(rows))
    np.testing.assert_array_equal(moved[1].toarray(), moved[0])
    assert np.abs(moved[0]).max() < 10
    assert not len(Fences.of(sparse.csr_array((5, 200)), np.ones(200, bool)).columns)


def test_fences_keep_the_order_and_can_be_undone():
    column = np.r_[-1.7e308, -9999, -999, np.linspace(0, 1, 50), 9999]
    fences = fences_of(column)
    moved = fences.apply(column[:, None])[:, 0]
    assert (np.diff(moved) > 0).all() and np.ptp(moved) < 2
    np.testing.assert_allclose(fences.undo(moved[:, None])[1:, 0], column[1:], rtol=1e-12)


def test_a_frames_code_is_described_as_a_gap():
    frame = pd.DataFrame({"kind": ["a", "b"] * 20, "age": np.r_[np.arange(20, 58), -9999, -9999]})
    reading, features = Reading.of(frame)
    reading, _, features = reading.fenced(features)
    assert reading.descriptions()["age"] == "numbers, with -9999 as a gap"
    assert features[-3:, 2:].tolist() == [[57, 0], [38, 1], [38, 1]]
    fm.models.GaussianProcess(frame, 2)


@pytest.mark.parametrize("length", [1e20, 1e200, [1.0, 1e300]])
def test_a_huge_length_scale_works(length):
    X = np.random.default_rng(0).normal(size=(40, 2))
    learner = taught(fm.models.GaussianProcess(X, 2, length_scale=length), X[:, 0] > 0)
    assert np.mean(learner.predict() == (X[:, 0] > 0)) > 0.85


@pytest.mark.parametrize("width", [2**24, 2**31, 2**40])
def test_a_sparse_pool_costs_what_its_entries_do(width, tmp_path):
    narrow = sparse.random_array((400, 300), density=0.05, random_state=0, format="csr")
    truth = (narrow[:, :150].sum(axis=1) > narrow[:, 150:].sum(axis=1)).astype(int)
    parts = narrow.data, narrow.indices.astype(np.int64) * (width // 300), narrow.indptr
    wide = sparse.csr_array(parts, shape=(400, width))
    expected = fm.Learner(fm.models.GaussianProcess(narrow[:20], 2))
    expected.add(narrow[20:])
    expected.tell(np.arange(30), truth[:30])
    expected.ask(3)

    tracemalloc.start()
    learner = fm.Learner(fm.models.GaussianProcess(wide[:20], 2))
    learner.add(wide[20:])
    learner.tell(np.arange(30), truth[:30])
    learner.ask(3)
    learner.save(tmp_path / "learner.zip")
    loaded = fm.Learner.load(tmp_path / "learner.zip")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and (tmp_path / "learner.zip").stat().st_size < 500e3
    np.testing.assert_allclose(loaded.predict_proba(wide), expected.predict_proba(), atol=1e-6)


def test_too_many_targets_are_refused():
    targets = np.broadcast_to(np.zeros(2), (10**10, 2))
    with pytest.raises(MemoryError, match="10,000,000,000 rows"):
        fm.models.GaussianProcess(np.eye(2), 2, targets=targets)
