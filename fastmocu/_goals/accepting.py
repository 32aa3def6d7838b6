"""As many predictions as can be vouched for: the surest first, for as long as the audit agrees."""

import math

import numpy as np

from fastmocu._goals.evidence import ClassEvidence
from fastmocu._types import Floats, Ints, Mask

_HEADS = 50  # lengths that are tried


def accepted(evidence: ClassEvidence, open_: Mask, precision: float, risk: float) -> Ints:
    """Return the `open_` rows of the longest head that passes, in increasing order.

    The heads are fixed without the audit's labels. One that passes hands its risk to the next, and
    one that fails loses it. So the chance that any poor head passes is at most `risk`.
    """
    confidence, n = evidence.confidence, len(evidence.truth)
    order = np.lexsort((np.random.default_rng(0).random(n), -confidence))
    candidates = evidence.unseen[order]
    if not candidates.any():
        return np.empty(0, np.int64)
    sizes = np.unique(np.ceil(np.linspace(0, candidates.sum(), _HEADS + 1)[1:]).astype(np.int64))
    expected = np.cumsum(1 - confidence[order][candidates])[sizes - 1] / sizes
    head, best, held = np.zeros(n, bool), np.zeros(n, bool), 0.0
    ends = np.flatnonzero(candidates)[sizes - 1] + 1
    for end, share in zip(ends, _shares(sizes, expected, 1 - precision), strict=True):
        if not (held := held + share * risk):
            continue
        head[order[:end]] = True
        rows = head & open_
        too_many = math.floor((1 - precision) * rows.sum() + 1e-9) + 1
        if evidence.sample_within(head).game(evidence.errors(rows), rows).rules_out(too_many, held):
            best = rows
        else:
            held = 0.0
    return np.flatnonzero(best)


def _shares(sizes: Ints, expected: Floats, allowed: float) -> Floats:
    """Each head's own share of the risk. Most goes where the model expects the clearest pass."""
    rate, limit = np.clip(expected, 1e-9, 1 - 1e-9), max(allowed, 2e-9)
    pace = rate * np.log(rate / limit) + (1 - rate) * np.log((1 - rate) / (1 - limit))
    clearest, last = int(np.argmax(sizes * pace * (rate < limit))), len(sizes) - 1
    ladder = np.geomspace(1, len(sizes), 10).astype(np.int64) - 1  # in case the model is wrong
    heads = [clearest, clearest // 3, (clearest + last) // 2, last, *ladder]
    return np.bincount(heads, [0.5, 0.1, 0.08, 0.12, *[0.02] * len(ladder)], len(sizes)).astype(
        float
    )
