"""Rows that a command gives back: in a file, or on standard output."""

import csv
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastmocu._app.cli.messages import harmless, print_note
from fastmocu._tables.cells import counted
from fastmocu._tables.table import Table
from fastmocu._tables.writing import inert, write_table


def write_rows(rows: Iterable[list[Any]], like: Table, out: Path | None, source: Path) -> None:
    """Give back a header and rows in the dialect of the table `like`, which is in `source`."""
    rows = list(rows)
    if out is not None:
        write_table(rows, out, like, source)
        print_note(f"Wrote {counted(len(rows) - 1, 'row')} to {out}")
        return
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's may lack the user's letters
    shown = ([harmless(inert(cell).replace("\r\n", "\n")) for cell in row] for row in rows)
    csv.writer(sys.stdout, lineterminator="\n").writerows(shown)
