"""How a table writes its cells, so that rows which are given back are written alike."""

import contextlib
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import IO, Any

from fastmocu._tables.cells import decimal_marks, marks_gap, plain_number, text, tidy
from fastmocu._tables.sheets import Rows
from fastmocu._tables.table import Table

_CHUNK = 4096  # rows
_SAMPLE = 2000  # rows that show the decimal mark
# 007, +44123 and 12E3 are codes, and a float would round a longer number.
_CODE = re.compile(r"-?0\d.*|\+\d+|\d+[eE]\d+|-?\d{16,}|.*[eE][-+]?\d{3,}")
_FORMULA_WITHIN = re.compile(r"[,;\t|]\s*[-=+@]")  # to a spreadsheet that splits at another mark
_HARMLESS = re.compile(r"-?[0-9]+(?:\.[0-9]+)?|[\w.]*", re.ASCII)  # most cells, seen at once
_MOST_CLASSES = 20


class Output:
    """A header and rows, kept in a temporary file so that they can be read several times."""

    def __init__(self, rows: Iterable[list[Any]], like: Table | None, file: IO[bytes]) -> None:
        rest = iter(rows)
        self.names: list[str] = next(rest)
        self.like, self.count, self._file = like, 0, file
        while chunk := list(islice(rest, _CHUNK)):
            pickle.dump(chunk, file)
            self.count += len(chunk)

    def chunks(self) -> Iterator[Rows]:
        self._file.seek(0)
        for _ in range(0, self.count, _CHUNK):
            yield pickle.load(self._file)

    def rows(self) -> Iterator[list[Any]]:
        return (row for chunk in self.chunks() for row in chunk)

    def lines(self, separator: str) -> Iterator[str]:
        """Yield the header and rows as delimited text, with the table's decimal mark."""
        mark = decimal_mark(self.like) or ("," if separator == ";" else ".")
        special = re.compile(rf'^ |[{separator}"\r\n]|{_FORMULA_WITHIN.pattern}')

        def written(cell: Any) -> str:
            if type(cell) is str and _HARMLESS.fullmatch(cell):
                return cell
            word = text(cell).replace(".", mark) if isinstance(cell, float) else inert(cell)
            return '"' + word.replace('"', '""') + '"' if special.search(word) else word

        yield separator.join(map(written, self.names))
        yield from (separator.join(map(written, row)) for row in self.rows())

    def typed(self) -> Iterator[Rows]:
        """Yield the chunks, with numbers in the columns of a text file that hold nothing else."""
        numeric = self._numeric
        for chunk in self.chunks():
            for i in numeric:
                read = {cell: _number(cell, self._mark) for cell in {row[i] for row in chunk}}
                for row in chunk:
                    row[i] = read[row[i]] if isinstance(row[i], str) else row[i]
            yield chunk

    @cached_property
    def _mark(self) -> str:
        """The decimal mark to read by, or "" where a point may as well part thousands."""
        return decimal_mark(self.like) or "." * (not self.like or self.like.separator != ";")

    @cached_property
    def _numeric(self) -> set[int]:
        if (like := self.like) is None or not like.separator:
            return set()
        # The classes 1.1 and 1.10 must stay apart.
        exact = {i for i, name in enumerate(self.names) if name not in like.names}
        if len(set(like.column(like.label))) <= _MOST_CLASSES:
            exact |= {i for i, name in enumerate(self.names) if name == like.names[like.label]}
        numeric, filled = set(range(len(self.names))), set[int]()  # NA alone may be a word
        for chunk in self.chunks():
            for i in list(numeric):
                for cell in {row[i] for row in chunk if isinstance(row[i], str)}:
                    number = _number(cell, self._mark)
                    if isinstance(number, str) or (
                        i in exact and text(number) != cell.replace(",", ".")
                    ):
                        numeric.remove(i)
                        break
                    if number is not None:
                        filled.add(i)
        return numeric & filled


@contextlib.contextmanager
def output(rows: Iterable[list[Any]], like: Table | None) -> Iterator[Output]:
    """Take all the rows before any is written, without holding them."""
    with tempfile.TemporaryFile() as file:
        yield Output(rows, like, file)


def decimal_mark(table: Table | None) -> str:
    """Find the mark that a text file's numbers show, or return "" if they show none."""
    if table is None or not table.separator:
        return ""
    from fastmocu._tables import numbers, series, units  # they need pandas

    some, shown = table.rows[:: max(1, len(table.rows) // _SAMPLE)], set[str]()
    for cells in zip(*some, strict=True):
        words = [word for cell in cells if (word := text(cell).strip()) and not marks_gap(word)]
        if any(re.match(r"\D{0,4}\d*[.,]\d", word) for word in words):
            column = series.pd.Series(words, dtype=object)
            shown |= numbers.marks_shown(units.without_unit(column, units.only_unit(column)))
        if "." in shown and table.separator != ";":
            return "."
    return min(shown, default="")


def inert(cell: Any) -> str:
    """Return a cell's text, behind an apostrophe if a spreadsheet would take it for a formula."""
    written, bare = text(cell), tidy(cell)
    if not bare.startswith(("=", "+", "-", "@")):
        return written
    return written if bare == "-" or decimal_marks(bare.removesuffix("%")) else f"'{written}"


def _number(cell: Any, mark: str) -> Any:
    """Read text as a number or a gap, if it surely is one. Without a `mark`, it must be whole."""
    if not isinstance(cell, str):
        return cell
    if not (word := cell.strip()) or marks_gap(word):
        return None
    if _CODE.fullmatch(word) or (mark not in decimal_marks(word) and not _is_whole(word)):
        return cell
    plain = plain_number(word, mark or ".")
    return int(plain) if _is_whole(plain) else float(plain)


def _is_whole(word: str) -> bool:
    return word.removeprefix("-").isdecimal()
