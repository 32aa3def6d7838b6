"""The options that the table commands share, and the table, labels and model that they name."""

import argparse
import itertools
import math
import os
from collections.abc import Callable
from functools import partial

from fastmocu._app.cli.command import path, positive, seed
from fastmocu._app.cli.messages import print_note, print_warning
from fastmocu._app.cli.table_model import checked_embeddings, model_of_columns, model_of_embeddings
from fastmocu._app.project.answers import Answers
from fastmocu._app.project.goal import Goal
from fastmocu._app.project.table_learner import TableLearner
from fastmocu._features.embedding import embedder
from fastmocu._tables.cells import counted
from fastmocu._tables.table import read_table
from fastmocu.models._process_model import ProcessModel

_SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_NAMED = 20  # rows with a problem


def add_table_options(parser: argparse.ArgumentParser, n_help: str = argparse.SUPPRESS) -> None:
    option = parser.add_argument
    several = partial(option, nargs="+", action="extend", default=[])
    option("table", type=path, metavar="TABLE", help="CSV, TSV, JSON Lines, Parquet or xlsx")
    option("--label", required=True, metavar="COLUMN", help="empty is unlabelled, and ? is skipped")
    option("-n", type=positive, default=10, metavar="N", help=n_help)
    several("--ignore", metavar="COLUMN", help="columns not to learn from, such as identifiers")
    option("--features", type=path, metavar="FILE.npy", help="embeddings, in place of the columns")
    embed_help = "read text by a sentence model, from the Hugging Face hub or a folder"
    option("--embed", nargs="?", const=_SENTENCE_MODEL, metavar="MODEL", help=embed_help)
    several("--classes", metavar="NAME", help="refuse any other label")
    option("--numeric", action="store_true", help="the labels are measurements")
    option("--above", type=_limit, metavar="LIMIT", help="predict which measurements pass this")
    option("--find", metavar="CLASS", help="ask for the rows that are likeliest to have this label")
    option("--seed", type=seed, default=0, metavar="N", help="for random choices; default: 0")
    # Programs may shorten --features as far as when it was the only option with an f.
    option("--f", dest="features", type=path, help=argparse.SUPPRESS)


def _limit(text: str) -> float:
    try:
        if math.isfinite(limit := float(text)):
            return limit
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number such as 12.5, not {text!r}")


class Project:
    """What the options name. Making one reads the table and its log, and says what it found."""

    def __init__(self, args: argparse.Namespace, any_class: bool = False) -> None:
        """With `any_class`, earlier labels need not be among the --classes."""
        self._args, self.goal = args, Goal.of(args.numeric, args.above, args.find, args.classes)
        if args.embed is not None and (args.features is not None or not args.embed.strip()):
            raise ValueError("--embed takes a model's name, and cannot be given with --features")
        self.path = args.table
        table = read_table(args.table, args.label)
        self._ignored = set(map(table.position, args.ignore))
        print_note(f"Read {counted(len(table.rows), 'row')} of {args.table.name} {table.place}")
        self.answers = Answers(args.table, table, self._ignored, self.goal.is_numeric)
        self.read_labels(any_class)

    def read_labels(self, any_class: bool) -> None:
        self.table, goal = self.answers.table(), self.goal
        try:
            self.labels = (
                goal._replace(classes={}) if any_class and goal.classes else goal
            ).labels(self.table)
        except ValueError as error:
            if not self.answers.told:
                raise
            raise ValueError(
                f"{error} (if that label is in the log, 'tell' the right one)"
            ) from None
        problems = self.answers.problems()
        for problem in itertools.islice(problems, _NAMED):
            print_warning(problem)
        if more := sum(1 for _ in problems):
            print_warning(f"{more:,} more of the log's rows have changed, or are in conflict")

    def model_maker(self) -> Callable[[], ProcessModel]:
        """Check what can be checked at once, and return the slow rest."""
        args, make = self._args, self.goal.model
        if args.features is not None:
            array = checked_embeddings(self.table, args.features)
            if self.answers.has_moved:
                print_warning(
                    f"rows have moved since they were labelled. Move {args.features.name}'s too"
                )
            return partial(model_of_embeddings, array, args.features, make)
        embed = None if args.embed is None else embedder(os.path.expanduser(args.embed))
        return partial(model_of_columns, self.table, self._ignored, self.labels, make, embed)

    def learner(self) -> TableLearner:
        learner = TableLearner(self.model_maker()(), self.goal, self._args.seed)
        self.describe()
        learner.update(self.labels, self.answers.draws)
        return learner

    def describe(self) -> None:
        table, labels, sought = self.table, self.labels, self.goal.sought
        told, skipped = len(labels.rows), len(labels.skipped)
        where = f" and in {self.answers.log.path.name}" * bool(self.answers.told)
        print_note(
            f"Found {counted(told, 'label')} in {table.names[table.label]!r}{where}, with "
            f"{skipped:,} skipped and {len(table.rows) - told - skipped:,} unlabelled"
        )
        for key, written in labels.spellings.items():
            name = self.goal.name(key, labels)
            others = ", ".join(repr(other) for other in written if other != name)
            print_note(f"  {name}: {written.total():,}" + f" (also as {others})" * bool(others))
        if labels.spellings and sought is not None and sought not in labels.spellings:
            print_warning(f"no row has the label {self._args.find!r} yet, so the picks explore")
