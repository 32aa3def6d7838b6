"""A picture of a model of one or two inputs: its prediction, its uncertainty and its trials."""

from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._extras import require
from fastmocu._select.box import checked_bounds
from fastmocu._types import Floats, Ints

_MARKERS = "xo^sDv<>ph"
_LISTED = 12  # outcomes in a legend


def figure_of(learner: Any, bounds: Any) -> Any:
    model = learner.model
    if model._outline.has_tags:
        raise ValueError("plot shows one class or number for each point, and so cannot show tags")
    if (n_inputs := model._inputs().n_inputs()) > 2:
        raise ValueError(f"plot shows one or two inputs, but the model has {n_inputs}")
    points, log = learner.points, model._knowledge.labels
    whole = np.c_[points.min(axis=0), points.max(axis=0)]
    box = checked_bounds(whole if bounds is None else bounds, n_inputs)
    _checks.refuse(box[:, 0] == box[:, 1], box[:, 0], "bounds", "a plot needs a range")
    learner.predict(points[:1])  # refuses a model with no label, before a figure is made
    figure, axes = require("matplotlib.pyplot", "plot").subplots(
        1, 2, figsize=(11, 4.4), layout="constrained", sharex=True, sharey=n_inputs == 2
    )
    if model._outline.is_numeric:
        _values(learner, points[log.rows], log.values, box, *axes)
        return figure
    (_curves if n_inputs == 1 else _maps)(learner, points[log.rows], log.outcomes, box, *axes)
    axes[1].set_title("Chance that the prediction is wrong")
    if len(model.outcomes) <= _LISTED and (entries := axes[0].get_legend_handles_labels())[0]:
        figure.legend(*entries, loc="outside lower center", ncols=6, frameon=False)
    return figure


def _values(learner: Any, trials: Floats, told: Floats, box: Floats, left: Any, right: Any) -> None:
    threshold = learner.model._threshold
    sides = [np.linspace(low, high, 240 // len(box)) for low, high in box]
    grid = np.stack(np.meshgrid(*sides), axis=-1)
    points, shape = grid.reshape(-1, len(box)), grid.shape[:-1]
    mean, (low, high) = (
        learner.model._means(points).reshape(shape),
        learner.predict_interval(points),
    )
    doubt, title = high - low, "Width of the 90% interval"
    if threshold is not None:
        doubt, title = learner.predict_proba(points).min(axis=1), "Chance that the side is wrong"
    if len(box) == 1:
        left.fill_between(*sides, low, high, alpha=0.2, linewidth=0)
        left.plot(*sides, mean)
        left.plot(trials, told, "ko", markersize=4)
        if threshold is not None:
            left.axhline(threshold, color="C3", linestyle="--")
        right.fill_between(*sides, doubt, color="0.55")
        left.set_title("Predicted value, with a 90% band for a measurement")
    else:
        for axis, values, colours in ((left, mean, "viridis"), (right, doubt, "YlOrBr")):
            image = axis.pcolormesh(*sides, values.reshape(shape), cmap=colours, shading="gouraud")
            left.figure.colorbar(image, ax=axis)
            axis.plot(*trials.T, "ko", mfc="white", markersize=4)
        if threshold is not None and mean.min() < threshold < mean.max():
            left.contour(*sides, mean, [threshold], colors="C3")
        left.set(title="Predicted value", ylabel="second input", ylim=box[1])
    for axis in (left, right):
        axis.set(xlabel="input" if len(box) == 1 else "first input", xlim=box[0])
    right.set_title(title)


def _text(label: Any) -> str:
    return str(label).replace("$", r"\$")  # or Matplotlib would read it as mathematics


def _curves(learner: Any, trials: Floats, told: Ints, box: Floats, left: Any, right: Any) -> None:
    x = np.linspace(box[0, 0], box[0, 1], 200)
    probs, weights = learner.model.sample(x[:, None], seed=0)
    two = probs.shape[2] == 2
    for y, outcome in enumerate(learner.model.outcomes):
        colour = f"C{y % 10}"
        if y or not two:
            order = np.argsort(probs[..., y], axis=1)
            rising = np.take_along_axis(probs[..., y], order, 1)
            below = weights[order].cumsum(axis=1)
            band = (rising[np.arange(len(x)), (below < q).sum(axis=1)] for q in (0.05, 0.95))
            left.fill_between(x, *band, color=colour, alpha=0.2, linewidth=0)
            left.plot(x, probs[..., y] @ weights, color=colour)
        at = trials[told == y, 0]
        height = (1.08 * y - 0.04) if two else 1.04 + 0.04 * y
        style = {"color": colour, "markersize": 9, "label": f"answer {_text(outcome)}"}
        left.plot(at, np.full(len(at), height), "|", **style)
    of = f"the answer “{_text(learner.model.outcomes[1])}”" if two else "each answer"
    left.set(title=f"Chance of {of}, with a 90% band", xlabel="input", xlim=box[0])
    right.fill_between(x, 1 - learner.predict_proba(x[:, None]).max(axis=1), color="0.55")
    right.set(xlabel="input", ylim=(0, 1 - 1 / max(len(learner.model.classes), 2)))


def _maps(learner: Any, trials: Floats, told: Ints, box: Floats, left: Any, right: Any) -> None:
    x, y = (np.linspace(low, high, 120) for low, high in box)
    probs = learner.predict_proba(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
    probs, count = probs.reshape(len(y), len(x), -1), len(learner.model.classes)
    palettes = require("matplotlib", "plot").colormaps
    if count == 2:
        colours = palettes["coolwarm"].from_list("pale", ["#8fb1fe", "#f7f7f7", "#f59c7d"])
        image = left.pcolormesh(
            x, y, probs[..., 1], cmap=colours, vmin=0, vmax=1, shading="gouraud"
        )
        left.figure.colorbar(image, ax=left)
        left.set_title(f"Chance of class {_text(learner.model.classes[1])}")
    else:
        palette = palettes["Set3"]
        colours = type(palette)(palette(np.arange(count) % palette.N))
        image = left.pcolormesh(
            x, y, probs.argmax(axis=2), cmap=colours, vmin=-0.5, vmax=count - 0.5
        )
        left.figure.colorbar(image, ax=left).set_ticks(
            range(count), labels=[*map(_text, learner.model.classes)]
        )
        left.set_title("Predicted class")
    doubt, most = 1 - probs.max(axis=2), 1 - 1 / max(count, 2)
    image = right.pcolormesh(x, y, doubt, cmap="YlOrBr", vmin=0, vmax=most, shading="gouraud")
    right.figure.colorbar(image, ax=right)
    for axis in (left, right):
        for code, outcome in enumerate(learner.model.outcomes):
            style = {"marker": _MARKERS[code % len(_MARKERS)], "mfc": "white", "markersize": 5}
            at = trials[told == code].T
            axis.plot(*at, "k", linestyle="", label=f"answer {_text(outcome)}", **style)
        axis.set(xlabel="first input", xlim=box[0], ylim=box[1])
    left.set_ylabel("second input")
