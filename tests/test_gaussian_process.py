"""GaussianProcess as its users see it."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastmocu as fm
from fastmocu.models import GaussianProcess

pytestmark = pytest.mark.filterwarnings("error")


def clusters(n, n_classes, width=4, seed=0, noise=0.6):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % n_classes
    return rng.normal(size=(n_classes, width))[y] + noise * rng.normal(size=(n, width)), y


def started(X, y, criterion="wmocu", told=12, model=None, **options):
    model = model or GaussianProcess(X, max(2, y.max() + 1))
    learner = fm.Learner(model, criterion, seed=0, **options)
    learner.tell(np.arange(told), y[:told])
    return learner


@pytest.mark.parametrize("told", [0, 12])
@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.slow
def test_two_class_scores_match_those_of_many_samples(told, width):
    X, y = clusters(50, 2, width, noise=1.0)
    model = started(X, y, told=told).model
    probs, _ = model.sample(n_samples=40_000, seed=0)
    cases = [(name, None) for name in naive.SCORED if told or name != "margin"]
    cases += [(name, [[0, 1], [3, 0]]) for name in naive.WITH_LOSS]
    for name, loss in cases:
        learner, expected = fm.Learner(model, name, loss=loss), fm.score(probs, name, loss=loss)
        assert_allclose(learner.scores(), expected, atol=0.05 * abs(expected).max(), err_msg=name)
        assert learner.mocu == pytest.approx(fm.mocu(probs, loss=loss), rel=0.02)
    rates = model._fit.base_rates if told else 0.5
    assert_allclose(learner.predict_proba(), 0.98 * probs.mean(axis=1) + 0.02 * rates, atol=0.01)


@pytest.mark.parametrize("n_classes", [3, 6])
@pytest.mark.slow
def test_many_class_scores_rank_like_those_of_many_samples(n_classes):
    X, y = clusters(60, n_classes)
    model = started(X, y, told=15, model=GaussianProcess(X, n_classes, noise=0.01)).model
    probs, _ = model.sample(n_samples=5000, seed=0)
    uneven = (1 - np.eye(n_classes)) * np.linspace(1, 3, n_classes)[:, None]
    cases = [(name, None) for name in naive.SCORED] + [("wmocu", uneven), ("smocu", uneven)]
    for name, loss in cases:
        learner, expected = fm.Learner(model, name, loss=loss), fm.score(probs, name, loss=loss)
        scores = learner.scores()
        assert stats.spearmanr(scores, expected)[0] > 0.75, name
        assert name == "margin" or expected[scores.argmax()] > 0.75 * expected.max(), name
        assert learner.mocu == pytest.approx(fm.mocu(probs, loss=loss), rel=0.2)
    assert_allclose(learner.predict_proba(), probs.mean(axis=1), atol=0.03)


@pytest.mark.slow
def test_samples_of_a_large_pool_keep_each_rows_chances_and_its_neighbours():
    X, y = clusters(2100, 2, width=2)
    learner = started(X, y)
    probs, weights = learner.model.sample(n_samples=300, seed=0)
    assert np.abs(np.einsum("nsc,s->nc", probs, weights) - learner.predict_proba()).mean() < 0.02
    row = np.abs(learner.predict_proba()[:, 0] - 0.5).argmin()
    neighbour = np.square(X - X[row]).sum(axis=1).argsort()[1]
    assert np.corrcoef(probs[[row, neighbour], :, 0])[0, 1] > 0.9


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("name", [*naive.SCORED, "random"])
def test_picks_respect_costs_exclusions_and_batch_rules(name, n_classes):
    X, y = clusters(80, n_classes)
    costs, exclude = np.linspace(1, 2, 80), np.arange(20, 80, 3)
    learner = started(X, y, name, query_costs=costs)
    scores = learner.scores()
    merit = np.where(scores < 0, scores * costs, scores / costs)
    merit[[*range(12), *exclude]] = -np.inf
    for rule, size in [("greedy", 1), ("greedy", 5), ("top", 5), ("power", 5), ("greedy", 48)]:
        pick = learner.ask(size, batch_rule=rule, exclude=exclude)
        assert len(set(pick.indices)) == size and np.isfinite(merit[pick.indices]).all()
        if name != "random":
            assert_allclose(pick.scores, scores[pick.indices], rtol=1e-8)
            assert rule == "power" or pick.indices[0] == merit.argmax()


@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize("name", ["wmocu", "epig", "bald"])
def test_a_greedy_batch_visits_every_cluster(name, n_classes):
    X, cluster = clusters(600, 6, width=10, noise=0.05)
    learner = fm.Learner(GaussianProcess(X, n_classes), name, seed=0)
    assert len(set(cluster[learner.ask(6).indices])) == 6
    assert len(set(cluster[learner.ask(6, batch_rule="top").indices])) < 4


def test_a_long_batch_goes_past_the_conditioning():
    X, y = clusters(900, 3)
    assert len(set(started(X, y).ask(300).indices)) == 300


@pytest.mark.parametrize("n_classes", [2, 4])
def test_targets_and_their_weights(n_classes):
    X, y = clusters(70, n_classes)
    weights = np.r_[np.zeros(60), np.arange(1, 11)]
    whole = started(X, y, model=GaussianProcess(X, n_classes, target_weights=weights))
    model = GaussianProcess(X, n_classes, targets=X[60:], target_weights=weights[60:])
    part = started(X, y, model=model)
    assert_allclose(part.scores(), whole.scores(), rtol=1e-8)
    assert part.mocu == pytest.approx(whole.mocu)
    assert_allclose(part.predict_proba(), whole.predict_proba(X[60:]))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_large_pool_is_shortlisted_with_little_loss(n_classes, tune):
    X, y = clusters(2500, n_classes, noise=1.0)
    tune(gaussian_sweep_work=2e8, worth_pruning=0)
    learner = started(X, y, told=30)
    scores = learner.scores()
    for pick in (learner.ask(), learner.ask(4), learner.ask(3, batch_rule="top")):
        assert_allclose(pick.scores, scores[pick.indices], rtol=1e-8)
        assert pick.scores[0] >= 0.95 * scores[30:].max()
    raced = fm.Learner(learner.model, rtol=0.02, seed=0).ask()
    assert raced.scores[0] >= 0.98 * scores[30:].max()


@pytest.mark.parametrize("n_classes", [2, 5])
def test_scores_have_the_same_bits_on_one_thread_and_for_copies(n_classes, tune):
    X, y = clusters(300, n_classes)
    model, results = started(X[np.arange(600) % 300], y).model, []
    for nanoseconds in (0, np.inf):
        tune(parallel_nanoseconds=nanoseconds)
        results.append(fm.Learner(model).scores())
    assert_array_equal(*results)
    assert_array_equal(results[0][:300], results[0][300:])


def test_a_curved_boundary_takes_fewer_labels_than_random_ones():
    X = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    truth, errors = X[:, 1] > 0.5 * np.sin(4 * X[:, 0]), {}
    for name in ("wmocu", "random"):
        learner = fm.Learner(GaussianProcess(X, [False, True]), name, seed=0)
        for _ in range(10):
            rows = learner.ask(5).indices
            learner.tell(rows, truth[rows])
        errors[name] = np.mean(learner.predict() != truth)
    assert errors["wmocu"] < min(0.04, errors["random"] / 2)


def test_many_classes_are_found_with_few_labels():
    X, y = clusters(600, 30, width=64, noise=0.8)
    learner = fm.Learner(GaussianProcess(X, 30), seed=0)
    for _ in range(4):
        rows = learner.ask(10).indices
        learner.tell(rows, y[rows])
    assert len(set(learner.history.labels)) >= 29  # 40 random labels find about 22


def test_forgetting_leaves_no_trace():
    X, y = clusters(50, 3)
    right, wrong = started(X, y), started(X, y)
    wrong.tell([20, 21], (y[[20, 21]] + 1) % 3)
    wrong.forget([20, 21])
    assert_array_equal(wrong.scores(), right.scores())
    wrong.forget(np.arange(12))
    assert_allclose(wrong.predict_proba(), 1 / 3)


BASE, LABELS = clusters(60, 3)
NOISE = np.random.default_rng(1)
AWKWARD = {
    "duplicates": BASE[np.arange(60) % 4],
    "one row, repeated": np.ones((60, 3)),
    "constant columns": np.c_[BASE, np.zeros(60), np.full(60, 1e9)],
    "nearly constant": np.c_[BASE, np.where(np.arange(60) % 2, 0.1 + 0.2, 0.3), np.eye(60, 1)],
    "heavy tails": NOISE.standard_cauchy((60, 4)) ** 3,
    "a sentinel": np.where(np.eye(60, 4), 1e30, BASE),
    "tiny": BASE * 1e-9,
    "huge": BASE * 1e9,
    "extreme": BASE * [1e-300, 1e300, 1, 1],
    "one feature": BASE[:, :1],
    "wide": NOISE.normal(size=(60, 4096)),
    "integers": (BASE > 0).astype(np.uint8),
}


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.slow
def test_awkward_features_give_finite_scores_and_valid_picks(kind, n_classes):
    model = GaussianProcess(AWKWARD[kind], n_classes)
    for rows, labels in [([], []), ([0, 1], [1, 1]), (range(2, 30), LABELS[2:30] % n_classes)]:
        fm.Learner(model).tell(list(rows), labels)
        for name in naive.SCORED:
            learner = fm.Learner(model, name, seed=0)
            assert np.isfinite(learner.scores()).all() and 0 <= learner.mocu < 1
            assert len(set(learner.ask(3).indices) - set(learner.history.indices)) == 3
        assert_allclose(learner.predict_proba(AWKWARD[kind]).sum(axis=1), 1)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_change_nothing(unit, standardize):
    units = unit ** np.array([1, -1, 0, 1]) if standardize else unit
    plain, scaled = (
        started(X, LABELS, model=GaussianProcess(X, 3, standardize=standardize))
        for X in (BASE, (BASE + 5) * units)
    )
    assert_allclose(scaled.predict_proba(), plain.predict_proba(), atol=1e-6)


def test_one_wild_value_does_not_flatten_its_column():
    X = np.random.default_rng(2).normal(size=(300, 2))
    y, X[-1, 0] = (X[:, 0] > 0) * 1, -9e9
    assert np.mean(started(X, y, told=60).predict() != y) < 0.06


@pytest.mark.parametrize("n_classes", [2, 3])
def test_conflicting_labels_give_their_frequencies(n_classes):
    learner = fm.Learner(GaussianProcess(BASE, n_classes), repeats=True)
    for _ in range(4):
        learner.tell([7] * 50, [0] * 35 + [1] * 15)
    assert_allclose(learner.predict_proba()[7, :2], [0.7, 0.3], atol=0.04)
    assert np.isfinite(learner.scores()).all()


def test_two_hundred_classes():
    X, y = clusters(400, 200, width=32, noise=0.2)
    learner = started(X, y, told=150)
    seen = np.isin(y, y[:150])
    assert np.mean(learner.predict()[seen] == y[seen]) > 0.95
    assert not seen[learner.ask(5).indices].any()


@pytest.mark.parametrize("standardize", [True, False])
def test_a_fixed_length_is_kept(standardize):
    X = np.random.default_rng(3).uniform(0, 10, (200, 2))
    y = (np.sin(X[:, 0]) > 0) * 1
    lengths = np.array([1.5, 1e3]) / (X.std(axis=0) if standardize else 1)
    right, wrong = (
        started(X, y, told=40, model=GaussianProcess(X, 2, length_scale=s, standardize=standardize))
        for s in (lengths, lengths[::-1])
    )
    assert np.mean(right.predict() != y) < 0.08 < 0.25 < np.mean(wrong.predict() != y)
    assert_allclose(
        np.ptp(right.model._fit.posterior.process.labelled.points.place[:, 0]),
        np.ptp(X[:40, 0]) * 3**0.5 / 1.5,
    )


@pytest.mark.parametrize(
    "changes, error, message",
    [
        ({"X": np.where(np.eye(60, 4, -7), np.nan, BASE)}, ValueError, r"X\[7, 0\] is NaN"),
        ({"X": BASE[:, 0]}, ValueError, r"X\[:, None\]"),
        ({"X": BASE[:0]}, ValueError, "X is empty"),
        ({"X": np.broadcast_to(0.0, (10**12, 9))}, MemoryError, "rows of 9 features"),
        ({"classes": 1}, ValueError, "classes must be at least 2"),
        ({"targets": BASE[:, :2]}, ValueError, "targets has 2 features, but the pool has 4"),
        ({"targets": BASE * np.inf}, ValueError, r"targets\[0, 0\] is -?inf"),
        ({"target_weights": [1, 2]}, ValueError, "one entry per target"),
        ({"length_scale": [1, 2]}, ValueError, "one length or one per feature"),
        ({"length_scale": 0}, ValueError, "a length must be positive"),
        ({"length_scale": 1e-9}, ValueError, r"X\[0, 0\] is over 100,000 lengths"),
        ({"standardize": "no"}, TypeError, "standardize must be True or False"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        GaussianProcess(**{"X": BASE, "classes": 3, **changes})


@pytest.mark.slow
def test_many_labels_show_progress(capsys):
    X, y = clusters(1000, 3)
    learner = started(X, y, told=900, progress=True)
    assert "learning the kernel" in capsys.readouterr().err
    assert np.mean(learner.predict() != y) < 0.1


@pytest.mark.slow
def test_very_many_targets_are_stood_in_for_by_a_sample():
    X, y = clusters(80_000, 2, width=2, noise=1.5)
    whole = started(X, y, told=20)
    halves = [
        started(X, y, told=20, model=GaussianProcess(X, 2, targets=X[part])).mocu
        for part in (slice(40_000), slice(40_000, None))
    ]
    assert whole.mocu == pytest.approx(np.mean(halves), rel=0.01)
    assert whole.predict().shape == (80_000,)


@pytest.mark.parametrize("name", ["wmocu", "bald"])
def test_a_batch_larger_than_the_number_of_distinct_rows(name):
    X = np.random.default_rng(0).integers(0, 2, (1000, 4))
    picks = fm.Learner(GaussianProcess(X, 3), name, seed=0).ask(20).indices
    assert len(set(picks)) == 20 and len(np.unique(X[picks], axis=0)) == 16


def test_an_outlier_does_not_set_the_length_of_unscaled_features():
    X, y = clusters(120, 3, noise=0.3)
    X[-1, 0] = 3e4
    learner = started(X, y, told=25, model=GaussianProcess(X, 3, standardize=False))
    assert np.mean(learner.predict() != y) < 0.1


def test_a_batch_from_many_candidates_for_few_targets(tune):
    X, y = clusters(3000, 4)
    tune(gaussian_sweep_work=5e7)
    learner = started(X, y, model=GaussianProcess(X, 4, targets=X[:600]))
    pick, scores = learner.ask(3), learner.scores()
    assert_allclose(pick.scores, scores[pick.indices], rtol=1e-8)
    assert pick.scores[0] >= 0.95 * scores[12:].max()
