"""The label column: which rows are labelled, which are skipped, and what the classes are."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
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
    unit: str = ""  # that the numbers were written with

    def name(self, key: str) -> str:
        """Return a class's commonest spelling."""
        return self.spellings[key].most_common(1)[0][0]


def read_labels(table: Table, allowed: Mapping[str, str]) -> Labels:
    """Sort a table's rows by their labels, and warn of those that may be mistakes.

    If some classes are `allowed`, under their keys, any other label is an error instead.
    """
    name, cells = table.names[table.label], list(map(written, table.column(table.label)))
    keys = [key_of(cell) for cell in cells]
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    for key, cell in zip(keys, cells, strict=True):
        forms[key][cell] += 1
    named = (key for key in forms if key not in ("", SKIP))
    classes = sorted(key for key in named if key in allowed or not marks_gap(key))
    if (
        not allowed
        and sum(bool(re.fullmatch(r"-?\d*[.,]\d+", key)) for key in classes) > _MOST_FRACTIONS
    ):
        raise ValueError(
            f"column {name!r} holds measurements, and not classes. Add --numeric, or name another "
            "with --label"
        )
    spellings = {key: forms[key] for key in classes}
    rows = [i for i, key in enumerate(keys) if key in spellings]
    skipped = [i for i, key in enumerate(keys) if key == SKIP]
    first_row = dict(zip(reversed(keys), reversed(table.numbers), strict=True))
    mentions = {key: f"{next(iter(forms[key]))!r} (row {first_row[key]})" for key in forms}
    if allowed:
        _refuse_others([key for key in mentions if key in spellings], allowed, mentions)
        _warn_of_spellings({key: mentions[key] for key in mentions.keys() - allowed.keys()})
        return Labels(rows, [keys[i] for i in rows], skipped, spellings)
    _warn_of_spellings(mentions)
    warn_of_case(Counter(cells[i] for i in rows), name, "class")
    for doubt in doubts(Counter(keys[i] for i in rows), mentions.__getitem__, typed=True):
        warn(doubt)
    return Labels(rows, [keys[i] for i in rows], skipped, spellings)


def written(cell: Any) -> str:
    """Return a label's text. Labelling tools export a list, which is empty if there is none."""
    return "; ".join(map(text, cell if isinstance(cell, list) else [cell])).strip()


def key_of(cell: str) -> str:
    """Fold a label, and drop a whole number's decimals or an apostrophe before a formula."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", unguarded(folded(cell)))


def unguarded(label: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from taking a label for a formula."""
    return re.sub(r"^'(?=[-=+@])", "", label)


def _refuse_others(keys: list[str], allowed: Mapping[str, str], mentions: dict[str, str]) -> None:
    for key in keys:
        if key not in allowed:
            close = difflib.get_close_matches(key, allowed, n=1)
            hint = f". Did you mean {allowed[close[0]]!r}?" if close else ""
            raise ValueError(f"the label {mentions[key]} is none of the --classes{hint}")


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
