"""Screening, bounds and the race, on pools just large enough for the planner to use them."""

from functools import partial
from typing import ClassVar

import fastmocu as fm
from fastmocu._scorers.sampled.exact import staircase_shares

from . import _pools
from ._measure import Call, Workload


class Score(Workload):
    params: ClassVar = [["grid", "wide"], [4000]]
    param_names: ClassVar = ["pool", "N"]

    def build(self, pool: str, n: int) -> Call:
        return partial(fm.score, _pools.BY_NAME[pool](n, 100))


class Select(Workload):
    params: ClassVar = [1000, 10_000]
    param_names: ClassVar = ["N"]

    def build(self, n: int) -> Call:
        return partial(fm.select, _pools.grid(n, 100), seed=0)


class SelectWithTolerance(Workload):
    params: ClassVar = [10_000]
    param_names: ClassVar = ["N"]

    def build(self, n: int) -> Call:
        return partial(fm.select, _pools.wide(n, 100), rtol=0.01, seed=0)


class Screening:
    params: ClassVar = list(_pools.BY_NAME)
    param_names: ClassVar = ["pool"]

    def track_pairs_screened_out(self, pool: str) -> float:
        """The planner's estimate of the pairs whose label provably cannot flip. More is better."""
        learner = fm.Learner(_pools.BY_NAME[pool](4000, 100))
        _, flippable = staircase_shares(learner._engine._scoring._current())
        return 100 * (1 - flippable)

    track_pairs_screened_out.unit = "%"
