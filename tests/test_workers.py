"""Learners and pools that reach another process as read-only arrays."""

import pickle

import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm

pytestmark = pytest.mark.filterwarnings("ignore:the effective sample size")

X = np.random.default_rng(0).normal(size=(60, 2))
PROBS = pools.logistic(np.random.default_rng(0), 60, 20, width=2)
MODELS = {
    "particles": lambda: fm.models.Particles(PROBS, targets=pools.noise(rng(), 9, 20, 3)),
    "logistic": lambda: fm.models.Logistic(X, n_samples=30, seed=0),
    "gaussian": lambda: fm.models.GaussianProcess(X, 3),
    "bins": lambda: fm.models.DirichletBins(np.arange(60) % 7, np.ones((7, 2))),
}


def rng():
    return np.random.default_rng(1)


def work(learner):
    for size in (1, 3, 1):
        rows = learner.ask(size).indices
        learner.tell(rows, rows % 2)
    learner.forget(rows)
    return learner.history.indices, learner.scores()


def started(kind, name):
    learner = fm.Learner(MODELS[kind](), name, query_costs=1 + X[:, 0] ** 2, seed=0)
    work(learner)
    return learner


@pytest.mark.parametrize("name", ["wmocu", "epig", "bald"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_learner_made_of_read_only_buffers(kind, name, eager):
    learner, buffers = started(kind, name), []
    data = pickle.dumps(learner, 5, buffer_callback=buffers.append)
    frozen = pickle.loads(data, buffers=[buffer.raw().tobytes() for buffer in buffers])
    for ours, theirs in zip(work(frozen), work(learner), strict=True):
        assert_allclose(ours, theirs, atol=1e-13)


@pytest.mark.slow
def test_joblib_workers(tmp_path):
    joblib = pytest.importorskip("joblib")

    def save(probs):
        assert not probs.flags.writeable
        fm.Learner(probs[:50]).save(tmp_path / "learner.zip")

    def step(learner):
        learner.tell(learner.ask().indices, 1)
        return learner.history.indices

    learners = [started(kind, "wmocu") for kind in MODELS]
    tasks = [joblib.delayed(save)(PROBS), *(joblib.delayed(step)(each) for each in learners)]
    _, *results = joblib.Parallel(2, max_nbytes=1)(tasks)
    for result, learner in zip(results, learners, strict=True):
        assert_array_equal(result, step(learner))
    assert_array_equal(fm.Learner.load(tmp_path / "learner.zip").scores(), fm.score(PROBS[:50]))
