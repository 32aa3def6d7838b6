"""Claims that a user's own choices must not bend: imports, follow-ups, gone rows, heavy tails."""

import copy
import itertools

import numpy as np
import pytest

import fastmocu as fm
from fastmocu import models
from fastmocu._goals.betting import Quantity, Sample
from fastmocu._goals.finding import Picks
from fastmocu._labels.choices import periods, search_order
from fastmocu._labels.record import GONE, Asked, Drawn, Record, Skipped, Told, Withdrawn

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*effective sample size")

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (1000, 2))
Y = (X[:, 0] > 0.6).astype(int)
NONE = np.empty(0, int)


def told(*rows):
    return Told(list(rows), [0] * len(rows))


def drawn(*rows):
    return Drawn(np.array(rows), 99, NONE)


def unlabelled(learner):
    return np.setdiff1d(np.arange(len(X)), learner.history.indices)


def test_a_longer_record_leaves_the_shorter_as_it_was():
    start = Record().extended(told(1, 2), Skipped([3]))
    one, other = start.extended(Withdrawn([1, 3])), start.extended(drawn(4, GONE), told(4, 3))
    views = [([y.row for y in r.labels], r.skipped, r.waiting) for r in (one, other, start)]
    assert views == [([2], set(), []), ([1, 2, 4, 3], set(), []), ([1, 2], {3}, [])]
    assert [label.row for label in other.training] == [1, 2, 3] and not Record().events


@pytest.mark.parametrize(
    ("later", "is_steered"),
    [
        ([Asked([2, 3], "wmocu"), told(3), told(2)], False),
        ([Asked([2], "wmocu"), told(2), Withdrawn([2]), told(2)], False),
        ([told(9), Withdrawn([9]), Skipped([5])], False),
        ([told(2)], True),
        ([Withdrawn([1])], True),
        ([Asked([2], "wmocu", is_free=False), told(2)], True),
        ([Asked([2, 3, 4, 5], "wmocu"), told(5)], True),
    ],
)
def test_which_changes_an_audit_could_have_shaped(later, is_steered):
    (period,) = periods(Record().extended(told(1), drawn(9), *later))
    assert (period.end is not None) == is_steered


def test_a_search_keeps_the_order_of_its_picks():
    record = Record().extended(
        Asked([7], "wmocu"),
        Asked([8], "find", "other"),
        Asked([1, 2, 3, 4], "find", "a"),
        told(3, 7, 8, 9),
        Asked([5, 2, 6], "find", "a"),
        told(2, 5),
    )
    assert list(search_order(record, "a").items()) == [(1, 2), (2, 2), (3, 2), (5, 4)]


@pytest.mark.parametrize("guess", [None, [0.9, 0.1, 0.8, 0.0, 0.3, 1.0]])
def test_deleting_the_drawn_mistakes_keeps_the_risk(guess):
    values, failures = np.array([1.0, 1, 0, 1, 0, 0]), []
    for order in map(np.array, itertools.permutations(range(6), 4)):
        gone = order[values[order] == 1]
        here = np.delete(np.arange(6), gone)
        rows = np.where(np.isin(order, gone), GONE, here.searchsorted(order))
        known = np.isin(here, order)
        ends = np.where(known, values[here], 0), np.where(known, values[here], 1)
        quantity = Quantity(*ends, np.array(guess or [0.5] * 6)[here], 0, 1, 0.01, guess and 1)
        sample = Sample([Drawn(rows, len(here), NONE, len(gone))], np.ones(len(here), bool))
        failures.append(sample.game(quantity, ~known).rules_out(values[here][~known].sum(), 0.6))
    assert np.mean(failures) <= 0.6


@pytest.mark.parametrize("n_finds", [1, 2, 4])
def test_over_every_order_of_picking_at_random_the_risk_is_kept(n_finds):
    failures = []
    for places in itertools.combinations(range(12), n_finds):
        finds, end = np.isin(np.arange(12), places), places[-1]  # it looks until the last is next
        record = Record().extended(Asked(range(12), "find", 1), told(*range(end)))
        failures.append(Picks.of(record, 1, finds & (np.arange(12) < end)).rules_out(1, 0.5))
    assert 0 < np.mean(failures) <= 0.5


def test_picks_that_are_answered_finds_first_claim_no_more():
    chances = np.full((len(X), 2), [0.3, 0.2])
    learner = fm.Learner(chances, fm.Find(1), seed=0)
    rows = learner.ask(500).indices
    for part in (rows[Y[rows] == 1], rows[Y[rows] == 0]):
        learner.tell(part, Y[part])
    assert learner.report().found[1].low <= Y[rows].sum() / Y.sum()


@pytest.mark.parametrize("how", ["exclude", "costs"])
def test_picks_that_were_kept_from_the_finds_claim_nothing(how):
    costs = np.where(Y, 100.0, 1) if how == "costs" else None
    learner = fm.Learner(np.c_[0.1 + Y / 2, 0.2 + Y / 2], fm.Find(1), query_costs=costs, seed=0)
    learner.tell(np.flatnonzero(Y)[:60], [1] * 60)
    rows = learner.ask(700, exclude=Y == 1 if how == "exclude" else None).indices
    learner.tell(rows, Y[rows])
    assert learner.report().found[1].low <= 60 / Y.sum()


@pytest.mark.parametrize("how", ["pending", "added"])
def test_rows_that_a_search_could_not_pick_may_be_finds(how, tmp_path):
    chances = np.c_[0.1 + Y / 2, 0.1 + Y / 2]
    learner, y = fm.Learner(chances, fm.Find(1), seed=0), Y
    out = learner.ask(80).indices if how == "pending" else None
    rows = learner.ask(800, pending=out).indices
    learner.tell(rows, Y[rows])
    if how == "added":
        assert learner.report().done
        y = np.r_[Y, Y[learner.add(chances[:400]) - len(Y)]]
    learner.save(tmp_path / "f.zip")
    assert (
        0.25 < fm.Learner.load(tmp_path / "f.zip").report().found[1].low <= Y[rows].sum() / y.sum()
    )


@pytest.mark.parametrize("seed", [0, 1, 7])
@pytest.mark.slow
def test_estimates_count_the_labels_that_the_model_cannot_explain(seed):
    is_high = np.random.default_rng(seed).random(len(X)) < 0.1
    values = np.sin(3 * X[:, 0]) + 50 * is_high
    learner = fm.Learner(models.GaussianRegression(X))
    learner.tell(np.arange(200), values[:200])
    report, error = learner.report(), np.sqrt(np.mean((learner.predict() - values)[200:] ** 2))
    assert report.accuracy.estimate == pytest.approx(error, rel=0.3)
    assert report.shares["mean"].estimate == pytest.approx(values.mean(), abs=2)


def test_following_up_an_audits_mistakes_does_not_flatter(tmp_path):
    # Rows come in pairs, so a label on one mends the other, and nothing else.
    pairs = np.arange(len(X)) // 2
    y = (np.random.default_rng(1).random(len(X) // 2) < 0.15)[pairs].astype(int)
    learner = fm.Learner(models.DirichletBins(pairs, np.tile([0.6, 0.4], (500, 1))), seed=0)
    rows = learner.audit(150)
    learner.tell(rows, y[rows])
    before = learner.report().accuracy
    twins = np.setdiff1d(rows[y[rows] == 1] ^ 1, rows)
    learner.tell(twins, y[twins])
    learner.save(tmp_path / "f.zip")
    right = learner.predict() == y
    assert right[rows].mean() > 0.95
    for each in (learner, fm.Learner.load(tmp_path / "f.zip")):
        accuracy = each.report().accuracy
        assert before.low < accuracy.low <= right[unlabelled(each)].mean() <= accuracy.high < 1
        assert not len(each.accept(0.92)) and len(each.accept(0.7)) > 800
    assert "A new audit" in str(learner.report())
    rows = learner.audit(50)
    learner.tell(rows, y[rows])
    assert "A new audit" not in str(learner.report())


def test_an_audit_tests_labels_that_were_withdrawn_after_it():
    learner = fm.Learner(models.GaussianProcess(X), seed=0)
    learner.tell(np.arange(40), np.where(Y[:40], "b", "a"))
    rows = learner.audit(200)
    learner.tell(rows, np.where(Y[rows], "b", "a"))
    learner.forget(np.flatnonzero(Y[:40] == 0))
    report, right = learner.report(), Y[unlabelled(learner)].mean()
    assert report.accuracy.low <= right == pytest.approx(report.accuracy.estimate, abs=0.15)
    assert report.shares["b"].low <= Y.mean() <= report.shares["b"].high < 0.3


@pytest.fixture(scope="module")
def spiked():
    values = X[:, 0] + np.where(np.arange(len(X)) % 100 == 99, 2000, 0)
    values += np.random.default_rng(2).normal(0, 0.1, len(X))
    learner = fm.Learner(models.GaussianRegression(X), seed=0)
    learner.tell(np.arange(40), values[:40])
    return learner, values


def test_heavy_tails_leave_only_what_an_audit_can_prove(spiked):
    (start, values), failures = spiked, 0
    misses = np.abs(start.predict() - values)
    for seed in range(20):
        learner = fm.Learner(copy.copy(start.model), seed=seed)
        rows = learner.audit(100)
        learner.tell(rows, values[rows])
        report, left = learner.report(), misses[unlabelled(learner)]
        assert report.accuracy.low <= np.sqrt(np.mean(left**2)) < report.accuracy.high == np.inf
        assert report.shares["mean"][1:] == (-np.inf, np.inf)
        failures += np.mean(left <= report.within) < 0.9
    assert failures <= 1 and report.within < 1 and "nine in ten" in str(report)


@pytest.mark.parametrize("bounds", [(-2, 2), (-2, np.inf), (-np.inf, 2)])
def test_each_bound_gives_the_mean_an_end(bounds):
    values = X[:, 0] + np.random.default_rng(3).normal(0, 0.1, len(X))
    learner = fm.Learner(models.GaussianRegression(X, bounds=bounds), seed=0)
    learner.tell(np.arange(30), values[:30])
    for choose in (lambda: learner.audit(300), lambda: unlabelled(learner)[:3]):
        rows = choose()
        learner.tell(rows, values[rows])
        report, misses = learner.report(), (learner.predict() - values)[unlabelled(learner)]
        mean, error = report.shares["mean"], report.accuracy
        assert mean.low <= values.mean() <= mean.high
        assert [abs(end) < 0.2 for end in mean[1:]] == np.isfinite(bounds).tolist()
        assert error.low <= np.sqrt(np.mean(misses**2)) <= error.high
        assert (error.high < 1) == np.isfinite(bounds).all()
        assert 0.9 <= np.mean(np.abs(misses) <= report.within) < 1


def test_final_labels_are_peoples_where_there_are_any():
    learner = fm.Learner(models.GaussianProcess(X, targets=X[:5]), repeats=True, seed=0)
    learner.tell([*range(30), 0, 0, 1], [*Y[:30], 1 - Y[0], Y[0], 1 - Y[1]])
    (row,) = learner.audit(1)
    learner.tell(row, "new")
    expected = learner.predict(X).tolist()
    expected[:30], expected[1], expected[row] = Y[:30], 1 - Y[1], "new"
    assert learner.final_labels().tolist() == expected


@pytest.mark.parametrize("threshold", [None, 2.5])
def test_final_numbers_are_the_mean_of_their_repeats(threshold):
    learner = fm.Learner(models.GaussianRegression(X[:9], threshold=threshold), repeats=True)
    learner.tell([0, 0, 1], [4.0, 2.0, 1.0])
    own = [3.0, 1.0] if threshold is None else [True, False]
    assert learner.final_labels().tolist() == [*own, *learner.predict()[2:]]


def test_the_forecast_size_of_an_audit_is_enough_to_accept_rows():
    outcomes = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        chances = 1 / (1 + np.exp(-12 * rng.normal(size=1000)))
        y = (rng.random(1000) < chances) * 1
        learner = fm.Learner(np.c_[chances, chances], seed=seed)
        size = learner._picker.goal.acceptance(learner._predictor, 0.95, 0.95).needed
        learner.tell(rows := learner.audit(size), y[rows])
        outcomes.append((size, len(learner.accept(0.95)) > 350))
    sizes, successes = np.transpose(outcomes)
    assert sizes.max() <= 300 and successes.mean() >= 0.75
    hopeless = fm.Learner(np.full((1000, 2), 0.7))
    assert hopeless._picker.goal.acceptance(hopeless._predictor, 0.95, 0.95).needed is None
