"""Gains given earlier picks, for posterior samples.

The picks' labels are unknown, so a gain is averaged over the paths that they can take:

    gain(x) = sum over paths of P(path) score(x under the weights after that path)

Paths are enumerated while they are few, and sampled after that. Large pools are cut to a shortlist.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmocu._progress import SILENT, Progress
from fastmocu._samples.pool import Pool, all_classes, held_pool, read_rows
from fastmocu._samples.scoring.passes import LocalPasses, Passes
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._sampling import thin
from fastmocu._select.request import Request
from fastmocu._select.scorer import Conditioning, Scorer, TargetSample
from fastmocu._select.varied import Shortlist
from fastmocu._tuning import Effort
from fastmocu._types import Floats, Ints

# After this many picks, a path singles out a few samples and says little about their posterior.
_CONDITIONED = 32
_HELD_BYTES = 32 << 20  # for the shortlist, and again for the targets
_LEAST = Effort(16, 64, 256)
_SKETCH = 24  # dimensions in which candidates are compared


class Paths(NamedTuple):
    """The sequences of labels that a batch's picks so far may get, and the posterior after each."""

    chance: Floats  # [P]
    weights: Floats  # [P, S]: the posterior after each

    def after(self, likelihood: Floats, limit: int, rng: np.random.Generator) -> "Paths":
        """Return at most `limit` paths after one more pick, with this `likelihood` [C, S]."""
        mass = np.einsum("ps,cs->pc", self.weights, likelihood)
        chance = (self.chance[:, None] * mass).ravel()
        kept, inclusion = thin(chance, limit, rng)
        path, outcome = np.divmod(kept, len(likelihood))
        weights = self.weights[path] * likelihood[outcome] / mass[path, outcome, None]
        weights[weights < 1e-290] = 0  # subnormal numbers are slow
        return Paths(chance[kept] / inclusion, weights)


class PathBatch:
    """A greedy batch being built: it gives a shortlist's gains, averaged over the picks' `Paths`.

    `make_scorer` makes the criterion's scorer for the shortlist's passes.
    """

    def __init__(
        self,
        passes: Passes,
        make_scorer: Callable[[Passes], Scorer],
        effort: Effort,
        merit: Floats,
        sample: TargetSample | None,
        rng: np.random.Generator,
    ) -> None:
        self._passes, self._make_scorer, self._effort, self._rng = passes, make_scorer, effort, rng
        pool, weights = passes.candidates, passes.weights
        self._shortlist = Shortlist(partial(_sketch, pool, weights), merit, effort.candidates, rng)
        self._probs = read_rows(pool, self._shortlist.rows)
        self._paths = Paths(np.ones(1), weights[None])
        targets, share = passes.targets, passes.share
        if effort.targets:
            rows, share = sample or (np.arange(len(targets)), share)
            targets = held_pool(read_rows(targets, rows))
        budget = passes.tuning.call_cache_bytes
        self._targets = TargetCache(targets, share, weights, passes.rule, passes.loss, budget)

    def add(self, row: int) -> None:
        pool, places = self._passes.candidates, np.flatnonzero(self._shortlist.rows == row)
        probs = self._probs[places] if len(places) else pool.read(row, row + 1)
        self._paths = self._paths.after(all_classes(probs)[0], self._effort.paths, self._rng)
        for place in places.tolist():
            if self._shortlist.remove(place):
                self._probs[place] = read_rows(pool, self._shortlist.rows[[place]])[0]
            else:
                self._probs = np.delete(self._probs, place, axis=0)

    def gains(self, progress: Progress) -> tuple[Ints, Floats]:
        passes = LocalPasses(held_pool(self._probs), self._targets, self._passes.tuning)
        scorer, total = self._make_scorer(passes), np.zeros(len(self._probs))
        for chance, weights in zip(self._paths.chance, self._paths.weights, strict=True):
            passes.reweight(weights)
            total += chance * scorer.scores(None, SILENT)
            progress.advance(1 / len(self._paths.chance))
        return self._shortlist.rows, total


def conditioning(
    passes: Passes, make_scorer: Callable[[Passes], Scorer], effort: Effort
) -> Conditioning:
    """Return how a greedy batch is built for these passes, within `effort`.

    Give an effort with 0 targets for a criterion that ignores them.
    """
    picks = _CONDITIONED if np.count_nonzero(passes.weights) > 1 else 1
    sketch = partial(_sketch, passes.candidates, passes.weights)
    start = partial(PathBatch, passes, make_scorer, effort)
    return Conditioning(start, picks, effort.targets, sketch)


def useful_effort(passes: Passes, request: Request) -> Effort:
    """Return the most paths, candidates and targets that this batch can use and memory can hold."""
    pool, targets, most = passes.candidates, passes.targets, request.tuning.batch_effort
    row_bytes = 8 * len(passes.weights) * max(pool.n_classes, targets.n_classes)
    held = max(_HELD_BYTES // row_bytes, _LEAST.candidates)
    return Effort(
        min(most.paths, pool.n_classes ** (min(request.total, _CONDITIONED) - 1)),
        min(most.candidates, held, len(pool)),
        min(most.targets, held, len(targets)),
    )


def affordable_effort(passes: Passes, request: Request) -> Effort:
    """Return `useful_effort`, cut down until the batch's sweeps fit the budget of work."""
    pool, targets, tuning = passes.candidates, passes.targets, request.tuning
    size, effort = min(request.total, _CONDITIONED), list(useful_effort(passes, request))
    # A batch that is mostly drawn gains less from its conditioned picks, so it spends less on them.
    scorings = max(1, tuning.batch_scorings * size / request.total)
    per_pair = len(passes.weights) * (pool.n_classes - 1) * targets.n_classes
    budget = max(scorings * len(pool) * len(targets), tuning.batch_small_work / per_pair)
    while True:
        sweeps = sum(min(pool.n_classes**k, effort[0]) for k in range(1, size))
        axis = int(np.argmax(np.divide(effort, _LEAST)))
        if sweeps * effort[1] * effort[2] <= budget or effort[axis] <= _LEAST[axis]:
            return Effort(*effort)
        effort[axis] = max(_LEAST[axis], effort[axis] * 3 // 4)


def _sketch(pool: Pool, weights: Floats, rows: Ints, rng: np.random.Generator) -> Floats:
    """Return [_SKETCH, n] coordinates in which candidates are close if their labels teach the same.

    They are random projections of sqrt(w l), less its mean over the samples.
    """
    pool, root = pool.subset(rows), np.sqrt(weights)
    directions = rng.normal(size=(_SKETCH, pool.n_classes, len(weights)))
    directions -= (directions @ root)[..., None] * root
    directions = (directions * root).reshape(_SKETCH, -1)
    parts = (np.sqrt(all_classes(probs)).reshape(len(probs), -1).T for _, probs in pool.chunks())
    return np.concatenate([directions @ part for part in parts], axis=1)
