"""An exact weight for every combination of the parameters' values."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmocu._labels.training import Counts
from fastmocu._limits import check_memory
from fastmocu._progress import Progress
from fastmocu._storage import State
from fastmocu._types import Floats, Ints
from fastmocu.models._hypotheses.prior import Hypotheses, JointPrior, LogLikelihood
from fastmocu.models._inference import smc
from fastmocu.models._inference.smc import checked_logs, normalised

MAX_HYPOTHESES = 100_000_000
_CHUNK = 1 << 15
_BLOCK = 32


class _Axes:
    """The grid's hypotheses, numbered with the last parameter changing fastest."""

    def __init__(self, prior: JointPrior) -> None:
        self.values = {name: parameter.values for name, parameter in prior.parameters.items()}
        self.weights: list[Any] = [parameter.weights for parameter in prior.parameters.values()]
        self.shape = [len(values) for values in self.values.values()]
        self.size = math.prod(self.shape)
        advice = "Use fewer values, or give a parameter a SciPy distribution."
        if self.size > MAX_HYPOTHESES:
            raise ValueError(
                f"prior has {self.size:,} hypotheses, and the limit is {MAX_HYPOTHESES:,}. {advice}"
            )
        check_memory(48 * self.size, f"Weighing {self.size:,} hypotheses", advice)
        self._strides = {name: math.prod(self.shape[i + 1 :]) for i, name in enumerate(self.values)}
        # Parameters that go round within a chunk are cut from one repeating pattern.
        self._patterns = {
            name: np.resize(values.repeat(self._strides[name]), 2 * _CHUNK)
            for name, values in self.values.items()
            if len(values) * self._strides[name] <= _CHUNK
        }

    def at(self, numbers: Ints) -> Hypotheses:
        return {
            name: values[numbers // self._strides[name] % len(values)]
            for name, values in self.values.items()
        }

    @functools.cached_property
    def every(self) -> Hypotheses:
        return self.at(np.arange(self.size))

    def between(self, start: int, stop: int) -> Hypotheses:
        """The hypotheses in a range of up to a chunk. It is quicker than `at`, which divides."""
        found = {}
        for name, values in self.values.items():
            stride = self._strides[name]
            if name in self._patterns:
                found[name] = self._patterns[name][start % (stride * len(values)) :][: stop - start]
            else:
                steps = np.arange(start // stride, (stop - 1) // stride + 2)
                lengths: Any = np.diff(np.clip(steps * stride, start, stop))
                found[name] = values[steps[:-1] % len(values)].repeat(lengths)
        return found

    def log_prior(self) -> Floats:
        with np.errstate(divide="ignore"):
            return functools.reduce(
                lambda a, b: np.add.outer(a, b).ravel(), map(np.log, self.weights)
            )


@dataclass(frozen=True, eq=False)
class GridPosterior:
    """A posterior over the parameters. It never changes: labels give a new one."""

    axes: _Axes
    n_samples: int
    entropy: list[int]
    log_weights: Floats  # [H], up to a constant
    n_labels: int = 0
    mixed = True

    @classmethod
    def of(cls, prior: JointPrior, n_samples: int, entropy: list[int]) -> Self:
        axes = _Axes(prior)
        return cls(axes, n_samples, entropy, axes.log_prior())

    def afresh(self) -> Self:
        return replace(self, log_weights=self.axes.log_prior(), n_labels=0)

    def told(self, log_lik: LogLikelihood, new: Counts, progress: Progress) -> Self:
        logs = np.empty(self.axes.size)
        progress.start("weighing", len(logs))
        for start in range(0, len(logs), _CHUNK):
            part = slice(start, min(start + _CHUNK, len(logs)))
            values = self.axes.between(part.start, part.stop)
            np.add(self.log_weights[part], log_lik(new, values), out=logs[part])
            progress.advance(part.stop - start)
        return replace(self, log_weights=logs, n_labels=self.n_labels + new.total())

    def scored(self) -> tuple[Hypotheses, Floats]:
        """The hypotheses to score with, and their weights. Unchanged values are the same object."""
        weights = normalised(self.log_weights)
        if len(weights) <= self.n_samples:
            return self.axes.every, weights
        numbers, weights = _sample(weights, self.n_samples, smc.stream(self.entropy, self.n_labels))
        if len(numbers) == 1:  # a scorer needs two
            numbers, weights = numbers.repeat(2), np.full(2, 0.5)
        return self.axes.at(numbers), weights

    def draws(self, size: int, rng: np.random.Generator) -> Hypotheses:
        return self.axes.at(_one_per_stratum(normalised(self.log_weights), size, rng))

    def marginal(self, name: str) -> tuple[NDArray[Any], Floats]:
        axis, shape = list(self.axes.values).index(name), self.axes.shape
        weights = normalised(self.log_weights).reshape(math.prod(shape[:axis]), shape[axis], -1)
        return self.axes.values[name].copy(), np.einsum("abc->b", weights)

    def beyond_prior(self, name: str) -> int:
        return 0

    def state(self) -> State:
        return {"log_weights": self.log_weights}

    def as_saved(self, state: State, counts: Counts) -> Self:
        logs = checked_logs(state["log_weights"], self.log_weights)
        return replace(self, log_weights=logs, n_labels=counts.total())


def _one_per_stratum(weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Draw positions by stratified sampling. Evenly spaced draws could echo the grid's period."""
    # A running sum of so many is slow, so find each draw's block first, and then its place there.
    starts = np.arange(0, len(weights), _BLOCK)
    ends = np.add.reduceat(weights, starts).cumsum()
    heights = (np.arange(1, size + 1) - rng.random(size)) / size * ends[-1]
    first = starts[ends.searchsorted(heights), None]
    places = first + np.arange(_BLOCK)
    running = np.where(places < len(weights), weights.take(places, mode="clip"), 0).cumsum(axis=1)
    within = heights[:, None] - np.r_[0, ends][first // _BLOCK]
    return first[:, 0] + (running < np.minimum(within, running[:, -1:])).sum(axis=1)


def _sample(weights: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Up to `size` hypotheses, with weights that leave every mean unbiased. It spoils `weights`.

    Those that would be drawn for sure keep their own weight (Fearnhead and Clifford, 2003), so the
    other places go to the tails, however much of the posterior is on a few.
    """
    heavy = np.empty(0, np.int64)
    if weights.max() > 1 / size:
        parted = np.partition(weights, -size)
        rising = parted[:-size].sum() + np.sort(parted[-size:]).cumsum()
        heavy = np.flatnonzero(weights > (rising / np.arange(1, size + 1)).min())[: size - 1]
    own = weights[heavy]
    weights[heavy] = 0
    if not (rest := weights.sum()):
        return heavy, own
    drawn, times = np.unique(_one_per_stratum(weights, size - len(heavy), rng), return_counts=True)
    return np.r_[heavy, drawn], np.r_[own, rest * times / times.sum()]
