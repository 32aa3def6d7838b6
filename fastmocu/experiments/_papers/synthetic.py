"""The papers' simulated problems. Figure and equation numbers are those of the ICLR paper."""

from typing import Any

import numpy as np
from scipy.special import entr, expit, softmax

from fastmocu import Learner
from fastmocu._types import Floats
from fastmocu.experiments._comparing.problems import SimulatedProblem

LINE = np.linspace(-4, 4, 101)  # the pool of `one_dimension`
_POINTS = _PARTICLES = 100  # in the problems that are redrawn for each run

# The quadratic boundary's coefficients a, b and c, in twentieths.
_COEFFICIENTS = np.mgrid[-86:-75, -5:6, 20:41].reshape(3, -1)


def clean_entropy(learner: Learner, problem: SimulatedProblem, rng: np.random.Generator) -> Floats:
    """The papers' MES, which knows nothing of the label noise.

    It equals ``score(problem.targets, "entropy", weights=...)`` without checking the pool again
    at every step.
    """
    return entr(learner.predict_proba()).sum(axis=1)


def _flipped(clean: Floats, rate: Any) -> Floats:
    """P(class 1) as observed, when each point's label is flipped at its own rate."""
    return clean + rate[:, None] * (1 - 2 * clean)


def one_dimension(rng: np.random.Generator | None = None) -> SimulatedProblem:
    """Eq. 22: the widest uncertainty, at the two ends, has no bearing on the label."""
    a, b = np.mgrid[-0.1:0.1:21j, -0.2:0.2:21j].reshape(2, -1)
    x = LINE[:, None]
    ends = np.exp(-((x - 4) ** 2)) + np.exp(-((x + 4) ** 2))
    return SimulatedProblem(0.6 * expit(x) + 0.2 + a * np.exp(-(x**2)) + b * ends)


def block(
    rng: np.random.Generator, *, tilt: float = 0.25, half_width: float = 0.5
) -> SimulatedProblem:
    """Figure 3: logistic regression in the plane, with a noisy block on the boundary."""
    X = rng.uniform(-4, 4, (_POINTS, 2))
    w1, w2, bias = rng.uniform([0.3, -tilt, -0.25], [0.8, tilt, 0.25], (_PARTICLES, 3)).T
    clean = expit(X[:, :1] * w1 + X[:, 1:] * w2 + bias)
    inside = (np.abs(X) < half_width).all(axis=1)
    return SimulatedProblem(_flipped(clean, 0.3 * inside), targets=clean)


def three_classes(rng: np.random.Generator) -> SimulatedProblem:
    """Figure 4: three Gaussian bumps of unknown widths."""
    X = rng.uniform(-2, 2, (_POINTS, 2))
    variances = rng.uniform(1, 5, (_PARTICLES, 3))
    squared_distances = ((X[:, None] - [[0, 0], [1, 0], [0, 1]]) ** 2).sum(axis=2)
    return SimulatedProblem(softmax(-squared_distances[:, None] / (2 * variances), axis=2))


def quadratic(
    rng: np.random.Generator | None = None,
    *,
    centre_noise: float = 0.4,
    edge_noise: float = 0.1,
    truth: tuple[float, float, float] | None = None,
) -> SimulatedProblem:
    """Figure S4: class 1 lies above a parabola, and labels are noisiest at x1 = 0."""
    i, j = np.mgrid[-10:11, 0:21].reshape(2, -1, 1)  # x1 = i / 20 and x2 = j / 10
    a, b, c = _COEFFICIENTS
    # x2 > a x1^2 + b x1 + c, times 8000: floats would misplace the points on the boundary.
    clean = (800 * j > a * i**2 + 20 * b * i + 400 * c).astype(np.float64)
    rate = edge_noise + (centre_noise - edge_noise) * (1 - i[:, 0] ** 2 / 100)
    position = None
    if truth is not None:
        position = np.flatnonzero((np.rint(20 * np.array(truth)) == _COEFFICIENTS.T).all(1)).item()
    return SimulatedProblem(_flipped(clean, rate), targets=clean, truth=position)
