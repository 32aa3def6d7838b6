"""A simpler Gaussian process, by which `Find` ranks long texts.

With a few finds among many words, the full fit learns mostly what the near misses have in common.
A small variance, and labels weighted so that finds and misses count alike, rank better. That is
close to comparing each text with the mean find and the mean miss.
"""

import numpy as np

from fastmocu._gaussian import fit
from fastmocu._gaussian.covariance import LENGTH, Covariance, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import Sites
from fastmocu._gaussian.posterior import Process
from fastmocu._gaussian.preparation import Preparation
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Mask

_LONG = 50  # terms in a usual text
_MOST = 1500  # finds, and as many misses, that are learned from
_VARIANCES = np.array([0.01, 0.01, 1e-6, 9])  # smooth, linear, radial and constant
_WORDS, _JOINED, _GRAPH = 0.25, 2.5, 0.03
_GUESSES = 0.1  # of the log odds that machines give, as these means span so much less
_SURE = 1e-3  # times every variance. That keeps the means, and lets them alone decide the order


def word_variances(preparation: Preparation) -> Floats:
    """Weigh the blocks of words by their relevance. One that joins several columns counts more."""
    geometry, blocks = preparation.geometry, preparation.vocabulary.blocks
    variances = np.exp(geometry.usual()[-len(blocks) :])
    variances *= [_JOINED if len(block.columns) > 1 else 1 for block in blocks]
    return _WORDS * variances / variances.max()


def has_long_texts(pool: Features, preparation: Preparation) -> bool:
    is_long = np.array([block.matrix.nnz >= _LONG * len(pool) for block in pool.words], bool)
    return bool(is_long.any() and word_variances(preparation)[is_long].max() >= _WORDS / 10)


def screening(
    full: Process, labelled: Features, is_find: Mask, sought: int, words: Floats
) -> Process:
    """The process whose chance of class `sought` ranks the rows. It needs a find and a miss.

    `words` are the variances of the blocks of words.
    """
    kinds = [np.flatnonzero(is_kind) for is_kind in (is_find, ~is_find)]
    finds, misses = (rows[evenly(len(rows), _MOST)] for rows in kinds)
    counts, geometry = np.array([len(finds), len(misses)]), full.prior.geometry
    precision = (counts.mean() / counts).repeat(counts) / _SURE
    width = full.likelihood.n_latent  # with two classes, one function rises with the second
    pushes = np.eye(width)[sought] if width > 1 or geometry.tagged else [2.0 * sought - 1]
    sites = Sites(precision, np.outer(precision * np.repeat([1, -1], counts), pushes))

    parameters = geometry.usual()
    parameters[:LENGTH], parameters[-len(words) :] = np.log(_VARIANCES), np.log(words)
    trust = full.prior.trust and full.prior.trust._replace(
        weights=_GUESSES * full.prior.trust.weights
    )
    prior = Covariance(geometry, parameters, Strengths(_GRAPH, _SURE), trust)
    return fit.solved(prior, full.likelihood, labelled[np.r_[finds, misses]], sites)
