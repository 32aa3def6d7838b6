"""`Certify`: the certificate against a slow reference, how often it is false, and its loop."""

import itertools

import numpy as np
import pytest

import fastmocu as fm
from fastmocu._goals.certificate import Certificate, drawn, needed
from fastmocu._labels.record import GONE, OUT, Staked


def played(truth, rng, n_rounds=3, n_classes=3):
    """Rounds with any predictions and stakes, and what each row's prediction earned in each."""
    n, rounds, entries = len(truth), [], []
    in_play, unlabelled = np.full(n, OUT), np.ones(n, bool)
    for _ in range(n_rounds):
        guess = np.where(rng.random(n) < 0.6, truth, rng.integers(n_classes, size=n))
        now = np.where(unlabelled & ((rng.random(n) < 0.8) | (unlabelled.cumsum() < 3)), guess, OUT)
        rows, stakes = np.flatnonzero(now != OUT), rng.uniform(0.05, 0.9, n)
        first, times = drawn(stakes[rows], 2, rng)
        earned = np.full(n, times[-1])
        earned[hit := rows[first]] = times + np.log1p(-stakes[rows[first]])
        changed = np.flatnonzero(now != in_play)
        rounds.append(Staked(hit, stakes[hit], times, changed, now[changed], range(n_classes)))
        entries.append((now.copy(), earned))
        now[hit], unlabelled[hit], in_play = OUT, False, now
    return rounds, entries, unlabelled


def earnings(entries, truth):
    return sum(earned[(guess != OUT) & (guess != truth)].sum() for guess, earned in entries)


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_is_that_of_trying_every_truth(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=10)
    rounds, entries, unlabelled = played(truth, rng)
    unlabelled[rounds[0].rows[0]] = seed % 2  # a draw that was not answered
    final = np.where(unlabelled, rng.integers(3, size=10), truth)
    least = np.full(unlabelled.sum() + 1, np.inf)
    for own in itertools.product(range(4), repeat=unlabelled.sum()):  # one was never predicted
        (supposed := truth.copy())[unlabelled] = own
        wrong = np.sum(supposed != final)
        least[wrong] = min(least[wrong], earnings(entries, supposed))
    certificate = Certificate.of(rounds, [0, 1, 2], final, unlabelled)
    found = certificate.earned + np.r_[0, np.sort(certificate.gains[unlabelled]).cumsum()]
    np.testing.assert_allclose(found, least, atol=1e-12)
    for risk in (0.5, 0.9):
        assert certificate.most_wrong(risk) == np.flatnonzero(least < needed(risk, 0)).max(
            initial=0
        )
    gone = [each._replace(rows=np.r_[GONE, each.rows[1:]]) for each in rounds[-1:]]
    lost = Certificate.of(rounds[:-1] + gone, [0, 1, 2], final, unlabelled)
    row, code = rounds[-1].rows[0], entries[-1][0][rounds[-1].rows[0]]
    assert lost.earned < certificate.earned or code != truth[row]


def test_the_game_is_fair_under_the_real_truth():
    rng, truth = np.random.default_rng(0), np.arange(12) % 3
    wealth = np.exp([earnings(played(truth, rng)[1], truth) for _ in range(3000)])
    assert abs(wealth.mean() - 1) < 3.5 * wealth.std() / np.sqrt(len(wealth)) < 0.1


def test_fresh_starts_share_the_risk():
    assert sum(np.exp(-needed(0.05, k)) for k in range(60)) == pytest.approx(0.05)


def finish(learner, truth, size=20):
    while not learner.report().done:
        rows = learner.ask(min(size, len(truth) - len(learner.history.indices))).indices
        learner.tell(rows, truth[rows])
    return len(learner.history.indices)


def sure_and_wrong(seed, n=300, wrong=0.105):
    """A model that is sure of every row, and cannot learn which of them it has wrong."""
    rng = np.random.default_rng(seed)
    truth = (np.arange(n) < wrong * n).astype(int)[rng.permutation(n)]
    model = fm.models.DirichletBins(np.zeros(n, int), alpha=[[1e6, 1]])
    return model, truth


@pytest.mark.slow
def test_a_confidently_wrong_model_is_seldom_certified_too_early():
    failures = 0
    for seed in range(60):
        model, truth = sure_and_wrong(seed, wrong=0.16)
        learner = fm.Learner(model, fm.Certify(0.9, 0.7), seed=seed)
        finish(learner, truth, 30)
        failures += np.sum(learner.final_labels() != truth) > 30
    assert failures <= 0.3 * 60


X = np.random.default_rng(0).normal(size=(800, 2))
TRUTH = np.where(X[:, 0] + X[:, 1] > 0.5, "spam", "ham")


def certifying(accuracy=0.95, rows=slice(None), **options):
    return fm.Learner(fm.models.GaussianProcess(X[rows], **options), fm.Certify(accuracy), seed=0)


def test_one_loop_ends_with_a_table_that_is_good_enough():
    learner = certifying()
    assert learner.report().labels_to_go == 760 and "Keep labelling" in str(learner.report())
    assert finish(learner, TRUTH) <= 200
    report, left = learner.report(), 800 - len(learner.history.indices)
    assert report.labels_to_go == 0 and "at least 95% of all rows are right" in str(report)
    assert np.sum(learner.final_labels() != TRUTH) <= round((1 - report.accuracy.low) * left) <= 40
    assert report.shares["spam"].low <= np.mean(TRUTH == "spam") <= report.shares["spam"].high
    assert len(learner.accept(0.9)) == left and not len(learner.accept(0.999))
    assert learner.report(0.9999).accuracy.low < report.accuracy.low and learner.report(0.9999).done
    assert fm.Learner(learner.model).report().labels_to_go is None


def test_the_forecast_is_near_once_the_model_has_settled():
    learner = certifying(0.98)
    for _ in range(4):
        learner.tell(rows := learner.ask(20).indices, TRUTH[rows])
    forecast = learner.report().labels_to_go
    assert forecast / 2 < finish(learner, TRUTH) - 80 < 2 * forecast


@pytest.mark.parametrize("accuracy", [1.0, 0.9])
def test_it_is_reached_even_if_nothing_can_be_learned(accuracy):
    truth = np.random.default_rng(1).integers(3, size=60)
    learner = certifying(accuracy, slice(60))
    assert finish(learner, truth, 6) <= 60 * accuracy
    assert np.mean(learner.final_labels() == truth) >= accuracy


def drawing():
    learner = certifying()
    while not learner.model._record.staked:
        rows = learner.ask(10).indices
        learner.tell(rows, TRUTH[rows])
    return learner


def test_a_draw_cannot_be_avoided_by_asking_again():
    learner = drawing()
    first = learner.ask(10).indices
    waiting = np.intersect1d(first, learner.model._record.drawn_for_certificate)
    assert len(waiting) > 5 and np.isin(waiting, learner.ask(10).indices).all()
    assert not np.isin(waiting, learner.ask(10, pending=first).indices).any()


def test_draws_that_are_still_out_do_not_hold_it_up():
    learner, out = drawing(), []
    while not learner.report().done:
        out += learner.ask(12 - len(out), pending=out).indices.tolist()
        learner.tell(out[:4], TRUTH[out[:4]])
        out = out[4:]
    assert len(learner.history.indices) <= 200


def test_skipped_rows_count_as_wrong():
    plain, learner = finish(drawing(), TRUTH), drawing()
    learner.skip(learner.ask(3).indices)
    assert finish(learner, TRUTH) > plain
    learner = certifying(rows=slice(100))
    learner.skip(np.arange(6))
    learner.tell(np.arange(6, 100), TRUTH[6:100])
    assert not learner.report().done and "6 skipped rows" in str(learner.report())
    learner.tell(0, TRUTH[0])
    assert learner.report().done


def test_added_rows_and_restarts(tmp_path):
    learner = certifying(rows=slice(500))
    finish(learner, TRUTH[:500])
    learner.add(X[500:])
    assert not learner.report().done
    learner.ask(5)
    learner.save(tmp_path / "l.zip")
    again = fm.Learner.load(tmp_path / "l.zip")
    assert again.report().accuracy == pytest.approx(learner.report().accuracy, abs=1e-4)
    assert again.ask(20).indices.tolist() == learner.ask(20).indices.tolist()
    assert finish(again, TRUTH) < 260 and np.mean(again.final_labels() == TRUTH) >= 0.95


def test_machines_are_measured_by_the_same_draws():
    guess = np.where(np.arange(800) % 5, TRUTH, "ham")
    learner = certifying(guesses={"m": guess})
    assert not learner.sources["m"].audited
    finish(learner, TRUTH)
    _, low, high = source = learner.sources["m"]
    assert source.audited and low <= np.mean(guess == TRUTH) <= high <= low + 0.1


def test_the_side_of_a_threshold_can_be_certified():
    learner = fm.Learner(fm.models.GaussianRegression(X, threshold=0.5), fm.Certify(0.9), seed=0)
    assert finish(learner, X.sum(axis=1)) <= 100
    assert np.mean(learner.final_labels() == (TRUTH == "spam")) >= 0.9


def test_an_audit_of_ones_own_can_come_first():
    learner = certifying()
    learner.tell(np.arange(30), TRUTH[:30])
    learner.tell(rows := learner.audit(50), TRUTH[rows])
    assert learner.report().accuracy.low > 0.6 and not learner.report().done
    assert finish(learner, TRUTH) < 250


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fm.Certify(95), "such as 0.95"),
        (lambda: fm.Certify(0.9, 1), "level"),
        (lambda: fm.select(np.full((3, 2), 0.3), fm.Certify()), "use a Learner"),
        (lambda: fm.Learner(fm.models.GaussianRegression(X), fm.Certify()), "threshold"),
        (
            lambda: fm.Learner(fm.models.GaussianProcess(X, 2), fm.Certify(), loss=1 - np.eye(2)),
            "loss",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
