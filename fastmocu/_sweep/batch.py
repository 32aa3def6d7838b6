"""Greedy batches."""

import numpy as np

from fastmocu._sweep.picks import Request, merit, top
from fastmocu._sweep.planner import baseline_scores, leaders
from fastmocu._sweep.problem import Problem
from fastmocu._sweep.progress import Progress
from fastmocu._sweep.rule import Baseline
from fastmocu._types import Floats, Ints


def greedy(
    problem: Problem,
    baseline: Baseline | None,
    request: Request,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Ints, Floats]:
    """`request.size` > 1 picks, and what each scores alone. `baseline` is BALD, or None."""
    if baseline is None:
        scores = leaders(problem, request, request.size, int(rng.integers(2**63)), progress)
    else:
        scores = baseline_scores(problem, baseline, progress)
    indices = top(merit(scores, request), request.size, rng)
    return indices, scores[indices]
