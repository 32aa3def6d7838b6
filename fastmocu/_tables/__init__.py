"""Tables in files and in data frames, read by the one set of rules in `cells`.

A file becomes a `table.Table` through `table.read_table`. `labels` and `values` read its labels,
`Table.frame` its other columns as a data frame, and `writing.write_table` saves rows. A data frame
becomes features through `encoding.Encoding`, whose modules alone import pandas when imported.
`doubts` questions labels from any source.
Bad input is a `ValueError` and a doubt is a `UserWarning`: nothing here prints.
"""
