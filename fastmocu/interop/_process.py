"""Queries by a `GaussianProcess`, for loops that bring rows and labels but no posterior."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._data.classes import is_class, met_classes
from fastmocu._types import Floats, Ints, Seed
from fastmocu.criteria import Criterion
from fastmocu.interop import _reuse
from fastmocu.interop._reuse import UNLABELLED
from fastmocu.interop._rows import Rows
from fastmocu.learner import Learner
from fastmocu.models import GaussianProcess


class Task(NamedTuple):
    """What a loop knows at one query."""

    pool: Rows
    labelled: Ints  # positions in the pool
    labels: list[Any]
    candidates: Ints  # distinct positions in the pool
    targets: Rows | None = None  # None for the pool
    target_weights: Any = None

    @property
    def n_classes(self) -> int:
        return len(set(self.labels))


class Answer(NamedTuple):
    picks: Ints  # positions among the candidates
    scores: Floats  # of the picks, or of every candidate if that was asked for


def query(
    task: Task,
    criterion: str | Criterion,
    batch_size: int,
    *,
    owner: Any = None,
    score_all: bool = False,
    batch_rule: str = "greedy",
    loss: Any = None,
    query_costs: Floats | None = None,
    rtol: float = 0.0,
    seed: Seed = None,
    progress: bool | None = None,
) -> Answer:
    """`owner` keeps the fit for its next query. `query_costs` are those of the candidates."""
    classes, codes = _coded(task)
    # Leaving room for a class not yet met does as well as none, but a loss needs fixed classes.
    fit, places = _fit(task, classes, codes, loss is None, _reuse.take(owner))

    rows, costs = places[task.candidates], None
    if query_costs is not None:
        costs = np.ones(len(places))
        costs[rows] = query_costs
    repeats = bool((codes[task.candidates] != UNLABELLED).any())
    options: dict[str, Any] = dict(rtol=rtol, loss=loss, seed=seed, progress=progress)
    learner = Learner(fit.model, criterion, repeats=repeats, query_costs=costs, **options)
    new = np.flatnonzero(codes != fit.codes[places])
    learner.tell(places[new], codes[new])
    fit.codes[places] = codes

    number = np.full(len(places), -1)
    number[rows] = np.arange(len(rows))
    try:
        pick = learner.ask(batch_size, batch_rule=batch_rule, exclude=number < 0)
        scores = learner.scores()[rows] if score_all else pick.scores.copy()
    finally:  # or a refused batch would change the picks that follow
        _reuse.keep(owner, fit)
    return Answer(number[pick.indices], scores)


def _coded(task: Task) -> tuple[list[Any], Ints]:
    """The classes in sorted order, and the number of each row's."""
    for label in task.labels:
        if not is_class(label):  # `met_classes` would give advice that needs a `Learner`
            raise ValueError(
                f"{label!r} is among the labels, but it does not look like a class, which is a "
                "whole number or a word"
            )
    classes = met_classes([], task.labels).tolist()
    numbers = {label: number for number, label in enumerate(classes)}
    codes = np.full(task.pool.size, UNLABELLED)
    codes[task.labelled] = [numbers[label] for label in task.labels]
    return classes, codes


def _fit(
    task: Task, classes: list[Any], codes: Ints, is_open: bool, last: _reuse.Fit | None
) -> tuple[_reuse.Fit, Ints]:
    """The last fit if it can go on, or one with no labels; and each row's place in its pool."""
    pool, targets, weights = task.pool, task.targets, task.target_weights
    if weights is not None:
        targets = pool if targets is None else targets  # weights tie them to this order
        weights = _checks.weights(weights, "target_weights", targets.size, "target")
    setting: Hashable = (
        (pool.form, tuple(classes), is_open),
        None if targets is None else (targets.form, targets.keys.tobytes()),
        None if weights is None else weights.tobytes(),
    )
    if last is not None and (places := last.places(setting, pool.keys, codes)) is not None:
        return last, places
    model = GaussianProcess(
        pool.data,
        None if is_open else max(2, len(classes)),
        targets=None if targets is None else targets.data,
        target_weights=weights,
    )
    fit = _reuse.Fit(model, setting, pool.keys, np.full(pool.size, UNLABELLED))
    return fit, np.arange(pool.size)
