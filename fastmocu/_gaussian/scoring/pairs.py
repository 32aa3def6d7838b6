"""Gains of candidates on targets, a chunk of each at a time."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmocu._gaussian.covariance import Placed
from fastmocu._gaussian.kernels.gains import (
    CandidateColumns,
    TargetWeights,
    nearby_gains,
)
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast
from fastmocu._gaussian.scoring.rules import Rule, nearby
from fastmocu._gaussian.scoring.view import View, taken
from fastmocu._jit.threads import in_threads
from fastmocu._jit.vector import LANES
from fastmocu._progress import Progress
from fastmocu._select.scorer import TargetSample
from fastmocu._types import Floats, Ints

_TARGET_BLOCK = 512  # fixed, so that a sum's order does not depend on the other candidates
_CALL_WORK = 5e9  # multiplications in one call of a kernel, which Ctrl-C waits for
_MOST_CANDIDATES = 1024
_HELD_NUMBERS = 1 << 23  # of the smaller side, which is kept while the larger passes by


class Candidates(NamedTuple):
    """Candidates for the kernels, padded to whole vectors with copies of the last."""

    points: Placed
    columns: CandidateColumns


class Targets(NamedTuple):
    points: Placed
    columns: Any  # as the rule makes them
    weights: TargetWeights


class Pairs:
    """Feeds the kernels with one view's candidates and targets, under one rule."""

    def __init__(self, view: View, rule: Rule) -> None:
        self.view, self.rule, self.posterior = view, rule, view.posterior

    @property
    def correlation_cost(self) -> float:
        """About how many multiplications one pair's correlation takes as long as."""
        return self.posterior.process.product_cost + 80

    @property
    def cost(self) -> float:
        """About how many multiplications one pair's correlation and gain take as long as."""
        return self.correlation_cost + self.view.likelihood.gain_cost

    def candidates(self, rows: Ints, solved: bool, rough: bool = False) -> Candidates:
        rows = np.r_[rows, rows[-1:].repeat(-len(rows) % LANES)]
        chosen, forecast = self.posterior.candidates.take(rows), self.view.of_candidates(rows)
        points = self.posterior.process.side(chosen, 1 / forecast.noisy_sd, solved, rough)
        return Candidates(points, self.view.likelihood.candidate_columns(forecast))

    def targets(self, sample: TargetSample, solved: bool, rough: bool = False) -> Targets:
        forecast, decision = self.view.of_targets(sample.rows)
        columns = self.rule.columns(self.view.likelihood, forecast, decision, self.view.loss)
        weights = self._weights(sample.share, forecast, decision)
        return Targets(self._target_points(sample.rows, solved, rough), columns, weights)

    def _weights(self, share: Floats, forecast: Forecast, decision: Decision) -> TargetWeights:
        ceiling = self.rule.ceiling(self.view.likelihood, forecast, decision)
        near = nearby(self.view.likelihood, ceiling, decision)
        return TargetWeights(share * self.view.loss.scale, ceiling, near)

    def _target_points(self, rows: Ints, solved: bool, rough: bool) -> Placed:
        chosen = self.view.targets.take(rows)
        scale = 1 / self.view.likelihood.target_sd(chosen.moments.variance)
        return self.posterior.process.side(chosen, scale, solved, rough)

    def split_sums(
        self, rows: Ints, small: TargetSample, large: TargetSample, progress: Progress
    ) -> Floats:
        """[3, n]: rough sums in three parts, of which the last is much the cheapest per target.

        They are the gains on the small sample without their nearby term, that term on the small
        sample, and that term on the large one.
        """
        solve_targets, out = len(rows) > len(large.rows), np.empty((3, len(rows)))
        few = self.targets(small, solve_targets, rough=True)
        rest = few.weights._replace(nearby=np.zeros(len(small.rows)))
        many = self._target_points(large.rows, solve_targets, rough=True)
        weights = self._weights(large.share, *self.view.of_targets(large.rows))
        few_near, many_near = rest.share * few.weights.nearby, weights.share * weights.nearby
        for part in self._candidate_chunks(len(rows)):
            points, columns = self.candidates(rows[part], not solve_targets, rough=True)
            total = np.zeros((3, len(points.scale)))
            for block, rho in self._correlations(points, few.points):
                targets = taken((few.columns, rest), block)
                total[0] += self.rule.gains(columns, *targets, rho)[0]
                total[1] += nearby_gains(few_near[block], rho)
            for block, rho in self._correlations(points, many):
                total[2] += nearby_gains(many_near[block], rho)
            out[:, part] = total[:, : part.stop - part.start]
            progress.advance(part.stop - part.start)
        return out

    def _correlations(self, points: Placed, targets: Placed) -> Iterator[tuple[slice, Floats]]:
        """Blocks of the targets, each with its rho [t, n]."""
        for start in range(0, len(targets.scale), _TARGET_BLOCK):
            block = slice(start, start + _TARGET_BLOCK)
            yield block, self.posterior.process.prior.between(taken(targets, block), points)

    def _candidate_chunks(self, n: int) -> list[slice]:
        affordable = int(_CALL_WORK / _TARGET_BLOCK / self.cost) // 64 * 64
        size = max(64, min(self.posterior.process.chunk_rows, _MOST_CANDIDATES, affordable))
        return [slice(i, min(i + size, n)) for i in range(0, n, size)]

    def gains(self, candidates: Candidates, targets: Targets) -> Floats:
        """[2, padded n]: the candidates' sums of share times gain, and those of their squares."""
        total = np.zeros((2, len(candidates.points.scale)))
        for block, rho in self._correlations(candidates.points, targets.points):
            columns, weights = taken((targets.columns, targets.weights), block)
            total += self.rule.gains(candidates.columns, columns, weights, rho)
        return total

    def sums(
        self, rows: Ints, sample: TargetSample, progress: Progress, rough: bool = False
    ) -> Floats:
        """[2, n]: the sum over the sample of share times gain, and that of their squares.

        `rough` allows correlations in float32.
        """
        process, n, t = self.posterior.process, len(rows), len(sample.rows)
        few_candidates, out = n <= t, np.zeros((2, n))
        ours = self._candidate_chunks(n)
        theirs = list(process.chunks(t))

        everyone = sample.share is self.view.share and not rough
        keep = everyone and few_candidates and t * process.row_size <= 2 * _HELD_NUMBERS

        def make_candidates(part: slice) -> Candidates:
            return self.candidates(rows[part], few_candidates, rough)

        def make_targets(part: slice) -> Targets:
            if keep and self.view.target_chunks:
                return self.view.target_chunks[part.start // process.chunk_rows]
            return self.targets(taken(sample, part), not few_candidates, rough)

        if keep and not self.view.target_chunks:
            self.view.of_targets(slice(0))  # so that the threads do not each work out all
            self.view.target_chunks += list(in_threads(make_targets, theirs, len(theirs)))
        held = max(1, _HELD_NUMBERS // (process.row_size * process.chunk_rows))
        if few_candidates:
            held = max(1, held * process.chunk_rows // ours[0].stop)
            blocks = _crossed(make_candidates, ours, held, make_targets, theirs)
        else:
            blocks = (
                (b, a) for a, b in _crossed(make_targets, theirs, held, make_candidates, ours)
            )
        for (part, candidates), (_, targets) in blocks:
            count = part.stop - part.start
            out[:, part] += self.gains(candidates, targets)[:, :count]
            progress.advance(count * len(targets.weights.share) / t)
        return out


def _crossed(
    make_kept: Callable, kept: list[slice], held: int, make_passing: Callable, passing: list[slice]
) -> Iterator[tuple[tuple, tuple]]:
    """Every pair of chunks, each with its slice. Up to `held` of the first kind exist at once."""
    for start in range(0, len(kept), held):
        group = [(part, make_kept(part)) for part in kept[start : start + held]]
        for part in passing:
            other = part, make_passing(part)
            yield from ((one, other) for one in group)
