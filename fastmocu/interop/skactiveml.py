"""A query strategy for scikit-activeml."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastmocu import _checks
from fastmocu._extras import require
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion
from fastmocu.interop import _process
from fastmocu.interop._ensembles import Members, from_ensemble, members_of
from fastmocu.interop._rows import HashedRows, check_like, count_rows, one_label_per_row
from fastmocu.interop._strategy import loss_for_labels, query_members, random_picks
from fastmocu.interop._wrappers import (
    as_list,
    draw_seed,
    fit_failed,
    is_frozen,
    is_regressor,
    layers,
    seed_in_place,
)

require("skactiveml", "skactiveml")

from skactiveml.base import SingleAnnotatorPoolQueryStrategy, SkactivemlClassifier  # noqa: E402
from skactiveml.utils import check_equal_missing_label, check_type, is_labeled  # noqa: E402
from sklearn.base import clone  # noqa: E402
from sklearn.utils import _safe_indexing  # noqa: E402  (public, despite its name)

__all__ = ["MOCUSampling"]


class MOCUSampling(SingleAnnotatorPoolQueryStrategy):
    """Query the samples whose labels are expected to reduce the error most.

    It needs no classifier: it fits `fastmocu.models.GaussianProcess` to the labels, and goes on
    from that fit while the rows and the earlier labels stay the same. Given an ensemble, it
    reweights the members instead. For a regression problem it fits `GaussianRegression`.

    Parameters
    ----------
    criterion : str or criterion
        As in `fastmocu.score`, but `Find` takes a label as it is in ``y``.
    missing_label : scalar or str or None
        The value that marks an unlabelled sample in ``y``.
    random_state : int or RandomState, optional
        Breaks ties. With an ensemble, it also draws the picks until two classes have been seen,
        and seeds the clone that `query` fits, wherever a ``random_state`` in it is None.
    batch_rule : {"greedy", "top", "power"}
        As in `fastmocu.select`.
    loss : array_like of shape (C, C), optional
        ``loss[true, predicted]``, with the classes in sorted order. The default is the
        ``cost_matrix`` of a scikit-activeml classifier, if it has one and the criterion takes a
        loss, and otherwise 0-1 loss. That also stands in, with a warning, while the model
        lacks a class. A ``SklearnClassifier`` that was given ``classes`` lacks none.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from fastmocu.interop.skactiveml import MOCUSampling
    >>> X, truth = load_iris(return_X_y=True)
    >>> y = np.full(len(X), np.nan)
    >>> strategy = MOCUSampling(random_state=0)
    >>> for _ in range(3):
    ...     picks = strategy.query(X, y, batch_size=4)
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
        ensemble: Any = None,
        fit_ensemble: bool = True,
        sample_weight: Any = None,
        candidates: Any = None,
        batch_size: int = 1,
        return_utilities: bool = False,
        X_eval: Any = None,
        reg: Any = None,
        fit_reg: bool = True,
    ) -> Ints | tuple[Ints, Floats]:
        """Pick the next samples to label.

        Parameters
        ----------
        X : array_like
            Labelled and unlabelled samples, in any form that the ensemble accepts. With none, an
            array, a sparse matrix or a data frame. Rows with several axes are flattened.
        y : array_like of shape (len(X),)
            Their labels, with `missing_label` where there is none.
        ensemble : ensemble or list of classifiers, optional
            Whatever `fastmocu.from_ensemble` accepts. It is never changed. By default a Gaussian
            process chooses the queries.
        fit_ensemble : bool
            Whether to fit a clone of the ensemble on `X` and `y`. If not, it must be fitted.
        sample_weight : array_like of shape (len(X),), optional
            Row weights for that fit. With no ensemble, those of labelled rows must be 1.
        candidates : array_like, optional
            Positions in `X`, or rows like those of `X`. The default is the unlabelled samples.
            Negative positions count from the end.
        batch_size : int
            How many to pick. More than there are candidates warns and picks them all.
        return_utilities : bool
            Whether to return the utilities too.
        X_eval : array_like, optional
            The rows whose predictions matter. The default is `X`.
        reg, fit_reg : optional
            A regressor, here or as `ensemble`, says that the labels are measurements. So do labels
            with fractions, but a stray one among classes is an error. The regressor itself is
            neither fitted nor used.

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
        check_like(X, X_eval=X_eval, candidates=candidates if positions is None else None)
        options: dict[str, Any] = dict(
            batch_size=batch_size, batch_rule=self.batch_rule, loss=self.loss
        )
        options["seed"] = draw_seed(self.random_state_)
        if any(map(is_regressor, as_list(ensemble))):
            ensemble, reg = None, ensemble
        if reg is not None and ensemble is not None:
            raise ValueError("give an ensemble of classifiers or a regressor, but not both")
        if ensemble is None:
            task = self._task(X, y, sample_weight, candidates, positions, X_eval)
            task = task._replace(is_numeric=reg is not None or _are_measurements(task.labels))
            if not task.is_numeric:
                options["loss"] = loss_for_labels(self.loss, self.criterion, None, task.n_classes)
            picks, scores = _process.query(
                task, self.criterion, owner=self, score_all=return_utilities, **options
            )
        else:
            fitted = self._fit(ensemble, X, y, sample_weight) if fit_ensemble else ensemble
            if (found := self._samples(fitted, X, y, candidates, positions, X_eval)) is None:
                n_candidates = count_rows(candidates if positions is None else positions)
                picks, scores = random_picks(n_candidates, self.criterion, **options)
            else:
                members, options["targets"] = found
                picks, scores = query_members(
                    fitted, members, self.criterion, score_all=return_utilities, **options
                )

        indices = picks if positions is None else positions[picks]
        if not return_utilities:
            return indices
        if positions is None:
            return indices, _utilities(scores, picks)
        utilities = np.full((batch_size, len(y)), np.nan)
        utilities[:, positions] = _utilities(scores, picks)
        return indices, utilities

    def _check(
        self, X: Any, y: Any, candidates: Any, batch_size: int, return_utilities: bool
    ) -> tuple[NDArray[Any], Ints | None, int]:
        """The labels, the candidates' positions (None if they are rows) and the batch size."""
        y = one_label_per_row(y, "y")
        if self.missing_label is None:
            y = _with_gaps_as_none(y)
        are_rows = candidates is not None and (
            sparse.issparse(candidates) or np.ndim(candidates) > 1
        )
        if candidates is None:
            if is_labeled(np.asarray(y), self.missing_label).all():
                raise ValueError(
                    "y has no missing label: every sample is already labelled, unless gaps are "
                    f"marked otherwise than by missing_label={self.missing_label!r}"
                )
        elif count_rows(candidates) == 0:
            raise ValueError("candidates is empty")
        elif not are_rows:
            candidates = _positions(candidates, count_rows(X))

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

    def _task(
        self,
        X: Any,
        y: NDArray[Any],
        sample_weight: Any,
        candidates: Any,
        positions: Ints | None,
        X_eval: Any,
    ) -> _process.QueryData:
        """Put the arguments of `query` in the form that the Gaussian process takes."""
        has_label = is_labeled(y, self.missing_label_)
        _check_weights(sample_weight, y)
        if sample_weight is not None and (np.asarray(sample_weight)[has_label] != 1).any():
            raise ValueError(
                "sample_weight cannot be honoured with no ensemble, as the Gaussian process counts "
                "every label once. Leave it out, or pass an ensemble"
            )
        pool = given = HashedRows.read(X, "X")
        targets = None if X_eval is None else HashedRows.read(X_eval, "X_eval")
        if positions is None:
            rows = HashedRows.read(candidates, "candidates")
            pool, positions = given.merged(rows, "candidates", ~has_label)
            targets = given if targets is None and pool.size > given.size else targets
        labelled = np.flatnonzero(has_label)
        return _process.QueryData(pool, labelled, y[labelled].tolist(), positions, targets)

    def _fit(self, ensemble: Any, X: Any, y: NDArray[Any], sample_weight: Any) -> Any:
        """A fitted clone, or None while fewer than two classes have been seen."""
        _check_weights(sample_weight, y)
        models = [clone(model) for model in as_list(ensemble)]
        if models and all(map(is_frozen, models)):
            return ensemble  # it keeps the fit that it came with, so it needs no labels
        for model in models:
            if isinstance(model, SkactivemlClassifier):
                check_equal_missing_label(model.missing_label, self.missing_label_)
        if self._count_classes(y) < 2:
            return None

        seed_in_place(models, self.random_state_)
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
        return models if isinstance(ensemble, list | tuple) else models[0]

    def _samples(
        self,
        fitted: Any,
        X: Any,
        y: NDArray[Any],
        candidates: Any,
        positions: Ints | None,
        X_eval: Any,
    ) -> tuple[Members, Floats] | None:
        """Return the members' predictions for the candidates, and their probabilities [T, S, C]
        for the targets.

        None while the ensemble has learnt nothing, so that the pick must be random.
        """
        is_cold_start = self._count_classes(y) < 2
        if fitted is None or (is_cold_start and any(map(fit_failed, layers(fitted)))):
            return None
        members = members_of(fitted, X if X_eval is None else X_eval)
        targets = members.probs
        if positions is None:
            probs, _ = from_ensemble(fitted, candidates)
        elif X_eval is None:
            probs = targets[positions]
        else:
            probs, _ = from_ensemble(fitted, _rows(X, positions))
        # An ensemble that the caller fitted may know more than `y`. If so, its members differ.
        if is_cold_start and (probs == probs[:, :1]).all():
            return None
        return members._replace(probs=probs), targets

    def _count_classes(self, y: NDArray[Any]) -> int:
        return len(set(y[is_labeled(y, self.missing_label_)].tolist()))


def _are_measurements(labels: list[Any]) -> bool:
    """Whether fractions show the labels to be measurements. A few among classes are an error."""
    fractions = [label for label in labels if isinstance(label, float) and not label.is_integer()]
    if not fractions:
        return False
    whole, n_whole = set(labels) - set(fractions), len(labels) - len(fractions)
    recur = n_whole > len(whole) or whole == {0, 1}
    are_stray = len(set(fractions)) == 1 or n_whole >= 4 * len(fractions)
    # Measurements often share one whole value, such as a floor of 0.
    if recur and are_stray and (len(whole) > 1 or set(fractions) == {0.5}):
        raise ValueError(
            f"y holds {fractions[0]} among whole numbers that look like classes. Correct that "
            "label, or pass a regressor as reg if the labels are measurements"
        )
    return True


def _with_gaps_as_none(y: Any) -> Any:
    """Undo what pandas does to a None among labels, which is to turn it into NaN or NA."""
    labels, na = np.array(y, object), getattr(sys.modules.get("pandas"), "NA", None)
    gaps = np.array([label is na or label != label for label in labels.flat], bool)
    return np.where(gaps, np.array(None), labels) if gaps.any() else y


def _check_weights(sample_weight: Any, y: NDArray[Any]) -> None:
    if sample_weight is not None and np.shape(sample_weight) != y.shape:
        raise ValueError(f"sample_weight has shape {np.shape(sample_weight)}, not {y.shape}")


def _positions(candidates: Any, n_rows: int) -> Ints:
    """The candidates' positions, with negative ones counted from the end."""
    positions = np.asarray(candidates)
    if positions.dtype.kind not in "iu":
        raise TypeError(
            f"candidates must be integer positions or rows, not a 1-D array of {positions.dtype}"
        )
    outside = (positions < -n_rows) | (positions >= n_rows)
    _checks.refuse(outside, positions, "candidates", f"X has only {n_rows} rows")
    return positions.astype(np.int64) % n_rows


def _rows(X: Any, positions: Ints) -> Any:
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, positions)


def _utilities(scores: Floats, picks: Ints) -> Floats:
    """A row of scores for each pick, with its largest entry at the pick, as `query` describes."""
    utilities = np.empty((len(picks), len(scores)))
    for i, pick in enumerate(picks):
        cap = np.nextafter(scores[pick], -np.inf)
        utilities[i] = np.where(scores > scores[pick], cap, scores)
        utilities[i, picks[:i]] = np.nan
    return utilities
