"""``fastmocu predict``."""

import argparse
from functools import partial

from fastmocu._cli.command import Command
from fastmocu._cli.messages import print_warning, printing_warnings
from fastmocu._cli.tables.learning import add_table_options, learn
from fastmocu._cli.tables.spelling import tidy
from fastmocu._cli.tables.writing import write_rows


def run(args: argparse.Namespace) -> int:
    with printing_warnings():
        table, labels, learner = learn(args)
        name = tidy(table.names[table.label])
        if not labels.rows:
            raise ValueError(
                f"column {name!r} has no labels yet. 'fastmocu ask' picks rows to label"
            )
        if len(labels.spellings) == 1:
            print_warning("all the labels are of one class, so every row gets it. Label more rows")
        added = {
            f"predicted {name}": [labels.spellings[key] for key in learner.predict().tolist()],
            "probability": learner.predict_proba().max(axis=1).round(4).tolist(),
        }
    write_rows(table, range(len(table.rows)), added, args.out)
    return 0


COMMAND = Command(
    "predict",
    "Print a table with the predicted label of every row, and its probability.",
    partial(add_table_options, n_help="has no effect here: every row is printed"),
    run,
)
