"""Turns rows' guesses into `Hints`, by what the first pool's guesses show without any label."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.kernels.covariance import product
from fastmocu._gaussian import ep
from fastmocu._gaussian.covariance import Covariance, Geometry, Placed
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.hints import Hints
from fastmocu._gaussian.likelihoods.base import Sites
from fastmocu._gaussian.trust import Trust
from fastmocu._labels.confusions import Confusions, Votes, softmax
from fastmocu._labels.guesses import NONE, Guesses, Machines
from fastmocu._limits import check_memory
from fastmocu._sampling import evenly
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Ints

_JUDGED = 4096  # rows from which the machines' confusions are learned
ECHOED = 1536  # rows whose guesses are smoothed over the features
_ECHO_NOISE = 0.5  # of a guess, against the variance of the kernel
_ECHO_FLOOR = 0.3  # of an even share, which is added to each smoothed chance
_MARKS = 48
_CHUNK = 1024


class Echo(NamedTuple):
    """A kernel regression of the machines' chances on the features, which any row has."""

    rows: Ints  # of the pool
    weights: Floats  # [C, rows]
    middle: Floats  # [C]
    prior: Covariance
    placed: Placed

    @classmethod
    def of(cls, rows: Ints, features: Features, chances: Floats, geometry: Geometry) -> "Echo":
        prior = Covariance(geometry, geometry.usual())
        middle = (chances.sum(axis=0) + 1 / chances.shape[1]) / (len(rows) + 1)
        precision = np.full(len(rows), 1 / (_ECHO_NOISE * prior.size))
        sites = Sites(precision, precision[:, None] * (chances - middle))
        _, whitener, means = ep.solve(prior.among(features), sites)
        return cls(rows, product(means.T, whitener.T), middle, prior, prior.placed(features))

    def chances(self, features: Features) -> Floats:
        chances = np.empty((len(features), len(self.middle)))
        for start in range(0, len(features), _CHUNK):
            points = self.prior.placed(features[start : start + _CHUNK])
            smooth = product(self.prior.between(points, self.placed), self.weights)
            chances[start : start + _CHUNK] = np.maximum(self.middle + smooth, 0)
        return chances

    def log_odds(self, features: Features) -> Floats:
        return _centred(np.log(self.chances(features) + _ECHO_FLOOR / len(self.middle)))


class Guessing(NamedTuple):
    machines: Machines
    confusions: Confusions  # of those that give only labels
    echo: Echo | None = None

    @staticmethod
    def kind_of_machines() -> type[Machines]:
        return Machines

    @classmethod
    def of(
        cls,
        machines: Machines,
        guesses: Guesses,
        take: Callable[[Ints], Features],
        geometry: Geometry,
    ) -> "Guessing":
        """`take` gives the features of rows of the pool."""
        guessed, n_classes = (
            np.flatnonzero((guesses.labels != NONE).any(axis=1)),
            len(machines.classes),
        )
        n_plain = sum(not machine.gives_probs for machine in machines.each)
        check_memory(32 * n_plain * n_classes**2, "Comparing the machines", "Use fewer of them.")
        some = guesses[guessed[evenly(len(guessed), _JUDGED)]]
        confusions = Confusions.from_agreement(
            _votes(machines, some), len(some), n_plain, n_classes
        )
        guessing, rows = cls(machines, confusions), guessed[evenly(len(guessed), ECHOED)]
        features = guessing.hinted(take(rows), guesses[rows])
        assert features.hints is not None
        odds = Trust.of(machines, np.arange(n_classes), n_classes).log_odds(features.hints)
        return guessing._replace(echo=Echo.of(rows, features, softmax(odds), geometry))

    def hinted(
        self, features: Features, guesses: Guesses | None, echo: Floats | None = None
    ) -> Features:
        """Return the rows with their hints. None stands for no guesses. The `echo` is optional."""
        n = len(features)
        guesses = self.machines.read(None, n) if guesses is None else guesses
        pooled = _centred(self.confusions.evidence(_votes(self.machines, guesses), n))
        if echo is None:
            echo = 0 * pooled if self.echo is None else self.echo.log_odds(features)
        return replace(features, hints=Hints(guesses, pooled, echo, self._marks(guesses)))

    def _marks(self, guesses: Guesses) -> Floats:
        n_machines, n_classes = len(self.machines.each), len(self.machines.classes)
        vectors = mark_vectors(n_machines * n_classes).reshape(n_machines, n_classes, -1)
        vectors = np.pad(vectors - vectors.mean(axis=1, keepdims=True), ((0, 0), (0, 1), (0, 0)))
        total = np.zeros((len(guesses), vectors.shape[2]))
        for own, labels in zip(vectors, guesses.labels.T, strict=True):
            total += own[labels]  # NONE takes the zeros at the end
        return total / np.sqrt(n_machines)

    def state(self) -> State:
        assert self.echo is not None
        rows, weights, middle, prior, _ = self.echo
        echo = {"rows": rows, "weights": weights, "middle": middle}
        echo |= {"parameters": prior.hyperparameters, "relevance": prior.geometry.relevance}
        return {**self.machines.state(), "confusions": self.confusions.logs, "echo": echo}

    @classmethod
    def from_state(
        cls, state: State, n_rows: int, take: Callable[[Ints], Features], geometry: Geometry
    ) -> "Guessing":
        machines, saved = cls.kind_of_machines().from_state(state), state["echo"]
        n_plain, n_classes = len(machines.each) - machines.n_logs, len(machines.classes)
        confusions = Confusions(saved_array(state, "confusions", n_plain, n_classes, n_classes))
        rows = _checks.positions(saved["rows"], "rows", n_rows)
        geometry = geometry._replace(relevance=np.asarray(saved["relevance"], np.float64))
        prior = Covariance(geometry, saved_array(saved, "parameters", len(geometry.usual())))
        weights = saved_array(saved, "weights", n_classes, len(rows))
        middle = saved_array(saved, "middle", n_classes)
        return cls(
            machines, confusions, Echo(rows, weights, middle, prior, prior.placed(take(rows)))
        )


def mark_vectors(n: int) -> Floats:
    """Give each of n guesses a vector of its own, or a random one if they are too many."""
    if n <= _MARKS:
        return np.eye(n)
    bits = np.random.PCG64(0).random_raw((n, _MARKS)) & np.uint64(1)  # the same in every NumPy
    return (2.0 * bits - 1) / np.sqrt(_MARKS)


def _votes(machines: Machines, guesses: Guesses) -> Votes:
    labels = guesses.labels[:, [not machine.gives_probs for machine in machines.each]]
    rows, sources = np.nonzero(labels != NONE)
    return Votes(rows, sources, labels[rows, sources].astype(np.int64))


def _centred(logs: Floats) -> Floats:
    return logs - logs.mean(axis=1, keepdims=True)
