"""The fit of a process of classes to a team's votes. A row is one site, however many it has.

A full fit alternates between the process and the people. Their confusions are learned against each
row's chances by the other rows alone, so that no vote confirms itself.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastmocu._gaussian.fit import cavities
from fastmocu._gaussian.likelihoods.classes import doubted
from fastmocu._gaussian.pool_fit import PoolFit
from fastmocu._gaussian.posterior import Process
from fastmocu._gaussian.team import Team, held_of, priors_of, tempered
from fastmocu._labels.confusions import softmax
from fastmocu._labels.record import Label
from fastmocu._labels.training import Training
from fastmocu._labels.votes import Ballots, Consensus
from fastmocu._progress import Progress
from fastmocu._sampling import GOLDEN
from fastmocu._types import Floats

# A full fit starts from the votes alone. With more passes, or if it went on from the last one, the
# process and the people's confusions would come to explain each other's mistakes.
_PASSES = 2
_POWERS = np.geomspace(0.2, 2.5, 14)

Refit = Callable[[PoolFit, Process, Training, Progress, Floats], PoolFit]  # to doubted labels


def from_the_start(
    fit: PoolFit,
    unfitted: Process,
    labels: Sequence[Label],
    codes: dict[Any, int],
    refit: Refit,
    progress: Progress,
) -> tuple[Training, PoolFit]:
    """Fit the rows in a mixed order that does not depend on when they were labelled."""
    rows = np.unique([label.row for label in labels])
    ballots = Ballots.of(labels, rows[np.argsort(rows * GOLDEN % 1, kind="stable")], codes)
    fit = fit._replace(labelled=fit.labelled[:0]).with_labelled(ballots.rows)
    log, fit, team = _refitted(fit, unfitted, ballots, len(codes), refit, progress)
    return log, fit._replace(team=team._replace(held=held_of(labels), ignores_order=True))


def with_later_votes(
    log: Training,
    fit: PoolFit,
    labels: Sequence[Label],
    codes: dict[Any, int],
    refit: Refit,
    progress: Progress,
) -> tuple[Training, PoolFit]:
    """New rows join the process. A second opinion reaches it at the next full fit."""
    team, held = fit.team, held_of(labels)
    assert team is not None
    if held == team.held:
        return log, fit
    new = np.setdiff1d([label.row for label in labels], log.rows)
    ballots, priors = Ballots.of(labels, np.r_[log.rows, new], codes), team.priors
    fit = fit.with_labelled(new) if len(new) else fit
    if team.is_due(held) or (len(new) and (fit.is_due() or fit.process.prior.strengths.covering)):
        log, fit, team = _refitted(fit, fit.process, ballots, len(codes), refit, progress)
        return log, fit._replace(team=team._replace(held=held))
    if len(new):
        moments = fit.process.moments(fit.unfitted_rows)
        priors = np.r_[priors, priors_of(fit.process, moments, len(codes), team.power)]
    consensus = Consensus.of(ballots, priors)
    if len(new):
        classes, strays = consensus.as_labels()
        fit = fit.extended(doubted(classes, strays)[len(log) :], progress)
        log = log.extended(new, classes[len(log) :])
    return log, fit._replace(team=Team(priors, team.power, team.fitted_votes, consensus, held))


def _refitted(
    fit: PoolFit, start: Process, ballots: Ballots, n_met: int, refit: Refit, progress: Progress
) -> tuple[Training, PoolFit, Team]:
    consensus = alone = Consensus.of(ballots, np.full((len(ballots.rows), n_met), 1 / n_met))
    for _ in range(_PASSES):
        classes, strays = consensus.as_labels()
        log = Training.of(ballots.rows, classes, 0 * classes)
        start = (fit := refit(fit, start, log, progress, strays)).process
        priors = priors_of(start, cavities(start, fit.labelled), n_met)
        power = _honest_power(priors, alone.evidence)
        consensus = Consensus.of(ballots, tempered(priors, power))
    return log, fit, Team(consensus.priors, power, ballots.size, consensus)


def _honest_power(priors: Floats, evidence: Floats) -> float:
    """Find the power of the priors that best forecasts the votes, whose `evidence` ignores them.

    Priors that are too sure would have the model's own mistakes put down to the people.
    """
    odds = softmax(evidence)
    fits = [np.log((tempered(priors, power) * odds).sum(axis=1)).sum() for power in _POWERS]
    return float(softmax(np.array([fits]))[0] @ _POWERS)
