"""A label column that holds measurements."""

import numpy as np

from fastmocu._tables import numbers, series, units
from fastmocu._tables.cells import tidy
from fastmocu._tables.labels import SKIP, Labels
from fastmocu._tables.table import Table


def read_values(table: Table) -> Labels:
    """Read the labels as any column of numbers is read, in the table's notation and in one unit."""
    is_skipped = np.array([tidy(cell) == SKIP for cell in table.column(table.label)])
    column = series.column_of(table.frame([table.label]), 0, True).mask(is_skipped)
    column = units.without_unit(column, unit := units.only_unit(column))
    columns = [column]
    if not numbers.marks_shown(column):
        others = (i for i in range(len(table.names)) if i != table.label)
        texts = ([tidy(cell) or None for cell in table.column(i)] for i in others)
        columns += [series.pd.Series(cells, dtype=object) for cells in texts]
    mark = numbers.usual_marks(columns, table.separator)[0]
    is_text = column.map(lambda cell: isinstance(cell, str)).astype(bool)  # the log's are numbers
    values = numbers.numbers(column, mark, numbers.holds_times(column[is_text]))
    rows = np.flatnonzero(~np.isnan(values))
    return Labels(
        rows.tolist(), values[rows].tolist(), np.flatnonzero(is_skipped).tolist(), {}, unit
    )
