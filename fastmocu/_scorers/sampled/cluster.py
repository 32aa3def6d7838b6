"""`Passes` over Dask arrays: each pass has one task per chunk, or per pair of chunks.

Only jobs and their results travel. Tasks keep no state, so Dask can run any of them again.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._data.dask_blocks import is_dask, with_checked_blocks
from fastmocu._data.loss import Loss
from fastmocu._data.pool import Pool
from fastmocu._data.posterior import Posterior
from fastmocu._extras import require
from fastmocu._kernels.simd.compile import one_thread
from fastmocu._progress import SILENT, Progress
from fastmocu._scorers.sampled.passes import Result
from fastmocu._scorers.sampled.rules import Rule
from fastmocu._scorers.sampled.target_cache import TargetCache
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints

dask = require("dask", "dask")
_callbacks = require("dask.callbacks", "dask")

_FAN_IN = 8


class _Part(NamedTuple):
    pool: Any  # a delayed `Pool`
    places: slice  # where its rows stand among those asked for


def _constant(value: Any) -> Any:
    """One graph node for a value that many tasks share."""
    return dask.delayed(value, traverse=False, pure=False)


def _split(pool: Pool) -> list[_Part]:
    """The pool's rows, which must be in increasing order, by the chunk that holds them."""
    if not is_dask(pool.source):
        return [_Part(_constant(pool), slice(0, len(pool)))]
    source = with_checked_blocks(pool.source, pool.name)
    source = source.rechunk({axis: -1 for axis in range(1, source.ndim)})
    edges = np.cumsum([0, *source.chunks[0]]).tolist()
    cuts = edges if pool.rows is None else np.searchsorted(pool.rows, edges).tolist()
    parts = []
    for i, chunk in enumerate(source.to_delayed().ravel()):
        places = slice(cuts[i], cuts[i + 1])
        if places.start < places.stop:
            rows = None if pool.rows is None else pool.rows[places] - edges[i]
            opened = dask.delayed(_open)(chunk, pool.name, edges[i], rows, pool.samples)
            parts.append(_Part(opened, places))
    return parts


def _open(chunk: Any, name: str, first_row: int, rows: Ints | None, samples: Ints | None) -> Pool:
    with one_thread():
        return Pool(chunk, name, first_row=first_row).subset(rows).with_samples(samples)


def _candidate_task(job: Callable[..., Floats], pool: Pool) -> Floats:
    with one_thread():
        return job(pool, SILENT)


def _target_task(
    job: Callable[..., Result], view: Callable[..., TargetCache], *part: Any
) -> Result:
    with one_thread():
        return job(view(*part))


def _pair_task(
    job: Callable[..., Floats],
    pool: Pool,
    first: bool,
    view: Callable[..., TargetCache],
    *part: Any,
) -> Floats:
    with one_thread():
        return job(pool, view(*part), first, SILENT)


def _total(tasks: list[Any], add: Callable[[Any, Any], Any]) -> Any:
    """A tree of additions whose shape, and so whose rounding, does not depend on the scheduler."""
    while len(tasks) > 1:
        groups = (tasks[i : i + _FAN_IN] for i in range(0, len(tasks), _FAN_IN))
        tasks = [dask.delayed(functools.reduce)(add, group) for group in groups]
    return tasks[0]


def over_rows(job: Callable[[Pool, Progress], Floats], pool: Pool, progress: Progress) -> Floats:
    """The job's results for the chunks of a pool, joined along their last axis."""
    shared, parts = _constant(job), _split(pool)
    return _joined([dask.delayed(_candidate_task)(shared, p.pool) for p in parts], progress)


class DaskPasses:
    """Runs on the active scheduler. A task uses one thread, and Dask decides how many run."""

    def __init__(self, posterior: Posterior, rule: Rule, loss: Loss, tuning: Tuning) -> None:
        self.candidates, self.targets, self.share, self.weights = posterior
        self.rule, self.loss, self.tuning = rule, loss, tuning

    def reweight(self, weights: Floats) -> None:
        self.weights = weights

    def with_targets(self, indices: Ints, share: Floats) -> "DaskPasses":
        other = copy.copy(self)
        other.targets, other.share = self.targets.subset(indices), share
        return other

    def over_candidates(
        self, job: Callable[[Pool, Progress], Floats], indices: Ints | None, progress: Progress
    ) -> Floats:
        return over_rows(job, self.candidates.subset(indices), progress)

    def over_targets(self, job: Callable[[TargetCache], Result]) -> list[Result]:
        return list(dask.compute(*self._target_tasks(job)))

    def sum_over_targets(
        self, job: Callable[[TargetCache], Result], add: Callable[[Result, Result], Result]
    ) -> Result:
        return _total(self._target_tasks(job), add).compute()

    def over_pairs(
        self,
        job: Callable[[Pool, TargetCache, bool, Progress], Floats],
        indices: Ints | None,
        progress: Progress,
    ) -> Floats:
        shared, task, targets = _constant(job), dask.delayed(_pair_task), self._target_parts()
        rows = [
            [task(shared, part.pool, i == 0, *other) for i, other in enumerate(targets)]
            for part in _split(self.candidates.subset(indices))
        ]
        return _joined([_total(row, np.add) for row in rows], progress)

    def _target_tasks(self, job: Callable[[TargetCache], Any]) -> list[Any]:
        shared, task = _constant(job), dask.delayed(_target_task)
        return [task(shared, *part) for part in self._target_parts()]

    def _target_parts(self) -> list[tuple[Any, Any, Any]]:
        """For each chunk of targets: a maker of `TargetCache`, and its two arguments."""
        options: dict[str, Any] = {"weights": self.weights, "rule": self.rule, "loss": self.loss}
        budget = self.tuning.call_cache_bytes
        view = _constant(functools.partial(TargetCache, budget=budget, **options))
        return [(view, p.pool, _constant(self.share[p.places])) for p in _split(self.targets)]


def _joined(tasks: list[Any], progress: Progress) -> Floats:
    waiting = {task.key for task in tasks}

    def finished(key: Any, result: Any, *_: Any) -> None:
        if key in waiting:
            waiting.remove(key)
            progress.advance(result.shape[-1])

    # A local scheduler does the work inside `persist` and reports through the callback. A cluster
    # only starts it there, and reports as the results are fetched.
    with _callbacks.Callback(posttask=finished):
        tasks = dask.persist(*tasks)
    results = []
    for task in tasks:
        results.append(task.compute())
        finished(task.key, results[-1])
    return np.concatenate(results, axis=-1)
