"""How often the race misses the best candidate: ``python -m benchmarks.race [--seeds N]``."""

import argparse
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import brentq

import fastmocu as fm
from fastmocu import _tuning
from fastmocu._select import betting

from . import _pools
from ._markdown import row, table
from ._pools import Floats

CRITERIA = ("wmocu", "elr", "smocu", "epig", "wmocu2")
N, T, S = 200, 8000, 16
SEEDS = 100

# The race, on pools small enough to run it thousands of times.
FORCED = {
    "worth_pruning": 0,
    "first_draw": 32,
    "idle_share": 5,
    "candidates_per_pass": 0,
    "scored_per_pass": 1,
}


class Setting(NamedTuple):
    caption: str
    rtol: float
    thresholds: dict[str, float]


SETTINGS = [
    Setting("The exact search, at a risk of 0.2.", 0.0, {"risk": 0.2}),
    Setting("With rtol = 0.01, at its risk of 0.01.", 0.01, {}),
    Setting("A control, with next to no evidence required (a risk of 20).", 0.0, {"risk": 20}),
]


def wide(criterion: str) -> tuple[Floats, Floats]:
    probs = _pools.wide(N + T, S)
    return probs[:N], probs[N:]


def five_targets(criterion: str) -> tuple[Floats, Floats]:
    """Five targets, and one candidate that tells about them, among others that hardly matter."""
    rng = np.random.default_rng(1)
    probs, targets = wide(criterion)
    targets = 0.5 + (targets - targets.mean(axis=1, keepdims=True)) * 1e-4
    targets[rng.choice(T, 5, replace=False)] = probs[N // 2] = rng.permutation(S) % 2
    return probs, targets


def close_rivals(criterion: str) -> tuple[Floats, Floats]:
    """Half the candidates score within a few percent of the best, so a miss is easy."""
    rng = np.random.default_rng(2)
    probs, targets = wide(criterion)
    leader = probs[fm.score(probs, criterion, targets=targets).argmax()]
    probs[::2] = np.clip(leader + 0.02 * rng.normal(size=(N // 2, S)), 0, 1)
    return probs, targets


def hidden_winner(criterion: str) -> tuple[Floats, Floats]:
    """The best gains on one target in a hundred, which look no more promising than the rest.

    Its rivals gain a little on all the others, and reach up to 97% of its score.
    """
    rare, common = (np.where(np.arange(S) & bit, 0.45, -0.45) for bit in (1, 2))
    targets = 0.5 + np.where(np.arange(T)[:, None] % 100 == 0, rare, common)

    def lead(strength: float) -> float:
        pair = 0.5 + np.array([strength * common, rare])
        rival, best = fm.score(pair, criterion, targets=targets)
        return rival - 0.97 * best

    probs = 0.5 + brentq(lead, 1e-6, 1) * np.linspace(1, 0.3, N)[:, None] * common
    probs[N // 2] = 0.5 + rare
    return probs, targets


def _cell(probs: Floats, targets: Floats, criterion: str, rtol: float, seeds: int) -> str:
    scores = fm.score(probs, criterion, targets=targets)
    select = partial(fm.select, probs, criterion, targets=targets, rtol=rtol, progress=False)
    is_below, discarded = betting.is_below, []

    def counted(*args: object) -> object:
        below = is_below(*args)
        discarded.append(below.sum())
        return below

    with mock.patch.object(betting, "is_below", counted):
        picks = [select(seed=seed).indices[0] for seed in range(seeds)]
    shares = scores[picks] / scores.max()
    misses = np.count_nonzero(shares < 1 - rtol - 1e-9)
    return f"{misses} ({shares.min():.3f}; {sum(discarded) / (seeds * N):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS, help="default: %(default)s")
    seeds = parser.parse_args().seeds
    if seeds < 1:
        parser.error("--seeds must be at least 1")
    print(
        f"Misses in {seeds} seeds, with N = {N:,}, T = {T:,} and S = {S}. In brackets, the worst "
        "pick's score as a share of the best, and the share of candidates that the race discarded."
    )
    for caption, rtol, thresholds in SETTINGS:
        table(caption, "Pool", *(f"`{name}`" for name in CRITERIA))
        with _tuning.using(_tuning.Tuning(**FORCED, **thresholds)):
            for pool in (wide, five_targets, close_rivals, hidden_winner):
                cells = (_cell(*pool(name), name, rtol, seeds) for name in CRITERIA)
                row(pool.__name__.replace("_", " "), *cells)


if __name__ == "__main__":
    main()
