"""Prepared rows: everything that the covariance reads about them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmocu._features.sparse_rows import SparseRows, stacked
from fastmocu._gaussian.hints import Hints
from fastmocu._types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Features:
    main: Any  # [n, D]: an array, or `SparseRows`
    words: tuple[SparseRows, ...]  # blocks of the words of a table's texts
    graph: Floats  # [n, G]: coordinates on the graph of the pool
    isolation: Floats  # [n]: the logarithm of the distance within which a row has its neighbours
    hints: Hints | None = None  # if the model has machines' guesses

    def __len__(self) -> int:
        return len(self.main)

    def __getitem__(self, rows: slice | Ints) -> "Features":
        words = tuple(block[rows] for block in self.words)
        return Features(
            self.main[rows],
            words,
            self.graph[rows],
            self.isolation[rows],
            self.hints and self.hints[rows],
        )

    def followed_by(self, other: "Features") -> "Features":
        words = tuple(map(stacked, self.words, other.words))
        graph, isolation = stacked(self.graph, other.graph), np.r_[self.isolation, other.isolation]
        hints = self.hints and other.hints and self.hints.followed_by(other.hints)
        return Features(stacked(self.main, other.main), words, graph, isolation, hints)

    def word_dots(self, block: int) -> Floats:
        """Return the rows' products with one another [n, n], in one block of words."""
        if block not in self._word_dots:
            self._word_dots[block] = self.words[block].dots(self.words[block])
        return self._word_dots[block]

    @cached_property
    def _word_dots(self) -> dict[int, Floats]:
        return {}
