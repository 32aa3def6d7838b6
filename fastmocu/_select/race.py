"""Discard the candidates that a growing sample of targets shows to be behind.

Targets are drawn in proportion to a ceiling on their gain, so each draw's gain over that ceiling is
a bounded, unbiased estimate of the score. A candidate goes when `betting.py` puts it under an exact
score. A miss needs the best candidate's own test to fail, so the risk does not grow with the pool.
"""

import copy
from collections.abc import Callable

import numpy as np

from fastmocu._progress import SILENT, Progress
from fastmocu._sampling import evenly
from fastmocu._select import betting
from fastmocu._select.contest import Contest
from fastmocu._select.scorer import Bounds, Costs, TargetSample, TargetSums
from fastmocu._types import Floats, Ints

_GROWTH = np.array(
    [1.3, 1.5, 2, 3, 4, 5, 6, 7, 8]
)  # by which a round may multiply the draws so far
_JUDGED = 4096  # candidates from which the next round is planned
_TIED = 1e-3  # about the slack of a bound
_PILOT = 16  # where the first round is dear, one candidate in so many shows whether it will pay
_SCOUTED = 512  # leaders of the first round, who get a closer look
_SCOUTING_SHARE = 0.2  # of the work of that round


class ExactBounds:
    """`Bounds` that are the exact gains, for a scorer that has nothing cheaper.

    `moments` gives the sum of the gains on a sample of targets, and the sum of their squares.
    """

    def __init__(
        self, sums: TargetSums, moments: Callable[[Ints, TargetSample, Progress], Floats]
    ) -> None:
        self._sums, self._moments, self.ceilings = sums, moments, sums.ceilings

    def costs(self, n: int) -> Costs:
        return Costs(len(self._sums.share), len(self._sums.share), 64)

    def on_sample(self, rows: Ints, sample: TargetSample, progress: Progress) -> Floats:
        return np.vstack([self._moments(rows, sample, progress), np.ones((2, len(rows)))])

    def on_all(self, rows: Ints, progress: Progress) -> Floats:
        every = TargetSample(np.arange(len(self._sums.share)), self._sums.share)
        return self._moments(rows, every, progress)[0]


def race(bounds: Bounds, share: Floats, contest: Contest) -> bool:
    """Race if that is worth it. Returns whether the candidates seem too close to tell apart."""
    tuning, n = contest.request.tuning, len(contest.alive)
    costs = bounds.costs(n)
    # Whoever gives an rtol expects to gain from it, and its test needs a quarter of the draws.
    allowed = tuning.idle_share * (5 if contest.request.rtol else 1)
    # Where draws are cheap beside reading a candidate, more of them may save a second reading.
    first = int(np.clip(1.5 * costs.visit, tuning.first_draw, 3 * tuning.first_draw))
    first_round = (first + costs.visit) / costs.exact
    one_pass = tuning.candidates_per_pass / n  # which the ceilings take
    if first_round + one_pass <= allowed or (
        4 * first_round <= allowed and one_pass < 0.25 and _scores_differ(bounds, share, contest)
    ):
        return _Race(bounds, share, contest).run(first)
    if 2 * first_round / _PILOT + one_pass <= allowed:
        trial = _Race(bounds, share, contest)
        return trial.is_promising(2 * first) and trial.run(first)
    return False


def _scores_differ(bounds: Bounds, share: Floats, contest: Contest) -> bool:
    """Whether most candidates are far behind on a few targets, taken without their ceilings."""
    some, rows = evenly(len(share), 3 * contest.request.tuning.first_draw), contest.alive
    sums = bounds.on_sample(rows, TargetSample(some, share[some]), SILENT)[0]
    merit = np.sort(contest.request.per_cost(sums, rows))
    return bool(np.median(merit) < merit[-contest.keep] - 0.2 * abs(merit[-contest.keep]))


class _Race:
    def __init__(self, bounds: Bounds, share: Floats, contest: Contest) -> None:
        self._bounds, self._contest, self._tuning = bounds, contest, contest.request.tuning
        # A stream of its own leaves the caller's as a full sweep would, and so its ties too.
        self._rng = np.random.default_rng(copy.deepcopy(contest.rng).integers(2**63, size=2))
        self._ceilings = bounds.ceilings()
        self._cumulative = np.cumsum(share * self._ceilings)
        self._unit = float(self._cumulative[-1])  # the score of a mean draw of 1
        risk = self._tuning.rtol_risk if contest.request.rtol else self._tuning.risk
        self._risk = risk / contest.keep

    def is_promising(self, size: int) -> bool:
        """Whether a few candidates, on so many targets, suggest that most could be discarded."""
        contest, n = self._contest, len(self._contest.alive)
        if not self._unit > 1e-100:
            return False
        rows = contest.alive[evenly(n, n // _PILOT + contest.keep)]
        tally = self._draw(rows, size)
        merit = np.sort(contest.request.per_cost(self._unit * tally.total / size, rows))
        needed = self._draws_needed(rows, tally, float(merit[-1 - contest.keep // _PILOT]))
        costs = self._bounds.costs(n)
        return bool(np.median(needed) < min(costs.exact, costs.bounded) / 2)

    def run(self, first: int) -> bool:
        """Race to the end. Returns whether it gave up, having found nearly all candidates tied."""
        contest = self._contest
        if not self._unit > 1e-100:
            return False
        tally = self._draw(contest.alive, first)
        contest.note_estimates(contest.alive, self._unit * tally.total / tally.drawn)
        merit = np.sort(contest.request.per_cost(tally.total, contest.alive))
        if merit[len(merit) // 10] > (1 - _TIED) * merit[-1] > 0 and not contest.request.rtol:
            return True
        rows, promise, likely = self._scout(tally)
        # An exact score costs a pass over the targets, so first see whether it would be of use.
        if not self._next_draws(tally, likely):
            return False
        contest.score_leaders(rows, promise)
        while True:
            needed = contest.needed(contest.alive, contest.to_beat) / self._unit
            stay = ~betting.is_below(tally, needed, self._risk)
            contest.alive, tally = contest.alive[stay], tally.of(stay)
            if contest.decided or not (size := self._next_draws(tally, contest.to_beat)):
                return False
            tally = tally.plus(self._draw(contest.alive, size))
            contest.note_estimates(contest.alive, self._unit * tally.total / tally.drawn)
            self._look_for_a_new_leader(tally)

    def _draw(self, rows: Ints, size: int) -> betting.Tally:
        heights = np.sort(1 - self._rng.random(size)) * self._unit
        drawn = np.searchsorted(self._cumulative, heights)
        sample = TargetSample(drawn, 1 / np.maximum(self._ceilings[drawn], 1e-300))
        self._contest.progress.start(f"racing on {size:,} targets", len(rows))
        return betting.Tally(size, *self._bounds.on_sample(rows, sample, self._contest.progress))

    def _scout(self, tally: betting.Tally) -> tuple[Ints, Floats, float]:
        """The leaders so far, closer estimates of their scores, and the likely merit to beat."""
        contest = self._contest
        count = min(_SCOUTED, len(contest.alive) // 32 + 1)
        places = contest.leaders(contest.alive, tally.total, count)
        size = _SCOUTING_SHARE * tally.drawn * len(contest.alive) / (len(places) + 256)
        rows = contest.alive[places]
        more = self._draw(rows, int(np.clip(size, tally.drawn, 32 * self._tuning.first_draw)))
        promise = self._unit * more.total / more.drawn
        return rows, promise, float(np.sort(contest.request.per_cost(promise, rows))[-contest.keep])

    def _look_for_a_new_leader(self, tally: betting.Tally) -> None:
        """Score the leaders again if one is clearly above the score to beat."""
        contest, mean = self._contest, tally.total / tally.drawn
        error = np.sqrt(np.maximum(tally.squares / tally.drawn - mean**2, 0) / tally.drawn)
        at_least = contest.request.per_cost(self._unit * (mean - 2 * error), contest.alive)
        ahead = at_least > contest.to_beat + 0.05 * abs(contest.to_beat)
        if np.count_nonzero(ahead) >= contest.keep:
            contest.score_leaders(contest.alive, self._unit * mean)

    def _draws_needed(self, rows: Ints, tally: betting.Tally, to_beat: float) -> Floats:
        """How many draws it would take to discard each of some of these candidates, sorted."""
        some = slice(None, None, len(rows) // _JUDGED + 1)
        u = self._contest.needed(rows[some], to_beat) / self._unit
        return np.sort(betting.draws_needed(tally.of(some), u, self._risk))

    def _next_draws(self, tally: betting.Tally, to_beat: float) -> int:
        """How many targets to draw next, or 0 if finishing the rest would cost less."""
        contest, n = self._contest, len(self._contest.alive)
        needed = self._draws_needed(contest.alive, tally, to_beat)
        costs = self._bounds.costs(n)
        # A drawn target has to be read too, which counts when few candidates are left.
        draw = 1 + 2 * self._tuning.candidates_per_pass / n

        counts = tally.drawn * np.r_[_GROWTH, 2.0 ** np.arange(4, 12)]
        discarded = np.maximum(needed.searchsorted(counts, "right") / len(needed), 1e-9)
        prices = ((counts - tally.drawn) * draw + costs.visit) / discarded
        if prices.min() > min(costs.exact, costs.bounded) * (1 - self._tuning.least_saving):
            return 0
        return max(1, int(counts[min(prices.argmin(), len(_GROWTH) - 1)]) - tally.drawn)
