"""Hand independent runs to workers, and keep each run to one thread."""

import contextlib
import importlib.util
import os
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

import numba

Result = TypeVar("Result")
# Patterns for the text of a UserWarning.
COLLAPSE = "(?s).*effective sample size"
ARBITRARY_PICK = "(?s).*the pick is arbitrary"


@contextlib.contextmanager
def ignoring(*patterns: str) -> Iterator[None]:
    """Drop the warnings that match."""
    with warnings.catch_warnings():
        for pattern in patterns:
            warnings.filterwarnings("ignore", pattern, UserWarning)
        yield


@contextlib.contextmanager
def showing_each_once() -> Iterator[None]:
    """Show no warning whose text has been shown already, wherever it comes from."""
    shown: set[str] = set()
    show_as_usual = warnings.showwarning

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            show_as_usual(message, *details, **more)

    with warnings.catch_warnings():  # puts `showwarning` back
        warnings.showwarning = show
        yield


@contextlib.contextmanager
def _one_numba_thread() -> Iterator[None]:
    before = numba.get_num_threads()  # a setting of the calling thread alone
    numba.set_num_threads(1)
    try:
        yield
    finally:
        numba.set_num_threads(before)


def _one_blas_thread() -> contextlib.AbstractContextManager[object]:
    if importlib.util.find_spec("threadpoolctl") is None:
        return contextlib.nullcontext()
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


def run_on_one_thread(
    task: Callable[[int], Result], run: int, caller_pid: int
) -> tuple[int, Result]:
    """Return (run, task(run)). `caller_pid` is the id of the process that asked for it."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_one_numba_thread())
        # These two settings reach the whole process, so they are changed only in a worker's own.
        if os.getpid() != caller_pid:
            stack.enter_context(_one_blas_thread())
            stack.enter_context(ignoring(COLLAPSE, ARBITRARY_PICK))
        return run, task(run)


def run_on_workers(
    task: Callable[[int], Result], runs: int, executor: Executor | None
) -> Generator[tuple[int, Result], None, None]:
    """Yield (run, task(run)) as the runs finish. Closing the generator cancels the rest."""
    if executor is not None:
        futures = [
            executor.submit(run_on_one_thread, task, run, os.getpid()) for run in range(runs)
        ]
        try:
            for future in as_completed(futures):
                yield future.result()
        finally:
            for future in futures:
                future.cancel()
    elif runs == 1:
        yield run_on_one_thread(task, 0, os.getpid())
    elif importlib.util.find_spec("joblib") is None:
        with ThreadPoolExecutor(numba.get_num_threads()) as threads:
            yield from run_on_workers(task, runs, threads)
    else:
        # Unlike the standard library's, joblib's processes take lambdas and notebook functions,
        # and do not import the user's script again.
        from joblib import Parallel, delayed

        parallel = Parallel(
            numba.get_num_threads(), return_as="generator_unordered", max_nbytes=None
        )
        yield from parallel(
            delayed(run_on_one_thread)(task, run, os.getpid()) for run in range(runs)
        )
