"""A picture of a model of one or two inputs: its prediction, its uncertainty and its trials."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._types import Floats, Ints

_MARKERS = "xo^sDv<>ph"
_LISTED = 12  # outcomes in a legend


class Subject(NamedTuple):
    predict_proba: Callable[[Floats], Floats]
    sample: Callable[[Floats], tuple[Floats, Floats]]
    classes: NDArray[Any]
    outcomes: NDArray[Any]
    trials: Floats  # [n, D]
    answers: Ints  # [n]


class Numbers(NamedTuple):
    """What is drawn of a model of numbers."""

    mean: Callable[[Floats], Floats]
    interval: Callable[[Floats], tuple[Floats, Floats]]
    chances: Callable[[Floats], Floats] | None  # of each side of the threshold
    threshold: float | None
    trials: Floats  # [n, D]
    values: Floats  # [n]


def _panels(box: Floats) -> tuple[Any, Any]:
    return require("matplotlib.pyplot", "plot").subplots(
        1, 2, figsize=(11, 4.4), layout="constrained", sharex=True, sharey=len(box) == 2
    )


def plot_numbers(subject: Numbers, box: Floats) -> Any:
    figure, (left, right) = _panels(box)
    sides = [np.linspace(low, high, 240 // len(box)) for low, high in box]
    grid = np.stack(np.meshgrid(*sides), axis=-1)
    points, shape = grid.reshape(-1, len(box)), grid.shape[:-1]
    mean, (low, high) = subject.mean(points).reshape(shape), subject.interval(points)
    doubt, title = high - low, "Width of the 90% interval"
    if subject.chances is not None:
        doubt, title = subject.chances(points).min(axis=1), "Chance that the side is wrong"
    if len(box) == 1:
        left.fill_between(*sides, low, high, alpha=0.2, linewidth=0)
        left.plot(*sides, mean)
        left.plot(subject.trials, subject.values, "ko", markersize=4)
        if subject.threshold is not None:
            left.axhline(subject.threshold, color="C3", linestyle="--")
        right.fill_between(*sides, doubt, color="0.55")
        left.set_title("Predicted value, with a 90% band for a measurement")
    else:
        for axis, values, colours in ((left, mean, "viridis"), (right, doubt, "YlOrBr")):
            image = axis.pcolormesh(*sides, values.reshape(shape), cmap=colours, shading="gouraud")
            figure.colorbar(image, ax=axis)
            axis.plot(*subject.trials.T, "ko", mfc="white", markersize=4)
        if subject.threshold is not None and mean.min() < subject.threshold < mean.max():
            left.contour(*sides, mean, [subject.threshold], colors="C3")
        left.set(title="Predicted value", ylabel="second input", ylim=box[1])
    for axis in (left, right):
        axis.set(xlabel="input" if len(box) == 1 else "first input", xlim=box[0])
    right.set_title(title)
    return figure


def plot(subject: Subject, box: Floats) -> Any:
    figure, axes = _panels(box)
    (_curves if len(box) == 1 else _maps)(subject, box, *axes)
    axes[1].set_title("Chance that the prediction is wrong")
    if len(subject.outcomes) <= _LISTED and axes[0].get_legend_handles_labels()[0]:
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
        )
    return figure


def _text(label: Any) -> str:
    return str(label).replace("$", r"\$")  # or Matplotlib would read it as mathematics


def _curves(subject: Subject, box: Floats, left: Any, right: Any) -> None:
    x = np.linspace(box[0, 0], box[0, 1], 200)
    probs, weights = subject.sample(x[:, None])
    two = probs.shape[2] == 2
    for y, outcome in enumerate(subject.outcomes):
        colour = f"C{y % 10}"
        if y or not two:
            order = np.argsort(probs[..., y], axis=1)
            rising = np.take_along_axis(probs[..., y], order, 1)
            below = weights[order].cumsum(axis=1)
            band = (rising[np.arange(len(x)), (below < q).sum(axis=1)] for q in (0.05, 0.95))
            left.fill_between(x, *band, color=colour, alpha=0.2, linewidth=0)
            left.plot(x, probs[..., y] @ weights, color=colour)
        at = subject.trials[subject.answers == y, 0]
        height = (1.08 * y - 0.04) if two else 1.04 + 0.04 * y
        style = {"color": colour, "markersize": 9, "label": f"answer {_text(outcome)}"}
        left.plot(at, np.full(len(at), height), "|", **style)
    of = f"the answer “{_text(subject.outcomes[1])}”" if two else "each answer"
    left.set(title=f"Chance of {of}, with a 90% band", xlabel="input", xlim=box[0])
    right.fill_between(x, 1 - subject.predict_proba(x[:, None]).max(axis=1), color="0.55")
    right.set(xlabel="input", ylim=(0, 1 - 1 / max(len(subject.classes), 2)))


def _maps(subject: Subject, box: Floats, left: Any, right: Any) -> None:
    x, y = (np.linspace(low, high, 120) for low, high in box)
    probs = subject.predict_proba(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
    probs, count = probs.reshape(len(y), len(x), -1), len(subject.classes)
    palettes = require("matplotlib", "plot").colormaps
    if count == 2:
        colours = palettes["coolwarm"].from_list("pale", ["#8fb1fe", "#f7f7f7", "#f59c7d"])
        image = left.pcolormesh(
            x, y, probs[..., 1], cmap=colours, vmin=0, vmax=1, shading="gouraud"
        )
        left.figure.colorbar(image, ax=left)
        left.set_title(f"Chance of class {_text(subject.classes[1])}")
    else:
        palette = palettes["Set3"]
        colours = type(palette)(palette(np.arange(count) % palette.N))
        image = left.pcolormesh(
            x, y, probs.argmax(axis=2), cmap=colours, vmin=-0.5, vmax=count - 0.5
        )
        left.figure.colorbar(image, ax=left).set_ticks(
            range(count), labels=[*map(_text, subject.classes)]
        )
        left.set_title("Predicted class")
    doubt, most = 1 - probs.max(axis=2), 1 - 1 / max(count, 2)
    image = right.pcolormesh(x, y, doubt, cmap="YlOrBr", vmin=0, vmax=most, shading="gouraud")
    right.figure.colorbar(image, ax=right)
    for axis in (left, right):
        for code, outcome in enumerate(subject.outcomes):
            style = {"marker": _MARKERS[code % len(_MARKERS)], "mfc": "white", "markersize": 5}
            at = subject.trials[subject.answers == code].T
            axis.plot(*at, "k", linestyle="", label=f"answer {_text(outcome)}", **style)
        axis.set(xlabel="first input", xlim=box[0], ylim=box[1])
    left.set_ylabel("second input")
