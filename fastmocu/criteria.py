"""The acquisition criteria. Each one is its definition, and the rule that the sweep follows for it.

A look-ahead criterion's score is the expected fall, after one label, in the target mean of an
uncertainty. Below, p is a target's class probabilities, E is the posterior mean, and
K = E max p - max E p.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fastmocu import _checks
from fastmocu._data.loss import Loss
from fastmocu._kernels import epilogues
from fastmocu._kernels.sweep import NEGLIGIBLE, NEVER, SMALLEST, Plan
from fastmocu._kernels.targets import CLASSES, GAPS, Description
from fastmocu._scorers.sampled import centring as candidates
from fastmocu._scorers.sampled.rules import REGRET, Baseline, Rule, regret
from fastmocu._types import Floats

__all__ = ["ELR", "EPIG", "Brier", "SoftMOCU", "SoftmaxWeightedMOCU", "WeightedMOCU"]

_LARGEST = 1e15  # c and k multiply the reciprocal of a probability, which must not overflow


class Criterion(ABC):
    """The base of all criteria. Subclassing it is not public."""

    _name: ClassVar[str]
    _takes_loss: ClassVar[bool] = False

    @abstractmethod
    def _rule(self, loss: Loss) -> Rule | Baseline: ...


class LookAhead(Criterion):
    @abstractmethod
    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        """Of targets with E p = probs [..., C] and K = regret [...], in units of `loss.scale`.

        Terms that are linear in the posterior may be left out, as no label changes their mean.
        """

    def _of_probs(self, loss: Loss, probs: Floats) -> Floats:
        """The part of the uncertainty that depends on E p alone."""
        return self._uncertainty(probs, np.zeros(()), loss)


@dataclass(frozen=True)
class ELR(LookAhead):
    """Expected loss reduction, or plain MOCU: the uncertainty is K.

    It gains only from a label that can change a prediction at once, so it can get stuck.
    """

    _name = "elr"
    _takes_loss = True

    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        return regret

    def _rule(self, loss: Loss) -> Rule:
        return REGRET


@dataclass(frozen=True)
class WeightedMOCU(LookAhead):
    """Weighted MOCU (Zhao et al., ICLR 2021): the uncertainty is K (1 - c K).

    Parameters
    ----------
    c : float, optional
        At least 0, which is ELR. The default is the largest value that keeps K (1 - c K)
        increasing: C / (2 (C - 1)) under 0-1 loss. Above that, scores can be negative.

    Examples
    --------
    >>> import fastmocu as fm
    >>> fm.score([[0.4, 0.7], [0.3, 0.6]], fm.WeightedMOCU(c=1), weights=[0.15, 0.85]).round(6)
    array([0.000647, 0.000592])
    """

    c: float | None = None

    _name = "wmocu"
    _takes_loss = True

    def __post_init__(self) -> None:
        if self.c is not None:
            object.__setattr__(self, "c", _checks.number(self.c, "c"))
            if not 0 <= self.c <= _LARGEST:
                raise ValueError(f"c must be between 0 and {_LARGEST:g}, but is {self.c}")

    def _coefficient(self, loss: Loss) -> float:
        return 1 / (2 * loss.max_regret) if self.c is None else self.c

    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        return regret * (1 - self._coefficient(loss) * regret)

    def _rule(self, loss: Loss) -> Rule:
        c = self._coefficient(loss)
        if c == 0:
            return REGRET
        ceiling = partial(_scaled_regret, max(1.0, c * loss.max_regret))
        signed = c > 1 / (2 * loss.max_regret)
        plan = Plan(0, 1, NEVER, c, c)
        return Rule(epilogues.weighted, GAPS, plan, ceiling, flips=True, signed=signed)


def _scaled_regret(factor: float, facts: Description) -> Floats:
    return factor * regret(facts)


@dataclass(frozen=True)
class SoftmaxWeightedMOCU(LookAhead):
    """Equation 26 of Zhao et al. (ICLR 2021): the uncertainty is K max softmax(E p).

    With more than two classes it sees changes that leave K as it is. Scores can be negative.
    """

    _name = "wmocu2"
    _takes_loss = True

    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        utility = probs @ loss.utility
        return regret / np.exp(utility - utility.max(axis=-1, keepdims=True)).sum(axis=-1)

    def _rule(self, loss: Loss) -> Rule:
        plan = Plan(0, len(loss.utility), NEVER, 1.0, 0.0)
        extra = partial(_softmax, 1.0)
        return Rule(epilogues.softmax_weighted, GAPS, plan, regret, extra, signed=True)


@dataclass(frozen=True)
class SoftMOCU(LookAhead):
    """Soft MOCU (Zhao et al., AISTATS 2021): the uncertainty is E max p - logsumexp(k E p) / k.

    Parameters
    ----------
    k : float
        Positive. The larger it is, the closer this comes to ELR.
    """

    k: float = 10

    _name = "smocu"
    _takes_loss = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", _checks.number(self.k, "k"))
        if not 1 / _LARGEST <= self.k <= _LARGEST:
            raise ValueError(f"k must be positive, from 1e-15 to {_LARGEST:g}, but is {self.k}")

    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        utility = np.einsum("...i,ij->j...", probs, loss.utility, order="C")
        return (
            regret - np.log(np.exp(self.k * (utility - utility.max(axis=0))).sum(axis=0)) / self.k
        )

    def _of_probs(self, loss: Loss, probs: Floats) -> Floats:
        best = np.einsum("...i,ij->j...", probs, loss.utility, order="C").max(axis=0)
        return self._uncertainty(probs, -best, loss)

    def _rule(self, loss: Loss) -> Rule:
        plan = Plan(1, len(loss.utility), NEGLIGIBLE, self.k, 0.0)
        ceiling, extra = partial(_soft_ceiling, self.k), partial(_softmax, self.k)
        uncertainty = partial(self._of_probs, loss)
        return Rule(epilogues.soft, GAPS, plan, ceiling, extra, uncertainty=uncertainty)


def _softmax(k: float, facts: Description) -> Floats:
    """softmax(k E p), the Bayes label first."""
    odds = np.exp(-k * facts.mean)
    odds[:, 0] = 1
    return odds / odds.sum(axis=1, keepdims=True)


def _soft_ceiling(k: float, facts: Description) -> Floats:
    """Half the gaps' variance, times the most curvature that logsumexp has over their range."""
    curvature = k * np.exp(-k * np.maximum(facts.low[:, 1:], 0))
    return (curvature * facts.variance[:, 1:]).sum(axis=1) / 2


@dataclass(frozen=True)
class EPIG(LookAhead):
    """Expected predictive information gain: the uncertainty is the entropy of E p, in nats."""

    _name = "epig"

    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        return -(probs * np.log(np.maximum(probs, SMALLEST))).sum(axis=-1)

    def _rule(self, loss: Loss) -> Rule:
        plan = Plan(0, len(loss.utility), NEGLIGIBLE, 0.0, 0.0)
        uncertainty = partial(self._of_probs, loss)
        return Rule(epilogues.epig, CLASSES, plan, _chi_squared, _inverse, uncertainty=uncertainty)


def _inverse(facts: Description) -> Floats:
    return 1 / np.maximum(facts.mean, SMALLEST)


def _chi_squared(facts: Description) -> Floats:
    """The chi-squared divergence of a sample from the mean, which is at least the KL divergence."""
    # Where the variance could underflow, the class's entropy bounds its gain instead.
    terms = np.where(facts.mean < 1e-140, 750 * facts.mean, facts.variance * _inverse(facts))
    total = terms.sum(axis=1)
    return total / (1 - facts.mean[:, 0]) if facts.mean.shape[1] == 1 else total


@dataclass(frozen=True)
class Brier(LookAhead):
    """The Brier score (CoreMSE): the uncertainty is 1 - sum of (E p)^2 over the classes."""

    _name = "brier"

    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        return 1 - np.square(probs).sum(axis=-1)

    def _rule(self, loss: Loss) -> Rule:
        copies = 2.0 if len(loss.utility) == 2 else 1.0  # one column stands for both of two classes
        plan = Plan(0, len(loss.utility), NEGLIGIBLE, 0.0, copies)
        return Rule(epilogues.squares, CLASSES, plan, partial(_variance, copies))


def _variance(copies: float, facts: Description) -> Floats:
    return copies * facts.variance.sum(axis=1)


@dataclass(frozen=True)
class Bald(Criterion):
    _name = "bald"

    def _rule(self, loss: Loss) -> Baseline:
        return Baseline(self._name, candidates.bald)


@dataclass(frozen=True)
class Entropy(Criterion):
    _name = "entropy"

    def _rule(self, loss: Loss) -> Baseline:
        return Baseline(self._name, candidates.entropy)


@dataclass(frozen=True)
class Random(Criterion):
    _name = "random"

    def _rule(self, loss: Loss) -> Baseline:
        return Baseline(self._name, None)


_BY_NAME: dict[str, type[Criterion]] = {
    kind._name: kind
    for kind in (
        WeightedMOCU,
        SoftmaxWeightedMOCU,
        SoftMOCU,
        ELR,
        EPIG,
        Brier,
        Bald,
        Entropy,
        Random,
    )
}


def _resolve(criterion: Any) -> Criterion:
    """The criterion that a user's argument names."""
    if isinstance(criterion, Criterion):
        return criterion
    names = ", ".join(map(repr, _BY_NAME))
    if not isinstance(criterion, str):
        raise TypeError(
            f"criterion must be one of {names} or an instance such as SoftMOCU(k=10), "
            f"not {criterion!r}"
        )
    if criterion not in _BY_NAME:
        raise ValueError(f"unknown criterion {criterion!r}; choose from {names}")
    return _BY_NAME[criterion]()


def _resolve_loss(loss: Any, n_classes: int, criterion: Criterion) -> Loss:
    """The loss that a user's argument gives."""
    if loss is None:
        return Loss.default(n_classes)
    if not criterion._takes_loss:
        able = ", ".join(repr(name) for name, kind in _BY_NAME.items() if kind._takes_loss)
        raise ValueError(f"criterion {criterion._name!r} cannot use a loss; those that can: {able}")
    return Loss.from_matrix(_checks.loss_matrix(loss, n_classes))
