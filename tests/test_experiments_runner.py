"""The comparison runner: what it records, that the seed alone decides it, and what it refuses."""

import multiprocessing
import os
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pytest

import fastmocu as fm
from fastmocu.experiments import LabelledProblem, SimulatedProblem, compare
from fastmocu.experiments._comparing.workers import run_on_one_thread
from fastmocu.experiments._papers.synthetic import block, clean_entropy

PROBS = np.random.default_rng(0).uniform(0.1, 0.9, (12, 8))
LABELS = np.arange(12) % 2
SIMULATED = SimulatedProblem(PROBS)


def assert_same(result, other, names=None, runs=None):
    for name in names or result.names:
        for measure in result.measures:
            np.testing.assert_array_equal(
                result.values(name, measure)[:runs], other.values(name, measure)[:runs]
            )


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def on_block(executor, criteria=("wmocu", "random", clean_entropy), runs=4, seed=7):
    return compare(block, criteria, steps=15, runs=runs, seed=seed, executor=executor)


def test_a_labelled_run_equals_the_loop_written_out():
    model = fm.models.Particles(PROBS)
    result = compare(LabelledProblem(model, LABELS), ["bald"], steps=3, runs=1, seed=0)
    np.testing.assert_array_equal(model.weights, np.full(8, 1 / 8))

    learner = fm.Learner(model, "bald")
    for step in range(3):
        assert result.values("bald")[0, step] == np.mean(learner.predict() != LABELS)
        pick = learner.ask()
        assert result.values("bald", "indices")[0, step] == pick.indices[0]
        assert result.values("bald", "top_score")[0, step] == pytest.approx(pick.scores[0])
        learner.tell(pick.indices, LABELS[pick.indices])
        assert result.values("bald", "mocu")[0, step + 1] == pytest.approx(learner.mocu)
        assert result.values("bald", "ess")[0, step + 1] == pytest.approx(model.ess)


def test_regret_is_measured_on_the_weighted_targets():
    # The prior predicts class 1 for both targets. The truth disagrees on the first, by 0.6 - 0.4.
    problem = SimulatedProblem(
        [[0.0, 0.9]], targets=[[0.4, 0.9], [0.7, 0.8]], target_weights=[1, 3], truth=0
    )
    result = compare(problem, ["wmocu"], steps=1, runs=1)
    assert result.values("wmocu")[0] == pytest.approx([0.2 / 4, 0])


def test_simulated_labels_follow_the_true_sample():
    seen = []

    def watch(learner, problem, rng):
        seen[:] = [learner]
        return [1.0]

    probs = [[[0.2, 0.0, 0.8], [0.3, 0.3, 0.4]]]
    compare(SimulatedProblem(probs, truth=0), [watch], steps=1000, runs=1, seed=0)
    counts = np.bincount(seen[0].history.labels, minlength=3)
    assert counts[1] == 0
    assert counts[0] == pytest.approx(200, abs=40)


def test_mean_mocu_equals_mean_regret_when_the_truth_comes_from_the_prior(threads):
    problem = SimulatedProblem(PROBS, weights=np.arange(8) ** 2)
    result = compare(problem, ["wmocu"], steps=3, runs=300, seed=0, executor=threads)
    regret, mocu = result.auc("wmocu"), result.auc("wmocu", "mocu")
    assert regret.mean == pytest.approx(mocu.mean, abs=3 * regret.se)


def test_held_out_error_with_named_classes():
    X = np.linspace(-2, 2, 20)[:, None]
    y = np.where(X[:, 0] > 0, "yes", "no")
    model = fm.models.Logistic(X, ["no", "yes"], n_samples=100, seed=0)
    problem = LabelledProblem(model, y, X_test=[[-2], [2], [3]], y_test=["no", "yes", "no"])
    assert compare(problem, ["bald"], steps=8, runs=1, seed=0).values("bald")[0, -1] == 1 / 3


def test_differences_are_paired(threads):
    criteria = {"a": "wmocu", "twin": "wmocu", "b": "random"}
    result = on_block(threads, criteria)
    assert result.auc("a").se > 0
    assert result.auc("twin", against="a") == (0, 0)
    gaps = result.values("b") - result.values("a")
    assert result.curve("b", against="a").se == pytest.approx(gaps.std(axis=0, ddof=1) / 2)
    assert result.auc("b", against="a").mean == pytest.approx(gaps[:, 1:].mean())
    assert [line.split()[0] for line in str(result).splitlines()[2:]] == list(criteria)


def test_a_run_does_not_depend_on_the_other_runs_or_criteria(threads):
    result = on_block(threads)
    assert_same(result, on_block(threads, ["elr", "random"], runs=2), names=["random"], runs=2)
    assert not np.array_equal(result.values("random"), on_block(threads, seed=8).values("random"))


@pytest.mark.slow
def test_a_process_pool_gives_the_same_results(threads):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert_same(on_block(processes), on_block(threads))


def test_a_dask_executor_gives_the_same_results(threads):
    distributed = pytest.importorskip("distributed")
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=2, processes=False, **loopback) as client:
        assert_same(on_block(client.get_executor()), on_block(threads))
        with pytest.raises(TypeError, match="get_executor"):
            on_block(client)


def test_without_joblib_the_default_is_threads(threads, monkeypatch):
    monkeypatch.setitem(sys.modules, "joblib", None)
    assert_same(on_block(None), on_block(threads))


SCRIPT = """
import sys, numba, numpy as np
from fastmocu.experiments import compare
from fastmocu.experiments._papers.synthetic import block
print("once")
threads = lambda learner, problem, rng: np.full(100, numba.get_num_threads())
result = compare(block, {"wmocu": "wmocu", "threads": threads}, steps=15, runs=4, seed=7)
np.savez(sys.argv[1], mocu=result.values("wmocu", "mocu"), n=result.values("threads", "top_score"))
"""


@pytest.mark.slow
def test_by_default_a_script_needs_no_main_guard_and_may_use_lambdas(threads, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", tmp_path / "out.npz"]
    assert subprocess.check_output(command, text=True, timeout=300) == "once\n"
    with np.load(tmp_path / "out.npz") as saved:
        np.testing.assert_array_equal(saved["mocu"], on_block(threads).values("wmocu", "mocu"))
        assert (saved["n"] == 1).all()


def test_the_callers_settings_are_left_alone(threads):
    on_block(threads)  # imports may add filters of their own
    before = numba.get_num_threads(), list(warnings.filters)
    on_block(threads)
    assert (numba.get_num_threads(), warnings.filters) == before


@pytest.mark.filterwarnings("ignore:.*effective sample size")  # from the run under way
def test_a_failure_cancels_the_waiting_runs():
    calls = []

    def failing(rng):
        calls.append(1)
        if len(calls) == 3:
            raise LookupError("broken")
        return SIMULATED

    with ThreadPoolExecutor(1) as executor, pytest.raises(LookupError, match="broken"):
        compare(failing, ["bald"], steps=50, runs=1000, executor=executor)
    assert len(calls) < 500


def test_a_policy_never_repeats_a_real_row_and_breaks_ties_at_random():
    problem = LabelledProblem(fm.models.DirichletBins(LABELS, np.ones((2, 2))), LABELS)
    result = compare(problem, {"flat": lambda *_: np.zeros(12)}, steps=12, runs=1, seed=0)
    order = result.values("flat", "indices")[0].tolist()
    assert sorted(order) == list(range(12)) != order
    assert "ess" not in result.measures


def test_known_rows_are_told_first_and_never_asked():
    model, known = fm.models.Particles(PROBS), [5, 0, 9]
    problem = LabelledProblem(model, LABELS, known=known)
    criteria = {"bald": "bald", "flat": lambda *_: np.zeros(12)}
    with warnings.catch_warnings(action="ignore"):  # eight samples do not last twelve labels
        result = compare(problem, criteria, steps=9, runs=1, seed=0)
    learner = fm.Learner(PROBS)
    learner.tell(known, LABELS[known])
    for name in criteria:
        assert result.values(name, "mocu")[0, 0] == pytest.approx(learner.mocu)
        assert sorted([*known, *result.values(name, "indices")[0]]) == list(range(12))
    with pytest.raises(ValueError, match="only 9 labels"):
        compare(problem, criteria, steps=10, runs=1)


@pytest.mark.filterwarnings("ignore:.*effective sample size")
@pytest.mark.parametrize("known", [[], [2, 7]], ids=["cold", "known overlaps"])
@pytest.mark.parametrize("told_first", [True, False], ids=["told before", "told after"])
def test_labels_that_a_model_holds_are_its_prior(known, told_first):
    alpha, told = np.ones((3, 2)), [1, 2, 2]
    bins = np.arange(12) % 3
    used = fm.models.DirichletBins(bins, alpha)
    problem = LabelledProblem(used, LABELS, known=known)
    fm.Learner(used, repeats=True).tell(told, LABELS[told])
    if told_first:
        problem = LabelledProblem(used, LABELS, known=known)
    fresh = LabelledProblem(fm.models.DirichletBins(bins, used.alpha), LABELS, known=known)

    criteria = {"wmocu": "wmocu", "random": "random", "flat": lambda *_: np.zeros(12)}
    options = {"steps": 12 - len(known), "runs": 1, "seed": 0}
    result = compare(problem, criteria, **options)
    assert_same(result, compare(fresh, criteria, **options))
    for name in criteria:
        assert sorted([*known, *result.values(name, "indices")[0]]) == list(range(12))


def test_a_policy_that_returns_the_learners_scores_is_weighted_mocu():
    criteria = {"built in": "wmocu", "policy": lambda learner, *_: learner.scores()}
    result = compare(SIMULATED, criteria, steps=5, runs=1, seed=0)
    for measure in ("indices", "top_score"):
        np.testing.assert_array_equal(*(result.values(name, measure) for name in criteria))


def test_a_policy_can_mask_candidates_and_cannot_change_the_problem():
    def masking(learner, problem, rng):
        for array in (problem.probs, problem.weights, problem.target_weights):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
        return np.ma.masked_greater(np.arange(12), 4)

    assert compare(SIMULATED, [masking], steps=1, runs=1).values("masking", "indices") == 4
    assert PROBS.flags.writeable


@pytest.mark.parametrize(
    "form",
    [
        {"probs": fm.LazyProbs(lambda rows: rows, PROBS)},
        {"probs": PROBS[:, :, None]},
        {"probs": PROBS.tolist()},
        {"probs": PROBS, "target_weights": np.full(12, 1e4, np.float16)},
    ],
    ids=["lazy", "one channel", "lists", "weights whose sum overflows"],
)
def test_every_form_of_a_simulated_problem_gives_the_same_run(form):
    problems = SimulatedProblem(**form), SIMULATED
    assert_same(*(compare(problem, ["wmocu"], steps=9, runs=1, seed=0) for problem in problems))


def test_the_bar_is_drawn_before_the_first_run_ends(capsys, monkeypatch):
    seen = []

    def watch(learner, problem, rng):
        seen.append(capsys.readouterr().err)
        return np.zeros(12)

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    compare(SIMULATED, [watch], steps=1, runs=1)
    assert "0/1" in seen[0]


def test_collapse_is_reported_once_and_only_on_real_labels(threads):
    probs = np.tile(np.r_[0.99, np.full(199, 0.01)], (12, 1))
    real = LabelledProblem(fm.models.Particles(probs), np.ones(12, int))
    with pytest.warns(UserWarning, match="effective sample size .* of bald, elr") as caught:
        compare(real, ["bald", "elr"], steps=5, runs=3, seed=0, executor=threads)
        compare(SimulatedProblem(probs, truth=0), ["bald"], steps=5, runs=1, seed=0)
    assert len(caught) == 1


def complaining(learner, problem, rng):
    warnings.warn("the samples are alike,\nso the pick is arbitrary", stacklevel=1)
    return np.zeros(12)


@pytest.mark.filterwarnings("always")
def test_an_arbitrary_pick_is_reported_once(threads):
    criteria = {"a": complaining, "b": complaining}
    with pytest.warns(UserWarning, match="the pick is arbitrary") as caught:
        compare(SIMULATED, criteria, steps=3, runs=4, executor=threads)
    assert len(caught) == 1


def test_a_worker_process_does_not_repeat_that_a_pick_is_arbitrary():
    def task(run):
        complaining(None, None, None)
        warnings.warn("something else", stacklevel=1)

    with pytest.warns(UserWarning) as caught:
        run_on_one_thread(task, 0, caller_pid=os.getpid() + 1)
    assert [text for w in caught if "arbitrary" in (text := str(w.message))] == []
    assert "something else" in [str(w.message) for w in caught]


def test_progress_can_be_asked_for(capsys):
    compare(SIMULATED, ["bald"], steps=1, runs=1)
    assert capsys.readouterr().err == ""
    compare(SIMULATED, ["bald"], steps=1, runs=1, progress=True)
    assert "0/1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"criteria": []}, ValueError, "criteria is empty"),
        ({"criteria": "wmocu"}, TypeError, r"such as \['wmocu'\]"),
        ({"criteria": ["elr", "elr"]}, ValueError, "'elr' twice"),
        ({"criteria": ["nope"]}, ValueError, "nope"),
        ({"criteria": [lambda *_: 3]}, ValueError, "one score for each of the 12"),
        ({"criteria": [lambda *_: np.r_[1, [np.nan] * 11]]}, ValueError, "nan .* candidate 1"),
        ({"steps": 0}, ValueError, "steps must be at least 1"),
        ({"runs": 2.5}, TypeError, "runs must be an integer"),
        ({"steps": True}, TypeError, "steps must be an integer"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"progress": "yes"}, TypeError, "progress must be"),
        ({"executor": 4}, TypeError, "executor must be"),
        ({"problem": PROBS}, TypeError, "problem must be a SimulatedProblem"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        compare(**{"problem": SIMULATED, "criteria": ["bald"], "steps": 2, "runs": 1} | change)


def test_bad_problems():
    model = fm.models.Particles(PROBS)
    with pytest.raises(ValueError, match="truth is 8, but there are 8 samples"):
        SimulatedProblem(PROBS, truth=8)
    with pytest.raises(TypeError, match="truth must be an integer"):
        SimulatedProblem(PROBS, truth=True)
    with pytest.raises(TypeError, match="not a Learner"):
        LabelledProblem(fm.Learner(model), LABELS)
    with pytest.raises(ValueError, match=r"known\[1\] is 12"):
        LabelledProblem(model, LABELS, known=[0, 12])
    with pytest.raises(ValueError, match="weight is zero"):
        SimulatedProblem(PROBS, weights=np.arange(8), truth=0)
    with pytest.raises(ValueError, match="labels must hold 12 labels"):
        LabelledProblem(model, LABELS[1:])
    with pytest.raises(ValueError, match="X_test needs y_test"):
        LabelledProblem(model, LABELS, X_test=PROBS)
    with pytest.raises(ValueError, match="y_test must hold 12 labels"):
        LabelledProblem(model, LABELS, y_test=[0, 1])
    with pytest.raises(ValueError, match=r"y_test\[0\] is '0', an unknown label"):
        LabelledProblem(model, LABELS, y_test=LABELS.astype(str))
    with pytest.raises(ValueError, match="only 12 labels"):
        compare(LabelledProblem(model, LABELS), ["bald"], steps=13, runs=1)


@pytest.mark.parametrize("name", ["labels", "y_test"])
@pytest.mark.parametrize("stray", [2, -1, 0.5, np.nan, None, "1", [1], "NA", "masked"], ids=str)
def test_one_stray_label_is_refused_by_its_position(name, stray):
    labels = LABELS.astype(object)
    labels[7] = pytest.importorskip("pandas").NA if stray == "NA" else stray
    if stray == "masked":
        labels = np.ma.array(LABELS, mask=np.arange(12) == 7)
    with pytest.raises(ValueError, match=rf"{name}\[7\] is"):
        LabelledProblem(fm.models.Particles(PROBS), **{"labels": LABELS, name: labels})


def test_labels_are_outcomes_and_test_labels_are_classes():
    targets = np.random.default_rng(0).dirichlet([1, 1, 1], (3, 8))
    model = fm.models.Particles(PROBS, targets=targets)
    assert LabelledProblem(model, LABELS, y_test=[0, 1, 2]).y_test.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match=r"labels\[1\] is 2"):
        LabelledProblem(model, 2 * LABELS, y_test=[0, 1, 2])
    mixed = fm.models.Logistic([[-1], [1]], [0, "one"], n_samples=50, seed=0)
    result = compare(LabelledProblem(mixed, [0, "one"]), ["bald"], steps=2, runs=1, seed=0)
    assert result.values("bald")[0, -1] == 0


def test_every_run_must_measure_the_same_things(threads):
    real = LabelledProblem(fm.models.Particles(PROBS), LABELS)

    def either(rng):
        return real if rng.random() < 0.5 else SIMULATED

    with pytest.raises(ValueError, match="one kind of problem"):
        compare(either, ["bald"], steps=1, runs=10, seed=0, executor=threads)


def test_bad_lookups():
    result = compare(SIMULATED, ["bald"], steps=1, runs=1)
    with pytest.raises(ValueError, match="unknown name 'elr'"):
        result.auc("elr")
    with pytest.raises(ValueError, match="unknown measure 'error'"):
        result.curve("bald", "error")
