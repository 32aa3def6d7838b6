"""Predictions of tags, seen as those of classes: of two for each tag, or of one for each set."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastmocu._goals.evidence import ClassPredictions
from fastmocu._labels.tags import TagSet, chance_of_marks, distinct_sets, marks_of
from fastmocu._types import Floats, Ints, Mask


class TagPredictions(NamedTuple):
    tags: list[Any]
    probs: Floats  # [N, T]
    predicted: Mask  # [N, T]
    learned: Ints  # the row of each label that the model has learned from
    told: Mask  # [n, T]
    left_out: Floats  # [n, T]: those rows' chances, given the other labels

    def of_tag(self, tag: Any) -> ClassPredictions:
        """The second of its two classes is the tag."""
        at = [i for i, own in enumerate(self.tags) if own == tag]
        probs, predicted, told, left_out = (
            own[:, at].sum(axis=1) for own in (self.probs, self.predicted, self.told, self.left_out)
        )
        labels = self.learned, told, np.where(told, left_out, 1 - left_out)
        return ClassPredictions([(), tag], np.c_[1 - probs, probs], predicted, *labels)

    def of_sets(self, others: Iterable[TagSet]) -> ClassPredictions:
        """Its classes are the sets that are predicted or told, and the `others`."""
        sets, places = distinct_sets(np.r_[self.predicted, self.told], self.tags)
        sets = list(dict.fromkeys([*sets, *others]))
        predicted, told = np.split(places, [len(self.predicted)])
        probs: Any = SetChances(self, marks_of(sets, self.tags))
        left_out = chance_of_marks(self.left_out, self.told)
        return ClassPredictions(sets, probs, predicted, self.learned, told, left_out)


class SetChances:
    """It stands for the matrix [N, sets] of the chance that a row has just that set of tags."""

    def __init__(self, each: TagPredictions, marks: Mask) -> None:
        self.each, self._marks, self.shape = each, marks, (len(each.probs), len(marks))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, at: tuple[Ints, Ints]) -> Floats:
        return chance_of_marks(self.each.probs[at[0]], self._marks[at[1]])

    def among(self, sets: list[TagSet]) -> "SetChances":
        return SetChances(self.each, marks_of(sets, self.each.tags))
