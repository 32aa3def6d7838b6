"""Life inside someone else's program: threads, forks, other CPUs and broken caches.

Numba reads its settings once, so each case runs in a process of its own.
"""

import os
import platform
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fastmocu as fm
from fastmocu._jit.cpu import tile_shape

pytestmark = pytest.mark.slow

PRELUDE = """
import numpy as np, fastmocu as fm
from fastmocu._jit.compile import one_thread
from fastmocu._tuning import Tuning, using
EAGER = Tuning(parallel_nanoseconds=0)  # threads for any work, however small
def score(*args):
    with using(EAGER):
        return fm.score(*args)
probs = np.random.default_rng(0).random((300, 20))
"""


def run(code, prelude=PRELUDE, cwd=Path(__file__).parent, **environment):
    result = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env={**os.environ, "NUMBA_NUM_THREADS": "3", **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    if "No threading layer could be loaded" in result.stderr:
        pytest.skip("this threading layer is not installed")
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_python_threads_and_forked_workers(layer):
    code = """
    import multiprocessing, numba
    from concurrent.futures import ThreadPoolExecutor
    expected = score(probs)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(score, [probs] * 100))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(2) as workers:
            results += workers.map_async(score, [probs] * 4).get(120)
    print(numba.threading_layer(), all((result == expected).all() for result in results))
    """
    assert run(code, NUMBA_THREADING_LAYER=layer).split() == [layer, "True"]


def test_a_fork_while_another_thread_scores():
    code = """
    import multiprocessing, threading
    expected, done = score(probs), threading.Event()
    with one_thread():
        score(probs)
    def keep_busy():
        while not done.is_set():
            score(probs)
    threading.Thread(target=keep_busy, daemon=True).start()
    with multiprocessing.get_context("fork").Pool(3) as workers:
        results = workers.map_async(score, [probs] * 6).get(120)
    done.set()
    print(all((result == expected).all() for result in results))
    """
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    assert run(code).strip() == "True"


def test_a_first_import_in_a_forked_worker():
    code = """
    import multiprocessing, numba, numpy as np
    numba.njit(parallel=True)(lambda a: a.sum())(np.ones(1000))
    def job(seed):
        import fastmocu as fm
        return len(fm.score(np.random.default_rng(seed).random((900, 20))))
    with multiprocessing.get_context("fork").Pool(1) as workers:
        print(workers.apply_async(job, [0]).get(300))
    """
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    assert run(code, prelude="", NUMBA_THREADING_LAYER="omp").strip() == "900"


def test_scores_have_the_same_bits_for_any_thread_count():
    code = """
    import numba, pools
    rng = np.random.default_rng(1)
    for probs in (pools.logistic(rng, 2500, 21), pools.noise(rng, 400, 11, 3)):
        for name in ("wmocu", "smocu", "brier", "bald"):
            results = set()
            for threads in (1, 2, 3):
                numba.set_num_threads(threads)
                results.add(score(probs, name).tobytes())
            print(len(results))
    """
    assert run(code).split() == ["1"] * 8


def test_no_global_setting_changes():
    code = """
    import multiprocessing, os, sys, warnings, numba, numpy as np, scipy.linalg
    def settings():
        config = {k: v for k, v in vars(numba.config).items() if k.isupper()}
        return repr([config, os.environ, np.geterr(), np.random.get_state(), warnings.filters,
                     multiprocessing.get_start_method(allow_none=True), numba.get_num_threads()])
    numba.njit(lambda a: a.sum())(np.ones(3))
    numba.set_num_threads(2)
    before = settings()
    import fastmocu as fm
    fm.Learner(np.random.default_rng(0).random((900, 20))).ask()
    print(settings() == before, {"sklearn", "matplotlib", "dask", "tqdm"} & set(sys.modules))
    """
    assert run(code, prelude="").strip() == "True set()"


AGAINST_NAIVE = """
import naive, pools
from fastmocu._jit.vector import LANES
rng = np.random.default_rng(2)
probs = pools.logistic(rng, 1500, 70)
assert np.allclose(fm.score(probs)[:4], naive.score(probs[:4], "wmocu", targets=probs), 0, 1e-12)
probs = pools.noise(rng, 37, 19, 3)
for name in ("smocu", "epig", "bald"):
    assert np.allclose(fm.score(probs, name), naive.score(probs, name), 0, 1e-12)
print(LANES)
"""


def test_a_generic_cpu():
    lanes = run(AGAINST_NAIVE, NUMBA_CPU_NAME="generic", NUMBA_NUM_THREADS="1")
    assert int(lanes) == tile_shape("", platform.machine())[0]


def test_the_avx512_tile_shape():
    # LLVM splits vectors that are too wide for this CPU, so the shape can be tried anywhere.
    prelude = """
import numba, llvmlite.binding as llvm
numba.njit(lambda: 0)()
features = llvm.get_host_cpu_features()
features["avx512f"] = True
llvm.get_host_cpu_features = lambda: features
"""
    # It shares its cache folder with the other shapes, and Numba's own key for the CPU with one.
    assert int(run(AGAINST_NAIVE, prelude + PRELUDE, NUMBA_NUM_THREADS="1")) == 16


MOCU = "print(round(fm.mocu([[0.4, 0.7], [0.3, 0.6]], weights=[0.15, 0.85]), 9))"


def test_no_folder_to_cache_in(tmp_path):
    # Files stand where the folders would go, which stops even the root user.
    package = tmp_path / "fastmocu"
    shutil.copytree(Path(fm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for source in list(package.rglob("__init__.py")):
        (blocker := source.with_name("__pycache__")).touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    assert run(MOCU, cwd=tmp_path, **folders).strip() == "0.045"
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_second_process_compiles_nothing(tmp_path):
    def written():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}

    run(MOCU, NUMBA_CACHE_DIR=str(tmp_path))
    before = written()
    assert run(MOCU, NUMBA_CACHE_DIR=str(tmp_path)).strip() == "0.045"
    assert written() == before != {}
