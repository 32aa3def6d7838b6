"""From scores to picks: the request, the result, and ranking with random ties."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._types import Floats, Ints, Mask

TIE = 1e-12  # scores this close to the best, relatively, are equal
CONVERGED = 1e-100  # with less MOCU than this, a zero score is underflow and not being stuck


class Selection(NamedTuple):
    """The candidates to label next.

    Attributes
    ----------
    indices : ndarray of int
        Distinct positions in the pool, in the order picked.
    scores : ndarray of float
        What `score` gives each of them alone.
    stuck : bool
        True when a look-ahead criterion sees no gain in any open candidate although MOCU is not
        zero. The pick is then arbitrary.
    """

    indices: Ints
    scores: Floats
    stuck: bool


def selection(indices: Ints, scores: Floats, stuck: bool) -> Selection:
    """A `Selection` that takes over the two arrays and makes them read-only."""
    indices.setflags(write=False)
    scores.setflags(write=False)
    return Selection(indices, scores, stuck)


class Request(NamedTuple):
    """What to pick, already checked: at least `size` candidates are open."""

    size: int
    rule: str  # "greedy", "top" or "power"
    open: Mask | None  # [N]; None when every candidate is open
    rtol: float
    costs: Floats | None  # [N], positive

    @classmethod
    def checked(
        cls, n: int, size: Any, rule: Any, open_: Mask | None, rtol: float, costs: Floats | None
    ) -> "Request":
        """From a user's `batch_size` and `batch_rule`, for a pool of n."""
        size = _checks.count(size, "batch_size")
        if not isinstance(rule, str) or rule not in ("greedy", "top", "power"):
            raise ValueError(f"batch_rule must be 'greedy', 'top' or 'power', not {rule!r}")
        n_open = n if open_ is None else np.count_nonzero(open_)
        if n_open == 0:
            raise ValueError(f"no candidate is left: all {n} are excluded or already labelled")
        if size > n_open:
            raise ValueError(f"batch_size is {size}, but only {n_open} candidates are open")
        return cls(size, rule, open_, rtol, costs)


def per_cost(scores: Floats, costs: Floats) -> Floats:
    """Score per unit cost. A negative score is multiplied, so that dearer is never better."""
    return np.where(scores < 0, scores * costs, scores / costs)


def merit(scores: Floats, request: Request) -> Floats:
    """Score per unit cost, and -inf for candidates that are not open."""
    value = scores if request.costs is None else per_cost(scores, request.costs)
    return value if request.open is None else np.where(request.open, value, -np.inf)


def best(value: Floats, rng: np.random.Generator) -> int:
    """The position of the largest value, with ties broken at random."""
    first = int(value.argmax())
    top = float(value[first])
    tied = (value >= top - TIE * abs(top)).nonzero()[0]
    return first if len(tied) == 1 else int(tied[rng.integers(len(tied))])


def top(value: Floats, size: int, rng: np.random.Generator) -> Ints:
    """The positions of the `size` largest values, best first, with ties in random order."""
    if size == 1:
        return np.array([best(value, rng)])
    last = np.partition(value, -size)[-size]
    near = np.flatnonzero(value >= last - TIE * abs(last))
    near = near[np.argsort(-value[near], kind="stable")]
    falling = value[near]
    group_ends = np.searchsorted(-falling, TIE * np.abs(falling) - falling, side="right")
    start = 0
    while start < size:
        stop = group_ends[start]
        if stop - start > 1:
            rng.shuffle(near[start:stop])
        start = stop
    return near[:size].copy()


def power(value: Floats, size: int, rng: np.random.Generator) -> Ints:
    """A draw without replacement, in proportion to value (Kirsch et al., 2023).

    Candidates with no positive value come last, best first.
    """
    positive = np.flatnonzero(value > 0)
    keys = np.log(value[positive]) + rng.gumbel(size=len(positive))
    drawn = positive[top(keys, min(size, len(keys)), rng)] if len(keys) else positive
    if len(drawn) == size:
        return drawn
    return np.r_[drawn, top(np.where(value > 0, -np.inf, value), size - len(drawn), rng)]
