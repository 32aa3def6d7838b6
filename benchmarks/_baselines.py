"""The look-ahead sweep as a careful user of NumPy, JAX or PyTorch would write it, in float64.

It works a tile at a time, gets the last outcome and class by subtraction, uses a single margin
column for two classes, and drops every term that cancels over the outcomes.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ._pools import Floats

Array = Any  # of whichever library `xp` is
SHARPNESS = 10.0  # soft MOCU's default k


class Library(NamedTuple):
    xp: Any
    convert: Callable[[Floats], Array]
    tile_risk: Callable[..., Array]
    workers: int = 1  # Python threads that share out the tiles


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
    """[n]: one outcome's probability times the uncertainty that it leaves, summed over targets."""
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
    return gap.sum(1) - (gap * gap).sum(1) / mass


def _tile_risk(
    xp: Any, criterion: str, rows: Array, masses: Array, columns: Array, now: Array
) -> Array:
    """rows [C - 1, n, S] and masses [C, n], against columns [Q, S, t] with means now [Q, 1, t]."""
    total, rest = 0.0, now
    for y in range(len(rows)):
        sums = rows[y] @ columns
        total = total + _risk(xp, criterion, masses[y], sums)
        rest = rest - sums
    return total + _risk(xp, criterion, masses[-1], rest)


def numpy(workers: int = 1) -> Library:
    return Library(np, np.asarray, partial(_tile_risk, np), workers)


def jax() -> Library:
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(partial(_tile_risk, jax.numpy), static_argnums=0)
    return Library(jax.numpy, jax.device_put, compiled)


def torch() -> Library:
    import torch

    return Library(torch, torch.from_numpy, partial(_tile_risk, torch))


def score(
    library: Library, probs: Floats, targets: Floats, criterion: str, tile: tuple[int, int]
) -> Floats:
    """What `fastmocu.score` gives with uniform weights; for C classes, WeightedMOCU(c=1)."""
    outcomes = probs[None] if probs.ndim == 2 else probs.transpose(2, 0, 1)[:-1]
    chunks = []
    for start in range(0, len(probs), tile[0]):
        rows = np.ascontiguousarray(outcomes[:, start : start + tile[0]]) / probs.shape[1]
        masses = rows.sum(axis=2)
        masses = np.vstack([masses, 1 - masses.sum(axis=0)])
        chunks.append((library.convert(rows), library.convert(masses)))

    def gains(start: int) -> list[Array]:
        columns = _columns(criterion, targets[start : start + tile[1]])
        now = columns.mean(axis=1, keepdims=True)
        before = float(_risk(np, criterion, np.ones(1), now)[0])
        columns, now = library.convert(columns), library.convert(now)
        return [before - library.tile_risk(criterion, *chunk, columns, now) for chunk in chunks]

    starts = range(0, len(targets), tile[1])
    if library.workers == 1:
        parts = list(map(gains, starts))
    else:
        with ThreadPoolExecutor(library.workers) as pool:
            parts = list(pool.map(gains, starts))
    return sum(np.concatenate([np.asarray(a) for a in part]) for part in parts) / len(targets)
