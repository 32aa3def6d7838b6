"""The options of the table commands, and the learner that they describe."""

import argparse
import contextlib
import io
from pathlib import Path
from typing import NamedTuple

from fastmocu import Learner
from fastmocu._cli.command import path, positive, seed
from fastmocu._cli.tables.features import model_of_columns, model_of_embeddings
from fastmocu._cli.tables.labels import Labels, read_labels
from fastmocu._cli.tables.reading import read_table
from fastmocu._cli.tables.spelling import tidy
from fastmocu._cli.tables.table import Table
from fastmocu._cli.tables.writing import check_output


class Learned(NamedTuple):
    table: Table
    labels: Labels
    learner: Learner


def add_table_options(parser: argparse.ArgumentParser, n_help: str) -> None:
    option = parser.add_argument
    option("table", type=path, metavar="TABLE", help="CSV, TSV, Parquet or xlsx; it is only read")
    option("--label", required=True, metavar="COLUMN", help="empty is unlabelled, and ? is skipped")
    option("-n", type=positive, default=10, metavar="N", help=n_help)
    option(
        "--ignore",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns not to learn from, such as identifiers and notes",
    )
    option("--features", type=path, metavar="FILE.npy", help="embeddings, in place of the columns")
    option("--seed", type=seed, default=0, metavar="N", help="for random choices; default: 0")
    option("--out", type=path, metavar="FILE", help=".csv, .tsv, .parquet or .xlsx; default: print")


def learn(args: argparse.Namespace) -> Learned:
    """Read the table, say how, and tell a learner its labels."""
    if args.out is not None:
        check_output(args.out, {"the table": args.table, "the features file": args.features})
    table = read_table(args.table, args.label)
    ignored = {table.position(name, "--ignore") for name in args.ignore}
    if args.features is None:
        model = model_of_columns(table, ignored)
    else:
        model = model_of_embeddings(table, args.features)
    labels = read_labels(table)
    if args.out is not None:
        _check_no_label_is_lost(args.out, table, labels)
    learner = Learner(model, seed=args.seed)
    if labels.rows:
        learner.tell(labels.rows, labels.keys)
    if labels.skipped:
        learner.skip(labels.skipped)
    return Learned(table, labels, learner)


def _check_no_label_is_lost(out: Path, table: Table, labels: Labels) -> None:
    """People type labels into the rows that they were given, instead of into the table."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            old = read_table(out, table.names[table.label])
            typed = read_labels(old)
    except (OSError, ValueError):
        return
    answered = {*labels.rows, *labels.skipped}
    still_open = {str(n) for i, n in enumerate(table.numbers) if i not in answered}
    for i in typed.rows + typed.skipped:
        if old.names[0].startswith("row") and (n := tidy(old.rows[i][0])) in still_open:
            raise ValueError(
                f"--out {out} has a label for row {n} that the table lacks. Copy its labels into "
                "the table, delete it, or name a new file"
            )
