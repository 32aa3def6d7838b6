"""The two kinds of task that criteria are compared on."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import Learner, _checks, models
from fastmocu._checks import read_only
from fastmocu._types import Floats, Ints


class RunSetup(NamedTuple):
    """One run of a problem: all that its criteria share."""

    measure: str  # the name of what `evaluate` gives
    repeats: bool  # whether a candidate can be queried twice
    new_model: Callable[[], Any]
    oracle: Callable[[int, int], Any]  # (step, candidate) -> label
    evaluate: Callable[[Learner], float]  # the regret or error of its predictions
    n_candidates: int
    known: Ints  # the candidates that are labelled before the first step


class SimulatedProblem:
    """A pool of probabilities in which one sample is the truth and gives the labels.

    Candidates may be queried again. The measure is regret: the mean over the targets of the
    learner's error probability, less that of the true sample's own best classifier.

    Parameters
    ----------
    probs, weights, targets, target_weights : array_like
        As for `fastmocu.score`. Labels are drawn from `probs`; regret is measured on `targets`.
        Both are held in memory, and arrays are not copied.
    truth : int, optional
        The position of the true sample. By default each run draws it according to `weights`,
        so that mean MOCU estimates mean regret, with less noise.

    Attributes
    ----------
    probs, targets, weights, target_weights : ndarray
        The arguments, read-only and with their defaults filled in.
    truth : int or None

    Examples
    --------
    >>> from fastmocu.experiments import SimulatedProblem
    >>> problem = SimulatedProblem([[0.4, 0.7], [0.3, 0.6]], weights=[3, 17])
    >>> problem.weights.round(2).tolist()
    [0.15, 0.85]
    """

    def __init__(
        self,
        probs: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        targets: ArrayLike | None = None,
        target_weights: ArrayLike | None = None,
        truth: int | None = None,
    ) -> None:
        prior = models.Particles(
            probs, weights=weights, targets=targets, target_weights=target_weights
        )
        self.weights = read_only(prior.weights)
        self.probs = _in_memory(probs)
        self.targets = self.probs if targets is None or targets is probs else _in_memory(targets)
        shares = _checks.weights(target_weights, "target_weights", len(self.targets), "target")
        self.target_weights = read_only(shares)
        self.truth = None if truth is None else self._checked(truth)

    def _checked(self, truth: int) -> int:
        truth = _checks.count(truth, "truth", 0)
        if truth >= len(self.weights):
            raise ValueError(f"truth is {truth}, but there are {len(self.weights)} samples")
        if self.weights[truth] == 0:
            raise ValueError(f"truth is sample {truth}, whose weight is zero")
        return truth

    def _new_model(self) -> models.Particles:
        return models.Particles(
            self.probs,
            weights=self.weights,
            targets=None if self.targets is self.probs else self.targets,
            target_weights=self.target_weights,
        )

    def _run_setup(self, steps: int, rng: np.random.Generator) -> RunSetup:
        truth = rng.choice(len(self.weights), p=self.weights) if self.truth is None else self.truth
        # One uniform number per step: criteria that ask alike are answered alike.
        noise = rng.random(steps)
        cumulative = _class_probs(self.probs[:, truth]).cumsum(axis=1)
        cumulative /= cumulative[:, -1:]  # ends at exactly 1, above every uniform number
        clean = _class_probs(self.targets[:, truth])
        regrets = self.target_weights[:, None] * (clean.max(axis=1, keepdims=True) - clean)
        row_starts = np.arange(len(clean)) * clean.shape[1]
        return RunSetup(
            measure="regret",
            repeats=True,
            new_model=self._new_model,
            oracle=lambda step, index: int(cumulative[index].searchsorted(noise[step], "right")),
            evaluate=lambda learner: regrets.take(row_starts + learner.predict()).sum(),
            n_candidates=len(self.probs),
            known=np.empty(0, np.int64),
        )


def _in_memory(pool: Any) -> NDArray[Any]:
    """A view that a policy cannot write to. A lazy pool is read whole."""
    return read_only(np.asarray(pool[:] if hasattr(pool, "__getitem__") else pool))


def _class_probs(sample: Any) -> Floats:
    """One sample's slice of a pool, [N], [N, 1] or [N, C], as [N, C] with rows that sum to 1."""
    rows = np.asarray(sample, dtype=np.float64).reshape(len(sample), -1)
    if rows.shape[1] == 1:
        return np.column_stack([1 - rows, rows])
    return rows / rows.sum(axis=1, keepdims=True)


class LabelledProblem:
    """A model over a pool whose real labels are known, and are revealed one at a time.

    A candidate is queried at most once. The measure is the share of wrong predictions.

    Parameters
    ----------
    model : model
        Any of `fastmocu.models`. Each criterion starts from a copy, so it is left as it is.
        Labels that it was told earlier count as its prior, and their rows can be queried again:
        use `known` for a warm start.
    labels : array_like of shape (N,)
        The label of every candidate, as `Learner.tell` takes it.
    X_test, y_test : array_like, optional
        Held-out rows to measure the error on; by default it is measured on the whole pool.
        `y_test` alone gives the labels of a model's own separate targets.
    known : array_like of int, optional
        Positions of the rows whose labels every criterion starts with.

    Attributes
    ----------
    model, labels, X_test, y_test, known
        The arguments. `y_test` defaults to `labels`.

    Examples
    --------
    >>> from fastmocu import models
    >>> from fastmocu.experiments import LabelledProblem
    >>> model = models.DirichletBins([0, 0, 1, 1], alpha=[[1, 1], [1, 1]])
    >>> LabelledProblem(model, labels=[0, 0, 1, 1]).y_test.tolist()
    [0, 0, 1, 1]
    """

    def __init__(
        self,
        model: Any,
        labels: ArrayLike,
        *,
        X_test: Any = None,
        y_test: ArrayLike | None = None,
        known: ArrayLike | None = None,
    ) -> None:
        if isinstance(model, Learner):
            raise TypeError("model must be a model, not a Learner; `known` gives a warm start")
        if X_test is not None and y_test is None:
            raise ValueError("X_test needs y_test, the labels of its rows")
        self.model, self.X_test = model, X_test
        probe = Learner(self._new_model(), "random", seed=0)
        size, tested = len(probe.scores()), len(probe.predict(X_test))
        self.labels = _labels(labels, "labels", size, "candidate", probe.model.outcomes)
        truth = self.labels if y_test is None else y_test
        self.y_test = _labels(truth, "y_test", tested, "prediction", probe.model.classes)
        rows = _checks.positions([] if known is None else known, "known", size)
        self.known = read_only(np.unique(rows))

    def _new_model(self) -> Any:
        return copy.deepcopy(self.model)

    def _run_setup(self, steps: int, rng: np.random.Generator) -> RunSetup:
        if steps > (left := len(self.labels) - len(self.known)):
            raise ValueError(f"steps is {steps}, but the pool has only {left} labels to ask for")
        return RunSetup(
            measure="error",
            repeats=False,
            new_model=self._new_model,
            oracle=lambda step, index: self.labels[index],
            evaluate=lambda learner: np.mean(learner.predict(self.X_test) != self.y_test),
            n_candidates=len(self.labels),
            known=self.known,
        )


def _labels(value: Any, name: str, size: int, item: str, allowed: NDArray[Any]) -> NDArray[Any]:
    """A checked, read-only copy. An unknown label would otherwise count as a wrong prediction."""
    labels = _checks.array(value, name)
    if allowed.dtype == object:  # NumPy turns a mix of numbers and strings into strings
        labels = np.asarray(value, object)
    if labels.shape == (size, 1):
        labels = labels[:, 0]
    if labels.shape != (size,):
        raise ValueError(
            f"{name} must hold {size} labels, one for each {item}, but has shape {labels.shape}"
        )
    codes = {label: code for code, label in enumerate(allowed.tolist())}
    _checks.label_codes(labels.tolist(), name, codes)
    return read_only(labels.copy())


Problem = SimulatedProblem | LabelledProblem
