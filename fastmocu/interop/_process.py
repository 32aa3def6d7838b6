"""Queries by a Gaussian process, for loops that bring rows and labels but no posterior."""

import contextlib
from collections.abc import Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._labels.classes import is_class, met_classes
from fastmocu._types import Floats, Ints, Seed
from fastmocu.criteria import Criterion
from fastmocu.interop._rows import HashedRows, matched
from fastmocu.interop._strategy import numbered
from fastmocu.learner import Learner
from fastmocu.models import GaussianProcess, GaussianRegression

UNLABELLED = -1


class QueryData(NamedTuple):
    """The rows and labels that a framework passes to one query."""

    pool: HashedRows
    labelled: Ints  # positions in the pool
    labels: list[Any]
    candidates: Ints  # distinct positions in the pool
    targets: HashedRows | None = None  # None for the pool
    target_weights: Any = None
    is_numeric: bool = False  # whether the labels are measurements
    n_tags: int = 0  # if the labels are tuples of their numbers

    @property
    def n_classes(self) -> int:
        return 0 if self.is_numeric else len(set(self.labels))


class KeptModel(NamedTuple):
    """The model of a strategy's last query. The next one reuses it if only labels were added."""

    model: GaussianProcess | GaussianRegression
    setting: Hashable  # all that the model was made from, but for its pool's rows
    keys: NDArray[np.uint64]  # [N], of those rows
    codes: Ints  # [N], the class that each was told to have, or its value's bits, or UNLABELLED

    def places(self, setting: Hashable, keys: NDArray[np.uint64], codes: Ints) -> Ints | None:
        """Where in the model's pool each of these rows is, or None if the model is of no use.

        The rows must be the same, in any order, and must still have every label that was told.
        """
        if setting != self.setting or len(keys) != len(self.keys):
            return None
        told, labelled = (np.flatnonzero(c != UNLABELLED) for c in (self.codes, codes))
        found = matched(
            zip(self.keys[told].tolist(), self.codes[told].tolist(), strict=True),
            zip(keys[labelled].tolist(), codes[labelled].tolist(), strict=True),
        )
        if (found < 0).any():
            return None
        places = np.full(len(keys), -1)
        places[labelled[found]] = told
        ours, theirs = np.flatnonzero(self.codes == UNLABELLED), np.flatnonzero(places < 0)
        by_key = ours[np.argsort(self.keys[ours], kind="stable")]
        places[theirs[np.argsort(keys[theirs], kind="stable")]] = by_key
        return places if np.array_equal(self.keys[places], keys) else None


# Beside its owner and not in it, so that no clone or pickle carries a model.
_KEPT: WeakKeyDictionary[Any, KeptModel] = WeakKeyDictionary()


def query(
    task: QueryData,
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
) -> tuple[Ints, Floats]:
    """Pick positions among the candidates, with their scores or, if `score_all`, every one's.

    The model is kept for the next query of `owner`. `query_costs` are those of the candidates.
    """
    classes, codes = _coded(task)
    last = None
    with contextlib.suppress(TypeError):  # an owner that cannot be a key, such as None, keeps none
        last = _KEPT.pop(owner, None)  # so no other thread has it meanwhile
    # Leaving room for a class not yet met does as well as none, but a loss needs fixed classes.
    kept, places = _model_for(task, classes, codes, loss is None, last)

    rows, costs = places[task.candidates], None
    if query_costs is not None:
        costs = np.ones(len(places))
        costs[rows] = query_costs
    repeats = bool((codes[task.candidates] != UNLABELLED).any())
    options: dict[str, Any] = dict(rtol=rtol, loss=loss, seed=seed, progress=progress)
    if not (task.is_numeric or task.n_tags):
        criterion = numbered(criterion, classes)
    learner = Learner(kept.model, criterion, repeats=repeats, query_costs=costs, **options)
    new = np.flatnonzero(codes != kept.codes[places])
    told: Any = codes[new].view(np.float64) if task.is_numeric else codes[new]
    learner.tell(places[new], [set(classes[code]) for code in told] if task.n_tags else told)
    kept.codes[places] = codes

    number = np.full(len(places), -1)
    number[rows] = np.arange(len(rows))
    try:
        pick = learner.ask(batch_size, batch_rule=batch_rule, exclude=number < 0)
        scores = learner.scores()[rows] if score_all else pick.scores
    finally:  # or a refused batch would change the picks that follow
        with contextlib.suppress(TypeError):
            _KEPT[owner] = kept
    return number[pick.indices], scores


def _coded(task: QueryData) -> tuple[list[Any], Ints]:
    """The classes in sorted order, and each row's class number or UNLABELLED."""
    codes = np.full(task.pool.size, UNLABELLED)
    if task.is_numeric:
        values = _checks.finite(task.labels, "labels", (len(task.labels),), "one number for each")
        codes[task.labelled] = values.view(np.int64)  # only a NaN has the bits of UNLABELLED
        return [], codes
    for label in task.labels:
        if not (
            task.n_tags or is_class(label)
        ):  # `met_classes` would give advice that needs a `Learner`
            raise ValueError(
                f"{label!r} is among the labels, but it does not look like a class, which is a "
                "whole number or a word"
            )
    classes = sorted(set(task.labels)) if task.n_tags else met_classes([], task.labels).tolist()
    numbers = {label: number for number, label in enumerate(classes)}
    codes[task.labelled] = [numbers[label] for label in task.labels]
    return classes, codes


def _model_for(
    task: QueryData, classes: list[Any], codes: Ints, is_open: bool, last: KeptModel | None
) -> tuple[KeptModel, Ints]:
    """The last model if it can go on, or else a new one; and each row's place in its pool."""
    pool, targets, weights = task.pool, task.targets, task.target_weights
    if weights is not None:
        targets = pool if targets is None else targets  # weights tie them to this order
        weights = _checks.weights(weights, "target_weights", targets.size, "target")
    setting: Hashable = (
        (pool.form, tuple(classes), is_open, task.is_numeric, task.n_tags),
        None if targets is None else (targets.form, targets.keys.tobytes()),
        None if weights is None else weights.tobytes(),
    )
    if last is not None and (places := last.places(setting, pool.keys, codes)) is not None:
        return last, places
    goal: dict[str, Any] = dict(
        targets=None if targets is None else targets.data, target_weights=weights
    )
    n_classes = task.n_tags or (None if is_open else max(2, len(classes)))
    model = (
        GaussianRegression(pool.data, **goal)
        if task.is_numeric
        else GaussianProcess(pool.data, n_classes, multilabel=task.n_tags > 0, **goal)
    )
    kept = KeptModel(model, setting, pool.keys, np.full(pool.size, UNLABELLED))
    return kept, np.arange(pool.size)
