"""Candidates and targets under one set of weights, and the ways of passing over them."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from fastmocu._data.loss import Loss
from fastmocu._data.pool import Pool
from fastmocu._progress import Progress
from fastmocu._scorers.sampled.rules import Rule
from fastmocu._scorers.sampled.target_cache import Targets
from fastmocu._types import Floats, Ints

Result = TypeVar("Result")


class Problem(Protocol):
    """The planner's view of its data, which may be here or spread over a cluster.

    `indices` are increasing positions of candidates, or None for all. Arrays with an entry per
    candidate have that axis last. Jobs must be picklable, and advance `progress` by one for each
    candidate that they finish.
    """

    candidates: Pool
    targets: Pool
    share: Floats  # [T]: the targets' weights
    weights: Floats  # [S]
    rule: Rule
    loss: Loss

    def over_candidates(
        self, job: Callable[[Pool, Progress], Floats], indices: Ints | None, progress: Progress
    ) -> Floats:
        """The job's results for the parts of the candidates, joined."""

    def over_targets(self, job: Callable[[Targets], Result]) -> list[Result]:
        """The job's result for each part of the targets, in order."""

    def sum_over_targets(
        self, job: Callable[[Targets], Result], add: Callable[[Result, Result], Result]
    ) -> Result:
        """The same results, added up where they are made."""

    def over_pairs(
        self,
        job: Callable[[Pool, Targets, bool, Progress], Floats],
        indices: Ints | None,
        progress: Progress,
    ) -> Floats:
        """The job's results, summed over the parts of the targets. The flag marks the first."""

    def reweight(self, weights: Floats) -> None:
        """Take new weights for the same samples."""

    def with_targets(self, indices: Ints, share: Floats) -> "Problem":
        """The same candidates against these targets, given in increasing order."""


class LocalProblem:
    """A `Problem` in this process, in one part."""

    def __init__(self, candidates: Pool, targets: Targets) -> None:
        self.candidates, self._state = candidates, targets
        self.targets, self.share, self.weights = targets.pool, targets.share, targets.weights
        self.rule, self.loss = targets.rule, targets.loss

    def reweight(self, weights: Floats) -> None:
        self.weights = weights
        self._state.reweight(weights)

    def over_candidates(
        self, job: Callable[[Pool, Progress], Floats], indices: Ints | None, progress: Progress
    ) -> Floats:
        return job(self.candidates.subset(indices), progress)

    def over_targets(self, job: Callable[[Targets], Result]) -> list[Result]:
        return [job(self._state)]

    def sum_over_targets(
        self, job: Callable[[Targets], Result], add: Callable[[Result, Result], Result]
    ) -> Result:
        return job(self._state)

    def over_pairs(
        self,
        job: Callable[[Pool, Targets, bool, Progress], Floats],
        indices: Ints | None,
        progress: Progress,
    ) -> Floats:
        return job(self.candidates.subset(indices), self._state, True, progress)

    def with_targets(self, indices: Ints, share: Floats) -> "LocalProblem":
        pool = self.targets.subset(indices)
        state = Targets(pool, share, self.weights, self.rule, self.loss, CALL_BUDGET)
        return LocalProblem(self.candidates, state)


# The most memory that packed target columns may take. The rest are rebuilt at each visit.
CALL_BUDGET = 96 << 20
LEARNER_BUDGET = 1 << 30
