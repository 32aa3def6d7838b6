"""``fastmocu demo`` and ``fastmocu reproduce``.

Each imports the experiments only when it runs, so that the other commands start without them.
"""

import argparse
import difflib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fastmocu._app.cli.command import Command, path, positive
from fastmocu._app.cli.messages import USER_ERRORS, print_error

if TYPE_CHECKING:
    from fastmocu.experiments._papers.catalogue import Experiment


def _add_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("--runs", type=positive, metavar="N", help="how many runs to average")
    option("--out", type=path, default="results", metavar="DIR", help="default: %(default)s")


def _add_reproduce_options(parser: argparse.ArgumentParser) -> None:
    _add_options(parser)
    option = parser.add_argument
    option("name", nargs="?", metavar="NAME", help="an experiment or 'all'; omit it for a list")
    option("--data", type=path, metavar="DIR", help="the UCI files; by default, download them")
    option("--redo", action="store_true", help="with 'all': keep no saved result")


def _demo(args: argparse.Namespace) -> int:
    from fastmocu.experiments._comparing.comparison import aligned
    from fastmocu.experiments._papers import report
    from fastmocu.experiments._papers.catalogue import DEMO

    report.check_output(args.out)
    stamp = report.Stamp.of("demo", DEMO, args.runs, report.code_digest())
    print(DEMO.summary)
    print("The first run compiles the kernels, which takes a little longer.\n", flush=True)
    (result,) = report.run_studies(DEMO, args.runs, None)
    spent = [5, *range(10, result.steps + 1, 10)]
    rows = [["% error after labels", *map(str, spent)]]
    for name in result.names:
        rows.append([name, *(f"{100 * error:.1f}" for error in result.curve(name).mean[spent])])
    print(aligned(rows), report.save(stamp, DEMO, [result], args.out), sep="\n\n")
    print(f"\nSaved {args.out / 'demo.png'} and {args.out / 'demo.json'}")
    return 0


def reproduce(args: argparse.Namespace, catalogue: "Mapping[str, Experiment] | None" = None) -> int:
    """List the experiments of `catalogue`, by default the papers', or run one or all of them."""
    from fastmocu.experiments._papers.catalogue import EXPERIMENTS

    catalogue = EXPERIMENTS if catalogue is None else catalogue
    summaries = {name: experiment.summary for name, experiment in catalogue.items()}
    summaries["all"] = "Each of these that has no up-to-date result in the output folder"
    if args.name is None:
        for name, summary in summaries.items():
            print(f"{name:24}{summary}")
        return 0
    if args.name not in summaries:
        close = difflib.get_close_matches(args.name, summaries, n=1)
        hint = f"did you mean {close[0]!r}?" if close else "'fastmocu reproduce' lists the names"
        raise ValueError(f"no experiment is called {args.name!r}; {hint}")
    return _run_each(args, catalogue if args.name == "all" else {args.name: catalogue[args.name]})


def _run_each(args: argparse.Namespace, experiments: "Mapping[str, Experiment]") -> int:
    from fastmocu.experiments._papers import report

    report.check_output(args.out)
    code = report.code_digest()  # first, as an edit during the runs does not reach loaded modules
    everything = args.name == "all"
    kept, failed = [], []
    for name, experiment in experiments.items():
        print(f"{name}: {experiment.summary}", flush=True)
        files = f"{args.out / name}.png and {args.out / name}.json"
        stamp = report.Stamp.of(name, experiment, args.runs, code)
        saved = report.find_saved(stamp, args.out) if everything and not args.redo else None
        if saved is not None and saved.flaw is None:
            print(f"{saved.table}\nKept {files}\n", flush=True)
            kept.append(name)
            continue
        if saved is not None:
            print(f"Running it again: the saved result {saved.flaw}", flush=True)
        try:
            table = report.save(
                stamp, experiment, report.run_studies(experiment, args.runs, args.data), args.out
            )
        except USER_ERRORS as error:  # missing data need not hold up the other experiments
            print_error(error)
            failed.append(name)
        else:
            print(f"{table}\nSaved {files}\n", flush=True)
    if kept:
        print(f"Not run again, as this code has already saved them: {', '.join(kept)}")
        print("To redo them, add --redo, or give one's name in place of 'all'.", flush=True)
    if failed and everything:
        print_error(f"not finished: {', '.join(failed)}")
    return 1 if failed else 0


DEMONSTRATE = Command(
    "demo",
    "Compare weighted MOCU with margin sampling and random queries on real data, offline.",
    _add_options,
    _demo,
)
REPRODUCE = Command(
    "reproduce",
    "Rerun an experiment of the weighted and soft MOCU papers.",
    _add_reproduce_options,
    reproduce,
)
