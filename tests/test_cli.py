"""The command line, as a user meets it."""

import contextlib
import io
import json
import shutil
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fastmocu as fm
from fastmocu.__main__ import main
from fastmocu._app.cli import program
from fastmocu._app.cli.experiments import REPRODUCE, reproduce
from fastmocu._app.cli.messages import printing_warnings
from fastmocu.experiments._papers.catalogue import EXPERIMENTS, Experiment
from fastmocu.experiments._papers.report import code_digest

SHARED = Path(__file__).parents[2] / "shared" / "data"
PROBS = np.random.default_rng(0).uniform(0.1, 0.9, (12, 8))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder; return its status, output and error output."""
    monkeypatch.chdir(tmp_path)
    np.save("probs.npy", PROBS)

    def call(line, *more, catalogue=None):
        start = main
        if catalogue is not None:
            command = REPRODUCE._replace(run=partial(reproduce, catalogue=catalogue))
            start = partial(program.run, commands=[command])
        try:
            status = start([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


def shortened(*names):
    """A catalogue of these experiments, at two steps each."""
    pytest.importorskip("matplotlib")
    short = {}
    for name in names:
        studies = tuple(study._replace(steps=2) for study in EXPERIMENTS[name].studies)
        short[name] = EXPERIMENTS[name]._replace(studies=studies)
    return short


def test_the_module_is_the_program(tmp_path):
    command = [sys.executable, "-m", "fastmocu", "select", tmp_path / "absent.npy"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"fastmocu: error: {tmp_path / 'absent.npy'}: no such file\n"


def test_select_prints_what_the_library_picks(cli):
    np.save("weights.npy", np.arange(8))
    np.save("targets.npy", PROBS[:3])
    options = "--batch-size 2 --exclude 0 1 --weights weights.npy --targets targets.npy --seed 0"
    status, out, err = cli(f"select probs.npy --criterion smocu {options}")
    pick = fm.select(
        PROBS, "smocu", batch_size=2, exclude=[0, 1], weights=range(8), targets=PROBS[:3], seed=0
    )
    assert (status, err) == (0, "")
    assert np.loadtxt(out.splitlines()) == pytest.approx(np.c_[pick.indices, pick.scores])


def test_every_exclude_counts(cli):
    np.save("probs.npy", PROBS[:5])
    for keep in range(5):
        a, b, c, d = (row for row in range(5) if row != keep)
        status, out, _ = cli(f"select probs.npy --exclude {a} {b} --exclude {c} --exclude={d}")
        assert (status, out.split()[0]) == (0, str(keep))


def test_select_says_when_it_is_stuck(cli):
    np.save("probs.npy", [[0.4, 0.7], [0.3, 0.6]])
    np.save("weights.npy", [0.15, 0.85])
    status, _, err = cli("select probs.npy --criterion elr --weights weights.npy")
    assert status == 0
    assert err.startswith("fastmocu: warning: ") and err.count("\n") == 1
    assert "the pick is arbitrary" in err


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize(
    ("given", "printed"),
    [
        (["on two\n  lines"], ["on two lines"]),
        (["one", "other", "one"], ["one (and 1 more like it)", "other"]),
    ],
)
def test_each_warning_is_printed_once_on_one_line(capsys, given, printed):
    with printing_warnings():
        for text in given:
            warnings.warn(text, stacklevel=1)
    assert capsys.readouterr().err.splitlines() == [f"fastmocu: warning: {x}" for x in printed]


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize(
    ("targets", "cause"),
    [([[0.6, 0.6]], "the samples do not differ"), ([[0.9, 0.4]], "no candidate shows a gain")],
)
def test_select_says_once_that_a_pick_is_arbitrary(cli, targets, cause):
    np.save("alike.npy", [[0.3, 0.3]])
    np.save("targets.npy", targets)
    status, out, err = cli("select alike.npy --targets targets.npy")
    assert (status, out) == (0, "0\t0\n")
    assert err.startswith(f"fastmocu: warning: {cause}")
    assert err.count("\n") == err.count("the pick is arbitrary") == 1


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "required: COMMAND"),
        ("select .", 1, "is a folder"),
        ("select text.npy", 1, "not a whole .npy file"),
        ("select empty.npy", 1, "not a whole .npy file"),
        ("select cut.npy", 1, "not a whole .npy file"),
        ("select objects.npy", 1, "not a whole .npy file"),
        ("select archive.npz", 1, "not a whole .npy file"),
        ("select logits.npy", 1, "logits"),
        ("select probs.npy --criterion best", 1, "best"),
        ("select probs.npy --batch-size 13", 1, "13"),
        ("select probs.npy --seed -1", 2, "from 0 up"),
        ("reproduce blok", 1, "did you mean 'block'"),
        ("reproduce block --runs 0", 2, "whole number"),
        ("reproduce block --out text.npy", 1, "output folder"),
        ("reproduce all --out text.npy", 1, "output folder"),
        ("reproduce letter-ef --data .", 1, "letter+recognition.zip"),
    ],
)
def test_bad_input_gets_one_line(cli, line, status, message):
    if line.startswith("reproduce"):
        pytest.importorskip("matplotlib")
    Path("text.npy").write_text("0.5,0.5")
    Path("empty.npy").touch()
    Path("cut.npy").write_bytes(Path("probs.npy").read_bytes()[:-8])
    np.save("objects.npy", np.array([None]))
    np.savez("archive.npz", PROBS)
    np.save("logits.npy", 10 * PROBS - 5)
    returned, _, err = cli(line)
    assert returned == status
    assert err.startswith("fastmocu: error: ") and err.count("\n") == 1
    assert message in err


FILE_OPTIONS = {
    "select bad.npy": PROBS,
    "select probs.npy --targets bad.npy": PROBS,
    "select probs.npy --weights bad.npy": np.ones(8),
}
HEADER_DAMAGE = {
    "an open bracket": (b"), }", b",  }"),
    "an open string": (b"{'descr'", b'{"""descr'),
    "a broken type": (b"<f8", b"<,8"),
    "an unknown escape": (b"<f8", rb"\q8"),
    "a narrower type": (b"<f8", b"<f4"),
    "a key that is a list": (b"'descr'", b"[]"),
    "an enormous shape": (b"8", b"9" * 30),
    "a shape whose size overflows": (b": (", b": (4611686018427387904, "),
    "a negative shape": (b": (", b": (-"),
    "a shape with no rows": (b": (", b": (0, "),
    "bytes that are not text": (b"shape", b"\0\xff\0\xff\0"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("line", FILE_OPTIONS)
@pytest.mark.parametrize("damage", HEADER_DAMAGE)
def test_a_damaged_header_gets_one_line(cli, line, damage):
    np.save("bad.npy", FILE_OPTIONS[line])
    saved = Path("bad.npy").read_bytes()
    start, end = saved.index(b"{"), saved.index(b"\n")
    header = HEADER_DAMAGE[damage][1].join(saved[start:end].rsplit(HEADER_DAMAGE[damage][0], 1))
    Path("bad.npy").write_bytes(saved[:start] + header.rstrip().ljust(end - start) + saved[end:])
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("fastmocu: error: ") and "bad.npy" in err


def test_no_damaged_byte_of_a_header_changes_the_pick_or_gives_a_traceback(cli):
    saved, expected = Path("probs.npy").read_bytes(), cli("select probs.npy --seed 0")
    for position in range(saved.index(b"}") + 1):
        for byte in b"\0(1'":
            Path("bad.npy").write_bytes(saved[:position] + bytes([byte]) + saved[position + 1 :])
            status, out, err = result = cli("select bad.npy --seed 0")
            assert result == expected or (status, out, err.count("\n")) == (1, "", 1)


def test_the_first_of_several_arrays_in_a_file_is_read(cli):
    with open("two.npy", "wb") as file:
        np.save(file, PROBS)
        np.save(file, PROBS[::-1])
    assert cli("select two.npy --seed 0") == cli("select probs.npy --seed 0")


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, _, err = cli("demo")
    assert status == 1
    assert "'demo' extra" in err


@pytest.mark.slow
def test_demo(cli):
    pytest.importorskip("sklearn")
    pytest.importorskip("matplotlib")
    status, out, _ = cli("demo --runs 1")
    assert status == 0
    saved = json.loads(Path("results/demo.json").read_text())["studies"][0]["criteria"]
    errors = saved["weighted MOCU"]["error"]["curve"]["mean"]
    assert errors[-1] < min(0.13, saved["random"]["error"]["curve"]["mean"][-1])
    row = next(line for line in out.splitlines() if line.startswith("weighted MOCU"))
    assert row.endswith(f"{100 * errors[-1]:.1f}")
    assert Path("results/demo.png").read_bytes().startswith(b"\x89PNG")


def test_reproduce_lists_the_names(cli):
    status, out, _ = cli("reproduce")
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()] == [*EXPERIMENTS, "all"]


def test_figure_2_holds_the_numbers_of_appendix_d(cli):
    pytest.importorskip("matplotlib")
    assert cli("reproduce concavity --out here")[0] == 0
    saved = json.loads(Path("here/concavity.json").read_text())
    assert saved["posteriors"] == pytest.approx([0.260870, 0.091603], abs=1e-6)
    # The scores come from the library and the curves from their definitions: they must agree.
    for name in ("MOCU", "weighted, c=1", "soft, k=10"):
        before, *after = np.interp(
            [0.15, *saved["posteriors"]], saved["weight"], saved["curves"][name]
        )
        fall = before - np.dot([0.345, 0.655], after)
        assert fall == pytest.approx(saved["scores"][name][0], abs=1e-6)


@pytest.mark.parametrize(
    "name", ["profiles", "three-classes", "single-run", "knowledge-four-classes", "wine"]
)
@pytest.mark.slow
def test_each_kind_of_experiment_runs(cli, name):
    pytest.importorskip("sklearn")
    if name.startswith("knowledge") and not SHARED.is_dir():
        pytest.skip("the UCI files are not here")
    status, out, _ = cli(f"reproduce {name} --runs 1 --data", SHARED, catalogue=shortened(name))
    assert status == 0
    assert json.loads(Path(f"results/{name}.json").read_text())["table"] in out


def test_a_tilde_and_a_terminal_that_knows_only_ascii(cli, monkeypatch, tmp_path):
    catalogue = shortened("block")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.setitem(sys.modules, "joblib", None)  # threads start sooner
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    with contextlib.redirect_stdout(terminal):
        assert cli("reproduce block --runs 2 --out=~/kept", catalogue=catalogue)[0] == 0
    assert b"weighted MOCU" in terminal.buffer.getvalue()
    assert (tmp_path / "home" / "kept" / "block.json").is_file()


def outcomes(out):
    return [line.split()[0] for line in out.splitlines() if ".png" in line]


def test_an_interrupted_all_keeps_what_has_finished_and_resumes(cli):
    def interrupt(rng):
        raise KeyboardInterrupt

    catalogue = shortened("block", "knowledge-uniform", "block-narrow")
    last = catalogue["block-narrow"]
    last = last._replace(studies=(last.studies[0]._replace(problem=interrupt),))
    line = "reproduce all --runs 1 --data ."
    assert cli(line, catalogue=catalogue | {"block-narrow": last})[0] == 130
    assert sorted(file.name for file in Path("results").iterdir()) == ["block.json", "block.png"]

    status, out, err = cli(line, catalogue=catalogue)
    assert status == 1
    assert "not finished: knowledge-uniform" in err
    assert outcomes(out) == ["Kept", "Saved"]
    kept, advice = out.splitlines()[-2:]
    assert kept.endswith(": block") and "--redo" in advice


@pytest.mark.parametrize("again", ["all --redo", "concavity"])
@pytest.mark.slow
def test_a_kept_result_can_be_redone(cli, again):
    catalogue = shortened("concavity")
    assert outcomes(cli("reproduce all", catalogue=catalogue)[1]) == ["Saved"]
    status, out, _ = cli(f"reproduce {again}", catalogue=catalogue)
    assert (status, outcomes(out)) == (0, ["Saved"])
    assert "--redo" not in out


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"code": "other"}, "code changed"),
        ({"version": "0.0"}, "another version"),
        ({"runs": [2]}, "another number of runs"),
        ({"table": None}, "cannot be read"),
        ({}, "lacks its picture"),
    ],
)
def test_all_redoes_an_outdated_result_and_says_why(cli, change, reason):
    catalogue = {"tiny": Experiment("Tiny", illustrate=lambda figure: ({}, "a table"))}
    pytest.importorskip("matplotlib")
    cli("reproduce all", catalogue=catalogue)
    file = Path("results/tiny.json")
    record = json.loads(file.read_text())
    assert record["code"] == code_digest()
    file.write_text(json.dumps(record | change))
    if not change:
        file.with_suffix(".png").unlink()
    status, out, _ = cli("reproduce all", catalogue=catalogue)
    assert (status, outcomes(out)) == (0, ["Saved"])
    assert reason in out
    assert outcomes(cli("reproduce all", catalogue=catalogue)[1]) == ["Kept"]


def test_the_digest_follows_the_source_and_not_its_place(tmp_path):
    copy = tmp_path / "copy"
    shutil.copytree(Path(fm.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    assert code_digest(copy) == code_digest()
    with (copy / "models" / "__init__.py").open("a") as file:
        file.write("changed = True\n")
    assert code_digest(copy) != code_digest()
