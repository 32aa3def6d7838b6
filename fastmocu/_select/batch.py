"""Greedy batches: each pick has the best expected gain, given the labels of the picks before it.

Those labels are unknown, so the gain is averaged over the paths that they can take:

    gain(x) = sum over paths of P(path) score(x under the weights after that path)

Summed over the picks, this is the batch's joint gain. Paths are enumerated while they are few, and
sampled after that. Large pools are cut to a shortlist of candidates and a sample of targets.

A long batch goes on with picks that are merely far from the earlier ones, and ends with a draw in
proportion to merit.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._data.pool import Pool, all_classes
from fastmocu._progress import SILENT, Progress
from fastmocu._scorers.sampled.exact import exact_scores
from fastmocu._scorers.sampled.passes import CALL_BUDGET, LocalProblem, Problem
from fastmocu._scorers.sampled.rules import Baseline
from fastmocu._scorers.sampled.target_cache import Targets
from fastmocu._select import picks
from fastmocu._select.picks import Request
from fastmocu._select.search import baseline_scores, leaders
from fastmocu._select.shortlist import Shortlist, discount_copies, read_rows, spread
from fastmocu._types import Floats, Ints

# After this many picks, a path singles out a few samples and says little about their posterior.
CONDITIONED = 32
SPREAD = 1024  # spreading takes time quadratic in the number of picks
SCORINGS = 6  # conditioning may cost this many full scorings,
SMALL_WORK = 1e10  # or this many multiplications
_HELD_BYTES = 32 << 20  # for the shortlist, and again for the targets
_EXHAUSTED = 1e-9  # of the best merit: the paths have settled everything


class Effort(NamedTuple):
    """The most paths, candidates and targets over which a conditional gain is worked out."""

    paths: int
    candidates: int
    targets: int


MOST = Effort(64, 512, 2048)
LEAST = Effort(16, 64, 256)


class Paths(NamedTuple):
    """Outcomes that the picks so far may come back with."""

    chance: Floats  # [P]
    weights: Floats  # [P, S]: the posterior after each

    def after(self, likelihood: Floats, limit: int, rng: np.random.Generator) -> "Paths":
        """With one more pick, whose outcomes have these likelihoods [C, S]."""
        mass = np.einsum("ps,cs->pc", self.weights, likelihood)
        chance = (self.chance[:, None] * mass).ravel()
        kept, inclusion = thin(chance, limit, rng)
        path, outcome = np.divmod(kept, len(likelihood))
        weights = self.weights[path] * likelihood[outcome] / mass[path, outcome, None]
        weights[weights < 1e-290] = 0  # subnormal numbers are slow
        return Paths(chance[kept] / inclusion, weights)


def greedy(
    problem: Problem,
    baseline: Baseline | None,
    request: Request,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Ints, Floats]:
    """`request.size` > 1 picks, and what each scores alone. `baseline` is BALD, or None."""
    effort = _plan(problem, request, baseline is None)
    open_ = None if request.open is None else np.flatnonzero(request.open)
    sample = None  # of the targets
    if baseline is not None:
        scores = baseline_scores(problem, baseline, progress)
    elif len(problem.targets) <= effort.targets:
        scores = _scores_of(problem, open_, progress)
    else:
        sample = _sample_targets(problem, effort.targets, rng)
        scores = leaders(problem, request, 1, int(rng.integers(2**63)), progress)
    first = picks.best(picks.merit(scores, request), rng)

    # Where the best was found without scoring everyone, estimates are enough to rank the rest.
    estimated = np.isinf(scores if open_ is None else scores[open_]).any()
    if sample is not None and estimated:
        scores = _scores_of(problem.with_targets(*sample), open_, progress)
    merit = picks.merit(scores, request).copy()
    merit[first] = -np.inf
    merit = discount_copies(scores, merit, rng)

    pool, weights = problem.candidates, problem.weights
    chosen = np.array([first])
    if np.count_nonzero(weights) > 1:
        shortlist = Shortlist(pool, weights, merit, effort.candidates, rng)
        targets = _held_targets(problem, sample, baseline)
        paths = Paths(np.ones(1), weights[None])
        latest = pool.read(first, first + 1)
        exhausted = _EXHAUSTED * max(merit.max(), 0)
        size = min(request.size, CONDITIONED)
        progress.start("choosing the batch", size - 1)
        while len(chosen) < size:
            paths = paths.after(all_classes(latest)[0], effort.paths, rng)
            gain = _gains(LocalProblem(_held(shortlist.probs), targets), baseline, paths, progress)
            gain = gain if request.costs is None else gain / request.costs[shortlist.rows]
            if gain.max() <= exhausted:
                break
            place = picks.best(gain, rng)
            chosen, latest = np.r_[chosen, shortlist.rows[place]], shortlist.probs[[place]]
            shortlist.remove(place)
    if len(chosen) < request.size:
        merit[chosen] = -np.inf
        chosen = spread(pool, weights, merit, chosen, min(request.size, SPREAD), rng)
    if len(chosen) < request.size:
        merit[chosen] = -np.inf
        chosen = np.r_[chosen, picks.power(merit, request.size - len(chosen), rng)]

    if estimated:
        scores = _scores_of(problem, np.sort(chosen), progress)
    return chosen, scores[chosen]


def _plan(problem: Problem, request: Request, looks_ahead: bool) -> Effort:
    """The most effort that the budget allows."""
    pool, targets, n_samples = problem.candidates, problem.targets, len(problem.weights)
    size = min(request.size, CONDITIONED)
    held = _HELD_BYTES // (8 * n_samples * max(pool.n_classes, targets.n_classes))
    effort = [MOST.paths, *(min(most, max(held, LEAST.candidates)) for most in MOST[1:])]
    # A batch that is mostly drawn gains less from its conditioned picks, so it spends less on them.
    scorings = max(1, SCORINGS * size / request.size)
    per_pair = n_samples * (pool.n_classes - 1) * targets.n_classes
    budget = max(scorings * len(pool) * len(targets), SMALL_WORK / per_pair)
    needed = [pool.n_classes ** (size - 1), len(pool), len(targets)]
    effort = [min(pair) for pair in zip(effort, needed, strict=True)]
    while looks_ahead:
        sweeps = sum(min(pool.n_classes**k, effort[0]) for k in range(1, size))
        axis = int(np.argmax(np.divide(effort, LEAST)))
        if sweeps * effort[1] * effort[2] <= budget or effort[axis] <= LEAST[axis]:
            break
        effort[axis] = max(LEAST[axis], effort[axis] * 3 // 4)
    return Effort(*effort)


def thin(mass: Floats, limit: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Increasing positions of up to `limit` entries, and the chance that each had of being kept.

    That chance is proportional to mass and capped at 1, so large entries are always kept, and
    dividing by it leaves any sum unbiased (Fearnhead and Clifford, 2003).
    """
    positive = np.flatnonzero(mass > 1e-290)
    if len(positive) <= limit:
        return positive, np.ones(len(positive))
    # Evenly spaced draws along the sorted masses give a run of equal entries its exact share.
    positive = rng.permutation(positive)
    positive = positive[mass[positive].argsort(kind="stable")]
    rising = mass[positive]
    # Entry k is the threshold if the k largest are kept for sure. The right one is the smallest.
    threshold = (rising.cumsum()[: -limit - 1 : -1] / np.arange(limit, 0, -1)).min()
    inclusion = np.minimum(mass, threshold) / threshold
    drawn = inclusion[positive].cumsum().searchsorted(rng.random() + np.arange(limit), "right")
    kept = np.unique(positive[np.minimum(drawn, len(positive) - 1)])
    return kept, inclusion[kept]


def _scores_of(problem: Problem, indices: Ints | None, progress: Progress) -> Floats:
    """[N], with -inf for the candidates that are not among `indices`."""
    if indices is None:
        return exact_scores(problem, None, progress)
    scores = np.full(len(problem.candidates), -np.inf)
    scores[indices] = exact_scores(problem, indices, progress)
    return scores


def _sample_targets(problem: Problem, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Targets drawn in proportion to what they can gain, and shares that make up for the rest."""
    stake = problem.share * np.concatenate(problem.over_targets(_ceilings))
    kept, inclusion = thin(stake, size, rng)
    if not len(kept):  # nothing is left to gain, on any target
        kept, inclusion = np.array([problem.share.argmax()]), np.ones(1)
    return kept, problem.share[kept] / inclusion


def _ceilings(targets: Targets) -> Floats:
    return np.concatenate([targets.rule.ceiling(block.facts) for block in targets.blocks()])


def _held(probs: Floats) -> Pool:
    """A pool in memory, from rows as another pool served them."""
    return Pool(probs.transpose(0, 2, 1), "probs", trusted=True)


def _held_targets(
    problem: Problem, sample: tuple[Ints, Floats] | None, baseline: Baseline | None
) -> Targets:
    pool, share = problem.targets, problem.share
    if baseline is None:  # BALD never reads its targets
        rows, share = sample or (np.arange(len(pool)), share)
        pool = _held(read_rows(pool, rows))
    return Targets(pool, share, problem.weights, problem.rule, problem.loss, CALL_BUDGET)


def _gains(
    problem: LocalProblem, baseline: Baseline | None, paths: Paths, progress: Progress
) -> Floats:
    total = np.zeros(len(problem.candidates))
    for chance, weights in zip(paths.chance, paths.weights, strict=True):
        problem.reweight(weights)
        if baseline is None:
            total += chance * exact_scores(problem, None)
        else:
            total += chance * baseline_scores(problem, baseline, SILENT)
        progress.advance(1 / len(paths.chance))
    return total
