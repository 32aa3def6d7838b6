"""Whether a posterior's intervals can be believed: the grid's reach, and the labels' fit.

A posterior only compares hypotheses with one another, so it grows as sure of the least bad among
wrong ones as it would of the truth.
"""

import numpy as np

from fastmocu._types import Floats, Ints
from fastmocu.models._hypotheses.prior import ParameterPrior

_FEWEST_STEPS = 4  # a grid of fewer values is a list of cases, and does not stand for a range
_MISFIT = np.log(1e4)  # the log Bayes factor at which the labels do not fit,
_MISFIT_PER_LABEL = 0.03  # or this much for each label, as no model is exact
_CELLS = (1, 2, 4, 8, 16, 32)
_MOST_INPUTS = 16


def grid_fault(prior: ParameterPrior, probabilities: Floats) -> tuple[str, float, float] | None:
    """Say how a posterior has outgrown its grid, and give a range that its interval must cover.

    `probabilities` are those of the grid's distinct values, in increasing order.
    """
    values, places = np.unique(prior.values, return_inverse=True)
    weights, top = np.bincount(places, prior.weights), probabilities.argmax()
    before, after, mode = weights[top], probabilities[top], values[top]
    possible = values[weights > 0].astype(np.float64)
    if len(possible) < _FEWEST_STEPS or after * (1 - before) <= 10 * before * (1 - after):
        return None  # the labels have not raised the mode's odds tenfold
    place = possible.searchsorted(mode)
    low, _, high = np.r_[-np.inf, possible, np.inf][place : place + 3]
    is_coarse = after > 0.9 and (values.dtype.kind == "f" or np.diff(possible).min() > 1)
    if not is_coarse:
        low, high = (end if np.isinf(end) else mode for end in (low, high))
    low, high = (0 if np.isinf(end) and mode == 0 else end for end in (low, high))  # as a rate ends
    if np.isinf(high - low):
        advice = "so the interval is open on that side. If it can lie beyond, extend the grid"
        return f"has its likeliest value at its edge, {mode:g}, {advice}", low, high
    if is_coarse:
        advice = "so the interval spans its neighbours. Use more values, or a SciPy distribution"
        return f"is too coarse: {after:.0%} of the posterior is on {mode:g}, {advice}", low, high
    return None


def labels_fit(rows: Floats, outcomes: Ints, times: Ints, probs: Floats) -> bool:
    """Whether the best of some hypotheses explains the labels about as well as a histogram does.

    Each of the `rows` [n, D] had its outcome so many `times`, and the hypotheses give it the
    chances `probs` [n, S, C]. The rows are cut into cells along each input and each predicted
    chance. The rival says that a few cells have chances of their own, with Jeffreys's prior.
    """
    from scipy.special import gammaln

    logs = times[:, None] * np.log(np.maximum(probs[np.arange(len(rows)), :, outcomes], 1e-300))
    best, n_outcomes = logs.sum(axis=0).argmax(), probs.shape[2]
    keys = np.c_[rows[:, :_MOST_INPUTS], probs[:, best, 1:_MOST_INPUTS]].T
    ranks = np.array([np.sort(key).searchsorted(key) for key in keys])
    sizes, width = np.array(_CELLS), max(_CELLS)
    # Each way of cutting, which is a key and a number of cells, has `width` cells of its own.
    cells = (ranks[:, None] * sizes[:, None] // len(rows)).reshape(-1, len(rows))
    cells += width * np.arange(len(cells))[:, None]
    size, shape = len(cells) * width, cells.shape
    own = np.bincount(cells.ravel(), np.broadcast_to(logs[:, best], shape).ravel(), size)
    places, weights = cells * n_outcomes + outcomes, np.broadcast_to(times, shape)
    counts = np.bincount(places.ravel(), weights.ravel(), size * n_outcomes).reshape(size, -1)
    free = (gammaln(counts + 0.5) - gammaln(0.5)).sum(axis=1) + gammaln(n_outcomes / 2)
    free -= gammaln(counts.sum(axis=1) + n_outcomes / 2)
    odd = 1 / (1 + sizes[:, None])  # the prior chance that a cell has its own
    by_cell = np.logaddexp(np.log1p(-odd), np.log(odd) + (free - own).reshape(len(keys), -1, width))
    factors = by_cell.sum(axis=2).ravel()
    evidence = np.logaddexp.reduce(factors) - np.log(len(factors))
    return bool(evidence < max(_MISFIT, _MISFIT_PER_LABEL * times.sum()))
