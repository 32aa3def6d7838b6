"""Weighted MOCU on pools with many classes or many samples."""

from functools import partial
from typing import ClassVar

import fastmocu as fm

from . import _pools
from ._measure import Call, Workload


class ScoreClasses(Workload):
    """Ten classes: a real forest's sparse votes, and dense probabilities as dropout gives."""

    params: ClassVar = [["forest", "dropout"], [400]]
    param_names: ClassVar = ["pool", "N"]

    def build(self, pool: str, n: int) -> Call:
        return partial(fm.score, _pools.BY_NAME[pool](n, 50))


class SelectClasses(Workload):
    params: ClassVar = [["forest"], [1200]]
    param_names: ClassVar = ["pool", "N"]

    def build(self, pool: str, n: int) -> Call:
        return partial(fm.select, _pools.BY_NAME[pool](n, 50), seed=0)


class ManySamples(Workload):
    """So many that the products are summed over blocks of them. More rows use another tile."""

    params: ClassVar = [[64, 200], [20_000]]
    param_names: ClassVar = ["N", "S"]

    def build(self, n: int, n_samples: int) -> Call:
        return partial(fm.score, _pools.wide(n, n_samples))


class VeryManyClasses(Workload):
    params: ClassVar = [[16], [500]]
    param_names: ClassVar = ["N", "C"]

    def build(self, n: int, n_classes: int) -> Call:
        return partial(fm.score, _pools.wide(n, 20, n_classes))
