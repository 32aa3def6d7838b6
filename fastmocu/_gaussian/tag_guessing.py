"""`Guessing` and `Trust` for tags, where each tag's mean stands alone and is not against a rival's.

The terms of the prior mean keep their places, with these meanings:

    pooled    1
    echo      the standardised mean by the guesses for similar rows, and likewise the stand-in
    guess     for each machine, 1 for the tags that it gives
    rank      for each machine, its standardised means times the rank of its confidence
    logs      for each machine, its standardised means
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._gaussian.covariance import Geometry
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.guessing import ECHOED, Echo, Guessing, mark_vectors
from fastmocu._gaussian.hints import Hints
from fastmocu._gaussian.likelihoods import probit
from fastmocu._gaussian.trust import Trust
from fastmocu._labels.confusions import Confusions
from fastmocu._labels.guesses import NONE, Guesses, Machines
from fastmocu._labels.tag_guesses import TagMachines
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Ints

# Each weight's usual value and deviation.
_CONSTANT, _ECHO, _STAND_IN = (0.0, 0.7), (0.25, 0.3), (0.9, 0.4)
_GUESS, _RANK, _LOGS = (0.0, 0.5), (0.15, 0.2), (0.6, 0.35)
_OVERLAP = 0.8  # as in `Trust`
_LEAST_CHANCE = 0.01  # of an echo, and of a tag that no machine knows


class TagTrust(Trust):
    @classmethod
    def of(cls, machines: Machines, places: Ints, n_scored: int) -> Trust:
        n = len(machines.each)
        rows = [_CONSTANT, _ECHO, _STAND_IN, *[_GUESS] * n, *[_RANK] * n, *[_LOGS] * n]
        usual, deviations = np.transpose(rows) * np.r_[1, 1, 1, np.full(3 * n, n**-_OVERLAP)]
        return cls(usual, usual, deviations, places, n_scored)

    def log_odds(self, hints: Hints) -> Floats:
        """[n, T]: here they are standardised means."""
        labels, ranks, logs = vars(hints.guesses).values()
        m = labels.shape[1]
        (constant, echo, stand_in), guess, rank, own = np.split(self.weights, [3, 3 + m, 3 + 2 * m])
        total = np.where((labels != NONE).any(axis=1), echo, stand_in)[:, None] * hints.echo
        total += np.einsum("nm,nmt->nt", own + rank * ranks, logs)
        return constant + total + np.einsum("m,nmt->nt", guess, logs > 0)

    def mean(self, hints: Hints, noisy_sd: float) -> Floats:
        every = np.full((len(hints.echo), self.n_scored), probit.quantile(np.array(_LEAST_CHANCE)))
        every[:, self.places] = self.log_odds(hints)
        return noisy_sd * every


class TagGuessing(Guessing):
    @staticmethod
    def kind_of_machines() -> type[Machines]:
        return TagMachines

    @classmethod
    def of(
        cls,
        machines: Machines,
        guesses: Guesses,
        take: Callable[[Ints], Features],
        geometry: Geometry,
    ) -> Guessing:
        guessed, n_tags = np.flatnonzero((guesses.labels != NONE).any(1)), len(machines.classes)
        rows = guessed[evenly(len(guessed), ECHOED)]
        some, none = guesses[rows], Confusions.usual(0, n_tags)
        weights = (some.labels != NONE) / (some.labels != NONE).sum(axis=1, keepdims=True)
        chances = np.einsum("nm,nmt->nt", weights, probit.cdf(some.logs.astype(np.float64)))
        return cls(machines, none, Echo.of(rows, take(rows), chances, geometry))

    def hinted(
        self, features: Features, guesses: Guesses | None, echo: Floats | None = None
    ) -> Features:
        assert self.echo is not None
        n, (each, tags) = len(features), self.machines
        guesses = self.machines.read(None, n) if guesses is None else guesses
        if echo is None:
            chances = self.echo.chances(features)
            echo = probit.quantile(np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
        vectors = mark_vectors(len(each) * len(tags)) / np.sqrt(len(each))
        marks = product((guesses.logs > 0).reshape(n, len(vectors)).astype(np.float64), vectors.T)
        return replace(features, hints=Hints(guesses, echo[:, :0], echo, marks))


def guessing_for(geometry: Geometry) -> type[Guessing]:
    return TagGuessing if geometry.tagged else Guessing
