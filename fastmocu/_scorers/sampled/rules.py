"""Each look-ahead criterion as the sweep works it out: an epilogue, columns and a ceiling."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmocu._data.loss import Loss
from fastmocu._kernels import epilogues
from fastmocu._kernels.sweep import NEGLIGIBLE, NEVER, SMALLEST, STAIRCASE, Gain, Settings
from fastmocu._kernels.targets import CLASSES, GAPS, Summary
from fastmocu._types import Floats
from fastmocu.criteria import EPIG, SoftMOCU

PerTarget: TypeAlias = Callable[[Summary], Floats]


class FlipBound(NamedTuple):
    """An epilogue that bounds the flip term from products that are known only roughly."""

    gain: Gain
    first: int  # the first column that it reads


class Rule(NamedTuple):
    """A look-ahead criterion under one loss. Gains are in units of the loss's scale."""

    gain: Gain  # the epilogue
    kind: int  # the target columns that it reads: GAPS or CLASSES
    settings: Settings
    ceiling: PerTarget  # [t]: no candidate gains more on this target; 0 leaves the target out
    extra: PerTarget | None = None  # [t, Q]: constants for the epilogue
    floor: float = 0.0  # no gain is below this multiple of the ceiling
    # For a gain that is a flip term plus `settings.smooth` times a quadratic one; cheapest first.
    flip_bounds: tuple[FlipBound, ...] = ()
    # Set if concave in the posterior mean alone: what perfect knowledge gains is then a ceiling.
    uncertainty: Callable[[Floats], Floats] | None = None


def _regret(factor: float, summary: Summary) -> Floats:
    """A multiple of K, which is all that a target has to lose."""
    return factor * summary.mean[:, 0]


_ANY_FLIP = FlipBound(epilogues.elr_bound, 1)

# Its targets also give MOCU itself to the criteria whose own columns do not.
ELR = Rule(
    epilogues.elr,
    GAPS,
    Settings(1, 1, STAIRCASE, 0.0, 0.0),
    partial(_regret, 1.0),
    flip_bounds=(_ANY_FLIP,),
)


def weighted_mocu(c: float, loss: Loss) -> Rule:
    return Rule(
        epilogues.weighted,
        GAPS,
        Settings(0, 1, NEVER, c, c),
        partial(_regret, max(1.0, c * loss.max_regret)),
        floor=-1.0 if c > 1 / (2 * loss.max_regret) else 0.0,
        flip_bounds=(_ANY_FLIP, FlipBound(epilogues.weighted_bound, 0)),
    )


def softmax_weighted_mocu(loss: Loss) -> Rule:
    settings = Settings(0, loss.n_classes, NEVER, 1.0, 0.0)
    ceiling, extra = partial(_regret, 1.0), partial(_softmax, 1.0)
    return Rule(epilogues.softmax_weighted, GAPS, settings, ceiling, extra, floor=-1.0)


def soft_mocu(k: float, loss: Loss) -> Rule:
    settings = Settings(1, loss.n_classes, NEGLIGIBLE, k, 0.0)
    ceiling, extra = partial(_soft_ceiling, k), partial(_softmax, k)
    uncertainty = partial(SoftMOCU(k)._of_probs, loss)
    return Rule(epilogues.soft, GAPS, settings, ceiling, extra, uncertainty=uncertainty)


def epig(loss: Loss) -> Rule:
    settings = Settings(0, loss.n_classes, NEGLIGIBLE, 0.0, 0.0)
    uncertainty = partial(EPIG()._of_probs, loss)
    return Rule(epilogues.epig, CLASSES, settings, _chi_squared, _inverse, uncertainty=uncertainty)


def brier(loss: Loss) -> Rule:
    copies = 2.0 if loss.n_classes == 2 else 1.0  # one column stands for both of two classes
    settings = Settings(0, loss.n_classes, NEGLIGIBLE, 0.0, copies)
    return Rule(epilogues.squares, CLASSES, settings, partial(_variance, copies))


def _softmax(k: float, summary: Summary) -> Floats:
    """softmax(k E p), the Bayes label first."""
    odds = np.exp(-k * summary.mean)
    odds[:, 0] = 1
    return odds / odds.sum(axis=1, keepdims=True)


def _soft_ceiling(k: float, summary: Summary) -> Floats:
    """Half the gaps' variance, times the most curvature that logsumexp has over their range."""
    curvature = k * np.exp(-k * np.maximum(summary.low[:, 1:], 0))
    return (curvature * summary.variance[:, 1:]).sum(axis=1) / 2


def _inverse(summary: Summary) -> Floats:
    return 1 / np.maximum(summary.mean, SMALLEST)


def _chi_squared(summary: Summary) -> Floats:
    """The chi-squared divergence of a sample from the mean, which is at least the KL divergence."""
    # Where the variance could underflow, the class's entropy bounds its gain instead.
    terms = np.where(
        summary.mean < 1e-140, 750 * summary.mean, summary.variance * _inverse(summary)
    )
    total = terms.sum(axis=1)
    return total / (1 - summary.mean[:, 0]) if summary.mean.shape[1] == 1 else total


def _variance(copies: float, summary: Summary) -> Floats:
    return copies * summary.variance.sum(axis=1)
