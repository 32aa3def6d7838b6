"""Rough scores from a sample of the targets, for shortlisting a large pool.

Much of a gain comes from the candidate itself and a few neighbours, so a sample's error is mostly
whether it happened to hit them. Two control variates take that luck out again.
"""

from functools import cached_property

import numpy as np

from fastmocu._scorers.gaussian.decision import Decision
from fastmocu._scorers.gaussian.forecast import Forecast
from fastmocu._scorers.gaussian.pairs import Pairs
from fastmocu._scorers.gaussian.rules import nearby
from fastmocu._select.contest import Contest
from fastmocu._select.scorer import TargetSample, TargetSums
from fastmocu._select.thinning import sample_targets
from fastmocu._types import Floats, Ints

_WHOLE_GAIN_WORK = 2.8e5  # multiplications on a candidate's whole gains, in the first round


class RoughScores:
    def __init__(self, pairs: Pairs, sums: TargetSums) -> None:
        self._pairs, self._sums = pairs, sums
        # The first round's targets. With many features, a candidate has fewer close neighbours.
        self.enough = int(np.clip(16 * pairs.view.targets.features.shape[1], 896, 2560))

    def __call__(self, rows: Ints, size: int, contest: Contest) -> Floats:
        """From about `size` targets, at little more than the cost of their correlations."""
        pairs, large = self._pairs, sample_targets(self._sums, size, contest.rng)
        contest.progress.start("shortlisting", len(rows))
        if pairs.view.loss.n_classes == 2 or pairs.cost < 1.5 * pairs.correlation_cost:
            scores = pairs.sums(rows, large, contest.progress, rough=True)[0]
        else:
            fewer = max(32, int(size * min(1, _WHOLE_GAIN_WORK / pairs.cost / self.enough)))
            small = sample_targets(self._sums, fewer, contest.rng)
            rest, near_small, near = pairs.split_sums(rows, small, large, contest.progress)
            scores = near + _without(near_small - near, rest)
        if pairs.posterior.targets is not pairs.posterior.candidates:
            return scores
        return _without(self._own_luck(large)[rows], scores)

    def _own_luck(self, sample: TargetSample) -> Floats:
        """[N]: about how much more each row gains on itself in this sample than in the pool."""
        view = self._pairs.view
        luck = -view.share
        luck[sample.rows] += sample.share
        every = np.zeros(len(view.posterior.share))
        every[view.posterior.share > 0] = luck * self._own_gains
        return every

    @cached_property
    def _own_gains(self) -> Floats:
        view, rule = self._pairs.view, self._pairs.rule

        def gain(forecast: Forecast, decision: Decision) -> Floats:
            ceiling, square = rule.ceiling(forecast, decision.regret), forecast.known_share**2
            return square * (ceiling / 2 + square * nearby(ceiling, decision.regret, view.loss))

        return view.for_each_target(gain)


def _without(luck: Floats, values: Floats) -> Floats:
    """`values`, less the multiple of `luck` that best explains them. Its expectation is 0."""
    centred = luck - luck.mean()
    spread = np.square(centred).sum()
    return values - luck * (max((centred * values).sum() / spread, 0) if spread > 0 else 0)
