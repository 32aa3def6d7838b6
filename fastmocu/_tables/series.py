"""A column of a data frame as a tidy pandas series. Errors name the column and the row."""

import functools
import re
from typing import Any

import numpy as np

from fastmocu._extras import require
from fastmocu._tables import cells

pd = require("pandas", "tables")

_BOOLEANS = {"false": "0", "true": "1"}
_NO_DIGIT = re.compile("(?<![A-Za-z])[²³¹¼-¾⁰-₉⅐-⅞①-⓿]")  # tidying would make 102 of 10²


def column_of(X: Any, position: int, tidied: bool, keeps_marks: bool = False) -> Any:
    """Take a column of a pandas or polars frame.

    Blank text is a gap. So is a mark such as NA if the cells are `tidied`, unless it `keeps_marks`.
    """
    if hasattr(X, "iloc"):
        column = X.iloc[:, position]
    else:
        given = X.to_series(position)
        plain = given.dtype.is_float() or given.dtype.is_integer()
        kind = "category" if type(given.dtype).__name__ in ("Categorical", "Enum") else None
        column = pd.Series(
            given.to_numpy() if plain else given.to_list(), name=given.name, dtype=kind
        )
    if not holds_words(column):
        return column

    @functools.cache
    def cleaned(written: str) -> str | None:
        is_safe = written.isascii() or not _NO_DIGIT.search(written)
        word = cells.tidy(written) if tidied and is_safe else written.strip()
        return None if not word or (tidied and not keeps_marks and cells.marks_gap(word)) else word

    values = [cleaned(cell) if isinstance(cell, str) else cell for cell in column.tolist()]
    column = pd.Series(values, column.index, object, column.name)
    nested = [not pd.api.types.is_scalar(cell) and np.iterable(cell) for cell in values]
    refuse(column, nested, "but a cell must be one value. Give each of its values a column")
    return column if any(isinstance(cell, str) for cell in values) else column.infer_objects()


def is_declared(column: Any) -> bool:
    """Say whether the column's type makes it one of categories."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def holds_words(column: Any) -> bool:
    return column.dtype.kind in "OUS" and not is_declared(column)


def refuse(column: Any, bad: Any, why: str) -> None:
    """Raise an error that names the first `bad` cell, if there is one."""
    if (bad := np.asarray(bad, bool)).any():
        ((row, cell),) = column[bad][:1].astype(object).items()
        raise ValueError(f"column {column.name!r} has {repr(cell)[:60]} in row {row}, {why}")


def words(column: Any) -> tuple[Any, list[str]]:
    """Return the distinct cells as text, and each row's place among them. A gap is the empty text.

    Case, spacing, curled quotes and how an accent is stored make no difference. Nor do 1, 01, 1.0
    and true, as which of them a reader gives depends on the other rows.
    """
    places, distinct = pd.factorize(column.astype(object))
    whole = (int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct)
    tidy = (cells.caseless(cells.normalized(str(x))) for x in whole)
    return places, [*(_BOOLEANS.get(text) or re.sub(r"^0+(?=\d+$)", "", text) for text in tidy), ""]
