"""Problems on real data. Each takes the data first, and the run's generator last."""

import numpy as np
from numpy.typing import NDArray

from fastmocu import models
from fastmocu._extras import require
from fastmocu._types import Floats, Ints
from fastmocu.experiments._comparing.problems import LabelledProblem

DataSet = tuple[Floats, NDArray[np.generic]]

_SIDE = 4  # User Knowledge is cut into _SIDE x _SIDE bins
_BINS = _SIDE**2


def bundled(name: str, folder: object = None) -> DataSet:
    """One of the data sets that come with scikit-learn."""
    return getattr(require("sklearn.datasets", "demo"), f"load_{name}")(return_X_y=True)


def held_out(
    data: DataSet, rng: np.random.Generator, *, pool: int, n_samples: int = 500
) -> LabelledProblem:
    """`Logistic` with its default prior on a random pool; up to 500 other rows give the error."""
    X, y = data
    inside, outside, _ = np.split(rng.permutation(len(y)), [pool, pool + 500])
    model = models.Logistic(X[inside], np.unique(y).tolist(), n_samples=n_samples, seed=rng)
    return LabelledProblem(model, y[inside], X_test=X[outside], y_test=y[outside])


def held_out_gaussian(data: DataSet, rng: np.random.Generator, *, pool: int) -> LabelledProblem:
    """The same with `GaussianProcess`."""
    X, y = data
    inside, outside, _ = np.split(rng.permutation(len(y)), [pool, pool + 500])
    model = models.GaussianProcess(X[inside], np.unique(y).tolist())
    return LabelledProblem(model, y[inside], X_test=X[outside], y_test=y[outside])


def letter_pair(
    data: DataSet, rng: np.random.Generator, *, letters: str, resample: bool
) -> LabelledProblem:
    """Figure S8: a unit normal prior around a fit to 100 rows, with the rest as the pool."""
    X, y = data
    chosen = np.isin(y, list(letters))
    X, labels = X[chosen], (y[chosen] == letters[1]).astype(np.int64)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    known, pool = np.split(rng.permutation(len(X)), [100])
    fit = require("sklearn.linear_model", "demo").LogisticRegression(C=1.0)
    fit.fit(X[known], labels[known])
    model = models.Logistic(
        X[pool],
        n_samples=1000,
        prior_mean=np.append(fit.coef_, fit.intercept_),
        standardize=False,
        resample=resample,
        seed=rng,
    )
    return LabelledProblem(model, labels[pool])


def _binned_pool(
    X: Floats, labels: Ints, per_class: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """Bins and labels of a balanced pool, and each bin's majority class (the last, in a tie)."""
    classes = np.unique(labels)
    rows = np.concatenate(
        [rng.choice(np.flatnonzero(labels == c), per_class, replace=False) for c in classes]
    )
    stg_and_peg = X[rows][:, [0, 4]]
    bins = models.bin_features(stg_and_peg, _SIDE, ranges=[(0, 1), (0, 1)])
    counts = np.zeros((_BINS, len(classes)))
    np.add.at(counts, (bins, labels[rows]), 1)
    return bins, labels[rows], len(classes) - 1 - counts[:, ::-1].argmax(axis=1)


def knowledge(data: DataSet, rng: np.random.Generator, *, prior: str) -> LabelledProblem:
    """Figures 5 and S7: High and Middle against the rest, under a uniform, good or bad prior."""
    X, y = data
    upper = np.isin(y, ["High", "Middle"]).astype(np.int64)
    bins, labels, majority = _binned_pool(X, upper, 150, rng)
    alpha = np.ones((_BINS, 2))
    if prior != "uniform":
        alpha[:] = 2
        alpha[np.arange(_BINS), majority if prior == "good" else 1 - majority] = 5
        alpha[rng.choice(_BINS, _BINS // 2, replace=False)] = 10
    return LabelledProblem(models.DirichletBins(bins, alpha), labels)


def knowledge_four_classes(data: DataSet, rng: np.random.Generator) -> LabelledProblem:
    """The soft MOCU poster: half the bins know their majority class, and half know nothing."""
    X, y = data
    bins, labels, majority = _binned_pool(X, np.unique(y, return_inverse=True)[1], 50, rng)
    alpha = np.ones((_BINS, 4))
    informed = rng.choice(_BINS, _BINS // 2, replace=False)
    alpha[informed, majority[informed]] = 10
    return LabelledProblem(models.DirichletBins(bins, alpha), labels)
