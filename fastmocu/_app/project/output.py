"""Rows of the table as they are given back, with their numbers and predictions."""

import itertools
import math
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from fastmocu._app.project.table_learner import TableLearner
from fastmocu._tables.cells import counted, folded, tidy
from fastmocu._tables.sheets import Rows
from fastmocu._tables.table import Table
from fastmocu._tables.writing import unused_name
from fastmocu.models._predictor import Predictor

Columns = dict[str, list[Any]]

_ADDED = re.compile(
    r"(probability( of .+)?|low|high|accepted|confident|final .+|source|unfamiliar)( \d+)?"
)


def without_columns(rows: Rows, positions: Iterable[int]) -> Rows:
    """Take the table's columns at these positions out of rows that were `laid_out`."""
    gone = {position + 1 for position in positions}
    return [[cell for i, cell in enumerate(row) if i not in gone] for row in rows]


def laid_out(table: Table, positions: Iterable[int], added: Columns) -> Rows:
    """Return a header and these rows, each after its number and before its `added` cells."""
    names = [unused_name("row", table.names), *table.names]
    names += [unused_name(name, names) for name in added]
    return [
        names,
        *([table.numbers[i], *table.rows[i], *(c[i] for c in added.values())] for i in positions),
    ]


def earlier_predictions(table: Table) -> list[int]:
    """Find the columns that `predict` or `apply` added, if one of them wrote the table."""
    names = [folded(name) for name in table.names]
    labels = {names[table.label], re.sub(r"^final (.+?)( \d+)?$", r"\1", names[table.label])}
    predicted = f"predicted ({'|'.join(map(re.escape, labels))})"
    added: list[int] = []
    runs = 0
    for i, (name, after) in enumerate(itertools.pairwise(names)):
        if re.fullmatch(rf"{predicted}( \d+)?", name) and _ADDED.fullmatch(after):
            following = itertools.takewhile(_ADDED.fullmatch, names[i + 1 :])
            added, runs = [*added, *range(i, i + 1 + len(list(following)))], runs + 1
    numbering = names[:runs]  # each run puts one in front
    # If the final labels are learned from, the column that they came from gives them away too.
    added += [i for i, name in enumerate(names) if runs and name in labels and i != table.label]
    return added + [i for i, name in enumerate(numbering) if re.fullmatch(r"row( \d+)?", name)]


def predictions(
    table: Table, source: TableLearner, probabilities: bool, precision: float | None
) -> tuple[Columns, str]:
    """Return the columns that `predict` adds, and a summary of any accepted rows."""
    record, column = source.record, tidy(table.names[table.label])
    refuse_unless_trained(source, column)
    added = predicted(source.predictor, None, column, source.name, source.cell, probabilities)
    summary = ""
    if precision is not None:
        verdicts = dict.fromkeys((found := source.acceptance(precision)).rows.tolist(), "yes")
        verdicts |= dict.fromkeys(record.by_row, "")
        added["accepted"] = [verdicts.get(row, "no") for row in range(len(table.rows))]
        left = len(table.rows) - len(verdicts)
        summary = f"Accepted {counted(len(found.rows), 'row')}, and left {left:,}."
        summary += f" {found.advice()}".rstrip() * bool(left)
    if source.task.certify is not None:
        summary = f"{source.report()._verdict} {summary}".rstrip()
    return added | final(added, source.final_labels(), column), summary


def refuse_unless_trained(source: TableLearner, column: str) -> None:
    if not source.can_predict:
        raise ValueError(f"column {column!r} has no labels yet, outside any audit. Label some rows")


def predicted(
    predictor: Predictor,
    X: Any,
    column: str,
    name: Callable[[Any], Any],
    cell: Callable[[Any], Any],
    probabilities: bool,
) -> Columns:
    """Return the model's own columns for these rows.

    `name` gives a class as it is shown, and `cell` a prediction as it is written.
    """
    labels = predictor.record.labels
    if not predictor.has_classes:
        digits = _digits([label.value for label in labels])
        found = predictor.best(X), *predictor.interval(X, 0.9).T
        rounded = ([float(f"{value:.{digits}g}") for value in values] for values in found)
        return dict(zip((f"predicted {column}", "low", "high"), rounded, strict=True))
    best, confidence, probs = predictor.decided(X)
    added = {
        f"predicted {column}": list(map(cache(cell), best)),
        "probability": confidence.round(4).tolist(),
    }
    each = zip(map(name, predictor.classes), probs.T, strict=True) if probabilities else ()
    return added | {f"probability of {own}": p.round(4).tolist() for own, p in each}


def final(added: Columns, given: dict[int, Any], column: str) -> Columns:
    """Return people's labels where they are `given`, and else the predictions, and say which."""
    own = added[f"predicted {column}"]
    return {
        f"final {column}": [given.get(row, label) for row, label in enumerate(own)],
        "source": ["person" if row in given else "model" for row in range(len(own))],
    }


def _digits(values: list[float]) -> int:
    """Count the digits that show a ten-thousandth of the values' range."""
    span, size = max(values) - min(values), max(map(abs, values))
    return min(15, 5 + math.ceil(math.log10(size / span))) if span else 15
