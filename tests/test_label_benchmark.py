"""`python -m benchmarks.labels`, on a user's folder of good and bad files."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
CODES = np.arange(70) % 2
X = np.random.default_rng(0).normal(size=(70, 2)) + 8 * CODES[:, None]


def labels(folder, *options, module="labels"):
    command = [sys.executable, "-m", f"benchmarks.{module}", "--folder", folder, *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def rows(done):
    assert done.returncode == 0, done.stderr
    lines = [line for line in done.stdout.splitlines() if line.startswith("| ")]
    header, *body = (line[2:-2].split(" | ") for line in lines)
    return {cells[0]: dict(zip(header[1:], cells[1:], strict=True)) for cells in body}


def refusal(done):
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


def test_every_method_learns_an_easy_set_however_its_classes_are_named(tmp_path):
    pytest.importorskip("skactiveml")
    np.savez(tmp_path / "numbers.npz", X=X, y=10 * CODES - 3)
    np.savez(tmp_path / "words.npz", X=X, y=np.array(["cat", "dog"])[CODES])
    done = labels(tmp_path, "--quick")
    table = rows(done)
    assert list(table) == ["numbers", "words"]
    assert table["numbers"] == table["words"]
    classes, budget, *errors, ratio = map(float, table["words"].values())
    assert (classes, budget, len(errors)) == (2, 20, 9)
    assert max(errors) < 20
    mean = done.stdout.partition("Geometric mean of wmocu / best peer: ")[2].partition(".\n")[0]
    assert float(mean) == pytest.approx(ratio, abs=0.006)
    assert done.stdout.count(" of 2 sets.") == 2


@pytest.mark.skipif(sys.platform == "win32", reason="it allows no such file name")
def test_file_names_stay_text(tmp_path):
    pytest.importorskip("sklearn")
    np.savez(tmp_path / "a|\x1b[2J\n.npz", X=X, y=CODES)
    assert list(rows(labels(tmp_path, "--quick", "--methods", "margin-svm"))) == [r"a\|\x1b[2J\n"]
    (tmp_path / "b\x1b[2J\n.npz").touch()
    assert r"b\x1b[2J\n.npz: not an .npz archive" in refusal(labels(tmp_path))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": X, "labels": CODES}, "no array y"),
        ({"X": X, "y": CODES.astype(object)}, "y holds Python objects"),
        ({"X": X.astype(str), "y": CODES}, "X must hold real numbers"),
        ({"X": X[:, 0], "y": CODES}, "X must have shape"),
        ({"X": X, "y": CODES[1:]}, "y must have shape (70,)"),
        ({"X": X[:9], "y": CODES[:9]}, "it has 9 rows"),
        ({"X": np.where(X[3, 1] == X, np.nan, X), "y": CODES}, "X[3, 1] is nan"),
        ({"X": X, "y": np.where(CODES, np.nan, 0)}, "y[1] is nan"),
        ({"X": X, "y": 0 * CODES}, "only one class"),
        ({"X": X, "y": X[:, 0]}, "70 different values"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(tmp_path, arrays, cause):
    np.savez(tmp_path / "good.npz", X=X, y=CODES)
    np.savez(tmp_path / "wrong.npz", **arrays)
    line = refusal(labels(tmp_path))
    assert "wrong.npz: " in line
    assert cause in line


def test_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "set.npz"
    np.savez(path, X=X, y=CODES)
    path.write_bytes(path.read_bytes().replace(X[5].tobytes(), X[6].tobytes()))
    assert "set.npz: the archive is damaged" in refusal(labels(tmp_path))


def test_what_is_missing_is_named(tmp_path):
    assert str(tmp_path / "absent") in refusal(labels(tmp_path / "absent"))
    assert "holds no .npz file" in refusal(labels(tmp_path))
    np.savez(tmp_path / "here.npz", X=X, y=CODES)
    assert "gone: no such set; there are here" in refusal(labels(tmp_path, "--sets", "gone"))


def test_the_frameworks_benchmark_takes_the_same_folder(tmp_path):
    pytest.importorskip("skactiveml")
    np.savez(tmp_path / "words.npz", X=X, y=np.array(["cat", "dog"])[CODES])
    table = rows(labels(tmp_path, "--quick", "--seeds", "2", module="frameworks"))
    assert max(float(table["words"][name]) for name in ("mocu", "margin", "random")) < 20
    assert "±" in table["words"]["mocu less margin"]
