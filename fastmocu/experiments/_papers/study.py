"""What an experiment is made of."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fastmocu.experiments._comparing.comparison import Comparison
from fastmocu.experiments._comparing.runner import Method, compare

SEED = 0


class Study(NamedTuple):
    """One call of `compare`, and the measures to plot."""

    problem: Callable[..., Any]  # problem(rng), or problem(data, rng) if there is a `load`
    methods: dict[str, Method]
    steps: int
    runs: int
    panels: tuple[str, ...]
    load: Callable[[Path | None], Any] | None = None
    title: str = ""  # to tell apart the studies of one experiment

    def run(self, runs: int | None = None, data: Path | None = None, **options: Any) -> Comparison:
        problem = self.problem if self.load is None else partial(self.problem, self.load(data))
        runs = self.runs if runs is None else runs
        return compare(problem, self.methods, steps=self.steps, runs=runs, seed=SEED, **options)


class Experiment(NamedTuple):
    """Studies that share a picture, or else an illustration that draws itself."""

    summary: str
    studies: tuple[Study, ...] = ()
    illustrate: Callable[[Any], tuple[dict[str, Any], str]] | None = None
