"""Splits a pool into the inputs of Dask tasks, checking each chunk and gathering scattered rows."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._dask_blocks import checked_block, in_whole_rows, is_dask, stored_block
from fastmocu._samples.pool import Pool
from fastmocu._samples.scoring.cluster.graph import KeptValues, Key, TaskGraph
from fastmocu._types import Ints


class Part(NamedTuple):
    """Some rows of a pool, as the key of the task that gives them and a way to open its value."""

    key: Key
    open: Callable[[Any], Pool]  # turns the value of that key into a pool of these rows
    places: slice  # where they stand among the rows asked for
    after: tuple[Key, ...] = ()  # the check that must come first
    stays: bool = False  # whether the key's value outlasts the pass

    @property
    def size(self) -> int:
        return self.places.stop - self.places.start


class SentPool:
    """Serves tasks from a pool that is not on Dask, by sending it once as a single part."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def parts(self, graph: TaskGraph, rows: Ints | None, gathered_bytes: int = 0) -> list[Part]:
        key = graph.once(id(self), partial(graph.constant, "pool", self._pool), keep=True)
        places = slice(0, len(self._pool if rows is None else rows))
        return [Part(key, partial(Pool.subset, rows=rows), places, stays=True)]


class ChunkedPool:
    """Serves tasks from a Dask array, and keeps up to `budget` bytes of chunks not persisted."""

    def __init__(self, pool: Pool, kept: KeptValues, budget: int) -> None:
        self._pool, self._kept = pool, kept
        self._array = in_whole_rows(pool.source, pool.name)
        self._edges = np.cumsum([0, *self._array.chunks[0]])
        self._row_bytes = self._array.nbytes // len(self._array)
        self._pinned = int(np.count_nonzero(self._edges[1:] * self._row_bytes <= budget))

    def parts(self, graph: TaskGraph, rows: Ints | None, gathered_bytes: int = 0) -> list[Part]:
        """Return the increasing `rows` as a part per chunk, joined up to `gathered_bytes`."""
        rows = self._pool.subset(rows).rows
        cuts = (self._edges if rows is None else rows.searchsorted(self._edges)).tolist()
        groups: list[list[Part]] = []
        for i in np.flatnonzero(np.diff(cuts)).tolist():
            part = self._part(graph, i, rows, slice(cuts[i], cuts[i + 1]))
            start = groups[-1][0].places.start if groups and rows is not None else -np.inf
            if (part.places.stop - start) * self._row_bytes <= gathered_bytes:
                groups[-1].append(part)
            else:
                groups.append([part])
        return [group[0] if len(group) == 1 else self._gathered(graph, group) for group in groups]

    def _part(self, graph: TaskGraph, i: int, rows: Ints | None, places: slice) -> Part:
        pool, first_row = self._pool, int(self._edges[i])
        stored = stored_block(self._array, i, local=graph.client is None)
        stays = stored is not None or i < self._pinned
        if stored is None:
            key = graph.once((id(self), i), partial(self._computed, graph, i), keep=stays)
        else:
            key = graph.stored(*stored)
        # A chunk that is computed or read anew may have changed, so it is checked anew.
        after: tuple[Key, ...] = ()
        note = (id(self), i, "checked")
        if note not in self._kept.notes:
            check = partial(_check, pool.name, self._array.chunks, i, first_row)
            after = (graph.once(note, partial(graph.task, "check", check, key)),)
            if stays:
                graph.note(note)
        narrowest = np.min_scalar_type(self._array.chunks[0][i])  # as the rows go with each task
        some = None if rows is None else (rows[places] - first_row).astype(narrowest)
        return Part(key, partial(_open, pool.name, some, pool.samples), places, after, stays)

    @functools.cached_property
    def _delayed(self) -> Any:
        return self._array.to_delayed().ravel()

    def _computed(self, graph: TaskGraph, i: int) -> Key:
        return graph.borrow(self._delayed[i].key, self._delayed[i].dask)

    def _gathered(self, graph: TaskGraph, group: list[Part]) -> Part:
        pieces = [graph.task("take", partial(_take, p.open), p.key, after=p.after) for p in group]
        places = slice(group[0].places.start, group[-1].places.stop)
        opener = partial(_open, self._pool.name, None, self._pool.samples)
        return Part(graph.task("join", _join, *pieces), opener, places)


def for_tasks(pool: Pool, kept: KeptValues, budget: int) -> SentPool | ChunkedPool:
    return ChunkedPool(pool, kept, budget) if is_dask(pool.source) else SentPool(pool)


def _check(name: str, chunks: Any, i: int, first_row: int, chunk: Any) -> None:
    checked_block(name, chunks, chunk, (i, *[0] * (len(chunks) - 1)))
    Pool(_checks.real_array(chunk, name, first_row), name, first_row=first_row)


def _open(name: str, rows: NDArray[Any] | None, samples: Ints | None, chunk: Any) -> Pool:
    pool = Pool(_checks.real_array(chunk, name), name, trusted=True)
    return pool.subset(None if rows is None else rows.astype(np.int64)).with_samples(samples)


def _take(opener: Callable[[Any], Pool], chunk: Any) -> NDArray[Any]:
    pool = opener(chunk)
    return pool.source[pool.rows]


def _join(*pieces: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate(pieces)
