"""Error per label in a scikit-activeml loop: ``python -m benchmarks.frameworks``.

The classifier is a logistic regression on standardised features, whichever strategy asks. A run
starts with no labels and asks for ten at a time. Its figure is the held-out error, averaged over
the batches. Every strategy gets the same splits.
"""

import argparse
import statistics
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import _sets
from ._markdown import row, table
from ._sets import BATCH, Source, Split

STRATEGIES = ("mocu", "margin", "random")


def make_query(name: str, classifier: Any, seed: int) -> Callable[..., Any]:
    from skactiveml.pool import RandomSampling, UncertaintySampling

    from fastmocu.interop.skactiveml import MOCUSampling

    if name == "margin":
        strategy = UncertaintySampling("margin_sampling", random_state=seed)
        return partial(strategy.query, clf=classifier, fit_clf=False)
    return (MOCUSampling if name == "mocu" else RandomSampling)(random_state=seed).query


def error(name: str, split: Split) -> float:
    """In %."""
    from skactiveml.classifier import SklearnClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(split.X)
    X, X_test = scaler.transform(split.X), scaler.transform(split.X_test)
    classifier = SklearnClassifier(
        LogisticRegression(max_iter=300), classes=np.arange(split.classes), random_state=split.seed
    )
    query, y, errors = make_query(name, classifier, split.seed), np.full(len(X), np.nan), []
    with warnings.catch_warnings(action="ignore"):  # about convergence, and too few classes to fit
        classifier.fit(X, y)
        for _ in range(split.batches):
            picks = query(X, y, batch_size=BATCH)
            y[picks] = split.y[picks]
            errors.append(np.mean(classifier.fit(X, y).predict(X_test) != split.y_test))
    return 100 * statistics.fmean(errors)


def report(sources: Sequence[Source], seeds: range, quick: bool) -> None:
    shapes = [_sets.shape(source, quick) for source in sources]
    table(
        f"Held-out error in %, averaged over the batches and seeds {seeds[0]} to {seeds[-1]}",
        *("Set", "Classes", "Labels", *STRATEGIES, "mocu less margin"),
    )
    means = []
    for source, shape in zip(sources, shapes, strict=True):
        X, y = source.load()
        splits = (_sets.split(X, y, seed, quick) for seed in seeds)
        errors = np.array([[error(name, split) for name in STRATEGIES] for split in splits])
        gaps = errors[:, 0] - errors[:, 1]
        spread = f" ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.1f}" if len(gaps) > 1 else ""
        means.append(errors.mean(axis=0))
        row(source.cell, *shape, *(f"{e:.1f}" for e in means[-1]), f"{gaps.mean():+.1f}{spread}")
    print()
    ours, *rivals = np.transpose(means)
    for name, theirs in zip(STRATEGIES[1:], rivals, strict=True):
        ratio = statistics.geometric_mean(np.maximum(ours, 0.01) / np.maximum(theirs, 0.01))
        print(
            f"mocu beats {name} on {(ours < theirs).sum()} of {len(ours)} sets. "
            f"Geometric mean of mocu / {name}: {ratio:.3f}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.frameworks", description=__doc__)
    with _sets.command_line(parser) as (args, sources, seeds):
        report(sources, seeds, args.quick)


if __name__ == "__main__":
    main()
