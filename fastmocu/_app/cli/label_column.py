"""Which column has the labels, if the table has none of the name that was given."""

import sys
from pathlib import Path

from fastmocu._app.cli.messages import print_note
from fastmocu._app.project.log import Log
from fastmocu._tables.cells import folded, listed
from fastmocu._tables.names import NoColumn, near_spellings
from fastmocu._tables.pictures import table_of_folder
from fastmocu._tables.table import Table, read_table

_TO_BEGIN = "To start labelling in a new column of that name, add --new"


def labelled_table(path: Path, label: str, numeric: bool, is_new: bool, offers: bool) -> Table:
    """Read the table. A column that `is_new`, or that the log has begun, need not be in its file.

    If it `offers` to begin one, someone at a terminal is asked. Otherwise that is done only if no
    other column may have been meant.
    """
    missing = None
    try:
        table = table_of_folder(path, label) if path.is_dir() else read_table(path, label, numeric)
        if not table.lacks_label:
            return table
    except NoColumn as error:
        missing = error
    begun = [entry["column"] for entry in Log(path).new_entries() if "begun" in entry]
    is_new |= folded(label) in map(folded, begun)
    if missing and not (is_new or offers or near_spellings(label, begun)):
        raise ValueError(f"{missing}. {_TO_BEGIN}")
    if missing:
        table = read_table(path, label, numeric, begin=True)
    near = [] if is_new else near_spellings(label, [*table.names[:-1], *begun])
    if offers and not is_new and (missing or near) and sys.stdin and sys.stdin.isatty():
        chosen = _chosen(path, label, near)
        return table if chosen == label else labelled_table(path, chosen, numeric, False, False)
    if near:
        meant = listed(list(map(repr, near)))
        raise ValueError(
            f"{path}: no column is called {label!r}. Did you mean {meant}? {_TO_BEGIN}"
        )
    return table


def _chosen(path: Path, label: str, near: list[str]) -> str:
    """Ask at the terminal. The table is not written to, whatever the answer."""
    print_note(f"{path.name} has no column {label!r}.")
    offers = {name: f"Did you mean {name!r}?" for name in near[:3]}
    for name, question in (offers | {label: f"Begin a new column {label!r}?"}).items():
        print_note(f"{question} [Y/n]")
        if (answer := sys.stdin.readline()) and answer.strip().lower() in ("", "y", "yes"):
            return name
    raise ValueError("no column was chosen for the labels")
