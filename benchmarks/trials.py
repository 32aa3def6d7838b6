"""Adaptive experiments with `Parametric`: ``python -m benchmarks.trials [--runs N] [SECTION]``.

The task has two choices, and a threshold that rises with a second input.
"""

import argparse
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import stats
from scipy.special import ndtr

import fastmocu as fm

from ._markdown import duration, row, table
from ._measure import peak_bytes, seconds
from ._pools import Floats

STIMULI = np.stack(np.meshgrid(np.linspace(-4, 4, 26), np.linspace(-1, 1, 21)), -1).reshape(-1, 2)
PRIOR = {
    "level": stats.norm(0, 1),
    "rise": stats.norm(0, 0.7),
    "slope": stats.lognorm(0.4, scale=1.5),
    "lapse": stats.beta(2, 60),
}


def correct(x: Floats, level: Floats, rise: Floats, slope: Floats, lapse: Floats) -> Floats:
    return 0.5 + (0.5 - lapse) * ndtr(slope * (x[:, :1] - level - rise * x[:, 1:]))


def seen(x: Floats, **parameters: Floats) -> Floats:
    return correct(x, **parameters) > 0.75


def on_a_grid(steps: int) -> dict[str, Floats]:
    """Evenly spaced quantiles, with a tenth as many lapses."""
    counts = dict.fromkeys(PRIOR, steps) | {"lapse": max(1, steps // 10)}
    return {name: PRIOR[name].ppf((np.arange(n) + 0.5) / n) for name, n in counts.items()}


def drawn(rng: np.random.Generator) -> dict[str, Floats]:
    return {name: prior.ppf(rng.random(1)) for name, prior in PRIOR.items()}


def run(learner: fm.Learner, x: Floats, truth: dict[str, Floats], count: int, rng: Any) -> None:
    chances = correct(x, **truth)[:, 0]
    for _ in range(count):
        (i,) = learner.ask().indices
        learner.tell(i, int(rng.random() < chances[i]))


class Trials:
    """For asv: ten trials on a grid of 98,304 hypotheses, or on moved samples."""

    params: ClassVar = ["grid", "samples"]
    param_names: ClassVar = ["prior"]
    number = 1
    warmup_time = 0

    def setup(self, prior: str) -> None:
        given = on_a_grid(32) if prior == "grid" else PRIOR
        model = fm.models.Parametric(correct, STIMULI, given, goal=seen, seed=0)
        self.learner, rng = fm.Learner(model, repeats=True, seed=0), np.random.default_rng(0)
        self.run = partial(run, self.learner, STIMULI, drawn(rng), rng=rng)
        self.run(2)
        self.learner.propose([(-4, 4), (-1, 1)])

    def time_ten_trials(self, prior: str) -> None:
        self.run(10)

    def time_propose(self, prior: str) -> None:
        self.learner.propose([(-4, 4), (-1, 1)])


def speed(runs: int) -> None:
    table(
        f"The mean of {runs} trials, on {len(STIMULI)} stimuli.",
        "Hypotheses",
        "Time",
        "Peak allocation",
    )
    for steps in (10, 58, 100):
        prior, rng = on_a_grid(steps), np.random.default_rng(0)
        model = fm.models.Parametric(correct, STIMULI, prior, goal=seen, seed=0)
        trials = partial(run, fm.Learner(model, repeats=True, seed=0), STIMULI, drawn(rng), rng=rng)
        trials(3)
        time, peak = seconds(partial(trials, runs)) / runs, peak_bytes(partial(trials, 2))
        row(
            f"{np.prod([len(v) for v in prior.values()]):,}", duration(time), f"{peak / 1e6:.0f} MB"
        )


def coverage(runs: int) -> None:
    """Truths are drawn from the prior, so a right posterior covers them exactly as it says."""
    x, checks, covered = STIMULI[::13], (20, 100, 500), []
    for seed in range(runs):
        rng, truth = np.random.default_rng(seed), drawn(np.random.default_rng([seed, 1]))
        model = fm.models.Parametric(correct, x, PRIOR, n_samples=1000, seed=seed)
        learner = fm.Learner(model, "bald", repeats=True, seed=seed)
        for count in np.diff([0, *checks]):
            run(learner, x, truth, count, rng)
            found = model.summary(0.9)
            covered.append([found[k].low <= truth[k][0] <= found[k].high for k in PRIOR])
    table(f"How often a 90% interval covers the truth, in {runs} runs.", "Trials", *PRIOR, "All")
    for count, shares in zip(checks, np.reshape(covered, (runs, 3, -1)).mean(axis=0), strict=True):
        row(count, *(f"{share:.0%}" for share in (*shares, shares.mean())))


def criteria(runs: int) -> None:
    x, prior, names = STIMULI[::5], on_a_grid(10), ("wmocu", "bald", "random")
    table(
        f"The goal's expected error in % after 40 trials, ± one standard error of {runs} runs.",
        "Goal",
        *names,
    )
    for goal, targets in (
        ("The whole 75% contour", x),
        ("Whether one stimulus is seen", [[0.5, 0.8]]),
    ):
        cells = []
        for name in names:
            errors = []
            for seed in range(runs):
                rng = np.random.default_rng(seed)
                model = fm.models.Parametric(correct, x, prior, goal=seen, targets=targets)
                learner = fm.Learner(model, name, repeats=True, seed=seed)
                run(learner, x, {k: rng.choice(values, 1) for k, values in prior.items()}, 40, rng)
                errors.append(100 * learner.mocu)
            cells.append(f"{np.mean(errors):.1f} ± {stats.sem(errors):.1f}")
        row(goal, *cells)


def main() -> None:
    sections = {section.__name__: section for section in (speed, coverage, criteria)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trials", description=__doc__)
    parser.add_argument("section", nargs="?", choices=sections, help="by default, all")
    parser.add_argument("--runs", type=int, default=100, choices=range(2, 10_001), metavar="N")
    args = parser.parse_args()
    for name in [args.section] if args.section else sections:
        sections[name](args.runs)


if __name__ == "__main__":
    main()
