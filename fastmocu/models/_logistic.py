"""Bayesian logistic and softmax regression, by sequential Monte Carlo."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks, _limits, _tuning
from fastmocu._features.drift import DriftTest, Sketch, plain_sketch, plain_test
from fastmocu._features.fences import Fences
from fastmocu._features.matrices import Scaling, feature_matrix, like_pool, refuse_empty
from fastmocu._features.reading import Reading
from fastmocu._labels.classes import class_labels
from fastmocu._labels.training import Counts, Training, checked_counts, count_table
from fastmocu._limits import check_copy, check_draws, check_memory
from fastmocu._progress import Progress
from fastmocu._samples.lazy import LazyProbs
from fastmocu._samples.pool import Pool, mean_probs
from fastmocu._samples.posterior import Posterior
from fastmocu._sampling import with_new_share
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Ints, Seed
from fastmocu.models._base import Knowledge, Outline
from fastmocu.models._inference import hmc, smc
from fastmocu.models._inference.logit import CoefficientPrior, Observations, link, log_likelihood
from fastmocu.models._sampled import SampledModel, Samples

_CHUNK = 1 << 17  # probabilities at a time, in a prediction
_MAX_LOGIT = 1e12


class _LogisticFit(NamedTuple):
    samples: Samples
    population: smc.Population

    @property
    def coefs(self) -> Floats:
        """The samples of the coefficients, [K, D + 1, S]."""
        return self.population.points

    @property
    def posterior(self) -> Posterior:
        return self.samples.posterior


class Logistic(SampledModel[_LogisticFit]):
    """Bayesian logistic regression, or softmax regression for more than two classes.

    Each label reweights the posterior samples. When their effective size falls below half, they are
    resampled and moved by Hamiltonian Monte Carlo, so they keep up with any number of labels.

    Parameters
    ----------
    X : array_like or data frame, [N, D]
        The pool's features, which are copied. An intercept is added. A pandas or polars frame may
        have words, categories, dates, free text and gaps.
    classes : int or sequence
        The number of classes, or their labels (numbers or strings).
    n_samples : int
        Posterior samples. Scoring takes time in proportion.
    prior_scale : float
        The standard deviation of each coefficient's normal prior.
    prior_mean : array_like, optional
        Its mean, with the intercept last: [D + 1] for two classes (the log-odds of the second), and
        [C, D + 1] for more. The prior is on the features as standardised. Zero by default.
    standardize : bool
        Whether to bring each of the pool's columns to mean 0 and variance 1.
    resample : bool
        False keeps the samples drawn from the prior for good, and only reweights them.
    seed : int or numpy.random.Generator, optional
    targets : like `X`, optional
        The rows whose predictions matter. The default is the pool. A query's time grows with them.
    target_weights : array_like, [T], optional
        How much each target counts. They are normalised, and uniform by default.

    Examples
    --------
    >>> import numpy as np, fastmocu as fm
    >>> X = np.linspace(-2, 2, 100)[:, None]
    >>> learner = fm.Learner(fm.models.Logistic(X, ["cold", "hot"], seed=0), seed=0)
    >>> for _ in range(10):
    ...     pick = learner.ask()
    ...     learner.tell(pick.indices, np.where(X[pick.indices, 0] > 0, "hot", "cold"))
    >>> learner.predict([[-1.5], [1.5]]).tolist()
    ['cold', 'hot']
    """

    _QUICKER_FIT = (
        "To shorten it, lower n_samples, use fewer features, or use models.GaussianProcess"
    )

    _EXPLORES = True

    def __init__(
        self,
        X: ArrayLike,
        classes: int | ArrayLike = 2,
        *,
        n_samples: int = 500,
        prior_scale: float = 1.0,
        prior_mean: ArrayLike | None = None,
        standardize: bool = True,
        resample: bool = True,
        seed: Seed = None,
        targets: ArrayLike | None = None,
        target_weights: ArrayLike | None = None,
    ) -> None:
        check_copy(X, "X")
        self._reading, features = Reading.of(X, by_column=prior_mean is not None)
        self._fences = Fences()
        if standardize := _checks.flag(standardize, "standardize"):
            self._reading, self._fences, features = self._reading.fenced(features)
        labels, width = class_labels(classes), features.shape[1]
        self._prior = _prior(prior_mean, prior_scale, len(labels), width, self._reading.n_marks)
        n_samples = _sample_count(n_samples, len(labels), self._prior)
        self._resample = _checks.flag(resample, "resample")
        self._scaling = Scaling(np.zeros(width), np.ones(width))
        if standardize:
            shift, scale = Scaling.standard(features)
            self._scaling = Scaling(shift, np.where(self._reading.measures, scale, 1.0))
        design = self._bounded(self._scaling.design(features), "X")
        self._targets = None if targets is None else self._design_of(targets, "targets")
        n_targets = len(design if self._targets is None else self._targets)
        share = _checks.weights(target_weights, "target_weights", n_targets, "target")
        entropy = _checks.generator(seed).integers(2**32, size=4).tolist()
        population = smc.Population.first(entropy, partial(self._prior.draw, n_samples))
        fit = self._equally_weighted(population, design, share)
        self._knowledge = Knowledge(Training(), fit, Outline(len(design), labels, labels, design))

    def sample(
        self, X: ArrayLike | None = None, *, n_samples: int | None = None, seed: Seed = None
    ) -> tuple[Floats, Floats]:
        """Class probabilities under the posterior samples.

        Parameters
        ----------
        X : like the pool, optional
            The default is the pool.
        n_samples : int, optional
            So many are drawn by weight from the model's own. The default is all of those.
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        probs : ndarray, [n, S, C]
        weights : ndarray, [S]

        Examples
        --------
        >>> import fastmocu as fm
        >>> fm.models.Logistic([[0.0], [1.0], [3.0]], seed=0).sample()[0].shape
        (3, 500, 2)
        """
        coefs, weights, rng = self._fit.coefs, self.weights, _checks.generator(seed)
        design = self._design if X is None else self._design_of(X, "X")
        size = len(weights) if n_samples is None else _checks.count(n_samples, "n_samples")
        check_draws(len(design), size, len(self._outline.classes))
        if n_samples is not None:
            coefs, weights = coefs[..., smc.resample(weights, size, rng)], np.full(size, 1 / size)
        probs = link(design @ coefs)
        probs = np.concatenate([1 - probs, probs]) if len(probs) == 1 else probs
        return np.ascontiguousarray(probs.transpose(1, 2, 0)), weights

    @property
    def _design(self) -> Floats:
        """The design matrix [N, D + 1]: the pool's scaled features, then a column of ones."""
        return self._outline.features

    def _design_of(self, X: Any, name: str, joining: bool = False) -> Floats:
        check_copy(X, name)
        features = self._fences.apply(self._reading.read(X, name, self._scaling.shift, joining))
        refuse_empty(features, name)
        with np.errstate(over="ignore"):
            return self._bounded(self._scaling.design(features), name)

    def _bounded(self, design: Floats, name: str) -> Floats:
        reach = float(np.abs(self._prior.mean).max()) + self._prior.scale
        if reach * float(max(design.max(), -design.min())) > _MAX_LOGIT:
            raise ValueError(
                f"{name} and the prior allow logits beyond {_MAX_LOGIT:g}: set standardize=True, "
                "or make prior_scale and prior_mean smaller"
            )
        return design

    def _points(self, rows: Ints) -> Floats:
        features = self._design[rows, :-1] * self._scaling.scale + self._scaling.shift
        return self._reading.points(self._fences.undo(features))

    def _posterior_at(self, points: Floats) -> Posterior:
        pool = _pool(self._fit.coefs, self._design_of(points, "bounds"), "bounds")
        return self._fit.posterior._replace(candidates=pool)

    def _inputs(self) -> Reading:
        return self._reading

    def _drift_test(self) -> DriftTest:
        if self._reading.is_spelling().any():
            raise TypeError("drift compares texts by their words, which only GaussianProcess keeps")
        names = self._reading.names_of(np.arange(self._reading.width))
        return plain_test(self._design[:, :-1], names)

    def _sketches(self, X: Any) -> list[Sketch]:
        return [plain_sketch(self._design_of(X, "X")[:, :-1])]

    def _added(self, X: Any, progress: Progress) -> Knowledge[_LogisticFit]:
        fit, share = self._fit, self._fit.posterior.share
        design = np.r_[self._design, self._design_of(X, "X", joining=True)]
        if self._targets is None:
            share = with_new_share(share, len(design) - len(self._design))
        samples = fit.samples.of_pools(*self._pools(fit.coefs, design), share)
        outline = replace(self._outline, n_candidates=len(design), features=design)
        return self._knowledge._replace(fit=fit._replace(samples=samples), outline=outline)

    @property
    def _samples(self) -> Samples:
        return self._fit.samples

    def _equally_weighted(
        self, population: smc.Population, design: Floats, share: Floats
    ) -> _LogisticFit:
        coefs = population.points
        weights = np.full(coefs.shape[-1], 1 / coefs.shape[-1])
        return _LogisticFit(
            Samples.of(Posterior(*self._pools(coefs, design), share, weights)), population
        )

    def _pools(self, coefs: Floats, design: Floats) -> tuple[Pool, Pool]:
        """The probabilities of the candidates and of the targets under these coefficients."""
        pool = _pool(coefs, design, "X")
        return pool, pool if self._targets is None else _pool(coefs, self._targets, "targets")

    def _observations(self, counts: Counts) -> Observations:
        rows, classes, times = count_table(counts).T
        return Observations(self._design[rows], classes, times.astype(np.float64))

    def _fit_with(
        self, rows: Ints, outcomes: Ints, labels: Training, progress: Progress
    ) -> _LogisticFit:
        fit, told = self._fit, Observations(self._design[rows], outcomes, np.ones(len(rows)))
        return self._weighted(
            fit, fit.samples.log_weights + log_likelihood(fit.coefs, told), labels, progress
        )

    def _fit_without(self, gone: Training, labels: Training, progress: Progress) -> _LogisticFit:
        fit, counts = self._fit, labels.counts()
        if not (old := fit.population).absorbed <= counts:
            # The samples have left the region that these labels ruled out. No weights can bring
            # it back, and the effective sample size would not show that. So start from the prior.
            first = smc.Population.first(
                old.entropy, partial(self._prior.draw, fit.coefs.shape[-1])
            )
            fit = self._equally_weighted(
                first._replace(moves=old.moves), self._design, fit.posterior.share
            )
        unabsorbed = self._observations(counts - fit.population.absorbed)
        return self._weighted(fit, log_likelihood(fit.coefs, unabsorbed), labels, progress)

    def _weighted(
        self, fit: _LogisticFit, log_weights: Floats, labels: Training, progress: Progress
    ) -> _LogisticFit:
        """Give `fit` these weights or, if they are too uneven, resample and move its samples."""
        if not self._resample or smc.healthy(log_weights):
            return fit._replace(samples=fit.samples.weighted(log_weights))
        counts, before = labels.counts(), fit.population
        old, new = map(self._observations, (before.absorbed, counts - before.absorbed))
        moved = hmc.absorb(fit.coefs, self._prior, old, new, before.next_stream(), progress)
        fit = self._equally_weighted(
            before.moved(*moved, counts), self._design, fit.posterior.share
        )
        return fit._replace(samples=fit.samples.weighted(np.zeros(len(log_weights))))

    def _predict_proba(self, X: Any) -> Floats:
        coefs, weights = self._fit.coefs, self._fit.posterior.weights
        if X is None:
            return mean_probs(self._fit.posterior.targets, weights)
        check_copy(X, "X")
        features = self._fences.apply(self._reading.read(X, "X", self._scaling.shift))
        mean = np.empty((len(features), len(self._outline.classes)))
        step = max(1, _CHUNK // coefs[:, 0].size)
        for start in range(0, len(features), step):
            with np.errstate(over="ignore", invalid="ignore"):
                logits = self._scaling.design(features[start : start + step]) @ coefs
            if not np.isfinite(logits).all():
                row = start + _checks.first(~np.isfinite(logits).all(axis=(0, 2)))[0]
                raise ValueError(f"X[{row}] is so far from the pool that its logits overflow")
            probs = link(logits)
            mean[start : start + step, -len(coefs) :] = np.minimum(probs @ weights, 1).T
        if len(coefs) == 1:
            mean[:, 0] = 1 - mean[:, 1]
        return mean

    def _agreement_is_learned(self) -> bool:
        return bool(self._fit.population.absorbed)

    def _warning(self) -> str | None:
        if not self._fit.population.mixed:
            return (
                "the posterior samples did not mix, and may not represent the posterior. The usual "
                "cause is a very wide prior: lower prior_scale, or set standardize=True"
            )
        if not self._samples.collapsed:
            return None
        return (
            f"the effective sample size has fallen to {self.ess:.1f} of {len(self.weights)}, "
            "so the samples no longer represent the posterior: set resample=True"
        )

    def _state(self) -> State:
        fit = self._fit
        return {
            **fit.samples.state(),
            "classes": self._outline.classes.tolist(),
            **self._reading.state(),
            "design": self._design,
            "targets": self._targets,
            "target_weights": fit.posterior.share,
            "fences": self._fences._asdict(),
            "shift": self._scaling.shift,
            "scale": self._scaling.scale,
            "prior_mean": self._prior.mean,
            "prior_scale": self._prior.scale,
            "resample": self._resample,
            **fit.population.state("coefficients"),
            "pending": count_table(self._knowledge.labels.counts() - fit.population.absorbed),
        }

    @classmethod
    def _from_state(cls, state: State, history: Training) -> Self:
        model = cls.__new__(cls)
        labels, design = class_labels(state["classes"]), feature_matrix(state["design"])
        width = design.shape[1] - 1
        model._reading, model._targets = Reading.from_state(state, design[:, :-1]), None
        if state["targets"] is not None:
            model._targets = like_pool(state["targets"], "targets", width + 1, [])
        n_targets = len(design if model._targets is None else model._targets)
        saved = state["target_weights"]
        share = _checks.weights(saved, "target_weights", n_targets, "target")
        share = share if saved is None else np.array(saved, np.float64)  # normalising would round
        model._fences = Fences.from_state(state["fences"], width)
        model._scaling = Scaling(*(saved_array(state, key, width) for key in Scaling._fields))
        model._prior = _prior(state["prior_mean"], state["prior_scale"], len(labels), width)
        model._resample = _checks.flag(state["resample"], "resample")
        shape, sizes = (*model._prior.mean.shape, len(state["weights"])), (len(design), len(labels))
        population = smc.Population.from_state(state, "coefficients", shape, *sizes)
        fit = model._equally_weighted(population, design, share)
        model._knowledge = Knowledge(
            history.completed_by(population.absorbed + checked_counts(state["pending"], *sizes)),
            fit._replace(samples=fit.samples.as_saved(state)),
            Outline(len(design), labels, labels, design),
        )
        return model


def _pool(coefs: Floats, design: Floats, name: str) -> Pool:
    likelihood = partial(_probabilities, coefs)
    if len(design) * coefs[:, 0].size > _tuning.current().held_probabilities:
        return Pool(LazyProbs(likelihood, design), name, trusted=True)
    return Pool(np.ascontiguousarray(likelihood(design)), name, trusted=True)


def _probabilities(coefs: Floats, design: Floats) -> Floats:
    """The probabilities of rows: [n, S] for two classes, and [n, S, C] for more."""
    probs = link(design @ coefs)
    return probs[0] if len(probs) == 1 else probs.transpose(1, 2, 0)


def _prior(mean: Any, scale: Any, n_classes: int, width: int, n_marks: int = 0) -> CoefficientPrior:
    """The user's `mean` has no entry for the last `n_marks` features, which mark gaps."""
    scale = _checks.number(scale, "prior_scale")
    if scale <= 0:
        raise ValueError(f"prior_scale must be positive, but is {scale}")
    shape = (1 if n_classes == 2 else n_classes, width + 1)
    if mean is None:
        return CoefficientPrior(np.zeros(shape), scale)
    given, shape = _checks.real_array(mean, "prior_mean"), (shape[0], width + 1 - n_marks)
    expected = shape[1:] if n_classes == 2 and given.shape != shape else shape
    what = "one coefficient per feature and then the intercept"
    given = _checks.finite(given, "prior_mean", expected, what).reshape(shape)
    return CoefficientPrior(np.insert(given, [-1] * n_marks, 0, axis=1), scale)


def _sample_count(value: Any, n_classes: int, prior: CoefficientPrior) -> int:
    n_samples, most = _checks.count(value, "n_samples", 2), _limits.MAX_ROW // n_classes
    if n_samples > most:
        raise ValueError(f"n_samples is {n_samples:,}; with {n_classes} classes, {most:,} at most")
    check_memory(
        10 * prior.mean.nbytes * n_samples,  # a move holds about ten copies
        f"Moving {n_samples:,} samples of {prior.mean.size:,} coefficients",
        "Lower n_samples, or use fewer features.",
    )
    return n_samples
