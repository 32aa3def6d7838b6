"""Probabilities from any source, read in checked chunks in the kernels' layout."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks, _tuning
from fastmocu._checks import read_only
from fastmocu._dask_blocks import as_source, dask_rows, is_dask
from fastmocu._jit.compile import threads_for
from fastmocu._limits import check_shape
from fastmocu._loss import Loss
from fastmocu._samples.action_costs import ActionCosts
from fastmocu._samples.kernels.candidates import normalise
from fastmocu._samples.lazy import LazyProbs
from fastmocu._sampling import as_slice
from fastmocu._types import Floats, Ints

# A kernel call covers at most one chunk of candidates and one of targets, and Ctrl-C waits for it.
CHUNK_BYTES = 8 << 20

_ONE = np.float64(1).view(np.uint64)

ShapeCheck: TypeAlias = Callable[[str, tuple[int, ...]], None]


def rows_per_task(chunk: Floats) -> int:
    """How many of a chunk's rows a kernel's thread takes at a time."""
    return max(1, min(32, 16_384 * len(chunk) // chunk.size))


def _sum_tolerance(raw: NDArray[Any]) -> float:
    # A type's name is slow to work out.
    return _checks.sum_tolerance(raw.itemsize == 2 and raw.dtype.name in ("float16", "bfloat16"))


def _are_probabilities(values: Floats) -> bool:
    """Whether all lie in [0, 1]. Read as integers, those floats are the smallest, but for -0."""
    return values.view(np.uint64).max() <= _ONE or 0 <= values.min() <= values.max() <= 1


def _refuse_estimator(source: Any, name: str) -> None:
    if type(source) is np.ndarray:
        return
    member = source[0] if isinstance(source, list | tuple) and source else source
    if any(hasattr(type(member), method) for method in ("fit", "predict_proba")):
        raise TypeError(
            f"{name} must hold probabilities, but a {type(member).__name__} is an estimator. Get "
            "an ensemble's with from_ensemble(estimator, X), or give the features to a model "
            "that fits itself, such as Learner(models.GaussianProcess(X, classes))"
        )


class Pool:
    """Rows of `[N, S, C]` or `[N, S]` probabilities, served as read-only `[n, C or 1, S]` floats.

    An array is checked at once, and any other source as it is read. `trusted` skips the checks,
    for probabilities that the package made itself. `first_row` is for messages about a pool that
    is part of a larger one. `check(name, shape)` may refuse the pool before any of it is read.
    """

    loss: Loss | None = None  # if the rows carry `ActionCosts`, the loss that reads them

    def __init__(
        self,
        source: Any,
        name: str,
        *,
        trusted: bool = False,
        first_row: int = 0,
        check: ShapeCheck | None = None,
    ) -> None:
        _refuse_estimator(source, name)
        if isinstance(source, ActionCosts):
            raise TypeError(f"{name} must hold probabilities; ActionCosts go in as targets")
        if isinstance(source, np.ndarray) or not (
            hasattr(source, "shape") and hasattr(source, "__getitem__")
        ):
            source = _checks.real_array(source, name, first_row)
        source = as_source(source, name)
        self._length, self.n_samples, self.n_classes = check_shape(source.shape, name)
        if check is not None:
            check(name, source.shape)
        self.source, self.name = source, name
        self._first_row = first_row
        self.rows: Ints | None = None  # of the source; None for all
        self.samples: Ints | None = None
        self._held: Floats | None = None
        self._checked = trusted
        by_bytes = CHUNK_BYTES // (4 * self.n_samples * self.n_classes * min(self.n_classes - 1, 2))
        by_count = _tuning.current().chunk_probabilities // self.n_classes
        self._whole_samples = _tuning.current().whole_samples
        self.chunk_rows = max(1, min(by_bytes, by_count))
        if isinstance(source, np.ndarray) and not trusted:
            for _ in self.chunks():
                pass
            self._checked = True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": None}  # it can be read again

    def __len__(self) -> int:
        return self._length

    def subset(self, rows: Ints | None) -> "Pool":
        """A view of these rows. Increasing order is fastest."""
        if rows is None:
            return self
        view = copy.copy(self)
        view._length = len(rows)
        view.rows = rows if self.rows is None else self.rows[rows]
        view._held = None if self._held is None else read_only(self._held[rows])
        return view

    def with_samples(self, samples: Ints | None) -> "Pool":
        """A view of these samples."""
        if samples is None:
            return self
        view = copy.copy(self)
        view.n_samples = len(samples)
        view.samples = samples if self.samples is None else self.samples[samples]
        view._held = None if self._held is None else read_only(self._held.take(samples, axis=2))
        return view

    def chunks(self, joined: int = 1) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, self._length, joined * self.chunk_rows):
            stop = min(start + joined * self.chunk_rows, self._length)
            yield slice(start, stop), self.read(start, stop)

    def read(self, start: int, stop: int) -> Floats:
        if self._held is not None:
            return self._held[start:stop]
        if self.rows is None:
            probs = self._convert(self._slice(start, stop), range(start, stop))
        else:
            rows = self.rows[start:stop]
            probs = self._convert(self._gather(rows), rows)
        probs = read_only(probs if self.samples is None else probs.take(self.samples, axis=2))
        if stop - start == self._length <= self.chunk_rows:
            self._held = probs
        return probs

    @property
    def has_long_rows(self) -> bool:
        """Whether there are so many samples that rows are best read in parts, with `by_samples`."""
        return self.n_samples > self._whole_samples

    @property
    def is_array(self) -> bool:
        """Whether any part of a row can be read without the rest."""
        return isinstance(self.source, np.ndarray)

    @property
    def is_viewed(self) -> bool:
        """Whether chunks are views of the source."""
        whole = self.is_array and self.rows is None and self.samples is None
        source = self.source
        return whole and source.ndim == 2 and source.dtype == float and source.flags.c_contiguous

    def by_samples(self, rows: slice, size: int) -> Iterator[tuple[slice, Floats]]:
        """These rows, which `read` has checked, `size` samples at a time.

        Unless the pool `is_array`, the rows are held whole in the meantime.
        """
        index: Any = rows if self.rows is None else self.rows[rows]
        table = self.source
        if not self.is_array:
            table = self._slice(rows.start, rows.stop) if self.rows is None else self._gather(index)
            index = slice(None)
        elif self.rows is not None and self.samples is not None:
            index = index[:, None]
        for start in range(0, self.n_samples, size):
            part = slice(start, start + size)
            raw = table[index, part if self.samples is None else self.samples[part]]
            yield part, self._convert(raw, range(rows.start, rows.stop))

    def likelihood(self, rows: Ints, outcomes: Ints) -> Floats:
        """[len(rows), S]: each sample's probability of each row's outcome."""
        if len(rows) == 1:
            probs = self.read(rows[0], rows[0] + 1)[0]
            if len(probs) == 1:
                return probs if outcomes[0] else 1 - probs
            return probs[outcomes]
        return all_classes(self.subset(rows).read(0, len(rows)))[np.arange(len(rows)), outcomes]

    def refuse_ambiguous(self, beside: "Pool | None" = None) -> None:
        """Refuse a 2-D source that could be one model's class probabilities.

        A single row, or rows of zeros and ones, pass if they are as wide as the pool `beside` them
        has samples.
        """
        if len(self.source.shape) != 2 or self.n_samples == 1:
            return
        indicators = True
        start, step = 0, 1
        while start < self._length:
            raw = self._slice(start, min(start + step, self._length))
            sums, tolerance = raw.sum(axis=1, dtype=np.float64), _sum_tolerance(raw)
            if abs(sums[0] - 1) > tolerance or not (abs(sums - 1) <= tolerance).all():
                return
            indicators &= bool(((raw == 0) | (raw == 1)).all())
            start, step = start + step, self.chunk_rows
        matches = beside is not None and self.n_samples == beside.n_samples
        if matches and (indicators or self._length == 1):
            return
        raise ValueError(
            f"{self.name} is ambiguous: it is 2-D and every row sums to 1, like one model's "
            "predict_proba. Several posterior samples are needed: pass [N, S, C] (see "
            f"from_ensemble). 'entropy' and 'margin' can use one model: pass {self.name}[:, None]. "
            "If these really are P(class 1) under S samples, pass "
            f"np.stack([1 - {self.name}, {self.name}], axis=-1)"
        )

    def _slice(self, start: int, stop: int) -> NDArray[Any]:
        if isinstance(self.source, np.ndarray):
            return self.source[start:stop]
        rows = slice(start, stop)
        raw = dask_rows(self.source, self.name, rows) if is_dask(self.source) else self.source[rows]
        raw = _checks.real_array(raw, self.name, start)
        expected = (stop - start, *self.source.shape[1:])
        if raw.shape != expected:
            raise ValueError(f"{self.name}[{start}:{stop}] has shape {raw.shape}, not {expected}")
        return raw

    def _gather(self, rows: Ints) -> NDArray[Any]:
        if self.is_array:
            return self.source[as_slice(rows)]
        if is_dask(self.source):
            return _checks.real_array(dask_rows(self.source, self.name, rows), self.name)
        # Other sources only promise slices. Stored ones are read a window at a time, but a
        # function is not run across long gaps.
        wanted, back = np.unique(rows, return_inverse=True)
        breaks = np.diff(wanted // self.chunk_rows) > 0
        if isinstance(self.source, LazyProbs):
            breaks |= np.diff(wanted) > 64
        runs = np.split(wanted, np.flatnonzero(breaks) + 1)
        parts = [self._slice(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs]
        return np.concatenate(parts)[back]

    def _convert(self, raw: NDArray[Any], rows: range | Ints) -> Floats:
        values = np.ascontiguousarray(raw, np.float64)
        if not values.flags.aligned:
            values = values.copy()
        if not self._checked and not _are_probabilities(values):
            self._refuse_values(values, rows)
        if values.ndim == 2 or values.shape[2] == 1:
            return values.reshape(len(values), 1, -1)
        n, n_samples, n_classes = values.shape
        probs, drift = np.empty((n, n_classes, n_samples)), np.empty(n)
        normalise(threads_for(2 * values.size), n, rows_per_task(values), values, probs, drift)
        if not self._checked and drift.max() > _sum_tolerance(raw):
            i = int(np.argmax(drift > _sum_tolerance(raw)))
            sums = values[i].sum(axis=1)
            s = int(np.argmax(abs(sums - 1) >= min(_sum_tolerance(raw), abs(sums - 1).max())))
            raise ValueError(
                f"{_checks.place(self.name, (rows[i] + self._first_row, s))} sums to "
                f"{sums[s]:.6g}, not 1. The axes must be [row, sample, class]; "
                "as_probs reorders them. If each class has a probability of its own, as tags do: "
                "multi-label classification is not supported"
            )
        return probs

    def _refuse_values(self, values: Floats, rows: range | Ints) -> None:
        position = _checks.first(~((values >= 0) & (values <= 1)))
        value = values[position]
        where = _checks.place(self.name, (rows[position[0]] + self._first_row, *position[1:]))
        if np.isnan(value):
            raise ValueError(f"{where} is NaN; probabilities must be numbers in [0, 1]")
        advice = (
            "The values look like logits or log-probabilities: convert them with as_probs (or "
            "np.clip, if it is only rounding)"
        )
        if self.name == "targets":
            advice += (
                ". If they are the costs of actions, wrap them in ActionCosts. If they are real "
                "values to predict, scale them to [0, 1] and use 'brier', which is then variance "
                "reduction"
            )
        raise ValueError(f"{where} is {value}, outside [0, 1]. {advice}")


def open_pool(
    source: Any, name: str, check: ShapeCheck | None = None, beside: Pool | None = None
) -> Pool:
    """A pool from a user's argument. `beside` is a pool whose samples it should share."""
    pool = Pool(source, name, check=check)
    pool.refuse_ambiguous(beside)
    return pool


def open_targets(
    source: Any, name: str, check: ShapeCheck | None = None, beside: Pool | None = None
) -> Pool:
    """Like `open_pool`, but it takes `ActionCosts` too."""
    if not isinstance(source, ActionCosts):
        return open_pool(source, name, check, beside)
    probs, loss = source._carried()
    pool = Pool(probs, name, trusted=True, check=check)
    pool.loss = loss
    return pool


def held_pool(probs: Floats) -> Pool:
    """A pool in memory, from rows as another pool served them."""
    return Pool(probs.transpose(0, 2, 1), "probs", trusted=True)


def read_rows(pool: Pool, rows: Ints) -> Floats:
    return np.concatenate([probs for _, probs in pool.subset(rows).chunks()])


def all_classes(probs: Floats) -> Floats:
    """A chunk as [n, C, ...], even if it holds class 1 alone."""
    return np.concatenate([1 - probs, probs], axis=1) if probs.shape[1] == 1 else probs


def mean_probs(pool: Pool, weights: Floats) -> Floats:
    """[N, C]: the posterior mean class probabilities."""
    means = [probs.reshape(-1, len(weights)) @ weights for _, probs in pool.chunks()]
    return all_classes(np.minimum(np.concatenate(means), 1).reshape(len(pool), -1))


def chances_of_being_best(pool: Pool, weights: Floats) -> Floats:
    """[N, A]: for a pool of `ActionCosts`. Actions that tie share a sample's weight."""
    best = (probs == probs.max(axis=1, keepdims=True) for _, probs in pool.chunks())
    return np.concatenate([(each / each.sum(axis=1, keepdims=True)) @ weights for each in best])


class _Stacked:
    """The rows of a source that is outside memory, followed by those of an array."""

    def __init__(self, first: Any, second: Floats) -> None:
        self.first, self.second = first, second
        self.shape = (first.shape[0] + len(second), *first.shape[1:])

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        n = self.first.shape[0]
        if rows.stop <= n:
            return self.first[rows]
        added = self.second[max(rows.start - n, 0) : rows.stop - n]
        return added if rows.start >= n else np.concatenate([self.first[rows.start : n], added])


def in_layout_of(pool: Pool, other: Pool) -> Floats:
    """The rows of `other` as an array, with the axes that the source of `pool` has."""
    probs = all_classes(read_rows(other, np.arange(len(other)))).transpose(0, 2, 1)
    tail = tuple(pool.source.shape[2:])
    return np.ascontiguousarray(
        probs if tail not in ((), (1,)) else probs[..., 1].reshape(*probs.shape[:2], *tail)
    )


def stacked_pool(pool: Pool, rows: Floats, in_memory: bool) -> Pool:
    """Append checked rows, in the pool's layout. The source is copied only if `in_memory`."""
    if in_memory:
        return Pool(
            np.concatenate([np.asarray(pool.source), rows]), pool.name, trusted=pool.is_array
        )
    if is_dask(pool.source):
        return Pool(np.concatenate([pool.source, rows]), pool.name)
    return Pool(_Stacked(pool.source, rows), pool.name, trusted=pool.is_array)
