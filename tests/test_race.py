"""The betting test as a bound, and the search that is built on it against the plain sweep."""

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_array_equal
from sweeps import assert_same_scores, cases, make_passes, plain

import fastmocu as fm
from fastmocu import _tuning
from fastmocu._progress import SILENT
from fastmocu._samples.scoring.bounds import NarrowBounds
from fastmocu._samples.scoring.scoring import SweepScorer
from fastmocu._select import betting, race, search, ties
from fastmocu._select.contest import Contest
from fastmocu._select.request import Request
from fastmocu._select.scorer import Scorer, TargetSums

RACED = ["wmocu", "wmocu2", "smocu", "elr", "epig"]


def running_tally(z, drawn):
    z = z[:, :drawn]
    return betting.Tally(drawn, z.sum(1), np.square(z).sum(1), np.ones(len(z)), z.max(1))


# The first hide their mean in rare draws at the top. The last has a long tail downwards.
@pytest.mark.parametrize(
    "values, chances",
    [
        ([0, 1], [0.99, 0.01]),
        ([0.1, 1], [0.95, 0.05]),
        ([0, 1], [0.5, 0.5]),
        ([-20, 1], [0.1, 0.9]),
    ],
)
@pytest.mark.parametrize("risk", [0.4, 0.9])
@pytest.mark.slow
def test_betting_wrongly_rejects_less_often_than_its_risk(values, chances, risk):
    z = np.random.default_rng(0).choice(values, (2000, 1200), p=chances)
    mean, ever = np.full(2000, np.dot(values, chances)), np.zeros(2000, bool)
    for drawn in range(4, 1200, 12):
        ever |= betting.is_below(running_tally(z, drawn), mean, risk)
    assert 0 < ever.mean() < risk
    further = mean + 0.1 * (1 - mean) + 0.2 * z.std()
    assert betting.is_below(running_tally(z, 1200), further, risk).all()


@pytest.mark.parametrize("shape", [(0.5, 10), (0.05, 1), (5, 40), (2, 2)])
@pytest.mark.parametrize("risk", [1e-12, 0.1])
def test_a_rejection_comes_soon_after_the_real_wealth_and_never_before(shape, risk):
    z = np.random.default_rng(2).beta(*shape, (300, 1500))
    u = z.mean() * np.linspace(0.9, 1.9, 300)
    x = (u[:, None] - z) / (1 - u[:, None])
    wealth = np.array([np.log1p(stake * x).sum(1) for stake in betting._STAKES]).T
    reached = (wealth >= -np.log(risk * betting._SHARES)).any(1)
    below = betting.is_below(running_tally(z, 1000).plus(running_tally(z[:, 1000:], 500)), u, risk)
    assert betting._SHARES.sum() == pytest.approx(1)
    assert not (below & ~reached).any()
    assert below.sum() >= 0.4 * reached.sum() > 0


def test_the_plan_is_close_to_the_draws_that_it_takes():
    z, u = np.random.default_rng(1).beta(0.5, 10, (200, 8000)), np.full(200, 0.08)
    planned = int(np.median(betting.draws_needed(running_tally(z, 500), u, 1e-12)))
    assert betting.is_below(running_tally(z, planned // 2), u, 1e-12).mean() < 0.1
    assert betting.is_below(running_tally(z, planned * 3 // 2), u, 1e-12).mean() > 0.9


class Table(Scorer, TargetSums):
    """Gains in [0, 1] that are given outright, for a candidate and a target."""

    def __init__(self, gains):
        self.gains = gains

    n_candidates = property(lambda self: len(self.gains))
    share = property(lambda self: np.full(self.gains.shape[1], 1 / self.gains.shape[1]))

    def scores(self, rows, progress):
        return self.gains[rows].mean(axis=1)

    def ceilings(self):
        return np.ones(self.gains.shape[1])

    def moments(self, rows, sample, progress):
        z = self.gains[np.ix_(rows, sample.rows)] * sample.share
        return np.array([z.sum(axis=1), np.square(z).sum(axis=1)])


@pytest.mark.slow
def test_a_race_built_to_lose_its_best_does_so_less_often_than_its_risk(eager, tune):
    # The best gains on one target in a hundred. The others gain nearly as much, on every target.
    gains = np.full((40, 20_000), 0.0095)
    gains[0], gains[20:] = np.arange(20_000) % 100 == 0, 0
    table, misses = Table(gains), {}
    for risk in (0.2, 1e-12, 20):  # the last is no risk at all, and shows that misses are possible
        tune(risk=risk, least_saving=0.2)
        request = Request(1, "top", None, 0.0, None, _tuning.current())
        misses[risk] = 0
        for seed in range(150):
            contest = Contest(
                table.scores, table.n_candidates, request, 1, np.random.default_rng(seed), SILENT
            )
            race.race(race.ExactBounds(table, table.moments), table.share, contest)
            assert (contest.alive < 20).all()
            misses[risk] += 0 not in contest.finalists()
    assert misses[1e-12] == 0
    assert misses[0.2] < 0.2 * 150 < misses[20]


@pytest.mark.parametrize("name", [*RACED, fm.WeightedMOCU(c=6)])
@pytest.mark.parametrize("make", pools.ALL)
@pytest.mark.slow
def test_picks_and_ties_are_those_of_the_full_sweep(make, name, eager):
    rng = np.random.default_rng(6)
    for seed, (probs, options) in enumerate(cases(make, 200)):
        if name == "epig":
            options.pop("loss", None)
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


def test_the_race_leaves_the_callers_generator_alone(eager):
    rng = np.random.default_rng(7)
    fm.select(pools.wide(np.random.default_rng(0), 500, 12), seed=rng)
    assert rng.random() == np.random.default_rng(7).random()


@pytest.fixture
def work(monkeypatch):
    """The pairs that each kind of pass has covered."""
    pairs = dict.fromkeys(["on_sample", "on_all", "scores"], 0)

    def count(owner, name, size):
        original = getattr(owner, name)

        def counted(self, rows, *rest):
            pairs[name] += size(self, rows, *rest)
            return original(self, rows, *rest)

        monkeypatch.setattr(owner, name, counted)

    def exact(scorer, rows, _):
        return (scorer.n_candidates if rows is None else len(rows)) * len(scorer.share)

    count(NarrowBounds, "on_sample", lambda _, rows, sample, __: len(rows) * len(sample.rows))
    count(NarrowBounds, "on_all", lambda self, rows, _: len(rows) * len(self._passes.share))
    count(SweepScorer, "scores", exact)
    return pairs


@pytest.mark.parametrize("name", RACED)
@pytest.mark.parametrize("make", [pools.wide, pools.logistic])
@pytest.mark.slow
def test_by_default_a_large_pool_takes_few_of_its_pairs(make, name, work):
    probs = make(np.random.default_rng(8), 30_000, 40)
    pick = fm.select(probs, name, seed=0)
    assert work["scores"] < 0.02 * 30_000**2
    if make is pools.wide:  # on the other, screening leaves so little that a race may not pay
        assert sum(work.values()) < 0.25 * 30_000**2
    rivals = np.argsort(fm.score(probs, name, targets=probs[:200]))[-300:]
    assert pick.scores[0] >= fm.score(probs[rivals], name, targets=probs).max() * (1 - 1e-10)


@pytest.mark.parametrize("cost, sifted", [(0.25, True), (1.25, False)], ids=["x86", "ARM"])
def test_the_sift_runs_only_where_narrow_products_are_cheaper(cost, sifted, tune, work):
    tune(narrow_product_cost=cost, worth_pruning=0, candidates_per_pass=1)
    probs = pools.noise(np.random.default_rng(8), 2000, 200)
    assert fm.select(probs, "epig").indices[0] == plain(probs, "epig").argmax()
    assert (work["on_all"] > 0) == sifted


def test_a_few_candidates_are_raced_on_many_targets(work):
    probs = pools.wide(np.random.default_rng(8), 100_000, 64)
    fm.select(probs[:1000], "epig", targets=probs, seed=0)
    assert sum(work.values()) < 0.25 * 1000 * 100_000


@pytest.mark.parametrize("pool", ["copies", "zeros"])
def test_finding_that_nothing_can_be_pruned_takes_little(pool, work):
    rng = np.random.default_rng(9)
    targets = pools.wide(rng, 8000, 100)
    probs = np.tile(targets[0] if pool == "copies" else 0.5 + 1e-7 * targets[0], (6000, 1))
    fm.select(probs, "elr", targets=targets, seed=0)
    assert work["scores"] < 1.01 * 6000 * 8000
    assert work["on_sample"] + work["on_all"] < 0.1 * 6000 * 8000


def finalists(passes, rtol=0.0):
    request = Request(1, "top", None, rtol, None, _tuning.current())
    return search.leaders(SweepScorer(passes), request, 1, 0, SILENT)


def test_a_pool_whose_scores_are_all_negative_is_pruned(eager):
    rng = np.random.default_rng(10)
    probs, targets = pools.wide(rng, 400, 16), pools.wide(rng, 3000, 16)
    criterion = fm.WeightedMOCU(c=40)
    scores = plain(probs, criterion, targets=targets)
    probs, scores = probs[scores < 0], scores[scores < 0]
    found = finalists(make_passes(probs, criterion, targets=targets))
    assert len(found.rows) < 0.2 * len(probs)
    assert found.rows[found.scores.argmax()] == scores.argmax()


def test_the_few_positive_scores_are_found_among_zeros(eager):
    rng = np.random.default_rng(11)
    probs, targets = rng.uniform(0.49, 0.51, (500, 8)), np.tile([0.6] * 7 + [0.1], (3000, 1))
    probs[[77, 300], -1] = 0.99, 0.98
    found = finalists(make_passes(probs, "elr", targets=targets))
    assert len(found.rows) <= 8
    assert found.rows[found.scores.argmax()] == 77


@pytest.mark.parametrize("name", RACED)
def test_rtol_keeps_a_winner(name, eager):
    rng = np.random.default_rng(8)
    both = pools.wide(rng, 8600, 12)
    probs, options = both[:600], {"targets": both[600:]}
    assert len(finalists(make_passes(probs, name, **options), 0.01).rows) < 100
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
        assert fm.select(probs, name, targets=targets, seed=seed).indices[0] == 17


def test_a_race_with_no_positive_score_finishes_exactly(eager):
    rng = np.random.default_rng(10)
    probs, targets = rng.uniform(0.49, 0.51, (50, 8)), np.tile([0.9] * 7 + [0.4], (3000, 1))
    pick = fm.select(probs, "elr", targets=targets, seed=0)
    assert pick.stuck
    assert pick.scores[0] == 0


@pytest.mark.parametrize("name", ["wmocu", "brier"])
def test_long_rows_are_raced_on_their_exact_gains(name, eager, tune):
    tune(whole_samples=8, always_use_gram=False)
    probs = pools.wide(np.random.default_rng(12), 700, 2100 if name == "brier" else 12)
    assert fm.select(probs, name).indices[0] == plain(probs, name).argmax()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", naive.LOOK_AHEAD)
@pytest.mark.slow
def test_a_gaussian_process_is_raced_too(name, classes, eager, monkeypatch):
    discarded, run = [], race._Race.run

    def counted(self, first):
        entered, all_tied = len(self._contest.alive), run(self, first)
        discarded.append(entered - len(self._contest.alive))
        return all_tied

    monkeypatch.setattr(race._Race, "run", counted)
    X = np.random.default_rng(13).normal(size=(500, 3))
    learner = fm.Learner(fm.models.GaussianProcess(X, classes), name, repeats=True, seed=0)
    learner.tell(np.arange(20), X[:20, :classes].argmax(axis=1))
    assert_array_equal(learner.ask(2, batch_rule="top").indices, np.argsort(-learner.scores())[:2])
    assert sum(discarded) > 250
