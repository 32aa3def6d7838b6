"""When to stop: whether labels still lower the error, or whether nearly all rows are found."""

import math
from typing import NamedTuple

import numpy as np

from fastmocu._finishing.evidence import ClassEvidence, NumberEvidence
from fastmocu._types import Floats, Ints, Mask

FEWEST_LABELS = 50  # with fewer, two fits can agree by luck
_REMOVED = 0.4  # the share of MOCU that a doubling usually removes, on twelve real sets
_POINT, _TENTH = 0.01, 0.1  # a doubling of the labels pays if it gains both


class Outlook(NamedTuple):
    """A forecast of the fall in error: in points of 1 for classes, and as a share for numbers."""

    next_hundred: float
    is_paying: bool


def of_classes(evidence: ClassEvidence, earlier: Ints, mocu: float) -> Outlook:
    """`earlier` has the predictions from half the labels.

    Twice the labels are taken to gain the mean of two forecasts: what the last doubling gained on
    the rows that are still unlabelled, and a part of the error that labels could remove.
    """
    n, confidence, rows = len(evidence.learned), evidence.confidence, evidence.unseen
    gains = confidence - evidence.probs[np.arange(len(earlier)), earlier]
    last = max(float(gains.sum(where=rows)) / max(int(rows.sum()), 1), 0)
    gain, error = (last + _REMOVED * mocu) / 2, 1 - float(confidence.mean())
    next_hundred = min(gain * math.log2(1 + 100 / n), max(gain, error / 2))
    return Outlook(next_hundred, gain >= max(_POINT, _TENTH * error))


def of_numbers(evidence: NumberEvidence, earlier: Floats) -> Outlook:
    """The squared change of a posterior mean is the fall in its squared error, on average."""
    changes = np.square(evidence.predicted - earlier)[evidence.unseen]
    fall = float(changes.sum()) / max(len(changes), 1)
    now = float(evidence.variances.mean())
    left = math.sqrt(now / (now + fall)) if fall else 1.0
    return Outlook(1 - left ** math.log2(1 + 100 / len(evidence.learned)), left <= 1 - _TENTH)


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
