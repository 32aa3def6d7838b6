"""The names of a table's columns, and how they are found."""

import difflib
from collections.abc import Sequence
from typing import Any

from fastmocu._tables.cells import folded, tidy


class NoColumn(ValueError):
    """The table lacks its label column."""


def near_spellings(name: str, names: Sequence[str]) -> list[str]:
    """List the names that may have been meant, the closest first."""
    real = {folded(own): tidy(own) for own in names if tidy(own)}
    close = difflib.get_close_matches(name := folded(name), real, cutoff=0.72)
    close += [own for own in real if len(name) > 3 and name in own]
    return [real[own] for own in dict.fromkeys(close)]


def position_of(name: str, names: Sequence[Any]) -> int | None:
    """Case and spacing matter only between names that differ in nothing else."""
    for form in (tidy, folded):
        if form(name) and form(name) in (formed := [form(cell) for cell in names]):
            return formed.index(form(name))
    return None


def distinct(names: Sequence[str]) -> list[str]:
    """Tidy the names, and call a second 'date' 'date (2)'. A column without a name keeps ""."""
    tidied = list(map(tidy, names))
    taken, seen, found = set(tidied), {""}, []
    for name in tidied:
        own, k = name, 1
        while name and name in seen and own in taken:
            own = f"{name} ({(k := k + 1)})"
        seen.add(name)
        taken.add(own)
        found.append(own)
    return found


def no_column(wanted: Sequence[str], names: Sequence[Any]) -> str:
    real = {folded(cell): tidy(cell) for cell in names if tidy(cell)}
    close = [c for name in wanted for c in difflib.get_close_matches(folded(name), real, n=1)]
    hint = f" Did you mean {' and '.join(repr(real[c]) for c in close)}?" * bool(close)
    return (
        f"no column is called {' or '.join(map(repr, wanted))}.{hint} The columns are "
        + ", ".join(map(repr, real.values()))
    )
