"""Greedy batches: each pick has the best expected gain, given the labels of the picks before it.

Summed over the picks, those gains are the batch's joint gain. The scorer works them out, on a
sample of the targets if there are many. A batch that is longer than the scorer can take goes on
with picks that are merely far from the earlier ones, and ends with a draw in proportion to merit.
"""

import numpy as np

from fastmocu._progress import Progress
from fastmocu._select import ties
from fastmocu._select.request import Request
from fastmocu._select.scorer import Batch, Conditioning, Scorer, TargetSample, sample_targets
from fastmocu._select.search import leaders
from fastmocu._select.varied import discount_copies, far_apart
from fastmocu._types import Floats, Ints

_MAX_FAR_APART = 1024  # finding them takes time quadratic in the number of picks
_EXHAUSTED = 1e-9  # of the best merit: with no larger gain, the picks so far settle everything


def greedy(
    scorer: Scorer,
    conditioning: Conditioning,
    request: Request,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Ints, Floats]:
    """Return the picks that follow the pending ones, and the score that each has alone.

    If any are pending, the candidate with the best score alone is appended, for the diagnosis.
    """
    n, sums, sample, estimates = scorer.n_candidates, scorer.target_sums(), None, None
    rows = open_ = None if request.open is None else np.flatnonzero(request.open)
    if sums is not None and len(sums.share) > conditioning.max_targets:
        sample = sample_targets(sums, int(conditioning.max_targets), rng)
    if sample is not None or conditioning.always_search:
        rows, found, estimates = leaders(scorer, request, 1, int(rng.integers(2**63)), progress)
    else:
        found = scorer.scores(rows, progress)
    scores = _scattered(found, rows, n)
    first = ties.best(request.merit(scores), rng)

    # Where the best was found without scoring everyone, estimates are enough to rank the rest.
    estimated = len(found) < (n if open_ is None else len(open_))
    if estimated and estimates is not None:
        scores = estimates
    elif estimated and sums is not None:
        targets = sample or TargetSample(np.arange(len(sums.share)), sums.share)
        scores = _scattered(sums.estimates(open_, targets, progress), open_, n)
    merit = request.merit(scores).copy()
    chosen = request.pending if len(request.pending) else np.array([first])
    merit[chosen] = -np.inf
    if conditioning.sketch is not None:  # then only some candidates are considered, by their merit
        merit = discount_copies(scores, merit, rng)

    if (size := min(request.total, conditioning.max_picks)) > len(chosen):
        least = -np.inf if conditioning.sketch is None else _EXHAUSTED * max(merit.max(), 0)
        batch = conditioning.start(merit, sample, rng)
        chosen = _conditioned(batch, chosen, size, least, request, rng, progress)
    if len(chosen) < request.total and conditioning.sketch is not None:
        merit[chosen] = -np.inf
        earliest, latest = chosen[:-_MAX_FAR_APART], chosen[-_MAX_FAR_APART:]
        size = min(request.total, len(request.pending) + _MAX_FAR_APART) - len(earliest)
        chosen = np.r_[earliest, far_apart(conditioning.sketch, merit, latest, size, rng)]
    if len(chosen) < request.total:
        merit[chosen] = -np.inf
        chosen = np.r_[chosen, ties.power(merit, request.total - len(chosen), rng)]
    if len(request.pending):
        chosen = np.r_[chosen[len(request.pending) :], first]

    if estimated:
        scores[np.unique(chosen)] = scorer.scores(np.unique(chosen), progress)
    return chosen, scores[chosen]


def _conditioned(
    batch: Batch,
    start: Ints,
    size: int,
    least: float,
    request: Request,
    rng: np.random.Generator,
    progress: Progress,
) -> Ints:
    """`start`, extended up to `size` while the next pick gains more than `least` per unit cost."""
    chosen = start.tolist()
    progress.start("choosing the batch", size - len(start))
    for row in chosen[:-1]:
        batch.add(row)
    while len(chosen) < size:
        batch.add(chosen[-1])
        rows, gains = batch.gains(progress)
        merit = request.per_cost(gains, rows)
        if not len(rows) or merit.max() <= least:
            break
        chosen.append(int(rows[ties.best(merit, rng)]))
    return np.array(chosen)


def _scattered(scores: Floats, rows: Ints | None, n: int) -> Floats:
    """[N], with -inf for the candidates that are not among `rows`."""
    if rows is None:
        return scores
    every = np.full(n, -np.inf)
    every[rows] = scores
    return every
