"""`MOCUClassifier`: scikit-learn's checks, pipelines and queries."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastmocu as fm

pytest.importorskip("sklearn")

from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastmocu.interop.sklearn import MOCUClassifier, MOCURegressor

X, TRUTH = load_iris(return_X_y=True)
WORDS = np.array(["c", "a", "b"])[TRUTH]
KNOWN = np.arange(0, 150, 15)


@parametrize_with_checks([MOCUClassifier(), MOCURegressor()])
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_predicts_as_the_gaussian_process_does():
    learner = fm.Learner(fm.models.GaussianProcess(X[KNOWN], ["a", "b", "c"]))
    learner.tell(range(10), WORDS[KNOWN])
    classifier = fm.interop.sklearn.MOCUClassifier().fit(X[KNOWN], WORDS[KNOWN])
    assert_allclose(classifier.predict_proba(X), learner.predict_proba(X))
    assert_array_equal(classifier.predict(X), learner.predict(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_loop_from_before_the_first_fit(form):
    classifier, asked = MOCUClassifier(random_state=0), []
    for size in [1, 1, 4, 4, 4]:
        asked += classifier.query(form(X), size).tolist()
        classifier.fit(form(X[asked]), WORDS[asked])
        assert_allclose(classifier.predict_proba(form(X)).sum(axis=1), 1)
    assert len(set(asked)) == 14
    assert classifier.score(form(X), WORDS) > 0.9


def test_a_query_judges_by_its_pool_and_changes_nothing():
    pool, rows = X[51::2] + 0.01, X[KNOWN].copy()
    classifier = MOCUClassifier("epig", random_state=0).fit(rows, TRUTH[KNOWN])
    rows[:] = 0
    before = pickle.dumps(classifier)
    learner = fm.Learner(fm.models.GaussianProcess(np.r_[pool, X[KNOWN]], targets=pool), "epig")
    learner.tell(50 + np.arange(10), TRUTH[KNOWN])
    assert_array_equal(classifier.query(pool, 5), learner.ask(5).indices)
    assert pickle.dumps(classifier) == before


def test_it_works_in_a_pipeline():
    pipeline = make_pipeline(PCA(2), MOCUClassifier(random_state=0))
    assert cross_val_score(pipeline, X, WORDS, cv=2).mean() > 0.9
    picks = pipeline.fit(X[KNOWN], WORDS[KNOWN])[-1].query(pipeline[:-1].transform(X), 4)
    assert len(set(picks) - set(KNOWN)) == 4


@pytest.mark.filterwarnings("error")
def test_a_table_with_words_and_gaps():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"width": np.where(np.arange(150) % 7, X[:, 3], np.nan), "kind": WORDS})
    table.index = table.index[::-1]
    classifier = MOCUClassifier(random_state=0)
    asked = classifier.query(table, 12)
    classifier.fit(table.iloc[asked], pd.Series(TRUTH[asked]))
    assert classifier.feature_names_in_.tolist() == ["width", "kind"]
    assert classifier.score(table, TRUTH) > 0.9
    assert not set(classifier.query(table, 3)) & set(asked)


def test_bad_calls_are_refused():
    classifier = MOCUClassifier().fit(X[KNOWN], TRUTH[KNOWN])
    with pytest.raises(ValueError, match="only 3 candidates"):
        classifier.query(X[:3], 4)
    with pytest.raises(ValueError, match="3 features"):
        classifier.query(X[:, :3])
    with pytest.raises(ValueError, match="unknown criterion"):
        classifier.set_params(criterion="best").fit(X, TRUTH)
    with pytest.raises(NotFittedError):
        classifier.predict(X)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_that_changes_after_the_fit_changes_no_query(library):
    frame = pytest.importorskip(library).DataFrame
    pool, rows = (frame(dict(zip("abcd", part.T, strict=True))) for part in (X, X[KNOWN]))
    classifier = MOCUClassifier(random_state=0).fit(rows, WORDS[KNOWN])
    before = classifier.query(pool, 4)
    cells = rows.loc if library == "pandas" else rows
    cells[0, "c"] = 50.0
    assert_array_equal(classifier.query(pool, 4), before)


def test_random_picks_repeat_with_the_seed_but_differ_between_rounds():
    classifier = MOCUClassifier("random", random_state=0)
    first, again, later = (
        classifier.fit(X[KNOWN[:n]], WORDS[KNOWN[:n]]).query(X + 0.01, 5).tolist()
        for n in (6, 6, 8)
    )
    assert first == again != later
