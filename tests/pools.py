"""Seeded pools of probabilities, from the ordinary to those built to defeat a shortcut."""

import numpy as np
from scipy.special import expit, softmax


def noise(rng, n, s, c=2):
    return rng.uniform(size=(n, s)) if c == 2 else rng.dirichlet(np.ones(c), (n, s))


def logistic(rng, n, s, c=2, dimension=2, width=0.25):
    """Low rank when there are few dimensions and the prior is narrow."""
    x = np.c_[rng.uniform(-3, 3, (n, dimension)), np.ones(n)] / np.sqrt(dimension / 2)
    theta = rng.normal(size=(dimension + 1, 1, c)) * 0.4
    theta = theta + rng.uniform(-width, width, (dimension + 1, s, c))
    logits = np.tensordot(x, theta, 1)
    return expit(logits[..., 1] - logits[..., 0]) if c == 2 else softmax(logits, axis=-1)


def wide(rng, n, s, c=2):
    return logistic(rng, n, s, c, dimension=16, width=0.8)


def one_hot(rng, n, s, c=2):
    votes = (rng.integers(c, size=(n, 1)) + (rng.random((n, s)) < 0.3)) % c
    return votes.astype(float) if c == 2 else np.eye(c)[votes]


def coarse(rng, n, s, c=2):
    """Few distinct values, so that labels and scores tie."""
    counts = rng.multinomial(4, np.ones(c) / c, (n, s)) / 4
    return counts[..., 1] if c == 2 else counts


def rare(rng, n, s, c=2):
    """Outcomes with probabilities down to 1e-30."""
    probs = rng.dirichlet(np.ones(c), (n, s)) * 10.0 ** -rng.choice([0, 0, 12, 30], (n, 1, c))
    return probs / probs.sum(axis=-1, keepdims=True)


def duplicates(rng, n, s, c=2):
    return logistic(rng, max(2, n // 8), s, c)[rng.integers(max(2, n // 8), size=n)]


def near_ties(rng, n, s, c=2):
    probs = duplicates(rng, n, s, c)
    shrink = 1 - 10.0 ** -rng.uniform(7, 13, n).reshape(-1, *[1] * (probs.ndim - 1))
    return probs * shrink + (1 - shrink) / c


def outlier(rng, n, s, c=2):
    """One informative row far from the subspace of all the others."""
    probs = logistic(rng, n, s, c)
    votes = probs[rng.integers(n)].reshape(s, -1)[:, 0]
    votes = (votes > np.median(votes)).astype(int)
    probs[rng.integers(n)] = votes if c == 2 else np.eye(c)[votes]
    return probs


ALL = [noise, logistic, wide, one_hot, coarse, rare, duplicates, near_ties, outlier]


def uneven(rng, n):
    """Weights over many orders of magnitude, some of them zero."""
    weights = 10.0 ** -rng.exponential(2, n) * (rng.random(n) > 0.15)
    weights[rng.integers(n)] = 1
    return weights
