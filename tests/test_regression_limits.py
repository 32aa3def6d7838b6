"""GaussianRegression on values with bounds, floors and ceilings, and on lone surprises."""

import numpy as np
import pytest

import fastmocu as fm
from fastmocu.models import GaussianRegression

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(600, 2))


def started(y, told=60, criterion="wmocu", pool=X, **options):
    learner = fm.Learner(GaussianRegression(pool, **options), criterion, seed=0)
    learner.tell(np.arange(told), y[:told])
    return learner


def reloaded(learner, folder):
    learner.save(folder / "f.zip")
    return fm.Learner.load(folder / "f.zip")


def outputs(learner):
    samples = learner.model.sample(X[:200], n_samples=50, seed=0)[0]
    return np.r_[learner.predict(3 * X), *learner.predict_interval(3 * X), samples.ravel()]


@pytest.mark.parametrize("bounds", [(0, 100), (0, np.inf), (-np.inf, 100)])
def test_nothing_is_outside_the_bounds(bounds, tmp_path):
    learner = reloaded(started(50 + 49 * np.tanh(X[:, 0] / 2), 20, bounds=bounds), tmp_path)
    assert learner.model._outline.bounds == bounds
    assert bounds[0] <= outputs(learner).min() < 5 and 95 < outputs(learner).max() <= bounds[1]


def test_a_label_outside_the_bounds_is_refused_and_none_is_taken():
    learner = started(abs(X[:, 0]), 5, bounds=(0, 10))
    for rows in ([5, 6], learner.audit(2)):
        with pytest.raises(ValueError, match=r"labels\[1\] is 10.5, .* outside the bounds 0 to 10"):
            learner.tell(rows, [10, 10.5])
    assert len(learner.history.indices) == 5


@pytest.mark.parametrize("bounds", [5, (1, 2, 3), (2, 1), (1, 1), (0, np.nan), ("0", "1"), (4, 9)])
def test_bad_bounds(bounds):
    with pytest.raises((ValueError, TypeError), match="bounds"):
        GaussianRegression(X[:9], threshold=1, bounds=bounds)
