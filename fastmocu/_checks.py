"""Checks on users' arguments. Each error names the argument, the cause and the first bad place."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._types import Floats, Ints, Mask, Seed

_HUGE = 1e100  # a loss over a cost must not overflow


def place(name: str, position: Any) -> str:
    """Name an entry of an argument for a message, as in `name[i, j]`."""
    return f"{name}[{', '.join(str(int(i)) for i in position)}]" if len(position) else name


def first(flags: NDArray[Any] | np.bool_) -> tuple[int, ...]:
    """The position of the first true entry."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(flags), flags.shape))


def sum_tolerance(half_precision: bool) -> float:
    """How far from 1 a row of probabilities may sum."""
    return 2e-2 if half_precision else 1e-3


def array(value: Any, name: str, row: int = 0) -> NDArray[Any]:
    """`value` as a plain array, refusing masked entries. `row` is the number of its first row."""
    try:
        if isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value)):
            value = np.ma.array(value)
        result = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read as a NumPy array: {error}") from None
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        position = first(np.ma.getmaskarray(value))
        position = (position[0] + row, *position[1:]) if position else position
        raise ValueError(f"{place(name, position)} is masked; fill or remove masked entries")
    return result


def read_only(values: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written to. The array itself is left as it is."""
    view = values.view()
    view.setflags(write=False)
    return view


def real_array(value: Any, name: str, row: int = 0) -> NDArray[Any]:
    """Like `array`, and of real numbers. It is not converted to float64 unless it must be."""
    result = array(value, name, row)
    if result.dtype.kind in "biuf" or result.dtype.name == "bfloat16":
        return result
    if result.dtype == object and all(isinstance(x, numbers.Real) for x in result.flat):
        return result.astype(np.float64)
    held = type(value).__name__ if result.ndim == 0 else f"values of type {result.dtype}"
    raise TypeError(f"{name} must be an array of real numbers, not {held}")


def refuse(bad: NDArray[Any], values: NDArray[Any], name: str, why: str) -> None:
    """Raise a ValueError that names the first of `values` where `bad` is true, if there is one."""
    if bad.any():
        position = first(bad)
        value = values[position]
        raise ValueError(f"{place(name, position)} is {'NaN' if value != value else value}; {why}")


def finite(value: Any, name: str, shape: tuple[int, ...], what: str) -> Floats:
    """A finite float64 copy of `value`, which must have this shape."""
    result = real_array(value, name).astype(np.float64, order="C")
    if result.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, {what}, but has shape {result.shape}")
    refuse(~np.isfinite(result), result, name, f"{name} must be finite")
    return result


def weights(value: Any, name: str, size: int, item: str) -> Floats:
    """Non-negative weights that sum to 1; uniform for None."""
    if value is None:
        return np.full(size, 1 / size)
    result = finite(value, name, (size,), f"one entry per {item}")
    refuse(result < 0, result, name, f"{name} must not be negative (are these log-weights?)")
    if not result.any():
        raise ValueError(f"{name} are all zero; at least one {item} needs a positive weight")
    result /= result.max()  # so that the sum cannot overflow
    result /= result.sum()
    return result


def query_costs(value: Any, size: int) -> Floats | None:
    if value is None:
        return None
    result = finite(value, "query_costs", (size,), "one entry per candidate")
    bad = (result < 1 / _HUGE) | (result > _HUGE)
    refuse(bad, result, "query_costs", "a query's cost must be positive, from 1e-100 to 1e100")
    return result


def loss_matrix(value: Any, n_classes: int) -> Floats:
    result = finite(value, "loss", (n_classes, n_classes), "loss[true, predicted]")
    refuse(np.abs(result) > _HUGE, result, "loss", "losses must be within 1e100 of 0")
    if np.ptp(result, axis=1).max() < 1 / _HUGE:
        raise ValueError("loss is the same for every prediction, so there is nothing to learn")
    return result


def number(value: Any, name: str) -> float:
    """A finite real number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def rtol(value: Any) -> float:
    if not 0 <= number(value, "rtol") < 1:
        raise ValueError(f"rtol must be at least 0 and below 1, not {value}")
    return float(value)


def level(value: Any, name: str) -> float:
    if not 0 < number(value, name) < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.95, not {value}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def progress(value: Any) -> bool | None:
    return None if value is None else flag(value, "progress")


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be a non-negative integer, a NumPy generator or None, not {seed!r}"
        ) from None


def positions(value: Any, name: str, size: int) -> Ints:
    """One position in the pool or a sequence of them, as a new 1-D array."""
    if type(value) is np.ndarray and value.shape == (1,) and value.dtype == np.int64:
        value = value[0]  # as `ask` gives it; a scalar is checked far more quickly
    if type(value) in (int, np.int64) and 0 <= value < size:
        return np.array([value], np.int64)
    result = array(list(value) if isinstance(value, set | frozenset) else value, name)
    if result.size and result.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integer positions, not values of type {result.dtype}")
    if result.shape[1:] not in ((), (1,)):  # a column, as np.argwhere gives, is as good as flat
        raise ValueError(f"{name} must be one position or a flat sequence, not {result.ndim}-D")
    refuse((result < 0) | (result >= size), result, name, f"positions run from 0 to {size - 1}")
    return result.astype(np.int64).reshape(-1)


def label_codes(labels: list[Any], name: str, codes: dict[Any, int]) -> list[int]:
    """Look each label up in `codes`, and refuse one that is not there."""
    found = []
    for i, label in enumerate(labels):
        try:
            found.append(codes[label])
        except (KeyError, TypeError):
            raise ValueError(
                f"{name}[{i}] is {label!r}, an unknown label; the classes are {list(codes)}"
            ) from None
    return found


def positions_or_mask(value: Any, name: str, size: int) -> Ints:
    """The positions that `value` lists or marks, or none for None."""
    if value is None:
        return np.empty(0, np.int64)
    given = array(list(value) if isinstance(value, set | frozenset) else value, name)
    if given.dtype != bool:
        return positions(given, name, size)
    if given.shape != (size,):
        raise ValueError(f"a mask for {name} must have shape ({size},), not {given.shape}")
    return np.flatnonzero(given)


def open_candidates(exclude: Any, size: int, still_open: Mask | None = None) -> Mask | None:
    """`still_open` without the candidates in `exclude`: positions or a boolean mask."""
    if exclude is None:
        return still_open
    result = np.ones(size, bool) if still_open is None else still_open.copy()
    result[positions_or_mask(exclude, "exclude", size)] = False
    return result
