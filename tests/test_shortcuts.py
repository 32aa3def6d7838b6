"""Screening, the S x S matrix, bounds and the race, each against the plain sweep."""

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu import _tuning
from fastmocu._data.posterior import Posterior
from fastmocu._kernels.sweep import NEVER
from fastmocu._progress import SILENT
from fastmocu._scorers.sampled import bounds, exact, rules
from fastmocu._scorers.sampled.gram import Gram
from fastmocu._scorers.sampled.passes import passes_over
from fastmocu._scorers.sampled.scorers import LookAheadScorer
from fastmocu._scorers.sampled.scoring import sampled_scoring
from fastmocu._select import search, ties
from fastmocu._select.request import Request
from fastmocu.criteria import _resolve, _resolve_loss

LOOSE, TIGHT = rules.weighted_mocu(1.0, _resolve_loss(None, 2, None)).flip_bounds


def make_passes(probs, criterion, screened=True, loss=None, **options):
    names = ("weights", "targets", "target_weights")
    posterior = Posterior.checked(probs, *(options.get(name) for name in names))
    criterion, pool, tuning = _resolve(criterion), posterior.targets, _tuning.current()
    loss = _resolve_loss(loss, pool.n_classes, criterion)
    scoring = sampled_scoring(criterion, loss, None, 0, tuning)
    rule = scoring.run(posterior, lambda scorer: (scorer.passes.rule, np.inf))
    if rule.flip_bounds and not screened:
        rule = rule._replace(settings=rule.settings._replace(screened=pool.n_classes, stop=NEVER))
    return passes_over(posterior, rule, loss, 1 << 30, tuning)


def plain(probs, criterion, **options):
    """Every pair and every rival, with no S x S matrix."""
    passes = make_passes(probs, criterion, screened=False, **options)
    return passes.over_pairs(exact.pairwise_sums, None, SILENT)[0] * passes.loss.scale


def cases(make, n=400):
    """Pools and options of growing awkwardness. The last has more samples than rows."""
    rng = np.random.default_rng(0)
    yield make(rng, n, 24), {}
    yield make(rng, n, 17), {"weights": pools.uneven(rng, 17), "loss": [[0, 1], [4, 0]]}
    yield make(rng, n, 20, 3), {"target_weights": pools.uneven(rng, n)}
    yield make(rng, n, 33, 4), {"targets": make(rng, 150, 33), "weights": rng.random(33)}
    yield make(rng, 60, 130), {}


def assert_same_scores(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-10 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["wmocu", "elr"])
@pytest.mark.parametrize("make", pools.ALL)
def test_the_staircase_changes_no_bit(make, name):
    for probs, options in cases(make):
        passes = make_passes(probs, name, **options)
        screened = passes.over_pairs(exact.pairwise_sums, None, SILENT)[0] * passes.loss.scale
        assert_array_equal(screened, plain(probs, name, **options))


def test_the_staircase_is_a_small_part_of_a_narrow_prior():
    probs = pools.logistic(np.random.default_rng(0), 2000, 50, width=0.1)
    live, flippable = exact.staircase_shares(make_passes(probs, "wmocu"))
    assert 0 < flippable < 0.1 < live < 1


@pytest.mark.parametrize("criterion", [fm.SoftMOCU(200), "epig"])
def test_skipped_targets_change_no_bit(criterion):
    rng = np.random.default_rng(1)
    probs = pools.logistic(rng, 700, 12) * rng.choice([1, 1, 1e-30], (700, 1))
    probs = probs[np.argsort(probs[:, 0])]  # panels of weak candidates cannot stop early
    passes = make_passes(probs, criterion)
    skipping = passes.over_pairs(exact.pairwise_sums, None, SILENT)[0]
    (cache,) = passes.over_targets(lambda cache: cache)
    (block,) = cache.blocks()
    assert (block.columns.priority < 2.0**-56 * skipping.max()).mean() > 0.2
    rule = passes.rule._replace(settings=passes.rule.settings._replace(stop=NEVER))
    cache.rule = rule  # the same targets in the same order, with no early stop
    assert_array_equal(skipping, passes.over_pairs(exact.pairwise_sums, None, SILENT)[0])


@pytest.mark.parametrize("make", pools.ALL)
def test_scores_through_the_matrix(make, eager):
    for probs, options in cases(make):
        assert_same_scores(fm.score(probs, **options), plain(probs, "wmocu", **options))
        options.pop("loss", None)
        assert_same_scores(fm.score(probs, "brier", **options), plain(probs, "brier", **options))


def test_cancellation_in_the_matrix_falls_back_to_pairs(eager):
    # Each regret is nearly orthogonal to each likelihood, so u' G u is all rounding.
    rng = np.random.default_rng(2)
    probs = 0.5 + 0.2 * np.array([0, 1, -1]) + rng.normal(size=(9, 3)) * 1e-12
    targets = 0.5 + rng.uniform(0.1, 0.3, (40, 1)) * np.array([1, -0.7, -0.7])
    weights = np.array([0.75, 0.125, 0.125])
    expected = naive.exact_score(probs, "wmocu", weights, targets)
    assert expected.max() < 1e-24
    assert_allclose(fm.score(probs, weights=weights, targets=targets), expected, rtol=1e-3)


@pytest.mark.parametrize("n, s", [(1, 2), (37, 9), (1100, 21), (300, 270)])
def test_gram(n, s):
    rng = np.random.default_rng(3)
    rows, picked, weights = rng.normal(size=(2 * n, s)), rng.permutation(2 * n)[:n], rng.random(n)
    expected = np.einsum("t,ti,tj->ij", weights, rows[picked], rows[picked])
    assert_allclose(Gram.of(rows, picked, weights).matrix, expected, atol=1e-11)


@pytest.mark.parametrize("criterion", ["wmocu", "elr", fm.WeightedMOCU(c=4)])
@pytest.mark.parametrize("make", pools.ALL)
def test_bounds_are_bounds(make, criterion, small_chunks):
    for probs, options in cases(make, 150):
        passes, everyone = make_passes(probs, criterion, **options), np.arange(len(probs))
        scores = plain(probs, criterion, **options)
        floor = scores - 1e-13 * np.abs(scores)
        smooth, flips = bounds.coarse_bounds(passes, everyone, SILENT)
        assert (smooth + flips >= floor).all()
        basis = bounds.basis_of(bounds.scaled_rows(passes, everyone[::3]), 16)
        for rank, bound in ((1, TIGHT), (2, LOOSE), (4, TIGHT), (16, LOOSE), (16, TIGHT)):
            flips = bounds.projected_bounds(passes, everyone, basis[:rank], bound, SILENT)
            assert (smooth + flips >= floor).all()


@pytest.mark.parametrize("make", pools.ALL)
def test_directions_against_the_svd(make):
    passes = make_passes(make(np.random.default_rng(11), 90, 40), "wmocu")
    rows = bounds.scaled_rows(passes, np.arange(90))
    energy = np.linalg.svd(rows, compute_uv=False) ** 2
    best = np.sqrt(np.r_[energy[::-1].cumsum()[::-1], 0] / energy.sum())
    assert 0 < bounds.least_rank(rows, 0.3) <= np.argmax(best <= 0.3)
    for rank, (basis, residual) in enumerate(bounds.principal_directions(rows), 1):
        assert_allclose(basis @ basis.T, np.eye(rank), atol=1e-14)
        assert best[rank] - 1e-9 <= residual <= 1.5 * best[rank] + 1e-9
    assert residual < 1e-6


@pytest.mark.parametrize("c", [2, 3])
def test_the_projected_bound_closes_at_full_rank(c):
    probs = pools.noise(np.random.default_rng(4), 80, 10, c)
    passes, everyone = make_passes(probs, "wmocu"), np.arange(80)
    smooth = bounds.coarse_bounds(passes, everyone, SILENT)[0]
    flips = bounds.projected_bounds(passes, everyone, np.eye(10), TIGHT, SILENT)
    assert_allclose(smooth + flips, fm.score(probs), rtol=1e-8)
    flips = bounds.projected_bounds(passes, everyone, np.eye(10), LOOSE, SILENT)
    assert_allclose(flips, fm.score(probs, "elr"), rtol=1e-8)


@pytest.mark.parametrize("criterion", [*naive.LOOK_AHEAD, fm.WeightedMOCU(c=6)])
@pytest.mark.parametrize("make", [pools.noise, pools.logistic, pools.one_hot, pools.rare])
@pytest.mark.parametrize("c", [2, 3])
def test_no_candidate_gains_more_than_a_targets_ceiling(make, criterion, c):
    rng = np.random.default_rng(5)
    targets, weights = make(rng, 12, 5, c), rng.random(5)
    probs = naive.classes(pools.rare(rng, 40, 5, 5) ** 0.3)
    probs[0] = np.eye(5)  # tells the samples apart at once
    passes = make_passes(probs, criterion, weights=weights, targets=targets)
    for t, ceiling in enumerate(LookAheadScorer(passes).ceilings()):
        gains = fm.score(probs, criterion, weights=weights, targets=naive.classes(targets)[[t]])
        assert gains.max() <= ceiling * (1 + 1e-9) + 1e-300
        assert gains.min() >= passes.rule.floor * ceiling - 1e-15


@pytest.mark.parametrize("name", ["wmocu", "elr"])
@pytest.mark.parametrize("make", pools.ALL)
def test_certified_picks_are_those_of_the_full_sweep(make, name, eager):
    rng = np.random.default_rng(6)
    for seed, (probs, options) in enumerate(cases(make)):
        scores, n = plain(probs, name, **options), len(probs)
        costs = rng.choice([1.0, 1.5], n) if seed % 2 else None
        exclude = rng.random(n) < 0.2 * (seed % 3)
        merit = Request(1, "top", ~exclude, 0.0, costs, None).merit(scores)
        options |= {"exclude": exclude, "query_costs": costs, "seed": seed}
        pick = fm.select(probs, name, **options)
        assert pick.indices[0] == ties.best(merit, np.random.default_rng(seed))
        assert_same_scores(pick.scores, scores[pick.indices])
        top = fm.select(probs, name, batch_size=3, batch_rule="top", **options).indices
        assert_same_scores(merit[top], np.sort(merit)[:-4:-1])


def scored_share(passes, rtol):
    request = Request(1, "top", None, rtol, None, _tuning.current())
    _, scores, _ = search.leaders(LookAheadScorer(passes), request, 1, 0, SILENT)
    return len(scores) / len(passes.candidates)


def test_bounds_discard_nearly_all_of_a_low_rank_pool(tune):
    tune(worth_pruning=0)
    rng = np.random.default_rng(7)
    assert scored_share(make_passes(pools.logistic(rng, 3000, 40), "wmocu"), 0.0) < 0.03
    assert scored_share(make_passes(pools.noise(rng, 600, 40), "wmocu"), 0.0) == 1


@pytest.mark.parametrize("name", ["wmocu", "wmocu2", "smocu", "elr", "epig"])
def test_the_race_discards_most_and_keeps_a_winner(name, tune):
    tune(worth_pruning=0)
    tune(targets_per_sample=np.inf)
    rng = np.random.default_rng(8)
    both = pools.wide(rng, 20_600, 12)
    probs, options = both[:600], {"targets": both[600:]}
    assert scored_share(make_passes(probs, name, **options), 0.01) < 0.5
    costs = rng.uniform(1, 1.2, 600)
    merit = fm.score(probs, name, **options) / costs
    for seed in range(3):
        pick = fm.select(probs, name, rtol=0.01, query_costs=costs, seed=seed, **options)
        assert merit[pick.indices[0]] >= 0.99 * merit.max()


@pytest.mark.parametrize("name", ["wmocu", "smocu", "epig"])
def test_the_race_finds_a_winner_that_five_targets_decide(name, eager):
    rng = np.random.default_rng(9)
    probs = 0.5 + 0.02 * rng.normal(size=(100, 16))
    targets = 0.5 + 0.002 * rng.normal(size=(4000, 16))
    targets[rng.choice(4000, 5)] = probs[17] = np.arange(16) % 2
    assert fm.score(probs, name, targets=targets).argmax() == 17
    for seed in range(10):
        assert fm.select(probs, name, targets=targets, rtol=0.05, seed=seed).indices[0] == 17


def test_a_race_with_no_positive_score_finishes_exactly(eager):
    rng = np.random.default_rng(10)
    probs, targets = rng.uniform(0.49, 0.51, (50, 8)), np.tile([0.9] * 7 + [0.4], (3000, 1))
    pick = fm.select(probs, "elr", targets=targets, rtol=0.1, seed=0)
    assert pick.stuck
    assert pick.scores[0] == 0
