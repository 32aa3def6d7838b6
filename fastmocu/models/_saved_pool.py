"""A pool in a saved learner: a copy if it is in memory, and otherwise a fingerprint."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.large_arrays import in_memory
from fastmocu._samples.pool import Pool
from fastmocu._storage import State
from fastmocu._types import Floats

_BLOCKS = 1024
_TOLERANCE = 1e-6  # per probability: a function may round differently on another machine


def _block_rows(n: int) -> int:
    return -(-n // _BLOCKS)


def _fingerprint(pool: Pool) -> Floats:
    """One fixed projection per block of rows. Unlike a hash, it can be compared with a tolerance.

    Every probability enters with its own coefficient, so changed or reordered rows, samples and
    classes all show.
    """
    size, step = (pool.n_classes - 1) * pool.n_samples, _block_rows(len(pool))
    direction = np.cos(np.arange(1.0, size + 1) ** 2) / np.sqrt(size)
    sums = np.zeros(-(-len(pool) // step))
    for part, probs in pool.chunks():
        rows = np.arange(part.start, part.stop)
        projection = probs[:, 1 - pool.n_classes :].reshape(len(rows), size) @ direction
        sums += np.bincount(rows // step, projection * (2 + np.cos(rows)), len(sums))
    return sums


class SavedPool(NamedTuple):
    """A pool's entry in a file. Exactly one of `values` and `fingerprint` is set."""

    shape: list[int]  # N, S, C
    values: Any
    fingerprint: Floats | None

    @classmethod
    def of(cls, pool: Pool) -> "SavedPool":
        shape = [len(pool), pool.n_samples, pool.n_classes]
        if not in_memory(pool.source):
            return cls(shape, None, _fingerprint(pool))
        values = np.asarray(pool.source)
        if values.dtype.kind not in "biuf":  # .npy has no bfloat16
            values = values.astype(np.float64)
            if values.ndim == 3 and values.shape[2] > 1:
                values /= values.sum(axis=2, keepdims=True)
        return cls(shape, values, None)

    @classmethod
    def from_state(cls, state: State) -> "SavedPool":
        n, n_samples, n_classes = (_checks.count(size, "shape") for size in state["shape"])
        if state["values"] is not None:
            return cls([n, n_samples, n_classes], state["values"], None)
        blocks = (-(-n // _block_rows(n)),)
        fingerprint = _checks.finite(state["fingerprint"], "fingerprint", blocks, "one per block")
        return cls([n, n_samples, n_classes], None, fingerprint)

    def source(self, given: Any, name: str) -> Any:
        """The pool to go on with: the user's if it matches, or else the copy."""
        if given is None:
            if self.values is None:
                raise ValueError(
                    f"{name} is needed: it was on disk or a function, so the file holds only its "
                    f"fingerprint. Call Learner.load(path, {name}=...) with the same pool"
                )
            return self.values
        pool = Pool(given, name, trusted=True)
        shape = [len(pool), pool.n_samples, pool.n_classes]
        if shape != self.shape:
            raise ValueError(
                f"{name} is not the pool that was saved: its rows, samples and classes number "
                f"{tuple(shape)}, not {tuple(self.shape)}"
            )
        saved = self.fingerprint
        if saved is None:
            saved = _fingerprint(Pool(self.values, name, trusted=True))
        step = _block_rows(len(pool))
        with np.errstate(invalid="ignore"):
            same = np.abs(_fingerprint(pool) - saved) <= 3 * _TOLERANCE * np.sqrt(step)
        if not same.all():
            start = step * int(same.argmin())
            raise ValueError(
                f"{name} is not the pool that was saved: the first difference is in "
                f"{name}[{start}:{min(start + step, len(pool))}]. Rows and samples must keep their "
                "values and their order"
            )
        return given
