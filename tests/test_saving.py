import copy
import gc
import io
import json
import os
import pickle
import stat
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import fastmocu as fm
from fastmocu import _storage
from fastmocu._files import replacing
from fastmocu.models import DirichletBins, GaussianProcess, Logistic, Particles

pytestmark = pytest.mark.filterwarnings("ignore:the effective sample size")

DATA = Path(__file__).parent / "data"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
SLOPES = 1 + RNG.normal(size=(2, 30))
PROBS = expit(X @ SLOPES)
TARGETS = softmax(RNG.normal(size=(15, 30, 3)), axis=2)
TRUTH = (X.sum(axis=1) > 0).astype(int)
BINS = fm.models.bin_features(X, 3)

MODELS = {
    "particles": lambda: Particles(PROBS),
    "targets": lambda: Particles(
        PROBS.astype(np.float16),
        weights=np.arange(30),
        targets=TARGETS,
        target_weights=np.arange(15),
    ),
    "logistic": lambda: Logistic(X, [False, True], n_samples=40, seed=1),
    "softmax": lambda: Logistic(X, [1, "other", 0], n_samples=40, prior_mean=np.eye(3), seed=1),
    "fixed": lambda: Logistic(X, n_samples=40, resample=False, standardize=False, seed=1),
    "bins": lambda: DirichletBins(BINS, np.full((10, 2), 0.7)),
    "gaussian": lambda: GaussianProcess(X, 2),
    "gaussian targets": lambda: GaussianProcess(X, [1, "other", 0], targets=X[:9], length_scale=2),
}
FIRST_KINDS = ["particles", "logistic", "bins"]
KINDS = [*FIRST_KINDS, "gaussian"]


def run(learner, steps, batch_size=1):
    for _ in range(steps):
        pick = learner.ask(batch_size)
        learner.tell(pick.indices, TRUTH[pick.indices])
    return learner


def started(kind, criterion="wmocu", **options):
    return run(fm.Learner(MODELS[kind](), criterion, **{"seed": 0, **options}), 6)


def assert_same(a, b):
    assert_array_equal(a.history.indices, b.history.indices)
    assert_array_equal(a.history.labels, b.history.labels)
    assert_allclose(a.history.mocu, b.history.mocu, rtol=1e-9)
    assert_allclose(a.predict_proba(), b.predict_proba(), rtol=1e-9)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "learner.zip"


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("criterion", ["wmocu", "elr", fm.SoftMOCU(k=3), "bald", "random"])
@pytest.mark.slow
def test_a_resumed_learner_makes_the_same_picks(kind, criterion, path):
    steady = fm.Learner(MODELS[kind](), criterion, seed=0)
    resumed = fm.Learner(MODELS[kind](), criterion, seed=0)
    for step in range(5):
        resumed.save(path)
        resumed = fm.Learner.load(path)
        for learner in (steady, resumed):
            run(learner, 4, batch_size=2 if step == 1 else 1)
            if step == 2:
                learner.forget(learner.history.indices[[0, -1]])
        assert_same(steady, resumed)


@pytest.mark.parametrize("kind", KINDS)
def test_options_are_kept(kind, path):
    options = {"loss": [[0, 1], [4, 0]], "query_costs": 1 + X[:, 0] ** 2, "repeats": True}
    learner = started(kind, fm.WeightedMOCU(c=0.3), rtol=0.01, progress=False, **options)
    learner.save(str(path))
    loaded = fm.Learner.load(str(path))
    assert_allclose(loaded.scores(), learner.scores(), atol=1e-14)
    assert_same(run(loaded, 45), run(learner, 45))


@pytest.mark.parametrize("bits", ["PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_every_numpy_generator_is_kept(bits, path):
    learner = started("bins", "random", seed=np.random.Generator(getattr(np.random, bits)(1)))
    learner.save(path)
    assert_array_equal(fm.Learner.load(path).scores(), learner.scores())


@pytest.mark.parametrize("kind", MODELS)
def test_copies_are_independent(kind):
    learner = started(kind)
    copies = [copy.deepcopy(learner), pickle.loads(pickle.dumps(learner))]
    run(learner, 8)
    for other in copies:
        assert_same(run(other, 8), learner)


@pytest.mark.parametrize("kind", FIRST_KINDS)
def test_a_file_with_only_a_later_learners_history_opens_whole(kind, path):
    """As the first release wrote for a second learner on a used model."""
    learner = fm.Learner.load(first := DATA / f"learner-v1-{kind}.zip")
    state = _storage.read(first)
    state["history"] = {key: values[2:] for key, values in state["history"].items()}
    _storage.write(path, state)
    loaded = fm.Learner.load(path)
    assert_array_equal(loaded.predict_proba(), learner.predict_proba())
    told = learner.history.indices.tolist()
    assert loaded.history.indices.tolist() == sorted(told[:2]) * (kind != "bins") + told[2:]
    for each in (learner, loaded):
        each.forget(told[-1])
        each.save(path)
    assert_allclose(fm.Learner.load(path).predict_proba(), learner.predict_proba())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", ["other label", "told twice", "row past the pool"])
def test_a_history_that_the_model_contradicts_is_refused(kind, fault, path):
    learner = fm.Learner(MODELS[kind]())
    learner.tell(3, 1)
    learner.save(path)
    state = _storage.read(path)
    history = state["history"]
    if fault == "told twice":
        state["history"] = {key: values.repeat(2) for key, values in history.items()}
    else:
        history["labels" if fault == "other label" else "indices"][0] = 40 * (fault[0] == "r")
    _storage.write(path, state)
    with pytest.raises(ValueError, match="damaged"):
        fm.Learner.load(path)


def on_disk(values, folder):
    np.save(folder / "pool.npy", values)
    return np.load(folder / "pool.npy", mmap_mode="r")[:]


def as_function(values, folder):
    return fm.LazyProbs(values.__getitem__, np.arange(len(values)))


@pytest.mark.parametrize("outside", [on_disk, as_function])
def test_an_outside_pool_is_fingerprinted(outside, path, tmp_path):
    values = np.resize(PROBS, (2100, 30))
    pool = outside(values, tmp_path)
    learner = fm.Learner(Particles(pool, targets=TARGETS), seed=0)
    learner.tell([3, 2000], [0, 1])
    learner.save(path)
    assert path.stat().st_size < values.nbytes / 10
    with pytest.raises(ValueError, match=r"probs is needed.*probs=\.\.\."):
        fm.Learner.load(path)
    assert fm.Learner.load(path, probs=pool).ask().indices == learner.ask().indices
    assert_same(fm.Learner.load(path, probs=values.astype(np.float32)), learner)

    one_entry, one_nan = values.copy(), values.copy()
    one_entry[1500, 7] *= 0.9
    one_nan[9, 0] = np.nan
    for changed, message in [
        (one_entry, r"probs\[1500:1503\]"),
        (one_nan, r"probs\[9:12\]"),
        (values[np.r_[1, 0, 2:2100]], r"probs\[0:3\]"),
        (values[:, np.r_[1, 0, 2:30]], "first difference"),
        (1 - values, "first difference"),
        (values[:-1], r"\(2099, 30, 2\), not \(2100, 30, 2\)"),
    ]:
        with pytest.raises(ValueError, match=f"probs is not the pool that was saved.*{message}"):
            fm.Learner.load(path, probs=changed)


def test_outside_targets_are_asked_for_by_name(path, tmp_path):
    targets = on_disk(TARGETS, tmp_path)
    learner = run(fm.Learner(Particles(PROBS, targets=targets), seed=0), 3)
    learner.save(path)
    with pytest.raises(ValueError, match="targets is needed"):
        fm.Learner.load(path, probs=PROBS)
    with pytest.raises(ValueError, match="probs is not the pool"):
        fm.Learner.load(path, probs=PROBS[::-1], targets=targets)
    assert_same(fm.Learner.load(path, targets=targets), learner)


def test_a_data_frame_is_copied(path):
    learner = run(fm.Learner(pytest.importorskip("pandas").DataFrame(PROBS), seed=0), 3)
    learner.save(path)
    assert_same(fm.Learner.load(path), learner)


@pytest.mark.parametrize(("kind", "name"), [("bins", "probs"), ("particles", "targets")])
def test_a_pool_that_was_never_there_is_refused(kind, name, path):
    started(kind).save(path)
    with pytest.raises(ValueError, match=f"{name} was passed, but"):
        fm.Learner.load(path, **{name: PROBS})


@pytest.mark.parametrize("name", ["particles", "particles-outside", "logistic", "bins"])
def test_version_1_files_open_for_good(name):
    """These files were written once. Never write them again."""
    expected = json.loads((DATA / "learners-v1.json").read_text())[name]
    pools = {key: np.array(values) for key, values in expected["pools"].items()}
    learner = fm.Learner.load(DATA / f"learner-v1-{name}.zip", **pools)
    assert learner.history.indices.tolist() == expected["indices"]
    assert learner.history.labels.tolist() == expected["labels"]
    assert_allclose(learner.history.mocu[-1], learner.mocu, rtol=1e-9)
    assert_allclose(learner.scores(), expected["scores"], rtol=1e-9, atol=1e-14)
    assert_allclose(learner.predict_proba(), expected["proba"], rtol=1e-9)
    learner.forget(expected["indices"][0])
    learner.tell(expected["indices"][0], expected["labels"][0])
    assert len(learner.history.indices) == len(expected["indices"])
    if name != "logistic":  # which draws new samples
        assert_allclose(learner.predict_proba(), expected["proba"], rtol=1e-9)


@pytest.mark.parametrize("name", ["two", "three"])
def test_the_first_gaussian_process_files_open_for_good(name):
    """These files too were written once."""
    expected = json.loads((DATA / "gaussian-v1.json").read_text())[name]
    learner = fm.Learner.load(DATA / f"gaussian-v1-{name}.zip")
    assert learner.history.labels.tolist() == expected["labels"]
    assert_allclose(learner.predict_proba(expected["rows"]), expected["proba"], rtol=1e-6)
    assert len(run(learner, 2).history.indices) == len(expected["labels"]) + 2


@pytest.mark.parametrize("name", ["table", "sparse", "logistic", "particles"])
def test_version_2_files_open_for_good(name):
    """And so were these. Each has a skip, and added rows of which the first is labelled."""
    expected = json.loads((DATA / "learners-v2.json").read_text())[name]
    learner = fm.Learner.load(DATA / f"learner-v2-{name}.zip")
    assert learner.history.labels.tolist() == expected["labels"]
    assert learner.skipped.tolist() == [5]
    assert_allclose(learner.predict_proba(), expected["proba"], rtol=1e-6)
    if name == "table":
        frame = pytest.importorskip("pandas").DataFrame(expected["rows"])
        assert_allclose(learner.predict_proba(frame), expected["proba"][-2:], rtol=1e-6)


def test_a_version_3_audit_and_search_keep_their_claims(path):
    expected = json.loads((DATA / "learner-v3-audit.json").read_text())
    fm.Learner.load(DATA / "learner-v3-audit.zip").save(path)
    learner = fm.Learner.load(path)
    history, report = learner.history._asdict(), learner.report()
    for name, found in (history | {"audited": learner.audited, "skipped": learner.skipped}).items():
        assert found.tolist() == expected[name]
    assert_allclose([report.accuracy, report.shares[1]], [expected["accuracy"], expected["share"]])
    assert sum(len(e.rows) for e in learner._keeper.record.events if getattr(e, "sought", 0)) == 120


def test_truncated_files_are_refused(path):
    started("bins").save(path)
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            fm.Learner.load(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    learner = started("bins")
    learner.save(path)
    whole, refused = path.read_bytes(), 0
    for position in range(0, len(whole), 11):
        damaged = bytearray(whole)
        damaged[position] ^= 0x11
        path.write_bytes(damaged)
        try:
            loaded = fm.Learner.load(path)
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            assert_same(loaded, learner)
    assert refused > len(whole) / 22


def test_foreign_files_are_refused(path):
    archive, array = io.BytesIO(), io.BytesIO()
    np.savez(archive, PROBS)
    np.save(array, PROBS)
    for content in (archive.getvalue(), array.getvalue(), b"a,b\n", pickle.dumps(started("bins"))):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a learner saved by fastmocu"):
            fm.Learner.load(path)
    with pytest.raises(FileNotFoundError):
        fm.Learner.load(path.with_name("missing"))


def test_a_newer_file_is_refused(path):
    started("bins").save(path)
    _storage.write(path, {**_storage.read(path), "version": _storage.VERSION + 1})
    with pytest.raises(ValueError, match=rf"format version {_storage.VERSION + 1}.*upgrade"):
        fm.Learner.load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_missing_or_short_fields_are_refused(kind, path):
    started(kind).save(path)
    whole = _storage.read(path)
    for part in ("model", "history"):
        for key, value in whole[part].items():
            if key in ("columns", "costs", "gap_codes", "guessing", "trust", "team"):  # optional
                continue
            states = [copy.deepcopy(whole)]
            del states[0][part][key]
            if key in ("weights", "log_weights", "log_prior", "coefficients", "mocu", "shift"):
                states.append(copy.deepcopy(whole))
                states[1][part][key] = value[..., :-1]
            for state in states:
                _storage.write(path, state)
                with pytest.raises(ValueError, match="damaged"):
                    fm.Learner.load(path)


def test_a_pickled_array_is_not_read(path):
    started("bins").save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    pickled = io.BytesIO()
    np.save(pickled, BINS.astype(object))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**members, "model.bins.npy": pickled.getvalue()}.items():
            archive.writestr(name, content)
    with pytest.raises(ValueError, match="allow_pickle"):
        fm.Learner.load(path)


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_saving_keeps_links_and_permissions(path, tmp_path):
    learner, link = started("bins"), tmp_path / "link"
    learner.save(path)
    path.chmod(0o600)
    link.symlink_to(path)
    run(learner, 1).save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert_same(fm.Learner.load(path), learner)
    with pytest.raises(ValueError, match="regular file"):
        learner.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="folder"):
        learner.save(tmp_path / "missing" / "learner.zip")


def test_a_full_disk_leaves_the_old_file_and_no_other(path, tmp_path, monkeypatch):
    started("bins").save(path)
    old = path.read_bytes()

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        started("logistic").save(path)
    assert path.read_bytes() == old and list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    file = tmp_path / "file"
    file.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt), replacing(file) as draft:
        draft.write(b"new")
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == b"old"


# Forks once per line of the writer, and each child kills itself on reaching its line.
KILLED_SAVES = """
import itertools, os, signal, sys
import fastmocu as fm

path = sys.argv[1]
learner = fm.Learner(fm.models.DirichletBins([0, 0, 1], [[1, 1], [1, 1]]))
learner.tell(0, 1)
learner.save(path)
old = open(path, "rb").read()
learner.tell(1, 0)
for fatal in itertools.count():
    with open(path, "wb") as file:
        file.write(old)
    if not (child := os.fork()):
        lines = itertools.count()
        def trace(frame, event, argument):
            if next(lines) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace
        writers = {("fastmocu._storage", "write"), ("fastmocu._files", "replacing")}
        def enter(frame, *_):
            place = frame.f_globals.get("__name__"), frame.f_code.co_name
            return trace if place in writers else None
        sys.settrace(enter)
        learner.save(path)
        os._exit(0)
    killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
    print(len(fm.Learner.load(path).history.indices))
    if not killed:
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_killed_save_leaves_the_old_file_or_the_new(path):
    command = [sys.executable, "-c", KILLED_SAVES, str(path)]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    labels = [int(line) for line in output.stdout.split()]
    assert labels == sorted(labels) and set(labels) == {1, 2}
    assert labels.count(1) > 20 and labels.count(2) > 2


def interrupted(action, line, files=None):
    """Whether `action` reached its nth line in `files`, or in a model, where Ctrl-C is pressed."""
    left = [line]

    def trace(frame, event, argument):
        if frame.f_code.co_name == "__del__":  # Python drops whatever is raised in one
            left[0] = np.inf
        left[0] -= event == "line"
        if left[0] < 0:
            raise KeyboardInterrupt
        return trace

    files = files or (
        "learner.py",
        "_gaussian_process.py",
        "_labels.py",
        "_sampled.py",
        "_particles.py",
        "_logistic.py",
        "_dirichlet.py",
    )
    before = sys.gettrace()
    sys.settrace(lambda frame, *_: trace if frame.f_code.co_filename.endswith(files) else None)
    try:
        with np.errstate():
            action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_anywhere_in_a_save_is_passed_on_and_leaves_a_whole_file(path):
    files, found = (zipfile.__file__, "_storage.py", "_files.py"), []
    for line in range(2000):
        gc.collect(0)
        path.write_bytes(b"old")
        if not interrupted(lambda: _storage.write(path, {"a": np.arange(3)}), line, files):
            break
        found.append(path.read_bytes())
    assert set(found) == {b"old", path.read_bytes()} and 200 < line < 1999


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("verb", ["tell", "forget"])
@pytest.mark.slow
def test_ctrl_c_takes_every_label_or_none(kind, verb):
    start = started(kind)
    rows = np.setdiff1d(np.arange(40), start.history.indices)[:4]

    def act(learner):
        if verb == "tell":
            learner.tell(rows, 1 - TRUTH[rows])
        else:
            learner.forget(start.history.indices[:2])

    def outcome(learner):
        """After one more forget, which shows whether the model's own record is right."""
        seen = (learner.history.indices, learner.predict_proba(), learner.scores())
        learner.forget(start.history.indices[3])
        return np.concatenate([*seen, learner._picker.open(), learner.predict_proba()], axis=None)

    done = copy.deepcopy(start)
    act(done)
    expected = {len(e.history.indices): outcome(copy.deepcopy(e)) for e in (start, done)}
    for line in range(1000):
        learner = copy.deepcopy(start)
        if not interrupted(lambda: act(learner), line):  # noqa: B023
            break
        wanted = expected[len(learner.history.indices)]
        assert_allclose(outcome(learner), wanted, atol=1e-12)
    assert 10 < line < 999


@pytest.mark.parametrize("kind", FIRST_KINDS)
@pytest.mark.slow
def test_a_long_run_stays_finite_and_small(kind):
    """Set FASTMOCU_SOAK_STEPS=100000 for the full length."""
    steps = int(os.environ.get("FASTMOCU_SOAK_STEPS", 600))
    rng = np.random.default_rng(0)
    learner = fm.Learner(MODELS[kind](), repeats=True, seed=0)

    def soak(steps):
        for _ in range(steps):
            index = learner.ask().indices[0]
            learner.tell(index, int(rng.random() < PROBS[index, 0]))
        fm._bins.forms._recall.cache_clear()  # bounded, and shared by all learners
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    soak(50)  # compiles
    tracemalloc.start()
    try:
        settled = soak(200)
        grown = soak(steps) - settled
    finally:
        tracemalloc.stop()
    history = 500 * steps  # the events of an ask and of a tell
    print(f"{kind}: {grown:,} bytes more, for a history of {history:,}")
    assert grown < 1.1 * history + 100_000  # the history's spare room, and bounded caches
    state = learner.model.alpha if kind == "bins" else learner.model.weights
    assert np.isfinite(state).all() and np.isfinite(learner.history.mocu).all()
    assert_allclose(learner.predict_proba().sum(axis=1), 1)


@pytest.mark.parametrize("name", ["table", "regression", "costs"])
def test_files_of_version_3_open(name):
    if name == "table":
        pytest.importorskip("pandas")
    expected = json.loads((DATA / "learners-v3.json").read_text())[name]
    learner = fm.Learner.load(DATA / f"learner-v3-{name}.zip")
    assert learner.history.indices.tolist() == expected["indices"]
    assert learner.history.labels.tolist() == expected["labels"]
    assert (learner.audited.tolist(), learner.skipped.tolist()) == (expected["audited"], [0])
    assert learner.predict().tolist() == pytest.approx(expected["predicted"], abs=1e-6)
    assert learner.mocu == pytest.approx(expected["mocu"], rel=1e-5)
    assert learner.ask().indices.tolist() == expected["next"]


@pytest.mark.parametrize("name", ["classes", "tags"])
def test_files_of_version_4_open(name):
    """Each has guesses, two people's votes, a skip, and draws for a certificate."""
    expected = json.loads((DATA / "learners-v4.json").read_text())[name]
    learner = fm.Learner.load(DATA / f"learner-v4-{name}.zip")
    assert learner.history.indices.tolist() == expected["indices"]
    assert learner.history.labels.tolist() == expected["labels"]
    assert learner.skipped.tolist() == [0] and set(learner.sources) == {"llm", "first", "second"}
    assert np.allclose(learner.predict_proba(), expected["probs"], atol=1e-4)
    assert learner.report().accuracy.low == pytest.approx(expected["least"])
