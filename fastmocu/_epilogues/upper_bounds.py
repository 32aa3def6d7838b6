"""Upper bounds on each criterion's gain, from the rounded products of `narrow` rows.

Each product may be off by the outcome's error times the column's.
"""

from fastmocu._epilogues import exact as epilogues
from fastmocu._epilogues.interface import Outcome, Settings, Target, covariance, in_two_steps
from fastmocu._jit.compile import inline
from fastmocu._jit.special import divergence
from fastmocu._jit.vector import (
    Vector,
    fma,
    magnitude,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)


@inline
def _worst_deficit(target: Target, outcome: Outcome, first: int) -> Vector:
    """Return the lowest that minus the flip term can be, given the products' errors."""
    lowest = splat(0.0)
    for j in range(first, target.size):
        gap = fma(outcome.mass, target.mean[j], covariance(target, j))
        lowest = minimum(fma(outcome.error, -target.error[j], gap), lowest)
    return lowest


@inline
def _largest_error(target: Target, outcome: Outcome, first: int) -> Vector:
    error = 0.0
    for j in range(first, target.size):
        error = max(error, target.error[j])
    return outcome.error * error


@inline
def elr_bound(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    return _worst_deficit(target, outcome, 0) * -1.0


@inline
def weighted_bound(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    """Bound weighted MOCU's gain by taking the lowest regret and the largest flip.

    The flip term falls with <r>, and rises with the flip but for `settings.descent`.
    """
    cov, error = covariance(target, 0), outcome.error * target.error[0]
    largest = magnitude(cov) + error
    smooth = largest * (outcome.inverse * settings.smooth) * largest
    deficit = _worst_deficit(target, outcome, 1)
    if settings.descent:
        doubt = minimum(0.0 - deficit, _largest_error(target, outcome, 1) * 2.0)
        smooth = fma(doubt, settings.descent, smooth)
    regret = fma(outcome.mass, target.mean[0], cov) - error
    return fma(deficit, epilogues.discount(deficit, regret, outcome, settings.parameter), smooth)


@inline
def _soft_bound_tail(target: Target, outcome: Outcome, settings: Settings, head: Vector) -> Vector:
    """Return an upper bound on soft MOCU's gain.

    By Pinsker's inequality, errors of at most e move the gain's root by at most e sqrt(2 k / m).
    """
    gain = maximum(epilogues.soft_tail(target, outcome, settings, head), 0.0)
    error = _largest_error(target, outcome, 0)
    slack = error * outcome.inverse * error * (settings.parameter * (2 if target.size > 1 else 0.5))
    return fma(sqrt(gain * slack), 2.0, gain + slack)


soft_bound = in_two_steps(epilogues.soft_head, _soft_bound_tail)


@inline
def softmax_weighted_bound(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    """Bound the gain by adding each error times the steepest slope that the gain can have."""
    error, move = _largest_error(target, outcome, 1), splat(0.0)
    for j in range(1, target.size):
        move = maximum(magnitude(covariance(target, j)), move)
    move, regret = (move + error) * outcome.inverse, target.mean[0]
    flipping = fma(move, 0.5, 1 + 0.75 * regret)
    slope = where(_worst_deficit(target, outcome, 1) < 0.0, flipping, 0.0)
    slope += fma(move, 1.25 * regret, magnitude(covariance(target, 0)) * outcome.inverse * 0.5)
    slack = fma(error, slope, outcome.error * (target.error[0] / 2) * move)
    # No true move is above 2, and no outcome gains more than five times its mass.
    gain = epilogues.softmax_weighted(target, outcome, settings)
    return where(move > 8.0, outcome.mass * 5.0, gain + slack)


@inline
def _worst_divergence(change: Vector, error: Vector, inverse: float) -> Vector:
    """Return the divergence at the end of change ± error that is further from 0.

    The caller covers the other end by adding error^2.
    """
    return divergence(where(change < 0.0, change - error, change + error) * inverse)


@inline
def epig_bound(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    kl = slack = splat(0.0)
    scale = outcome.error * outcome.inverse
    for j in range(target.size):
        change, error = covariance(target, j) * outcome.inverse, scale * target.error[j]
        kl = fma(_worst_divergence(change, error, target.extra[j]), target.mean[j], kl)
        slack = fma(error * outcome.mass, error * target.extra[j], slack)
    if target.size == 1:  # the other class is the likelier, so its slack is no larger
        other = max(1 - target.mean[0], 0.25)
        change, error = covariance(target, 0) * (0.0 - outcome.inverse), scale * target.error[0]
        kl = fma(_worst_divergence(change, error, 1 / other), other, kl)
        slack += slack
    return fma(kl, outcome.mass, slack)


@inline
def squares_bound(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    total = splat(0.0)
    for j in range(target.size):
        largest = fma(outcome.error, target.error[j], magnitude(covariance(target, j)))
        total = fma(largest * outcome.inverse, largest, total)
    return total * settings.smooth
