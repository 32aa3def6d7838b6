"""How each source of votes confuses the classes (Dawid and Skene, 1979)."""

from typing import NamedTuple

import numpy as np

from fastmocu._types import Floats, Ints

_USUAL_ACCURACY = 0.7
_BELIEF = 3.0  # votes for each class, which count as much as what a source is expected to do
_STEPS = 20


class Votes(NamedTuple):
    rows: Ints
    sources: Ints
    labels: Ints


class Confusions(NamedTuple):
    logs: Floats  # [source, vote, class]: the log chance of that vote, for a row of that class

    @classmethod
    def usual(cls, n_sources: int, n_classes: int) -> "Confusions":
        return cls(np.log(_of_accuracy(np.full(n_sources, _USUAL_ACCURACY), n_classes)))

    @classmethod
    def of(cls, votes: Votes, truth: Floats, n_sources: int) -> "Confusions":
        """Count the votes against each row's class chances `truth`.

        A source's counts are drawn towards its own accuracy, and that towards the usual one.
        """
        n_classes = truth.shape[1]
        counts = np.zeros((n_sources, n_classes, n_classes))
        np.add.at(counts, (votes.sources, votes.labels), truth[votes.rows])
        right = np.einsum("scc->s", counts) + _BELIEF * _USUAL_ACCURACY
        counts += _BELIEF * _of_accuracy(right / (counts.sum(axis=(1, 2)) + _BELIEF), n_classes)
        return cls(np.log(counts / counts.sum(axis=1, keepdims=True)))

    @classmethod
    def from_agreement(
        cls, votes: Votes, n_rows: int, n_sources: int, n_classes: int
    ) -> "Confusions":
        """Learn them from the votes alone. That takes three sources or more."""
        found = cls.usual(n_sources, n_classes)
        for _ in range(_STEPS if n_sources > 2 else 0):
            found = cls.of(votes, softmax(found.evidence(votes, n_rows)), n_sources)
        return found

    def evidence(self, votes: Votes, n_rows: int) -> Floats:
        """[n_rows, C]: the log chance of each row's votes, under each class."""
        total = np.zeros((n_rows, self.logs.shape[2]))
        np.add.at(total, votes.rows, self.logs[votes.sources, votes.labels])
        return total


def softmax(logs: Floats) -> Floats:
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _of_accuracy(accuracy: Floats, n_classes: int) -> Floats:
    right = accuracy[:, None, None]
    return np.where(np.eye(n_classes, dtype=bool), right, (1 - right) / max(n_classes - 1, 1))
