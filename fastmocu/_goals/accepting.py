"""As many predictions as can be vouched for: the surest first, for as long as the audit agrees."""

import bisect
import math
from typing import NamedTuple

import numpy as np

from fastmocu._goals.evidence import ClassEvidence
from fastmocu._labels.choices import periods
from fastmocu._labels.record import Record
from fastmocu._types import Floats, Ints, Mask

_HEADS = 50  # lengths that are tried
_MARGIN = 0.5  # rows are safely right if they should make this share of the mistakes allowed
_SIZES = (20, 40, 60, 80, 100, 120, 150, 180, 220, 260, 300, 400, 500, 700, 1000, 1500, 2000)
_TRIALS = 4  # audits that are played out, of which one may fail


class Acceptance(NamedTuple):
    rows: Ints
    needed: int | None  # more audit rows that should vouch for more, as `draws_needed` gives them

    def advice(self) -> str:
        if self.needed is None:
            return "Accepting more is likely to take more labels, or a lower precision."
        return f"An audit of about {self.needed:,} more rows should vouch for more." * bool(
            self.needed
        )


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


def draws_needed(
    now: ClassEvidence, record: Record, taken: int, precision: float, risk: float
) -> int | None:
    """Forecast how many more rows the audit must draw, to accept most of what is safely right.

    `taken` rows are accepted so far. If no audit is likely to do it, the result is None. The
    forecast plays out audits whose mistakes come as the model expects, corrected by those so far.
    """
    predicted, n = now.model.predicted, len(now.truth)
    doubt, seen = 1 - now.confidence, now.answered
    doubt *= (np.sum(now.truth[seen] != predicted[seen]) + 2) / (doubt[seen].sum() + 2)
    order = np.flatnonzero(now.unlabelled)[np.argsort(doubt[now.unlabelled], kind="stable")]
    safe = order[
        np.cumsum(doubt[order]) <= _MARGIN * (1 - precision) * np.arange(1, len(order) + 1)
    ]
    if taken and 2 * taken >= len(safe):
        return 0
    own = record.before(len(record))  # the trials must not share the record's storage

    def succeeds(size: int, rng: np.random.Generator) -> bool:
        wrong, longer = rng.random(n) < doubt, own.extended(own.draw(size, n, rng))
        truth, drawn = now.truth.copy(), longer.waiting
        truth[drawn] = np.where(wrong, -1, predicted)[drawn]
        later = ClassEvidence(truth, periods(longer)[-1], now.model)
        found = len(accepted(later, later.unlabelled, precision, risk))
        return found > taken and 2 * found >= later.unlabelled[safe].sum()

    def is_enough(size: int) -> bool:
        trials = (succeeds(size, np.random.default_rng(seed)) for seed in range(_TRIALS))
        return sum(trials) >= _TRIALS - 1

    sizes = [size for size in _SIZES if size <= 0.7 * len(order)] if len(safe) else []
    first = bisect.bisect_left(sizes, True, key=is_enough)
    return sizes[first] if first < len(sizes) else None
