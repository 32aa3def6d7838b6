"""The targets' Bayes labels, K and columns, kept up to date as the weights change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._data.pool import ROWS_PER_TASK, Pool
from fastmocu._kernels.scratch import scratch
from fastmocu._kernels.simd.compile import threads_for
from fastmocu._kernels.sweep import NEGLIGIBLE, Columns
from fastmocu._kernels.targets import (
    GAPS,
    REBUILD,
    REPLAY,
    REWEIGHT,
    Summary,
    SummaryParts,
    summarise,
)
from fastmocu._scorers.sampled.gram import Gram
from fastmocu._scorers.sampled.rules import Rule
from fastmocu._types import Floats, Ints


class Block(NamedTuple):
    """One chunk of targets under the current weights."""

    rows: slice
    summary: Summary
    columns: Columns


@dataclass(slots=True)
class _Slot:
    """What is remembered of one chunk."""

    rows: slice
    labels: Ints
    version: int = -1  # of the weights that the labels and regret belong to
    regret: float = 0.0
    priority: float = 0.0  # the highest
    block: Block | None = None  # kept while the budget lasts


class TargetCache:
    """A pool of targets as one rule sees them.

    Columns depend on the weights only through the Bayes labels. So after `reweight`, a kept block
    rewrites just the targets whose label flipped, and G changes by just those. Blocks past `budget`
    bytes are rebuilt at each visit. After an exception the object must be thrown away.
    """

    def __init__(
        self, pool: Pool, share: Floats, weights: Floats, rule: Rule, loss: Loss, budget: int
    ) -> None:
        self.pool, self.weights, self.rule, self.loss = pool, weights, rule, loss
        self.share = share
        two_classes = rule.kind != GAPS and pool.n_classes == 2
        self.width = 1 if two_classes else pool.n_classes
        self._kept_rows = budget // (8 * (self.width * (pool.n_samples + 5) + 4))
        self._weightless = not share.all()  # some targets count for nothing
        self._scratch_sizes = SummaryParts(pool.n_classes * pool.n_samples)
        self._version = 0
        self._gram: Gram | None = None
        self._slots = []
        for start in range(0, len(pool), pool.chunk_rows):
            stop = min(start + pool.chunk_rows, len(pool))
            self._slots.append(_Slot(slice(start, stop), np.full(stop - start, -1, np.int64)))

    def __len__(self) -> int:
        return len(self.pool)

    def reweight(self, weights: Floats) -> None:
        self.weights = weights
        self._version += 1

    def blocks(self, above: float = -1.0) -> Iterator[Block]:
        """In order. Blocks known to have no priority `above` the given one may be left out."""
        for slot in self._slots:
            current = slot.version == self._version
            if current and slot.priority <= above:
                continue
            yield slot.block if current and slot.block is not None else self._visit(slot)

    def regret(self) -> float:
        """The sum of share times K, for GAPS."""
        total = 0.0
        for slot in self._slots:
            if slot.version != self._version:
                self._visit(slot)
            total += slot.regret
        return total

    @property
    def has_gram(self) -> bool:
        return self._gram is not None

    def gram(self, rebuild: bool = False) -> Gram:
        """G of the regret column for GAPS, and of every column for CLASSES."""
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

    def _visit(self, slot: _Slot) -> Block:
        probs = self.pool.read(slot.rows.start, slot.rows.stop)
        share = self.share[slot.rows]
        before = None if self._gram is None else slot.labels.copy()
        if slot.block is not None:
            summary, mode = slot.block.summary, REWEIGHT
        else:
            summary = self._blank(slot.labels)
            mode = REPLAY if slot.version == self._version else REBUILD
        self._summarise(probs, mode, summary)
        if before is not None:
            self._update_gram(probs, share, before, slot.labels)
        block = Block(slot.rows, summary, self._columns(summary, share))
        slot.version, slot.regret = self._version, float(share.dot(summary.mean[:, 0]))
        order = block.columns.order
        slot.priority = block.columns.priority[order[0]] if len(order) else 0.0
        if slot.rows.stop <= self._kept_rows:
            slot.block = block
        return block

    def _blank(self, labels: Ints) -> Summary:
        shape = (len(labels), self.width)
        low, mean, variance, spread = np.empty((4, *shape))
        values = np.empty((*shape, self.pool.n_samples))
        return Summary(labels, values, low, mean, variance, spread, np.empty(len(labels)))

    def _summarise(self, probs: Floats, mode: int, summary: Summary) -> None:
        threads = threads_for(summary.values.size * (0.6 if mode == REWEIGHT else 1.5))
        if probs.shape[2] != len(self.weights) or max(probs.shape[1], 2) != self.loss.n_classes:
            raise ValueError(f"a chunk of targets has shape {probs.shape}, unlike the rest")
        work = scratch(threads, self._scratch_sizes)
        kind, settle = self.rule.kind, self.rule.settings.stop != NEGLIGIBLE
        arguments = (probs, self.weights, self.loss.utility, kind, mode, settle, *work, summary)
        summarise(threads, len(probs), ROWS_PER_TASK, *arguments)

    def _columns(self, summary: Summary, share: Floats) -> Columns:
        rule = self.rule
        priority = (
            share * rule.ceiling(summary)
            if rule.settings.stop == NEGLIGIBLE
            else summary.top_spread
        )
        if self._weightless:
            priority = np.where(share > 0, priority, 0)
        order = priority.argsort()[::-1][: np.count_nonzero(priority)].copy()
        extra = summary.mean if rule.extra is None else rule.extra(summary)
        split = rule.kind == GAPS and self.width == 2
        return Columns(
            summary.values, summary.mean, summary.spread, extra, share, priority, order, split
        )

    def _gram_of(self, summary: Summary, share: Floats) -> Gram:
        rows = summary.values.reshape(-1, self.pool.n_samples)
        if self.rule.kind == GAPS:
            # Whether a target is contested does not depend on the weights, but K > 0 does.
            contested = np.flatnonzero((summary.low < 0).any(axis=1))
            return Gram.of(rows, contested * self.width, share[contested])
        return Gram.of(rows, np.arange(len(rows)), share.repeat(self.width))

    def _update_gram(self, probs: Floats, share: Floats, before: Ints, after: Ints) -> None:
        flipped = np.flatnonzero(before != after)
        if self._gram is None or not len(flipped):
            return
        probs = probs[flipped]
        for labels, sign in ((before, -1.0), (after, 1.0)):
            summary = self._blank(labels[flipped])
            self._summarise(probs, REPLAY, summary)
            self._gram = self._gram.plus(self._gram_of(summary, share[flipped]), sign)
