"""The scikit-activeml and modAL strategies with no ensemble, when a Gaussian process chooses."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastmocu as fm

pytest.importorskip("skactiveml")
pytest.importorskip("modAL")

import pandas as pd
import polars as pl
from modAL.models import ActiveLearner
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import SubSamplingWrapper
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastmocu.interop import _process
from fastmocu.interop.modal import mocu_sampling
from fastmocu.interop.skactiveml import MOCUSampling

X, TRUTH = load_iris(return_X_y=True)
X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)  # no two rows are equal
KNOWN = np.arange(0, 150, 15)
Y = np.where(np.isin(np.arange(150), KNOWN), TRUTH, np.nan)
OPEN = np.flatnonzero(np.isnan(Y))
LOSS = [[0, 1, 1], [1, 0, 5], [1, 1, 0]]
TABLE = pd.DataFrame(X, columns=list("abcd"), index=np.arange(150)[::-1] // 2).assign(
    size=np.where(X[:, 2] > 4, "large", "small"), a=np.where(np.arange(150) % 7, X[:, 0], np.nan)
)
WIDE = sparse.random(150, 400, density=0.05, random_state=0, format="csr")
FORMS = {
    "array": X,
    "sparse": sparse.csr_matrix(X),
    "wide": WIDE,
    "pandas": TABLE,
    "polars": pl.DataFrame(TABLE.to_dict("list"), nan_to_null=True),
}


def scores(pool=X, classes=None, criterion="wmocu", loss=None, **options):
    """What the library's own learner makes of the known labels."""
    learner = fm.Learner(fm.models.GaussianProcess(pool, classes, **options), criterion, loss=loss)
    learner.tell(KNOWN, TRUTH[KNOWN])
    return learner.scores()


def utilities(strategy=None, pool=X, y=Y, **options):
    strategy = MOCUSampling(random_state=0) if strategy is None else strategy
    return strategy.query(pool, y, return_utilities=True, **options)[1][0]


def take(pool, rows):
    return pool.iloc[rows] if hasattr(pool, "iloc") else pool[rows]


def model_of(owner):
    return _process._KEPT[owner].model


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("missing", "classes"),
    [(np.nan, [0.0, 1.0, 2.0]), (None, ["c", "a", "b"]), (0, [1, 2, 3]), ("", ["c", "a", "b"])],
)
def test_a_loop_from_no_labels(missing, classes):
    truth = np.array(classes, dtype=object if missing is None else None)[TRUTH]
    y, asked = np.full(150, missing, dtype=truth.dtype), []
    strategy = MOCUSampling(missing_label=missing, random_state=0)
    for size in [1, 1, 3, 3, 4]:
        picks = strategy.query(X, y, batch_size=size)
        y[picks] = truth[picks]
        asked += picks.tolist()
    assert len(set(asked)) == 12
    classifier = LogisticRegression(C=100, max_iter=1000)
    assert classifier.fit(X[asked], TRUTH[asked]).score(X, TRUTH) > 0.85


@pytest.mark.parametrize("pool", FORMS.values(), ids=FORMS)
def test_utilities_are_the_learners_scores_for_positions_and_for_rows(pool):
    expected, some = scores(pool), OPEN[90:40:-3].copy()
    assert_allclose(utilities(pool=pool), np.where(np.isnan(Y), expected, np.nan))
    assert_allclose(utilities(pool=pool, candidates=some)[some], expected[some])
    assert_allclose(utilities(pool=pool, candidates=take(pool, some)), expected[some])


def test_images_are_flattened_and_lists_are_read():
    assert_array_equal(utilities(pool=X.reshape(150, 2, 2)), utilities())
    assert_array_equal(utilities(pool=X.tolist()), utilities())


def test_new_candidate_rows_are_not_targets():
    new = X[40:90] + 0.1
    assert_allclose(utilities(candidates=new), scores(np.r_[X, new], targets=X)[150:])
    expected = scores(np.r_[X, new], targets=X[60:])[150:]
    assert_allclose(utilities(candidates=new, X_eval=X[60:]), expected)


def test_labelled_candidates_can_be_asked_again():
    assert sorted(MOCUSampling().query(X, Y, candidates=[0, 15, -1], batch_size=3)) == [0, 15, 149]


@pytest.mark.parametrize("rule", ["greedy", "top", "power"])
def test_utilities_peak_at_the_picks(rule):
    strategy = MOCUSampling(random_state=0, batch_rule=rule)
    picks, rows = strategy.query(X, Y, batch_size=4, return_utilities=True)
    for i, row in enumerate(rows):
        assert set(np.flatnonzero(np.isnan(row))) == {*KNOWN, *picks[:i]}
        assert row[picks[i]] == np.nanmax(row)
    assert_array_equal(strategy.query(X, Y, batch_size=4), picks)
    if rule == "top":
        assert_array_equal(picks, OPEN[np.argsort(-scores()[OPEN])[:4]])


def test_a_loss_follows_the_sorted_classes_once_all_are_seen():
    words = np.where(np.isnan(Y), "", np.array(["a", "b", "c"])[TRUTH])
    found = utilities(MOCUSampling("smocu", "", loss=LOSS), y=words)
    assert_allclose(found[OPEN], scores(X, 3, "smocu", LOSS)[OPEN])
    two = np.where(Y == 0, np.nan, Y)
    with pytest.warns(UserWarning, match="seen only 2"):
        assert_allclose(utilities(MOCUSampling(loss=LOSS), y=two), utilities(y=two))
    with pytest.raises(ValueError, match="cannot use a loss"):
        MOCUSampling("epig", loss=LOSS).query(X, np.full(150, np.nan))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sample_weight": np.arange(150)}, ValueError, "sample_weight cannot be honoured"),
        ({"sample_weight": [1, 1]}, ValueError, "sample_weight has shape"),
        ({"candidates": X[:5, :3]}, ValueError, "candidates has 3 features"),
        ({"X": TABLE, "candidates": TABLE.rename(columns=str.upper)}, ValueError, "the columns"),
        ({"X": np.where(X[3, 1] == X, np.nan, X)}, ValueError, r"X\[3, 1\] is NaN.*data frame"),
        ({"X": ["some text"] * 150}, TypeError, "needs features"),
        ({"y": Y / 4, "reg": LogisticRegression(), "ensemble": []}, ValueError, "not both"),
        ({"y": np.nan_to_num(Y, nan=-1)}, ValueError, "otherwise than by missing_label=nan"),
        ({"ensemble": LogisticRegression()}, TypeError, "With no ensemble"),
    ],
)
def test_bad_queries_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        MOCUSampling().query(**{"X": X, "y": Y, **options})


@pytest.mark.parametrize(
    "labels", [[0, 1, 0.5], [0, 0, 0, 0.5], [0, 0.5, 1] * 4, [*[1, 2, 3] * 4, 1.5, 2.2]]
)
def test_a_fraction_among_classes_is_refused(labels):
    y = np.r_[labels, np.full(150 - len(labels), np.nan)]
    with pytest.raises(ValueError, match=r"\.5 among whole numbers"):
        MOCUSampling().query(X, y)
    assert len(MOCUSampling().query(X, y, reg=DummyRegressor())) == 1


@pytest.mark.parametrize("labels", [[0.5], [5, 6, 5.1], [0, 0, 0, 0, 1.37], [5, 5, 6, 4.9, 6.2]])
def test_measurements_that_are_partly_whole_need_no_regressor(labels):
    strategy = MOCUSampling()
    strategy.query(X, np.r_[labels, np.full(150 - len(labels), np.nan)])
    assert isinstance(model_of(strategy), fm.models.GaussianRegression)


def test_unit_weights_and_skactiveml_wrappers_work():
    assert_array_equal(utilities(sample_weight=np.ones(150)), utilities())
    picks = SubSamplingWrapper(MOCUSampling(), 30, random_state=0).query(X, Y, batch_size=2)
    assert len(set(picks) & set(OPEN)) == 2


@pytest.mark.parametrize("pool", FORMS.values(), ids=FORMS)
def test_the_fit_goes_on_with_more_labels_and_reordered_rows(pool):
    strategy, y, order = MOCUSampling(), Y.copy(), np.random.default_rng(0).permutation(150)
    strategy.query(pool, y)
    model, y[77] = model_of(strategy), 1
    found = utilities(strategy, take(pool, order), y[order])
    assert model_of(strategy) is model
    learner = fm.Learner(fm.models.GaussianProcess(pool))
    learner.tell(KNOWN, TRUTH[KNOWN])
    learner.tell(77, 1)
    assert_allclose(found, np.where(np.isnan(y), learner.scores(), np.nan)[order])


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("pool", (7, 2), 5.0),
        ("pool", [0, 149], X[[149, 0]]),
        ("y", 60, 2),
        ("y", 60, np.nan),
        ("y", 7, -5),
        ("X_eval", (0, 2), 5.0),
    ],
    ids=["a value", "two rows swap", "corrected", "withdrawn", "a new class", "a target"],
)
def test_a_change_in_place_leaves_no_trace_of_the_last_fit(name, place, value):
    strategy, given = MOCUSampling(), {"pool": X.copy(), "y": Y.copy(), "X_eval": X[::3].copy()}
    utilities(strategy, **given)
    given[name][place] = value
    assert_array_equal(utilities(strategy, **given), utilities(**given))


def test_a_changed_cell_or_parameter_is_seen():
    strategy, table = MOCUSampling(), TABLE.copy()
    utilities(strategy, table)
    table.iloc[0, 4] = "large"
    assert_array_equal(utilities(strategy, table), utilities(pool=table))
    for change in [{"criterion": "smocu"}, {"loss": LOSS}]:
        strategy.set_params(**change)
        assert_array_equal(utilities(strategy, table), utilities(clone(strategy), table))


def test_the_fit_is_in_no_copy_and_goes_with_its_owner():
    strategy = MOCUSampling(random_state=0)
    parameters, picks = strategy.get_params(), strategy.query(X, Y)
    assert strategy.get_params() == parameters
    assert b"GaussianProcess" not in pickle.dumps(strategy)
    for copy in [clone(strategy), pickle.loads(pickle.dumps(strategy))]:
        assert_array_equal(copy.query(X, Y), picks)
    model = weakref.ref(model_of(strategy))
    del strategy
    gc.collect()
    assert model() is None


def modal(model=None, pool=X, labels=TRUTH, **options):
    model = DummyClassifier() if model is None else model
    return ActiveLearner(model, mocu_sampling, take(pool, KNOWN), labels[KNOWN], **options)


@pytest.mark.parametrize("pool", FORMS.values(), ids=FORMS)
def test_modal_reads_a_shrunken_pool_and_an_excluded_one_alike(pool):
    expected = scores(pool)
    best = OPEN[expected[OPEN].argmax()]
    (pick,), (score,) = mocu_sampling(modal(pool=pool), pool, exclude=KNOWN)
    assert (pick, score) == (best, pytest.approx(expected[best]))
    (pick,), (score,) = mocu_sampling(modal(pool=pool), take(pool, OPEN))
    assert (OPEN[pick], score) == (best, pytest.approx(expected[best], rel=1e-2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shrink", [False, True])
def test_modal_loop_from_no_labels_keeps_its_fit(shrink):
    rows, truth = np.repeat(X[::5], 2, axis=0), np.repeat(np.array([*"cab"])[TRUTH[::5]], 2)
    learner, asked, models = ActiveLearner(DummyClassifier(), mocu_sampling), [], []
    for _ in range(5):
        left = np.setdiff1d(np.arange(60), asked) if shrink else np.arange(60)
        picks, _ = learner.query(rows[left], 3, exclude=None if shrink else asked, seed=0)
        asked += left[picks].tolist()
        learner.X_training, learner.y_training = rows[asked], truth[asked]
        models.append(model_of(learner))
    assert len(np.unique(rows[asked], axis=0)) == 15
    assert models[-1] is models[-2] is models[-3]


def test_modal_passes_on_the_options_of_select():
    costs, weights = np.linspace(1, 9, 150), np.linspace(0, 1, 150)
    expected = scores(X, 3, "smocu", LOSS, target_weights=weights)
    options = dict(criterion="smocu", exclude=KNOWN, query_costs=costs, target_weights=weights)
    costly = SklearnClassifier(DummyClassifier(), classes=[0, 1, 2], cost_matrix=LOSS)
    for learner, loss in [(modal(), LOSS), (modal(costly), None)]:
        picks, found = mocu_sampling(learner, X, 3, batch_rule="top", loss=loss, **options)
        assert_array_equal(picks, OPEN[np.argsort(-(expected / costs)[OPEN])[:3]])
        assert_allclose(found, expected[picks])
    picks, found = mocu_sampling(modal(), X, exclude=KNOWN, X_eval=X[60:])
    assert_allclose(found, scores(targets=X[60:])[picks])


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(n_estimators=2),
        make_pipeline(FunctionTransformer(np.exp), DummyClassifier()),
        GridSearchCV(DummyClassifier(), {}, cv=2),
    ],
)
def test_modal_picks_do_not_depend_on_the_single_model(model):
    assert_array_equal(mocu_sampling(modal(model), X[OPEN]), mocu_sampling(modal(), X[OPEN]))


def test_modal_leaves_an_unfitted_search_of_forests_to_its_random_start():
    search = GridSearchCV(make_pipeline(RandomForestClassifier()), {})
    assert mocu_sampling(ActiveLearner(search), X)[1] == 0


def test_modal_reads_text_and_on_transformed_through_the_pipeline():
    texts = np.array([" ".join(f"w{j}x{v:.0f}" for j, v in enumerate(row)) for row in X])
    pipeline = make_pipeline(TfidfVectorizer(), DummyClassifier())
    assert mocu_sampling(ActiveLearner(pipeline), texts)[1] == 0  # random, until it is fitted
    found = mocu_sampling(modal(pipeline, texts), texts[OPEN].tolist(), seed=0)
    words = pipeline[0].transform(texts)
    assert_array_equal(found, mocu_sampling(modal(pool=words), words[OPEN], seed=0))
    with pytest.raises(TypeError, match="needs features"):
        mocu_sampling(modal(pool=texts), texts)

    pipeline = make_pipeline(FunctionTransformer(np.exp), DummyClassifier())
    found = mocu_sampling(modal(pipeline, on_transformed=True), X[OPEN])
    assert_array_equal(found, mocu_sampling(modal(pool=np.exp(X)), np.exp(X[OPEN])))


def test_modal_says_when_it_cannot_see_the_labels():
    with pytest.raises(ValueError, match="no X_training"):
        mocu_sampling(ActiveLearner(DummyClassifier().fit(X, TRUTH)), X)
    with pytest.raises(ValueError, match="multi-label"):
        mocu_sampling(modal(labels=np.eye(3)[TRUTH]), X)


@pytest.mark.parametrize("odd", [None, np.nan, pd.NA, "", np.float32(0.5)], ids=repr)
def test_modal_takes_no_gap_or_measurement_for_a_class(odd):
    learner = modal()
    learner.y_training = [odd, *"abcabcabc"]
    with pytest.raises(ValueError, match="does not look like a class"):
        mocu_sampling(learner, X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pool", FORMS.values(), ids=FORMS)
def test_modal_starts_from_empty_training_rows_and_a_model_of_any_library(pool):
    class Own:
        def fit(self, X, y):
            return self

    learner = ActiveLearner(Own(), mocu_sampling)
    first = mocu_sampling(learner, pool, 2, seed=0)
    learner.X_training, learner.y_training = take(pool, KNOWN[:0]), TRUTH[:0]
    assert_array_equal(mocu_sampling(learner, pool, 2, seed=0), first)


def test_an_array_joins_a_frame_only_if_that_is_all_numbers():
    assert_array_equal(
        utilities(pool=pd.DataFrame(X), candidates=X[OPEN]), utilities(candidates=X[OPEN])
    )
    gaps = TABLE[list("abcd")]
    for pool, candidates in [(gaps, X[OPEN]), (X, gaps)]:
        with pytest.raises(TypeError, match="only one of candidates and the pool is a data frame"):
            utilities(pool=pool, candidates=candidates)


@pytest.mark.parametrize("mistake", [{"n_instances": 151}, {"batch_rule": "best"}])
def test_a_refused_batch_keeps_the_fit(mistake):
    learner = modal()
    mocu_sampling(learner, X)
    model = model_of(learner)
    with pytest.raises(ValueError, match=f"^{next(iter(mistake))} "):
        mocu_sampling(learner, X, **mistake)
    assert model_of(learner) is model


@pytest.mark.parametrize("whole", [False, True])
def test_regression_problems_get_the_picks_of_gaussian_regression(whole):
    from skactiveml.regressor import NICKernelRegressor
    from sklearn.linear_model import Ridge

    values, known = np.round(10 * X[:, 0]) if whole else X[:, 0], np.arange(0, 150, 10)
    y = np.where(np.isin(np.arange(150), known), values, np.nan)
    learner = fm.Learner(fm.models.GaussianRegression(X))
    learner.tell(known, values[known])
    expected = learner.ask(3).indices
    ways = [{"reg": NICKernelRegressor()}, {"ensemble": [Ridge(), Ridge()]}, {}]
    for given in ways[: 3 - whole]:
        assert_array_equal(MOCUSampling().query(X, y, batch_size=3, **given), expected)
    modal = ActiveLearner(Ridge(), mocu_sampling, X[known], values[known])
    assert_array_equal(mocu_sampling(modal, X, 3, exclude=known)[0], expected)
    regressor = fm.interop.sklearn.MOCURegressor().fit(X[known], values[known])
    assert_array_equal(regressor.query(X, 3), expected)
