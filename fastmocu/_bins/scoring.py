"""Scores for `DirichletBins`, whose posterior is the occupied bins' concentrations [B, C]."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._bins.batch import BinBatch
from fastmocu._bins.forms import bin_score, bin_scores
from fastmocu._bins.regret import state_cost
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._select.contest import Contest
from fastmocu._select.request import Request
from fastmocu._select.scorer import (
    CONVERGED,
    HEALTHY,
    Conditioning,
    Diagnosis,
    RandomScorer,
    Result,
    Scorer,
    Stage,
)
from fastmocu._select.ties import TIE
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion, LookAhead, Random

_BATCH_STATES = 1 << 14  # two-class bin states that one greedy batch may score, over all its picks


class BinIndex(NamedTuple):
    """The pool by bin. Only the B bins that hold a candidate are counted, in their order."""

    occupied: Ints  # [B]: their numbers among all bins
    slots: Ints  # [N]: each candidate's bin, from 0 to B
    members: Ints  # [N]: the candidates, bin after bin
    starts: Ints  # [B]: where each bin begins in `members`
    sizes: Ints  # [B]

    @classmethod
    def of(cls, bins: Ints) -> "BinIndex":
        occupied, slots, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        return cls(occupied, slots, np.argsort(slots, kind="stable"), sizes.cumsum() - sizes, sizes)

    def members_of(self, slots: Ints) -> Ints:
        sizes = self.sizes[slots]
        offsets = np.repeat(self.starts[slots] - (sizes.cumsum() - sizes), sizes)
        return self.members[offsets + np.arange(len(offsets))]


class _BinScorer(Scorer):
    def __init__(self, scoring: "BinScoring", alpha: Floats, gains: Floats) -> None:
        self._scoring, self._index, self._alpha, self._gains = scoring, scoring.index, alpha, gains

    @property
    def n_candidates(self) -> int:
        return len(self._index.slots)

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        return self._gains[self._index.slots if rows is None else self._index.slots[rows]]

    def pruning_stages(self, request: Request) -> list[Stage]:
        large = self.n_candidates > request.tuning.small_bin_pool
        return [self._keep_best_bins] if large and request.costs is None else []

    def _keep_best_bins(self, contest: Contest) -> None:
        """Keep only the members of the best bins, without a pass over the pool."""
        index, open_, gains = self._index, contest.request.open, self._gains
        count = 1
        while True:
            last = gains.max() if count == 1 else np.partition(gains, -count)[-count]
            slots = np.flatnonzero(gains >= last - 2 * TIE * abs(last))
            if 4 * index.sizes[slots].sum() > len(index.slots):
                return  # scoring everyone is quicker than sorting so many
            rows = index.members_of(slots)
            rows = rows if open_ is None else rows[open_[rows]]
            if np.count_nonzero(gains[index.slots[rows]] >= last) >= contest.keep:
                contest.alive = rows if len(slots) == 1 else np.sort(rows)
                return
            count = min(2 * len(slots), len(gains))

    def conditioning(self, request: Request) -> Conditioning:
        scoring, slots = self._scoring, self._index.slots
        limit = max(1, _BATCH_STATES // (request.size * state_cost(scoring.loss)))

        def start(merit: Floats, sample: Any, rng: np.random.Generator) -> BinBatch:
            return BinBatch(slots, self._alpha, self._gains, scoring.gain_of, limit, request, rng)

        return Conditioning(start, request.total)


class BinScoring:
    """Keeps each bin's score and regret, and works out again only those of bins that changed."""

    may_rerun = False
    quicker = "To shorten it, use fewer bins or a smaller batch"

    def __init__(
        self, index: BinIndex, criterion: Criterion, loss: Loss, rng: np.random.Generator
    ) -> None:
        self.index, self._criterion, self.loss, self._rng = index, criterion, loss, rng
        self._looks_ahead, self._share = (
            isinstance(criterion, LookAhead),
            index.sizes / len(index.slots),
        )
        # A look-ahead gain counts once for each target in the bin.
        self._factor = self._share if self._looks_ahead else np.ones(len(self._share))
        self._cache: tuple[Floats, Floats] | None = None  # alpha, and its table

    def gain_of(self, slot: int, alpha: Floats) -> Floats:
        """Return one bin's gain under each row of the concentrations `alpha` [M, C]."""
        return bin_scores(alpha, self._criterion, self.loss)[:, 0] * self._factor[slot]

    def _table(self, alpha: Floats) -> Floats:
        criterion, loss = self._criterion, self.loss
        seen, table = self._cache or (alpha, bin_scores(alpha, criterion, loss))
        if alpha is not seen:
            changed = (alpha != seen).nonzero()[0]
            table = table.copy()
            if len(changed) == 1:
                table[changed[0]] = bin_score(alpha[changed[0]], criterion, loss)
            elif len(changed):
                changed = np.unique(changed)
                table[changed] = bin_scores(alpha[changed], criterion, loss)
        self._cache = (alpha, table)
        return table

    def run(self, alpha: Floats, task: Callable[[Scorer], tuple[Result, float]]) -> Result:
        if isinstance(self._criterion, Random):
            return task(RandomScorer(self._rng, len(self.index.slots)))[0]
        return task(_BinScorer(self, alpha, self._table(alpha)[:, 0] * self._factor))[0]

    def mocu(self, alpha: Floats) -> float:
        return float(self._table(alpha)[:, 1].dot(self._share))

    def diagnose(self, alpha: Floats, row: int, score: float) -> Diagnosis:
        if not self._looks_ahead or score != 0:  # the formulas turn mere rounding into zero
            return HEALTHY
        return Diagnosis(stuck=self.mocu(alpha) > CONVERGED * self.loss.scale)
