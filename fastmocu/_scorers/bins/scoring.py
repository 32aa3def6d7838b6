"""Scores for `DirichletBins`, whose posterior is the occupied bins' concentrations [B, C]."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._progress import Progress
from fastmocu._scorers.bins.batch import BinBatch
from fastmocu._scorers.bins.forms import bin_score, bin_scores
from fastmocu._scorers.bins.index import BinIndex
from fastmocu._scorers.bins.regret import state_cost
from fastmocu._scorers.random import RandomScorer
from fastmocu._select.contest import Contest
from fastmocu._select.request import Request
from fastmocu._select.scorer import (
    CONVERGED,
    HEALTHY,
    Conditioning,
    Diagnosis,
    Result,
    Scorer,
    Scoring,
    Stage,
)
from fastmocu._select.ties import TIE
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion

_BATCH_STATES = 1 << 14  # two-class bin states that one greedy batch may score, over all its picks


class _Setting(NamedTuple):
    """All that does not change as labels arrive."""

    bins: BinIndex
    criterion: Criterion
    loss: Loss
    factor: Floats  # [B]: what a bin's own score is multiplied by


class _BinScorer(Scorer):
    def __init__(self, setting: _Setting, alpha: Floats, gains: Floats) -> None:
        self._setting, self._alpha, self._gains = setting, alpha, gains

    @property
    def n_candidates(self) -> int:
        return len(self._setting.bins.slots)

    def scores(self, rows: Ints | None, progress: Progress) -> Floats:
        slots = self._setting.bins.slots
        return self._gains[slots if rows is None else slots[rows]]

    def pruning_stages(self, request: Request) -> list[Stage]:
        large = self.n_candidates > request.tuning.small_bin_pool
        return [self._keep_best_bins] if large and request.costs is None else []

    def _keep_best_bins(self, contest: Contest) -> None:
        """Keep only the members of the best bins, without a pass over the pool."""
        index, open_, gains = self._setting.bins, contest.request.open, self._gains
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
        index, criterion, loss, factor = self._setting
        limit = max(1, _BATCH_STATES // (request.size * state_cost(loss)))

        def gain_of(slot: int, alpha: Floats) -> Floats:
            return bin_scores(alpha, criterion, loss)[:, 0] * factor[slot]

        def start(merit: Floats, sample: Any, rng: np.random.Generator) -> BinBatch:
            return BinBatch(index, self._alpha, self._gains, gain_of, limit, request, rng)

        return Conditioning(start, request.size)


class _BaselineScoring:
    """Keeps each bin's score and regret, and works out again only those of bins that changed."""

    may_rerun = False
    quicker = "To shorten it, use fewer bins or a smaller batch"

    def __init__(self, index: BinIndex, criterion: Criterion, loss: Loss) -> None:
        self._share = index.sizes / len(index.slots)
        self._setting = _Setting(index, criterion, loss, self._factor())
        self._cache: tuple[Floats, Floats] | None = None  # alpha, and its table

    def _factor(self) -> Floats:
        return np.ones(len(self._share))

    def _table(self, alpha: Floats) -> Floats:
        _, criterion, loss, _ = self._setting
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
        gains = self._table(alpha)[:, 0] * self._setting.factor
        return task(_BinScorer(self._setting, alpha, gains))[0]

    def mocu(self, alpha: Floats) -> float:
        return float(self._table(alpha)[:, 1].dot(self._share))

    def diagnose(self, alpha: Floats, row: int, score: float) -> Diagnosis:
        return HEALTHY


class _LookAheadScoring(_BaselineScoring):
    def _factor(self) -> Floats:
        return self._share  # a gain counts once for each target in the bin

    def diagnose(self, alpha: Floats, row: int, score: float) -> Diagnosis:
        # The formulas have already turned what is only rounding into zero.
        return Diagnosis(score == 0 and self.mocu(alpha) > CONVERGED * self._setting.loss.scale)


class _RandomScoring(_BaselineScoring):
    def __init__(self, rng: np.random.Generator, *setting: Any) -> None:
        super().__init__(*setting)
        self._scorer = RandomScorer(rng, len(self._setting.bins.slots))

    def run(self, alpha: Floats, task: Callable[[Scorer], tuple[Result, float]]) -> Result:
        return task(self._scorer)[0]


class _Scorings:
    """The formulas differ for every criterion, but the scoring only between three kinds."""

    def __init__(self, rng: np.random.Generator, *setting: Any) -> None:
        self._rng, self._setting = rng, setting

    def elr(self, *parameters: float) -> Scoring[Floats]:
        return _LookAheadScoring(*self._setting)

    def bald(self, *function: Any) -> Scoring[Floats]:
        return _BaselineScoring(*self._setting)

    def random(self) -> Scoring[Floats]:
        return _RandomScoring(self._rng, *self._setting)

    weighted_mocu = softmax_weighted_mocu = soft_mocu = epig = brier = elr
    of_prediction = bald


def bin_scoring(
    index: BinIndex, criterion: Criterion, loss: Loss, rng: np.random.Generator
) -> Scoring[Floats]:
    return criterion._form(_Scorings(rng, index, criterion, loss), loss)
