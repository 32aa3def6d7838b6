"""Feature matrices: checking, standardising and binning."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._types import Floats, Ints

_EPS = float(np.finfo(np.float64).eps)


def feature_matrix(X: Any) -> Floats:
    """A finite float64 copy of a user's `X` [N, D]."""
    if hasattr(X, "toarray"):
        raise TypeError("X is sparse, and a dense matrix is needed: pass X.toarray()")
    features = _checks.real_array(X, "X")
    if features.ndim != 2:
        raise ValueError(
            f"X must have shape [rows, features], but has shape {features.shape}. "
            "Use X[:, None] for a single feature, or X[None] for a single row"
        )
    return _checks.finite(features, "X", features.shape, "[rows, features]")


def column_names(X: Any) -> list[str]:
    """A DataFrame's column names as text; none for an array."""
    return [str(name) for name in getattr(X, "columns", ())]


def refuse_moved_columns(X: Any, expected: list[str]) -> None:
    """Features go by position, so a name that the pool had must be where it was."""
    known = set(expected)
    for i, (name, own) in enumerate(zip(column_names(X), expected, strict=False)):
        if name != own and name in known:
            raise ValueError(
                f"column {i} of X is {name!r}, but that of the pool is {own!r}. Put the columns "
                "in the pool's order"
            )


def refuse_empty(features: Floats) -> None:
    if not features.size:
        raise ValueError(f"X is empty (shape {features.shape}): it needs a row and a feature")


class Scaling(NamedTuple):
    """Features become (x - shift) / scale."""

    shift: Floats  # [D]
    scale: Floats  # [D]

    @classmethod
    def standard(cls, features: Floats) -> "Scaling":
        """To mean 0 and variance 1. A constant column is only centred."""
        size = np.maximum(np.abs(features).max(axis=0), np.finfo(np.float64).tiny)
        unit = features / size  # so that squares neither overflow nor vanish
        spread = unit.std(axis=0)
        # Dividing by a spread that is only rounding would turn that rounding into a feature.
        varies = np.ptp(unit, axis=0) > 4 * _EPS
        shift = np.where(varies, size * unit.mean(axis=0), features[0])
        return cls(shift, np.where(varies, size * spread, 1.0))

    def design(self, features: Floats) -> Floats:
        """[N, D + 1]: the scaled features, then a column of ones."""
        design = np.ones((len(features), features.shape[1] + 1))
        np.subtract(features, self.shift, out=design[:, :-1])
        design[:, :-1] /= self.scale
        return design


def bin_features(X: ArrayLike, n_bins: ArrayLike, *, ranges: ArrayLike | None = None) -> Ints:
    """Each row's cell in a grid of equal-width bins, for `DirichletBins`.

    Parameters
    ----------
    X : array_like, [N, D]
    n_bins : int or sequence of int
        Bins per feature, the same for all or one number each.
    ranges : array_like, [2] or [D, 2], optional
        The grid's (low, high), for all features or for each. The default is each column's own
        range, so give `ranges` whenever two matrices must be binned alike.

    Returns
    -------
    ndarray of int, [N]
        Cells are numbered from 0 with the last feature changing fastest. A value on an edge goes to
        the upper bin, and one outside the range to the nearest.

    Examples
    --------
    >>> import fastmocu as fm
    >>> fm.models.bin_features([[0.1, 0.2], [0.1, 0.9], [0.5, 1.0]], 2, ranges=(0, 1))
    array([0, 1, 3])
    """
    features = feature_matrix(X)
    refuse_empty(features)
    width = features.shape[1]
    given = _checks.array(n_bins, "n_bins")
    if given.shape not in ((), (width,)):
        raise ValueError(
            f"n_bins must be one number or {width}, one per feature, but has shape {given.shape}"
        )
    sizes = [_checks.count(size, "n_bins") for size in np.broadcast_to(given, width).tolist()]
    if math.prod(sizes) > 2**31:
        raise ValueError(
            f"n_bins over {width} features makes more than 2**31 cells; use fewer of either"
        )
    cells = np.zeros(len(features), np.int64)
    for column, size, (low, high) in zip(features.T, sizes, _ranges(ranges, features), strict=True):
        cells = cells * size + np.searchsorted(_edges(low, high, size), column, side="right")
    return cells


def _edges(low: float, high: float, size: int) -> Floats:
    """The inner edges, lowered by their rounding: 0.2 is on an edge of [0.1, 0.4] cut in three."""
    half = high / 2 - low / 2  # the whole width can overflow
    offsets = half * (np.arange(1, size if low < high else 1) / size)
    slack = min(4 * _EPS * max(abs(low), abs(high)), 1e-3 * half / size)
    return low + offsets + offsets - slack


def _ranges(ranges: Any, features: Floats) -> Floats:
    if ranges is None:
        return np.column_stack([features.min(axis=0), features.max(axis=0)])
    given = _checks.real_array(ranges, "ranges")
    every = (features.shape[1], 2)
    given = _checks.finite(given, "ranges", (2,) if given.ndim == 1 else every, "(low, high) pairs")
    empty = np.zeros(given.shape, bool)
    empty[..., 1] = given[..., 1] <= given[..., 0]
    _checks.refuse(empty, given, "ranges", "each high must be above its low")
    return np.broadcast_to(given, every)
