"""What GaussianProcess's shortcuts lose, and what a round costs: ``python -m benchmarks.gaussian``.

accuracy: its scores beside those of a large posterior sample.
shortlist: the score of its pick on a large pool, as a share of the best.
rounds: the time and memory of asking and telling, beside a forest's.
growth: a plot of a round's time against rows, features, classes and labels.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import stats

import fastmocu as fm
from fastmocu._extras import require

from . import _hardware, _sets, large  # asv would rerun a class imported by name
from ._markdown import duration, megabytes, row, table
from ._measure import seconds
from ._sets import BATCH, BadSet, Floats, Ints, Source
from .learner import Shape, ask_and_tell, clusters, started

CRITERIA = ("wmocu", "wmocu2", "smocu", "elr", "epig", "brier", "bald")
SMALL_POOL, LABELLED_SHARES = 200, (0.1, 0.25)
LARGE_POOL, LABEL_COUNTS, ASKS = 20_000, (0, 50, 200), 8
SYNTHETIC = ((20_000, 16, 2), (20_000, 16, 10), (10_000, 384, 77))  # rows, features, classes
ROUNDS = 4
USUAL = Shape(rows=30_000, features=16, classes=3, labels=200, batch=10)
GROWTH = {
    "rows": (1000, 3000, 10_000, 16_000, 30_000, 100_000, 1_000_000, 3_000_000),
    "features": (4, 16, 64, 128, 256, 1024),
    "classes": (2, 3, 10, 30, 100),
    "labels": (50, 200, 800, 2000, 2500, 8000, 25_000),
}
FIGURE = Path("docs", "figures", "rounds.png")


def subset(source: Source, rows: int) -> tuple[Floats, Ints, int]:
    """At most this many rows, their labels, and the number of classes in the whole set."""
    X, y = source.load()
    kept = np.random.default_rng(0).permutation(len(y))[:rows]
    return X[kept], y[kept], int(y.max()) + 1


def stages(X: Floats, y: Ints, classes: int, counts: Sequence[int]) -> Iterator[fm.Learner]:
    """One learner, whenever its own queries have brought it to one of these numbers of labels."""
    learner = fm.Learner(fm.models.GaussianProcess(X, classes), seed=0, progress=False)
    for count in counts:
        while (missing := count - len(learner.history.indices)) > 0:
            ask_and_tell(learner, y, min(BATCH, missing))
        yield learner


def sample_count(classes: int) -> int:
    """Fewer with more classes, since a sampled score costs C (C - 1) products per sample."""
    return 100_000 if classes == 2 else int(np.clip(450_000 / (classes**2 - classes), 1000, 20_000))


def agreement(scores: Floats, sampled: Floats, classes: int) -> str:
    top = sampled.max()
    if top <= 0:
        return "no gain"
    if classes == 2:
        return f"{abs(scores - sampled).max() / top:.1%}"
    return f"{stats.spearmanr(scores, sampled).statistic:.2f}, {sampled[scores.argmax()] / top:.0%}"


def accuracy(sources: Sequence[Source], samples: int | None) -> None:
    pools = [(source.cell, *subset(source, SMALL_POOL)) for source in sources]
    captions = {
        True: "Two classes: the largest error, as a share of the top sampled score",
        False: "More classes: rank correlation, and the pick's share of the top sampled score",
    }
    for binary, caption in captions.items():
        group = [pool for pool in pools if (pool[-1] == 2) == binary]
        if group:
            table(caption, "Set", "Classes", "Labels", "Samples", *CRITERIA, "MOCU / sampled")
        for name, X, y, classes in group:
            size = samples or sample_count(classes)
            counts = [round(share * len(y)) for share in LABELLED_SHARES]
            for learner in stages(X, y, classes, counts):
                told = learner.history.indices
                probs, weights = learner.model.sample(n_samples=size, seed=0)
                cells = []
                for criterion in CRITERIA:
                    scores = fm.Learner(learner.model, criterion, seed=0, progress=False).scores()
                    sampled = fm.score(probs, criterion, weights=weights, progress=False)
                    cells.append(agreement(*np.delete([scores, sampled], told, axis=1), classes))
                mocu = fm.mocu(probs, weights=weights)
                ratio = f"{learner.mocu / mocu:.2f}" if mocu > 0 else "no gain"
                row(name, classes, len(told), f"{size:,}", *cells, ratio)


def shortlist(sources: Sequence[Source]) -> None:
    pools = [(source.cell, *subset(source, LARGE_POOL)) for source in sources]
    pools = pools or [("clusters", *clusters(*shape), shape[-1]) for shape in SYNTHETIC]
    table(
        f"The score of the default pick as a share of the best, over {ASKS} asks",
        *("Set", "Pool", "Classes", "Labels", "Mean", "Worst"),
    )
    for name, X, y, classes in pools:
        for learner in stages(X, y, classes, [n for n in LABEL_COUNTS if n < len(y)]):
            told, scores = learner.history.indices, learner.scores()
            best = np.delete(scores, told).max()
            picks = [
                fm.Learner(learner.model, seed=seed, progress=False).ask().indices[0]
                for seed in range(ASKS)
            ]
            shares = scores[picks] / best if best > 0 else np.ones(ASKS)
            size = f"{len(X):,} x {X.shape[1]}"
            row(name, size, classes, len(told), f"{shares.mean():.1%}", f"{shares.min():.1%}")


def process_peak() -> str:
    if sys.platform == "win32":
        return "unknown"
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return megabytes(unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def round_time(shape: Shape) -> float:
    """The mean of a few rounds, of which some have a full fit."""
    learner, y = started(shape)
    ask_and_tell(learner, y, shape.batch)
    return float(
        np.mean([seconds(lambda: ask_and_tell(learner, y, shape.batch)) for _ in range(ROUNDS)])
    )


def measure_rounds(shape: Shape) -> tuple[float, str, float]:
    """Our time and peak memory, and the time to refit 100 trees and rank the pool by margin."""
    from sklearn.ensemble import RandomForestClassifier

    ours, peak = round_time(shape), process_peak()
    X, y = clusters(*shape[:3])

    def by_margin() -> None:
        forest = RandomForestClassifier(n_jobs=-1).fit(X[: shape.labels], y[: shape.labels])
        top = np.sort(forest.predict_proba(X))
        np.argsort(top[:, -1] - top[:, -2])

    return ours, peak, min(seconds(by_margin) for _ in range(2))


def rounds() -> None:
    print(_hardware.describe())
    table(
        "A round of ask and tell", "Pool", "Classes", "Labels", "Batch", "Time", "Memory", "Forest"
    )
    for shape in (USUAL, large.Embeddings.shape, large.MillionRows.shape, large.ManyLabels.shape):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            ours, peak, theirs = process.submit(measure_rounds, shape).result()
        size, labels = f"{shape.rows:,} x {shape.features}", f"{shape.labels:,}"
        row(size, shape.classes, labels, shape.batch, duration(ours), peak, duration(theirs))


def growth() -> None:
    picture = require("matplotlib.figure", "plot").Figure((11, 3), layout="constrained")
    for axes, (name, sizes) in zip(
        picture.subplots(1, 4, sharey=True), GROWTH.items(), strict=True
    ):
        times = [round_time(USUAL._replace(**{name: size})) for size in sizes]
        print(
            name, *(f"{size:,}: {duration(time)};" for size, time in zip(sizes, times, strict=True))
        )
        axes.loglog(sizes, times, "o-", markersize=4)
        axes.set(xlabel=name.capitalize())
        axes.grid(alpha=0.25)
    picture.supylabel("Seconds")
    picture.suptitle("ask(10) and tell, from 30,000 rows of 16 features, 3 classes and 200 labels")
    picture.savefig(FIGURE, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gaussian", description=__doc__)
    option = parser.add_argument
    option("table", choices=("accuracy", "shortlist", "rounds", "growth"))
    option("--folder", type=Path, metavar="DIR", help="holds .npz files with arrays X and y")
    option("--sets", nargs="+", action="extend", metavar="NAME", help="default: all")
    option("--samples", type=int, metavar="S", help="for accuracy; default: by number of classes")
    args = parser.parse_args()
    chosen = args.folder or args.sets
    if args.samples is not None and (args.table != "accuracy" or args.samples < 2):
        parser.error("--samples is for accuracy, and must be at least 2")
    if args.table in ("rounds", "growth") and chosen:
        parser.error(f"{args.table} makes its own pools, so it takes no --folder or --sets")
    try:
        if args.table == "accuracy":
            accuracy(_sets.find(args.folder, args.sets), args.samples)
        elif args.table == "shortlist":
            shortlist(_sets.find(args.folder, args.sets) if chosen else [])
        elif args.table == "growth":
            growth()
        else:
            rounds()
    except BadSet as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
