"""Dask arrays whose blocks are checked as they are computed. Dask takes their shapes on trust."""

import contextlib
from functools import partial
from typing import Any

import numpy as np


def is_dask(source: Any) -> bool:
    return hasattr(source, "__dask_graph__") and hasattr(source, "numblocks")


def with_checked_blocks(source: Any, name: str) -> Any:
    """The same array. A block of another shape than declared raises, however it is reached."""
    return source.map_blocks(partial(_checked, name, source.chunks), meta=source._meta)


def dask_rows(source: Any, name: str, rows: Any) -> Any:
    """source[rows], computed. Checking its blocks would read them whole, so that comes second."""
    part = source[rows]
    with contextlib.suppress(ValueError, IndexError):
        if np.shape(values := part.compute()) == part.shape:
            return values
    return with_checked_blocks(source, name)[rows].compute()


def _checked(name: str, chunks: Any, block: Any, block_id: Any = None) -> Any:
    declared = tuple(sizes[i] for sizes, i in zip(chunks, block_id, strict=True))
    if np.shape(block) != declared:
        raise ValueError(
            f"{name} is a Dask array of shape {tuple(map(sum, chunks))} whose block {block_id} "
            f"should have shape {declared}, but has shape {np.shape(block)}. Tell map_blocks the "
            "blocks' true shape with chunks="
        )
    return block
