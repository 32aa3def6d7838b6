"""When to stop: whether labels still lower the error, or whether nearly all rows are found."""

import math
from typing import NamedTuple

import numpy as np

from fastmocu._finishing.evidence import ClassEvidence, NumberEvidence
from fastmocu._types import Floats, Ints, Mask

FEWEST_LABELS = 50  # with fewer, two fits can agree by luck
_POINT, _TENTH = 0.01, 0.1  # a doubling of the labels pays if it gains both


class Outlook(NamedTuple):
    """A forecast of the fall in error: in points of 1 for classes, and as a share for numbers."""

    next_hundred: float
    is_paying: bool


def of_classes(evidence: ClassEvidence, earlier: Ints) -> Outlook:
    """The next doubling is taken to gain what the last did. `earlier` had half the labels."""
    n, confidence = len(evidence.learned), evidence.confidence
    gains = confidence - evidence.probs[np.arange(len(earlier)), earlier]
    gain, error = max(_mean(gains, evidence.unseen), 0), 1 - float(confidence.mean())
    next_hundred = min(gain * math.log2(1 + 100 / n), max(gain, error / 2))
    return Outlook(next_hundred, gain >= max(_POINT, _TENTH * error))


def of_numbers(evidence: NumberEvidence, earlier: Floats) -> Outlook:
    """The squared change of a posterior mean is the fall in its squared error, on average."""
    fall = _mean(np.square(evidence.predicted - earlier), evidence.unseen)
    now = float(evidence.variances.mean())
    left = math.sqrt(now / (now + fall)) if fall else 1.0
    return Outlook(1 - left ** math.log2(1 + 100 / len(evidence.learned)), left <= 1 - _TENTH)


def _mean(gains: Floats, unseen: Mask) -> float:
    """Labelled rows overstate a gain, and the rest, being the easy ones, understate it."""
    return float(gains.mean() + (gains[unseen].mean() if unseen.any() else 0)) / 2


def most_unfound(finds: Mask, n_unread: int, risk: float) -> int:
    """The most rows of a class that can be left, by Callaghan and Müller-Hansen's (2020) test.

    `finds` has the rows read, in order. Those since any find were no less likely than the unread
    ones, so treating them as a random sample of both errs on the safe side.
    """
    from scipy.stats import hypergeom

    starts = np.flatnonzero(finds) + 1
    read, hits = len(finds) - starts, np.arange(len(starts))[::-1]
    read, hits = read[read > hits], hits[read > hits]
    possible, ruled_out = 0, n_unread + 1
    while ruled_out - possible > 1:
        left = (possible + ruled_out) // 2
        chance = hypergeom.cdf(hits, n_unread + read, left + hits, read).min(initial=1)
        possible, ruled_out = (possible, left) if chance < risk else (left, ruled_out)
    return possible
