"""A file of rows that were typed into: which rows of the table they are."""

import re
from collections import defaultdict
from decimal import Decimal
from functools import cache

import numpy as np

from fastmocu._app.project.answers import Answers
from fastmocu._app.project.fingerprints import EXACT, LOOSE, Fingerprints, number_in
from fastmocu._tables.cells import text
from fastmocu._tables.table import Table
from fastmocu._tables.writing import unused_name


def matched(
    batch: Table, typed: list[int], table: Table, answers: Answers, ignored: set[int]
) -> dict[int, int]:
    """Find each `typed` row of the batch in the table, by its cells.

    Its number only chooses among equal rows, since the table may have been sorted meanwhile. Cells
    of `ignored` columns do so too, but may differ, as people write remarks there.
    """
    theirs, ours = Fingerprints(batch), answers.rows.prints
    shared = {own: name for own in ours.filled if (name := theirs.name_like(own))}
    numbered = _numbered(theirs, typed, table, answers)
    if shared:  # the quick way, for a file that only its labels were added to
        by_key = defaultdict(list)
        for row, key in enumerate(ours.of_rows(list(shared)).tolist()):
            by_key[key].append(row)
        keys = theirs.of_rows(list(shared.values())).tolist()
        options = {i: by_key.get(keys[i], []) for i in typed}
    else:
        options = {i: [] if (own := numbered[i]) is None else [own] for i in typed}
    if not shared and not all(options.values()):
        raise ValueError("its rows are not the table's. Give it the columns that 'ask' wrote")
    if changed := [i for i in typed if not options[i]]:
        columns = _Columns(theirs, ours, shared, ignored)
        options |= {i: columns.rows_like(i, numbered[i]) for i in changed}

    whole = cache(lambda: ours.of_rows(ours.filled))
    found, taken = {}, set(answers.record.by_row)
    for i, rows in options.items():
        if not rows:
            cause = "" if (n := numbered[i]) is None else columns.difference(i, n, table.numbers[n])
            raise ValueError(
                f"its row {batch.numbers[i]} is not in the table{cause}. Make the two agree, or "
                "empty that label"
            )
        if (own := numbered[i]) is not None and own in rows:
            found[i] = own
        elif len(rows) == 1 or len({whole()[row] for row in rows}) == 1:
            found[i] = next((row for row in rows if row not in taken), rows[0])
        else:
            raise ValueError(
                f"its row {batch.numbers[i]} could be any of {len(rows)} rows. Give it all the "
                "table's columns"
            )
        taken.add(found[i])
    return found


def _numbered(
    theirs: Fingerprints, typed: list[int], table: Table, answers: Answers
) -> dict[int, int | None]:
    """Return the row that each one's number stands for, or None where that cannot be told."""
    if (name := theirs.name_like(unused_name("row", table.names))) is None:
        return dict.fromkeys(typed)
    numbers = {i: int(number_in(theirs.texts(name)[i]) or 0) for i in typed}
    if all(n in answers.numbered for n in numbers.values()):  # they were handed out under these
        rows = answers.numbered
    else:
        has_moved = answers.rows.has_moved
        rows = {} if has_moved else {n: row for row, n in enumerate(table.numbers)}
    return {i: None if (row := rows.get(n, -1)) < 0 else row for i, n in numbers.items()}


class _Columns:
    """The columns that a batch shares with the table, after a spreadsheet has respelt some."""

    def __init__(
        self, theirs: Fingerprints, ours: Fingerprints, shared: dict[str, str], ignored: set[int]
    ) -> None:
        self._prints = {n: (theirs.of_column(m), ours.of_column(n)) for n, m in shared.items()}
        self._texts = {
            name: (theirs.texts(shared[name]), ours.texts(name))
            for name in shared
            if ours.positions[name] not in ignored
        }
        self._kept = [
            name
            for name in self._texts or shared
            if np.isin(*(prints[LOOSE] for prints in self._prints[name])).mean() > 0.75
        ]
        self._by_value: dict[str, dict[int, list[int]]] = {}
        sizes = {name: len(np.unique(self._prints[name][1][LOOSE])) for name in self._kept}
        for name in sorted(self._kept, key=sizes.__getitem__)[-2:]:  # one may have been rounded
            self._by_value[name] = defaultdict(list)
            for row, value in enumerate(self._prints[name][1][LOOSE].tolist()):
                self._by_value[name][value].append(row)

    def rows_like(self, i: int, numbered: int | None) -> list[int]:
        """List the table's rows that agree best with a row of the batch, and could be it."""
        some = (rows.get(self._prints[n][0][LOOSE, i], []) for n, rows in self._by_value.items())
        rows = np.unique(np.array([*(r for own in some for r in own), numbered or 0], np.int64))
        rows = rows if self._kept or numbered is not None else rows[:0]
        agreed = np.zeros(len(rows))
        for theirs, ours in self._prints.values():
            agreed += 2 * (ours[LOOSE, rows] == theirs[LOOSE, i])
            agreed += ours[EXACT, rows] == theirs[EXACT, i]
        best = rows[agreed == agreed.max(initial=0)].tolist()
        return [row for row in best if not self.difference(i, row, 0)]

    def difference(self, i: int, row: int, number: int) -> str:
        """Word the first difference between two rows that no spreadsheet explains, if any."""
        for name, (theirs, ours) in self._texts.items():
            prints = self._prints[name]
            is_like = prints[0][LOOSE, i] == prints[1][LOOSE, row]
            if not _is_respelt(theirs[i], ours[row], bool(is_like), name in self._kept):
                one, other = (text(cell)[:60] for cell in (theirs[i], ours[row]))
                return f": its {name!r} is {one!r}, but row {number} has {other!r}"
        return ""


def _is_respelt(theirs: str, ours: str, is_like: bool, is_kept: bool) -> bool:
    """Say whether a batch's cell may be the table's: alike, rounded, or a date in a new form."""
    one, other = number_in(theirs), number_in(ours)
    if is_like or one is None or other is None:
        return is_like or (
            not is_kept and all(re.fullmatch(r".{0,31}\d.*", w) for w in (theirs, ours))
        )
    step = float(Decimal(1).scaleb(int(Decimal(repr(one)).normalize().as_tuple().exponent)))
    return abs(one - other) <= max(
        step if abs(other) >= 1e11 else min(step, 1) / 2, 1e-14 * abs(one)
    )
