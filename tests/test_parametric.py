"""`Parametric` against `Particles` on the full table, and against exact posteriors."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logit, softmax

import fastmocu as fm
from fastmocu.models import Parametric, Particles
from fastmocu.models._hypotheses import grid
from fastmocu.models._hypotheses.prior import JointPrior

pytestmark = pytest.mark.filterwarnings("ignore:the effective sample size")

DATA = Path(__file__).parent / "data"
X = np.linspace(-3, 3, 31)[:, None]
GRID = {
    "middle": np.linspace(-2, 2, 17),
    "slope": ([4, 1, 2], [1, 2, 3]),
    "lapse": [0.0, 0.05],
}
SMOOTH = {"middle": stats.norm(0, 1), "slope": stats.lognorm(0.5, scale=2), "lapse": [0.0, 0.05]}


def chance(x, middle, slope, lapse):
    return lapse + (1 - 2 * lapse) * expit(slope * (x - middle))


def three(x, middle, slope, lapse):
    lead = slope * (x - middle)
    return softmax(np.stack([-lead, lapse + 1 + 0 * lead, lead], axis=-1), axis=-1)


def above(x, **parameters):
    return chance(x, **parameters) > 0.75


def every(prior):
    parameters = JointPrior.of(prior).parameters
    values = np.meshgrid(*(p.values for p in parameters.values()), indexing="ij")
    weights = np.prod(np.meshgrid(*(p.weights for p in parameters.values()), indexing="ij"), axis=0)
    return dict(zip(parameters, map(np.ravel, values), strict=True)), weights.ravel()


def trials(n, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(X), size=n)
    return rows, (rng.random(n) < chance(X[rows, 0], 0.4, 2, 0.05)).astype(int)


@pytest.mark.parametrize("criterion", ["wmocu", "smocu", "bald"])
@pytest.mark.parametrize("likelihood, goal", [(chance, None), (chance, above), (three, above)])
def test_a_small_grid_is_particles_on_its_table(likelihood, goal, criterion):
    (values, weights), targets = every(GRID), X[5:20]
    table = (goal or likelihood)(targets, **values)
    ours = fm.Learner(
        Parametric(likelihood, X, GRID, goal=goal, targets=targets), criterion, repeats=True
    )
    model = Particles(likelihood(X, **values), weights=weights, targets=table)
    theirs, (rows, labels) = fm.Learner(model, criterion, repeats=True), trials(12)
    for learner in (ours, theirs):
        learner.tell(rows[:9], labels[:9])
        learner.forget(rows[0])
        for row, label in zip(rows[9:], labels[9:], strict=True):
            learner.tell(row, label)
    assert_allclose(ours.scores(), theirs.scores(), rtol=1e-9, atol=1e-15)
    assert_allclose(ours.predict_proba(), theirs.predict_proba(), atol=1e-12)
    assert_allclose(ours.predict_proba(targets[:3]), theirs.predict_proba()[:3], atol=1e-12)
    assert ours.mocu == pytest.approx(theirs.mocu)
    for name, estimate in ours.model.summary(0.8).items():
        mean = model.weights @ values[name]
        sd = np.sqrt(model.weights @ (values[name] - mean) ** 2)
        ends = np.quantile(values[name], [0.1, 0.9], weights=model.weights, method="inverted_cdf")
        assert_allclose(estimate, [mean, sd, *ends], atol=1e-12)
    slopes, probabilities = ours.model.marginal("slope")
    assert_allclose(probabilities, [model.weights[values["slope"] == s].sum() for s in slopes])


@pytest.mark.parametrize("shape", [(100_000,), (3, 40_000), (40, 41, 43), (2, 1 << 15, 1), (5, 7)])
def test_chunks_of_a_grid_are_its_hypotheses_in_order(shape):
    prior = {f"p{i}": np.arange(n) / 2 for i, n in enumerate(shape)}
    axes = grid.GridPosterior.of(JointPrior.of(prior), 10, [0]).axes
    starts = range(0, axes.size, 1 << 15)
    chunks = [axes.between(start, min(start + (1 << 15), axes.size)) for start in starts]
    for name, expected in every(prior)[0].items():
        assert_array_equal(np.concatenate([chunk[name] for chunk in chunks]), expected)
        assert_array_equal(axes.every[name], expected)


def test_a_large_grid_has_exact_weights_and_nearly_exact_scores():
    prior = {
        "middle": np.linspace(-2, 2, 200),
        "slope": np.linspace(1, 4, 100),
        "lapse": [0, 0.02, 0.05],
    }
    (values, _), (rows, labels) = every(prior), trials(25)
    ours = fm.Learner(Parametric(chance, X, prior, goal=above, seed=0), repeats=True)
    theirs = fm.Learner(Particles(chance(X, **values), targets=above(X, **values)), repeats=True)
    for learner in (ours, theirs):
        learner.tell(rows, labels)
    assert ours.model.summary()["middle"].mean == pytest.approx(
        theirs.model.weights @ values["middle"]
    )
    assert_allclose(ours.scores(), theirs.scores(), atol=0.05 * theirs.scores().max())
    assert len(ours.model.sample()[1]) <= 2000
    probs, weights = ours.model.sample(X[:4], n_samples=5000, seed=0)
    assert_allclose(
        probs[..., 1] @ weights, chance(X[:4], **values) @ theirs.model.weights, atol=2e-3
    )


def test_the_sample_of_a_grid_is_unbiased_and_keeps_its_tail():
    rng = np.random.default_rng(0)
    weights = np.r_[0.7, 0.3 - 1e-9, 0, rng.dirichlet(np.ones(60)) * 1e-9]
    total = np.zeros(63)
    for _ in range(1000):
        numbers, found = grid._sample(weights.copy(), 12, rng)
        assert len(numbers) <= 12
        total[numbers] += found / 1000
    assert_allclose(total[:3], weights[:3])
    assert_allclose(total[3:], weights[3:], atol=8e-12)


@pytest.mark.parametrize("n", [1, 31, 32, 1000])
def test_draws_by_blocks_are_those_of_one_running_sum(n):
    weights = np.random.default_rng(1).random(n) * (np.arange(n) % 100 < 40)
    heights = (np.arange(1, 501) - np.random.default_rng(0).random(500)) / 500 * weights.sum()
    drawn = grid._one_per_stratum(weights, 500, np.random.default_rng(0))
    assert_array_equal(drawn, weights.cumsum().searchsorted(heights))


def test_a_grid_stores_no_table():
    prior = {
        "middle": np.linspace(-2, 2, 1000),
        "slope": np.linspace(1, 4, 500),
        "lapse": [0, 0.05],
    }
    fm.Learner(Parametric(chance, X, GRID)).tell(0, 0)
    tracemalloc.start()
    learner = fm.Learner(Parametric(chance, X, prior, seed=0))
    learner.tell([3, 20], [0, 1])
    learner.model.summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 48 * 1_000_000


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.slow
def test_moved_samples_match_a_fine_grid(at_once):
    middle, slope = np.linspace(-1, 2, 301), np.linspace(0.5, 8, 301)
    fine = {
        **SMOOTH,
        "middle": (middle, SMOOTH["middle"].pdf(middle)),
        "slope": (slope, SMOOTH["slope"].pdf(slope)),
    }
    ours, exact = (
        fm.Learner(Parametric(chance, X, p, seed=0), repeats=True) for p in (SMOOTH, fine)
    )
    rows, labels = trials(500)
    exact.tell(rows, labels)
    for part in np.array_split(np.arange(500), 1 if at_once else 50):
        ours.tell(rows[part], labels[part])
    for name, expected in exact.model.summary(0.9).items():
        found = ours.model.summary(0.9)[name]
        assert_allclose(found, expected, atol=0.25 * expected.sd + 1e-3)
    assert ours.model.marginal("lapse")[0].tolist() == [0, 0.05]


def test_two_modes_keep_their_shares():
    def either_side(x, where):
        return expit(4 * (np.abs(where) - x))

    learner = fm.Learner(
        Parametric(either_side, X, {"where": stats.norm(0.3, 1)}, seed=0), repeats=True
    )
    rng = np.random.default_rng(0)
    for _ in range(10):
        rows = rng.integers(15, 31, size=40)
        learner.tell(rows, rng.random(40) < either_side(X[rows, 0], 1.5))
    values, probabilities = learner.model.marginal("where")
    assert probabilities[values > 0].sum() == pytest.approx(expit(2 * 0.3 * 1.5), abs=0.06)
    assert np.abs(np.abs(values) - 1.5).max() < 0.4


@pytest.mark.parametrize(
    "distribution",
    [stats.beta(0.2, 0.3), stats.uniform(0.2, 0.1), stats.expon(scale=0.01), stats.randint(0, 2)],
)
@pytest.mark.filterwarnings("ignore:the labels do not fit")
def test_samples_follow_their_prior_and_stay_in_its_support(distribution):
    seen = []

    def coin(x, bias, idle):
        seen.append([bias.min(), bias.max()])
        return np.clip(bias + 0 * x, 0.001, 0.999)

    model = Parametric(coin, X[:1], {"bias": distribution, "idle": stats.norm()}, seed=0)
    assert model.summary()["bias"].mean == pytest.approx(distribution.mean(), rel=0.01)
    fm.Learner(model, repeats=True).tell([0] * 200, [1] * 200)
    low, high = distribution.support()
    assert low <= np.min(seen) <= np.max(seen) <= high
    values, weights = model.marginal("idle")
    assert weights @ values**2 == pytest.approx(1, abs=0.2)


def test_answers_with_no_noise_narrow_a_continuous_prior():
    x = np.linspace(0, 1, 20_001)
    learner = fm.Learner(
        Parametric(
            lambda x, edge: x[:, None] > edge,
            x[::100],
            {"edge": stats.uniform()},
            n_samples=200,
            seed=0,
        )
    )
    new = learner.add(x[6100:6200])
    learner.tell(new, x[6100:6200] > 0.30712)
    estimate = learner.model.summary(0.999)["edge"]
    assert 0.3071 <= estimate.low < estimate.high <= 0.30715
    with pytest.raises(ValueError, match="impossible"):
        learner.tell(0, 1)
    assert len(learner.history.indices) == 100


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_surviving_sample_spreads_out_again(seed):
    x = np.linspace(0, 1, 2001)[:, None]
    learner = fm.Learner(
        Parametric(lambda x, a: x > a, x[600:602], {"a": stats.uniform()}, seed=seed)
    )
    learner.tell([0, 1], [0, 1])
    assert_allclose(
        learner.model.summary(0.9)["a"], [0.30025, 1.44e-4, 0.300025, 0.300475], atol=2e-5
    )


@pytest.mark.parametrize("held", [0, 1 << 24])
def test_added_rows_are_checked_at_once_and_alone(held, tune):
    tune(held_probabilities=held)
    rows = []

    def mine(x, **parameters):
        rows.append(len(x))
        return np.where(x > 5, np.nan, chance(x, **parameters))

    learner = fm.Learner(Parametric(mine, X[:20], GRID, goal=above))
    with pytest.raises(ValueError, match=r"NaN at x=\[9.0\]"):
        learner.add([[9.0]])
    rows.clear()
    learner.add(X[20:])
    assert sum(rows) <= 12
    assert_allclose(learner.scores(), fm.Learner(Parametric(chance, X, GRID, goal=above)).scores())


def test_a_frame_keeps_its_order_of_columns():
    frame = pytest.importorskip("pandas").DataFrame({"dose": X[:, 0], "age": 40.0})
    learner = fm.Learner(Parametric(lambda x, **p: chance(x[:, :1], **p), frame, GRID))
    with pytest.raises(ValueError, match="in the pool's order"):
        learner.add(frame[["age", "dose"]].rename(columns={"dose": "id"}))
    learner = fm.Learner(Parametric(lambda x, **p: chance(x[:, :1], **p), frame, GRID))
    assert_allclose(learner.predict_proba(frame[["age", "dose"]]), learner.predict_proba())


def test_priors_that_are_easily_misread():
    shifted = stats.rv_discrete(values=([0, 1, 3], [0.2, 0.3, 0.5]))(loc=1)
    with pytest.raises(ValueError, match="a range or just those two values"):
        Parametric(chance, X, {**GRID, "lapse": (0, 0.1)})
    model = Parametric(chance, X, {**GRID, "slope": shifted})
    assert_allclose(model.marginal("slope"), [[1, 2, 4], [0.2, 0.3, 0.5]])


@pytest.mark.parametrize(
    "distribution, values, weights",
    [
        (
            stats.rv_discrete(values=([0.1, 0.7, 2.5], [0.2, 0.3, 0.5]))(loc=0.2),
            [0.3, 0.9, 2.7],
            [0.2, 0.3, 0.5],
        ),
        (stats.rv_discrete(values=([1, 3], [0.4, 0.6])), [1, 3], [0.4, 0.6]),
        (stats.binom(2, 0.5, loc=0.5), [0.5, 1.5, 2.5], [0.25, 0.5, 0.25]),
        (stats.binom(2, 0.5, 0.1), [0.1, 1.1, 2.1], [0.25, 0.5, 0.25]),
        (stats.binom(n=2, p=0.5, loc=-1), [-1, 0, 1], [0.25, 0.5, 0.25]),
    ],
)
def test_a_shifted_discrete_prior_keeps_its_weights(distribution, values, weights):
    model = Parametric(chance, X, {**GRID, "middle": distribution})
    assert_allclose(model.marginal("middle"), [values, weights])


@pytest.mark.parametrize(
    "needs, make, classic",
    [
        ("Normal", lambda: stats.Normal(), stats.norm()),
        ("truncate", lambda: stats.truncate(stats.Normal(), 0, 1), stats.truncnorm(0, 1)),
        ("exp", lambda: stats.exp(stats.Normal()), stats.lognorm(1)),
        ("Binomial", lambda: stats.Binomial(n=4, p=0.3), stats.binom(4, 0.3)),
        ("Binomial", lambda: stats.make_distribution(stats.poisson)(mu=3), stats.poisson(3)),
    ],
)
def test_scipys_newer_distributions_equal_the_classic_ones(needs, make, classic):
    if not hasattr(stats, needs):
        pytest.skip(f"this SciPy has no {needs}")
    ours, theirs = (Parametric(chance, X, {**GRID, "middle": d}, seed=0) for d in (make(), classic))
    assert_allclose(ours.marginal("middle"), theirs.marginal("middle"), atol=1e-9)


def steep(x, a, lapse=0.02):
    return chance(x, a, 4, lapse)


def answered(prior, truth, n, seed=0, step=None):
    """A learner that has been told `n` answers at random rows, `step` at a time."""
    learner = fm.Learner(Parametric(steep, X, prior, n_samples=500, seed=seed), repeats=True)
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(X), size=n)
    labels = rng.random(n) < steep(X[rows, 0], truth)
    for part in np.split(np.arange(n), n // (step or n)):
        learner.tell(rows[part], labels[part])
    return learner


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "prior, truth", [(stats.norm(0, 0.2), 2), (stats.norm(0, 0.2), -2), (stats.lognorm(0.06), 2)]
)
def test_labels_reach_far_into_a_priors_tail(prior, truth):
    values = np.linspace(-4, 4, 4001)
    found, exact = (
        answered({"a": given}, truth, 2000).model.summary()["a"]
        for given in (prior, (values, prior.pdf(values)))
    )
    assert_allclose(found, exact, atol=0.6 * exact.sd)


def test_far_tails_are_saved(tmp_path):
    learner = answered({"a": stats.norm(0, 0.2)}, 2, 2000)
    learner.save(tmp_path / "far.zip")
    loaded = fm.Learner.load(tmp_path / "far.zip", likelihood=steep)
    assert loaded.model.summary() == learner.model.summary()


@pytest.mark.filterwarnings("ignore:the labels do not fit")
def test_labels_that_pass_the_last_quantile_warn():
    with pytest.warns(UserWarning, match="contradict the prior of 'a'"):
        assert answered({"a": stats.norm(0, 0.03)}, 2, 30_000).model.summary()["a"].high == np.inf


def test_a_posterior_outside_the_stimuli_warns():
    learner = fm.Learner(Parametric(steep, X, {"a": stats.norm(0, 1e4)}, seed=0), repeats=True)
    learner.tell([10] * 20, [0] * 20)
    with pytest.warns(UserWarning, match="Narrow the prior"):
        assert learner.model.summary()["a"].low > 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "prior, step",
    [
        ({"a": stats.norm(0, 1e4)}, 1),
        ({"a": stats.norm(3e6, 1e7)}, 60),
        pytest.param(
            {"a": stats.uniform(-1e5, 3e5), "lapse": stats.uniform(0.019, 0.002)},
            10,
            marks=pytest.mark.filterwarnings("ignore:the posterior samples did not mix"),
        ),
    ],
)
@pytest.mark.slow
def test_a_very_wide_prior_finds_the_stimuli(prior, step, seed):
    found = answered(prior, 0.6, 60, seed, step).model.summary()["a"]
    exact = answered({"a": np.linspace(-4, 4, 801)}, 0.6, 60, seed).model.summary()["a"]
    assert_allclose(found, exact, atol=0.6 * exact.sd)


@pytest.mark.parametrize(
    "values, message",
    [
        (np.linspace(-3.2, 2.8, 7), "'a' is too coarse: .* on 0.8"),
        (np.linspace(-3, 0.2, 50), "'a' has its likeliest value at its edge, 0.2"),
        (np.arange(1, 20), "at its edge, 1"),
        (np.linspace(-2, 2, 5), "too coarse: .* on 1"),
        (np.arange(-4, 5, 2), "too coarse: .* on 0"),
    ],
)
@pytest.mark.filterwarnings("ignore:the labels do not fit")
def test_a_grid_that_the_posterior_outgrows_gives_an_interval_that_holds(values, message):
    model = answered({"a": values}, 0.6, 400).model
    with pytest.warns(UserWarning, match=message):
        assert model.summary()["a"].low < 0.6 < model.summary()["a"].high


@pytest.mark.filterwarnings("ignore:the grid of")
@pytest.mark.parametrize(
    "prior, unit",
    [([0, 1], 1), (np.linspace(-3, 3, 101), 1e-3), (stats.norm(0, 1), 1e-3), (stats.norm(), 1e3)],
)
def test_labels_that_do_not_fit_give_no_interval(prior, unit):
    x = np.linspace(0, 1, 101)[:, None]
    model = Parametric(
        lambda x, a: chance(x, a, 30, 0.01), unit * x, {"a": prior}, n_samples=200, seed=0
    )
    rows = np.random.default_rng(0).integers(101, size=100)
    with pytest.warns(UserWarning, match="labels do not fit"):
        fm.Learner(model, repeats=True).tell(rows, x[rows, 0] > 0.6)
    with pytest.warns(UserWarning, match="labels do not fit"):
        assert model.summary()["a"][1:] == (np.inf, -np.inf, np.inf)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [1, 10, 400])
@pytest.mark.parametrize("values", [np.linspace(-3, 3, 101), [-1.0, 0.6, 2.0], np.arange(-5, 6)])
def test_an_ordinary_grid_does_not_warn(values, n):
    model = answered({"a": values, "lapse": np.linspace(0, 0.1, 11)}, 0.6, n).model
    assert model.summary()["a"].low <= 1


def test_a_file_of_version_2_opens_for_good():
    """It was written once. Never write it again."""
    learner = fm.Learner.load(DATA / "learner-v2-parametric.zip", likelihood=chance, goal=above)
    expected = json.loads((DATA / "learners-v2.json").read_text())["parametric"]
    assert learner.history.labels.tolist() == expected["labels"]
    assert_allclose(list(learner.model.summary().values()), expected["summary"], rtol=1e-9)


@pytest.mark.parametrize("prior, size", [(GRID, 2000), (GRID, 30), (SMOOTH, 200)])
def test_a_saved_model_resumes_with_its_functions(prior, size, tmp_path):
    model = Parametric(chance, X, prior, goal=above, outcomes=["no", "yes"], n_samples=size, seed=0)
    learner, path = fm.Learner(model, repeats=True, seed=0), tmp_path / "trials.zip"

    def go_on(learner, steps):
        for _ in range(steps):
            point = learner.propose([(-3, 3)])
            learner.tell(learner.add(point), np.where(point[0] > 0.5, "yes", "no"))
        return learner.model.summary()

    go_on(learner, 4)
    learner.save(path)
    twins = (
        fm.Learner.load(path, likelihood=chance, goal=above),
        pickle.loads(pickle.dumps(learner)),
    )
    expected = go_on(learner, 5)
    assert all(go_on(twin, 5) == expected for twin in twins)
    for given, message in [
        ({}, "likelihood is needed"),
        ({"likelihood": chance}, "goal is needed"),
        (
            {"likelihood": three, "goal": above},
            "likelihood 'three' is not the function that was saved",
        ),
        ({"likelihood": chance, "goal": chance}, r"goal 'chance' is not .* at x=\[.*middle="),
        ({"likelihood": chance, "goal": above, "probs": X}, "probs was passed"),
    ]:
        with pytest.raises(ValueError, match=message):
            fm.Learner.load(path, **given)


@pytest.mark.parametrize(
    "broken, message",
    [
        (lambda p: p.T, r"returned shape \(101, 31\) for 31 rows .*'middle'"),
        (lambda p: p[:, 0], r"returned shape \(31,\)"),
        (lambda p: logit(p / 2), r"returned -\d.* at x=\[-3.0\] with middle=.*slope=.*not logits"),
        (lambda p: np.where(p > 0.5, np.nan, p), "returned NaN at x=.* with middle="),
        (lambda p: np.stack([p, p, p], axis=-1) / 2, "returned probabilities that sum to"),
    ],
)
@pytest.mark.parametrize("role", ["likelihood", "goal"])
def test_a_faulty_function_is_named(broken, message, role):
    def mine(x, **parameters):
        return broken(chance(x, **parameters))

    with pytest.raises(ValueError, match=f"{role} 'mine' {message}"):
        Parametric(X=X, prior=GRID, **{"likelihood": chance, role: mine})


def test_a_fault_that_shows_late_loses_no_label():
    def mine(x, middle):
        return np.where((middle == 5e4) & (x > 2), np.nan, expit(x - middle / 1e5))

    learner = fm.Learner(Parametric(mine, X, {"middle": np.arange(1e5)}, n_samples=20, seed=0))
    learner.tell(0, 0)
    before = learner.model.summary()
    with pytest.raises(ValueError, match=r"'mine' returned NaN at x=\[3.0\] with middle=50000"):
        learner.tell([1, 30], [0, 1])
    assert (learner.history.indices.tolist(), learner.model.summary()) == ([0], before)


@pytest.mark.parametrize(
    "changes, error, message",
    [
        ({"prior": [1, 2]}, TypeError, "prior must be a dictionary"),
        ({"prior": {**GRID, "slope": []}}, ValueError, r"prior\['slope'\] must be a flat"),
        ({"prior": {**GRID, "slope": ([1, 2], [1])}}, ValueError, "weights of prior"),
        ({"prior": {**GRID, "slope": stats.gamma}}, ValueError, "with valid arguments"),
        ({"prior": {**GRID, "slope": stats.norm(0, -1)}}, ValueError, "with valid arguments"),
        (
            {"prior": dict.fromkeys(GRID, np.linspace(0, 0.1, 999))},
            ValueError,
            "the limit is 100,0",
        ),
        ({"outcomes": ["a", "b", "c"]}, ValueError, "outcomes has 3 names, but .* gives 2"),
        ({"targets": np.zeros((4, 2))}, ValueError, "targets has shape"),
        ({"likelihood": X}, TypeError, "likelihood must be a function"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        Parametric(**{"likelihood": chance, "X": X, "prior": GRID, **changes})
