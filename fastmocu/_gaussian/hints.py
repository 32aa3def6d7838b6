"""What machines' guesses say of rows before any label, in the form that a prior reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmocu._labels.guesses import Guesses
from fastmocu._types import Floats


@dataclass(frozen=True, eq=False)
class Hints:
    guesses: Guesses
    pooled: Floats  # [n, C]: the log odds of the classes, by the machines that give only labels
    echo: Floats  # [n, C]: the same, by the guesses for similar rows
    marks: Floats  # [n, E]: features that are alike where the machines say the same

    def __getitem__(self, rows: Any) -> "Hints":
        return Hints(*(part[rows] for part in vars(self).values()))

    def followed_by(self, other: "Hints") -> "Hints":
        pairs = zip(list(vars(self).values())[1:], list(vars(other).values())[1:], strict=True)
        return Hints(self.guesses.followed_by(other.guesses), *map(np.concatenate, pairs))
