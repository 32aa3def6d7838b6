"""Seeded pools of probabilities, `[N, S]` for two classes and `[N, S, C]` for more."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

Floats = NDArray[np.float64]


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


BY_NAME = {"noise": noise, "grid": grid, "wide": wide}
