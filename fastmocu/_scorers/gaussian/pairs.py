"""Gains of candidates on targets, a chunk of each at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastmocu._data.sparse_rows import product_cost
from fastmocu._kernels.gaussian.covariance import Points, Side
from fastmocu._kernels.gaussian.gains import Queries, Stakes, gains, nearby_gains
from fastmocu._kernels.simd.vector import LANES
from fastmocu._progress import Progress
from fastmocu._scorers.gaussian import columns
from fastmocu._scorers.gaussian.records import taken
from fastmocu._scorers.gaussian.rules import Rule, nearby
from fastmocu._scorers.gaussian.view import View
from fastmocu._select.scorer import TargetSample
from fastmocu._types import Floats, Ints

_TARGET_BLOCK = 512  # fixed, so that a sum's order does not depend on the other candidates
_CALL_WORK = 5e9  # multiplications in one call of a kernel, which Ctrl-C waits for
_MOST_CANDIDATES = 1024
_HELD_NUMBERS = 1 << 23  # of the smaller side, which is kept while the larger passes by


class Candidates(NamedTuple):
    """Padded to whole vectors with copies of the last."""

    points: Points | Side
    queries: Queries


class Targets(NamedTuple):
    points: Points | Side
    stakes: Stakes
    share: Floats


class Pairs:
    def __init__(self, view: View, rule: Rule) -> None:
        self.view, self.rule, self.posterior = view, rule, view.posterior
        self._every_target: list[Targets] = []  # in chunks, if they fit; they are used twice

    @property
    def correlation_cost(self) -> float:
        """About how many multiplications one pair's correlation takes as long as."""
        process = self.posterior.process
        return product_cost(process.labelled.place) + len(process.evidence) + 80

    @property
    def cost(self) -> float:
        """The same of its gain."""
        n_classes = self.view.loss.n_classes
        return self.correlation_cost + (120 if n_classes == 2 else 25 * n_classes)

    def candidates(self, rows: Ints, solved: bool, rough: bool = False) -> Candidates:
        rows = np.r_[rows, rows[-1:].repeat(-len(rows) % LANES)]
        features, forecast = self.posterior.candidates.features, self.view.of_candidates(rows)
        points = self.posterior.process.side(features[rows], 1 / forecast.noisy_sd, solved, rough)
        return Candidates(points, columns.queries(forecast))

    def targets(self, rows: Ints, share: Floats, solved: bool, rough: bool = False) -> Targets:
        forecast, decision = self.view.of_targets(rows)
        ceiling = self.rule.ceiling(forecast, decision.regret)
        stakes = self.rule.columns(forecast, decision, ceiling)
        stakes = stakes._replace(nearby=nearby(ceiling, decision.regret, self.view.loss))
        points = self._target_points(rows, solved, rough)
        return Targets(points, stakes, share * self.view.loss.scale)

    def _target_points(self, rows: Ints, solved: bool, rough: bool) -> Points | Side:
        features, moments = taken(self.view.targets, rows)
        return self.posterior.process.side(features, 1 / columns.target_sd(moments), solved, rough)

    def _nearby_targets(
        self, rows: Ints, share: Floats, solved: bool
    ) -> tuple[Points | Side, Floats]:
        """What the nearby term alone needs: the rough points, and its weight on each."""
        (forecast, decision), loss = self.view.of_targets(rows), self.view.loss
        weights = nearby(self.rule.ceiling(forecast, decision.regret), decision.regret, loss)
        return self._target_points(rows, solved, rough=True), share * loss.scale * weights

    def split_sums(
        self, rows: Ints, small: TargetSample, large: TargetSample, progress: Progress
    ) -> Floats:
        """[3, n], roughly: on the small sample the gains but for their nearby term, and that term;
        then that term on the large sample. With many classes it is much the cheaper part.
        """
        solve_targets, out = len(rows) > len(large.rows), np.empty((3, len(rows)))
        few = self.targets(*small, solve_targets, rough=True)
        many, weights = self._nearby_targets(*large, solved=solve_targets)
        rest = few.stakes._replace(nearby=np.zeros(len(few.share)))
        for part in self._parts(len(rows)):
            points, queries = self.candidates(rows[part], not solve_targets, rough=True)
            total = np.zeros((3, len(points.scale)))
            for block, rho in self._correlations(points, few.points):
                share = few.share[block]
                total[0] += gains(self.rule.epilogue, queries, taken(rest, block), share, rho)[0]
                total[1] += nearby_gains(share * few.stakes.nearby[block], rho)
            for block, rho in self._correlations(points, many):
                total[2] += nearby_gains(weights[block], rho)
            out[:, part] = total[:, : part.stop - part.start]
            progress.advance(part.stop - part.start)
        return out

    def _correlations(
        self, points: Points | Side, targets: Points | Side
    ) -> Iterator[tuple[slice, Floats]]:
        """Blocks of the targets, each with its rho [t, n]."""
        for start in range(0, len(targets.scale), _TARGET_BLOCK):
            block = slice(start, start + _TARGET_BLOCK)
            yield block, self.posterior.process.covariance(taken(targets, block), points)

    def _parts(self, n: int) -> list[slice]:
        """Chunks of candidates."""
        affordable = int(_CALL_WORK / _TARGET_BLOCK / self.cost) // 64 * 64
        size = max(64, min(self.posterior.process.chunk_rows, _MOST_CANDIDATES, affordable))
        return [slice(i, min(i + size, n)) for i in range(0, n, size)]

    def gains(self, candidates: Candidates, targets: Targets) -> Floats:
        """[2, padded n]"""
        total = np.zeros((2, len(candidates.points.scale)))
        for block, rho in self._correlations(candidates.points, targets.points):
            stakes, share = taken(targets.stakes, block), targets.share[block]
            total += gains(self.rule.epilogue, candidates.queries, stakes, share, rho)
        return total

    def sums(
        self, rows: Ints, sample: TargetSample, progress: Progress, rough: bool = False
    ) -> Floats:
        """[2, n]: the sum over the sample of share times gain, and that of their squares.

        `rough` allows correlations in float32.
        """
        process, n, t = self.posterior.process, len(rows), len(sample.rows)
        few_candidates, out = n <= t, np.zeros((2, n))
        ours = self._parts(n)
        theirs = list(process.chunks(t))

        everyone = sample.share is self.view.share and not rough
        keep = everyone and few_candidates and t * process.row_size <= 2 * _HELD_NUMBERS

        def make_candidates(part: slice) -> Candidates:
            return self.candidates(rows[part], few_candidates, rough)

        def make_targets(part: slice) -> Targets:
            number = part.start // process.chunk_rows
            if keep and number < len(self._every_target):
                return self._every_target[number]
            targets = self.targets(sample.rows[part], sample.share[part], not few_candidates, rough)
            if keep:
                self._every_target.append(targets)
            return targets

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
            progress.advance(count * len(targets.share) / t)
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
