"""Users' class labels: which there are, and the number of each one told."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks, _limits
from fastmocu._tables import cells
from fastmocu._tables.doubts import MEASUREMENT_ADVICE, LabelWarning, doubts

_FOR_TAGS = "For several tags in a row, use GaussianProcess(multilabel=True)"


def class_labels(classes: Any, fewest: int = 2) -> NDArray[Any]:
    """From a model's `classes`: a count, or the labels themselves."""
    if isinstance(classes, str | bytes | set | frozenset):
        raise TypeError(f"classes must be a count or an ordered sequence, not {classes!r}")
    given: Any = (
        classes if np.iterable(classes) else range(_checks.count(classes, "classes", fewest))
    )
    if not hasattr(given, "__len__"):
        given = list(given)
    if not fewest <= len(given) <= _limits.MAX_CLASSES:
        raise ValueError(
            f"classes must number from {fewest} to {_limits.MAX_CLASSES}, not {len(given)}"
        )
    labels = [label.item() if isinstance(label, np.generic) else label for label in given]
    for i, label in enumerate(labels):
        # These are the labels that a saved file can hold.
        if type(label) not in (str, int, float, bool):
            raise TypeError(f"classes[{i}] is {label!r}; a label must be a number or a string")
        if isinstance(label, float) and not math.isfinite(label):
            raise ValueError(f"classes[{i}] is {label}; leave out the mark for a missing label")
        if label in labels[:i]:
            raise ValueError(f"classes[{i}] repeats {label!r}; list each class once (np.unique)")
    return as_array(labels)


def as_array(labels: list[Any]) -> NDArray[Any]:
    plain = np.array(labels)  # turns a mix of numbers and strings into strings
    return plain if plain.tolist() == labels else np.array(labels, object)


def is_class(label: Any) -> bool:
    """Whether it can name a class that was not declared: a whole number or a word."""
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) is float:
        return label.is_integer()
    return type(label) in (str, int, bool) and label != ""


def is_gap(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or type(cell).__name__ == "NAType" or (np.isscalar(cell) and cell != cell)


def met_classes(known: list[Any], told: list[Any]) -> NDArray[Any]:
    """The `known` classes and those among the labels `told`, sorted with the numbers first."""
    found = dict.fromkeys(known)
    for i, label in enumerate(told):
        label = label.item() if isinstance(label, np.generic) else label
        if is_class(label):
            found.setdefault(label)
        elif type(label) is float and not math.isnan(label):
            raise ValueError(
                f"labels[{i}] is {label}, which looks like a measurement and not a class. If it "
                f"is one, give the model its list of classes. {MEASUREMENT_ADVICE}"
            )
        else:
            raise ValueError(
                f"labels[{i}] is {label!r}, but a label must be a number or a word. For a row "
                "that has none, use skip"
            )
    if len(found) >= _limits.MAX_CLASSES:
        raise ValueError(
            f"that makes {len(found):,} classes; the most is {_limits.MAX_CLASSES - 1:,}"
        )
    return as_array(sorted(found, key=lambda label: (isinstance(label, str), label)))


def warn_of_new_classes(held: list[Any], told: list[Any]) -> None:
    """Warn of what the labels `told` make doubtful, in a model that `held` these labels before."""
    before, after = Counter(map(cells.text, held)), Counter(map(cells.text, held + told))
    for word in after:
        if word not in before and (not (tidy := cells.tidy(word)) or cells.marks_gap(tidy)):
            cells.warn(
                f"the label {word!r} counts as a class, but looks like a gap. For a row that has "
                "no label, use skip",
                LabelWarning,
            )
    raised = set(doubts(before))
    for doubt in doubts(after):
        if doubt not in raised:
            cells.warn(doubt, LabelWarning)


def told_labels(labels: Any) -> list[Any]:
    """One label, a flat sequence of them, or a single column, as a list."""
    if type(labels) in (int, str):
        return [labels]
    if type(labels) is np.ndarray and labels.ndim == 1:
        return labels.tolist()
    if isinstance(labels, list | tuple):  # NumPy would turn numbers among strings into strings
        nested = list | tuple | np.ndarray
        told = [x[0] if isinstance(x, nested) and np.shape(x) == (1,) else x for x in labels]
        for i, label in enumerate(told):
            if isinstance(label, nested | set):
                raise ValueError(f"labels[{i}] is {label!r:.60}, and not one label. {_FOR_TAGS}")
        return told
    given = _checks.array(labels, "labels")
    if given.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"labels must be one label, a flat sequence or one column, not of shape {given.shape}. "
            f"{_FOR_TAGS}"
        )
    return given.reshape(-1).tolist()
