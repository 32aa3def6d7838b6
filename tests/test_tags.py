"""Rows with several labels, in Python."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import fastmocu as fm
from fastmocu._gaussian.tag_predictions import cuts
from fastmocu._labels.tags import marks_of
from fastmocu.models import GaussianProcess

NAMES = ["left", "rare", "top"]


def pool(n=400, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    return X, np.c_[X[:, 0] < 0, X[:, 0] + X[:, 2] > 2.2, X[:, 1] > 0.7]


def listed(marks):
    return [[name for name, has in zip(NAMES, row, strict=True) if has] for row in marks]


def learner(X, classes=NAMES, criterion="wmocu", options=(), **model):
    model = GaussianProcess(X, classes, multilabel=True, **model)
    return fm.Learner(model, criterion, seed=0, **dict(options))


def run(found, Y, rounds=5, size=12):
    for _ in range(rounds):
        rows = found.ask(size).indices
        found.tell(rows, Y[rows])
    return found


def f1(given, truth):
    return 2 * np.sum(given & truth) / (given.sum() + truth.sum())


def test_one_queue_learns_every_tag_better_than_random_rows():
    X, Y = pool(1000)
    ours, chance = (run(learner(X, criterion=name), Y, 8) for name in ("wmocu", "random"))
    given = ours.predict()
    assert given.dtype == bool and given.shape == ours.predict_proba().shape == Y.shape
    assert 1 - f1(given, Y) < 0.6 * (1 - f1(chance.predict(), Y))
    assert f1(given[:, 1], Y[:, 1]) > 0.8 and np.mean(~given.any(axis=1)) > 0.2
    assert_array_equal(ours.history.labels, Y[ours.history.indices])


def plain_scores(found, uncertainty):
    """Integrate each tag's look-ahead over the two latent values, by quadrature."""
    posterior = found.model._fit.posterior
    (mean, variance), n = posterior.candidates.moments, len(posterior.share)
    covariance = posterior.process.among(posterior.candidates, np.ones(n))
    nodes = np.linspace(-7, 7, 4001)
    weights = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    scores = np.zeros(n)
    for tag, target, row in np.ndindex(mean.shape[1], n, n):
        chance = special.ndtr(mean[target, tag] + np.sqrt(variance[target]) * nodes)
        slope = covariance[row, target] / np.sqrt(variance[target])
        yes = special.ndtr((mean[row, tag] + slope * nodes) / np.sqrt(1 + variance[row] - slope**2))
        after = sum(w.sum() * uncertainty(chance, w / w.sum()) for w in weights * [yes, 1 - yes])
        scores[row] += (uncertainty(chance, weights) - after) / n
    return scores


def regret(chance, weights):
    return min(weights @ chance, 1 - weights @ chance) - weights @ np.minimum(chance, 1 - chance)


UNCERTAINTIES = {
    "elr": regret,
    "wmocu": lambda *own: regret(*own) * (1 - regret(*own)),
    "brier": lambda chance, weights: 2 * (weights @ chance) * (1 - weights @ chance),
}


@pytest.mark.parametrize("name", UNCERTAINTIES)
def test_a_score_is_the_sum_of_the_tags_plain_gains(name):
    X, Y = pool(24)
    found = learner(X, criterion=name, options={"loss": 1 - np.eye(2)} if name != "brier" else {})
    found.tell(np.arange(10), Y[:10])
    expected = plain_scores(found, UNCERTAINTIES[name])
    assert_allclose(found.scores(), expected, rtol=0.025)  # the series is cut short near rho = 1


def test_the_followed_tags_stand_for_the_rest():
    X, _ = pool(14)
    Y = X @ np.random.default_rng(1).normal(size=(3, 10)) > 1
    found = learner(X, 10, "brier")
    found.tell(np.arange(8), Y[:8])
    assert_allclose(found.scores(), plain_scores(found, UNCERTAINTIES["brier"]), rtol=0.3)


def test_the_cut_is_the_best_for_the_expected_f1():
    probs = np.random.default_rng(0).beta(0.3, 1.5, (500, 1))
    tried = np.linspace(0, 1, 1001)
    expected = [2 * probs[probs > c].sum() / (probs.sum() + np.sum(probs > c)) for c in tried]
    assert_allclose(cuts(probs, np.ones(500), np.ones(1, bool)), max(expected) / 2, atol=1e-3)


def test_a_loss_sets_the_cut():
    X, Y = pool()
    found = run(learner(X, options={"loss": [[0, 1], [9, 0]]}), Y, 2)
    assert_array_equal(found.predict(), found.predict_proba() > 0.1)


def test_no_tag_is_given_until_one_is_told():
    X, _ = pool()
    found = learner(X)
    assert not found.predict().any()
    found.tell(np.arange(30), [[]] * 30)
    assert not found.predict().any() and len(found.ask(5).indices) == 5


def test_tags_that_go_together_inform_each_other():
    X = np.random.default_rng(0).normal(size=(600, 12))
    common = X[:, :6].sum(axis=1) > 0
    Y = np.c_[common, common & (np.random.default_rng(1).random(600) < 0.4)]
    found = learner(X, 2)
    found.tell(np.arange(120), Y[:120])
    alone = copy.copy(found.model)
    alone._knowledge = alone._knowledge._replace(fit=alone._fit._replace(companions=np.empty(0)))
    errors = [
        np.square(own.predict_proba() - Y)[120:, 1].mean() for own in (found, fm.Learner(alone))
    ]
    assert errors[0] < errors[1]


def test_a_few_telling_features_are_found_among_many():
    X = 1.0 * (np.random.default_rng(0).random((500, 400)) < 0.08)
    found = learner(X, 4)
    found.tell(np.arange(150), X[:150, :4])
    assert f1(found.predict()[150:], X[150:, :4] > 0) > 0.9


def frame(marks):
    return pytest.importorskip("pandas").DataFrame(marks, columns=NAMES).iloc[:, ::-1]


FORMS = {
    "numbers": lambda Y: 1 * Y,
    "floats": lambda Y: 1.0 * Y,
    "nested": np.ndarray.tolist,
    "nested numbers": lambda Y: (1 * Y).tolist(),
    "sparse": sparse.csr_matrix,
    "frame": frame,
    "lists": listed,
    "generator": lambda Y: iter(listed(Y)),
    "sets": lambda Y: list(map(set, listed(Y))),
    "repeated": lambda Y: [(*own, *own) for own in listed(Y)],
    "series": lambda Y: pytest.importorskip("pandas").Series(listed(Y), index=range(9, 39)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_labels_is_read_alike(form):
    X, Y = pool(60)
    found = learner(X)
    found.tell(np.arange(30), FORMS[form](Y[:30]))
    assert_array_equal(found.history.labels, Y[:30])


def test_one_row_takes_its_tags_bare():
    found = learner(pool(60)[0])
    for row, label in enumerate([["top", "left"], {"rare"}, "top", [], [True, False, False]]):
        found.tell(row, label)
    assert listed(found.history.labels) == [["left", "top"], ["rare"], ["top"], [], ["left"]]


@pytest.mark.parametrize(
    ("classes", "labels", "words"),
    [
        (NAMES, [["left"], ["up"]], r"labels\[1\] has 'up', but the tags are left"),
        (NAMES, [["left"], None], "Give an empty one"),
        (NAMES, np.ones((2, 4), bool), "4 columns, but there are 3 tags"),
        (NAMES, np.array([[0, 1, 2], [0, 0, 1]]), r"labels\[0, 2\] is 2"),
        (NAMES, np.array([[0, 1, np.nan], [0, 0, 1]]), r"labels\[0, 2\] is nan"),
        (NAMES, [True, False], "one boolean for each tag"),
        (NAMES, [["left"]], "2 indices but 1 labels"),
        (2, [[0, 1], [1, 0]], "may be marks or the tags 0 and 1"),
        (None, ["a|b", "a"], "Split it"),
        (None, ['["a"]', "a"], "Split it"),
        (None, [[0.5], []], "a word or a whole number"),
    ],
)
def test_bad_labels_are_refused_whole(classes, labels, words):
    found = learner(pool(20)[0], classes)
    with pytest.raises(ValueError, match=words):
        found.tell([0, 1], labels)
    assert not len(found.history.indices) and len(found.model.classes) in (0, 2, 3)


@pytest.mark.parametrize("classes", [None, 3, NAMES])
def test_a_row_of_a_frame_is_marks(classes):
    rows = frame(np.array([[0, 0, 1]])).iloc[:, ::-1]
    found = learner(pool(20)[0], classes)
    found.tell(0, rows.iloc[0])
    found.tell([1], rows.set_axis(range(3), axis=1))
    assert found.history.labels.tolist() == [[False, False, True]] * 2


def test_second_opinions_do_not_bring_the_advice_to_stop_forward():
    X, Y = pool(600)
    alone, team = learner(X), learner(X)
    alone.tell(np.arange(60), Y[:60])
    team.tell(np.arange(60), Y[:60], by="first")
    team.tell(np.arange(30), Y[:30], by="second")
    assert not alone.report().done and not team.report().done


def test_what_has_no_meaning_is_refused():
    X, _ = pool(20)
    with pytest.raises(ValueError, match="threshold"):
        learner(X, 2, threshold=0.7)
    with pytest.raises(ValueError, match=r"loss must be \[2, 2\]"):
        learner(X, options={"loss": 1 - np.eye(3)})
    with pytest.raises(ValueError, match="cannot show tags"):
        learner(X[:, :2]).plot()
    with pytest.raises(ValueError, match="the label to find is 'up'"):
        learner(X, criterion=fm.Find("up"))
    with pytest.raises(ValueError, match="multilabel=True"):
        fm.Learner(GaussianProcess(X)).tell([0, 1], [["a", "b"], ["a"]])
    with pytest.raises(ValueError, match="multilabel=True"):
        fm.Learner(GaussianProcess(X, 3)).tell([0, 1], np.eye(2, 3, dtype=bool))


def test_tags_come_at_any_time_and_go_with_their_last_label():
    X, Y = pool()
    found = learner(X, None)
    assert found.predict().shape == (400, 0)
    plain = np.flatnonzero(~Y[:, 1])[:40]
    found.tell(plain, listed(Y[plain]))
    assert found.model.classes.tolist() == ["left", "top"]
    before, rare = found.predict_proba(), np.flatnonzero(Y[:, 1])[:6]
    found.tell(rare, listed(Y[rare]))
    assert found.model.classes.tolist() == NAMES and f1(found.predict()[:, 1], Y[:, 1]) > 0.6
    found.forget(rare)
    assert_allclose(found.predict_proba(), before, atol=1e-6)


def test_a_matrix_keeps_its_empty_columns(tmp_path):
    X, Y = pool()
    found, rows = learner(X, None), np.flatnonzero(~Y[:, 1])[:20]
    found.tell(rows, Y[rows])
    found.save(tmp_path / "l.zip")
    for own in (found, fm.Learner.load(tmp_path / "l.zip")):
        assert own.model.classes.tolist() == [0, 1, 2]
        assert_array_equal(own.final_labels()[rows], Y[rows])


def test_a_tag_that_only_the_audit_has_is_kept_and_not_learned():
    X, Y = pool()
    found = learner(X, None)
    found.tell(np.arange(30), listed(Y[:30] & [True, False, True]))
    before, rows = found.predict_proba(), found.audit(120)
    found.tell(rows, listed(Y[rows]))
    assert_array_equal(found.final_labels()[rows], Y[rows])
    assert_array_equal(found.predict_proba()[:, [0, 2]], before)
    assert found.report().recall["rare"].estimate == 0 and not found.predict()[:, 1].any()
    assert found.report().shares["rare"].low > 0


@pytest.mark.parametrize("name", ["smocu", "wmocu2", "epig", "bald", "entropy", "margin"])
def test_every_criterion_picks_well(name):
    X, Y = pool()
    assert f1(run(learner(X, criterion=name), Y, 4).predict(), Y) > 0.9


def test_batches_pending_costs_and_skips():
    X, Y = pool()
    found = run(learner(np.r_[X, X + 1e-3]), np.r_[Y, Y], 2)
    first = found.ask(8).indices
    second = found.ask(8, pending=first).indices
    assert len({*(first % 400), *(second % 400)}) == 16
    found.skip(first)
    assert not np.isin(found.ask(50).indices, first).any()
    costs = np.where(np.arange(800) % 2, 1, 1e4)
    assert (fm.Learner(found.model, query_costs=costs).ask(5).indices % 2).all()


def test_exact_labels_are_never_contradicted():
    X, Y = pool(100)
    Y[:5] ^= True
    found = learner(X, noise=0)
    found.tell(np.arange(40), Y[:40])
    assert_array_equal(found.predict()[:40], Y[:40])


def test_a_large_pool_many_labels_and_new_rows(tune):
    tune(working_rows=256, exact_labels=100, gaussian_sweep_work=1e6)
    X, Y = pool(1500)
    found = run(learner(X), Y, 3)
    assert f1(found.predict(), Y) > 0.85
    rows = np.setdiff1d(np.arange(400), found.history.indices)
    found.tell(rows, Y[rows])
    assert len(found.model._fit.process.basis) and f1(found.predict(), Y) > 0.95
    more, truth = pool(50, 1)
    found.tell(found.add(more)[:5], truth[:5])
    assert f1(found.final_labels()[1500:], truth) > 0.9
    assert found.model.sample(more, n_samples=7, seed=0)[0].shape == (50, 7, 3)


def test_slips_lead_the_suspects():
    X, Y = pool()
    slips = np.argsort(X[:120, 0])[[0, -1]]
    Y[slips, 0] ^= True
    found = learner(X)
    found.tell(np.arange(120), Y[:120])
    assert set(slips) <= set(found.suspects()[:3])


def test_find_seeks_one_tag():
    X, Y = pool(600)
    found = run(learner(X, criterion=fm.Find("rare")), Y, 8, 10)
    assert Y[found.history.indices, 1].sum() >= 0.9 * Y[:, 1].sum()
    assert found.report().found["rare"].low <= Y[found.history.indices, 1].sum() / Y[:, 1].sum()
    assert "'rare'" in str(found.report()).splitlines()[-1]


GUESSES = {
    "marks": lambda G: G,
    "lists": lambda G: [None if i % 10 == 0 else own for i, own in enumerate(listed(G))],
    "rows and a gap": lambda G: [None, *(1 * G[1:]).tolist()],
    "chances and a gap": lambda G: [None, *(0.1 + 0.8 * G[1:]).tolist()],
    "confidence": lambda G: (listed(G), np.ones(len(G))),
    "chances": lambda G: 0.1 + 0.8 * G,
}


@pytest.mark.parametrize("form", GUESSES)
def test_guesses_help_from_the_start(form):
    X, Y = pool()
    rng = np.random.default_rng(0)
    X, G = X + pool(400, 1)[0], Y ^ (rng.random(Y.shape) < 0.02)
    found = learner(X, guesses={"llm": GUESSES[form](G)})
    assert f1(found.predict(), Y) > 0.88
    assert f1(run(found, Y, 3).predict(), Y) > 0.88 > 0.75 > f1(run(learner(X), Y, 3).predict(), Y)
    assert abs(found.sources["llm"].estimate - (G == Y).all(axis=1).mean()) < 0.2
    assert_array_equal(found.predict(X, guesses={"llm": GUESSES[form](G)}), found.predict())
    assert found.predict(X[:3]).shape == (3, 3)


def test_a_wrong_machine_costs_little_and_names_the_tags():
    X, Y = pool()
    found = run(learner(X, None, guesses={"swapped": listed(Y[:, ::-1])}), Y)
    assert found.model.classes.tolist() == NAMES
    assert f1(found.predict(), Y) > f1(run(learner(X), Y).predict(), Y) - 0.05
    with pytest.warns(UserWarning, match="1 guess is no class"):
        learner(X, guesses={"llm": [["up"], *listed(Y[1:])]})


def voted(X, Y, slips, each=150):
    rng, votes = np.random.default_rng(0), []
    for name, chance in slips.items():
        for row in rng.choice(len(X), each, replace=False):
            votes.append((row, Y[row] ^ (rng.random(Y.shape[1]) < chance), name))
    return [np.array(own) for own in zip(*votes, strict=True)]


def test_a_team_gives_its_consensus_in_any_order():
    X, Y = pool(200)
    rows, marks, names = voted(X, Y, {"first": 0.03, "second": 0.06, "careless": 0.35})
    found, other = learner(X), learner(X)
    found.tell(rows, marks, by=names)
    for part in np.array_split(np.arange(len(rows))[::-1], 3):
        other.tell(rows[part], marks[part], by=names[part])
    assert_array_equal(found.final_labels()[rows], other.final_labels()[rows])
    assert (found.final_labels() == Y).all(axis=1).mean() > 0.94
    assert "Far less accurate than the others: 'careless'" in str(found.report())
    assert abs(found.sources["first"].estimate - 0.97**3) < 0.06
    assert not np.isin(found.ask(20, by="first").indices, rows[names == "first"]).any()


def test_careful_people_keep_tags_that_the_features_cannot_explain():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 5)), rng.random((300, 12)) < np.geomspace(0.3, 0.005, 12)
    found = learner(X, 12)
    found.tell(np.arange(300), Y, by=["first", "second", "third"] * 100)
    assert_array_equal(found.final_labels(), Y)


def truths(found, Y):
    left = np.setdiff1d(np.arange(len(Y)), found.history.indices)
    given, has, report = found.predict()[left], Y[left], found.report()
    yield report.accuracy, (given == has).all(axis=1).mean()
    for t, tag in enumerate(found.model.classes.tolist()):
        right = np.sum(given[:, t] & has[:, t])
        yield report.shares[tag], Y[:, t].mean()
        yield from [(report.precision[tag], right / given[:, t].sum())] * bool(given[:, t].any())
        yield from [(report.recall[tag], right / has[:, t].sum())] * bool(has[:, t].any())


def test_one_audit_measures_every_tag():
    X, Y = pool(1500)
    found = run(learner(X + 0.3 * pool(1500, 1)[0]), Y)
    rows = found.audit(500)
    found.tell(rows, Y[rows])
    figures = list(truths(found, Y))
    assert all(own.low <= truth <= own.high for own, truth in figures)
    assert np.median([own.high - own.low for own, _ in figures]) < 0.2
    assert np.median([abs(own.estimate - truth) for own, truth in figures]) < 0.03
    accepted = found.accept(0.75)
    assert len(accepted) > 200 and (found.predict() == Y)[accepted].all(axis=1).mean() > 0.75
    wrong = np.flatnonzero((found.predict() != Y).any(axis=1))
    own = np.setdiff1d(wrong, found.history.indices)[:30]
    found.tell(own, Y[own])
    assert all(own.low <= truth <= own.high for own, truth in truths(found, Y))


@pytest.mark.slow
def test_claims_hold_over_many_projects():
    misses, false = [], 0
    for seed in range(30):
        X, Y = pool(500, seed)
        X += 0.2 * pool(500, 100 + seed)[0]
        found = run(learner(X), Y, 3)
        rows = found.audit(150)
        found.tell(rows, Y[rows])
        misses += [not own.low <= x <= own.high for own, x in truths(run(found, Y, seed % 3), Y)]
        found = learner(X, criterion=fm.Certify(0.9), guesses={"m": np.roll(Y, seed % 2, 1)})
        while not found.report().done:
            run(found, Y, 1, 30)
        false += (found.final_labels() == Y).all(axis=1).mean() < 0.9
    assert np.mean(misses) < 0.05 and false <= 1


def test_a_certificate_is_about_rows_that_are_wholly_right(tmp_path):
    X, Y = pool(600)
    found = learner(X, None, fm.Certify(0.9))
    while not found.report().done:
        rows = found.ask(25).indices
        found.tell(rows, listed(Y[rows]))
        found.save(tmp_path / "l.zip")
        assert str(fm.Learner.load(tmp_path / "l.zip").report()) == str(found.report())
    assert len(found.history.indices) < 300 and (found.final_labels() == Y).all(axis=1).mean() > 0.9
    assert all(own.low <= truth <= own.high for own, truth in truths(found, Y))


@pytest.mark.parametrize("team", [False, True])
def test_a_saved_or_copied_learner_goes_on_alike(tmp_path, team):
    X, Y = pool(150)
    found = learner(X, None, guesses={"m": listed(Y ^ (np.arange(450).reshape(-1, 3) % 7 == 0))})
    rows, marks, names = voted(X, Y, {"first": 0.02, "second": 0.1}, 30)
    found.tell(rows, marks, by=names) if team else run(found, Y, 2)
    found.save(tmp_path / "l.zip")
    others = fm.Learner.load(tmp_path / "l.zip"), pickle.loads(pickle.dumps(found))
    expected = found.ask(5).indices
    for other in others:
        assert isinstance(other.model, GaussianProcess)
        assert_allclose(other.predict_proba(), found.predict_proba(), atol=1e-5)
        assert_array_equal(other.final_labels(), found.final_labels())
        assert_array_equal(other.ask(5).indices, expected)


@pytest.mark.parametrize("form", [np.asarray, lambda Y: 1 * Y, sparse.csr_matrix])
def test_the_scikit_learn_classifier_takes_a_matrix(form):
    pytest.importorskip("sklearn")
    from fastmocu.interop.sklearn import MOCUClassifier

    X, Y = pool()
    found = MOCUClassifier(random_state=0).fit(X[:80], form(Y[:80]))
    assert found.classes_.tolist() == [0, 1, 2] and found.predict_proba(X).shape == Y.shape
    assert found.predict(X).dtype == form(Y).dtype and found.score(X, Y) > 0.8
    picks = found.query(X, 10)
    doubts = (0.5 - abs(found.predict_proba(X) - 0.5)).sum(axis=1)
    assert picks.min() >= 80 and doubts[picks].mean() > 2 * doubts.mean()
    assert Y[found.set_params(criterion=fm.Find(2)).query(X, 10), 2].all()
    with pytest.raises(ValueError, match="a matrix of tags"):
        found.fit(X, 2 * Y + [0, 0, 1])


def test_marks_leave_out_other_tags():
    assert marks_of([("a", "z"), ()], ["b", "a"]).tolist() == [[False, True], [False, False]]
