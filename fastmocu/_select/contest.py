"""The state of a search for the best few candidates: who is still in it, and the score to beat."""

from functools import cached_property

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select.request import Request
from fastmocu._select.scorer import Scorer
from fastmocu._types import Floats, Ints, Mask

# Covers ties, and the rounding of both the bounds and the exact scores.
_MARGIN = 1e-8


class Contest:
    """For the `keep` open candidates with the most merit. Pruning stages narrow `alive`."""

    def __init__(
        self,
        scorer: Scorer,
        request: Request,
        keep: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.scorer, self.request, self.keep, self.progress = scorer, request, keep, progress
        self.rng = rng
        self.estimates: Floats | None = None  # [N]: the latest estimate of each score
        self.to_beat = -np.inf  # the `keep`-th best exact merit so far
        self._merits: dict[int, float] = {}

    @cached_property
    def alive(self) -> Ints:
        """Increasing positions. A stage that sets this before reading it saves a pass over all."""
        open_ = self.request.open
        return np.arange(self.scorer.n_candidates) if open_ is None else np.flatnonzero(open_)

    @property
    def decided(self) -> bool:
        """Whether so few are left that scoring them exactly beats another pass."""
        return len(self.alive) <= 4 * (self.request.tuning.scored_per_pass + self.keep)

    def score_leaders(self, rows: Ints, promise: Floats) -> None:
        """Raise the score to beat, by scoring exactly the most promising of these candidates."""
        count = self.request.tuning.scored_per_pass + self.keep - 1
        best = rows[np.argsort(-self.request.per_cost(promise, rows))[:count]]
        new = np.setdiff1d(best, list(self._merits))
        if len(new):
            merits = self.request.per_cost(self.scorer.scores(new, self.progress), new)
            self._merits.update(zip(new.tolist(), merits.tolist(), strict=True))
        if len(self._merits) >= self.keep:
            self.to_beat = sorted(self._merits.values())[-self.keep]

    def could_win(self, rows: Ints, upper: Floats) -> Mask:
        """Which of these candidates, with scores of at most `upper`, might matter."""
        needed = self.to_beat / (1 - self.request.rtol) if self.to_beat > 0 else self.to_beat
        return self.request.per_cost(upper, rows) >= needed - _MARGIN * abs(needed)

    def finalists(self) -> Ints:
        """Those still alive, and those already scored that lead."""
        least = self.to_beat - _MARGIN * abs(self.to_beat)
        leaders = [row for row, merit in self._merits.items() if merit >= least]
        return np.union1d(self.alive, np.array(leaders, np.int64)) if leaders else self.alive
