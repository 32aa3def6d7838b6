"""GaussianRegression: its closed forms, its intervals, and the values that people measure."""

import copy

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastmocu as fm
from fastmocu.models import GaussianRegression

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (600, 3))
CLEAN = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2
Y = CLEAN + rng.normal(0, 0.1, len(X))


def started(y=Y, told=60, criterion="wmocu", pool=X, **options):
    learner = fm.Learner(GaussianRegression(pool, **options), criterion, seed=0)
    learner.tell(np.arange(told), y[:told])
    return learner


def error(learner, truth=CLEAN):
    return np.sqrt(np.mean((learner.predict()[100:] - truth[100:]) ** 2)) / truth.std()


def binned(values, sd, n_bins):
    """[N, S, bins]: where a measurement of each sampled value falls, among its row's quantiles."""
    noisy = values + rng.normal(0, sd, values.shape)
    edges = np.quantile(noisy, np.arange(1, n_bins) / n_bins, axis=1).T[:, None]
    return np.diff(stats.norm.cdf(edges, values[..., None], sd), prepend=0, append=1)


@pytest.fixture(scope="module")
def sampled():
    model = started(told=6, pool=X[:24, :2], noise=0.3, threshold=0.7).model
    values, _ = model.sample(n_samples=20_000, seed=0)
    return model, values, binned(values, 0.3, 40)


@pytest.mark.parametrize("name", naive.LOOK_AHEAD)
@pytest.mark.slow
def test_a_thresholds_scores_match_those_of_binned_samples(sampled, name):
    model, values, probs = sampled
    for loss in [None, [[0, 1], [3, 0]]][: 1 + (name in naive.WITH_LOSS)]:
        learner = fm.Learner(model, name, loss=loss)
        expected = fm.score(probs, name, targets=values > 0.7, loss=loss)
        assert_allclose(learner.scores(), expected, atol=0.04 * expected.max())
        assert learner.mocu == pytest.approx(fm.mocu(values > 0.7, loss=loss), rel=0.02)
    assert_allclose(learner.predict_proba()[:, 1], (values > 0.7).mean(axis=1), atol=0.015)


def test_a_plain_numbers_scores_are_the_fall_in_variance_and_the_information():
    learner = started(told=6, pool=X[:24, :2], noise=0.3)
    values, _ = learner.model.sample(n_samples=200_000, seed=0)
    covariance = np.cov(values)
    variance = covariance.diagonal()
    gains = covariance**2 / (variance + 0.09)[:, None]
    assert learner.mocu == pytest.approx(variance.mean(), rel=0.01)
    expected = dict.fromkeys([*naive.WITH_LOSS, "brier"], gains.mean(axis=1)) | {
        "epig": -np.log1p(-gains / (variance + 0.09)).mean(axis=1) / 2,
        "bald": np.log1p(variance / 0.09) / 2,
        "entropy": stats.norm(0, np.sqrt(variance + 0.09)).entropy(),
    }
    for name, scores in expected.items():
        found = fm.Learner(learner.model, name).scores()
        assert_allclose(found, scores, atol=0.02 * abs(scores).max(), err_msg=name)


def test_skewed_values_have_the_scores_of_their_samples():
    learner = started(np.exp(1.5 * Y), told=40, pool=X[:60, :2])
    values, _ = learner.model.sample(n_samples=100_000, seed=0)
    assert learner.model._likelihood.scale.bend
    assert_allclose(learner.predict(), values.mean(axis=1), rtol=0.02)
    assert learner.mocu == pytest.approx(values.var(axis=1).mean(), rel=0.1)


def test_a_greedy_batch_is_what_asking_one_at_a_time_gives():
    learner = started(told=6, pool=X[:40, :2], noise=0.3)
    process, features = learner.model._fit.process, learner.model._fit.pool.features
    prior, noise = process.prior.among(features), process.likelihood.noise
    known = list(range(6))
    for _ in range(6):
        told = prior[np.ix_(known, known)] + noise * np.eye(len(known))
        left = prior - prior[:, known] @ np.linalg.solve(told, prior[known])
        gains = (left**2).mean(axis=1) / (left.diagonal() + noise)
        gains[known] = 0
        known.append(gains.argmax())
    assert learner.ask(6).indices.tolist() == known[6:]


@pytest.mark.parametrize("criterion", ["margin", fm.Find(1)])
def test_criteria_about_classes_need_a_threshold(criterion):
    with pytest.raises(ValueError, match="threshold"):
        fm.Learner(GaussianRegression(X), criterion)


def test_intervals_cover_and_asking_beats_random_rows():
    learner = fm.Learner(GaussianRegression(X), seed=0)
    for _ in range(6):
        rows = learner.ask(10).indices
        learner.tell(rows, Y[rows])
    low, high = learner.predict_interval()
    assert 0.85 < np.delete((low < Y) & (high > Y), learner.history.indices).mean() < 0.97
    assert error(learner) < error(started()) < 0.3


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (-1, 0)])
def test_units_change_no_pick(scale, shift):
    usual, other = started(told=30), started(Y * scale + shift, told=30)
    assert_allclose((other.predict() - shift) / scale, usual.predict(), atol=0.02)
    assert_array_equal(other.ask(2).indices, usual.ask(2).indices)
    assert other.mocu == pytest.approx(usual.mocu * scale**2, rel=0.05)


def test_outliers_are_set_aside_and_suspected():
    y = Y.copy()
    y[[7, 31]] = 500, -40
    learner = started(y)
    assert error(learner) < 1.3 * error(started())
    assert set(learner.suspects()[:2]) == {7, 31}


def test_constant_values_are_predicted_and_the_search_goes_on():
    learner = started(np.full(600, 4.5), told=10)
    assert_allclose(learner.predict(), 4.5)
    assert learner.ask(3).scores.min() > 0
    learner.tell(10, 6.0)
    assert learner.predict().max() > 4.6


def test_repeats_narrow_the_value_but_not_a_new_measurement():
    learner = fm.Learner(GaussianRegression(X[:20], noise=1.0), repeats=True)
    values = rng.normal(3, 1, 100)
    learner.tell([0] * 100, values)
    low, high = learner.predict_interval(X[:1])
    assert learner.predict()[0] == pytest.approx(values.mean(), abs=0.05)
    assert high[0] - low[0] == pytest.approx(2 * 1.645, rel=0.02)


def test_exact_values_are_never_contradicted():
    learner = started(CLEAN, noise=0)
    assert_array_equal(learner.predict()[:60], CLEAN[:60])
    limit = started(CLEAN, noise=0, threshold=CLEAN[3])
    assert_array_equal(limit.predict()[:60], CLEAN[:60] > CLEAN[3])


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, "3", 1j])
def test_a_value_that_is_not_finite_is_refused_and_nothing_is_lost(bad):
    learner = started(told=5)
    with pytest.raises(ValueError, match=r"labels\[1\]"):
        learner.tell([5, 6], [1.0, bad])
    assert_array_equal(learner.history.labels, Y[:5])


@pytest.mark.parametrize("options", [{}, {"threshold": 1.0}, {"noise": 0}, {"targets": X[:50]}])
def test_every_method_and_a_saved_file(options, tmp_path):
    learner = started(pool=X[:200], told=30, **options)
    learner.skip(40)
    learner.forget(3)
    point = learner.propose([(-2, 2)] * 3)
    learner.tell(learner.add(point), [0.25])
    learner.save(tmp_path / "f.zip")
    for other in (copy.deepcopy(learner), fm.Learner.load(tmp_path / "f.zip")):
        assert_array_equal(other.history.labels, learner.history.labels)
        assert_allclose(other.predict_interval(X), learner.predict_interval(X), atol=1e-5)
        assert_array_equal(other.ask(3).indices, copy.deepcopy(learner).ask(3).indices)


def test_frames_sparse_rows_and_a_pool_on_disk(tune, tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 2] > 0, "up", "down")})
    y = Y + 2 * (X[:, 2] > 0)
    assert error(started(y, 100, pool=frame), y) < 0.3
    words = sparse.random(600, 200, 0.05, "csr", random_state=0)
    y = words[:, :10].sum(axis=1).A1
    assert error(started(y, 100, pool=words), y) < 0.9
    np.save(tmp_path / "X.npy", X)
    tune(working_rows=256)
    learner = started(pool=np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert error(learner) < 0.3 and len(learner.ask(5).indices) == 5


def test_condensed_labels_predict_as_well_and_are_saved(tune, tmp_path):
    exact = error(started(told=400))
    tune(exact_labels=128)
    learner = started(told=400)
    learner.tell(400, Y[400])
    assert error(learner) < 1.5 * exact
    learner.save(tmp_path / "f.zip")
    assert_allclose(fm.Learner.load(tmp_path / "f.zip").predict(), learner.predict(), atol=1e-3)


@pytest.mark.parametrize("threshold", [None, 1.0])
@pytest.mark.parametrize("width", [1, 2])
def test_plots(width, threshold):
    pytest.importorskip("matplotlib")
    figure = started(told=15, pool=X[:100, :width], threshold=threshold).plot()
    figure.draw_without_rendering()
    assert 15 in [len(line.get_xdata()) for line in figure.axes[0].lines]


def test_a_classifier_has_no_interval_and_numbers_have_no_classes():
    with pytest.raises(TypeError, match="GaussianRegression"):
        fm.Learner(fm.models.GaussianProcess(X[:9], 2)).predict_interval()
    with pytest.raises(TypeError, match="predict_interval"):
        started(told=3).predict_proba()
