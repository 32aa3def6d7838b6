"""The acquisition criteria. Each one is its definition; the scorers work them out.

A look-ahead criterion's score is the expected fall, after one label, in the target mean of an
uncertainty. Below, p is a target's class probabilities, E is the posterior mean, and
K = E max p - max E p.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from fastmocu import _checks, _limits
from fastmocu._loss import Loss
from fastmocu._types import Floats

__all__ = [
    "ELR",
    "EPIG",
    "Brier",
    "Certify",
    "Find",
    "SoftMOCU",
    "SoftmaxWeightedMOCU",
    "WeightedMOCU",
]

_LARGEST = 1e15  # c and k multiply the reciprocal of a probability, which must not overflow


_Form = TypeVar("_Form", covariant=True)


class _Forms(Protocol[_Form]):
    """One way of working out each criterion. Every scorer has a full set, and a criterion picks
    its own from it.
    """

    def elr(self) -> _Form: ...
    def weighted_mocu(self, c: float, /) -> _Form: ...
    def softmax_weighted_mocu(self) -> _Form: ...
    def soft_mocu(self, k: float, /) -> _Form: ...
    def epig(self) -> _Form: ...
    def brier(self) -> _Form: ...
    def bald(self) -> _Form: ...
    def random(self) -> _Form: ...
    def chance_of(self, code: int, /) -> _Form: ...
    def of_prediction(self, function: Callable[[Floats], Floats], /) -> _Form:
        """A function of a candidate's own outcome probabilities [n, C]."""


class Criterion(ABC):
    """The base of all criteria. Subclassing it is not public."""

    _name: ClassVar[str]
    _takes_loss: ClassVar[bool] = False

    @abstractmethod
    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form: ...

    def _check_pool(self, name: str, shape: tuple[int, ...]) -> None:  # noqa: B027
        """Refuse samples' probabilities of a shape that this criterion cannot use."""


class LookAhead(Criterion):
    def _check_pool(self, name: str, shape: tuple[int, ...]) -> None:
        _limits.check_can_look_ahead(name, shape)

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

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.elr()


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

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        c = self._coefficient(loss)
        return forms.weighted_mocu(c) if c else forms.elr()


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

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.softmax_weighted_mocu()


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

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.soft_mocu(self.k)


@dataclass(frozen=True)
class EPIG(LookAhead):
    """Expected predictive information gain: the uncertainty is the entropy of E p, in nats."""

    _name = "epig"

    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        return -(probs * np.log(np.maximum(probs, 1e-280))).sum(axis=-1)

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.epig()


@dataclass(frozen=True)
class Brier(LookAhead):
    """The Brier score (CoreMSE): the uncertainty is 1 - sum of (E p)^2 over the classes."""

    _name = "brier"

    def _uncertainty(self, probs: Floats, regret: Floats, loss: Loss) -> Floats:
        return 1 - np.square(probs).sum(axis=-1)

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.brier()


@dataclass(frozen=True)
class Bald(Criterion):
    """The mutual information between a candidate's label and the posterior's parameters."""

    _name = "bald"

    def _check_pool(self, name: str, shape: tuple[int, ...]) -> None:
        _limits.check_samples_can_differ(name, shape)

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.bald()


@dataclass(frozen=True)
class Entropy(Criterion):
    """The entropy of a candidate's label."""

    _name = "entropy"

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.of_prediction(_entropy)


def _entropy(probs: Floats) -> Floats:
    rare = np.sort(probs, axis=1)[:, :-1]
    rest = rare.sum(axis=1)
    # The likeliest class is too close to 1 to take its logarithm directly.
    logs = np.log(rare, out=np.zeros_like(rare), where=rare > 0)
    return 0.0 - (rare * logs).sum(axis=1) - (1 - rest) * np.log1p(-rest)


@dataclass(frozen=True)
class _Margin(Criterion):
    """Minus the gap between the probabilities of a candidate's two likeliest labels."""

    _name = "margin"

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.of_prediction(_margin)


def _margin(probs: Floats) -> Floats:
    top = np.partition(probs, -2, axis=1)
    return top[:, -2] - top[:, -1]


@dataclass(frozen=True)
class Random(Criterion):
    """A uniform random number for each candidate."""

    _name = "random"

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.random()


@dataclass(frozen=True)
class Find(Criterion):
    """Ask for the rows that are likeliest to have one label. A row's score is that chance.

    Until that label has been told, `GaussianProcess`, `GaussianRegression` and `Logistic` have
    nothing to rank by. They then explore, with the scores of weighted MOCU. Long texts are ranked
    by a plainer fit that suits screening, so their scores are not calibrated chances.

    Parameters
    ----------
    label : number or str
        One of the model's `outcomes`, or any label if its classes are open. For `score` and
        `select` it is a class's number. For `GaussianRegression`, True is above the threshold.

    Examples
    --------
    >>> import fastmocu as fm
    >>> fm.score([[0.4, 0.7], [0.3, 0.6]], fm.Find(1)).round(2)
    array([0.55, 0.45])
    """

    label: Any

    _name = "find"

    def __post_init__(self) -> None:
        label = self.label.item() if isinstance(self.label, np.generic) else self.label
        if type(label) not in (str, int, float, bool) or label != label:
            raise TypeError(f"the label to find must be one number or string, not {label!r}")
        object.__setattr__(self, "label", label)

    def _among(self, classes: list[Any]) -> "Find":
        """The same search, with the label as its place among these classes."""
        if self.label not in classes:
            shown = classes if len(classes) <= 20 else f"{classes[0]!r} to {classes[-1]!r}"
            raise ValueError(f"the label to find is {self.label!r}, but the classes are {shown}")
        return Find(classes.index(self.label))

    def _check_pool(self, name: str, shape: tuple[int, ...]) -> None:
        if name == "probs":
            self._among(list(range(_limits.check_shape(shape, name)[2])))

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        return forms.chance_of(int(self.label))


@dataclass(frozen=True)
class Certify(Criterion):
    """Ask for the fewest labels that show `Learner.final_labels` to be accurate enough.

    `ask` hands over the doubtful rows, and then draws others at random, until `report().done`. The
    chance that it is ever done with a worse table is at most 1 - `level`, whatever the model
    believes. The scores of its picks are their chances of being predicted wrongly.

    Parameters
    ----------
    accuracy : float
        The share of all rows that must be right. The labels that you tell are taken as the truth.
    level : float

    Examples
    --------
    >>> import numpy as np, fastmocu as fm
    >>> x = np.linspace(0, 1, 1000)
    >>> learner = fm.Learner(fm.models.GaussianProcess(x[:, None]), fm.Certify(0.95), seed=0)
    >>> while not learner.report().done:
    ...     rows = learner.ask(10).indices
    ...     learner.tell(rows, x[rows] > 0.3)
    >>> len(learner.history.indices) < 200, int(np.sum(learner.final_labels() != (x > 0.3))) <= 50
    (True, True)
    """

    accuracy: float = 0.95
    level: float = 0.95

    _name = "certify"

    def __post_init__(self) -> None:
        if not 0 < (accuracy := float(_checks.number(self.accuracy, "accuracy"))) <= 1:
            raise ValueError(f"accuracy is a share above 0, such as 0.95, not {self.accuracy}")
        object.__setattr__(self, "accuracy", accuracy)
        object.__setattr__(self, "level", _checks.level(self.level, "level"))

    def _check_pool(self, name: str, shape: tuple[int, ...]) -> None:
        raise ValueError("Certify needs the record of what was asked and told, so use a Learner")

    def _form(self, forms: _Forms[_Form], loss: Loss) -> _Form:
        raise ValueError("Certify needs the record of what was asked and told, so use a Learner")


def _chance_of(code: int, probs: Floats) -> Floats:
    return probs[:, code].copy()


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
        _Margin,
        Random,
    )
}


def _resolve(criterion: Any) -> Criterion:
    """The criterion that a user's argument names."""
    if isinstance(criterion, Criterion):
        return criterion
    if isinstance(criterion, str) and criterion in _BY_NAME:
        return _BY_NAME[criterion]()
    names = ", ".join(map(repr, _BY_NAME))
    if not isinstance(criterion, str):
        raise TypeError(
            f"criterion must be one of {names} or an instance such as SoftMOCU(k=10), "
            f"not {criterion!r}"
        )
    raise ValueError(f"unknown criterion {criterion!r}; choose from {names}")


def _resolve_loss(loss: Any, n_classes: int, criterion: Criterion, own: Loss | None = None) -> Loss:
    """The loss that a user's argument gives. Targets that are `ActionCosts` have their `own`."""
    if own is not None:
        if loss is not None:
            raise ValueError("loss cannot be given with ActionCosts, which are the loss already")
        if isinstance(criterion, LookAhead) and not criterion._takes_loss:
            raise ValueError(
                f"criterion {criterion._name!r} is about probabilities, and has no meaning for "
                "ActionCosts. Use 'wmocu', 'wmocu2', 'smocu' or 'elr'"
            )
        return own
    if loss is None:
        return Loss.default(n_classes)
    if not criterion._takes_loss:
        able = ", ".join(repr(name) for name, kind in _BY_NAME.items() if kind._takes_loss)
        raise ValueError(f"criterion {criterion._name!r} cannot use a loss; those that can: {able}")
    return Loss.from_matrix(_checks.loss_matrix(loss, n_classes))
