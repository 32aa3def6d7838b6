"""What every goal has to say, and what it may use to say it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastmocu._goals.evidence import ClassPredictions, NumberPredictions, Outlook
from fastmocu._goals.report import Report, Source
from fastmocu._labels.choices import Period, periods
from fastmocu._labels.record import Asked, Label, Record, Staked
from fastmocu._labels.tag_votes import AnyConsensus
from fastmocu._labels.training import Training
from fastmocu._loss import Loss
from fastmocu._select.request import Request, Selection
from fastmocu._types import Ints
from fastmocu.criteria import Criterion

_PERIODS = 3  # only the latest are used, as each costs a fit


class Subject(Protocol):
    """The model that a report is about. Given `labels`, it predicts as if it had only those."""

    @property
    def record(self) -> Record: ...
    @property
    def mocu(self) -> float: ...
    @property
    def loss(self) -> Loss: ...
    @property
    def n_rows(self) -> int: ...
    def agreed(self) -> dict[int, Any]: ...
    def tied(self) -> list[int]: ...
    def consensus(self) -> tuple[list[Any], AnyConsensus] | None: ...
    def machines(self) -> dict[str, tuple[list[Any], Ints]]: ...
    def outlook(self) -> Outlook: ...
    def class_predictions(self, labels: Sequence[Label] | None = None) -> ClassPredictions: ...
    def number_predictions(self, labels: Sequence[Label] | None = None) -> NumberPredictions: ...


class Names(NamedTuple):
    """How a report shows classes and rows."""

    of_class: Callable[[Any], Any] = lambda label: label
    of_row: Callable[[int], int] = lambda row: row


class Known(NamedTuple):
    """What a model knows of, by which a goal chooses how to ask."""

    outcomes: list[Any]
    classes: list[Any]
    is_open: bool  # whether it may meet more classes
    explores: bool  # whether it knows nothing of where a class is, until it is told one


class Asking(NamedTuple):
    """How rows are to be picked for now."""

    criterion: Criterion
    code: int | None = None  # the number of the class that is sought, if they are ranked by it
    sought: Any = None  # that class


class Round(NamedTuple):
    """One ask's rows, and what the record is to keep of them."""

    picks: Selection
    asked: Asked | None = None  # None if the criterion's scores alone chose them
    staked: Staked | None = None


class Goal(ABC):
    """It says how to ask, when to stop, and what to report."""

    has_classes: bool  # whether predictions are classes, as the sides of a threshold are
    sought: Any = None  # the class whose rows are to be found

    def __init__(self, criterion: Criterion) -> None:
        self.criterion = criterion

    def class_of(self, label: Any) -> Any:
        """Return what is to be predicted for a row that has this label."""
        return label

    def is_find(self, label: Any) -> bool:
        """Say whether a row of this class is one of those that are sought."""
        return bool(label == self.sought)

    def asking(self, known: Known, labels: Training) -> Asking:
        """Choose the criterion for a model that has these labels."""
        return Asking(self.criterion)

    def round(
        self,
        subject: Subject,
        request: Request,
        pick: Callable[[Request], Selection],
        rng: np.random.Generator,
    ) -> Round:
        """Choose the rows of one ask. `pick` does so by the criterion of `asking`."""
        return Round(pick(request))

    def agreed(self, subject: Subject) -> dict[int, Any]:
        """Return what is taken to be right for each row that has a label, but for a tied draw."""
        tied = set(subject.tied())
        return {row: self.class_of(y) for row, y in subject.agreed().items() if row not in tied}

    def sources(self, subject: Subject, level: float) -> dict[str, Source]:
        return {}

    @abstractmethod
    def report(self, subject: Subject, level: float, names: Names) -> Report: ...

    @abstractmethod
    def accept(self, subject: Subject, precision: float, level: float) -> Ints: ...


def tested(record: Record) -> list[tuple[Period, list[Label] | None]]:
    """Pair each period of the audit with the labels of the model it tests, or None for today's."""
    return [
        (period, None if period.end is None else record.before(period.end).training)
        for period in periods(record)[-_PERIODS:]
    ]


def earlier_half(record: Record) -> list[Label]:
    """Return the earlier half of the model's labels. A batch may be sorted, so it is shuffled."""
    labels = record.training
    batches = np.array([label.batch for label in labels])
    order = np.lexsort((np.random.default_rng(0).random(len(labels)), batches))
    if len(record.voices) > 1:  # second opinions teach less than new rows do
        rows = list(dict.fromkeys(labels[i].row for i in order))
        earlier = set(rows[: len(rows) // 2])
        return [label for label in labels if label.row in earlier]
    return [labels[i] for i in np.sort(order[: len(labels) // 2])]
