"""The kinds of column, and which of them a column is."""

from collections import Counter
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastmocu._features.embedding import Embedded
from fastmocu._features.free_text import Text
from fastmocu._tables import cells, dates, numbers, series, units
from fastmocu._types import Floats

_MOST_WORDS = 40  # with more kinds, a column is text, whose spelling relates its cells
_MOST_CATEGORIES = 256  # of a column that is declared as such, the commonest get a feature
_SENTENCE = 2  # words
_PERIODS = (1.0, 7.0, 365.2425)  # in days


class Column(Protocol):
    """It holds only what a saved file can: arrays, and what JSON has."""

    def encode(self, column: Any) -> Floats:
        """[n, features]"""

    def measures(self) -> list[bool]:
        """Which features are in the user's units. The others have their scale already."""

    def describe(self) -> str: ...

    def _asdict(self) -> dict[str, Any]: ...


def _filled(values: Floats, middle: float, gaps: bool) -> list[Floats]:
    missing = np.isnan(values)
    return [np.where(missing, middle, values), *([missing.astype(float)] if gaps else [])]


class Numbers(NamedTuple):
    middle: float  # stands in for a gap
    gaps: bool  # whether a second feature marks them
    decimal: str = ""  # the mark to assume where the cells do not show theirs
    times: bool = False  # whether 9:30 and the like are read, as seconds
    unit: str = ""  # which the cells may name

    @classmethod
    def of(cls, column: Any, decimal: str, times: bool = False, unit: str = "") -> "Numbers":
        values = numbers.numbers(units.without_unit(column, unit), decimal, times)
        middle = float(np.nanquantile(values, 0.5, method="lower"))
        return cls(middle, bool(np.isnan(values).any()), decimal, times, unit)

    def measures(self) -> list[bool]:
        return [True] + [False] * self.gaps

    def encode(self, column: Any) -> Floats:
        values = numbers.numbers(units.without_unit(column, self.unit), self.decimal, self.times)
        return np.column_stack(_filled(values, self.middle, self.gaps))

    def describe(self) -> str:
        notation = " (times)" if self.times else " (decimal commas)" * (self.decimal == ",")
        return (
            "numbers" + f" in {self.unit}" * bool(self.unit) + ", with gaps" * self.gaps + notation
        )


class Dates(NamedTuple):
    form: str | None  # as `strptime` takes it, if they are written as text
    middle: float
    gaps: bool
    periods: list[float]  # in days: the cycles that the dates go round at least twice
    local: bool = False  # whether a time with a zone is read by its own clock, and not in UTC

    @classmethod
    def of(cls, column: Any, form: str | None) -> "Dates":
        days = dates.days(column, form, True)
        known = days[~np.isnan(days)]
        periods = [p for p in _PERIODS if np.ptp(known) >= 2 * p and np.ptp(known % p) > p / 12]
        return cls(form, float(np.median(known)), len(known) < len(days), periods, True)

    def measures(self) -> list[bool]:
        return [True] + [False] * (self.gaps + 2 * len(self.periods))

    def encode(self, column: Any) -> Floats:
        days = dates.days(column, self.form, self.local)
        angles = [2 * np.pi * days / period for period in self.periods]
        cycles = [np.nan_to_num(wave(angle)) / 2 for angle in angles for wave in (np.sin, np.cos)]
        return np.column_stack([*_filled(days, self.middle, self.gaps), *cycles])

    def describe(self) -> str:
        return "dates" if self.form in (None, dates.ISO) else f"dates, as {self.form}"


class Categories(NamedTuple):
    levels: list[str]  # "" is a gap. Any other value is as far from each of them

    @classmethod
    def of(cls, column: Any) -> "Categories":
        spellings = Counter(cell for cell in column.tolist() if isinstance(cell, str))
        cells.warn_of_case(spellings, column.name, "category")
        places, words = series.words(column)
        levels, merged = np.unique(np.array(words, object), return_inverse=True)
        times = np.bincount(merged[places], minlength=len(levels))
        kept = np.argsort(-times, kind="stable")[: min(_MOST_CATEGORIES, np.count_nonzero(times))]
        return cls(levels[np.sort(kept)].tolist())

    def measures(self) -> list[bool]:
        return [False] * len(self.levels)

    def encode(self, column: Any) -> Floats:
        places, words = series.words(column)
        position = {level: i for i, level in enumerate(self.levels)}
        found = np.array([position.get(word, -1) for word in words])[places]
        # Two even levels then vary as much as one standardised number.
        return np.sqrt(2) * (found[:, None] == np.arange(len(self.levels)))

    def numbers(self) -> Floats | None:
        """The levels as numbers, if that is what all of them are."""
        values = series.pd.to_numeric(self.levels, errors="coerce")
        return np.array(self.levels, float) if np.isfinite(values).all() else None

    def describe(self) -> str:
        count = sum(map(bool, self.levels))
        if not count:
            return "empty"
        gaps = ", with gaps" * ("" in self.levels)
        return f"{count} {'category' if count == 1 else 'categories'}{gaps}"


# By the names that saved files use.
KINDS: dict[str, Any] = {"numbers": Numbers, "dates": Dates, "categories": Categories, "text": Text}


def fitted(column: Any, decimal: str, embed: Any = None) -> Column:
    """Choose a column's kind and fit it. `decimal` is the mark to assume; `embed` reads text."""
    if column.isna().all():
        return Categories.of(column)
    if dates.holds_dates(column):
        return Dates.of(column, None)
    if not series.is_declared(column) and numbers.holds_times(column):
        return Numbers.of(column, "", times=True)
    if unit := units.unit_of(column, _MOST_WORDS):
        shown = numbers.marks_shown(units.without_unit(column, unit))
        return Numbers.of(column, min(shown, default=decimal), unit=unit)
    if numbers.holds_numbers(column, decimal):
        return Numbers.of(column, decimal)
    if not series.holds_words(column):
        return Categories.of(column)
    if (form := dates.date_format(column)) is not None:
        return Dates.of(column, form)
    kinds = set(series.words(column)[1]) - {""}
    prose = (
        2 * len(kinds) > column.count() and np.mean([len(k.split()) for k in kinds]) >= _SENTENCE
    )
    if not prose and len(kinds) <= _MOST_WORDS:
        return Categories.of(column)
    return Embedded.of(column, embed) if callable(embed) else Text.of(column)
