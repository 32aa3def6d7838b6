"""Which candidates share a bin."""

from typing import NamedTuple

import numpy as np

from fastmocu._types import Ints


class BinIndex(NamedTuple):
    """The pool by bin. Only the B bins that hold a candidate are counted, in their order."""

    occupied: Ints  # [B]: their numbers among all bins
    slots: Ints  # [N]: each candidate's bin, from 0 to B
    members: Ints  # [N]: the candidates, bin after bin
    starts: Ints  # [B]: where each bin begins in `members`
    sizes: Ints  # [B]

    @classmethod
    def of(cls, bins: Ints) -> "BinIndex":
        occupied, slots, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        return cls(occupied, slots, np.argsort(slots, kind="stable"), sizes.cumsum() - sizes, sizes)

    def members_of(self, slots: Ints) -> Ints:
        sizes = self.sizes[slots]
        offsets = np.repeat(self.starts[slots] - (sizes.cumsum() - sizes), sizes)
        return self.members[offsets + np.arange(len(offsets))]
