"""A Gaussian process classifier that needs no tuning."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._data.classes import class_labels
from fastmocu._data.features import column_names, feature_matrix, like_pool, refuse_empty
from fastmocu._data.limits import BYTES_PER_ROW
from fastmocu._data.loss import Loss
from fastmocu._data.memory import check_memory
from fastmocu._data.warping import Warp
from fastmocu._labels import Labels, checked_counts, count_table
from fastmocu._progress import SILENT, Progress
from fastmocu._scorers.gaussian.draws import draw
from fastmocu._scorers.gaussian.forecast import for_each_row
from fastmocu._scorers.gaussian.process import GaussianPosterior
from fastmocu._scorers.gaussian.scoring import gaussian_scoring
from fastmocu._select.scorer import Scoring
from fastmocu._select.thinning import thin
from fastmocu._storage import State
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints, Seed
from fastmocu.criteria import Criterion
from fastmocu.models._base import Knowledge, Model
from fastmocu.models._inference.ep import Sites
from fastmocu.models._inference.gaussian_fit import Fitted
from fastmocu.models._inference.matern import Geometry, Matern

MAX_LABELS = 10_000
MAX_TARGETS = 1 << 16  # more are stood in for by a fixed sample of this many
_GROWTH = 1.1  # of the labels, at which every site and the kernel are fitted again
_FARTHEST = 1e5  # lengths from the pool's middle; rounding would swamp distances further out
_DEFAULT_SAMPLES = 500


class _Fit(NamedTuple):
    fitted: Fitted
    posterior: GaussianPosterior
    refitted_at: int  # the number of labels at the last full fit


class GaussianProcess(Model[_Fit]):
    """A Gaussian process classifier, for any number of classes and boundaries of any shape.

    It scales the features, learns its kernel from the labels, and looks ahead without samples. It
    is the model to start with for embeddings and for tables of numbers.

    Parameters
    ----------
    X : array_like, [N, D]
        The pool's features, which are copied.
    classes : int or sequence
        The number of classes, or their labels (numbers or strings).
    targets : array_like, [T, D], optional
        The rows whose predictions matter. The default is the pool.
    target_weights : array_like, [T], optional
        How much each target counts. They are normalised, and uniform by default.
    length_scale : float or array_like of shape [D], optional
        The distance over which labels stay related: in standard deviations of each feature, or in
        its own units with ``standardize=False``. By default it is learned from the labels.
    standardize : bool
        Whether to bring the columns to one scale. If the length is learned, heavy tails are drawn
        in too.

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

    def __init__(
        self,
        X: ArrayLike,
        classes: int | ArrayLike | None = None,
        *,
        targets: ArrayLike | None = None,
        target_weights: ArrayLike | None = None,
        length_scale: ArrayLike | None = None,
        standardize: bool = True,
    ) -> None:
        if classes is None:
            raise TypeError("classes is needed: give their number, or a list of their labels")
        self._outcomes = self._classes = class_labels(classes)
        _check_room(np.shape(X) if hasattr(X, "shape") else (), len(self._classes))
        features, self._columns = feature_matrix(X), column_names(X)
        refuse_empty(features)
        self._warp, length = _warp(features, length_scale, _checks.flag(standardize, "standardize"))
        pool = self._warp.apply(features)
        del features
        geometry = Geometry.of(pool, length)
        self._reach = _FARTHEST * min(length or np.inf, geometry.radius)
        _refuse_far(pool, self._reach, "X")
        rows = pool if targets is None or targets is X else self._prepared(targets, "targets")
        refuse_empty(rows, "targets")
        share = _thinned(_checks.weights(target_weights, "target_weights", len(rows), "target"))
        self._n_candidates, fitted = len(pool), self._unfitted(geometry)
        posterior = GaussianPosterior.of(fitted.process, pool, rows, share, SILENT)
        self._knowledge = Knowledge(Labels(), _Fit(fitted, posterior, 0))

    def sample(
        self, X: ArrayLike | None = None, *, n_samples: int | None = None, seed: Seed = None
    ) -> tuple[Floats, Floats]:
        """Class probabilities under functions drawn from the posterior.

        Parameters
        ----------
        X : array_like, [n, D], optional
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
        features = posterior.candidates.features if X is None else self._prepared(X, "X")
        refuse_empty(features)
        check_memory(
            16 * len(features) * size * len(self._classes),
            f"Drawing {size:,} samples of {len(features):,} rows",
            "Lower n_samples, or pass fewer rows.",
        )
        return draw(posterior.process, features, size, rng), np.full(size, 1 / size)

    def _prepared(self, X: Any, name: str) -> Floats:
        features = self._warp.apply(like_pool(X, name, len(self._warp.scale), self._columns))
        _refuse_far(features, self._reach, name)
        return features

    def _unfitted(self, geometry: Geometry) -> Fitted:
        width, n_classes = len(self._warp.scale), len(self._classes)
        sites = Sites.blank(0, 1 if n_classes == 2 else n_classes)
        return Fitted.given(Matern(geometry, geometry.usual()), np.empty((0, width)), sites)

    def _scoring(
        self, criterion: Criterion, loss: Loss, rng: np.random.Generator, tuning: Tuning
    ) -> Scoring[GaussianPosterior]:
        return gaussian_scoring(criterion, loss, rng)

    def _fit_with(self, rows: Ints, outcomes: Ints, labels: Labels, progress: Progress) -> _Fit:
        fitted, posterior, refitted_at = self._fit
        _check_labels(len(labels))
        if len(labels) > _GROWTH * refitted_at:
            return self._refitted(fitted, labels, progress)
        fitted = fitted.extended(posterior.candidates.features[rows], outcomes)
        return _Fit(fitted, posterior.extended(fitted.process, progress), refitted_at)

    def _fit_without(self, gone: Labels, labels: Labels, progress: Progress) -> _Fit:
        # From the start, so that a wrong label leaves no trace in the kernel.
        return self._refitted(self._unfitted(self._fit.fitted.prior.geometry), labels, progress)

    def _refitted(self, start: Fitted, labels: Labels, progress: Progress) -> _Fit:
        _, (pool, _), (targets, _), share = self._fit.posterior
        fitted = start.refitted(pool[labels.rows], labels.outcomes, progress)
        posterior = GaussianPosterior.of(fitted.process, pool, targets, share, progress)
        return _Fit(fitted, posterior, len(labels))

    def _predict_proba(self, X: Any) -> Floats:
        process, _, (_, moments), _ = self._fit.posterior
        if X is not None:
            moments = process.moments(self._prepared(X, "X"))
        return for_each_row(lambda forecast: forecast.probs, moments)

    def _state(self) -> State:
        (prior, sites, _), (_, pool, targets, share), refitted_at = self._fit
        return {
            "classes": self._classes.tolist(),
            "columns": self._columns,
            "warp": self._warp._asdict(),
            "features": pool.features,
            "targets": None if targets is pool else targets.features,
            "target_weights": share,
            "geometry": prior.geometry._asdict(),
            "parameters": prior.parameters,
            "sites": sites._asdict(),
            "counts": count_table(self._knowledge.labels.counts()),
            "refitted_at": refitted_at,
        }

    @classmethod
    def _from_state(cls, state: State, history: Labels) -> Self:
        model = cls.__new__(cls)
        model._outcomes = model._classes = classes = class_labels(state["classes"])
        model._columns = [str(name) for name in state["columns"]]
        pool = targets = feature_matrix(state["features"])
        (model._n_candidates, width), n = pool.shape, len(history)
        if state["targets"] is not None:
            targets = like_pool(state["targets"], "targets", width, [])
        if history.counts() != checked_counts(state["counts"], len(pool), len(classes)):
            raise ValueError("the history's labels are not the model's")

        def array(holder: State, key: str, *shape: int) -> Floats:
            return _checks.finite(holder[key], key, shape, "as the other fields imply")

        model._warp = Warp(*(array(state["warp"], key, width) for key in Warp._fields))
        saved, size = state["geometry"], len(state["geometry"]["variances"]) and width
        geometry = Geometry(
            _checks.number(saved["radius"], "radius"),
            _checks.number(saved["radial_mean"], "radial_mean"),
            array(saved, "variances", size),
            array(saved, "axes", size, size),
            array(saved, "axis_variances", size),
            _checks.number(saved["length"], "length"),
        )
        model._reach = _FARTHEST * min(geometry.length or np.inf, geometry.radius)
        prior = Matern(geometry, array(state, "parameters", len(geometry.usual())))
        shift = array(state["sites"], "shift", n, 1 if len(classes) == 2 else len(classes))
        sites = Sites(array(state["sites"], "precision", n), shift)
        _checks.refuse(sites.precision <= 0, sites.precision, "precision", "it must be positive")
        fitted = Fitted.given(prior, pool[history.rows], sites)
        share = array(state, "target_weights", len(targets))
        posterior = GaussianPosterior.of(fitted.process, pool, targets, share, SILENT)
        refitted_at = _checks.count(state["refitted_at"], "refitted_at", 0)
        model._knowledge = Knowledge(history, _Fit(fitted, posterior, refitted_at))
        return model


def _warp(features: Floats, length_scale: Any, standardize: bool) -> tuple[Warp, float]:
    """How to prepare the features, and the length in the result's units: 1, or 0 if learned."""
    if length_scale is None:
        return (Warp.robust if standardize else Warp.centring)(features), 0.0
    given = _checks.real_array(length_scale, "length_scale")
    shape = features.shape[1:] if given.ndim else ()
    lengths = _checks.finite(given, "length_scale", shape, "one length or one per feature")
    _checks.refuse(lengths <= 0, lengths, "length_scale", "a length must be positive")
    warp = (Warp.standard if standardize else Warp.centring)(features)
    return warp._replace(scale=warp.scale * lengths), 1.0


def _thinned(share: Floats) -> Floats:
    """Weights of at most `MAX_TARGETS` targets that give every mean over them without bias."""
    kept, inclusion = thin(share, MAX_TARGETS, np.random.default_rng(0))
    thinned = np.zeros(len(share))
    thinned[kept] = share[kept] / inclusion
    return thinned


def _refuse_far(features: Floats, reach: float, name: str) -> None:
    if features.size and not max(features.max(), -features.min()) <= reach:
        position = _checks.first(~(np.abs(features) <= reach))
        raise ValueError(
            f"{_checks.place(name, position)} is over {_FARTHEST:,.0f} lengths or deviations from "
            "the middle of the pool. Check that value and its unit, and length_scale if you set it"
        )


def _check_room(shape: tuple[int, ...], n_classes: int) -> None:
    if len(shape) == 2:
        check_memory(
            shape[0] * (16 * (shape[1] + n_classes) + BYTES_PER_ROW),
            f"Working on {shape[0]:,} rows of {shape[1]:,} features and {n_classes:,} classes",
            "Pass a random part of the pool.",
        )


def _check_labels(n: int) -> None:
    if n > MAX_LABELS:
        raise ValueError(
            f"that makes {n:,} labels, and GaussianProcess takes up to {MAX_LABELS:,}: its fit "
            "costs the cube of their number. Tell it a random part of them, or fit a forest and "
            "use from_ensemble"
        )
    check_memory(32 * n * n, f"Fitting {n:,} labels", "Tell a random part of them.")
