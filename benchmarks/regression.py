"""Fail if a commit is slower than another: ``python -m benchmarks.regression BASE [HEAD]``.

A shared machine changes speed from one second to the next, and by more than the slowdowns that
matter. So each commit gets a process, and the two take turns on the asv suite's timings, a few
hundredths of a second at a time. A benchmark's ratio is the median over those pairs of turns. One
that is over the limit is measured again in new processes, and fails only if it is over every time.
"""

import argparse
import contextlib
import io
import itertools
import math
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

SUITE = Path(__file__).resolve().parent
PACKAGES = SUITE.parent / ".asv" / "commits"  # kept, so that each commit compiles only once
CORE = r"^(score|shapes|shortcuts|learner|calls)\.(?!Threads)"
ROUNDS = 3
PAIRS = 12
TURN_SECONDS = 0.03

Cases = dict[str, str]  # name with parameters: asv's id for it

_benchmark: Any = None  # in a worker: the one that is set up


def _use(package: Path) -> None:
    sys.path.insert(0, str(package))


def _discover(package: Path, pattern: str) -> Cases:
    from asv_runner.discovery import disc_benchmarks

    import fastmocu

    if not Path(fastmocu.__file__).is_relative_to(package):
        raise ImportError(f"fastmocu came from {fastmocu.__file__}, not from {package}")
    cases = {}
    for benchmark in disc_benchmarks(str(SUITE), ignore_import_errors=True):
        if benchmark.name.rpartition(".")[2].startswith("time_"):
            for i, params in enumerate(itertools.product(*benchmark.params)):
                name = f"{benchmark.name}({', '.join(params)})"
                if re.search(pattern, name):
                    cases[name] = f"{benchmark.name}-{i}"
    return cases


def _prepare(case: str) -> bool:
    """Set up a benchmark, and say whether it can run here."""
    from asv_runner.discovery import get_benchmark_from_name

    global _benchmark
    if _benchmark is not None:
        _benchmark.do_teardown()
    _benchmark, benchmark = None, get_benchmark_from_name(str(SUITE), case)
    if not benchmark.do_setup():
        _benchmark = benchmark
    return _benchmark is not None


def _turn(calls: int, clock: Callable[[], float]) -> float:
    total = 0.0
    for _ in range(calls):
        _benchmark.redo_setup()
        start = clock()
        _benchmark.func(*_benchmark._build_params())
        total += clock() - start
    return total / calls


def _git(*args: str) -> bytes:
    done = subprocess.run(["git", *args], cwd=SUITE.parent, capture_output=True)
    if done.returncode:
        raise ValueError(f"git {' '.join(args)}: {done.stderr.decode().strip()}")
    return done.stdout


def export(commit: str) -> Path:
    """A folder that holds this commit's package."""
    folder = PACKAGES / _git("rev-parse", "--verify", f"{commit}:fastmocu").decode().strip()
    if not folder.exists():
        PACKAGES.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=PACKAGES))
        archive = _git("archive", "--format=zip", commit, "fastmocu")
        zipfile.ZipFile(io.BytesIO(archive)).extractall(draft)
        draft.rename(folder)
    return folder


@contextlib.contextmanager
def workers(packages: Sequence[Path]) -> Iterator[list[Executor]]:
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(ProcessPoolExecutor(1, context, _use, (p,))) for p in packages]


def paired_times(
    sides: Sequence[Executor], case: str, clock: Callable[[], float]
) -> list[tuple[float, float]]:
    """Seconds per call of (base, head) in neighbouring turns; nothing if base cannot run it."""
    ready = sides[0].submit(_prepare, case)
    if ready.exception() or not ready.result():  # it may use something that base does not have
        return []
    if not sides[1].submit(_prepare, case).result():
        raise RuntimeError(f"{case} runs at the base commit, but skips itself at the other")
    longest = max(side.submit(_turn, 1, time.perf_counter).result() for side in sides)
    calls = math.ceil(TURN_SECONDS / longest)
    pairs = []
    for pair in range(PAIRS):
        order = (0, 1) if pair % 2 else (1, 0)  # so that a steady drift favours neither
        times = {i: sides[i].submit(_turn, calls, clock).result() for i in order}
        pairs.append((times[0], times[1]))
    return pairs


def slower(
    packages: Sequence[Path], cases: Cases, factor: float, clock: Callable[[], float]
) -> Cases:
    """One round: print each case's times, and return those over the limit."""
    ratios, width = {}, max(map(len, cases))
    print(f"{'':{width}} {'base ms':>10} {'head ms':>10}  ratio")
    with workers(packages) as sides:
        for name, case in cases.items():
            pairs = paired_times(sides, case, clock)
            if not pairs:
                print(f"{name:{width}}    skipped: it does not run at base", flush=True)
                continue
            base, head = (1e3 * statistics.median(times) for times in zip(*pairs, strict=True))
            ratios[name] = ratio = statistics.median(b / a for a, b in pairs)
            mark = " +" if ratio > factor else ""
            print(f"{name:{width}} {base:10.2f} {head:10.2f} {ratio:6.2f}{mark}", flush=True)
    if not ratios:
        sys.exit("FAILED: there was nothing to compare")
    return {name: cases[name] for name, ratio in ratios.items() if ratio > factor}


def limit_threads(threads: int) -> Callable[[], float]:
    """Set the threads of the processes to come, and return the clock that suits them."""
    for library in ("NUMBA", "OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    if threads > 1:
        return time.perf_counter
    if hasattr(os, "sched_setaffinity"):  # cores can differ in speed, so both sides get the same
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    return time.process_time


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regression", description=__doc__)
    option = parser.add_argument
    option("base", help="the commit to compare with")
    option("head", nargs="?", default="HEAD", help="the commit to judge; default: %(default)s")
    option("--bench", default=CORE, metavar="REGEX", help="default: %(default)s")
    option("--factor", type=float, default=1.1, help="the ratio allowed; default: %(default)s")
    option("--threads", type=int, default=1, help="with more than 1, wall time replaces CPU time")
    args = parser.parse_args()
    if args.threads < 1 or not args.factor >= 1:
        parser.error("--threads and --factor must be at least 1")
    try:
        re.compile(args.bench)
        packages = [export(args.base), export(args.head)]
    except (ValueError, re.error) as error:
        parser.error(str(error))
    clock = limit_threads(args.threads)

    with workers(packages) as sides:
        old, new = (
            side.submit(_discover, package, args.bench).result()
            for side, package in zip(sides, packages, strict=True)
        )
    if broken := old.keys() - new.keys():
        print(f"FAILED: {args.head} cannot load {', '.join(sorted(broken))}")
        return 1
    if not old:
        parser.error(f"no timing benchmark that {args.base} can load matches {args.bench}")
    cases = old
    for attempt in range(1, ROUNDS + 1):
        print(f"\nRound {attempt} of at most {ROUNDS}")
        cases = slower(packages, cases, args.factor, clock)
        if not cases:
            print(f"\nPassed: nothing is reliably over {args.factor} times its time at {args.base}")
            return 0
    print(f"\nFAILED: {len(cases)} of {len(old)} benchmarks were over {args.factor} in every round")
    return 1


if __name__ == "__main__":
    sys.exit(main())
