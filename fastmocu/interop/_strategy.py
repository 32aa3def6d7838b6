"""What the query strategies share: their first, random picks, their loss, and their errors."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._types import Floats, Ints
from fastmocu.acquisition import select
from fastmocu.criteria import Criterion, Find, _resolve, _resolve_loss
from fastmocu.interop._wrappers import as_list, is_instance, layers


@contextlib.contextmanager
def callers_names(**names: str) -> Iterator[None]:
    """Reword errors raised inside, so that each of these arguments has the caller's name for it."""
    try:
        yield
    except (MemoryError, TypeError, ValueError) as error:
        if error.args and isinstance(error.args[0], str):
            # What is in quotation marks is the user's own text, such as a column's name.
            words = r"(?<!\w)'[^']*'|\w+"
            message = re.sub(words, lambda word: names.get(word[0], word[0]), error.args[0])
            error.args = (message, *error.args[1:])
        raise


def numbered(
    criterion: str | Criterion, classes: list[Any], unmet: str | Criterion
) -> str | Criterion:
    """`Find` with its label's place among these classes, or `unmet` if it has none yet."""
    if not isinstance(criterion, Find):
        return criterion
    return criterion._among(classes) if criterion.label in classes else unmet


def random_picks(
    n_candidates: int,
    criterion: str | Criterion,
    *,
    n_targets: int = 1,
    loss: Any = None,
    query_costs: Any = None,
    **options: Any,
) -> Ints:
    """Pick uniformly at random, for an ensemble that has not yet seen two classes.

    The arguments are those of `select`. Those that play no part yet are still checked, so that a
    mistake shows in the first query and not after some labels have been paid for.
    """
    _check_loss(loss, criterion)
    _checks.query_costs(query_costs, n_candidates)  # not passed on: they would favour cheap rows

    # The "random" criterion ignores the probabilities, so any valid ones will do.
    probs, targets = (np.broadcast_to(np.eye(2), (n, 2, 2)) for n in (n_candidates, n_targets))
    return select(probs, "random", weights=None, targets=targets, **options).indices.copy()


def _check_loss(loss: Any, criterion: str | Criterion) -> None:
    """Refuse a loss that cannot suit the criterion, however many classes there turn out to be."""
    _resolve_loss(loss, max(2, len(loss)) if np.ndim(loss) == 2 else 2, _resolve(criterion))


def choose_loss(loss: Any, criterion: str | Criterion, ensemble: Any, n_classes: int) -> Any:
    """The `loss` for `select`: the one given, the classifier's own, or None for 0-1 loss."""
    if loss is None and _resolve(criterion)._takes_loss:
        matrices = [m for m in map(_cost_matrix, as_list(ensemble)) if m is not None]
        if not matrices:
            return None
        loss = matrices[0]
        if len(loss) < n_classes or not all(np.array_equal(loss, other) for other in matrices):
            _warn_of_zero_one_loss(
                "no loss was given, and the classifiers do not share one cost_matrix over all "
                "their classes"
            )
            return None
    if np.ndim(loss) == 2 and len(loss) > max(2, n_classes):
        # Nothing says which of its rows belong to the classes seen so far.
        _warn_of_zero_one_loss(
            f"loss covers {len(loss)} classes but the model has seen only {n_classes}"
        )
        return None
    return loss


def loss_for_labels(loss: Any, criterion: str | Criterion, model: Any, n_classes: int) -> Any:
    """The loss for a Gaussian process, which is 0-1 loss until the labels have two classes."""
    _check_loss(loss, criterion)
    return choose_loss(loss, criterion, model, n_classes) if n_classes > 1 else None


def _cost_matrix(model: Any) -> Floats | None:
    """The outermost scikit-activeml `cost_matrix` in `model`, with its classes sorted."""
    for layer in layers(model):
        is_skactiveml = is_instance(layer, "skactiveml.base", "SkactivemlClassifier")
        if not is_skactiveml or layer.cost_matrix is None:
            continue
        if layer.classes is None:
            raise ValueError("a classifier with a cost_matrix needs classes, to give its order")
        # It is [true, predicted], like a loss, but in the order in which `classes` was written.
        order = np.argsort(layer.classes)
        shape = (len(order), len(order))
        costs = _checks.finite(layer.cost_matrix, "cost_matrix", shape, "one row per class")
        return costs[np.ix_(order, order)]
    return None


def _warn_of_zero_one_loss(reason: str) -> None:
    warnings.warn(f"{reason}, so this query uses 0-1 loss", stacklevel=4)
