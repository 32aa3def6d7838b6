"""Each look-ahead criterion on a process of classes: an epilogue, its columns and a ceiling."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmocu._epilogues import exact as epilogues
from fastmocu._epilogues.interface import NEVER, Settings
from fastmocu._gaussian.kernels.gains import Epilogue, TargetColumns, TargetWeights, gains
from fastmocu._gaussian.likelihoods.base import Likelihood
from fastmocu._gaussian.likelihoods.classes import Gaps
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast
from fastmocu._gaussian.likelihoods.many_classes import FOLLOWED, ManyClasses
from fastmocu._gaussian.likelihoods.two_classes import TwoClasses
from fastmocu._loss import Loss
from fastmocu._types import Floats
from fastmocu.criteria import EPIG, SoftMOCU


class Rule(NamedTuple):
    """How one criterion's gains are worked out, in units of the loss's scale."""

    # The kernel. It takes the candidates' columns, the targets' and their weights, and rho.
    gains: Callable[[Any, Any, TargetWeights, Floats], Floats]
    ceiling: Callable[[Any, Forecast, Decision], Floats]  # from a likelihood, and of some targets
    columns: Callable[[Any, Forecast, Decision, Loss], Any]  # likewise; they have a row per target


def _rule(
    epilogue: Epilogue, ceiling: Callable[[Forecast, Floats], Floats], gaps: Gaps | None = None
) -> Rule:
    """`gaps` are the columns that the epilogue reads, or None for the classes' own."""
    return Rule(partial(gains, epilogue), partial(_ceiling, ceiling), partial(_columns, gaps))


def _ceiling(
    function: Callable[..., Floats], _: Likelihood, forecast: Forecast, decision: Decision
) -> Floats:
    return function(forecast, decision.regret)


def _columns(
    gaps: Gaps | None,
    likelihood: TwoClasses | ManyClasses,
    forecast: Forecast,
    decision: Decision,
    loss: Loss,
) -> TargetColumns:
    if gaps is None:
        return likelihood.class_columns(forecast)
    return likelihood.gap_columns(forecast, decision, loss, gaps)


def nearby(likelihood: Likelihood, ceiling: Floats, decision: Decision) -> Floats:
    """What is added to a target's gain, times rho^4, when the look-ahead is of first order.

    The first order in rho misses most of what a label teaches its close neighbours where many
    classes are possible, and real classes cluster more tightly than the prior expects. Without
    this term, queries refine the classes already seen and leave the others unfound.
    """
    return likelihood.nearby * ceiling * decision.regret


def _settings(parameter: float = 0.0, smooth: float = 0.0) -> Settings:
    return Settings(0, 0, NEVER, parameter, smooth)


def _rivals(loss: Loss) -> int:
    """Under 0-1 loss a label flips a prediction to its own class or to the runner-up."""
    return 1 if loss.zero_one else FOLLOWED - 1


def _regret(factor: float, forecast: Forecast, regret: Floats) -> Floats:
    return factor * regret


def elr(loss: Loss) -> Rule:
    gaps = Gaps(regret=False, rivals=_rivals(loss))
    return _rule(Epilogue(epilogues.elr, _settings(), 0.0), partial(_regret, 1.0), gaps)


def weighted_mocu(c: float, loss: Loss) -> Rule:
    floor = -1.0 if c > 1 / (2 * loss.max_regret) else 0.0
    return _rule(
        Epilogue(epilogues.weighted, _settings(c, c), floor),
        partial(_regret, max(1.0, c * loss.max_regret)),
        Gaps(regret=True, rivals=_rivals(loss)),
    )


def softmax_weighted_mocu(loss: Loss) -> Rule:
    return _rule(
        Epilogue(epilogues.softmax_weighted, _settings(1.0), -1.0, pooled=True),
        partial(_regret, 1.0),
        Gaps(regret=True, rivals=FOLLOWED - 1, softmax=1.0),
    )


def soft_mocu(k: float, loss: Loss) -> Rule:
    return _rule(
        Epilogue(epilogues.soft, _settings(k), 0.0, pooled=True),
        partial(_soft_ceiling, k, loss),
        Gaps(regret=False, rivals=FOLLOWED - 1, softmax=k),
    )


def _soft_ceiling(k: float, loss: Loss, forecast: Forecast, regret: Floats) -> Floats:
    """A bound on a target's gain: the smaller of what its own label would gain, and its regret
    plus the most that the softmax can differ from a maximum.
    """
    criterion, probs = SoftMOCU(k), forecast.probs
    now, known = (criterion._of_probs(loss, p) for p in (probs, np.eye(loss.n_classes)))
    told = np.maximum(now - np.einsum("nc,c->n", probs, known), 0)
    return np.minimum(told, regret + np.log(loss.n_classes) / k)


def epig(loss: Loss) -> Rule:
    return _rule(Epilogue(epilogues.epig, _settings(), 0.0), partial(_epig_ceiling, loss))


def _epig_ceiling(loss: Loss, forecast: Forecast, regret: Floats) -> Floats:
    """A bound on a target's gain: the smaller of its entropy and a bound on chi-squared."""
    entropy = np.maximum(EPIG()._of_probs(loss, forecast.probs), 0)
    return np.minimum(entropy, forecast.known_share * (loss.n_classes - 1))


def brier(loss: Loss) -> Rule:
    copies = 2.0 if loss.n_classes == 2 else 1.0  # one column stands for both of two classes
    return _rule(Epilogue(epilogues.squares, _settings(smooth=copies), 0.0), _variance)


def _variance(forecast: Forecast, regret: Floats) -> Floats:
    return forecast.known_share * (forecast.probs * (1 - forecast.probs)).sum(axis=1)
