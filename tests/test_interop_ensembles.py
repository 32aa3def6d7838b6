"""`from_ensemble`: the members' weighted mean is the ensemble's own prediction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmocu import from_ensemble

pytest.importorskip("sklearn")

from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import resample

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
        (CalibratedClassifierCV(FOREST, cv=2), "calibrates"),
        (make_pipeline(CalibratedClassifierCV(FOREST, cv=2)), "calibrates"),
        (ensemble.StackingClassifier(VOTERS[:3], cv=2), "inputs to a final model"),
        (OneVsRestClassifier(FOREST), "wraps or combines other models"),
        (LinearRegression(), "ensemble of classifiers"),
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
        from_ensemble([fitted, StandardScaler().fit(X)], X)
    with pytest.raises(ValueError, match=r"estimator\[1\].*not a classifier"):
        from_ensemble([fitted, LinearRegression().fit(X, CODES)], X)
    with pytest.raises(TypeError, match="must be an ensemble or a list"):
        from_ensemble(X, fitted)


def test_frozen_estimators_are_unwrapped():
    forest = clone(FOREST).fit(X[TRAIN], Y[TRAIN])
    pipeline = clone(ENSEMBLES["pipeline"]).fit(X[TRAIN], Y[TRAIN])
    search = GridSearchCV(FOREST, {"max_depth": [1]}, cv=2).fit(X, Y)
    for model in [forest, pipeline, search, FrozenEstimator(forest)]:
        assert_mean_matches(FrozenEstimator(model), X)
    assert_mean_matches(make_pipeline(StandardScaler(), FrozenEstimator(forest)).fit(X, Y), X)
    frozen = [FrozenEstimator(forest), FrozenEstimator(search)]
    assert_array_equal(from_ensemble(frozen, X)[0], from_ensemble([forest, search], X)[0])


@pytest.mark.parametrize("search", [GridSearchCV, RandomizedSearchCV])
def test_a_search_without_a_best_model_says_why(search):
    unfitted = search(FOREST, {"max_depth": [1]})
    for model in [unfitted, make_pipeline(unfitted)]:
        with pytest.raises(NotFittedError, match=f"{search.__name__} that is not fitted"):
            from_ensemble(model, X)
    with pytest.raises(ValueError, match="refit=False"):
        from_ensemble(GridSearchCV(FOREST, {"max_depth": [1]}, cv=2, refit=False).fit(X, Y), X)


def test_hard_voters_give_probabilities_if_they_have_them_and_otherwise_votes():
    voters = [("bayes", GaussianNB()), ("svc", SVC())]
    voting = ensemble.VotingClassifier(voters, weights=[3, 1]).fit(X, Y)
    bayes, svc = GaussianNB().fit(X, Y), SVC().fit(X, Y)
    probs, weights = from_ensemble(voting, X)
    assert_allclose(probs[:, 0], bayes.predict_proba(X))
    assert_array_equal(probs[:, 1], svc.predict(X)[:, None] == voting.classes_)
    assert_array_equal(weights, [0.75, 0.25])
    assert_allclose(from_ensemble([bayes, svc], X)[0], probs)


@pytest.mark.parametrize(
    "model",
    [
        MultiOutputClassifier(FOREST),
        ClassifierChain(GaussianNB()),
        OneVsRestClassifier(GaussianNB()),
        MLPClassifier(2, tol=10, random_state=0),
        KNeighborsClassifier(),
        make_pipeline(StandardScaler(), MultiOutputClassifier(GaussianNB())),
        FOREST,
    ],
    ids=lambda model: type(model).__name__,
)
def test_multi_label_models_are_refused(model):
    fitted = clone(model).fit(X, (X[:, :3] > 0).astype(int))
    for given in [fitted, FrozenEstimator(fitted), [fitted, fitted]]:
        with pytest.raises((TypeError, ValueError), match=r"multi-label.*not supported") as error:
            from_ensemble(given, X)
        assert "Bagging" not in str(error.value)


@pytest.mark.parametrize(
    "model",
    [
        SVC(class_weight="balanced"),
        ensemble.GradientBoostingClassifier(n_estimators=2, random_state=0),
    ],
)
def test_the_advice_for_a_single_model_works_with_one_rare_label(model):
    rows, labels = X[50:101], Y[50:101]  # fifty apples and a fig
    with pytest.raises(TypeError, match=r"resample\(X, y, stratify=y\)"):
        from_ensemble(clone(model).fit(rows, labels), X)
    samples = [resample(rows, labels, stratify=labels, random_state=s) for s in range(8)]
    probs, _ = from_ensemble([clone(model).fit(*sample) for sample in samples], X)
    assert_allclose(probs.sum(2), np.ones((150, 8)))
    assert probs.std(1).max() > 0.01
