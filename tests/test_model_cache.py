"""The cache of a table's model changes how long a command takes, and nothing else."""

import os
import sys

import numpy as np
import pytest
from commands import runner, save

from fastmocu._app.project import model_cache
from fastmocu._app.project.model_cache import Entry
from fastmocu._features.encoding import Encoding
from fastmocu._files import private_cache
from fastmocu._tables import numbers
from fastmocu._tables.cells import all_tidy, tidy, warn
from fastmocu._tables.series import pd

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3)).round(4)
KINDS = np.where(X[:, 0] + X[:, 1] > 0, "high", "low")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, tune):
    tune(worth_keeping_seconds=0, refitted_labels=20)
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_CACHE_HOME", "HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    save([["a", "b", "c", "kind"], *([*row, ""] for row in X)])
    return runner(capsys)


def tell(run, rows):
    run("tell", save([["a", "b", "c", "kind"], *([*X[i], KINDS[i]] for i in rows)], "b.csv"))


def entries():
    return {path: path.read_bytes() for path in private_cache().iterdir()}


def test_commands_give_the_same_with_the_cache_and_without(run):
    tell(run, range(40))
    run("predict")
    kept = entries()
    tell(run, [40, 41])
    cached = run("predict", "--probabilities")
    assert len(kept) == 2 and entries() == kept
    for path in kept:
        path.unlink()
    assert run("predict", "--probabilities") == cached
    for path, content in kept.items():
        path.write_bytes(content[:-50] + b"x" * 50)
    assert run("predict", "--probabilities") == cached


@pytest.mark.parametrize("change", ["cell", "label", "option", "vectors"])
def test_no_change_is_missed(run, change):
    tell(run, range(40))
    np.save("v.npy", X)
    options = ["--features", "v.npy"] * (change == "vectors")
    before = run("predict", *options)[0]
    if change == "cell":
        save([["a", "b", "c", "kind"], *([*row, ""] for row in X[:-1]), [-9, -9, 0, ""]])
    elif change == "label":
        run(
            "tell",
            save(
                [["a", "b", "c", "kind"], [*X[0], {"high": "low"}.get(KINDS[0], "high")]], "b.csv"
            ),
        )
    elif change == "option":
        options = ["--ignore", "b"]
    else:
        np.save("v.npy", X[:, :1] ** 2)
    after = run("predict", *options)[0]
    for path in entries():
        path.unlink()
    assert before != after == run("predict", *options)[0]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such permissions")
def test_only_its_owner_can_read_it(run):
    run("ask")
    assert {path.stat().st_mode & 0o077 for path in (private_cache(), *entries())} == {0}
    assert entries()


def test_warnings_are_given_again_and_an_outside_array_is_not_copied(run):
    calls, array = [], np.arange(100_000.0)

    def make():
        calls.append(warn("mind this"))
        return {"rows": array}

    for _ in range(2):
        with pytest.warns(UserWarning, match="mind this"):
            assert Entry("place", "inputs", array).kept(make)["rows"] is array
    assert len(calls) == 1 and sum(map(len, entries().values())) < 1000


def test_entries_that_are_long_unused_go(run):
    Entry("old", "").kept(dict)
    (old,) = entries()
    os.utime(old, (0, old.stat().st_mtime - 86_400 * (model_cache._MOST_DAYS + 1)))
    Entry("new", "").kept(dict)
    assert len(entries()) == 1 and not old.exists()


def test_a_cache_that_cannot_be_made_is_done_without(run, tmp_path):
    private_cache().rmdir()
    (tmp_path / "fastmocu").write_text("in the way")
    assert len(run("ask")[0]) == 11


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("name", ["size", "volume"])
def test_plain_numbers_are_read_as_the_full_rules_read_them(name, separator):
    """A space after each cell sends a column the slow way."""
    words = ["", "7", "-12", "007", "0.5", "1.234", "-3.25", "1e-05", "2.5e+10", "20240101"]
    rng, n_plain = np.random.default_rng(1), 0
    for _ in range(40):
        cells = rng.choice(rng.choice(words, 3), 12).tolist()
        found = []
        for end in ("", " "):
            frame = pd.DataFrame({name: [cell + end for cell in cells]}, dtype=object)
            n_plain += numbers.plain_numbers(frame, 0) is not None
            try:
                encoding = Encoding.of(frame, separator)
                found.append((encoding.columns, encoding.encode(frame, "X").tolist()))
            except ValueError as error:
                found.append(str(error))
        assert found[0] == found[1], cells
    assert 20 < n_plain <= 40


@pytest.mark.parametrize("cells", [["a", "1"], ["a ", "b"], ["a\0"], ["\xa0é"], ["a", 1.0, None]])
def test_a_column_is_tidied_as_its_cells_are(cells):
    assert all_tidy(cells) == list(map(tidy, cells))
