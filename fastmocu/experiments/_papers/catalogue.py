"""Every experiment that `fastmocu reproduce` knows, at the size its paper states."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fastmocu import SoftMOCU, WeightedMOCU
from fastmocu.experiments._comparing.comparison import Comparison
from fastmocu.experiments._comparing.runner import Method, compare
from fastmocu.experiments._papers import illustrations, real, synthetic
from fastmocu.experiments._uci import load_knowledge, load_letters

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


_PAPER: dict[str, Method] = {
    "weighted MOCU": WeightedMOCU(c=1),
    "ELR": "elr",
    "BALD": "bald",
    "MES": "entropy",
    "random": "random",
}
_NOISY = _PAPER | {"MES": synthetic.clean_entropy}
_EQ_26: dict[str, Method] = {"eq. 26": "wmocu2"}
_SOFT: dict[str, Method] = {f"soft, k={k}": SoftMOCU(k=k) for k in (10, 100)}
_ANY_K: dict[str, Method] = {"soft, k=1": SoftMOCU(k=1), **_SOFT}
_SMALL_C: dict[str, Method] = {"weighted, c=0.1": WeightedMOCU(c=0.1)}
_DEFAULTS: dict[str, Method] = {
    "weighted MOCU": "wmocu",
    "ELR": "elr",
    "BALD": "bald",
    "entropy": "entropy",
    "random": "random",
}
_OTHERS: dict[str, Method] = _ANY_K | {"EPIG": "epig", "Brier": "brier"}


def _simulated(
    summary: str,
    problem: Callable[..., Any],
    steps: int,
    runs: int,
    methods: dict[str, Method] = _NOISY,
) -> Experiment:
    return Experiment(summary, (Study(problem, methods, steps, runs, ("regret", "mocu", "stuck")),))


def _knowledge(summary: str, problem: Callable[..., Any], methods: dict[str, Method]) -> Experiment:
    study = Study(problem, _PAPER | methods, 100, 150, ("error", "stuck"), load_knowledge)
    return Experiment(summary, (study,))


def _letters(letters: str) -> Experiment:
    def study(title: str, resample: bool, runs: int) -> Study:
        problem = partial(real.letter_pair, letters=letters, resample=resample)
        return Study(problem, _PAPER, 100, runs, ("error", "ess"), load_letters, title)

    return Experiment(
        f"Figure S8: UCI Letter Recognition, {letters[0]} against {letters[1]}",
        (study("as written", False, 100), study("resample and move", True, 20)),
    )


def _bundled(name: str, steps: int, runs: int, **sizes: Any) -> Study:
    problem, load = partial(real.held_out, **sizes), partial(real.bundled, name)
    return Study(problem, _DEFAULTS | _OTHERS, steps, runs, ("error",), load)


_BREAST_CANCER = _bundled("breast_cancer", pool=300, steps=40, runs=20)
_SINGLE_RUN = Study(
    partial(synthetic.quadratic, truth=(-3.9, 0, 1.9)),
    {name: _PAPER[name] for name in ("weighted MOCU", "ELR")},
    steps=200,
    runs=1,
    panels=("regret", "mocu", "top_score"),
)

DEMO = Experiment(
    "A Gaussian process on scikit-learn's ten handwritten digits: error on 500 held-out images",
    (
        Study(
            partial(real.held_out_gaussian, pool=500),
            {"weighted MOCU": "wmocu", "margin": "margin", "random": "random"},
            steps=60,
            runs=6,
            panels=("error",),
            load=partial(real.bundled, "digits"),
        ),
    ),
)

EXPERIMENTS = {
    "one-dimension": _simulated(
        "Figure 1b: one feature, with uncertainty that does not matter",
        synthetic.one_dimension,
        steps=300,
        runs=1000,
        methods=_PAPER,
    ),
    "profiles": Experiment(
        "Figures 1a and S1: the prior and the scores in one dimension",
        illustrate=illustrations.profiles,
    ),
    "concavity": Experiment(
        "Figure 2: MOCU and its curved stand-ins, for two models",
        illustrate=illustrations.concavity,
    ),
    "block": _simulated(
        "Figure 3: logistic regression with a noisy block", synthetic.block, steps=500, runs=500
    ),
    "block-narrow": _simulated(
        "Figure S3: the noisy block under a narrower prior",
        partial(synthetic.block, tilt=0.02),
        steps=500,
        runs=500,
    ),
    "block-soft": _simulated(
        "Soft MOCU poster: a wider noisy block",
        partial(synthetic.block, tilt=0.1, half_width=1),
        steps=500,
        runs=500,
        methods=_NOISY | _SOFT | _SMALL_C,
    ),
    "three-classes": _simulated(
        "Figures 4 and S2: three Gaussian classes",
        synthetic.three_classes,
        steps=300,
        runs=300,
        methods=_PAPER | _EQ_26,
    ),
    "quadratic": _simulated(
        "Figure S4: a quadratic boundary, flip rates 0.1 to 0.4",
        synthetic.quadratic,
        steps=50,
        runs=100,
    ),
    "single-run": Experiment("Figure S5: one run on the quadratic boundary", (_SINGLE_RUN,)),
    "quadratic-low-noise": _simulated(
        "Figure S6: a quadratic boundary, flip rates 0.05 to 0.1",
        partial(synthetic.quadratic, edge_noise=0.05, centre_noise=0.1),
        steps=100,
        runs=100,
    ),
    "quadratic-high-noise": _simulated(
        "Figure S6: a quadratic boundary, flip rates 0.25 to 0.5",
        partial(synthetic.quadratic, edge_noise=0.25, centre_noise=0.5),
        steps=100,
        runs=100,
    ),
    "knowledge-bad-prior": _knowledge(
        "Figure 5: UCI User Knowledge, a prior against the data",
        partial(real.knowledge, prior="bad"),
        _EQ_26 | _ANY_K | _SMALL_C,
    ),
    "knowledge-uniform": _knowledge(
        "Figure S7a: UCI User Knowledge, a uniform prior",
        partial(real.knowledge, prior="uniform"),
        _EQ_26,
    ),
    "knowledge-good-prior": _knowledge(
        "Figure S7b: UCI User Knowledge, a prior with the data",
        partial(real.knowledge, prior="good"),
        _EQ_26,
    ),
    "knowledge-four-classes": _knowledge(
        "Soft MOCU poster: UCI User Knowledge, four classes", real.knowledge_four_classes, _SOFT
    ),
    "letter-ef": _letters("EF"),
    "letter-dp": _letters("DP"),
    "breast-cancer": Experiment("scikit-learn's breast cancer, two classes", (_BREAST_CANCER,)),
    "wine": Experiment(
        "scikit-learn's wine, three classes", (_bundled("wine", pool=100, steps=30, runs=20),)
    ),
    "digits": Experiment(
        "scikit-learn's digits, ten classes",
        (_bundled("digits", pool=200, n_samples=200, steps=50, runs=10),),
    ),
}
