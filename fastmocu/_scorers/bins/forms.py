"""The criteria for one Dirichlet bin, as if that bin held every target."""

from functools import lru_cache

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._scorers.bins.regret import Outlook, outlook
from fastmocu._types import Floats
from fastmocu.criteria import ELR, Bald, Criterion, Entropy, LookAhead, SoftMOCU, WeightedMOCU

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
_FEW = 64  # up to this many bins are looked up one by one
_CHUNK = 1 << 12  # bins times classes squared, at a time


def bin_score(alpha: Floats, criterion: Criterion, loss: Loss) -> tuple[float, float]:
    """The score and the expected regret of a bin with concentrations `alpha` [C].

    Bins pass through the same few states again and again, within a run and across runs, so recent
    states are remembered.
    """
    return _recall(alpha.tobytes(), criterion, loss.utility.tobytes(), *loss[1:])


def bin_scores(alpha: Floats, criterion: Criterion, loss: Loss) -> Floats:
    """[B, 2]: `bin_score` of each row of `alpha` [B, C]."""
    if len(alpha) <= _FEW:
        return np.array([bin_score(row, criterion, loss) for row in alpha])
    distinct, where = np.unique(alpha, axis=0, return_inverse=True)
    step = max(1, _CHUNK // alpha.shape[1] ** 2)
    chunks = (distinct[start : start + step] for start in range(0, len(distinct), step))
    return np.concatenate([_evaluate(chunk, criterion, loss) for chunk in chunks])[where.ravel()]


@lru_cache(maxsize=4096)
def _recall(
    row: bytes, criterion: Criterion, utility: bytes, scale: float, bound: float, zero_one: bool
) -> tuple[float, float]:
    alpha = np.frombuffer(row)
    loss = Loss(np.frombuffer(utility).reshape(len(alpha), -1), scale, bound, zero_one)
    score, regret = _evaluate(alpha[None], criterion, loss)[0].tolist()
    return score, regret


def _evaluate(alpha: Floats, criterion: Criterion, loss: Loss) -> Floats:
    from scipy.special import digamma, entr

    ahead = outlook(alpha, loss)
    with np.errstate(under="ignore"):
        if isinstance(criterion, LookAhead):
            score = loss.scale * _expected_fall(alpha, ahead, criterion, loss)
        elif isinstance(criterion, Entropy):
            score = entr(ahead.probs).sum(axis=1)
        elif isinstance(criterion, Bald):
            total = alpha.sum(axis=1, keepdims=True)
            nats = digamma(alpha + 1) - digamma(total + 1) - np.log(ahead.probs)
            score = np.maximum(0, (ahead.probs * nats).sum(axis=1))
        else:
            score = np.zeros(len(alpha))  # random scores do not depend on the bin
        return np.column_stack([score, loss.scale * ahead.regret])


def _expected_fall(alpha: Floats, ahead: Outlook, criterion: LookAhead, loss: Loss) -> Floats:
    """The expected fall in the criterion's own measure of uncertainty.

    As labels arrive, three criteria fall exponentially faster than their measure does, and the
    plain difference would soon be all rounding. They take an equal form that has no cancellation.
    """
    probs, regret, kept, flip = ahead
    if isinstance(criterion, ELR):
        return (probs * flip).sum(axis=1)
    if isinstance(criterion, WeightedMOCU):
        c = criterion._coefficient(loss)
        spread = (kept - regret[:, None]) ** 2
        return (probs * (c * spread + flip * (1 - c * (2 * kept - flip)))).sum(axis=1)

    total = alpha.sum(axis=1)[:, None, None]
    shift = (np.eye(alpha.shape[1]) - probs[:, None]) / (total + 1)  # [B, y, C]
    if isinstance(criterion, SoftMOCU):
        gain = criterion.k * loss.utility
        return (probs * _softmax_divergence(probs @ gain, shift @ gain)).sum(axis=1) / criterion.k
    before = criterion._uncertainty(probs, regret, loss)
    after = criterion._uncertainty(probs[:, None] + shift, kept - flip, loss)
    fall = before - (probs * after).sum(axis=1)
    return np.where(np.abs(fall) > _ROUNDING * np.abs(before), fall, 0.0)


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
