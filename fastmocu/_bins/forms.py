"""The criteria for one Dirichlet bin, as if that bin held every target."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np

from fastmocu._bins.regret import BinOutlook, outlook
from fastmocu._loss import Loss
from fastmocu._types import Floats
from fastmocu.criteria import EPIG, Brier, Criterion, LookAhead, SoftmaxWeightedMOCU

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
_FEW = 64  # up to this many bins are looked up one by one
_CHUNK = 1 << 12  # bins times classes squared, at a time

# [B]: scores, from the bins' concentrations [B, C] and their outlook.
Formula: TypeAlias = Callable[[Floats, BinOutlook], Floats]


def bin_score(alpha: Floats, criterion: Criterion, loss: Loss) -> tuple[float, float]:
    """The score and the expected regret of a bin with concentrations `alpha` [C].

    Bins pass through the same few states again and again, within a run and across runs, so recent
    states are remembered.
    """
    return _recall(alpha.tobytes(), criterion, loss)


def bin_scores(alpha: Floats, criterion: Criterion, loss: Loss) -> Floats:
    """[B, 2]: `bin_score` of each row of `alpha` [B, C]."""
    if len(alpha) <= _FEW:
        return np.array([bin_score(row, criterion, loss) for row in alpha])
    distinct, where = np.unique(alpha, axis=0, return_inverse=True)
    step = max(1, _CHUNK // alpha.shape[1] ** 2)
    chunks = (distinct[start : start + step] for start in range(0, len(distinct), step))
    return np.concatenate([_evaluate(chunk, criterion, loss) for chunk in chunks])[where.ravel()]


@lru_cache(maxsize=4096)
def _recall(row: bytes, criterion: Criterion, loss: Loss) -> tuple[float, float]:
    score, regret = _evaluate(np.frombuffer(row)[None], criterion, loss)[0].tolist()
    return score, regret


def _evaluate(alpha: Floats, criterion: Criterion, loss: Loss) -> Floats:
    ahead, formula = outlook(alpha, loss), criterion._form(_Formulas(loss), loss)
    with np.errstate(under="ignore"):
        return loss.scale * np.column_stack([formula(alpha, ahead), ahead.regret])


class _Formulas:
    """Each criterion's formula for a bin.

    As labels arrive, ELR and weighted and soft MOCU fall exponentially faster than their
    uncertainty does, and the plain difference would soon be all rounding. They take an equal form
    that has no cancellation.
    """

    def __init__(self, loss: Loss) -> None:
        self._loss = loss

    def elr(self) -> Formula:
        return lambda alpha, ahead: (ahead.probs * ahead.flip).sum(axis=1)

    def weighted_mocu(self, c: float) -> Formula:
        return partial(_weighted, c)

    def softmax_weighted_mocu(self) -> Formula:
        return partial(_difference, SoftmaxWeightedMOCU(), self._loss)

    def soft_mocu(self, k: float) -> Formula:
        return partial(_soft, k, self._loss)

    def epig(self) -> Formula:
        return partial(_difference, EPIG(), self._loss)

    def brier(self) -> Formula:
        return partial(_difference, Brier(), self._loss)

    def bald(self) -> Formula:
        return _information

    def of_prediction(self, function: Callable[[Floats], Floats]) -> Formula:
        return lambda alpha, ahead: function(ahead.probs)

    def chance_of(self, code: int) -> Formula:
        return lambda alpha, ahead: ahead.probs[:, code]

    def random(self) -> Formula:
        return lambda alpha, ahead: np.zeros(len(alpha))  # its scores do not depend on the bin


def _weighted(c: float, alpha: Floats, ahead: BinOutlook) -> Floats:
    smooth = c * (ahead.kept - ahead.regret[:, None]) ** 2
    flipping = ahead.flip * (1 - c * (2 * ahead.kept - ahead.flip))
    return (ahead.probs * (smooth + flipping)).sum(axis=1)


def _soft(k: float, loss: Loss, alpha: Floats, ahead: BinOutlook) -> Floats:
    gain, probs = k * loss.utility, ahead.probs
    divergence = _softmax_divergence(probs @ gain, _shift(alpha, probs) @ gain)
    return (probs * divergence).sum(axis=1) / k


def _difference(criterion: LookAhead, loss: Loss, alpha: Floats, ahead: BinOutlook) -> Floats:
    """The expected fall in the uncertainty, from its definition. What is only rounding is 0."""
    probs, regret_after = ahead.probs, ahead.kept - ahead.flip
    before = criterion._uncertainty(probs, ahead.regret, loss)
    after = criterion._uncertainty(probs[:, None] + _shift(alpha, probs), regret_after, loss)
    fall = before - (probs * after).sum(axis=1)
    return np.where(np.abs(fall) > _ROUNDING * np.abs(before), fall, 0.0)


def _information(alpha: Floats, ahead: BinOutlook) -> Floats:
    from scipy.special import digamma

    total = alpha.sum(axis=1, keepdims=True)
    nats = digamma(alpha + 1) - digamma(total + 1) - np.log(ahead.probs)
    return np.maximum(0, (ahead.probs * nats).sum(axis=1))


def _shift(alpha: Floats, probs: Floats) -> Floats:
    """[B, y, C]: how a label y moves the class probabilities."""
    return (np.eye(alpha.shape[1]) - probs[:, None]) / (alpha.sum(axis=1)[:, None, None] + 1)


def _softmax_divergence(logits: Floats, shifts: Floats) -> Floats:
    """[B, y]: KL(softmax(logits) || softmax(logits + shifts)), for logits [B, C]."""
    bins, leader = np.arange(len(logits)), logits.argmax(axis=1)
    log_q = logits - logits.max(axis=1, keepdims=True)
    log_q = (log_q - np.log(np.exp(log_q).sum(axis=1, keepdims=True)))[:, None]
    q = np.exp(log_q)
    x = shifts - shifts[bins, :, leader][..., None]
    x -= (q * x).sum(axis=2, keepdims=True)
    capped = np.minimum(x, 500.0)
    small = np.log1p((q * (np.expm1(capped) - capped)).sum(axis=2))
    return np.where(x.max(axis=2) > 500, np.logaddexp.reduce(log_q + x, axis=2), small)
