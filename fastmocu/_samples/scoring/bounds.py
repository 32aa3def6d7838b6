"""Upper bounds on scores, from products in 16-bit integers. `kernels/narrow.py` proves them.

A pool of low rank is first projected on its main directions, which makes the products short too.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmocu._epilogues.interface import STAIRCASE
from fastmocu._jit.short_tile import PER_WORD
from fastmocu._progress import Progress
from fastmocu._samples.kernels.narrow import narrow
from fastmocu._samples.kernels.panel_products import NARROW
from fastmocu._samples.kernels.perfect_information import gain_of_knowing
from fastmocu._samples.kernels.sweep import Centred, Columns, sweep
from fastmocu._samples.pool import Pool
from fastmocu._samples.scoring.centring import centre_for_sweep, per_candidate, power
from fastmocu._samples.scoring.exact import (
    Probe,
    few_rows,
    flips_alone,
    gram_pays,
    least_priority,
    pairwise_sums,
)
from fastmocu._samples.scoring.gram import Gram
from fastmocu._samples.scoring.passes import Passes
from fastmocu._samples.scoring.target_cache import TargetBlock, TargetCache, value_rows
from fastmocu._sampling import evenly
from fastmocu._select.scorer import Costs, TargetSample
from fastmocu._types import Floats, Ints

_PROBED = 256  # candidates
_ROUNDING = 1e-11  # relative to its scale, no sum in float64 is off by more
_HELD_BYTES = 32 << 20  # of narrow candidates, while the targets pass by once
_JOINED_COLUMNS = 4096  # fewer would not pay for transposing the candidates

# In units of one multiplication in float64.
_EPILOGUE, _NARROW_EPILOGUE = 16, 24  # per column
_VISIT = 110  # per sample, to read, centre and narrow a candidate's row
_MAX_RANK = 48


class NarrowBounds:
    """The race's `Bounds` on the scores of the candidates at `rows`, from 16-bit products."""

    def __init__(self, passes: Passes, rows: Ints) -> None:
        self._passes, tuning, w = passes, passes.tuning, passes.weights
        probs = passes.read_candidates(rows[evenly(len(rows), few_rows(_PROBED, passes))])
        chunk = centre_for_sweep(probs, w, apart_from=3)
        self._power = float(power(chunk, len(probs)).max()) or 1.0
        self._basis = np.empty((0, len(w)))
        if len(rows) >= tuning.projected_rows and len(chunk.order):
            some = chunk.order[evenly(len(chunk.order), _PROBED)]
            self._basis = main_directions(chunk.rows[some, 0] * _over_root(w), tuning.max_residual)
        self._probe = Probe.of(passes, probs)

    @functools.cached_property
    def _column(self) -> float:
        """The cost of one narrow column for one candidate, in float64 multiplications."""
        depth = len(self._basis) or len(self._passes.weights)
        return depth * self._passes.tuning.narrow_product_cost + _NARROW_EPILOGUE

    @property
    def _target_costs(self) -> tuple[float, float]:
        """The costs of one target with narrow rows and with exact ones, which win if sparse."""
        probe, size = self._probe, len(self._passes.weights)
        width = max(probe.width, 1)
        return width * self._column, probe.dense_width * size + width * _EPILOGUE

    def _uses_gram(self, n: int, narrow: bool) -> bool:
        share = self._column / (len(self._passes.weights) + _EPILOGUE) if narrow else 1.0
        return self._passes.rule.flips and gram_pays(self._passes, n, self._probe, share)

    def costs(self, n: int) -> Costs:
        passes, probe, size = self._passes, self._probe, len(self._passes.weights)
        narrow, exact = self._target_costs
        draw, visit = min(narrow, exact), _VISIT * size + passes.latency / n

        def of_sweep(target: float, gram: bool) -> float:
            steps = gram or passes.rule.settings.stop == STAIRCASE
            visited = len(passes.share) * (probe.flippable if steps else probe.live)
            return (visited * target + gram * 1.5 * size**2 + visit) / draw

        exactly = of_sweep(exact, self._uses_gram(n, narrow=False))
        return Costs(exactly, of_sweep(narrow, self._uses_gram(n, narrow=True)), visit / draw)

    def ceilings(self) -> Floats:
        passes = self._passes
        # A race goes on to two passes for exact scores, of which neither alone would pay for G.
        if self._uses_gram(int(2 * passes.tuning.candidates_per_pass) + 1, narrow=False):
            passes.expect_gram()
        parts = passes.over_targets(functools.partial(ceilings_at, self._power))
        return np.concatenate(parts) * (passes.loss.scale * (1 + _ROUNDING))

    def on_sample(self, rows: Ints, sample: TargetSample, progress: Progress) -> Floats:
        passes = self._passes.with_targets(sample.rows, sample.share * self._passes.loss.scale)
        narrow, exact = self._target_costs
        if exact < narrow and self._power == 1:
            sums = passes.over_pairs(pairwise_sums, rows, progress)
            return np.vstack([sums[:2], np.ones((2, len(rows)))])
        sums = passes.over_pairs(functools.partial(_sums, self._basis, None), rows, progress)
        sums[2] = np.maximum(sums[2] / self._power, 1)
        return sums

    def on_all(self, rows: Ints, progress: Progress) -> Floats:
        passes = self._passes
        gram = passes.gram() if self._uses_gram(len(rows), narrow=True) else None
        job = functools.partial(_sums, self._basis, gram)
        return passes.over_pairs(job, rows, progress)[0] * passes.loss.scale


def ceilings_at(power: float, targets: TargetCache) -> Floats:
    """Return the most that a candidate of this power can gain on each target; see `SweepRule`."""
    rule, parts = targets.rule, []
    for block in targets.blocks():
        ceiling = rule.ceiling(block.summary)
        tight = np.minimum(ceiling, rule.ceiling_at(block.summary, power))
        if rule.concave:
            known = gain_of_knowing(rule.gain, block.columns, rule.settings, targets.weights)
            tight = np.minimum(tight, known * (1 + 1e-9))
        parts.append(np.where(tight > 1e-130, tight, ceiling))  # or a variance has underflowed
    return np.concatenate(parts)


class _NarrowChunk(NamedTuple):
    lanes: Centred  # narrow
    out: Floats  # [4, lanes], as the sweep fills it
    power: Floats  # [n]


def _sums(
    basis: Floats,
    gram: Gram | None,
    pool: Pool,
    targets: TargetCache,
    first: bool,
    progress: Progress,
) -> Floats:
    """Return four rows with an entry for each candidate in `pool`.

    They are upper bounds on the sum of its weighted gains and on the sum of their squares, its
    power, and an upper bound on its largest weighted gain.
    """
    rule, results = targets.rule, []
    settings = rule.settings if gram is None else flips_alone(rule.settings)
    for group in _narrow_candidates(pool, targets, basis, gram if first else None):
        least = min(least_priority(chunk.lanes) for chunk in group)
        n, done = sum(len(chunk.power) for chunk in group), 0
        for stop, columns in _narrow_targets(targets, basis, least * (settings.stop == STAIRCASE)):
            for chunk in group:
                sweep(rule.bound, chunk.lanes, columns, settings, chunk.out)
            progress.advance(n * (stop - done) / len(targets))
            done = stop
        progress.advance(n * (len(targets) - done) / len(targets))
        for chunk in group:
            results.append(per_candidate(chunk.out, len(chunk.power)))
            results[-1][2] = chunk.power * first
    return np.concatenate(results, axis=1)


def _over_root(weights: Floats) -> Floats:
    return np.divide(1, np.sqrt(weights), out=np.zeros_like(weights), where=weights > 0)


def _narrow_candidates(
    pool: Pool, targets: TargetCache, basis: Floats, gram: Gram | None
) -> Iterator[list[_NarrowChunk]]:
    """Yield the pool's candidates as narrow rows, in lists of chunks that fit in memory.

    With `gram`, each candidate's sum starts at an upper bound on its smooth term.
    """
    w, group, held, spare = targets.weights, [], 0, None
    for rows, probs in pool.chunks():
        chunk = centre_for_sweep(probs, w, apart_from=3, spare=spare)
        n, spare = len(chunk.reach), chunk.rows
        out = np.zeros((4, n))
        if gram is not None:
            value, scale = gram.apply(chunk)
            out[0] = targets.rule.settings.smooth * (value + _ROUNDING * scale)
        words, error = narrow(chunk.rows[:, 0], np.arange(n), 0 * w, _over_root(w), basis)
        chunk.error[:] = error[:, None]
        group.append(
            _NarrowChunk(chunk._replace(rows=words[:, None]), out, power(chunk, len(probs)))
        )
        held += words.nbytes + 96 * n
        if held > _HELD_BYTES or rows.stop == len(pool):
            yield group
            group, held = [], 0


def _narrow_targets(
    targets: TargetCache, basis: Floats, least: float
) -> Iterator[tuple[int, Columns]]:
    """Yield (targets read so far, narrow columns) for the targets with a priority above `least`."""
    parts: list[Columns] = []
    for block in targets.blocks(least):
        parts.append(_narrow_block(block, targets, basis, least))
        if sum(len(part.values) for part in parts) >= _JOINED_COLUMNS:
            yield block.rows.stop, _joined(parts, targets)
            parts = []
    if parts:
        yield len(targets), _joined(parts, targets)


def _narrow_block(block: TargetBlock, targets: TargetCache, basis: Floats, least: float) -> Columns:
    """Return a block's narrow columns, whose `first` and `order` `_joined` has yet to set."""
    columns, skipped, w = block.columns, targets.rule.settings.first, targets.weights
    some = np.flatnonzero(columns.priority > least)
    kept = Columns._make([columns.values, *(x[some] for x in columns[1:-2]), some, NARROW])
    picks = value_rows(kept.first + skipped, kept.width - skipped)
    words, errors = narrow(columns.values, picks, w, np.sqrt(w), basis)
    error, place = np.zeros(kept.mean.shape), np.arange(kept.mean.shape[1])
    error[(place >= skipped) & (place < kept.width[:, None])] = errors
    return kept._replace(values=words, error=error)


def _joined(parts: list[Columns], targets: TargetCache) -> Columns:
    fields = zip(*(part[:-1] for part in parts), strict=True)
    columns = parts[0] if len(parts) == 1 else Columns._make([*map(np.concatenate, fields), NARROW])
    stored = columns.width - targets.rule.settings.first
    order = columns.priority.argsort()[::-1].copy()
    return columns._replace(first=stored.cumsum() - columns.width, order=order)


def main_directions(rows: Floats, residual: float) -> Floats:
    """Return a few orthonormal directions [k, S] that leave at most `residual` of the rows' norm.

    If that would take too many directions, k is 0.
    """
    most = min(_MAX_RANK, min(rows.shape) // 3)
    basis = none = np.empty((0, rows.shape[1]))
    for basis, left in principal_directions(rows / (np.abs(rows).max() or 1)):
        if left <= residual and len(basis) % PER_WORD == 0:
            break
        # Give up as soon as the residual falls too slowly to get there.
        if left > residual and (len(basis) >= most or left > 2 * residual ** (len(basis) / most)):
            return none
    return basis


def principal_directions(rows: Floats) -> Iterator[tuple[Floats, float]]:
    """Yield orthonormal bases of growing rank, each with the share of the rows' norm left outside.

    A few power iterations per direction are enough, as the basis affects only how tight a bound is.
    An SVD would leave BLAS threads spinning into the kernels that follow.
    """
    rest, total = rows.copy(), float(np.square(rows).sum())
    basis = np.empty((0, rows.shape[1]))
    norms = np.einsum("ns,ns->n", rest, rest)
    while len(basis) < min(rows.shape) and norms.sum() > 1e-14 * total:
        direction = rest[norms.argmax()]
        for _ in range(3):
            direction = np.einsum("n,ns->s", np.einsum("ns,s->n", rest, direction), rest)
            direction /= np.abs(direction).max()
        for _ in range(2):
            direction -= np.einsum("k,ks->s", np.einsum("ks,s->k", basis, direction), basis)
        direction /= np.sqrt(np.square(direction).sum())
        rest -= np.outer(np.einsum("ns,s->n", rest, direction), direction)
        basis, norms = np.vstack([basis, direction]), np.einsum("ns,ns->n", rest, rest)
        yield basis, float(np.sqrt(norms.sum() / total))
