"""Dask arrays whose blocks are checked as they are computed. Dask takes their shapes on trust."""

import contextlib
import sys
from functools import partial
from typing import Any

import numpy as np


def is_dask(source: Any) -> bool:
    return hasattr(source, "__dask_graph__") and hasattr(source, "numblocks")


def as_source(source: Any, name: str) -> Any:
    """Unwrap an xarray that holds a Dask array, and wrap a Dask array that can only be sliced."""
    if hasattr(source, "__dask_graph__") and is_dask(getattr(source, "data", None)):
        source = source.data
    planned = is_dask(source) and not hasattr(source, "to_delayed")
    return _ComputedSlices(source, name) if planned else source


class _ComputedSlices:
    """An array made under `array.query-planning`, which supports little more than slices."""

    def __init__(self, array: Any, name: str) -> None:
        self._array, self._name, self.shape = array, name, array.shape

    def __getitem__(self, rows: slice) -> Any:
        return dask_rows(self._array, self._name, rows)


def with_checked_blocks(source: Any, name: str) -> Any:
    """The same array. A block of another shape than declared raises, however it is reached."""
    return source.map_blocks(partial(checked_block, name, source.chunks), meta=source._meta)


def dask_rows(source: Any, name: str, rows: Any) -> Any:
    """Compute source[rows]. Only if that fails are the blocks checked, as that reads them whole."""
    part = source[rows]
    with contextlib.suppress(ValueError, IndexError):
        if np.shape(values := part.compute()) == part.shape:
            return values
    return with_checked_blocks(source, name)[rows].compute()


def in_whole_rows(source: Any, name: str) -> Any:
    """The same array, chunked along its rows alone. Blocks that have to be joined are checked."""
    if source.npartitions == source.numblocks[0]:
        return source
    return with_checked_blocks(source, name).rechunk(dict.fromkeys(range(1, source.ndim), -1))


def stored_block(source: Any, i: int, local: bool) -> tuple[Any, Any] | None:
    """The key and value of the i-th block of rows, if it is persisted where tasks will run.

    That is as a future, or for a `local` scheduler as an array.
    """
    graph, key = source.__dask_graph__(), (source.name, i, *[0] * (source.ndim - 1))
    value = graph[key]
    # Slicing and joining leave whole blocks as other names for the same data.
    while (target := _alias_of(value)) is not None and target != key and target in graph:
        key, value = target, graph[target]
    if isinstance(value, np.ndarray):
        return (key, value) if local else None
    distributed = sys.modules.get("distributed")
    return (value.key, value) if distributed and isinstance(value, distributed.Future) else None


def _alias_of(value: Any) -> Any:
    if type(value).__name__ == "Alias":  # the class is private to Dask
        return getattr(value.target, "key", value.target)
    is_key = isinstance(value, tuple) and value and isinstance(value[0], str)
    return value if is_key else None


def checked_block(name: str, chunks: Any, block: Any, block_id: Any = None) -> Any:
    declared = tuple(sizes[i] for sizes, i in zip(chunks, block_id, strict=True))
    if np.shape(block) != declared:
        raise ValueError(
            f"{name} is a Dask array of shape {tuple(map(sum, chunks))} whose block {block_id} "
            f"should have shape {declared}, but has shape {np.shape(block)}. Tell map_blocks the "
            "blocks' true shape with chunks="
        )
    return block
