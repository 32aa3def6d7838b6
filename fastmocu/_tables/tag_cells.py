"""A cell of tags: the names in it, and the form in which a table writes them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fastmocu._tables.annotations import Listed, unwrapped
from fastmocu._tables.cells import folded, text, unguarded

_SEPARATOR = re.compile(r"\s*[|;\n；｜]\s*")  # noqa: RUF001
_NUMBERS = re.compile(r"\[\s*\d+([\s,]+\d+)*\s*\]")
_NO_TAG = re.compile(r"none|\(none\)|no[ _-]?tags?|-")


def means_no_tag(name: str) -> bool:
    return bool(_NO_TAG.fullmatch(folded(name)))


def names_in(cell: Any) -> list[str] | None:
    """List the tags as they are written, or return None for a cell that is empty."""
    if isinstance(found := _unwrapped(cell), Listed):
        return found.items and [name for item in found.items if (name := item.strip())]
    return list(filter(None, _SEPARATOR.split(unguarded(text(found).strip())))) or None


def _unwrapped(cell: Any) -> Any:
    """As a class, [0, 5] names a band. Here it lists two tags."""
    is_numbered = isinstance(cell, str) and _NUMBERS.fullmatch(cell.strip())
    found = unwrapped(re.findall(r"\d+", cell) if is_numbered else cell)
    return (
        Listed.of([text(found)])
        if isinstance(cell, list) and type(found) in (int, float)
        else found
    )


def as_typed(cell: Any) -> str:
    """Return text that has the same `names_in` it."""
    if isinstance(cell, list | dict | Listed):
        return "" if (names := names_in(cell)) is None else json.dumps(names, ensure_ascii=False)
    return text(cell).strip()


class TagForm(NamedTuple):
    style: str = "|"  # a separator, or one of the kinds of list that `style_of` finds
    none: str = "none"  # for a row with no tag, unless the style is a list
    lists_none: bool = False  # whether a list has it too, as an empty one means no label
    lists_numbers: bool = False  # whether a list has whole numbers as such, and not as text

    def seen_in(self, cells: Iterable[Any], holds_lists: bool) -> "TagForm":
        """Return the form that most of these cells have. This one stands where they show none."""
        filled = [cell for cell in cells if cell is not None and cell != ""]
        styles = Counter(filter(None, map(style_of, filled)))
        marks = Counter(cell for cell in filled if isinstance(cell, str) and means_no_tag(cell))
        usual = "list" if holds_lists else self.style if self.style not in _OBJECTS else "json"
        lists = (text(cell) for cell in filled if isinstance(cell, list | str))
        return TagForm(
            max(styles, key=styles.__getitem__, default=usual),
            max(marks, key=marks.__getitem__, default=self.none),
            self.lists_none,
            any(map(_NUMBERS.fullmatch, lists)) if styles else self.lists_numbers,
        )

    def cell(self, names: Sequence[str]) -> Any:
        names, style = list(names) or [self.none] * self.lists_none, self.style
        if style.startswith("choices") and len(names) == 1 and names_in(names[0]) == names:
            return names[0]  # as Label Studio writes it
        found: Any = {"choices": names} if style.startswith("choices") else names
        if self.lists_numbers and all(re.fullmatch(r"0|[1-9][0-9]{0,14}", name) for name in names):
            found = list(map(int, names))
        if style in _OBJECTS:
            return found
        if _SEPARATOR.fullmatch(style):
            joined = style.join(names) or self.none
            if not names or names_in(joined) == names:
                return joined
        return repr(found) if style == "python" else json.dumps(found, ensure_ascii=False)


_OBJECTS = ("list", "choices object")


def style_of(cell: Any) -> str | None:
    if isinstance(cell, list | dict | Listed):
        return "choices object" if isinstance(cell, dict) else "list"
    if not isinstance(_unwrapped(cell), Listed):
        return (found := _SEPARATOR.search(text(cell).strip())) and found[0]
    start = cell.replace(" ", "")[:2]
    return "choices" if start[0] == "{" else "python" if start == "['" else "json"
