"""A table that is being labelled, as the table commands and the page share it.

The `log` beside the table names `rows` by their places in snapshots of the table's `fingerprints`,
and `matching` finds them again. `answers` turns the log and the table's own labels into one record,
which the `journal` adds to and a `table_learner` follows. `batch` finds the rows of a file that was
typed into, and `output` lays rows out. Nothing here writes to the table.
"""
