"""A query strategy for scikit-activeml."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastmocu._extras import require
from fastmocu._types import Floats, Ints
from fastmocu.acquisition import score, select
from fastmocu.criteria import Criterion
from fastmocu.interop._cold_start import unanimous, usable_loss
from fastmocu.interop._ensembles import count_rows, from_ensemble

require("skactiveml", "skactiveml")

from skactiveml.base import SingleAnnotatorPoolQueryStrategy, SkactivemlClassifier  # noqa: E402
from skactiveml.classifier import SklearnClassifier  # noqa: E402
from skactiveml.utils import check_equal_missing_label, check_type, is_labeled  # noqa: E402
from sklearn.base import clone  # noqa: E402
from sklearn.utils import _safe_indexing  # noqa: E402  (public, despite its name)

__all__ = ["MOCUSampling"]


class MOCUSampling(SingleAnnotatorPoolQueryStrategy):
    """Query the samples whose labels are expected to reduce an ensemble's error most.

    The look-ahead reweights the ensemble's members and never refits them.

    Parameters
    ----------
    criterion : str or criterion
        As in `fastmocu.score`.
    missing_label : scalar or str or None
        The value that marks an unlabelled sample in ``y``.
    random_state : int or RandomState, optional
        Breaks ties, and draws the picks until two classes have been seen.
    batch_rule : {"greedy", "top", "power"}
        As in `fastmocu.select`.
    loss : array_like of shape (C, C), optional
        ``loss[true, predicted]``, with the classes in sorted order. The default is 0-1 loss,
        which also stands in, with a warning, while the ensemble lacks a class. A
        ``SklearnClassifier`` that was given ``classes`` lacks none.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from fastmocu.interop.skactiveml import MOCUSampling
    >>> X, truth = load_iris(return_X_y=True)
    >>> y = np.full(len(X), np.nan)
    >>> strategy = MOCUSampling(random_state=0)
    >>> forest = RandomForestClassifier(20, random_state=0)
    >>> for _ in range(3):
    ...     picks = strategy.query(X, y, ensemble=forest, batch_size=4)
    ...     y[picks] = truth[picks]
    >>> int(np.isfinite(y).sum())
    12
    """

    def __init__(
        self,
        criterion: str | Criterion = "wmocu",
        missing_label: Any = np.nan,
        random_state: Any = None,
        *,
        batch_rule: str = "greedy",
        loss: Any = None,
    ) -> None:
        super().__init__(missing_label=missing_label, random_state=random_state)
        self.criterion = criterion
        self.batch_rule = batch_rule
        self.loss = loss

    def query(
        self,
        X: Any,
        y: Any,
        ensemble: Any,
        fit_ensemble: bool = True,
        sample_weight: Any = None,
        candidates: Any = None,
        batch_size: int = 1,
        return_utilities: bool = False,
        X_eval: Any = None,
    ) -> Ints | tuple[Ints, Floats]:
        """Pick the next samples to label.

        Parameters
        ----------
        X : array_like
            Labelled and unlabelled samples, in any form that the ensemble accepts.
        y : array_like of shape (len(X),)
            Their labels, with `missing_label` where there is none.
        ensemble : ensemble or list of classifiers
            Whatever `fastmocu.from_ensemble` accepts, bare or inside a ``SklearnClassifier``.
            It is never changed.
        fit_ensemble : bool
            Whether to fit a clone of the ensemble on `X` and `y`. If not, it must be fitted.
        sample_weight : array_like of shape (len(X),), optional
            Row weights for that fit.
        candidates : array_like, optional
            Positions in `X`, or rows like those of `X`. The default is the unlabelled samples.
        batch_size : int
            How many to pick. More than there are candidates warns and picks them all.
        return_utilities : bool
            Whether to return the utilities too.
        X_eval : array_like, optional
            The rows whose predictions matter. The default is `X`.

        Returns
        -------
        indices : ndarray of int, shape (batch_size,)
            Positions in `X`, or in `candidates` if those are rows.
        utilities : ndarray of shape (batch_size, len(X)) or (batch_size, len(candidates))
            Row i holds each candidate's score, with NaN for non-candidates and earlier picks.
            Candidates that the batch rule passed over are capped just below pick i, so that the
            pick is the largest entry of its row.
        """
        check_type(fit_ensemble, "fit_ensemble", bool)
        y, positions, batch_size = self._check(X, y, candidates, batch_size, return_utilities)
        fitted = self._fit(ensemble, X, y, sample_weight) if fit_ensemble else ensemble

        if fitted is None or self._failed(fitted, y):
            n_candidates = count_rows(candidates if positions is None else positions)
            probs, weights = unanimous(n_candidates, self.loss), None
            targets = probs[:1]
        else:
            targets, weights = _members(fitted, X if X_eval is None else X_eval)
            if positions is None:
                probs, _ = _members(fitted, candidates)
            elif X_eval is None:
                probs = targets[positions]
            else:
                probs, _ = _members(fitted, _rows(X, positions))

        loss = usable_loss(self.loss, probs.shape[2])
        seed = int(self.random_state_.randint(2**31))
        shared: dict[str, Any] = dict(weights=weights, targets=targets, loss=loss, seed=seed)
        picks = select(
            probs, self.criterion, batch_size=batch_size, batch_rule=self.batch_rule, **shared
        ).indices
        indices = picks.copy() if positions is None else positions[picks]
        if not return_utilities:
            return indices
        utilities = _utilities(score(probs, self.criterion, **shared), picks)
        if positions is None:
            return indices, utilities
        spread = np.full((batch_size, len(y)), np.nan)
        spread[:, positions] = utilities
        return indices, spread

    def _check(
        self, X: Any, y: Any, candidates: Any, batch_size: int, return_utilities: bool
    ) -> tuple[NDArray[Any], Ints | None, int]:
        """The labels, the candidates' positions (None if they are rows) and the batch size."""
        are_rows = candidates is not None and (
            sparse.issparse(candidates) or np.ndim(candidates) > 1
        )
        if candidates is None:
            if is_labeled(np.asarray(y), self.missing_label).all():
                raise ValueError("y has no missing label: every sample is already labelled")
        elif count_rows(candidates) == 0:
            raise ValueError("candidates is empty")
        elif not are_rows:
            candidates = _positions(candidates)

        # The base class would turn the rows into a finite float array. What rows may hold is for
        # the ensemble to say, so the base class sees only how many there are.
        stand_in = np.zeros((count_rows(candidates), 1)) if are_rows else candidates
        _, y, checked, batch_size, _ = self._validate_data(
            np.zeros((count_rows(X), 1)), y, stand_in, batch_size, return_utilities, reset=True
        )
        shape = getattr(X, "shape", None) or np.shape(X[:1])
        self.n_features_in_ = shape[1] if len(shape) > 1 else None
        if candidates is None:
            checked = np.flatnonzero(~is_labeled(y, self.missing_label_))
        return y, None if are_rows else checked, batch_size

    def _fit(self, ensemble: Any, X: Any, y: NDArray[Any], sample_weight: Any) -> Any:
        """A fitted clone, or None while fewer than two classes have been seen."""
        if sample_weight is not None and np.shape(sample_weight) != y.shape:
            raise ValueError(f"sample_weight has shape {np.shape(sample_weight)}, not {y.shape}")
        is_list = isinstance(ensemble, list | tuple)
        models = [clone(model) for model in (ensemble if is_list else [ensemble])]
        for model in models:
            if isinstance(model, SkactivemlClassifier):
                check_equal_missing_label(model.missing_label, self.missing_label_)
        if self._count_classes(y) < 2:
            return None

        labelled = np.flatnonzero(is_labeled(y, self.missing_label_))
        for model in models:
            if isinstance(model, SkactivemlClassifier):
                rows, labels, kept = X, y, np.arange(len(y))
            else:  # `tolist` drops the object dtype that None as a missing label brings
                rows, labels, kept = _rows(X, labelled), np.array(y[labelled].tolist()), labelled
            if sample_weight is None:
                model.fit(rows, labels)
            else:
                model.fit(rows, labels, sample_weight=np.asarray(sample_weight)[kept])
        return models if is_list else models[0]

    def _failed(self, fitted: Any, y: NDArray[Any]) -> bool:
        """Whether a `SklearnClassifier` swallowed an error in `fit`, and so has no members."""
        failed = isinstance(fitted, SklearnClassifier) and not vars(fitted).get("is_fitted_", True)
        if failed and self._count_classes(y) >= 2:
            warnings.warn("the ensemble could not be fitted, so the pick is random", stacklevel=3)
        return failed

    def _count_classes(self, y: NDArray[Any]) -> int:
        return len(set(y[is_labeled(y, self.missing_label_)].tolist()))


def _positions(candidates: Any) -> Ints:
    positions = np.asarray(candidates)
    if positions.dtype.kind not in "iu":
        raise TypeError(
            f"candidates must be integer positions or rows, not a 1-D array of {positions.dtype}"
        )
    if (positions < 0).any():
        first = int((positions < 0).argmax())
        raise ValueError(f"candidates[{first}] is {positions[first]}, but positions start at 0")
    return positions


def _rows(X: Any, positions: Ints) -> Any:
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, positions)


def _members(ensemble: Any, X: Any) -> tuple[Floats, Floats]:
    """`from_ensemble`, seeing through a `SklearnClassifier` and keeping all of its classes."""
    if not isinstance(ensemble, SklearnClassifier):
        return from_ensemble(ensemble, X)
    # `vars`, because the wrapper forwards unknown attributes and changes itself when asked
    # whether it is fitted. Its own `fit` hands the estimator a plain array.
    inner = vars(ensemble).get("estimator_", ensemble.estimator)
    as_fitted = X if hasattr(inner, "feature_names_in_") or sparse.issparse(X) else np.asarray(X)
    seen, weights = from_ensemble(inner, as_fitted)
    classes = np.unique(inner.classes_ if ensemble.classes is None else ensemble.classes)
    probs = np.zeros((*seen.shape[:2], len(classes)))
    probs[:, :, np.searchsorted(classes, inner.classes_)] = seen
    return probs, weights


def _utilities(scores: Floats, picks: Ints) -> Floats:
    utilities = np.empty((len(picks), len(scores)))
    for i, pick in enumerate(picks):
        cap = np.nextafter(scores[pick], -np.inf)
        utilities[i] = np.where(scores > scores[pick], cap, scores)
        utilities[i, picks[:i]] = np.nan
    return utilities
