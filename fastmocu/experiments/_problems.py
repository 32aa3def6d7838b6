"""The two kinds of task that criteria are compared on."""

import copy
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import Learner, models
from fastmocu._types import Floats


class Trial(NamedTuple):
    """One run of a problem: all that its criteria share."""

    measure: str  # what `loss` is called
    repeats: bool
    new_model: Callable[[], Any]
    oracle: Callable[[int, int], Any]  # (step, candidate) -> label
    loss: Callable[[Learner], float]


class SimulatedProblem:
    """A pool of probabilities in which one sample is the truth and gives the labels.

    Candidates may be queried again. The measure is regret: the mean over the targets of the
    learner's error probability, less that of the true sample's own best classifier.

    Parameters
    ----------
    probs, weights, targets, target_weights : array_like
        As for `fastmocu.score`. Labels are drawn from `probs`; regret is measured on `targets`.
    truth : int, optional
        The position of the true sample. By default each run draws it according to `weights`,
        so that mean MOCU estimates mean regret, with less noise.

    Attributes
    ----------
    probs, targets, weights, target_weights : ndarray
        The arguments, with their defaults filled in.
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
        self.weights = np.array(prior.weights)
        self.probs = np.asarray(probs)
        self.targets = self.probs if targets is None else np.asarray(targets)
        shares = np.ones(len(self.targets)) if target_weights is None else target_weights
        self.target_weights = np.asarray(shares, dtype=np.float64) / np.sum(shares)
        self.truth = None if truth is None else self._checked(truth)

    def _checked(self, truth: int) -> int:
        if not isinstance(truth, int | np.integer):
            raise TypeError(f"truth must be the position of a sample, not {truth!r}")
        if not 0 <= truth < len(self.weights):
            raise ValueError(f"truth is {truth}, but there are {len(self.weights)} samples")
        if self.weights[truth] == 0:
            raise ValueError(f"truth is sample {truth}, whose weight is zero")
        return operator.index(truth)

    def _new_model(self) -> models.Particles:
        return models.Particles(
            self.probs,
            weights=self.weights,
            targets=None if self.targets is self.probs else self.targets,
            target_weights=self.target_weights,
        )

    def _trial(self, steps: int, rng: np.random.Generator) -> Trial:
        truth = rng.choice(len(self.weights), p=self.weights) if self.truth is None else self.truth
        # One uniform number per step: criteria that ask alike are answered alike.
        noise = rng.random(steps)
        cumulative = _class_probs(self.probs[:, truth]).cumsum(axis=1)
        cumulative /= cumulative[:, -1:]  # ends at exactly 1, above every uniform number
        clean = _class_probs(self.targets[:, truth])
        regrets = self.target_weights[:, None] * (clean.max(axis=1, keepdims=True) - clean)
        row_starts = np.arange(len(clean)) * clean.shape[1]
        return Trial(
            measure="regret",
            repeats=True,
            new_model=self._new_model,
            oracle=lambda step, index: int(cumulative[index].searchsorted(noise[step], "right")),
            loss=lambda learner: regrets.take(row_starts + learner.predict()).sum(),
        )


def _class_probs(sample: Any) -> Floats:
    """One sample's slice of a pool, [N] or [N, C], as [N, C] with rows that sum to 1."""
    rows = np.asarray(sample, dtype=np.float64)
    if rows.ndim == 1:
        return np.column_stack([1 - rows, rows])
    return rows / rows.sum(axis=1, keepdims=True)


class LabelledProblem:
    """A model over a pool whose real labels are known, and are revealed one at a time.

    A candidate is queried at most once. The measure is the share of wrong predictions.

    Parameters
    ----------
    model : model
        Any of `fastmocu.models`. Each criterion starts from a copy, so it is left as it is.
    labels : array_like of shape (N,)
        The label of every candidate, as `Learner.tell` takes it.
    X_test, y_test : array_like, optional
        Held-out rows to measure the error on; by default it is measured on the whole pool.
        `y_test` alone gives the labels of a model's own separate targets.

    Attributes
    ----------
    model, labels, X_test, y_test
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
        self, model: Any, labels: ArrayLike, *, X_test: Any = None, y_test: ArrayLike | None = None
    ) -> None:
        if X_test is not None and y_test is None:
            raise ValueError("X_test needs y_test, the labels of its rows")
        self.model = model
        self.labels = np.asarray(labels)
        self.X_test = X_test
        self.y_test = self.labels if y_test is None else np.asarray(y_test)

        probe = Learner(self._new_model(), "random", seed=0)
        pool = probe.scores().shape
        if self.labels.shape != pool:
            raise ValueError(
                f"labels has shape {self.labels.shape}, but the model has {pool[0]} candidates"
            )
        predicted = probe.predict(X_test)
        if self.y_test.shape != predicted.shape:
            raise ValueError(
                f"y_test must hold {len(predicted)} labels, one for each prediction, "
                f"but has shape {self.y_test.shape}"
            )
        if {*self.labels.tolist(), *predicted.tolist()}.isdisjoint(self.y_test.tolist()):
            raise ValueError(
                f"y_test holds labels such as {self.y_test.tolist()[0]!r}, "
                f"but the model predicts labels such as {predicted.tolist()[0]!r}"
            )

    def _new_model(self) -> Any:
        return copy.deepcopy(self.model)

    def _trial(self, steps: int, rng: np.random.Generator) -> Trial:
        if steps > len(self.labels):
            raise ValueError(f"steps is {steps}, but the pool has only {len(self.labels)} labels")
        return Trial(
            measure="error",
            repeats=False,
            new_model=self._new_model,
            oracle=lambda step, index: self.labels[index],
            loss=lambda learner: np.mean(learner.predict(self.X_test) != self.y_test),
        )


Problem = SimulatedProblem | LabelledProblem
