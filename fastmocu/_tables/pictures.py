"""Cells that name picture files, and a folder of pictures as a table."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fastmocu._sampling import evenly
from fastmocu._tables.cells import folded, marks_gap, text, warn
from fastmocu._tables.table import Table

# No SVG, which can hold a script.
SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".avif", ".tif", ".tiff")


def is_picture(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower().endswith(SUFFIXES)


def names_pictures(cells: Sequence[Any]) -> bool:
    """Say whether most of a column's filled cells are the names of picture files."""
    filled = list(filter(None, cells))
    sample = [filled[i] for i in evenly(len(filled), 200)]
    return sum(map(is_picture, sample)) > 0.8 * len(sample)


def folder_of(table: Path) -> Path:
    """Return the folder from which a table's cells name their files."""
    return (table if table.is_dir() else table.parent).resolve()


def file_of(cell: Any, folder: Path) -> str:
    """Return the full name of the file that a cell names, or "" if it is empty."""
    name = text(cell).strip().replace("\\", "/")
    # Two slashes would name another machine's file.
    return (
        ""
        if marks_gap(name)
        else name and str(folder / (name.lstrip("/") if name.startswith("//") else name))
    )


def with_files(frame: Any, columns: Sequence[str], folder: Path) -> Any:
    """Give the pictures in these columns of a data frame their full names."""
    for name in columns:
        frame[name] = [file_of(cell, folder) for cell in frame[name]]
    return frame


def warn_of_unread(rows: Iterable[Any]) -> None:
    for row in rows:
        warn(f"the picture of row {row} is missing or damaged, so it counts as a gap")


def table_of_folder(folder: Path, label: str, column: str = "picture") -> Table:
    """Make a row of each picture in a folder or below it, with an empty label."""
    names = []
    for inner, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found = (Path(inner, name) for name in files if is_picture(name) and name[0] != ".")
        names += [path.relative_to(folder).as_posix() for path in found]
    if not names:
        raise ValueError(f"{folder} is a folder with no pictures. Name a table, or one with some")
    header = ["file" if folded(label) == folded(column) else column, label]
    rows = [[name, ""] for name in sorted(names)]
    return Table(
        header,
        rows,
        list(range(2, len(rows) + 2)),
        1,
        "",
        "(a folder of pictures)",
        lacks_label=True,
    )
