"""A query strategy for modAL."""

from typing import Any

import numpy as np

from fastmocu._extras import require
from fastmocu._types import Floats, Ints
from fastmocu.acquisition import select
from fastmocu.criteria import Criterion
from fastmocu.interop._cold_start import random_picks
from fastmocu.interop._ensembles import count_rows, from_ensemble
from fastmocu.interop._loss import choose_loss
from fastmocu.interop._wrappers import as_list, count_fitted_classes

__all__ = ["mocu_sampling"]


def mocu_sampling(
    learner: Any,
    X: Any,
    n_instances: int = 1,
    criterion: str | Criterion = "wmocu",
    *,
    X_eval: Any = None,
    **options: Any,
) -> tuple[Ints, Floats]:
    """Pick the rows of `X` whose labels are expected to reduce the ensemble's error most.

    Pass this function as the ``query_strategy`` of a modAL learner. Until the learner has been
    fitted on two classes, the pick is random.

    Parameters
    ----------
    learner : modAL.models.ActiveLearner or modAL.models.Committee
        An ``ActiveLearner`` must hold an ensemble that `fastmocu.from_ensemble` accepts. In a
        ``Committee``, each learner is one posterior sample.
    X : array_like
        The pool, in any form that the estimator accepts.
    n_instances : int
        How many rows to pick.
    criterion : str or criterion
        As in `fastmocu.score`.
    X_eval : array_like, optional
        The rows whose predictions matter. The default is `X`.
    **options
        Passed to `fastmocu.select`: ``batch_rule``, ``exclude``, ``loss``, ``query_costs``,
        ``seed`` and so on. Until the learner has seen every class that ``loss`` covers, it warns
        and uses 0-1 loss. With no ``loss``, a scikit-activeml classifier's ``cost_matrix`` is used.

    Returns
    -------
    positions : ndarray of int, shape (n_instances,)
        Positions in `X`, in the order picked.
    scores : ndarray of float, shape (n_instances,)
        What each pick scores alone, or 0 for the random picks of the start.

    Examples
    --------
    >>> from modAL.models import ActiveLearner
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from fastmocu.interop.modal import mocu_sampling
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(20, random_state=0)
    >>> learner = ActiveLearner(forest, mocu_sampling, X_training=X[::25], y_training=y[::25])
    >>> positions, rows = learner.query(X, n_instances=3, seed=0)
    >>> rows.shape
    (3, 4)
    """
    if hasattr(learner, "learner_list"):
        ensemble = [member.estimator for member in learner.learner_list]
    elif hasattr(learner, "estimator"):
        ensemble = learner.estimator
    else:
        raise TypeError(
            f"learner must be a modAL ActiveLearner or Committee, not a {type(learner).__name__}"
        )
    require("sklearn", "modal")

    probs, weights = None, None
    if any(map(_is_fitted, as_list(ensemble))):
        probs, weights = from_ensemble(ensemble, X)
    if probs is None or count_fitted_classes(ensemble) < 2:
        n_targets = count_rows(X if X_eval is None else X_eval)
        picks = random_picks(
            count_rows(X), criterion, n_targets=n_targets, batch_size=n_instances, **options
        )
        return picks, np.zeros(len(picks))

    targets = None if X_eval is None else from_ensemble(ensemble, X_eval)[0]
    options["loss"] = choose_loss(options.get("loss"), criterion, ensemble, probs.shape[2])
    pick = select(
        probs, criterion, batch_size=n_instances, weights=weights, targets=targets, **options
    )
    return pick.indices.copy(), pick.scores.copy()


def _is_fitted(estimator: Any) -> bool:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if hasattr(estimator, "classes_"):
        return True
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True
