"""Gains given earlier picks, for posterior samples.

The picks' labels are unknown, so a gain is averaged over the paths that they can take:

    gain(x) = sum over paths of P(path) score(x under the weights after that path)

Paths are enumerated while they are few, and sampled after that. Large pools are cut to a shortlist.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmocu._progress import Progress
from fastmocu._samples.pool import Pool, all_classes, read_rows
from fastmocu._samples.scoring.passes import Passes
from fastmocu._sampling import thin
from fastmocu._select import ties
from fastmocu._select.request import Request
from fastmocu._select.scorer import Conditioning, TargetSample
from fastmocu._select.varied import Shortlist
from fastmocu._tuning import Effort
from fastmocu._types import Floats, Ints

# After this many picks, a path singles out a few samples and says little about their posterior.
CONDITIONED = 32
FEWEST_CANDIDATES = 64
_HELD_BYTES = 32 << 20  # for the shortlist, and again for the targets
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


# Of these places in the shortlist, with these gains, which are the best so many.
Rank: TypeAlias = Callable[[Ints, Floats, int], Ints]
# From the shortlist's probabilities: the places of those that may lead, and their gains.
Gains: TypeAlias = Callable[[Floats, Paths, Rank], tuple[Ints, Floats]]
MakeGains: TypeAlias = Callable[[TargetSample | None, np.random.Generator], Gains]


class PathBatch:
    """A greedy batch being built: it keeps a shortlist, and the `Paths` of the picks so far."""

    def __init__(
        self,
        passes: Passes,
        request: Request,
        effort: Effort,
        make_gains: MakeGains,
        merit: Floats,
        sample: TargetSample | None,
        rng: np.random.Generator,
    ) -> None:
        pool, weights, self._pool = passes.candidates, passes.weights, passes.candidates
        self._request, self._effort, self._rng = request, effort, rng
        self._shortlist = Shortlist(partial(_sketch, pool, weights), merit, effort.candidates, rng)
        self._probs = read_rows(pool, self._shortlist.rows)
        self._paths, self._gains = Paths(np.ones(1), weights[None]), make_gains(sample, rng)

    def add(self, row: int) -> None:
        pool, places = self._pool, np.flatnonzero(self._shortlist.rows == row)
        probs = self._probs[places] if len(places) else pool.read(row, row + 1)
        self._paths = self._paths.after(all_classes(probs)[0], self._effort.paths, self._rng)
        for place in places.tolist():
            if self._shortlist.remove(place):
                self._probs[place] = read_rows(pool, self._shortlist.rows[[place]])[0]
            else:
                self._probs = np.delete(self._probs, place, axis=0)

    def gains(self, progress: Progress) -> tuple[Ints, Floats]:
        places, gains = self._gains(self._probs, self._paths, self._best)
        progress.advance(1)
        return self._shortlist.rows[places], gains

    def _best(self, places: Ints, gains: Floats, count: int) -> Ints:
        merit = self._request.per_cost(gains, self._shortlist.rows[places])
        return np.sort(ties.top(merit, count, self._rng))


def conditioning(
    passes: Passes, request: Request, effort: Effort, make_gains: MakeGains
) -> Conditioning:
    """Return how a greedy batch is built for these passes, within `effort`.

    Give an effort with 0 targets for a criterion that ignores them.
    """
    picks = CONDITIONED if np.count_nonzero(passes.weights) > 1 else 1
    sketch = partial(_sketch, passes.candidates, passes.weights)
    start = partial(PathBatch, passes, request, effort, make_gains)
    return Conditioning(start, picks, effort.targets, sketch)


def useful_effort(passes: Passes, request: Request) -> Effort:
    """Return the most paths, candidates and targets that this batch can use and memory can hold."""
    pool, targets, most = passes.candidates, passes.targets, request.tuning.batch_effort
    row_bytes = 8 * len(passes.weights) * max(pool.n_classes, targets.n_classes)
    held = max(_HELD_BYTES // row_bytes, FEWEST_CANDIDATES)
    return Effort(
        min(most.paths, pool.n_classes ** (min(request.total, CONDITIONED) - 1)),
        min(most.candidates, held, len(pool)),
        min(most.targets, held, len(targets)),
    )


def _sketch(pool: Pool, weights: Floats, rows: Ints, rng: np.random.Generator) -> Floats:
    """Return [_SKETCH, n] coordinates in which candidates are close if their labels teach the same.

    They are random projections of sqrt(w l), less its mean over the samples.
    """
    pool, root = pool.subset(rows), np.sqrt(weights)
    directions = rng.normal(size=(_SKETCH, pool.n_classes, len(weights)))
    directions -= (directions @ root)[..., None] * root
    directions = (directions * root).reshape(_SKETCH, -1)
    parts = (np.sqrt(all_classes(probs)).reshape(len(probs), -1) for _, probs in pool.chunks())
    # Not by BLAS, whose threads would spin on into the kernels that follow.
    return np.concatenate([np.einsum("dk,nk->dn", directions, part) for part in parts], axis=1)
