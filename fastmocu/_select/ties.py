"""Ranking with ties broken at random."""

import numpy as np

from fastmocu._types import Floats, Ints

TIE = 1e-12  # scores this close to the best, relatively, are equal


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
