"""The tags that a team's votes imply for each row.

Each person misses some share of a row's tags, and adds wrong ones. They are expected to add each
tag in proportion to how often the team gives it, or a lone vote for a rare tag would never count.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmocu._labels.confusions import adder
from fastmocu._labels.tags import TagSet, chance_of_marks, sets_of
from fastmocu._labels.votes import RULED_OUT, Ballots, Consensus, told_by
from fastmocu._types import Floats, Ints, Mask

_STEPS = 10
_USUAL_MISSED, _USUAL_ADDED = 0.1, 0.05  # as shares of the tags that rows have
# Tags, which count as much as what is usual for a team, and as what is usual in it for a person.
_TEAM_BELIEF, _BELIEF = 30.0, 5.0
_CARELESS = 0.2  # the share of missed tags from which a person is
_HABIT_BELIEF = 30.0  # rows without a tag, which count as much as a person's rate for all tags


class TagConsensus(NamedTuple):
    """As `Consensus`, with two classes for each tag: the last axis is without it, and with it."""

    ballots: Ballots
    priors: Floats  # [rows, T, 2]
    missed: Floats  # [people, 1]: the chance that they leave out a tag
    added: Floats  # [people, T]: and that they give one wrongly
    of_votes: Floats  # [votes, T]: the log odds that each adds
    odds: Floats  # [rows, T]: the same for all of a row's

    @classmethod
    def of(cls, ballots: Ballots, priors: Floats) -> "TagConsensus":
        from scipy.special import expit

        assert ballots.marks is not None
        (rows, voters, labels), n_voters = ballots.votes, len(ballots.voters)
        said, is_ruled = ballots.marks[labels], ballots.rulings[:, None] >= 0
        ruled = np.where(ballots.marks[ballots.rulings], -RULED_OUT, RULED_OUT)
        by_row, by_voter = adder(rows, len(priors)), adder(voters, n_voters)
        start, common = np.log(priors[..., 1] / priors[..., 0]), _shares(said)
        missed = np.full((n_voters, 1), _USUAL_MISSED)
        own_added = _USUAL_ADDED * common
        for _ in range(_STEPS):
            own_missed = missed[voters]
            each = np.log(
                np.where(said, (1 - own_missed) / own_added, own_missed / (1 - own_added))
            )
            odds = np.where(is_ruled, ruled, by_row @ each)
            has = expit(start + odds)[rows]
            adds, lacked = by_voter @ (said * (1 - has)), by_voter @ (1 - has)
            misses = by_voter @ np.c_[(has * ~said).sum(axis=1), has.sum(axis=1)]
            missed = _shrunk(misses[:, 0], misses[:, 1], _USUAL_MISSED)
            rates = _shrunk(adds.sum(axis=1), lacked @ common, _USUAL_ADDED)
            adds += _HABIT_BELIEF * np.minimum(rates * common, 0.9)
            lacked += _HABIT_BELIEF
            # A vote is weighed by its giver's other votes, or it would come to explain itself.
            own_added = (adds[voters] - said * (1 - has)) / (lacked[voters] - (1 - has))
        return cls(ballots, priors, missed, adds / lacked, each, odds)

    @staticmethod
    def usual_priors(ballots: Ballots) -> Floats:
        """The priors without the features: each tag is as common as in the votes."""
        assert ballots.marks is not None
        common = _shares(ballots.marks[ballots.votes.labels])
        return np.tile(both(common), (len(ballots.rows), 1, 1))

    @property
    def evidence(self) -> Floats:
        return np.stack([0 * self.odds, self.odds], axis=-1)

    @property
    def chances(self) -> Floats:
        return self._given(slice(None), self.odds)

    def _given(self, rows: Any, odds: Floats) -> Floats:
        weights = self.priors[rows, :, 1] * np.exp(np.clip(odds, RULED_OUT, -RULED_OUT))
        return both(weights / (weights + self.priors[rows, :, 0]))

    @property
    def sureness(self) -> Floats:
        return self.chances.max(axis=2).prod(axis=1)

    def best(self, tags: list[Any]) -> list[TagSet]:
        """The features alone never overrule a careful person, as they miss many a true tag."""
        (rows, voters, _), said = self.ballots.votes, self._said
        by_row, is_careful = adder(rows, len(self.odds)), self.missed[voters, 0] < _CARELESS
        yes, no = by_row @ (1.0 * said), by_row @ (1.0 * ~said)
        is_trusted = (by_row @ (1.0 * is_careful) > 0) & (self.ballots.rulings < 0)
        stands = is_trusted[:, None] & (yes * no == 0)
        return sets_of(np.where(stands, yes > 0, self.chances[..., 1] > 0.5), tags)

    def as_labels(self) -> tuple[Ints, Floats]:
        """Return each row's likeliest answer among those that it got, and its marks by them all."""
        (rows, _, labels), found = self.ballots.votes, self.ballots.rulings.copy()
        order = np.argsort(self._right(), kind="stable")
        order = order[found[rows[order]] < 0]
        found[rows[order]] = labels[order]
        return found, np.where(self.odds > 0, -1, 1) * np.expm1(-np.abs(self.odds) - 1e-3)

    def told_by(self, name: str, chances: Floats) -> Floats:
        voters, each = self.ballots.voters, (self.missed, self.added)
        missed, added = (
            own[voters.index(name)] if name in voters else own.mean(axis=0) for own in each
        )
        habits = np.stack([both(added), both(1 - missed + 0 * added)], axis=-1)
        return sum(map(told_by, habits, chances.swapaxes(0, 1)), np.zeros(len(chances)))

    @property
    def _said(self) -> Mask:
        assert self.ballots.marks is not None
        return self.ballots.marks[self.ballots.votes.labels]

    def _right(self) -> Floats:
        return chance_of_marks(self.chances[self.ballots.votes.rows, :, 1], self._said)

    def verdicts(self) -> tuple[Floats, Floats]:
        rows = self.ballots.votes.rows
        own = np.where(self.ballots.rulings[rows, None] >= 0, 0, self.of_votes)
        without = self._given(rows, self.odds[rows] - own)
        return self._right(), np.square(without).sum(axis=2).prod(axis=1)

    def habits(self, names: list[Any]) -> list[tuple[float, str]]:
        (rows, voters, _), said = self.ballots.votes, self._said
        has = self.chances[rows, :, 1]
        counts = adder(voters, len(self.missed)) @ np.c_[has * ~said, (1 - has) * said]
        words = [f"{verb} {name!r}" for verb in ("misses", "adds") for name in names]
        return [(own.max(), words[own.argmax()]) for own in counts]


AnyConsensus = Consensus | TagConsensus


def consensus_of(ballots: Ballots, priors: Floats) -> AnyConsensus:
    return (Consensus if ballots.marks is None else TagConsensus).of(ballots, priors)


def by_votes_alone(ballots: Ballots, n_classes: int) -> AnyConsensus:
    if ballots.marks is not None:
        return TagConsensus.of(ballots, TagConsensus.usual_priors(ballots))
    return Consensus.of(ballots, np.full((len(ballots.rows), n_classes), 1 / n_classes))


def both(chances: Floats) -> Floats:
    """Give the chances of tags a last axis: without the tag, and with it."""
    return np.stack([1 - chances, chances], axis=-1)


def _shares(said: Mask) -> Floats:
    return (said.sum(axis=0) + 0.5) / (len(said) + 1)


def _shrunk(counts: Floats, sizes: Floats, usual: float) -> Floats:
    """[people, 1]: each one's rate, drawn towards the team's, and that towards the usual one."""
    team = (counts.sum() + _TEAM_BELIEF * usual) / (sizes.sum() + _TEAM_BELIEF)
    return ((counts + _BELIEF * team) / (sizes + _BELIEF))[:, None]
