"""Cells as text, and when two of them say the same."""

import unicodedata
from typing import Any

# As R, pandas, databases and spreadsheets export a gap. "None" is too often an answer.
_GAP_MARKS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null"})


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
    """With plain spaces, none to spare, and one way to write each letter."""
    return " ".join(unicodedata.normalize("NFKC", text(cell)).split())


def folded(cell: Any) -> str:
    return tidy(cell).casefold().replace("\u2019", "'")  # spreadsheets curl it as one types


def marks_gap(word: str) -> bool:
    return word.casefold() in _GAP_MARKS


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
