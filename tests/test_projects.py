"""A labelling project that changes: new rows, new classes, skips and copies."""

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu.models import DirichletBins, GaussianProcess, Logistic, Particles

pytestmark = pytest.mark.filterwarnings("ignore:the effective sample size")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 2))
PROBS = pools.logistic(RNG, 90, 25)
BINS = RNG.integers(6, size=90) * (np.arange(90) > 50)
TRUTH = (X.sum(axis=1) > 0).astype(int)

# Each model on some rows, with nothing that depends on which they are.
KINDS = {
    "particles": (PROBS, Particles),
    "three classes": (pools.logistic(RNG, 90, 25, 3), Particles),
    "logistic": (X, lambda x: Logistic(x, n_samples=50, standardize=False, seed=0)),
    "bins": (BINS, lambda bins: DirichletBins(bins, np.ones((6, 2)))),
}
ALL = {**KINDS, "gaussian": (X, lambda x: GaussianProcess(x, 2))}


def reopened(learner, folder, **pools):
    learner.save(folder / "project.zip")
    return fm.Learner.load(folder / "project.zip", **pools)


def test_a_project_over_several_sittings(tmp_path):
    rng = np.random.default_rng(1)
    centres = {"oak": [3, 0], "pine": [-3, 0], "elm": [0, 5]}
    names = np.r_[rng.choice(["oak", "pine"], 150), rng.choice(list(centres), 90)]
    rows = np.array([centres[name] for name in names]) + rng.normal(size=(240, 2)) / 2

    learner = fm.Learner(GaussianProcess(rows[:150]), seed=0)
    first = learner.ask(8).indices
    blurred, mistaken, fine = first[0], first[1], first[2:]
    learner.skip(blurred)
    learner.tell(fine, names[fine])
    learner.tell(mistaken, "oka")
    assert learner.model.classes.tolist() == ["oak", "oka", "pine"]

    learner = reopened(learner, tmp_path)
    assert_array_equal(learner.add(rows[150:]), np.arange(150, 240))
    learner.forget(mistaken)
    learner.tell(mistaken, names[mistaken])
    assert learner.model.classes.tolist() == ["oak", "pine"]

    for _ in range(2):
        resumed = reopened(learner, tmp_path)
        picks = resumed.ask(6).indices
        assert_array_equal(picks, learner.ask(6).indices)
        learner = resumed
        learner.tell(picks, names[picks])
    assert learner.model.classes.tolist() == ["elm", "oak", "pine"]
    assert_array_equal(learner.history.labels, names[learner.history.indices])
    assert np.mean(learner.predict() == names) > 0.98

    learner = reopened(learner, tmp_path)
    assert learner.skipped.tolist() == [blurred]
    assert blurred not in learner.ask(240 - 20).indices
    learner.forget(blurred)
    assert blurred in reopened(learner, tmp_path).ask(240 - 19).indices


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", ["wmocu", "bald"])
def test_added_rows_are_as_if_they_had_been_there(kind, criterion, tmp_path):
    rows, make = KINDS[kind]
    whole, grown = (fm.Learner(make(rows[:n]), criterion, seed=0) for n in (90, 40))
    for learner in (whole, grown):
        learner.tell([0, 1, 2], TRUTH[:3])
        learner.ask()
    assert_array_equal(np.r_[grown.add(rows[40:41]), grown.add(rows[41:])], np.arange(40, 90))
    for learner in (whole, grown):
        learner.tell([60, 70], TRUTH[[60, 70]])
        learner.forget(1)
    for learner in (grown, reopened(grown, tmp_path)):
        assert_allclose(learner.scores(), whole.scores(), rtol=1e-8, atol=1e-14)
        assert_allclose(learner.predict_proba(), whole.predict_proba())
        assert learner.mocu == pytest.approx(whole.mocu)


def test_a_row_added_to_a_gaussian_process_scores_as_its_twin():
    learner = fm.Learner(GaussianProcess(X, 2, target_weights=np.arange(90)), repeats=True)
    learner.tell(np.arange(10), TRUTH[:10])
    before, mocu = learner.predict_proba(), learner.mocu
    twins = learner.add(X)
    assert_allclose(learner.predict_proba(), np.r_[before, before])
    assert_allclose(learner.scores()[twins], learner.scores()[:90])
    even = fm.Learner(GaussianProcess(X, 2))
    even.tell(np.arange(10), TRUTH[:10])
    assert learner.mocu == pytest.approx((mocu + even.mocu) / 2)


@pytest.mark.parametrize(
    "make, rows",
    [
        (lambda: Particles(PROBS[:40], targets=PROBS[80:]), PROBS),
        (lambda: Logistic(X[:40], n_samples=30, targets=X[80:], seed=0), X),
        (lambda: GaussianProcess(X[:40], 2, targets=X[80:]), X),
    ],
)
def test_explicit_targets_stay(make, rows, tmp_path):
    learner = fm.Learner(make())
    learner.tell(0, 1)
    mocu, scores = learner.mocu, learner.scores()
    learner.add(rows[40:50])
    for resumed in (learner, reopened(learner, tmp_path)):
        assert (resumed.mocu, len(resumed.predict())) == (pytest.approx(mocu), 10)
        assert_allclose(resumed.scores()[:40], scores, atol=1e-15)


@pytest.mark.parametrize("rows, make", [(PROBS, Particles), (X, Logistic), (X, GaussianProcess)])
def test_targets_stay_even_if_they_are_the_very_pool(rows, make, tmp_path):
    learner = fm.Learner(make(rows, targets=rows))
    learner.tell(learner.add(rows[:5])[0], 1)
    resumed = reopened(learner, tmp_path)
    resumed.add(rows[:5])
    assert len(learner.predict()) == len(resumed.predict()) == 90


@pytest.mark.parametrize("kind", ["lazy", "memmap", "dask"])
def test_rows_are_added_to_a_pool_that_is_not_in_memory(kind, tmp_path, small_chunks):
    source = fm.LazyProbs(lambda rows: PROBS[rows], np.arange(70))
    if kind == "memmap":
        np.save(tmp_path / "pool.npy", PROBS[:70])
        source = np.load(tmp_path / "pool.npy", mmap_mode="r")
    elif kind == "dask":
        source = pytest.importorskip("dask.array").from_array(PROBS[:70], (30, 25))
    learner = fm.Learner(source)
    learner.add(naive.classes(PROBS[70:80]))
    learner.add(PROBS[80:])
    learner.tell(85, 1)
    expected = fm.score(PROBS, weights=PROBS[85])
    assert_allclose(reopened(learner, tmp_path, probs=source).scores(), expected, atol=1e-14)


@pytest.mark.parametrize("kind", ALL)
def test_refused_rows_change_nothing(kind):
    rows, make = ALL[kind]
    learner = fm.Learner(make(rows), query_costs=np.ones(90))
    bad = np.array([1, 99]) if kind == "bins" else rows[:2] * np.nan
    with pytest.raises(ValueError, match=r"X\[\d"):
        learner.add(bad)
    with pytest.raises(ValueError, match="query_costs must have shape"):
        learner.add(rows[:2], query_costs=[1.0])
    assert len(learner.add(rows[:0])) == 0
    assert len(learner.scores()) == 90


def test_added_rows_have_their_own_cost_or_the_mean(tmp_path):
    learner = fm.Learner(PROBS[:50], query_costs=np.linspace(1, 3, 50), repeats=True)
    best = PROBS[[learner.scores().argmax()]]
    learner.add(best)
    learner.add(best, query_costs=[0.01])
    assert reopened(learner, tmp_path).ask().indices[0] == 51
    merit = learner.scores()[:51] / np.r_[np.linspace(1, 3, 50), 2]
    assert_array_equal(learner.ask(51, batch_rule="top", exclude=[51]).indices, np.argsort(-merit))
    with pytest.raises(ValueError, match="made without any"):
        fm.Learner(PROBS).add(best, query_costs=[1])


def test_another_learner_on_the_model_follows():
    model = GaussianProcess(X[:50])
    one, other = fm.Learner(model), fm.Learner(model, "margin", query_costs=np.ones(50))
    other.ask()
    one.tell(one.add(X[50:])[:3], ["a", "b", "c"])
    one.skip(7)
    assert sorted(other.ask(86).indices) == sorted({*range(90)} - {7, 50, 51, 52})


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("repeats", [False, True])
def test_a_skipped_row_comes_back_only_when_it_is_reopened(kind, repeats, tmp_path):
    rows, make = ALL[kind]
    learner = fm.Learner(make(rows), repeats=repeats, seed=0)
    mocu, (a, b, c) = learner.mocu, learner.ask(3).indices
    learner.skip([c, a, b, a])
    learner = reopened(learner, tmp_path)
    assert (learner.skipped.tolist(), learner.mocu) == (sorted([a, b, c]), pytest.approx(mocu))
    assert not {a, b, c} & {*learner.ask(87, batch_rule="top").indices}
    with pytest.raises(ValueError, match="only 87 candidates are open"):
        learner.ask(88)
    learner.tell(a, 1)
    learner.forget(b)
    assert learner.skipped.tolist() == [c]
    assert b in learner.ask(88, batch_rule="top").indices
    with pytest.raises(ValueError, match="no label to forget, and is not skipped"):
        learner.forget([c, b])
    assert learner.skipped.tolist() == [c]


def test_open_classes_do_not_depend_on_the_order_in_which_they_came():
    labels = np.array(["d", "b", "c", "a"])[(X[:40] > 0) @ [1, 2]]
    at_once, by_class = (fm.Learner(GaussianProcess(X, length_scale=1)) for _ in range(2))
    at_once.tell(np.arange(40), labels)
    for label in "dbca":
        rows = np.flatnonzero(labels == label)
        by_class.tell(rows, labels[rows])
        assert by_class.predict_proba().shape == (90, len(by_class.model.classes))
    assert by_class.model.classes.tolist() == by_class.model.outcomes.tolist() == list("abcd")
    assert_allclose(by_class.predict_proba().sum(axis=1), 1)
    assert np.abs(by_class.predict_proba() - at_once.predict_proba()).mean() < 0.01
    assert by_class.model.sample(n_samples=5)[0].shape == (90, 5, 4)


def test_an_open_model_leaves_room_for_another_class():
    open_, fixed = fm.Learner(GaussianProcess(X)), fm.Learner(GaussianProcess(X, 3))
    for learner in (open_, fixed):
        learner.tell(np.arange(20), TRUTH[:20])
    assert_allclose(open_.scores(), fixed.scores())
    assert open_.predict_proba().shape == (90, 2)


@pytest.mark.parametrize("label", [None, np.nan, "", 0.731, np.inf, (1, 2), b"x"])
def test_what_is_no_class_is_refused(label):
    learner = fm.Learner(GaussianProcess(X))
    with pytest.raises(ValueError, match=r"labels\[1\] is"):
        learner.tell([0, 1], ["fine", label])
    assert not len(learner.model.classes)


def test_an_open_model_before_any_label(tmp_path):
    learner = reopened(fm.Learner(GaussianProcess(X)), tmp_path)
    with pytest.raises(ValueError, match="no class is known yet"):
        learner.predict()
    with pytest.raises(ValueError, match="loss needs fixed classes"):
        fm.Learner(learner.model, loss=1 - np.eye(2))
    learner.tell([0, 1, 2], ["b", 7, np.int64(7)])
    assert reopened(learner, tmp_path).history.labels.tolist() == ["b", 7, 7]
    learner.forget([1, 2])
    assert set(learner.predict()) == {"b"}
    learner.forget(0)
    assert len(learner.ask(3).indices) == 3


@pytest.mark.parametrize("make", [ALL["logistic"][1], GaussianProcess])
@pytest.mark.parametrize("rule", ["greedy", "top", "power"])
def test_copies_are_asked_last(make, rule):
    record = np.random.default_rng(2).permutation(np.arange(20).repeat(3))
    rows = X[record] * np.where(np.arange(60) % 2, 1, -1)[:, None] ** 2
    learner, asked = fm.Learner(make(rows[:50]), seed=0), []
    learner.add(rows[50:])
    for size in (1, 4, 5, 7):
        picks = learner.ask(size, batch_rule=rule).indices
        asked += record[picks].tolist()
        learner.skip(picks[0])
        learner.tell(picks[1:], TRUTH[record[picks[1:]]])
    last = learner.ask(10, batch_rule=rule).indices
    assert sorted(asked + record[last[:3]].tolist()) == list(range(20))
    assert len({*last, *learner.history.indices, *learner.skipped}) == 27
    learner.skip(last)
    assert len(learner.ask(33).indices) == 33


def test_the_cheapest_copy_is_asked_and_repeats_allow_any():
    rows, costs = np.r_[X[:5], X[:5]], np.r_[np.full(5, 1.01), np.ones(5)]
    rows[0, 0], rows[5, 0] = 0.0, -0.0
    assert fm.Learner(GaussianProcess(rows), query_costs=costs).ask(5).indices.min() == 5
    top = fm.Learner(GaussianProcess(rows), repeats=True).ask(2, batch_rule="top").indices
    assert abs(top[0] - top[1]) == 5
