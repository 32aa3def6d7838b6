"""How accurate each machine's guesses are, over all the rows that it has guessed."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from fastmocu._goals.goal import Subject
from fastmocu._goals.report import Interval, Source
from fastmocu._types import Floats, Ints

# Without an audit, the model's estimate is taken to be as good as a random sample of this many rows
# for each label, at this level. docs/results.md says how often that holds.
_WORTH, _DEVIATIONS = 0.4, NormalDist().inv_cdf(0.975)


def machines_of(
    subject: Subject,
    classes: list[Any],
    truth: Floats,
    matching: Callable[[Ints], Interval],
    is_audited: bool,
) -> dict[str, Source]:
    """`matching` counts the unlabelled rows whose truth is their place among the `classes`."""
    found, codes = {}, {label: code for code, label in enumerate(classes)}
    for name, (labels, guesses) in subject.machines().items():
        own = np.array([*(codes[label] for label in labels), -1])[guesses]
        if not (n := int(np.sum(own >= 0))):
            continue
        right, left = int(np.sum(own == truth)), int(np.sum((own >= 0) & np.isnan(truth)))
        more = matching(own)
        if left and not is_audited:
            low, high = wilson(more.estimate / left, _WORTH * (n - left))
            more = Interval(more.estimate, max(more.low, left * low), min(more.high, left * high))
        found[name] = Source.of(Interval(*((right + x) / n for x in more)), is_audited or not left)
    return found


def wilson(share: float, size: float) -> tuple[float, float]:
    """Return Wilson's interval for a share that was seen in a sample of this size."""
    square = _DEVIATIONS**2
    half = _DEVIATIONS * np.sqrt(size * share * (1 - share) + square / 4) / (size + square)
    middle = (size * share + square / 2) / (size + square)
    return min(float(middle - half), share), max(float(middle + half), share)
