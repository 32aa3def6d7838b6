"""The `Predictor` of a model of tags. To a goal, each different set of tags is a class."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fastmocu._goals.evidence import ClassPredictions, Outlook
from fastmocu._goals.tag_evidence import TagPredictions
from fastmocu._labels.tag_votes import AnyConsensus, TagConsensus
from fastmocu._labels.tags import chance_of_marks, marks_of, sets_of
from fastmocu._labels.votes import Ballots
from fastmocu._types import Floats, Ints
from fastmocu.models._base import Model
from fastmocu.models._keeper import Keeper
from fastmocu.models._picker import Picker
from fastmocu.models._predictor import Decided, Predictor
from fastmocu.models._tag_process import TagProcess


def predictor_of(keeper: Keeper, picker: Picker) -> Predictor:
    return (TagPredictor if keeper.outline.has_tags else Predictor)(keeper, picker)


class TagPredictor(Predictor):
    @property
    def classes(self) -> list[Any]:
        return self._model.classes.tolist()

    def decided(self, X: Any) -> Decided:
        marks = self._model._best(probs := self.probabilities(X), self.loss)
        return Decided(sets_of(marks, self.classes), chance_of_marks(probs, marks), probs)

    def chances_of(self, X: Any, labels: Sequence[Any]) -> Floats:
        probs = self.probabilities(X)
        return np.where(marks_of(labels, self.classes), probs, 1 - probs).min(axis=1, initial=1)

    @property
    def n_choices(self) -> int:
        return 2 * max(len(self.classes), 1)

    def _weighed(self, model: Model[Any], rows: Ints) -> tuple[list[Any], AnyConsensus]:
        labels, tags = self.record.labels, self.classes or [None]
        sets = sorted({label.value for label in labels}, key=repr)
        codes = {own: code for code, own in enumerate(sets)}
        ballots = Ballots.of(labels, rows, codes, marks_of(sets, tags))
        priors = TagConsensus.usual_priors(ballots)
        if (own := model._vote_priors()) is not None and len(model._outline.classes):
            columns = np.array(list(map(tags.index, model._outline.class_names)))
            priors[np.ix_(rows.searchsorted(model._knowledge.labels.rows), columns)] = own
        return tags, TagConsensus.of(ballots, priors)

    def final_labels(self) -> NDArray[Any]:
        told = self.agreed(anew=True)
        final = self._model._best(self._model._pool_predictions(), self.loss)
        final[list(told)] = marks_of(list(told.values()), self.classes)
        return final

    def left_out_classes(self) -> tuple[list[int], list[Any]]:
        model = cast(TagProcess, self._model)
        marks = model._best(model._left_out_tags(), self.loss)
        return model._knowledge.labels.rows.tolist(), sets_of(marks, self.classes)

    def _looked_at(self) -> Outlook:
        sets, probs, predicted, *_ = self._classes(self._model, with_labels=False)
        return Outlook(sets, probs, predicted, 1 - probs[np.arange(self.n_rows), predicted])

    def can_take(self, label: Any) -> bool:
        return self._keeper.outline.is_open or set(label) <= set(self.classes)

    def _classes(self, model: Model[Any], with_labels: bool = True) -> ClassPredictions:
        assert isinstance(model, TagProcess)
        log, probs, tags = (
            model._knowledge.labels,
            model._pool_predictions(),
            model.classes.tolist(),
        )
        log = log.where(np.full(len(log), with_labels))
        told = marks_of(model._as_told(log).tolist(), tags)
        left_out = model._left_out_tags() if len(log) else probs[:0]
        each = TagPredictions(tags, probs, model._best(probs, self.loss), log.rows, told, left_out)
        return each.of_sets(own for sets, _ in self.machines().values() for own in sets)
