"""The table within a sheet: its header and its rows of data, without what lies around them."""

import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from fastmocu._tables.cells import decimal_marks, folded, listed, marks_gap, text, tidy, warn
from fastmocu._tables.names import position_of
from fastmocu._tables.sheets import Rows, Sheet

Numbered = tuple[int, list[Any]]  # a row, after the number that a spreadsheet shows

TITLE_ROWS = 100  # the most that may lie above the header, or below the data
_FIRST_ROWS = 200  # which show what the columns hold
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|average:?|mean:?")
_NOTE = re.compile(r"(data )?(sources?|notes?) ?:|(exported|generated) (on|by|from)\b|©|\(\d+ rows")
_SURVEY_HEADING = re.compile(r"(open-ended )?response")
_FIGURE = re.compile(r"[-+]?[\d.,\s]+")


def _is_filled(cell: Any) -> bool:
    return bool((cell if type(cell) is str else text(cell)).strip())


def _filled(row: list[Any]) -> int:
    return sum(map(_is_filled, row))


def likely_header(rows: Rows) -> int | None:
    """Find the first row that is about as full as any, or None in an empty sheet."""
    sizes = [_filled(row) for row in rows[:TITLE_ROWS]]
    return next((i for i, size in enumerate(sizes) if 2 * size > max(sizes)), None)


def header_with(names: Sequence[str], rows: Rows) -> int | None:
    """Find the first row with half of these names that is no title, nor below a row as full."""
    sizes, wanted = [_filled(row) for row in rows[:TITLE_ROWS]], set(map(folded, names)) - {""}
    for i, size in enumerate(sizes):
        found = len(wanted.intersection(map(folded, rows[i])))
        if size >= min(2, max(sizes)) and 2 * found >= max(1, len(wanted)):
            return i if max(sizes[:i], default=0) < max(2, 0.8 * size) else None
    return None


class Layout:
    """What one pass over a sheet shows of its table. It keeps only the first and last rows."""

    def __init__(self, sheet: Sheet, top: int, label: str) -> None:
        self._sheet, self._top = sheet, top
        row = next(itertools.islice(sheet.rows(), top, None))
        self._header = header = [text(cell) if tidy(cell) else "" for cell in row]
        self._label = position_of(label, header)
        first = list(itertools.islice(self._below(), _FIRST_ROWS))
        splits = _Splits(header, self._label, sheet.separator, [row for _, row in first])
        unused = {i for i, name in enumerate(header) if not name}
        can_repeat, names = len(header) - len(unused) > 1, list(map(folded, header))
        left_out, last, count = dict[int, str](), deque[Numbered](maxlen=TITLE_ROWS), 0
        for n, row in self._below():
            count += 1
            if sheet.separator:
                splits.take(n, row)
            whole = self._padded(row)
            if unused:
                unused -= {i for i in unused if tidy(whole[i])}
            if can_repeat and folded(whole[0]) == names[0] and list(map(folded, whole)) == names:
                left_out[n] = "the header again"
            else:
                last.append((n, whole))
        first = [(n, self._padded(row)) for n, row in first if n not in left_out]
        left_out |= dict.fromkeys(_second_headers(first), "a second header row")
        left_out |= _footers([row for n, row in first if n not in left_out], last, self._label)
        for n, what in left_out.items():
            warn(f"row {n} is left out, as it looks like {what}")
        self._left_out, self._used = left_out, [i for i in range(len(header)) if i not in unused]
        self.names = [header[i] for i in self._used]
        self.problems = list(splits.problems(left_out, count))
        if count == len(left_out):
            self.problems.append(f"it has no rows below the column names in row {top + 1}")

    def _below(self) -> Iterator[Numbered]:
        rows = itertools.islice(enumerate(self._sheet.rows(), 1), self._top + 1, None)
        return ((n, row) for n, row in rows if any(map(_is_filled, row)))

    def _padded(self, row: list[Any]) -> list[Any]:
        missing = len(self._header) - len(row)
        return row[: len(self._header)] + [""] * missing if missing else row

    def rows(self) -> Iterator[Numbered]:
        is_all = len(self._used) == len(self._header)
        for n, row in self._below():
            if n not in self._left_out:
                whole = self._padded(row)
                yield n, whole if is_all else [whole[i] for i in self._used]

    def merged_cells(self) -> dict[int, dict[int, Any]]:
        """Return the value of each cell that is merged with an earlier one, by row and column."""
        found = defaultdict[int, dict[int, Any]](dict)
        if (sheet := self._sheet.worksheet) is None:
            return found
        for (top, left), (bottom, right) in sheet.merged():
            for place, i in enumerate(self._used if top > self._top else ()):
                # What is written across several columns is no label.
                if i == left or (left < i <= right and self._header[i] and i != self._label):
                    for n in range(top + 1, min(bottom + 1, len(sheet.rows)) + 1):
                        found[n][place] = sheet.rows[top][left]
        return found


class _Splits:
    """Signs that lines of text were split wrongly, which moves cells to other columns."""

    def __init__(self, header: list[str], label: int | None, separator: str, first: Rows) -> None:
        self._width, self._label, self._separator = len(header), label, separator
        self._named = max((i + 1 for i, name in enumerate(header) if name), default=0)
        self._usual = max([len(header), *(w for w, _ in Counter(map(len, first)).most_common(1))])
        self._labels = [row[label] for row in first if label is not None and label < len(row)]
        self._long, self._joined = dict[int, int](), dict[int, int]()  # sizes, by row number
        self._short, self._widths = defaultdict[int, list[int]](list), Counter[int]()
        self._with_lines = 0

    def take(self, n: int, row: list[str]) -> None:
        if len(row) > self._usual or any(map(_is_filled, row[self._width :])):
            self._long[n] = len(row)
        elif 1 < len(row) < self._named:
            self._widths[len(row)] += 1
            # A label that was never typed is often left off, with its separator.
            lacks_label = len(row) == self._label == self._named - 1
            is_moved = not lacks_label or not row[-1] or row[-1] in self._labels
            if is_moved and len(self._short[len(row)]) < TITLE_ROWS:
                self._short[len(row)].append(n)
        if "\n" in (line := self._separator.join(row)) or "\r" in line:
            self._with_lines += 1
            lines = re.split(r"[\r\n]+", line)
            if all(part.count(self._separator) == self._width - 1 > 0 for part in lines):
                self._joined[n] = len(lines)

    def problems(self, left_out: dict[int, str], count: int) -> Iterator[str]:
        def others(rows: Sequence[int]) -> str:
            return f" (likewise row {listed(rows[1:])})" * (len(rows) > 1)

        if self._joined and 2 * len(self._joined) >= self._with_lines:
            n, size = min(self._joined.items())
            yield (
                f"row {n} looks like {size} rows that two stray quotation marks have joined"
                f"{others(list(self._joined))}. Remove the marks, or if it is one row, save the "
                "table as .xlsx"
            )
        if self._long:
            n, size = min(self._long.items())
            yield (
                f"row {n} has {size} cells, but the header has {self._width}"
                f"{others(list(self._long))}. Put quotation marks around a cell that holds "
                f"{self._separator!r}, or give every column a name"
            )
        # Where many rows stop as early, their writer leaves out empty cells at the end.
        rare = (width for width, times in self._widths.items() if times <= max(1, count / 10))
        short = {n: width for width in rare for n in self._short[width] if n not in left_out}
        if short:
            n, size = min(short.items())
            yield (
                f"row {n} has only {size} cells of {self._named}{others(sorted(short))}. Add a "
                f"{self._separator!r} for each cell that is missing, in its place"
            )


def _second_headers(first: list[Numbered]) -> Iterator[int]:
    for i, (n, row) in enumerate(first[:2]):
        if not _is_second_header(row, [later for _, later in first[i + 1 :]]):
            return
        yield n


def _is_second_header(row: list[Any], below: Rows) -> bool:
    """Say whether a row has words, such as units or questions, unlike all the cells below them."""
    headings = over_numbers = over_categories = ordinary = 0
    for i, cell in enumerate(map(folded, row)):
        if not cell or marks_gap(cell):
            continue
        column = [word for other in below if (word := folded(other[i]))]
        if cell in column or _FIGURE.fullmatch(cell):
            ordinary += 1
        elif _SURVEY_HEADING.fullmatch(cell):
            headings += 1
        elif len(column) >= 5 and not re.match(r"\W*\d", cell):
            numeric = sum(bool(decimal_marks(word)) for word in column) > 0.8 * len(column)
            over_numbers += numeric
            over_categories += not numeric and 4 * len(set(column)) <= len(column)
    return headings >= 2 or (not ordinary and 2 * (headings + over_numbers) + over_categories >= 4)


def _footers(first: Rows, last: Sequence[Numbered], label: int | None) -> dict[int, str]:
    """Find the totals and notes that end a table."""
    found = {}
    full = [row for row in first if _filled(row) > 1]
    is_wide = min(map(_filled, first[:5]), default=0) >= 3
    for n, row in reversed(last):
        cells = {i: word for i, cell in enumerate(row) if (word := folded(cell))}
        if not cells or (at := min(cells)) == label:
            break
        word = cells.pop(at)
        if cells and _TOTAL.fullmatch(word) and all(map(_FIGURE.fullmatch, cells.values())):
            found[n] = "a row of totals"
        elif is_wide and not cells and _is_note(word, [folded(other[at]) for other in full]):
            found[n] = "a note below the table"
        else:
            break
    return found


def _is_note(word: str, column: list[str]) -> bool:
    """Say whether a row's only cell is unlike those above it, as one more text would not be."""
    if _NOTE.match(word):
        return True
    above = [cell for cell in column if cell and not marks_gap(cell)]
    if not above or _FIGURE.fullmatch(word):
        return False
    most = max(len(cell.split()) for cell in above)
    if most == 1 and all(re.search(r"\d", cell) for cell in above):  # numbers, dates or codes
        return " " in word or not re.search(r"\d", word)
    return most < 3 and len(word.split()) > 2 * most
