"""The kinds of column, and which of them a column is."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastmocu._features import scripts
from fastmocu._features.embedded import Embedded, Pictures
from fastmocu._features.free_text import Text
from fastmocu._tables import cells, dates, numbers, pictures, series, units
from fastmocu._types import Floats

_MOST_WORDS = 40  # with more kinds, a column is text, whose spelling relates its cells
_MOST_CATEGORIES = 256  # of a column that is declared as such, the commonest get a feature
_SENTENCE = 2  # words
_EXACT = "\n"  # starts a level whose case counts. No other level has it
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
        """`column` may have marks of gaps, which are a category if it has empty cells too."""
        spellings = Counter(cell for cell in column.tolist() if isinstance(cell, str))
        own = [_EXACT + word for word in _rivals_in_case(spellings)]
        if series.is_declared(column) or column.isna().any():
            own += [cells.caseless(word) for word in spellings if cells.marks_gap(word)]
        places, words = cls(own)._words(column)
        levels, merged = np.unique(np.array(words, object), return_inverse=True)
        times = np.bincount(merged[places], minlength=len(levels))
        kept = np.argsort(-times, kind="stable")[: min(_MOST_CATEGORIES, np.count_nonzero(times))]
        return cls(levels[np.sort(kept)].tolist())

    def _words(self, column: Any) -> tuple[Any, list[str]]:
        """Do what `series.words` does, but keep the spellings and marks that are levels."""
        places, words = series.words(column)
        spellings, levels = [*series.pd.unique(column.dropna().astype(object)), ""], {*self.levels}
        plain = (word if word in levels or not cells.marks_gap(word) else "" for word in words)
        exact = (f"{_EXACT}{spelling}" for spelling in spellings)
        return places, [a if a in levels else b for a, b in zip(exact, plain, strict=True)]

    def unknown(self, column: Any) -> Any:
        """Mark the cells that are neither a level nor a gap."""
        places, words = self._words(column)
        return ~np.isin(np.array(words, object), [*self.levels, ""])[places]

    def measures(self) -> list[bool]:
        return [False] * len(self.levels)

    def encode(self, column: Any) -> Floats:
        places, words = self._words(column)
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


def _rivals_in_case(spellings: Counter[str]) -> Iterator[str]:
    """Find the spellings whose case may be their meaning, as in the genotypes AA, Aa and aa.

    The commonest spelling of each word is left out. So is a rare one, which is a slip.
    """
    commonest: dict[str, str] = {}
    for word, times in spellings.most_common():
        first = commonest.setdefault(key := word.casefold(), word)
        # A plain word means the same in lower case, in capitals and with one capital.
        is_plain = {first, word} <= {key, key.upper(), key.title(), key.capitalize()}
        is_code = len(key) <= 2 or not is_plain or key[::2] == key[1::2]
        is_common = times >= max(2, spellings[first] / 10)
        if word != first and is_common and is_code and key not in ("y", "n", "no", "ok"):
            yield word


# By the names that saved files use.
KINDS: dict[str, Any] = {"numbers": Numbers, "dates": Dates, "categories": Categories}
KINDS |= {"text": Text, "embedded": Embedded, "pictures": Pictures}


def kind_of(column: Any, decimal: str) -> Column | type[Categories | Text | Pictures]:
    """Fit a column of numbers or dates, with this `decimal` mark, or else return its kind."""
    if column.isna().all():
        return Categories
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
        return Categories
    if (form := dates.date_format(column)) is not None:
        return Dates.of(column, form)
    if pictures.names_pictures(column.dropna().tolist()):
        return Pictures
    kinds = set(series.words(column)[1]) - {""}
    if len(kinds) > _MOST_WORDS:
        return Text
    sizes = [
        len(kind.split() if kind.isascii() else scripts.spaced(kind).split()) for kind in kinds
    ]
    return Text if 2 * len(kinds) > column.count() and np.mean(sizes) >= _SENTENCE else Categories
