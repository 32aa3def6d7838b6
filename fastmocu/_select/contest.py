"""The state of a search for the best few candidates: who is still in it, and the score to beat."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select.request import Request
from fastmocu._types import Floats, Ints, Mask

# Covers ties, and the rounding of both the bounds and the exact scores.
_MARGIN = 1e-8
_UNDERFLOW = 1e-120  # bounds are built from squares, and may miss gains as small as this


class Contest:
    """A search for the `keep` open candidates with the most merit. Pruning stages narrow `alive`.

    `score` gives exact scores.
    """

    def __init__(
        self,
        score: Callable[[Ints, Progress], Floats],
        n_candidates: int,
        request: Request,
        keep: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self._score, self.n_candidates, self.request = score, n_candidates, request
        self.keep, self.rng, self.progress = keep, rng, progress
        self.estimates: Floats | None = None  # [N]: the latest estimate of each score
        self.to_beat = -np.inf  # the `keep`-th best exact merit so far
        self._merits: dict[int, float] = {}
        self._last_scored = np.empty(0, np.int64), np.empty(0)  # rows, and their exact scores

    @cached_property
    def alive(self) -> Ints:
        """The candidates left, in order. A stage that sets this before reading it saves a pass."""
        open_ = self.request.open
        return np.arange(self.n_candidates) if open_ is None else np.flatnonzero(open_)

    @property
    def decided(self) -> bool:
        """Whether so few are left that scoring them exactly beats another pass."""
        return len(self.alive) <= 4 * (self.request.tuning.scored_per_pass + self.keep)

    def leaders(self, rows: Ints, promise: Floats, count: int) -> Ints:
        """Return the sorted places in `rows` of about `count` candidates with the highest merit.

        Merit is score per unit cost, and `promise` holds an estimate of each one's score.
        """
        count += self.keep - 1
        if count >= len(rows):
            return np.arange(len(rows))
        return np.sort(np.argpartition(-self.request.per_cost(promise, rows), count)[:count])

    def note_estimates(self, rows: Ints, scores: Floats) -> None:
        if self.estimates is None:
            self.estimates = np.full(self.n_candidates, -np.inf)
        self.estimates[rows] = scores

    def score_leaders(self, rows: Ints, promise: Floats, times: int = 1) -> None:
        """Raise the score to beat, by scoring exactly the most promising of these candidates.

        It takes `times` as many as usual.
        """
        best = rows[self.leaders(rows, promise, times * self.request.tuning.scored_per_pass)]
        if not self._merits.keys() >= set(best.tolist()):
            self._last_scored = best, self._score(best, self.progress)
            merits = self.request.per_cost(self._last_scored[1], best)
            self._merits.update(zip(best.tolist(), merits.tolist(), strict=True))
        if len(self._merits) >= self.keep:
            self.to_beat = max(self.to_beat, sorted(self._merits.values())[-self.keep])

    def needed(self, rows: Ints, to_beat: float) -> Floats:
        """Return the score that each of these candidates needs in order to reach this merit."""
        merit = to_beat / (1 - self.request.rtol) if to_beat > 0 else to_beat
        merit -= _MARGIN * abs(merit) + _UNDERFLOW
        costs = np.ones(len(rows)) if self.request.costs is None else self.request.costs[rows]
        return merit * costs if merit > 0 else merit / costs

    def could_win(self, rows: Ints, upper: Floats) -> Mask:
        """Which of these candidates, with scores of at most `upper`, might matter."""
        return ~(upper < self.needed(rows, self.to_beat))

    def keep_contenders(self, lower: Floats, upper: Floats) -> None:
        """Drop the candidates that cannot lead, given both bounds on each living one's score."""
        merit = self.request.per_cost(lower, self.alive)
        least = np.partition(merit, -self.keep)[-self.keep]
        most = self.request.per_cost(upper, self.alive)
        self.alive = self.alive[most >= least - _MARGIN * abs(least)]

    def exact_scores(self, rows: Ints) -> Floats:
        """These rows' scores, all worked out by one method, so that equal rows get equal bits."""
        known, scores = self._last_scored
        if len(rows) <= len(known) and np.isin(rows, known).all():
            return scores[known.searchsorted(rows)]
        return self._score(rows, self.progress)

    def finalists(self) -> Ints:
        """The candidates that are still alive, or are already scored and lead."""
        least = self.to_beat - _MARGIN * abs(self.to_beat)
        leaders = [row for row, merit in self._merits.items() if merit >= least]
        return np.union1d(self.alive, np.array(leaders, np.int64)) if leaders else self.alive
