"""A Gaussian process's `threshold`, `propose` and `plot`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, ndtr

import fastmocu as fm
from fastmocu.models import DirichletBins, GaussianProcess, Logistic, Parametric

RNG = np.random.default_rng(0)
X = RNG.uniform([-1, 100], [1, 300], (80, 2))
ANSWERS = (RNG.random(80) < ndtr(0.7 + 2 * X[:, 0])).astype(int)
BOX = np.array([(-1, 1), (100, 300)])


def tilted(x, shift, tilt):
    return expit(3 * (x[:, :1] - shift) + tilt * (x[:, 1:] - 200) / 100)


MODELS = {
    "gaussian": lambda: GaussianProcess(X, 2, targets=X),
    "threshold": lambda: GaussianProcess(X, targets=X, threshold=0.75),
    "logistic": lambda: Logistic(X, n_samples=100, targets=X, seed=0),
    "parametric": lambda: Parametric(
        tilted, X, dict.fromkeys(["shift", "tilt"], np.linspace(-1, 1, 15)), targets=X
    ),
}


def started(kind, criterion="wmocu", n=25, **options):
    learner = fm.Learner(MODELS[kind](), criterion, seed=0, **options)
    learner.tell(np.arange(n), ANSWERS[:n])
    return learner


@pytest.fixture(scope="module")
def draws():
    probs, _ = started("threshold").model.sample(n_samples=60_000, seed=0)
    return probs[..., 1].copy()


@pytest.mark.parametrize("criterion", ["wmocu", "wmocu2", "smocu", "elr", "epig", "brier"])
def test_a_threshold_is_scored_as_many_samples_would(criterion, draws):
    expected = fm.score(draws, criterion, targets=draws > 0.75)
    assert_allclose(started("threshold", criterion).scores(), expected, atol=0.05 * expected.max())


@pytest.mark.parametrize("loss", [None, [[0, 1], [3, 0]]])
def test_predictions_and_mocu_refer_to_the_threshold(loss, draws, tmp_path):
    learner = started("threshold", loss=loss)
    learner.save(tmp_path / "learner.zip")
    for learner in (learner, fm.Learner.load(tmp_path / "learner.zip")):  # noqa: B020
        assert_allclose(learner.predict_proba()[:, 1], (draws > 0.75).mean(axis=1), atol=0.01)
        assert_array_equal(learner.predict(X), learner.predict())
        assert learner.mocu == pytest.approx(fm.mocu(draws > 0.75, loss=loss), rel=0.02)
        expected = fm.score(draws, targets=draws > 0.75, loss=loss)
        assert_allclose(learner.scores(), expected, atol=0.05 * expected.max())


def test_baselines_still_look_at_the_label(draws):
    assert_allclose(started("threshold", "entropy").scores(), fm.score(draws, "entropy"), atol=0.01)


def test_a_length_is_learned_for_each_input():
    rng = np.random.default_rng(1)
    rows = rng.uniform(-1, 1, (300, 3))
    learner = fm.Learner(GaussianProcess(rows, threshold=0.6))
    learner.tell(np.arange(300), rng.random(300) < ndtr(2 * np.cos(5 * rows[:, 1])))
    swings = [
        np.ptp(
            learner.model.sample(np.outer(np.linspace(-1, 1, 9), axis) + 0.3, seed=0)[0][
                ..., 1
            ].mean(1)
        )
        for axis in np.eye(3)
    ]
    assert swings[1] > 0.8 > 0.4 > max(swings[0], swings[2])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"threshold": 75}, "between 0 and 1"),
        ({"threshold": 0.5, "classes": 3}, "needs two classes"),
    ],
)
def test_bad_thresholds(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianProcess(X, **options)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("criterion", ["wmocu", "bald"])
def test_a_proposal_is_as_good_as_the_best_of_a_fine_grid(kind, criterion):
    learner = started(kind, criterion)
    before, point = learner.scores(), learner.propose(BOX)
    assert_array_equal(learner.scores(), before)
    assert_array_equal(point, started(kind, criterion).propose(BOX))
    fine = np.stack(np.meshgrid(*(np.linspace(*ends, 50) for ends in BOX)), axis=-1).reshape(-1, 2)
    (own,), rivals = learner.add(point), learner.add(fine)
    scores = learner.scores()
    assert scores[own] >= 0.99 * scores[rivals].max()


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    "criterion, n", [("wmocu", 0), ("wmocu", 25), ("random", 5), ("margin", 5)]
)
def test_a_batch_stays_in_its_box(kind, criterion, n):
    learner, box = started(kind, criterion, n), np.array([(0.1, 0.3), (1000 / 7, 1000 / 7)])
    points = learner.propose(box, 5)
    assert len(np.unique(points, axis=0)) == 5
    assert ((box[:, 0] <= points) & (points <= box[:, 1])).all()
    assert_array_equal(learner.propose([(0, 0), (150, 150)], 2), [[0, 150]] * 2)
    learner.tell(learner.add(points + 0.01), [0, 1, 1, 0, 1])
    assert len(learner.history.indices) == n + 5


def test_a_batch_is_spread_out():
    points = started("threshold").propose(BOX, 4) / np.ptp(BOX, axis=1)
    assert np.ptp(points, axis=0).max() > 0.3


@pytest.mark.parametrize(
    "bounds, message",
    [
        ([(0, 1)], r"shape \(2, 2\)"),
        ([(1, 0), (0, 1)], "low end is above"),
        ([(0, np.inf)] * 2, "finite"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        started("gaussian").propose(bounds)


def test_only_points_can_be_proposed_or_plotted():
    with pytest.raises(TypeError, match="DirichletBins are not points"):
        fm.Learner(DirichletBins([0, 1], np.ones((2, 2)))).propose([(0, 1)])
    with pytest.raises(ValueError, match="one or two inputs, but the model has 4"):
        fm.Learner(GaussianProcess(np.c_[X, X], 2)).plot()


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.mark.parametrize("kind", MODELS)
def test_a_map_shows_the_prediction_and_every_trial(kind, pyplot):
    learner = started(kind)
    left, right = learner.plot(BOX).axes[:2]
    corners = learner.predict_proba([[-1, 100], [1, 100], [-1, 300], [1, 300]])
    for axis, expected in ((left, corners[:, 1]), (right, corners.min(axis=1))):
        shown = axis.collections[0].get_array().reshape(120, 120)[::119, ::119]
        assert_allclose(shown.ravel(), expected, atol=1e-12)
        for answer, line in enumerate(axis.lines):
            assert_allclose(line.get_xydata(), X[:25][ANSWERS[:25] == answer])


@pytest.mark.parametrize("inputs", [1, 2])
def test_several_classes_with_awkward_names_are_drawn(inputs, pyplot):
    names = np.array(["$a_{", "_b$", "$c$"])
    learner = fm.Learner(GaussianProcess(X[:, :inputs]))
    learner.tell(np.arange(30), names[np.digitize(X[:30, 0], [-0.3, 0.3])])
    figure = learner.plot()
    figure.canvas.draw()
    assert len(figure.legends[0].get_texts()) == 3
    assert figure.axes[0].get_xlim() == pytest.approx((X[:, 0].min(), X[:, 0].max()))


@pytest.mark.parametrize("width", [1, 0.02])
def test_proposals_keep_to_the_allowed_region(width):
    def allowed(points):
        return abs(points.sum(axis=1) - 0.5) <= width / 2

    corners = np.random.default_rng(0).dirichlet(np.ones(3), 60)[:, :2]
    learner = fm.Learner(fm.models.GaussianProcess(corners, 2), seed=0)
    points = learner.propose([(0, 1)] * 2, 5, allowed=allowed)
    assert allowed(points).all() and len(np.unique(points, axis=0)) == 5


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        (lambda points: points[:, 0] > 2, "allowed"),
        (lambda points: points.sum(axis=1) == 1 / 3, "allowed"),
        (lambda points: True, "shape"),
        (lambda points: points[:, 0], "boolean"),
        ([True], "function"),
    ],
)
def test_an_empty_or_faulty_region_is_named(allowed, message):
    learner = fm.Learner(fm.models.GaussianProcess(np.eye(2), 2), seed=0)
    with pytest.raises((ValueError, TypeError), match=message):
        learner.propose([(0, 1)] * 2, allowed=allowed)


def test_a_mixture_of_many_parts_is_searched_from_its_pool():
    mixtures = np.random.default_rng(0).dirichlet(np.ones(11), 100)[:, :10]
    learner = fm.Learner(fm.models.GaussianRegression(mixtures), seed=0)
    points = learner.propose([(0, 1)] * 10, 3, allowed=lambda p: p.sum(axis=1) <= 1)
    assert (points.sum(axis=1) <= 1).all() and len(np.unique(points, axis=0)) == 3


@pytest.mark.slow
def test_proposals_learn_to_avoid_a_region_where_runs_fail():
    pool = np.random.default_rng(0).random((300, 3))
    learner = fm.Learner(fm.models.GaussianRegression(pool, noise=0), seed=0)
    for _ in range(40):
        (point,) = points = learner.propose([(0, 1)] * 3)
        if point[0] + point[1] > 1.225:
            learner.skip(learner.add(points))
        else:
            learner.tell(learner.add(points), np.sin(4 * point[0]) + point[1] ** 2 + point[2])
    assert len(learner.skipped) < 12  # the region is 30% of the box
