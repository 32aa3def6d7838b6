"""What a few candidates and targets say about the work of a sweep."""

from typing import NamedTuple

import numpy as np

from fastmocu._data.sampling import evenly
from fastmocu._kernels.multipliers import LISTED, SPLIT
from fastmocu._scorers.sampled.centring import centre_for_sweep
from fastmocu._scorers.sampled.passes import Passes
from fastmocu._scorers.sampled.target_cache import TargetCache
from fastmocu._types import Floats

_CANDIDATES, _TARGETS = 64, 256
_MOST_NUMBERS = 1 << 21  # that are read of each pool


class Probe(NamedTuple):
    live: float  # the share of targets on which anything can be gained
    flippable: float  # the share of pairs whose label might flip
    width: float  # the columns of a live target
    dense_width: float  # so many dense ones would take as long to multiply

    @classmethod
    def of(cls, passes: Passes, probs: Floats | None = None) -> "Probe":
        """`probs` are a few of the candidates, if the caller has read some."""
        pool, targets = passes.candidates, passes.targets
        if probs is None:
            probs = passes.read_candidates(evenly(len(pool), few_rows(_CANDIDATES, passes)))
        chunk = centre_for_sweep(probs, passes.weights)
        reach = np.sort(chunk.reach[chunk.order])
        some = evenly(len(targets), few_rows(_TARGETS, passes))
        parts = passes.with_targets(some, passes.share[some]).over_targets(_describe)
        spread, width, dense_width = np.concatenate(parts, axis=1)
        live = max(int(np.count_nonzero(width)), 1)
        flips = len(reach) - reach.searchsorted(1 / np.clip(spread, 1e-100, 1e100), "right")
        flippable = flips.mean() / max(len(reach), 1)
        return cls(live / len(some), flippable, width.sum() / live, dense_width.sum() / live)


def few_rows(wanted: int, passes: Passes) -> int:
    """As many rows as are wanted, unless they are very long."""
    classes = max(passes.candidates.n_classes, passes.targets.n_classes)
    return min(wanted, max(8, _MOST_NUMBERS // (classes * len(passes.weights))))


def _describe(targets: TargetCache) -> Floats:
    """[3, t]: the top spread, and the two widths."""
    parts = []
    for block in targets.blocks():
        summary, columns = block.summary, block.columns
        width = np.where(columns.priority > 0, summary.width - targets.rule.settings.first, 0)
        dense = {SPLIT: 0.6 * width, **dict.fromkeys(LISTED, np.minimum(width, 2 + 0.1 * width))}
        parts.append([summary.top_spread, width, dense.get(columns.layout, width)])
    return np.concatenate(parts, axis=1)
