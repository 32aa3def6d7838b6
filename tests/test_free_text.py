"""The hashing and the factorisation behind a column of free text."""

import numpy as np
import pytest
from scipy.sparse import csr_array

pytest.importorskip("pandas")

from fastmocu._features.free_text import _counts, _main_directions


def test_runs_are_hashed_as_saved_files_expect():
    text = pytest.importorskip("sklearn.feature_extraction.text")
    vectorizer = text.HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), n_features=1 << 20, alternate_sign=False, norm=None
    )
    rng, letters = np.random.default_rng(0), [*"abAB  é€語😀İßΣ\u13a01\t", "\0"]
    texts = ["".join(letters[i] for i in rng.integers(17, size=n % 30)) for n in range(300)]
    for some in (texts, [""]):
        assert (_counts(some, False) != csr_array(vectorizer.transform(some))).nnz == 0


@pytest.mark.parametrize(("shape", "rank"), [((200, 300), 200), ((300, 40), 40), ((30, 90), 4)])
def test_the_directions_are_the_leading_singular_vectors(shape, rank):
    rng, count = np.random.default_rng(0), 20
    left, right = (np.linalg.qr(rng.normal(size=(n, rank)))[0] for n in shape)
    values = 1 / np.arange(1, rank + 1)
    matrix = csr_array((left * values @ right.T).astype(np.float32))
    directions, kept = _main_directions(matrix, count), min(rank, count)
    assert directions.shape == (shape[1], count)
    found = directions[:, :kept]
    np.testing.assert_allclose(found.T @ found, np.eye(kept), atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(matrix @ found, axis=0), values[:kept], rtol=0.01)
    assert not directions[:, kept:].any()
