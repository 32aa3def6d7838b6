"""The targets' Bayes labels, K and columns, kept up to date as the weights change."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastmocu._epilogues.interface import NEGLIGIBLE
from fastmocu._jit.compile import threads_for
from fastmocu._jit.scratch import scratch
from fastmocu._loss import Loss
from fastmocu._samples.kernels.panel_products import DENSE, SPARSE, SPARSE_GAPS, SPLIT
from fastmocu._samples.kernels.sweep import Columns
from fastmocu._samples.kernels.targets import (
    GAPS,
    PART,
    REBUILD,
    REPLAY,
    REWEIGHT,
    SETTLED,
    Recipe,
    Summary,
    SummaryScratch,
    summariser,
)
from fastmocu._samples.pool import Pool, rows_per_task
from fastmocu._samples.scoring.gram import Gram
from fastmocu._samples.scoring.rules import SweepRule
from fastmocu._types import Floats, Ints

_NO_PAIRS = np.empty((2, 0), np.int64)
_SPARSE_SHARE = 0.25  # of the probabilities are not 0
_SPARSE_SAMPLES = 2048  # with more, the lists of entries would outgrow the caches


class TargetBlock(NamedTuple):
    """One chunk of targets under the current weights."""

    rows: slice
    summary: Summary
    columns: Columns


@dataclass(slots=True)
class _Slot:
    """What the cache remembers of one chunk of targets."""

    rows: slice
    labels: Ints
    version: int = -1  # of the weights that the labels and regret belong to
    regret: float = 0.0
    priority: float = 0.0  # the highest
    priorities: Floats | None = None  # of all its targets, if the block is not kept
    block: TargetBlock | None = None  # kept while the budget lasts


def value_rows(first: Ints, count: Ints) -> Ints:
    """Return the ranges first[i] to first[i] + count[i], joined into one array."""
    return np.arange(count.sum()) + (first - (count.cumsum() - count)).repeat(count)


class TargetCache:
    """Holds a pool of targets as the columns that one criterion's sweep reads.

    Columns depend on the weights only through the Bayes labels. So after `reweight`, a kept block
    rewrites just the targets whose label flipped, and the `Gram` changes by just those. Blocks past
    `budget` bytes are rebuilt at each visit. After an exception the object must be thrown away.
    """

    def __init__(
        self, pool: Pool, share: Floats, weights: Floats, rule: SweepRule, loss: Loss, budget: int
    ) -> None:
        self.pool, self.weights, self.rule, self.loss = pool, weights, rule, loss
        self.share = share
        two_classes = rule.kind != GAPS and pool.n_classes == 2
        self.width = 1 if two_classes else pool.n_classes
        self.is_split = self.width == 2 and rule.kind == GAPS and not rule.settings.first
        self._room = budget
        settle = rule.settings.stop != NEGLIGIBLE
        self._recipe = Recipe(rule.kind, loss.zero_one, settle, rule.flips and pool.n_classes > 2)
        self._weightless = not share.all()  # some targets count for nothing
        self._scratch_sizes = SummaryScratch(pool.n_classes * pool.n_samples)
        self._version = 0
        self._gram: Gram | None = None
        self._spare: Floats | None = None  # reused for each block that is not kept
        self._slots = []
        for start in range(0, len(pool), pool.chunk_rows):
            stop = min(start + pool.chunk_rows, len(pool))
            self._slots.append(_Slot(slice(start, stop), np.full(stop - start, -1, np.int64)))

    def __len__(self) -> int:
        return len(self.pool)

    def reweight(self, weights: Floats) -> None:
        self.weights = weights
        self._version += 1

    def over(self, pool: Pool) -> "TargetCache":
        """Return a cache that shares these blocks, but reads the same targets from `pool`.

        It starts with no `Gram`. Once all blocks are up to date, the two can be read at the same
        time. Reweighting one rewrites the blocks of both.
        """
        other = copy.copy(self)
        other.pool, other._gram, other._spare = pool, None, None
        other._slots = [
            slot if slot.block is not None else replace(slot, labels=slot.labels.copy())
            for slot in self._slots
        ]
        return other

    def blocks(self, above: float = -1.0) -> Iterator[TargetBlock]:
        """Yield the blocks in order, perhaps without targets whose priority is at most `above`.

        A block's values may be overwritten by those of the next.
        """
        for slot in self._slots:
            current = slot.version == self._version
            if current and slot.priority <= above:
                continue
            if not current:
                yield self._visit(slot)
            else:
                yield self._replay(slot, above) if slot.block is None else slot.block

    def regret(self) -> float:
        """Bring every block up to date, and return MOCU if the columns are of the kind GAPS."""
        total = 0.0
        for slot in self._slots:
            if slot.version != self._version:
                self._visit(slot)
            total += slot.regret
        return total

    def ceilings(self) -> Floats:
        """Return the most that any candidate can gain on each target."""
        return np.concatenate([self.rule.ceiling(block.summary) for block in self.blocks()])

    @property
    def has_gram(self) -> bool:
        return self._gram is not None

    def expect_gram(self) -> None:
        """Build the `Gram` as the blocks are first visited, or now if some have been."""
        if self._gram is None and all(slot.version < 0 for slot in self._slots):
            size = self.pool.n_samples
            self._gram = Gram(np.zeros((size, size)), np.zeros(size))
        else:
            self.gram()

    def gram(self, rebuild: bool = False) -> Gram:
        """Return the `Gram` of the regret columns for GAPS, or of all columns for CLASSES."""
        if self._gram is not None and not rebuild:
            self.regret()
            return self._gram
        self._gram = None
        grams = (self._gram_of(block.summary, self.share[block.rows]) for block in self.blocks())
        total = next(grams)
        for part in grams:
            total = total.plus(part)
        self._gram = total
        return total

    def _visit(self, slot: _Slot) -> TargetBlock:
        probs = self.pool.read(slot.rows.start, slot.rows.stop)
        share = self.share[slot.rows]
        before = None if self._gram is None else slot.labels.copy()
        if slot.block is not None:
            summary, mode = slot.block.summary, REWEIGHT
        else:
            summary, mode = self._blank(slot.labels, self._spare_rows(len(probs))), REBUILD
        self._summarise(probs, mode, summary)
        if self._gram is not None and slot.version < 0:
            self._gram = self._gram.plus(self._gram_of(summary, share))
        elif before is not None:
            self._update_gram(probs, share, before, slot.labels)
        keep = slot.block is not None
        held = 0 if keep else _rows_to_hold(summary)
        if not keep and (size := self._bytes(held, len(probs))) <= self._room:
            keep, self._room = True, self._room - size
            if held < len(summary.values):
                summary = _compact(summary)
            else:
                self._spare = None
        block = TargetBlock(slot.rows, summary, self.columns(summary, share, self._layout(probs)))
        slot.version, slot.regret = self._version, float(share.dot(summary.mean[:, 0]))
        order = block.columns.order
        slot.priority = block.columns.priority[order[0]] if len(order) else 0.0
        slot.block, slot.priorities = (block, None) if keep else (None, block.columns.priority)
        return block

    def _replay(self, slot: _Slot, above: float) -> TargetBlock:
        """Rebuild a block that was not kept, with only the targets of a priority over `above`."""
        assert slot.priorities is not None
        probs = self.pool.read(slot.rows.start, slot.rows.stop)
        labels = np.where(slot.priorities > above, slot.labels, SETTLED)
        summary = self._blank(labels, self._spare_rows(len(probs)))
        self._summarise(probs, REPLAY, summary)
        columns = self.columns(summary, self.share[slot.rows], self._layout(probs))
        return TargetBlock(slot.rows, summary, columns)

    def _spare_rows(self, n_targets: int) -> Floats:
        if self._spare is None or len(self._spare) < n_targets * self.width:
            self._spare = np.empty((n_targets * self.width, self.pool.n_samples))
        return self._spare[: n_targets * self.width]

    def _bytes(self, n_columns: int, n_targets: int) -> int:
        return 8 * (n_columns * self.pool.n_samples + n_targets * (7 * self.width + 6))

    def _layout(self, probs: Floats) -> int:
        if self.width == 2 and self.rule.kind == GAPS:
            return SPLIT if self.is_split else DENSE
        if self.width < 1 / _SPARSE_SHARE or not self.loss.zero_one:
            return DENSE
        some = probs[:: max(1, len(probs) // 8)]
        if np.count_nonzero(some) > _SPARSE_SHARE * some.size or probs.shape[2] > _SPARSE_SAMPLES:
            return DENSE
        return SPARSE_GAPS if self.rule.kind == GAPS else SPARSE

    def _blank(self, labels: Ints, values: Floats) -> Summary:
        t, width = len(labels), self.width
        classes = np.empty((t, self.loss.n_classes), np.int64)
        places = np.arange(0, t * width, width), np.zeros(t, np.int64)
        low, mean, variance, spread = (np.zeros((t, width)) for _ in range(4))
        return Summary(labels, classes, *places, values, low, mean, variance, spread, np.zeros(t))

    def values_of_samples(self, probs: Floats, summary: Summary) -> Floats:
        """Return the columns of the targets in `summary`, for just the samples in `probs`."""
        values = np.empty((summary.first[-1] + summary.width[-1], probs.shape[2]))
        self._summarise(probs, PART, summary._replace(values=values))
        return values

    def columns_under(self, probs: Floats, weights: Floats, pairs: Ints, share: Floats) -> Columns:
        """Return the columns of the targets probs[pairs[1]], under weights[pairs[0]], in order."""
        summary = self._blank(np.full(len(share), -1), self._spare_rows(len(share)))
        self._summarise(probs, REBUILD, summary, weights, pairs)
        columns = self.columns(summary, share, DENSE)
        return columns._replace(order=np.flatnonzero(columns.priority))

    def _summarise(
        self,
        probs: Floats,
        mode: int,
        summary: Summary,
        weights: Floats | None = None,
        pairs: Ints = _NO_PAIRS,
    ) -> None:
        threads = threads_for(summary.values.size * (0.6 if mode == REWEIGHT else 1.5))
        size, n_classes = summary.values.shape[1], self.loss.n_classes
        if probs.shape[2] != size or max(probs.shape[1], 2) != n_classes:
            raise ValueError(f"a chunk of targets has shape {probs.shape}, unlike the rest")
        work = scratch(threads, self._scratch_sizes)
        under = self.weights[None] if weights is None else weights, pairs
        arguments = (probs, *under, self.loss.utility, self._recipe, mode, *work, summary)
        n = len(summary.labels)
        summariser(probs, self.rule.kind)(threads, n, rows_per_task(probs), *arguments)

    def columns(self, summary: Summary, share: Floats, layout: int) -> Columns:
        rule = self.rule
        by_ceiling = rule.settings.stop == NEGLIGIBLE
        priority = share * rule.ceiling(summary) if by_ceiling else summary.top_spread
        if self._weightless:
            priority = np.where(share > 0, priority, 0)
        order = priority.argsort()[::-1][: np.count_nonzero(priority)].copy()
        extra = summary.mean if rule.extra is None else rule.extra(summary)
        constants = summary.mean, summary.spread, extra, extra
        places = summary.values, summary.first, summary.width
        return Columns(*places, *constants, share, priority, order, layout)

    def _gram_of(self, summary: Summary, share: Floats) -> Gram:
        if self.rule.kind == GAPS:
            # Whether a target is contested does not depend on the weights, but K > 0 does.
            contested = np.flatnonzero(summary.width)
            return Gram.of(summary.values, summary.first[contested], share[contested])
        return Gram.of(summary.values, np.arange(len(summary.values)), share.repeat(self.width))

    def _update_gram(self, probs: Floats, share: Floats, before: Ints, after: Ints) -> None:
        flipped = np.flatnonzero(before != after)
        if self._gram is None or not len(flipped):
            return
        probs = probs[flipped]
        for labels, sign in ((before, -1.0), (after, 1.0)):
            values = np.empty((len(flipped) * self.width, self.pool.n_samples))
            summary = self._blank(labels[flipped], values)
            self._summarise(probs, REPLAY, summary)
            self._gram = self._gram.plus(self._gram_of(summary, share[flipped]), sign)


def _rows_to_hold(summary: Summary) -> int:
    """Return how many rows of `summary.values` to keep: all, or those in use if they are few."""
    rows = len(summary.values)
    used = int(summary.width.sum()) if summary.values.size > 1 << 15 else rows
    return used if used < 0.6 * rows else rows


def _compact(summary: Summary) -> Summary:
    """Return the summary with the unused rows of its `values` removed."""
    values = summary.values[value_rows(summary.first, summary.width)]
    return summary._replace(values=values, first=summary.width.cumsum() - summary.width)
