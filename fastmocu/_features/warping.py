"""Features brought to a form in which distances mean something, whatever their units and tails."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.matrices import Scaling
from fastmocu._features.sparse_rows import SparseRows, row_sums
from fastmocu._sampling import sample_rows
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Ints, Mask

_EPS = float(np.finfo(np.float64).eps)
_CHUNK = 1 << 15  # numbers, which stay in the cache through all the steps

_KURTOSIS = 4.0  # a normal column has 3; tails heavier than this are drawn in
_WIDTHS = (4, 2, 1, 0.5, 0.25, 0.125)  # in deviations: the ever narrower range that stays linear
_STRAIGHT = 1e3  # a width that only wild values exceed
_FLATTENED = 1e100  # a scale that leaves nothing of a column
_RANGE = 6  # deviations between the outer quantiles of a normal column
_ALIKE_COLUMNS = 32  # so many columns of like spread are taken to share a unit, as pixels do


class Warp(NamedTuple):
    """Features become (asinh((x - centre) / width) - shift) / scale, column by column.

    A width of 0 leaves out the asinh.
    """

    centre: Floats
    width: Floats
    shift: Floats
    scale: Floats

    def apply(self, features: Floats) -> Floats:
        out, step = np.empty(features.shape), max(1, _CHUNK // features.shape[1])
        bent = self.width > 0
        bends, width = True if bent.all() else bent, np.where(bent, self.width, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(features), step):
                part = out[start : start + step]
                np.subtract(features[start : start + step], self.centre, out=part)
                if bent.any():
                    part /= width
                    if np.isinf(part).any():
                        np.clip(part, -1e300, 1e300, out=part, where=bends)
                    np.arcsinh(part, out=part, where=bends)
                part -= self.shift
                part /= self.scale
        return out

    def undo(self, rows: Floats) -> Floats:
        """The features that `apply` was given, but for rounding."""
        straight, bent = rows * self.scale + self.shift, self.width > 0
        return self.centre + np.where(bent, self.width * np.sinh(straight * bent), straight)

    @classmethod
    def centring(cls, features: Floats) -> "Warp":
        """A warp that only centres the columns, and keeps their units."""
        zeros = np.zeros(features.shape[1])
        return cls(_middle(sample_rows(features)), zeros, zeros, zeros + 1)

    def over(self, lengths: Floats) -> "Warp":
        """The warp in units of one length, or of one for every column."""
        return self._replace(scale=self.scale * lengths)

    def within(self, features: Floats, measures: Mask) -> "Warp":
        """Extend this warp of features[:, measures] to all features. Others are only centred."""
        zeros = np.zeros(len(measures))
        whole = Warp(features.mean(axis=0), zeros.copy(), zeros.copy(), zeros + 1)
        for field, part in zip(whole, self, strict=True):
            field[measures] = part
        return whole

    @property
    def flattened(self) -> Mask:
        """The features that were constant, and of which nothing is left."""
        return self.scale == _FLATTENED

    @classmethod
    def standard(cls, features: Floats) -> "Warp":
        """A warp to mean 0 and variance 1, and nothing more."""
        shift, scale = Scaling.standard(features)
        return cls(shift, np.zeros_like(shift), np.zeros_like(shift), scale)

    @classmethod
    def robust(cls, features: Floats) -> "Warp":
        """Like `standard`, but heavy tails are drawn in, and rare values are not blown up."""
        low, high = features.min(axis=0), features.max(axis=0)
        sample = np.asfortranarray(sample_rows(features))  # all its statistics are by column
        size = np.maximum(np.maximum(-low, high), np.finfo(np.float64).tiny)
        # Dividing by a range that is only rounding would turn that rounding into a feature.
        varies = high / size - low / size > 4 * _EPS
        centre = _middle(sample)
        unit = sample / size - centre / size  # so that squares neither overflow nor vanish
        deviation = _deviation(unit, np.where(varies, high / size - low / size, 1))
        unit /= deviation

        width, heavy = np.full(len(size), _STRAIGHT), np.flatnonzero(varies)
        for narrower in _WIDTHS:
            heavy = heavy[_kurtosis(np.arcsinh(unit[:, heavy] / width[heavy])) > _KURTOSIS]
            width[heavy] = narrower
        unit = np.arcsinh(unit / width)
        ends = np.arcsinh((np.array([low, high]) / size - centre / size) / deviation / width)
        inner = _range_within(unit, 0.001)
        scale = np.maximum(unit.std(axis=0), np.where(inner > 0, inner, ends[1] - ends[0]) / _RANGE)
        two_valued = ((sample == low) | (sample == high)).all(axis=0)
        scale = np.maximum(scale, unit.std(axis=0) * _shortfall(deviation * size, varies))
        scale = np.where(two_valued, (ends[1] - ends[0]) / 2, scale)
        width = np.minimum(width * deviation, 1e300 / np.maximum(size, 1)) * size
        return cls(centre, width, unit.mean(axis=0), np.where(varies, scale, _FLATTENED))


class SparseWarp(NamedTuple):
    """Sparse features become (x - shift) / scale, where the shift stays implicit.

    Only the columns that the pool uses are listed, so the size follows its entries.
    """

    columns: Ints  # increasing
    shift: Floats
    scale: Floats
    other_scale: float  # of the columns that are not listed, whose shift is 0

    @classmethod
    def of(cls, matrix: Any, standardize: bool) -> "SparseWarp":
        """A warp that brings each column's largest value to 1, so that no rare word is blown up."""
        columns, places = np.unique(np.append(matrix.indices, 0), return_inverse=True)
        places, scale = places[:-1], np.zeros(len(columns))
        if standardize:
            np.maximum.at(scale, places, np.abs(matrix.data))
        usual = float(np.median(scale[scale > 0])) if scale.any() else 1.0
        shift = np.bincount(places, matrix.data / matrix.shape[0], len(columns)).astype(float)
        return cls(columns.astype(np.int64), shift, np.where(scale > 0, scale, usual), usual)

    @classmethod
    def from_state(cls, saved: State, width: int) -> "SparseWarp":
        columns = _checks.positions(saved["columns"], "columns", width)
        shift, scale = (saved_array(saved, key, len(columns)) for key in ("shift", "scale"))
        return cls(columns, shift, scale, _checks.number(saved["other_scale"], "other_scale"))

    def over(self, lengths: Floats) -> "SparseWarp":
        """The warp in units of one length, or of one for every column."""
        if not lengths.ndim:
            return self._replace(
                scale=self.scale * lengths, other_scale=self.other_scale * lengths.item()
            )
        every = np.arange(len(lengths))
        scale = self._at(every, self.scale, self.other_scale) * lengths
        return SparseWarp(every, self._at(every, self.shift, 0.0), scale, 1.0)

    def apply(self, matrix: Any) -> SparseRows:
        scaled = matrix.copy()
        with np.errstate(over="ignore"):
            scaled.data /= self._at(scaled.indices, self.scale, self.other_scale)
        return self.centred(scaled)

    def centred(self, scaled: Any) -> SparseRows:
        """The rows of a matrix that is already divided by the scales."""
        centre = self.shift / self.scale
        overlaps = row_sums(scaled, scaled.data * self._at(scaled.indices, centre, 0.0))
        return SparseRows.of(scaled, float(np.square(centre).sum()), overlaps)

    def _at(self, columns: Ints, listed: Floats, otherwise: float) -> Floats:
        places = np.minimum(self.columns.searchsorted(columns), len(listed) - 1)
        return np.where(self.columns[places] == columns, listed[places], otherwise)


def _middle(sample: Floats) -> Floats:
    return np.sort(sample, axis=0)[(len(sample) - 1) // 2].copy()


def _range_within(sample: Floats, share: float) -> Floats:
    """Each column's range between two quantiles. NumPy sorts far faster than it selects two."""
    ordered, place = np.sort(sample, axis=0), share * (len(sample) - 1)
    k, rest = int(place), place % 1
    ranges = ordered[::-1][k : k + 2] - ordered[k : k + 2]
    return (1 - rest) * ranges[0] + rest * ranges[-1]


def _deviation(unit: Floats, whole_range: Floats) -> Floats:
    """Each column's standard deviation, unless a few wild values make up most of it."""
    bulk = _range_within(unit, 0.01)
    deviation = np.where(bulk > 0, np.minimum(unit.std(axis=0), bulk), unit.std(axis=0))
    return np.where(deviation > 1e-100 * whole_range, deviation, whole_range)


def _kurtosis(columns: Floats) -> Floats:
    squares = np.square(columns - columns.mean(axis=0))
    return np.square(squares).mean(axis=0) / np.maximum(squares.mean(axis=0) ** 2, 1e-300)


def _shortfall(deviation: Floats, varies: Mask) -> Floats:
    """If the columns share a unit, how many times each one's spread is below the typical one.

    The border of an image, or a dead unit of an embedding, should not count as much as the rest.
    """
    if np.count_nonzero(varies) < _ALIKE_COLUMNS:
        return np.ones(len(deviation))
    logs = np.log(deviation)
    lower, typical, upper = np.quantile(logs[varies], [0.25, 0.5, 0.75])
    return np.exp(np.minimum(typical - logs, 200)) if upper - lower < 1 else np.ones(len(logs))
