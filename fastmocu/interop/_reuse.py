"""A strategy's last fit, which its next query goes on from if the rows and labels allow it."""

import contextlib
from collections.abc import Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastmocu._types import Ints
from fastmocu.interop._rows import matched
from fastmocu.models import GaussianProcess

UNLABELLED = -1


class Fit(NamedTuple):
    model: GaussianProcess
    setting: Hashable  # all that the model was made from, but for its pool's rows
    keys: NDArray[np.uint64]  # [N], of those rows
    codes: Ints  # [N], the class that each was told to have, or UNLABELLED

    def places(self, setting: Hashable, keys: NDArray[np.uint64], codes: Ints) -> Ints | None:
        """Where in the model's pool each of these rows is, or None if the fit is of no use.

        The rows must be the same, in any order, and must still have every label that was told.
        """
        if setting != self.setting or len(keys) != len(self.keys):
            return None
        told, labelled = (np.flatnonzero(c != UNLABELLED) for c in (self.codes, codes))
        found = matched(_pairs(self.keys, self.codes, told), _pairs(keys, codes, labelled))
        if (found < 0).any():
            return None
        places = np.full(len(keys), -1)
        places[labelled[found]] = told
        ours, theirs = np.flatnonzero(self.codes == UNLABELLED), np.flatnonzero(places < 0)
        places[_by_key(theirs, keys)] = _by_key(ours, self.keys)
        return places if np.array_equal(self.keys[places], keys) else None


def _pairs(keys: NDArray[np.uint64], codes: Ints, rows: Ints) -> list[tuple[int, int]]:
    return list(zip(keys[rows].tolist(), codes[rows].tolist(), strict=True))


def _by_key(rows: Ints, keys: NDArray[np.uint64]) -> Ints:
    return rows[np.argsort(keys[rows], kind="stable")]


# Beside its owner and not in it, so that no clone or pickle carries a fit. It goes with the owner.
_FITS: WeakKeyDictionary[Any, Fit] = WeakKeyDictionary()


def take(owner: Any) -> Fit | None:
    """The owner's fit, which no other thread then has until it is kept again."""
    with contextlib.suppress(TypeError):  # an owner that cannot be a key, such as None, has none
        return _FITS.pop(owner, None)
    return None


def keep(owner: Any, fit: Fit) -> None:
    with contextlib.suppress(TypeError):
        _FITS[owner] = fit
