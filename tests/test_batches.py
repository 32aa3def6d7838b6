"""Greedy batches, against greedy selection on the joint outcome with nothing left out."""

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu._samples.pool import all_classes
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring.path_gains import _Rounds
from fastmocu._samples.scoring.paths import Paths
from fastmocu._samples.scoring.scoring import sampled_scoring
from fastmocu._sampling import thin
from fastmocu._select.varied import discount_copies
from fastmocu._tuning import Effort, Tuning
from fastmocu.criteria import _resolve, _resolve_loss

CONDITIONING = [*naive.LOOK_AHEAD, "bald"]


def joint_gain(probs, rows, name, **options):
    """The score of one experiment whose outcome is all the labels of `rows`."""
    joint = np.ones((probs.shape[1], 1))
    for like in naive.classes(probs[list(rows)]):
        joint = (joint[:, :, None] * like[:, None, :]).reshape(len(joint), -1)
    options.setdefault("targets", probs)
    return naive.score(joint[None], name, **options)[0]


def assert_greedy(probs, picks, name, costs=None, exclude=(), **options):
    """Each pick adds as much joint gain per unit cost as any other open candidate would."""
    costs = np.ones(len(probs)) if costs is None else costs
    before = 0.0
    for k, pick in enumerate(picks):
        others = [i for i in range(len(probs)) if i not in (*picks[:k], *exclude)]
        after = {i: joint_gain(probs, [*picks[:k], i], name, **options) for i in others}
        best = max((after[i] - before) / costs[i] for i in others)
        assert (after[pick] - before) / costs[pick] == pytest.approx(best, rel=1e-9, abs=1e-14)
        before = after[pick]


def share_of_exact(distinct, copies, picks, name):
    """The picks' joint gain over that of exact greedy selection; row i is distinct[copies[i]]."""
    options = {"target_weights": np.bincount(copies, minlength=len(distinct))}
    exact = []
    for _ in picks:
        gains = [joint_gain(distinct, [*exact, i], name, **options) for i in range(len(distinct))]
        exact.append(int(np.argmax(gains)))
    return joint_gain(distinct, copies[picks], name, **options) / max(gains)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", CONDITIONING)
def test_small_pools_are_exactly_greedy(name, n_classes):
    rng = np.random.default_rng(1)
    probs, weights = pools.wide(rng, 12, 15, n_classes), rng.random(15)
    pick = fm.select(probs, name, batch_size=4, weights=weights, seed=0)
    assert_greedy(probs, pick.indices, name, weights=weights)
    assert_allclose(pick.scores, naive.score(probs, name, weights=weights)[pick.indices])


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", CONDITIONING)
def test_loss_costs_exclusions_and_separate_targets(name, lazy):
    rng = np.random.default_rng(2)
    probs, costs = pools.wide(rng, 14, 10), rng.uniform(1, 4, 14)
    options = {
        "targets": pools.wide(rng, 9, 10, 3),
        "target_weights": pools.uneven(rng, 9),
        "weights": np.r_[0, rng.random(9)],
        "loss": rng.uniform(1, 3, (3, 3)) * (1 - np.eye(3)) if name in naive.WITH_LOSS else None,
    }
    exclude = np.argsort(fm.score(probs, name, **options) / costs)[[-1, -3]]
    pool = fm.LazyProbs(lambda rows: rows, probs) if lazy else probs
    pick = fm.select(pool, name, batch_size=4, query_costs=costs, exclude=exclude, **options)
    assert_greedy(probs, pick.indices, name, costs, exclude, **options)


def test_a_learner_conditions_on_its_labels_and_is_left_as_it_was():
    probs = pools.wide(np.random.default_rng(3), 12, 60)
    learner = fm.Learner(probs, seed=0)
    learner.tell([2, 7], [1, 0])
    before = learner.scores()
    picks = learner.ask(3, exclude=[5]).indices
    assert_greedy(probs, picks, "wmocu", exclude=[2, 7, 5], weights=learner.model.weights)
    assert_array_equal(learner.scores(), before)


@pytest.mark.parametrize("jitter", [0, 1e-4])
@pytest.mark.parametrize("name", ["wmocu", "epig", "bald"])
@pytest.mark.slow
def test_pools_full_of_duplicates(name, jitter, tune):
    tune(batch_effort=Effort(64, 64, 512))
    shares = {"greedy": [], "top": []}
    for seed in range(3):
        rng = np.random.default_rng(seed)
        distinct, copies = pools.logistic(rng, 20, 30, dimension=8, width=3), np.arange(3000) % 20
        probs = distinct[copies] * (1 - jitter * rng.random((3000, 30)))
        for rule, found in shares.items():
            picks = fm.select(probs, name, batch_size=4, batch_rule=rule, seed=seed).indices
            found.append(share_of_exact(distinct, copies, picks, name))
    assert min(shares["greedy"]) > 0.95
    assert max(shares["top"]) < 0.7


def test_a_few_distinct_rows_are_found_among_many_copies(tune):
    """Eight hypotheses, and a row for each of their three bits. All three rows score the same."""
    tune(batch_effort=Effort(64, 64, 512))
    bits = (np.arange(8) >> np.arange(3)[:, None] & 1).astype(float)
    kind = np.r_[np.zeros(20_000, int), 1, 2]
    noise = np.array([0.0, 0.01, 0.02])[:, None]
    probs = abs(bits - noise)[kind]
    assert list(kind[fm.select(probs, batch_size=3, targets=bits, seed=0).indices]) == [0, 1, 2]


def test_rows_with_equal_scores_are_not_taken_for_copies():
    bits = (np.arange(16) >> np.arange(4)[:, None] & 1).astype(float)
    kind = np.arange(6000) % 4
    picks = fm.select(bits[kind], batch_size=4, targets=bits, seed=0).indices
    assert sorted(kind[picks]) == [0, 1, 2, 3]


def test_a_noisy_query_is_repeated_when_that_is_best(tune):
    tune(batch_effort=Effort(64, 64, 512))
    kind = np.arange(1000) % 100
    probs = 0.5 + np.where(kind == 0, 0.1, kind / 5000)[:, None] * np.array([-1, 1, 0.5])
    assert not kind[fm.select(probs, "epig", batch_size=5, seed=0).indices].any()


def test_sampled_paths_lose_little(tune):
    probs = pools.wide(np.random.default_rng(4), 60, 40)
    exact = fm.select(probs, "brier", batch_size=7, seed=0).indices
    tune(batch_effort=Tuning().batch_effort._replace(paths=8))
    sampled = fm.select(probs, "brier", batch_size=7, seed=0).indices
    assert joint_gain(probs, sampled, "brier") > 0.95 * joint_gain(probs, exact, "brier")


def test_the_few_targets_that_matter_are_in_the_sample(tune):
    tune(batch_effort=Tuning().batch_effort._replace(targets=32))
    rng = np.random.default_rng(5)
    probs, targets = pools.noise(rng, 10, 12), 0.5 + 1e-6 * rng.normal(size=(2000, 12))
    targets[::400] = pools.noise(rng, 5, 12)
    picks = fm.select(probs, "brier", batch_size=4, targets=targets, seed=0).indices
    assert_greedy(probs, picks, "brier", targets=targets)


@pytest.mark.parametrize(("name", "rtol"), [("wmocu", 0), ("elr", 0), ("epig", 0.05)])
def test_a_pruned_first_pick_still_gives_exact_scores(name, rtol, tune):
    probs = pools.logistic(np.random.default_rng(6), 3000, 30, width=0.5)
    options = {"batch_size": 4, "exclude": np.arange(0, 3000, 3), "seed": 0}
    plain = fm.select(probs, name, **options)
    tune(batch_effort=Effort(64, 128, 512))
    tune(worth_pruning=0)
    pick = fm.select(probs, name, rtol=rtol, **options)
    assert (pick.indices % 3).all()
    assert_allclose(pick.scores, naive.score(probs[pick.indices], name, targets=probs))
    assert pick.scores[0] >= plain.scores[0] * (1 - rtol - 1e-9)
    assert joint_gain(probs, pick.indices, name) > 0.95 * joint_gain(probs, plain.indices, name)


@pytest.mark.parametrize("make", pools.ALL)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_awkward_pools_give_valid_batches(make, n_classes, tune):
    tune(batch_effort=Effort(4, 33, 16))
    rng = np.random.default_rng(7)
    probs, weights = make(rng, 150, 9, n_classes), pools.uneven(rng, 9)
    exclude = rng.random(150) < 0.05
    for name, size in zip(CONDITIONING, [40, 3, 5, np.sum(~exclude), 2, 9, 34], strict=True):
        pick = fm.select(probs, name, batch_size=size, weights=weights, exclude=exclude, seed=0)
        scores = fm.score(probs, name, weights=weights)
        assert len(set(pick.indices)) == size and not exclude[pick.indices].any()
        assert_allclose(pick.scores, scores[pick.indices], rtol=1e-9)
        assert pick.scores[0] == pytest.approx(scores[~exclude].max(), rel=1e-9, abs=0)


@pytest.mark.filterwarnings("ignore:.*the pick is arbitrary")
@pytest.mark.parametrize("name", CONDITIONING)
@pytest.mark.parametrize("weights", [None, [0, 1, 0]])
def test_with_nothing_to_gain_the_batch_is_random(name, weights):
    probs = np.full((5000, 3), 0.9) if weights is None else np.tile([0.1, 0.9, 0.4], (5000, 1))
    pick = fm.select(probs, name, batch_size=50, weights=weights, seed=0)
    assert not pick.scores.any()
    assert len(set(pick.indices)) == 50 and 1500 < pick.indices.mean() < 3500


def test_a_batch_can_gain_where_single_labels_are_stuck():
    probs = np.array([[0.5, 0.5], [0.1, 0.7], [0.1, 0.7], [0.1, 0.7]])
    options = {"weights": [0.1, 0.9], "targets": [[0.0, 0.9]]}
    assert not fm.score(probs, "elr", **options).any()
    batches = [fm.select(probs, "elr", batch_size=3, seed=seed, **options) for seed in range(12)]
    assert all(pick.stuck for pick in batches)
    assert all(pick.indices[1] != 0 for pick in batches if pick.indices[0] != 0)


def test_picks_past_the_look_ahead_cover_the_pool():
    rng = np.random.default_rng(12)
    kind = np.arange(3000) % 60
    probs = pools.noise(rng, 60, 25)[kind] * (1 - 1e-3 * rng.random((3000, 25)))
    picks = fm.select(probs, batch_size=90, targets=probs[:60], seed=0).indices
    assert len(set(kind[picks])) == 60  # a draw of 90 would leave out about 13


def test_useless_candidates_come_last():
    rng = np.random.default_rng(13)
    probs = np.r_[np.repeat(pools.one_hot(rng, 5, 8), 10, axis=0), rng.random((50, 1)) * np.ones(8)]
    useful = np.flatnonzero(fm.score(probs))
    picks = fm.select(probs, batch_size=len(useful), seed=0).indices
    assert_array_equal(np.sort(picks), useful)


def test_the_seed_fixes_the_batch():
    probs = pools.one_hot(np.random.default_rng(8), 80, 20)
    first, again, other = (fm.select(probs, batch_size=40, seed=s).indices for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert list(first) != list(other)


def test_entropy_takes_the_top_scores():
    probs = pools.noise(np.random.default_rng(9), 30, 6)
    best = np.argsort(-naive.score(probs, "entropy"))[:5]
    assert_array_equal(fm.select(probs, "entropy", batch_size=5).indices, best)


def path_gains(probs, name, picks, work, seed):
    """Every row's gain after `picks`, from one round with this much work."""
    posterior = Posterior.checked(probs, None, None, None)
    loss = _resolve_loss(None, posterior.targets.n_classes, _resolve(name), None)
    scoring = sampled_scoring(_resolve(name), loss, 0, 0, Tuning())
    rng, after = np.random.default_rng(seed), Paths(np.ones(1), posterior.weights[None])
    rows = posterior.candidates.read(0, len(probs))
    for pick in picks:
        after = after.after(all_classes(rows)[pick], 1000, rng)

    def task(scorer):
        return _Rounds(scorer.passes, work, None, rng).gains(rows, after, None)[1], 1.0

    return scoring.run(posterior, task)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("name", naive.LOOK_AHEAD)
def test_gains_along_all_paths_are_the_plain_ones(name, n_classes):
    probs = pools.wide(np.random.default_rng(10), 30, 37, n_classes)
    probs[7] = probs[7, 0]  # it teaches nothing
    plain = [
        joint_gain(probs, [0, 1, i], name) - joint_gain(probs, [0, 1], name) for i in range(30)
    ]
    assert_allclose(path_gains(probs, name, [0, 1], 1e9, 0), plain, atol=1e-14)


def test_gains_on_a_sample_of_pairs_are_unbiased():
    probs = pools.wide(np.random.default_rng(11), 30, 20, 3)
    exact = path_gains(probs, "wmocu", [0, 1, 2], 1e9, 0)
    drawn = np.array([path_gains(probs, "wmocu", [0, 1, 2], 100, seed) for seed in range(150)])
    assert drawn.std(axis=0).min() > 0
    assert (abs(drawn.mean(axis=0) - exact) < 4 * drawn.std(axis=0) / np.sqrt(150)).all()


@pytest.mark.slow
def test_narrowing_the_shortlist_in_rounds_loses_little(tune):
    probs = pools.wide(np.random.default_rng(12), 500, 30, 3)
    picks = fm.select(probs, batch_size=4, seed=0).indices
    best = max(joint_gain(probs, [*picks[:3], i], "wmocu") for i in range(0, 500, 4))
    tune(batch_small_work=0)
    least = fm.select(probs, batch_size=4, seed=0).indices
    assert joint_gain(probs, picks, "wmocu") > 0.99 * best
    assert joint_gain(probs, least, "wmocu") > 0.9 * best


def test_thinning_keeps_large_entries_and_is_unbiased():
    rng = np.random.default_rng(11)
    mass = np.r_[50, 0, 20, rng.random(17)]
    total = np.zeros(20)
    for _ in range(4000):
        kept, inclusion = thin(mass, 6, rng)
        assert len(kept) == 6 and list(kept[:2]) == [0, 2] and list(inclusion[:2]) == [1, 1]
        total[kept] += mass[kept] / inclusion
    assert_allclose(total.sum() / 4000, mass.sum())
    assert_allclose(total / 4000, mass, atol=0.06)


def test_copies_are_discounted_cheapest_first():
    scores = np.array([6.0, 6, 1, 6, 6, 0, 0])
    merit = np.array([3.0, 6, 1, 1.5, -np.inf, 0, 0])
    discounted = discount_copies(scores, merit, np.random.default_rng(0))
    assert_array_equal(discounted, [1.5, 6, 1, 0.5, -np.inf, 0, 0])
