"""`from_ensemble`: the members' weighted mean is the ensemble's own prediction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmocu import from_ensemble

pytest.importorskip("sklearn")

from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

pytestmark = pytest.mark.filterwarnings("error")

X, CODES = load_iris(return_X_y=True)
X = (X - X.mean(0)) / X.std(0)
Y = np.array(["pear", "apple", "fig"])[CODES]
TRAIN = np.r_[0:50:5, 50, 100:150:5]  # a single apple, which many bootstrap samples miss

FOREST = ensemble.RandomForestClassifier(8, min_samples_leaf=2, random_state=0)
VOTERS = [
    ("linear", LogisticRegression()),
    ("gone", "drop"),
    ("tree", DecisionTreeClassifier(random_state=0)),
    ("forest", FOREST),
]


def bagging(member, **options):
    return ensemble.BaggingClassifier(member, 8, random_state=0, **options)


ENSEMBLES = {
    "forest": FOREST,
    "balanced forest": clone(FOREST).set_params(class_weight="balanced"),
    "extra trees": ensemble.ExtraTreesClassifier(8, max_depth=2, random_state=0),
    "bagged columns": bagging(LogisticRegression(), max_features=2),
    "resampled columns": bagging(None, bootstrap_features=True),
    "members that lack classes": bagging(KNeighborsClassifier(2), max_samples=6),
    "members that vote": bagging(RidgeClassifier()),
    "voting": ensemble.VotingClassifier(VOTERS, voting="soft"),
    "weighted voting": ensemble.VotingClassifier(VOTERS, voting="soft", weights=[3, 9, 1, 2]),
    "pipeline": make_pipeline(StandardScaler(with_mean=False), "passthrough", FOREST),
    "nested pipeline": make_pipeline(FunctionTransformer(abs), make_pipeline(FOREST)),
}


def assert_mean_matches(model, rows):
    probs, weights = from_ensemble(model, rows)
    assert_allclose(np.einsum("nsc,s->nc", probs, weights), model.predict_proba(rows), atol=1e-14)
    assert_allclose(probs.sum(2), 1)
    assert_allclose(weights.sum(), 1)
    assert probs.std(1).max() > 0.01


@pytest.mark.parametrize("form", ["array", "sparse", "frame"])
@pytest.mark.parametrize("name", ENSEMBLES)
def test_weighted_mean_is_predict_proba(name, form):
    if form == "frame":
        pd = pytest.importorskip("pandas")
        rows = pd.DataFrame(X, columns=list("abcd"), index=np.arange(150) % 7)
        train = rows.iloc[TRAIN]
    else:
        rows = sparse.csr_array(X) if form == "sparse" else X
        train = rows[TRAIN]
    assert_mean_matches(clone(ENSEMBLES[name]).fit(train, Y[TRAIN]), rows)


def test_some_bagged_members_really_lack_a_class():
    model = clone(ENSEMBLES["members that lack classes"]).fit(X[TRAIN], Y[TRAIN])
    assert any(list(member.classes_) == [1, 2] for member in model.estimators_)


def test_parameter_search():
    assert_mean_matches(GridSearchCV(FOREST, {"max_depth": [1, 2]}, cv=2).fit(X, Y), X)


def test_forest_samples_are_its_trees():
    forest = clone(FOREST).fit(X[TRAIN], Y[TRAIN])
    trees = np.stack([tree.predict_proba(X) for tree in forest.estimators_], axis=1)
    assert_array_equal(from_ensemble(forest, X)[0], trees)


def test_a_list_is_aligned_on_the_union_of_its_classes():
    first, second = GaussianNB().fit(X[:100], Y[:100]), GaussianNB().fit(X[50:], Y[50:])
    probs, weights = from_ensemble([first, second], X)  # apple, fig, pear
    assert_array_equal(probs[:, 0, [0, 2]], first.predict_proba(X))
    assert_array_equal(probs[:, 1, [0, 1]], second.predict_proba(X))
    assert not probs[:, 0, 1].any() and not probs[:, 1, 2].any()
    assert_array_equal(weights, [0.5, 0.5])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ensemble.AdaBoostClassifier(n_estimators=2), "boosting.*BaggingClassifier"),
        (ensemble.GradientBoostingClassifier(n_estimators=2), "boosting.*BaggingClassifier"),
        (ensemble.HistGradientBoostingClassifier(max_iter=2), "boosting.*BaggingClassifier"),
        (LogisticRegression(), "single model.*BaggingClassifier"),
        (make_pipeline(StandardScaler(), GaussianNB()), "GaussianNB.*single model"),
        (ensemble.VotingClassifier(VOTERS), "voting='soft'"),
        (ensemble.RandomForestRegressor(2), "ensemble of classifiers"),
    ],
)
def test_models_without_posterior_samples_are_refused(model, message):
    with pytest.raises(TypeError, match=message):
        from_ensemble(clone(model).fit(X, CODES), X)


def test_unusable_ensembles_are_refused():
    fitted = GaussianNB().fit(X, Y)
    with pytest.raises(NotFittedError):
        from_ensemble(FOREST, X)
    with pytest.raises(ValueError, match="2 outputs"):
        from_ensemble(clone(FOREST).fit(X, np.c_[CODES, CODES]), X)
    with pytest.raises(ValueError, match="empty list"):
        from_ensemble([], X)
    with pytest.raises(ValueError, match="only one member"):
        from_ensemble([fitted], X)
    with pytest.raises(ValueError, match=r"estimator\[1\].*not fitted"):
        from_ensemble([fitted, GaussianNB()], X)
    with pytest.raises(ValueError, match=r"estimator\[1\].*cannot be matched"):
        from_ensemble([fitted, GaussianNB().fit(X, CODES)], X)
    with pytest.raises(TypeError, match=r"estimator\[1\].*predict_proba"):
        from_ensemble([fitted, RidgeClassifier().fit(X, Y)], X)
