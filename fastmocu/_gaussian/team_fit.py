"""The fit of a process of classes to a team's votes. A row is one site, however many it has.

A full fit alternates between the process and the people. Their confusions are learned against each
row's chances by the other rows alone, so that no vote confirms itself.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmocu._gaussian.fit import cavities
from fastmocu._gaussian.pool_fit import PoolFit
from fastmocu._gaussian.posterior import Process
from fastmocu._gaussian.team import Team, held_of, priors_of, tempered
from fastmocu._labels.confusions import softmax
from fastmocu._labels.record import Label
from fastmocu._labels.tag_votes import AnyConsensus, by_votes_alone, consensus_of
from fastmocu._labels.training import Training
from fastmocu._labels.votes import Ballots
from fastmocu._progress import Progress
from fastmocu._sampling import GOLDEN
from fastmocu._types import Floats, Ints, Mask

# A full fit starts from the votes alone. With more passes, or if it went on from the last one, the
# process and the people's confusions would come to explain each other's mistakes.
_PASSES = 2
_POWERS = np.geomspace(0.2, 2.5, 14)

Refit = Callable[[PoolFit, Process, Training, Progress, Floats], PoolFit]  # to these labels


class Numbering(NamedTuple):
    codes: dict[Any, int]  # of the answers
    n_met: int  # classes or tags
    marks: Mask | None  # [answers, T], if they are sets of tags

    def ballots(self, labels: Sequence[Label], rows: Ints) -> Ballots:
        return Ballots.of(labels, rows, self.codes, self.marks)


def from_the_start(
    fit: PoolFit,
    unfitted: Process,
    labels: Sequence[Label],
    numbering: Numbering,
    refit: Refit,
    progress: Progress,
) -> tuple[Training, PoolFit]:
    """Fit the rows in a mixed order that does not depend on when they were labelled."""
    rows = np.unique([label.row for label in labels])
    ballots = numbering.ballots(labels, rows[np.argsort(rows * GOLDEN % 1, kind="stable")])
    fit = fit._replace(labelled=fit.labelled[:0]).with_labelled(ballots.rows)
    log, fit, team = _refitted(fit, unfitted, ballots, numbering.n_met, refit, progress)
    return log, fit._replace(team=team._replace(held=held_of(labels), ignores_order=True))


def with_later_votes(
    log: Training,
    fit: PoolFit,
    labels: Sequence[Label],
    numbering: Numbering,
    refit: Refit,
    progress: Progress,
) -> tuple[Training, PoolFit]:
    """New rows join the process. A second opinion reaches it at the next full fit."""
    team, held = fit.team, held_of(labels)
    assert team is not None
    if held == team.held:
        return log, fit
    new = np.setdiff1d([label.row for label in labels], log.rows)
    ballots, priors = numbering.ballots(labels, np.r_[log.rows, new]), team.priors
    fit = fit.with_labelled(new) if len(new) else fit
    if team.is_due(held) or (len(new) and (fit.is_due() or fit.process.prior.strengths.covering)):
        log, fit, team = _refitted(fit, fit.process, ballots, numbering.n_met, refit, progress)
        return log, fit._replace(team=team._replace(held=held))
    if len(new):
        moments = fit.process.moments(fit.unfitted_rows)
        priors = np.r_[priors, team.tempered(priors_of(fit.process, moments, numbering.n_met))]
    consensus = consensus_of(ballots, priors)
    if len(new):
        classes, told = consensus.as_labels()
        fit = fit.extended(told[len(log) :], progress)
        log = log.extended(new, classes[len(log) :])
    return log, fit._replace(team=Team(priors, team.power, team.fitted_votes, consensus, held))


def _refitted(
    fit: PoolFit, start: Process, ballots: Ballots, n_met: int, refit: Refit, progress: Progress
) -> tuple[Training, PoolFit, Team]:
    consensus = alone = by_votes_alone(ballots, n_met)
    for _ in range(_PASSES):
        classes, told = consensus.as_labels()
        log = Training.of(ballots.rows, classes, 0 * classes)
        start = (fit := refit(fit, start, log, progress, told)).process
        priors = priors_of(start, cavities(start, fit.labelled), n_met)
        power = _honest_power(priors, alone)
        consensus = consensus_of(ballots, tempered(priors, power, alone.priors))
    return log, fit, Team(consensus.priors, power, ballots.size, consensus)


def _honest_power(priors: Floats, alone: AnyConsensus) -> float:
    """Find the power of the priors that best forecasts the votes, as they are weighed `alone`.

    Priors that are too sure would have the model's own mistakes put down to the people.
    """
    odds = softmax(alone.evidence)
    each = (tempered(priors, power, alone.priors) for power in _POWERS)
    fits = [np.log((own * odds).sum(axis=-1)).sum() for own in each]
    return float(softmax(np.array([fits]))[0] @ _POWERS)
