"""fastmocu's time on pools too large for a baseline, with a few candidates checked by NumPy."""

import sys
from functools import partial
from typing import Any

import numpy as np

import fastmocu as fm

from . import _baselines
from ._measure import timed
from ._pools import Floats

AGREEMENT = 1e-9  # of the top score
AGREEMENT_IN_SINGLES = 1e-3
_RIVALS = 31  # candidates that are checked beside the best


def check(scores: Floats, expected: Floats, what: str, agreement: float = AGREEMENT) -> float:
    error = float(np.abs(scores - expected).max() / (np.abs(expected).max() or 1))
    if not error <= agreement:
        sys.exit(f"{what} differ by {error:.1e} of the top score")
    return error


def _numpy_scores(probs: Floats, some: Any, criterion: str) -> Floats:
    return _baselines.score(_baselines.numpy(), probs[some], probs, criterion, (64, 1024))


def score_seconds(probs: Floats, criterion: str, budget: float) -> float:
    time, scores = timed(partial(fm.score, probs, criterion, progress=False), budget)
    some = np.r_[scores.argmax(), :_RIVALS]
    check(scores[some], _numpy_scores(probs, some, criterion), "score and NumPy")
    return time


def select_seconds(probs: Floats, criterion: str, budget: float, rtol: float = 0.0) -> float:
    call = partial(fm.select, probs, criterion, rtol=rtol, seed=0, progress=False)
    time, pick = timed(call, budget)
    rough = fm.score(probs, criterion, targets=probs[:500], progress=False)
    exact = _numpy_scores(probs, np.r_[pick.indices, np.argsort(rough)[-_RIVALS:]], criterion)
    check(pick.scores, exact[:1], "select and NumPy")
    if exact[0] < exact.max() * (1 - rtol - AGREEMENT):
        sys.exit(f"select missed a better candidate among {len(probs):,}")
    return time


def warm_up(probs: Floats, criterion: str) -> None:
    """Load most kernels on a few rows, so that `timed` seldom has to repeat a long call."""
    fm.select(probs[: 20_000 if probs.ndim == 2 else 500], criterion, seed=0, progress=False)
