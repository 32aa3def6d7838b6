"""Grids of equal-width bins over a feature matrix."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._data.features import feature_matrix, refuse_empty
from fastmocu._types import Floats, Ints

_EPS = float(np.finfo(np.float64).eps)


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
    rounding = min(4 * _EPS * max(abs(low), abs(high)), 1e-3 * half / size)
    return low + offsets + offsets - rounding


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
