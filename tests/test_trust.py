"""What makes the default model believable: the pool's geometry, honest chances, and doubt."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import HashingVectorizer

import fastmocu as fm
from fastmocu._features import free_text, scripts, words
from fastmocu.models import GaussianProcess

DIGITS, NAMES = (part[:700] for part in load_digits(return_X_y=True))
PLANE = np.random.default_rng(0).uniform(-1, 1, (300, 2))
SIDE = (PLANE[:, 0] > 0).astype(int)


def taught(model, truth, rounds, size=10):
    learner = fm.Learner(model, seed=0)
    for _ in range(rounds):
        picks = learner.ask(size).indices
        learner.tell(picks, truth[picks])
    return learner


def process_of(learner):
    return learner.model._fit.posterior.process


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_array(np.tile(X, 3))])
def test_unlabelled_rows_lower_the_error(form):
    """Both learners have the same labels, but one has seen no other row."""
    learner = taught(GaussianProcess(form(DIGITS[:600]), 10), NAMES, 3)
    rows = learner.history.indices
    blind = fm.Learner(GaussianProcess(form(DIGITS[rows]), 10))
    blind.tell(np.arange(30), NAMES[rows])
    errors = [np.mean(each.predict(form(DIGITS)) != NAMES) for each in (learner, blind)]
    assert errors[0] < 0.8 * errors[1]
    assert_allclose(learner.predict_proba(form(DIGITS[:9])), learner.predict_proba()[:9], atol=1e-9)


def test_the_graph_fades_where_it_has_nothing_to_say():
    X = np.random.default_rng(1).normal(size=(400, 16))
    learner = fm.Learner(GaussianProcess(X, 2))
    before = process_of(learner).prior.strengths.graph
    learner.tell(np.arange(200), X[:200, 0] > 0)
    assert process_of(learner).prior.strengths.graph < before / 5


def test_a_pool_that_grows_gets_a_graph(tmp_path):
    learner = fm.Learner(GaussianProcess(DIGITS[:20], 10), seed=0)
    learner.add(DIGITS[20:300])
    learner.tell(np.arange(40), NAMES[:40])
    assert len(learner.model._preparation.graph.landmarks) == 300
    learner.add(DIGITS[:20])
    learner.save(tmp_path / "learner.zip")
    loaded = fm.Learner.load(tmp_path / "learner.zip")
    assert_allclose(loaded.predict_proba(), learner.predict_proba(), atol=1e-9)
    assert loaded.ask(5).indices.tolist() == learner.ask(5).indices.tolist()


@pytest.mark.parametrize("how", ["asked", "at once", "sorted"])
def test_the_expected_error_is_near_the_true_one(how):
    if how == "asked":
        learner = taught(GaussianProcess(DIGITS, 10), NAMES, 4)
    else:
        learner, rows = fm.Learner(GaussianProcess(DIGITS, 10)), np.arange(0, 700, 9)
        rows = rows[NAMES[rows].argsort()] if how == "sorted" else rows
        learner.tell(rows, NAMES[rows])
    probs = learner.predict_proba()
    assert 0.4 < (1 - probs.max(axis=1).mean()) / np.mean(probs.argmax(axis=1) != NAMES) < 3


@pytest.mark.parametrize("noise", [None, 0.15])
def test_slips_are_outvoted_and_suspected(noise):
    slips = np.random.default_rng(2).random(300) < 0.15
    learner = fm.Learner(GaussianProcess(PLANE, 2, noise=noise))
    learner.tell(np.arange(300), SIDE ^ slips)
    assert 0.08 < process_of(learner).likelihood.wrong < 0.2
    assert np.mean(learner.predict()[slips] == SIDE[slips]) > 0.9
    assert slips[learner.suspects()[: slips.sum()]].mean() > 0.85


def logistic_chance(x, a):
    return 0.05 + 0.9 * stats.norm.cdf(8 * (x[:, :1] - a))


@pytest.mark.parametrize(
    "make",
    [
        lambda: GaussianProcess(PLANE),
        lambda: GaussianProcess(PLANE, 3),
        lambda: fm.models.Logistic(PLANE, n_samples=200, seed=0),
        lambda: fm.models.Parametric(logistic_chance, PLANE, {"a": np.linspace(-1, 1, 41)}),
        lambda: fm.models.Particles(logistic_chance(PLANE, np.linspace(-1, 1, 41))),
        lambda: fm.models.DirichletBins(SIDE, np.ones((2, 2))),
    ],
)
def test_every_model_suspects_a_planted_slip(make):
    learner, slip = fm.Learner(make(), repeats=True), int(PLANE[:40, 0].argmax())
    assert learner.suspects().tolist() == []
    rows = np.r_[:40, 3]
    learner.tell(rows, SIDE[rows] ^ (rows == slip))
    assert learner.suspects()[0] == slip and sorted(learner.suspects()) == list(range(40))


def test_a_samples_left_out_chance_is_that_of_a_model_without_the_label():
    probs = np.random.default_rng(3).dirichlet(np.ones(3), (6, 10))
    learner, labels = fm.Learner(probs), [0, 2, 1, 1]
    learner.tell([4, 0, 2, 5], labels)
    found = learner.model._left_out_chances()
    learner.forget(0)
    assert_allclose(found[1], learner.predict_proba()[0, 2])


@pytest.mark.parametrize("step", [0.05, 0.3137, 0.777])
@pytest.mark.slow
def test_exact_labels_find_a_step_exactly(step):
    x = np.linspace(0, 1, 1025)[:, None]
    learner = taught(GaussianProcess(x, 2, noise=0), x[:, 0] > step, 25, size=1)
    assert (learner.predict() == (x[:, 0] > step)).all()


@pytest.mark.parametrize("classes", [2, 3, None])
def test_exact_labels_are_never_contradicted(classes, tmp_path):
    X, labels = np.r_[PLANE[:30], PLANE[:30] + 1e-9], np.random.default_rng(4).integers(2, size=60)
    learner = fm.Learner(GaussianProcess(X, classes, noise=0))
    for rows in np.split(np.arange(60), [50, 51, 52]):
        learner.tell(rows, labels[rows])
    learner.save(tmp_path / "learner.zip")
    for each in (learner, fm.Learner.load(tmp_path / "learner.zip")):
        assert (each.predict() == labels).all() and (each.predict(X[::-1]) == labels[::-1]).all()


@pytest.mark.parametrize("classes", [2, None])
def test_exact_labels_that_conflict_are_refused(classes):
    learner = fm.Learner(GaussianProcess([[0.0], [1.0], [0.0]], classes, noise=0))
    learner.tell(0, 0)
    with pytest.raises(ValueError, match="rows 0 and 2 have the same features but different"):
        learner.tell([1, 2], [0, 1])
    assert learner.history.indices.tolist() == [0]


@pytest.mark.parametrize("noise", [-0.1, 0.5, np.nan, "low", True])
def test_bad_noise_is_named(noise):
    with pytest.raises((ValueError, TypeError), match="noise"):
        GaussianProcess(PLANE, 2, noise=noise)


@pytest.mark.parametrize("classes", [2, None])
def test_while_all_answers_are_the_same_the_pool_is_covered(classes):
    X = stats.qmc.Sobol(2, seed=0).random(512)
    learner = taught(GaussianProcess(X, classes), np.zeros(512, int), 6)
    gaps = [
        cdist(X, X[rows]).min(axis=1).max() for rows in (learner.history.indices, np.arange(60))
    ]
    assert gaps[0] < gaps[1] and learner.mocu > 0.005  # the other rows are a Sobol design
    learner.tell(learner.ask().indices, 1)
    assert not process_of(learner).prior.strengths.covering


def test_junk_that_is_skipped_is_asked_less():
    X, junk = DIGITS.copy(), np.arange(700) % 10 == 0
    X[junk] = np.random.default_rng(5).uniform(0, 16, (70, 64))
    learner = fm.Learner(GaussianProcess(X, 10), seed=0)
    for _ in range(10):
        picks = learner.ask(10).indices
        learner.skip(picks[junk[picks]])
        learner.tell(picks[~junk[picks]], NAMES[picks[~junk[picks]]])
    assert len(learner.skipped) <= 10


def test_one_stray_skip_changes_little():
    learner = taught(GaussianProcess(DIGITS, 10), NAMES, 3)
    learner.skip(learner.ask().indices)
    pool = learner.model._fit.pool.features
    assert np.mean(learner.model._skip_costs(learner.skipped, pool)[0] > 2) < 0.1
    scores = np.delete(learner.scores(), np.r_[learner.history.indices, learner.skipped])
    assert learner.ask().scores[0] > 0.5 * scores.max()


def test_runs_of_letters_are_those_of_the_whole_text():
    texts = ["a bb  ccc dddd ccc", "", "naïve café, x"]
    plain = HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), n_features=1 << 20, alternate_sign=False, norm=None
    )
    assert (free_text._counts(texts, True) != plain.transform(texts)).nnz == 0


def test_words_and_pairs_are_counted():
    texts = pd.Series(["Not good, not GOOD", None, "good not", "bad"])
    counts = words.term_counts(texts, scripts.words)
    assert [sorted(counts[[i]].data) for i in range(4)] == [[1, 2, 2, 2], [], [1, 1, 1], [1]]
    assert (counts @ counts.T).toarray()[0].tolist() == [13, 0, 5, 0]


def test_the_order_of_words_can_be_learned(tmp_path):
    """Both classes have the same runs of letters."""
    rng, first = np.random.default_rng(6), np.arange(120) % 2
    filler = [" ".join(rng.choice([f"w{i}x" for i in range(60)], 4)) for _ in first]
    texts = [
        f"{a} {'dog bites man' if b else 'man bites dog'}"
        for a, b in zip(filler, first, strict=True)
    ]
    frame = pd.DataFrame({"text": texts})
    learner = fm.Learner(GaussianProcess(frame[:100], 2, targets=frame[100:]))
    learner.tell(np.arange(60), first[:60])
    assert np.mean(learner.predict() == first[100:]) > 0.9
    learner.save(tmp_path / "learner.zip")
    loaded = fm.Learner.load(tmp_path / "learner.zip")
    assert_allclose(loaded.predict_proba(frame[100:]), learner.predict_proba(), atol=1e-9)
