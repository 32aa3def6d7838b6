"""A whole table's encoding, which is fitted once and then serves for all new rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features import words
from fastmocu._features.columns import KINDS, Categories, Column, Numbers, fitted
from fastmocu._features.free_text import Text
from fastmocu._storage import State
from fastmocu._tables import cells, numbers, series
from fastmocu._types import Floats, Ints, Mask


class Encoding(NamedTuple):
    names: list[str]
    columns: list[Column]
    tidied: bool = True  # false in files from before NA was a gap in a frame

    @classmethod
    def of(cls, X: Any, separator: str | None = None, embed: Any = None) -> "Encoding":
        """Fit a frame's columns. `separator` is that of its file, and `embed` reads free text."""
        names = _names(X, "X")
        columns = [series.column_of(X, i, True) for i in range(len(names))]
        marks = numbers.usual_marks(columns, separator)
        return cls(names, list(map(partial(fitted, embed=embed), columns, marks)))

    @classmethod
    def of_numbers(cls, names: list[str], middle: Floats) -> "Encoding":
        """Make the encoding that reads only numbers, and fills their gaps with `middle`."""
        return cls(names, [Numbers(value, False) for value in middle])

    def measures(self) -> Mask:
        """Which features are in the user's units. The others have their scale already."""
        return np.array([flag for column in self.columns for flag in column.measures()], bool)

    def encode(self, X: Any, name: str) -> Floats:
        parts = zip(self.columns, self._series(X, name), strict=True)
        return np.hstack([kind.encode(column) for kind, column in parts])

    def term_counts(self, X: Any, name: str) -> dict[int, Any]:
        """The words of each column of free text, by the column's place."""
        parts = enumerate(zip(self.columns, self._series(X, name), strict=True))
        return {
            i: words.term_counts(column) for i, (kind, column) in parts if isinstance(kind, Text)
        }

    def owners(self) -> Ints:
        """[features]: the place of the column that each comes from."""
        return np.arange(len(self.columns)).repeat([len(c.measures()) for c in self.columns])

    def _series(self, X: Any, name: str) -> Iterator[Any]:
        """Find the columns by name, and ignore any others."""
        if not hasattr(X, "columns"):
            X = self._named(X, name)
        given = _names(X, name)
        if missing := [column for column in self.names if column not in given]:
            raise ValueError(f"{name} has no column {missing[0]!r}; its columns are {given}")
        return (series.column_of(X, given.index(own), self.tidied) for own in self.names)

    def _named(self, X: Any, name: str) -> Any:
        """Give an array the columns' names, if all of them hold numbers or numbered categories."""
        levels = (level for c in self.columns if isinstance(c, Categories) for level in c.levels)
        if (
            all(isinstance(column, Numbers | Categories) for column in self.columns)
            and all(map(cells.decimal_marks, filter(None, levels)))
            and np.shape(X)[1:] == (len(self.names),)
        ):
            return series.pd.DataFrame(_checks.real_array(X, name), columns=self.names)
        raise TypeError(f"{name} must be a data frame with the pool's columns: {self.names}")

    def warn_of_strangers(self, X: Any) -> None:
        """For rows that join the pool: of a column that tells almost nothing about them."""
        for own, kind, column in zip(self.names, self.columns, self._series(X, "X"), strict=True):
            if isinstance(kind, Categories):
                places, values = series.words(column)
                unknown = ~np.isin(np.array(values, object), [*kind.levels, ""])[places]
                if unknown.mean() > 0.5:
                    cells.warn(
                        f"most of the new values in column {own!r} were not in the first pool, so "
                        "the model cannot tell them apart. To use them, make a new model"
                    )

    def state(self) -> State:
        names = {kind: name for name, kind in KINDS.items()}
        return {"tidied": self.tidied} | {
            str(i): {"kind": names[type(column)], **column._asdict()}
            for i, column in enumerate(self.columns)
        }

    @classmethod
    def from_state(cls, names: list[str], state: State) -> "Encoding":
        saved = [state[str(i)] for i in range(len(names))]
        columns = [_column(KINDS[fields["kind"]], fields) for fields in saved]
        return cls(names, columns, bool(state.get("tidied", False)))


def _column(kind: Any, saved: State) -> Column:
    """Make a saved column again. An older file lacks the fields that have defaults."""
    return kind._make((kind._field_defaults | saved)[field] for field in kind._fields)


def _names(X: Any, name: str) -> list[str]:
    names = [str(column) for column in X.columns]
    if len(set(names)) < len(names):
        twice = next(column for column in names if names.count(column) > 1)
        raise ValueError(f"{name} has two columns named {twice!r}; rename or drop one")
    return names
