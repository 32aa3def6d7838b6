"""Tables in files and in data frames, read by the one set of rules in `cells`.

A file becomes a `table.Table` through `table.read_table`, or several through `table.table_parts`.
It is read as `sheets`, in which `layout` finds the table, or as `records`. `labels` and `values`
read its labels, `Table.frame` gives its other columns as a data frame, and `writing.write_table`
saves rows. `series`, `numbers`, `units`, `dates` and `codes` read a frame's columns, and alone
import pandas when imported. `doubts` questions labels from any source.
Bad input is a `ValueError` and a doubt is a `UserWarning`: nothing here prints.
"""
