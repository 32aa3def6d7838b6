"""Columns whose whole numbers are names, as issues, pages and ISSNs are, and not measurements.

Among measurements, a cell that is no number is a slip. Among codes it is one more code.
"""

import re
from typing import Any

from fastmocu._tables import cells

_NAME = re.compile(
    r"\b(issues?|volumes?|vol|pages?|edition|supplement|section|series|chapter|is[sb]ns?|pmid|"
    r"accession|zip|postcode|(tele)?phone|custom\d)\b|\b(id|code|no|nr|number|date)$|"
    r"^((pub\w*|print) )?(year|month|day)\b"
)
# S14, e0298242 and Suppl 1; 12 Suppl 2 and 4_Part_1; 1741038X. An l or an O is a slip of the hand.
_CODE = re.compile(
    r"(?![lIO]\d)[A-Za-z]{1,4}-?\d+[A-Za-z]?|\d{4}-?\d{3,}[Xx]|"
    r"(?i:(\d+[\W_]*)?(suppl\w*|pt|part|special issue)([\W_]*\d+)?\)?)"
)
_DOUBLE_ISSUE = re.compile(r"(\d\d?)[-/\u2013](\d\d?)")
_MEASURED = re.compile(r"\D{0,3}\d+([.,]\d+.*|\s?[^\d\s]{1,3})")  # a fraction, or a short unit


def is_named_so(column: Any) -> bool:
    """Say whether a column has the name of codes, and few cells that a measured volume would."""
    name = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name)))
    return bool(_NAME.search(name.lower().strip())) and _measured(column) < 0.5


def holds_codes(column: Any) -> bool:
    """Say whether a column's name shows it to be one of codes, or any of its cells does."""
    if is_named_so(column):
        return True
    words = set(map(cells.text, column.dropna()))
    return any(map(_is_code, words)) and _measured(column) < 0.2


def _measured(column: Any) -> float:
    words = list(map(cells.text, column.dropna()))
    found = {word for word in set(words) if _MEASURED.fullmatch(word) and not _is_code(word)}
    return sum(word in found for word in words) / max(1, len(words))


def _is_code(word: str) -> bool:
    if double := _DOUBLE_ISSUE.fullmatch(word):
        return int(double[2]) == int(double[1]) + 1
    return bool(_CODE.fullmatch(word))
