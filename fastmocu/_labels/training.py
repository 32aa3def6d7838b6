"""The part of the record that a model is given: the labels outside the audit, and the skips."""

from array import array
from collections import Counter
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._types import Floats, Ints, Mask

_WIDTH = 3  # numbers per label: its row, its outcome and its batch
_NONE = np.empty(0, np.int64)


class Training:
    """Labels in the order told. An outcome is the number of a class, or a measurement.

    It is never changed: adding or removing labels gives a new one. A longer one shares the storage
    of the one that it came from, so that a label costs the same however many came before it.
    """

    def __init__(self, entries: "array[float] | None" = None, skipped: Ints = _NONE) -> None:
        self.skipped = skipped  # increasing rows, not to be written to
        self._entries = array("d") if entries is None else entries
        self._end = len(self._entries)
        self._unlabelled: Mask | None = None  # made on first use, and passed on to longer ones

    @classmethod
    def of(
        cls, rows: Ints, outcomes: Ints | Floats, batches: Ints, skipped: Ints = _NONE
    ) -> "Training":
        table = np.column_stack([rows, outcomes, batches]).astype(float)
        return cls(array("d", table.tobytes()), skipped)

    def __len__(self) -> int:
        return self._end // _WIDTH

    @property
    def rows(self) -> Ints:
        return self._column(0).astype(np.int64)

    @property
    def outcomes(self) -> Ints:
        return self._column(1).astype(np.int64)

    @property
    def values(self) -> Floats:
        """The outcomes, where they are measurements."""
        return self._column(1)

    @property
    def batches(self) -> Ints:
        """A rising number, which the labels that were given to the model at once share."""
        return self._column(2).astype(np.int64)

    def _column(self, column: int) -> Floats:
        return np.array(self._entries[column : self._end : _WIDTH])

    def extended(self, rows: Ints, outcomes: Ints | Floats) -> "Training":
        """With these labels too, which end their rows' skips."""
        entries = self._entries
        if len(entries) > self._end:  # another has grown from this one
            entries = entries[: self._end]
        pairs = zip(rows.tolist(), outcomes.tolist(), strict=True)
        batch = entries[-1] + 1 if entries else 0
        entries.fromlist([number for pair in pairs for number in (*pair, batch)])
        longer = Training(entries, np.setdiff1d(self.skipped, rows) if len(self.skipped) else _NONE)
        if self._unlabelled is not None:
            longer._unlabelled = self._unlabelled.copy()
            longer._unlabelled[rows] = False
        return longer

    def last(self, count: int) -> list[float]:
        """Return the outcomes of the latest `count` labels."""
        return self._entries[self._end - _WIDTH * count + 1 : self._end : _WIDTH].tolist()

    def shuffled_within_tells(self) -> Ints:
        """The labels' places in order of time. Those told at once, perhaps sorted, are mixed."""
        return np.lexsort((np.random.default_rng(0).random(len(self)), self.batches))

    def where(self, kept: Mask) -> "Training":
        return Training.of(self.rows[kept], self.values[kept], self.batches[kept], self.skipped)

    def with_skipped(self, skipped: Ints) -> "Training":
        return Training(self._entries[: self._end], skipped)

    def renumbered(self, numbers: Ints) -> "Training":
        """With outcome y as numbers[y]."""
        return Training.of(self.rows, numbers[self.outcomes], self.batches, self.skipped)

    def unlabelled(self, n_candidates: int) -> Mask:
        """[N], not to be written to."""
        if self._unlabelled is None or len(self._unlabelled) != n_candidates:
            mask = np.ones(n_candidates, bool)
            mask[self.rows] = False
            self._unlabelled = mask
        return self._unlabelled

    def counts(self) -> "Counts":
        return Counter(zip(self.rows.tolist(), self.outcomes.tolist(), strict=True))

    def completed_by(self, counts: "Counts") -> "Training":
        """A saved history, preceded by the labels that only the saved model has.

        In format version 1 a learner on a used model could save its own labels alone.
        """
        if stray := self.counts() - counts:
            row, outcome = next(iter(stray))
            raise ValueError(f"the history has label {outcome} of row {row}, but the model has not")
        rows, outcomes, times = count_table(counts - self.counts()).T
        return Training.of(
            np.r_[rows.repeat(times), self.rows],
            np.r_[outcomes.repeat(times), self.outcomes],
            np.r_[np.zeros(times.sum(), np.int64), self.batches + 1],
            self.skipped,
        )


Counts = Counter[tuple[int, int]]  # how often each (row, outcome) was told


def count_table(counts: Counts) -> Ints:
    """[n, 3]: row, outcome and count, in an order that does not depend on the telling."""
    entries = sorted((*pair, times) for pair, times in counts.items() if times)
    return np.array(entries, np.int64).reshape(-1, 3)


def checked_counts(table: Any, n_candidates: int, n_outcomes: int) -> Counts:
    """The inverse of `count_table`, for a table from a file."""
    rows, outcomes, times = table.T
    rows = _checks.positions(rows, "indices", n_candidates)
    outcomes = _checks.positions(outcomes, "labels", n_outcomes)
    times = _checks.positions(times, "counts", 1 << 31)
    pairs = zip(rows.tolist(), outcomes.tolist(), strict=True)
    return Counter(dict(zip(pairs, times.tolist(), strict=True)))
