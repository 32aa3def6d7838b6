"""What the query strategies do before their ensemble has seen every class."""

import warnings
from typing import Any

import numpy as np

from fastmocu._types import Floats


def unanimous(n_rows: int, loss: Any) -> Floats:
    """Stands in for an ensemble that knows nothing yet: all rows tie, so the pick is random."""
    n_classes = max(2, len(loss)) if np.ndim(loss) == 2 else 2
    return np.full((n_rows, 2, n_classes), 1 / n_classes)


def usable_loss(loss: Any, n_classes: int) -> Any:
    """`loss`, or None while nothing says which of its rows belong to the classes seen so far."""
    if np.ndim(loss) != 2 or len(loss) <= max(2, n_classes):
        return loss
    warnings.warn(
        f"loss covers {len(loss)} classes but the ensemble has seen only {n_classes}, so this "
        "query uses 0-1 loss",
        stacklevel=3,
    )
    return None
