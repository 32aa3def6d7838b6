"""One posterior under one loss: its rows' forecasts and decisions, kept if they are few."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast
from fastmocu._gaussian.posterior import GaussianPosterior
from fastmocu._jit.threads import in_threads
from fastmocu._loss import Loss
from fastmocu._sampling import as_slice
from fastmocu._types import Floats, Ints

_KEPT = 1 << 21  # targets times classes; past this, forecasts are worked out again at each use

Record = TypeVar("Record", bound=tuple)  # of arrays with the same rows, however deeply nested


class View:
    """The forecasts that the scorers share. Its targets are the posterior's that have a weight."""

    def __init__(self, posterior: GaussianPosterior, loss: Loss) -> None:
        self.posterior, self.loss, self.likelihood = posterior, loss, posterior.process.likelihood
        self.targets, self.share = posterior.targets, posterior.share
        if not self.share.all():
            counted = np.flatnonzero(self.share)
            self.targets, self.share = taken(self.targets, counted), self.share[counted]
        self.target_chunks: list[Any] = []  # as `Pairs` made them, if they fit

    def at(self, posterior: GaussianPosterior) -> "View":
        """The view of another posterior. If only its candidates differ, the targets' work stays."""
        ours = self.posterior
        if posterior.process is not ours.process or posterior.targets is not ours.targets:
            return View(posterior, self.loss)
        view = copy.copy(self)
        view.posterior = posterior
        return view

    @cached_property
    def _kept(self) -> tuple[Forecast, Decision] | None:
        if len(self.share) * self.loss.n_classes > _KEPT:
            return None
        parts = self.targets.moments.chunks()
        return _joined(list(in_threads(self._work_out, parts, len(parts))))

    def _work_out(self, rows: slice | Ints) -> tuple[Forecast, Decision]:
        forecast = self.likelihood.target_forecast(self.targets.moments.take(rows))
        return forecast, self.likelihood.decision(forecast, self.loss)

    def of_targets(self, rows: slice | Ints) -> tuple[Forecast, Decision]:
        return self._work_out(rows) if self._kept is None else taken(self._kept, rows)

    def of_candidates(self, rows: slice | Ints) -> Forecast:
        candidates = self.posterior.candidates
        if self.targets is candidates and self.likelihood.predicts_labels and self._kept:
            return taken(self._kept[0], rows)
        return self.likelihood.forecast(candidates.moments.take(rows))

    def for_each_target(self, function: Callable[[Forecast, Decision], Floats]) -> Floats:
        parts = self.targets.moments.chunks()
        return np.concatenate([function(*self.of_targets(part)) for part in parts])

    @cached_property
    def mocu(self) -> float:
        regret = self.for_each_target(lambda _, decision: decision.regret)
        return self.loss.scale * float((self.share * regret).sum())


def taken(record: Record, rows: slice | Ints) -> Record:
    """These rows of every array of a record. Neighbouring rows are not copied."""
    rows = as_slice(rows)
    return _rebuilt(record, [taken(x, rows) if isinstance(x, tuple) else x[rows] for x in record])


def _joined(records: list[Record]) -> Record:
    fields = [list(parts) for parts in zip(*records, strict=True)]
    items = [_joined(x) if isinstance(x[0], tuple) else np.concatenate(x) for x in fields]
    return _rebuilt(records[0], items)


def _rebuilt(record: tuple, items: list[Any]) -> Any:
    return getattr(record, "_make", tuple)(items)
