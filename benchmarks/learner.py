"""Ten ask-and-tell steps, or one batch, of a learner whose kernels and caches are warm."""

import abc
import functools
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

import fastmocu as fm

from ._measure import peak_bytes
from ._pools import Floats, grid
from ._sets import Ints

STEPS = 10


def take_steps(learner: fm.Learner, truth: Floats, steps: int = STEPS) -> Floats:
    """Answer each query with a label drawn from `truth`, which holds P(class 1).

    Returns the picks' scores.
    """
    scores = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*effective sample size")
        for uniform in np.random.default_rng(0).random(steps):
            pick = learner.ask()
            index = int(pick.indices[0])
            learner.tell(index, int(uniform < truth[index]))
            scores.append(pick.scores[0])
    return np.array(scores)


@functools.cache
def _compile(build: Callable[[int], tuple[Any, Floats]], n: int, criterion: str) -> None:
    model, truth = build(n)
    take_steps(fm.Learner(model, criterion, seed=0), truth, STEPS + 1)


class Steps(abc.ABC):
    param_names: ClassVar = ["N"]
    criterion = "wmocu"
    number = 1  # steps change the learner, so each sample needs its own `setup`
    warmup_time = 0

    @abc.abstractmethod
    def build(self, n: int) -> tuple[Any, Floats]:
        """A model with n candidates, and their true P(class 1)."""

    def setup(self, n: int) -> None:
        _compile(self.build, n, self.criterion)
        model, self.truth = self.build(n)
        self.learner = fm.Learner(model, self.criterion, seed=0)
        take_steps(self.learner, self.truth, 1)

    def time_ten_steps(self, n: int) -> None:
        take_steps(self.learner, self.truth)

    def peakmem_process(self, n: int) -> None:
        take_steps(self.learner, self.truth)

    def track_allocation(self, n: int) -> int:
        return peak_bytes(lambda: take_steps(self.learner, self.truth))

    track_allocation.unit = "bytes"


class Particles(Steps):
    params: ClassVar = [100, 1000, 10_000]

    def build(self, n: int) -> tuple[Any, Floats]:
        probs = grid(n, 100)
        return fm.models.Particles(probs), probs[:, 0]


class Bald(Steps):
    """On many hypotheses, whose entropies the first step has tabulated."""

    params: ClassVar = [300]
    criterion = "bald"
    hypotheses = 10_000

    def build(self, n: int) -> tuple[Any, Floats]:
        probs = grid(n, self.hypotheses)
        return fm.models.Particles(probs), probs[:, 0]


class Logistic(Steps):
    """With the moves of the samples that these labels set off."""

    params: ClassVar = [300]

    def build(self, n: int) -> tuple[Any, Floats]:
        X = np.random.default_rng(0).normal(size=(n, 16))
        return fm.models.Logistic(X, seed=0), (X.sum(axis=1) > 0).astype(float)


class DirichletBins(Steps):
    params: ClassVar = [10_000]

    def build(self, n: int) -> tuple[Any, Floats]:
        bins = np.arange(n) % 100
        return fm.models.DirichletBins(bins, np.ones((100, 2))), bins / 100


class GaussianProcess(Steps):
    params: ClassVar = [300]

    def build(self, n: int) -> tuple[Any, Floats]:
        X, y = clusters(n, 16, 2)
        return fm.models.GaussianProcess(X, 2), y.astype(float)


def clusters(rows: int, features: int, classes: int) -> tuple[Floats, Ints]:
    """Overlapping normal clusters in float32, as embeddings come, and each row's cluster."""
    rng = np.random.default_rng(0)
    centres = rng.normal(scale=3 / np.sqrt(features), size=(classes, features))
    y = rng.integers(classes, size=rows)
    X = rng.standard_normal((rows, features), np.float32)
    X += centres.astype(np.float32)[y]
    return X, y


class Shape(NamedTuple):
    rows: int
    features: int
    classes: int
    labels: int  # told before the round
    batch: int


def started(shape: Shape) -> tuple[fm.Learner, Ints]:
    """A `GaussianProcess` learner that holds its first labels, and every row's label."""
    X, y = clusters(shape.rows, shape.features, shape.classes)
    learner = fm.Learner(fm.models.GaussianProcess(X, shape.classes), seed=0, progress=False)
    if shape.labels:
        learner.tell(np.arange(shape.labels), y[: shape.labels])
    return learner, y


def measured(shape: Shape, threshold: float | None = None) -> tuple[fm.Learner, Floats]:
    """The same for a `GaussianRegression` of a smooth function with noise."""
    X, _ = clusters(shape.rows, shape.features, shape.classes)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + np.random.default_rng(0).normal(0, 0.1, len(X))
    model = fm.models.GaussianRegression(X, threshold=threshold)
    learner = fm.Learner(model, seed=0, progress=False)
    learner.tell(np.arange(shape.labels), y[: shape.labels])
    return learner, y


def ask_and_tell(learner: fm.Learner, y: Ints | Floats, batch: int) -> None:
    picks = learner.ask(batch).indices
    learner.tell(picks, y[picks])


@functools.cache
def compile_round(shape: Shape) -> None:
    """A round on a pool that is cheap, but large enough to take the same path."""
    small = shape._replace(rows=min(shape.rows, 20_000), labels=min(shape.labels, 200))
    ask_and_tell(*started(small), shape.batch)


class ManyClasses:
    """One round of a `GaussianProcess`: ask for a batch, and tell its labels."""

    shape = Shape(rows=500, features=32, classes=20, labels=60, batch=20)
    number = 1  # a round changes the learner, so each sample needs its own `setup`
    warmup_time = 0

    def setup(self) -> None:
        compile_round(self.shape)
        self.learner, self.y = started(self.shape)

    def time_round(self) -> None:
        ask_and_tell(self.learner, self.y, self.shape.batch)

    def peakmem_process(self) -> None:
        self.time_round()

    def track_allocation(self) -> int:
        return peak_bytes(self.time_round)

    track_allocation.unit = "bytes"


class Regression(ManyClasses):
    """A `GaussianRegression`, with and without a threshold."""

    params: ClassVar = [None, 1.0]
    param_names: ClassVar = ["threshold"]
    shape = Shape(rows=2000, features=16, classes=2, labels=100, batch=10)

    def setup(self, threshold: float | None) -> None:
        ask_and_tell(*measured(self.shape, threshold), self.shape.batch)
        self.learner, self.y = measured(self.shape, threshold)

    def time_round(self, _: object = None) -> None:
        super().time_round()

    def peakmem_process(self, _: object) -> None:
        super().peakmem_process()

    def track_allocation(self, _: object) -> int:
        return super().track_allocation()

    track_allocation.unit = "bytes"


class WorkingSet(ManyClasses):
    """A pool that is stood in for by a sample, which the round renews."""

    shape = Shape(rows=50_000, features=16, classes=3, labels=60, batch=10)


class CondensedLabels(ManyClasses):
    """More labels than are fitted exactly."""

    shape = Shape(rows=4000, features=16, classes=2, labels=2500, batch=10)
