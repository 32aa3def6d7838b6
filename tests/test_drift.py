"""`Learner.drift` keeps its rate of false alarms, and finds rows that are unlike the pool."""

import numpy as np
import pytest
from scipy import sparse

import fastmocu as fm
from fastmocu._features.drift import plain_sketch, plain_test


def mixed(rng, n):
    """Ties, a heavy tail and a constant."""
    return np.c_[
        rng.normal(size=n), np.eye(2)[rng.integers(2, size=n)], rng.lognormal(size=n), np.ones(n)
    ]


def test_p_values_and_marks_keep_their_rates():
    p_values, marked = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        test = plain_test(mixed(rng, 400), list("abcde"))
        marked.append(test.add(plain_sketch(mixed(rng, 3 ** (seed % 7)))))
        p_values.append(test.p_value)
    assert all(np.mean(np.array(p_values) <= level) <= level for level in (0.05, 0.2, 0.5))
    assert 0.005 < np.concatenate(marked).mean() < 0.015


def test_the_p_value_is_that_of_shuffled_ranks():
    rng = np.random.default_rng(0)
    test = plain_test(rng.normal(size=(40, 1)), ["a"])
    test.n_rows, test._beyond[2, 0] = 10, 6  # so many new rows beyond the third cut
    rank = int(test._ranks[2])
    is_new = rng.permuted(np.tile(np.arange(30) < 10, (200_000, 1)), axis=1)
    ahead = (is_new & ((~is_new).cumsum(axis=1) < rank)).sum(axis=1)
    assert test.p_value == pytest.approx(2 * len(test._ranks) * np.mean(ahead >= 6), rel=0.1)


def test_parts_give_the_result_of_the_whole():
    rng = np.random.default_rng(0)
    pool, new = mixed(rng, 300), mixed(rng, 1500) + 0.4 * np.eye(5)[0]
    whole, parted = plain_test(pool, list("abcde")), plain_test(pool, list("abcde"))
    marks = [parted.add(plain_sketch(part)) for part in np.array_split(new, 7)]
    assert (np.concatenate(marks) == whole.add(plain_sketch(new))).all()
    assert parted.p_value == whole.p_value < 0.5


MODELS = {
    "process": fm.models.GaussianProcess,
    "regression": fm.models.GaussianRegression,
    "logistic": lambda X: fm.models.Logistic(X, n_samples=20, seed=0),
    "parametric": lambda X: fm.models.Parametric(
        lambda x, a: 1 / (1 + np.exp(-a * x[:, :1])), X, {"a": [0.5, 1, 2]}
    ),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_new_cluster_and_a_shifted_column_are_caught(kind):
    pool, new = np.random.default_rng(1).normal(size=(2, 400, 5))
    learner = fm.Learner(MODELS[kind](pool))
    assert learner.drift(new).p_value > 0.05 and learner.drift(pool).p_value > 0.05
    assert learner.drift(new + np.eye(5)[2]).p_value < 1e-4
    new[:40] += 4
    found = learner.drift(new)
    assert found.p_value < 0.01 and set(range(40)) <= set(found.unfamiliar)
    assert len(found.unfamiliar) < 55


def texts(rng, n, first=0):
    words = [f"w{i}x" for i in range(first, first + 3000)]
    chances = 1 / np.arange(1, 3001)
    return [" ".join(row) for row in rng.choice(words, (n, 12), p=chances / chances.sum())]


def test_texts_that_the_encoding_was_not_fitted_to_are_no_drift():
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    learner = fm.Learner(fm.models.GaussianProcess(pd.DataFrame({"text": texts(rng, 300)})))
    same = learner.drift(pd.DataFrame({"text": texts(rng, 2000)}))
    assert same.p_value > 0.05 and len(same.unfamiliar) < 60
    other = learner.drift(pd.DataFrame({"text": texts(rng, 30, 5000) + texts(rng, 100)}))
    assert other.p_value < 0.01 and set(range(30)) <= set(other.unfamiliar)


def test_sparse_rows_no_rows_and_models_without_features():
    rng = np.random.default_rng(0)
    pool, new = (rng.random((2, 300, 400)) < 0.05 * (np.arange(400) < 200)).astype(float)
    learner = fm.Learner(fm.models.GaussianProcess(sparse.csr_array(pool)))
    assert learner.drift(sparse.csr_array(new)).p_value > 0.05
    assert len(learner.drift(sparse.csr_array(new[:, ::-1])).unfamiliar) == 300
    assert fm.Learner(fm.models.GaussianProcess(pool)).drift(new[:0]).p_value == 1
    with pytest.raises(TypeError, match="no features"):
        fm.Learner([[0.4, 0.7], [0.3, 0.6]]).drift([[0.4, 0.7]])
    with pytest.raises(ValueError, match="at least 20 rows"):
        fm.Learner(fm.models.GaussianProcess(pool[:5])).drift(new)
