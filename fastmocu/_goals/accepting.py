"""As many predictions as can be vouched for: the surest first, for as long as the audit agrees."""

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
_DRAWS = 4  # of each size are played out, as it matters which rows they leave
_BELIEF = 2  # mistakes, which count as much as the model's own word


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
    forecast plays out an audit with somewhat more mistakes than the model expects, corrected by
    those so far. If that fails, it allows for a model that is too modest.
    """
    doubt, seen, n = 1 - now.confidence, now.answered, len(now.truth)
    wrong = np.sum(now.truth[seen] != now.model.predicted[seen])
    order = np.flatnonzero(now.unlabelled)[np.argsort(doubt[now.unlabelled], kind="stable")]
    allowed = _MARGIN * (1 - precision) * np.arange(1, len(order) + 1)
    record = record.before(len(record))  # the trials must not share the record's storage
    n_open = n - len(record.skipped.union(record.by_row, record.audited.tolist()))

    def succeeds(size: int, seed: int, chances: Floats, bad_luck: float, safe: Ints) -> bool:
        longer = record.extended(record.draw(size, n, np.random.default_rng(seed)))
        truth = _played(now, longer.waiting, chances, bad_luck)
        later = ClassEvidence(truth, periods(longer)[-1], now.model)
        found = len(accepted(later, later.unlabelled, precision, risk))
        return found > taken and 2 * found >= later.unlabelled[safe].sum()

    for believed, bad_luck in ((_BELIEF, 0.5), (_BELIEF / 4, 0.0)):
        chances = doubt * (wrong + believed) / (doubt[seen].sum() + _BELIEF)
        safe = order[np.cumsum(chances[order]) <= allowed]
        if taken and 2 * taken >= len(safe):
            return 0
        for size in (size for size in _SIZES if len(safe) and size <= 0.8 * n_open):
            if all(succeeds(size, seed, chances, bad_luck, safe) for seed in range(_DRAWS)):
                return size
    return None


def _played(now: ClassEvidence, drawn: list[int], chances: Floats, bad_luck: float) -> Floats:
    """Answer these rows, with as many mistakes as expected and `bad_luck` deviations more.

    That holds for the surest rows too, however many are taken.
    """
    rows = np.array(drawn)[np.argsort(chances[drawn], kind="stable")]
    expected = np.cumsum(chances[rows])
    mistakes = np.floor(expected + bad_luck * (np.sqrt(expected) + 1))
    truth = now.truth.copy()
    truth[rows] = np.where(np.diff(mistakes, prepend=0) > 0, -1, now.model.predicted[rows])
    return truth
