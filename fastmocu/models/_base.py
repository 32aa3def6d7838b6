"""What every model provides. Subclassing is not public.

The members that start with an underscore are for this package alone. A learner reaches them through
a `Keeper`, a `Picker` and a `Predictor`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._features.copies import groups_of_copies
from fastmocu._features.drift import DriftTest, Sketch
from fastmocu._features.reading import Reading
from fastmocu._labels.classes import as_array, met_classes, told_labels, warn_of_new_classes
from fastmocu._labels.record import Label, Record
from fastmocu._labels.tags import marks_of
from fastmocu._labels.training import Training
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._select.request import Request
from fastmocu._select.scorer import Scoring
from fastmocu._storage import State
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints, Mask
from fastmocu.criteria import Criterion, _resolve_loss

LAST = 1e4  # the cost of a second opinion whose worth is not known, so that new rows come first


class AnyFit(Protocol):
    """What a model has made of its labels. It is never changed: new labels give a new fit."""

    @property
    def posterior(self) -> Any:
        """What the model's `Scoring` works on."""


Fit = TypeVar("Fit", bound=AnyFit)


@dataclass(frozen=True, eq=False)
class Outline:
    """What a model is about. New rows or a new class give a new one."""

    n_candidates: int
    outcomes: NDArray[Any]  # what `tell` accepts
    classes: NDArray[Any]  # what `predict` returns
    features: Any = None  # the pool's, if rows with equal features are the same question
    is_open: bool = False  # whether more classes may turn up
    is_numeric: bool = False  # whether `tell` takes measurements, and there are no outcomes
    threshold: float | None = None  # above which a measurement has the class True
    bounds: tuple[float, float] = (-np.inf, np.inf)  # that no measurement can pass
    has_tags: bool = False  # whether the classes are tags, and the outcomes the sets told so far

    @property
    def n_scored(self) -> int:
        """The classes that are scored. An open model has room for one more than it has met."""
        return 2 if self.has_tags else max(2, len(self.classes) + self.is_open)

    @property
    def n_latent(self) -> int:
        """The classes or tags that a Gaussian process has a column for."""
        return max(1, len(self.classes)) if self.has_tags else self.n_scored

    @cached_property
    def marks(self) -> Mask:
        """[outcomes, `n_latent`]: the tags of each."""
        return marks_of(self.names, self.classes.tolist() or [None])

    @cached_property
    def names(self) -> list[Any]:
        return self.outcomes.tolist()

    @cached_property
    def class_names(self) -> list[Any]:
        return self.classes.tolist()

    @cached_property
    def codes(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.names)}

    @cached_property
    def copies(self) -> Ints | None:
        """[N]: a number that copies share, or None if there are none."""
        return None if self.features is None else groups_of_copies(self.features)


class Knowledge(NamedTuple, Generic[Fit]):
    """What a model has made of its record. It is replaced whole, so no update is half done."""

    labels: Training
    fit: Fit
    outline: Outline


class Focus(NamedTuple):
    """The candidates that one `ask` considers. The other fields go by their places in `rows`."""

    posterior: Any
    request: Request
    rows: Ints | None = None  # their positions in the pool, or None if they are all of it
    copies: Ints | None = None  # a number that equal rows share, if those are to be asked last
    closed: Ints = np.empty(0, np.int64)  # those whose copies have nothing more to tell


def refuse_given(given: dict[str, Any], *used: str) -> None:
    """Of the arguments of `Learner.load`, only those `used` may be passed."""
    for name, value in given.items():
        if value is not None and name not in used:
            kind = "pool" if name in ("probs", "targets") else "function"
            raise ValueError(f"{name} was passed, but the saved model has no such {kind}")


class Model(ABC, Generic[Fit]):
    """A posterior over a pool. Outcomes and classes are numbered from 0 in these methods."""

    _knowledge: Knowledge[Fit]
    _record = Record()  # `Keeper` keeps the two in step
    _QUICKER_FIT = "To shorten it, use fewer labels or targets"
    _EXPLORES = False  # whether it knows nothing of where a class is, until it is told one

    @property
    def classes(self) -> NDArray[Any]:
        """A copy of the labels that `predict` gives, in the order of `predict_proba`'s columns."""
        return self._outline.classes.copy()

    @property
    def outcomes(self) -> NDArray[Any]:
        """A copy of the labels that `tell` takes. Only separate targets make them differ."""
        return self._outline.outcomes.copy()

    @property
    def _fit(self) -> Fit:
        return self._knowledge.fit

    @property
    def _outline(self) -> Outline:
        return self._knowledge.outline

    def _explores(self) -> bool:
        return self._EXPLORES and not self._machine_names()

    def _machine_names(self) -> list[str]:
        return []

    def _machines(self) -> dict[str, tuple[list[Any], Ints]]:
        """For each machine, some classes and its guess [N] as a place among them, or -1."""
        return {}

    def _read_labels(self, labels: Any, is_one: bool) -> tuple[list[Any], list[Any]]:
        """A user's labels as a list, and the tags of any matrix. `is_one`: they are for one row."""
        return told_labels(labels), []

    def _warn_of_new(self, held: list[Any], told: list[Any]) -> None:
        warn_of_new_classes(held, told)

    def _shown(self, labels: list[Any]) -> NDArray[Any]:
        """Labels of the record, in the array that `history` has."""
        outline = self._outline
        if outline.is_numeric:
            return np.array(labels, np.float64)
        if all(label in outline.codes for label in labels):
            return outline.outcomes[np.array([outline.codes[y] for y in labels], np.int64)]
        return as_array(labels)

    def _is_find(self, log: Training, sought: int) -> Mask:
        """[n]: which of these labels have the class of this number."""
        return log.outcomes == sought

    def _told(self, rows: Ints, labels: list[Any], progress: Progress) -> Knowledge[Fit]:
        """What the model would know after these labels, given as the user wrote them."""
        outcomes = self._outcomes_of(labels)
        log = self._knowledge.labels.extended(rows, outcomes)
        return Knowledge(log, self._fit_with(rows, outcomes, log, progress), self._outline)

    def _voted(
        self, labels: Sequence[Label], progress: Progress, anew: bool = False
    ) -> Knowledge[Fit] | None:
        """What the model would know from a team's labels, or None if it takes each as a repeat.

        `anew` asks for the fit that does not depend on the order in which they came.
        """
        return None

    def _vote_priors(self) -> Floats | None:
        """[n, C], if its labels sum up votes: their rows' chances by the other rows alone."""
        return None

    def _outcomes_of(self, labels: list[Any]) -> NDArray[Any]:
        return np.array(_checks.label_codes(labels, "labels", self._outline.codes), np.int64)

    def _checked_labels(self, labels: list[Any]) -> list[Any]:
        """These labels as `history` would give them, if `tell` can take them."""
        outline = self._outline
        if outline.is_open:
            classes = met_classes(outline.classes.tolist(), labels).tolist()
            return list(map(dict(zip(classes, classes, strict=True)).__getitem__, labels))
        outcomes = self._outcomes_of(labels)
        return (outcomes if outline.is_numeric else outline.outcomes[outcomes]).tolist()

    def _as_told(self, log: Training) -> NDArray[Any]:
        """The labels in the user's form."""
        return self._outline.outcomes[log.outcomes]

    def _loss(self, matrix: Floats | None, criterion: Criterion, knowledge: Knowledge[Fit]) -> Loss:
        """The loss to score by, given the user's."""
        own = self._own_loss(knowledge.fit)
        return _resolve_loss(matrix, knowledge.outline.n_scored, criterion, own)

    def _own_loss(self, fit: Fit) -> Loss | None:
        """The loss that comes with the targets, if they are `ActionCosts`."""
        return None

    def _forgotten(self, gone: Training, kept: Training, progress: Progress) -> Knowledge[Fit]:
        return Knowledge(kept, self._fit_without(gone, kept, progress), self._outline)

    def _renamed(self, names: dict[Any, Any]) -> Knowledge[Fit]:
        """What the model would know if its classes had these names. Numbers have none."""
        return self._knowledge

    @abstractmethod
    def _added(self, X: Any, progress: Progress) -> Knowledge[Fit]:
        """What the model would know with these candidates too."""

    @abstractmethod
    def _scoring(
        self, fit: Fit, criterion: Criterion, loss: Loss, rng: np.random.Generator, tuning: Tuning
    ) -> Scoring[Any]:
        """How to score fits with this one's outline. `rng` is for the "random" criterion."""

    @abstractmethod
    def _fit_with(self, rows: Ints, outcomes: Ints, labels: Training, progress: Progress) -> Fit:
        """The fit after these new labels, which are the last of `labels`."""

    @abstractmethod
    def _fit_without(self, gone: Training, labels: Training, progress: Progress) -> Fit:
        """The fit after some labels are `gone`, and `labels` are left."""

    @abstractmethod
    def _predict_proba(self, X: Any) -> Floats:
        """Posterior mean class probabilities [n, C] of new inputs, or of the targets for None."""

    def _predict(self, X: Any, loss: Loss) -> NDArray[Any]:
        return self._best(self._predict_proba(X), loss)

    def _best(self, probs: Floats, loss: Loss) -> NDArray[Any]:
        """The predictions for rows that have these chances."""
        return self._outline.classes[loss.best(probs)]

    def _predicts_own_labels(self) -> bool:
        """Whether a candidate's label is what would be predicted for it, and so can check that."""
        return True

    def _pool_predictions(self) -> Floats:
        """The candidates' class probabilities [N, C], or their means [N] if they are numbers."""
        return self._predict_proba(None)

    def _pool_doubts(self) -> tuple[Floats, Floats]:
        """Those probabilities, and about the chance that each likeliest class is wrong."""
        probs = self._pool_predictions()
        return probs, 1 - probs.max(axis=1)

    def _interval(self, X: Any, level: float) -> Floats:
        """[n, 2]: where a new measurement will lie."""
        raise TypeError(
            f"{type(self).__name__} predicts classes, which have no interval. Use predict_proba, "
            "or models.GaussianRegression for numbers"
        )

    @abstractmethod
    def _state(self) -> State:
        """What a saved learner keeps of the model; docs/file-format.md lists the fields."""

    @classmethod
    def _reopening(cls, state: State) -> Callable[[dict[str, Any]], State]:
        """A check of what the user passes to `load`. It returns the entries to add to `state`.

        An error in this method is the file's, and one in the check is the user's.
        """

        def check(given: dict[str, Any]) -> State:
            refuse_given(given)
            return {}

        return check

    @classmethod
    @abstractmethod
    def _from_state(cls, state: State, history: Training) -> Self:
        """The model again, if it agrees with the history."""

    def _inputs(self) -> Reading:
        """How the model reads points of the space that its candidates lie in, if there is one."""
        raise TypeError(
            f"the candidates of {type(self).__name__} are not points in a space. This needs "
            "GaussianProcess, GaussianRegression, Parametric or Logistic"
        )

    def _points(self, rows: Ints) -> Floats:
        """[n, D]: these candidates, in the user's units."""
        raise NotImplementedError

    def _inputs_of(self, rows: Ints) -> Any:
        """These candidates, in a form that can be predicted as new inputs are."""
        return self._points(rows)

    def _drift_test(self) -> DriftTest:
        """A test of new rows against the pool."""
        raise TypeError(
            f"the candidates of {type(self).__name__} have no features to compare. Drift needs "
            "GaussianProcess, GaussianRegression, Parametric or Logistic"
        )

    def _sketches(self, X: Any) -> Iterable[Sketch]:
        """New rows as that test takes them, a part at a time."""
        raise NotImplementedError

    def _avoidance(self) -> Callable[[Floats], Floats | None]:
        """A function of points: how many times less each trial is worth, as it may be skipped."""
        return lambda points: None

    def _posterior_at(self, points: Floats) -> Any:
        """The posterior with these candidates in place of its own, and the same targets."""
        raise NotImplementedError

    @abstractmethod
    def _left_out_chances(self) -> Floats:
        """[n]: the chance of each label that the model holds, given the others."""

    def _left_out_class_chances(self) -> Floats:
        """[n]: the same for the class that each label implies."""
        return self._left_out_chances()

    def _left_out_best(self) -> Ints:
        """[n]: the number of the class that the others make likeliest for each of those rows."""
        raise NotImplementedError

    def _set_aside(self) -> Mask:
        """[n]: which of the labels that the model holds it has left out of its fit as outliers."""
        return np.zeros(len(self._knowledge.labels), bool)

    def _posteriors(self, sought: int | None) -> Iterable[Any]:
        """Posteriors whose candidates, one after another, are the whole pool."""
        return [self._fit.posterior]

    def _focus(self, request: Request, repeats: bool, sought: int | None, by: str | None) -> Focus:
        """What `ask` chooses among. `sought` is the number of the class to find, if any.

        `by` is the person who is asked, if they are one of a team.
        """
        labels, fit, outline = self._knowledge
        if by is not None and sought is not None:
            request = request.dearer(np.where(labels.unlabelled(outline.n_candidates), 1, LAST))
        if repeats or by is not None or outline.copies is None:
            return Focus(fit.posterior, request)
        # The copy of a find teaches nothing, but it is a find too.
        closed = np.r_[labels.rows, labels.skipped] if sought is None else labels.skipped
        return Focus(fit.posterior, request, None, outline.copies, closed)

    def _warning(self) -> str | None:
        """Why the posterior can no longer be trusted. A learner passes this on once."""
        return None

    def _agreement_is_learned(self) -> bool:
        """Whether samples that agree everywhere are the labels' work, and so no fault."""
        return False
