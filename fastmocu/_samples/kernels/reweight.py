"""Bayes' rule on sample weights, in log space."""

import math

from fastmocu._jit.compile import Kernel
from fastmocu._types import Floats

# Lighter samples get a weight of 0 until they recover: subnormal numbers are very slow.
_LIGHTEST = math.log(1e-290)


@Kernel
def reweight(
    thread: int,
    start: int,
    stop: int,
    given: Floats,
    log_weights: Floats,
    weights: Floats,
    ess: Floats,
) -> None:
    """Turn the `given` log-weights into `log_weights` that peak at 0 and `weights` that sum to 1.

    ess[0] gets the effective sample size, or 0 if no sample is possible.
    """
    top = -math.inf
    for s in range(len(weights)):
        top = max(top, given[s])
    if top == -math.inf:
        ess[0] = 0.0
        return
    total = squares = 0.0
    for s in range(len(weights)):
        log_weights[s] = given[s] - top
        weights[s] = math.exp(log_weights[s]) if log_weights[s] > _LIGHTEST else 0.0
        total += weights[s]
    for s in range(len(weights)):
        weights[s] /= total
        squares += weights[s] * weights[s]
    ess[0] = 1 / squares
