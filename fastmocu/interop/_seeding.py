"""Repeatable fits of models that their user left unseeded."""

from typing import Any

import numpy as np

from fastmocu.interop._wrappers import is_frozen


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
