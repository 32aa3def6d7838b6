"""Text that is separated by commas, semicolons, tabs or bars."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator

from fastmocu._tables.decoding import Lines

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
FindHeader = Callable[[list[list[str]]], int | None]  # its position among a table's first rows

_PREVIEW = 1000  # lines by which a separator is judged
_OPENS_WITH_QUOTE = re.compile(r'"[^"]+"[^"].*')  # as in: "Smart" meters


def separator_of(lines: Lines, find_header: FindHeader) -> str:
    """Choose the separator that gives the earliest header, or else splits the rows most evenly."""
    first = list(itertools.islice(_shown(lines), _PREVIEW))

    def merit(separator: str) -> tuple[int, int, int]:
        rows = list(_reader(iter(first), separator))
        evenness = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        if (top := find_header(rows)) is None:
            return 0, 0, evenness
        return (2, -top, evenness) if len(rows[top]) > 1 else (1, -top, separator == ",")

    return max(SEPARATORS, key=merit)


def splitter(lines: Lines, separator: str) -> Callable[[], Iterator[list[str]]]:
    """Return a function that reads the rows."""
    is_bare = separator == "\t" and _has_bare_quotes(lines)

    def rows() -> Iterator[list[str]]:
        done = 0
        try:
            for row in _reader(_shown(lines), separator, True, is_bare):
                done += 1
                yield row
        except csv.Error as error:
            raise ValueError(
                f"row {done + 1} has a quotation mark that does not close at the end of its cell "
                f"({error}). Correct it, or save the table as .xlsx"
            ) from error

    return rows


def _shown(lines: Lines) -> Iterator[str]:
    """A spreadsheet shows neither the line that names a separator nor DOS's mark for the end."""
    for i, line in enumerate(lines()):
        if i or not re.fullmatch(r'"?sep=."?[\r\n]+', line):
            yield line.rstrip("\x1a")


def _reader(
    lines: Iterator[str], separator: str, strict: bool = False, is_bare: bool = False
) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)
    quote = None if is_bare else '"'
    return csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=strict
    )


def _has_bare_quotes(lines: Lines) -> bool:
    """Say whether each line is a row whose quotation marks are plain text, as databases write."""
    tabs, found = set[int](), False
    for line in filter(str.strip, _shown(lines)):
        tabs.add(line.count("\t"))
        if (
            min(tabs) < 2 or max(tabs) > min(tabs) + 1
        ):  # rows may end in a tab that the header lacks
            return False
        if not found and '"' in line:
            cells = map(str.strip, line.split("\t"))
            found = any(map(_OPENS_WITH_QUOTE.fullmatch, cells))
    return found
