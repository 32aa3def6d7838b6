"""Free text as a few hundred numbers: latent semantic analysis of its runs of letters."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._tables import series, words
from fastmocu._types import Floats, Ints

_DIMENSIONS = 256
_RUNS = 16_384  # the commonest are kept
_FITTED_TEXTS = 20_000
_CHUNK = 4096
_NORM = 2.0  # so a text counts as much as four columns of numbers


def _counts(texts: list[str]) -> Any:
    """The texts' runs of letters. These settings are part of the file format.

    No run crosses a space, so each distinct word is cut up only once.
    """
    vectorizer = require("sklearn.feature_extraction.text", "tables").HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), n_features=1 << 20, alternate_sign=False, norm=None
    )
    tokens = words.Tokens.of([text.split() for text in texts])
    return tokens.counts(tokens.numbers, len(tokens.distinct) + 1) @ vectorizer.transform(
        [*tokens.distinct, ""]
    )


class Text(NamedTuple):
    runs: Ints  # [R]: their hashes
    weights: Floats  # [R]: higher for the rarer
    directions: NDArray[np.float32]  # [R, K]

    @classmethod
    def of(cls, column: Any) -> "Text":
        texts = sorted(set(series.words(column)[1]))
        sample = np.sort(np.random.default_rng(0).permutation(len(texts))[:_FITTED_TEXTS])
        counts = _counts([texts[i] for i in sample])
        runs, weights = words.commonest(counts, _RUNS)
        matrix = words.weighted(counts, runs, weights).astype(np.float32)
        svd = require("sklearn.utils.extmath", "tables").randomized_svd
        directions = svd(matrix, min(_DIMENSIONS, *matrix.shape), n_iter=3, random_state=0)[2]
        return cls(runs, weights, np.ascontiguousarray(directions.T))

    def measures(self) -> list[bool]:
        return [False] * self.directions.shape[1]

    def encode(self, column: Any) -> Floats:
        (places, texts), directions = series.words(column), self.directions.astype(np.float64)
        parts = (_counts(texts[i : i + _CHUNK]) for i in range(0, len(texts), _CHUNK))
        found = np.concatenate(
            [words.weighted(p, self.runs, self.weights) @ directions for p in parts]
        )
        found *= _NORM / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-9)
        return found[places]

    def describe(self) -> str:
        return "free text"
