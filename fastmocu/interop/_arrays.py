"""Other libraries' prediction arrays, rearranged and converted to probabilities [N, S, C]."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._checks import first, sum_tolerance
from fastmocu._types import Floats

NO_MULTI_LABEL = "multi-label classification is not supported"
_KINDS = ("probs", "log_probs", "logits")


def as_probs(values: Any, *, layout: str = "nsc", kind: str = "probs") -> Floats:
    """Convert sampled predictions, in any axis order, to the array that `score` takes.

    Neither the layout nor the kind is ever guessed from the data.

    Parameters
    ----------
    values : array_like
        A NumPy, xarray, JAX or PyTorch array (on any device, with or without gradients, in any
        floating-point precision), or a list of them. Sample s must be the same function on every
        row, so for dropout use `fastmocu.interop.torch.from_dropout`.
    layout : str
        One letter per axis. ``n`` is the row axis and ``c`` the class axis. Every ``s`` is a
        sample axis, and several are merged in C order, so chain and draw are ``"ssnc"``. With no
        ``c``, or a class axis of length 1, there are two classes and the values are for class 1.
    kind : {"probs", "log_probs", "logits"}
        What the values are. Logits go through a softmax, or a sigmoid if they are for class 1.
        Multi-label outputs, with a sigmoid for each tag, are not supported: pass one tag at a time.
        As logits they cannot be told from classes, so no error is raised.

    Returns
    -------
    ndarray of float64, shape (N, S, C)
        A new array whose rows sum to 1.

    Raises
    ------
    ValueError
        If `values` does not fit `layout` or `kind`. Probabilities may miss a sum of 1 by 1e-3, or
        by 2e-2 in half precision. Positions in messages refer to the axes of `values`.

    Examples
    --------
    >>> import numpy as np
    >>> import fastmocu as fm
    >>> draws = np.zeros((4, 250, 30))  # chain, draw, row
    >>> probs = fm.as_probs(draws, layout="ssn", kind="logits")
    >>> probs.shape
    (30, 1000, 2)
    >>> probs[0, 0]
    array([0.5, 0.5])
    """
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(f"kind must be 'probs', 'log_probs' or 'logits', not {kind!r}")
    array, half = _to_numpy(values)
    _check_layout(layout, array.shape)
    order = [axis for letter in "nsc" for axis, name in enumerate(layout) if name == letter]
    arranged = np.array(array.transpose(order), dtype=np.float64, order="C")
    # The same memory in the caller's axis order, so that errors name the caller's positions.
    given = arranged.transpose(np.argsort(order))
    _check_range(given, kind)

    n_classes = array.shape[layout.index("c")] if "c" in layout else 1
    with np.errstate(under="ignore"):
        if n_classes == 1:
            return _two_classes(arranged.reshape(len(arranged), -1), kind)
        _normalise(given, layout.index("c"), kind, sum_tolerance(half))
    return arranged.reshape(len(arranged), -1, n_classes)


def _to_numpy(values: Any) -> tuple[NDArray[Any], bool]:
    """`values` as a numeric array, and whether it was stored in half precision."""
    if isinstance(values, Mapping):
        raise TypeError(
            f"values must be an array, not a {type(values).__name__}: pick one of its variables"
        )
    if isinstance(values, list | tuple) and values and np.ndim(_first_leaf(values)) > 0:
        parts = [_to_numpy(part) for part in values]
        for i, (part, _) in enumerate(parts):
            if part.shape != parts[0][0].shape:
                raise ValueError(
                    f"values[{i}] has shape {part.shape}, but values[0] has {parts[0][0].shape}"
                )
        return np.stack([part for part, _ in parts]), any(half for _, half in parts)

    half = str(getattr(values, "dtype", "")).endswith("float16")  # bfloat16 too
    if np.ma.is_masked(values):
        raise ValueError(f"values is masked at {first(np.ma.getmaskarray(values))}")
    if hasattr(values, "detach"):  # PyTorch, which cannot hand bfloat16 to NumPy
        values = values.detach().cpu()
        values = values.float() if half else values
    try:
        array = np.asarray(values, dtype=np.float32 if half else None)
    except ValueError as error:
        raise ValueError(f"values must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"values must hold real numbers, but its dtype is {array.dtype}")
    return array, half


def _first_leaf(values: Any) -> Any:
    while isinstance(values, list | tuple) and values:
        values = values[0]
    return values


def _check_layout(layout: str, shape: tuple[int, ...]) -> None:
    if not isinstance(layout, str):
        raise TypeError(f"layout must be a string such as 'snc', not {layout!r}")
    if set(layout) - set("nsc") or layout.count("n") != 1 or layout.count("c") > 1:
        raise ValueError(
            "layout must have one 'n' (rows), at least one 's' (samples), at most one 'c' "
            f"(classes) and no other letter, not {layout!r}"
        )
    if len(layout) != len(shape):
        tags = f". If an axis holds tags, pass one tag at a time: {NO_MULTI_LABEL}"
        raise ValueError(
            f"layout {layout!r} names {len(layout)} axes, but values has shape {shape}: give one "
            "letter per axis, such as 'ns' for the samples' probabilities of class 1"
            + (tags if len(shape) > max(3, len(layout)) else "")
        )
    if 0 in shape:
        raise ValueError(f"values is empty: its shape is {shape}")
    if all(size == 1 for size, letter in zip(shape, layout, strict=True) if letter == "s"):
        raise ValueError(
            f"values has only one sample under layout {layout!r}. Several are needed: stack the "
            "predictions of several models, or see from_ensemble"
        )


def _check_range(given: Floats, kind: str) -> None:
    low, high = given.min(), given.max()
    if np.isnan(low):
        raise ValueError(f"values has NaN at {first(np.isnan(given))}")
    if kind == "probs" and (low < 0 or high > 1):
        at = first((given < 0) | (given > 1))
        raise ValueError(
            f"values has {given[at]:.9g} at {at}, outside [0, 1]. These look like logits or "
            "log-probabilities: pass kind='logits' or kind='log_probs'"
        )
    if kind == "log_probs" and high > 0:
        at = first(given > 0)
        raise ValueError(
            f"values has {given[at]:.9g} at {at}, but log-probabilities are at most 0. These look "
            "like logits: pass kind='logits'"
        )


def _two_classes(class_1: Floats, kind: str) -> Floats:
    """Both classes' probabilities from class 1's values, with no loss of a tiny one to rounding."""
    if kind == "logits":
        from scipy.special import expit

        return np.stack([expit(-class_1), expit(class_1)], axis=-1)
    if kind == "log_probs":
        return np.stack([0 - np.expm1(class_1), np.exp(class_1)], axis=-1)
    return np.stack([1 - class_1, class_1], axis=-1)


def _normalise(given: Floats, axis: int, kind: str, tolerance: float) -> None:
    """Turn `given` into probabilities along `axis`, in place."""
    if kind == "logits":
        largest = given.max(axis, keepdims=True)
        if np.isinf(largest).any():
            at = first(np.isinf(largest))
            raise ValueError(
                f"the largest logit in {_row_name(at, axis)} is {largest[at]}, so its softmax is "
                "undefined"
            )
        with np.errstate(over="ignore"):
            given -= largest
    if kind != "probs":
        np.exp(given, out=given)
    total = given.sum(axis, keepdims=True)
    if kind != "logits" and (wrong := np.abs(total - 1) > tolerance).any():
        at = first(wrong)
        raise ValueError(
            f"the probabilities in {_row_name(at, axis)} sum to {total[at]:.6g}, not 1. Check that "
            f"axis {axis} holds the classes, as layout says, and that kind={kind!r} is right. If "
            f"it holds tags with a sigmoid each, {NO_MULTI_LABEL}: pass one tag at a time, and "
            "leave 'c' out of layout"
        )
    given /= total


def _row_name(at: tuple[int, ...], axis: int) -> str:
    """Name all the classes at one row and sample for a message, as in `values[4, :, 2]`."""
    return f"values[{', '.join(':' if a == axis else str(i) for a, i in enumerate(at))}]"
