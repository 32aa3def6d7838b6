"""``fastmocu ask`` and ``fastmocu predict``: from a table to a learner, and back to rows."""

import argparse
import csv
import io
import sys
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from fastmocu import Learner
from fastmocu._cli.command import Command, path, positive, seed
from fastmocu._cli.goal import Goal, add_goal_options
from fastmocu._cli.messages import harmless, print_note, print_warning, printing_warnings
from fastmocu._cli.table_model import model_of_columns, model_of_embeddings
from fastmocu._tables.cells import counted, tidy
from fastmocu._tables.doubts import LabelWarning
from fastmocu._tables.labels import Labels
from fastmocu._tables.table import Table, read_table
from fastmocu._tables.writing import FORMATS, check_output, inert, unused_name, write_table


def _add_options(parser: argparse.ArgumentParser, n_help: str) -> None:
    option = parser.add_argument
    option("table", type=path, metavar="TABLE", help="CSV, TSV, JSON Lines, Parquet or xlsx")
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
    add_goal_options(parser)
    option("--seed", type=seed, default=0, metavar="N", help="for random choices; default: 0")
    option("--out", type=path, metavar="FILE", help=f"{FORMATS}; default: print")


def _ask(args: argparse.Namespace) -> int:
    with printing_warnings():
        table, labels, learner = _learn(args)
        left = len(table.rows) - len(labels.rows) - len(labels.skipped)
        if left < args.n:
            print_warning(f"the table has {counted(left, 'row')} left to label")
        picks = learner.ask(min(args.n, left)).indices.tolist() if left else []
    _write(table, picks, {}, args.out)
    return 0


def _predict(args: argparse.Namespace) -> int:
    with printing_warnings():
        table, labels, learner = _learn(args)
        name = tidy(table.names[table.label])
        if not labels.rows:
            raise ValueError(f"column {name!r} has no labels yet. 'fastmocu ask' picks some rows")
        if len(labels.spellings) == 1:
            print_warning("all the labels are of one class, so every row gets it. Label more rows")
        added = Goal.of(args).predictions(learner, labels, name)
    _write(table, range(len(table.rows)), added, args.out)
    return 0


def _learn(args: argparse.Namespace) -> tuple[Table, Labels, Learner]:
    """Read the table, say how, and tell a learner its labels."""
    goal = Goal.of(args)
    if (out := args.out) is not None:
        for what, source in {"the table": args.table, "the features file": args.features}.items():
            if source is not None and source.exists() and out.exists() and out.samefile(source):
                raise ValueError(f"--out {out} is {what}, which is never written to. Name another")
        check_output(out)
    table = read_table(args.table, args.label)
    print_note(f"Read {counted(len(table.rows), 'row')} of {args.table.name} {table.place}")
    ignored = set(map(table.position, args.ignore))
    labels = goal.labels(table)
    if args.features is None:
        model = model_of_columns(table, ignored, labels, goal.model)
    else:
        model = model_of_embeddings(table, args.features, goal.model)
    _describe(labels, table)
    if labels.spellings and goal.sought is not None and goal.sought not in labels.spellings:
        print_warning(f"no row has the label {args.find!r} yet, so the picks explore the table")
    if out is not None:
        _check_no_label_is_lost(out, table, labels, goal)
    learner = Learner(model, goal.criterion, seed=args.seed)
    if labels.rows:
        with warnings.catch_warnings(action="ignore", category=LabelWarning):  # given, with rows
            learner.tell(labels.rows, labels.keys)
    if labels.skipped:
        learner.skip(labels.skipped)
    return table, labels, learner


def _describe(labels: Labels, table: Table) -> None:
    told, skipped = len(labels.rows), len(labels.skipped)
    print_note(
        f"Found {counted(told, 'label')} in {table.names[table.label]!r}, with {skipped:,} skipped "
        f"and {len(table.rows) - told - skipped:,} unlabelled"
    )
    for key, written in labels.spellings.items():
        name = labels.name(key)
        others = ", ".join(repr(other) for other in written if other != name)
        print_note(f"  {name}: {written.total():,}" + f" (also as {others})" * bool(others))


def _check_no_label_is_lost(out: Path, table: Table, labels: Labels, goal: Goal) -> None:
    """People type labels into the rows that they were given, instead of into the table."""
    try:
        with warnings.catch_warnings(action="ignore"):
            old = read_table(out, table.names[table.label])
            typed = goal.labels(old)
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


def _write(table: Table, positions: Iterable[int], added: dict[str, Any], out: Path | None) -> None:
    """Print or save these rows of the table, each after its number and before its `added` cells."""
    names = [unused_name("row", table.names), *table.names]
    for name in added:
        names.append(unused_name(name, names))
    rows: list[list[Any]] = [names]
    for i in positions:
        rows.append([table.numbers[i], *table.rows[i], *(cells[i] for cells in added.values())])
    if out is not None:
        write_table(rows, out, from_text=bool(table.separator))
        print_note(f"Wrote {counted(len(rows) - 1, 'row')} to {out}")
        return
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's may lack the user's letters
    shown = ([harmless(inert(cell).replace("\r\n", "\n")) for cell in row] for row in rows)
    csv.writer(sys.stdout, lineterminator="\n").writerows(shown)


ASK = Command(
    "ask",
    "Print the rows of a table to label next.",
    partial(_add_options, n_help="how many rows; default: %(default)s"),
    _ask,
)
PREDICT = Command(
    "predict",
    "Print a table with the predicted label of every row, and its probability.",
    partial(_add_options, n_help="has no effect here: every row is printed"),
    _predict,
)
