"""The features of a `GaussianProcess`, from what the user has to what the kernel reads."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._data.features import feature_matrix
from fastmocu._data.fences import Fences
from fastmocu._data.reading import Reading
from fastmocu._data.sparse_rows import SparseRows, position_of, sparse_matrix
from fastmocu._gaussian.covariance import MAX_METRIC_FEATURES, Geometry
from fastmocu._gaussian.warping import SparseWarp, Warp
from fastmocu._storage import State
from fastmocu._types import Floats

_LONGEST = 1e100  # a length that leaves nothing of a feature, and still does not overflow
_FARTHEST = 1e5  # lengths from the pool's middle; rounding would swamp distances further out


class Preparation(NamedTuple):
    """The way from a user's rows to prepared ones. The first pool fixes it for good."""

    reading: Reading
    fences: Fences
    warp: Warp | SparseWarp
    geometry: Geometry

    @classmethod
    def of(
        cls, X: Any, length_scale: Any, standardize: bool, graded: bool
    ) -> tuple["Preparation", Any]:
        """The preparation that suits this pool, and the pool prepared by it."""
        # Narrow sparse rows take less room as dense ones than their labels' covariances do.
        reading, features = Reading.of(X, sparse_from=MAX_METRIC_FEATURES + 1)
        fences = Fences()
        if standardize and not reading.sparse:
            fences = Fences.of(features, reading.measures, reading.name_of)
        features = fences.apply(features)
        warp = _warp(reading, features, length_scale, standardize)
        pool = warp.apply(features)
        del features
        if isinstance(pool, SparseRows):
            _refuse_far(pool, 1e100, "X", reading)  # so that no square overflows
        geometry = Geometry.of(pool, float(length_scale is not None))._replace(graded=graded)
        preparation = cls(reading, fences, warp, geometry)
        _refuse_far(pool, preparation._reach, "X", reading)
        return preparation, pool

    @property
    def _reach(self) -> float:
        return _FARTHEST * min(self.geometry.length or np.inf, self.geometry.radius)

    @property
    def _middle(self) -> Floats:
        return self.warp.centre if isinstance(self.warp, Warp) else np.empty(0)

    def undo(self, rows: Floats) -> Floats:
        """Dense prepared rows in the user's units."""
        assert isinstance(self.warp, Warp)
        return self.fences.undo(self.warp.undo(rows))

    def rows(self, X: Any, name: str, joining: bool = False) -> Any:
        """Prepare new rows. If they are `joining` the pool, warn of what it cannot use in them."""
        features = self.reading.read(X, name, self._middle, joining)
        if joining and isinstance(self.warp, Warp) and (flat := self.warp.flattened).any():
            varying = np.flatnonzero(flat)[
                (features[:, flat] != self.warp.centre[flat]).any(axis=0)
            ]
            if len(varying):
                warnings.warn(
                    f"{self.reading.name_of(varying[0])} was constant in the first pool, so the "
                    "model ignores it, but it varies in the new rows. Make a new model on all "
                    "rows to use it",
                    stacklevel=4,
                )
        rows = self.warp.apply(self.fences.apply(features))
        _refuse_far(rows, self._reach, name, self.reading)
        return rows

    def state(self, pool: Any, targets: Any) -> State:
        return {
            **self.reading.state(),
            "width": self.reading.width,
            "fences": self.fences._asdict(),
            "warp": self.warp._asdict(),
            "geometry": self.geometry._asdict(),
            "features": _saved_rows(pool),
            "targets": None if targets is pool else _saved_rows(targets),
        }

    @classmethod
    def from_state(cls, state: State) -> tuple["Preparation", Any, Any]:
        """The saved preparation, pool and targets."""
        width = _checks.count(state["width"], "width")
        warp = _loaded_warp(state["warp"], width)
        fences = Fences.from_state(state["fences"], width)
        pool = targets = _loaded_rows(state["features"], "features", warp, width)
        if state["targets"] is not None:
            targets = _loaded_rows(state["targets"], "targets", warp, width)
        saved, size = state["geometry"], len(state["geometry"]["variances"]) and width
        geometry = Geometry(
            _checks.number(saved["radius"], "radius"),
            _checks.number(saved["radial_mean"], "radial_mean"),
            saved_array(saved, "variances", size),
            saved_array(saved, "axes", size, size),
            saved_array(saved, "axis_variances", size),
            _checks.number(saved["length"], "length"),
            _checks.flag(saved.get("graded", False), "graded"),
        )
        reading = Reading.from_state(state, pool.matrix if isinstance(pool, SparseRows) else pool)
        return cls(reading, fences, warp, geometry), pool, targets


def saved_array(holder: State, key: str, *shape: int) -> Floats:
    return _checks.finite(holder[key], key, shape, "as the other fields imply")


def _saved_rows(rows: Any) -> Any:
    if not isinstance(rows, SparseRows):
        return rows
    return {key: getattr(rows.matrix, key) for key in ("data", "indices", "indptr")}


def _loaded_warp(saved: State, width: int) -> Warp | SparseWarp:
    if "columns" not in saved:
        return Warp(*(saved_array(saved, key, width) for key in Warp._fields))
    columns = _checks.positions(saved["columns"], "columns", width)
    shift, scale = (saved_array(saved, key, len(columns)) for key in ("shift", "scale"))
    return SparseWarp(columns, shift, scale, _checks.number(saved["other_scale"], "other_scale"))


def _loaded_rows(saved: Any, name: str, warp: Warp | SparseWarp, width: int) -> Any:
    if isinstance(warp, Warp):
        return _checks.finite(
            feature_matrix(saved), name, (len(saved), width), "as the warp implies"
        )
    from scipy.sparse import csr_array

    parts = saved["data"], saved["indices"], saved["indptr"]
    matrix = csr_array(parts, shape=(len(saved["indptr"]) - 1, width))
    matrix.check_format()
    return warp.centred(sparse_matrix(matrix, name))


def _warp(
    reading: Reading, features: Any, length_scale: Any, standardize: bool
) -> Warp | SparseWarp:
    """The warp for this pool. With a fixed length, distances come out in units of it."""
    scaled = Warp.robust if length_scale is None else Warp.standard
    if reading.sparse:
        warp: Warp | SparseWarp = SparseWarp.of(features, standardize)
    elif (measures := reading.measures).all():
        warp = (scaled if standardize else Warp.centring)(features)
    else:
        fit = scaled if standardize and measures.any() else Warp.centring
        warp = fit(features[:, measures]).within(features, measures)
    if length_scale is None:
        return warp
    given = _checks.real_array(length_scale, "length_scale")
    if given.ndim and reading.encoding is not None:
        raise ValueError("length_scale must be one number, as the columns of X are not all numbers")
    shape = features.shape[1:] if given.ndim else ()
    lengths = _checks.finite(given, "length_scale", shape, "one length or one per feature")
    _checks.refuse(lengths <= 0, lengths, "length_scale", "a length must be positive")
    return warp.over(np.minimum(lengths, _LONGEST))


def _refuse_far(rows: Any, reach: float, name: str, reading: Reading) -> None:
    values = rows.matrix.data if isinstance(rows, SparseRows) else rows
    if values.size and not max(values.max(), -values.min()) <= reach:
        position = _checks.first(~(np.abs(values) <= reach))
        position = position if values is rows else position_of(rows.matrix, position[0])
        where = _checks.place(name, position)
        if reading.columns:
            where = f"{reading.name_of(position[1])} of {name}, at position {position[0]},"
        raise ValueError(
            f"{where} is over {_FARTHEST:,.0f} lengths or deviations from "
            "the middle of the pool. Check that value and its unit, and length_scale if you set it"
        )
