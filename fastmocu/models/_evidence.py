"""A model's labels, audit and predictions, gathered for a report."""

import copy
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fastmocu._goals import report, stopping
from fastmocu._goals.evidence import ClassEvidence, NumberEvidence
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._types import Floats, Ints, Mask
from fastmocu.models._base import Model

ONE_DEVIATION = 2 * NormalDist().cdf(1) - 1


class Course(NamedTuple):
    """How the model's own labels came about."""

    order: Ints  # their places, in order of time
    asked: Mask  # by place: whether the learner picked the row

    @classmethod
    def unknown(cls, model: Model[Any]) -> "Course":
        n = len(model._knowledge.labels)
        return cls(np.arange(n), np.zeros(n, bool))


def has_classes(model: Model[Any]) -> bool:
    """Whether it predicts classes, and not numbers. Any other goal is refused."""
    if not model._predicts_own_labels():
        raise TypeError(
            "this model predicts a goal other than its pool's own labels, so labels cannot check "
            "its predictions. An audit needs a model with no separate goal"
        )
    return not model._outline.is_numeric or bool(len(model._outline.classes))


def _all_labels(model: Model[Any]) -> tuple[Ints, list[Any]]:
    log, audit = model._knowledge.labels, model._audit
    return np.r_[log.rows, audit.answered], [*model._as_told(log).tolist(), *audit.labels]


def of_classes(model: Any, loss: Loss, course: Course) -> ClassEvidence:
    (log, _, outline), (order, asked) = model._knowledge, course
    rows, labels = _all_labels(model)
    if outline.is_numeric:
        labels = [value > model._threshold for value in labels]
    classes = list(dict.fromkeys([*outline.classes.tolist(), *labels]))
    codes = {label: i for i, label in enumerate(classes)}
    truth = np.full(outline.n_candidates, np.nan)
    truth[rows] = [codes[label] for label in labels]
    probs, predicted = np.empty((len(truth), 0)), np.full(len(truth), -1)
    if len(outline.classes):
        probs = model._pool_predictions()
        predicted = loss.best(probs)
    left_out = model._left_out_class_chances()[order] if len(log) else np.empty(0)
    common = truth, log.rows[order], asked[order], model._audit.draws, log.skipped
    return ClassEvidence(*common, classes, probs, predicted, np.clip(left_out, 0, 1))


def of_numbers(model: Any, course: Course) -> NumberEvidence:
    (log, fit, outline), (order, asked) = model._knowledge, course
    (rows, values), truth = _all_labels(model), np.full(outline.n_candidates, np.nan)
    truth[rows] = values
    variances = np.square(np.diff(model._interval(fit.pool, ONE_DEVIATION))[:, 0] / 2)
    common = truth, log.rows[order], asked[order], model._audit.draws, log.skipped
    return NumberEvidence(*common, model._pool_predictions(), variances)


def report_of(
    model: Model[Any],
    loss: Loss,
    mocu: float,
    level: float,
    course: Course,
    sought: Any,
    earlier: Callable[[], Floats],
    name: Callable[[Any], Any],
) -> report.Report:
    """`sought` is the label of `Find`, or None. `earlier` gives the result of `with_half`."""
    values, outlook = model._knowledge.labels.values, None
    can_tell = len(values) >= stopping.FEWEST_LABELS and np.ptp(values) and sought is None
    if not has_classes(model):
        numbers = of_numbers(model, course)
        if can_tell:
            outlook = stopping.of_numbers(numbers, earlier())
        return report.of_numbers(numbers, level, outlook)
    evidence = of_classes(model, loss, course)
    if can_tell and np.ptp(evidence.truth[evidence.learned]):
        outlook = stopping.of_classes(evidence, loss.best(earlier()), mocu, loss)
    return report.of_classes(evidence, level, outlook, sought, name)


def with_half(model: Model[Any], order: Ints, progress: Progress) -> Floats:
    """The pool's predictions from the earlier half of the labels."""
    log, earlier = model._knowledge.labels, copy.copy(model)
    later = np.isin(np.arange(len(log)), order[len(log) // 2 :])
    kept = log.where(~later)
    earlier._knowledge = model._knowledge._replace(
        labels=kept, fit=model._fit_without(log.where(later), kept, progress)
    )
    return earlier._pool_predictions()
