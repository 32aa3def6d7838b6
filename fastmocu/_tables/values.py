"""A label column that holds measurements."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastmocu._tables.annotations import unwrapped
from fastmocu._tables.cells import listed, marks_gap, refuse_all, text, tidy
from fastmocu._tables.labels import SKIP, Answer, LabelColumn, Labelled, written
from fastmocu._tables.table import Table


class NumberColumn(LabelColumn):
    def __init__(self, low: float, high: float) -> None:
        self.declared, self._low, self._high = {}, max(low, -1e60), min(high, 1e60)

    def answer(self, cell: Any) -> Answer | None:
        if not (typed := written(cell)) or marks_gap(typed):
            return None
        if type(cell) in (int, float):
            return Answer(typed, float(cell))
        with contextlib.suppress(ValueError):
            return self.column(Table(["label"], [[cell]], [0], 0, "", ""))[0].get(0)
        return Answer(typed, typed)

    def column(self, table: Table) -> tuple[dict[int, Answer], str]:
        """Read them as any column of numbers is read, in the table's notation and in one unit."""
        from fastmocu._tables import numbers, series, units  # they need pandas

        cells = table.column(table.label)
        is_skipped = np.array([tidy(cell) == SKIP for cell in cells])
        rows: Any = [[unwrapped(cell)] for cell in cells]
        alone = table._replace(names=[table.names[table.label]], rows=rows, label=0)
        column = series.column_of(alone.frame([0]), 0, True).mask(is_skipped)
        column = units.without_unit(column, unit := units.only_unit(column))
        columns = [column]
        if not numbers.marks_shown(column) and column.astype(str).str.contains("[.,]").any():
            others = (i for i in range(len(table.names)) if i != table.label)
            texts = ([tidy(cell) or None for cell in table.column(i)] for i in others)
            columns += [series.pd.Series(own, dtype=object) for own in texts]
        mark = numbers.usual_marks(list(map(numbers.marks_shown, columns)), table.separator)[0]
        is_text = column.map(lambda cell: isinstance(cell, str)).astype(bool)
        values = numbers.numbers(column, mark, numbers.holds_times(column[is_text]), True)
        rows = np.flatnonzero(is_skipped | ~np.isnan(values)).tolist()
        found = (SKIP if is_skipped[row] else float(values[row]) for row in rows)
        return {
            row: Answer(written(cells[row]), y) for row, y in zip(rows, found, strict=True)
        }, unit

    def refuse_bad(self, answers: Iterable[tuple[int, Answer]]) -> None:
        words, outside = [], []
        for number, (typed, value) in answers:
            if isinstance(value, str):
                words += [f"{typed!r} (row {number})"] * (value != SKIP)
            elif not self._low <= value <= self._high:
                outside.append(f"{typed!r} (row {number})")
        ends = f"{self._low:g} to {self._high:g}"
        refuse_all(
            [f"the label {listed(words)} is not a number"] * bool(words)
            + [f"the label {listed(outside)} is outside the range {ends}"] * bool(outside)
        )

    def names(self, record: Labelled) -> dict[Any, str]:
        return {False: "below", True: "above"}

    def to_log(self, answer: Answer) -> dict[str, Any]:
        is_plain = answer.typed == text(answer.value)
        return {"label": answer.value} | ({} if is_plain else {"typed": answer.typed})

    def logged(self, told: dict[str, Any]) -> Answer | None:
        answer = self.answer(told["label"])
        return answer and answer._replace(typed=told.get("typed", answer.typed))

    def cell(self, answer: Answer, unit: str, mark: str) -> Any:
        if not unit or answer.value == SKIP:
            return answer.value
        return f"{text(answer.value).replace('.', mark or '.')} {unit}"
