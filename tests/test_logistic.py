import warnings
from pathlib import Path

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit, log_expit, log_softmax, softmax

import fastmocu as fm
from fastmocu.models import Logistic
from fastmocu.models._inference import logit

LETTERS = Path(__file__).parents[2] / "shared" / "data" / "letter-recognition.data"

RNG = np.random.default_rng(0)
LINE = RNG.normal(size=(2000, 1))
NOISY = (RNG.random(2000) < expit(3 * LINE[:, 0] - 1)).astype(int)
CLEAN = (LINE[:, 0] > 0.3).astype(int)
PLANE = RNG.normal(size=(60, 2))
THREE = (2 * PLANE @ RNG.normal(size=(2, 3)) + RNG.gumbel(size=(60, 3))).argmax(axis=1)


def learner(X, classes=2, criterion="random", repeats=False, **options):
    model = Logistic(X, classes, **{"n_samples": 100, "seed": 0, **options})
    return fm.Learner(model, criterion, repeats=repeats, seed=0)


def assert_matches_quadrature(subject, x, y, mean=(0, 0), scale=1):
    """The slope and intercept have the moments that a grid over their posterior gives."""
    centre, width = np.array(mean, float), np.full(2, float(scale))
    for _ in range(4):  # zoom in
        axes = centre[:, None] + width[:, None] * np.linspace(-7, 7, 71)
        grid = np.stack([axis.ravel() for axis in np.meshgrid(*axes)])
        fit = log_expit((2 * y - 1)[:, None] * (x * grid[0] + grid[1])).sum(axis=0)
        mass = softmax(fit - 0.5 * (((grid.T - mean) / scale) ** 2).sum(axis=1))
        centre = grid @ mass
        spread = np.sqrt((grid.T - centre).T ** 2 @ mass)
        width = np.maximum(spread, width / 6)
    model = subject.model
    coefs, error = model._fit.coefs[0], 4.5 / np.sqrt(model.ess)
    assert model.ess >= len(model.weights) / 2
    assert (np.abs(coefs @ model.weights - centre) < error * spread).all()
    assert_allclose(np.sqrt((coefs.T - centre).T ** 2 @ model.weights), spread, rtol=error)


@pytest.mark.parametrize("at_once", [1, 10, 60])
@pytest.mark.parametrize(
    ("labels", "mean", "scale"), [(NOISY, (0, 0), 1), (CLEAN, (0, 0), 30), (NOISY, (-4, 3), 0.5)]
)
def test_the_posterior_matches_quadrature(at_once, labels, mean, scale):
    subject = learner(
        LINE[:60], n_samples=2000, standardize=False, prior_mean=mean, prior_scale=scale
    )
    for rows in np.arange(60).reshape(-1, at_once):
        subject.tell(rows, labels[rows])
    assert_matches_quadrature(subject, LINE[:60], labels[:60], mean, scale)


def test_many_labels_at_once_and_forgetting_most_of_them():
    subject = learner(LINE[:600], n_samples=1000, standardize=False)
    subject.tell(np.arange(600), NOISY[:600])
    assert_matches_quadrature(subject, LINE[:600], NOISY[:600])
    subject.forget(np.arange(8, 600))
    assert_matches_quadrature(subject, LINE[:8], NOISY[:8])
    subject.forget(np.arange(8))
    fresh = learner(LINE[:600], n_samples=1000, standardize=False)
    assert_array_equal(subject.predict_proba(), fresh.predict_proba())


def test_a_wrong_label_is_forgotten():
    subject = learner(LINE[:40], n_samples=2000, standardize=False, prior_scale=10)
    wrong, labels = LINE[:40].argmax(), CLEAN[:40].copy()
    labels[wrong] = 0
    subject.tell(np.arange(40), labels)
    subject.forget(wrong)
    kept = np.delete(np.arange(40), wrong)
    assert_matches_quadrature(subject, LINE[kept], CLEAN[kept], scale=10)


def test_repeated_labels_all_count():
    subject = learner(LINE[:3], repeats=True, n_samples=2000, standardize=False)
    rows = np.arange(150) % 3
    for part in np.split(np.arange(150), 15):
        subject.tell(rows[part], NOISY[part])
    assert_matches_quadrature(subject, LINE[rows], NOISY[:150])


def test_softmax_predictions_match_importance_sampling():
    mean = np.array([[0.5, 0, 0.5], [0, 0, 0], [-0.5, 0.5, 1]])
    coefs = mean + np.random.default_rng(1).normal(size=(100_000, 3, 3))
    logs = log_softmax(coefs @ np.c_[PLANE[:14], np.ones(14)].T, axis=1)
    weights = softmax(logs[:, THREE[:6], np.arange(6)].sum(axis=1))
    assert 1 / (weights @ weights) > 1000
    subject = learner(PLANE[:14], 3, n_samples=4000, standardize=False, prior_mean=mean)
    subject.tell(np.arange(6), THREE[:6])
    assert subject.model._fit.population.moves
    assert_allclose(subject.predict_proba(), np.tensordot(weights, np.exp(logs), 1).T, atol=0.025)


@pytest.mark.parametrize(("n", "width", "n_classes"), [(12, 80, 2), (50, 10, 5)])
def test_many_coefficients_satisfy_steins_identity(n, width, n_classes):
    """Under the posterior, E[(theta - mean) . grad log p] is minus the dimension."""
    rng = np.random.default_rng(3)
    subject = learner(rng.normal(size=(n, width)), n_classes, n_samples=400, standardize=False)
    subject.tell(np.arange(n), rng.integers(n_classes, size=n))
    model = subject.model
    coefs = model._fit.coefs
    pull = logit.gradient(coefs, model._observations(model._fit.population.absorbed)) - coefs
    terms = ((coefs - coefs.mean(axis=-1, keepdims=True)) * pull).sum(axis=(0, 1))
    dimension = (n_classes - 1) * (width + 1)
    assert abs(terms.mean() + dimension) < 4 * terms.std() / np.sqrt(400)


@pytest.mark.parametrize("n_logits", [1, 3])
def test_likelihood_and_gradient_match_the_plain_formulas(n_logits):
    rng = np.random.default_rng(0)
    labels = logit.Observations(PLANE, THREE % 2 if n_logits == 1 else THREE, rng.random(60))

    def plain(flat):
        logits = PLANE @ flat.reshape(n_logits, 2).T
        logs = log_softmax(np.c_[np.zeros(60), logits] if n_logits == 1 else logits, axis=1)
        return labels.power @ logs[np.arange(60), labels.classes]

    coefs = rng.normal(size=(n_logits, 2, 3)) * [1, 5, 1e4]
    flats = coefs.reshape(-1, 3).T
    coefs = np.tile(coefs, 2000)  # so many samples that the labels come in several blocks
    assert_allclose(logit.log_likelihood(coefs, labels)[:3], [plain(flat) for flat in flats])
    slopes = logit.gradient(coefs, labels)[..., :3].reshape(-1, 3).T
    assert_allclose(slopes[:2], [optimize.approx_fprime(f, plain) for f in flats[:2]], atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_fixed_samples_are_plain_particles(n_classes):
    subject = learner(PLANE, n_classes, "wmocu", resample=False)
    probs = np.array(subject.model._fit.posterior.candidates.source)
    particles = fm.Learner(probs)
    with pytest.warns(UserWarning, match="effective sample size.*resample=True"):
        subject.tell(np.arange(60), THREE % n_classes)
    with pytest.warns(UserWarning, match="effective sample size"):
        particles.tell(np.arange(60), THREE % n_classes)
    for each in (subject, particles):
        each.forget(np.arange(5, 60))
    assert_allclose(subject.model.weights, particles.model.weights, rtol=1e-9)
    assert_allclose(subject.scores(), particles.scores(), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_follow_the_samples_through_moves(n_classes):
    subject = learner(PLANE[:25], n_classes, "wmocu", n_samples=40)
    for _ in range(12):
        pick = subject.ask()
        subject.tell(pick.indices, THREE[pick.indices] % n_classes)
        model = subject.model
        expected = naive.score(
            model._fit.posterior.candidates.source, "wmocu", weights=model.weights
        )
        assert_allclose(subject.scores(), expected, atol=1e-12)
    assert model._fit.population.moves > 1
    assert_allclose(subject.predict_proba(PLANE[:25]), subject.predict_proba(), atol=1e-14)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_large_pool_is_computed_as_it_is_read(n_classes, tune):
    held = learner(PLANE, n_classes, "wmocu")
    held.tell(np.arange(10), THREE[:10] % n_classes)
    tune(held_probabilities=100)
    lazy = learner(PLANE, n_classes, "wmocu")
    lazy.tell(np.arange(10), THREE[:10] % n_classes)
    assert isinstance(lazy.model._fit.posterior.candidates.source, fm.LazyProbs)
    assert_allclose(lazy.scores(), held.scores(), atol=1e-14)
    assert_allclose(lazy.predict_proba(), held.predict_proba(), atol=1e-14)


@pytest.mark.parametrize("unit", [1e-200, 1e3, 1e200])
def test_standardising_removes_units_and_constant_columns(unit):
    plain = learner(np.c_[PLANE, np.zeros((60, 2))])
    almost = np.where(np.arange(60) % 2, 0.1 + 0.2, 0.3)
    X = np.c_[unit * (PLANE + 5), np.full(60, 0.1), almost]
    X.setflags(write=False)
    scaled = learner(X)
    assert_allclose(scaled.predict_proba(X[:7]), plain.predict_proba()[:7], atol=1e-12)


@pytest.mark.parametrize(
    "classes",
    [["b", "a", "c"], np.array([5, -1, 2]), (0.5, "other", 2), np.array(list("xyz"), "O")],
)
def test_class_labels_are_told_and_predicted(classes):
    numbered, named = learner(PLANE, 3), learner(PLANE, classes)
    numbered.tell(np.arange(20), THREE[:20])
    named.tell(np.arange(20), [classes[y] for y in THREE[:20]])
    assert named.predict().tolist() == [classes[y] for y in numbered.predict()]
    assert named.history.labels.tolist() == [classes[y] for y in THREE[:20]]


@pytest.mark.parametrize("n_samples", [2, 5])
def test_a_handful_of_samples_still_learns(n_samples):
    subject = learner(LINE[:100], n_samples=n_samples)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for i in range(100):
            subject.tell(i, CLEAN[i])
    assert (subject.predict() == CLEAN[:100]).mean() > 0.85


def test_samples_that_do_not_mix_are_reported(tune):
    tune(trajectory=1e-3)
    with pytest.warns(UserWarning, match="did not mix"):
        learner(LINE[:20]).tell(np.arange(20), CLEAN[:20])


@pytest.mark.skipif(not LETTERS.exists(), reason="needs the UCI Letter Recognition file")
@pytest.mark.slow
def test_forty_labels_separate_e_from_f():
    rows = [line.split(",") for line in LETTERS.read_text().split() if line[0] in "EF"]
    X, y = np.array(rows)[:, 1:].astype(float), np.array(rows)[:, 0]
    errors = []
    for seed in range(20):
        pool, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [300])
        subject = fm.Learner(Logistic(X[pool], ["E", "F"], seed=seed), seed=seed)
        for _ in range(40):
            pick = subject.ask()
            subject.tell(pick.indices, y[pool][pick.indices])
        errors.append(np.mean(subject.predict(X[rest]) != y[rest]))
    assert np.mean(errors) <= 0.045


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"X": [[0, 1], [np.nan, 1]]}, ValueError, r"X\[1, 0\] is NaN"),
        ({"X": np.ma.masked_equal([[0, 1]], 1)}, ValueError, r"X\[0, 1\] is masked"),
        ({"X": [0, 1]}, ValueError, r"X\[:, None\]"),
        ({"X": np.empty((0, 3))}, ValueError, "X is empty"),
        ({"X": [["a"]]}, TypeError, "X must be an array of real numbers"),
        ({"X": sparse.eye(3)}, TypeError, "toarray"),
        ({"X": [[1e15]], "standardize": False}, ValueError, "standardize=True"),
        ({"classes": 1}, ValueError, "classes must be at least 2"),
        ({"classes": 2.0}, TypeError, "classes must be an integer"),
        ({"classes": 10**9}, ValueError, "classes must number from 2 to"),
        ({"classes": "ab"}, TypeError, "ordered sequence"),
        ({"classes": {0, 1}}, TypeError, "ordered sequence"),
        ({"classes": [0, 1, 0]}, ValueError, r"classes\[2\] repeats 0"),
        ({"classes": [0, np.nan]}, ValueError, r"classes\[1\] is nan"),
        ({"classes": [0, None]}, TypeError, r"classes\[1\] is None"),
        ({"n_samples": 1}, ValueError, "n_samples must be at least 2"),
        ({"n_samples": 10**9}, ValueError, "n_samples is 1,000,000,000"),
        ({"prior_scale": 0}, ValueError, "prior_scale must be positive"),
        ({"prior_mean": [0, 0]}, ValueError, r"prior_mean must have shape \(3,\).*intercept"),
        ({"prior_mean": [0, 0, 0], "classes": 3}, ValueError, r"shape \(3, 3\)"),
        ({"resample": "no"}, TypeError, "resample must be True or False"),
        ({"seed": -1}, ValueError, "seed must be"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        Logistic(**{"X": PLANE, **options})


def test_new_rows_need_the_pools_features():
    with pytest.raises(ValueError, match="X has 1 features, but the pool has 2"):
        learner(PLANE).predict(LINE)


def test_a_row_whose_logits_overflow_is_refused():
    learner = fm.Learner(fm.models.Logistic([[0, 1], [1, 0], [1, 1]], 3, n_samples=20, seed=0))
    with pytest.raises(ValueError, match=r"X\[1\] is so far from the pool"):
        learner.predict([[0, 0], [1e308, -1e308]])


def test_a_data_frame_with_its_columns_reordered_is_matched_by_name(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(PLANE, columns=["a", "b"])
    subject = learner(frame)
    subject.save(tmp_path / "learner.zip")
    for each in (subject, fm.Learner.load(tmp_path / "learner.zip")):
        for same in (frame, PLANE, frame[["b", "a"]], frame[["b", "a"]].rename(columns=str.upper)):
            assert_allclose(each.predict_proba(same), subject.predict_proba())
        with pytest.raises(ValueError, match="column 0 of X is 'b', but that of the pool is 'a'"):
            each.predict(frame.set_axis(["b", "id"], axis=1))


def test_classes_name_the_columns_of_predict_proba():
    subject = learner(LINE[:50], ["yes", "no"])
    subject.tell(np.arange(50), ["no"] * 50)
    subject.model.classes[:] = "?"  # a copy
    assert subject.model.classes.tolist() == subject.model.outcomes.tolist() == ["yes", "no"]
    assert subject.predict_proba()[:, 1].min() > 0.5


@pytest.mark.parametrize("classes", [2, 3])
def test_targets_and_samples_give_the_learners_scores(classes):
    rng = np.random.default_rng(0)
    X, others, share = rng.normal(size=(40, 2)), rng.normal(size=(9, 2)), rng.random(9)
    model = fm.models.Logistic(
        X, classes, n_samples=60, targets=others, target_weights=share, seed=0
    )
    learner = fm.Learner(model)
    for row in range(12):
        learner.tell(row, row % classes)
    (probs, weights), (targets, _) = model.sample(), model.sample(others)
    expected = fm.score(probs, weights=weights, targets=targets, target_weights=share)
    np.testing.assert_allclose(learner.scores(), expected, atol=1e-14)
    many, even = model.sample(others, n_samples=6000, seed=0)
    np.testing.assert_allclose(even @ many, learner.predict_proba(), atol=2e-3)


def test_a_long_fit_shows_progress_and_warns_once(tune, capsys):
    tune(long_call_seconds=1e-9)
    X = np.random.default_rng(0).normal(size=(200, 30))
    learner = fm.Learner(fm.models.Logistic(X, n_samples=50, seed=0), progress=True)
    with pytest.warns(UserWarning, match="will take about .* lower n_samples") as caught:
        learner.tell(np.arange(200), X[:, 0] > 0)
    assert len(caught) == 1
    assert "fitting" in capsys.readouterr().err


def test_a_long_query_warns_once_with_no_terminal(tune, small_chunks):
    learner = fm.Learner(fm.models.Logistic(np.arange(300.0)[:, None], n_samples=9, seed=0))
    tune(long_call_seconds=1e-9)
    with pytest.warns(UserWarning, match="will take about .* as targets") as caught:
        learner.ask()
    assert len(caught) == 1
