"""Runs jobs over all candidates, all targets or all pairs, under one set of weights."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._samples.pool import Pool, read_rows
from fastmocu._samples.scoring.gram import Gram
from fastmocu._samples.scoring.rules import SweepRule
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._select.scorer import Scorer
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints

Result = TypeVar("Result")
CandidateJob = Callable[[Pool, Progress], Floats]
PairJob = Callable[[Pool, TargetCache, bool, Progress], Floats]  # true for the first targets


class Passes(Protocol):
    """The scorer's view of its data, which may be here or spread over a cluster.

    `rows` are increasing positions of candidates, or None for all. Arrays with an entry per
    candidate have that axis last. Jobs must be picklable, and advance `progress` by one for each
    candidate that they finish.
    """

    candidates: Pool
    targets: Pool
    share: Floats  # [T]: the targets' weights
    weights: Floats  # [S]
    rule: SweepRule
    loss: Loss
    tuning: Tuning
    latency: float  # the multiplications that would take as long as a pass with nothing to do

    def read_candidates(self, rows: Ints) -> Floats:
        """Return the probabilities of the few candidates at `rows`, as `Pool.read` does."""

    def over_candidates(self, job: CandidateJob, rows: Ints | None, progress: Progress) -> Floats:
        """Run the job on each part of the candidates at `rows`, and return the results joined."""

    def over_targets(self, job: Callable[[TargetCache], Result]) -> list[Result]:
        """Run the job on each part of the targets, and return the results in order."""

    @property
    def has_gram(self) -> bool:
        """Whether the targets' `Gram` has been built, so that asking for it is cheap."""

    def expect_gram(self) -> None:
        """Say that `gram` will be called, so that the next pass over the targets may build it."""

    def gram(self, rebuild: bool = False) -> Gram:
        """Return the targets' `Gram`. `rebuild` rids it of the rounding that updates have left."""

    def over_pairs(self, job: PairJob, rows: Ints | None, progress: Progress) -> Floats:
        """Return the sum of the job's results on `rows` with each part of the targets.

        The job's flag is true for the first part.
        """

    def reweight(self, weights: Floats) -> None:
        """Take new weights for the same samples."""

    def with_targets(self, rows: Ints, share: Floats) -> "Passes":
        """Return passes with only the targets at the increasing `rows`, weighted by `share`."""


class PassScorer(Scorer):
    def __init__(self, passes: Passes) -> None:
        self.passes = passes

    @property
    def n_candidates(self) -> int:
        return len(self.passes.candidates)


class LocalPasses:
    """Runs the jobs of `Passes` in this process, with each pool as a single part."""

    latency = 0.0

    def __init__(self, candidates: Pool, targets: TargetCache, tuning: Tuning) -> None:
        self.candidates, self._cache = candidates, targets
        self.targets, self.share, self.weights = targets.pool, targets.share, targets.weights
        self.rule, self.loss, self.tuning = targets.rule, targets.loss, tuning

    def reweight(self, weights: Floats) -> None:
        self.weights = weights
        self._cache.reweight(weights)

    def read_candidates(self, rows: Ints) -> Floats:
        return read_rows(self.candidates, rows)

    def over_candidates(self, job: CandidateJob, rows: Ints | None, progress: Progress) -> Floats:
        return job(self.candidates.subset(rows), progress)

    def over_targets(self, job: Callable[[TargetCache], Result]) -> list[Result]:
        return [job(self._cache)]

    @property
    def has_gram(self) -> bool:
        return self._cache.has_gram

    def expect_gram(self) -> None:
        self._cache.expect_gram()

    def gram(self, rebuild: bool = False) -> Gram:
        return self._cache.gram(rebuild)

    def over_pairs(self, job: PairJob, rows: Ints | None, progress: Progress) -> Floats:
        return job(self.candidates.subset(rows), self._cache, True, progress)

    def with_targets(self, rows: Ints, share: Floats) -> "LocalPasses":
        pool = self.targets.subset(rows)
        budget = self.tuning.call_cache_bytes
        cache = TargetCache(pool, share, self.weights, self.rule, self.loss, budget)
        return LocalPasses(self.candidates, cache, self.tuning)
