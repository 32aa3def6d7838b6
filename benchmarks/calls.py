"""The calls of a whole project: batches, rough scores, the start, predicting, and the commands."""

import contextlib
import copy
import io
import itertools
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

import fastmocu as fm
from fastmocu.__main__ import main

from . import _pools
from ._measure import Call, Workload
from .learner import Shape, ask_and_tell, clusters, started

# The pool, its rows, samples and classes, and the size of the batch.
BATCHES = {
    "small": (partial(_pools.dropout, 1000, 20), 10),
    "grid": (partial(_pools.grid, 10_000, 100), 10),
    "network": (partial(_pools.dropout, 10_000, 20), 100),
    "many classes": (partial(_pools.dropout, 10_000, 20, 77), 100),
}


class Batches(Workload):
    """A greedy batch from float32 samples."""

    params: ClassVar = ["small", "grid"]
    param_names: ClassVar = ["pool"]

    def build(self, name: str) -> Call:
        pool, size = BATCHES[name]
        return partial(fm.select, pool().astype(np.float32), batch_size=size, seed=0)


class RoughScores(Workload):
    params: ClassVar = [100]
    param_names: ClassVar = ["S"]

    def build(self, n_samples: int) -> Call:
        return partial(fm.score, _pools.noise(4096, n_samples).astype(np.float32), rtol=1e-4)


class Start(Workload):
    """From the features to the first batch, with 200 labels."""

    params: ClassVar = [[2000], [64]]
    param_names: ClassVar = ["N", "D"]

    def build(self, n: int, width: int) -> Call:
        X, y = clusters(n, width, 77)

        def call() -> None:
            learner = fm.Learner(fm.models.GaussianProcess(X), seed=0, progress=False)
            learner.tell(np.arange(200), y[:200])
            learner.ask(20)

        return call


class Predict(Workload):
    params: ClassVar = [[30_000], [64], [5]]
    param_names: ClassVar = ["N", "D", "C"]

    def build(self, n: int, width: int, classes: int) -> Call:
        return started(Shape(n, width, classes, labels=200, batch=0))[0].predict


class GuidedRounds(Workload):
    """Four rounds of 20, with three machines' guesses or none, and under `Certify` or not."""

    params: ClassVar = [[2000], [0, 3], [False, True]]
    param_names: ClassVar = ["N", "machines", "certify"]

    def build(self, n: int, n_machines: int, certify: bool) -> Call:
        (X, y), rng = clusters(n, 64, 5), np.random.default_rng(0)
        guesses = {f"m{i}": np.where(rng.random(n) < 0.7, y, y[::-1]) for i in range(n_machines)}
        model = fm.models.GaussianProcess(X, 5, guesses=guesses)
        fm.Learner(model).tell(np.arange(200), y[:200])

        def call() -> None:
            criterion = fm.Certify(0.99) if certify else "wmocu"
            learner = fm.Learner(copy.copy(model), criterion, seed=0, progress=False)
            for _ in range(4):
                ask_and_tell(learner, y, 20)

        return call


class TeamRound(Workload):
    """A round of ten, after four votes on each of a fifth of the rows, or one person's labels."""

    params: ClassVar = [[2500], [1, 200]]
    param_names: ClassVar = ["N", "people"]

    def build(self, n: int, n_people: int) -> Call:
        (X, y), rng = clusters(n, 16, 5), np.random.default_rng(0)
        rows = np.arange(n // 5).repeat(min(n_people, 4))
        said = np.where(rng.random(len(rows)) < 0.85, y[rows], y[::-1][rows])
        model = fm.models.GaussianProcess(X, 5)
        fm.Learner(model).tell(rows, said, by=[f"p{i % n_people}" for i in range(len(rows))])

        def call() -> None:
            learner = fm.Learner(copy.copy(model), seed=0, progress=False)
            picks = learner.ask(10, by="p0").indices
            learner.tell(picks, y[picks], by="p0")

        return call


class TagRound(Workload):
    """A round of ten after 100 labels, with 50 classes or with 50 tags."""

    params: ClassVar = [[3000], ["classes", "tags"]]
    param_names: ClassVar = ["N", "labels"]

    def build(self, n: int, labels: str) -> Call:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, 12)) @ rng.normal(size=(12, 64)) + rng.normal(size=(n, 64))
        leads = X @ rng.normal(size=(64, 50))
        y = leads > 1.7 * leads.std(axis=0) if labels == "tags" else leads.argmax(axis=1)
        model = fm.models.GaussianProcess(X, 50, multilabel=labels == "tags")
        fm.Learner(model).tell(np.arange(100), y[:100])
        return lambda: ask_and_tell(fm.Learner(copy.copy(model), seed=0, progress=False), y, 10)


class Review(Workload):
    """Rounds of ten under `Find`, from the texts on. One in twenty has words of a topic."""

    params: ClassVar = [[300], [3]]
    param_names: ClassVar = ["N", "rounds"]

    def build(self, n: int, rounds: int) -> Call:
        import pandas as pd

        rng, y = np.random.default_rng(0), (np.arange(n) % 20 == 0).astype(int)
        words = np.array(["".join(rng.choice(list("aeiostnrld"), 7)) for _ in range(9000)])
        places = rng.zipf(1.2, (n, 180)) % 8000
        places[y == 1, 5::10] = rng.integers(8000, 8050, (y.sum(), 18))
        texts = {"title": places[:, :10], "abstract": places[:, 10:]}
        table = pd.DataFrame({k: list(map(" ".join, words[v])) for k, v in texts.items()})

        def call() -> None:
            model = fm.models.GaussianProcess(table, 2)
            learner = fm.Learner(model, fm.Find(1), seed=0, progress=False)
            learner.tell([0, 1], y[:2])
            for _ in range(rounds):
                ask_and_tell(learner, y, 10)

        return call


class TableRound(Workload):
    """`tell` one more label and `ask`, on a CSV file that has labels for one row in twenty."""

    params: ClassVar = [2000]
    param_names: ClassVar = ["N"]

    def build(self, n: int) -> Call:
        import pandas as pd

        X, y = clusters(n, 16, 3)
        folder, rows = tempfile.TemporaryDirectory(), itertools.count(n // 20)
        os.environ["XDG_CACHE_HOME"] = folder.name
        table = pd.DataFrame(X.astype(float).round(4)).add_prefix("x").assign(y=y)
        table.assign(y="").to_csv(Path(folder.name, "table.csv"), index=False)

        def call(part: slice | None = None) -> None:
            whole, batch = (str(Path(folder.name, name)) for name in ("table.csv", "batch.csv"))
            table[part or slice(row := next(rows), row + 1)].to_csv(batch, index=False)
            with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(out):
                if main(["tell", whole, batch, "--label=y"]) or main(["ask", whole, "--label=y"]):
                    raise RuntimeError(out.getvalue())

        call(slice(n // 20))
        return call
