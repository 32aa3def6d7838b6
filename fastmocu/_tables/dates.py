"""A column read as dates."""

import datetime
import functools
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastmocu._tables.series import pd, refuse
from fastmocu._types import Floats

ISO = "ISO8601"
_MONTH = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", re.I)
_CLOCK = re.compile(r" \d?\d:\d\d(:\d\d)?( [AP]M)?$", re.I)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# A zone's name follows a clock. It can be dropped, as the local hour is what is read.
_ZONE = re.compile(r"(?:(?<=:\d\d)|(?<=[AP]M)) (?:[A-Z]{1,4}T|UTC|MSK)(?= |$)")
_UNGUESSED = ("%d%b%y", "%d%b%Y", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y")
# Not 1.2.10, which is more often a version.
_SHORT_YEAR = re.compile(r"((?:\d\d?|[A-Za-z]{3})[-/ ]\w+,?[-/ ]|\d\d\.\d\d\.)(\d\d)")
_FROM = " from "  # follows a format, before the first year that two digits can stand for
_PERIOD = rf"(?:{_MONTH.pattern}|spring|summer|fall|autumn|winter|q[1-4])"
_VAGUE = re.compile(
    rf"[\W\d]*(?:{_PERIOD}[\W\d]+)*{_PERIOD}[\W\d]*|\W*\d{{4}}(?:\W+\d\d?|\W\d{{4}})?(?:\W+00?)?\W*|"
    r"n\.? ?d\.?|in press|forthcoming|.*ahead.of.print",
    re.I,
)
_WHOLE = re.compile(r"\W*(\d+\W+[a-z]+\W+\d+|[a-z]+\W+\d+\W+\d{4})\b|\d{4} [a-z]+ \d+$", re.I)


def date_format(column: Any) -> str | None:
    """Find how a column of text writes its dates, or return None if it holds something else."""
    filled = list(dict.fromkeys(map(str, column.dropna())))

    def mostly(pattern: str) -> bool:
        return sum(bool(re.search(pattern, cell)) for cell in filled) > 0.8 * len(filled)

    if not mostly(r"\d"):
        return None
    if mostly(r"^\d{4}-\d\d"):
        # Part numbers such as 4021-03 have this shape too, but not a calendar's years.
        formats = [ISO] if mostly(r"^((1[6-9]|2[0-2])\d\d|([01]\d|2[0-4]|99)\d\d-\d\d-)") else []
    else:
        examples = (cell for cell in filled[:5] if len(cell) < 200)  # prose is slow to parse
        formats = list(dict.fromkeys(form for cell in examples for form in _formats_of(cell)))
    readings = {form: _days(filled, form, True) for form in formats}
    found = {form: np.isfinite(read).sum() for form, read in readings.items()}
    if (most := max(found.values(), default=0)) <= 0.8 * len(filled):
        return None
    best, *rivals = (form for form in formats if found[form] == most)
    for rival in rivals:
        ours, theirs = (readings[form][np.isfinite(readings[form])] for form in (best, rival))
        # 15/06/20 could always be a day in 2015. That is a doubt only if the dates then lie closer.
        if rival.startswith("%y") and np.ptp(theirs) >= np.ptp(ours):
            continue
        if not np.array_equal(ours, theirs):
            first = "the year" if rival.startswith("%y") else "the month"
            why = f"and no date in it shows whether the day or {first} is first. Write YYYY-MM-DD"
            refuse(column, column.notna(), why)
    unread = [cell for cell, day in zip(filled, readings[best], strict=True) if np.isnan(day)]
    if 0 < sum(map(_is_vague, unread)) < len(unread):  # dates in free text, as of publications
        return None
    return best + _century(column, readings[best]) if "%y" in best else best


def _is_vague(cell: Any) -> bool:
    """Say whether a cell is meant as a date but names no one day, such as 2024 Mar or Spring."""
    return bool(_VAGUE.fullmatch(word := str(cell))) and not _WHOLE.match(word)


def _century(column: Any, read: Floats) -> str:
    """Choose the hundred years in which years of two digits lie closest, unless it is the usual."""
    years = np.unique(read[np.isfinite(read)].astype("M8[D]").astype("M8[Y]").astype(int)) + 1970
    gaps = np.diff(years, append=years[0] + 100)
    if gaps.max() < 5:
        refuse(column, column.notna(), "and its century could be any. Write the years in full")
    if gaps[-1] == gaps.max():
        return ""
    first = years[gaps.argmax()] + (gaps.max() + 1) // 2
    return f"{_FROM}{first - 100}"


def _formats_of(cell: str) -> Iterator[str]:
    """List the formats with a day, a month and a year that fit this cell."""
    # pandas guesses neither a year of two digits nor most clocks of twelve hours.
    day = _CLOCK.sub("", _MONTH.sub(r"\1", _ZONE.sub("", cell)))
    short = _SHORT_YEAR.fullmatch(day)
    with warnings.catch_warnings(action="ignore"):  # of a day that has to come first
        example = f"{short[1]}20{short[2]}" if short else day
        guesses = [pd.tseries.api.guess_datetime_format(example, first) for first in (False, True)]
    forms = [form for form in guesses if form and "%d" in form and "%Y" in form]
    forms = [form.replace("%B", "%b") for form in forms if not re.match("%Y.%d", form)]
    if short:
        forms = [form.replace("%Y", "%y") for form in forms] + [f"%y{s}%m{s}%d" for s in "/-."]
    for form in map("".join, itertools.product([*forms, *_UNGUESSED], _CLOCKS)):
        if _moment(cell, form) is not None:
            yield form


def _moment(cell: Any, form: str) -> Any:
    """Read one cell as a timestamp, or return None. A whole column would share a range of years."""
    try:
        if isinstance(cell, datetime.date | np.datetime64):
            return pd.Timestamp(cell)
        written = re.sub(r"(:\d\d\.\d{6})\d+", r"\1", str(cell))
        written = written if "%Z" in form else _ZONE.sub("", written)
        if form == ISO:
            return pd.Timestamp(written) if re.match(r"\d{4}", written) else None
        form, _, first = form.replace("%B", "%b").partition(_FROM)
        moment = datetime.datetime.strptime(_MONTH.sub(r"\1", written), form)
        year = int(first) + (moment.year - int(first)) % 100 if first else moment.year
        return moment.replace(year=year)
    except (ValueError, OverflowError, re.error):  # the last is for a format with two clocks
        return None


def _days(values: Iterable[Any], form: str, local: bool) -> Floats:
    def seconds(cell: Any) -> float:
        if (moment := _moment(cell, form)) is None:
            return np.nan
        if local or moment.tzinfo is None:
            moment = moment.replace(tzinfo=datetime.UTC)
        return float(moment.timestamp())

    of_text = functools.cache(seconds)  # not of timestamps, which are equal across zones
    found = [of_text(cell) if isinstance(cell, str) else seconds(cell) for cell in values]
    return np.array(found, float) / 86_400


def holds_dates(column: Any) -> bool:
    """Say whether a column's cells are dates already, and not text."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    return kind in ("date", "datetime", "datetime64") or column.dtype.kind == "M"


def days(column: Any, form: str | None, local: bool) -> Floats:
    """Count days since 1970, by each cell's `local` clock or else in UTC.

    A gap is NaN, and so is a date that names no one day.
    """
    found = _read(column, form, local)
    refuse(column, _is_unread(column, found), "among dates. Correct it or leave it empty")
    return found


def unread(column: Any, form: str | None) -> Any:
    """Return the cells that `days` would refuse."""
    return column[_is_unread(column, _read(column, form, True))]


def _read(column: Any, form: str | None, local: bool) -> Floats:
    filled, found = column.notna().to_numpy(bool), np.full(len(column), np.nan)
    found[filled] = _days(column[filled].tolist(), form or ISO, local)
    if form not in (None, ISO):  # a later table may come from another program
        other = np.isnan(found) & column.astype(str).str.match(r"\d{4}-\d\d-\d\d").to_numpy(bool)
        found[other] = _days(column[other].tolist(), ISO, local)
    return found


def _is_unread(column: Any, found: Floats) -> Any:
    marks = np.isnan(found) & column.notna().to_numpy(bool)
    marks[marks] = [not _is_vague(cell) for cell in column[marks].astype(object)]
    return marks
