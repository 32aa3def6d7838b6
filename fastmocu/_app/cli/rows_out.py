"""Rows that a command gives back: in a file, or on standard output."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastmocu._app.cli.messages import harmless, print_note
from fastmocu._tables.cells import counted
from fastmocu._tables.dialect import output
from fastmocu._tables.table import Table
from fastmocu._tables.writing import write_table


def write_rows(rows: Iterable[list[Any]], like: Table, out: Path | None, source: Path) -> None:
    """Give back a header and rows in the dialect of the table `like`, which is in `source`.

    They are never all held at once. If `rows` raises an error, nothing is written or printed.
    """
    if out is not None:
        print_note(f"Wrote {counted(write_table(rows, out, like, source), 'row')} to {out}")
        return
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's may lack the user's letters
    with output(rows, like) as taken:
        for line in taken.lines(like.separator or ","):
            print(harmless(line.replace("\r\n", "\n")))
