"""Seeded pools of probabilities, `[N, S]` for two classes and `[N, S, C]` for more.

A smaller pool is the first rows of a larger one.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import expit, softmax

import fastmocu as fm

from ._sets import Ints, Source

Floats = NDArray[np.float64]

FOREST_LABELS = 200


def noise(n: int, n_samples: int, n_classes: int = 2) -> Floats:
    """Independent and uniform on the simplex, so that no shortcut applies."""
    rng = np.random.default_rng(0)
    if n_classes == 2:
        return rng.random((n, n_samples))
    return rng.dirichlet(np.ones(n_classes), (n, n_samples))


def grid(n: int, n_samples: int) -> Floats:
    """The weighted-MOCU paper's logistic model on a square: low rank, with few labels in doubt."""
    rng = np.random.default_rng(0)
    slopes = np.stack([rng.uniform(0.3, 0.8, n_samples), rng.uniform(-0.25, 0.25, n_samples)])
    intercepts = rng.uniform(-0.25, 0.25, n_samples)
    logits = rng.uniform(-4, 4, (n, 2)) @ slopes
    logits += intercepts
    return expit(logits, out=logits)


def wide(n: int, n_samples: int, n_classes: int = 2) -> Floats:
    """Softmax regression on 16 features under a wide prior: most labels are still in doubt."""
    rng = np.random.default_rng(0)
    axes = (n_classes,) if n_classes > 2 else ()
    coefs = (rng.normal(size=(16, 1, *axes)) + rng.normal(size=(16, n_samples, *axes))) / 2
    logits = np.tensordot(rng.normal(size=(n, 16)), coefs, 1)
    return softmax(logits, axis=-1) if axes else expit(logits, out=logits)


def dropout(n: int, n_samples: int, n_classes: int = 10) -> Floats:
    """Like Monte Carlo dropout: a softmax layer on 64 ReLUs, of which each sample drops half.

    No probability is 0, but most rows have only a few likely classes.
    """
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(n_classes, 64))
    kept = rng.random((64, n_samples, 1)) < 0.5
    coefs = kept * (centres - centres.mean(axis=0)).T[:, None] / 2
    units = np.maximum(0.6 * centres[np.arange(n) % n_classes] + rng.normal(size=(n, 64)), 0)
    return softmax(np.tensordot(units, coefs, 1), axis=-1)


def forest(n: int, n_samples: int, source: Source | None = None) -> Floats:
    """Each tree's probabilities, in a random forest that is fitted on the pool's first rows.

    The pool is at most n rows of `source`, or else of the shifted digits, in a random order.
    """
    from sklearn.ensemble import RandomForestClassifier

    X, y = source.load() if source else _shifted_digits()
    order = np.random.default_rng(0).permutation(len(y))
    known = order[: min(FOREST_LABELS, len(y) // 2)]
    model = RandomForestClassifier(n_samples, random_state=0).fit(X[known], y[known])
    if source and model.n_classes_ < 2:
        raise source.problem(f"the {len(known)} rows drawn to fit the forest have only one class")
    probs = fm.from_ensemble(model, X[order[:n]])[0]
    return probs if model.n_classes_ > 2 else probs[..., 1].copy()


def _shifted_digits() -> tuple[Floats, Ints]:
    """scikit-learn's 1,797 digits, and their copies shifted by a pixel in 8 directions: 16,173."""
    X, y = Source("digits").load()
    shifts = [(0, down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    images = [ndimage.shift(X.reshape(-1, 8, 8), shift, order=0) for shift in shifts]
    return np.concatenate(images).reshape(-1, 64), np.tile(y, len(shifts))


def classes(probs: Floats) -> int:
    return probs.shape[2] if probs.ndim == 3 else 2


BY_NAME = {make.__name__: make for make in (noise, grid, wide, dropout, forest)}


def singles(make: Callable[..., Floats], *sizes: int) -> Floats:
    """A pool in float32, as a network gives it."""
    return make(*sizes).astype(np.float32)
