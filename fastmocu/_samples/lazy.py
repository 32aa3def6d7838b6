"""A pool given as a function."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks


class LazyProbs:
    """A pool whose rows ``a:b`` are ``likelihood(X[a:b])``, computed when they are needed.

    It is accepted wherever `probs` or `targets` is, and is never held in memory whole.

    Parameters
    ----------
    likelihood : callable
        Maps n rows of `X` to probabilities ``[n, S, C]`` or ``[n, S]``. It is called more than once
        for a row, and must give the same answer each time.
    X : array_like
        Anything with a length and row slicing.

    Examples
    --------
    >>> import numpy as np, fastmocu as fm
    >>> thresholds = np.linspace(-1, 1, 20)
    >>> pool = fm.LazyProbs(lambda x: 1 / (1 + np.exp(thresholds - x[:, None])), np.arange(-3, 4))
    >>> pool.shape
    (7, 20)
    >>> fm.select(pool).indices
    array([3])
    """

    def __init__(self, likelihood: Callable[[Any], ArrayLike], X: Any) -> None:
        if not callable(likelihood):
            raise TypeError(f"likelihood must be callable, not {type(likelihood).__name__}")
        try:
            n = X.shape[0] if hasattr(X, "shape") else len(X)
        except (TypeError, IndexError):
            raise TypeError(f"X must have a length and row slicing, not {X!r}") from None
        if n == 0:
            raise ValueError("X is empty: a pool needs at least one row")
        self._likelihood = likelihood
        self._rows = getattr(X, "iloc", X)
        self._shape = (int(n), *self._evaluate(slice(0, 1)).shape[1:])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that the whole array would have."""
        return self._shape

    def __len__(self) -> int:
        return self._shape[0]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        if not isinstance(rows, slice):
            raise TypeError(f"LazyProbs takes a slice of rows, such as [3:4], not {rows!r}")
        return self._evaluate(rows)

    def _evaluate(self, rows: slice) -> NDArray[Any]:
        values = self._likelihood(self._rows[rows])
        return _checks.real_array(values, "the result of likelihood", rows.start or 0)
