"""The memory guard finds the limit of a container, of a scheduler's job, and of Windows."""

import math
import struct

import numpy as np
import pytest
from scipy import sparse

import fastmocu as fm
from fastmocu._memory import cgroup_limit, check_memory, memory, windows_memory

V2 = "35 24 0:30 {} {} rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = "41 32 0:36 {} {} rw,nosuid - cgroup cgroup rw,{}\n"
UNLIMITED_V1 = "9223372036854771712\n"

TREES = {
    "a job on version 2": {
        "proc/self/cgroup": "0::/slurm/job_7/step_0/task_0\n",
        "proc/self/mountinfo": V2.format("/", "/sys/fs/cgroup"),
        "sys/fs/cgroup/slurm/memory.max": "9000\n",
        "sys/fs/cgroup/slurm/job_7/memory.max": "4096\n",
        "sys/fs/cgroup/slurm/job_7/step_0/task_0/memory.max": "max\n",
        "sys/fs/cgroup/slurm/job_8/memory.max": "1\n",
    },
    "a job on version 1, mounted in an odd place": {
        "proc/self/cgroup": "5:cpu:/other\n4:cpuset,memory:/job_7/step_0\n0::/other\n",
        "proc/self/mountinfo": V1.format("/", "/cpu", "cpu")
        + V1.format("/", r"/my\040groups", "cpuset,memory")
        + V2.format("/", "/unified"),
        "my groups/memory.limit_in_bytes": UNLIMITED_V1,
        "my groups/other/memory.limit_in_bytes": "1\n",
        "my groups/job_7/memory.limit_in_bytes": "4096\n",
        "my groups/job_7/step_0/memory.limit_in_bytes": UNLIMITED_V1,
    },
    "a group inside a container that sees only its own part": {
        "proc/self/cgroup": "4:memory:/docker/abc/inner\n",
        "proc/self/mountinfo": V1.format("/docker/abc", "/sys/fs/cgroup/memory", "memory"),
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
        "sys/fs/cgroup/memory/inner/memory.limit_in_bytes": "4096\n",
    },
    "a group outside what is mounted": {
        "proc/self/cgroup": "0::/../other\n",
        "proc/self/mountinfo": V2.format("/", "/sys/fs/cgroup"),
        "sys/fs/cgroup/memory.max": "4096\n",
        "sys/fs/other/memory.max": "1\n",
    },
    "a container with no /proc": {"sys/fs/cgroup/memory.max": "4096\n"},
}


@pytest.mark.parametrize("tree", TREES)
def test_the_tightest_limit_above_the_process_is_found(tree, tmp_path):
    for name, text in TREES[tree].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, newline="\n")
    assert cgroup_limit(tmp_path) == 4096


def test_no_control_groups_mean_no_limit(tmp_path):
    assert cgroup_limit(tmp_path) == math.inf


def test_windows_reports_its_physical_memory():
    def global_memory_status(status):
        assert struct.unpack_from("=I", status) == (len(status),) == (64,)
        struct.pack_into("=IIQQ", status, 0, 64, 35, 16 << 30, 9 << 30)
        return 1

    assert windows_memory(global_memory_status) == 16 << 30
    assert windows_memory(lambda status: 0) == math.inf


def test_work_that_cannot_fit_here_is_refused():
    check_memory(memory(), "This", "Do less.")
    with pytest.raises(MemoryError, match=r"This needs about .* Do less"):
        check_memory(2**70, "This", "Do less.")


PROBS, ROWS = np.array([[0.2, 0.6], [0.7, 0.9]]), np.eye(2)


def endless(row):
    return np.broadcast_to(row, (10**13, *np.shape(row)))


def parametric(X=ROWS, **options):
    return fm.models.Parametric(lambda x, a: x[:, :1] * a, X, {"a": [0.2, 0.8]}, **options)


@pytest.mark.parametrize(
    "name, call",
    [
        ("targets", lambda: fm.score(PROBS, targets=endless(PROBS[0]))),
        ("targets", lambda: fm.select(PROBS, targets=endless(PROBS[0]))),
        ("probs", lambda: fm.mocu(endless(PROBS[0]))),
        ("targets", lambda: fm.models.Particles(PROBS, targets=endless(PROBS[0]))),
        ("targets", lambda: fm.models.Logistic(ROWS, targets=endless(ROWS[0]))),
        ("targets", lambda: fm.models.Logistic(ROWS, targets=sparse.coo_array((10**13, 2)))),
        ("X", lambda: fm.models.Logistic(endless(ROWS[0]))),
        ("X", lambda: fm.Learner(fm.models.Logistic(ROWS)).predict(endless(ROWS[0]))),
        ("targets", lambda: parametric(targets=endless(ROWS[0]))),
        ("X", lambda: parametric(endless(ROWS[0]))),
        ("X", lambda: fm.Learner(parametric()).add(endless(ROWS[0]))),
        ("bins", lambda: fm.models.DirichletBins(endless(0), [[1, 1]])),
    ],
)
def test_rows_that_cannot_fit_are_refused_before_they_are_read(name, call):
    with pytest.raises(MemoryError, match=f"10,000,000,000,000 rows of {name} needs about"):
        call()
