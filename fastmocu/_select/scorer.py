"""The protocol between the ways of scoring and the code that picks.

A `Scorer` holds one posterior under one criterion. Ties, batch rules and the search use nothing
else, so they are written once for every model. A `Scoring` hands out the scorers of a posterior
that changes, and keeps what can be reused from one to the next.

`rows` are increasing positions of candidates, or None for all. Scores are in the loss's units.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from fastmocu._progress import Progress
from fastmocu._sampling import thin
from fastmocu._select.contest import Contest
from fastmocu._select.request import Request
from fastmocu._types import Floats, Ints

Result = TypeVar("Result")
AnyPosterior = TypeVar("AnyPosterior", contravariant=True)

CONVERGED = 1e-100  # with less MOCU than this, a zero score is underflow and not being stuck

# Takes out of a contest the candidates that it can show not to win.
Stage: TypeAlias = Callable[[Contest], None]

# [d, n]: points for these candidates that are close where their labels would teach the same.
Sketch: TypeAlias = Callable[[Ints, np.random.Generator], Floats]


class TargetSample(NamedTuple):
    """Some of the targets, with weights that stand in for their own."""

    rows: Ints  # in increasing order, and possibly repeated
    share: Floats


class Costs(NamedTuple):
    """Work per candidate, in units of bounding its gain on one drawn target."""

    exact: float  # of its exact score
    bounded: float  # of `Bounds.on_all`
    visit: float  # of reading it again


class Bounds(Protocol):
    """Upper bounds on gains, which may be cheaper than the gains themselves."""

    def costs(self, n: int) -> Costs:
        """The costs when n candidates are bounded at a time."""

    def ceilings(self) -> Floats:
        """Return [T]. No candidate gains more on a target than this times its own *range*."""

    def on_sample(self, rows: Ints, sample: TargetSample, progress: Progress) -> Floats:
        """Bound each candidate's gain on each sampled target, and weigh that by its share.

        Return [4, n]: the sum of those, the sum of their squares, their range and the largest.
        """

    def on_all(self, rows: Ints, progress: Progress) -> Floats:
        """A bound on each of these candidates' scores."""


class TargetSums(Protocol):
    """Scores seen as weighted sums of one gain per target, which a sample can estimate."""

    @property
    def share(self) -> Floats:
        """[T]: the targets' weights."""

    @property
    def cost(self) -> float:
        """Multiplications in the pass over all pairs, or 0 if the scores need no such pass."""

    def ceilings(self) -> Floats:
        """[T]: the most that any candidate can gain on each target."""

    def groups(self) -> Ints | None:
        """[T]: a number shared by similar targets, so that a sample can cover them evenly."""
        return None

    def estimates(self, rows: Ints | None, sample: TargetSample, progress: Progress) -> Floats:
        """Estimate these candidates' scores from a weighted sample of the targets."""

    def bounds(self, rows: Ints) -> Bounds:
        """The bounds for a search among these candidates."""


class Batch(Protocol):
    """Picks whose labels are not known yet."""

    def add(self, row: int) -> None:
        """Count on this candidate's label too."""

    def gains(self, progress: Progress) -> tuple[Ints, Floats]:
        """The open candidates worth considering, and what each would add to the picks so far."""


class Conditioning(NamedTuple):
    """How a scorer starts a greedy batch, and how many picks and targets it can handle in one."""

    # From every candidate's merit and the targets to use, which are all of them for None.
    start: Callable[[Floats, TargetSample | None, np.random.Generator], Batch]
    max_picks: int
    max_targets: float = np.inf
    # With a sketch, the batch goes on with picks that are merely far apart once `max_picks` are
    # made or the gains run out. Without one, conditioning must be able to fill it.
    sketch: Sketch | None = None
    always_search: bool = False  # for the first pick, even if the targets are too few to sample


class Scorer(Protocol):
    @property
    def n_candidates(self) -> int: ...

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        """These candidates' exact scores, in a new array."""

    def scores_within(self, rtol: float, progress: Progress) -> Floats:
        """All scores, each of which may be off by `rtol` times the largest."""
        return self.scores(None, progress)

    def target_sums(self) -> TargetSums | None:
        """The scores as sums, or None if they are not worked out target by target."""
        return None

    def pruning_stages(self, request: Request) -> Sequence[Stage]:
        """The shortcuts of this way of scoring that are worth trying, in order."""
        return ()

    def conditioning(self, request: Request) -> Conditioning | None:
        """How to build a greedy batch, or None if earlier picks change no score."""
        return None


class RandomScorer(Scorer):
    """The scorer of the "random" criterion, which is the same for every model."""

    def __init__(self, rng: np.random.Generator, n_candidates: int) -> None:
        self._rng, self._n = rng, n_candidates

    @property
    def n_candidates(self) -> int:
        return self._n

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        scores = self._rng.random(self._n)  # for all, so that a draw ignores who is excluded
        return scores if rows is None else scores[rows]


class Diagnosis(NamedTuple):
    """Why the best score is zero, if it is and that is a problem."""

    stuck: bool = False  # there is more to learn, and the criterion cannot see it
    warning: str | None = None  # the posterior never gave the criterion anything to go on


HEALTHY = Diagnosis()


class Scoring(Protocol[AnyPosterior]):
    may_rerun: bool  # whether `run` can run a task twice
    quicker: str  # how a user can shorten a long call

    def run(
        self, posterior: AnyPosterior, task: Callable[[Scorer], tuple[Result, float]], /
    ) -> Result:
        """The task's result with this posterior's scorer.

        The task also returns the size of the score that matters to it. If a shortcut turns out
        too coarse for a score so small, the task is run again without it.
        """

    def mocu(self, posterior: AnyPosterior, /) -> float: ...

    def diagnose(self, posterior: AnyPosterior, row: int, score: float, /) -> Diagnosis:
        """Whether anything is wrong, given the pick with the highest score."""


def sample_targets(sums: TargetSums, size: int, rng: np.random.Generator) -> TargetSample:
    """Targets drawn in proportion to what they can gain, and shares that make up for the rest."""
    kept, inclusion = thin(sums.share * sums.ceilings(), size, rng, sums.groups())
    if not len(kept):  # nothing is left to gain, on any target
        kept, inclusion = np.array([sums.share.argmax()]), np.ones(1)
    return TargetSample(kept, sums.share[kept] / inclusion)
