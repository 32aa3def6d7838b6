"""How much each column of text counts before any label.

A few labels cannot pick one column out of forty, so the start must be nearly right. The texts that
say what a row is about are long, are prose, and have words in common with one another, as a title
and its abstract do. Names, addresses and codes are not. The labels then revise these shares.
"""

import re
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from fastmocu._features import scripts, words
from fastmocu._sampling import evenly
from fastmocu._tables import series
from fastmocu._types import Floats

_SAMPLE = 400  # rows
_SENTENCE, _LONG = 10, 100  # words
_PHRASE = 6  # words between punctuation marks, in prose
_BREAK = re.compile(r"[,;:|/()\[\]\n@]|\.\s")
_AGREEMENT = 0.1  # the likeness of two texts of a row, beyond chance, that shows a common subject
_ALONE = 0.05  # of its share is left to a text that agrees with no other
_CATEGORY = 0.25  # the share at which a column has the variance of one number
_LEAST = 1e-3
_MOST = 3.0  # all texts together


def prior_shares(columns: list[Any]) -> tuple[Floats, float]:
    """Return each text's share of a full text's variance, and the share left to other columns."""
    sample = [column.iloc[evenly(len(column), _SAMPLE)] for column in columns]
    counts = [words.term_counts(column, scripts.words) for column in sample]
    lengths, phrases = np.transpose(list(map(_lengths, sample)))
    prose = np.clip(phrases / _PHRASE, 0, 1) ** 2
    as_sentence = prose * np.minimum(lengths / _SENTENCE, 1)
    # Beside a long text, a short one counts for less, and so do numbers and categories.
    longest = max(np.max(prose * np.minimum(lengths, _LONG)), _SENTENCE)
    own = prose * np.minimum(lengths, longest) / longest
    agreement = np.clip(_agreement(counts) / _AGREEMENT, 0, 1)
    shared = agreement * np.maximum(own[:, None], as_sentence[:, None] * own)
    merit = np.maximum(_ALONE * own, shared.max(axis=1))
    merit *= own.max() / max(merit.max(), 1e-300)
    # With few texts, a wrong guess costs more than an even split.
    shares = np.maximum(merit, _LEAST) ** np.clip(np.log2(len(columns)) / 3, 0.5, 1)
    others = _SENTENCE / longest
    is_category = [2 * column.nunique() < column.count() for column in columns] & (prose < 0.5)
    shares = np.where(is_category, _CATEGORY * others, shares)
    return shares / max(1, shares.sum() / _MOST), float(others)


def _lengths(column: Any) -> tuple[float, float]:
    """Count the words in a usual row, and in the phrase that a usual word is in."""
    places, texts = series.words(column)
    phrases = (phrase for i in places for phrase in _BREAK.split(texts[i]))
    sizes = np.array([sum(not w.isdigit() for w in scripts.words(phrase)) for phrase in phrases])
    return sizes.sum() / len(column), sizes.sum() / max(np.count_nonzero(sizes), 1)


def _agreement(counts: list[Any]) -> Floats:
    """[m, m]: how much more alike two columns' texts are in one row than in different rows."""
    terms, weights = words.commonest(sum(counts[1:], counts[0]), 1 << 20)
    if len(counts) < 2 or not len(terms):
        return np.zeros((len(counts),) * 2)
    matrices, n = [words.weighted(own, terms, weights) for own in counts], counts[0].shape[0]
    entries = csr_array(vstack([own.reshape((1, -1)) for own in matrices]))
    used, places = np.unique(entries.indices, return_inverse=True)
    entries = csr_array((entries.data, places, entries.indptr), shape=(len(counts), len(used)))
    means = np.array([own.sum(axis=0) for own in matrices]) / n
    return ((entries @ entries.T).toarray() / n - means @ means.T) * (1 - np.eye(len(counts)))
