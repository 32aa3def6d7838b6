"""The scorer of the "random" criterion, which is the same for every model."""

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select.scorer import Scorer
from fastmocu._types import Floats, Ints


class RandomScorer(Scorer):
    def __init__(self, rng: np.random.Generator, n_candidates: int) -> None:
        self._rng, self._n = rng, n_candidates

    @property
    def n_candidates(self) -> int:
        return self._n

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        scores = self._rng.random(self._n)  # for all, so that a draw ignores who is excluded
        return scores if rows is None else scores[rows]
