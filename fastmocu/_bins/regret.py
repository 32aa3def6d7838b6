"""The expected regret of the Bayes prediction when class probabilities are Dirichlet.

With theta ~ Dirichlet(alpha) and Bayes prediction h, the regret is r = max_j u_j - u_h, where
u = theta @ utility. Each function here integrates r itself and not E max u, so a tiny regret is
not lost in a subtraction.
"""

from typing import NamedTuple

import numpy as np

from fastmocu._loss import Loss
from fastmocu._types import Floats, Ints

MAX_CLASSES = 128  # one bin's look-ahead takes C^2 times the nodes in memory
MAX_LOSS_CLASSES = 10  # the product rule has 4^9 nodes here, and no fewer per axis will do
_EPS = float(np.finfo(np.float64).eps)

# Trapezoid nodes in standard deviations of log t, stretched on the left where tails are long.
_X = np.linspace(-11.6, 11.0, 114)
_NODES = _X - np.exp(-(_X + 6) / 1.5)
_WEIGHTS = (_X[1] - _X[0]) * (1 + np.exp(-(_X + 6) / 1.5) / 1.5)


class BinOutlook(NamedTuple):
    """What one more label y would do to each of B bins, in units of the loss's scale."""

    probs: Floats  # [B, C]: the chance of y
    regret: Floats  # [B]: K, the regret now
    kept: Floats  # [B, C]: the regret after y, if the prediction were kept
    flip: Floats  # [B, C]: what changing the prediction after y gains


def state_cost(loss: Loss) -> int:
    """Roughly how much dearer one bin's outlook is than with a few classes under 0-1 loss."""
    n_classes = len(loss.utility)
    return 128 if n_classes > 2 and not loss.zero_one else max(1, n_classes**2 // 16)


def outlook(alpha: Floats, loss: Loss) -> BinOutlook:
    """The outlook of bins with concentrations `alpha` [B, C]."""
    total = alpha.sum(axis=1, keepdims=True)
    probs = alpha / total
    utility = (alpha[:, :, None] * loss.utility).sum(axis=1)  # in counts: whole ones stay exact
    bayes = utility.argmax(axis=1)
    after = utility[:, None] + loss.utility  # [B, y, prediction]
    flip = (after.max(axis=2) - after[np.arange(len(alpha)), :, bayes]) / (total + 1)
    flip[flip <= 4 * _EPS] = 0  # a tie, to within the rounding of that difference
    with np.errstate(under="ignore"):
        if alpha.shape[1] == 2:
            kept = _two_classes(alpha, bayes, loss.utility)
        elif loss.zero_one:
            kept = _zero_one(alpha, bayes)
        else:
            kept = np.array([_any_loss(a, h, loss) for a, h in zip(alpha, bayes, strict=True)])
        return BinOutlook(probs, (probs * kept).sum(axis=1), kept, flip)


def _two_classes(alpha: Floats, bayes: Ints, utility: Floats) -> Floats:
    """r is a multiple of max(0, t - x), where x ~ Beta(a, b) is the class that favours h."""
    edge = utility[:, 0] - utility[:, 1]  # of prediction 0, under each true class
    if edge[0] * edge[1] >= 0:  # one prediction is never worse than the other
        return np.zeros_like(alpha)
    slope = abs(edge[0] - edge[1])
    favours = bayes if edge[0] > 0 else 1 - bayes
    t = (np.abs(edge[1 - favours]) / slope)[:, None]
    told = favours[:, None] == np.arange(2)
    a = alpha[told][:, None] + told
    b = alpha[~told][:, None] + ~told
    return slope * _shortfall(a, b, t)


def _shortfall(a: Floats, b: Floats, t: Floats) -> Floats:
    """E max(0, t - x) for x ~ Beta(a, b)."""
    from scipy.special import betainc

    return np.maximum(0, t * betainc(a, b, t) - a / (a + b) * betainc(a + 1, b, t))


def _zero_one(alpha: Floats, bayes: Ints) -> Floats:
    """Write theta = G / sum(G) with independent G_j ~ Gamma(alpha_j). Then

    E r = integral over t > 0 of P(G_h < t) P(some other G_j > t), over sum(alpha).

    The integrand is about a gamma density whose shape adds the two largest concentrations. The
    trapezoid rule in log t converges geometrically on it.
    """
    from scipy.special import gammainc, gammaincc

    bins = np.arange(len(alpha))
    shape = np.sort(alpha, axis=1)[:, -2:].sum(axis=1, keepdims=True) + 2
    t = shape / 2 * np.exp(_NODES / np.sqrt(shape))  # [B, nodes]
    dt = t * _WEIGHTS / np.sqrt(shape)

    both = np.stack([alpha, alpha + 1])[..., None]  # before and after a label of that class
    above = gammaincc(both, t[:, None])  # [2, B, C, nodes]
    above[:, bins, bayes] = 0
    log_below = np.log1p(-np.minimum(above, 1 - _EPS))
    others = (1 - np.eye(alpha.shape[1]))[:, :, None]  # summed afresh: subtracting would cancel
    rival = -np.expm1(log_below[1] + (log_below[0][:, None] * others).sum(axis=2))

    below = gammainc(both[:, bins, bayes], t) * dt  # [2, B, nodes]
    kept = (rival * below[0][:, None]).sum(axis=2)
    kept[bins, bayes] = (rival[bins, bayes] * below[1]).sum(axis=1)
    return kept / (alpha.sum(axis=1, keepdims=True) + 1)


def _any_loss(alpha: Floats, bayes: int, loss: Loss) -> Floats:
    """One bin, by a product of Gauss rules over the C - 1 stick-breaking fractions of theta."""
    n_classes = len(alpha)
    order = min(256, max(4, int(2 ** (17 / (n_classes - 1)))))
    theta, weights = np.ones((1, 1)), np.ones(1)  # [classes so far, nodes]
    for j in reversed(range(n_classes - 1)):
        share, mass = _gauss_beta(alpha[j], alpha[j + 1 :].sum(), order)
        rest = (theta[:, None] * (1 - share)[:, None]).reshape(len(theta), -1)
        theta = np.vstack([np.repeat(share, len(weights)), rest])
        weights = np.outer(mass, weights).ravel()
    regret = ((loss.utility.T - loss.utility[:, bayes]) @ theta).max(axis=0)
    rule = theta @ (weights * regret) * (alpha.sum() / alpha)
    return np.clip(rule, *_rival_bounds(alpha, bayes, loss.utility))


def _rival_bounds(alpha: Floats, bayes: int, utility: Floats) -> tuple[Floats, Floats]:
    """Bounds that hold in the far tail too, where a Gauss rule has no node or only rounding.

    The regret lies between the strongest rival's and the sum over the rivals. For one rival, merge
    the classes that favour it, and those that favour h, into a two-class problem. At their mean
    stakes that has less regret, by Jensen's inequality, and at their extreme stakes more.
    """
    after = alpha + np.eye(len(alpha))  # [y, C]
    edge = utility - utility[:, [bayes]]  # [C, rival]
    edge = edge[:, (edge > 0).any(axis=0) & (edge < 0).any(axis=0)]
    wins, losses = np.maximum(edge, 0), np.maximum(-edge, 0)
    b = after @ (wins > 0)  # [y, rival]

    def merged(a: Floats, lost: Floats, won: Floats) -> Floats:
        return (lost + won) * _shortfall(a, b, won / (lost + won)) * (a + b) / (alpha.sum() + 1)

    a = after @ (losses > 0)
    low = merged(a, after @ losses / a, after @ wins / b)
    # Losses below that of h's main support count as zero, or one of them would set the extreme.
    main = losses[(alpha[:, None] * losses).argmax(axis=0), np.arange(edge.shape[1])]
    high = merged(after @ (losses >= main), main, wins.max(axis=0))
    return low.max(axis=1, initial=0.0), high.sum(axis=1)


def _gauss_beta(a: float, b: float, order: int) -> tuple[Floats, Floats]:
    """The Gauss rule of Beta(a, b), by Golub and Welsch.

    SciPy's `roots_sh_jacobi` overflows once a bin holds several hundred labels.
    """
    from scipy.linalg import eigh_tridiagonal

    # The canonical moments of the distribution give the recurrence with no singular case.
    k = np.arange(order)
    canonical = np.column_stack([(a + k) / (a + b + 2 * k), (k + 1) / (a + b + 2 * k + 1)]).ravel()
    zeta = np.r_[0, canonical * np.r_[1, 1 - canonical[:-1]]]
    even, odd = zeta[:-1:2], zeta[1::2]
    nodes, vectors = eigh_tridiagonal(even + odd, np.sqrt(odd[:-1] * even[1:]))
    return nodes, vectors[0] ** 2
