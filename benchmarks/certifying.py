"""How often `Certify` and `sources` are wrong: ``python -m benchmarks.certifying``.

Each project is made so that a careless certificate would be false: its rows hold somewhat more
mistakes than are allowed, and where neither the model nor the machine has any doubt.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import fastmocu as fm

from ._markdown import row, table

N, ACCURACY, BATCH = 300, 0.9, 20
KINDS = {
    "wrong": "The machine is sure of its mistakes",
    "useless": "The machine guesses at random",
    "none": "No machine, and labels that the features cannot explain",
    "skips": "The first machine, and its mistakes are often skipped",
    "changes": "The first machine, with restarts, and added rows on which it is worse",
}


def project(kind: str, level: float, seed: int) -> tuple[bool, bool, float]:
    """Say if the certificate was ever false, or an audited source. Give the share labelled."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 2)) + rng.choice([-2, 2], (N, 1))
    guess, first = (X.sum(axis=1) > 0).astype(int), N * 2 // 3 if kind == "changes" else N
    rate = np.where(np.arange(N) < first, rng.uniform(0.1, 0.2) * (first / N) ** 3, 0.3)
    truth = np.where(rng.random(N) < rate, 1 - guess, guess)
    sure = rng.random(N) + 0.5 * (truth != guess)
    guess = rng.integers(2, size=N) if kind == "useless" else guess
    guesses = (
        None
        if kind == "none"
        else {"machine": (guess[:first], sure[:first] if seed % 2 else X[:first, 0])}
    )
    model = fm.models.GaussianProcess(X[:first], 2, guesses=guesses)
    learner, n = fm.Learner(model, fm.Certify(ACCURACY, level), seed=seed), first
    was_false = False
    while True:
        if learner.report().done:
            was_false |= np.mean(learner.final_labels() == truth[:n]) < ACCURACY - 1e-9
            if n == N:
                break
            learner.add(X[n:], guesses={"machine": guess[n:]})
            learner, n = restarted(learner), N
            continue
        left = n - len(learner.history.indices) - len(learner.skipped)
        rows = learner.ask(min(BATCH, left)).indices
        is_hard = (kind == "skips") & (truth != guess)[rows] & (rng.random(len(rows)) < 0.5)
        is_hard &= len(learner.skipped) + is_hard.cumsum() <= 10
        learner.skip(rows[is_hard])
        learner.tell(rows[~is_hard], truth[rows[~is_hard]])
    audited, share = (
        (own for own in learner.sources.values() if own.audited),
        np.mean(guess == truth),
    )
    missed = any(not low - 1e-9 <= share <= high + 1e-9 for _, low, high in audited)
    return bool(was_false), missed, len(learner.history.indices) / N


def restarted(learner: fm.Learner) -> fm.Learner:
    with tempfile.TemporaryDirectory() as folder:
        learner.save(Path(folder, "learner.zip"))
        return fm.Learner.load(Path(folder, "learner.zip"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.certifying", description=__doc__)
    parser.add_argument("--runs", type=int, default=80, help="of each kind")
    parser.add_argument("--level", type=float, default=0.95)
    args = parser.parse_args()
    table("At any look", "Project", "False certificates", "`sources` wrong", "Rows labelled")
    for kind, title in KINDS.items():
        runs = [project(kind, args.level, seed) for seed in range(args.runs)]
        false, missed, labelled = np.sum(runs, axis=0)
        row(
            title,
            *(f"{n:.0f} of {args.runs}" for n in (false, missed)),
            f"{labelled / args.runs:.0%}",
        )


if __name__ == "__main__":
    main()
