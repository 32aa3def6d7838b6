"""A model's predictions, for a user and for a report."""

from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastmocu._features.drift import DriftTest
from fastmocu._goals.evidence import ClassPredictions, NumberPredictions, Outlook
from fastmocu._labels.classes import as_array
from fastmocu._labels.guesses import WithGuesses, refuse_guesses
from fastmocu._labels.record import Label, Record
from fastmocu._labels.tag_votes import AnyConsensus
from fastmocu._labels.votes import Ballots, Consensus, is_team, leading, settled
from fastmocu._loss import Loss
from fastmocu._types import Floats, Ints, Mask
from fastmocu.models._base import Model
from fastmocu.models._keeper import Keeper
from fastmocu.models._picker import Picker

ONE_DEVIATION = 2 * NormalDist().cdf(1) - 1
_REMEMBERED = 4  # predictions from earlier labels, each of which costs a fit

Predictions = TypeVar("Predictions")


class Decided(NamedTuple):
    labels: list[Any]
    confidence: Floats  # [n]: the chance that each is right
    probs: Floats  # [n, classes]


class Predictor:
    """It is the `Subject` of a goal."""

    def __init__(self, keeper: Keeper, picker: Picker) -> None:
        self._model, self._keeper, self._picker = keeper.model, keeper, picker
        self._earlier: dict[Any, Any] = {}
        self._outlook: tuple[Any, list[Any], Outlook] | None = None  # of this fit and classes
        self._consensus: tuple[Any, tuple[list[Any], AnyConsensus]] | None = None

    @property
    def record(self) -> Record:
        return self._keeper.record

    @property
    def mocu(self) -> float:
        return self._picker.mocu()

    @property
    def loss(self) -> Loss:
        return self._picker.loss

    @property
    def n_rows(self) -> int:
        return self._keeper.outline.n_candidates

    @property
    def has_classes(self) -> bool:
        return self._picker.goal.has_classes

    @property
    def classes(self) -> list[Any]:
        """What it predicts, or nothing if that is numbers."""
        return self._keeper.outline.classes.tolist() if self.has_classes else []

    def with_guesses(self, X: Any, guesses: Any) -> Any:
        """Return new rows and a user's guesses for them, in a form that can be passed as `X`."""
        if guesses is None:
            return X
        if not self.machine_names():
            refuse_guesses(guesses)
        if X is None:
            raise ValueError("guesses are for new rows, so pass those as X. The pool has its own")
        return WithGuesses(X, guesses)

    def probabilities(self, X: Any) -> Floats:
        return self._model._predict_proba(X)

    def best(self, X: Any) -> NDArray[Any]:
        return self._model._predict(X, self.loss)

    def decided(self, X: Any) -> Decided:
        """Predict the classes of these rows, and say how sure that is."""
        probs, classes = self.probabilities(X), self.classes
        best, n = self.loss.best(probs), len(self.record.labels)
        if len(classes) == 1:  # no other is known, but one may come: Laplace's rule of succession
            probs = probs * (n + 1) / (n + 2)
        return Decided([classes[i] for i in best], probs[np.arange(len(best)), best], probs)

    def chances_of(self, X: Any, labels: Sequence[Any]) -> Floats:
        """Return the chances of these rows' labels, as `left_out` measures them."""
        is_own = np.array(labels, object)[:, None] == np.array(self.classes, object)
        return (self.probabilities(X) * is_own).sum(axis=1)

    @property
    def n_choices(self) -> int:
        """The number of classes against which such a chance is small or large."""
        return len(self.classes)

    def interval(self, X: Any, level: float) -> Floats:
        """[n, 2]"""
        return self._model._interval(X, level)

    def inputs_of(self, rows: Ints) -> Any:
        """Return these rows of the pool, in a form that can be passed as `X`."""
        return self._model._inputs_of(rows)

    def drift_test(self) -> DriftTest:
        return self._model._drift_test()

    def unfamiliar(self, test: DriftTest, X: Any) -> Mask:
        """Give new rows to a `drift_test`, and mark those that are unlike the pool."""
        return np.concatenate([np.zeros(0, bool), *map(test.add, self._model._sketches(X))])

    def consensus(self, anew: bool = False) -> tuple[list[Any], AnyConsensus] | None:
        """Weigh a team's votes for classes. Return the classes too. `anew` is the `Keeper`'s."""
        record, model = self.record, self._model
        if model._outline.is_numeric or len(record.voices) < 2 or not is_team(record.labels):
            return None
        if self._consensus is None or self._consensus[0] != (record, anew):
            if anew and model._vote_priors() is not None:
                model = self._keeper.model_of(record.training, anew)
            self._consensus = (record, anew), self._weighed(model, np.array(sorted(record.by_row)))
        return self._consensus[1]

    def _weighed(self, model: Model[Any], rows: Ints) -> tuple[list[Any], AnyConsensus]:
        labels = self.record.labels
        extra = sorted({label.value for label in labels}, key=repr)
        codes = {y: i for i, y in enumerate(dict.fromkeys([*model._outline.names, *extra]))}
        priors = np.full((len(rows), len(codes)), 1 / len(codes))
        if (own := model._vote_priors()) is not None:
            learned = rows.searchsorted(model._knowledge.labels.rows)
            priors[learned] = np.c_[own, priors[learned, own.shape[1] :] / 100]
        return list(codes), Consensus.of(Ballots.of(labels, rows, codes), priors)

    def agreed(self, anew: bool = False) -> dict[int, Any]:
        """Return one label for each row that has any.

        That is a team's consensus, but for a row that was drawn at random the majority's answer,
        in which the model has no say. One person's repeats give their mean, or their commonest.
        """
        by_row, is_numeric = self.record.by_row, self._keeper.outline.is_numeric
        found = {row: labels[0].value for row, labels in by_row.items()}
        several = [row for row, labels in by_row.items() if len(labels) > 1]
        if (weighed := self.consensus(anew)) is None:
            for row in several:
                values = [label.value for label in settled(by_row[row])]
                found[row] = fmean(values) if is_numeric else leading(by_row[row])[0]
            return found
        (classes, consensus), drawn = weighed, self.record.drawn
        for row, best in zip(consensus.ballots.rows.tolist(), consensus.best(classes), strict=True):
            is_outvoted = row in drawn and best not in leading(by_row[row])
            found[row] = leading(by_row[row])[0] if is_outvoted else best
        return found

    def tied(self) -> list[int]:
        """List the rows that were drawn at random, and on which a team has no majority."""
        by_row = self.record.by_row
        if self.consensus() is None:
            return []
        return sorted(row for row in self.record.drawn & by_row.keys() if leading(by_row[row])[1:])

    def machine_names(self) -> list[str]:
        return self._model._machine_names()

    def machines(self) -> dict[str, tuple[list[Any], Ints]]:
        return self._model._machines()

    def final_labels(self) -> NDArray[Any]:
        """Return each row's own label if it has one, and otherwise its prediction."""
        self.check_own_labels()
        outline, goal = self._keeper.outline, self._picker.goal
        told = {row: goal.class_of(label) for row, label in self.agreed(anew=True).items()}
        final = [None] * self.n_rows
        if len(told) < self.n_rows:
            found = self._model._pool_predictions()
            final = (outline.classes[self.loss.best(found)] if goal.has_classes else found).tolist()
        return as_array([told.get(row, predicted) for row, predicted in enumerate(final)])

    def left_out(self) -> tuple[Ints, Floats]:
        """Return the rows of the model's own labels, and each label's chance given the others."""
        rows = self._model._knowledge.labels.rows
        return rows, self._model._left_out_chances() if len(rows) else np.empty(0)

    def left_out_classes(self) -> tuple[list[int], list[Any]]:
        """Return those rows, and the class that the other labels make likeliest for each."""
        labels, _, outline = self._model._knowledge
        return labels.rows.tolist(), outline.classes[self._model._left_out_best()].tolist()

    def check_own_labels(self) -> None:
        """Refuse a model whose predictions no label can check."""
        if not self._model._predicts_own_labels():
            raise TypeError(
                "this model predicts a goal other than its pool's own labels, so labels cannot "
                "check its predictions. An audit needs a model with no separate goal"
            )

    def outlook(self) -> Outlook:
        """Return today's predictions. An ask and the report before it share them."""
        self.check_own_labels()
        fit, classes = self._model._fit, self.classes
        if self._outlook is None or self._outlook[0] is not fit or self._outlook[1] != classes:
            self._outlook = fit, classes, self._looked_at()
        return self._outlook[2]

    def _looked_at(self) -> Outlook:
        labels, _, outline = self._model._knowledge
        if len(outline.classes) > 1:
            probs, doubts = self._model._pool_doubts()
            predicted = self.loss.best(probs)
        else:  # Laplace's rule of succession
            probs, predicted = self._predicted(self._model)
            doubts = np.full(self.n_rows, 1 / (len(labels) + 1))
        return Outlook(outline.classes.tolist(), probs, predicted, doubts)

    def _predicted(self, model: Model[Any]) -> tuple[Floats, Ints]:
        if not len(model._outline.classes):
            return np.empty((self.n_rows, 0)), np.full(self.n_rows, -1)
        probs = model._pool_predictions()
        return probs, self.loss.best(probs)

    def class_predictions(self, labels: Sequence[Label] | None = None) -> ClassPredictions:
        return self._given(labels, self._classes)

    def number_predictions(self, labels: Sequence[Label] | None = None) -> NumberPredictions:
        return self._given(labels, _numbers)

    def _given(
        self, labels: Sequence[Label] | None, predict: Callable[[Model[Any]], Predictions]
    ) -> Predictions:
        self.check_own_labels()
        if labels is None:
            return predict(self._model)
        labels = [label for label in labels if self.can_take(label.value)]
        key = self.n_rows, *((label.row, label.value, label.voter) for label in labels)
        found = self._earlier.pop(key, None) or predict(self._keeper.model_of(labels))
        self._earlier = dict([*self._earlier.items(), (key, found)][-_REMEMBERED:])
        return found

    def can_take(self, label: Any) -> bool:
        """In a table's record, a label that was later corrected may be no class or no number."""
        outline = self._keeper.outline
        if outline.is_numeric:
            low, high = outline.bounds
            return not isinstance(label, str) and low <= label <= high
        return outline.is_open or label in outline.codes

    def _classes(self, model: Model[Any]) -> ClassPredictions:
        labels, _, outline = model._knowledge
        probs, predicted = self._predicted(model)
        told = np.asarray(self._picker.goal.class_of(labels.values), np.int64)
        left_out = np.clip(model._left_out_class_chances(), 0, 1) if len(labels) else np.empty(0)
        classes = outline.classes.tolist()
        return ClassPredictions(classes, probs, predicted, labels.rows, told, left_out)


def _numbers(model: Model[Any]) -> NumberPredictions:
    labels, fit, _ = model._knowledge
    variances = np.square(np.diff(model._interval(fit.pool, ONE_DEVIATION))[:, 0] / 2)
    means = model._pool_predictions()
    return NumberPredictions(means, variances, labels.rows, labels.values, model._set_aside())
