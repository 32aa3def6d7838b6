"""How MOCU and the predicted error track the true error: ``python -m benchmarks.stopping``.

The runs are those of `benchmarks.labels`, with weighted MOCU on a `GaussianProcess`.
"""

import argparse

import numpy as np
from scipy.stats import spearmanr

import fastmocu as fm

from . import _sets
from ._markdown import row, table
from ._sets import BATCH, Floats, Split


def curves(split: Split) -> Floats:
    """[batches, 3]: MOCU, and the predicted and the true error on held-out rows."""
    model = fm.models.GaussianProcess(split.X, split.classes)
    learner, steps = fm.Learner(model, seed=split.seed, progress=False), []
    for _ in range(split.batches):
        picks = learner.ask(BATCH).indices
        learner.tell(picks, split.y[picks])
        probs = learner.predict_proba(split.X_test)
        wrong = probs.argmax(axis=1) != split.y_test
        steps.append([learner.mocu, 1 - probs.max(axis=1).mean(), wrong.mean()])
    return np.array(steps)


def report(sources: list[_sets.Source], seeds: range, quick: bool) -> None:
    table(
        f"Means over {len(seeds)} seeds. The first figure is the rank correlation of MOCU with the "
        "true error over a run's batches, and the others are in % after the last one.",
        *("Set", "Labels", "Correlation", "MOCU", "Predicted error", "True error"),
    )
    for source in sources:
        runs = np.array([curves(_sets.split(*source.load(), seed, quick)) for seed in seeds])
        correlation = np.mean([spearmanr(run[:, 0], run[:, 2]).statistic for run in runs])
        last = (f"{100 * value:.1f}" for value in runs[:, -1].mean(axis=0))
        row(source.cell, BATCH * runs.shape[1], f"{correlation:.2f}", *last)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stopping", description=__doc__)
    with _sets.command_line(parser) as (args, sources, seeds):
        report(sources, seeds, args.quick)


if __name__ == "__main__":
    main()
