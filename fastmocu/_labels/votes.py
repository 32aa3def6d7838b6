"""A team's votes, and the class that they imply for each row."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmocu._labels.confusions import Confusions, Votes, adder, expected_of_people, softmax
from fastmocu._labels.record import RULING, VOTE, Label
from fastmocu._limits import check_memory
from fastmocu._types import Floats, Ints, Mask

_STEPS, _RECHOSEN = 16, 4
# Votes for each class, which count as much as a person's accuracy alone. The one that best
# forecasts each vote from the others is taken, as teams differ in whether their people have habits.
_BELIEFS = (2.0, 6.0, 20.0, 60.0, 300.0)
RULED_OUT = -60.0  # the log chance of any class but that of a ruling


def person(name: Any, argument: str) -> str:
    """Return a person's name without its outer spaces."""
    if not isinstance(name, str):
        raise TypeError(f"{argument} must be a person's name as text, not {name!r}")
    if not name.strip():
        raise ValueError(f"{argument} is an empty name. Give the person's name, or leave out by")
    return str(name).strip()


def people(by: Any, rows: Ints, machines: Container[str]) -> list[str]:
    """Return the name of the person who gave each of these rows' labels."""
    if isinstance(by, str) or not np.iterable(by):
        names = [person(by, "by")] * len(rows)
    else:
        names = [person(name, f"by[{i}]") for i, name in enumerate(by)]
    if len(names) != len(rows):
        raise ValueError(f"got {len(rows)} indices but {len(names)} names in by")
    for (row, name), count in Counter(zip(rows.tolist(), names, strict=True)).items():
        if count > 1:
            raise ValueError(f"{name!r} answers row {row} twice in one call. Give one answer")
        if name in machines:
            raise ValueError(f"by has {name!r}, which is the name of a machine in guesses")
    return names


def is_team(labels: Sequence[Label]) -> bool:
    """Say whether two people or more have given these. Labels with no name are one person's."""
    voices = {label.voter for label in labels if label.kind != RULING}
    return len(voices) > 1


def settled(labels: Sequence[Label]) -> list[Label]:
    """Leave out the votes on rows that have a ruling."""
    ruled = {label.row for label in labels if label.kind == RULING}
    return [label for label in labels if label.kind != VOTE or label.row not in ruled]


def leading(labels: Sequence[Label]) -> list[Any]:
    """Return a row's ruling, or else the answers with the most votes, the latest first."""
    counts = Counter(label.value for label in reversed(settled(labels)))
    return [value for value, count in counts.items() if count == max(counts.values())]


class Ballots(NamedTuple):
    """Labels in numbers. Their order in time is gone."""

    rows: Ints  # of the pool. The votes' rows are places among these
    voters: list[str | None]  # sorted, with None for labels that have no name
    votes: Votes
    rulings: Ints  # [rows]: a class, or -1
    marks: Mask | None = None  # [classes, T], if each class is a set of tags

    @property
    def size(self) -> int:
        return len(self.votes.rows) + int(np.sum(self.rulings >= 0))

    @classmethod
    def of(
        cls, labels: Sequence[Label], rows: Ints, codes: dict[Any, int], marks: Mask | None = None
    ) -> "Ballots":
        cast = [label for label in labels if label.kind != RULING]
        voters = sorted({label.voter for label in cast}, key=lambda name: name or "")
        size = len(voters) * len(codes) ** 2 if marks is None else 3 * len(cast) * marks.shape[1]
        check_memory(40 * size, f"Weighing {len(voters):,} people's votes", "Use fewer names.")
        places, numbers = ({own: i for i, own in enumerate(x)} for x in (rows.tolist(), voters))
        table = [(places[y.row], numbers[y.voter], codes[y.value]) for y in cast]
        columns = np.array(table, np.int64).reshape(-1, 3).T
        rulings = np.full(len(rows), -1)
        for label in labels if len(cast) < len(labels) else ():
            if label.kind == RULING:
                rulings[places[label.row]] = codes[label.value]
        return cls(rows, voters, Votes(*columns[:, np.lexsort(columns[::-1])]), rulings, marks)


class Consensus(NamedTuple):
    """Each row has one class, and each vote is that class seen through its giver's confusions."""

    ballots: Ballots
    priors: Floats  # [rows, C]: the classes' chances by all but the row's own votes
    confusions: Confusions
    of_votes: Floats  # [votes, C]: the log chance of each, under each class
    evidence: Floats  # [rows, C]: the same for all of a row's

    @classmethod
    def of(cls, ballots: Ballots, priors: Floats) -> "Consensus":
        (n, n_classes), n_voters = priors.shape, len(ballots.voters)
        rulings = ballots.rulings[:, None]
        ruled = np.where((rulings >= 0) & (rulings != np.arange(n_classes)), RULED_OUT, 0)
        rows, voters, labels = votes = ballots.votes
        by_row = adder(rows, n)
        each = np.log(expected_of_people(np.zeros((1, n_classes, n_classes))))[0, labels]
        start, belief = np.log(priors) + ruled, _BELIEFS[-1]
        for step in range(_STEPS):
            logs = start + by_row @ each
            counts, own = votes.counts(chances := softmax(logs), n_voters), chances[rows]
            expected = expected_of_people(counts)
            # A vote is weighed by its giver's other votes, or it would come to explain itself.
            seen, total = (
                np.maximum(counts[voters, labels] - own, 0),
                counts.sum(axis=1)[voters] - own,
            )
            usual = expected[voters, labels]
            if step % _RECHOSEN == _RECHOSEN - 1:
                others = softmax(logs[rows] - each)
                odds = (others * (seen + b * usual) / (total + b) for b in _BELIEFS)
                belief = _BELIEFS[np.argmax([np.log(own.sum(axis=1)).sum() for own in odds])]
            each = np.log((seen + belief * usual) / (total + belief))
        confusions = Confusions.of_counts(counts + belief * expected)
        evidence = np.where(rulings >= 0, ruled, by_row @ each)
        return cls(ballots, priors, confusions, each, evidence)

    @property
    def chances(self) -> Floats:
        return softmax(np.log(self.priors) + self.evidence)

    @property
    def sureness(self) -> Floats:
        """[rows]: the chance that the `best` is right."""
        return self.chances.max(axis=1)

    def best(self, classes: list[Any]) -> list[Any]:
        return [classes[code] for code in self.chances.argmax(axis=1).tolist()]

    def as_labels(self) -> tuple[Ints, Floats]:
        """Sum up each row's votes as one class, and return those also as a likelihood reads them.

        That is [n, 2]: each class, and how likely the votes are under the others, as a share of
        how likely they are under it.
        """
        rows, labels = np.arange(len(self.priors)), (self.evidence + 1e-6 * self.priors).argmax(1)
        others = self.priors.copy()
        others[rows, labels] = 0
        odds = np.exp(self.evidence - self.evidence[rows, labels, None])
        strays = (others * odds).sum(axis=1) / np.maximum(others.sum(axis=1), 1e-300)
        return labels, np.c_[labels, np.clip(strays, 1e-6, 0.999)]

    def told_by(self, name: str, chances: Floats) -> Floats:
        """As `told_by`, for a person. One who is new is expected to be like the team."""
        habits, voters = np.exp(self.confusions.logs), self.ballots.voters
        return told_by(habits[voters.index(name)] if name in voters else habits.mean(0), chances)

    def verdicts(self) -> tuple[Floats, Floats]:
        """[votes]: the chance that each is right, and how well all but itself show the truth."""
        (rows, _, labels), n_classes = self.ballots.votes, self.priors.shape[1]
        own = np.where(self.ballots.rulings[rows, None] >= 0, 0, self.of_votes)
        without = softmax(np.log(self.priors)[rows] + self.evidence[rows] - own)
        known = (np.square(without).sum(axis=1) * n_classes - 1) / max(n_classes - 1, 1)
        return self.chances[rows, labels], known

    def habits(self, names: list[Any]) -> list[tuple[float, str]]:
        """Count and word each person's commonest mistake, with these `names` for the classes."""
        counts = self.ballots.votes.counts(self.chances, len(self.ballots.voters))
        counts *= 1 - np.eye(len(names))
        worst = ((own.max(), *divmod(own.argmax(), len(names))) for own in counts)
        return [(n, f"gives {names[vote]!r} for {names[truth]!r}") for n, vote, truth in worst]


def told_by(habits: Floats, chances: Floats) -> Floats:
    """[n]: the expected fall in rows' Brier scores, after a vote by someone with these habits."""
    squares = np.square(chances)
    after = np.einsum("nc,vc->nv", squares, np.square(habits), optimize=True)
    after /= np.einsum("nc,vc->nv", chances, habits, optimize=True)
    return np.maximum(after.sum(axis=1) - squares.sum(axis=1), 0)
