"""Map a threshold from yes-or-no trials in a box: ``python -m benchmarks.level_sets [NAME ...]``.

The problems and the measure are those of Letham et al., "Look-ahead Acquisition Functions for
Bernoulli Level Set Estimation", AISTATS 2022.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtr

import fastmocu as fm

from ._markdown import row, table
from ._pools import Floats

FIRST_TRIALS = 10  # are quasi-random
POINTS = 1024  # targets, and as many again to test on

# The four wells of the paper's modified Hartmann function.
DEPTHS = np.array([2.0, 2.2, 2.8, 3.0])
CURVATURES = np.array(
    [[8, 3, 10, 3.5, 1.7, 6], [0.5, 8, 10, 1, 6, 9], [3, 3.5, 1.7, 8, 10, 6], [10, 6, 0.5, 8, 1, 9]]
)
CENTRES = np.array(
    [
        [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886],
        [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991],
        [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650],
        [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381],
    ]
)


def discrimination(x: Floats) -> Floats:
    context, intensity = x.T
    spread = 0.05 + 0.4 * np.square(context * (0.2 * context - 1))
    return ndtr((intensity + 1) / spread)


def hartmann(x: Floats) -> Floats:
    distances = np.einsum("wd,nwd->nw", CURVATURES, np.square(x[:, None] - CENTRES))
    return ndtr(1 - 3 * np.exp(-distances) @ DEPTHS)


def psychophysical(x: Floats) -> Floats:
    """A two-choice task, whose threshold in the first input is a wave in the second."""
    intensity, context, amplitude, offset, spread, tilt, phase, rate = x.T
    angle = 0.3 * np.pi * rate * context
    wave = offset + amplitude * np.sin(angle + phase / 2) ** 2
    threshold = wave * (2 - tilt * (1 + np.sin(angle + phase))) - 1
    return (1 + ndtr((intensity - threshold) / (spread * (threshold + 2)))) / 2


class Problem(NamedTuple):
    chance: Callable[[Floats], Floats]
    box: list[tuple[float, float]]
    threshold: float
    published: tuple[float, float, float]  # quasi-random, GlobalMI and the best, after 250 trials

    def sobol(self, seed: int) -> Floats:
        unit = stats.qmc.Sobol(len(self.box), seed=seed).random(POINTS)
        return stats.qmc.scale(unit, *np.transpose(self.box))


PROBLEMS = {
    "discrimination": Problem(discrimination, [(-1, 1)] * 2, 0.75, (0.052, 0.030, 0.023)),
    "hartmann": Problem(hartmann, [(0, 1)] * 6, 0.5, (0.248, 0.233, 0.233)),
    "psychophysical": Problem(
        psychophysical,
        [(-1, 1), (-1, 1), (0.5, 1.5), (0.05, 0.15), (0.05, 0.2), (0, 0.9), (0, 1.57), (0.5, 2)],
        0.75,
        (0.234, 0.233, 0.233),
    ),
}


def error(problem: Problem, trials: int, seed: int) -> float:
    """Twice the Brier score of the prediction that the chance of a yes is above the threshold."""
    rng, region = np.random.default_rng(seed), problem.sobol(seed)

    def answers(points: Floats) -> Floats:
        return (rng.random(len(points)) < problem.chance(points)).astype(int)

    model = fm.models.GaussianProcess(region, targets=region, threshold=problem.threshold)
    learner = fm.Learner(model, repeats=True, seed=seed)
    learner.tell(np.arange(FIRST_TRIALS), answers(region[:FIRST_TRIALS]))
    for _ in range(FIRST_TRIALS, trials):
        point = learner.propose(problem.box)
        learner.tell(learner.add(point), answers(point))
    test = problem.sobol(seed + 10_000)
    misses = learner.predict_proba(test)[:, 1] - (problem.chance(test) > problem.threshold)
    return 2 * float(np.square(misses).mean())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.level_sets", description=__doc__)
    option = parser.add_argument
    option("names", nargs="*", metavar="NAME", help=f"of {', '.join(PROBLEMS)}; by default, all")
    option("--seed", type=int, nargs="+", default=[0], help="the first seed of each set of runs")
    option("--runs", type=int, default=12, help="in each set; all sets are pooled")
    option("--trials", type=int, default=250)
    args = parser.parse_args()
    seeds = sorted({first + run for first in args.seed for run in range(args.runs)})
    if not set(args.names) <= set(PROBLEMS):
        parser.error(f"the problems are {', '.join(PROBLEMS)}")
    if len(seeds) < 2 or seeds[0] < 0 or args.trials < FIRST_TRIALS:
        parser.error(f"it needs two runs, {FIRST_TRIALS} trials, and seeds that are not negative")
    table(
        f"Twice the Brier score after {args.trials} trials, ± one standard error of {len(seeds)} "
        "runs. Their figures are after 250.",
        *("Problem", "Inputs", "fastmocu"),
        *("Their quasi-random trials", "Their GlobalMI", "Their best method"),
    )
    for name in args.names or PROBLEMS:
        problem = PROBLEMS[name]
        errors = [error(problem, args.trials, seed) for seed in seeds]
        ours = f"{np.mean(errors):.3f} ± {stats.sem(errors):.3f}"
        row(name.capitalize(), len(problem.box), ours, *(f"{x:.3f}" for x in problem.published))


if __name__ == "__main__":
    main()
