"""Subsamples of rows, and the weights that go with them."""

import numpy as np

from fastmocu._types import Floats, Ints

GOLDEN = 0.6180339887498949  # its multiples' fractions spread as evenly as any can
_SAMPLE = 1 << 22  # numbers from which the columns' shapes are judged,
_FEWEST_ROWS = 1024  # or this many rows if that is more


def evenly(n: int, size: int) -> Ints:
    """Up to `size` increasing positions below n, spread with no period that data could share."""
    if n <= size:
        return np.arange(n)
    return np.unique((np.arange(size) * GOLDEN % 1 * n).astype(np.int64))


def as_slice(rows: slice | Ints) -> slice | Ints:
    """The same rows as a slice if they follow one another, so that taking them copies nothing."""
    if isinstance(rows, slice) or len(rows) < 2 or not (np.diff(rows) == 1).all():
        return rows
    return slice(rows[0], rows[-1] + 1)


def sample_rows(features: Floats) -> Floats:
    """All rows, or an even spread of them that no period in the data can bias."""
    n, count = len(features), max(_FEWEST_ROWS, _SAMPLE // max(features.shape[1], 128))
    return features if n <= count else features[evenly(n, count)]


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


def with_new_share(share: Floats, count: int) -> Floats:
    """Return the targets' weights after `count` targets of average weight are added."""
    return np.r_[share * len(share), np.ones(count)] / (len(share) + count)
