"""Sequential Monte Carlo: temper, resample and move.

New labels enter with their likelihood raised to a power that climbs from 0 to 1 (Chopin, 2002;
Del Moral, Doucet and Jasra, 2006). At each stage the samples are reweighted, resampled, and spread
out again by the model's own moves. Samples are an array whose last axis counts them.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._labels.training import Counts, checked_counts, count_table
from fastmocu._progress import Progress
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Ints

MIN_ESS = 0.5  # share of the samples that must still count


class Impossible(Exception):
    """No hypothesis that is left allows the labels."""


class Population(NamedTuple):
    """Samples as their last move left them. A model's weights hold the labels told since."""

    entropy: list[int]  # seeds every move
    points: Floats  # [..., S]
    absorbed: Counts  # the labels that the points were drawn given
    moves: int = 0
    mixed: bool = True  # if the last move did not mix, the points may not represent the posterior

    @classmethod
    def first(
        cls, entropy: list[int], draw: Callable[[np.random.Generator], Floats]
    ) -> "Population":
        """Draw the samples from the prior."""
        return cls(entropy, draw(stream(entropy, 0)), Counter())

    def next_stream(self) -> np.random.Generator:
        return stream(self.entropy, self.moves + 1)

    def moved(self, points: Floats, mixed: bool, absorbed: Counts) -> "Population":
        return Population(self.entropy, points, absorbed, self.moves + 1, mixed)

    def state(self, key: str) -> State:
        """The points are saved under `key`."""
        rest = {"entropy": self.entropy, "moves": self.moves, "mixed": self.mixed}
        return {key: self.points, "absorbed": count_table(self.absorbed), **rest}

    @classmethod
    def from_state(
        cls, state: State, key: str, shape: tuple[int, ...], n_rows: int, n_outcomes: int
    ) -> "Population":
        entropy = [_checks.count(word, "entropy", 0) for word in state["entropy"]]
        absorbed = checked_counts(state["absorbed"], n_rows, n_outcomes)
        moves = _checks.count(state["moves"], "moves", 0)
        return cls(entropy, saved_array(state, key, *shape), absorbed, moves, bool(state["mixed"]))


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to 1. If all are 0, it raises `Impossible`."""
    if (top := log_weights.max()) == -np.inf:
        raise Impossible
    weights = log_weights - top
    light = weights < -660  # subnormal numbers are slow
    np.exp(np.maximum(weights, -660, out=weights), out=weights)
    weights[light] = 0
    weights /= weights.sum()
    return weights


def checked_logs(saved: Any, like: Floats) -> Floats:
    """Return a file's log-weights, which must be as many as `like` and allow some sample."""
    logs = np.array(saved, np.float64)
    if logs.shape != like.shape or not np.isfinite(logs.max()):
        raise ValueError("the log-weights do not fit the samples")
    return logs


def _weights(log_weights: Floats) -> Floats:
    weights = np.exp(np.maximum(log_weights - log_weights.max(), -300.0))
    return weights / weights.sum()


def healthy(log_weights: Floats) -> bool:
    """Whether the effective sample size is at least `MIN_ESS` of the samples."""
    weights = _weights(log_weights)
    # The second bound lets a handful of samples fail too: their ESS cannot fall under 1.
    return bool(weights @ weights * max(MIN_ESS * len(weights), 1.5) <= 1)


def _safe_step(log_lik: Floats, limit: float) -> float:
    """About the largest power of the likelihood, up to `limit`, that leaves the weights healthy."""
    step, log_lik = limit, log_lik[log_lik > -np.inf]  # no power saves an impossible sample
    while len(log_lik) > 1 and not healthy(step * log_lik):
        step *= 0.8
    return step


def resample(weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Resample systematically: each sample gets within one of its expected number of copies."""
    points = (rng.random() + np.arange(size)) / size
    return np.minimum(np.searchsorted(np.cumsum(weights), points), len(weights) - 1)


def absorb(
    samples: Floats,
    log_likelihood: Callable[[Floats], Floats],
    move: Callable[[Floats, float, float], tuple[Floats, bool]],
    rng: np.random.Generator,
    progress: Progress,
    hurry: bool = False,
) -> tuple[Floats, bool]:
    """Turn equally weighted samples into ones that are also conditioned on some new labels.

    `move(samples, power, memory)` leaves unchanged the posterior with that power of the new labels.
    It goes on until the samples' correlation with their start is under `memory`, and says whether
    that was reached, as this function does of the last move.

    With many parameters a safe step is tiny. To `hurry` is to double the power at least, and leave
    the moves to cover what the weights did not. That needs a posterior with one mode.
    """
    power = 0.0
    while True:
        log_lik = log_likelihood(samples)
        step = _safe_step(log_lik, 1 - power)
        samples = np.take(samples, resample(_weights(step * log_lik), len(log_lik), rng), axis=-1)
        covered, before = step == 1 - power, power
        power = 1.0 if covered else min(1.0, power + max(step, power * hurry))
        if not before:
            progress.start("fitting", 2 - np.log2(power))
        samples, mixed = move(samples, power, 0.05 if covered else 0.4)
        progress.advance(np.log2(power / before) if before else 1)
        if power == 1:
            return (samples, mixed) if covered else move(samples, power, 0.05)


def correlation(a: Floats, b: Floats) -> float:
    """The correlation along the last axis, pooled over the others; 1 if either is constant."""
    a, b = a - a.mean(axis=-1, keepdims=True), b - b.mean(axis=-1, keepdims=True)
    norm = np.sqrt(np.vdot(a, a) * np.vdot(b, b))
    return float(np.vdot(a, b) / norm) if norm > 0 else 1.0


def stream(entropy: list[int], number: int) -> np.random.Generator:
    """The random numbers of one move. Each has its own, so an interrupted one leaves no trace."""
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(number,)))
