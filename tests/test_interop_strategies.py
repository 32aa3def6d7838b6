"""The scikit-activeml and modAL strategies, in loops run by the real packages."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm

pytest.importorskip("skactiveml")
pytest.importorskip("modAL")

import modAL.models.learners
from modAL.models import ActiveLearner, Committee
from skactiveml.classifier import ParzenWindowClassifier, SklearnClassifier
from skactiveml.pool import GreedyBALD, SubSamplingWrapper
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils import check_random_state, check_X_y

from fastmocu.interop.modal import mocu_sampling
from fastmocu.interop.skactiveml import MOCUSampling

X, TRUTH = load_iris(return_X_y=True)
KNOWN = np.arange(0, 150, 15)
Y = np.where(np.isin(np.arange(150), KNOWN), TRUTH, np.nan)
OPEN = np.flatnonzero(np.isnan(Y))
FOREST = RandomForestClassifier(10, random_state=0)
FITTED = clone(FOREST).fit(X[KNOWN], TRUTH[KNOWN])
PROBS = fm.from_ensemble(FITTED, X)[0]
LOSS = [[0, 1, 1], [1, 0, 5], [1, 1, 0]]


def wrapped(model=FOREST, classes=(0, 1, 2), **options):
    return SklearnClassifier(model, classes=list(classes), **options)


def test_strategies_resolve_as_attributes():
    assert fm.interop.__getattr__("skactiveml").MOCUSampling is MOCUSampling
    assert fm.interop.__getattr__("modal").mocu_sampling is mocu_sampling
    assert not hasattr(fm.interop, "nothing")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize(
    ("missing", "classes"),
    [
        (np.nan, [0.0, 1.0, 2.0]),
        (None, ["c", "a", "b"]),
        (0, [1, 2, 3]),
        (-1, [0, 1, 2]),
        ("", ["c", "a", "b"]),
    ],
)
def test_skactiveml_loop_from_a_cold_start(missing, classes, wrap):
    truth = np.array(classes, dtype=object if missing is None else None)[TRUTH]
    y = np.full(150, missing, dtype=truth.dtype)
    ensemble = wrapped(classes=classes, missing_label=missing) if wrap else FOREST
    before = pickle.dumps(ensemble)
    strategy = MOCUSampling(missing_label=missing, random_state=0)
    asked = []
    for size in [1, 1, 3, 3, 3]:
        picks = strategy.query(X, y, ensemble, batch_size=size)
        assert picks.shape == (size,)
        y[picks] = truth[picks]
        asked += picks.tolist()
    assert len(set(asked)) == 11
    assert clone(FOREST).fit(X[asked], TRUTH[asked]).score(X, TRUTH) > 0.8
    assert pickle.dumps(ensemble) == before


@pytest.mark.parametrize("rule", ["greedy", "top", "power"])
def test_utilities_mark_non_candidates_and_peak_at_the_picks(rule):
    strategy = MOCUSampling(random_state=0, batch_rule=rule)
    picks, utilities = strategy.query(X, Y, wrapped(), batch_size=4, return_utilities=True)
    assert utilities.shape == (4, 150)
    for i, row in enumerate(utilities):
        assert set(np.flatnonzero(np.isnan(row))) == {*KNOWN, *picks[:i]}
        assert row[picks[i]] == np.nanmax(row)
    assert_allclose(utilities[range(4), picks], fm.score(PROBS)[picks])
    assert_array_equal(strategy.query(X, Y, wrapped(), batch_size=4), picks)


@pytest.mark.parametrize("X_eval", [None, X[60:130]])
@pytest.mark.parametrize("form", ["default", "positions", "rows"])
def test_utilities_are_scores_against_x_or_x_eval(form, X_eval):
    some = OPEN if form == "default" else OPEN[40:90:3]
    candidates = {"default": None, "positions": some[::-1], "rows": X[some]}[form]
    (pick,), (utilities,) = MOCUSampling("smocu", loss=LOSS).query(
        X, Y, wrapped(), candidates=candidates, X_eval=X_eval, return_utilities=True
    )
    targets = PROBS if X_eval is None else PROBS[60:130]
    expected = fm.score(PROBS[some], "smocu", targets=targets, loss=LOSS)
    assert len(utilities) == (len(some) if form == "rows" else 150)
    assert_allclose(utilities if form == "rows" else utilities[some], expected, atol=1e-15)
    assert_allclose(utilities[pick], expected.max())


def test_fitted_ensembles_are_used_as_they_are():
    for ensemble in [FITTED, wrapped(FITTED), wrapped().fit(X, Y)]:
        before = dict(vars(ensemble))
        _, utilities = MOCUSampling().query(
            X, np.full(150, np.nan), ensemble, fit_ensemble=False, return_utilities=True
        )
        assert_allclose(utilities[0], fm.score(PROBS))
        assert vars(ensemble) == before


@pytest.mark.parametrize("ensemble", [FOREST, wrapped()])
def test_sample_weight_reaches_the_fit(ensemble):
    weight = 1 + 9 * np.random.default_rng(0).random(150)
    _, utilities = MOCUSampling().query(X, Y, ensemble, sample_weight=weight, return_utilities=True)
    forest = clone(FOREST).fit(X[KNOWN], TRUTH[KNOWN], sample_weight=weight[KNOWN])
    assert_allclose(utilities[0, OPEN], fm.score(fm.from_ensemble(forest, X)[0])[OPEN])


def test_a_list_of_skactiveml_classifiers():
    members = [
        ParzenWindowClassifier(classes=[0, 1, 2], metric_dict={"gamma": gamma})
        for gamma in (0.1, 1, 10)
    ]
    _, utilities = MOCUSampling("epig").query(X, Y, members, return_utilities=True)
    probs = np.stack([clone(member).fit(X, Y).predict_proba(X) for member in members], axis=1)
    assert_allclose(utilities[0, OPEN], fm.score(probs, "epig")[OPEN])


def test_the_loss_covers_classes_that_have_not_been_seen():
    y = np.where(Y == 0, np.nan, Y)
    _, utilities = MOCUSampling(loss=LOSS).query(X, y, wrapped(), return_utilities=True)
    seen = np.isfinite(y)
    probs = fm.from_ensemble(clone(FOREST).fit(X[seen], y[seen]), X)[0]
    expected = fm.score(np.pad(probs, [(0, 0), (0, 0), (1, 0)]), loss=LOSS)
    assert_allclose(utilities[0, ~seen], expected[~seen])


def test_a_loss_waits_for_the_classes_of_a_bare_ensemble():
    y = np.where(Y == 0, np.nan, Y)
    with pytest.warns(UserWarning, match="seen only 2"):
        picks = MOCUSampling(random_state=0, loss=LOSS).query(X, y, FOREST)
    assert_array_equal(picks, MOCUSampling(random_state=0).query(X, y, FOREST))
    learner = ActiveLearner(clone(FOREST).fit(X[50::10], TRUTH[50::10]))
    with pytest.warns(UserWarning, match="seen only 2"):
        picks = mocu_sampling(learner, X, loss=LOSS, seed=0)
    assert_array_equal(picks, mocu_sampling(learner, X, seed=0))


def test_integer_labels_among_nones():
    y = np.where(np.isnan(Y), None, TRUTH)
    picks = MOCUSampling(missing_label=None, random_state=0).query(X, y, FOREST)
    assert_array_equal(picks, MOCUSampling(random_state=0).query(X, Y, FOREST))


def test_an_oversized_batch_warns_and_is_clipped():
    with pytest.warns(UserWarning, match="batch_size=9"):
        picks = MOCUSampling().query(X, Y, FOREST, candidates=[3, 77, 140], batch_size=9)
    assert sorted(picks) == [3, 77, 140]


def test_a_swallowed_fit_failure_is_reported():
    broken = wrapped(BaggingClassifier(LogisticRegression(C=-1)))
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="could not be fitted"):
        MOCUSampling().query(X, Y, broken)


def test_it_composes_with_skactiveml_wrappers():
    strategy = clone(MOCUSampling("elr", random_state=0, batch_rule="top"))
    assert strategy.get_params()["criterion"] == "elr"
    picks = SubSamplingWrapper(strategy, 30, random_state=0).query(
        X, Y, ensemble=wrapped(), batch_size=2
    )
    assert len(set(picks) & set(OPEN)) == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"candidates": []}, ValueError, "candidates is empty"),
        ({"candidates": [4, -151]}, ValueError, r"candidates\[1\] is -151"),
        ({"candidates": [150]}, ValueError, "150"),
        ({"candidates": np.isnan(Y)}, TypeError, "integer positions"),
        ({"sample_weight": [1, 2]}, ValueError, "sample_weight has shape"),
        ({"ensemble": wrapped(missing_label=-1)}, ValueError, "missing_label"),
        ({"ensemble": wrapped(GradientBoostingClassifier(n_estimators=2))}, TypeError, "boosting"),
        ({"fit_ensemble": False}, ValueError, "not fitted"),
    ],
)
def test_bad_queries_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        MOCUSampling().query(X, Y, **{"ensemble": wrapped(), **options})


def utilities_of(ensemble, strategy=None, y=Y, **options):
    strategy = MOCUSampling(random_state=0) if strategy is None else strategy
    return strategy.query(X, y, ensemble, return_utilities=True, **options)[1][0]


UNSEEDED = RandomForestClassifier(4)


@pytest.mark.parametrize(
    "ensemble",
    [
        UNSEEDED,
        wrapped(UNSEEDED),
        [ExtraTreeClassifier()] * 4,
        wrapped(make_pipeline(GaussianRandomProjection(2), UNSEEDED)),
        VotingClassifier([("a", UNSEEDED), ("b", UNSEEDED)], voting="soft"),
        GridSearchCV(
            Pipeline([("model", FOREST)]), {"model": [UNSEEDED]}, cv=KFold(2, shuffle=True)
        ),
    ],
    ids=["bare", "wrapped", "list", "pipeline", "voting", "search"],
)
def test_random_state_seeds_every_part_of_the_clone(ensemble):
    before, global_state = pickle.dumps(ensemble), pickle.dumps(check_random_state(None))
    first = utilities_of(ensemble)
    assert_array_equal(utilities_of(ensemble), first)
    assert pickle.dumps(check_random_state(None)) == global_state
    assert np.nanmax(first) > 0  # the members did not all get the same seed
    other = utilities_of(ensemble, MOCUSampling(random_state=1))
    assert not np.allclose(other[OPEN], first[OPEN])
    assert pickle.dumps(ensemble) == before


def test_seeds_that_the_user_set_are_kept():
    for ensemble in [FOREST, wrapped(make_pipeline(FOREST))]:
        utilities = utilities_of(ensemble, MOCUSampling(random_state=5))
        assert_allclose(utilities[OPEN], fm.score(PROBS)[OPEN])


def test_a_frozen_ensemble_is_neither_seeded_nor_refitted():
    forest = clone(FOREST).fit(X[KNOWN], TRUTH[KNOWN]).set_params(random_state=None)
    frozen, other_labels = FrozenEstimator(forest), np.roll(Y, 40)
    is_open = np.isnan(other_labels)
    for ensemble in [frozen, wrapped(frozen), make_pipeline(frozen)]:
        assert_allclose(utilities_of(ensemble, y=other_labels)[is_open], fm.score(PROBS)[is_open])
    assert_allclose(utilities_of(frozen, y=np.full(150, np.nan)), fm.score(PROBS))
    assert forest.random_state is None


ORDER = [2, 0, 1]
COSTS = {"classes": ORDER, "cost_matrix": np.array(LOSS)[np.ix_(ORDER, ORDER)]}


def parzen(gamma, **options):
    return ParzenWindowClassifier(metric_dict={"gamma": gamma}, **options)


@pytest.mark.parametrize(
    "ensemble",
    [
        wrapped(**COSTS),
        make_pipeline(wrapped(**COSTS)),
        FrozenEstimator(wrapped(**COSTS).fit(X, Y)),
        wrapped(wrapped(**COSTS)),
        [parzen(0.1, **COSTS), parzen(1, classes=[0, 1, 2], cost_matrix=LOSS)],
    ],
    ids=["wrapped", "pipeline", "frozen", "wrapped twice", "list"],
)
def test_a_cost_matrix_is_the_loss(ensemble):
    utilities = utilities_of(ensemble)
    assert_allclose(utilities, utilities_of(ensemble, MOCUSampling(loss=LOSS)))
    transposed = utilities_of(ensemble, MOCUSampling(loss=np.transpose(LOSS)))
    assert not np.allclose(utilities[OPEN], transposed[OPEN])


def test_the_loss_is_oriented_as_the_classifier_decides():
    classifier = wrapped(**COSTS, random_state=0).fit(X, Y)
    risk = PROBS.mean(1) @ LOSS
    assert_allclose(risk[range(150), classifier.predict(X).astype(int)], risk.min(1))
    for ensemble in [classifier, wrapped(FITTED, **COSTS)]:
        utilities = utilities_of(ensemble, fit_ensemble=False)
        assert_allclose(utilities[OPEN], fm.score(PROBS, loss=LOSS)[OPEN])
    positions, scores = mocu_sampling(ActiveLearner(classifier), X, seed=0)
    assert_allclose(scores, fm.score(PROBS, loss=LOSS)[positions])


def test_a_cost_matrix_yields_to_a_loss_and_to_criteria_that_take_none():
    explicit = utilities_of(wrapped(**COSTS), MOCUSampling(loss=1 - np.eye(3)))
    assert_allclose(explicit[OPEN], fm.score(PROBS)[OPEN])
    for criterion in ["bald", fm.EPIG()]:
        utilities = utilities_of(wrapped(**COSTS), MOCUSampling(criterion))
        assert_allclose(utilities[OPEN], fm.score(PROBS, criterion)[OPEN])


def test_cost_matrices_that_differ_are_refused():
    members = [parzen(0.1, **COSTS), parzen(1, classes=ORDER, cost_matrix=LOSS)]
    with pytest.raises(ValueError, match="do not share one cost_matrix"):
        utilities_of(members)


def test_hard_voting_scores_as_in_greedy_bald():
    voters = [("bayes", GaussianNB()), ("forest", FOREST)]
    voting = wrapped(VotingClassifier(voters, voting="hard"))
    expected = utilities_of(voting, GreedyBALD(random_state=0))
    assert_allclose(utilities_of(voting, MOCUSampling("bald")), expected, atol=1e-5)
    learner = ActiveLearner(VotingClassifier(voters).fit(X[KNOWN], TRUTH[KNOWN]))
    _, scores = mocu_sampling(learner, X, criterion="bald", exclude=KNOWN, seed=0)
    assert_allclose(scores, np.nanmax(expected), atol=1e-5)


def test_negative_positions_count_from_the_end():
    strategy, options = MOCUSampling(random_state=0), dict(batch_size=3, return_utilities=True)
    picks, utilities = strategy.query(X, Y, FOREST, candidates=[-1, 77, -149, 149], **options)
    assert sorted(picks) == [1, 77, 149]
    assert_array_equal(utilities, strategy.query(X, Y, FOREST, candidates=picks, **options)[1])


def test_labels_may_be_one_column_but_not_several():
    assert_array_equal(utilities_of(FOREST, y=Y[:, None]), utilities_of(FOREST))
    with pytest.raises(ValueError, match=r"multi-label.*not supported"):
        utilities_of(FOREST, y=np.c_[Y, Y])


ONE_CLASS = np.where(Y == 0, Y, np.nan)
KNOWS_ONE_CLASS = clone(FOREST).fit(X[:5], TRUTH[:5])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("ensemble", "fit"),
    [
        (FOREST, True),
        (wrapped(**COSTS), True),
        (KNOWS_ONE_CLASS, False),
        (wrapped().fit(X, ONE_CLASS), False),
        ([parzen(g, classes=ORDER).fit(X, np.full(150, np.nan)) for g in (1, 2)], False),
    ],
)
def test_skactiveml_cold_start_is_silent_with_zero_utilities(ensemble, fit):
    utilities = utilities_of(ensemble, MOCUSampling(loss=LOSS), ONE_CLASS, fit_ensemble=fit)
    assert_array_equal(utilities, np.where(np.isnan(ONE_CLASS), 0, np.nan))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [FOREST, KNOWS_ONE_CLASS, wrapped(KNOWS_ONE_CLASS)])
def test_modal_cold_start_is_silent_and_ignores_costs(model):
    options = dict(exclude=KNOWN, loss=LOSS, X_eval=X[:7], target_weights=np.ones(7), seed=0)
    positions, scores = mocu_sampling(ActiveLearner(model), X, 140, **options)
    assert sorted(positions) == OPEN.tolist() != positions.tolist()
    assert_array_equal(scores, np.zeros(140))
    costly = mocu_sampling(ActiveLearner(model), X, 140, query_costs=np.arange(1, 151), **options)
    assert_array_equal(costly[0], positions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "mocu"}, "unknown criterion"),
        ({"criterion": "epig", "loss": LOSS}, "cannot use a loss"),
        ({"loss": [[0, 1, 1], [1, 0, 1]]}, "loss must have shape"),
        ({"batch_rule": "best"}, "batch_rule"),
        ({"exclude": [150]}, "exclude"),
        ({"query_costs": np.zeros(150)}, "query_costs"),
        ({"target_weights": [1, 2]}, "target_weights"),
    ],
)
def test_a_cold_start_still_checks_the_options(options, message):
    with pytest.raises(ValueError, match=message):
        mocu_sampling(ActiveLearner(FOREST), X, **options)
    if set(options) <= set(MOCUSampling().get_params()):
        with pytest.raises(ValueError, match=message):
            MOCUSampling(**options).query(X, ONE_CLASS, FOREST)


@pytest.fixture
def working_teach(monkeypatch):
    """modAL 0.4.2.1 passes a keyword that scikit-learn 1.8 removed; rename it on the way."""
    if "force_all_finite" not in inspect.signature(check_X_y).parameters:

        def renamed(*args, force_all_finite=True, **options):
            return check_X_y(*args, **{"ensure_all_finite": force_all_finite, **options})

        monkeypatch.setattr(modAL.models.learners, "check_X_y", renamed)


@pytest.mark.usefixtures("working_teach")
@pytest.mark.parametrize("committee", [False, True])
def test_modal_loop_from_a_cold_start(committee):
    if committee:
        members = [ActiveLearner(RandomForestClassifier(2, random_state=s)) for s in range(4)]
        learner = Committee(members, query_strategy=mocu_sampling)
    else:
        learner = ActiveLearner(clone(FOREST), query_strategy=mocu_sampling)
    asked = []
    for step, size in enumerate([1, 1, 2, 4, 4]):
        positions, rows = learner.query(X, n_instances=size, exclude=asked, seed=step)
        assert_array_equal(rows, X[positions])
        learner.teach(rows, TRUTH[positions])
        asked += positions.tolist()
    assert len(set(asked)) == 12
    assert set(learner.predict(X)) == {0, 1, 2}


def test_modal_returns_positions_and_scores():
    learner = ActiveLearner(FITTED, query_strategy=mocu_sampling)
    positions, _, scores = learner.query(
        X, n_instances=2, criterion="epig", X_eval=X[60:130], return_metrics=True
    )
    expected = fm.score(PROBS, "epig", targets=PROBS[60:130])
    assert_allclose(scores, expected[positions])
    assert_allclose(scores[0], expected.max())


def test_modal_refuses_what_is_not_a_learner():
    with pytest.raises(TypeError, match="ActiveLearner or Committee"):
        mocu_sampling(object(), X)


@pytest.mark.parametrize("ensemble", [None, FOREST])
@pytest.mark.parametrize("dtype", [None, "string", "category", object])
def test_none_among_words_is_missing_however_pandas_holds_it(dtype, ensemble):
    words = np.where(np.isnan(Y), None, np.array(["a", "b", "c"])[TRUTH])
    series = pytest.importorskip("pandas").Series(words.tolist(), dtype=dtype)
    picks = [
        MOCUSampling(missing_label=None, random_state=0).query(X, y, ensemble, batch_size=2)
        for y in (words, series, series.to_frame(), series.to_numpy())
    ]
    assert_array_equal(picks[1:], [picks[0]] * 3)


@pytest.mark.parametrize("model", [GaussianNB(), FOREST, FITTED])
@pytest.mark.parametrize("size, message", [(0, "must be at least 1"), (151, "is 151, but only")])
def test_errors_name_n_instances(model, size, message):
    with pytest.raises(ValueError, match=f"^n_instances {message}"):
        mocu_sampling(ActiveLearner(model), X, n_instances=size)


@pytest.mark.parametrize("ensemble", [None, FITTED])
def test_errors_name_x_eval(ensemble):
    with pytest.raises(ValueError, match=r"^X_eval has 3 features"):
        mocu_sampling(ActiveLearner(ensemble or GaussianNB()), X, X_eval=X[:, :3])
    with pytest.raises(ValueError, match=r"^X_eval has 3 features"):
        MOCUSampling().query(X, Y, ensemble, X_eval=X[:, :3])


def test_a_column_keeps_its_name_in_an_error():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["a", "b", "c", "targets"])
    with pytest.raises(ValueError, match="lacks the column 'targets'"):
        MOCUSampling().query(frame, Y, X_eval=frame.iloc[:, :3])
