"""Rows of the table as they are given back, with their numbers and predictions."""

import math
from collections.abc import Iterable
from typing import Any

from fastmocu._app.project.table_learner import LEVEL, TableLearner
from fastmocu._tables.cells import counted, tidy
from fastmocu._tables.sheets import Rows
from fastmocu._tables.table import Table
from fastmocu._tables.writing import unused_name

Columns = dict[str, list[Any]]


def laid_out(table: Table, positions: Iterable[int], added: Columns) -> Rows:
    """Return a header and these rows, each after its number and before its `added` cells."""
    names = [unused_name("row", table.names), *table.names]
    names += [unused_name(name, names) for name in added]
    return [
        names,
        *([table.numbers[i], *table.rows[i], *(c[i] for c in added.values())] for i in positions),
    ]


def predictions(
    table: Table, source: TableLearner, probabilities: bool, precision: float | None
) -> Columns:
    """Return the columns that `predict` adds."""
    predictor, record = source.predictor, source.record
    column = tidy(table.names[table.label])
    if not record.training:
        raise ValueError(f"column {column!r} has no labels yet, outside any audit. Label some rows")
    if not source.goal.has_classes:
        digits = _digits([label.value for label in record.labels])
        found = predictor.best(None), *predictor.interval(None, 0.9).T
        rounded = ([float(f"{value:.{digits}g}") for value in values] for values in found)
        return dict(zip((f"predicted {column}", "low", "high"), rounded, strict=True))
    probs, names = (
        predictor.probabilities(None),
        list(map(source.name, source.model.classes.tolist())),
    )
    if len(names) == 1:  # no other class is known, but one may come: Laplace's rule of succession
        probs = probs * (len(record.labels) + 1) / (len(record.labels) + 2)
    added = {
        f"predicted {column}": [names[i] for i in probs.argmax(axis=1)],
        "probability": probs.max(axis=1).round(4).tolist(),
    }
    if probabilities:
        added |= {
            f"probability of {n}": p.round(4).tolist() for n, p in zip(names, probs.T, strict=True)
        }
    if precision is not None:
        verdicts = dict.fromkeys(source.goal.accept(predictor, precision, LEVEL).tolist(), "yes")
        verdicts |= dict.fromkeys(record.by_row, "")
        added["accepted"] = [verdicts.get(row, "no") for row in range(len(probs))]
    return added


def acceptance(verdicts: list[str]) -> str:
    """Sum up the column of accepted rows."""
    more = " A larger audit may vouch for more." * ("no" in verdicts)
    accepted = counted(verdicts.count("yes"), "row")
    return f"Accepted {accepted}, and left {verdicts.count('no'):,}.{more}"


def _digits(values: list[float]) -> int:
    """Count the digits that show a ten-thousandth of the values' range."""
    span, size = max(values) - min(values), max(map(abs, values))
    return min(15, 5 + math.ceil(math.log10(size / span))) if span else 15
