"""The end of a project: a random audit, and what it shows. docs/finishing.md has the method.

`audit` is the record of the rows that were drawn, and `totals` bounds a sum over the pool from it.
`Evidence` is all else that a learner knows. From it come the `report`, the rows to `accept` and
the advice on `stopping`. Nothing here fits a model.
"""
