"""A look-ahead criterion's gains given earlier picks, from a sample of (path, target) pairs.

Each path gets targets of its own, so few pairs cover both well. The candidates are narrowed down
in rounds of about equal work: fewer candidates each time, on more pairs. Where all pairs are
affordable, the gains are exact.
"""

import numpy as np

from fastmocu._samples.kernels.path_sweep import Outcomes, sweep_paths
from fastmocu._samples.pool import held_pool, read_rows
from fastmocu._samples.scoring import paths
from fastmocu._samples.scoring.passes import Passes
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._sampling import GOLDEN
from fastmocu._select.request import Request
from fastmocu._select.scorer import Conditioning, TargetSample
from fastmocu._types import Floats, Ints

_GROWTH = 4  # the factor by which a round has more pairs than the one before, and fewer candidates
_FINALISTS = 32
_FEWEST_PAIRS, _MOST_PAIRS = 128, 4096  # in a round. With more, the error is that of the paths
_PAIR_COST = 32  # making a pair's columns takes as long as so many candidates' gains on it
_CHUNK_BYTES = 8 << 20  # of the pairs' columns


def conditioning(passes: Passes, request: Request) -> Conditioning:
    """Return how a greedy batch is built, within the budget of work."""
    pool, targets, tuning = passes.candidates, passes.targets, request.tuning
    effort, size = paths.useful_effort(passes, request), min(request.total, paths.CONDITIONED)
    # A batch that is mostly drawn gains less from its conditioned picks, so it spends less on them.
    scorings = tuning.batch_scorings * size / request.total
    per_pair = len(passes.weights) * (pool.n_classes - 1) * targets.n_classes
    budget = max(scorings * len(pool) * len(targets), tuning.batch_small_work / per_pair)
    per_round = budget / (size - 1) / 2  # of two, or of three where the last is cheap
    affordable = max(int(per_round / _FEWEST_PAIRS / 2), paths.FEWEST_CANDIDATES)
    effort = effort._replace(candidates=min(effort.candidates, affordable))
    return paths.conditioning(
        passes, request, effort, lambda sample, rng: _Rounds(passes, per_round, sample, rng).gains
    )


class _Rounds:
    """`work` is that of one round, in gains of a candidate on a pair."""

    def __init__(
        self, passes: Passes, work: float, sample: TargetSample | None, rng: np.random.Generator
    ) -> None:
        rows, self._share = sample or (np.arange(len(passes.targets)), passes.share)
        self._probs, self._work, self._rng = read_rows(passes.targets, rows), work, rng
        pool, rule = held_pool(self._probs), passes.rule
        self._targets = TargetCache(pool, self._share, passes.weights, rule, passes.loss, 0)
        self._stakes = self._share * self._targets.ceilings()

    def gains(self, probs: Floats, after: paths.Paths, rank: paths.Rank) -> tuple[Ints, Floats]:
        places = np.arange(len(probs))
        size = int(np.clip(self._work / max(len(probs), 1), _FEWEST_PAIRS, _MOST_PAIRS // _GROWTH))
        # The fewer samples a path leaves, the less there is to gain on it.
        doubt = after.chance * np.maximum(1 - np.square(after.weights).sum(axis=1), 1e-16)
        every = np.count_nonzero(doubt) * np.count_nonzero(self._stakes)
        while True:
            if is_exact := every <= max(2 * size, self._work / (len(places) + _PAIR_COST)):
                pairs = np.array(np.outer(doubt > 0, self._stakes > 0).nonzero())
                counts: Floats | float = 1.0
            else:
                pairs, counts = _drawn(doubt, self._stakes, size, self._rng)
            share = counts * after.chance[pairs[0]] * self._share[pairs[1]]
            gains = self._sums(Outcomes.of(probs[places]), after.weights, pairs, share)
            if is_exact or len(places) <= _FINALISTS:
                return places, gains
            kept = max(len(places) // _GROWTH, _FINALISTS // 2)
            places, size = places[rank(places, gains, kept)], min(size * _GROWTH, _MOST_PAIRS)

    def _sums(self, outcomes: Outcomes, weights: Floats, pairs: Ints, share: Floats) -> Floats:
        targets, total = self._targets, np.zeros(outcomes.n)
        step = max(1, _CHUNK_BYTES // (8 * targets.width * weights.shape[1]))
        for start in range(0, len(share), step):
            some, rule = pairs[:, start : start + step].copy(), targets.rule
            columns = targets.columns_under(self._probs, weights, some, share[start:][:step])
            total += sweep_paths(rule.gain, outcomes, columns, rule.settings, weights, some[0])
        return total * targets.loss.scale


def _drawn(
    first: Floats, second: Floats, size: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Draw pairs of positions [2, n] in proportion to both masses. Return how many each stands for.

    The draws are a lattice with a random shift, which is unbiased and covers both axes evenly.
    """
    steps, shifts = np.arange(size), rng.random(2)
    heights = (steps + shifts[0]) / size, (steps * GOLDEN + shifts[1]) % 1
    pairs, counts = np.empty((2, size), np.int64), np.full(size, 1 / size)
    for axis, mass in enumerate((first, second)):
        cumulative = mass.cumsum()
        pairs[axis] = cumulative.searchsorted((1 - heights[axis]) * cumulative[-1])
        counts *= cumulative[-1] / np.maximum(mass[pairs[axis]], 1e-300)
    return pairs, counts
