"""A whole table's encoding, which is fitted once and then serves for all new rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.columns import KINDS, Categories, Column, Numbers, kind_of
from fastmocu._features.embedded import Embedded, Pictures
from fastmocu._features.free_text import Text
from fastmocu._features.pretrained import Pretrained
from fastmocu._features.shares import prior_shares
from fastmocu._storage import State
from fastmocu._tables import cells, numbers, series
from fastmocu._types import Floats, Ints, Mask

_WORTH_EMBEDDING = 0.25  # of the largest share of any text
_LISTED = 10  # problems


class Encoding(NamedTuple):
    names: list[str]
    columns: list[Column]
    tidied: bool = True  # false in files from before NA was a gap in a frame
    plain_share: float = 1.0  # of their variance is left to numbers, dates and categories

    @classmethod
    def of(
        cls, X: Any, separator: str | None = None, models: Pretrained | None = None
    ) -> "Encoding":
        """Fit a frame's columns. `separator` is that of its file, and `models` embed."""
        names = _names(X, "X")
        columns, kinds = read_columns(X, separator)
        texts = [i for i, kind in enumerate(kinds) if kind is Text]
        shares, plain = prior_shares([columns[i] for i in texts]) if texts else (np.empty(0), 1.0)
        for i, share in zip(texts, shares.tolist(), strict=True):
            if models and share >= _WORTH_EMBEDDING * shares.max():
                kinds[i] = Embedded.of(columns[i], share, models.texts)
            else:
                kinds[i] = Text.of(columns[i], share)
        for i, kind in enumerate(kinds):
            if kind is Categories:
                kinds[i] = Categories.of(series.column_of(X, i, True, keeps_marks=True))
            elif kind is Pictures:
                kinds[i] = (
                    Pictures.of(columns[i], models.pictures)
                    if models
                    else _unread(columns[i], len(names))
                )
        return cls(names, kinds, True, plain)

    @classmethod
    def of_numbers(cls, names: list[str], middle: Floats) -> "Encoding":
        """Make the encoding that reads only numbers, and fills their gaps with `middle`."""
        return cls(names, [Numbers(value, False) for value in middle])

    def measures(self) -> Mask:
        """Which features are in the user's units. The others have their scale already."""
        return np.array([flag for column in self.columns for flag in column.measures()], bool)

    def shares(self) -> dict[int, float]:
        """The share of each column of text or pictures, by its place."""
        wide = Text | Embedded | Pictures
        return {i: kind.share for i, kind in enumerate(self.columns) if isinstance(kind, wide)}

    def encode(self, X: Any, name: str) -> Floats:
        read = self._reader(X, name)
        parts = [(kind, read(i)) for i, kind in enumerate(self.columns)]
        return np.hstack(_all_or_problems(partial(kind.encode, column) for kind, column in parts))

    def term_counts(self, X: Any, name: str) -> dict[int, Any]:
        """The words of each column that is read by its spelling, by the column's place."""
        kinds, read = (getattr(k, "spelling", k) for k in self.columns), self._reader(X, name)
        return {i: k.term_counts(read(i)) for i, k in enumerate(kinds) if isinstance(k, Text)}

    def likeness(self, X: Any, names: Sequence[str]) -> Floats | None:
        """[rows, names]: how like each name the embedded texts are, or None if there are none."""
        texts = {i: kind for i, kind in enumerate(self.columns) if isinstance(kind, Embedded)}
        read = self._reader(X, "X")
        each = [kind.likeness(read(i), names) for i, kind in texts.items()]
        return np.average(each, 0, [kind.share for kind in texts.values()]) if each else None

    def is_spelling(self) -> Mask:
        """Mark the features that come from runs of letters, which are the last of their column."""
        marks = []
        for kind in self.columns:
            spelling = getattr(kind, "spelling", kind)
            count = len(spelling.measures()) if isinstance(spelling, Text) else 0
            marks += [False] * (len(kind.measures()) - count) + [True] * count
        return np.array(marks, bool)

    def owners(self) -> Ints:
        """[features]: the place of the column that each comes from."""
        return np.arange(len(self.columns)).repeat([len(c.measures()) for c in self.columns])

    def _reader(self, X: Any, name: str) -> Callable[[int], Any]:
        """Return what takes the pool's i-th column from `X`, by its name."""
        if not hasattr(X, "columns"):
            X = self._named(X, name)
        given = _names(X, name)
        if missing := [column for column in self.names if column not in given]:
            raise ValueError(f"{name} has no column {missing[0]!r}; its columns are {given}")

        def read(i: int) -> Any:
            kind, position = self.columns[i], given.index(self.names[i])
            if isinstance(kind, Numbers) and (plain := numbers.plain_numbers(X, position)):
                return plain[0]
            return series.column_of(X, position, self.tidied, isinstance(kind, Categories))

        return read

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
        read = self._reader(X, "X")
        for i, (own, kind) in enumerate(zip(self.names, self.columns, strict=True)):
            if isinstance(kind, Categories) and kind.levels and kind.unknown(read(i)).mean() > 0.5:
                cells.warn(
                    f"most of the new values in column {own!r} were not in the first pool, so "
                    "the model cannot tell them apart. To use them, make a new model"
                )

    def state(self) -> State:
        columns = {str(i): _saved(column) for i, column in enumerate(self.columns)}
        return {"tidied": self.tidied, "plain_share": self.plain_share, **columns}

    @classmethod
    def from_state(cls, names: list[str], state: State) -> "Encoding":
        columns = [_loaded(state[str(i)]) for i in range(len(names))]
        plain = _checks.number(state.get("plain_share", 1), "plain_share")
        return cls(names, columns, bool(state.get("tidied", False)), plain)


def read_columns(X: Any, separator: str | None) -> tuple[list[Any], list[Any]]:
    """Return a frame's columns, and what `kind_of` makes of each. An error names all problems."""
    read = _all_or_problems(partial(_column_and_marks, X, i) for i in range(X.shape[1]))
    columns, shown = map(list, zip(*read, strict=True))
    marked = zip(columns, numbers.usual_marks(shown, separator), strict=True)
    return columns, _all_or_problems(partial(kind_of, column, mark) for column, mark in marked)


def _column_and_marks(X: Any, position: int) -> tuple[Any, set[str]]:
    if plain := numbers.plain_numbers(X, position):
        return plain
    column = series.column_of(X, position, True)
    return column, numbers.marks_shown(column)


def _saved(column: Column) -> State:
    name = next(name for name, kind in KINDS.items() if isinstance(column, kind))
    fields = column._asdict().items()
    return {"kind": name, **{k: _saved(v) if isinstance(v, Text) else v for k, v in fields}}


def _loaded(saved: State) -> Column:
    """Make a saved column again. An older file lacks the fields that have defaults."""
    kind = KINDS[saved["kind"]]
    fields = ((kind._field_defaults | saved)[field] for field in kind._fields)
    return kind._make(_loaded(field) if isinstance(field, dict) else field for field in fields)


def _all_or_problems(steps: Iterable[Callable[[], Any]]) -> list[Any]:
    """Take a step for each column. If any fail, one error names all their problems."""
    results, problems = [], []
    for step in steps:
        try:
            results.append(step())
        except ValueError as error:
            problems.append(str(error))
    if len(problems) > _LISTED:
        problems[_LISTED:] = [f"{len(problems) - _LISTED:,} more columns have problems"]
    cells.refuse_all(problems)
    return results


def _unread(column: Any, n_columns: int) -> Categories:
    """Leave out a column of picture files, as their names say nothing of what they show."""
    problem = f"column {column.name!r} names picture files, which a model cannot read"
    advice = "Pass their embeddings as columns, or use the table commands with --embed"
    if n_columns == 1:
        raise ValueError(f"{problem}. {advice}")
    cells.warn(f"{problem}, so it is left out. {advice}")
    return Categories([])


def _names(X: Any, name: str) -> list[str]:
    names = [str(column) for column in X.columns]
    if len(set(names)) < len(names):
        twice = next(column for column in names if names.count(column) > 1)
        raise ValueError(f"{name} has two columns named {twice!r}; rename or drop one")
    return names
