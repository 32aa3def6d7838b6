"""A row as the page shows it, the pictures that its cells name, and the search for rows."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from fastmocu._features.scripts import spaced
from fastmocu._tables.cells import folded, text, tidy
from fastmocu._tables.pictures import file_of, is_picture
from fastmocu._tables.table import Table

_LONG = 60  # letters, from which a cell is a paragraph
_BEFORE = 60  # letters that a search shows before a match


class Cards:
    def __init__(self, table: Table, folder: Path, hidden: set[int]) -> None:
        self._table, self._folder = table, folder.resolve()
        shown = [i for i in range(len(table.names)) if i not in hidden]
        shown = [i for i in shown if any(text(row[i]).strip() for row in table.rows)]
        # Short cells of a column of sentences are paragraphs too, so that the layout stays still.
        sample = table.rows[:: max(1, len(table.rows) // 200)]
        words = {i: sum(len(spaced(text(row[i])).split()) for row in sample) for i in shown}
        self._shown, self._prose = shown, {i for i in shown if words[i] >= 6 * len(sample)}

    def fields(self, row: int) -> list[dict[str, Any]]:
        found = []
        for i in self._shown:
            cell = text(self._table.rows[row][i])
            field: dict[str, Any] = {"name": tidy(self._table.names[i]), "text": cell, "column": i}
            kind = "long" if i in self._prose or len(cell) > _LONG else "short"
            if is_picture(cell):
                picture = self.picture(row, i)
                kind, field["problem"] = "image", picture if isinstance(picture, str) else None
            found.append(field | {"kind": kind})
        return found

    def picture(self, row: int, column: int) -> Path | str:
        """Return the picture that a cell names, or the reason why it is not shown.

        It must be named within the table's folder, where links may lead anywhere.
        """
        if column not in self._shown or not is_picture(cell := self._table.rows[row][column]):
            return "The cell names no picture"
        if "://" in cell:
            return "It is on the web, and this page loads nothing from elsewhere"
        path = Path(os.path.normpath(file_of(cell, self._folder)))
        if not path.is_relative_to(self._folder):
            return "It lies outside the table's folder. Name it through a link in that folder"
        if not os.path.isfile(path) or not is_picture(os.path.realpath(path)):
            return f"There is no such picture in {self._folder}"
        return path

    @cached_property
    def _texts(self) -> list[str]:
        return [folded(" · ".join(text(row[i]) for i in self._shown)) for row in self._table.rows]

    def search(self, words: str) -> list[int]:
        """List the rows that have all these words, in any case."""
        wanted = folded(words).split()
        return [r for r, own in enumerate(self._texts) if wanted and all(w in own for w in wanted)]

    def excerpt(self, row: int, words: str = "") -> str:
        """Return the start of a row's cells, the long ones first, or the part with a word."""
        order = sorted(self._shown, key=lambda i: i not in self._prose)
        whole = " · ".join(filter(None, (tidy(self._table.rows[row][i]) for i in order)))
        start = max(folded(whole).find([*folded(words).split(), ""][0]) - _BEFORE, 0)
        start = whole.find(" ", start, start + 20) + 1 or start if start else 0
        return "…" * bool(start) + whole[start : start + 300]
