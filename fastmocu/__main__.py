"""The command line: ``fastmocu demo``, ``fastmocu select`` and ``fastmocu reproduce``."""

import argparse
import difflib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import fastmocu

_USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status.

    That is 0 for success, 1 for bad input, 2 for bad usage and 130 after Ctrl-C.
    """
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="replace")  # a table is worth more than its plus-minus signs
    try:
        status = args.command(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `fastmocu select ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except _USER_ERRORS as error:
        _complain(error)
        return 1
    except KeyboardInterrupt:
        print("fastmocu: interrupted", file=sys.stderr)
        return 130
    return status


def _complain(error: object) -> None:
    print("fastmocu: error:", *str(error).split(), file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _complain(f"{message} (see '{self.prog} --help')")
        self.exit(2)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # shells leave the ~ of --out=~/results alone


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastmocu", description="Bayesian active learning by weighted MOCU.")
    parser.add_argument("--version", action="version", version=f"fastmocu {fastmocu.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(run: Any) -> Any:
        sub = commands.add_parser(run.__name__[1:], help=run.__doc__, description=run.__doc__)
        sub.set_defaults(command=run)
        return sub.add_argument

    demo, select, reproduce = command(_demo), command(_select), command(_reproduce)
    for option in (demo, reproduce):
        option("--runs", type=_positive, metavar="N", help="how many runs to average")
        option("--out", type=_path, default="results", metavar="DIR", help="default: %(default)s")
    reproduce("name", nargs="?", metavar="NAME", help="an experiment or 'all'; omit it for a list")
    reproduce("--data", type=_path, metavar="DIR", help="the UCI files; by default, download them")

    select("probs", type=_path, metavar="FILE.npy", help="probabilities, [N, S, C] or [N, S]")
    select("--criterion", default="wmocu", metavar="NAME", help="default: %(default)s")
    select("--batch-size", type=_positive, default=1, metavar="N", help="how many to pick")
    select("--exclude", type=int, nargs="+", metavar="I", help="positions not to pick")
    select("--weights", type=_path, metavar="FILE.npy", help="the samples' weights, [S]")
    select("--targets", type=_path, metavar="FILE.npy", help="what to predict; by default the pool")
    select("--seed", type=int, metavar="N", help="makes random choices repeatable")
    return parser


def _demo(args: argparse.Namespace) -> int:
    """Compare weighted MOCU with the baselines on real data, offline."""
    from fastmocu.experiments._comparing.comparison import aligned
    from fastmocu.experiments._papers.catalogue import DEMO
    from fastmocu.experiments._papers.report import check_output, run_studies, save

    check_output(args.out)
    print(DEMO.summary)
    print("The first run compiles the kernels, which takes a little longer.\n", flush=True)
    (result,) = run_studies(DEMO, args.runs, None)
    spent = [5, *range(10, result.steps + 1, 10)]
    rows = [["% error after labels", *map(str, spent)]]
    for name in result.names:
        rows.append([name, *(f"{100 * error:.1f}" for error in result.curve(name).mean[spent])])
    print(aligned(rows), save("demo", DEMO, [result], args.out), sep="\n\n")
    print(f"\nSaved {args.out / 'demo.png'} and {args.out / 'demo.json'}")
    return 0


def _select(args: argparse.Namespace) -> int:
    """Print the position and score of the candidates to label next."""
    if args.seed is not None and args.seed < 0:
        raise ValueError(f"--seed must not be negative, but is {args.seed}")
    pick = fastmocu.select(
        _array(args.probs),
        args.criterion,
        batch_size=args.batch_size,
        exclude=args.exclude,
        weights=_array(args.weights),
        targets=_array(args.targets),
        seed=args.seed,
    )
    for index, score in zip(pick.indices, pick.scores, strict=True):
        print(f"{index}\t{score:.9g}")
    if pick.stuck:
        print(
            "fastmocu: warning: no candidate shows a gain; the pick is arbitrary", file=sys.stderr
        )
    return 0


def _array(path: Path | None) -> Any:
    """A saved array, mapped rather than read, and never unpickled."""
    if path is None:
        return None
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder" if path.is_dir() else f"{path}: no such file")
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(
            f"{path} is not a whole .npy file of numbers, as numpy.save writes ({error})"
        ) from error


def _reproduce(args: argparse.Namespace) -> int:
    """Rerun an experiment of the weighted and soft MOCU papers."""
    from fastmocu.experiments._papers.catalogue import EXPERIMENTS
    from fastmocu.experiments._papers.report import check_output, finished_table, run_studies, save

    summaries = {name: experiment.summary for name, experiment in EXPERIMENTS.items()}
    summaries["all"] = "Each of these that is not yet in the output folder"
    if args.name is None:
        for name, summary in summaries.items():
            print(f"{name:24}{summary}")
        return 0
    if args.name not in summaries:
        close = difflib.get_close_matches(args.name, summaries, n=1)
        hint = f"did you mean {close[0]!r}?" if close else "'fastmocu reproduce' lists the names"
        raise ValueError(f"no experiment is called {args.name!r}; {hint}")

    check_output(args.out)
    everything = args.name == "all"
    failed = []
    for name in EXPERIMENTS if everything else [args.name]:
        experiment = EXPERIMENTS[name]
        print(f"{name}: {experiment.summary}", flush=True)
        table = finished_table(name, experiment, args.runs, args.out) if everything else None
        verb = "Saved" if table is None else "Kept"
        try:
            if table is None:
                results = run_studies(experiment, args.runs, args.data)
                table = save(name, experiment, results, args.out)
        except _USER_ERRORS as error:  # missing data need not hold up the other experiments
            _complain(error)
            failed.append(name)
        else:
            print(f"{table}\n{verb} {args.out / name}.png and {args.out / name}.json\n", flush=True)
    if failed and everything:
        _complain(f"not finished: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
