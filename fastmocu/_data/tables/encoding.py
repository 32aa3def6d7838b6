"""A whole table's encoding, which is fitted once and then serves for all new rows."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastmocu._data.memory import check_memory
from fastmocu._data.tables import cells
from fastmocu._data.tables.columns import KINDS, Categories, Column, fitted
from fastmocu._storage import State
from fastmocu._types import Floats, Mask


class Encoding(NamedTuple):
    names: list[str]
    columns: list[Column]

    @classmethod
    def of(cls, X: Any) -> "Encoding":
        names = _names(X, "X")
        return cls(names, [fitted(cells.series(X, i)) for i in range(len(names))])

    def measures(self) -> Mask:
        """Which features are in the user's units. The others have their scale already."""
        return np.array([flag for column in self.columns for flag in column.measures()], bool)

    def encode(self, X: Any, name: str) -> Floats:
        """Columns are found by name, and others are ignored."""
        if not hasattr(X, "columns"):
            raise TypeError(f"{name} must be a data frame with the pool's columns: {self.names}")
        given = _names(X, name)
        if missing := [column for column in self.names if column not in given]:
            raise ValueError(f"{name} has no column {missing[0]!r}; its columns are {given}")
        width = len(self.measures())
        check_memory(
            24 * len(X) * width,
            f"Encoding {len(X):,} rows as {width:,} features",
            "Drop the columns of text that do not matter, or pass a part of the rows.",
        )
        parts = zip(self.names, self.columns, strict=True)
        return np.hstack([kind.encode(cells.series(X, given.index(own))) for own, kind in parts])

    def warn_of_strangers(self, X: Any) -> None:
        """For rows that join the pool: of a column that tells almost nothing about them."""
        given = _names(X, "X")
        for own, kind in zip(self.names, self.columns, strict=True):
            if isinstance(kind, Categories):
                places, words = cells.words(cells.series(X, given.index(own)))
                unknown = ~np.isin(np.array(words, object), [*kind.levels, ""])[places]
                if unknown.mean() > 0.5:
                    warnings.warn(
                        f"most of the new values in column {own!r} were not in the first pool, so "
                        "the model cannot tell them apart. To use them, make a new model",
                        stacklevel=6,
                    )

    def state(self) -> State:
        names = {kind: name for name, kind in KINDS.items()}
        return {
            str(i): {"kind": names[type(column)], **column._asdict()}
            for i, column in enumerate(self.columns)
        }

    @classmethod
    def from_state(cls, names: list[str], state: State) -> "Encoding":
        saved = [state[str(i)] for i in range(len(names))]
        kinds = [KINDS[fields["kind"]] for fields in saved]
        pairs = zip(kinds, saved, strict=True)
        return cls(names, [kind._make(fields[f] for f in kind._fields) for kind, fields in pairs])


def _names(X: Any, name: str) -> list[str]:
    names = [str(column) for column in X.columns]
    if len(set(names)) < len(names):
        twice = next(column for column in names if names.count(column) > 1)
        raise ValueError(f"{name} has two columns named {twice!r}; rename or drop one")
    return names
