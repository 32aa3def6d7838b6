"""The cells of one column, read as numbers, dates or words. Errors name the column and the row."""

import re
import unicodedata
import warnings
from typing import Any, NoReturn

import numpy as np

from fastmocu._extras import require
from fastmocu._types import Floats

pd = require("pandas", "tables")

_OTHER_NOTATION = r"[-+(−]?[$€£¥]?\s?[-+]?\d[\d.,'\s]*(?:%|[$€£¥]|\)|-)?"  # noqa: RUF001
_WITH_UNIT = r"^[-+]?\d[\d.,]*\s?((?:[^\W\d_]|°)[^\s\d]{0,5}\d?)$"
_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013", "''\"\"-")  # as a word processor had them
_BOOLEANS = {"false": "0", "true": "1"}
_STRAY_WORDS = 5  # more kinds than this among numbers are codes, and not slips


def series(X: Any, position: int) -> Any:
    """A column of a pandas or polars frame, as a pandas series with blank text as gaps."""
    if hasattr(X, "iloc"):
        column = X.iloc[:, position]
    else:
        given = X.to_series(position)
        plain = given.dtype.is_float() or given.dtype.is_integer()
        kind = "category" if type(given.dtype).__name__ in ("Categorical", "Enum") else None
        column = pd.Series(
            given.to_numpy() if plain else given.to_list(), name=given.name, dtype=kind
        )
    if column.dtype == object:
        column = column.infer_objects()
    if holds_words(column):
        column = column.astype(object)
        nested = column.map(lambda cell: not pd.api.types.is_scalar(cell) and np.iterable(cell))
        refuse(column, nested, "but a cell must be one value. Give each of its values a column")
        column = column.mask(column.map(lambda cell: isinstance(cell, str) and not cell.strip()))
    return column


def holds_words(column: Any) -> bool:
    return column.dtype.kind in "OUS" and not isinstance(column.dtype, pd.CategoricalDtype)


def refuse(column: Any, bad: Any, why: str) -> None:
    if (bad := np.asarray(bad, bool)).any():
        _refuse_cell(column, int(bad.argmax()), why)


def _refuse_cell(column: Any, i: int, why: str) -> NoReturn:
    cell = repr(column.iloc[i].item() if isinstance(column.iloc[i], np.generic) else column.iloc[i])
    raise ValueError(f"column {column.name!r} has {cell[:60]} in row {column.index[i]}, {why}")


def _parsed(column: Any) -> Floats:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif column.dtype.kind not in "biuf":
        column = pd.to_numeric(column.astype(object).map(str, na_action="ignore"), errors="coerce")
    return np.array(column.to_numpy(np.float64, na_value=np.nan))


def numbers(column: Any) -> Floats:
    """NaN for a gap."""
    if column.dtype.kind == "c":
        _refuse_cell(column, 0, "but numbers must be real")
    if column.dtype == object:
        column = column.map(lambda cell: int(cell) if isinstance(cell, bool) else cell)
    values = _parsed(column)
    refuse(column, np.isnan(values) & column.notna(), "among numbers. Correct it or leave it empty")
    refuse(column, np.isinf(values), "but numbers must be finite. Correct it or leave it empty")
    return values


def holds_numbers(column: Any) -> bool:
    """Whether a column is meant as numbers, even if they are text, or have a stray word."""
    if not holds_words(column):
        return column.dtype.kind in "iufcm"
    filled = column.dropna()
    is_number = ~np.isnan(_parsed(filled))
    kinds, strays = filled[is_number].nunique(), filled[~is_number].nunique()
    if not strays:
        return bool(kinds)
    other = filled.map(str).str.strip().str.fullmatch(_OTHER_NOTATION).to_numpy(bool)
    if (other | is_number).mean() > 0.8 and kinds + strays > _STRAY_WORDS:
        why = "which is a number in another notation. Write numbers plainly, as in 1234.5, "
        why += "or put a word in front if they are names"
        if date_format(column) is None:
            refuse(filled, other & ~is_number, why)
    units = filled.map(str).str.strip().str.extract(_WITH_UNIT, expand=False)
    if units.nunique() == 1 and (units.notna() | is_number).mean() > 0.8 and strays > _STRAY_WORDS:
        refuse(filled, units.notna(), "which is a number with a unit. Put the unit in the header")
    if kinds > _STRAY_WORDS:
        return bool(is_number.mean() >= (0.5 if strays <= _STRAY_WORDS else 0.9))
    # Among a few numbers, as of a rating, a word that recurs is one more level.
    return bool(kinds > 1 and is_number.mean() >= 0.9 and strays == (~is_number).sum())


def date_format(column: Any) -> str | None:
    """How a column of text writes its dates, or None if it holds something else."""
    filled = pd.Series(column.dropna().map(str).str.strip().unique())
    if not len(filled) or not filled.str.contains(r"\d").mean() > 0.8:
        return None
    formats = ["ISO8601"] if filled.str.match(r"\d{4}-\d\d").mean() > 0.8 else _guessed(filled)
    readings = {form: _dates(filled, form) for form in formats}
    most = max((read.notna().sum() for read in readings.values()), default=0)
    best = [form for form, read in readings.items() if read.notna().sum() == most]
    if most <= 0.8 * len(filled):
        return None
    if len(best) > 1 and not readings[best[0]].equals(readings[best[1]]):
        why = "and no date in it shows whether the day or the month is first. Write YYYY-MM-DD"
        refuse(column, column.notna(), why)
    return best[0]


def _guessed(filled: Any) -> list[str]:
    """Formats with a day, a month and a year that fit the first few cells."""
    guess = pd.tseries.api.guess_datetime_format
    with warnings.catch_warnings(action="ignore"):  # of a day that has to come first
        found = [guess(cell, dayfirst=first) for cell in filled[:5] for first in (False, True)]
    whole = [form for form in found if form and "%d" in form and "%y" in form.lower()]
    return [form for form in dict.fromkeys(whole) if not form.startswith(("%Y/%d", "%Y.%d"))]


def _dates(column: Any, form: str | None) -> Any:
    return pd.to_datetime(column, format=form, errors="coerce", utc=True)


def holds_dates(column: Any) -> bool:
    """Whether its cells are dates already, and not text."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    return kind in ("date", "datetime", "datetime64") or column.dtype.kind == "M"


def days(column: Any, form: str | None) -> Floats:
    """Since 1970, and NaN for a gap."""
    if holds_dates(column):
        dates = _dates(column, None)
    else:
        text = column.astype(object).map(lambda cell: str(cell).strip(), na_action="ignore")
        dates = _dates(text, form or "ISO8601")
    refuse(column, dates.isna() & column.notna(), "among dates. Correct it or leave it empty")
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(np.float64) / 86_400


def words(column: Any) -> tuple[Any, list[str]]:
    """The distinct cells as text, and each row's place among them. A gap is the empty text.

    Case, spacing, curled quotes and how an accent is stored make no difference. Nor do 1, 01, 1.0
    and true, as which of them a reader gives depends on the other rows.
    """
    places, distinct = pd.factorize(column.astype(object))
    whole = (int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct)
    plain = (unicodedata.normalize("NFKC", str(x)).translate(_TYPED) for x in whole)
    tidy = (" ".join(text.casefold().split()) for text in plain)
    return places, [*(_BOOLEANS.get(text) or re.sub(r"^0+(?=\d+$)", "", text) for text in tidy), ""]
