"""A table that is being labelled, as the table commands and the page share it.

The `log` beside the table knows rows by their `keys`. `answers` joins its labels to the table's
own, and `batch` finds the rows of a file that was typed into. A `table_learner` follows those
labels towards the `goal`, and `output` lays out its rows. Nothing here writes to the table.
"""
