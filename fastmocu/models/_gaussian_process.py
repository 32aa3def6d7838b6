"""A Gaussian process classifier that needs no tuning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks, _tuning
from fastmocu._gaussian import class_fit
from fastmocu._gaussian.class_predictions import LikeliestClass, class_chances, of_met, with_doubts
from fastmocu._gaussian.exact_labels import ExactLabels
from fastmocu._gaussian.fit import cavities
from fastmocu._gaussian.guessing import Guessing
from fastmocu._gaussian.likelihoods.classes import ClassLikelihood
from fastmocu._gaussian.likelihoods.many_classes import ManyClasses
from fastmocu._gaussian.likelihoods.two_classes import Threshold, TwoClasses
from fastmocu._gaussian.pool_fit import PoolFit
from fastmocu._gaussian.posterior import LatentRows, Process
from fastmocu._gaussian.preparation import Preparation
from fastmocu._gaussian.screening import has_long_texts, screening, word_variances
from fastmocu._gaussian.stored import StoredRows
from fastmocu._gaussian.team import (
    Team,
    held_of,
    priors_of,
)
from fastmocu._gaussian.team_fit import Numbering, from_the_start, with_later_votes
from fastmocu._gaussian.trust import Trust
from fastmocu._labels.classes import as_array, class_labels, met_classes
from fastmocu._labels.guesses import Machines, n_unnamed_classes
from fastmocu._labels.record import Label
from fastmocu._labels.training import Training, checked_counts, count_table
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._sampling import evenly
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Ints, Seed
from fastmocu.models._base import LAST, Knowledge, Outline
from fastmocu.models._process_model import ProcessModel

_DOUBTED = 1024  # labelled rows of a large pool that are considered for a second opinion


class GaussianProcess(ProcessModel):
    """A Gaussian process classifier, for any number of classes and boundaries of any shape.

    It scales the features, learns its kernel from the labels, and looks ahead without samples. It
    is the model to start with for embeddings and for tables.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame, [N, D]
        The pool's features. A pandas or polars frame may have words, categories, dates, free text
        and gaps. They are copied, but for a large memory map, or zarr, HDF5 or Dask array.
    classes : int or sequence, optional
        The number of classes, or their labels (numbers or strings). By default they are whatever
        labels arrive, in sorted order, and the model leaves room for one that it has not met.
    targets : like `X`, optional
        The rows whose predictions matter. The default is the pool, with any rows added to it.
    target_weights : array_like, [T], optional
        How much each target counts. They are normalised, and uniform by default.
    threshold : float, optional
        Predict class 1 where the chance of label 1 is above this, as in mapping a 75% contour.
        Scores, `mocu` and predictions then all refer to that question. It needs two classes, which
        default to 0 and 1.
    length_scale : float or array_like of shape [D], optional
        The distance over which labels stay related: in standard deviations of each feature, or in
        its own units with ``standardize=False``. By default it is learned from the labels.
    standardize : bool
        Whether to bring the columns to one scale. If the length is learned, heavy tails are drawn
        in too.
    noise : float, optional
        The share of labels that are wrong. By default it is learned. 0 means that labels are exact,
        as a simulator's are, and `predict` then never contradicts one.
    guesses : dict, optional
        What machines make of the rows, under their names. Each gives labels [N], with gaps where it
        has none; a tuple (labels, confidence), in any increasing scale; or probabilities [N, C], in
        the order of the classes. The model starts from them, and learns how far to trust each. A
        guess that is none of the `classes` counts as no guess.
    multilabel : bool
        Whether a row has any number of the `classes`, which are then tags. Labels and guesses are
        booleans [n, tags], or a collection of tags for each row. `predict` gives booleans, and
        `predict_proba` each tag's chance.

    Examples
    --------
    >>> import numpy as np, fastmocu as fm
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    >>> truth = np.where(np.hypot(*X.T) < 0.6, "inside", "outside")
    >>> learner = fm.Learner(fm.models.GaussianProcess(X, ["inside", "outside"]), seed=0)
    >>> for _ in range(4):
    ...     pick = learner.ask(10)
    ...     learner.tell(pick.indices, truth[pick.indices])
    >>> learner.predict([[0.1, 0.2], [0.7, -0.6]]).tolist()
    ['inside', 'outside']
    """

    _OF_TAGS: ClassVar[type["GaussianProcess"]]  # the subclass that `multilabel` gives
    _FEWEST: ClassVar[int] = 2  # classes
    _GUESSING: ClassVar[type[Guessing]] = Guessing
    _TRUST: ClassVar[type[Trust]] = Trust

    def __new__(cls, *_: Any, multilabel: bool = False, **__: Any) -> Self:
        kind: Any = cls._OF_TAGS if _checks.flag(multilabel, "multilabel") else cls
        return super().__new__(kind)

    def __init__(
        self,
        X: ArrayLike,
        classes: int | ArrayLike | None = None,
        *,
        targets: ArrayLike | None = None,
        target_weights: ArrayLike | None = None,
        threshold: float | None = None,
        length_scale: ArrayLike | None = None,
        standardize: bool = True,
        noise: float | None = None,
        guesses: Mapping[str, Any] | None = None,
        multilabel: bool = False,
    ) -> None:
        if multilabel and threshold is not None:
            raise ValueError(
                "threshold maps the chance of one label, and has no meaning with multilabel=True. "
                "To move the cut of the tags, give the learner a loss"
            )
        if classes is None and not multilabel:
            classes = 2 if threshold is not None else n_unnamed_classes(guesses)
        labels = met_classes([], []) if classes is None else class_labels(classes, self._FEWEST)
        self._level = level = _level(threshold, len(labels))
        self._noise = _noise(noise, 2 if multilabel else len(labels))
        standardize, tuning = _checks.flag(standardize, "standardize"), _tuning.current()
        preparation, pool = Preparation.of(
            X, length_scale, standardize, tuning, graded=level is not None, tagged=bool(multilabel)
        )
        outline = self._outline_of(len(pool), labels, classes is None)
        self._begin(preparation, pool, outline, guesses, targets, target_weights)

    @classmethod
    def _outline_of(cls, n: int, classes: NDArray[Any], is_open: bool, sets: Any = ()) -> Outline:
        return Outline(n, classes, classes, is_open=is_open)

    def _begin(
        self,
        preparation: Preparation,
        pool: StoredRows,
        outline: Outline,
        guesses: Any,
        targets: Any = None,
        target_weights: Any = None,
    ) -> None:
        machines = None
        if guesses is not None and len(guesses):
            machines, given = self._GUESSING.kind_of_machines().of(
                guesses, len(pool), outline.classes.tolist() or None
            )
            preparation, pool = preparation.with_guesses(pool, machines, given)
            outline = self._outline_of(len(pool), as_array(machines.classes), outline.is_open)
        start = self._likelihood(outline), self._noise == 0, _tuning.current()
        trust = self._trust(machines, outline)
        fit = PoolFit.of(preparation, pool, targets, target_weights, *start, trust)
        self._knowledge = Knowledge(Training(), fit, outline)

    def _begin_with(self, guesses: Mapping[str, Any]) -> None:
        """Give guesses to a new model that has no targets, once it is known how it reads rows."""
        self._begin(self._preparation, self._fit.pool.stored, self._outline, guesses)

    def sample(
        self, X: ArrayLike | None = None, *, n_samples: int | None = None, seed: Seed = None
    ) -> tuple[Floats, Floats]:
        """Class probabilities under functions drawn from the posterior.

        Parameters
        ----------
        X : like the pool, optional
            The default is the pool. Up to 2,048 rows are drawn together exactly. With more, each
            row's own distribution is exact, and their relation is that through 2,048 of them.
        n_samples : int, default 500
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        probs : ndarray, [n, n_samples, C]
        weights : ndarray, [n_samples]
            They are equal.

        Examples
        --------
        >>> import fastmocu as fm
        >>> model = fm.models.GaussianProcess([[0.0], [1.0], [3.0]], 2)
        >>> probs, weights = model.sample(n_samples=100, seed=0)
        >>> probs.shape
        (3, 100, 2)
        """
        probs, weights = self._draws(X, n_samples, seed)
        return self._of_met(probs), weights

    def _of_met(self, probs: Floats) -> Floats:
        return of_met(probs, self._n_met())

    def _n_met(self) -> int:
        if not len(self._outline.classes):
            raise ValueError("no class is known yet: tell a label first, or give the model classes")
        return len(self._outline.classes)

    def _likelihood(self, outline: Outline) -> ClassLikelihood:
        likelihood: ClassLikelihood = (
            TwoClasses() if self._level is None else Threshold(self._level)
        )
        if outline.n_scored > 2:
            likelihood = ManyClasses(outline.n_scored)
        return likelihood.with_wrong(self._noise or 0.0)

    def _trust(self, machines: Machines | None, outline: Outline) -> Trust | None:
        """The trust in these machines before any label."""
        if machines is None:
            return None
        places = np.array(list(map(outline.classes.tolist().index, machines.classes)), np.int64)
        return self._TRUST.of(machines, places, outline.n_latent)

    def _fitted(self, log: Training, outline: Outline | None = None) -> Any:
        return log.outcomes

    def _unfitted(self, fit: PoolFit, outline: Outline) -> Process:
        trust = self._trust(fit.preparation.guessing and fit.preparation.guessing.machines, outline)
        return fit.unfitted(self._likelihood(outline), self._noise == 0, trust)

    def _refitted(
        self,
        fit: PoolFit,
        start: Process,
        log: Training,
        progress: Progress,
        labels: Any = None,
    ) -> PoolFit:
        def learn(new: PoolFit, start: Process) -> Process:
            rows, exact = (new.labelled, log, new.pool.features), new.tuning.exact_labels
            return class_fit.refitted(start, *rows, self._noise, exact, progress, labels)

        labels = self._fitted(log) if labels is None else labels
        fit = fit.refitted(learn, start, log, progress, labels)
        return self._with_statistics(fit._replace(team=None), labels)

    def _with_statistics(self, fit: PoolFit, labels: Any) -> PoolFit:
        """A new full fit, with what predictions need besides the process."""
        if self._noise is not None or not (likelihood := fit.process.likelihood).state()["wrong"]:
            return fit._replace(base_rates=np.empty(0))
        some = evenly(len(fit.pool.rows), 1024)
        probs = likelihood.forecast(fit.posterior.candidates.moments.take(some)).probs
        return fit._replace(base_rates=np.average(probs, 0, fit.pool.stands_for[some]))

    def _told(self, rows: Ints, labels: list[Any], progress: Progress) -> Knowledge[PoolFit]:
        log, fit, before = self._knowledge
        classes = met_classes(before.classes.tolist(), labels) if before.is_open else before.classes
        if len(classes) == len(before.classes):
            return super()._told(rows, labels, progress)
        self._warn_of_new(before.classes[log.outcomes].tolist(), labels)
        outline = replace(before, outcomes=classes, classes=classes)
        moved = np.array([outline.codes[label] for label in before.codes], np.int64)
        log = log.renumbered(moved).extended(rows, np.array([outline.codes[y] for y in labels]))
        start, old = self._unfitted(fit, outline), fit.process
        if old.likelihood.n_latent == before.n_scored:
            # Each new class starts from the sites of the one that there was room for.
            like = np.full(outline.n_scored, len(moved))
            like[moved] = np.arange(len(moved))
            sites = old.sites._replace(shift=old.sites.shift[:, like])
            prior = old.prior
            if prior.trust is not None and (trust := start.prior.trust) is not None:
                prior = prior.with_trust(trust._replace(weights=prior.trust.weights))
            start = old._replace(prior=prior, likelihood=start.likelihood, sites=sites)
        fit = self._refitted(self._with_labelled(rows, log), start, log, progress)
        return Knowledge(log, fit, outline)

    def _voted(
        self, labels: Sequence[Label], progress: Progress, anew: bool = False
    ) -> Knowledge[PoolFit] | None:
        if self._level is not None:  # each label is then a trial of its own
            return None
        (log, fit, _), outline = self._knowledge, self._outline_for(labels)
        marks = outline.marks if outline.has_tags else None
        votes = (
            labels,
            Numbering(outline.codes, len(outline.classes), marks),
            self._refitted,
            progress,
        )
        if fit.team and self._is_like(outline) and fit.team.leads_to(held_of(labels), anew):
            return Knowledge(*with_later_votes(log, fit, *votes), outline)
        return Knowledge(*from_the_start(fit, self._unfitted(fit, outline), *votes), outline)

    def _outline_for(self, labels: Sequence[Label]) -> Outline:
        """The outline of a model that has just these labels."""
        if not (outline := self._outline).is_open:
            return outline
        guessed = next(iter(self._machines().values()), ([],))[0]
        classes = met_classes(guessed, list({label.value for label in labels}))
        if classes.tolist() == outline.names:
            return outline
        return replace(outline, outcomes=classes, classes=classes)

    def _is_like(self, outline: Outline) -> bool:
        """Whether today's fit has the latent functions that this outline needs."""
        return outline is self._outline

    def _vote_priors(self) -> Floats | None:
        return None if self._fit.team is None else self._fit.team.priors

    def _worth(self, by: str, places: Ints, rows: LatentRows, sought: int | None) -> Floats:
        if (team := self._fit.team) is None:
            return np.where(places >= 0, 1 / LAST, 1)
        chances = team.tempered(
            priors_of(self._fit.process, rows.moments, len(self._outline.classes))
        )
        return team.worth(by, places, chances, sought)

    def _most_doubted(self) -> Ints:
        if (team := self._fit.team) is None or team.consensus is None:
            return super()._most_doubted()
        return self._knowledge.labels.rows[team.consensus.sureness.argsort()[:_DOUBTED]]

    def _fit_with(
        self, rows: Ints, outcomes: Ints, labels: Training, progress: Progress
    ) -> PoolFit:
        fit = self._with_labelled(rows, labels)
        if self._is_due(fit, labels):
            return self._refitted(fit, fit.process, labels, progress)
        return fit.extended(outcomes, progress)

    def _is_due(self, fit: PoolFit, log: Training) -> bool:
        return bool(fit.process.prior.strengths.covering and np.ptp(log.outcomes)) or fit.is_due()

    def _forgotten(self, gone: Training, kept: Training, progress: Progress) -> Knowledge[PoolFit]:
        outline, trust = self._outline, self._fit.process.prior.trust
        left = np.union1d(kept.outcomes, kept.outcomes if trust is None else trust.places)
        if outline.is_open and len(left) < len(outline.classes):
            # A class goes with its last label, which may have been a slip.
            classes = met_classes(outline.classes[left].tolist(), [])
            kept = kept.renumbered(left.searchsorted(np.arange(len(outline.classes))))
            outline = replace(outline, outcomes=classes, classes=classes)
        return Knowledge(kept, self._fit_without(gone, kept, progress, outline), outline)

    def _renamed(self, names: dict[Any, Any]) -> Knowledge[PoolFit]:
        log, _, outline = self._knowledge
        own = [names.get(label, label) for label in outline.classes.tolist()]
        classes = met_classes([], own) if outline.is_open else class_labels(own)
        outline = replace(outline, outcomes=classes, classes=classes)
        moved = np.array([outline.codes[label] for label in own], np.int64)
        return Knowledge(log.renumbered(moved), self._in_order(names, moved), outline)

    def _in_order(self, names: dict[Any, Any], moved: Ints) -> PoolFit:
        """The fit once the classes have these names, and class y has the number moved[y]."""
        fit = self._fit
        if (guessing := fit.preparation.guessing) is not None:
            fit = fit.with_classes_of_guesses([names.get(y, y) for y in guessing.machines.classes])
        if (team := fit.team) is not None and len(moved):
            fit = fit._replace(team=Team(team.priors[:, moved.argsort()], *team[1:3]))
        if (moved != np.arange(len(moved))).any():  # an open model keeps its classes sorted
            order, old = np.r_[moved.argsort(), len(moved) : self._outline.n_latent], fit.process
            sites = old.sites._replace(shift=old.sites.shift[:, order])
            process = old._replace(sites=sites, whitened_means=old.whitened_means[:, order])
            if (trust := old.prior.trust) is not None:
                prior = old.prior.with_trust(trust._replace(places=moved[trust.places]))
                process = process._replace(prior=prior)
            rates = fit.base_rates[order] if len(fit.base_rates) else fit.base_rates
            fit = fit.under(process)._replace(base_rates=rates)
        return fit

    def _scored_fit(self, sought: int | None) -> PoolFit:
        log, fit, _ = self._knowledge
        if sought is None or not has_long_texts(fit.pool.features, fit.preparation):
            return fit
        if len(np.unique(is_find := self._is_find(log, sought))) < 2:
            return fit
        words = word_variances(fit.preparation)
        return fit.under(screening(fit.process, fit.labelled, is_find, sought, words))

    @property
    def _chances(self) -> Callable[[LatentRows], Floats]:
        log, fit, _ = self._knowledge
        exact = ExactLabels.of(fit.labelled, log.outcomes) if self._noise == 0 else None
        return partial(class_chances, fit.process.likelihood, self._n_met(), fit.base_rates, exact)

    def _predict_proba(self, X: Any) -> Floats:
        return self._fit.predicted(self._chances, X)

    def _predict(self, X: Any, loss: Loss) -> NDArray[Any]:
        fit, is_plain = self._fit, loss.zero_one and self._level is None and self._noise != 0
        if not is_plain or fit.knows_moments(X):
            return super()._predict(X, loss)
        predicted = LikeliestClass.of(fit.process, self._n_met(), fit.base_rates)
        return self._outline.classes[fit.over_features(predicted.among, X)]

    def _left_out_best(self) -> Ints:
        process = self._fit.process
        probs = process.likelihood.forecast(cavities(process, self._fit.labelled)).probs
        return probs[:, : self._n_met()].argmax(axis=1)

    def _predicts_own_labels(self) -> bool:
        return self._level is None

    def _pool_predictions(self) -> Floats:
        return self._predict_proba(self._fit.pool)

    def _pool_doubts(self) -> tuple[Floats, Floats]:
        fit = self._fit
        variance = float(np.median(fit.posterior.candidates.moments.variance))
        both = partial(with_doubts, self._chances, fit.process.likelihood, self._n_met(), variance)
        found = fit.predicted(both, fit.pool)
        return found[:, :-1], found[:, -1]

    def _machine_names(self) -> list[str]:
        guessing = self._preparation.guessing
        return [] if guessing is None else [own.name for own in guessing.machines.each]

    def _machines(self) -> dict[str, tuple[list[Any], NDArray[Any]]]:
        guessing, guesses = self._preparation.guessing, self._fit.pool.stored.guesses
        if guessing is None or guesses is None:
            return {}
        each, classes = guessing.machines
        return {own.name: (classes, guesses.labels[:, i]) for i, own in enumerate(each)}

    def _state(self) -> State:
        team = self._fit.team
        return {
            "classes": self._outline.classes.tolist(),
            "open": self._outline.is_open,
            "level": self._level,
            "noise": self._noise,
            "counts": count_table(self._knowledge.labels.counts()),
            "team": team and dict(zip(Team._fields[:3], team, strict=False)),
            **self._fit.state(),
        }

    @classmethod
    def _from_state(cls, state: State, history: Training) -> Self:
        model, is_open = cls.__new__(cls), _checks.flag(state["open"], "open")
        classes = (
            met_classes([], state["classes"])
            if is_open
            else class_labels(state["classes"], cls._FEWEST)
        )
        model._level = None if state["level"] is None else _checks.number(state["level"], "level")
        model._noise = _noise(state["noise"], len(classes))
        outline = cls._outline_of(0, classes, is_open, state.get("sets"))
        if history.counts() != checked_counts(state["counts"], 1 << 53, len(outline.outcomes)):
            raise ValueError("the history's labels are not the model's")
        machines, saved = None, state.get("guessing")
        if saved is not None:
            machines = cls._GUESSING.kind_of_machines().from_state(saved)
        start = model._likelihood(outline), _tuning.current(), model._trust(machines, outline)
        fit = PoolFit.from_state(state, history.rows, *start)
        if (team := state.get("team")) is not None:
            shape = (outline.n_latent, 2) if outline.has_tags else (len(classes),)
            priors = saved_array(team, "priors", len(history), *shape)
            more = (
                _checks.number(team["power"], "power"),
                _checks.count(team["fitted_votes"], "votes"),
            )
            fit = fit._replace(team=Team(priors, *more))
        model._knowledge = Knowledge(
            history, fit, replace(outline, n_candidates=len(fit.pool.stored))
        )
        return model


def _level(threshold: Any, n_classes: int) -> float | None:
    """The latent value at which label 1 has this chance."""
    if threshold is None:
        return None
    if not 0 < _checks.number(threshold, "threshold") < 1:
        raise ValueError(f"threshold is a chance between 0 and 1, such as 0.75, not {threshold}")
    if n_classes != 2:
        raise ValueError(f"threshold needs two classes, not {n_classes}")
    return NormalDist().inv_cdf(float(threshold))


def _noise(noise: Any, n_classes: int) -> float | None:
    most = 1 - 1 / max(n_classes, 2)  # labels with this many wrong are at random
    if noise is not None and not 0 <= _checks.number(noise, "noise") < most:
        raise ValueError(
            f"noise is the share of wrong labels, from 0 to below {most:.3g}, not {noise}"
        )
    return None if noise is None else float(noise)
