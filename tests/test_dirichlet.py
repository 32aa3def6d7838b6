import itertools
import math
from dataclasses import replace
from decimal import Decimal, localcontext
from fractions import Fraction

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import fastmocu as fm
from fastmocu._bins import forms, regret
from fastmocu._bins.batch import CountLaw
from fastmocu._loss import Loss
from fastmocu.models import DirichletBins, bin_features

BINS = np.array([0, 0, 0, 1, 1, 3, 4, 4])  # bin 2 is empty
BETA = np.array([[1, 1], [2, 5], [3, 3], [10, 9.5], [4, 1.5]])
THREE = np.array([[1, 1, 1], [2, 5, 4.5], [3, 3, 1], [10, 1, 1], [3, 1, 2.5]])
COSTLY_MISS = np.array([[0, 1], [3, 0.5]])
ORDINAL = np.abs(np.subtract.outer(range(3), range(3))).astype(float)


def learner(alpha=BETA, criterion="wmocu", bins=BINS, **options):
    return fm.Learner(DirichletBins(bins, alpha), criterion, **{"seed": 0, **options})


def as_particles(alpha):
    """A midpoint grid over the simplex and the Dirichlet's weights on it."""
    size = 20_000 if len(alpha) == 2 else 400
    grid = (np.arange(size) + 0.5) / size
    if len(alpha) == 2:
        return np.c_[grid, 1 - grid], np.diff(stats.beta.cdf(np.arange(size + 1) / size, *alpha))
    u, v = (axis.ravel() for axis in np.meshgrid(grid, grid))
    theta = np.c_[u, (1 - u) * v, (1 - u) * (1 - v)]
    return theta, stats.beta.pdf(u, alpha[0], alpha[1:].sum()) * stats.beta.pdf(v, *alpha[1:])


CASES = [(name, alpha, None) for name in naive.SCORED for alpha in (BETA, THREE)] + [
    (name, alpha, loss)
    for name in naive.WITH_LOSS
    for alpha, loss in [
        (BETA, COSTLY_MISS),
        (BETA, COSTLY_MISS[:, ::-1]),
        (THREE, ORDINAL),
        (THREE, np.array([[0, 1, 4], [2, 0, 1], [1, 3, 0.5]])),
    ]
]


@pytest.mark.parametrize(("name", "alpha", "loss"), CASES)
@pytest.mark.slow
def test_scores_match_the_particle_definition(name, alpha, loss):
    expected, risk = np.zeros(len(alpha)), 0
    for b in np.unique(BINS):
        theta, weights = as_particles(alpha[b])
        mass = np.mean(b == BINS)
        score = naive.score(theta[None], name, weights=weights, loss=loss)[0]
        expected[b] = score * (mass if name in naive.LOOK_AHEAD else 1)
        risk += mass * naive.mocu(theta[None], weights=weights, loss=loss)
    size = np.abs(expected).max()
    assert size > 1e-5
    tolerance = 1e-7 if alpha is BETA else 1e-3
    subject = learner(alpha, name, loss=loss)
    assert_allclose(subject.scores(), expected[BINS], rtol=0, atol=tolerance * size)
    assert subject.mocu == pytest.approx(risk, rel=tolerance)


def exact_regret(a, b):
    """K of Beta(a, b) for whole a and b, through binomial sums."""

    def below_half(a, b):
        n = a + b - 1
        return Fraction(sum(math.comb(n, j) for j in range(a, n + 1)), 2**n)

    a, b = max(a, b), min(a, b)
    return below_half(a, b) - 2 * Fraction(a, a + b) * below_half(a + 1, b)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (3, 2), (2, 40), (300, 100), (500, 500), (250, 3)])
def test_tiny_scores_keep_their_digits(a, b):
    for name, measure in [("elr", lambda k: k), ("wmocu", lambda k: k * (1 - k))]:
        after = a * measure(exact_regret(a + 1, b)) + b * measure(exact_regret(a, b + 1))
        expected = float(measure(exact_regret(a, b)) - after / (a + b))
        subject = learner([[a, b]], name, bins=[0])
        assert_allclose(subject.scores(), expected, rtol=1e-9)
        assert_allclose(subject.mocu, float(exact_regret(a, b)), rtol=1e-9)


@pytest.mark.parametrize("k", [1e-3, 100, 1e5])
@pytest.mark.parametrize(("a", "b"), [(1, 1), (30, 5), (1.5, 1)])
def test_soft_mocu_at_extreme_k(k, a, b):
    def soft_max(a, b):
        high, low = max(a, b) / (a + b), min(a, b) / (a + b)
        return high + (1 + (Decimal(k) * (low - high)).exp()).ln() / Decimal(k)

    with localcontext(prec=100):
        x, y = Decimal(a), Decimal(b)
        expected = (x * soft_max(x + 1, y) + y * soft_max(x, y + 1)) / (x + y) - soft_max(x, y)
    scores = learner([[a, b]], fm.SoftMOCU(k), bins=[0]).scores()
    assert_allclose(scores, float(expected), rtol=1e-9, atol=1e-90)


@pytest.mark.parametrize(
    "alpha",
    [[1, 1, 1], [0.01, 0.02, 0.01], [200, 3, 1], [500, 490, 20], [1] * 40, [1e5, 1.003e5, 1e5]],
)
def test_zero_one_regret_matches_adaptive_quadrature(alpha):
    alpha = np.array(alpha, float)
    top, others = alpha.max(), np.delete(alpha, alpha.argmax())

    def integrand(t):
        with np.errstate(divide="ignore"):
            rival = -np.expm1(np.log1p(-special.gammaincc(others, t)).sum())
        return special.gammainc(top, t) * rival

    edges = np.unique(
        np.maximum(0, (top + others.max()) / 2 + np.arange(-40, 41) * np.sqrt(top + 1))
    )
    parts = (integrate.quad(integrand, *e, epsabs=1e-80)[0] for e in itertools.pairwise(edges))
    assert_allclose(learner([alpha], bins=[0]).mocu, sum(parts) / alpha.sum(), rtol=1e-9)


@pytest.mark.parametrize(("n_classes", "tolerance"), [(3, 1e-4), (4, 1e-2), (6, 0.1), (10, 0.1)])
def test_the_product_rule_matches_the_zero_one_integral(n_classes, tolerance):
    alpha = np.random.default_rng(0).choice([0.5, 1, 2, 3, 5, 10], (10, n_classes))
    loss = Loss.default(n_classes)
    general = regret.outlook(alpha, replace(loss, regrets=(1 - np.eye(loss.n_classes)).tobytes()))
    assert_allclose(general.regret, regret.outlook(alpha, loss).regret, rtol=tolerance)


@pytest.mark.parametrize("n_classes", [3, 6, 10])
@pytest.mark.parametrize("lead", [18, 60, 200])
def test_a_confident_bin_keeps_its_regret_under_a_loss_matrix(n_classes, lead):
    alpha = [[lead] + [1] * (n_classes - 1)]
    nearly_zero_one = 1 - np.eye(n_classes)
    nearly_zero_one[1, 2] += 1e-9
    exact, subject = learner(alpha, bins=[0]).mocu, learner(alpha, bins=[0], loss=nearly_zero_one)
    assert 0.999 * exact / (n_classes - 1) < subject.mocu < 2 * exact
    assert subject.scores()[0] > 0


@pytest.mark.parametrize("seed", range(5))
def test_the_rivals_bound_the_regret(seed):
    rng = np.random.default_rng(seed)
    alpha = rng.uniform(1, 3, 4)
    utility = Loss.from_matrix(rng.integers(1, 4, (4, 4)) * (1 - np.eye(4))).utility
    bayes = (alpha @ utility).argmax()
    low, high = regret._rival_bounds(alpha, bayes, utility)
    for y in range(4):
        values = rng.dirichlet(alpha + np.eye(4)[y], 100_000) @ utility
        gains = np.maximum(values - values[:, [bayes]], 0).mean(axis=0)
        assert 0.3 * gains.max() < low[y] < 1.03 * gains.max()
        assert 0.97 * gains.sum() < high[y] < 30 * gains.sum()


@pytest.mark.parametrize(
    ("alpha", "loss"), [(BETA, [[0, 1], [0, 2]]), (THREE, [[0, 1, 1], [0, 2, 1], [0, 0, 3]])]
)
def test_a_dominant_prediction_has_no_regret(alpha, loss):
    subject = learner(alpha, loss=loss)
    assert subject.mocu == 0 and not subject.scores().any() and not subject.ask().stuck


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_many_bins_at_once_equal_one_at_a_time(name, n_classes):
    rng = np.random.default_rng(1)
    alpha = rng.choice([1e-100, 1e-3, 0.5, 1, 2, 30, 1e4, 1e12], (forms._FEW + 9, n_classes))
    criterion, loss = fm.criteria._resolve(name), Loss.default(n_classes)
    together = forms.bin_scores(alpha, criterion, loss)
    assert np.isfinite(together).all() and (together[:, 1] >= 0).all()
    single = [forms.bin_score(row, criterion, loss) for row in alpha]
    assert_allclose(together, single, rtol=1e-12)


def test_tell_predict_and_forget():
    subject = learner(THREE, repeats=True)
    before = subject.scores()
    subject.tell([0, 1, 1, 6], [2, 2, 2, 0])
    subject.tell(3, 1)
    expected = THREE + np.array([[0, 0, 3], [0, 1, 0], [0, 0, 0], [0, 0, 0], [1, 0, 0]])
    assert_array_equal(subject.model.alpha, expected)
    assert_array_equal(subject.scores(), learner(expected).scores())
    assert_allclose(subject.predict_proba(), (expected / expected.sum(1, keepdims=True))[BINS])
    assert_array_equal(subject.predict([2, 0]), [0, 2])  # a tie in an empty bin, and a new row
    subject.forget([0, 1, 3, 6])
    assert_array_equal(subject.model.alpha, THREE)
    assert_array_equal(subject.scores(), before)


def test_elr_gets_stuck_where_the_others_do_not():
    alpha = [[5, 2], [1.1, 0.1], [100, 3]]  # one label in the middle bin makes a tie, to rounding
    for name in [*naive.SCORED, "random"]:
        for rule, size in [("greedy", 1), ("greedy", 2), ("top", 2), ("power", 2)]:
            pick = learner(alpha, name, bins=[0, 1, 2]).ask(size, batch_rule=rule)
            assert pick.stuck == (name == "elr")
    assert not learner([[100, 3]], bins=[0]).ask().stuck  # a score of 1e-55
    assert not learner([[1000, 3]], "elr", bins=[0]).ask().stuck  # converged


def test_costs_rank_by_gain_per_cost():
    costs = np.array([9, 8, 7, 1, 1.5, 0.01, 2, 2])
    subject = learner(query_costs=costs)
    merit = subject.scores() / costs
    pick = subject.ask(5, batch_rule="top")
    assert_allclose(merit[pick.indices], np.sort(merit)[::-1][:5])
    assert_array_equal(pick.scores, subject.scores()[pick.indices])
    assert subject.ask().indices == merit.argmax()


def conditional_scores(alpha, name, bins, picked):
    """The mean scores after the picked candidates' labels, by enumerating every sequence."""
    if not len(picked):
        return learner(alpha, name, bins=bins).scores()
    b, total = bins[picked[0]], 0
    for y in range(alpha.shape[1]):
        after = alpha.copy()
        after[b, y] += 1
        total += alpha[b, y] / alpha[b].sum() * conditional_scores(after, name, bins, picked[1:])
    return total


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("alpha", [BETA, THREE])
@pytest.mark.parametrize("costly", [False, True])
def test_greedy_batches_condition_on_earlier_picks(name, alpha, costly):
    bins = np.repeat([0, 1, 3, 4], [4, 3, 2, 3])
    costs = np.random.default_rng(0).uniform(1, 2, 12) if costly else np.ones(12)
    subject = learner(alpha, name, bins, query_costs=costs if costly else None)
    pick = subject.ask(5, exclude=[0])
    assert_array_equal(pick.scores, subject.scores()[pick.indices])
    for position, index in enumerate(pick.indices):
        gains = conditional_scores(alpha, name, bins, pick.indices[:position])
        merit = np.where(gains < 0, gains * costs, gains / costs)
        merit[[0, *pick.indices[:position]]] = -np.inf
        assert merit[index] == pytest.approx(merit.max(), rel=1e-9, abs=1e-30)


def test_sampled_futures_keep_the_mean_counts():
    alpha, rng = np.array([1.0, 2, 5]), np.random.default_rng(0)
    law = CountLaw(np.zeros((1, 3)), np.ones(1))
    for _ in range(30):
        law = law.after_label(alpha, 64, rng)
    assert len(law.chance) <= 64 and law.chance.sum() == pytest.approx(1)
    assert_allclose(law.chance @ law.counts, 30 * alpha / 8, atol=1)


@pytest.mark.parametrize("rule", ["greedy", "top", "power"])
@pytest.mark.parametrize("name", ["wmocu", "elr", "random"])
def test_a_batch_can_take_every_open_candidate(rule, name):
    subject = learner(BETA, name)
    subject.tell([5, 7], [0, 1])
    assert sorted(subject.ask(6, batch_rule=rule).indices) == [0, 1, 2, 3, 4, 6]


@pytest.mark.parametrize("name", ["wmocu", "elr", "bald"])
def test_the_search_by_bin_finds_the_best_open_candidate(name, tune):
    tune(small_bin_pool=0)
    rng = np.random.default_rng(2)
    subject = learner(rng.uniform(1, 3, (9, 2)), name, rng.integers(9, size=120))
    for step in range(110):
        closed = np.r_[subject.history.indices, rng.integers(120, size=5)]
        pick, scores = subject.ask(exclude=closed), subject.scores()
        assert pick.indices[0] not in closed
        assert pick.scores[0] == scores[pick.indices[0]] == np.delete(scores, closed).max()
        subject.tell(pick.indices, rng.integers(2, size=1))
        if step % 20 == 19:
            subject.forget(subject.history.indices[0])


@pytest.mark.parametrize("small_pool", [0, 4096])
@pytest.mark.parametrize("name", ["entropy", "random"])
@pytest.mark.parametrize("first_open", [1, 194])
def test_ties_are_uniform_over_open_candidates(small_pool, name, first_open, tune):
    tune(small_bin_pool=small_pool)
    bins = np.repeat([0, 1], [first_open + 4, 2])
    subject = learner(np.ones((2, 2)), name, bins)
    drawn = [subject.ask(exclude=np.arange(first_open)).indices[0] for _ in range(600)]
    assert stats.chisquare(np.bincount(np.array(drawn) - first_open, minlength=6)).pvalue > 1e-3


def test_the_callers_arrays_are_not_shared():
    bins, alpha = BINS.copy(), BETA.copy()
    subject = learner(alpha, bins=bins)
    bins[:], alpha[:], subject.model.alpha[:] = 0, 7, 7
    assert_array_equal(subject.scores(), learner().scores())


@pytest.mark.parametrize(
    ("bins", "alpha", "error", "message"),
    [
        ([0, 5], BETA, ValueError, r"bins\[1\] is 5; alpha has bins 0 to 4"),
        ([-1], BETA, ValueError, r"bins\[0\] is -1"),
        ([0.5], BETA, TypeError, "integer bin numbers"),
        ([[0, 1]], BETA, ValueError, "bin_features"),
        ([], BETA, ValueError, "bins is empty"),
        ([0], [1, 1], ValueError, r"alpha must have shape \[n_bins, C\]"),
        ([0], [[1]], ValueError, "alpha must have shape"),
        ([0], [[1, 0]], ValueError, r"alpha\[0, 1\] is 0.0; concentrations must be positive"),
        ([0], [[np.nan, 1]], ValueError, r"alpha\[0, 0\] is NaN"),
        ([0], [[1, np.inf]], ValueError, r"alpha\[0, 1\] is inf"),
        ([0], [["a", "b"]], TypeError, "alpha must be an array of real numbers"),
    ],
)
def test_bad_input(bins, alpha, error, message):
    with pytest.raises(error, match=message):
        DirichletBins(bins, alpha)


def test_a_loss_over_too_many_classes_is_refused():
    with pytest.raises(ValueError, match="up to 10 classes"):
        learner(np.ones((5, 11)), loss=np.abs(np.subtract.outer(range(11), range(11))))


def test_bin_features_agrees_with_a_histogram():
    X = np.random.default_rng(0).normal(size=(500, 3))
    counts = np.bincount(bin_features(X, [2, 5, 3]), minlength=30)
    assert_array_equal(counts, np.histogramdd(X, [2, 5, 3])[0].ravel())


def test_bin_features_edges():
    tenths = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, -5, 5])[:, None]
    assert_array_equal(bin_features(tenths, 10, ranges=(0, 1)), [*range(10), 9, 0, 9])
    assert_array_equal(bin_features([[7, 0], [7, 1]], 2), [0, 1])  # a constant column
    assert_array_equal(bin_features([[1, 1]], 2, ranges=[(0, 1), (0, 4)]), [2])


@pytest.mark.parametrize("unit", ["0.1", "0.07", "3", "1e-300", "1e305"])
@pytest.mark.parametrize("first", [0, 1, -7, -23, 1000])
def test_every_decimal_edge_goes_to_the_upper_bin(unit, first):
    for size in range(1, 40):
        edges = np.array([[float(Decimal(unit) * (first + i))] for i in range(size + 1)])
        assert_array_equal(bin_features(edges, size), [*range(size), size - 1])
        just_below = edges[1:] - 1e-9 * float(unit)
        assert_array_equal(bin_features(just_below, size, ranges=edges[[0, -1], 0]), range(size))


def test_bins_of_a_huge_range_and_of_a_distant_one():
    assert_array_equal(bin_features([[-1e308], [0], [1e308]], 4), [0, 2, 3])
    assert_array_equal(bin_features(4e15 + np.arange(9)[:, None], 4), [0, 0, 1, 1, 2, 2, 3, 3, 3])


@pytest.mark.parametrize(
    ("X", "n_bins", "ranges", "error", "message"),
    [
        ([[0, np.nan]], 2, None, ValueError, r"X\[0, 1\] is NaN"),
        ([0, 1], 2, None, ValueError, r"X\[:, None\]"),
        (np.empty((0, 2)), 2, None, ValueError, "X is empty"),
        ([[0, 1]], 0, None, ValueError, "n_bins must be at least 1"),
        ([[0, 1]], 2.5, None, TypeError, "n_bins must be an integer"),
        ([[0, 1]], [2, 2, 2], None, ValueError, "one per feature"),
        (np.ones((1, 40)), 4, None, ValueError, "cells"),
        ([[0, 1]], 2, [(0, 1), (1, 1)], ValueError, r"ranges\[1, 1\] is 1.0; each high"),
        ([[0, 1]], 2, [(0, 1)] * 3, ValueError, "ranges must have shape"),
    ],
)
def test_bin_features_bad_input(X, n_bins, ranges, error, message):
    with pytest.raises(error, match=message):
        bin_features(X, n_bins, ranges=ranges)
