"""A scikit-learn classifier and regressor that also say which rows to label next."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._extras import require
from fastmocu._features.reading import is_frame
from fastmocu._features.sparse_rows import is_sparse
from fastmocu._labels.tags import sets_of
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion, _resolve
from fastmocu.interop import _process
from fastmocu.interop._rows import HashedRows
from fastmocu.interop._strategy import numbered
from fastmocu.interop._wrappers import draw_seed
from fastmocu.learner import Learner
from fastmocu.models import GaussianProcess, GaussianRegression

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["MOCUClassifier", "MOCURegressor"]

_MATRIX: dict[str, Any] = dict(accept_sparse="csr", dtype=np.float64)


class _Estimator(BaseEstimator):
    """The parameters, checks and `query` that the classifier and the regressor share."""

    def __init__(self, criterion: str | Criterion = "wmocu", random_state: Any = None) -> None:
        self.criterion = criterion
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learner")

    def query(self, X_pool: Any, batch_size: int = 1) -> Ints:
        """The rows whose labels are expected to reduce the error on `X_pool` most.

        It works before `fit` too, and leaves the classifier as it was. The labels are fitted anew,
        with the features scaled over the pool and the labelled rows together.

        Parameters
        ----------
        X_pool : array_like, sparse matrix or data frame
            The rows to choose from. Any that equal a labelled row are picked last.
        batch_size : int
            How many to pick.

        Returns
        -------
        ndarray of int, shape (batch_size,)
            Positions in `X_pool`, in the order picked.
        """
        is_fitted = self.__sklearn_is_fitted__()
        if is_fitted:
            X_pool = self._checked(X_pool)
        elif not is_frame(X_pool):
            X_pool = check_array(X_pool, input_name="X_pool", **_MATRIX)
        given = HashedRows.read(X_pool, "X_pool")
        task = _process.QueryData(given, np.empty(0, np.int64), [], np.arange(given.size))
        if is_fitted:
            pool, labelled = given.merged(self._rows, "the fitted X", np.zeros(given.size, bool))
            task = _process.QueryData(pool, labelled, self._told.tolist(), task.candidates, given)
            if self._told.ndim == 2:
                tags = range(self._told.shape[1])
                task = task._replace(labels=sets_of(self._told != 0, tags), n_tags=len(tags))
            new = np.flatnonzero(~np.isin(pool.keys[: given.size], pool.keys[labelled]))
            if len(new) >= _checks.count(batch_size, "batch_size"):
                task = task._replace(candidates=new)  # or `Find` would pick its own finds first
        # One seed for every round would draw the same positions, so neighbours in a shrinking pool.
        entropy = draw_seed(check_random_state(self.random_state)), len(task.labels)
        seed = np.random.default_rng(entropy)
        task = task._replace(is_numeric=isinstance(self, RegressorMixin))
        criterion = self.criterion
        if not task.is_numeric:
            criterion = numbered(criterion, self.classes_.tolist() if is_fitted else [])
        return task.candidates[_process.query(task, criterion, batch_size, seed=seed)[0]]

    def _begin_fit(self, X: Any, y: Any, **checks: Any) -> tuple[HashedRows, NDArray[Any]]:
        self.__dict__.pop("_learner", None)  # a fit that fails must not leave parts of two
        _resolve(self.criterion)
        y = validate_data(self, y=y, **checks)
        X = self._checked(X, reset=True)
        check_consistent_length(X, y)
        return HashedRows.read(deepcopy(X) if is_frame(X) else X, "X"), y

    def _end_fit(self, model: Any, rows: HashedRows, told: NDArray[Any]) -> None:
        learner = Learner(model)
        learner.tell(np.arange(len(told)), told)
        self._rows, self._told, self._learner = rows, told, learner

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """Apply scikit-learn's checks, but leave the cells of a frame for the model to check."""
        return validate_data(self, X, reset=reset, skip_check_array=is_frame(X), **_MATRIX)


class MOCUClassifier(ClassifierMixin, _Estimator):
    """`fastmocu.models.GaussianProcess` as a scikit-learn classifier, with a `query` method.

    It takes arrays, sparse matrices, and data frames with words, dates and gaps. It scales the
    features itself. `y` may be a matrix of tags, with a column of 0 and 1 for each.

    Parameters
    ----------
    criterion : str or criterion
        What `query` ranks rows by, as in `fastmocu.score`.
    random_state : int or RandomState, optional
        Breaks ties in `query`. The fit is not random.

    Attributes
    ----------
    classes_ : ndarray of shape (C,)
        The labels seen in `fit`, sorted, or the numbers of the tags.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` had column names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastmocu.interop.sklearn import MOCUClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> classifier = MOCUClassifier(random_state=0)
    >>> first = classifier.query(X, batch_size=12)
    >>> classifier.fit(X[first], y[first]).score(X, y) > 0.8
    True
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from these labelled rows, and from no earlier ones. One class is enough."""
        y = y.toarray() if is_sparse(y) else y
        if isinstance(y, list) and len({np.shape(own) for own in y}) > 1:
            raise ValueError("y lists each row's tags. Make it a matrix, by MultiLabelBinarizer")
        has_tags = np.shape(np.asarray(y))[1:] not in ((), (1,))
        rows, y = self._begin_fit(X, y, multi_output=has_tags)
        check_classification_targets(y)
        if has_tags:
            self._end_fit(GaussianProcess(rows.data, y.shape[1], multilabel=True), rows, y.copy())
            self.classes_ = np.arange(y.shape[1])
            return self
        classes, codes = np.unique(y, return_inverse=True)
        self._end_fit(
            GaussianProcess(rows.data, len(classes) if len(classes) > 1 else None), rows, codes
        )
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Posterior mean probabilities, [n, C], in the order of `classes_`."""
        check_is_fitted(self)
        return self._learner.predict_proba(self._checked(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row, or its tags as `fit` was given them."""
        check_is_fitted(self)
        if self._told.ndim == 2:
            return self._learner.predict(self._checked(X)).astype(self._told.dtype)
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class MOCURegressor(RegressorMixin, _Estimator):
    """`fastmocu.models.GaussianRegression` as a scikit-learn regressor, with a `query` method.

    It takes the data and the parameters of `MOCUClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastmocu.interop.sklearn import MOCURegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> regressor = MOCURegressor(random_state=0)
    >>> first = regressor.query(X, batch_size=40)
    >>> regressor.fit(X[first], y[first]).score(X, y) > 0.3
    True
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from these measured rows, and from no earlier ones."""
        rows, y = self._begin_fit(X, y, y_numeric=True)
        self._end_fit(GaussianRegression(rows.data), rows, y.astype(np.float64))
        return self

    def predict(self, X: Any) -> Floats:
        """The posterior mean of each row's value."""
        check_is_fitted(self)
        return self._learner.predict(self._checked(X))

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """The ends between which a new measurement of each row lies, with the chance `level`."""
        check_is_fitted(self)
        return self._learner.predict_interval(self._checked(X), level)
