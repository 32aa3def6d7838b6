"""Ten ask-and-tell steps of a learner whose kernels and caches are warm."""

import abc
import functools
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

import fastmocu as fm

from ._measure import peak_bytes
from ._pools import Floats, grid

STEPS = 10


def take_steps(learner: fm.Learner, truth: Floats, steps: int = STEPS) -> None:
    """Answer each query with a label drawn from `truth`, which holds P(class 1)."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*effective sample size")
        for uniform in np.random.default_rng(0).random(steps):
            index = int(learner.ask().indices[0])
            learner.tell(index, int(uniform < truth[index]))


@functools.cache
def _compile(build: Callable[[int], tuple[Any, Floats]], n: int) -> None:
    model, truth = build(n)
    take_steps(fm.Learner(model, seed=0), truth, STEPS + 1)


class Steps(abc.ABC):
    param_names: ClassVar = ["N"]
    number = 1  # steps change the learner, so each sample needs its own `setup`
    warmup_time = 0

    @abc.abstractmethod
    def build(self, n: int) -> tuple[Any, Floats]:
        """A model with n candidates, and their true P(class 1)."""

    def setup(self, n: int) -> None:
        _compile(self.build, n)
        model, self.truth = self.build(n)
        self.learner = fm.Learner(model, seed=0)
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
