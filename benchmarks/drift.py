"""How often `Learner.drift` is alarmed, with cause and without: ``python -m benchmarks.drift``.

Each run draws a pool of up to 1,000 rows and 200 new ones. An alarm is a p-value under 0.01.
A shift is by one standard deviation.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fastmocu as fm

from . import _sets
from ._markdown import row, table
from ._sets import Ints

POOL, NEW, LEVEL = 1000, 200, 0.01


def trials(X: Any, y: Ints, rng: np.random.Generator) -> Iterator[tuple[str, float]]:
    """A quarter of the classes are kept out of the pool, and come among some of the new rows."""
    take, classes = X.take if hasattr(X, "iloc") else X.__getitem__, np.unique(y)
    is_new = np.isin(y, rng.permutation(classes)[: (len(classes) + 1) // 4])
    known = rng.permutation(np.flatnonzero(~is_new))
    new, pool = known[: min(NEW, len(known) // 3)], known[min(NEW, len(known) // 3) :][:POOL]
    learner = fm.Learner(fm.models.GaussianProcess(take(pool)), progress=False)
    same = learner.drift(take(new))
    yield "False alarms", same.p_value < LEVEL
    yield "Familiar rows marked", len(same.unfamiliar) / len(new)
    for title, part in (("A tenth are new", 10), ("A third are new", 3)) * bool(is_new.any()):
        strangers = rng.permutation(np.flatnonzero(is_new))[: len(new) // part]
        found = learner.drift(take(np.r_[strangers, new[len(strangers) :]]))
        yield title, found.p_value < LEVEL
        yield "Those marked", np.mean(np.isin(np.arange(len(strangers)), found.unfamiliar))
    if isinstance(X, np.ndarray):
        shifted, spread = X[new].astype(float), X[pool].std(axis=0)
        column = rng.choice(np.flatnonzero(spread > 0))
        shifted[:, column] += spread[column] * rng.choice([-1, 1])
        yield "A column is shifted", learner.drift(shifted).p_value < LEVEL


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drift", description=__doc__)
    parser.add_argument("--texts", type=Path, metavar="CSV", help="a column of texts, then classes")
    with _sets.command_line(parser) as (args, sources, seeds):
        sets = [(source.cell, source.load) for source in sources]
        if args.texts is not None:
            import pandas as pd

            texts = pd.read_csv(args.texts)
            sets += [
                (args.texts.stem, lambda: (texts.iloc[:, :1], texts.iloc[:, 1].factorize()[0]))
            ]
        titles = ["False alarms", "Familiar rows marked", "A tenth are new", "A third are new"]
        titles += ["Those marked", "A column is shifted"]
        table(f"Means of {len(seeds)} runs", "Set", *titles)
        for name, load in sets:
            (X, y), found = load(), defaultdict(list)
            for seed in seeds:
                for title, value in trials(X, y, np.random.default_rng(seed)):
                    found[title].append(value)
            row(name, *(f"{np.mean(found[t]):.1%}" if t in found else "" for t in titles))


if __name__ == "__main__":
    main()
