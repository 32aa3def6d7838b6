"""Labels with no noise: two on equal rows must agree, and a prediction there is the label."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._features.copies import row_keys
from fastmocu._gaussian.features import Features
from fastmocu._types import Ints, Mask


class ExactLabels(NamedTuple):
    keys: NDArray[np.uint64]  # of the distinct labelled rows, increasing
    labels: NDArray[Any]

    @classmethod
    def of(cls, labelled: Features, labels: NDArray[Any]) -> "ExactLabels":
        keys, first = np.unique(row_keys(labelled.main), return_index=True)
        return cls(keys, labels[first])

    def among(self, features: Features) -> tuple[Mask, NDArray[Any]]:
        """Which of these rows have a label, and those labels."""
        keys = row_keys(features.main)
        known = np.isin(keys, self.keys)
        return known, self.labels[self.keys.searchsorted(keys[known])]


def refuse_conflicts(labelled: Features, rows: Ints, labels: NDArray[Any]) -> None:
    _, first = ExactLabels.of(labelled, np.arange(len(rows))).among(labelled)
    if (differs := labels != labels[first]).any():
        place = int(differs.argmax())
        raise ValueError(
            f"rows {rows[first[place]]} and {rows[place]} have the same features but different "
            "labels, and noise=0 says that labels are exact. Leave noise to be learned"
        )
