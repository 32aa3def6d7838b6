"""A Gaussian process's rows, as the test for drift compares them."""

import numpy as np

from fastmocu._features.drift import DriftTest, Sketch, random_rows
from fastmocu._features.sparse_rows import SparseRows
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.preparation import Preparation
from fastmocu._gaussian.screening import word_variances
from fastmocu._gaussian.stored import StoredRows
from fastmocu._types import Floats


def drift_test(preparation: Preparation, pool: StoredRows) -> DriftTest:
    reading, order = preparation.reading, random_rows(len(pool))
    if not reading.sparse and reading.is_spelling().all() and not pool.words:
        raise TypeError("drift compares texts by their words, and no word recurs in the pool's")
    rows = preparation.of_features_alone().take(pool, np.sort(order))[order.argsort().argsort()]
    if reading.sparse:
        return DriftTest(sketch(preparation, rows), [], np.empty(0))
    plain = np.flatnonzero(reading.is_plain())
    return DriftTest(
        sketch(preparation, rows), reading.names_of(plain), _weights(preparation)[plain]
    )


def sketch(preparation: Preparation, rows: Features) -> Sketch:
    if isinstance(rows.main, SparseRows):
        return Sketch(np.empty((len(rows), 0)), np.empty((len(rows), 0)), rows.main.matrix)
    reading, terms = preparation.reading, None
    is_embedded = ~reading.is_plain() & ~reading.is_spelling()
    if rows.words:  # their weights were fitted to the pool, so only their presence counts
        terms = rows.words[word_variances(preparation).argmax()].matrix.sign()
    embedded = rows.main[:, is_embedded] * _weights(preparation)[is_embedded]
    return Sketch(rows.main[:, reading.is_plain()], embedded, terms)


def _weights(preparation: Preparation) -> Floats:
    weights = preparation.geometry.feature_weights()
    return weights if len(weights) else np.ones(preparation.reading.width)
