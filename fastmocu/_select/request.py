"""What a call asks for, and what it gets back."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints, Mask

_NONE = np.empty(0, np.int64)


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


class Request(NamedTuple):
    """What to pick, already checked: at least `size` candidates are open."""

    size: int
    rule: str  # "greedy", "top" or "power"
    open: Mask | None  # [N]; None when every candidate is open
    rtol: float
    costs: Floats | None  # [N], positive
    tuning: Tuning
    pending: Ints = _NONE  # earlier picks whose labels are on their way. They are not open

    @classmethod
    def checked(
        cls,
        n: int,
        size: Any,
        rule: Any,
        open_: Mask | None,
        rtol: float,
        costs: Floats | None,
        tuning: Tuning,
        pending: Ints = _NONE,
    ) -> "Request":
        """The request for a user's `batch_size` and `batch_rule`, from a pool of n."""
        if len(pending):
            open_ = _checks.open_candidates(pending, n, open_)
        size = _checks.count(size, "batch_size")
        if not isinstance(rule, str) or rule not in ("greedy", "top", "power"):
            raise ValueError(f"batch_rule must be 'greedy', 'top' or 'power', not {rule!r}")
        n_open = n if open_ is None else np.count_nonzero(open_)
        if n_open == 0:
            raise ValueError(
                f"no candidate is left: all {n} are excluded or already labelled, or skipped or "
                "pending"
            )
        if size > n_open:
            raise ValueError(f"batch_size is {size}, but only {n_open} candidates are open")
        return cls(size, rule, open_, rtol, costs, tuning, pending)

    @property
    def total(self) -> int:
        """The length of the whole batch, from the first pending pick to the last new one."""
        return len(self.pending) + self.size

    def among(self, rows: Ints) -> "Request":
        """The request as if these distinct rows, which include the pending ones, were the pool."""
        order = rows.argsort()
        return self._replace(
            open=None if self.open is None else self.open[rows],
            costs=None if self.costs is None else self.costs[rows],
            pending=order[rows.searchsorted(self.pending, sorter=order)],
        )

    def dearer(self, costs: Floats) -> "Request":
        """The request with each candidate's cost multiplied by these."""
        return self._replace(costs=costs if self.costs is None else costs * self.costs)

    def per_cost(self, scores: Floats, rows: Ints | None = None) -> Floats:
        """The scores of these candidates, or of all, per unit cost.

        A negative score is multiplied, so that dearer is never better.
        """
        if self.costs is None:
            return scores
        costs = self.costs if rows is None else self.costs[rows]
        return np.where(scores < 0, scores * costs, scores / costs)

    def merit(self, scores: Floats, rows: Ints | None = None) -> Floats:
        """What picks are ranked by: score per unit cost, and -inf where a candidate is not open."""
        value = self.per_cost(scores, rows)
        if self.open is None:
            return value
        return np.where(self.open if rows is None else self.open[rows], value, -np.inf)
