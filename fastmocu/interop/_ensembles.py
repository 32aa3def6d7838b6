"""The members of a scikit-learn ensemble as posterior samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._types import Floats


def from_ensemble(estimator: Any, X: Any) -> tuple[Floats, Floats]:
    """Each ensemble member's class probabilities on `X`, and the members' weights.

    The weighted mean of the members equals the ensemble's own ``predict_proba(X)``.

    Parameters
    ----------
    estimator : fitted ensemble, or list of fitted classifiers
        A random forest, extra trees, bagging or soft voting from scikit-learn, or a pipeline or
        parameter search that ends in one of them. The classifiers in a list need
        ``predict_proba`` and ``classes_``, and may each have seen different classes.
    X : array_like
        Anything that the estimator accepts, such as a DataFrame or a sparse matrix.

    Returns
    -------
    probs : ndarray of float64, shape (N, S, C)
        Classes are ordered as ``estimator.classes_``; for a list, as the sorted union of the
        members' classes. A bagged member without ``predict_proba`` gives its vote, 0 or 1.
    weights : ndarray of float64, shape (S,)
        They sum to 1, and are uniform except for weighted voting.

    Raises
    ------
    TypeError
        For boosting, hard voting and single models, which hold no posterior samples.

    Examples
    --------
    >>> import fastmocu as fm
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(20, random_state=0).fit(X[::10], y[::10])
    >>> probs, weights = fm.from_ensemble(forest, X)
    >>> probs.shape
    (150, 20, 3)
    >>> pick = fm.select(probs, weights=weights, exclude=range(0, 150, 10))
    """
    if isinstance(estimator, list | tuple):
        probs, weights = _list(estimator, X), None
    else:
        probs, weights = _sklearn(estimator, X)
    if probs.shape[1] < 2:
        raise ValueError("estimator has only one member, and several are needed")
    weights = np.ones(probs.shape[1]) if weights is None else weights
    return probs, weights / weights.sum()


def count_rows(X: Any) -> int:
    """`len`, which sparse matrices refuse."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _sklearn(estimator: Any, X: Any) -> tuple[Floats, Floats | None]:
    ensemble = require("sklearn.ensemble", "sklearn")
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            # "passthrough" and None do nothing, and resamplers act only while fitting.
            if hasattr(step, "transform"):
                X = step.transform(X)
        return _sklearn(estimator.steps[-1][1], X)
    if hasattr(estimator, "best_estimator_"):
        return _sklearn(estimator.best_estimator_, X)
    if isinstance(estimator, ensemble.RandomForestClassifier | ensemble.ExtraTreesClassifier):
        check_is_fitted(estimator)
        return _forest(estimator, X), None
    if isinstance(estimator, ensemble.BaggingClassifier):
        check_is_fitted(estimator)
        return _bagging(estimator, X), None
    if isinstance(estimator, ensemble.VotingClassifier):
        check_is_fitted(estimator)
        return _voting(estimator, X)
    raise TypeError(_refusal(estimator))


def _refusal(estimator: Any) -> str:
    name = type(estimator).__name__
    if getattr(estimator, "predict_proba", None) is None and name.endswith("Regressor"):
        return f"estimator is a {name}, but it must be an ensemble of classifiers"
    if any(mark in name for mark in ("Boost", "XGB", "LGBM")):
        cause = "and the stages of boosting are not posterior samples"
    else:
        cause = "not an ensemble of classifiers, and a single model gives only one sample"
    return (
        f"estimator is a {name}, {cause}. Use a random forest, BaggingClassifier({name}(...)), or "
        "a list of models fitted on bootstrap samples"
    )


def _forest(forest: Any, X: Any) -> Floats:
    if forest.n_outputs_ != 1:
        raise ValueError(f"estimator predicts {forest.n_outputs_} outputs, but only one is allowed")
    # The forest checks and converts X once; its trees know nothing of column names.
    leaves = forest.apply(X)
    probs = np.empty((*leaves.shape, len(forest.classes_)))
    for s, tree in enumerate(forest.estimators_):
        probs[:, s] = tree.tree_.value[leaves[:, s], 0]
    return probs


def _bagging(bagging: Any, X: Any) -> Floats:
    from sklearn.utils.validation import validate_data

    X = validate_data(
        bagging, X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False, reset=False
    )
    probs = np.zeros((X.shape[0], len(bagging.estimators_), len(bagging.classes_)))
    for s, member in enumerate(bagging.estimators_):
        # Members are fitted on class codes, and on their own columns and rows.
        columns = X[:, bagging.estimators_features_[s]]
        if hasattr(member, "predict_proba"):
            codes = member.classes_.astype(int)
            probs[:, s, codes] = member.predict_proba(columns)[:, : len(codes)]
        else:
            probs[np.arange(len(probs)), s, member.predict(columns).astype(int)] = 1
    return probs


def _voting(voting: Any, X: Any) -> tuple[Floats, Floats | None]:
    if voting.voting != "soft":
        raise TypeError("estimator votes on labels and has no probabilities: use voting='soft'")
    probs = np.stack([member.predict_proba(X) for member in voting.estimators_], 1, dtype=float)
    if voting.weights is None:
        return probs, None
    kept = [member != "drop" for _, member in voting.estimators]
    return probs, np.asarray(voting.weights, dtype=float)[kept]


def _list(members: Sequence[Any], X: Any) -> Floats:
    classes = _union_of_classes(members)
    probs = np.zeros((count_rows(X), len(members), len(classes)))
    for s, member in enumerate(members):
        columns = np.searchsorted(classes, member.classes_)
        # Some classifiers that have seen one class return a second, empty column.
        probs[:, s, columns] = np.asarray(member.predict_proba(X))[:, : len(columns)]
    return probs


def _union_of_classes(members: Sequence[Any]) -> NDArray[Any]:
    """The sorted labels that any of the fitted classifiers knows."""
    if not members:
        raise ValueError("estimator is an empty list, but several fitted classifiers are needed")
    for s, member in enumerate(members):
        name = f"estimator[{s}], a {type(member).__name__},"
        if not hasattr(member, "predict_proba"):
            raise TypeError(
                f"{name} has no predict_proba: if it is a classifier, wrap it in "
                "CalibratedClassifierCV"
            )
        if not hasattr(member, "classes_"):
            raise ValueError(f"{name} is not fitted: it has no classes_")
        if isinstance(member.classes_[0], str) != isinstance(members[0].classes_[0], str):
            raise ValueError(
                f"{name} has the classes {member.classes_}, which cannot be matched with "
                f"estimator[0]'s {members[0].classes_}"
            )
    return np.unique(np.concatenate([member.classes_ for member in members]))
