"""The criteria as a careful user of NumPy, JAX or PyTorch would write them.

The sweep works a tile at a time, gets the last outcome and class by subtraction, uses a single
margin column for two classes, and drops every term that cancels over the outcomes. Each sample
has a weight of 1, and the result is divided by their number.
"""

import itertools
import operator
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ._pools import Floats

Array = Any  # of whichever library `xp` is
SHARPNESS = 10.0  # soft MOCU's default k


class Library(NamedTuple):
    convert: Callable[[Floats], Array]
    tile_risk: Callable[..., Array]
    block_sums: Callable[..., Array]
    entropy: Callable[..., Array]
    information: Callable[..., Array]
    map: Callable[..., Iterator[Any]]  # over tiles


def _columns(criterion: str, targets: Floats) -> Floats:
    """[Q, S, t]: the quantities whose posterior means the criterion needs."""
    if targets.ndim == 3:
        if criterion != "wmocu":
            raise ValueError("with more than two classes, the baselines have only weighted MOCU")
        columns = [*targets.transpose(2, 0, 1)[:-1], targets.max(axis=2)]
    elif criterion == "epig":
        columns = [targets]
    elif criterion == "smocu":
        columns = [SHARPNESS * (2 * targets - 1)]
    else:
        margin = targets - 0.5
        columns = [margin, abs(margin)] if criterion == "wmocu" else [margin]
    return np.ascontiguousarray(np.stack(columns).transpose(0, 2, 1))


def _risk(xp: Any, criterion: str, mass: Array, sums: Array) -> Array:
    """[n]: one outcome's mass times the uncertainty that it leaves, summed over targets."""
    first = sums[0]
    if criterion == "elr":
        return -xp.abs(first).sum(1)
    if criterion == "smocu":
        return -mass / SHARPNESS * xp.log(1 + xp.exp(first * (1 / mass[:, None]))).sum(1)
    if criterion == "epig":
        other = mass[:, None] - first
        joint = (first * xp.log(first) + other * xp.log(other)).sum(1)
        return first.shape[1] * mass * xp.log(mass) - joint
    if len(sums) == 2:
        top = xp.abs(first)
    else:
        top = xp.maximum(xp.amax(sums[:-1], 0), mass[:, None] - sums[:-1].sum(0))
    gap = sums[-1] - top
    linear, square = gap.sum(1), (gap * gap).sum(1)
    if mass.dtype == xp.float32:  # what is left of the sums is a small difference
        linear, square = (xp.asarray(x, dtype=xp.float64) for x in (linear, square))
    if len(sums) > 2:
        square = square * (len(sums) / (2 * len(sums) - 2))  # the default c
    return linear - square / (mass + (mass == 0))


def _tile_risk(
    xp: Any, criterion: str, rows: Array, masses: Array, columns: Array, now: Array
) -> Array:
    """rows [C - 1, n, S] and masses [C, n], against columns [Q, S, t] with sums now [Q, 1, t]."""
    total, rest = 0.0, now
    for y in range(len(rows)):
        sums = rows[y] @ columns
        total = total + _risk(xp, criterion, masses[y], sums)
        rest = rest - sums
    return total + _risk(xp, criterion, masses[-1], rest)


def _block_sums(xp: Any, block: Array) -> tuple[Array, ...]:
    """Of some samples' margins [N, s] and their sizes: products with the margins, and totals."""
    margin = block - 0.5
    size = xp.abs(margin)
    return margin @ margin.T, margin @ size.T, margin.sum(1), size.sum(1)


def _entropy(xp: Any, p: Array) -> Array:
    q = 1 - p
    return -(p * xp.log(p) + q * xp.log(q))


def _information(xp: Any, probs: Array, entropies: Array, weights: Array) -> Array:
    return _entropy(xp, probs @ weights) - entropies @ weights


def _library(
    xp: Any, convert: Callable[[Floats], Array], jit: Callable[..., Any], workers: int = 1
) -> Library:
    tile_risk = jit(partial(_tile_risk, xp), static_argnums=0)
    others = (jit(partial(f, xp)) for f in (_block_sums, _entropy, _information))
    return Library(
        convert, tile_risk, *others, ThreadPoolExecutor(workers).map if workers > 1 else map
    )


def _eager(function: Callable[..., Any], **_: Any) -> Callable[..., Any]:
    return function


def numpy(workers: int = 1) -> Library:
    """`workers` Python threads share out the tiles."""
    return _library(np, np.asarray, _eager, workers)


def jax() -> Library:
    import jax

    jax.config.update("jax_enable_x64", True)
    return _library(jax.numpy, jax.device_put, jax.jit)


def torch() -> Library:
    import torch

    return _library(torch, torch.from_numpy, _eager)


def are_votes(probs: Floats) -> bool:
    """Whether every probability is 0 or 1, as in a forest of fully grown trees."""
    return bool(((probs == 0) | (probs == 1)).all())


def score(
    library: Library,
    probs: Floats,
    targets: Floats,
    criterion: str,
    tile: tuple[int, int],
    votes: bool = False,
) -> Floats:
    """What `fastmocu.score` gives with uniform weights, in the precision of `probs`.

    `votes` says that both pools `are_votes`. Weighted MOCU's sums are then whole or half numbers,
    which float32 holds exactly, and multiplies twice as fast.
    """
    n_samples = probs.shape[1]
    counted = votes and criterion == "wmocu" and tile[1] * n_samples**2 <= 1 << 24
    dtype = np.float32 if counted else probs.dtype
    outcomes = probs[None] if probs.ndim == 2 else probs.transpose(2, 0, 1)[:-1]
    chunks = []
    for start in range(0, len(probs), tile[0]):
        rows = np.ascontiguousarray(outcomes[:, start : start + tile[0]], dtype)
        masses = rows.sum(axis=2)
        masses = np.vstack([masses, n_samples - masses.sum(axis=0)])
        chunks.append((library.convert(rows), library.convert(masses)))

    def gains(start: int) -> list[Array]:
        columns = _columns(criterion, targets[start : start + tile[1]].astype(dtype, copy=False))
        now = columns.sum(axis=1, keepdims=True)
        before = float(_risk(np, criterion, np.full(1, n_samples, dtype), now)[0])
        columns, now = library.convert(columns), library.convert(now)
        return [before - library.tile_risk(criterion, *chunk, columns, now) for chunk in chunks]

    parts = list(library.map(gains, range(0, len(targets), tile[1])))
    total = sum(np.concatenate([np.asarray(a) for a in part]) for part in parts)
    return total / (n_samples * len(targets))


def score_by_samples(library: Library, probs: Floats, block: int) -> Floats:
    """Weighted MOCU of a few binary rows against themselves, `block` samples at a time.

    One of the two products is symmetric, and NumPy works out only half of it.
    """
    n, n_samples = probs.shape

    def block_sums(start: int) -> tuple[Array, ...]:
        return library.block_sums(library.convert(probs[:, start : start + block]))

    parts = library.map(block_sums, range(0, n_samples, block))
    totals = reduce(lambda ours, more: tuple(map(operator.add, ours, more)), parts)
    products, now = np.stack(totals[:2]), np.stack(totals[2:])[:, None]
    mass, sums = now[0, 0] + n_samples / 2, products + now / 2
    risk = partial(_risk, np, "wmocu")
    after = risk(mass, sums) + risk(n_samples - mass, now - sums)
    return (risk(np.full(1, n_samples), now) - after) / (n_samples * n)


def bald_steps(library: Library, probs: Floats, steps: int, rows: int) -> Floats:
    """What `learner.take_steps` gives for BALD on binary hypotheses, of which the first is true.

    The entropies are worked out once, so that a step is two products with the weights.
    """
    chunks = [library.convert(probs[i : i + rows]) for i in range(0, len(probs), rows)]
    entropies = list(library.map(library.entropy, chunks))
    weights, asked, best = np.ones(probs.shape[1]), [], []
    for uniform in np.random.default_rng(0).random(steps):
        weights = weights / weights.sum()
        shared = itertools.repeat(library.convert(weights))
        parts = list(library.map(library.information, chunks, entropies, shared))
        scores = np.concatenate([np.asarray(part) for part in parts])
        scores[asked] = -np.inf
        asked.append(scores.argmax())
        best.append(scores[asked[-1]])
        likelihood = probs[asked[-1]]
        weights = weights * (likelihood if uniform < likelihood[0] else 1 - likelihood)
    return np.array(best)
