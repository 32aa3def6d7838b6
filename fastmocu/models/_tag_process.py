"""What `GaussianProcess(multilabel=True)` makes: a process with a latent function for each tag.

Its outcomes are the different sets of tags that it has been told, and its classes are the tags.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._gaussian.exact_labels import ExactLabels
from fastmocu._gaussian.fit import cavities
from fastmocu._gaussian.likelihoods.tags import Tags
from fastmocu._gaussian.pool_fit import PoolFit
from fastmocu._gaussian.posterior import LatentRows
from fastmocu._gaussian.tag_guessing import TagGuessing, TagTrust
from fastmocu._gaussian.tag_predictions import TagChances, companions_of, cuts
from fastmocu._labels.classes import class_labels, met_classes
from fastmocu._labels.guesses import NONE
from fastmocu._labels.record import Label
from fastmocu._labels.tag_votes import both
from fastmocu._labels.tags import (
    TagSet,
    as_objects,
    distinct_sets,
    given_sets,
    marks_of,
    met_tags,
    renamed,
)
from fastmocu._labels.training import Training
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._sampling import evenly
from fastmocu._storage import State
from fastmocu._types import Floats, Ints, Mask
from fastmocu.criteria import Criterion, _resolve_loss
from fastmocu.models._base import Knowledge, Outline
from fastmocu.models._gaussian_process import GaussianProcess

_CUT_ROWS = 1024  # from which the cuts are worked out


class TagProcess(GaussianProcess):
    _FEWEST, _GUESSING, _TRUST = 1, TagGuessing, TagTrust

    @property
    def classes(self) -> NDArray[Any]:
        """A copy of the tags, in the order of the columns of `predict` and `predict_proba`."""
        if not self._outline.is_open:
            return self._outline.classes.copy()
        record = self._record  # it has the tags that the process has not learned from
        audited = (y.value for row in record.audited.tolist() for y in record.by_row.get(row, ()))
        return met_tags([*self._tags, *record.columns], audited)

    outcomes = classes

    @property
    def _tags(self) -> list[Any]:
        return self._outline.class_names

    # Labels

    @classmethod
    def _outline_of(cls, n: int, classes: NDArray[Any], is_open: bool, sets: Any = ()) -> Outline:
        told = as_objects(list(map(tuple, sets)))
        return Outline(n, told, classes, is_open=is_open, has_tags=True)

    def _read_labels(self, labels: Any, is_one: bool) -> tuple[list[Any], list[Any]]:
        if (
            is_one and hasattr(labels, "iloc") and labels.ndim == 1 and labels.isin([0, 1]).all()
        ):  # a frame's row
            labels = labels.to_frame().T
        if is_one and not (isinstance(labels, list | tuple) and _is_nested(labels)):
            labels = labels if len(getattr(labels, "shape", ())) == 2 else [labels]
        return given_sets(labels, "labels", self.classes.tolist(), self._outline.is_open)

    def _checked_labels(self, labels: list[Any]) -> list[Any]:
        sets = given_sets(list(map(set, labels)), "labels", self._tags, self._outline.is_open)[0]
        met_tags(self._tags, sets)  # it refuses too many
        return sets

    def _warn_of_new(self, held: list[Any], told: list[Any]) -> None:
        super()._warn_of_new(*([tag for own in sets for tag in own] for sets in (held, told)))

    def _shown(self, labels: list[Any]) -> NDArray[Any]:
        return marks_of(labels, self.classes.tolist())

    def _fitted(self, log: Training, outline: Outline | None = None) -> Floats:
        return 2.0 * (outline or self._outline).marks[log.outcomes] - 1

    def _is_find(self, log: Training, sought: int) -> Mask:
        return self._outline.marks[log.outcomes, sought]

    def _having(self, sets: Sequence[TagSet], others: Sequence[TagSet]) -> Outline:
        """Return the outline with these sets and then the `others`. It is today's if that is."""
        before, sets = self._outline, list(dict.fromkeys([*sets, *others]))
        tags = before.classes
        if before.is_open:
            guessing = self._preparation.guessing
            tags = met_tags(guessing.machines.classes if guessing else (), sets)
        if sets == before.names and tags.tolist() == self._tags:
            return before
        return self._outline_of(before.n_candidates, tags, before.is_open, sets)

    # The fit

    def _likelihood(self, outline: Outline) -> Tags:
        return Tags(outline.n_latent).with_wrong(self._noise or 0.0)

    def _with_statistics(self, fit: PoolFit, labels: Any) -> PoolFit:
        process, pool = fit.process, fit.pool
        if not len(labels):
            return fit._replace(companions=np.empty(0), cuts=np.empty(0))
        companions = np.empty(0)
        if self._noise != 0:
            left_out = process.likelihood.forecast(cavities(process, fit.labelled)).probs
            companions = companions_of(left_out, labels > 0)
        is_seen, trust = (labels > 0).any(axis=0), process.prior.trust
        is_seen[[] if trust is None else trust.places] = True
        some = evenly(len(pool.rows), _CUT_ROWS)
        moments = fit.posterior.candidates.moments.take(some)
        usual = TagChances(process.likelihood, companions).at(moments)
        return fit._replace(companions=companions, cuts=cuts(usual, pool.stands_for[some], is_seen))

    def _own_loss(self, fit: PoolFit) -> Loss:
        """The loss under which the usual cut is the Bayes rule, and which so stands for F1."""
        learned = fit.cuts[fit.cuts < 0.5]
        cut = round(float(np.median(learned)), 2) if len(learned) else 0.5
        return replace(Loss.from_matrix(2 * np.array([[0, cut], [1 - cut, 0]])), is_given=False)

    def _loss(
        self, matrix: Floats | None, criterion: Criterion, knowledge: Knowledge[PoolFit]
    ) -> Loss:
        if matrix is None:
            return self._own_loss(knowledge.fit) if criterion._takes_loss else Loss.default(2)
        if np.shape(matrix) != (2, 2):
            raise ValueError("with tags, loss must be [2, 2]: that of each tag, absent or present")
        return _resolve_loss(matrix, 2, criterion)

    def _told(self, rows: Ints, labels: list[Any], progress: Progress) -> Knowledge[PoolFit]:
        (log, _, before), sets = self._knowledge, self._checked_labels(labels)
        outline = self._having(before.names, sets)
        held, log = log, log.extended(rows, np.array([outline.codes[own] for own in sets]))
        fit, marks = self._with_labelled(rows, log), self._fitted(log, outline)
        start = fit.process
        if len(outline.classes) > len(before.classes):
            self._warn_of_new(self._as_told(held).tolist(), sets)
            start = self._unfitted(fit, outline)
        elif not self._is_due(fit, log):
            return Knowledge(log, fit.extended(marks[len(held) :], progress), outline)
        return Knowledge(log, self._refitted(fit, start, log, progress, marks), outline)

    def _outline_for(self, labels: Sequence[Label]) -> Outline:
        told = sorted({label.value for label in labels}, key=repr)
        outline = self._having((), told)
        # Unless a tag has come or gone, the sets keep their numbers, and the fit can go on.
        return self._having(self._outline.names, told) if self._is_like(outline) else outline

    def _is_like(self, outline: Outline) -> bool:
        return outline.classes.tolist() == self._tags

    def _forgotten(self, gone: Training, kept: Training, progress: Progress) -> Knowledge[PoolFit]:
        left = np.unique(kept.outcomes)  # a tag goes with its last label
        outline = self._having((), self._outline.outcomes[left].tolist())
        kept = kept.renumbered(left.searchsorted(np.arange(len(self._outline.names))))
        return Knowledge(kept, self._fit_without(gone, kept, progress, outline), outline)

    def _renamed(self, names: dict[Any, Any]) -> Knowledge[PoolFit]:
        log, _, before = self._knowledge
        own = [names.get(tag, tag) for tag in self._tags]
        tags = met_classes([], own) if before.is_open else class_labels(own, 1)
        sets = [renamed(each, names) for each in before.names]
        moved = np.array([tags.tolist().index(tag) for tag in own], np.int64)
        fit, order = self._in_order(names, moved), moved.argsort()
        if len(fit.cuts) and len(order):
            fit = fit._replace(cuts=fit.cuts[order])
        if len(fit.companions) and len(order):
            fit = fit._replace(companions=fit.companions[np.r_[0, 1, 2 + order]][:, order])
        return Knowledge(
            log, fit, self._outline_of(before.n_candidates, tags, before.is_open, sets)
        )

    # Predictions

    @property
    def _chances(self) -> Callable[[LatentRows], Floats]:
        log, fit, outline = self._knowledge
        exact = (
            ExactLabels.of(fit.labelled, outline.marks[log.outcomes]) if self._noise == 0 else None
        )
        return TagChances(fit.process.likelihood, fit.companions, exact).of_rows

    def _of_met(self, probs: Floats) -> Floats:
        """Give a column to each of the `classes`. A tag that no label has had is ruled out."""
        tags = self.classes.tolist()
        every = np.zeros((*probs.shape[:-1], len(tags)))
        every[..., list(map(tags.index, self._tags))] = probs[..., : len(self._tags)]
        return every

    def _predict_proba(self, X: Any) -> Floats:
        return self._of_met(super()._predict_proba(X))

    def _best(self, probs: Floats, loss: Loss) -> Mask:
        if loss.is_given:
            return loss.best(both(probs.ravel())).reshape(probs.shape) > 0
        return probs > (self._of_met(self._fit.cuts) if len(self._fit.cuts) else 0.5)

    def _predict(self, X: Any, loss: Loss) -> Mask:
        return self._best(self._predict_proba(X), loss)

    def _left_out_tags(self) -> Floats:
        """[n, classes]: each labelled row's chances by the other labels alone."""
        chances = TagChances((process := self._fit.process).likelihood, self._fit.companions)
        return self._of_met(chances.at(cavities(process, self._fit.labelled)))

    def _left_out_chances(self) -> Floats:
        """A label is as doubtful as the most surprising of its marks."""
        probs = self._left_out_tags()
        told = self._shown(self._as_told(self._knowledge.labels).tolist())
        return np.where(told, probs, 1 - probs).min(axis=1, initial=1)

    def _machines(self) -> dict[str, tuple[list[Any], NDArray[Any]]]:
        guessing, guesses = self._preparation.guessing, self._fit.pool.stored.guesses
        if guessing is None or guesses is None:
            return {}
        found = {}
        for i, machine in enumerate(guessing.machines.each):
            sets, places = distinct_sets(guesses.logs[:, i] > 0, guessing.machines.classes)
            found[machine.name] = sets, np.where(guesses.labels[:, i] == NONE, -1, places)
        return found

    def _state(self) -> State:
        fit = self._fit
        own = {"sets": self._outline.names, "companions": fit.companions, "cuts": fit.cuts}
        return {**super()._state(), **own}


def _is_nested(labels: Sequence[Any]) -> bool:
    return len(labels) == 1 and np.iterable(labels[0]) and not isinstance(labels[0], str)


GaussianProcess._OF_TAGS = TagProcess
