"""A new process's time to its first scores or rounds, with the kernels on disk and without."""

import functools
import subprocess
import sys
from typing import ClassVar

FIRST_SCORE = (
    "import numpy, fastmocu; fastmocu.score(numpy.random.default_rng(0).random(({n}, 100)))"
)
_FIRST_ROUNDS = """
import numpy, fastmocu
x = numpy.random.default_rng(0).random(({n}, 8))
learner = fastmocu.Learner(fastmocu.models.GaussianProcess(x), seed=0)
for _ in range(3):
    rows = learner.ask(10).indices
    learner.tell(rows, x[rows, :3].argmax(1))
"""

_EMPTY_CACHE = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


@functools.cache
def _fill_cache(n: int) -> None:
    for code in (FIRST_SCORE, _FIRST_ROUNDS):
        subprocess.run([sys.executable, "-c", code.format(n=n)], check=True)


class Warm:
    """The larger pool also needs the parallel driver and the S x S matrix."""

    params: ClassVar = [100, 2000]
    param_names: ClassVar = ["N"]
    repeat = 5

    def setup(self, n: int) -> None:
        _fill_cache(n)

    def timeraw_first_score(self, n: int) -> str:
        return FIRST_SCORE.format(n=n)

    def timeraw_first_rounds(self, n: int) -> str:
        return _FIRST_ROUNDS.format(n=n)


class Cold:
    params: ClassVar = Warm.params
    param_names: ClassVar = ["N"]
    repeat = 1
    warmup_time = 0

    def timeraw_first_score(self, n: int) -> tuple[str, str]:
        return FIRST_SCORE.format(n=n), _EMPTY_CACHE

    def timeraw_first_rounds(self, n: int) -> tuple[str, str]:
        return _FIRST_ROUNDS.format(n=n), _EMPTY_CACHE
