"""Tuples of arrays that have a row for each candidate or target, however deeply nested."""

from typing import Any, TypeVar

import numpy as np

from fastmocu._data.sampling import as_slice
from fastmocu._types import Ints

Record = TypeVar("Record", bound=tuple)


def _rebuilt(record: tuple, items: list[Any]) -> Any:
    return getattr(record, "_make", tuple)(items)


def taken(record: Record, rows: slice | Ints) -> Record:
    """These rows of every array. Neighbouring rows are not copied."""
    rows = as_slice(rows)
    return _rebuilt(record, [taken(x, rows) if isinstance(x, tuple) else x[rows] for x in record])


def joined(records: list[Record]) -> Record:
    """The inverse of taking slices."""
    fields = [list(parts) for parts in zip(*records, strict=True)]
    items = [joined(x) if isinstance(x[0], tuple) else np.concatenate(x) for x in fields]
    return _rebuilt(records[0], items)
