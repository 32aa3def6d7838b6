"""A column read as dates."""

import warnings
from typing import Any

import numpy as np

from fastmocu._tables.series import pd, refuse
from fastmocu._types import Floats


def date_format(column: Any) -> str | None:
    """How a column of text writes its dates, or None if it holds something else."""
    filled = pd.Series(column.dropna().map(str).unique())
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
        text = column.astype(object).map(str, na_action="ignore")
        dates = _dates(text, form or "ISO8601")
    refuse(column, dates.isna() & column.notna(), "among dates. Correct it or leave it empty")
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(np.float64) / 86_400
