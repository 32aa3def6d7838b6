"""All the rows of a pool, or of its targets, as a model keeps and saves them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._features.large_arrays import LargeArray, in_memory, is_large_array
from fastmocu._features.matrices import feature_matrix
from fastmocu._features.sparse_rows import SparseRows, sparse_matrix, stacked
from fastmocu._features.vocabulary import Vocabulary
from fastmocu._features.warping import SparseWarp, Warp
from fastmocu._labels.guesses import Guesses
from fastmocu._storage import State
from fastmocu._types import Floats, Ints


@dataclass(frozen=True, eq=False)
class StoredRows:
    """A large array as the user gave it, if there is one, and then rows that are prepared."""

    array: LargeArray | None
    main: Any
    words: tuple[SparseRows, ...] = ()
    guesses: Guesses | None = None  # of all the rows, if the model has machines

    def __len__(self) -> int:
        return self.n_unprepared + len(self.main)

    @property
    def n_unprepared(self) -> int:
        return 0 if self.array is None else self.array.n_rows

    @cached_property
    def echoes(self) -> dict[tuple[int, int], Floats]:
        """Those of the runs of rows that a pass has met. They take longer than all else in it."""
        return {}

    @property
    def is_outside(self) -> bool:
        return self.array is not None and not in_memory(self.array.source)

    def followed_by(self, other: "StoredRows") -> "StoredRows":
        """These rows, and then others that are all prepared."""
        words = tuple(map(stacked, self.words, other.words))
        guesses = None
        if self.guesses is not None and other.guesses is not None:
            guesses = self.guesses.followed_by(other.guesses)
        return StoredRows(self.array, stacked(self.main, other.main), words, guesses)

    def state(self) -> State:
        array = None
        if self.array is not None and self.array.survey is not None:
            values, fingerprint = self.array.source, self.array.survey.fingerprint
            array = {"shape": list(self.array.shape), "fingerprint": fingerprint}
            array["values"] = None if self.is_outside else values
        words = {str(i): _saved(block) for i, block in enumerate(self.words)}
        guesses = None if self.guesses is None else vars(self.guesses)
        return {"array": array, "features": _saved(self.main), "words": words, "guesses": guesses}

    @classmethod
    def from_state(
        cls, state: State, width: int, warp: Warp | SparseWarp, vocabulary: Vocabulary
    ) -> "StoredRows":
        """`state["array"]` is what `reopened` returned."""
        blocks, saved = enumerate(zip(*vocabulary, strict=True)), state["words"]
        words = tuple(_loaded(saved[str(i)], own, len(block.terms)) for i, (block, own) in blocks)
        return cls(state["array"], _loaded(state["features"], warp, width), words)


def reopened(saved: State | None, given: Any, name: str, needed: Ints) -> LargeArray | None:
    """A saved large array, or the user's if it is the same. It has the `needed` rows at hand."""
    if saved is None:
        return None
    given = saved["values"] if given is None else given
    if given is None:
        raise ValueError(
            f"{name} is needed: the features were on disk or on Dask, so the file holds only their "
            f"fingerprint. Call Learner.load(path, {name}=...) with the same array"
        )
    if not is_large_array(given, 0) or list(given.shape) != saved["shape"]:
        raise ValueError(
            f"{name} is not the array that was saved, of shape {tuple(saved['shape'])}"
        )
    array = LargeArray.of(given, name).surveyed(np.unique(needed[needed < saved["shape"][0]]))
    if array.survey is None or array.survey.fingerprint != saved["fingerprint"]:
        raise ValueError(
            f"{name} is not the array that was saved. Its rows must keep their values and order"
        )
    return array if saved["values"] is None else array._replace(source=saved["values"])


def _saved(rows: Any) -> Any:
    if not isinstance(rows, SparseRows):
        return rows
    return {key: getattr(rows.matrix, key) for key in ("data", "indices", "indptr")}


def _loaded(saved: Any, warp: Warp | SparseWarp, width: int) -> Any:
    if isinstance(warp, Warp):
        shape = len(saved), width
        return _checks.finite(feature_matrix(saved), "features", shape, "as the warp implies")
    from scipy.sparse import csr_array

    parts = saved["data"], saved["indices"], saved["indptr"]
    matrix = csr_array(parts, shape=(len(saved["indptr"]) - 1, width))
    matrix.check_format()
    return warp.centred(sparse_matrix(matrix, "features"))
