"""What `Learner.plot` draws of a model."""

from functools import partial
from typing import Any

import numpy as np

from fastmocu import _checks, _plot
from fastmocu._select import box


def figure_of(learner: Any, bounds: Any) -> Any:
    model = learner.model
    if (n_inputs := model._inputs().n_inputs()) > 2:
        raise ValueError(f"plot shows one or two inputs, but the model has {n_inputs}")
    points, log = learner.points, model._knowledge.labels
    whole = np.c_[points.min(axis=0), points.max(axis=0)]
    limits = box.checked_bounds(whole if bounds is None else bounds, n_inputs)
    _checks.refuse(limits[:, 0] == limits[:, 1], limits[:, 0], "bounds", "a plot needs a range")
    learner.predict(points[:1])  # refuses a model with no label, before a figure is made
    if model._outline.is_numeric:
        chances = None if model._threshold is None else learner.predict_proba
        functions = model._means, learner.predict_interval, chances, model._threshold
        return _plot.plot_numbers(_plot.Numbers(*functions, points[log.rows], log.values), limits)
    functions = learner.predict_proba, partial(model.sample, seed=0), model.classes, model.outcomes
    return _plot.plot(_plot.Subject(*functions, points[log.rows], log.outcomes), limits)
