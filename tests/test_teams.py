"""Several people's votes: their consensus, second opinions, and each person's accuracy."""

import numpy as np
import pytest

import fastmocu as fm
from fastmocu._gaussian.likelihoods.many_classes import ManyClasses
from fastmocu._gaussian.likelihoods.two_classes import TwoClasses
from fastmocu._labels.votes import told_by

N = 240
SKILLS = {"A": 0.95, "B": 0.85, "C": 0.8, "random": 0.0}


def problem(n_classes=3, n=N):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n)
    return rng.normal(size=(n, 4)) + 2.5 * np.eye(n_classes, 4)[y], y


def answers(y, name, seed=0):
    rng = np.random.default_rng([seed, list(SKILLS).index(name)])
    return np.where(rng.random(len(y)) < SKILLS[name], y, rng.integers(y.max() + 1, size=len(y)))


def votes(y, share=0.5):
    rows, people = np.nonzero(np.random.default_rng(1).random((len(y), 4)) < share)
    said = np.array([answers(y, name) for name in SKILLS])
    return rows, said[people, rows], np.array(list(SKILLS))[people]


def learner_of(X, *more, classes=None, **options):
    return fm.Learner(fm.models.GaussianProcess(X, classes), *more, seed=0, **options)


def voted(X, y, *more, **options):
    rows, labels, names = votes(y)
    (learner := learner_of(X, *more, **options)).tell(rows, labels, by=names)
    return learner


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_consensus_beats_the_majority_and_the_careless_are_found(n_classes):
    X, y = problem(n_classes)
    learner, (rows, labels, names) = voted(X, y), votes(y)
    counts = np.zeros((N, n_classes))
    np.add.at(counts, (rows, labels), 1)
    majority = np.mean((counts.argmax(axis=1) != y)[np.unique(rows)])
    assert np.mean(learner.final_labels() != y) < majority / 2
    for name, (_, low, high) in learner.sources.items():
        assert low <= np.mean((labels == y[rows])[names == name]) <= high < low + 0.25
    report = learner.report()
    assert "Far less accurate than the others: 'random'." in str(report)
    assert report.sources == learner.sources and set(report.sources) == set(SKILLS)
    assert 0.1 < report.agreement < 0.6 and len(learner.history.indices) == len(rows)


def test_the_order_of_telling_does_not_matter():
    X, y = problem()
    (rows, labels, names), first = votes(y), voted(X, y)
    for n_calls in (1, 7):
        learner = learner_of(X)
        for part in np.array_split(np.random.default_rng(n_calls).permutation(len(rows)), n_calls):
            learner.tell(rows[part], labels[part], by=names[part])
        some = rows if n_calls > 1 else slice(None)
        np.testing.assert_array_equal(learner.final_labels()[some], first.final_labels()[some])


def test_a_habit_is_named_and_allowed_for():
    y = problem()[1]
    learner = learner_of(np.random.default_rng(0).normal(size=(N, 2)))
    for name in "AB":
        learner.tell(np.arange(150), answers(y, name)[:150], by=name)
    learner.tell(np.arange(N), np.array([1, 0, 2])[y], by="swaps")
    assert np.mean(learner.final_labels()[150:] == y[150:]) > 0.95
    assert "most often gives 1 for 0" in (text := str(learner.report())) or "0 for 1" in text


def test_krippendorffs_alpha_is_that_of_his_worked_example():
    """The nominal data of four observers, in 'Computing Krippendorff's Alpha-Reliability', 2011."""
    learner = learner_of(np.arange(12.0)[:, None])
    table = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    for name, said in zip("ABCD", table, strict=True):
        rows = [row for row, label in enumerate(said) if label != "."]
        learner.tell(rows, [said[row] for row in rows], by=name)
    assert learner.report().agreement == pytest.approx(0.743, abs=1e-3)


def test_one_named_person_is_as_no_name():
    X, y = problem()
    plain, named = learner_of(X), learner_of(X)
    for _ in range(3):
        rows = plain.ask(10).indices
        np.testing.assert_array_equal(named.ask(10, by="A").indices, rows)
        plain.tell(rows, y[rows]), named.tell(rows, y[rows], by="A")
    np.testing.assert_array_equal(named.predict_proba(), plain.predict_proba())
    named.tell(rows[0], 7, by="A")
    assert named.final_labels()[rows[0]] == 7 and len(named.history.indices) == 30


def test_a_later_answer_replaces_ones_own_and_forgetting_undoes_all():
    X, y = problem()
    learner = learner_of(X)
    learner.tell(np.arange(20), y[:20], by="A")
    alone = learner.predict_proba()
    learner.tell([30, 30], [9, 0], by=["B", "C"])
    learner.tell(30, 0, by=" B ")
    assert learner.model.classes.tolist() == [0, 1, 2] and len(learner.history.indices) == 22
    learner.forget(30)
    np.testing.assert_allclose(learner.predict_proba(), alone, atol=1e-6)
    assert learner.sources == {}


@pytest.mark.parametrize(
    ("rows", "by", "message"),
    [
        ([1, 2], "", "empty name"),
        ([1, 2], ["A", " "], r"by\[1\] is an empty"),
        ([1, 2], ["A", None], "as text"),
        ([1, 2], 3, "as text"),
        ([1, 2], ["A"], "1 names"),
        ([1, 1], "A", "row 1 twice"),
        ([1, 2], "m", "a machine"),
        ([0, 2], None, "already labelled"),
    ],
)
def test_bad_names_are_refused_and_nothing_is_taken(rows, by, message):
    X, y = problem(n=30)
    learner = fm.Learner(fm.models.GaussianProcess(X, guesses={"m": y}))
    learner.tell(0, 0, by="A")
    with pytest.raises((TypeError, ValueError), match=message):
        learner.tell(rows, [0, 1], by=by)
    assert len(learner.history.indices) == 1


@pytest.mark.parametrize("is_large", [False, True])
def test_a_careful_person_is_given_the_disputed_rows(tune, is_large):
    tune(**{"working_rows": 64, "exact_labels": 64} if is_large else {})
    X, y = problem()
    learner = voted(X, y)
    own = votes(y)[0][votes(y)[2] == "A"]
    wrong = np.flatnonzero(learner.final_labels() != y)
    picks = learner.ask(20, by="A").indices
    assert not np.isin(picks, own).any() and np.isin(picks, learner.history.indices).any()
    assert np.isin(np.setdiff1d(wrong, own), picks).mean() > (0 if is_large else 0.4)
    assert not np.isin(learner.ask(20, by="A", pending=picks).indices, picks).any()
    assert not np.isin(learner.ask(5).indices, learner.history.indices).any()
    assert len(learner.ask(N - len(own), by="A").indices) == N - len(own)
    with pytest.raises(ValueError, match="only"):
        learner.ask(N - len(own) + 1, by="A")


def test_costs_count_for_a_person_too():
    X, y = problem()
    learner = voted(X, y, query_costs=np.where(np.arange(N) % 2, 1e6, 1))
    assert not (learner.ask(10, by="newcomer").indices % 2).any()


def work(learner, y, names, size=10, most=60):
    for turn in range(most):
        if learner.report().done:
            return turn
        name = names[turn % len(names)]
        rows = learner.ask(size, by=name).indices
        learner.tell(rows, answers(y, name)[rows], by=name)
    raise AssertionError("it did not end")


def test_a_team_can_search_and_certify():
    X, y = problem(2, 300)
    learner = learner_of(X, fm.Certify(0.8), classes=2)
    assert work(learner, y, "AB") < 20 and np.mean(learner.final_labels() == y) > 0.8
    assert "truth of a row that was drawn" in str(learner.report())
    learner = learner_of(X, fm.Find(1), classes=2)
    for name in "ABAB":
        rows = learner.ask(15, by=name).indices
        learner.tell(rows, answers(y, name)[rows], by=name)
    assert y[rows].mean() > 0.9 and len(set(learner.history.indices)) > 55
    assert learner.report().found[1].low <= y[np.unique(learner.history.indices)].sum() / y.sum()


def test_an_audits_truth_is_the_majoritys_and_a_tie_is_unknown():
    X, y = problem()
    learner = learner_of(X)
    learner.tell(np.arange(60), y[:60], by=["A", "B"] * 30)
    rows = learner.audit(80)
    learner.tell(rows, y[rows], by="A")
    before, predicted = learner.report().accuracy, learner.predict()
    some = rows[predicted[rows] == y[rows]][:12]
    learner.tell(some, (y[some] + 1) % 3, by="B")
    tied = learner.report()
    assert tied.accuracy.low < before.low and "12 tied rows" in str(tied)
    learner.tell(some, (y[some] + 1) % 3, by="C")
    assert learner.report().accuracy.estimate < before.estimate - 0.1
    assert (learner.final_labels()[some] != y[some]).all() and (
        learner.predict() == predicted
    ).all()
    assert not np.isin(learner.ask(100, by="D").indices, rows).any()


def test_a_saved_team_goes_on_alike(tmp_path):
    X, y = problem()
    learner = voted(X, y)
    rows = learner.ask(5, by="A").indices
    learner.tell(rows, y[rows], by="A")
    learner.save(tmp_path / "l.zip")
    again = fm.Learner.load(tmp_path / "l.zip")
    np.testing.assert_allclose(again.predict_proba(), learner.predict_proba(), atol=1e-5)
    np.testing.assert_array_equal(again.final_labels(), learner.final_labels())
    np.testing.assert_array_equal(again.ask(5, by="B").indices, learner.ask(5, by="B").indices)
    assert again.sources["C"] == pytest.approx(learner.sources["C"])


def test_other_models_take_votes_as_repeats(tmp_path):
    X = problem(2, 40)[0]
    learner = fm.Learner(fm.models.DirichletBins(np.arange(40) % 4, np.ones((4, 2))), seed=0)
    learner.tell([3, 3, 3], [1, 0, 1], by=["A", "B", "C"])
    assert learner.final_labels()[3] == 1 and learner.model.alpha[3].tolist() == [2, 3]
    learner.tell(3, 0, by="C")
    learner.save(tmp_path / "l.zip")
    assert fm.Learner.load(tmp_path / "l.zip").final_labels()[3] == 0
    assert 3 in learner.ask(40, by="D").indices and 3 not in learner.ask(39, by="A").indices
    numbers = fm.Learner(fm.models.GaussianRegression(X))
    numbers.tell([0, 0, 1], [1.0, 2.0, 5.0], by=["A", "B", "A"])
    assert numbers.final_labels()[0] == 1.5 and 1 in numbers.ask(39, by="B").indices


@pytest.mark.parametrize("likelihood", [TwoClasses(), ManyClasses(4)], ids=["two", "many"])
@pytest.mark.parametrize("wrong", [0.0, 0.1])
def test_a_doubted_label_has_the_chance_and_gradient_of_its_mixture(likelihood, wrong):
    rng, likelihood = np.random.default_rng(0), likelihood.with_wrong(wrong)
    z, labels = rng.normal(size=(6, likelihood.n_latent)), rng.integers(2, size=6)
    strays = rng.uniform(0.01, 0.9, 6)
    found, plain = likelihood.told_pull(z, np.c_[labels, strays]), likelihood.told_pull(z, labels)
    part = (1 - strays) * np.exp(plain.log_chance)
    np.testing.assert_allclose(np.exp(found.log_chance), strays + part)
    np.testing.assert_allclose(found.gradient, (part / (strays + part))[:, None] * plain.gradient)


def test_what_a_vote_tells_is_the_expected_fall_in_the_brier_score():
    rng = np.random.default_rng(0)
    habits, chances = rng.dirichlet(np.ones(3), 3).T, rng.dirichlet(np.ones(3), 5)
    for own, found in zip(chances, told_by(habits, chances), strict=True):
        after = sum((own * h).sum() * np.square(own * h / (own * h).sum()).sum() for h in habits)
        assert found == pytest.approx(after - np.square(own).sum())
