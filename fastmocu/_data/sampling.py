"""A fixed, even choice of rows."""

import numpy as np

from fastmocu._types import Ints


def evenly(n: int, size: int) -> Ints:
    """Up to `size` increasing positions below n, spread with no period that data could share."""
    return np.unique((np.arange(min(n, size)) * 0.6180339887498949 % 1 * n).astype(np.int64))
