"""Why a model cannot give posterior samples, and what to use instead."""

from typing import Any

import numpy as np

from fastmocu.interop._wrappers import is_instance, is_search

NO_MULTI_LABEL = "multi-label classification is not supported"


def is_multi_label(model: Any) -> bool:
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


def one_label_per_row(y: Any, name: str) -> Any:
    shape = np.shape(y)
    if len(shape) < 2:
        return y
    if shape[1:] != (1,):
        raise ValueError(f"{name} has shape {shape}, but needs one label per row: {NO_MULTI_LABEL}")
    return np.ravel(y)


def multi_label_message(subject: str) -> str:
    return (
        f"{subject}, and {NO_MULTI_LABEL}. Fit an ensemble, such as a random forest, on one "
        "column of the labels at a time"
    )


def refusal(estimator: Any) -> Exception:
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
    if is_multi_label(estimator):
        return TypeError(multi_label_message(f"{subject} that predicts several labels per row"))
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
