"""Whether new rows are like a pool's.

A sample of the pool is split at random. One half is the reference, by which every row gets some
measures, such as its distance from the nearest. The other half shows what those are for rows that
do come from the pool. Nothing that was fitted has seen that half or the new rows, so if both are
drawn alike their ranks are too, and the tests hold for any number of rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmocu._features.sparse_rows import row_sums
from fastmocu._sampling import GOLDEN
from fastmocu._types import Floats, Ints, Mask

_SAMPLE = 4000  # of the pool's rows
UNFAMILIAR = 0.01  # the share of the pool's own rows that are marked
FEWEST = 20  # rows of the pool
_NEIGHBOURS = 3
_DIRECTIONS = 24  # random ones, along which texts and pictures are compared
_TAILS = np.array([0.002, 0.01, 0.04, 0.12, 0.3, 0.5, 0.7, 0.9])  # shares whose ends are cuts
_WILD = 4.0  # deviations, within which no value is wild
_CHUNK = 1024
_ROUNDING = 1e-6


class Drift(NamedTuple):
    """What `Learner.drift` returns.

    Attributes
    ----------
    p_value : float
        If the rows come from the pool's distribution, it is at most p with a chance of at most p.
    unfamiliar : ndarray of int
        The positions of the rows that lie further from the pool than 99 in 100 of its own do.
    """

    p_value: float
    unfamiliar: Ints


class Sketch(NamedTuple):
    """Rows, without any feature that was fitted to the pool's own texts."""

    plain: Floats  # [n, P]: the features that are compared one by one
    embedded: Floats  # [n, E]
    terms: Any = None  # sparse [n, T], if there are any

    def take(self, rows: slice) -> "Sketch":
        return Sketch._make(None if part is None else part[rows] for part in self)


class DriftTest:
    """It takes new rows a part at a time, and keeps only counts of them."""

    def __init__(self, sample: Sketch, names: Sequence[str], weights: Floats) -> None:
        """`sample` is in random order. Plain features have `names`, and `weights` in distances."""
        if (n := len(sample.plain)) < FEWEST:
            raise ValueError(f"drift needs a pool of at least {FEWEST} rows to compare with")
        reference, held = sample.take(slice(n // 2)), sample.take(slice(n // 2, None))
        self._weights, rng = weights, np.random.default_rng(0)
        self._points = self._dense(reference)
        spacing = self._nearest(self._points, 1)[1]
        self._spacing = spacing + 0.1 * spacing.mean() + _ROUNDING  # copies have none
        self._middle = np.median(reference.plain, axis=0)
        self._reach = 1.5 * np.maximum(np.abs(reference.plain - self._middle).max(axis=0), _WILD)
        self._terms: Any = None
        width = reference.embedded.shape[1]
        if reference.terms is not None:
            # These recur in the reference, so the pool's vocabulary has them whatever the rest is.
            used, times = np.unique(reference.terms.indices, return_counts=True)
            self._kept, self._rarity = used[times > 1], np.log(n / times[times > 1])
            self._terms = self._sparse(reference, 1).T.tocsr()
            width += len(self._kept)
            self._words, self._in_pool = np.unique(sample.terms.indices, return_counts=True)
            self._in_new, self._n_pool = np.zeros(len(self._words), np.int64), n
        self._directions = rng.standard_normal((width, _DIRECTIONS * bool(width)), np.float32)
        usual, far = np.quantile(self._distances(reference, 1), [0.5, 0.95], axis=0)
        self._usual, self._spread = usual, np.maximum(far - usual, 0.02 * abs(far) + _ROUNDING)
        self._names = ["", *names, *[""] * self._directions.shape[1]]

        measures = self._measures(held)
        farthest = np.sort(measures[:, 0])[::-1]
        self._limit = farthest[max(int(UNFAMILIAR * (len(farthest) + 1)), 1) - 1] + _ROUNDING
        self._n_held, self._ranks = len(measures), np.unique(np.ceil(_TAILS * len(measures)))
        self._cuts = -np.sort(-_both_ways(measures, 0), axis=0)[self._ranks.astype(np.int64) - 1]
        self.n_rows, self._beyond = 0, np.zeros(self._cuts.shape, np.int64)

    def add(self, rows: Sketch) -> Mask:
        """Count these rows in, and mark the unfamiliar ones."""
        marks = [np.zeros(0, bool)]
        if self._terms is not None:
            self._in_new += np.bincount(rows.terms[:, self._words].indices, None, len(self._words))
        for start in range(0, len(rows.plain), _CHUNK):
            measures = self._measures(rows.take(slice(start, start + _CHUNK)))
            self._beyond += (_both_ways(measures, self.n_rows) > self._cuts[:, None]).sum(axis=1)
            self.n_rows += len(measures)
            marks.append(measures[:, 0] > self._limit)
        return np.concatenate(marks)

    @property
    def p_value(self) -> float:
        if self._terms is None:
            return float(self._p_values().min())
        return min(2 * float(min(self._p_values().min(), self._p_value_of_words())), 1.0)

    def _p_value_of_words(self) -> float:
        """Test whether any word has become more common, as those of a new subject do."""
        from scipy.stats import hypergeom

        new, total = self._in_new, self._in_new + self._in_pool
        risen = new * self._n_pool > self.n_rows * self._in_pool
        chances = hypergeom.sf(
            new[risen] - 1, self.n_rows + self._n_pool, total[risen], self.n_rows
        )
        return float(chances.min(initial=1) * max(len(new), 1))

    def shifted(self, level: float) -> list[str]:
        """Name the plain features that differ at this level, the clearest first."""
        p = self._p_values()
        names = (self._names[i] for i in np.argsort(p, kind="stable") if p[i] < level)
        return list(dict.fromkeys(filter(None, names)))

    def _p_values(self) -> Floats:
        """Test each measure by the new rows that lie beyond a cut, allowing for all the tests."""
        from scipy.stats import hypergeom

        n, beyond, width = self.n_rows, self._beyond, len(self._names)
        if not n:
            return np.ones(width)
        first = beyond + self._ranks[:, None] - 1  # the rows of both kinds that lead the ranking
        chances = np.where(beyond, hypergeom.sf(beyond - 1, n + self._n_held, n, first), 1)
        above, below = np.split(len(self._ranks) * chances.min(axis=0), 2)
        # The distance from the pool gets half of the risk, and cannot be too small.
        others = 4 * (width - 1) * np.minimum(above, below)[1:]
        return np.minimum(np.r_[2 * above[0], others], 1)

    def _measures(self, rows: Sketch) -> Floats:
        """[n, 1 + P + directions]: how far each row is from the reference, and where it lies."""
        far = ((self._distances(rows, 0) - self._usual) / self._spread).max(axis=1)
        width = rows.embedded.shape[1]
        along = rows.embedded @ self._directions[:width]
        if self._terms is not None:
            along += self._sparse(rows, 1) @ self._directions[width:]
        return np.c_[far, rows.plain, along]

    def _distances(self, rows: Sketch, own: int) -> Floats:
        """Measure rows against the reference in each way. They pass over their `own` nearest."""
        found = []
        if (points := self._dense(rows)).shape[1]:
            # A distance means more where the reference's own rows lie close together.
            nearest, distances = self._nearest(points, own)
            found.append(distances / np.sqrt(self._spacing[nearest].mean(axis=1)))
        if rows.plain.shape[1]:  # one wild feature hardly shows in a distance over many
            wild = np.abs(rows.plain - self._middle) / self._reach * np.minimum(self._weights, 1)
            found.append(np.maximum(wild.max(axis=1), 1))
        if self._terms is not None:  # a text with few known words is to count as less alike
            found.append(
                _least(-(self._sparse(rows, 0.5) @ self._terms).toarray(), own)[1].mean(axis=1)
            )
        return np.column_stack(found)

    def _nearest(self, points: Floats, own: int) -> tuple[Ints, Floats]:
        """Find each point's nearest in the reference, and its mean distance from them."""
        nearest, squares = _least(
            np.square(self._points).sum(axis=1) - 2 * points @ self._points.T, own
        )
        squares += np.square(points).sum(axis=1, keepdims=True)
        return nearest, np.sqrt(np.maximum(squares, 0)).mean(axis=1)

    def _dense(self, rows: Sketch) -> Floats:
        return np.c_[rows.plain * self._weights, rows.embedded]

    def _sparse(self, rows: Sketch, power: float) -> Any:
        """Weigh the rows' known terms, and divide each row by this power of its length."""
        matrix = rows.terms[:, self._kept]
        matrix.data *= self._rarity[matrix.indices]
        matrix.data /= (row_sums(matrix, matrix.data**2) ** (power / 2)).repeat(
            np.diff(matrix.indptr)
        )
        return matrix


def _both_ways(measures: Floats, first: int) -> Floats:
    """Break ties by each row's number, counted from `first`, and add the measures' negatives.

    The nudges are spread evenly. Random ones from one fixed seed could be unlucky for every user.
    """
    nudges = (first + np.arange(len(measures))) * GOLDEN % 1
    untied = measures + _ROUNDING * nudges[:, None]
    return np.c_[untied, -untied]


def _least(values: Floats, skipped: int) -> tuple[Ints, Floats]:
    """Return the places of each row's least values after so many, and those values."""
    places = np.argpartition(values, range(_NEIGHBOURS + skipped))[
        :, skipped : _NEIGHBOURS + skipped
    ]
    return places, np.take_along_axis(values, places, 1)


def random_rows(n: int) -> Ints:
    """Draw the positions of the pool's sample."""
    return np.random.default_rng(0).choice(n, min(n, _SAMPLE), replace=False)


def plain_test(pool: Floats, names: Sequence[str]) -> DriftTest:
    """Make the test for a pool whose features are all plain, and of about one scale."""
    return DriftTest(plain_sketch(pool[random_rows(len(pool))]), names, np.ones(pool.shape[1]))


def plain_sketch(rows: Floats) -> Sketch:
    return Sketch(rows, rows[:, :0])
