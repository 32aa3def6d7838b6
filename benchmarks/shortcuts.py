"""Screening, bounds and the race, on pools just large enough for the search to use them."""

from functools import partial
from typing import ClassVar

import fastmocu as fm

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


class SelectWithoutLowRank(Workload):
    params: ClassVar = [["wmocu", "smocu", "epig"], [8000]]
    param_names: ClassVar = ["criterion", "N"]

    def build(self, criterion: str, n: int) -> Call:
        return partial(fm.select, _pools.wide(n, 100), criterion, seed=0)


class SelectWithTolerance(Workload):
    params: ClassVar = [10_000]
    param_names: ClassVar = ["N"]

    def build(self, n: int) -> Call:
        return partial(fm.select, _pools.wide(n, 100), rtol=0.01, seed=0)


class Screening:
    params: ClassVar = ["noise", "grid", "wide"]
    param_names: ClassVar = ["pool"]

    def track_pairs_screened_out(self, pool: str) -> float:
        """The scorer's estimate of the pairs whose label provably cannot flip. More is better."""
        # Imported here so that the module still loads on commits with another private layout.
        from fastmocu._loss import Loss
        from fastmocu._samples.posterior import Posterior
        from fastmocu._samples.scoring import rules
        from fastmocu._samples.scoring.cache import passes_over
        from fastmocu._samples.scoring.exact import Probe
        from fastmocu._tuning import Tuning

        posterior = Posterior.checked(_pools.BY_NAME[pool](4000, 100), None, None, None)
        passes = passes_over(posterior, rules.ELR, Loss.default(2), 0, Tuning())
        return 100 * (1 - Probe.of(passes).flippable)

    track_pairs_screened_out.unit = "%"
