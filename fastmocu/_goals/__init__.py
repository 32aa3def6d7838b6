"""What a learner is after, and what its labels show about that. docs/finishing.md has the method.

A `Goal` says how to ask, when to stop and what to report. It joins the record of labels with a
model's predictions into `evidence`, from which `betting` bounds sums over the pool. Those bounds
give the `report` and the rows for `accepting`. Nothing here fits a model.
"""
