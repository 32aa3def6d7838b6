"""Unbiased samples of a weighted set."""

import numpy as np

from fastmocu._select.scorer import TargetSample, TargetSums
from fastmocu._types import Floats, Ints


def thin(
    mass: Floats, limit: int, rng: np.random.Generator, groups: Ints | None = None
) -> tuple[Ints, Floats]:
    """Increasing positions of up to `limit` entries, and the chance that each had of being kept.

    That chance is proportional to mass and capped at 1, so large entries are always kept, and
    dividing by it leaves any sum unbiased (Fearnhead and Clifford, 2003). Each of the `groups`
    gets its due number of entries, to within one.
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
    if groups is not None:
        positive = positive[groups[positive].argsort(kind="stable")]
    drawn = inclusion[positive].cumsum().searchsorted(rng.random() + np.arange(limit), "right")
    kept = np.unique(positive[np.minimum(drawn, len(positive) - 1)])
    return kept, inclusion[kept]


def sample_targets(sums: TargetSums, size: int, rng: np.random.Generator) -> TargetSample:
    """Targets drawn in proportion to what they can gain, and shares that make up for the rest."""
    kept, inclusion = thin(sums.share * sums.ceilings(), size, rng, sums.groups())
    if not len(kept):  # nothing is left to gain, on any target
        kept, inclusion = np.array([sums.share.argmax()]), np.ones(1)
    return TargetSample(kept, sums.share[kept] / inclusion)
