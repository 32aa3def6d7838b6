"""``fastmocu reproduce``."""

import argparse
import difflib

from fastmocu._cli.command import Command, add_experiment_options, path
from fastmocu._cli.messages import USER_ERRORS, print_error


def add_options(parser: argparse.ArgumentParser) -> None:
    add_experiment_options(parser)
    option = parser.add_argument
    option("name", nargs="?", metavar="NAME", help="an experiment or 'all'; omit it for a list")
    option("--data", type=path, metavar="DIR", help="the UCI files; by default, download them")


def run(args: argparse.Namespace) -> int:
    # Imported here so that the other commands start without the experiments.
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
        except USER_ERRORS as error:  # missing data need not hold up the other experiments
            print_error(error)
            failed.append(name)
        else:
            print(f"{table}\n{verb} {args.out / name}.png and {args.out / name}.json\n", flush=True)
    if failed and everything:
        print_error(f"not finished: {', '.join(failed)}")
    return 1 if failed else 0


COMMAND = Command(
    "reproduce", "Rerun an experiment of the weighted and soft MOCU papers.", add_options, run
)
