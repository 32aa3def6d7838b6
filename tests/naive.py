"""Slow, obvious references, straight from Algorithm 1 of the weighted-MOCU paper.

Each look-ahead posterior is formed, and its uncertainty computed from scratch. The functions work
on floats, and ELR, weighted MOCU and Brier also on arrays of exact fractions.
"""

from fractions import Fraction

import numpy as np
from scipy.special import logsumexp, xlogy

LOOK_AHEAD = ["wmocu", "wmocu2", "smocu", "elr", "epig", "brier"]
WITH_LOSS = ["wmocu", "wmocu2", "smocu", "elr"]
SCORED = [*LOOK_AHEAD, "bald", "entropy", "margin"]


def classes(probs):
    probs = np.asarray(probs)
    if probs.ndim == 2:
        return np.stack([1 - probs, probs], axis=-1)
    return probs / probs.sum(axis=-1, keepdims=True)


def normalised(weights, n):
    weights = np.ones(n) if weights is None else np.asarray(weights)
    return weights / weights.sum()


def entropy(p):
    return -xlogy(p, p).sum(axis=-1)


def uncertainty(name, targets, w, loss, c, k):
    """Per target, in the loss's units."""
    mean = (targets * w[:, None]).sum(axis=1)
    if name == "epig":
        return entropy(mean)
    if name == "brier":
        return 1 - (mean * mean).sum(axis=1)
    regrets = loss - loss.min(axis=1, keepdims=True)
    scale = regrets.max()
    with_knowledge = ((targets @ loss).min(axis=2) * w).sum(axis=1) / scale
    risk = mean @ loss / scale
    gap = risk.min(axis=1) - with_knowledge
    if name == "elr":
        return scale * gap
    if name == "wmocu":
        if c is None:
            c = scale * len(loss) / (2 * regrets.sum(axis=1).max())
        return scale * gap * (1 - c * gap)
    if name == "wmocu2":
        return scale * gap * np.exp(-risk.min(axis=1)) / np.exp(-risk).sum(axis=1)
    assert name == "smocu"
    return scale * (-with_knowledge - logsumexp(-k * risk, axis=1) / k)


def score(probs, name, *, weights=None, targets=None, target_weights=None, loss=None, c=None, k=10):
    probs = classes(probs)
    targets = probs if targets is None else classes(targets)
    w, share = normalised(weights, probs.shape[1]), normalised(target_weights, len(targets))
    if name == "margin":
        return -np.diff(np.sort(np.einsum("nsc,s->nc", probs, w)))[:, -1]
    if name in ("entropy", "bald"):
        total = entropy(np.einsum("nsc,s->nc", probs, w))
        return total if name == "entropy" else total - entropy(probs) @ w
    loss = 1 - np.eye(targets.shape[2]) if loss is None else np.asarray(loss)
    now = share @ uncertainty(name, targets, w, loss, c, k)
    scores = []
    for candidate in probs:
        after = 0
        for likelihood in candidate.T:
            mass = w @ likelihood
            if mass > 0:
                posterior = w * likelihood / mass
                after += mass * (share @ uncertainty(name, targets, posterior, loss, c, k))
        scores.append(now - after)
    return np.array(scores, dtype=float)


def mocu(probs, *, weights=None, target_weights=None, loss=None):
    probs = classes(probs)
    loss = 1 - np.eye(probs.shape[2]) if loss is None else np.asarray(loss)
    gaps = uncertainty("elr", probs, normalised(weights, probs.shape[1]), loss, None, None)
    return normalised(target_weights, len(probs)) @ gaps


def exact_score(probs, name, weights, targets=None, loss=None):
    """`score` in rational arithmetic, rounded once at the end."""
    exact = np.vectorize(Fraction, otypes=[object])
    targets = probs if targets is None else targets
    n_classes = classes(targets).shape[2]
    return score(
        exact(probs),
        name,
        weights=exact(weights),
        targets=exact(targets),
        target_weights=exact(np.ones(len(targets))),
        loss=exact(1 - np.eye(n_classes) if loss is None else loss),
    )
