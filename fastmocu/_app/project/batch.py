"""A file of rows that were typed into: which rows of the table they are."""

import math
import re
from collections import defaultdict
from decimal import Decimal
from functools import cache

import numpy as np

from fastmocu._app.project.answers import Answers
from fastmocu._app.project.fingerprints import EXACT, LOOSE, Fingerprints, is_date, number_in
from fastmocu._tables import ris
from fastmocu._tables.labels import Answer
from fastmocu._tables.table import Table
from fastmocu._tables.writing import unused_name

Rows = list[int]


def matched(
    batch: Table, typed: dict[int, Answer], table: Table, answers: Answers
) -> dict[int, int]:
    """Find each `typed` row of the batch in the table, by its cells.

    Its number only chooses among equal rows, since the table may have been sorted meanwhile.
    """
    theirs, ours = (
        Fingerprints(batch),
        Fingerprints(table) if table.unfilled else answers.rows.prints,
    )
    shared = _shared(theirs, ours)
    numbered = _numbered(theirs, list(typed), table, answers, by_number_alone=not shared)
    if not shared:
        if len(numbered) < len(typed):
            raise ValueError("nothing shows which rows it means. Give it the table's columns")
        return numbered
    by_key = defaultdict(list)
    for row, key in enumerate(ours.of_rows(list(shared)).tolist()):
        by_key[key].append(row)
    keys = theirs.of_rows(list(shared.values())).tolist()
    columns = cache(lambda: _Columns(theirs, ours, shared, answers.ignored))
    whole = cache(lambda: ours.of_rows(ours.filled))
    found, groups = {}, defaultdict(list)
    for i in typed:
        own, rows = numbered.get(i), by_key.get(keys[i])
        if own is not None and (own in rows if rows else not columns().difference(i, own, True)):
            found[i] = own
        elif rows := rows or columns().rows_like(i):
            groups[rows[0], len(rows)].append((i, rows))
        else:
            cause = "" if own is None else columns().difference(i, own, True)
            raise ValueError(
                f"its row {batch.numbers[i]} is not in the table{cause}. Make the two agree, or "
                "empty that label"
            )
    taken = set(found.values())
    for group in groups.values():
        i, rows = group[0]
        if len(rows) > 1 and len(set(whole()[rows].tolist())) > 1:
            raise ValueError(
                f"its row {batch.numbers[i]} could be any of {len(rows)} rows. Give it all the "
                "table's columns"
            )
        free = [row for row in rows if row not in taken] or rows
        found |= _among_equals({i: typed[i] for i, _ in group}, free, answers)
    return dict(sorted(found.items()))


def _shared(theirs: Fingerprints, ours: Fingerprints) -> dict[str, str]:
    """Pair the table's columns with the batch's. A reference manager rewrites all but the title."""
    if theirs.table.is_ris and (titles := ris.titles(theirs.filled)):
        own = ris.titles(ours.filled)
        if alike := {name: name for name in own if name in titles}:
            return alike
        if own:
            return {own[0]: titles[0]}
    return {own: name for own in ours.filled if (name := theirs.name_like(own))}


def _among_equals(typed: dict[int, Answer], rows: Rows, answers: Answers) -> dict[int, int]:
    """Give each answer a row that has it already, or else one that has none, or else any."""
    having = defaultdict(list)
    for row in reversed(rows):
        having[answers.value(row)].append(row)
    found = {i: having[answer.value].pop() for i, answer in typed.items() if having[answer.value]}
    unlabelled = having.pop(None, [])
    rest = [row for own in having.values() for row in own] + unlabelled
    return found | {i: rest.pop() if rest else rows[0] for i in typed if i not in found}


def _numbered(
    theirs: Fingerprints, typed: Rows, table: Table, answers: Answers, by_number_alone: bool
) -> dict[int, int]:
    """Return the row that each one's number stands for, wherever that can be told."""
    if (name := theirs.name_like(unused_name("row", table.names))) is None:
        return {}
    numbers = {i: int(number_in(theirs.texts(name)[i]) or 0) for i in typed}
    today = {n: row for row, n in enumerate(table.numbers)}
    rows = {} if answers.has_moved else today
    if all(n in answers.numbered for n in numbers.values()):  # they were handed out under these
        rows = answers.numbered
    # With no cell to go by, a number may as well have been read off today's table.
    found = {i: rows.get(n, -1) for i, n in numbers.items()}
    return {
        i: row
        for i, row in found.items()
        if row >= 0 and (not by_number_alone or row == today.get(numbers[i]))
    }


class _Columns:
    """The columns that a batch shares with the table, after a spreadsheet has respelt some."""

    def __init__(
        self, theirs: Fingerprints, ours: Fingerprints, shared: dict[str, str], ignored: set[int]
    ) -> None:
        self._prints = {n: (theirs.of_column(m), ours.of_column(n)) for n, m in shared.items()}
        self._texts = {n: (theirs.texts(m), ours.texts(n)) for n, m in shared.items()}
        self._ignored = {name for name in shared if ours.positions[name] in ignored}
        self._numbers = ours.table.numbers
        self._known: dict[tuple[str, ...], Rows] = {}
        loose = {name: (own[0][LOOSE], own[1][LOOSE]) for name, own in self._prints.items()}
        kept = [name for name in shared if np.isin(*loose[name]).mean() > 0.75]
        self._by_value: dict[str, dict[int, Rows]] = {}
        for name in sorted(kept, key=lambda name: len(np.unique(loose[name][1])))[-2:]:
            self._by_value[name] = defaultdict(list)  # of two, as a cell may have been rounded
            for row, value in enumerate(loose[name][1].tolist()):
                self._by_value[name][value].append(row)

    def rows_like(self, i: int) -> Rows:
        """List the table's rows that agree best with a row of the batch, and could be it."""
        if (cells := tuple(own[0][i] for own in self._texts.values())) not in self._known:
            some = (by.get(self._prints[n][0][LOOSE, i], []) for n, by in self._by_value.items())
            rows = np.unique(np.concatenate([[], *some]).astype(np.int64))
            agreed = np.zeros(len(rows))
            for theirs, ours in self._prints.values():
                agreed += 2 * (ours[LOOSE, rows] == theirs[LOOSE, i])
                agreed += ours[EXACT, rows] == theirs[EXACT, i]
            best = rows[agreed == agreed.max(initial=0)].tolist()
            self._known[cells] = [row for row in best if not self.difference(i, row, False)]
        return self._known[cells]

    def difference(self, i: int, row: int, is_numbered: bool) -> str:
        """Word the first difference between two rows that no spreadsheet explains, if any.

        People write remarks in ignored columns: in empty cells, or in the row of their number.
        """
        for name, (theirs, ours) in self._texts.items():
            if name in self._ignored and (not ours[row] or (is_numbered and self._is_note(name))):
                continue
            prints = self._prints[name]
            is_like = prints[0][LOOSE, i] == prints[1][LOOSE, row]
            if not _is_respelt(theirs[i], ours[row], bool(is_like)):
                one, other = theirs[i][:60], ours[row][:60]
                return f": its {name!r} is {one!r}, but row {self._numbers[row]} has {other!r}"
        return ""

    def _is_note(self, name: str) -> bool:
        """Say whether a column has gaps or phrases, as one of identifiers has not."""
        return any(not word or " " in word for word in self._texts[name][1][:200])


def _is_respelt(theirs: str, ours: str, is_like: bool) -> bool:
    """Say whether a batch's cell may be the table's: alike, rounded, or a date in a new form."""
    one, other = number_in(theirs), number_in(ours)
    if one is None or other is None:
        return is_like or (is_date(ours) and not is_date(theirs) and bool(re.search(r"\d", theirs)))
    both = f"{theirs} {ours}"  # 1.993 may have been read as 1,993, and 37% as 0.37
    factors = [100, 0.01] * ("%" in both) + [1000, 0.001] * bool(re.search(r"[.,]\d{3}\b", both))
    if is_like and any(math.isclose(one, other * f, rel_tol=1e-4) for f in [1, *factors]):
        return True
    step = float(Decimal(1).scaleb(int(Decimal(repr(one)).normalize().as_tuple().exponent)))
    rounding = step if abs(other) >= 1e11 else min(step, 1) / 2
    return abs(one - other) <= rounding + 1e-14 * abs(one)
