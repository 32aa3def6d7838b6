"""Feature arrays that are read a chunk at a time: in memory, on disk, or on Dask."""

import mmap
import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._dask_blocks import as_source, dask_rows, in_whole_rows, is_dask
from fastmocu._jit.threads import in_threads
from fastmocu._limits import check_memory
from fastmocu._progress import SILENT, Progress
from fastmocu._types import Floats, Ints

Result = TypeVar("Result")

_CHUNK = 1 << 19  # numbers
_MOST_ROWS = 1 << 14  # in a chunk


def _is_users_file(values: Any) -> bool:
    """Whether an array maps a file that the user can open again.

    joblib hands its workers ordinary arrays as maps of files that it then deletes.
    """
    while isinstance(values, np.ndarray):
        if isinstance(values, np.memmap) and values.filename is not None:
            path = os.fspath(values.filename)
            return os.path.exists(path) and "joblib_memmapping_folder" not in path
        values = values.base
    return False


def in_memory(source: Any) -> bool:
    if isinstance(source, np.ndarray):
        return not _is_users_file(source)
    library = type(source).__module__.partition(".")[0]
    if library == "xarray":
        return bool(getattr(source, "_in_memory", False)) and in_memory(source.data)
    return library in ("pandas", "torch", "jax", "jaxlib")


def is_large_array(X: Any, rows: int) -> bool:
    """Whether it is a dense array of features with more than so many rows, or an unknown number."""
    plain = hasattr(X, "dtype") and not any(
        hasattr(X, name) for name in ("tocsr", "columns", "mask")
    )
    shape: Any = getattr(X, "shape", ())
    return plain and len(shape) == 2 and shape[1] > 0 and not shape[0] <= rows


class ArraySurvey(NamedTuple):
    """What one pass over an array finds."""

    rows: Ints  # increasing positions that were asked for
    values: NDArray[Any]  # those rows
    ends: Floats  # [2, D]: each column's least and greatest value
    fingerprint: int


class LargeArray(NamedTuple):
    source: Any
    name: str
    shape: tuple[int, int]
    survey: ArraySurvey | None = None

    @classmethod
    def of(cls, X: Any, name: str) -> "LargeArray":
        if any(size != size for size in X.shape):
            raise ValueError(
                f"{name} has unknown chunk sizes; call its compute_chunk_sizes() first"
            )
        return cls(as_source(X, name), name, (int(X.shape[0]), int(X.shape[1])))

    def __deepcopy__(self, memo: Any) -> "LargeArray":
        return self  # it is never written to, and an open file cannot be copied

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    def owned(self, small: int) -> "LargeArray":
        """A copy in the array's own type, unless it is outside memory and over `small` bytes."""
        size = self.n_rows * self.shape[1] * self.source[:1].dtype.itemsize
        if size > small and not in_memory(self.source):
            return self
        advice = "Pass a memory map, or a zarr, HDF5 or Dask array, which is not copied."
        check_memory(2 * size, f"Copying the {self.n_rows:,} rows of {self.name}", advice)
        values = _checks.real_array(self.source[:], self.name)
        return self._replace(
            source=np.array(values, None if values.dtype.kind in "biuf" else float)
        )

    def surveyed(self, rows: Ints, progress: Progress = SILENT) -> "LargeArray":
        """The array after a pass that checks it, and keeps these increasing rows at hand."""
        values, ends, sums = zip(*self.map(partial(_survey, rows), progress), strict=True)
        ends = np.array([np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))])
        return self._replace(
            survey=ArraySurvey(rows, np.concatenate(values), ends, sum(sums) % 2**64)
        )

    def map(
        self, function: Callable[[int, NDArray[Any]], Result], progress: Progress = SILENT
    ) -> list[Result]:
        """The results of function(first row, rows) on each chunk, run on Dask if need be."""
        task = partial(_on_chunks, function, self.name)
        if is_dask(self.source):
            import dask

            source = in_whole_rows(self.source, self.name)
            starts, shared = (
                np.cumsum([0, *source.chunks[0]]).tolist(),
                dask.delayed(task, pure=False),
            )
            parts = dask.compute(*map(shared, starts, source.to_delayed().ravel()))
            return [result for part in parts for result in part]
        results, step = [], self._step
        starts = range(0, self.n_rows, step)
        chunks = ((start, self.source[start : start + step]) for start in starts)
        progress.start("reading", self.n_rows)
        found = in_threads(lambda chunk: task(*chunk), chunks, len(starts))
        for start, own in zip(starts, found, strict=True):
            results += own
            self._release()
            progress.advance(min(step, self.n_rows - start))
        return results

    def read(self, rows: Ints) -> Floats:
        """These rows, in any order."""
        wanted, places = np.unique(rows, return_inverse=True)
        out, missing = np.empty((len(wanted), self.shape[1])), np.ones(len(wanted), bool)
        if self.survey is not None:
            missing = ~np.isin(wanted, self.survey.rows)
            out[~missing] = self.survey.values[self.survey.rows.searchsorted(wanted[~missing])]
        if missing.any():
            out[missing] = self._fetched(wanted[missing])
        return out[places]

    def _fetched(self, rows: Ints) -> NDArray[Any]:
        if is_dask(self.source):
            return dask_rows(self.source, self.name, rows)
        parts = []
        for part in np.split(rows, np.flatnonzero(np.diff(rows // self._step)) + 1):
            span = _checks.real_array(self.source[int(part[0]) : int(part[-1]) + 1], self.name)
            parts.append(span[part - part[0]])
            self._release()
        return np.concatenate(parts)

    @property
    def _step(self) -> int:
        """The rows in one read: a whole number of the chunks in which they are stored."""
        if not getattr(getattr(self.source, "id", None), "valid", True):
            raise ValueError(f"{self.name} is too large to copy, so its HDF5 file must stay open")
        stored = (getattr(self.source, "chunks", None) or (1,))[0]
        stored = stored if isinstance(stored, int) else 1
        return max(1, _chunk_rows(self.shape[1]) // stored) * stored

    def _release(self) -> None:
        """Let go of a memory map's pages, which would count as this process's memory."""
        mapped, shared = (
            getattr(self.source, "_mmap", None),
            getattr(self.source, "mode", "c") != "c",
        )
        if mapped is not None and shared and hasattr(mmap, "MADV_DONTNEED"):
            mapped.madvise(mmap.MADV_DONTNEED)


def _chunk_rows(width: int) -> int:
    return min(max(1, _CHUNK // width), _MOST_ROWS)


def _on_chunks(
    function: Callable[[int, NDArray[Any]], Result], name: str, first: int, block: Any
) -> list[Result]:
    block, results = _checks.real_array(block, name, first), []
    for start in range(0, len(block), step := _chunk_rows(block.shape[1])):
        chunk = block[start : start + step]
        if not np.isfinite(chunk).all():
            row, column = _checks.first(~np.isfinite(chunk))
            value, where = chunk[row, column], _checks.place(name, (first + start + row, column))
            raise ValueError(
                f"{where} is {'NaN' if value != value else value}; {name} must be finite"
            )
        results.append(function(first + start, chunk))
    return results


def _survey(wanted: Ints, first: int, chunk: NDArray[Any]) -> tuple[NDArray[Any], Floats, int]:
    """Return a chunk's `wanted` rows, its columns' ends, and its term of the array's fingerprint.

    The fingerprint depends on the values and their places, but not on their type or chunks.
    """
    low, high = wanted.searchsorted([first, first + len(chunk)])
    bits = np.add(chunk, 0.0, dtype=np.float64).view(np.uint64)  # the sum turns -0 into 0
    bits ^= bits >> np.uint64(32)
    by_column, by_row = (
        2 * np.arange(start, start + size, dtype=np.uint64) + np.uint64(1)
        for start, size in ((0, chunk.shape[1]), (first, len(chunk)))
    )
    ends = np.array([chunk.min(axis=0), chunk.max(axis=0)], np.float64)
    return chunk[wanted[low:high] - first], ends, int((by_row * (bits @ by_column**3)).sum())
