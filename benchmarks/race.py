"""How often `rtol` misses: ``python -m benchmarks.race [--seeds N]``."""

import argparse

import numpy as np

import fastmocu as fm
from fastmocu._tuning import Tuning, using

from . import _pools
from ._markdown import row, table
from ._pools import Floats

RTOL = 0.01
N, T, S = 400, 20_000, 16


def wide() -> tuple[Floats, Floats]:
    probs = _pools.wide(N + T, S)
    return probs[:N], probs[N:]


def five_targets() -> tuple[Floats, Floats]:
    """Five targets, and one candidate that tells about them, among others that hardly matter."""
    rng = np.random.default_rng(1)
    probs, targets = wide()
    targets = 0.5 + (targets - targets.mean(axis=1, keepdims=True)) * 1e-4
    targets[rng.choice(T, 5, replace=False)] = probs[N // 2] = rng.permutation(S) % 2
    return probs, targets


def close_rivals() -> tuple[Floats, Floats]:
    """Half the candidates score within a few percent of the best, so a miss is easy."""
    rng = np.random.default_rng(2)
    probs, targets = wide()
    leader = probs[fm.score(probs, targets=targets[:2000]).argmax()]
    probs[::2] = np.clip(leader + 0.02 * rng.normal(size=(N // 2, S)), 0, 1)
    return probs, targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300)
    seeds = parser.parse_args().seeds
    # The race alone, on pools small enough to run it thousands of times.
    with using(Tuning(worth_pruning=0, targets_per_sample=T)):
        report(seeds)


def report(seeds: int) -> None:
    criteria = ("wmocu", "elr", "smocu", "epig", "wmocu2")
    table(
        f"Misses in {seeds} seeds at rtol = {RTOL}, with N = {N:,}, T = {T:,} and S = {S}. In "
        "brackets, the worst pick's score as a share of the best.",
        *("Pool", *(f"`{name}`" for name in criteria)),
    )
    for pool in (wide, five_targets, close_rivals):
        probs, targets = pool()
        cells = []
        for name in criteria:
            options = {"targets": targets, "progress": False}
            scores = fm.score(probs, name, **options)
            picks = [
                fm.select(probs, name, rtol=RTOL, seed=seed, **options).indices[0]
                for seed in range(seeds)
            ]
            shares = scores[picks] / scores.max()
            cells.append(f"{(shares < 1 - RTOL).sum()} ({shares.min():.4f})")
        row(pool.__name__.replace("_", " "), *cells)


if __name__ == "__main__":
    main()
