"""``fastmocu demo``."""

import argparse

from fastmocu._cli.command import Command, add_experiment_options


def run(args: argparse.Namespace) -> int:
    # Imported here so that the other commands start without the experiments.
    from fastmocu.experiments._comparing.comparison import aligned
    from fastmocu.experiments._papers.catalogue import DEMO
    from fastmocu.experiments._papers.report import check_output, run_studies, save
    from fastmocu.experiments._papers.stamps import Stamp, code_digest

    check_output(args.out)
    stamp = Stamp.of("demo", DEMO, args.runs, code_digest())
    print(DEMO.summary)
    print("The first run compiles the kernels, which takes a little longer.\n", flush=True)
    (result,) = run_studies(DEMO, args.runs, None)
    spent = [5, *range(10, result.steps + 1, 10)]
    rows = [["% error after labels", *map(str, spent)]]
    for name in result.names:
        rows.append([name, *(f"{100 * error:.1f}" for error in result.curve(name).mean[spent])])
    print(aligned(rows), save(stamp, DEMO, [result], args.out), sep="\n\n")
    print(f"\nSaved {args.out / 'demo.png'} and {args.out / 'demo.json'}")
    return 0


COMMAND = Command(
    "demo",
    "Compare weighted MOCU with margin sampling and random queries on real data, offline.",
    add_experiment_options,
    run,
)
