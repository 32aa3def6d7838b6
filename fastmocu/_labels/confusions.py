"""How each source of votes confuses the classes (Dawid and Skene, 1979)."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu._types import Floats, Ints

_USUAL_ACCURACY, _PEOPLES_ACCURACY = 0.7, 0.85  # of a machine, and of a person
_TEAM_BELIEF = 10.0  # as `_BELIEF`, for a whole team
_BELIEF = 3.0  # votes for each class, which count as much as what a source is expected to do
_STEPS = 20


class Votes(NamedTuple):
    rows: Ints
    sources: Ints
    labels: Ints

    def table(self, n_rows: int, n_sources: int, n_classes: int) -> Any:
        """[source and vote, row]: a sparse matrix of ones."""
        from scipy.sparse import coo_array

        places = self.sources * n_classes + self.labels, self.rows
        return coo_array((np.ones(len(self.rows)), places), (n_sources * n_classes, n_rows))

    def counts(self, truth: Floats, n_sources: int) -> Floats:
        """[source, vote, class]: the expected numbers of votes, given each row's chances."""
        n_rows, n_classes = truth.shape
        return (self.table(n_rows, n_sources, n_classes) @ truth).reshape(-1, n_classes, n_classes)


def adder(groups: Ints, size: int) -> Any:
    """[size, votes]: a sparse matrix that sums the votes of each group."""
    return Votes(np.arange(len(groups)), groups, 0 * groups).table(len(groups), size, 1).tocsr()


class Confusions(NamedTuple):
    logs: Floats  # [source, vote, class]: the log chance of that vote, for a row of that class

    @classmethod
    def usual(cls, n_sources: int, n_classes: int) -> "Confusions":
        return cls(np.log(_of_accuracy(np.full(n_sources, _USUAL_ACCURACY), n_classes)))

    @classmethod
    def of(cls, votes: Votes, truth: Floats, n_sources: int) -> "Confusions":
        """Count the votes against each row's class chances `truth`."""
        usual = _of_accuracy(np.array([_USUAL_ACCURACY]), truth.shape[1])[0]
        counts = votes.counts(truth, n_sources)
        return cls.of_counts(counts + _BELIEF * _expected(counts, usual))

    @classmethod
    def of_counts(cls, counts: Floats) -> "Confusions":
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
        n_sources, n_classes, _ = self.logs.shape
        return votes.table(n_rows, n_sources, n_classes).T @ self.logs.reshape(-1, n_classes)


def expected_of_people(counts: Floats) -> Floats:
    """Do as `_expected` for people, of whom the team's own accuracy and mistakes are usual."""
    usual = _of_accuracy(np.array([_PEOPLES_ACCURACY]), counts.shape[1])[0]
    team = counts.sum(axis=0) + _TEAM_BELIEF * usual
    return _expected(counts, team / team.sum(axis=0))


def _expected(counts: Floats, usual: Floats) -> Floats:
    """[source, vote, class]: the chances by each source's accuracy alone, and `usual` mistakes."""
    is_right = np.eye(len(usual), dtype=bool)
    mistakes = np.where(is_right, 0, usual)
    mistakes /= np.maximum(mistakes.sum(axis=0), 1e-300)
    right = np.einsum("scc->s", counts) + _BELIEF * usual.diagonal().mean()
    right = (right / (counts.sum(axis=(1, 2)) + _BELIEF))[:, None, None]
    return np.where(is_right, right, (1 - right) * mistakes)


def softmax(logs: Floats) -> Floats:
    odds = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _of_accuracy(accuracy: Floats, n_classes: int) -> Floats:
    right = accuracy[:, None, None]
    return np.where(np.eye(n_classes, dtype=bool), right, (1 - right) / max(n_classes - 1, 1))
