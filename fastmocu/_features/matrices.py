"""Feature matrices: checking and standardising."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._tables import cells
from fastmocu._types import Floats

_EPS = float(np.finfo(np.float64).eps)


def feature_matrix(X: Any, name: str = "X") -> Floats:
    """A finite float64 copy of a user's `X` [N, D]."""
    if hasattr(X, "toarray"):
        raise TypeError(f"{name} is sparse, and a dense matrix is needed: pass {name}.toarray()")
    features = _checks.real_array(X, name)
    if features.ndim != 2:
        raise ValueError(
            f"{name} must have shape [rows, features], but has shape {features.shape}. "
            f"Use {name}[:, None] for a single feature, or {name}[None] for a single row"
        )
    return _checks.finite(features, name, features.shape, "[rows, features]")


def like_pool(X: Any, name: str, width: int, columns: list[str]) -> Floats:
    """`feature_matrix` of rows that must have the pool's features, in the pool's order."""
    features = feature_matrix(X, name)
    if features.shape[1] != width:
        odd = _odd_column(column_names(X), columns)
        raise ValueError(f"{name} has {features.shape[1]} features, but the pool has {width}{odd}")
    return in_pool_order(features, column_names(X), name, columns)


def _odd_column(given: list[str], own: list[str]) -> str:
    """The end of a message, if both sides have names."""
    missing, extra = [c for c in own if c not in given], [c for c in given if c not in own]
    if given and missing:
        return f": it lacks the column {missing[0]!r}"
    return f": the pool has no column {extra[0]!r}" if own and extra else ""


def in_pool_order(features: Floats, given: list[str], name: str, columns: list[str]) -> Floats:
    """Match the `given` columns to the pool's by name. Nameless ones go by position."""
    if not given or not columns or given == columns:
        return features
    for form in (str, cells.folded):
        place, own = {form(c): i for i, c in enumerate(given)}, list(map(form, columns))
        if len(place) == len(given) and place.keys() == set(own):
            return np.ascontiguousarray(features[:, [place[column] for column in own]])
    for i, (theirs, ours) in enumerate(zip(given, columns, strict=True)):
        is_nameless = str(i) in (theirs, ours) and theirs not in columns  # pandas numbers those
        if cells.folded(theirs) != cells.folded(ours) and not is_nameless:
            raise ValueError(
                f"column {i} of {name} is {theirs!r}, but that of the pool is {ours!r}. Give the "
                "columns the pool's names, or pass an array in the pool's order"
            )
    return features


def column_names(X: Any) -> list[str]:
    """A DataFrame's column names as text; none for an array."""
    return [str(name) for name in getattr(X, "columns", ())]


def snapped(points: Floats, levels: dict[int, Floats]) -> Floats:
    """The points with each input that has `levels`, which increase, at the nearest of them."""
    points = points.copy()
    for i, own in levels.items():
        points[:, i] = own[(own[1:] / 2 + own[:-1] / 2).searchsorted(points[:, i])]
    return points


def refuse_empty(features: Any, name: str = "X") -> None:
    if 0 in features.shape:
        raise ValueError(f"{name} is empty (shape {features.shape}): it needs a row and a feature")


class Scaling(NamedTuple):
    """Features become (x - shift) / scale."""

    shift: Floats  # [D]
    scale: Floats  # [D]

    @classmethod
    def standard(cls, features: Floats) -> "Scaling":
        """To mean 0 and variance 1. A constant column is only centred."""
        size = np.maximum(np.abs(features).max(axis=0), np.finfo(np.float64).tiny)
        unit = features / size  # so that squares neither overflow nor vanish
        deviation = unit.std(axis=0)
        # Dividing by a deviation that is only rounding would turn that rounding into a feature.
        varies = np.ptp(unit, axis=0) > 4 * _EPS
        shift = np.where(varies, size * unit.mean(axis=0), features[0])
        return cls(shift, np.where(varies, size * deviation, 1.0))

    def design(self, features: Floats) -> Floats:
        """[N, D + 1]: the scaled features, then a column of ones."""
        design = np.ones((len(features), features.shape[1] + 1))
        np.subtract(features, self.shift, out=design[:, :-1])
        design[:, :-1] /= self.scale
        return design
