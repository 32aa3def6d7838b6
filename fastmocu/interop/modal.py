"""A query strategy for modAL."""

from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._extras import require
from fastmocu._labels.classes import told_labels
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion
from fastmocu.interop import _process, _wrappers
from fastmocu.interop._ensembles import from_ensemble, is_single_classifier, members_of
from fastmocu.interop._rows import HashedRows, check_like, count_rows, one_label_per_row
from fastmocu.interop._strategy import loss_for_labels, query_members, random_picks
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
    """Pick the rows of `X` whose labels are expected to reduce the error most.

    Pass this function as the ``query_strategy`` of a modAL learner. If the learner holds a single
    model, `fastmocu.models.GaussianProcess` is fitted to its ``X_training`` and ``y_training`` and
    chooses the queries, as `GaussianRegression` does for a regressor. An ensemble's members are
    reweighted instead, and until they have been fitted on two classes the pick is random.

    Parameters
    ----------
    learner : modAL.models.ActiveLearner or modAL.models.Committee
        An ``ActiveLearner`` may hold any model. What `fastmocu.from_ensemble` accepts counts
        as an ensemble. In a ``Committee``, each learner is one posterior sample.
    X : array_like
        The pool, in any form that an ensemble accepts. The Gaussian process reads arrays, sparse
        matrices and data frames as they are. It reads anything else, such as text, as the learner's
        pipeline transforms it, and does so always if the learner has ``on_transformed=True``.
    n_instances : int
        How many rows to pick.
    criterion : str or criterion
        As in `fastmocu.score`, but `Find` takes a label as it is in ``y_training``.
    X_eval : array_like, optional
        The rows whose predictions matter. The default is `X`, to which the Gaussian process adds
        the labelled rows unless there are ``target_weights``.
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
    check_like(X, X_eval=X_eval)
    if _checks.count(n_instances, "n_instances") > (n := count_rows(X)) > 0:
        raise ValueError(f"n_instances is {n_instances}, but only {n} rows are in X")
    is_single = is_single_classifier(ensemble) or _wrappers.is_regressor(ensemble)
    if is_single and (rows := _features(learner, X, X_eval)) is not None:
        return _ask_process(learner, rows, n_instances, criterion, **options)

    members = members_of(ensemble, X) if any(map(_is_fitted, as_list(ensemble))) else None
    if members is None or count_fitted_classes(ensemble) < 2:
        n_targets = n if X_eval is None else count_rows(X_eval)
        picks, scores = random_picks(
            n, criterion, n_targets=n_targets, batch_size=n_instances, **options
        )
        return picks, scores[picks]
    targets = None if X_eval is None else from_ensemble(ensemble, X_eval)[0]
    return query_members(
        ensemble, members, criterion, batch_size=n_instances, targets=targets, **options
    )


def _features(learner: Any, X: Any, X_eval: Any) -> dict[str, HashedRows] | None:
    """Each argument's rows under its name, or None if they need a pipeline not yet fitted."""
    known = getattr(learner, "X_training", None)
    known = known if known is not None and count_rows(known) else None
    given = {"X": X, "X_training": known, "X_eval": X_eval}
    given = {name: rows for name, rows in given.items() if rows is not None}
    layers = list(_wrappers.layers(learner.estimator))
    pipelines = list(filter(_wrappers.is_pipeline, layers))
    if not pipelines or not getattr(learner, "on_transformed", False):
        try:
            return {name: HashedRows.read(rows, name) for name, rows in given.items()}
        except (TypeError, ValueError):
            if not pipelines and not _wrappers.is_search(layers[-1]):
                raise
    if not _is_fitted(layers[-1]):
        return None
    for pipeline in pipelines:
        given = {name: _wrappers.transformed(pipeline, rows) for name, rows in given.items()}
    return {name: HashedRows.read(rows, name) for name, rows in given.items()}


def _ask_process(
    learner: Any,
    rows: dict[str, HashedRows],
    n_instances: int,
    criterion: str | Criterion,
    *,
    exclude: Any = None,
    query_costs: Any = None,
    target_weights: Any = None,
    loss: Any = None,
    **options: Any,
) -> tuple[Ints, Floats]:
    pool, targets = rows["X"], rows.get("X_eval")
    if targets is None and target_weights is not None:
        targets = pool
    costs = _checks.query_costs(query_costs, pool.size)
    is_open = _checks.open_candidates(exclude, pool.size)
    is_open = np.ones(pool.size, bool) if is_open is None else is_open
    candidates, labelled, labels = np.flatnonzero(is_open), np.empty(0, np.int64), []
    if "X_training" in rows:
        # Whether labelled rows leave the pool or are excluded from it, the whole stays the same.
        pool, labelled = pool.merged(rows["X_training"], "X_training", ~is_open)
        labels = told_labels(one_label_per_row(learner.y_training, "y_training"))
        if len(labels) != len(labelled):
            raise ValueError(f"X_training has {len(labelled)} rows, but y_training {len(labels)}")
    elif hasattr(learner.estimator, "classes_"):
        raise ValueError(
            "the learner holds a fitted single model but no X_training, so a query would know none "
            "of its labels. Give the learner X_training and y_training"
        )
    numeric = _wrappers.is_regressor(learner.estimator)
    task = _process.QueryData(pool, labelled, labels, candidates, targets, target_weights, numeric)
    options["loss"] = loss_for_labels(loss, criterion, learner.estimator, task.n_classes)
    options["query_costs"] = None if costs is None else costs[candidates]
    picks, scores = _process.query(task, criterion, n_instances, owner=learner, **options)
    return candidates[picks], scores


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
