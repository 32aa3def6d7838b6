"""A user's own likelihood, with named parameters."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks, _limits
from fastmocu._features.drift import DriftTest, Sketch, plain_sketch, plain_test
from fastmocu._features.matrices import Scaling, column_names, in_pool_order
from fastmocu._features.reading import Reading
from fastmocu._labels.classes import class_labels
from fastmocu._labels.training import Counts, Training, count_table
from fastmocu._limits import check_copy, check_draws
from fastmocu._progress import Progress
from fastmocu._samples.pool import Pool
from fastmocu._samples.posterior import Posterior
from fastmocu._sampling import evenly, with_new_share
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Ints, Seed
from fastmocu.models._base import Knowledge, Outline, refuse_given
from fastmocu.models._hypotheses.adequacy import grid_fault, labels_fit
from fastmocu.models._hypotheses.function import Fingerprint, UserFunction
from fastmocu.models._hypotheses.grid import GridPosterior
from fastmocu.models._hypotheses.prior import Hypotheses, JointPrior
from fastmocu.models._hypotheses.samples import SampledPosterior
from fastmocu.models._inference.smc import Impossible
from fastmocu.models._sampled import ScoredOnSamples

ParameterPosterior = GridPosterior | SampledPosterior

_JUDGED = np.linspace(0.02, 0.98, 24)  # the hypotheses at these quantiles are tested for fit
_MISFIT = (
    "the labels do not fit the likelihood at any values that the prior allows, so no interval "
    "holds. Check the units of X, widen the prior, make a grid finer, or allow for lapses"
)


class ParameterSummary(NamedTuple):
    """A parameter's posterior mean and standard deviation, and an equal-tailed interval."""

    mean: float
    sd: float
    low: float
    high: float


class _ParametricFit(NamedTuple):
    parameters: ParameterPosterior
    values: Hypotheses  # those that are scored
    posterior: Posterior


class Parametric(ScoredOnSamples[_ParametricFit]):
    """Your own likelihood function, with a prior on each of its named parameters.

    Parameters
    ----------
    likelihood : callable
        ``likelihood(x, **parameters)`` gets rows of `X` and an array [S] for each parameter. It
        returns P(outcome 1) as [len(x), S], or every outcome's probability as [len(x), S, C].
    X : array_like, [N, D] or [N]
        The candidate trials, which are copied.
    prior : dict
        For each name: grid values, a pair (values, weights), or a frozen SciPy distribution. If
        all are discrete, every combination has an exact weight. Otherwise samples are moved.
    goal : callable, optional
        What is to be predicted, in the same form. It may return booleans, or `ActionCosts`: of
        shape [S, A] for one decision, or [len(x), S, A] for one at each row. The default is the
        likelihood.
    targets : like `X`, optional
        The rows at which the goal matters. The default is `X`, with any rows added to it.
    target_weights : array_like, [T], optional
        How much each target counts. They are normalised, and uniform by default.
    outcomes : sequence, optional
        The names of the answers. The default is 0, 1 and so on.
    n_samples : int
        The most hypotheses that are scored. A larger grid is scored on a stratified sample.
    seed : int or numpy.random.Generator, optional

    Examples
    --------
    >>> import numpy as np, fastmocu as fm
    >>> def toxic(x, limit):
    ...     return np.where(x > limit, 0.9, 0.1)
    >>> doses = np.linspace(0, 1, 101)[:, None]
    >>> model = fm.models.Parametric(toxic, doses, {"limit": np.linspace(0, 1, 500)})
    >>> learner = fm.Learner(model, repeats=True, seed=0)
    >>> for _ in range(20):
    ...     pick = learner.ask()
    ...     learner.tell(pick.indices, doses[pick.indices] > 0.304)
    >>> round(model.summary()["limit"].mean, 1)
    0.3
    """

    _QUICKER_FIT = "To shorten it, use a coarser grid or a lower n_samples"
    _n_fitting = 0  # how many labels there were when they last passed the test of fit

    def __init__(
        self,
        likelihood: Callable[..., ArrayLike],
        X: ArrayLike,
        prior: Mapping[str, Any],
        *,
        goal: Callable[..., ArrayLike] | None = None,
        targets: ArrayLike | None = None,
        target_weights: ArrayLike | None = None,
        outcomes: ArrayLike | None = None,
        n_samples: int = 2000,
        seed: Seed = None,
    ) -> None:
        self._likelihood = self._goal = UserFunction(likelihood, "likelihood")
        if goal is not None:
            self._goal = UserFunction(goal, "goal")
        rows = _rows(X, "X")
        self._row_shape, self._columns = rows.shape[1:], column_names(X)
        self._targets = None if targets is None else self._like_pool(targets, "targets")
        self._prior, self._n_samples = (
            JointPrior.of(prior),
            _checks.count(n_samples, "n_samples", 2),
        )
        self._entropy: list[int] = _checks.generator(seed).integers(2**32, size=4).tolist()
        self._fingerprint = Fingerprint.of(
            self._likelihood, self._goal, rows, self._targets, self._prior
        )
        if self._goal.is_one_decision:
            self._targets = (rows if self._targets is None else self._targets)[:1]
        n_targets = len(rows if self._targets is None else self._targets)
        share = _checks.weights(target_weights, "target_weights", n_targets, "target")
        outline = self._outline_of(rows, outcomes)
        self._knowledge = Knowledge(
            Training(), self._fit_of(self._before_labels(), rows, share), outline
        )

    def marginal(self, name: str) -> tuple[NDArray[Any], Floats]:
        """A parameter's values and their posterior probabilities: a grid's own, or the samples'."""
        if name not in self._prior.parameters:
            raise ValueError(
                f"name is {name!r}, but the parameters are {list(self._prior.parameters)}"
            )
        return self._fit.parameters.marginal(name)

    def summary(self, level: float = 0.95) -> dict[str, ParameterSummary]:
        """Each parameter's `mean` and `sd`, and the interval from `low` to `high` that holds at
        least this much of its posterior, with equal tails.

        An interval that could not be trusted is widened, with a warning, and `sd` with it. It
        reaches the neighbouring values of a grid that is too coarse, has no end where the labels
        press against the end of the prior, and has none at all if they do not fit the likelihood.
        """
        level, found, fits = _checks.level(level, "level"), {}, self._labels_fit(1.1)
        if not fits:
            warnings.warn(_MISFIT, stacklevel=2)
        for name, prior in self._prior.parameters.items():
            values, places = np.unique((marginal := self.marginal(name))[0], return_inverse=True)
            probabilities = np.bincount(places, marginal[1]).astype(np.float64, copy=False)
            found[name] = _summary(values.astype(np.float64), probabilities, level)
            if prior.weights is not None and (fault := grid_fault(prior, probabilities)):
                warnings.warn(f"the grid of {name!r} {fault[0]}", stacklevel=2)
                found[name] = _widened(found[name], *fault[1:])
            if side := self._fit.parameters.beyond_prior(name):
                found[name] = _widened(found[name], side * np.inf)
            if not fits:
                found[name] = _widened(found[name], -np.inf, np.inf)
        if self._is_out_of_range():
            warnings.warn(
                "nearly all of the posterior is where every row of X has the same chances, so the "
                "trials cannot place it. Narrow the prior, or widen the range of X",
                stacklevel=2,
            )
        return found

    def _labels_fit(self, growth: float) -> bool:
        """The test reads every label, so a pass stands until they have grown by this factor."""
        if (n := len(self._knowledge.labels)) <= growth * self._n_fitting:
            return True
        rows, outcomes, times = count_table(self._knowledge.labels.counts()).T
        weights = self._fit.posterior.weights
        some = np.append(weights.cumsum().searchsorted(_JUDGED), weights.argmax())
        values = {name: own[some] for name, own in self._fit.values.items()}
        probs = _all_outcomes(self._likelihood.table(values, self._pool[rows]))
        fits = labels_fit(self._points(rows), outcomes, times, probs)
        self._n_fitting = n if fits else 0
        return fits

    def _is_out_of_range(self) -> bool:
        """Whether, after labels, nearly every sample gives the same chances to unequal rows."""
        if self._prior.is_grid or not len(self._knowledge.labels):
            return False
        rows = self._pool[evenly(len(self._pool), 1000)]
        draws = self._fit.parameters.draws(100, np.random.default_rng(0))
        spreads = np.ptp(self._likelihood.table(draws, rows), axis=0).reshape(100, -1).max(axis=1)
        return bool((rows != rows[0]).any() and np.quantile(spreads, 0.9) < 1e-9)

    def sample(
        self, X: ArrayLike | None = None, *, n_samples: int | None = None, seed: Seed = None
    ) -> tuple[Floats, Floats]:
        """The outcomes' probabilities [n, S, C] under posterior hypotheses, and their weights.

        `X` defaults to the pool. Without `n_samples` the hypotheses are those that are scored.
        """
        rows, rng = self._pool if X is None else self._like_pool(X, "X"), _checks.generator(seed)
        values, weights = self._fit.values, self._fit.posterior.weights.copy()
        size = len(weights) if n_samples is None else _checks.count(n_samples, "n_samples")
        check_draws(len(rows), size, self._likelihood.n_outcomes)
        if n_samples is not None:
            values, weights = self._fit.parameters.draws(size, rng), np.full(size, 1 / size)
        return _all_outcomes(self._likelihood.table(values, rows)), weights

    @property
    def _pool(self) -> Floats:
        return self._outline.features.reshape(-1, *self._row_shape)

    def _like_pool(self, X: Any, name: str) -> Floats:
        """Check rows against the pool's shape. With one input, a column equals a flat sequence."""
        rows = _rows(X, name)
        if rows.shape[1:] != self._row_shape and {rows.shape[1:], self._row_shape} != {(), (1,)}:
            raise ValueError(
                f"{name} has shape {rows.shape}, but the pool's rows have shape {self._row_shape}"
            )
        rows = in_pool_order(rows, column_names(X), name, self._columns)
        return rows.reshape(-1, *self._row_shape)

    def _outline_of(self, rows: Floats, outcomes: Any) -> Outline:
        count = self._likelihood.n_outcomes
        names = class_labels(count if outcomes is None else outcomes)
        if len(names) != count:
            raise ValueError(
                f"outcomes has {len(names)} names, but {self._likelihood} gives {count}"
            )
        _limits.check_shape((1, self._n_samples, max(count, self._goal.n_outcomes)), "n_samples")
        classes = names if self._goal is self._likelihood else np.arange(self._goal.n_outcomes)
        classes = classes if self._goal.actions is None else self._goal.actions
        return Outline(len(rows), names, classes, rows.reshape(len(rows), -1))

    def _before_labels(self) -> ParameterPosterior:
        kind = GridPosterior if self._prior.is_grid else SampledPosterior
        return kind.of(self._prior, self._n_samples, self._entropy)

    def _fit_of(
        self,
        parameters: ParameterPosterior,
        rows: Floats,
        share: Floats,
        known: _ParametricFit | None = None,
    ) -> _ParametricFit:
        """Work out the rows' probabilities under the hypotheses that are scored.

        `known` is an earlier fit to the same rows. Its tables serve if its hypotheses are the same.
        """
        values, weights = parameters.scored()
        if known is not None and values is known.values:
            return _ParametricFit(parameters, values, known.posterior._replace(weights=weights))
        candidates = targets = self._likelihood.pool(rows, values)
        if self._goal is not self._likelihood or self._targets is not None:
            targets = self._goal.pool(rows if self._targets is None else self._targets, values)
        return _ParametricFit(parameters, values, Posterior(candidates, targets, share, weights))

    def _log_likelihood(self, counts: Counts, values: Hypotheses) -> Floats:
        rows, outcomes, times = count_table(counts).T
        return self._likelihood.log_likelihood(values, self._pool[rows], outcomes, times)

    def _updated(
        self, parameters: ParameterPosterior, new: Counts, progress: Progress
    ) -> _ParametricFit:
        try:
            parameters = parameters.told(self._log_likelihood, new, progress) if new else parameters
            return self._fit_of(parameters, self._pool, self._fit.posterior.share, self._fit)
        except Impossible:
            raise ValueError(
                f"these labels are impossible: {self._likelihood} gives them a probability of 0 "
                "under every hypothesis or sample that is left. Check them, or allow for lapses"
            ) from None

    def _fit_with(
        self, rows: Ints, outcomes: Ints, labels: Training, progress: Progress
    ) -> _ParametricFit:
        new = Counter(zip(rows.tolist(), outcomes.tolist(), strict=True))
        return self._updated(self._fit.parameters, new, progress)

    def _fit_without(self, gone: Training, labels: Training, progress: Progress) -> _ParametricFit:
        self._n_fitting = 0
        # A likelihood of 0 cannot be divided out, and samples have left what it ruled out.
        return self._updated(self._fit.parameters.afresh(), labels.counts(), progress)

    def _added(self, X: Any, progress: Progress) -> Knowledge[_ParametricFit]:
        fit, before, new = self._fit, self._fit.posterior, self._like_pool(X, "X")
        rows = np.r_[self._pool, new]
        after = before._replace(
            candidates=self._likelihood.pool(rows, fit.values, before.candidates)
        )
        if self._targets is None:
            same = before.targets is before.candidates
            targets = (
                after.candidates if same else self._goal.pool(rows, fit.values, before.targets)
            )
            after = after._replace(targets=targets, share=with_new_share(before.share, len(new)))
        features = rows.reshape(len(rows), -1)
        outline = replace(self._outline, n_candidates=len(rows), features=features)
        return self._knowledge._replace(fit=fit._replace(posterior=after), outline=outline)

    def _inputs(self) -> Reading:
        return Reading(self._outline.features.shape[1], self._columns)

    def _drift_test(self) -> DriftTest:
        pool = self._sketches(self._pool)[0].plain
        return plain_test(pool, self._inputs().names_of(np.arange(pool.shape[1])))

    def _sketches(self, X: Any) -> list[Sketch]:
        pool = self._outline.features
        rows = self._like_pool(X, "X").reshape(-1, pool.shape[1])
        return [plain_sketch(Scaling.standard(pool).design(rows)[:, :-1])]

    def _points(self, rows: Ints) -> Floats:
        return self._outline.features[rows]

    def _posterior_at(self, points: Floats) -> Posterior:
        pool = self._likelihood.pool(self._like_pool(points, "bounds"), self._fit.values)
        return self._fit.posterior._replace(candidates=pool)

    def _target_pool(self, X: Any) -> tuple[Pool, Floats]:
        values, posterior = self._fit.values, self._fit.posterior
        pool = posterior.targets if X is None else self._goal.pool(self._like_pool(X, "X"), values)
        return pool, posterior.weights

    def _predicts_own_labels(self) -> bool:
        return self._goal is self._likelihood

    def _agreement_is_learned(self) -> bool:
        return len(self._knowledge.labels) > 0

    def _warning(self) -> str | None:
        for name in filter(self._fit.parameters.beyond_prior, self._prior.parameters):
            return (
                f"the labels contradict the prior of {name!r}: they push it past the last "
                "quantile that is known, so its interval is open on that side. Widen that prior"
            )
        if len(self._knowledge.labels) >= 16 and not self._labels_fit(2):
            return _MISFIT
        if self._fit.parameters.mixed:
            return None
        return (
            "the posterior samples did not mix, so intervals may be too narrow. Raise n_samples, "
            "or use parameters that the trials can tell apart"
        )

    def _state(self) -> State:
        return {
            "rows": self._pool,
            "columns": self._columns,
            "targets": self._targets,
            "target_weights": self._fit.posterior.share,
            "outcomes": self._outline.outcomes.tolist(),
            "prior": self._prior.state(),
            "n_samples": self._n_samples,
            "entropy": self._entropy,
            "probe": self._fingerprint._asdict(),
            **self._fit.parameters.state(),
        }

    @classmethod
    def _reopening(cls, state: State) -> Callable[[dict[str, Any]], State]:
        fingerprint, prior = Fingerprint(**state["probe"]), JointPrior.from_state(state["prior"])

        def check(given: dict[str, Any]) -> State:
            refuse_given(given, "likelihood", "goal")
            return fingerprint.checked(given, prior)

        return check

    @classmethod
    def _from_state(cls, state: State, history: Training) -> Self:
        model, rows = cls.__new__(cls), _rows(state["rows"], "rows")
        model._columns = [str(name) for name in state["columns"]]
        model._likelihood, model._goal = state["likelihood"], state["goal"]
        model._row_shape, model._fingerprint = rows.shape[1:], Fingerprint(**state["probe"])
        targets = state["targets"]
        model._targets = None if targets is None else model._like_pool(targets, "targets")
        share = saved_array(state, "target_weights", len(rows if targets is None else targets))
        model._prior = JointPrior.from_state(state["prior"])
        model._n_samples = _checks.count(state["n_samples"], "n_samples", 2)
        model._entropy = [_checks.count(word, "entropy", 0) for word in state["entropy"]]
        outline = model._outline_of(rows, state["outcomes"])
        _checks.positions(history.rows, "indices", len(rows))
        _checks.positions(history.outcomes, "labels", len(outline.outcomes))
        parameters = model._before_labels().as_saved(state, history.counts())
        model._knowledge = Knowledge(history, model._fit_of(parameters, rows, share), outline)
        return model


def _rows(X: Any, name: str) -> Floats:
    check_copy(X, name)
    rows = _checks.real_array(X, name)
    if rows.ndim not in (1, 2) or not rows.size:
        raise ValueError(
            f"{name} must have shape [rows, inputs] or [rows], but has shape {rows.shape}"
        )
    return _checks.finite(rows, name, rows.shape, "[rows, inputs]")


def _all_outcomes(probs: Floats) -> Floats:
    return probs if probs.ndim == 3 else np.stack([1 - probs, probs], axis=-1)


def _summary(values: Floats, probabilities: Floats, level: float) -> ParameterSummary:
    """`values` are increasing."""
    mean, tail = float((values * probabilities).sum()), (1 - level) / 2
    low = values[probabilities.cumsum().searchsorted(tail, "right")]
    high = values[-1 - probabilities[::-1].cumsum().searchsorted(tail, "right")]
    sd = np.sqrt((np.square(values - mean) * probabilities).sum())
    return ParameterSummary(mean, float(sd), float(low), float(high))


def _widened(summary: ParameterSummary, *ends: float) -> ParameterSummary:
    """Stretch the interval over these values, and make `sd` at least a quarter of its width."""
    low, high = float(min(summary.low, *ends)), float(max(summary.high, *ends))
    return ParameterSummary(summary.mean, max(summary.sd, (high - low) / 4), low, high)
