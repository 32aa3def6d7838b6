"""Whether a tiny score is a real gain or only rounding."""

import functools

import numpy as np

from fastmocu._data.pool import all_classes
from fastmocu._kernels.targets import GAPS
from fastmocu._scorers.sampled.passes import Problem
from fastmocu._scorers.sampled.target_cache import Targets
from fastmocu._types import Floats

CLEARLY_REAL = 1e-11  # no rounding error reaches this; smaller scores get a closer look


def is_rounding(problem: Problem, index: int, score: float) -> bool:
    """True when none of the products behind this candidate's score exceeds its rounding error."""
    if score == 0:
        return True
    likelihood = all_classes(problem.candidates.read(index, index + 1))[0]
    return not any(problem.over_targets(functools.partial(_has_signal, likelihood)))


def _has_signal(likelihood: Floats, targets: Targets) -> bool:
    w, rule = targets.weights, targets.rule
    heaviest = w.argmax()
    mass = likelihood @ w
    centred = likelihood - likelihood[:, heaviest, None]
    rows = w * (centred - (centred @ w)[:, None])
    noise = (len(w) + 8) * 2.0**-52 * w * (likelihood + mass[:, None])
    for block in targets.blocks():
        values = block.facts.values[block.columns.order]
        # Columns that are not screened count through any covariance, and gaps through a flip.
        smooth = values[:, rule.plan.first : rule.plan.screened]
        smooth = (smooth - smooth[..., heaviest, None]).reshape(-1, len(w))
        if (np.abs(smooth @ rows.T) > np.abs(smooth) @ noise.T).any():
            return True
        if rule.kind == GAPS:
            gaps = values[:, 1:].reshape(-1, len(w))
            if (-(gaps @ (w * likelihood).T) > np.abs(gaps) @ noise.T).any():
                return True
    return False
