"""Gives a kernel the types that it expects, whatever arrays it is handed.

The types come from the annotations of the worker and of its named tuples, so they are the same in
every process. Every array is compiled as writable and C-contiguous, and then:

- A read-only input is used where it lies. A read-only output is refused.
- An array with gaps, or with integers of another width, is copied. If the kernel changes the copy,
  the change is written back.
- Floats of another width are refused: converting them would lose digits or hide a large copy.

Arrays must have the machine's byte order, which Numba's dispatch does not check.

An output is a parameter that the worker assigns into, as in ``totals[i] = x``. One that is written
only through a pointer or by a helper must be named as in `_OUTPUT_NAMES`, or like ``out_totals``.
"""

import ast
import functools
import inspect
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
from numba import from_dtype, typeof, types
from numpy.typing import NDArray

_OUTPUT_NAMES = ("out", "work", "scratch", "floats", "ints")
_SCALARS: dict[Any, Any] = {bool: types.boolean, int: types.int64, float: types.float64}
_TASK_PARAMETERS = 3  # thread, start and stop, which the driver supplies


class _WorkerParameter(NamedTuple):
    worker: Callable[..., None]
    name: str

    def __str__(self) -> str:
        return f"{self.worker.__name__}'s `{self.name}`"

    def is_output(self) -> bool:
        return self.name.split("_")[0] in _OUTPUT_NAMES or self.name in _assigned_into(self.worker)


class Copy(NamedTuple):
    """A kernel's argument of the wrong layout or type, with the converted copy that replaces it."""

    parameter: _WorkerParameter
    original: NDArray[Any]
    stand_in: NDArray[Any]
    checksum: int  # of the stand-in, before the kernel ran

    def write_back(self) -> None:
        """Copy any changes that the kernel made back to the original array."""
        if zlib.crc32(self.stand_in.data) == self.checksum:
            return
        if not self.original.flags.writeable:
            raise _read_only(self.parameter)
        self.original[...] = self.stand_in
        if self.original.dtype.kind in "iu" and (self.original != self.stand_in).any():
            raise OverflowError(f"{self.parameter} got values too large for {self.original.dtype}")


class Signature:
    """The Numba types of a worker's arguments, from its annotations or else from `example`."""

    def __init__(self, worker: Callable[..., None], example: Sequence[Any]) -> None:
        code = worker.__code__
        names = code.co_varnames[_TASK_PARAMETERS : code.co_argcount]
        self._parameters = [_WorkerParameter(worker, name) for name in names]
        self.kinds = [
            _kind(value, worker.__annotations__.get(name))
            for value, name in zip(example, names, strict=True)
        ]

    def conform(self, args: Sequence[Any]) -> tuple[tuple[Any, ...], list[Copy]]:
        """Return arguments that the compiled code can use, and the copies among them."""
        copies: list[Copy] = []
        each = zip(args, self.kinds, self._parameters, strict=True)
        return tuple(_conform(*argument, copies) for argument in each), copies


@functools.cache
def _assigned_into(worker: Callable[..., None]) -> set[str]:
    """Return the names `a` in a worker's statements such as ``a[i] = x`` and ``a.b[i] += x``."""
    try:
        source = inspect.getsource(worker)
    except OSError:  # a frozen application has no source
        return set()
    names = set()
    for node in ast.walk(ast.parse(f"if True:\n{source}" if source[0].isspace() else source)):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            base = node.value
            while isinstance(base, ast.Subscript | ast.Attribute):
                base = base.value
            if isinstance(base, ast.Name):
                names.add(base.id)
    return names


def _kind(value: Any, annotation: Any) -> Any:
    """Return the Numba type to compile this argument for."""
    if isinstance(value, np.ndarray):
        return types.Array(from_dtype(_dtype(value, annotation)), value.ndim, "C")
    if isinstance(value, tuple):
        declared = getattr(type(value), "__annotations__", {})
        fields = getattr(value, "_fields", range(len(value)))
        kinds = [_kind(item, declared.get(f)) for item, f in zip(value, fields, strict=True)]
        return types.BaseTuple.from_types(kinds, type(value))
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    return types.int64 if isinstance(value, np.integer) else typeof(value)


def _dtype(array: NDArray[Any], annotation: Any) -> np.dtype[Any]:
    """Return the `x` of ``NDArray[x]``, or else the array's own type with integers widened."""
    for argument in get_args(annotation)[-1:]:
        # NumPy spells it as `ndarray[shape, dtype[x]]` or as `NDArray[x]`, by version.
        (scalar,) = get_args(argument) or (argument,)
        if scalar in np.sctypeDict.values():
            return np.dtype(scalar)
    return np.dtype(np.int64 if array.dtype.kind in "iu" else array.dtype.type)


def _conform(value: Any, kind: Any, parameter: _WorkerParameter, copies: list[Copy]) -> Any:
    if isinstance(kind, types.Array) and isinstance(value, np.ndarray):
        return _conform_array(value, kind, parameter, copies)
    if isinstance(kind, types.BaseTuple):
        kinds: Any = kind
        if type(value) is getattr(kind, "instance_class", tuple) and len(value) == len(kinds):
            items = [
                _conform(item, item_kind, parameter, copies)
                for item, item_kind in zip(value, kinds, strict=True)
            ]
            return value._make(items) if hasattr(value, "_make") else tuple(items)
    elif isinstance(value, int | np.integer | np.bool_):
        if isinstance(kind, types.Number | types.Boolean):
            return value  # Numba converts scalars as it reads them
    elif isinstance(value, float | np.floating) and isinstance(kind, types.Float):
        return value
    raise TypeError(f"{parameter} must be {kind}, not {type(value).__name__}")


def _conform_array(
    array: NDArray[Any], kind: Any, parameter: _WorkerParameter, copies: list[Copy]
) -> NDArray[Any]:
    dtype = np.dtype("bool" if kind.dtype == types.boolean else kind.dtype.name)
    both_integers = array.dtype.kind in "iu" and dtype.kind in "iu"
    if array.ndim != kind.ndim or not (both_integers or array.dtype.type is dtype.type):
        raise TypeError(
            f"{parameter} must be {kind.ndim}-D {dtype}, not {array.ndim}-D {array.dtype}"
        )
    if not array.flags.writeable and parameter.is_output():
        raise _read_only(parameter)
    # Alignment needs no copy: kernels use only loads and stores that work at any address.
    if array.dtype == dtype and array.flags.c_contiguous:
        return array
    stand_in = np.array(array, dtype, order="C")
    if both_integers and not np.can_cast(array.dtype, dtype) and (stand_in != array).any():
        raise OverflowError(f"{parameter} has values too large for {dtype}")
    copies.append(Copy(parameter, array, stand_in, zlib.crc32(stand_in.data)))
    return stand_in


def _read_only(parameter: _WorkerParameter) -> ValueError:
    return ValueError(f"{parameter} is an output, but the array is read-only")
