"""`Passes` over Dask arrays: each pass has one task per part, or per pair of parts."""

import copy
import functools
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _tuning
from fastmocu._loss import Loss
from fastmocu._progress import SILENT, Progress
from fastmocu._samples.pool import Pool
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring.cluster.graph import KeptValues, Key, TaskGraph
from fastmocu._samples.scoring.cluster.packed import PackedTargets, PackingBudget
from fastmocu._samples.scoring.cluster.parts import Part, for_tasks
from fastmocu._samples.scoring.gram import Gram
from fastmocu._samples.scoring.passes import CandidateJob, PairJob, Result
from fastmocu._samples.scoring.rules import SweepRule
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints

_FAN_IN = 8
_SMALL_JOBS = 256  # samples; with more, a job may hold a matrix too large to send with each task

Opener = Callable[[Any], Pool]


class _TargetPart(NamedTuple):
    """A part of the targets, whose `PackedTargets` go with each task or stay under a key."""

    open: Callable[..., AbstractContextManager[TargetCache]]  # takes the values of `inputs`
    inputs: tuple[Key, ...]
    after: tuple[Key, ...]


class DaskPasses:
    """Runs the jobs of `Passes` as Dask tasks.

    `budget` limits each worker's prepared targets, in bytes. With 0, no chunk is kept either.
    """

    def __init__(
        self, posterior: Posterior, rule: SweepRule, loss: Loss, budget: int, tuning: Tuning
    ) -> None:
        self.candidates, self.targets = posterior.candidates, posterior.targets
        self.share, self.weights = posterior.share, posterior.weights
        self.rule, self.loss, self.tuning = rule, loss, tuning
        self.latency = tuning.dask_pass_work
        self._budget, self._kept = budget, KeptValues()
        pinned = tuning.dask_pinned_bytes if budget else 0
        self._candidates = self._targets = for_tasks(self.candidates, self._kept, pinned)
        if self.targets is not self.candidates:
            self._targets = for_tasks(self.targets, self._kept, pinned)
        self._sample: Ints | None = None  # the rows of `_targets` that are the targets
        self._gram: Gram | None = None
        self._token = uuid.uuid4().hex

    def reweight(self, weights: Floats) -> None:
        # G is built anew: an update would round by what each worker happens to remember.
        self.weights, self._gram = weights, None

    def with_targets(self, rows: Ints, share: Floats) -> "DaskPasses":
        other = copy.copy(self)
        other.targets, other.share, other._gram = self.targets.subset(rows), share, None
        other._sample = rows if self._sample is None else self._sample[rows]
        other._token = uuid.uuid4().hex
        return other

    def read_candidates(self, rows: Ints) -> Floats:
        graph = TaskGraph(self._kept, self.tuning)
        parts = self._candidates.parts(graph, rows)
        return np.concatenate(graph.run(self._candidate_tasks(graph, _read, parts)))

    def over_candidates(self, job: CandidateJob, rows: Ints | None, progress: Progress) -> Floats:
        graph = TaskGraph(self._kept, self.tuning)
        parts = self._candidates.parts(graph, rows)
        return _joined(graph, self._candidate_tasks(graph, job, parts), parts, progress)

    def over_targets(self, job: Callable[[TargetCache], Result]) -> list[Result]:
        graph = TaskGraph(self._kept, self.tuning)
        return graph.run(self._target_tasks(graph, job, 0))

    @property
    def has_gram(self) -> bool:
        return self._gram is not None

    def expect_gram(self) -> None:
        """Do nothing, because on Dask the `Gram` always takes a pass of its own."""

    def gram(self, rebuild: bool = False) -> Gram:
        if self._gram is None:  # it is never updated, so there is no drift to rebuild it for
            graph = TaskGraph(self._kept, self.tuning)
            tasks = self._target_tasks(graph, TargetCache.gram, self.tuning.dask_gathered_bytes)
            self._gram = graph.run([_total(graph, tasks, Gram.plus)])[0]
        return self._gram

    def over_pairs(self, job: PairJob, rows: Ints | None, progress: Progress) -> Floats:
        graph = TaskGraph(self._kept, self.tuning)
        # The smaller side is gathered and goes to the other's chunks, so there is a task for each
        # chunk and not for each pair of them.
        pool, most = self.candidates, self.tuning.dask_gathered_bytes
        fit = most // (8 * pool.n_samples * (pool.n_classes - 1))
        few = (
            self._sample is not None and rows is not None and len(rows) < min(len(self.share), fit)
        )
        targets = self._target_parts(graph, 0 if few else most)
        parts = self._candidates.parts(graph, rows, most if few or len(targets) > 1 else 0)
        totals = []
        label = _label(job) + ("" if self._sample is None else "_sampled")
        for part in parts:
            tasks = []
            for i, other in enumerate(targets):
                call = partial(_pair_task, part.open, other.open, i == 0)
                inputs, after = (part.key, *other.inputs), part.after + other.after
                tasks.append(self._task(graph, label, job, call, inputs, after))
            totals.append(_total(graph, tasks, np.add))
        return _joined(graph, totals, parts, progress)

    def _task(
        self,
        graph: TaskGraph,
        label: str,
        job: Callable[..., Any],
        call: Callable[..., Any],
        inputs: tuple[Key, ...],
        after: tuple[Key, ...],
    ) -> Key:
        """Add a task that runs call(job, *inputs), and return its key.

        A job that may be large gets a key of its own, so that it is sent to each worker only once.
        """
        if len(self.weights) <= _SMALL_JOBS:
            return graph.task(label, partial(call, job), *inputs, after=after)
        shared = graph.once("job", partial(graph.constant, "job", job))
        return graph.task(label, call, shared, *inputs, after=after)

    def _candidate_tasks(self, graph: TaskGraph, job: CandidateJob, parts: list[Part]) -> list[Key]:
        return [
            self._task(graph, _label(job), job, partial(_candidate_task, p.open), (p.key,), p.after)
            for p in parts
        ]

    def _target_tasks(
        self, graph: TaskGraph, job: Callable[[TargetCache], Any], gathered_bytes: int
    ) -> list[Key]:
        return [
            self._task(graph, _label(job), job, partial(_target_task, p.open), p.inputs, p.after)
            for p in self._target_parts(graph, gathered_bytes)
        ]

    def _target_parts(self, graph: TaskGraph, gathered_bytes: int) -> list[_TargetPart]:
        found, total = [], self._budget * self._kept.workers
        for part in self._targets.parts(graph, self._sample, gathered_bytes):
            budget = PackingBudget(
                total * part.size // len(self.targets), self._budget, self._token
            )
            make = partial(PackedTargets, self.share[part.places], self.rule, self.loss, budget)
            opener = partial(_open_targets, part.open, self.weights)
            if self._sample is None and total:
                beside = (part.key,) if part.stays else ()  # so that it is made on the same worker
                add = partial(graph.task, "packed", make, after=beside)
                key = graph.once(("packed", part.places.start), add, keep=True)
                found.append(_TargetPart(opener, (key, part.key), part.after))
            else:
                found.append(_TargetPart(partial(opener, make()), (part.key,), part.after))
        return found


def over_rows(job: CandidateJob, pool: Pool, progress: Progress) -> Floats:
    """Run the job on each chunk of a pool, and return the results joined along their last axis."""
    kept = KeptValues()
    graph = TaskGraph(kept, _tuning.current())
    parts = for_tasks(pool, kept, 0).parts(graph, None)
    calls = [partial(_candidate_task, part.open, job) for part in parts]
    tasks = [graph.task("rows", f, p.key, after=p.after) for f, p in zip(calls, parts, strict=True)]
    return _joined(graph, tasks, parts, progress)


def _label(job: Callable[..., Any]) -> str:
    return getattr(getattr(job, "func", job), "__name__", "job").strip("_<>")


def _read(pool: Pool, _: Progress) -> Floats:
    return np.concatenate([probs for _, probs in pool.chunks()])


def _candidate_task(opener: Opener, job: CandidateJob, chunk: Any) -> Floats:
    return job(opener(chunk), SILENT)


def _open_targets(
    opener: Opener, weights: Floats, packed: PackedTargets, chunk: Any
) -> AbstractContextManager[TargetCache]:
    return packed.reading(opener(chunk), weights)


def _target_task(opener: Any, job: Callable[[TargetCache], Result], *inputs: Any) -> Result:
    with opener(*inputs) as targets:
        return job(targets)


def _pair_task(
    open_candidates: Opener, open_targets: Any, first: bool, job: PairJob, chunk: Any, *inputs: Any
) -> Floats:
    with open_targets(*inputs) as targets:
        return job(open_candidates(chunk), targets, first, SILENT)


def _total(graph: TaskGraph, tasks: list[Key], add: Callable[[Any, Any], Any]) -> Key:
    """Add up the tasks' values in a tree that no scheduler changes, and return the total's key."""
    while len(tasks) > 1:
        groups = (tasks[i : i + _FAN_IN] for i in range(0, len(tasks), _FAN_IN))
        tasks = [graph.task("add", partial(_sum, add), *group) for group in groups]
    return tasks[0]


def _sum(add: Callable[[Any, Any], Any], *values: Any) -> Any:
    return functools.reduce(add, values)


def _joined(graph: TaskGraph, tasks: list[Key], parts: list[Part], progress: Progress) -> Floats:
    return np.concatenate(graph.run(tasks, lambda i: progress.advance(parts[i].size)), axis=-1)
