"""Choices of rows: an even one, and the cheapest way to take one."""

import numpy as np

from fastmocu._types import Floats, Ints

_SAMPLE = 1 << 22  # numbers from which the columns' shapes are judged,
_FEWEST_ROWS = 1024  # or this many rows if that is more


def evenly(n: int, size: int) -> Ints:
    """Up to `size` increasing positions below n, spread with no period that data could share."""
    return np.unique((np.arange(min(n, size)) * 0.6180339887498949 % 1 * n).astype(np.int64))


def as_slice(rows: slice | Ints) -> slice | Ints:
    """The same rows as a slice if they follow one another, so that taking them copies nothing."""
    if isinstance(rows, slice) or len(rows) < 2 or not (np.diff(rows) == 1).all():
        return rows
    return slice(rows[0], rows[-1] + 1)


def sample_rows(features: Floats) -> Floats:
    """All rows, or an even spread of them that no period in the data can bias."""
    n, count = len(features), max(_FEWEST_ROWS, _SAMPLE // max(features.shape[1], 128))
    return features if n <= count else features[evenly(n, count)]
