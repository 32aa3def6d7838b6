"""Machines' guesses as a Gaussian process's starting point, and each machine's accuracy."""

import numpy as np
import pytest

import fastmocu as fm
from fastmocu._gaussian.likelihoods.base import Sites
from fastmocu._labels.confusions import Confusions, Votes

N = 500
NAMES = np.array(["cat", "dog", "eel"])


def problem(n_classes=3, n=N, seed=0, width=12):
    """The features say little, so that the guesses matter."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    return rng.normal(size=(n, width)) + 0.8 * np.eye(n_classes, width)[y], y


def machine(y, accuracy, seed=1):
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    other = (y + rng.integers(1, n_classes, len(y))) % n_classes
    return np.where(rng.random(len(y)) < accuracy, y, other)


def learner_of(X, classes, guesses, *more, **options):
    return fm.Learner(
        fm.models.GaussianProcess(X, classes, guesses=guesses, **options), *more, seed=0
    )


def taught(learner, y, rounds=4, size=15):
    for _ in range(rounds):
        rows = learner.ask(size).indices
        learner.tell(rows, y[rows])
    return learner


def error(learner, y):
    return np.mean(learner.final_labels() != y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", ["labels", "confidence", "probabilities"])
def test_the_model_is_useful_before_its_first_label(n_classes, form):
    X, y = problem(n_classes)
    guess = machine(y, 0.9)
    sure = np.where(guess == y, 0.8, 0.6) + np.random.default_rng(2).normal(0, 0.05, N)
    probs = np.where(np.eye(n_classes)[guess], sure[:, None], (1 - sure[:, None]) / (n_classes - 1))
    given = {"labels": guess, "confidence": (guess, sure), "probabilities": probs}[form]
    learner = learner_of(X, n_classes, {"m": given})
    assert error(learner, y) < 0.15
    assert error(taught(learner, y), y) < 0.11


def test_only_the_order_of_confidences_counts():
    X, y = problem()
    guess, sure = machine(y, 0.8), np.random.default_rng(2).random(N)
    one, other = (learner_of(X, 3, {"m": (guess, own)}) for own in (sure, np.exp(9 * sure) - 50))
    np.testing.assert_allclose(one.predict_proba(), other.predict_proba())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_useless_machine_costs_little_and_a_contrary_one_nothing(n_classes):
    X, y = problem(n_classes)
    X = X + 1.5 * np.eye(n_classes, X.shape[1])[y]
    alone = error(taught(learner_of(X, n_classes, None), y, 6), y)
    useless, contrary = machine(y, 1 / n_classes), (y + 1) % n_classes
    assert error(taught(learner_of(X, n_classes, {"m": useless}), y, 6), y) < alone + 0.04
    assert error(taught(learner_of(X, n_classes, {"m": contrary}), y, 6), y) < alone + 0.01


def test_it_learns_where_a_machine_is_wrong():
    X, y = problem(2, width=3)
    guess = np.where(X[:, 2] > 0.7, 1 - y, y)
    assert error(taught(learner_of(X, 2, {"m": guess}), y, 6), y) < np.mean(guess != y) / 2


def test_sources_rank_the_machines_and_say_what_they_rest_on():
    X, y = problem(n=900)
    guesses = {
        f"prompt {i}": machine(y, own, i + 1) for i, own in enumerate([0.9, 0.75, 0.55, 0.33])
    }
    learner = taught(learner_of(X, 3, guesses), y)
    for is_audited in (False, True):
        sources, text = learner.sources, str(learner.report())
        assert sorted(sources, key=lambda name: -sources[name][0]) == list(guesses)
        for name, (_, low, high) in sources.items():
            assert low <= np.mean(guesses[name] == y) <= high < low + 0.45
            assert sources[name].audited == is_audited and repr(name) in text
        assert ("with no audit" in text) != is_audited and learner.report().sources == sources
        learner.tell(rows := learner.audit(150), y[rows])
    assert fm.Learner(fm.models.GaussianProcess(X, 3)).sources == {}


def test_a_machine_is_judged_on_the_rows_that_it_guessed():
    X, y = problem(n=60)
    learner = learner_of(X, 3, {"m": [None] * 30 + y[30:50].tolist() + ((y[50:] + 1) % 3).tolist()})
    learner.tell(np.arange(30, 60), y[30:])
    assert learner.sources["m"] == pytest.approx([2 / 3] * 3)


def test_gaps_and_strays_are_no_guess():
    X, y = problem()
    given = NAMES[machine(y, 0.9)].astype(object)
    clean = given.copy()
    clean[:6], given[:6] = None, [None, np.nan, "", " ", "fox", "fox"]
    with pytest.warns(UserWarning, match="2 guesses are no class.*'fox'"):
        found = learner_of(X, NAMES, {"m": given}).predict_proba()
    np.testing.assert_array_equal(found, learner_of(X, NAMES, {"m": clean}).predict_proba())


@pytest.mark.parametrize(
    ("guesses", "message"),
    [
        ([0] * N, "map each machine"),
        ({1: [0] * N}, "must be text"),
        ({"m": [0] * 9}, "one for each"),
        ({"m": ([0] * N, [1.0] * 9)}, "one for each"),
        ({"m": np.full((N, 4), 0.25)}, "4 columns"),
        ({"m": np.full((N, 3), 3.0)}, r"lie in \[0, 1\]"),
        ({"m": ["x", "y"] * (N // 2)}, "none of"),
    ],
)
def test_bad_guesses_are_refused(guesses, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learner_of(problem()[0], 3, guesses)


def test_new_rows_come_with_guesses_or_without():
    (X, y), (new, truth) = problem(), problem(seed=5)
    guess, later = machine(y, 0.95), {"m": machine(truth, 0.95)}
    learner = taught(learner_of(X, 3, {"m": guess}), y)
    np.testing.assert_allclose(
        learner.predict_proba(X, {"m": guess}), learner.predict_proba(), atol=1e-4
    )
    assert np.mean(learner.predict(new, guesses=later) == truth) > 0.9
    assert 0.42 < np.mean(learner.predict(new) == truth) < 0.8
    wanted = np.r_[
        learner.predict_proba(new[:9], {"m": later["m"][:9]}), learner.predict_proba(new[9:20])
    ]
    learner.add(new[:9], guesses={"m": later["m"][:9]}), learner.add(new[9:20])
    np.testing.assert_allclose(learner.predict_proba()[N:], wanted, atol=1e-4)
    for call, message in [
        (lambda: learner.add(new, guesses={"other": truth}), "machines are"),
        (lambda: learner.add(new, guesses={"m": truth[:3]}), "one for each"),
        (lambda: learner.predict(guesses=later), "new rows"),
        (lambda: fm.Learner(fm.models.Logistic(X, 3)).predict(new, guesses=later), "made with"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert len(learner.predict()) == N + 20


@pytest.mark.parametrize("classes", [NAMES, None])
def test_a_saved_learner_goes_on_alike(tmp_path, classes):
    X, y = problem()
    probs = np.eye(3)[machine(y, 0.7, 3)] * 0.7 + 0.1
    guesses = {"a": (NAMES[machine(y, 0.8)], X[:, 0])} | ({} if classes is None else {"b": probs})
    learner = taught(learner_of(X, classes, guesses), NAMES[y], 2)
    learner.save(tmp_path / "l.zip")
    again = fm.Learner.load(tmp_path / "l.zip")
    np.testing.assert_allclose(again.predict_proba(), learner.predict_proba(), atol=1e-4)
    np.testing.assert_allclose(again.predict_proba(X[:9]), learner.predict_proba(X[:9]), atol=1e-4)
    assert again.sources["a"] == pytest.approx(learner.sources["a"], abs=1e-3)


@pytest.mark.parametrize("guessed", [1, 2])
def test_classes_that_no_machine_knows_can_come_and_go(guessed):
    X, y = problem()
    X = X + 3 * np.eye(3, X.shape[1])[y]
    learner = learner_of(X, None, {"m": NAMES[np.clip(y, 3 - guessed, 2)]})
    assert learner.model.classes.tolist() == NAMES[-guessed:].tolist()
    assert error(taught(learner, NAMES[y], 5), NAMES[y]) < 0.08
    learner.forget(learner.history.indices)
    assert learner.model.classes.tolist() == NAMES[-guessed:].tolist()


def test_a_search_starts_from_the_guesses():
    X, y = problem(2)
    y[X[:, 0] > -0.8] = 0
    learner = learner_of(X, 2, {"m": np.where(np.arange(N) % 25, y, 1 - y)}, fm.Find(1))
    assert y.mean() < 0.15 and y[learner.ask(20).indices].mean() > 0.6


def test_a_search_of_long_texts_keeps_to_good_guesses():
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    texts = [" ".join(f"w{k}" for k in rng.integers(900, size=90)) for _ in range(300)]
    y = (np.arange(300) % 8 == 0).astype(int)
    learner = learner_of(pd.DataFrame({"text": texts}), 2, {"m": y}, fm.Find(1))
    learner.tell([0, 8, 1, 2], y[[0, 8, 1, 2]])
    assert y[learner.ask(20).indices].mean() > 0.8


@pytest.mark.parametrize("is_array", [True, False])
def test_large_pools_and_many_labels(tune, tmp_path, is_array):
    tune(working_rows=128, exact_labels=64, copied_feature_bytes=1 << 30)
    X, y = problem()
    X = X if is_array else pytest.importorskip("scipy.sparse").csr_array(np.c_[X, np.eye(N, 200)])
    learner = taught(learner_of(X, 3, {"m": machine(y, 0.9)}), y, 6)
    learner.add(X[:5], guesses={"m": y[:5]})
    learner.save(tmp_path / "l.zip")
    for each in (learner, fm.Learner.load(tmp_path / "l.zip")):
        assert np.mean(each.predict() != np.r_[y, y[:5]]) < 0.15
    anew = learner.predict_proba(X, {"m": machine(y, 0.9)})
    np.testing.assert_allclose(learner.predict_proba()[:N], anew, atol=1e-9)


@pytest.mark.parametrize("options", [{"noise": 0.0}, {"threshold": 0.7}, {"length_scale": 2.0}])
def test_the_models_other_options_and_calls(options):
    X, y = problem(2, 200, width=2)
    learner = taught(learner_of(X, 2, {"m": machine(y, 0.9)}, **options), y, 2)
    learner.skip(learner.ask(2).indices)
    learner.tell(learner.add(learner.propose([(-1, 1)] * 2)), [1])
    probs = learner.model.sample(n_samples=300, seed=0)[0].mean(axis=1)
    assert np.mean(probs[:200].argmax(axis=1) == y) > 0.75 and learner.drift(X).p_value > 0.01
    assert len(learner.suspects()) == 31


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_posterior_mean_is_the_textbooks_with_a_prior_mean(n_classes):
    X, y = problem(n_classes, 120)
    fit = taught(learner_of(X, n_classes, {"m": machine(y, 0.8)}), y, 3, 7).model._fit
    process, rows = fit.process._replace(boldness=1.0), fit.pool.features
    prior, (precision, shift) = process.prior, Sites(*process.sites)
    left = shift / precision[:, None] - prior.mean(fit.labelled)
    weights = np.linalg.solve(prior.among(fit.labelled) + np.diag(1 / precision), left)
    wanted = prior.mean(rows) + prior.between(prior.placed(rows), process.labelled) @ weights
    np.testing.assert_allclose(process.moments(rows).mean, wanted, atol=1e-5)


def test_agreement_alone_shows_who_confuses_what():
    y = problem(n=3000)[1]
    said = np.array([machine(y, 0.9, 1), machine(y, 0.8, 2), machine(y, 0.7, 3), np.minimum(y, 1)])
    sources, rows = np.indices(said.shape).reshape(2, -1)
    found = np.exp(Confusions.from_agreement(Votes(rows, sources, said.ravel()), len(y), 4, 3).logs)
    np.testing.assert_allclose(np.einsum("scc->s", found)[:3] / 3, [0.9, 0.8, 0.7], atol=0.03)
    assert found[3, 1, 2] > 0.95
