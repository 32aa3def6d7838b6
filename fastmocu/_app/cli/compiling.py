"""``fastmocu compile``: small calls that between them reach every kernel."""

import argparse
import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fastmocu import Learner, _tuning, mocu, score, select
from fastmocu._app.cli.command import Command
from fastmocu._jit import numba_private
from fastmocu._jit.compile import parallel_driver
from fastmocu._progress import Progress
from fastmocu._samples.scoring import gram
from fastmocu._types import Floats
from fastmocu.criteria import _BY_NAME
from fastmocu.models import GaussianProcess, GaussianRegression

_ROWS, _SAMPLES = 300, 32
_WITH_LOSS = ("wmocu", "wmocu2", "smocu", "elr")
# Under each of these three, a small pool takes paths that are meant for large ones.
_SHORTCUTS = _tuning.Tuning(**_tuning.EVERY_SHORTCUT)
_MANY_SAMPLES = _tuning.Tuning(whole_samples=_SAMPLES // 2)
_SHORTLIST = _tuning.Tuning(gaussian_sweep_work=1e5)


def _run(_: argparse.Namespace) -> int:
    if not numba_private.is_cached(parallel_driver()):
        raise OSError("no folder can be written to keep the code in. Name one in NUMBA_CACHE_DIR")
    calls = list(_calls(np.random.default_rng(0)))
    with warnings.catch_warnings(action="ignore", category=UserWarning), Progress(None) as progress:
        progress.start("compiling", len(calls))
        for tuning, call in calls:
            with _tuning.using(tuning):
                call()
            progress.advance(1)
    return 0


def _calls(rng: np.random.Generator) -> Iterator[tuple[_tuning.Tuning, Callable[[], object]]]:
    usual = _tuning.Tuning()
    two, three = (rng.dirichlet(np.ones(c), (_ROWS, _SAMPLES)) for c in (2, 3))
    votes = np.eye(8)[rng.integers(8, size=(_ROWS, _SAMPLES))]  # sparse, like a forest's
    for probs in (two, two[..., 1], two[:, :3], three, votes):
        yield usual, partial(mocu, probs)
        for name, tuning in itertools.product(_BY_NAME, (usual, _SHORTCUTS, _MANY_SAMPLES)):
            yield tuning, partial(_rounds, probs, name)
    for probs in (two, three):  # with so many samples, Brier has no closed form, and is bounded
        deep = probs[:80].repeat(gram.MAX_SAMPLES // _SAMPLES + 1, axis=1)
        yield _SHORTCUTS, partial(_rounds, deep, "brier")
    for name in _BY_NAME:
        for probs in (two, three):
            yield usual, partial(select, probs, name, batch_size=2, progress=False)
            yield _SHORTCUTS, partial(score, probs, name, rtol=0.01, progress=False)
        for probs, targets in ((two, three), (three, two)):
            yield usual, partial(score, probs, name, targets=targets, progress=False)
            yield _SHORTCUTS, partial(select, probs, name, targets=targets, progress=False)

    features = rng.normal(size=(_ROWS, 8))
    for n_classes in (2, 3):  # any more have the kernels of three
        for name in _BY_NAME:
            yield usual, partial(_gaussian_rounds, features, n_classes, name, None)
        for name in _WITH_LOSS:
            loss = (1 - np.eye(n_classes)) * np.arange(1, n_classes + 1)
            yield usual, partial(_gaussian_rounds, features, n_classes, name, loss)
    for n_classes in (2, 12):  # many classes shortlist in another way
        yield _SHORTLIST, partial(_gaussian_rounds, features, n_classes, "wmocu", None)
    for name, threshold in (("wmocu", None), ("epig", None), ("wmocu", 0.0)):
        for tuning in (usual, _SHORTLIST):
            yield tuning, partial(_number_rounds, features, name, threshold)
    yield usual, partial(GaussianProcess, rng.normal(size=(2000, 100)))


def _rounds(probs: Floats, name: str) -> None:
    learner = Learner(probs, name, seed=0, progress=False)
    learner.tell(0, int(probs[0, 0].argmax()))
    learner.ask()


def _gaussian_rounds(features: Floats, n_classes: int, name: str, loss: Floats | None) -> None:
    learner = Learner(GaussianProcess(features, n_classes), name, loss=loss, seed=0, progress=False)
    learner.tell(np.arange(n_classes), np.arange(n_classes))
    learner.ask(2)


def _number_rounds(features: Floats, name: str, threshold: float | None) -> None:
    learner = Learner(GaussianRegression(features, threshold=threshold), name, progress=False)
    learner.tell(np.arange(5), features[:5, 0])
    learner.ask(2)


COMPILE = Command(
    "compile", "Compile every kernel now, so that later calls need not.", lambda _: None, _run
)
