"""Keep only the candidates that lead on a growing sample of the targets.

Unlike the race this proves nothing, and its work is fixed in advance. It suits scores that are
themselves approximate. `benchmarks.gaussian shortlist` measures the loss.

Much of a gain comes from the candidate itself and a few neighbours, so a sample's error is mostly
whether it happened to hit them. Two control variates take that error out again.
"""

from functools import cached_property

import numpy as np

from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast
from fastmocu._gaussian.scoring.pairs import Pairs
from fastmocu._gaussian.scoring.rules import nearby
from fastmocu._select.contest import Contest
from fastmocu._select.scorer import TargetSample, TargetSums, sample_targets
from fastmocu._types import Floats, Ints

_FEWEST_TARGETS = 128
_GROWTH = 4  # of the sample from one round to the next
_KEPT = 1 / 16  # of the candidates
_WHOLE_GAIN_WORK = 2.8e5  # multiplications on a candidate's whole gains, in the first round


class Shortlisting:
    """The pruning stage of a pool that is too large to race."""

    def __init__(self, pairs: Pairs, sums: TargetSums) -> None:
        self._pairs, self._sums = pairs, sums
        # The first round's targets. With many features, a candidate has fewer close neighbours.
        self._enough = int(np.clip(16 * pairs.view.targets.features.main.shape[1], 896, 2560))

    def __call__(self, contest: Contest) -> None:
        tuning, n_targets = contest.request.tuning, len(self._sums.share)
        finalists = 2 * tuning.scored_per_pass + contest.keep - 1
        work = tuning.gaussian_sweep_work / self._pairs.correlation_cost
        size = int(np.clip(work / len(contest.alive), _FEWEST_TARGETS, self._enough))
        while len(contest.alive) > finalists:
            rows = contest.alive
            estimates = self._estimates(rows, min(size, n_targets), contest)
            contest.note_estimates(rows, estimates)
            # In random order first, or ties would favour one end of the pool.
            order = contest.rng.permutation(len(rows))
            merit = contest.request.per_cost(estimates, rows)[order]
            kept = max(int(len(rows) * _KEPT), finalists)
            contest.alive = np.sort(rows[order[np.argpartition(-merit, kept)[:kept]]])
            if size >= n_targets:
                return
            size *= _GROWTH

    def _estimates(self, rows: Ints, size: int, contest: Contest) -> Floats:
        """Scores from about `size` targets, at little more than the cost of their correlations."""
        pairs, large = self._pairs, sample_targets(self._sums, size, contest.rng)
        contest.progress.start("shortlisting", len(rows))
        if not pairs.view.likelihood.nearby or pairs.cost < 1.5 * pairs.correlation_cost:
            scores = pairs.sums(rows, large, contest.progress, rough=True)[0]
        else:
            fewer = max(32, int(size * min(1, _WHOLE_GAIN_WORK / pairs.cost / self._enough)))
            small = sample_targets(self._sums, fewer, contest.rng)
            rest, near_small, near = pairs.split_sums(rows, small, large, contest.progress)
            scores = near + _controlled(rest, near_small - near)
        if pairs.posterior.targets is not pairs.posterior.candidates:
            return scores
        return _controlled(scores, self._error_of_self_gains(large)[rows])

    def _error_of_self_gains(self, sample: TargetSample) -> Floats:
        """[N]: about how much more each row gains on itself in this sample than in the pool."""
        view = self._pairs.view
        excess = -view.share
        excess[sample.rows] += sample.share
        every = np.zeros(len(view.posterior.share))
        every[view.posterior.share > 0] = excess * self._self_gains
        return every

    @cached_property
    def _self_gains(self) -> Floats:
        view, rule = self._pairs.view, self._pairs.rule

        def gain(forecast: Forecast, decision: Decision) -> Floats:
            ceiling, square = (
                rule.ceiling(view.likelihood, forecast, decision),
                forecast.known_share**2,
            )
            return square * (ceiling / 2 + square * nearby(view.likelihood, ceiling, decision))

        return view.for_each_target(gain)


def _controlled(values: Floats, variate: Floats) -> Floats:
    """`values`, less the multiple that best explains them of a variate whose expectation is 0."""
    centred = variate - variate.mean()
    spread = np.square(centred).sum()
    return values - variate * (max((centred * values).sum() / spread, 0) if spread > 0 else 0)
