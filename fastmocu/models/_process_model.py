"""The part shared by the models that are a Gaussian process on a pool."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._features.copies import row_keys
from fastmocu._features.drift import DriftTest, Sketch
from fastmocu._features.matrices import refuse_empty
from fastmocu._features.reading import Reading
from fastmocu._gaussian.exact_labels import refuse_conflicts
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.fit import left_out
from fastmocu._gaussian.likelihoods.base import Likelihood
from fastmocu._gaussian.pool_fit import PoolFit
from fastmocu._gaussian.posterior import GaussianPosterior, LatentRows, Process
from fastmocu._gaussian.preparation import Preparation
from fastmocu._gaussian.scoring.scoring import gaussian_scoring
from fastmocu._gaussian.sketches import drift_test, sketch
from fastmocu._gaussian.skips import skip_costs, some_of
from fastmocu._gaussian.stored import reopened
from fastmocu._labels.training import Training
from fastmocu._limits import check_draws
from fastmocu._loss import Loss
from fastmocu._progress import SILENT, Progress
from fastmocu._sampling import evenly
from fastmocu._select.request import Request
from fastmocu._select.scorer import Scoring
from fastmocu._storage import State
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints, Seed
from fastmocu.criteria import Criterion
from fastmocu.models._base import LAST, Focus, Knowledge, Model, Outline, refuse_given

_DEFAULT_SAMPLES = 500
_CHEAPEST = 1024  # rows of a large pool that are always considered, if queries have costs


class ProcessModel(Model[PoolFit]):
    _QUICKER_FIT = "To shorten it, use fewer labels"
    _EXPLORES = True
    _noise: float | None  # as the user gave it

    @property
    def _preparation(self) -> Preparation:
        return self._fit.preparation

    def _draws(self, X: Any, n_samples: int | None, seed: Seed) -> tuple[Floats, Floats]:
        """What `sample` returns."""
        size = _DEFAULT_SAMPLES if n_samples is None else _checks.count(n_samples, "n_samples")
        fit, rng, n = self._fit, _checks.generator(seed), self._outline.n_candidates
        if X is None:
            check_draws(n, size, self._outline.n_latent)
            features = fit.pool.features_of(fit.preparation, np.arange(n))
        else:
            features = fit.preparation.rows(X, "X")
            refuse_empty(features.main)
            check_draws(len(features), size, self._outline.n_latent)
        return fit.process.draw(features, size, rng), np.full(size, 1 / size)

    def _scoring(
        self,
        fit: PoolFit,
        criterion: Criterion,
        loss: Loss,
        rng: np.random.Generator,
        tuning: Tuning,
    ) -> Scoring[GaussianPosterior]:
        return gaussian_scoring(fit.process.likelihood, criterion, loss, rng)

    def _added(self, X: Any, progress: Progress) -> Knowledge[PoolFit]:
        labels, fit, outline = self._knowledge
        fit = fit.with_rows(X, progress)
        return Knowledge(labels, fit, replace(outline, n_candidates=len(fit.pool.stored)))

    def _inputs(self) -> Reading:
        return self._preparation.reading

    def _points(self, rows: Ints) -> Floats:
        return self._preparation.undo(self._preparation.main_of(self._fit.pool.stored, rows))

    def _posterior_at(self, points: Floats) -> GaussianPosterior:
        return self._fit.posterior.at(self._preparation.rows(points, "bounds", joining=True))

    def _inputs_of(self, rows: Ints) -> Features:
        return self._fit.pool.features_of(self._preparation, rows)

    def _drift_test(self) -> DriftTest:
        return drift_test(self._preparation, self._fit.pool.stored)

    def _sketches(self, X: Any) -> Iterator[Sketch]:
        preparation, size = self._preparation.of_features_alone(), self._fit.tuning.working_rows
        if isinstance(X, Features):
            yield sketch(preparation, X)
            return
        n = len(stored := preparation.passing(X, "X", self._fit.tuning))
        for start in range(0, n, size):
            yield sketch(
                preparation, preparation.take(stored, np.arange(start, min(start + size, n)))
            )

    def _avoidance(self) -> Callable[[Floats], Floats | None]:
        labels = self._knowledge.labels
        if not len(skipped := np.setdiff1d(labels.skipped, labels.rows)):
            return super()._avoidance()
        costs = self._skip_costs(skipped, self._fit.pool.features)[1]
        return lambda points: costs(self._preparation.rows(points, "bounds", joining=True))

    def _scored_fit(self, sought: int | None) -> PoolFit:
        """The fit whose posterior is scored, in a search for the class `sought` or in none."""
        return self._fit

    def _posteriors(self, sought: int | None) -> Iterator[GaussianPosterior]:
        fit, n = self._scored_fit(sought), self._outline.n_candidates
        if fit.pool.is_whole:
            yield fit.posterior
            return
        for start in range(0, n, size := fit.tuning.working_rows):
            rows = np.arange(start, min(start + size, n))
            yield fit.posterior.at(fit.preparation.take(fit.pool.stored, rows))

    def _focus(self, request: Request, repeats: bool, sought: int | None, by: str | None) -> Focus:
        """The working set, with any other rows that this request needs."""
        log, fit = self._knowledge.labels, self._scored_fit(sought)
        posterior, keys, rows = fit.posterior, fit.pool.keys, None
        skipped = np.setdiff1d(log.skipped, log.rows)
        closed_keys = None
        if not repeats:
            set_aside = fit.preparation.main_of(fit.pool.stored, skipped)
            closed_keys = row_keys(set_aside)
            if sought is None and by is None:  # the copy of a find is a find too
                closed_keys = np.r_[row_keys(fit.labelled.main), closed_keys]
        if not fit.pool.is_whole:
            others = self._others(fit, request, closed_keys, sought)
            if by is not None:
                others = np.union1d(others, np.setdiff1d(self._most_doubted(), fit.pool.rows))
            rows = np.r_[fit.pool.rows, others]
            request = request.among(rows)
            if len(others):
                more = fit.preparation.take(fit.pool.stored, others)
                posterior = posterior.with_candidates(fit.pool.features.followed_by(more), SILENT)
                keys = np.r_[keys, row_keys(more.main)]
        if len(skipped):
            request = request.dearer(self._skip_costs(skipped, posterior.candidates.features)[0])
        if by is not None:
            places = np.full(self._outline.n_candidates, -1)
            places[log.rows] = np.arange(len(log))
            places = places if rows is None else places[rows]
            request = request.dearer(1 / self._worth(by, places, posterior.candidates, sought))
        distinct, copies = np.unique(keys, return_inverse=True)
        if closed_keys is None or (rows is None and len(distinct) == len(keys)):
            return Focus(posterior, request, rows)
        return Focus(posterior, request, rows, copies, np.flatnonzero(np.isin(keys, closed_keys)))

    def _worth(self, by: str, places: Ints, rows: LatentRows, sought: int | None) -> Floats:
        """How much a person's answers count. The rows have these places among the labels, or -1."""
        return np.where((places >= 0) & (sought is not None), 1 / LAST, 1)

    def _most_doubted(self) -> Ints:
        """Labelled rows that a second opinion may mend."""
        return np.empty(0, np.int64)

    def _others(self, fit: PoolFit, request: Request, closed_keys: Any, sought: int | None) -> Ints:
        """Rows outside the working set: pending, cheap or sought ones, and more if it has few."""
        pool, n = fit.pool, self._outline.n_candidates
        open_ = np.ones(n, bool) if request.open is None else request.open
        wanted, enough = [request.pending], max(2 * request.size, len(pool.rows) // 8)

        def want_some(rows: Ints) -> None:
            wanted.append(rows if len(rows) <= 2 * enough else rows[evenly(len(rows), enough)])

        if sought is not None:
            chance = partial(_chance_of, fit.process.likelihood, sought)
            merit = request.merit(fit.predicted(chance, pool))
            wanted.append(np.argsort(-merit, kind="stable")[:enough])
        if request.costs is not None and n > _CHEAPEST:
            costs = np.where(open_, request.costs, np.inf)
            wanted.append(np.argpartition(costs, _CHEAPEST)[:_CHEAPEST])
        if np.count_nonzero(inside := open_[pool.rows]) < enough:
            want_some(np.flatnonzero(open_))
        if (
            closed_keys is not None
            and len(np.setdiff1d(pool.keys[inside], closed_keys)) < request.size
        ):
            keys = self._preparation.of_features_alone().map(_keys_of, pool.stored)
            rows = np.flatnonzero(open_ & ~np.isin(keys, closed_keys))
            want_some(rows[np.unique(keys[rows], return_index=True)[1]])
        return np.setdiff1d(np.concatenate(wanted), pool.rows)

    def _skip_costs(
        self, skipped: Ints, candidates: Features
    ) -> tuple[Floats, Callable[[Features], Floats]]:
        fit, once = self._fit, np.unique(self._knowledge.labels.rows, return_index=True)[1]
        examples = (
            fit.labelled[some_of(once)],
            fit.pool.features_of(fit.preparation, some_of(skipped)),
        )
        return skip_costs(fit.preparation.geometry, *examples, candidates)

    def _left_out_chances(self) -> Floats:
        return np.exp(
            left_out(self._fit.process, self._fit.labelled, self._fitted(self._knowledge.labels))
        )

    @abstractmethod
    def _fitted(self, log: Training, outline: Outline | None = None) -> Any:
        """The labels, as the likelihood reads them. By default they are of today's outline."""

    @abstractmethod
    def _unfitted(self, fit: PoolFit, outline: Outline) -> Process:
        """The process before any label."""

    @abstractmethod
    def _refitted(
        self, fit: PoolFit, start: Process, log: Training, progress: Progress, labels: Any = None
    ) -> PoolFit:
        """The full fit to this log, or to `labels` on its rows. `start` has the first of them."""

    def _with_labelled(self, rows: Ints, log: Training) -> PoolFit:
        fit = self._fit.with_labelled(rows)
        if self._noise == 0:
            refuse_conflicts(fit.labelled, log.rows, log.values)
        return fit

    def _fit_without(
        self, gone: Training, labels: Training, progress: Progress, outline: Outline | None = None
    ) -> PoolFit:
        """A fit from the start, so that a wrong label leaves no trace in the kernel."""
        rows, firsts = np.unique(self._knowledge.labels.rows, return_index=True)
        fit = self._fit._replace(
            labelled=self._fit.labelled[firsts[rows.searchsorted(labels.rows)]]
        )
        start = self._unfitted(fit, outline or self._outline)
        return self._refitted(fit, start, labels, progress, self._fitted(labels, outline))

    @classmethod
    def _reopening(cls, state: State) -> Callable[[dict[str, Any]], State]:
        parts = {"probs": "pool"} | ({} if state["targets"] is None else {"targets": "targets"})
        landmarks = np.empty(0, np.int64) if state["graph"] is None else state["graph"]["landmarks"]
        saved = {
            name: (
                state[key]["array"],
                np.r_[landmarks, (state[key]["sample"] or {"rows": landmarks})["rows"]],
            )
            for name, key in parts.items()
        }

        def check(given: dict[str, Any]) -> State:
            refuse_given(given, *parts)
            arrays = {
                name: reopened(array, given[name], name, rows)
                for name, (array, rows) in saved.items()
            }
            return {key: {**state[key], "array": arrays[name]} for name, key in parts.items()}

        return check


def _keys_of(features: Features) -> Any:
    return row_keys(features.main)


def _chance_of(likelihood: Likelihood, code: int, rows: LatentRows) -> Floats:
    return rows.moments.in_chunks(lambda part: likelihood.forecast(part).probs[:, code])
