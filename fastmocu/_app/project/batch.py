"""A file of rows that were typed into: which rows of the table they are."""

import re
from collections import defaultdict
from decimal import Decimal
from typing import Any

from fastmocu._app.project.keys import comparable, comparable_rows
from fastmocu._tables.cells import folded, text, tidy, warn
from fastmocu._tables.table import Table
from fastmocu._tables.writing import unused_name


def matched(
    batch: Table, typed: list[int], table: Table, names: list[str], answered: set[int]
) -> dict[int, int]:
    """Find each `typed` row of the batch in the table, by the cells of the columns `names`.

    Its number only chooses among equal rows, since the table may have been sorted meanwhile.
    """
    given = {folded(name): i for i, name in enumerate(batch.names)}
    at = given.get(folded(unused_name("row", table.names)))
    by_number = {str(n): row for row, n in enumerate(table.numbers)}
    shared = [name for name in names if folded(name) in given]
    rewritten = {name for name in shared if _is_rewritten(name, batch, table)}
    kept = [name for name in shared if name not in rewritten]
    if names and not kept and (shared or at is None):
        raise ValueError("its rows are not the table's. Give it the columns that 'ask' wrote")
    ours = comparable_rows(table, list(map(table.position, kept)))
    theirs = comparable_rows(batch, list(map(batch.position, kept)))
    equal = defaultdict(list)
    for row, cells in enumerate(ours):
        equal[cells].append(row)

    found: dict[int, int] = {}
    is_complete, by_number_alone = len(kept) == len(names) > 0, False
    taken = set(answered)
    for i in typed:
        numbered = None if at is None else by_number.get(comparable(batch.rows[i][at]))
        rows = equal.get(theirs[i], [])
        if numbered is not None and ours[numbered] == theirs[i]:
            found[i] = numbered
            by_number_alone |= len(rows) > 1 and len(kept) < len(names)
        elif len(rows) == 1 or (rows and is_complete):
            found[i] = next((row for row in rows if row not in taken), rows[0])
        elif rows:
            raise ValueError(f"its row {batch.numbers[i]} could be any of {len(rows)} rows")
        else:
            raise ValueError(_difference(batch, i, table, numbered, kept))
        taken.add(found[i])
        if changed := [n for n in rewritten if _are_other_numbers(batch, i, table, found[i], n)]:
            raise ValueError(_difference(batch, i, table, found[i], changed))
    if by_number_alone:
        warn("rows are matched by their numbers, which is wrong if the table has been sorted since")
    return found


def _is_rewritten(name: str, batch: Table, table: Table) -> bool:
    """Say whether a spreadsheet has given a column's dates or numbers another form."""
    cells = [word for cell in batch.column(batch.position(name)) if (word := comparable(cell))]
    if not all(re.search(r"\d", word) and len(word) < 32 for word in cells):
        return False
    known = {cell for (cell,) in comparable_rows(table, [table.position(name)])}
    if (strangers := sum(word not in known for word in cells)) < max(2, len(cells) / 4):
        return False
    warn(f"column {name!r} differs from the table's in {strangers} rows, so the others match them")
    return True


def _are_other_numbers(batch: Table, i: int, table: Table, row: int, name: str) -> bool:
    """Say whether two cells are numbers that differ by more than the batch's rounding."""
    cells = batch.rows[i][batch.position(name)], table.rows[row][table.position(name)]
    try:
        theirs, ours = (Decimal(comparable(cell)) for cell in cells)
        step = Decimal(1).scaleb(int(theirs.normalize().as_tuple().exponent))
        return abs(theirs - ours) > (step if abs(ours) >= 1e11 else min(step, Decimal(1)) / 2)
    except (ArithmeticError, ValueError):
        return False


def _difference(batch: Table, i: int, table: Table, row: int | None, names: list[str]) -> str:
    message = f"its row {batch.numbers[i]} is not in the table"
    for name in names if row is not None else ():
        assert row is not None
        pair: list[Any] = [
            batch.rows[i][batch.position(name)],
            table.rows[row][table.position(name)],
        ]
        if comparable(pair[0]) != comparable(pair[1]):
            theirs, ours = (text(cell)[:60] for cell in pair)
            message += (
                f": its {tidy(name)!r} is {theirs!r}, but row {table.numbers[row]} has {ours!r}"
            )
            break
    return f"{message}. Make the two agree, or empty that label"
