"""The words of a table's texts, and their pairs, as sparse TF-IDF."""

import zlib
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastmocu._tables import series
from fastmocu._types import Floats, Ints

_HASHES = 1 << 24
_MIX = 0x3779B1  # a pair's hash is this times its first word's, plus its second's
_TERMS = 1 << 18  # the commonest are kept


class Tokens(NamedTuple):
    """Texts as runs of word numbers."""

    distinct: list[str]
    numbers: Ints  # each word's place among those, text after text
    texts: Ints  # the text that each word is in
    n_texts: int

    @classmethod
    def of(cls, texts: list[list[str]]) -> "Tokens":
        numbers, distinct = series.pd.factorize(np.array(list(chain(*texts)), object))
        owners = np.arange(len(texts)).repeat(np.array(list(map(len, texts)), np.int64))
        return cls(distinct.tolist(), numbers, owners, len(texts))

    def counts(self, terms: Ints, width: int, at: Any = slice(None)) -> Any:
        """[n_texts, width]: how often each term occurs. They stand `at` these words."""
        return csr_array(
            (np.ones(len(terms)), (self.texts[at], terms)), shape=(self.n_texts, width)
        )


def commonest(counts: Any, limit: int, least: int = 1) -> tuple[Ints, Floats]:
    """Up to `limit` terms that occur in `least` texts or more, and their weights."""
    found, times = np.unique(counts.indices, return_counts=True)
    kept = np.sort(
        np.argsort(-times, kind="stable")[: min(limit, np.count_nonzero(times >= least))]
    )
    return found[kept].astype(np.int64), 1 + np.log((1 + counts.shape[0]) / (1 + times[kept]))


def weighted(counts: Any, terms: Ints, weights: Floats) -> Any:
    """[n, len(terms)]: (1 + log count) times the weight, in rows of length 1."""
    counts.sort_indices()  # the search is far quicker in order
    places = np.minimum(terms.searchsorted(counts.indices), len(terms) - 1)
    values = (1 + np.log(counts.data)) * weights[places] * (terms[places] == counts.indices)
    rows = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    values /= np.sqrt(np.maximum(np.bincount(rows, values**2), 1e-300))[rows]
    matrix = csr_array((values, places, counts.indptr.copy()), shape=(counts.shape[0], len(terms)))
    matrix.eliminate_zeros()
    return matrix


def term_counts(column: Any, split: Callable[[str], list[str]]) -> Any:
    """[n, 2^24]: the hashed words and pairs of words. This is part of the file format."""
    places, texts = series.words(column)
    tokens = Tokens.of(list(map(split, texts)))
    hashes = np.array([zlib.crc32(word.encode()) for word in tokens.distinct], np.int64)
    words, joined = hashes[tokens.numbers], np.flatnonzero(np.diff(tokens.texts) == 0)
    pairs = _MIX * words[joined] + words[joined + 1]
    counts = tokens.counts(words % _HASHES, _HASHES) + tokens.counts(
        pairs % _HASHES, _HASHES, joined
    )
    return counts[places]


class WordBlock(NamedTuple):
    """The terms of one column of text, or of several together."""

    columns: list[int]  # their places in the table
    terms: Ints  # increasing hashes
    weights: Floats

    def encode(self, counts: dict[int, Any]) -> Any:
        """`counts` has each column's `term_counts`."""
        return weighted(_total(counts, self.columns), self.terms, self.weights)


def word_blocks(counts: dict[int, Any], shares: dict[int, float]) -> list[WordBlock]:
    """A block for each column, and one for those with the largest `shares` if there are several.

    A term must recur to count.
    """
    main = [column for column in counts if shares[column] >= max(shares.values()) / 2]
    groups = [[column] for column in counts] + [main] * (len(main) > 1)
    blocks = [WordBlock(group, *commonest(_total(counts, group), _TERMS, 2)) for group in groups]
    return [block for block in blocks if len(block.terms)]


def _total(counts: dict[int, Any], columns: list[int]) -> Any:
    return sum((counts[column] for column in columns[1:]), counts[columns[0]])
