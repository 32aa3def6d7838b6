"""A row as the page shows it, and the images that its cells name."""

from pathlib import Path
from typing import Any

from fastmocu._features.scripts import spaced
from fastmocu._tables.cells import text, tidy
from fastmocu._tables.table import Table

# No SVG, which can hold a script.
_IMAGES = {
    ".jpg": "jpeg",
    **{f".{kind}": kind for kind in ("jpeg", "png", "gif", "webp", "bmp", "avif")},
}
_LONG = 60  # letters, from which a cell is a paragraph


class Cards:
    def __init__(self, table: Table, folder: Path, hidden: set[int]) -> None:
        self._table, self._folder = table, folder.resolve()
        self._shown = [i for i in range(len(table.names)) if i not in hidden]
        # Short cells of a column of sentences are paragraphs too, so that the layout stays still.
        sample = table.rows[:: max(1, len(table.rows) // 200)]
        words = {i: sum(len(spaced(text(row[i])).split()) for row in sample) for i in self._shown}
        self._prose = {i for i in self._shown if words[i] >= 6 * len(sample)}

    def fields(self, row: int) -> list[dict[str, Any]]:
        found = []
        for i in self._shown:
            cell = text(self._table.rows[row][i])
            kind = "long" if i in self._prose or len(cell) > _LONG else "short"
            kind = "image" if self.image(row, i) else kind
            found.append(
                {"name": tidy(self._table.names[i]), "text": cell, "kind": kind, "column": i}
            )
        return found

    def image(self, row: int, column: int) -> tuple[Path, str] | None:
        """Return the file that a cell names and its type, if it is an image within the folder."""
        if column not in self._shown:
            return None
        name = text(self._table.rows[row][column]).strip().replace("\\", "/")
        if not name.lower().endswith(tuple(_IMAGES)) or name.startswith("//"):  # another machine's
            return None
        try:
            path = (self._folder / name).resolve(strict=True)  # a link may lead out
            is_inside = path.is_relative_to(self._folder) and path.is_file()
        except (OSError, ValueError, RuntimeError):
            return None
        kind = _IMAGES.get(path.suffix.lower())
        return (path, f"image/{kind}") if is_inside and kind else None
