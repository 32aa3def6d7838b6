"""Gives the sweep each look-ahead criterion's epilogue, target columns and ceiling on the gain."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmocu._epilogues import exact as epilogues
from fastmocu._epilogues import upper_bounds
from fastmocu._epilogues.interface import NEGLIGIBLE, NEVER, STAIRCASE, Gain, Settings
from fastmocu._loss import Loss
from fastmocu._samples.kernels.sweep import SMALLEST
from fastmocu._samples.kernels.targets import CLASSES, GAPS, Summary
from fastmocu._types import Floats

PerTarget: TypeAlias = Callable[[Summary], Floats]


class SweepRule(NamedTuple):
    """What the sweep needs to score one look-ahead criterion, in units of the loss's scale.

    A candidate's *power* is min(1, sum over outcomes of Var(l) / m). Its label moves the mean of
    any column a by a variance of at most power * Var(a). `ceiling_at` is concave in the power, so a
    candidate with R > 1 times that power gains at most R times that ceiling.
    """

    gain: Gain  # the epilogue
    bound: Gain  # an upper bound on it, from narrow rows
    kind: int  # the target columns that it reads: GAPS or CLASSES
    settings: Settings
    ceiling: PerTarget  # [t]: no candidate gains more on this target; 0 leaves the target out
    # [t]: a ceiling for candidates of at most this power. It is concave in the power, and 0 at 0.
    ceiling_at: Callable[[Summary, float], Floats]
    extra: PerTarget | None = None  # [t, Q]: constants for the epilogue
    flips: bool = False  # the gain is a flip term plus `settings.smooth` times the smooth term
    concave: bool = False  # in the posterior mean, so that knowing the true sample gains most


def _regret(factor: float, summary: Summary) -> Floats:
    """Return `factor` times each target's expected regret K. No label can remove more than K."""
    return factor * summary.mean[:, 0]


def _flips_at(smooth: float, summary: Summary, power: float) -> Floats:
    """Return a ceiling on each target's smooth and flip terms, for candidates of this power.

    By Scarf's bound, a gap with mean g that moves with variance v flips by at most (sqrt(v + g^2) -
    g) / 2 on average.
    """
    mean = summary.mean[:, 1:]
    variance = np.where(summary.spread[:, 1:] > 0, power * summary.variance[:, 1:], 0)
    flips = variance / (2 * (np.sqrt(variance + mean**2) + mean) + SMALLEST)
    return flips.sum(axis=1) + smooth * power * summary.variance[:, 0]


def _softmax_weighted_at(summary: Summary, power: float) -> Floats:
    gaps = summary.variance[:, 1:].sum(axis=1)
    curved = np.sqrt(summary.variance[:, 0]) * np.sqrt(gaps) + summary.mean[:, 0] * gaps
    return _flips_at(0.0, summary, power) + power * curved / 2


def _in_proportion(ceiling: PerTarget, summary: Summary, power: float) -> Floats:
    return power * ceiling(summary)


ELR = SweepRule(
    epilogues.elr,
    upper_bounds.elr_bound,
    GAPS,
    Settings(first=1, screened=1, stop=STAIRCASE, parameter=0.0, smooth=0.0),
    partial(_regret, 1.0),
    partial(_flips_at, 0.0),
    flips=True,
)


def weighted_mocu(c: float, loss: Loss) -> SweepRule:
    return SweepRule(
        epilogues.weighted,
        upper_bounds.weighted_bound,
        GAPS,
        Settings(0, 1, NEVER, c, c, max(0.0, 2 * c * loss.max_regret - 1)),
        partial(_regret, max(1.0, c * loss.max_regret)),
        partial(_flips_at, c),
        flips=True,
    )


def softmax_weighted_mocu(loss: Loss) -> SweepRule:
    return SweepRule(
        epilogues.softmax_weighted,
        upper_bounds.softmax_weighted_bound,
        GAPS,
        Settings(0, loss.n_classes, NEVER, 1.0, 0.0),
        partial(_regret, 1.0),
        _softmax_weighted_at,
        partial(_softmax, 1.0),
    )


def _concave(
    gain: Gain,
    bound: Gain,
    kind: int,
    settings: Settings,
    ceiling: PerTarget,
    extra: PerTarget | None = None,
) -> SweepRule:
    """Return the rule of a concave criterion, whose ceiling is in proportion to the power."""
    at = partial(_in_proportion, ceiling)
    return SweepRule(gain, bound, kind, settings, ceiling, at, extra, concave=True)


def soft_mocu(k: float, loss: Loss) -> SweepRule:
    settings = Settings(1, loss.n_classes, NEGLIGIBLE, k, 0.0)
    ceiling, extra = partial(_soft_ceiling, k), partial(_softmax, k)
    return _concave(epilogues.soft, upper_bounds.soft_bound, GAPS, settings, ceiling, extra)


def epig(loss: Loss) -> SweepRule:
    settings, bound = Settings(0, 0, NEGLIGIBLE, 0.0, 0.0), upper_bounds.epig_bound
    return _concave(epilogues.epig, bound, CLASSES, settings, _chi_squared, _inverse)


def brier(loss: Loss) -> SweepRule:
    copies = 2.0 if loss.n_classes == 2 else 1.0  # one column stands for both of two classes
    settings, bound = Settings(0, 0, NEGLIGIBLE, 0.0, copies), upper_bounds.squares_bound
    return _concave(epilogues.squares, bound, CLASSES, settings, partial(_variance, copies))


def _softmax(k: float, summary: Summary) -> Floats:
    """Return softmax(k E p) for each target, with its Bayes label first."""
    odds = np.exp(-k * summary.mean)
    odds[:, 0] = 1
    return odds / odds.sum(axis=1, keepdims=True)


def _soft_ceiling(k: float, summary: Summary) -> Floats:
    """Return a ceiling on each target's soft-MOCU gain.

    It is half of the gaps' variance, times the most curvature that logsumexp has over their range.
    """
    most = 0.25 if summary.low.shape[1] == 2 else 0.5  # the second is Böhning's bound
    curvature = k * np.minimum(np.exp(-k * np.maximum(summary.low[:, 1:], 0)), most)
    return (curvature * summary.variance[:, 1:]).sum(axis=1) / 2


def _inverse(summary: Summary) -> Floats:
    return 1 / np.maximum(summary.mean, SMALLEST)


def _chi_squared(summary: Summary) -> Floats:
    """Return each target's chi-squared divergence, sum Var(p) / E[p], which bounds EPIG's gain."""
    # Where the variance could underflow, the class's entropy bounds its gain instead.
    terms = np.where(
        summary.mean < 1e-140, 750 * summary.mean, summary.variance * _inverse(summary)
    )
    total = terms.sum(axis=1)
    return total / (1 - summary.mean[:, 0]) if summary.mean.shape[1] == 1 else total


def _variance(copies: float, summary: Summary) -> Floats:
    return copies * summary.variance.sum(axis=1)
