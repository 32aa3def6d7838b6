"""The members of a scikit-learn ensemble as posterior samples."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._types import Floats
from fastmocu.interop import _wrappers
from fastmocu.interop._arrays import NO_MULTI_LABEL
from fastmocu.interop._rows import count_rows
from fastmocu.interop._wrappers import is_instance, is_search


class Members(NamedTuple):
    """What the members of an ensemble predict."""

    probs: Floats  # [N, S, C]
    classes: NDArray[Any]  # [C], the label of each column
    weights: Any = None  # [S]; None if the members count equally


def from_ensemble(estimator: Any, X: Any) -> tuple[Floats, Floats]:
    """Each ensemble member's class probabilities on `X`, and the members' weights.

    The weighted mean of the members equals the ensemble's own ``predict_proba(X)``, if it has one.

    Parameters
    ----------
    estimator : fitted ensemble, or list of fitted classifiers
        A random forest, extra trees, bagging or voting from scikit-learn. It may be inside
        pipelines, parameter searches, ``FrozenEstimator`` and scikit-activeml's
        ``SklearnClassifier``. The classifiers in a list need ``classes_``, and may each have seen
        different classes.
    X : array_like
        Anything that the estimator accepts, such as a DataFrame or a sparse matrix.

    Returns
    -------
    probs : ndarray of float64, shape (N, S, C)
        Classes are ordered as ``estimator.classes_``; for a list, as the sorted union of the
        members' classes. A member without ``predict_proba`` gives its vote, 0 or 1.
    weights : ndarray of float64, shape (S,)
        They sum to 1, and are uniform except for weighted voting.

    Raises
    ------
    TypeError
        For single models, boosting, stacking and calibrated models, which hold no posterior
        samples, and for multi-label models.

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
    members = members_of(estimator, X)
    return members.probs, members.weights


def members_of(estimator: Any, X: Any) -> Members:
    """Return what `from_ensemble` does, and the label of each column too."""
    read = _from_list if isinstance(estimator, list | tuple) else _from_estimator
    probs, classes, weights = read(estimator, X)
    if probs.shape[1] < 2:
        raise ValueError("estimator has only one member, and several are needed")
    weights = np.ones(probs.shape[1]) if weights is None else weights
    return Members(probs, classes, weights / weights.sum())


def is_single_classifier(estimator: Any) -> bool:
    """Whether this is a classifier, fitted or not, with no members that could be samples."""
    from sklearn.base import BaseEstimator, is_regressor

    *_, inner = None, *_wrappers.layers(estimator)
    if is_search(inner):  # it has no best model yet
        return is_single_classifier(inner.estimator)
    if not hasattr(inner, "fit") or (isinstance(inner, BaseEstimator) and is_regressor(inner)):
        return False
    return _reader(inner) is None


def _from_estimator(estimator: Any, X: Any) -> Members:
    require("sklearn.ensemble", "sklearn")
    from sklearn.utils.validation import check_is_fitted

    if _wrappers.is_skactiveml_wrapper(estimator):
        return _from_skactiveml_wrapper(estimator, X)
    if _wrappers.is_pipeline(estimator):
        X = _wrappers.transformed(estimator, X)
    if (inner := _wrappers.wrapped_model(estimator)) is not None:
        return _from_estimator(inner, X)

    if (read := _reader(estimator)) is None:
        raise _refusal(estimator)
    check_is_fitted(estimator)
    return read(estimator, X)


def _reader(estimator: Any) -> Callable[[Any, Any], Members] | None:
    ensemble = require("sklearn.ensemble", "sklearn")
    if isinstance(estimator, ensemble.RandomForestClassifier | ensemble.ExtraTreesClassifier):
        return _from_forest
    if isinstance(estimator, ensemble.BaggingClassifier):
        return _from_bagging
    return _from_voting if isinstance(estimator, ensemble.VotingClassifier) else None


def _from_skactiveml_wrapper(wrapper: Any, X: Any) -> Members:
    """The wrapped ensemble's members, with a column of zeros for each class not yet seen."""
    from scipy import sparse

    if _wrappers.fit_failed(wrapper):
        raise ValueError("estimator is a SklearnClassifier whose model could not be fitted")
    inner = _wrappers.wrapped_model(wrapper)
    # The wrapper's `fit` drops column names, and a model fitted without them warns if given some.
    if not hasattr(inner, "feature_names_in_") and not sparse.issparse(X):
        X = np.asarray(X)
    seen = _from_estimator(inner, X)
    if wrapper.classes is None:
        return seen
    classes = np.unique(wrapper.classes)
    if not set(seen.classes.tolist()) <= set(classes.tolist()):
        raise ValueError(
            f"estimator is a SklearnClassifier with classes={wrapper.classes}, but its model was "
            f"fitted on the classes {seen.classes}"
        )
    probs = np.zeros((*seen.probs.shape[:2], len(classes)))
    probs[:, :, np.searchsorted(classes, seen.classes)] = seen.probs
    return Members(probs, classes, seen.weights)


def _from_forest(estimator: Any, X: Any) -> Members:
    if estimator.n_outputs_ != 1:
        raise ValueError(_multi_label_message(f"estimator predicts {estimator.n_outputs_} outputs"))
    # The forest checks and converts X once; its trees know nothing of column names.
    leaves = estimator.apply(X)
    probs = np.empty((*leaves.shape, len(estimator.classes_)))
    for s, tree in enumerate(estimator.estimators_):
        probs[:, s] = tree.tree_.value[leaves[:, s], 0]
    return Members(probs, estimator.classes_)


def _from_bagging(estimator: Any, X: Any) -> Members:
    from sklearn.utils.validation import validate_data

    X = validate_data(
        estimator, X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False, reset=False
    )
    # Members are fitted on the classes' positions, not their labels, and on their own columns.
    codes = np.arange(len(estimator.classes_))
    probs = np.empty((X.shape[0], len(estimator.estimators_), len(codes)))
    for s, member in enumerate(estimator.estimators_):
        probs[:, s] = _predict(member, X[:, estimator.estimators_features_[s]], codes)
    return Members(probs, estimator.classes_)


def _from_voting(estimator: Any, X: Any) -> Members:
    codes = np.arange(len(estimator.classes_))  # as in bagging
    probs = np.stack([_predict(member, X, codes) for member in estimator.estimators_], axis=1)
    if estimator.weights is None:
        return Members(probs, estimator.classes_)
    kept = [member != "drop" for _, member in estimator.estimators]
    return Members(probs, estimator.classes_, np.asarray(estimator.weights, dtype=float)[kept])


def _from_list(members: Sequence[Any], X: Any) -> Members:
    _check_list(members)
    classes = np.unique(np.concatenate([member.classes_ for member in members]))
    probs = np.empty((count_rows(X), len(members), len(classes)))
    for s, member in enumerate(members):
        probs[:, s] = _predict(member, X, classes)
    return Members(probs, classes)


def _predict(member: Any, X: Any, classes: NDArray[Any]) -> Floats:
    """One member's probabilities [N, C] of the sorted `classes`, or its votes if it has none."""
    probs = np.zeros((count_rows(X), len(classes)))
    if not hasattr(member, "predict_proba"):
        probs[np.arange(len(probs)), np.searchsorted(classes, member.predict(X))] = 1
        return probs
    predicted = np.asarray(member.predict_proba(X))
    if predicted.shape[1] == len(classes) and not hasattr(member, "classes_"):
        return predicted.astype(float)  # soft voting does not ask its members for `classes_`
    columns = np.searchsorted(classes, member.classes_)
    # Some classifiers that have seen one class return a second, empty column.
    probs[:, columns] = predicted[:, : len(columns)]
    return probs


def _check_list(members: Sequence[Any]) -> None:
    if not members:
        raise ValueError("estimator is an empty list, but several fitted classifiers are needed")
    for s, member in enumerate(members):
        name = f"estimator[{s}], a {type(member).__name__},"
        if not hasattr(member, "predict_proba") and not hasattr(member, "predict"):
            raise TypeError(f"{name} is not a classifier: it has no predict_proba or predict")
        if any(map(_is_multi_label, _wrappers.layers(member))):
            raise TypeError(_multi_label_message(f"{name} predicts several labels per row"))
        if not hasattr(member, "classes_"):
            raise ValueError(f"{name} is not fitted, or not a classifier: it has no classes_")
        if isinstance(member.classes_[0], str) != isinstance(members[0].classes_[0], str):
            raise ValueError(
                f"{name} has the classes {member.classes_}, which cannot be matched with "
                f"estimator[0]'s {members[0].classes_}"
            )


def _is_multi_label(model: Any) -> bool:
    """Whether `model` predicts several labels for each row."""
    classes = getattr(model, "classes_", None)
    has_classes_per_output = isinstance(classes, list) and any(map(np.ndim, classes))
    has_sigmoid_per_output = (
        getattr(model, "out_activation_", None) == "logistic" and model.n_outputs_ > 1
    )
    return (
        has_classes_per_output
        or has_sigmoid_per_output
        or getattr(model, "multilabel_", False)
        or is_instance(model, "sklearn.multioutput", "MultiOutputClassifier", "ClassifierChain")
    )


def _multi_label_message(subject: str) -> str:
    return (
        f"{subject}, and {NO_MULTI_LABEL}. Fit an ensemble, such as a random forest, on one "
        "column of the labels at a time"
    )


def _refusal(estimator: Any) -> Exception:
    """The error for an estimator that is neither a known ensemble nor a wrapper around one."""
    from sklearn.base import BaseEstimator, is_regressor
    from sklearn.exceptions import NotFittedError

    name = type(estimator).__name__
    subject = f"estimator is a {name}"
    if is_search(estimator):
        if not getattr(estimator, "refit", True):
            return ValueError(f"{subject} with refit=False, so it keeps no model: use refit=True")
        return NotFittedError(f"{subject} that is not fitted: call its fit method first")
    if isinstance(estimator, BaseEstimator) and is_regressor(estimator):
        return TypeError(f"{subject}, but it must be an ensemble of classifiers")
    if not hasattr(estimator, "fit"):
        return TypeError(f"{subject}, but it must be an ensemble or a list of classifiers")
    if _is_multi_label(estimator):
        return TypeError(_multi_label_message(f"{subject} that predicts several labels per row"))
    return TypeError(
        f"{subject}, {_why_no_samples(estimator)}. Use a random forest, or a list of copies of "
        "this model, each fitted on its own sklearn.utils.resample(X, y, stratify=y). Once every "
        f"class has many labels, BaggingClassifier({name}(...)) works too. With no "
        "ensemble at all, MOCUSampling and models.GaussianProcess choose from the features alone"
    )


def _why_no_samples(estimator: Any) -> str:
    if any(mark in type(estimator).__name__ for mark in ("Boost", "XGB", "LGBM")):
        return "and the stages of boosting are not posterior samples"
    if is_instance(estimator, "sklearn.calibration", "CalibratedClassifierCV"):
        return (
            "which calibrates a model's overall prediction, so the members of an ensemble inside "
            "it do not average to its probabilities"
        )
    if is_instance(estimator, "sklearn.ensemble", "StackingClassifier"):
        return (
            "and in stacking the base models are inputs to a final model, not posterior samples "
            "that are averaged"
        )
    if hasattr(estimator, "estimator") or hasattr(estimator, "estimators"):
        return "which wraps or combines other models in a way that from_ensemble does not know"
    return "not an ensemble of classifiers, and a single model gives only one sample"
