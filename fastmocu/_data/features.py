"""Feature matrices: checking and standardising."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._types import Floats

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
