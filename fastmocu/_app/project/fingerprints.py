"""Numbers that stand for a table's cells, and outlast what a spreadsheet does to them.

docs/file-format.md defines them. Logs hold them, so the definitions must never change.
"""

import hashlib
import math
import re
import string
import unicodedata
import zlib
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastmocu._tables import cells
from fastmocu._tables.table import Table

Hashes = NDArray[np.uint64]
Prints = NDArray[np.uint32]  # [2, n]: of each cell's exact form, and of its loose form

EXACT, LOOSE = 0, 1
GAP = 0  # both fingerprints of an empty cell
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PART = rf"(\d+|(?:{'|'.join(_MONTHS)})[a-z]*)"
_DATE = re.compile(rf"{_PART}[-/. ]+{_PART}[-/., ]+(\d+)(?:[ t,]+(\d\d?):(\d\d).*)?")
_OTHER_SCRIPT = re.compile("[\u0370-\u1dff\u2e80-\ud7ff]")
_NOT_PLAIN = bytes(set(range(128)) - set((string.ascii_lowercase + string.digits).encode()))


class Fingerprints:
    """Those of every column but the label's. Each is worked out when it is first needed."""

    def __init__(self, table: Table) -> None:
        self.table, self._known = table, dict[str, Prints]()
        unnamed = (f"unnamed {k}" for k in range(1, len(table.names) + 1))
        names = [name or next(unnamed) for name in table.distinct_names]
        self.positions = {name: i for i, name in enumerate(names) if i != table.label}
        self._texts: dict[str, list[str]] = {}
        self._of_rows: dict[tuple[str, ...], Hashes] = {}

    def __len__(self) -> int:
        return len(self.table.rows)

    def name_like(self, name: str) -> str | None:
        """Find the column that has this name, in whichever case."""
        same = (own for own in self.positions if cells.folded(own) == cells.folded(name))
        return name if name in self.positions else next(same, None)

    def texts(self, name: str) -> list[str]:
        if name not in self._texts:
            own = self.table.column(self.positions[name])
            self._texts[name] = own if set(map(type, own)) == {str} else list(map(cells.text, own))
        return self._texts[name]

    @cached_property
    def filled(self) -> list[str]:
        """The columns that have any cell. An empty one says nothing, and may be filled later."""
        return [name for name in self.positions if any(self.texts(name))]

    def of_rows(self, names: list[str]) -> Hashes:
        """Hash each row's cells in these columns, just as they are written."""
        if (key := tuple(names)) not in self._of_rows:
            rows = zip(*map(self.texts, names), strict=True) if names else [()] * len(self)
            written = (row.encode(errors="replace") for row in map("\x1f".join, rows))
            digests = [hashlib.blake2b(row, digest_size=8).digest() for row in written]
            self._of_rows[key] = np.frombuffer(b"".join(digests), "<u8")
        return self._of_rows[key]

    def of_column(self, name: str) -> Prints:
        if name not in self._known:
            places: dict[str, int] = {}
            codes = [places.setdefault(cell, len(places)) for cell in self.texts(name)]
            self._known[name] = _prints(list(places))[:, codes]
        return self._known[name]

    def counts_rows(self, name: str) -> bool:
        """Say whether a column numbers the rows, as any other table's first column may too."""
        words = self.texts(name)
        if not all(word.isdecimal() and len(word) < 10 for word in words):
            return False
        return len(set(words)) == len(words) > max(map(int, words)) / 2 - 1

    def has_fractions(self, name: str) -> bool:
        some = self.texts(name)[:: max(1, len(self) // 200)]
        return any((number_in(word) or 0.0) % 1 for word in some)


def is_date(word: str) -> bool:
    return len(word) < 40 and bool(_DATE.fullmatch(word.strip().lower()))


def _prints(words: list[str]) -> Prints:
    forms = list(map(_forms, words))
    numbers = np.array([form if type(form) is float else 0.0 for form in forms]) + 0.0
    with np.errstate(all="ignore"):
        scaled = numbers / 10.0 ** np.floor(np.log10(np.abs(numbers)) + 2e-6)
    digits = np.nan_to_num(np.floor(scaled * 1e4 + 0.500_001), posinf=0, neginf=0)
    found = np.empty((2, len(words)), np.int64)
    found[EXACT] = [zlib.crc32(number) for number in numbers.astype("<f8")[:, None]]
    found[LOOSE] = [zlib.crc32(number) for number in (digits + 0.0).astype("<f8")[:, None]]
    for i, form in enumerate(forms):
        if isinstance(form, tuple):
            found[:, i] = zlib.crc32(form[0].encode()), zlib.crc32(form[1])
    long = [i for i, word in enumerate(words) if len(word) > 15 and word.isdecimal()]
    found[EXACT, long] = [zlib.crc32(words[i].encode()) for i in long]  # a float would round them
    return found.astype(np.uint32)


def number_in(word: str) -> float | None:
    """Read a number in any notation. Where its marks leave a doubt, its digits are still right."""
    try:
        number = float(word)
    except ValueError:
        bare = re.sub(r"^'|[%$£¥€]", "", cells.tidy(word)).strip() if len(word) < 40 else ""
        marks = cells.decimal_marks(bare)
        number = float(cells.plain_number(bare, marks[0])) if marks else math.nan
    return number if math.isfinite(number) else None


def _forms(word: str) -> float | tuple[str, bytes]:
    """Return a cell's number, or else its exact and its loose form."""
    if (number := number_in(word)) is not None:
        return number
    exact = cells.unguarded(cells.tidy(word))
    if cells.marks_gap(exact) or not exact:
        return "", b""
    if len(exact) < 40 and (date := _DATE.fullmatch(exact.lower())):
        parts = (_MONTHS.index(p[:3]) + 1 if p.isalpha() else int(p) for p in date.groups()[:3])
        hour, minute = map(int, date.groups("0")[3:])
        return exact, repr([*sorted(part % 100 for part in parts), hour % 12, minute]).encode()
    if len(exact) < 40 and (seconds := cells.seconds(exact)) is not None:
        return exact, repr(round(seconds)).encode()
    if not word.isascii() and _OTHER_SCRIPT.search(exact):
        return exact, cells.caseless(exact).encode()
    # Letters with accents are the ones that a wrong encoding garbles.
    plain = unicodedata.normalize("NFC", word).encode("ascii", "ignore").lower()
    return exact, plain.translate(None, _NOT_PLAIN) or cells.caseless(exact).encode()
