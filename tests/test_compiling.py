"""Compilation and its disk cache, on a kernel small enough to compile in a moment."""

import ast
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event

import fastmocu
from fastmocu._kernels.simd.cache import CheckedFiles
from fastmocu._kernels.simd.compile import Kernel
from fastmocu._kernels.simd.vector import LANES, TILE

PACKAGE = Path(fastmocu.__file__).parent


def count(thread, start, stop, x, out):
    out[0] = x.sum()


def compilations(x):
    """Run `count` as a new process would, and say how many of its two functions were compiled."""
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
    assert [f"_{LANES}x{TILE}_" in file.name for file in files] == [True, True]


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
    here, there = ("types", "avx2", "bytecode"), ("types", "avx512", "bytecode")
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
    files, key = CheckedFiles(tmp_path / "gone" / "kernel", 1), ("types", "cpu", "bytecode")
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
    try:
        for _ in ("the worker", "the driver"):
            listening = event.install_listener("numba:run_pass", interrupter)
            with listening, pytest.raises(KeyboardInterrupt):
                kernel(1, 1, 1, np.arange(3), out)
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
