"""Run several criteria on the same problems and the same label noise."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tqdm.auto import tqdm

from fastmocu import Learner, _checks
from fastmocu._progress import is_watched
from fastmocu._types import Mask, Seed
from fastmocu.criteria import Criterion
from fastmocu.experiments._comparing.comparison import Comparison
from fastmocu.experiments._comparing.problems import Problem, RunSetup
from fastmocu.experiments._comparing.workers import (
    ARBITRARY_PICK,
    COLLAPSE,
    ignoring,
    run_on_one_thread,
    run_on_workers,
    showing_each_once,
)

Policy: TypeAlias = Callable[[Learner, Any, np.random.Generator], ArrayLike]
Method: TypeAlias = str | Criterion | Policy
ProblemSource: TypeAlias = Problem | Callable[[np.random.Generator], Problem]
Trace: TypeAlias = dict[str, NDArray[Any]]  # measure -> its value at each step

_TIE = 1e-12  # relative; a policy's scores tie as a criterion's do
_COLLAPSED = 2.0  # an effective sample size below this means that one sample has all the weight


def compare(
    problem: ProblemSource,
    criteria: Iterable[Method] | Mapping[str, Method],
    *,
    steps: int,
    runs: int = 20,
    seed: Seed = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Run active learning with each criterion, many times over, and record every step.

    Within a run all criteria share the problem, the truth and the label noise, so their
    differences are paired. A criterion's result in a run depends on `seed` and the run's number
    alone: not on the executor, the number of runs or the other criteria.

    Parameters
    ----------
    problem : SimulatedProblem, LabelledProblem or callable
        The task, or ``problem(rng)`` to draw a new one for each run. Runs of one fixed
        `LabelledProblem` differ only in ties and random queries, so their standard errors say
        nothing about other pools or other posterior samples.
    criteria : sequence, or mapping from display names
        Each is a criterion's name, a criterion, or a policy ``f(learner, problem, rng)`` that
        returns a score for every candidate. The best open one is queried, with ties broken at
        random. In a policy, ``learner.scores()`` is weighted MOCU. It must keep no state between
        calls. Printed differences are taken against the first.
    steps : int
        Labels per run.
    runs : int, default 20
    seed : int or numpy.random.Generator, optional
    executor : concurrent.futures.Executor, optional
        Where the runs go; it is left open. By default they use every core that Numba may use:
        in processes if joblib is installed, and otherwise in threads.
    progress : bool, optional
        Whether to show a progress bar. By default it appears in a terminal or notebook.

    Returns
    -------
    Comparison

    Warns
    -----
    UserWarning
        If real labels left a model with fewer than two effective samples in most runs. A learner's
        warning that its pick is arbitrary is passed on once, from the first step of the first run.

    Examples
    --------
    >>> from fastmocu.experiments import SimulatedProblem, compare
    >>> problem = SimulatedProblem([[0.4, 0.7], [0.3, 0.6]], weights=[0.15, 0.85])
    >>> result = compare(problem, ["wmocu", "elr"], steps=10, runs=1, seed=0)
    >>> result.values("wmocu", "stuck")[0, 0].item(), result.values("elr", "stuck")[0, 0].item()
    (False, True)
    """
    methods = _named(criteria)
    steps, runs = _checks.count(steps, "steps"), _checks.count(runs, "runs")
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__} "
            "(for a Dask client, pass client.get_executor())"
        )
    root_seed = int(_checks.generator(seed).integers(2**63))
    task = functools.partial(_run, problem, methods, root_seed)

    traces: dict[int, dict[str, Trace]] = {}
    with ignoring(COLLAPSE), _progress_bar(runs, _checks.progress(progress)) as progress_bar:
        # One step here finds most mistakes at once, and compiles before the workers all do.
        # It also gives any warning that picks are arbitrary, which the runs then leave out.
        with showing_each_once():
            _, first = run_on_one_thread(functools.partial(task, 1), 0, os.getpid())
        results = run_on_workers(functools.partial(task, steps), runs, executor)
        with ignoring(ARBITRARY_PICK), contextlib.closing(results):
            for run, trace in results:
                if (found := _measures(trace)) != _measures(first):
                    raise ValueError(
                        "problem must give one kind of problem and model, but run 0 measures "
                        f"{_measures(first)} and run {run} {found}"
                    )
                traces[run] = trace
                progress_bar.update()

    values = {
        name: {key: np.stack([traces[run][name][key] for run in range(runs)]) for key in trace}
        for name, trace in traces[0].items()
    }
    _warn_of_collapse(values)
    return Comparison(values)


def _is_policy(method: Method) -> bool:
    return callable(method) and not isinstance(method, Criterion | type)


def _named(criteria: Iterable[Method] | Mapping[str, Method]) -> dict[str, Method]:
    if isinstance(criteria, Mapping):
        pairs = [(str(name), method) for name, method in criteria.items()]
    elif isinstance(criteria, str) or not isinstance(criteria, Iterable):
        raise TypeError(f"criteria must be a sequence or a mapping, such as [{criteria!r}]")
    else:
        pairs = [(getattr(method, "__name__", str(method)), method) for method in criteria]
    names = [name for name, _ in pairs]
    if not names:
        raise ValueError("criteria is empty")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"criteria holds {repeated[0]!r} twice; pass a dict to name each one")
    return dict(pairs)


def _progress_bar(runs: int, progress: bool | None) -> Any:
    """Drawn at once: a delayed bar would stay hidden until the first run ends."""
    shown = is_watched() if progress is None else progress
    return tqdm(total=runs, unit="run", disable=not shown, leave=False)


def _measures(traces: dict[str, Trace]) -> list[str]:
    return list(next(iter(traces.values())))


def _run(
    source: ProblemSource, methods: dict[str, Method], root_seed: int, steps: int, run: int
) -> dict[str, Trace]:
    """Every criterion's trace in one run, whose random numbers depend on its number alone."""
    drawing, labelling, picking = np.random.SeedSequence(root_seed, spawn_key=(run,)).spawn(3)
    problem = source(np.random.default_rng(drawing)) if callable(source) else source
    if not isinstance(problem, Problem):
        raise TypeError(
            "problem must be a SimulatedProblem, a LabelledProblem or a function that returns "
            f"one, not {type(problem).__name__}"
        )
    setup = problem._run_setup(steps, np.random.default_rng(labelling))
    return {
        name: _run_criterion(name, method, problem, setup, steps, np.random.default_rng(picking))
        for name, method in methods.items()
    }


def _run_criterion(
    name: str, method: Any, problem: Problem, setup: RunSetup, steps: int, rng: np.random.Generator
) -> Trace:
    """Ask and tell `steps` times with one criterion, and record the measures at each step."""
    policy = method if _is_policy(method) else None
    criterion = method if policy is None else "wmocu"
    learner = Learner(setup.new_model(), criterion, repeats=setup.repeats, seed=rng, progress=False)
    # Labels that the model holds already count as its prior, but a learner closes their rows.
    # So such a model gets one that allows repeats, and `is_open` closes the rows of this run.
    has_earlier_labels = not setup.repeats and len(learner.history.indices) > 0
    if has_earlier_labels:
        learner = Learner(learner.model, criterion, repeats=True, seed=rng, progress=False)
    model: Any = learner.model
    has_samples = hasattr(model, "ess")
    learner.tell(setup.known, [setup.oracle(0, index) for index in setup.known])
    is_open = np.ones(setup.n_candidates, dtype=bool)
    is_open[setup.known] = False

    states = [(setup.evaluate(learner), learner.mocu, model.ess if has_samples else np.nan)]
    queries = []
    for step in range(steps):
        if policy is None:
            pick = learner.ask(exclude=~is_open if has_earlier_labels else None)
            index, top_score, stuck = int(pick.indices[0]), pick.scores[0], pick.stuck
        else:
            index, top_score = _best_open(name, policy(learner, problem, rng), is_open, rng)
            stuck = False
        is_open[index] = setup.repeats
        learner.tell(index, setup.oracle(step, index))
        queries.append((index, top_score, stuck))
        states.append((setup.evaluate(learner), learner.mocu, model.ess if has_samples else np.nan))

    columns = [*zip(*states, strict=True), *zip(*queries, strict=True)]
    keys = (setup.measure, "mocu", "ess", "indices", "top_score", "stuck")
    trace = {key: np.array(column) for key, column in zip(keys, columns, strict=True)}
    if not has_samples:
        del trace["ess"]
    return trace


def _best_open(
    name: str, returned: ArrayLike, is_open: Mask, rng: np.random.Generator
) -> tuple[int, float]:
    """The open candidate that a policy scored highest, and that score."""
    if isinstance(returned, np.ma.MaskedArray):
        returned = np.where(np.ma.getmaskarray(returned), -np.inf, returned.data)
    scores = np.asarray(returned, dtype=np.float64)
    if scores.shape != is_open.shape:
        raise ValueError(
            f"policy {name!r} must return one score for each of the {len(is_open)} candidates, "
            f"but returned shape {scores.shape}"
        )
    scores = np.where(is_open, scores, -np.inf)
    first = scores.argmax()  # the first NaN, if there is one
    top = scores[first]
    if not np.isfinite(top):
        raise ValueError(
            f"policy {name!r} gave {top} as the best open score, at candidate {first}; "
            "it must be finite"
        )
    tied = (scores >= top - _TIE * abs(top)).nonzero()[0]
    return int(tied[rng.integers(len(tied))]), top


def _warn_of_collapse(values: dict[str, Trace]) -> None:
    """Warn if real labels left the weight on one sample. In a simulation that is convergence."""
    collapsed = [
        name
        for name, trace in values.items()
        if {"error", "ess"} <= trace.keys() and np.median(trace["ess"][:, -1]) < _COLLAPSED
    ]
    if collapsed:
        warnings.warn(
            f"the effective sample size fell below {_COLLAPSED:g} in most runs of "
            f"{', '.join(collapsed)}, so later labels taught the model little. Use more samples, "
            "or move them, as Logistic does with resample=True",
            stacklevel=3,
        )
