"""audit, report and accept."""

import copy
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import fastmocu as fm
from fastmocu import models
from fastmocu._goals.betting import Quantity, Sample
from fastmocu._labels.record import Drawn

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*effective sample size")

rng = np.random.default_rng(0)
X = rng.normal(size=(1500, 2))
VALUES = X[:, 0] + X[:, 1] / 2 + rng.normal(0, 0.15, len(X))
Y = (VALUES > 1).astype(int)


def labelled(model=None, y=Y, audit=200, rounds=3, criterion="wmocu"):
    learner = fm.Learner(model or models.GaussianProcess(X), criterion, seed=0)
    for _ in range(rounds):
        rows = learner.ask(20).indices
        learner.tell(rows, y[rows])
    rows = learner.audit(audit)
    learner.tell(rows, y[rows])
    return learner


@pytest.fixture(scope="module")
def shared():
    return labelled()


@pytest.fixture
def learner(shared):
    return copy.deepcopy(shared)


def holds(interval, truth):
    return interval.low <= interval.estimate <= interval.high and (
        interval.low - 1e-12 <= truth <= interval.high + 1e-12
    )


def is_right(learner, y=Y, predicted=None):
    report, told = learner.report(), learner.history.indices
    right = (learner.predict() if predicted is None else predicted) == y
    return holds(report.accuracy, np.delete(right, told).mean()) and all(
        holds(report.shares[c], np.mean(y == c))
        and holds(report.found[c], np.sum(y[told] == c) / np.sum(y == c))
        for c in set(y.tolist())
    )


@pytest.mark.parametrize("guess", [None, [0.9, 0.1, 0.8, 0.0, 0.3, 1.0]])
@pytest.mark.parametrize("values", [[1, 0, 0, 0, 0, 0], [1, 1, 0, 1, 0, 1]])
def test_over_every_order_of_drawing_the_risk_is_kept(values, guess):
    values, failures = np.array(values, float), []
    for order in itertools.permutations(range(6), 4):
        known = np.isin(np.arange(6), order)
        ends = np.where(known, values, 0), np.where(known, values, 1)
        quantity = Quantity(*ends, np.array(guess or [0.5] * 6), 0, 1, 0.01, guess and 1)
        sample = Sample([Drawn(np.array(order), 6, np.empty(0, int))], np.ones(6, bool))
        failures.append(sample.game(quantity, ~known).rules_out(values[~known].sum(), 0.6))
    assert np.mean(failures) <= 0.6
    assert any(failures) or values.sum() == 1


def test_the_model_does_not_learn_from_an_audit_and_never_asks_for_it(learner):
    assert_array_equal(learner.predict_proba(), labelled(audit=0).predict_proba())
    waiting = learner.audit(1230)
    assert set(learner.ask(10).indices).isdisjoint([*waiting, *learner.history.indices])
    assert_array_equal(learner.audited, [*learner.history.indices[60:], *waiting])
    assert set(learner.suspects()[60:]) == set(learner.audited[:200])
    with pytest.raises(ValueError, match="only 10 rows"):
        learner.audit(11)
    with pytest.raises(ValueError, match="already labelled"):
        learner.tell(learner.audited[0], 0)


def test_a_mixed_tell_keeps_its_order_and_is_all_or_nothing(learner, tmp_path):
    (a, b), (c, d) = learner.audit(2), learner.ask(2).indices
    for bad in ([0.5, 0, 0, 0], [0, 0.5, 0, 0]):
        with pytest.raises(ValueError, match=rf"labels\[{bad.index(0.5)}\]"):
            learner.tell([a, c, b, d], bad)
    learner.tell([a, c, b, d], ["new", 0, 1, 1])
    learner.forget([learner.history.indices[3], learner.audited[0]])
    learner.save(tmp_path / "f.zip")
    for each in (learner, fm.Learner.load(tmp_path / "f.zip")):
        assert each.history.indices[258:].tolist() == [a, c, b, d]
        assert each.history.labels[258:].tolist() == ["new", 0, 1, 1]
        assert each.model.classes.tolist() == [0, 1] and each.report().shares["new"].low > 0
        assert each.report() == learner.report()


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.GaussianProcess(X, targets=X[:50]),
        lambda: models.Logistic(X, n_samples=100, seed=0),
        lambda: models.DirichletBins(models.bin_features(X, 3), np.ones((9, 2))),
        lambda: models.Particles(stats.norm.cdf(X @ rng.normal(size=(2, 50)) - 1)),
        lambda: models.Parametric(lambda x, a: np.where(x[:, :1] > a, 0.9, 0.1), X, {"a": [0, 1]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*arbitrary")
@pytest.mark.slow
def test_every_model_of_the_pools_labels(make):
    learner = labelled(make())
    predicted = learner.predict()
    predicted = learner.predict(X) if len(predicted) == 50 else predicted
    assert is_right(learner, predicted=predicted)
    assert learner.report().accuracy.high - learner.report().accuracy.low < 0.2
    taken = learner.accept(0.8)
    assert len(taken) > 500 and np.mean(predicted[taken] == Y[taken]) >= 0.8


@pytest.mark.parametrize(
    "model",
    [
        models.GaussianProcess(X[:9], threshold=0.7),
        models.Particles([[0.2, 0.7]], targets=[[0, 1]]),
    ],
)
def test_a_separate_goal_cannot_be_audited(model):
    for call in (lambda x: x.audit(1), fm.Learner.report, fm.Learner.accept):
        with pytest.raises(TypeError, match="own labels"):
            call(fm.Learner(model))


def test_with_no_audit_nothing_is_claimed():
    learner = labelled(audit=0, rounds=1)
    report, ones = learner.report(), learner.history.labels.sum()
    assert report.accuracy[1:] == (0, 1) and report.accuracy.estimate > 0.8
    assert report.shares[1][1:] == (ones / 1500, (ones + 1480) / 1500)
    assert not len(learner.accept(0.5)) and "own word" in str(report) and not report.done


def test_an_audit_before_any_other_label():
    report = labelled(rounds=0).report()
    assert holds(report.shares[1], Y.mean()) and report.shares[1].high < 0.3


@pytest.mark.slow
def test_a_wrong_model_and_repeated_looks():
    sure = np.where(X[:, 1:] > 0, [0.999, 0.998], 0.001)
    failures = 0
    for seed in range(40):
        learner, failed = fm.Learner(sure, seed=seed), False
        for _ in range(4):
            rows = learner.audit(30)
            learner.tell(rows, Y[rows])
            taken = learner.accept(0.8)
            failed |= not is_right(learner) or np.sum(
                learner.predict()[taken] == Y[taken]
            ) < 0.8 * len(taken)
        failures += failed
    assert failures <= 3


def test_labelling_the_hard_rows_after_an_audit_leaves_the_intervals_true(learner):
    wrong = np.setdiff1d(np.flatnonzero(learner.predict() != Y), learner.history.indices)
    learner.tell(wrong, Y[wrong])
    assert is_right(learner)
    rows = learner.add(X[:300] + 5)
    y = np.r_[Y, np.zeros(300, int)]  # the model is wrong on all of them
    assert is_right(learner, y)
    stale, rows = learner.report().accuracy, learner.audit(300)
    learner.tell(rows, y[rows])
    assert is_right(learner, y) and learner.report().accuracy.high < 0.93 < stale.high


def test_skipping_the_audits_hard_rows_does_not_flatter():
    learner = labelled(audit=0, rounds=1)
    rows = learner.audit(400)
    right = learner.predict()[rows] == Y[rows]
    learner.tell(rows[right], Y[rows[right]])
    learner.skip(rows[~right])
    assert is_right(learner) and f"{np.sum(~right)} skipped audit rows" in str(learner.report())
    assert learner.report().accuracy.low < right.mean()


def test_the_printed_report_and_its_promise_to_halve(learner):
    report = learner.report()
    assert f"{report.accuracy.estimate:.1%}" in str(report) and len(str(report).splitlines()) == 5
    assert report.shares[1].high - report.shares[1].low < 0.1
    start, ratios = labelled(audit=0), []
    for seed in range(7):
        learner = fm.Learner(copy.copy(start.model), seed=seed)
        learner.tell(rows := learner.audit(200), Y[rows])
        report = learner.report()
        more = int(str(report).split("About ")[1].split()[0].replace(",", ""))
        learner.tell(rows := learner.audit(more), Y[rows])
        ratios.append(np.ptp(learner.report().accuracy) / np.ptp(report.accuracy))
    assert 0.35 < np.median(ratios) < 0.65


def test_a_pool_that_is_all_labelled():
    learner = labelled(models.GaussianProcess(X[:80]), audit=20)
    assert learner.report().shares[1] == (Y[:80].mean(),) * 3
    assert learner.report().done and not len(learner.accept())


@pytest.mark.slow
def test_the_advice_to_stop():
    assert labelled(rounds=5, audit=0).report().done
    stripes = (np.sin(4 * X[:, 0]) * np.sin(4 * X[:, 1]) > 0).astype(int)
    report = labelled(y=stripes, rounds=5, audit=0).report()
    assert not report.done and report.next_hundred > 0.03 and "Keep labelling" in str(report)
    assert not labelled(y=0 * Y, audit=0).report().done


def test_find_stops_with_no_audit():
    learner = fm.Learner(models.GaussianProcess(X[:600]), fm.Find(1), seed=0)
    while not learner.report().done:
        rows = learner.ask(40).indices
        learner.tell(rows, Y[rows])
    told = learner.history.indices
    assert (
        len(told) < 450 and Y[told].sum() / Y[:600].sum() >= learner.report().found[1].low >= 0.95
    )


def test_numbers_get_their_error_and_mean():
    learner = labelled(models.GaussianRegression(X), VALUES + 1e6)
    report, misses = learner.report(), learner.predict() - VALUES - 1e6
    assert holds(report.accuracy, np.sqrt(np.mean(np.delete(misses, learner.history.indices) ** 2)))
    assert report.shares["mean"][1:] == (-np.inf, np.inf) and report.accuracy.high == np.inf
    assert report.shares["mean"].estimate == pytest.approx(VALUES.mean() + 1e6, abs=0.03)
    assert 0.9 <= np.mean(np.abs(misses) <= report.within) < 0.995 and report.done
    assert labelled(models.GaussianRegression(X), VALUES, 0).report().within == np.inf
    with pytest.raises(TypeError, match="predict_interval"):
        learner.accept()


def test_a_threshold_on_numbers_is_audited_as_two_classes():
    learner = labelled(models.GaussianRegression(X, threshold=1), VALUES)
    assert holds(learner.report().shares[True], Y.mean()) and len(learner.accept(0.9)) > 1000


@pytest.mark.parametrize("call", ["audit(-1)", "report(95)", "accept(95)", "accept(0.9, 0)"])
def test_bad_arguments(learner, call):
    with pytest.raises(ValueError, match=r"^(n|level|precision) "):
        eval(f"learner.{call}")


def test_labels_that_were_not_asked_say_nothing_of_what_is_left_to_find():
    learner = fm.Learner(models.GaussianProcess(X), fm.Find(1), seed=0)
    for rows in (np.flatnonzero(Y)[:20], np.flatnonzero(Y == 0)[:300]):
        learner.tell(rows, Y[rows])
    assert is_right(learner) and not learner.report().done


def test_an_audit_overrules_a_ranking_that_misses_many():
    chances = np.where((Y == 1) & (X[:, 1] > -0.3), 0.9, np.where(Y == 1, 0.01, 0.1))
    learner = fm.Learner(np.c_[chances, chances * 0.99], fm.Find(1), seed=0)
    for draw in (learner.audit, *[lambda n: learner.ask(n).indices] * 3):
        rows = draw(300)
        learner.tell(rows, Y[rows])
    assert is_right(learner) and not learner.report().done


def test_a_small_audit_does_not_undo_an_earlier_one(learner):
    y = np.r_[Y, Y]
    learner.add(X + 1e-3)
    lows = []
    for size in (300, 5):
        for rows in (learner.ask().indices, learner.audit(size)):
            learner.tell(rows, y[rows])
        lows.append(learner.report().accuracy.low)
    assert lows[1] > lows[0] - 0.01 > 0.85


def test_a_learned_rows_guesses_add_up_even_if_labels_are_exact():
    learner = labelled(models.GaussianProcess(X, 2, noise=0), audit=0)
    facts = learner._picker.goal.audited(learner._predictor).now
    assert facts.members(0).guess + facts.members(1).guess == pytest.approx(1)


def test_an_overconfident_models_surest_rows_are_accepted():
    rank = np.arange(5000)
    y = np.where(rank < 1200, 1, rank % 2)
    chances = 0.999 - rank[:, None] * [1e-6, 2e-6]
    assert 700 <= len(labelled(models.Particles(chances), y, audit=1200, rounds=0).accept()) < 1200


def test_a_class_that_only_the_audit_has_met_keeps_the_labelling_going():
    learner = labelled(rounds=5, audit=0)
    rows = learner.audit(50)
    with pytest.warns(UserWarning, match="'N/A' counts as a class"):
        learner.tell(rows, ["N/A"] * 5 + Y[rows[5:]].tolist())
    assert not learner.report().done
    learner.tell(row := np.setdiff1d(range(200), learner.history.indices)[0], Y[row])
    assert "not asked for" in str(learner.report())
