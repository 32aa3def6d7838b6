"""What the query strategies share: their first, random picks, and their loss."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._types import Floats, Ints
from fastmocu.acquisition import score, select
from fastmocu.criteria import Criterion, Find, _resolve, _resolve_loss
from fastmocu.interop._ensembles import Members
from fastmocu.interop._wrappers import as_list, is_instance, layers


def numbered(
    criterion: str | Criterion, classes: Iterable[Any], unmet: str | Criterion | None = None
) -> str | Criterion:
    """Return the criterion for a model whose classes are numbered in this order.

    That changes only `Find`. If its label is not among the classes yet, the result is `unmet`, or
    by default a search for the next number.
    """
    if not isinstance(criterion, Find):
        return criterion
    known = list(classes)
    return criterion._among(known) if criterion.label in known else unmet or Find(len(known))


def query_members(
    ensemble: Any,
    members: Members,
    criterion: str | Criterion,
    *,
    score_all: bool = False,
    loss: Any = None,
    **options: Any,
) -> tuple[Ints, Floats]:
    """Pick among the rows of `members`, with the picks' scores or, if `score_all`, every row's.

    `options` go to `select`. `Find` explores while no member gives its label a chance.
    """
    probs, classes = members.probs, enumerate(members.classes.tolist())
    seen = (label if probs[..., i].any() else None for i, label in classes)
    criterion = numbered(criterion, seen, unmet="wmocu")
    loss = choose_loss(loss, criterion, ensemble, probs.shape[2])
    shared: dict[str, Any] = dict(weights=members.weights, loss=loss)
    shared |= {key: options.pop(key, None) for key in ("targets", "seed")}
    pick = select(probs, criterion, **shared, **options)
    return pick.indices, score(probs, criterion, **shared) if score_all else pick.scores


def random_picks(
    n_candidates: int,
    criterion: str | Criterion,
    *,
    n_targets: int = 1,
    loss: Any = None,
    query_costs: Any = None,
    **options: Any,
) -> tuple[Ints, Floats]:
    """Pick uniformly at random, for an ensemble that has not yet seen two classes.

    Return the picks, and a score of 0 for every candidate. The arguments are those of `select`.
    Those that play no part yet are still checked, so that a mistake shows in the first query and
    not after some labels have been paid for.
    """
    _check_loss(loss, criterion)
    _checks.query_costs(query_costs, n_candidates)  # not passed on: they would favour cheap rows

    # The "random" criterion ignores the probabilities, so any valid ones will do.
    probs, targets = (np.broadcast_to(np.eye(2), (n, 2, 2)) for n in (n_candidates, n_targets))
    pick = select(probs, "random", weights=np.ones(2), targets=targets, **options)
    return pick.indices, np.zeros(n_candidates)


def _check_loss(loss: Any, criterion: str | Criterion) -> None:
    """Refuse a loss that cannot suit the criterion, however many classes there turn out to be."""
    _resolve_loss(loss, max(2, len(loss)) if np.ndim(loss) == 2 else 2, _resolve(criterion))


def choose_loss(loss: Any, criterion: str | Criterion, ensemble: Any, n_classes: int) -> Any:
    """Return the `loss` for `select`: the one given, the classifier's own, or None for 0-1 loss."""
    if loss is None and _resolve(criterion)._takes_loss:
        matrices = [m for m in map(_cost_matrix, as_list(ensemble)) if m is not None]
        if not matrices:
            return None
        loss = matrices[0]
        if len(loss) < n_classes or not all(np.array_equal(loss, other) for other in matrices):
            raise ValueError(
                "the classifiers do not share one cost_matrix over all their classes. Give them "
                "the same one, or pass loss"
            )
    if np.ndim(loss) == 2 and len(loss) > max(2, n_classes):
        # Nothing says which of its rows belong to the classes seen so far.
        warnings.warn(
            f"loss covers {len(loss)} classes but the model has seen only {n_classes}, so this "
            "query uses 0-1 loss",
            stacklevel=4,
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
