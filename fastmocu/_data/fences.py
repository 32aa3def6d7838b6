"""Values far from all the rest of their column, such as -9999 for a gap.

They would set the column's scale, and leave nothing of the other rows' differences. So the bulk of
such a column gets a fence, and what lies beyond is drawn in to just outside it, in the same order.
"""

import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._data.sampling import sample_rows
from fastmocu._storage import State
from fastmocu._types import Floats, Ints, Mask

_FAR = 10  # times the bulk's range: the empty stretch that sets a value apart
_FEW_VALUES, _FEW_ROWS = 5, 0.1  # with more of both beyond it, the column just has two clusters
_STEP = 0.1  # of the bulk's range: the distance beyond a fence at which drawing in begins


class Fences(NamedTuple):
    """A value at the distance d beyond a fence moves to step * log(1 + log(1 + d / step))."""

    columns: Ints = np.empty(0, np.int64)
    low: Floats = np.empty(0)
    high: Floats = np.empty(0)
    step: Floats = np.empty(0)

    @classmethod
    def of(cls, features: Floats, measures: Mask, name_of: Callable[[int], str]) -> "Fences":
        """The fences that the `measures` among these columns need. It warns of codes for gaps."""
        ends = np.array([features.min(axis=0), features.max(axis=0)])
        ordered = np.r_[ends[:1], np.sort(sample_rows(features), axis=0), ends[1:]]
        gaps = np.diff(ordered / 2, axis=0)  # halved, so that none overflows
        wide = (gaps.max(axis=0) > 0.3 * gaps.sum(axis=0)) & (np.count_nonzero(gaps, axis=0) > 1)
        found = []
        for column in np.flatnonzero(wide & measures).tolist():
            values, counts = np.unique(ordered[:, column], return_counts=True)
            counts[[0, -1]] -= 1  # the ends were added to the sample
            first, last = _bulk(values, counts)
            if last - first + 1 < len(values):
                _warn_of_codes(values, counts, first, last, name_of(column))
                step = (values[last] - values[first]) * max(_STEP, 1 / (last - first))
                found.append((column, values[first], values[last], step))
        return cls(*map(np.array, zip(*found, strict=True)))

    def apply(self, features: Floats) -> Floats:
        return self._moved(features, lambda d: np.log1p(np.log1p(np.minimum(d, 1e300))))

    def undo(self, features: Floats) -> Floats:
        """The features that `apply` was given, but for rounding."""
        return self._moved(features, lambda d: np.expm1(np.expm1(d)))

    def _moved(self, features: Floats, function: Callable[[Floats], Floats]) -> Floats:
        if not len(self.columns):
            return features
        moved, values = features.copy(), features[:, self.columns]
        inside = np.clip(values, self.low, self.high)
        with np.errstate(over="ignore"):
            beyond = function(np.abs(values - inside) / self.step)
        moved[:, self.columns] = inside + np.sign(values - inside) * self.step * beyond
        return moved

    @classmethod
    def from_state(cls, saved: State | None, width: int) -> "Fences":
        if saved is None:
            return cls()
        columns: Any = _checks.positions(saved["columns"], "columns", width)
        parts = (
            _checks.finite(saved[k], k, columns.shape, "one per fence") for k in cls._fields[1:]
        )
        return cls(columns, *parts)


def _bulk(values: Floats, counts: Ints) -> tuple[int, int]:
    """The first and the last of the bulk, grown from the closest half of the distinct values."""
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


def _warn_of_codes(values: Floats, counts: Ints, first: int, last: int, name: str) -> None:
    for place in [*range(first), *range(last + 1, len(values))]:
        value = f"{values[place]:.15g}"
        # Among a few levels, a repeated value is no surprise.
        if (counts[place] > 1 and last - first >= _FEW_VALUES) or re.fullmatch(r"-?9{3,}", value):
            warnings.warn(
                f"{name} has the value {value}, far from the others ({values[first]:.4g} to "
                f"{values[last]:.4g}), so it may be a code for a gap. It is taken as just beyond "
                "them. If it is a gap, pass a data frame with that cell empty",
                stacklevel=5,
            )
            return
