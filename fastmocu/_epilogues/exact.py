"""Each criterion's gain on one target from one outcome, in the notation of docs/method.md.

With l the outcome's likelihood and m its probability, the outcome moves the posterior mean of a
column a by Cov(l, a) / m. No form here subtracts two nearly equal uncertainties.

After the outcome, m K' = <r> - flip, where flip = max(0, max_j -<g_j>) is positive only if the
Bayes label changes. The <r> sum to K over the outcomes, so ELR's gain is flip. Weighted MOCU's
follows by putting K' into K - c K^2, with sum <r>^2 / m = K^2 + sum Cov(l, r)^2 / m. Its first part
is called the smooth term, and its second the flip term.
"""

import math

from fastmocu._epilogues.interface import Outcome, Settings, Target, covariance, in_two_steps
from fastmocu._jit.compile import device, inline
from fastmocu._jit.special import divergence, exp_excess, log_excess
from fastmocu._jit.vector import Vector, fma, lane_bits, maximum, minimum, splat, where

_SAFE_EXPONENT = 600.0


@inline
def _deficit(target: Target, outcome: Outcome, first: int) -> Vector:
    """Return -flip = min(0, min_j <g_j>) over the gap columns, which begin at `first`."""
    lowest = splat(0.0)
    for j in range(first, target.size):
        lowest = minimum(fma(outcome.mass, target.mean[j], covariance(target, j)), lowest)
    return lowest


@inline
def discount(deficit: Vector, regret: Vector, outcome: Outcome, c: float) -> Vector:
    """Return the factor by which -flip (`deficit`) becomes flip (1 - c (2 <r> - flip) / m)."""
    return fma(fma(regret, 2.0, deficit), outcome.inverse * c, -1.0)


@inline
def elr(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    """Return flip, which is what changing the prediction gains. The columns are the gaps."""
    return _deficit(target, outcome, 0) * -1.0


@inline
def weighted(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    """Return c Cov(l, r)^2 / m + flip (1 - c (2 <r> - flip) / m), from the regret and the gaps."""
    cov = covariance(target, 0)
    smooth = cov * (outcome.inverse * settings.smooth) * cov
    deficit, regret = _deficit(target, outcome, 1), fma(outcome.mass, target.mean[0], cov)
    return fma(deficit, discount(deficit, regret, outcome, settings.parameter), smooth)


@inline
def _softmax_change(target: Target, scale: Vector, first: int) -> tuple[Vector, Vector, Vector]:
    """Return sum q x, sum q (exp(x) - 1 - x) and max x, for x = scale * cov and q = extra."""
    linear = excess = largest = splat(0.0)
    for j in range(first, target.size):
        x = covariance(target, j) * scale
        largest = maximum(x, largest)
        linear = fma(x, target.extra[j], linear)
        excess = fma(exp_excess(minimum(x, _SAFE_EXPONENT))[1], target.extra[j], excess)
    return linear, excess, largest


@device
def _sharp_log_sum(target: Target, scale: Vector, k: float) -> Vector:
    """Return log(1 + sum q (exp(x) - 1)) from log q, for where exp(x) would overflow."""
    share = 1.0
    for j in range(target.size):
        share -= target.extra[j]
    offset = math.log(share)
    top = splat(0.0)
    for j in range(target.size):
        top = maximum(fma(covariance(target, j), scale, offset - k * target.mean[j]), top)
    shrink = exp_excess(0.0 - top)[0]
    change = shrink - 1.0
    for j in range(target.size):
        exponent = fma(covariance(target, j), scale, offset - k * target.mean[j])
        change += exp_excess(exponent - top)[0] - shrink * target.extra[j]
    return top + log_excess(change)[0]


@inline
def soft_head(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    """Return sum q (exp(x) - 1 - x), the first step of soft MOCU's gain; see `soft_tail`."""
    return _softmax_change(target, outcome.inverse * -settings.parameter, 0)[1]


@inline
def soft_tail(target: Target, outcome: Outcome, settings: Settings, excess: Vector) -> Vector:
    """Return soft MOCU's gain m KL(softmax(k p) || softmax(k p')) / k, given `soft_head`'s result.

    With q = softmax(k p), x_j = -k Cov(l, g_j) / m, z = sum q x and s = `excess`, the divergence is
    s - psi(z + s), where psi(v) = v - log(1 + v).
    """
    k = settings.parameter
    scale = outcome.inverse * -k
    linear, _, largest = _softmax_change(target, scale, 0)  # the unused part costs nothing
    log_sum, log_rest, far = log_excess(linear + excess)
    kl = where(far > 0.5, log_sum - linear, excess - log_rest)
    if lane_bits(largest > _SAFE_EXPONENT):
        kl = where(largest > _SAFE_EXPONENT, _sharp_log_sum(target, scale, k) - linear, kl)
    return kl * (outcome.mass * (1 / k))


soft = in_two_steps(soft_head, soft_tail)


@inline
def softmax_weighted(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    """Return the fall in K max softmax(p), less m K z, which sums to 0 over the outcomes.

    The columns are the regret and the gaps. `extra` is softmax(p), with the Bayes label first. With
    `soft_tail`'s z and s at k = 1, v = z + s and e = exp(flip / m) - 1, the result is

        max softmax(p) (flip - (m K (e - s + z v) + (Cov(l, r) - flip) (e - v)) / (1 + v))
    """
    flip = _deficit(target, outcome, 1) * -1.0
    linear, excess, _ = _softmax_change(target, 0.0 - outcome.inverse, 1)
    change = linear + excess
    lead = flip * outcome.inverse
    lead = lead + exp_excess(lead)[1]
    curved = outcome.mass * target.mean[0] * fma(linear, change, lead - excess)
    crossed = (covariance(target, 0) - flip) * (lead - change)
    return (flip - (curved + crossed) / (change + 1.0)) * target.extra[0]


@inline
def epig(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    """Return EPIG's gain m KL(p' || p), where p' is the target's prediction after the outcome.

    The columns are the class probabilities, or with two classes the rarer one's. `extra` is 1 / p.
    """
    kl = splat(0.0)
    for j in range(target.size):
        change = covariance(target, j) * outcome.inverse
        kl = fma(divergence(change * target.extra[j]), target.mean[j], kl)
    if target.size == 1:
        other = max(1 - target.mean[0], 0.25)  # a lone column of more classes is constant
        kl = fma(divergence(covariance(target, 0) * outcome.inverse * (-1 / other)), other, kl)
    return kl * outcome.mass


@inline
def squares(target: Target, outcome: Outcome, settings: Settings) -> Vector:
    """Return `settings.smooth` times sum_j Cov(l, a_j)^2 / m, for any columns a."""
    total = splat(0.0)
    for j in range(target.size):
        cov = covariance(target, j)
        total = fma(cov * outcome.inverse, cov, total)
    return total * settings.smooth
