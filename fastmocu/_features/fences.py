"""Values far from all the rest of their column, which would leave nothing of the others' spread.

A code for a missing value, such as -9999, is read as a gap (`GapCodes`). Any other far value is
drawn in to just outside the bulk of its column, and keeps its order (`Fences`).
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.sparse_rows import is_sparse
from fastmocu._sampling import evenly, sample_rows
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Ints, Mask

_FAR = 10  # times the bulk's range: the empty stretch that sets a value apart
_FEW_VALUES, _FEW_ROWS = 5, 0.1  # with more of both beyond it, the column just has two clusters
_FEW_LEVELS = 12  # among so few values, a common one is no outlier
_FEWEST_ENTRIES = 10  # of a sparse column, to show its bulk
_CODES = [10.0**digits - 1 for digits in range(3, 16)]  # 999, 9999 and so on, of either sign
_STEP = 0.1  # of the bulk's range: the distance beyond a fence at which drawing in begins
_COMMON = 0.02  # of the rows: a far value that so many share is a code, whatever its digits
_FEWEST_ROWS = 20  # of a pool, to show the range of its columns


class Fences(NamedTuple):
    """A value at the distance d beyond a fence moves to step * log(1 + log(1 + d / step))."""

    columns: Ints = np.empty(0, np.int64)
    low: Floats = np.empty(0)
    high: Floats = np.empty(0)
    step: Floats = np.empty(0)

    @classmethod
    def of(cls, features: Any, measures: Mask) -> "Fences":
        """Find the fences that the `measures` among these columns need."""
        found, sparse = [], is_sparse(features)
        suspects = _sparse_suspects(features) if sparse else _suspects(features, measures)
        for column, values, counts in suspects:
            first, last = _with_levels(values, counts, *_bulk(values, counts))
            first, last = _without_codes(values, first, last)
            if sparse:  # zeros must stay where they are
                zero = int(values.searchsorted(0))
                first, last = min(first, zero), max(last, zero)
            if last - first + 1 < len(values):
                step = (values[last] - values[first]) * max(_STEP, 1 / (last - first))
                found.append((column, values[first], values[last], step))
        return cls(*map(np.array, zip(*found, strict=True)))

    def apply(self, features: Any) -> Any:
        return self._moved(features, lambda d: np.log1p(np.log1p(np.minimum(d, 1e300))))

    def undo(self, features: Floats) -> Floats:
        """Return the features that `apply` was given, but for rounding."""
        return self._moved(features, lambda d: np.expm1(np.expm1(d)))

    def _moved(self, features: Any, function: Callable[[Floats], Floats]) -> Any:
        if not len(self.columns):
            return features
        moved = features.copy()
        where: Any
        if is_sparse(moved):
            entries = np.isin(moved.indices, self.columns, kind="sort")
            own = self.columns.searchsorted(moved.indices[entries])
            held, where = moved.data, entries
        else:
            held, where, own = moved, np.s_[:, self.columns], np.arange(len(self.columns))
        values, step = held[where], self.step[own]
        inside = np.clip(values, self.low[own], self.high[own])
        with np.errstate(over="ignore"):
            beyond = function(np.abs(values - inside) / step)
        held[where] = inside + np.sign(values - inside) * step * beyond
        return moved

    @classmethod
    def from_state(cls, saved: State | None, width: int) -> "Fences":
        if saved is None:
            return cls()
        columns: Any = _checks.positions(saved["columns"], "columns", width)
        return cls(columns, *(saved_array(saved, key, len(columns)) for key in cls._fields[1:]))


class GapCodes(NamedTuple):
    """A code is replaced by the middle of its column, as an empty cell is.

    Each code that the pool has also gets a feature that marks its rows. So nothing is lost if a
    gap says something about the label, or if the value was a real one.
    """

    columns: Ints  # [K]: where each of the pool's codes is
    numbers: Floats  # [K]: the codes themselves
    middle: Floats  # [D]
    low: Floats  # [D]: in later rows, nines below this are a code too
    high: Floats  # [D]: and nines above this

    @classmethod
    def of(cls, features: Floats, measures: Mask, fences: Fences) -> "GapCodes":
        """Find the codes among the values that lie beyond the `fences` of these features."""
        low, high = features.min(axis=0), features.max(axis=0)
        middle = np.quantile(features[evenly(len(features), 255)], 0.5, axis=0, method="lower")
        columns: list[int] = []
        codes: list[float] = []
        for column, least, most in zip(*fences[:3], strict=True):
            own = features[:, column]
            inside = (own >= least) & (own <= most)
            values, counts = np.unique(own[~inside], return_counts=True)
            repeated = (counts > 1) & ((counts >= _COMMON * len(own)) | (abs(values) > _CODES[-1]))
            found = values[repeated | np.isin(abs(values), _CODES)]
            columns += [column] * len(found)
            codes += found.tolist()
            rest = own[~np.isin(own, found)]
            low[column], high[column] = rest.min(), rest.max()
            middle[column] = np.quantile(rest, 0.5, method="lower")
        with np.errstate(over="ignore"):
            known = measures & (high > low) & (len(features) >= _FEWEST_ROWS)
            span = np.where(known, high - low, np.inf)
            ends = np.clip([low - span, high + _FAR * span], -1e300, 1e300)  # 999 may be a price
        return cls(np.array(columns, np.int64), np.array(codes, float), middle, *ends)

    def apply(self, features: Floats) -> Floats:
        """Return [n, D + K]: the features with their codes replaced, and then the marks."""
        size = max(features.max(initial=0), -features.min(initial=0))
        if not len(self.columns) and size < _CODES[0]:
            return features
        marks = features[:, self.columns] == self.numbers
        is_gap = (features < self.low) | (features > self.high)
        is_gap[is_gap] = np.isin(np.abs(features[is_gap]), _CODES)
        for column, marked in zip(self.columns, marks.T, strict=True):
            is_gap[:, column] |= marked
        return np.hstack([np.where(is_gap, self.middle, features), marks])

    def undo(self, features: Floats) -> Floats:
        """Return [n, D]: the features without the marks, and with the codes where those were."""
        plain, marks = np.split(features.copy(), [len(self.middle)], axis=1)
        for column, value, marked in zip(self.columns, self.numbers, marks.T, strict=True):
            plain[marked > 0.5, column] = value
        return plain

    @classmethod
    def from_state(cls, saved: State, width: int) -> "GapCodes":
        """`width` counts the marks too."""
        width -= len(saved["columns"])
        columns = _checks.positions(saved["columns"], "columns", width)
        by_column = (saved_array(saved, key, width) for key in cls._fields[2:])
        return cls(columns, saved_array(saved, "numbers", len(columns)), *by_column)


def _suspects(features: Floats, measures: Mask) -> Iterator[tuple[int, Floats, Ints]]:
    """Each column that has a wide empty stretch, with its distinct values and their counts."""
    ends = np.array([features.min(axis=0), features.max(axis=0)])
    ordered = np.r_[ends[:1], np.sort(sample_rows(features), axis=0), ends[1:]]
    gaps = np.diff(ordered / 2, axis=0)  # halved, so that none overflows
    wide = (gaps.max(axis=0) > 0.3 * gaps.sum(axis=0)) & (np.count_nonzero(gaps, axis=0) > 1)
    for column in np.flatnonzero(wide & measures).tolist():
        values, counts = np.unique(ordered[:, column], return_counts=True)
        counts[[0, -1]] -= 1  # the ends were added to the sample
        yield column, values, counts


def _sparse_suspects(matrix: Any) -> Iterator[tuple[int, Floats, Ints]]:
    """Like `_suspects`: the sparse columns with nines, or an entry many times their usual one."""
    columns, places, sizes = np.unique(matrix.indices, return_inverse=True, return_counts=True)
    logs = np.log(np.abs(matrix.data))
    usual = np.bincount(places, logs) / sizes
    odd = (logs - usual[places] > np.log(_FAR)) | np.isin(np.abs(matrix.data), _CODES)
    chosen = (np.bincount(places, odd) > 0) & (sizes >= _FEWEST_ENTRIES)
    entries = np.flatnonzero(chosen[places])
    grouped = matrix.data[entries[np.argsort(places[entries])]]
    parts = np.split(grouped, sizes[chosen].cumsum())[:-1]
    for column, part in zip(columns[chosen].tolist(), parts, strict=True):
        values, counts = np.unique(np.append(part, 0), return_counts=True)
        counts[values == 0] = matrix.shape[0] - len(part)
        if len(values) > 2:
            yield column, values, counts


def _with_levels(values: Floats, counts: Ints, first: int, last: int) -> tuple[int, int]:
    """Widen the bulk to take in common levels, if there are few, as in the doses 0, 1, 2, 50."""
    if len(values) > _FEW_LEVELS:
        return first, last
    is_code = np.isin(np.abs(values), _CODES) | (np.abs(values) > _CODES[-1])
    levels = np.flatnonzero((4 * counts >= np.median(counts)) & ~is_code)
    return int(levels.min(initial=first)), int(levels.max(initial=last))


def _without_codes(values: Floats, first: int, last: int) -> tuple[int, int]:
    """Narrow the bulk to leave out nines at its ends that lie well apart from the rest."""
    others = first + np.flatnonzero(~np.isin(np.abs(values[first : last + 1]), _CODES))
    if len(others) < 2:
        return first, last
    half = values[others[-1]] / 2 - values[others[0]] / 2
    while first < others[0] and values[first] < 0 and values[first + 1] - values[first] > half:
        first += 1
    # At the top it takes more, as 999 may be a price.
    while last > others[-1] and (values[last] - values[last - 1]) / 4 > half:
        last -= 1
    return first, last


def _bulk(values: Floats, counts: Ints) -> tuple[int, int]:
    """Return the places of the lowest and the highest of the `values` that are not far out.

    That bulk starts as the half of them that lie closest together, and grows until it meets a gap.
    """
    halved, span, end = values / 2, len(values) // 2, len(values) - 1
    first = int((halved[span:] - halved[:-span]).argmin())
    last, gaps = first + span, np.diff(halved)
    while True:
        far = np.flatnonzero(gaps / _FAR > halved[last] - halved[first])
        below, above = far[far < first].max(initial=-1) + 1, far[far >= last].min(initial=end)
        if below > _FEW_VALUES and counts[:below].sum() > _FEW_ROWS * counts.sum():
            below = 0
        if end - above > _FEW_VALUES and counts[above + 1 :].sum() > _FEW_ROWS * counts.sum():
            above = end
        if (below, above) == (first, last):
            return first, last
        first, last = int(below), int(above)
