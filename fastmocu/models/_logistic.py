"""Bayesian logistic and softmax regression, by sequential Monte Carlo."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks
from fastmocu._data import limits
from fastmocu._data.lazy import LazyProbs
from fastmocu._data.pool import Pool, mean_probs
from fastmocu._data.posterior import Posterior
from fastmocu._storage import State
from fastmocu._types import Floats, Ints, Seed
from fastmocu.models._features import (
    Scaling,
    column_names,
    feature_matrix,
    refuse_empty,
    refuse_moved_columns,
)
from fastmocu.models._inference import smc as _smc
from fastmocu.models._sampled import Counts, SampledModel, count_labels, label_table

_HELD = 1 << 24  # probabilities that are kept in memory; a larger pool is computed as it is read
_CHUNK = 1 << 17  # probabilities at a time, in a prediction
_MAX_LOGIT = 1e12


class _Fit(NamedTuple):
    """The samples and the labels behind them. It is replaced whole, and never changed."""

    coefs: Floats  # [K, D + 1, S]: equally weighted draws given the absorbed labels
    absorbed: Counts
    pending: Counts  # the labels that so far only the weights know
    moves: int = 0
    mixed: bool = True


class Logistic(SampledModel):
    """Bayesian logistic regression, or softmax regression for more than two classes.

    Each label reweights the posterior samples. When their effective size falls below half, they are
    resampled and moved by Hamiltonian Monte Carlo, so they keep up with any number of labels.

    Parameters
    ----------
    X : array_like, [N, D]
        The pool's features, which are copied. An intercept is added.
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
    ) -> None:
        features, labels = feature_matrix(X), _class_labels(classes)
        refuse_empty(features)
        width, self._columns = features.shape[1], column_names(X)
        self._prior = _prior(prior_mean, prior_scale, len(labels), width)
        n_samples = _sample_count(n_samples, len(labels), self._prior)
        self._resample = _checks.flag(resample, "resample")
        if _checks.flag(standardize, "standardize"):
            self._scaling = Scaling.standard(features)
        else:
            self._scaling = Scaling(np.zeros(width), np.ones(width))
        self._design = self._scaling.design(features)
        reach = float(np.abs(self._prior.mean).max()) + self._prior.scale
        if reach * float(max(self._design.max(), -self._design.min())) > _MAX_LOGIT:
            raise ValueError(
                f"X and the prior allow logits beyond {_MAX_LOGIT:g}: set standardize=True, or "
                "make prior_scale and prior_mean smaller"
            )
        self._entropy: list[int] = _checks.generator(seed).integers(2**32, size=4).tolist()
        self._start(_Fit(self._prior.draw(n_samples, self._rng(0)), Counter(), Counter()), labels)

    def _start(self, fit: _Fit, labels: NDArray[Any]) -> None:
        pool = self._pool(fit.coefs)
        share, weights = np.full(len(pool), 1 / len(pool)), np.ones(pool.n_samples)
        super().__init__(Posterior(pool, pool, share, weights / len(weights)))
        self._fit = fit
        self._outcomes = self._classes = labels

    def _rng(self, move: int) -> np.random.Generator:
        """Each move has its own stream, so one that is interrupted leaves no trace."""
        return np.random.default_rng(np.random.SeedSequence(self._entropy, spawn_key=(move,)))

    def _pool(self, coefs: Floats) -> Pool:
        likelihood = partial(_probabilities, coefs)
        if len(self._design) * coefs[:, 0].size > _HELD:
            return Pool(LazyProbs(likelihood, self._design), "X", trusted=True)
        return Pool(np.ascontiguousarray(likelihood(self._design)), "X", trusted=True)

    def _labels(self, counts: Counts) -> _smc.Labels:
        rows, classes, times = label_table(counts).T
        return _smc.Labels(self._design[rows], classes, times.astype(np.float64))

    def _observe(self, indices: Ints, outcomes: Ints) -> None:
        told = _smc.Labels(self._design[indices], outcomes, np.ones(len(indices)))
        pending = self._fit.pending.copy()
        pending.update(count_labels(indices, outcomes))
        change = _smc.log_likelihood(self._fit.coefs, told)
        self._settle(self._fit._replace(pending=pending), self._log_weights + change)

    def _retract(self, indices: Ints, outcomes: Ints) -> None:
        fit, gone = self._fit, count_labels(indices, outcomes)
        if gone <= fit.pending:
            fit = fit._replace(pending=fit.pending - gone)
        else:
            # The samples have left the region that these labels ruled out. No weights can bring
            # it back, and the effective sample size would not show that. So start from the prior.
            coefs = self._prior.draw(fit.coefs.shape[-1], self._rng(0))
            fit = _Fit(coefs, Counter(), fit.absorbed + fit.pending - gone, fit.moves)
        self._settle(fit, _smc.log_likelihood(fit.coefs, self._labels(fit.pending)))

    def _settle(self, fit: _Fit, log_weights: Floats) -> None:
        """Take on this fit, after absorbing its pending labels if the weights are too uneven."""
        if self._resample and not _smc.healthy(log_weights):
            old, new = self._labels(fit.absorbed), self._labels(fit.pending)
            coefs, mixed = _smc.absorb(fit.coefs, self._prior, old, new, self._rng(fit.moves + 1))
            fit = _Fit(coefs, fit.absorbed + fit.pending, Counter(), fit.moves + 1, mixed)
            log_weights = np.zeros(len(log_weights))
        if fit.coefs is self._fit.coefs:
            self._set_log_weights(log_weights)
        else:
            pool = self._pool(fit.coefs)
            self._set_samples(pool, pool, log_weights)
        self._fit = fit

    def _checkpoint(self, indices: Ints, outcomes: Ints) -> Callable[[], None]:
        fit, restore_samples = self._fit, super()._checkpoint(indices, outcomes)

        def restore() -> None:
            self._fit = fit
            restore_samples()

        return restore

    def _predict_proba(self, X: Any) -> Floats:
        coefs, weights = self._fit.coefs, self._posterior.weights
        if X is None:
            return mean_probs(self._posterior.targets, weights)
        features = feature_matrix(X)
        if features.shape[1] != len(self._scaling.shift):
            raise ValueError(
                f"X has {features.shape[1]} features, but the pool has {len(self._scaling.shift)}"
            )
        refuse_moved_columns(X, self._columns)
        mean = np.empty((len(features), len(self._classes)))
        step = max(1, _CHUNK // coefs[:, 0].size)
        for start in range(0, len(features), step):
            with np.errstate(over="ignore", invalid="ignore"):
                logits = self._scaling.design(features[start : start + step]) @ coefs
            if not np.isfinite(logits).all():
                row = start + _checks.first(~np.isfinite(logits).all(axis=(0, 2)))[0]
                raise ValueError(f"X[{row}] is so far from the pool that its logits overflow")
            probs = _smc.link(logits)
            mean[start : start + step, -len(coefs) :] = np.minimum(probs @ weights, 1).T
        if len(coefs) == 1:
            mean[:, 0] = 1 - mean[:, 1]
        return mean

    def _warning(self) -> str | None:
        if not self._fit.mixed:
            return (
                "the posterior samples did not mix, and may not represent the posterior. The usual "
                "cause is a very wide prior: lower prior_scale, or set standardize=True"
            )
        if super()._warning() is None:
            return None
        return (
            f"the effective sample size has fallen to {self._ess:.1f} of {len(self._log_weights)}, "
            "so the samples no longer represent the posterior: set resample=True"
        )

    def _state(self) -> State:
        fit = self._fit
        return {
            **super()._state(),
            "classes": self._classes.tolist(),
            "columns": self._columns,
            "design": self._design,
            "shift": self._scaling.shift,
            "scale": self._scaling.scale,
            "prior_mean": self._prior.mean,
            "prior_scale": self._prior.scale,
            "resample": self._resample,
            "entropy": self._entropy,
            "coefficients": fit.coefs,
            "absorbed": label_table(fit.absorbed),
            "pending": label_table(fit.pending),
            "moves": fit.moves,
            "mixed": fit.mixed,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = cls.__new__(cls)
        labels, design = _class_labels(state["classes"]), feature_matrix(state["design"])
        width = design.shape[1] - 1
        model._design, model._columns = design, [str(name) for name in state.get("columns", ())]
        model._scaling = Scaling(
            *(_checks.finite(state[k], k, (width,), "one per feature") for k in ("shift", "scale"))
        )
        model._prior = _prior(state["prior_mean"], state["prior_scale"], len(labels), width)
        model._resample = _checks.flag(state["resample"], "resample")
        model._entropy = [_checks.count(word, "entropy", 0) for word in state["entropy"]]
        shape = (*model._prior.mean.shape, len(state["weights"]))
        coefs = _checks.finite(state["coefficients"], "coefficients", shape, "[K, D + 1, S]")
        moves = _checks.count(state["moves"], "moves", 0)
        model._start(_Fit(coefs, Counter(), Counter(), moves, bool(state["mixed"])), labels)
        absorbed, pending = (model._counts_from(state[k]) for k in ("absorbed", "pending"))
        model._fit = model._fit._replace(absorbed=absorbed, pending=pending)
        model._weights_from(state)
        return model


def _probabilities(coefs: Floats, design: Floats) -> Floats:
    """[n, S] for two classes, and [n, S, C] for more."""
    probs = _smc.link(design @ coefs)
    return probs[0] if len(probs) == 1 else probs.transpose(1, 2, 0)


def _class_labels(classes: Any) -> NDArray[Any]:
    if isinstance(classes, str | bytes | set | frozenset):
        raise TypeError(f"classes must be a count or an ordered sequence, not {classes!r}")
    given: Any = classes if np.iterable(classes) else range(_checks.count(classes, "classes", 2))
    if not hasattr(given, "__len__"):
        given = list(given)
    if not 2 <= len(given) <= limits.MAX_CLASSES:
        raise ValueError(f"classes must number from 2 to {limits.MAX_CLASSES}, not {len(given)}")
    labels = [label.item() if isinstance(label, np.generic) else label for label in given]
    for i, label in enumerate(labels):
        # These are the labels that a saved file can hold.
        if type(label) not in (str, int, float, bool):
            raise TypeError(f"classes[{i}] is {label!r}; a label must be a number or a string")
        if isinstance(label, float) and not math.isfinite(label):
            raise ValueError(f"classes[{i}] is {label}; leave out the mark for a missing label")
        if label in labels[:i]:
            raise ValueError(f"classes[{i}] repeats {label!r}; list each class once (np.unique)")
    plain = np.array(labels)  # turns a mix of numbers and strings into strings
    return plain if plain.tolist() == labels else np.array(labels, object)


def _prior(mean: Any, scale: Any, n_classes: int, width: int) -> _smc.Prior:
    scale = _checks.number(scale, "prior_scale")
    if scale <= 0:
        raise ValueError(f"prior_scale must be positive, but is {scale}")
    shape = (1 if n_classes == 2 else n_classes, width + 1)
    if mean is None:
        return _smc.Prior(np.zeros(shape), scale)
    given = _checks.real_array(mean, "prior_mean")
    expected = shape[1:] if n_classes == 2 and given.shape != shape else shape
    what = "one coefficient per feature and then the intercept"
    return _smc.Prior(_checks.finite(given, "prior_mean", expected, what).reshape(shape), scale)


def _sample_count(value: Any, n_classes: int, prior: _smc.Prior) -> int:
    n_samples, most = _checks.count(value, "n_samples", 2), limits.MAX_ROW // n_classes
    if n_samples > most:
        raise ValueError(f"n_samples is {n_samples:,}; with {n_classes} classes, {most:,} at most")
    limits.check_memory(
        10 * prior.mean.nbytes * n_samples,  # a move holds about ten copies
        f"Moving {n_samples:,} samples of {prior.mean.size:,} coefficients",
        "Lower n_samples, or use fewer features.",
    )
    return n_samples
