"""GaussianRegression on values with bounds, floors and ceilings, and on lone surprises."""

import numpy as np
import pytest

import fastmocu as fm
from fastmocu.models import GaussianRegression

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(600, 2))


def started(y, told=60, criterion="wmocu", pool=X, **options):
    learner = fm.Learner(GaussianRegression(pool, **options), criterion, seed=0)
    learner.tell(np.arange(told), y[:told])
    return learner


def reloaded(learner, folder):
    learner.save(folder / "f.zip")
    return fm.Learner.load(folder / "f.zip")


def outputs(learner):
    samples = learner.model.sample(X[:200], n_samples=50, seed=0)[0]
    return np.r_[learner.predict(3 * X), *learner.predict_interval(3 * X), samples.ravel()]


@pytest.mark.parametrize("bounds", [(0, 100), (0, np.inf), (-np.inf, 100)])
def test_nothing_is_outside_the_bounds(bounds, tmp_path):
    learner = reloaded(started(50 + 49 * np.tanh(X[:, 0] / 2), 20, bounds=bounds), tmp_path)
    assert learner.model._outline.bounds == bounds
    assert bounds[0] <= outputs(learner).min() < 5 and 95 < outputs(learner).max() <= bounds[1]


def test_a_label_outside_the_bounds_is_refused_and_none_is_taken():
    learner = started(abs(X[:, 0]), 5, bounds=(0, 10))
    for rows in ([5, 6], learner.audit(2)):
        with pytest.raises(ValueError, match=r"labels\[1\] is 10.5, .* outside the bounds 0 to 10"):
            learner.tell(rows, [10, 10.5])
    assert len(learner.history.indices) == 5


@pytest.mark.parametrize("bounds", [5, (1, 2, 3), (2, 1), (1, 1), (0, np.nan), ("0", "1"), (4, 9)])
def test_bad_bounds(bounds):
    with pytest.raises((ValueError, TypeError), match="bounds"):
        GaussianRegression(X[:9], threshold=1, bounds=bounds)


def asked(learner, y, rounds, size=10):
    for _ in range(rounds):
        rows = learner.ask(size).indices
        learner.tell(rows, y[rows])
    return learner


RAMP = np.maximum(0, 10 * (X[:, 0] - 0.7))
RATINGS = np.clip(np.round(4.3 + X[:, 0]), 1, 5)
COUNTS = np.floor(np.exp(X[:, 0]))


@pytest.mark.parametrize(
    ("y", "threshold", "options", "most"),
    [
        (RAMP, 0, {}, 0.02),
        (RAMP, 0, {"noise": 0}, 0.02),
        (RAMP, 0, {"bounds": (0, np.inf)}, 0.02),
        (RAMP * 1e-9 + 1, 1, {}, 0.02),
        (COUNTS, 0, {}, 0.06),
        (RATINGS, 4, {}, 0.06),
        (RATINGS, 5, {}, 0),
        (RATINGS, 5, {"bounds": (1, 5)}, 0),
        (np.zeros(600), 0, {}, 0),
    ],
)
def test_labels_piled_on_the_threshold_are_not_above_it(y, threshold, options, most, tmp_path):
    learner = started(y, threshold=threshold, **options)
    assert np.mean(learner.predict() != (y > threshold)) <= most
    learner.tell(np.arange(60, 64), y[60:64])
    expected = learner.predict_proba()
    np.testing.assert_allclose(reloaded(learner, tmp_path).predict_proba(), expected, atol=1e-4)
    assert np.isfinite(learner.ask(2).scores).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_nothing_passes_a_floor_that_many_labels_share_until_a_label_does(sign):
    learner = started(sign * RAMP)
    assert (sign * outputs(learner)).min() == 0
    assert np.abs(learner.predict() - sign * RAMP).mean() < 0.03
    assert not learner.model._set_aside().any()
    learner.tell(60 + X[60:, 0].argmin(), -sign)
    assert (sign * outputs(learner)).min() < 0


def test_repeats_of_one_row_are_no_floor():
    learner = fm.Learner(GaussianRegression(np.arange(10.0)[:, None]), repeats=True)
    learner.tell([3] * 6 + [5, 7, 9], [3] * 6 + [5, 7, 9])
    assert learner.predict()[0] < 2.5


def test_censored_values_have_the_mean_and_variance_of_their_samples():
    y = np.clip(X[:, 0] + np.random.default_rng(1).normal(0, 0.3, 600), -0.5, 0.5)
    learner = started(y, 30, pool=X[:60])
    values, _ = learner.model.sample(n_samples=20_000, seed=0)
    np.testing.assert_allclose(learner.predict(), values.mean(axis=1), atol=0.01)
    assert learner.mocu == pytest.approx(values.var(axis=1).mean(), rel=0.05)


def test_failed_runs_written_as_zero_are_outliers_and_no_trend(tmp_path):
    clean = 50 + 5 * np.sin(X[:, 0]) + np.random.default_rng(1).normal(0, 0.2, 600)
    failed = np.arange(600) % 13 == 0
    learner = reloaded(started(np.where(failed, 0, clean), 80), tmp_path)
    assert (learner.model._set_aside() == failed[:80]).all()
    assert np.abs(learner.predict() - clean).mean() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("exact_labels", [128, 2048])
def test_a_floor_and_outliers_among_very_many_labels(exact_labels, tune):
    tune(exact_labels=exact_labels)
    rng = np.random.default_rng(1)
    pool = rng.normal(size=(1200, 2))
    y = np.maximum(0, 10 * pool[:, 0] + rng.normal(0, 0.3, 1200))
    y[[3, 402, 1001]] += 200
    learner = started(y, 1000, pool=pool, threshold=0)
    learner.tell([1000, 1001], y[1000:1002])
    assert np.mean(learner.predict() != (pool[:, 0] > 0)) < 0.01
    assert np.flatnonzero(learner.model._set_aside()).tolist() == [3, 402, 1001]


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_allow_for_the_labels_that_are_set_aside(level):
    high = np.arange(600) % 9 == 0
    y = np.sin(X[:, 0]) + np.random.default_rng(1).normal(0, 0.05, 600) + 50 * high
    learner = started(y, 120)
    assert (learner.model._set_aside() == high[:120]).all()
    lower, upper = learner.predict_interval(level=level)
    assert np.mean((lower <= y) & (y <= upper)) > level - 0.02
    assert np.median(upper - lower) < (0.2 if level == 0.5 else 51)


CUBE = np.random.default_rng(2).random((600, 3))
BALL = np.argsort(np.linalg.norm(CUBE - 0.4, axis=1))[:18]


def with_one_find(background, sign=1):
    y = background + np.random.default_rng(3).normal(0, 0.5, 600)
    y[BALL] = 90 + np.random.default_rng(3).normal(0, 5, len(BALL))
    model = GaussianRegression(CUBE, threshold=sign * 50)
    learner = fm.Learner(model, fm.Find(sign > 0), seed=0)
    rows = np.r_[np.setdiff1d(np.arange(60), BALL), BALL[5]]
    learner.tell(rows, sign * y[rows])
    return learner, sign * y


@pytest.mark.parametrize(("slope", "sign", "fewest"), [(0, 1, 9), (0, -1, 9), (48, 1, 5)])
def test_a_lone_find_is_believed_and_followed_up(slope, sign, fewest):
    learner, y = with_one_find(slope * CUBE[:, 0], sign)
    assert learner.predict_proba()[BALL[5], int(sign > 0)] > 0.9
    assert not learner.model._set_aside().any()
    assert np.isin(BALL, asked(learner, y, 4).history.indices).sum() >= fewest  # by chance, 2


def test_a_search_checks_the_neighbours_of_a_find_that_is_set_aside():
    learner, _ = with_one_find(55 * CUBE[:, 0])
    assert np.flatnonzero(learner.model._set_aside()).tolist() == [len(learner.history.labels) - 1]
    distances = np.linalg.norm(CUBE - CUBE[BALL[5]], axis=1)
    far_from_the_slope = (learner.scores() > 0.99) & (CUBE[:, 0] < 0.8)
    assert 2 <= far_from_the_slope.sum() <= 4 and distances[far_from_the_slope].max() < 0.25
