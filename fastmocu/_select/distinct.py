"""Picks that are no copies of one another or of a row already dealt with, while others remain."""

from collections.abc import Callable

import numpy as np

from fastmocu._select.request import Request, Selection, selection
from fastmocu._types import Ints


def distinct_picks(
    choose: Callable[[Request], Selection], request: Request, groups: Ints, closed: Ints
) -> Selection:
    """Copies share a number in `groups`. `closed` are the rows that are labelled or skipped."""
    open_ = np.ones(len(groups), bool) if request.open is None else request.open
    rows = np.flatnonzero(open_ & ~np.isin(groups, groups[closed]))
    if request.costs is not None:  # the cheapest copy stands for the rest
        rows = rows[np.argsort(request.costs[rows], kind="stable")]
    fresh = np.zeros(len(groups), bool)
    fresh[rows[np.unique(groups[rows], return_index=True)[1]]] = True
    size = min(request.size, int(fresh.sum()))
    if not size:
        return choose(request)
    first = choose(request._replace(size=size, open=fresh))
    if size == request.size:
        return first
    rest = choose(request._replace(size=request.size - size, open=open_ & ~fresh))
    indices, scores = np.r_[first.indices, rest.indices], np.r_[first.scores, rest.scores]
    return selection(indices, scores, first.stuck and rest.stuck)
