"""Scores and picks for `DirichletBins`, worked out per bin and not per candidate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._progress import Progress
from fastmocu._scorers.bins.forms import bin_score, bin_scores
from fastmocu._scorers.bins.regret import state_cost
from fastmocu._select import picks
from fastmocu._select.picks import Request, Selection
from fastmocu._types import Floats, Ints, Mask
from fastmocu.criteria import Criterion, LookAhead, Random

_SMALL_POOL = 4096  # up to here, a pass over the candidates is quicker than avoiding one
_BATCH_STATES = 1 << 14  # two-class bin states that one greedy batch may score, over all its picks


class Layout(NamedTuple):
    """The pool by bin. Only the B bins that hold a candidate are counted, in their order."""

    occupied: Ints  # [B]: their numbers among all bins
    slots: Ints  # [N]: each candidate's bin, from 0 to B
    members: Ints  # [N]: the candidates, bin after bin
    starts: Ints  # [B]: where each bin begins in `members`
    sizes: Ints  # [B]

    @classmethod
    def of(cls, bins: Ints) -> "Layout":
        occupied, slots, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        return cls(occupied, slots, np.argsort(slots, kind="stable"), sizes.cumsum() - sizes, sizes)

    def members_of(self, slots: Ints) -> Ints:
        sizes = self.sizes[slots]
        offsets = np.repeat(self.starts[slots] - (sizes.cumsum() - sizes), sizes)
        return self.members[offsets + np.arange(len(offsets))]


class BinEngine:
    """Follows `alpha()`, the occupied bins' concentrations, which is replaced at every change."""

    def __init__(
        self, layout: Layout, alpha: Callable[[], Floats], criterion: Criterion, loss: Loss
    ) -> None:
        self._layout, self._alpha, self._criterion, self._loss = layout, alpha, criterion, loss
        self._mass = layout.sizes / len(layout.slots)
        # A look-ahead gain counts once per target in the bin; the baselines have no targets.
        self._reach = self._mass if isinstance(criterion, LookAhead) else np.ones(len(self._mass))
        self._witness = layout.members[layout.starts]  # per bin, a candidate last seen open
        self._cache = (alpha(), bin_scores(alpha(), criterion, loss))

    def _table(self) -> Floats:
        seen, table = self._cache
        alpha = self._alpha()
        if alpha is not seen:
            changed = (alpha != seen).nonzero()[0]
            table = table.copy()
            if len(changed) == 1:
                table[changed[0]] = bin_score(alpha[changed[0]], self._criterion, self._loss)
            elif len(changed):
                changed = np.unique(changed)
                table[changed] = bin_scores(alpha[changed], self._criterion, self._loss)
            self._cache = (alpha, table)
        return table

    def _gains(self) -> Floats:
        return self._table()[:, 0] * self._reach

    def mocu(self) -> float:
        return float(self._table()[:, 1].dot(self._mass))

    def scores(self, rng: np.random.Generator, progress: bool | None) -> Floats:
        if isinstance(self._criterion, Random):
            return rng.random(len(self._layout.slots))
        return self._gains()[self._layout.slots]

    def select(
        self, request: Request, rng: np.random.Generator, progress: bool | None
    ) -> Selection:
        slots = self._layout.slots
        random = isinstance(self._criterion, Random)
        power = request.rule == "power"
        if request.size == 1 and request.costs is None and not power and len(slots) > _SMALL_POOL:
            gains = self._gains()
            indices = np.array([self._best_by_bin(gains, request.open, rng)])
            alone = rng.random(1) if random else gains[slots[indices]]
            return picks.selection(indices, alone, self._stuck(alone[0]))

        scores = self.scores(rng, progress)
        if request.size > 1 and request.rule == "greedy" and not random:
            with Progress(progress) as bar:
                indices = self._greedy(request, rng, bar)
        else:
            rank = picks.power if power else picks.top
            indices = rank(picks.merit(scores, request), request.size, rng)
        alone = scores[indices]
        # Under every rule some pick has a positive score if any open candidate has.
        return picks.selection(indices, alone, self._stuck(alone.max()))

    def _stuck(self, best: float) -> bool:
        # `bin_scores` has already turned what is only rounding into zero.
        zero = best == 0 and isinstance(self._criterion, LookAhead)
        return bool(zero and self.mocu() > picks.CONVERGED * self._loss.scale)

    def _best_by_bin(self, gains: Floats, open: Mask | None, rng: np.random.Generator) -> int:
        """A uniform draw from the best open candidates, without a pass over the pool."""
        layout = self._layout
        if open is not None:
            gains = np.where(self._live(open), gains, -np.inf)
        top = gains.max()
        tied = np.flatnonzero(gains >= top - picks.TIE * abs(top))
        ends = layout.sizes[tied].cumsum()
        for _ in range(16):
            draw = rng.integers(ends[-1])
            at = ends.searchsorted(draw, side="right")
            index = layout.members[layout.starts[tied[at]] + ends[at] - 1 - draw]
            if open is None or open[index]:
                return int(index)
        assert open is not None
        rows = layout.members_of(tied)  # most of them are closed
        return int(rng.choice(rows[open[rows]]))

    def _live(self, open: Mask) -> Mask:
        """Which bins have an open candidate. Only bins whose witness has closed are searched."""
        doubtful = np.flatnonzero(~open[self._witness])
        if len(doubtful):
            rows = self._layout.members_of(doubtful)
            rows = rows[open[rows]]
            self._witness[self._layout.slots[rows]] = rows
        return open[self._witness]

    def _greedy(self, request: Request, rng: np.random.Generator, bar: Progress) -> Ints:
        """Each pick has the best expected gain per cost, given the labels of the picks before it.

        Those matter only within their own bin, and only through their counts.
        """
        slots = self._layout.slots
        costs = np.ones(len(slots)) if request.costs is None else request.costs
        queue = rng.permutation(len(slots) if request.open is None else request.open.nonzero()[0])
        queue = queue[np.lexsort((costs[queue], slots[queue]))]  # by bin, cheapest first
        waiting = np.bincount(slots[queue], minlength=len(self._mass))
        ends = waiting.cumsum()
        heads = ends - waiting

        gains, alpha = self._gains(), self._alpha()
        cheapest = costs[queue[np.minimum(heads, ends - 1)]]
        value = np.where(waiting > 0, picks.per_cost(gains, cheapest), -np.inf)
        futures: dict[int, _Futures] = {}
        limit = max(1, _BATCH_STATES // (request.size * state_cost(self._loss)))
        bar.start("choosing the batch", request.size)
        chosen = np.empty(request.size, np.int64)
        for position in range(request.size):
            slot = picks.best(value, rng)
            chosen[position] = queue[heads[slot]]
            heads[slot] += 1
            bar.advance(1)
            if heads[slot] == ends[slot] or position == request.size - 1:
                value[slot] = -np.inf
                continue
            now = futures.get(slot) or _Futures(np.zeros((1, alpha.shape[1])), np.ones(1))
            futures[slot] = counts, chance = now.after_label(alpha[slot], limit, rng)
            gain = chance @ bin_scores(alpha[slot] + counts, self._criterion, self._loss)[:, 0]
            value[slot] = picks.per_cost(gain * self._reach[slot], costs[queue[heads[slot]]])
        return chosen


class _Futures(NamedTuple):
    """The class counts that a bin's unanswered picks may come back with (Dirichlet-multinomial)."""

    counts: Floats  # [M, C]
    chance: Floats  # [M]

    def after_label(self, alpha: Floats, limit: int, rng: np.random.Generator) -> "_Futures":
        """With one more pick: every count while there are at most `limit`, and then a sample."""
        n_classes = len(alpha)
        odds = alpha + self.counts
        joint = (self.chance[:, None] * odds / odds.sum(axis=1, keepdims=True)).ravel()
        grown = (self.counts[:, None] + np.eye(n_classes)).reshape(-1, n_classes)
        counts, where = np.unique(grown, axis=0, return_inverse=True)
        chance = np.bincount(where.ravel(), joint).astype(np.float64)
        if len(chance) > limit:
            points = (rng.random() + np.arange(limit)) / limit
            drawn = np.minimum(chance.cumsum().searchsorted(points), len(chance) - 1)
            kept, copies = np.unique(drawn, return_counts=True)
            return _Futures(counts[kept], copies / limit)
        return _Futures(counts, chance)
