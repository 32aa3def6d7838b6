"""``fastmocu ask``."""

import argparse
from functools import partial

from fastmocu._cli.command import Command
from fastmocu._cli.messages import print_warning, printing_warnings
from fastmocu._cli.tables.learning import add_table_options, learn
from fastmocu._cli.tables.spelling import counted
from fastmocu._cli.tables.writing import write_rows


def run(args: argparse.Namespace) -> int:
    with printing_warnings():
        table, labels, learner = learn(args)
        left = len(table.rows) - len(labels.rows) - len(labels.skipped)
        if left < args.n:
            print_warning(f"the table has {counted(left, 'row')} left to label")
        picks = learner.ask(min(args.n, left)).indices.tolist() if left else []
    write_rows(table, picks, {}, args.out)
    return 0


COMMAND = Command(
    "ask",
    "Print the rows of a table to label next.",
    partial(add_table_options, n_help="how many rows; default: %(default)s"),
    run,
)
