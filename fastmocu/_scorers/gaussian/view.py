"""One posterior under one loss: its rows' forecasts and decisions, kept if they are few."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._scorers.gaussian.decision import Decision
from fastmocu._scorers.gaussian.forecast import Forecast, slices
from fastmocu._scorers.gaussian.process import GaussianPosterior, Rows
from fastmocu._scorers.gaussian.records import joined, taken
from fastmocu._types import Floats, Ints

_KEPT = 1 << 21  # targets times classes; past this, forecasts are worked out again at each use


class View:
    """Its targets are the posterior's that have a weight."""

    def __init__(self, posterior: GaussianPosterior, loss: Loss) -> None:
        self.posterior, self.loss = posterior, loss
        self.targets, self.share = posterior.targets, posterior.share
        if not self.share.all():
            counted = np.flatnonzero(self.share)
            self.targets, self.share = taken(self.targets, counted), self.share[counted]

    @cached_property
    def _kept(self) -> tuple[Forecast, Decision] | None:
        if len(self.share) * self.loss.n_classes > _KEPT:
            return None
        return joined([self._work_out(part) for part in slices(self.targets.moments)])

    def _work_out(self, rows: slice | Ints) -> tuple[Forecast, Decision]:
        forecast = Forecast.of(self.posterior.asked(self.targets.moments.take(rows)))
        return forecast, Decision.of(forecast, self.loss)

    def of_targets(self, rows: slice | Ints) -> tuple[Forecast, Decision]:
        return self._work_out(rows) if self._kept is None else taken(self._kept, rows)

    def of_candidates(self, rows: slice | Ints) -> Forecast:
        candidates: Rows = self.posterior.candidates
        if self.targets is candidates and self.posterior.level is None and self._kept is not None:
            return taken(self._kept[0], rows)
        return Forecast.of(candidates.moments.take(rows))

    def for_each_target(self, function: Callable[[Forecast, Decision], Floats]) -> Floats:
        parts = slices(self.targets.moments)
        return np.concatenate([function(*self.of_targets(part)) for part in parts])

    @cached_property
    def mocu(self) -> float:
        regret = self.for_each_target(lambda _, decision: decision.regret)
        return self.loss.scale * float((self.share * regret).sum())
