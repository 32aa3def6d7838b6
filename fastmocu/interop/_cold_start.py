"""The random picks that the query strategies make until two classes have been seen."""

from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._types import Ints
from fastmocu.acquisition import select
from fastmocu.criteria import Criterion
from fastmocu.interop._loss import check_loss


def random_picks(
    n_candidates: int,
    criterion: str | Criterion,
    *,
    n_targets: int = 1,
    loss: Any = None,
    query_costs: Any = None,
    **options: Any,
) -> Ints:
    """Uniformly random picks. The other arguments are those of `select`.

    Arguments that play no part yet are still checked, so that a mistake shows in the first query
    and not after some labels have been paid for.
    """
    check_loss(loss, criterion)
    _checks.query_costs(query_costs, n_candidates)  # not passed on: they would favour cheap rows

    # The "random" criterion ignores the probabilities, so any valid ones will do.
    probs, targets = (np.broadcast_to(np.eye(2), (n, 2, 2)) for n in (n_candidates, n_targets))
    return select(probs, "random", weights=None, targets=targets, **options).indices.copy()
