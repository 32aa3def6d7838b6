"""The label column: which rows are labelled, which are skipped, and what the classes are."""

import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from fastmocu._tables.cells import folded, lookalikes, marks_gap, text, warn, warn_of_case
from fastmocu._tables.doubts import doubts
from fastmocu._tables.table import Table

SKIP = "?"
_MOST_FRACTIONS = 20  # with more kinds, they are measurements and not grades


class Labels(NamedTuple):
    rows: list[int]  # positions in the table
    keys: list[Any]  # their numbers, or their classes in the form that all spellings share
    skipped: list[int]
    spellings: dict[str, Counter[str]]  # how often each class is written in each way

    def name(self, key: str) -> str:
        """Return a class's commonest spelling."""
        return self.spellings[key].most_common(1)[0][0]


def read_labels(table: Table) -> Labels:
    """Sort a table's rows by their labels, and warn of those that may be mistakes."""
    name, cells = table.names[table.label], list(map(_written, table.column(table.label)))
    keys = [key_of(cell) for cell in cells]
    written: dict[str, Counter[str]] = defaultdict(Counter)
    for key, cell in zip(keys, cells, strict=True):
        written[key][cell] += 1
    classes = sorted(key for key in written if key not in ("", SKIP) and not marks_gap(key))
    if sum(bool(re.fullmatch(r"-?\d*[.,]\d+", key)) for key in classes) > _MOST_FRACTIONS:
        raise ValueError(
            f"column {name!r} holds measurements, and not classes. Add --numeric, or name another "
            "with --label"
        )
    spellings = {key: written[key] for key in classes}
    rows = [i for i, key in enumerate(keys) if key in spellings]
    skipped = [i for i, key in enumerate(keys) if key == SKIP]
    first_row = dict(zip(reversed(keys), reversed(table.numbers), strict=True))
    mentions = {key: f"{next(iter(written[key]))!r} (row {first_row[key]})" for key in written}
    _warn_of_spellings(mentions)
    warn_of_case(Counter(cells[i] for i in rows), name, "class")
    for doubt in doubts(Counter(keys[i] for i in rows), mentions.__getitem__, typed=True):
        warn(doubt)
    return Labels(rows, [keys[i] for i in rows], skipped, spellings)


def _written(cell: Any) -> str:
    """Return a label's text. Labelling tools export a list, which is empty if there is none."""
    return "; ".join(map(text, cell if isinstance(cell, list) else [cell])).strip()


def key_of(cell: str) -> str:
    """Fold a label, and drop a whole number's decimals or an apostrophe before a formula."""
    return re.sub(r"^(-?\d+)[.,]00?$|^'(?=[-=+@])", r"\1", folded(cell))


def _warn_of_spellings(mentions: dict[str, str]) -> None:
    for key, mention in mentions.items():
        if marks_gap(key):
            warn(
                f"{mention} counts as unlabelled. If it is a class, give it another name; to skip "
                f"a row, write {SKIP}"
            )
        elif re.fullmatch(r"none|-|\?\?+", key):
            warn(f"{mention} counts as a class. If it means unlabelled, empty those cells")
    for one, other in lookalikes(key for key in mentions if not marks_gap(key)):
        warn(
            f"{mentions[one]} and {mentions[other]} count as two classes. If they are one, spell "
            "them alike"
        )
