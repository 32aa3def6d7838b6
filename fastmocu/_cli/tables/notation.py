"""Numbers with decimal commas or marks between their thousands, and times, as plain numbers."""

import re
from collections.abc import Iterable
from typing import Any

Column = dict[int, Any]  # the filled cells, by row number. Those that are text may be rewritten


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+"
    return re.compile(rf"[-+\u2212]?(?=[{decimal}]?\d)({whole})?([{decimal}]\d*)?([eE][-+]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # by the decimal mark
_GROUPING = {".": ",", ",": "."}
_TIME = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_SECONDS = (86_400, 3600, 60, 1)  # in each of its groups


def is_number(cell: str) -> bool:
    return bool(_marks(cell))


def _marks(cell: str) -> list[str]:
    """The decimal marks with which it is a number."""
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]


def _shown(cells: Iterable[str]) -> dict[str, str]:
    """The decimal marks that some cell leaves no doubt of, and the first such cell."""
    shown: dict[str, str] = {}
    for cell in cells:
        if len(marks := _marks(cell)) == 1:
            shown.setdefault(marks[0], cell)
    return shown


def plain_times(columns: dict[str, Column]) -> list[str]:
    """Rewrite the columns of times of day or durations as seconds, and return their names."""
    names = []
    for name, column in columns.items():
        times = {n: time for n, cell in column.items() if (time := _TIME.fullmatch(str(cell)))}
        if times and len(times) == len(column):
            names.append(name)
            for n, time in times.items():
                parts = zip(time.groups("0"), _SECONDS, strict=True)
                column[n] = sum(float(part) * unit for part, unit in parts)
    return names


def plain_numbers(columns: dict[str, Column], separator: str) -> list[str]:
    """Rewrite the columns of numbers in place, and return the names of those with decimal commas.

    A column's own cells say which mark is the decimal one, or failing that the other columns.
    """
    numeric = {}
    for name, column in columns.items():
        written = {n: cell for n, cell in column.items() if isinstance(cell, str)}
        numbers = {n: cell for n, cell in written.items() if is_number(cell)}
        if numbers and len(written) - len(numbers) <= 0.2 * len(column):
            numeric[name] = numbers
    shown = {name: _shown(dict.fromkeys(cells.values())) for name, cells in numeric.items()}
    elsewhere = {mark for marks in shown.values() for mark in marks}
    with_commas = []
    for name, cells in numeric.items():
        mark = _decimal_mark(name, cells, shown[name], elsewhere, separator)
        changes = str.maketrans(
            {mark: ".", "\u2212": "-"} | dict.fromkeys(f"{_GROUPING[mark]} '\u2019")
        )
        columns[name].update({n: cell.translate(changes) for n, cell in cells.items()})
        if mark == "," and any(mark in cell for cell in cells.values()):
            with_commas.append(name)
    return with_commas


def _decimal_mark(
    name: str, cells: dict[int, str], shown: dict[str, str], elsewhere: set[str], separator: str
) -> str:
    def place(cell: str) -> str:
        return f"{cell!r} in row {next(n for n in cells if cells[n] == cell)}"

    if len(shown) == 2:
        raise ValueError(
            f"column {name!r} has {place(shown['.'])} but {place(shown[','])}. Use one decimal "
            "mark throughout"
        )
    if len(known := set(shown) or elsewhere) == 1:
        return next(iter(known))
    # Where semicolons separate the cells, a point is as likely to mark thousands.
    doubtful = "[,.]" if separator == ";" else ","
    if cell := next((cell for cell in cells.values() if re.search(doubtful, cell)), None):
        raise ValueError(
            f"column {name!r} has {place(cell)}, and nothing shows whether that mark is for "
            "decimals or thousands. Write thousands without a mark, or add a 0 to one decimal"
        )
    return "."
