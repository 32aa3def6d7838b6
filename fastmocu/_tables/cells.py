"""The rules for one cell: its text, and whether that is a gap, a number or a time."""

import inspect
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

# As R, pandas, databases and spreadsheets export a gap. "None" is too often an answer.
_GAP = re.compile(r"#?n/a|na|<na>|nan|null|#(div/0|value|ref|num|null|spill|calc)!|#name\?", re.I)
_INVISIBLE = re.compile("[\0\xad\u200b\u200e\u200f\u2060\ufeff]")  # they come with pasted text
_CURLED = str.maketrans("\u2018\u2019\u201c\u201d\u2013", "''\"\"-")  # by a word processor
_GROUPING = {".": ", '\u2019", ",": ". '\u2019"}  # what may part thousands, by the decimal mark
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?=[{mark}]?\d)(\d+|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)?"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, grouping in _GROUPING.items()
}
_TIME = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?)(?:Z|[-+]\d\d:\d\d)?)?"
    r"(?: ?([AaPp])[Mm])?"
)
SURROGATES = re.compile("[\ud800-\udfff]")  # halves of a character, which UTF-8 cannot hold


def text(cell: Any) -> str:
    """Write a value of any type as a CSV file would have it."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell)


def normalized(written: str) -> str:
    """Give text single plain spaces, and one way to store each letter."""
    if not written.isascii():
        written = unicodedata.normalize("NFKC", SURROGATES.sub("\ufffd", written))
    elif written.isprintable() and "  " not in written:
        return written.strip()
    return " ".join(written.split())


def tidy(cell: Any) -> str:
    """Return a cell's text, normalized and without invisible characters."""
    written = text(cell)
    return normalized(
        written.replace("\0", "") if written.isascii() else _INVISIBLE.sub("", written)
    )


def all_tidy(column: list[Any]) -> list[str]:
    """Do what `tidy` does to each cell. A column that needs no tidying is seen at once."""
    if set(map(type, column)) == {str}:
        joined = "".join(column)
        if joined.isascii() and joined.isprintable() and " " not in joined:
            return column
    return list(map(tidy, column))


def caseless(word: str) -> str:
    return word.lower() if word.isascii() else word.translate(_CURLED).casefold()


def folded(cell: Any) -> str:
    """Return the form in which two cells that say the same are equal."""
    return caseless(tidy(cell))


def unguarded(word: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from taking a cell for a formula."""
    return word[1:] if word.startswith(("'-", "'=", "'+", "'@")) else word


def letters(cell: Any) -> str:
    """Keep only the letters and digits, folded: 'Very Low' and 'very_low' are then equal."""
    return re.sub(r"[\W_]", "", folded(cell))


def marks_gap(word: str) -> bool:
    return bool(_GAP.fullmatch(word))


def gap_marks(words: list[str]) -> set[str]:
    """Find the marks of gaps among tidy words."""
    joined = "".join(words)
    return set(filter(marks_gap, set(words) if any(c in joined for c in "nN#") else ()))


def decimal_marks(word: str) -> list[str]:
    """List the decimal marks with which this is a number: both for 1,234 and none for a word."""
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(word)]


def plain_number(word: str, mark: str) -> str:
    """Rewrite a number that has this decimal mark as Python reads it."""
    return re.sub(f"[{_GROUPING[mark]}]", "", word).replace(mark, ".").replace("\u2212", "-")


def seconds(word: str) -> float | None:
    """Read a time of day or a duration, such as 9:30 or 9:30 PM, or return None."""
    if not (time := _TIME.fullmatch(word)):
        return None
    days, hours, minutes, rest = map(float, time.groups("0")[:4])
    if time[5]:
        hours = hours % 12 + 12 * (time[5] in "Pp")
    return 86_400 * days + 3600 * hours + 60 * minutes + rest


def lookalikes(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pair the distinct words that differ only in spaces, dashes or punctuation at the end."""
    first: dict[str, str] = {}
    for word in words:
        bare = re.sub(r"[\s_-]|[.,;!?]+$", "", word)
        if re.search(r"[^\W\d]", bare) and first.setdefault(bare, word) != word:
            yield first[bare], word


def escaped(characters: re.Pattern[str], written: str) -> str:
    """Write these characters as Python's escapes, which nothing obeys."""
    return characters.sub(lambda match: ascii(match[0])[1:-1], written)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def listed(items: Sequence[object], most: int = 5) -> str:
    """Name the first few, and count the rest."""
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(map(str, items[:most])) + more


def refuse_all(problems: Sequence[str]) -> None:
    """Raise one error for all these problems, so that they can be mended at once."""
    if problems:
        raise ValueError(". Also, ".join(problems))


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning that points at the line which called this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fastmocu."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
