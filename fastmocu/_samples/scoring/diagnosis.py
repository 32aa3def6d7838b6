"""Explains a best score of about zero, which comes from rounding or from uninformative samples."""

import functools
from collections.abc import Callable

import numpy as np

from fastmocu._loss import Loss
from fastmocu._samples.kernels.targets import GAPS
from fastmocu._samples.pool import Pool, all_classes
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring.passes import Passes
from fastmocu._samples.scoring.target_cache import TargetCache, value_rows
from fastmocu._types import Floats

CLEARLY_REAL = 1e-11  # no rounding error reaches this; smaller scores get a closer look

_ALIKE = 1e-6  # relative; copies of one model may have been rounded to float32

_ONE_CLASS = (
    "the samples know only one class, so the pick is arbitrary. Fit them on labels of two classes "
    "or more, and pick at random until you have those"
)
_IDENTICAL = (
    "the samples do not differ, so the pick is arbitrary. Give each its own seed or bootstrap "
    "sample, or use 'margin', which needs only one model"
)
_UNANIMOUS = (
    "no sample disagrees on the best label of any target, so MOCU is 0 and the pick is arbitrary. "
    "If the question is another, such as whether a probability passes a threshold, pass its "
    "answers as targets, or pass a loss that moves the decision"
)


def why_mocu_is_zero(posterior: Posterior, loss: Loss) -> str | None:
    """Return a warning if all samples agree on every target's label, whatever their weights."""

    def unanimous(probs: Floats) -> bool:
        utility = all_classes(probs)
        if not loss.zero_one:
            utility = np.einsum("tcs,cj->tjs", utility, loss.utility)
        return bool((utility == utility.max(axis=1, keepdims=True)).all(axis=2).any(axis=1).all())

    return _UNANIMOUS if _everywhere(posterior.targets, unanimous) else None


def why_no_information(pool: Pool, row: int, score: float) -> str | None:
    """Return a warning if the best score is zero because the samples differ only by rounding."""

    def alike(probs: Floats) -> bool:
        return bool((np.ptp(probs, axis=2) <= _ALIKE * probs[..., 0]).all())

    if score > CLEARLY_REAL or not _everywhere(pool, alike):
        return None
    return why_certain(0.0, pool, row, 0.0) or _IDENTICAL


def why_certain(certain: float, pool: Pool, row: int, score: float) -> str | None:
    """Return a warning if all samples are certain of one and the same class for every row.

    The pool is read only if the best `score` equals `certain`, the score of a row with no doubt.
    """
    if abs(score - certain) > CLEARLY_REAL:
        return None
    label = all_classes(pool.read(row, row + 1))[0, :, 0].argmax()
    same = _everywhere(pool, lambda probs: bool((all_classes(probs)[:, label] == 1).all()))
    return _ONE_CLASS if same else None


def _everywhere(pool: Pool, holds: Callable[[Floats], bool]) -> bool:
    return all(holds(probs) for _, probs in pool.chunks())


def is_rounding(passes: Passes, index: int, score: float) -> bool:
    """Return whether rounding can account for all the products behind this candidate's score."""
    if score == 0:
        return True
    likelihood = all_classes(passes.candidates.read(index, index + 1))[0]
    parts = passes.over_targets(functools.partial(_signal_and_residue, likelihood))
    signal, residue = np.max(parts, axis=0)
    return bool(signal <= residue)


def _signal_and_residue(likelihood: Floats, targets: TargetCache) -> tuple[float, float]:
    """Return a candidate's largest product that exceeds its rounding error, and the residue.

    A centred row sums to 0 only within rounding, so the sweep's product with a column holds a
    residue of the column's constant part. That can bury what very light samples contribute.
    """
    w, rule = targets.weights, targets.rule
    heaviest, epsilon = w.argmax(), (len(w) + 8) * 2.0**-52
    mass = likelihood @ w
    centred = likelihood - likelihood[:, heaviest, None]
    rows = w * (centred - (centred @ w)[:, None])
    noise = epsilon * w * (likelihood + mass[:, None])
    signal = constant = 0.0
    for block in targets.blocks():
        summary, some = block.summary, block.columns.order
        first, count = summary.first[some], summary.width[some]
        # Columns that are not screened count through any covariance, and gaps through a flip.
        end = np.minimum(count, rule.settings.screened) if rule.kind == GAPS else count
        smooth = summary.values[value_rows(first + rule.settings.first, end - rule.settings.first)]
        constant = np.abs(smooth[:, heaviest]).max(initial=constant)
        smooth = smooth - smooth[:, heaviest, None]
        products = np.abs(smooth @ rows.T)
        signal = products[products > np.abs(smooth) @ noise.T].max(initial=signal)
        if rule.kind == GAPS:
            gaps = summary.values[value_rows(first + 1, count - 1)]
            if (-(gaps @ (w * likelihood).T) > np.abs(gaps) @ noise.T).any():
                return np.inf, 0.0
    return signal, epsilon * constant * (np.abs(centred) @ w).max()
