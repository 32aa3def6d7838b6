"""The search for the best few candidates: who is still in it, and the score to beat."""

import numpy as np

from fastmocu._progress import Progress
from fastmocu._scorers.sampled.exact import exact_scores
from fastmocu._scorers.sampled.passes import Problem
from fastmocu._select.picks import Request, per_cost
from fastmocu._types import Floats, Ints

SETTLED = 16  # scored exactly after each pass: about as cheap as scoring one

# Covers ties, and the rounding of both the bounds and the exact scores.
_MARGIN = 1e-8


class Contest:
    """Finds the `keep` open candidates with the most score per unit cost."""

    def __init__(self, problem: Problem, request: Request, keep: int, progress: Progress) -> None:
        self.problem, self.request, self.keep, self.progress = problem, request, keep, progress
        n = len(problem.candidates)
        self.alive: Ints = np.arange(n) if request.open is None else np.flatnonzero(request.open)
        self.bar = -np.inf  # the `keep`-th best exact merit so far
        self._merits: dict[int, float] = {}

    @property
    def decided(self) -> bool:
        """Whether so few are left that scoring them exactly beats another pass."""
        return len(self.alive) <= 4 * (SETTLED + self.keep)

    def settle(self, indices: Ints, promise: Floats) -> None:
        """Raise the bar by scoring exactly the most promising of these candidates."""
        best = indices[np.argsort(-self._merit(indices, promise))[: SETTLED + self.keep - 1]]
        new = np.setdiff1d(best, list(self._merits))
        if len(new):
            merits = self._merit(new, exact_scores(self.problem, new, self.progress))
            self._merits.update(zip(new.tolist(), merits.tolist(), strict=True))
        if len(self._merits) >= self.keep:
            self.bar = sorted(self._merits.values())[-self.keep]

    def could_win(self, indices: Ints, upper: Floats) -> np.ndarray:
        """Which of these candidates, with scores of at most `upper`, might matter."""
        bar = self.bar / (1 - self.request.rtol) if self.bar > 0 else self.bar
        return self._merit(indices, upper) >= bar - _MARGIN * abs(bar)

    def finalists(self) -> Ints:
        floor = self.bar - _MARGIN * abs(self.bar)
        leaders = [i for i, merit in self._merits.items() if merit >= floor]
        return np.union1d(self.alive, np.array(leaders, np.int64))

    def _merit(self, indices: Ints, scores: Floats) -> Floats:
        costs = self.request.costs
        return scores if costs is None else per_cost(scores, costs[indices])
