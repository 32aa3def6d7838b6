"""A prior mean from machines' guesses, and how far the labels say to trust each.

The mean is a weighted sum of *terms*, each with a value for every row and class. A term has one
weight for all classes, so a few labels are enough to learn it. They are, in order:

    pooled    the log odds by all machines that give labels, with each one's confusions allowed for
    echo      the log odds by the guesses for similar rows, where the row has a guess of its own
    stand-in  the same, where it has none
    guess     for each machine, 1 for the class that it guesses
    rank      for each machine, that times the rank of its confidence
    logs      for each machine that gives probabilities, their logarithms
"""

from typing import NamedTuple

import numpy as np

from fastmocu._gaussian.hints import Hints
from fastmocu._labels.guesses import NONE, Machines
from fastmocu._types import Floats, Ints

# Each weight's usual value and deviation, in log odds.
_POOLED, _ECHO, _STAND_IN = (1.0, 0.6), (0.4, 0.4), (0.9, 0.5)
_RANK, _LOGS = (1.0, 0.8), (0.7, 0.4)
_GUESS = 0.3  # its deviation. Its usual value is 0, but for a machine that gives a confidence:
_RANKED = 0.7  # then even the least sure guess must count for its class
_OVERLAP = 0.65  # machines make like mistakes, so each of M counts as M to the minus this
_SLOPE, _CROWDED = 1.2, 0.17  # log odds per deviation of a latent value, and its power of C / 2


class Trust(NamedTuple):
    weights: Floats  # [K]
    usual: Floats
    deviations: Floats
    places: Ints  # [C]: the model's number for each of the machines' classes
    n_scored: int  # the model's classes

    @classmethod
    def of(cls, machines: Machines, places: Ints, n_scored: int) -> "Trust":
        """Return the trust before any label."""
        n, n_probs = len(machines.each), sum(m.gives_probs for m in machines.each)
        guess = [(_RANKED * bool(len(m.levels)) * n**-_OVERLAP, _GUESS) for m in machines.each]
        rows = [_POOLED, _ECHO, _STAND_IN, *guess, *[_RANK] * n, *[_LOGS] * n_probs]
        shared = np.r_[n**-_OVERLAP, np.ones(2 + n), np.full(n + n_probs, n**-_OVERLAP)]
        usual, deviations = shared * np.transpose(rows)
        return cls(usual, usual, deviations, places, n_scored)

    def log_odds(self, hints: Hints) -> Floats:
        """[n, C]: the weighted sum of the terms, for the machines' own classes."""
        guesses, m = hints.guesses, hints.guesses.labels.shape[1]
        (pooled, echo, stand_in), guess, rank, logs = np.split(self.weights, [3, 3 + m, 3 + 2 * m])
        has_guess = guesses.labels != NONE
        total = np.where(has_guess.any(axis=1), echo, stand_in)[:, None] * hints.echo
        total += pooled * hints.pooled + np.einsum("npc,p->nc", guesses.logs, logs)
        each, rows = has_guess * (guess + rank * guesses.ranks), np.arange(len(total))
        for i in range(m):
            total[rows, guesses.labels[:, i]] += each[:, i]
        return total

    def mean(self, hints: Hints, noisy_sd: float) -> Floats:
        """[n, latent functions]: the means that give those odds, at this deviation."""
        odds = self.log_odds(hints)
        every = np.zeros((len(odds), self.n_scored))
        if len(self.places) < self.n_scored:  # no machine knows these, which are as its least
            every += odds.min(axis=1, keepdims=True)
        every[:, self.places] = odds
        every *= noisy_sd / (_SLOPE * (self.n_scored / 2) ** _CROWDED)
        return np.diff(every) / np.sqrt(2) if self.n_scored == 2 else every

    def learned(
        self, hints: Hints, noisy_sd: float, directions: Floats, whitener: Floats, seen: Floats
    ) -> "Trust":
        """Return the likeliest weights, given that the labels' sites have `seen` these values.

        Each site measures its row's latent values along one of the `directions`. `whitener` makes
        what the sites would see without the mean independent, and of variance 1.
        """
        now, steps = self.mean(hints, noisy_sd), np.diag(1e-3 * self.deviations)
        moved = (self._replace(weights=self.weights + s).mean(hints, noisy_sd) for s in steps)
        slopes = np.array([1e3 * ((own - now) * directions).sum(axis=1) for own in moved])
        offsets = (self.weights - self.usual) / self.deviations
        left = np.einsum(
            "ij,j->i", whitener, seen - (now * directions).sum(axis=1) + offsets @ slopes
        )
        slopes = np.einsum("ij,kj->ki", whitener, slopes)
        normal = np.einsum("ki,li->kl", slopes, slopes) + np.eye(len(slopes))
        offsets = np.linalg.solve(normal, slopes @ left)
        return self._replace(weights=self.usual + self.deviations * offsets)
