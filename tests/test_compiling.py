"""Compilation and its disk cache, on a kernel small enough to compile in a moment."""

import ast
import gc
import io
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event

import fastmocu
from fastmocu import _progress
from fastmocu.__main__ import main
from fastmocu._epilogues import exact as epilogues
from fastmocu._epilogues import interface
from fastmocu._gaussian.kernels import gains
from fastmocu._jit.cache import _SOURCES, CheckedFiles, cache_name
from fastmocu._jit.compile import Kernel, parallel_driver
from fastmocu._jit.vector import LANES, TILE
from fastmocu._samples.kernels import sweep

PACKAGE = Path(fastmocu.__file__).parent


def count(thread, start, stop, x, out):
    out[0] = x.sum()


def compilations(x):
    """Run `count` as a new process would, and count its worker and entry if they compile."""
    out = np.zeros(1)
    with event.install_recorder("numba:run_pass") as recorder:
        Kernel(count)(1, 1, 1, x, out)
    assert out[0] == x.sum()
    names = {record.data["qualname"] for _, record in recorder.buffer}
    return sum(name.startswith("count_") for name in names)


@pytest.fixture
def cache(tmp_path):
    """An empty cache folder, set as a user would set it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
        numba.config.reload_config()
        yield tmp_path
    numba.config.reload_config()


def test_one_set_of_files_serves_every_form_of_input(cache):
    x = np.arange(6, dtype=np.int32)[::2]
    x.setflags(write=False)
    assert [compilations(x), compilations(np.arange(3))] == [2, 0]
    files = [path for path in cache.rglob("*") if path.is_file()]
    assert [f"_{LANES}x{TILE}_" in file.name for file in files] == [True]


def test_only_a_terminal_is_told_of_compiling_and_only_once(cache, monkeypatch):
    def said(is_terminal, is_cold):
        stream = io.StringIO()
        stream.isatty = lambda: is_terminal
        monkeypatch.setattr(sys, "stderr", stream)
        _progress._print_compiling.cache_clear()
        for file in cache.rglob("*.nbc") if is_cold else ():
            file.unlink()
        compilations(np.arange(3))
        return stream.getvalue().count("compiling")

    assert [said(False, True), said(True, True), said(True, False)] == [0, 1, 0]
    assert gc.isenabled()


def test_an_edit_voids_the_code_that_it_can_affect(monkeypatch):
    functions = {
        "sweep": sweep._sweep._worker,
        "gaussian": gains._two_classes(epilogues.elr, 1)._worker,
        "epilogue": interface._outcome,
    }

    def voided_by(file):
        before = {use: cache_name(use, function) for use, function in functions.items()}
        monkeypatch.setitem(_SOURCES, path := PACKAGE / file, _SOURCES[path] + b"#")
        return {use for use in functions if cache_name(use, functions[use]) != before[use]}

    assert voided_by("_gaussian/kernels/gains.py") == {"gaussian"}
    assert voided_by("_jit/sparse.py") == {"sweep"}  # through an import of an import
    assert "gaussian" in voided_by("_epilogues/exact.py")  # through the closure
    assert voided_by("_jit/vector.py") == set(functions)
    assert voided_by("_samples/kernels/reweight.py") == set()


def test_each_closure_has_a_name_of_its_own():
    closures = (epilogues.elr, 1), (epilogues.elr, 2), (epilogues.soft, 1)
    assert len({cache_name("use", gains._two_classes(*c)._worker) for c in closures}) == 3


@pytest.mark.parametrize("threads", [1, 2])
def test_an_exception_in_a_task_is_not_lost(threads):
    def stride(thread, start, stop, step, out):
        for i in range(start, stop, step):
            out[i] = 1

    kernel, out = Kernel(stride), np.zeros(4)
    with pytest.raises(RuntimeError, match="the kernel stride raised"):
        kernel(threads, 4, 1, 0, out)
    kernel(threads, 4, 1, 1, out)
    assert out.all()


TYPICAL_CALLS = """
import numpy as np, pandas as pd, pools, fastmocu as fm
rng = np.random.default_rng(1)
for probs in (pools.wide(rng, 9000, 100), pools.wide(rng, 3000, 40, 5),
              pools.one_hot(rng, 900, 50, 26), pools.noise(rng, 40, 5000).astype("float32")):
    fm.mocu(probs)
    for name in ("wmocu", "wmocu2", "smocu", "elr", "epig", "brier", "bald", "entropy"):
        fm.select(probs, name)
    fm.select(probs[:300], batch_size=3)
x = rng.normal(size=(3000, 70))
texts = pd.DataFrame({"text": [" ".join(rng.choice([*"abcdefgh"], 8)) for _ in range(400)]})
for features, n_classes, name in [(x, 2, "wmocu"), (x[:, :4], 12, "epig"), (texts, 4, "wmocu")]:
    learner = fm.Learner(fm.models.GaussianProcess(features, n_classes), name)
    for _ in range(2):
        rows = learner.ask(10).indices
        learner.tell(rows, rows % n_classes)
    learner.predict()
"""


@pytest.mark.slow
def test_after_the_compile_command_typical_calls_compile_nothing(tmp_path):
    pytest.importorskip("pandas")
    path = os.pathsep.join([str(PACKAGE.parent), str(Path(__file__).parent)])
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": path}

    def files_after(*words):
        subprocess.run([sys.executable, *words], env=environment, check=True, timeout=900)
        return {file.name: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}

    compiled = files_after("-m", "fastmocu", "compile")
    assert files_after("-c", TYPICAL_CALLS) == compiled != {}


def test_the_compile_command_needs_a_folder(monkeypatch, capsys):
    def no_folder(function):
        raise RuntimeError("no locator available")

    monkeypatch.setattr("fastmocu._jit.numba_private._Cache", no_folder)
    monkeypatch.setattr("fastmocu._app.cli.compiling.parallel_driver", parallel_driver.__wrapped__)
    assert main(["compile"]) == 1
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err


def zeroed(content):
    middle = len(content) // 4
    return content[:middle] + bytes(512) + content[middle + 512 :]


@pytest.mark.parametrize("damage", [zeroed, lambda content: b"", lambda content: content[:40]])
def test_a_damaged_cache_is_repaired_once(cache, damage):
    x = np.arange(3)
    compilations(x)
    for file in cache.rglob("*.nb?"):
        file.write_bytes(damage(file.read_bytes()))
    assert [compilations(x), compilations(x)] == [2, 0]


def test_code_for_another_cpu_or_source_is_never_loaded(tmp_path):
    here, there = ("types", "avx2"), ("types", "avx512")
    files = CheckedFiles(tmp_path / "kernel", 1)
    files.save(here, "narrow")
    (own,) = tmp_path.iterdir()
    files.save(there, "wide")
    assert [files.load(here), files.load(there)] == ["narrow", "wide"]
    assert CheckedFiles(tmp_path / "kernel", 2).load(here) is None
    (other,) = set(tmp_path.iterdir()) - {own}
    other.replace(own)
    assert files.load(here) is None


def test_a_folder_that_vanishes_only_stops_the_caching(tmp_path):
    files, key = CheckedFiles(tmp_path / "gone" / "kernel", 1), ("types", "cpu")
    files.save(key, "code")
    assert files.load(key) is None


class Interrupter(event.Listener):
    """Presses Ctrl-C at every step of the compiler, and notes if that raises inside Numba."""

    raised_inside = False

    def on_start(self, _):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            self.raised_inside = True

    def on_end(self, _):
        pass


def test_ctrl_c_waits_for_the_compiler_and_later_calls_work(cache):
    kernel, out, interrupter = Kernel(count), np.zeros(1), Interrupter()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    parallel_driver.cache_clear()
    try:
        for call in (partial(kernel, 1, 1, 1, np.arange(3), out), parallel_driver):
            listening = event.install_listener("numba:run_pass", interrupter)
            with listening, pytest.raises(KeyboardInterrupt):
                call()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert not interrupter.raised_inside
    kernel(1, 1, 1, np.arange(3), out)
    assert out[0] == 3


def test_threads_may_race_to_the_first_call():
    kernel, outs = Kernel(count), np.zeros((8, 1))
    arrays = [np.frombuffer(np.arange(i + 2, dtype=np.int64).tobytes(), np.int64) for i in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda x, out: kernel(1, 1, 1, x, out), arrays, outs))
    assert outs[:, 0].tolist() == [x.sum() for x in arrays]


def test_disabling_the_jit_is_refused_in_one_line_at_first_use():
    code = "import fastmocu as fm; print('imported'); fm.score([[0.4, 0.7], [0.3, 0.6]])"
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=120
    )
    assert result.stdout.strip() == "imported"
    assert "fastmocu cannot run with NUMBA_DISABLE_JIT" in result.stderr.splitlines()[-1]
    assert result.stderr.count("Traceback") == 1


def modules_with(is_wanted):
    return {
        path.name
        for path in PACKAGE.rglob("*.py")
        if any(map(is_wanted, ast.walk(ast.parse(path.read_text(encoding="utf-8")))))
    }


def test_one_module_imports_numbas_internals():
    def is_internal(node):
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        return is_import and "numba.core" in ast.unparse(node)

    assert modules_with(is_internal) == {"numba_private.py"}


def test_one_module_depends_on_what_pointers_point_to():
    def is_typed(node):
        return isinstance(node, ast.Attribute) and (
            node.attr in ("gep", "as_pointer", "PointerType", "pointee")
            or (node.attr == "load" and ast.unparse(node.value) == "builder")
        )

    assert modules_with(is_typed) == {"pointers.py"}
