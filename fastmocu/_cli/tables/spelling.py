"""Cells as text, and when two of them say the same."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

# As R, pandas, databases and spreadsheets export a gap. "None" is too often an answer.
_GAP_MARKS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null"})
_FAILED_FORMULA = re.compile(r"#(div/0|value|ref|num|null|spill|calc)!|#name\?", re.IGNORECASE)
_INVISIBLE = re.compile("[\0\xad\u200b\u200e\u200f\u2060\ufeff]")  # they come with pasted text


def text(cell: Any) -> str:
    """A workbook's or Parquet file's value as a CSV file would have it."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell)


def tidy(cell: Any) -> str:
    """With plain spaces, none to spare, nothing invisible, and one way to write each letter."""
    return " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text(cell))).split())


def folded(cell: Any) -> str:
    return tidy(cell).casefold().replace("\u2019", "'")  # spreadsheets curl it as one types


def marks_gap(word: str) -> bool:
    return word.casefold() in _GAP_MARKS or bool(_FAILED_FORMULA.fullmatch(word))


def lookalikes(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pairs of distinct words that differ only in spaces, dashes or punctuation at the end."""
    first: dict[str, str] = {}
    for word in words:
        letters = re.sub(r"[\s_-]|[.,;!?]+$", "", word)
        if re.search(r"[^\W\d]", letters) and first.setdefault(letters, word) != word:
            yield first[letters], word


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
