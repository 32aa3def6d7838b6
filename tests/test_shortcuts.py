"""The exact sweep's shortcuts, each against the plain sweep or the definition."""

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr
from sweeps import assert_same_scores, cases, make_passes, plain

import fastmocu as fm
from fastmocu._epilogues.interface import NEVER
from fastmocu._jit.compile import one_thread
from fastmocu._jit.vector import LANES
from fastmocu._progress import SILENT
from fastmocu._samples.kernels.panel_products import LISTED
from fastmocu._samples.pool import Pool
from fastmocu._samples.scoring import exact, many_samples
from fastmocu._samples.scoring.baselines import EntropyTable
from fastmocu._samples.scoring.centring import centre_for_sweep, without_twins
from fastmocu._samples.scoring.exact import Probe
from fastmocu._samples.scoring.gram import Gram
from fastmocu._samples.scoring.target_cache import TargetCache


@pytest.mark.parametrize("name", ["wmocu", "elr"])
@pytest.mark.parametrize("make", pools.ALL)
def test_the_staircase_changes_no_bit(make, name):
    for probs, options in cases(make):
        passes = make_passes(probs, name, **options)
        screened = passes.over_pairs(exact.pairwise_sums, None, SILENT)[0] * passes.loss.scale
        assert_array_equal(screened, plain(probs, name, **options))


@pytest.mark.parametrize("name", ["wmocu", "elr", "smocu"])
@pytest.mark.parametrize("make", [pools.logistic, pools.coarse, pools.rare])
def test_targets_that_are_packed_again_change_no_bit(make, name, small_chunks):
    for probs, options in cases(make, 150):
        passes = make_passes(probs, name, budget=0, **options)
        for rows in (np.arange(3), None):  # few candidates leave out the most targets
            scores = passes.over_pairs(exact.pairwise_sums, rows, SILENT)[0] * passes.loss.scale
            assert_array_equal(scores, plain(probs, name, **options)[: len(scores)])


@pytest.mark.parametrize("visited", [False, True])
@pytest.mark.parametrize("budget", [0, 1 << 30])
def test_a_matrix_that_is_added_up_on_the_way_is_the_same(budget, visited, small_chunks):
    for probs, options in cases(pools.logistic, 150):
        passes = make_passes(probs, "wmocu", budget=budget, **options)
        if visited:
            passes.over_targets(TargetCache.regret)
        passes.expect_gram()
        passes.over_pairs(exact.pairwise_sums, np.arange(3), SILENT)
        expected = make_passes(probs, "wmocu", **options).gram().matrix
        assert_same_scores(passes.gram().matrix, expected)


@pytest.mark.parametrize("loss", [None, [[0, 1], [4, 0]], [[0, 1], [2, 3]]])
@pytest.mark.parametrize("size", [LANES - 1, LANES, LANES + 1, 3 * LANES - 1])
def test_two_classes_at_every_length_of_the_last_vector(size, loss):
    rng = np.random.default_rng(size)
    probs, weights = pools.logistic(rng, 40, size), pools.uneven(rng, size)
    probs[:4] = [[0.5], [0.5], [0.6], [0.4]]
    probs[1:4, -1] = 0.9, 0.1, 0.5  # only the last sample could change a label
    for name in ("wmocu", "smocu"):
        expected = naive.score(probs, name, weights=weights, loss=loss)
        assert_allclose(fm.score(probs, name, weights=weights, loss=loss), expected, atol=1e-13)


def test_the_staircase_is_a_small_part_of_a_narrow_prior():
    probs = pools.logistic(np.random.default_rng(0), 2000, 50, width=0.1)
    live, flippable, *_ = Probe.of(make_passes(probs, "wmocu"))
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


def forest(rng, n, s, c, impure=0.0):
    """One-hot votes, most of them for a few classes, with a share of leaves that are mixed."""
    odds = rng.dirichlet(np.full(c, 0.3), n).cumsum(axis=1)
    votes = np.eye(c)[(rng.random((n, s, 1)) > odds[:, None, :-1]).sum(axis=2)]
    mixed = rng.random((n, s, 1)) < impure
    return np.where(mixed, 0.7 * votes + 0.3 * np.roll(votes, 1, axis=2), votes)


def only_block(passes):
    (cache,) = passes.over_targets(lambda cache: cache)
    (block,) = cache.blocks()
    return block


@pytest.mark.parametrize("name", naive.LOOK_AHEAD)
@pytest.mark.parametrize("n, s, c, impure", [(40, 70, 12, 0), (9, 5, 26, 0), (50, 130, 9, 0.2)])
@pytest.mark.slow
def test_sparse_rows(name, n, s, c, impure):
    rng = np.random.default_rng(4)
    probs, weights = forest(rng, n, s, c, impure), pools.uneven(rng, s)
    assert only_block(make_passes(probs, name)).columns.layout in LISTED
    for options in ({}, {"weights": weights}):
        expected = naive.score(probs, name, **options)
        assert_allclose(fm.score(probs, name, **options), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("make", [pools.rare, lambda *shape: forest(*shape)])
@pytest.mark.parametrize("name", ["wmocu", "elr", "brier"])
def test_outcomes_apart_keep_the_digits_of_tiny_scores(make, name):
    rng = np.random.default_rng(5)
    probs, weights = make(rng, 6, 5, 6), np.r_[1, rng.random(4) * 1e-30]
    expected = naive.exact_score(probs, name, weights, probs)
    actual = fm.score(probs, name, weights=weights)
    assert_allclose(actual, expected, rtol=0, atol=1e-9 * expected.max())


@pytest.mark.parametrize("name", naive.LOOK_AHEAD)
def test_sparse_rows_keep_the_digits_of_votes_by_light_trees(name):
    rng = np.random.default_rng(6)
    probs, weights = forest(rng, 30, 40, 6), np.where(np.arange(40) < 8, 1, 1e-20)
    targets = np.eye(6)[np.where(weights < 1, rng.integers(1, 6, (25, 1)), 0)]
    dense = fm.score(probs, name, weights=weights, targets=targets + 1e-200)
    assert_same_scores(fm.score(probs, name, weights=weights, targets=targets), dense)


@pytest.mark.parametrize("even", [True, False])
def test_a_lone_vote_is_swept_once(even):
    rng = np.random.default_rng(5)
    probs = forest(rng, 90, 12, 8, impure=0.1)
    weights = np.full(12, 1 / 12) if even else naive.normalised(pools.uneven(rng, 12), 12)
    chunk = centre_for_sweep(Pool(probs, "probs").read(0, 90), weights)
    fewer, left_out, twins = without_twins(chunk, weights)
    assert len(left_out) > len(chunk.order) / 10
    assert sorted([*fewer.order, *left_out]) == sorted(chunk.order)
    assert set(twins) <= set(fewer.order)
    assert_same_scores(
        fm.score(probs, weights=weights), naive.score(probs, "wmocu", weights=weights)
    )


def test_only_the_rivals_that_matter_are_kept():
    probs = pools.logistic(np.random.default_rng(6), 200, 40, 30)
    summary = only_block(make_passes(probs, "wmocu")).summary
    assert len(summary.values) == summary.width.sum() < 0.3 * 200 * 30


@pytest.mark.parametrize("loss", [None, 1 - np.eye(8) + np.tri(8) / 20])
def test_a_learner_follows_labels_that_move_among_the_kept_rivals(loss):
    rng = np.random.default_rng(7)
    probs = pools.logistic(rng, 120, 30, 8, width=0.6)
    learner, before = fm.Learner(probs, loss=loss), None
    for row in range(6):
        learner.tell(row, rng.choice(8, p=probs[row, 0]))
        expected = naive.score(
            probs[:9], "wmocu", weights=learner.model.weights, targets=probs, loss=loss
        )
        assert_allclose(learner.scores()[:9], expected, rtol=0, atol=1e-12)
        before = learner.predict() if before is None else before
    assert (learner.predict() != before).any()


@pytest.mark.parametrize("name", naive.LOOK_AHEAD)
@pytest.mark.parametrize("make", [pools.noise, pools.logistic, pools.one_hot, pools.rare])
def test_blocks_of_samples(make, name, tune):
    for probs, options in [*cases(make, 150), (make(np.random.default_rng(8), 20, 1100), {})]:
        if name in ("epig", "brier"):
            options.pop("loss", None)
        tune(whole_samples=4096)
        expected = plain(probs, name, **options)
        tune(whole_samples=1, chunk_probabilities=30)
        assert_same_scores(plain(probs, name, **options), expected)


@pytest.mark.parametrize("name", ["wmocu", "wmocu2", "elr", "smocu"])
@pytest.mark.parametrize("make", pools.ALL)
def test_blocks_of_samples_that_are_split_and_mirrored(make, name, tune):
    rng, n = np.random.default_rng(11), many_samples._WORTH_SPLITTING + 13
    probs = make(rng, n, 590)
    steep, shares = np.exp(-60 * rng.random(590)), pools.uneven(rng, n)
    for options in ({}, {"weights": steep}, {"target_weights": shares}, {"loss": [[0, 1], [4, 0]]}):
        tune(whole_samples=4096)
        expected = plain(probs, name, **options)
        tune(whole_samples=1)
        assert_same_scores(fm.score(probs, name, **options), expected)


def test_symmetry_spares_products_and_keeps_the_bits_of_copies(tune):
    probs = pools.wide(np.random.default_rng(12), 200, 600)
    probs[190], probs[7] = probs[3], np.r_[0.4, np.full(599, 0.99)]
    tune(whole_samples=1, parallel_nanoseconds=0)
    passes = make_passes(probs, "wmocu")
    tile = many_samples._candidates(passes.candidates, slice(0, 200), passes.weights)
    summary = only_block(passes).summary
    picks = np.arange(len(summary.values))
    mirrored = set(many_samples._mirrored(tile, passes._cache, summary, picks))
    assert len(mirrored) > 150
    assert not mirrored & {3, 7, 190}
    scores = fm.score(probs)
    assert scores[3] == scores[190]
    with one_thread():
        assert_array_equal(fm.score(probs), scores)
    assert_allclose(scores[:9], naive.score(probs[:9], "wmocu", targets=probs), rtol=1e-9)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.slow
def test_many_samples_in_a_learner_that_leaves_some_out(lazy):
    rng = np.random.default_rng(9)
    probs, weights = pools.wide(rng, 30, 9000), rng.random(9000) * (np.arange(9000) % 3 > 0)
    pool = fm.LazyProbs(lambda rows: probs[rows], np.arange(30)) if lazy else probs
    learner = fm.Learner(fm.models.Particles(pool, weights=weights))
    learner.tell(np.arange(8), np.arange(8) % 2)
    expected = naive.score(probs[8:], "wmocu", weights=learner.model.weights, targets=probs)
    pick = learner.ask()
    assert pick.indices[0] == 8 + expected.argmax()
    assert pick.scores[0] == pytest.approx(expected.max(), rel=1e-10)


@pytest.mark.parametrize("make", pools.ALL)
@pytest.mark.parametrize("c", [2, 3])
def test_a_bald_learner_picks_as_its_exact_scores_do(make, c, eager):
    rng = np.random.default_rng(10)
    probs, costs = make(rng, 90, 600, c), rng.choice([1.0, 1.3], 90)
    learner = fm.Learner(probs, "bald", query_costs=costs, repeats=True, seed=0)
    for _ in range(4):
        merit, rows = learner.scores() / costs, learner.ask(3, batch_rule="top").indices
        assert_allclose(merit[rows], np.sort(merit)[:-4:-1], rtol=1e-11)
        learner.tell(rows[0], naive.classes(probs)[rows[0], 0].argmax())
        assert learner.mocu == pytest.approx(fm.mocu(probs, weights=learner.model.weights))


@pytest.mark.parametrize("make", pools.ALL)
@pytest.mark.parametrize("c", [2, 5])
def test_the_table_of_entropies_is_within_its_error(make, c):
    rng = np.random.default_rng(11)
    probs, weights = make(rng, 40, 19, c), np.eye(19)[3]
    table = EntropyTable(Pool(probs, "probs"), SILENT)
    expected = entr(naive.classes(probs)[:, 3]).sum(axis=1)
    assert np.abs(table.mean(weights) - expected).max() <= table.error < 1e-4


@pytest.mark.parametrize("name", ["bald", "margin"])
def test_a_step_of_a_baseline_reads_the_pool_once(name, eager):
    probs, reads = pools.wide(np.random.default_rng(12), 300, 20), []
    lazy = fm.LazyProbs(lambda rows: reads.append(len(rows)) or probs[rows], np.arange(300))
    learner = fm.Learner(lazy, name)
    for _ in range(4):
        reads.clear()
        learner.tell(learner.ask().indices, [1])
    assert 300 <= sum(reads) < 400


@pytest.mark.slow  # each case compiles a kernel of its own
@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("name", ["wmocu", "elr", "smocu"])
def test_scores_in_float32_keep_to_their_tolerance(name, n_classes, tune):
    tune(rows_for_singles=0)
    rng = np.random.default_rng(0)
    probs, weights = pools.wide(rng, 300, 150, n_classes), rng.random(150) ** 8
    exact, rough = naive.score(probs, name, weights=weights), {"weights": weights, "rtol": 1e-4}
    assert 1e-11 < abs(fm.score(probs, name, **rough) - exact).max() / exact.max() < 1e-5


def test_scores_that_float32_would_lose_are_worked_out_exactly(tune):
    tune(rows_for_singles=0)
    probs = pools.wide(np.random.default_rng(1), 100, 20)
    weights = np.r_[1, np.full(19, 1e-25)]
    exact = fm.score(probs, weights=weights)
    assert exact.max() > 0
    np.testing.assert_array_equal(fm.score(probs, weights=weights, rtol=0.01), exact)


@pytest.mark.parametrize("name", ["bald", "margin", "brier"])
def test_criteria_with_no_sweep_ignore_the_tolerance(name):
    probs = pools.wide(np.random.default_rng(2), 600, 10)
    np.testing.assert_array_equal(fm.score(probs, name, rtol=0.1), fm.score(probs, name))
    with pytest.raises(ValueError, match="rtol must be"):
        fm.score(probs, name, rtol=1)
