"""Free text as a few hundred numbers: latent semantic analysis of its runs of letters."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._features import scripts, words
from fastmocu._tables import series
from fastmocu._types import Floats, Ints

_FEWEST_DIMENSIONS, _DIMENSIONS = 24, 256
_RUNS = 16_384  # the commonest are kept
_HASHES = 1 << 20
_FITTED_TEXTS = 20_000
_CHUNK = 4096
_DENSE_SHARE, _DENSE_BLOCK = 0.04, 1 << 23
NORM = 2.0  # so a text counts as much as four columns of numbers


def _murmur3(strings: list[str]) -> NDArray[np.int32]:
    """The 32-bit MurmurHash3 of each string's UTF-8 bytes, with a seed of 0."""
    encoded = [string.encode() for string in strings]
    sizes = np.array(list(map(len, encoded)), np.uint32)
    n_blocks = int(sizes.max(initial=0)) // 4 + 1
    blocks = np.array(encoded, f"S{4 * n_blocks}").view("<u4").reshape(-1, n_blocks)
    state = np.zeros_like(sizes)
    for i, block in enumerate(blocks.T):
        state ^= _rotated(block * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
        state = np.where(i < sizes // 4, _rotated(state, 13) * 5 + np.uint32(0xE6546B64), state)
    state ^= sizes
    state = (state ^ state >> 16) * np.uint32(0x85EBCA6B)
    state = (state ^ state >> 13) * np.uint32(0xC2B2AE35)
    return (state ^ state >> 16).view(np.int32)


def _rotated(x: NDArray[np.uint32], places: int) -> NDArray[np.uint32]:
    return (x << places | x >> 32 - places).astype(np.uint32)


def _counts(texts: list[str], any_script: bool) -> Any:
    """The texts' hashed runs of letters. This is part of the file format.

    In a script with spaces, they equal those of scikit-learn's `HashingVectorizer`, whose import
    takes longer than the whole encoding. Each distinct word is cut up only once.
    """
    tokens = words.Tokens.of([text.lower().split() for text in texts])
    cut = scripts.runs if any_script else scripts.plain_runs
    runs = words.Tokens.of(list(map(cut, tokens.distinct)))
    hashes = np.abs(_murmur3(runs.distinct).astype(np.int64)) % _HASHES
    of_words: Any = runs.counts(hashes[runs.numbers], _HASHES)
    return tokens.counts(tokens.numbers, len(tokens.distinct)) @ of_words


def _main_directions(matrix: Any, count: int) -> NDArray[np.float32]:
    """[columns, count]: the leading right singular vectors, by randomised subspace iteration.

    Columns are made orthonormal through their Gram matrix, which is far quicker than a QR
    factorisation. Directions beyond the matrix's rank are zero.
    """
    left = np.random.default_rng(0).standard_normal((matrix.shape[0], count + 10), np.float32)
    split = _Split.of(matrix)
    for _ in range(3):
        wide = split.times(split.turned_times(left)).astype(np.float64)
        gram = wide.T @ wide
        factor = np.linalg.cholesky(gram + 1e-13 * gram.trace() * np.eye(len(gram)))
        left = (wide @ np.linalg.inv(factor).T).astype(np.float32)
    right = split.turned_times(left).astype(np.float64)
    values, vectors = np.linalg.eigh(right.T @ right)
    lengths = np.sqrt(np.where(values > 1e-10 * values[-1], values, np.inf))
    return (right @ (vectors / lengths)[:, ::-1][:, :count]).astype(np.float32)


class _Split(NamedTuple):
    """A sparse matrix whose fullest columns are held dense, as those multiply far faster so."""

    full: Ints
    dense: NDArray[np.float32]
    rest: Any

    @classmethod
    def of(cls, matrix: Any) -> "_Split":
        (n, width), rest = matrix.shape, matrix.copy()
        entries = np.bincount(matrix.indices, minlength=width)
        full = np.argsort(-entries, kind="stable")[: _DENSE_BLOCK // n]
        full = np.sort(full[entries[full] > _DENSE_SHARE * n])
        rest.data[np.isin(rest.indices, full)] = 0
        rest.eliminate_zeros()
        return cls(full, matrix[:, full].toarray(), rest)

    def times(self, other: NDArray[np.float32]) -> NDArray[np.float32]:
        return self.rest @ other + self.dense @ other[self.full]

    def turned_times(self, other: NDArray[np.float32]) -> NDArray[np.float32]:
        out = self.rest.T @ other
        out[self.full] = self.dense.T @ other
        return out


def unit_rows(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


class Text(NamedTuple):
    runs: Ints  # [R]: their hashes
    weights: Floats  # [R]: higher for the rarer
    directions: NDArray[np.float32]  # [R, K]
    share: float = 1.0  # of the variance that a text has if nothing speaks against it
    any_script: bool = False  # false in files from before scripts without spaces were split

    @classmethod
    def of(cls, column: Any, share: float) -> "Text":
        texts = sorted(set(series.words(column)[1]))
        sample = np.sort(np.random.default_rng(0).permutation(len(texts))[:_FITTED_TEXTS])
        counts = _counts([texts[i] for i in sample], True)
        width = int(np.clip(2 * share * _DIMENSIONS, _FEWEST_DIMENSIONS, _DIMENSIONS))
        runs, weights = words.commonest(counts, _RUNS)
        matrix = words.weighted(counts, runs, weights).astype(np.float32)
        return cls(runs, weights, _main_directions(matrix, min(width, *matrix.shape)), share, True)

    def term_counts(self, column: Any) -> Any:
        return words.term_counts(column, scripts.words if self.any_script else scripts.plain_words)

    def measures(self) -> list[bool]:
        return [False] * self.directions.shape[1]

    def encode(self, column: Any) -> Floats:
        (places, texts), directions = series.words(column), self.directions.astype(np.float64)
        chunks = (texts[i : i + _CHUNK] for i in range(0, len(texts), _CHUNK))
        parts = (_counts(chunk, self.any_script) for chunk in chunks)
        found = np.concatenate(
            [words.weighted(p, self.runs, self.weights) @ directions for p in parts]
        )
        return NORM * np.sqrt(self.share) * unit_rows(found)[places]

    def describe(self) -> str:
        return "free text"
