"""A Gaussian process classifier that needs no tuning."""

from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._data.classes import class_labels, met_classes, warn_of_new_classes
from fastmocu._data.copies import row_keys
from fastmocu._data.features import refuse_empty
from fastmocu._data.limits import BYTES_PER_ROW
from fastmocu._data.loss import Loss
from fastmocu._data.memory import check_draws, check_memory
from fastmocu._data.reading import Reading
from fastmocu._data.sampling import evenly
from fastmocu._data.sparse_rows import is_sparse
from fastmocu._gaussian.covariance import Covariance, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.fit import extended, left_out, refitted, solved
from fastmocu._gaussian.forecasting import usual_graph
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.likelihoods.many_classes import ManyClasses
from fastmocu._gaussian.likelihoods.two_classes import Threshold, TwoClasses
from fastmocu._gaussian.posterior import GaussianPosterior, Process
from fastmocu._gaussian.preparation import Preparation
from fastmocu._gaussian.skips import skip_costs
from fastmocu._labels import Labels, checked_counts, count_table
from fastmocu._progress import SILENT, Progress
from fastmocu._scorers.gaussian.scoring import gaussian_scoring
from fastmocu._select.scorer import Scoring
from fastmocu._select.thinning import thin
from fastmocu._storage import State, saved_array
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints, Seed
from fastmocu.criteria import Criterion
from fastmocu.models._base import Knowledge, Model, Outline, with_new_share

MAX_LABELS = 10_000
MAX_TARGETS = 1 << 16  # more are stood in for by a fixed sample of this many
_GROWTH = 1.1  # of the labels, at which every site and the kernel are fitted again
_DEFAULT_SAMPLES = 500
_UNRELATED = (
    0.02  # the share of rows whose class is taken to have nothing to do with their features
)
_EXACT = 1e6  # times the usual variances, against which the likelihood's noise is nothing


class _GaussianFit(NamedTuple):
    preparation: Preparation
    posterior: GaussianPosterior
    refitted_at: int  # the number of labels at the last full fit
    base_rates: Floats = np.empty(0)  # the classes' shares of the pool then, if noise was learned


class GaussianProcess(Model[_GaussianFit]):
    """A Gaussian process classifier, for any number of classes and boundaries of any shape.

    It scales the features, learns its kernel from the labels, and looks ahead without samples. It
    is the model to start with for embeddings and for tables.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame, [N, D]
        The pool's features, which are copied. A pandas or polars frame may have words, categories,
        dates, free text and gaps.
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

    _QUICKER_FIT = "To shorten it, use fewer labels, or a random part of the pool"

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
    ) -> None:
        classes = 2 if classes is None and threshold is not None else classes
        labels = met_classes([], []) if classes is None else class_labels(classes)
        self._level = level = _level(threshold, len(labels))
        self._noise = _noise(noise, len(labels))
        _check_room(X, len(labels))
        _check_room(targets, len(labels))
        standardize = _checks.flag(standardize, "standardize")
        preparation, pool = Preparation.of(X, length_scale, standardize, level is not None)
        rows = pool if targets is None else preparation.rows(targets, "targets")
        refuse_empty(rows.main, "targets")
        share = _thinned(_checks.weights(target_weights, "target_weights", len(rows), "target"))
        outline = Outline(len(pool), labels, labels, pool.main, is_open=classes is None)
        process = _unfitted(preparation, pool, self._likelihood(outline), self._noise)
        posterior = GaussianPosterior.of(process, pool, rows, share, SILENT)
        self._knowledge = Knowledge(Labels(), _GaussianFit(preparation, posterior, 0), outline)

    @property
    def _preparation(self) -> Preparation:
        return self._fit.preparation

    @property
    def _pool(self) -> Features:
        return self._fit.posterior.candidates.features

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
        size = _DEFAULT_SAMPLES if n_samples is None else _checks.count(n_samples, "n_samples")
        posterior, rng = self._fit.posterior, _checks.generator(seed)
        features = posterior.candidates.features if X is None else self._preparation.rows(X, "X")
        refuse_empty(features.main)
        check_draws(len(features), size, self._outline.n_scored)
        return self._of_met(posterior.process.draw(features, size, rng)), np.full(size, 1 / size)

    def _of_met(self, probs: Floats) -> Floats:
        """These chances, given that the label is one of the classes met so far."""
        if not self._outline.is_open:
            return probs
        if not len(self._outline.classes):
            raise ValueError("no class is known yet: tell a label first, or give the model classes")
        met = np.maximum(probs[..., : len(self._outline.classes)], 1e-300)
        return met / met.sum(axis=-1, keepdims=True)

    def _likelihood(self, outline: Outline) -> Likelihood:
        likelihood: Likelihood = TwoClasses() if self._level is None else Threshold(self._level)
        if outline.n_scored > 2:
            likelihood = ManyClasses(outline.n_scored)
        return likelihood.with_wrong(self._noise or 0.0)

    def _unfitted(self, outline: Outline) -> Process:
        return _unfitted(self._preparation, self._pool, self._likelihood(outline), self._noise)

    def _scoring(
        self,
        fit: _GaussianFit,
        criterion: Criterion,
        loss: Loss,
        rng: np.random.Generator,
        tuning: Tuning,
    ) -> Scoring[GaussianPosterior]:
        return gaussian_scoring(criterion, loss, rng)

    def _told(self, rows: Ints, labels: list[Any], progress: Progress) -> Knowledge[_GaussianFit]:
        log, fit, before = self._knowledge
        classes = met_classes(before.classes.tolist(), labels) if before.is_open else before.classes
        if len(classes) == len(before.classes):
            return super()._told(rows, labels, progress)
        _check_labels(len(log) + len(rows))
        warn_of_new_classes(before.classes[log.outcomes].tolist(), labels)
        outline = replace(before, outcomes=classes, classes=classes)
        moved = np.array([outline.codes[label] for label in before.codes], np.int64)
        log = log.renumbered(moved).extended(rows, np.array([outline.codes[y] for y in labels]))
        if self._noise == 0:
            _refuse_conflicts(self._pool, log)
        start, old = self._unfitted(outline), fit.posterior.process
        if old.likelihood.n_latent == before.n_scored:
            # Each new class starts from the sites of the one that there was room for.
            like = np.full(outline.n_scored, len(moved))
            like[moved] = np.arange(len(moved))
            sites = old.sites._replace(shift=old.sites.shift[:, like])
            start = old._replace(likelihood=start.likelihood, sites=sites)
        return Knowledge(log, self._refitted(start, log, progress), outline)

    def _forgotten(self, gone: Labels, kept: Labels, progress: Progress) -> Knowledge[_GaussianFit]:
        outline, left = self._outline, np.unique(kept.outcomes)
        if not outline.is_open or len(left) == len(outline.classes):
            return super()._forgotten(gone, kept, progress)
        # A class goes with its last label, which may have been a slip.
        classes = met_classes(outline.classes[left].tolist(), [])
        kept = kept.renumbered(left.searchsorted(np.arange(len(outline.classes))))
        outline = replace(outline, outcomes=classes, classes=classes)
        return Knowledge(kept, self._refitted(self._unfitted(outline), kept, progress), outline)

    def _added(self, X: Any, progress: Progress) -> Knowledge[_GaussianFit]:
        labels, fit, outline = self._knowledge
        _check_room(X, outline.n_scored, outline.n_candidates)
        rows, share = self._preparation.rows(X, "X", joining=True), fit.posterior.share
        if fit.posterior.targets is fit.posterior.candidates:
            share = _thinned(with_new_share(share, len(rows)))
        posterior = fit.posterior.with_rows(rows, share, progress)
        features = posterior.candidates.features
        outline = replace(outline, n_candidates=len(features), features=features.main)
        return Knowledge(labels, fit._replace(posterior=posterior), outline)

    def _inputs(self) -> Reading:
        return self._preparation.reading

    def _points(self, rows: Ints) -> Floats:
        return self._preparation.undo(self._outline.features[rows])

    def _posterior_at(self, points: Floats) -> GaussianPosterior:
        return self._fit.posterior.at(self._preparation.rows(points, "bounds", joining=True))

    def _fit_with(
        self, rows: Ints, outcomes: Ints, labels: Labels, progress: Progress
    ) -> _GaussianFit:
        posterior, refitted_at = self._fit.posterior, self._fit.refitted_at
        _check_labels(len(labels))
        if self._noise == 0:
            _refuse_conflicts(self._pool, labels)
        found = posterior.process.prior.strengths.covering and np.ptp(labels.outcomes)
        if found or len(labels) > _GROWTH * refitted_at:
            return self._refitted(posterior.process, labels, progress)
        process = extended(posterior.process, self._pool[rows], outcomes)
        return self._fit._replace(posterior=posterior.extended(process, progress))

    def _fit_without(self, gone: Labels, labels: Labels, progress: Progress) -> _GaussianFit:
        # From the start, so that a wrong label leaves no trace in the kernel.
        return self._refitted(self._unfitted(self._outline), labels, progress)

    def _refitted(self, start: Process, labels: Labels, progress: Progress) -> _GaussianFit:
        old, pool, targets = self._fit.posterior, self._pool, self._fit.posterior.targets.features
        if (preparation := self._preparation.for_pool(pool.main)) is not self._preparation:
            pool = preparation.joined(pool.main, pool.words)
            same = targets is self._pool
            targets = pool if same else preparation.joined(targets.main, targets.words)
        process = refitted(start, pool, labels, self._noise, progress)
        posterior = GaussianPosterior.of(process, pool, targets, old.share, progress)
        fit = _GaussianFit(preparation, posterior, len(labels))
        if self._noise is not None or not process.likelihood.wrong:
            return fit
        some = posterior.candidates.moments.take(evenly(len(pool), 1024))
        return fit._replace(base_rates=process.likelihood.forecast(some).probs.mean(axis=0))

    def _predict_proba(self, X: Any) -> Floats:
        posterior, log = self._fit.posterior, self._knowledge.labels
        features, moments = posterior.targets
        if X is not None:
            features = self._preparation.rows(X, "X")
            moments = posterior.process.moments(features)
        probs = self._chances(moments)
        if len(rates := self._fit.base_rates):
            # Asked labels lie near the borders, so they never show the odd rows far inside.
            probs += _UNRELATED * (self._of_met(rates) - probs)
        if self._noise == 0 and len(log) and len(features):
            keys, first = np.unique(row_keys(self._pool.main[log.rows]), return_index=True)
            asked = row_keys(features.main)
            known = np.isin(asked, keys)
            outcomes = log.outcomes[first[keys.searchsorted(asked[known])]]
            probs[known] = np.eye(probs.shape[1])[outcomes]
        return probs

    def _chances(self, moments: Moments) -> Floats:
        forecast = self._fit.posterior.process.likelihood.target_forecast
        return self._of_met(moments.in_chunks(lambda part: forecast(part).probs))

    def _left_out_chances(self) -> Floats:
        return left_out(self._fit.posterior.process, self._knowledge.labels.outcomes)

    def _skip_costs(self) -> Floats | None:
        log, pool = self._knowledge.labels, self._pool
        skipped = np.setdiff1d(log.skipped, log.rows) if len(log.skipped) else log.skipped
        if not len(skipped):
            return None
        return skip_costs(
            self._preparation.geometry, pool[np.unique(log.rows)], pool[skipped], pool
        )

    def _state(self) -> State:
        preparation, posterior, refitted_at, base_rates = self._fit
        return {
            "classes": self._outline.classes.tolist(),
            "open": self._outline.is_open,
            **preparation.state(posterior.candidates.features, posterior.targets.features),
            "target_weights": posterior.share,
            "level": self._level,
            "base_rates": base_rates,
            "noise": self._noise,
            "wrong": posterior.process.likelihood.wrong,
            "boldness": posterior.process.boldness,
            "strengths": posterior.process.prior.strengths._asdict(),
            "parameters": posterior.process.prior.hyperparameters,
            "sites": posterior.process.sites._asdict(),
            "counts": count_table(self._knowledge.labels.counts()),
            "refitted_at": refitted_at,
        }

    @classmethod
    def _from_state(cls, state: State, history: Labels) -> Self:
        model = cls.__new__(cls)
        preparation, pool, targets = Preparation.from_state(state)
        is_open, n = _checks.flag(state["open"], "open"), len(history)
        classes = met_classes([], state["classes"]) if is_open else class_labels(state["classes"])
        outline = Outline(len(pool), classes, classes, pool.main, is_open)
        if history.counts() != checked_counts(state["counts"], len(pool), len(classes)):
            raise ValueError("the history's labels are not the model's")

        model._level = None if state["level"] is None else _checks.number(state["level"], "level")
        model._noise, geometry = _noise(state["noise"], len(classes)), preparation.geometry
        likelihood = model._likelihood(outline).with_wrong(_checks.number(state["wrong"], "wrong"))
        strengths = Strengths(**{k: _checks.number(v, k) for k, v in state["strengths"].items()})
        parameters = saved_array(state, "parameters", len(geometry.usual()))
        prior = Covariance(geometry, parameters, strengths)
        shift = saved_array(state["sites"], "shift", n, likelihood.n_latent)
        sites = Sites(saved_array(state["sites"], "precision", n), shift)
        _checks.refuse(sites.precision <= 0, sites.precision, "precision", "it must be positive")
        process = solved(prior, likelihood, pool[history.rows], sites)
        process = process._replace(boldness=_checks.number(state["boldness"], "boldness"))
        share = saved_array(state, "target_weights", len(targets))
        posterior = GaussianPosterior.of(process, pool, targets, share, SILENT)
        refitted_at = _checks.count(state["refitted_at"], "refitted_at", 0)
        rates = saved_array(state, "base_rates", len(state["base_rates"]) and outline.n_scored)
        fit = _GaussianFit(preparation, posterior, refitted_at, rates)
        model._knowledge = Knowledge(history, fit, outline)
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


def _unfitted(
    preparation: Preparation, pool: Features, likelihood: Likelihood, noise: float | None
) -> Process:
    geometry, strengths = (
        preparation.geometry,
        Strengths(usual_graph(pool), _EXACT if noise == 0 else 1.0),
    )
    prior = Covariance(geometry, geometry.usual(), strengths)
    return solved(prior, likelihood, pool[:0], Sites.blank(0, likelihood.n_latent))


def _refuse_conflicts(pool: Features, labels: Labels) -> None:
    rows, outcomes = labels.rows, labels.outcomes
    _, first, group = np.unique(row_keys(pool.main[rows]), return_index=True, return_inverse=True)
    if (differs := outcomes != outcomes[first[group]]).any():
        place = int(differs.argmax())
        raise ValueError(
            f"rows {rows[first[group[place]]]} and {rows[place]} have the same features but "
            "different labels, and noise=0 says that labels are exact. Leave noise to be learned"
        )


def _thinned(share: Floats) -> Floats:
    """Weights of at most `MAX_TARGETS` targets that give every mean over them without bias."""
    kept, inclusion = thin(share, MAX_TARGETS, np.random.default_rng(0))
    thinned = np.zeros(len(share))
    thinned[kept] = share[kept] / inclusion
    return thinned


def _check_room(X: Any, n_classes: int, n_before: int = 0) -> None:
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2:
        n, width = n_before + shape[0], X.nnz / max(shape[0], 1) if is_sparse(X) else shape[1]
        check_memory(
            int(n * (16 * (width + n_classes) + BYTES_PER_ROW)),
            f"Working on {n:,} rows of {shape[1]:,} features and {n_classes:,} classes",
            "Pass a random part of the rows.",
        )


def _check_labels(n: int) -> None:
    if n > MAX_LABELS:
        raise ValueError(
            f"that makes {n:,} labels, and GaussianProcess takes up to {MAX_LABELS:,}: its fit "
            "costs the cube of their number. Tell it a random part of them, or fit a forest and "
            "use from_ensemble"
        )
    check_memory(32 * n * n, f"Fitting {n:,} labels", "Tell a random part of them.")
