"""Functions drawn from a Gaussian posterior, as class probabilities."""

import numpy as np

from fastmocu._data.sampling import evenly
from fastmocu._kernels.gaussian.winners import chances
from fastmocu._scorers.gaussian.process import Process
from fastmocu._types import Floats

JOINT_ROWS = 2048  # rows that are drawn together exactly
_CHUNK = 1 << 20


def draw(process: Process, features: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
    """[n, S, C]. Past `JOINT_ROWS`, what that many rows leave open is drawn for each row alone."""
    from scipy.special import ndtr

    n, width = len(features), process.evidence.shape[1]
    joint = features if n <= JOINT_ROWS else features[evenly(n, JOINT_ROWS)]
    anchors = process.side(joint, np.ones(len(joint)), solved=True)
    among = process.covariance(process.side(joint, anchors.scale, solved=False), anchors)
    values, axes = np.linalg.eigh(among)
    kept = values > 1e-10 * values.max()  # copies of a row make the matrix singular
    whitening = axes[:, kept] / np.sqrt(values[kept])
    shared = rng.standard_normal((whitening.shape[1], n_samples * width))

    probs = np.empty((n, n_samples, process.n_classes))
    step = max(1, _CHUNK // max(n_samples * width, len(joint)))
    for start in range(0, n, step):
        part = features[start : start + step]
        mean, variance = process.moments(part)
        rows = process.side(part, np.ones(len(part)), solved=False)
        loadings = process.covariance(rows, anchors) @ whitening
        latent = loadings @ shared
        if n > JOINT_ROWS:
            left = np.maximum(variance - np.square(loadings).sum(axis=1), 0)
            latent += np.sqrt(left)[:, None] * rng.standard_normal(latent.shape)
        latent = latent.reshape(len(part), n_samples, width) + mean[:, None]
        if width == 1:
            probs[start : start + step] = ndtr(latent * [-1, 1])
        else:
            probs[start : start + step] = chances(latent.reshape(-1, width))[0].reshape(
                latent.shape
            )
    return probs
