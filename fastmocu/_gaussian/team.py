"""What a process of classes keeps of a team's votes, and what one more of them is worth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmocu._gaussian.class_predictions import of_met
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.posterior import Process
from fastmocu._labels.confusions import softmax
from fastmocu._labels.record import RULING, Label
from fastmocu._labels.tag_votes import AnyConsensus, both
from fastmocu._types import Floats, Ints

Held = frozenset[tuple[Any, ...]]  # labels, without their order

_GROWTH = 1.1  # of the votes, at which there is a full fit
_UNRELATED = 0.02  # the least share of rows whose class has nothing to do with their features
_LEAST_WORTH = 1e-4


class Team(NamedTuple):
    priors: Floats  # [labelled rows, C], or for tags [labelled rows, T, 2]
    power: float  # to which the process's chances were raised, to give those
    fitted_votes: int  # at the last full fit
    # These are worked out again from the record, when a saved model is opened.
    consensus: AnyConsensus | None = None
    held: Held | None = None
    ignores_order: bool = False  # whether it was fitted from the start to just these labels

    def leads_to(self, held: Held, anew: bool) -> bool:
        """Say whether a fit to these labels can go on from this one. None may have gone."""
        if anew:
            return self.ignores_order and held == self.held
        return self.held is None or self.held <= held

    def is_due(self, held: Held) -> bool:
        """Say whether the labels have grown enough for a full fit, or a row has a new ruling."""
        new = frozenset() if self.held is None else held - self.held
        is_overruled = any(kind == RULING for kind, *_ in new)
        return is_overruled or (bool(new) and len(held) > _GROWTH * self.fitted_votes)

    def tempered(self, probs: Floats) -> Floats:
        """Make other rows' `priors_of` as modest as those of the labelled ones."""
        return tempered(probs, self.power, self.priors.mean(axis=0) if probs.ndim > 2 else 1.0)

    def worth(self, by: str, places: Ints, chances: Floats, sought: int | None) -> Floats:
        """Return the share that a person's vote tells of what a true label of a new row would.

        The rows have these `chances` by the process, and these `places` among the labelled or -1.
        In a search, any new row counts in full, and an old one by the doubt that it is a find.
        """
        assert self.consensus is not None
        is_old, before = places >= 0, chances.copy()
        before[is_old], chances = self.priors[places[is_old]], chances.copy()
        chances[is_old] = self.consensus.chances[places[is_old]]
        worth = self.consensus.told_by(by, chances)
        if sought is not None:
            doubt = (chances[:, sought] * (1 - chances[:, sought])).reshape(len(places), -1)[:, 0]
            return np.maximum(np.where(is_old, np.minimum(worth, 2 * doubt), 1), _LEAST_WORTH)
        worth /= np.maximum((before * (1 - before)).reshape(len(places), -1).sum(axis=1), 1e-9)
        return np.maximum(worth, _LEAST_WORTH)


def held_of(labels: Sequence[Label]) -> Held:
    return frozenset((y.kind, y.row, y.voter, y.value) for y in labels)


def priors_of(process: Process, moments: Moments, n_met: int) -> Floats:
    """Rows' chances at these moments, with room for the rows that the features misjudge."""
    probs = moments.in_chunks(lambda part: process.likelihood.forecast(part).probs)
    share = max(process.likelihood.state()["wrong"], _UNRELATED)
    if process.prior.geometry.tagged:
        return both(probs + share * (1 / max(n_met, 2) - probs))
    probs = of_met(probs, n_met)
    return probs + share * (1 / n_met - probs)


def tempered(probs: Floats, power: float, usual: Floats | float) -> Floats:
    """A power of 0 gives the `usual` chances."""
    return softmax(power * np.log(probs) + (1 - power) * np.log(usual))
