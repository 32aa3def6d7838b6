"""`score` on pools without structure, varying one thing at a time from N = T = 2,000, S = 100."""

from functools import partial
from typing import ClassVar

import numba
import numpy as np

import fastmocu as fm

from ._measure import Call, Workload
from ._pools import noise


class Candidates(Workload):
    params: ClassVar = [100, 1000, 4000]
    param_names: ClassVar = ["N"]

    def build(self, n: int) -> Call:
        return partial(fm.score, noise(n, 100))


class Samples(Workload):
    params: ClassVar = [10, 100, 1000]
    param_names: ClassVar = ["S"]

    def build(self, n_samples: int) -> Call:
        return partial(fm.score, noise(2000, n_samples))


class Classes(Workload):
    """On 500 rows, since the work grows with the square of C."""

    params: ClassVar = [2, 3, 10]
    param_names: ClassVar = ["C"]

    def build(self, n_classes: int) -> Call:
        return partial(fm.score, noise(500, 100, n_classes))


class Actions(Workload):
    """With `ActionCosts` for 20 decisions as the targets."""

    params: ClassVar = [2, 16, 128]
    param_names: ClassVar = ["A"]

    def build(self, n_actions: int) -> Call:
        costs = fm.ActionCosts(np.random.default_rng(0).normal(size=(20, 100, n_actions)))
        return partial(fm.score, noise(2000, 100), targets=costs)


class Criteria(Workload):
    params: ClassVar = ["wmocu", "wmocu2", "smocu", "elr", "epig", "brier", "bald", "entropy"]
    param_names: ClassVar = ["criterion"]

    def build(self, criterion: str) -> Call:
        return partial(fm.score, noise(2000, 100), criterion)


class Threads(Workload):
    params: ClassVar = [1, 2, 4, 8]
    param_names: ClassVar = ["threads"]

    def build(self, threads: int) -> Call:
        return partial(fm.score, noise(2000, 100))

    def setup(self, threads: int) -> None:
        if threads > numba.config.NUMBA_NUM_THREADS:
            raise NotImplementedError("too few cores")  # asv's way to skip
        numba.set_num_threads(threads)
        super().setup(threads)

    def teardown(self, threads: int) -> None:
        numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
