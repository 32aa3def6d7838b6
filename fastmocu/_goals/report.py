"""How good the predictions are, as numbers with intervals."""

import math
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @classmethod
    def between(cls, estimate: float, low: float, high: float) -> "Interval":
        """With a small chance the ends cross, as each is the best that any look has shown."""
        low, high = sorted((float(low), float(high)))
        return cls(min(max(float(estimate), low), high), low, high)

    @classmethod
    def joined(cls, parts: Iterable["Interval"]) -> "Interval":
        """Join intervals that all hold, around the estimate of the narrowest and latest."""
        estimates, lows, highs = zip(*reversed(list(parts)), strict=True)
        widths = [high - low for low, high in zip(lows, highs, strict=True)]
        return cls.between(estimates[widths.index(min(widths))], max(lows), min(highs))


class Source(Interval):
    """The accuracy of a machine or a person. `audited` says whether the ends rest on an audit."""

    audited = is_person = False

    @classmethod
    def of(cls, accuracy: Interval, audited: bool, is_person: bool = False) -> "Source":
        source = cls(*map(float, accuracy))
        source.audited, source.is_person = audited, is_person
        return source


class _Figures(NamedTuple):
    accuracy: Interval
    shares: dict[Any, Interval]
    found: dict[Any, Interval]


class Report(_Figures):
    """What `Learner.report` returns. Print it to read it as sentences.

    Attributes
    ----------
    accuracy : (estimate, low, high)
        Of the predictions for the pool's rows that have no label. For numbers, their root mean
        square error, whose high end is infinite unless the model has both `bounds`.
    shares : dict
        Each class's share of the pool. For numbers, the pool's mean, under the key "mean". It has
        a finite end only on a side where the model has a bound.
    found : dict
        For each class, the share of its rows that are labelled.
    precision, recall : dict
        For each tag, of its predictions for those rows. `accuracy` is then the share of them that
        get just the right tags.
    within : float or None
        For numbers: nine in ten of those predictions are off by no more than this. It is infinite
        until an audit shows as much, and None for classes.
    sources : dict
        As `Learner.sources`.
    agreement : float or None
        Krippendorff's alpha, if any row has several people's answers: 1 if they always agree, and
        0 if only by chance.
    done : bool
        The advice to stop labelling. Under `Certify`, whether the accuracy is shown.
    labels_to_go : int or None
        Under `Certify`, a forecast of the labels that are still needed.
    next_hundred : float or None
        About how much a hundred more labels would lower the error: in the units of `accuracy` for
        classes, in F1 for tags, and as a share of it for numbers. It is None with too few labels,
        and under `Find`.
    """

    precision: Any = MappingProxyType({})
    recall: Any = MappingProxyType({})
    within: float | None = None
    sources: Mapping[str, Source] = MappingProxyType({})
    agreement: float | None = None
    done: bool = False
    labels_to_go: int | None = None
    next_hundred: float | None = None
    _of_team: tuple[str, ...] = ()
    _text: tuple[str, ...] = ()

    @property
    def _verdict(self) -> str:
        """The sentence that says whether to stop."""
        return self._text[-1]

    def __str__(self) -> str:
        return "\n".join(self._text)


def rows_to_halve(n: int, drawn: int, left: int, half_width: float, deviation: float) -> int:
    """Estimate how many more audit rows would halve an interval, or 0 if there is none to halve.

    n of the `drawn` rows have labels, and `left` rows have none. Part of the width falls as the
    root of the rows, and the rest in proportion to them.
    """
    unknown = 1 - n / max(drawn, 1)  # more rows would not make up for these
    if not n or not 0 < half_width < math.inf or unknown > min(half_width / 2, 0.05):
        return 0
    part = min(3 * deviation / math.sqrt(n) / half_width, 1)
    factor = (part + math.sqrt(part**2 + 2 * (1 - part))) ** 2
    needed = 1 / ((1 / n - 1 / (n + 2 * left)) / factor + 1 / (n + 2 * left))
    return max(1, min(left, int(float(f"{needed - n:.2g}"))))
