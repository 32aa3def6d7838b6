"""A Gaussian process for measured numbers that needs no tuning."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks, _tuning
from fastmocu._gaussian import number_fit
from fastmocu._gaussian.exact_labels import ExactLabels
from fastmocu._gaussian.fit import HYPERPARAMETER_LABELS, cavities
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.likelihoods.numbers import NumberLikelihood
from fastmocu._gaussian.outliers import finds
from fastmocu._gaussian.pool_fit import PoolFit
from fastmocu._gaussian.posterior import LatentRows, Process
from fastmocu._gaussian.preparation import Preparation
from fastmocu._gaussian.value_scale import Limits
from fastmocu._labels.training import Training
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._storage import State
from fastmocu._types import Floats, Ints, Mask, Seed
from fastmocu.criteria import Criterion
from fastmocu.models._base import Knowledge, Outline
from fastmocu.models._process_model import ProcessModel

_LARGEST = 1e60  # a score is a square, and the search squares it again
_CHECKED, _NEIGHBOURS = 16, 3  # the latest finds that were set aside, and rows asked near each
_OUTLIERS_PART = 0.9  # the most of an interval's misses that may go to outliers


class GaussianRegression(ProcessModel):
    """A Gaussian process that is told numbers.

    It learns its kernel and its noise, straightens skewed values, and sets outliers aside. It
    predicts nothing past a floor or a ceiling that many labels share. With no threshold, `predict`
    gives the mean, and `mocu` is the targets' mean posterior variance.

    Parameters
    ----------
    X, targets, target_weights, length_scale, standardize
        As for `GaussianProcess`.
    threshold : float, optional
        Predict whether a row's value is above this. `predict` then gives booleans, and
        `predict_proba`, `mocu`, a `loss` and the scores all refer to that question. A value equal
        to the threshold is not above it.
    noise : float, optional
        The standard deviation of a measurement. By default it is learned. 0 means that values are
        exact, as a simulator's are, and `predict` then never contradicts one.
    bounds : (low, high), optional
        Limits that no value can pass, such as (0, 100) for a percentage. Either may be infinite.
        Predictions, intervals and samples stay within them, and a label outside them is refused.

    Examples
    --------
    >>> import numpy as np, fastmocu as fm
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> learner = fm.Learner(fm.models.GaussianRegression(X), seed=0)
    >>> for _ in range(3):
    ...     rows = learner.ask(4).indices
    ...     learner.tell(rows, np.sin(X[rows, 0]))
    >>> learner.predict([[1.5], [4.7]]).round(1)
    array([ 1., -1.])
    """

    def __init__(
        self,
        X: ArrayLike,
        *,
        threshold: float | None = None,
        noise: float | None = None,
        bounds: ArrayLike | None = None,
        targets: ArrayLike | None = None,
        target_weights: ArrayLike | None = None,
        length_scale: ArrayLike | None = None,
        standardize: bool = True,
    ) -> None:
        self._take_settings(threshold, noise, bounds)
        standardize, tuning = _checks.flag(standardize, "standardize"), _tuning.current()
        preparation, pool = Preparation.of(
            X, length_scale, standardize, tuning, numeric=True, exact=self._noise == 0
        )
        fit = PoolFit.of(preparation, pool, targets, target_weights, self._kind, False, tuning)
        self._knowledge = Knowledge(Training(), fit, self._outline_of(fit))

    def sample(
        self, X: ArrayLike | None = None, *, n_samples: int | None = None, seed: Seed = None
    ) -> tuple[Floats, Floats]:
        """Values [n, n_samples] of functions drawn from the posterior, and their equal weights.

        The values are in the user's units, and have no noise. The arguments are as for
        `GaussianProcess.sample`.

        Examples
        --------
        >>> import fastmocu as fm
        >>> model = fm.models.GaussianRegression([[0.0], [1.0], [3.0]])
        >>> model.sample(n_samples=100, seed=0)[0].shape
        (3, 100)
        """
        values, weights = self._draws(X, n_samples, seed)
        return values[..., 0], weights

    def _take_settings(self, threshold: Any, noise: Any, bounds: Any) -> None:
        self._bounds = _checked_bounds(bounds)
        self._threshold = None if threshold is None else self._within(threshold, "threshold")
        self._noise = None if noise is None else _measurement(noise, "noise")
        if (self._noise or 0) < 0:
            raise ValueError(f"noise is a standard deviation, so it cannot be {noise}")
        kind = NumberLikelihood(self._threshold, self._noise == 0, limits=self._limits(Training()))
        self._kind = number_fit.unlearned(kind, self._noise)

    def _limits(self, log: Training) -> Limits:
        return Limits.of(log.rows, log.values, self._threshold, self._bounds)

    def _within(self, value: Any, name: str) -> float:
        number, (low, high) = _measurement(value, name), self._bounds
        if not low <= number <= high:
            raise ValueError(f"{name} is {value}, which is outside the bounds {low:g} to {high:g}")
        return number

    def _outline_of(self, fit: PoolFit) -> Outline:
        classes = np.array([] if self._threshold is None else [False, True], bool)
        outline = Outline(len(fit.pool.stored), np.empty(0), classes, is_numeric=True)
        return replace(outline, threshold=self._threshold, bounds=self._bounds)

    @property
    def _likelihood(self) -> NumberLikelihood:
        likelihood = self._fit.process.likelihood
        assert isinstance(likelihood, NumberLikelihood)
        return likelihood

    def _outcomes_of(self, labels: list[Any]) -> Floats:
        try:
            values = [_measurement(y, f"labels[{i}]") for i, y in enumerate(labels)]
        except (TypeError, ValueError) as error:
            raise ValueError(f"{error}. For a row that gave no value, use skip") from None
        return np.array([self._within(y, f"labels[{i}]") for i, y in enumerate(values)])

    def _as_told(self, log: Training) -> Floats:
        return log.values

    def _fitted(self, log: Training, outline: Outline | None = None) -> Floats:
        return log.values

    def _loss(
        self, matrix: Floats | None, criterion: Criterion, knowledge: Knowledge[PoolFit]
    ) -> Loss:
        if matrix is not None and self._threshold is None:
            raise ValueError("loss is about classes, so the model needs a threshold")
        return super()._loss(matrix, criterion, knowledge)

    def _unfitted(self, fit: PoolFit, outline: Outline) -> Process:
        return fit.unfitted(self._kind, False)

    def _refitted(
        self, fit: PoolFit, start: Process, log: Training, progress: Progress, labels: Any = None
    ) -> PoolFit:
        assert isinstance(start.likelihood, NumberLikelihood)
        start = start._replace(likelihood=replace(start.likelihood, limits=self._limits(log)))

        def learn(new: PoolFit, start: Process) -> Process:
            exact = new.tuning.exact_labels
            return number_fit.refitted(start, new.labelled, log, self._noise, exact, progress)

        return fit.refitted(learn, start, log, progress)

    def _fit_with(self, rows: Ints, outcomes: Any, labels: Training, progress: Progress) -> PoolFit:
        fit, earlier = self._with_labelled(rows, labels), labels.values[: -len(rows)]
        alike = len(earlier) and bool(np.ptp(earlier)) == bool(np.ptp(labels.values))
        if not fit.is_due() and alike and self._limits(labels) == self._likelihood.limits:
            sites, surprising = number_fit.new_sites(fit.process, fit.unfitted_rows, outcomes)
            if surprising and len(labels) > HYPERPARAMETER_LABELS:
                surprising = bool(finds(labels.values, self._threshold)[-len(rows) :].any())
            if not surprising:
                return fit.extended(sites, progress)
        return self._refitted(fit, fit.process, labels, progress)

    def _scored_fit(self, sought: int | None) -> PoolFit:
        """A search checks each find that was set aside, by expecting the same of its neighbours."""
        log, fit, _ = self._knowledge
        if sought is None or self._threshold is None:
            return fit
        places = np.flatnonzero(self._set_aside() & ((log.values > self._threshold) == sought))
        if not len(places := places[-_CHECKED:]):
            return fit
        # The learned kernel has not seen the find, and may ignore the inputs that lead to it.
        rows, prior = fit.posterior.candidates, fit.unfitted(self._kind, False).prior
        pool, found = prior.placed(rows.features), prior.placed(fit.labelled[places])
        distances = prior.variances(pool) - 2 * prior.between(found, pool)
        nearest, mean = np.argsort(distances)[:, : 1 + _NEIGHBOURS], rows.moments.mean.copy()
        mean[nearest, 0] = self._likelihood.scale.latent(log.values[places, None])
        rows = rows._replace(moments=rows.moments._replace(mean=mean))
        return fit._replace(posterior=fit.posterior._replace(candidates=rows))

    def _predicted(
        self, of_moments: Callable[[Moments], Floats], of_values: Callable[[Floats], Floats], X: Any
    ) -> Floats:
        """A function of each row's moments, or of its value if that is known exactly."""
        log, fit, _ = self._knowledge
        exact = ExactLabels.of(fit.labelled, log.values) if self._noise == 0 else None
        return fit.predicted(partial(_of_rows, of_moments, of_values, exact), X)

    def _predict_proba(self, X: Any) -> Floats:
        if self._threshold is None:
            raise TypeError(
                "with no threshold, the model predicts numbers and has no classes. Use "
                "predict_interval, or give it a threshold"
            )
        return self._predicted(
            partial(_chances, self._likelihood), partial(_sides, self._threshold), X
        )

    def _predict(self, X: Any, loss: Loss) -> NDArray[Any]:
        return self._means(X) if self._threshold is None else super()._predict(X, loss)

    def _means(self, X: Any) -> Floats:
        self._require_a_value()
        return self._predicted(self._likelihood.mean, np.asarray, X)

    def _interval(self, X: Any, level: float) -> Floats:
        self._require_a_value()
        (log, fit, _), likelihood = self._knowledge, self._likelihood
        # New measurements are outliers as often as the labels were. The interval may miss the
        # farthest of those, must reach the others, and so has fewer misses left for the rest.
        aside = np.flatnonzero(self._set_aside())
        misses = log.values[aside] - likelihood.mean(fit.process.moments(fit.labelled[aside]))
        missed = min(len(aside), int(_OUTLIERS_PART * (1 - level) * len(log)))
        reached = np.r_[0, misses[np.argsort(abs(misses))][: len(aside) - missed]]
        level = 1 - ((1 - level) * len(log) - missed) / (len(log) - len(aside))
        ends = self._predicted(partial(likelihood.interval, level=max(level, 0)), _both_ends, X)
        return np.clip(ends + np.r_[reached.min(), reached.max()], *likelihood.limits[:2])

    def _pool_predictions(self) -> Floats:
        return (self._means if self._threshold is None else self._predict_proba)(self._fit.pool)

    def _left_out_class_chances(self) -> Floats:
        assert self._threshold is not None
        log, fit, _ = self._knowledge
        above = self._likelihood.forecast(cavities(fit.process, fit.labelled)).probs[:, 1]
        return np.where(log.values > self._threshold, above, 1 - above)

    def _set_aside(self) -> Mask:
        log, fit, _ = self._knowledge
        return number_fit.set_aside(fit.process, fit.labelled, log.values)

    def _require_a_value(self) -> None:
        if not len(self._knowledge.labels):
            raise ValueError("no value is known yet, outside any audit: tell one first")

    def _state(self) -> State:
        bounds = [end if np.isfinite(end) else None for end in self._bounds]  # JSON has no infinity
        settings = {"threshold": self._threshold, "noise": self._noise, "bounds": bounds}
        return settings | self._fit.state()

    @classmethod
    def _from_state(cls, state: State, history: Training) -> Self:
        model = cls.__new__(cls)
        model._take_settings(state["threshold"], state["noise"], state.get("bounds"))
        kind = replace(model._kind, limits=model._limits(history))
        fit = PoolFit.from_state(state, history.rows, kind, _tuning.current())
        model._knowledge = Knowledge(history, fit, model._outline_of(fit))
        return model


def _measurement(value: Any, name: str) -> float:
    """The value as a finite float. Unlike `_checks.number`, this takes a bool or a `Decimal`."""
    value = (
        value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
    )
    if not isinstance(value, numbers.Number) or isinstance(value, complex):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number: Any = value
    if number != number or abs(number) > _LARGEST:
        raise ValueError(f"{name} is {value}, but must be finite, and within {_LARGEST:g} of 0")
    return float(number)


def _checked_bounds(bounds: Any) -> tuple[float, float]:
    """The bounds as two floats. An end that is None becomes infinite."""
    try:
        low, high = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}") from None
    low = -np.inf if low is None or np.array_equal(low, -np.inf) else _measurement(low, "bounds[0]")
    high = (
        np.inf if high is None or np.array_equal(high, np.inf) else _measurement(high, "bounds[1]")
    )
    if low >= high:
        raise ValueError(f"bounds are {bounds!r}, but the low end must be below the high end")
    return low, high


def _of_rows(
    of_moments: Callable[[Moments], Floats],
    of_values: Callable[[Floats], Floats],
    exact: ExactLabels | None,
    rows: LatentRows,
) -> Floats:
    found = rows.moments.in_chunks(of_moments)
    if exact is not None and len((known := exact.among(rows.features))[1]):
        found[known[0]] = of_values(known[1])
    return found


def _chances(likelihood: NumberLikelihood, moments: Moments) -> Floats:
    return likelihood.forecast(moments).probs


def _both_ends(values: Floats) -> Floats:
    return np.c_[values, values]


def _sides(threshold: float, values: Floats) -> Floats:
    return np.c_[values <= threshold, values > threshold].astype(float)
