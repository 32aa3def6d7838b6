"""A label column whose cells list tags. Each tag is named, keyed and merged as a class is."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fastmocu._app.project.class_book import ClassBook
from fastmocu._labels.tags import tag_set
from fastmocu._tables.annotations import finished_rows, is_doccano
from fastmocu._tables.cells import text
from fastmocu._tables.labels import SKIP, Answer, key_of
from fastmocu._tables.table import Table
from fastmocu._tables.tag_cells import TagForm, as_typed, means_no_tag, names_in, style_of


class TagBook(ClassBook):
    """An answer's value is a set of tags, which is empty for a row that has none."""

    _FEWEST = 1

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__([name for name in names if not means_no_tag(name)])
        self.form, self._has_form = TagForm(), False
        self._split: dict[str, list[str] | None] = {}

    def _names_in(self, typed: str) -> list[str] | None:
        if typed not in self._split:
            names = [typed] if key_of(typed) in self.declared else names_in(typed)
            is_none = names and len(names) == 1 and means_no_tag(names[0])
            self._split[typed] = [] if is_none else names
        return self._split[typed]

    def answer(self, cell: Any) -> Answer | None:
        if (names := self._names_in(typed := as_typed(cell))) is None:
            return None
        values = [own.value for own in map(self.one, names) if own is not None]
        if values == [SKIP]:
            return Answer(SKIP, SKIP)
        return Answer(typed, tag_set(values)) if values or not names else None

    def column(self, table: Table) -> tuple[dict[int, Answer], str]:
        found, cells = super().column(table)[0], table.column(table.label)
        if not self._has_form:  # a table that is read in parts keeps the form of the first
            self.form, self._has_form = self.form.seen_in(cells, table.holds_lists), True
        for row in () if table.lacks_label else finished_rows(table.names, table.rows):
            if not text(cells[row]):
                found[row] = Answer("[]", ())
        if is_doccano(table.names):
            self.form = self.form._replace(lists_none=True)
            if table.names[table.label] == "label":  # it exports this for any row that is not done
                found = {row: answer for row, answer in found.items() if answer.typed != "[]"}
        return found, ""

    def batch_column(self, batch: Table) -> tuple[dict[int, Answer], str]:
        """It has a labelling tool's columns too, but its cells mean what a person typed."""
        return super().column(batch)[0], ""

    def singles(self, answers: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Answer]]:
        for number, answer in answers:
            if isinstance(answer.value, str):
                yield number, answer
            else:
                found = filter(None, map(self.one, self._names_in(answer.typed) or ()))
                yield from ((number, own) for own in {own.value: own for own in found}.values())

    def refuse_bad(self, answers: Iterable[tuple[int, Answer]]) -> None:
        super().refuse_bad(given := list(answers))
        has_separator = any(style_of(typed) for typed in {answer.typed for _, answer in given})
        known = {own.value for _, own in self.singles(given)}
        for number, answer in given:
            names = self._names_in(answer.typed) or []
            if len(names) > len(set(names)) and set(names) <= {"0", "1"}:
                raise ValueError(
                    f"{answer.typed!r} (row {number}) has a 0 or 1 for each tag. List the names of "
                    "the row's tags instead"
                )
            for _, (name, tag) in self.singles([(number, answer)] * (answer.value != SKIP)):
                if tag == SKIP or means_no_tag(name):
                    raise ValueError(
                        f"{answer.typed!r} (row {number}) has {name!r}, which is no tag and must "
                        "stand alone"
                    )
                parts = set(map(key_of, name.split(","))) if "," in name else None
                if parts and (parts & known or not has_separator) and tag not in self.declared:
                    raise ValueError(
                        f"{name!r} (row {number}) may be one tag or several. Part tags by | or ;, "
                        "or if that is one name, list the tags after --classes"
                    )

    def refuse_name(self, new: Answer, given: list[tuple[int, Answer]]) -> None:
        if self._names_in(new.typed) != [new.typed] or "," in new.typed:
            raise ValueError(f"{new.typed!r} would be read as no tag, or as several")
        super().refuse_name(new, given)

    def _problems(self, forms: dict[str, Counter[str]], mentions: dict[str, str]) -> Iterator[str]:
        return self._name_problems(forms, mentions)

    def cell(self, answer: Answer, unit: str, mark: str) -> Any:
        if answer.value == SKIP:
            return SKIP
        tags = (own for _, own in self.singles([(0, answer)]))
        return self.form.cell([self.listing(tag).name or name for name, tag in tags])
