"""The rows that a round works on: the whole pool, or a weighted sample of a large one.

The sample is renewed at each full fit. Fresh rows join it, and it is thinned again in favour of the
rows that are in doubt. Its weights keep every mean over the pool unbiased.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._features.copies import row_keys
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.preparation import Preparation
from fastmocu._gaussian.stored import StoredRows
from fastmocu._sampling import evenly, thin, with_new_share
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Ints

_RUN = 128  # rows that are drawn together from a pool on disk, where each read costs a whole chunk


@dataclass(frozen=True, eq=False)
class WorkingSet:
    stored: StoredRows
    weights: Floats | None  # [N]: the rows' weights as targets, or None if they are equal
    rows: Ints  # distinct positions
    stands_for: Floats  # how many rows of the pool each of them does
    features: Features
    drawn: int  # rows that have been drawn so far, kept or not

    @classmethod
    def of(
        cls, preparation: Preparation, stored: StoredRows, weights: Floats | None, size: int
    ) -> "WorkingSet":
        n = len(stored)
        if n <= size or weights is None:
            rows = evenly(n, size)
            chances = np.full(len(rows), len(rows) / n)
        else:
            rows, chances = thin(weights + 1 / n, size, np.random.default_rng(0))
        return cls(stored, weights, rows, 1 / chances, preparation.take(stored, rows), len(rows))

    @property
    def is_whole(self) -> bool:
        """Whether it is all the rows, in their order."""
        return len(self.rows) == len(self.stored) == self.drawn

    @cached_property
    def share(self) -> Floats:
        share = self.stands_for * (1 if self.weights is None else self.weights[self.rows])
        return share / share.sum()

    @cached_property
    def keys(self) -> NDArray[np.uint64]:
        """A number for each row that its copies share."""
        return row_keys(self.features.main)

    def places_of(self, rows: Ints) -> Ints:
        """Where these rows of the pool are in the set, or -1."""
        if self.is_whole:
            return rows
        order = self.rows.argsort()
        places = order[np.minimum(self.rows.searchsorted(rows, sorter=order), len(order) - 1)]
        return np.where(self.rows[places] == rows, places, -1)

    def features_of(self, preparation: Preparation, rows: Ints) -> Features:
        places = self.places_of(rows)
        if (places >= 0).all():
            return self.features[places]
        return preparation.take(self.stored, rows)

    def with_rows(self, preparation: Preparation, new: StoredRows, size: int) -> "WorkingSet":
        """The set with rows that join the pool at its end, each with the mean weight."""
        n, part, weights = len(self.stored), self.of(preparation, new, None, size), self.weights
        if weights is not None:
            weights = with_new_share(weights, len(new))
        features = self.features.followed_by(part.features)
        if self.is_whole and part.is_whole and self.stored.array is None:
            guesses = None if features.hints is None else features.hints.guesses
            stored = StoredRows(None, features.main, features.words, guesses)
        else:
            stored = self.stored.followed_by(new)
        rows, stands_for = np.r_[self.rows, n + part.rows], np.r_[self.stands_for, part.stands_for]
        return WorkingSet(stored, weights, rows, stands_for, features, self.drawn + part.drawn)

    def with_fresh_rows(self, preparation: Preparation, count: int) -> "WorkingSet":
        """Merge in a new random sample of about `count` rows. Each weighs by its rows drawn."""
        n, rng = len(self.stored), np.random.default_rng(self.drawn)
        if self.weights is None:
            run = min(_RUN, count) if self.stored.is_outside else 1
            draws = (rng.integers(n, size=(count // run, 1)) + np.arange(run)).ravel() % n
            each = np.full(len(draws), float(n))
        else:
            chances = (self.weights + 1 / n) / (self.weights.sum() + 1)
            draws = rng.choice(n, count, p=chances)
            each = 1 / chances[draws]
        rows = np.r_[self.rows, np.setdiff1d(draws, self.rows)]
        features = self.features.followed_by(preparation.take(self.stored, rows[len(self.rows) :]))
        grown = replace(self, rows=rows, features=features, drawn=self.drawn + len(draws))
        stands_for = np.bincount(grown.places_of(draws), each, len(rows)).astype(np.float64)
        stands_for[: len(self.rows)] += self.drawn * self.stands_for
        return replace(grown, stands_for=stands_for / grown.drawn)

    def thinned(self, doubt: Floats, groups: Ints, size: int) -> tuple["WorkingSet", Ints]:
        """Keep `size` rows, favouring those in doubt and spread over `groups`. Return which too."""
        # The last term keeps rows that stand only for themselves, as those just added do.
        mass = self.share + self.stands_for / len(self.stored) + 2 / len(self.rows)
        mass *= doubt + doubt.mean() / 4 + 1e-100
        kept, chances = thin(mass, size, np.random.default_rng(self.drawn), groups)
        stands_for, features = self.stands_for[kept] / chances, self.features[kept]
        return replace(self, rows=self.rows[kept], stands_for=stands_for, features=features), kept

    def state(self) -> State:
        sample = {"rows": self.rows, "stands_for": self.stands_for, "drawn": self.drawn}
        return {
            **self.stored.state(),
            "weights": self.weights,
            "sample": None if self.is_whole else sample,
        }

    @classmethod
    def from_state(
        cls, state: State, preparation: Preparation, stored: StoredRows, size: int
    ) -> "WorkingSet":
        weights = None if state["weights"] is None else saved_array(state, "weights", len(stored))
        if (sample := state["sample"]) is None:
            return cls.of(preparation, stored, weights, size)
        rows = _checks.positions(sample["rows"], "rows", len(stored))
        stands_for, drawn = (
            saved_array(sample, "stands_for", len(rows)),
            _checks.count(sample["drawn"], "drawn"),
        )
        return cls(stored, weights, rows, stands_for, preparation.take(stored, rows), drawn)
