"""Reaching the models inside pipelines, parameter searches and other wrappers."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


def is_instance(value: Any, module: str, *names: str) -> bool:
    """`isinstance` for classes of an optional library, without importing the library.

    If nobody has imported `module`, no instance of its classes can exist.
    """
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


def is_frozen(estimator: Any) -> bool:
    return is_instance(estimator, "sklearn.frozen", "FrozenEstimator")


def is_pipeline(estimator: Any) -> bool:
    return is_instance(estimator, "sklearn.pipeline", "Pipeline")


def is_search(estimator: Any) -> bool:
    """Whether this is a parameter search. Its name decides, so other libraries' count too."""
    return type(estimator).__name__.endswith("SearchCV")


def is_skactiveml_wrapper(estimator: Any) -> bool:
    return is_instance(estimator, "skactiveml.classifier", "SklearnClassifier")


def is_regressor(estimator: Any) -> bool:
    """Whether this predicts numbers, inside whatever wraps it."""
    return any(
        is_instance(layer, "sklearn.base", "RegressorMixin")
        or (is_search(layer) and is_regressor(layer.estimator))
        for layer in layers(estimator)
    )


def fit_failed(estimator: Any) -> bool:
    """Whether this is a `SklearnClassifier` that swallowed an error in `fit`."""
    return is_skactiveml_wrapper(estimator) and not vars(estimator).get("is_fitted_", True)


def wrapped_model(estimator: Any) -> Any:
    """The model that `estimator` leaves its predictions to, or None if there is none."""
    # These two forward unknown attributes to their model, so they must be recognised first.
    if is_frozen(estimator):
        return estimator.estimator
    if is_skactiveml_wrapper(estimator):
        # It has no `estimator_` if it was built around a model that was already fitted.
        return vars(estimator).get("estimator_", estimator.estimator)
    if is_pipeline(estimator):
        return estimator.steps[-1][1]
    return getattr(estimator, "best_estimator_", None)


def layers(estimator: Any) -> Iterator[Any]:
    """`estimator`, the model that it wraps, the model that this wraps, and so on."""
    while estimator is not None:
        yield estimator
        estimator = wrapped_model(estimator)


def transformed(pipeline: Any, X: Any) -> Any:
    """`X` as the last step of a fitted pipeline gets it."""
    for _, step in pipeline.steps[:-1]:
        # "passthrough" and None do nothing, and resamplers act only while fitting.
        if hasattr(step, "transform"):
            X = step.transform(X)
    return X


def as_list(ensemble: Any) -> list[Any]:
    """The models in a list or tuple, or one model as a list of one."""
    return list(ensemble) if isinstance(ensemble, list | tuple) else [ensemble]


def count_fitted_classes(ensemble: Any) -> int:
    """How many classes the fitted models have seen between them."""
    # The innermost model is asked, because a wrapper may list classes that were only declared.
    innermost = [list(layers(model))[-1] for model in as_list(ensemble)]
    return len({label for model in innermost for label in getattr(model, "classes_", ())})


def seed_in_place(value: Any, rng: np.random.RandomState) -> None:
    """Give a seed of its own to each `random_state` in `value` that is None, at any depth.

    `get_params(deep=True)` would miss a search's splitter and the models in its parameter grid.
    """
    if isinstance(value, type) or is_frozen(value):
        return  # a clone shares these with the user's own model
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            seed_in_place(item, rng)
    elif hasattr(value, "get_params"):
        params = value.get_params(deep=False)
        if "random_state" in params and params["random_state"] is None:
            value.set_params(random_state=draw_seed(rng))
        seed_in_place(params, rng)
    elif hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None:
        value.random_state = draw_seed(rng)


def draw_seed(rng: np.random.RandomState) -> int:
    return int(rng.randint(2**31))
