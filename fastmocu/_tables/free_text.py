"""Free text as a few hundred numbers: latent semantic analysis of its runs of letters."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._tables import series
from fastmocu._types import Floats, Ints

_DIMENSIONS = 256
_RUNS = 16_384  # the commonest are kept
_FITTED_TEXTS = 20_000
_CHUNK = 4096
_NORM = 2.0  # so a text counts as much as four columns of numbers


def _counts(texts: list[str]) -> Any:
    """These settings are part of the file format."""
    vectorizer = require("sklearn.feature_extraction.text", "tables").HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), n_features=1 << 20, alternate_sign=False, norm=None
    )
    return vectorizer.transform(texts)


def _weighted(counts: Any, runs: Ints, weights: Floats) -> Any:
    kept = counts[:, runs]
    kept.data = (1 + np.log(kept.data)) * weights[kept.indices]
    return require("sklearn.preprocessing", "tables").normalize(kept)


class Text(NamedTuple):
    runs: Ints  # [R]: their hashes
    weights: Floats  # [R]: higher for the rarer
    directions: NDArray[np.float32]  # [R, K]

    @classmethod
    def of(cls, column: Any) -> "Text":
        texts = sorted(set(series.words(column)[1]))
        sample = np.sort(np.random.default_rng(0).permutation(len(texts))[:_FITTED_TEXTS])
        counts = _counts([texts[i] for i in sample])
        found, times = np.unique(counts.indices, return_counts=True)
        kept = np.sort(np.argsort(-times, kind="stable")[:_RUNS])
        runs = found[kept].astype(np.int64)
        weights = 1 + np.log((1 + counts.shape[0]) / (1 + times[kept]))
        matrix = _weighted(counts, runs, weights).astype(np.float32)
        svd = require("sklearn.utils.extmath", "tables").randomized_svd
        directions = svd(matrix, min(_DIMENSIONS, *matrix.shape), n_iter=3, random_state=0)[2]
        return cls(runs, weights, np.ascontiguousarray(directions.T))

    def measures(self) -> list[bool]:
        return [False] * self.directions.shape[1]

    def encode(self, column: Any) -> Floats:
        (places, texts), directions = series.words(column), self.directions.astype(np.float64)
        parts = (_counts(texts[i : i + _CHUNK]) for i in range(0, len(texts), _CHUNK))
        found = np.concatenate([_weighted(p, self.runs, self.weights) @ directions for p in parts])
        found *= _NORM / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-9)
        return found[places]

    def describe(self) -> str:
        return "free text"
