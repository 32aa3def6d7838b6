"""The options that the table commands share, and the table, labels and model that they name."""

import argparse
import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from fastmocu._app.cli.command import open_array, path, seed
from fastmocu._app.cli.label_column import labelled_table
from fastmocu._app.cli.messages import print_note, print_warning
from fastmocu._app.cli.table_model import GivenVectors, UsedColumns
from fastmocu._app.project.class_book import ClassBook
from fastmocu._app.project.guess_columns import BY_NAMES, GuessColumns, TableGuesses
from fastmocu._app.project.journal import Journal
from fastmocu._app.project.model_cache import Entry, digest
from fastmocu._app.project.table_learner import TableLearner, fitted_first
from fastmocu._app.project.task import Task
from fastmocu._app.project.vectors import in_table_order
from fastmocu._app.project.voters import person_named, person_of
from fastmocu._features.reading import FileFrame
from fastmocu._labels.record import Label
from fastmocu._tables.cells import counted, folded, listed, refuse_all
from fastmocu._tables.labels import Answer
from fastmocu.models import GaussianProcess
from fastmocu.models._keeper import Keeper
from fastmocu.models._process_model import ProcessModel

_NAMED = 5  # rows with a problem


def add_table_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    several = partial(option, nargs="+", action="extend", default=[])
    option(
        "table",
        type=path,
        metavar="TABLE",
        help="CSV, xlsx, RIS and so on, or a folder of pictures",
    )
    option("--label", required=True, metavar="COLUMN", help="empty is unlabelled, and ? is skipped")
    option("--new", action="store_true", help="begin that column, if the table lacks it")
    several("--ignore", metavar="COLUMN", help="columns not to learn from")
    option("--features", type=path, metavar="FILE.npy", help="embeddings, in place of the columns")
    embed_help = (
        "read texts and pictures by pretrained models, from the Hugging Face hub or a folder"
    )
    option("--embed", nargs="?", action="append", metavar="MODEL", help=embed_help)
    several("--classes", metavar="NAME", help="refuse any other label")
    option("--tags", action="store_true", help="a row has any number of labels, as in a|b or none")
    option("--numeric", action="store_true", help="the labels are measurements")
    option("--above", type=_limit, metavar="LIMIT", help="predict which measurements pass this")
    range_help = "the least and the most that a measurement can be; either may be 'none'"
    option("--range", type=_end, nargs=2, metavar=("LOW", "HIGH"), help=range_help)
    option("--find", metavar="CLASS", help="ask for the rows that are likeliest to have this label")
    several("--guess", metavar="COLUMN", help="machines' guesses of the labels, to start from")
    several("--confidence", metavar="COLUMN", help="how sure each --guess is, in their order")
    certify_help = "ask for the fewest labels that show so much of the table to be right"
    option("--certify", type=_share, metavar="ACCURACY", help=certify_help)
    who_help = "the person who labels, in a team. For 'tell', it may name columns of the file"
    option("--who", type=_name, action="append", default=[], metavar="NAME", help=who_help)
    option("--seed", type=seed, default=0, metavar="N", help="for random choices; default: 0")
    several("--match-by", metavar="COLUMN", help="find labelled rows by these, if others changed")


def _limit(text: str) -> float:
    try:
        if math.isfinite(limit := float(text)):
            return limit
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number such as 12.5, not {text!r}")


def _name(text: str) -> str:
    if not (name := person_named(text)):
        raise argparse.ArgumentTypeError("is an empty name")
    return name


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        share = float(text.rstrip("% ")) / (100 if "%" in text else 1)
        if 0 < share <= 1:
            return float(f"{share:.12g}")
    raise argparse.ArgumentTypeError(f"must be a share such as 0.95 or 95%, not {text!r}")


def _end(text: str) -> float | None:
    return None if text.strip().lower() in ("none", "inf", "-inf") else _limit(text)


class Project:
    """What the options name. Making one reads the table and its log."""

    def __init__(self, args: argparse.Namespace, offers_column: bool = False) -> None:
        bounds = args.range and [
            side * math.inf if end is None else end
            for side, end in zip((-1, 1), args.range, strict=True)
        ]
        self._args, self.path = args, args.table
        self.task = Task(
            args.classes, args.numeric, args.above, bounds, args.find, args.certify, args.tags
        )
        if args.guess and self.task.is_numeric:
            raise ValueError(
                "--guess is for classes. Of numbers, a guess is learned as any column is"
            )
        if args.embed and (
            args.features or any(n is not None and not n.strip() for n in args.embed)
        ):
            raise ValueError("--embed takes a model's name, and cannot be given with --features")
        self.table = table = labelled_table(
            args.table, args.label, self.task.is_numeric, args.new, offers_column
        )
        self.ignored = {i for name in args.ignore for i in table.positions(name)}
        self._guesses = GuessColumns.of(table, args.guess, args.confidence)
        self.guess_positions = set(self._guesses.positions(table).values())
        self.ignored |= self.guess_positions
        print_note(f"Read {counted(len(table.rows), 'row')} of {args.table.name} {table.place}")
        self.answers = Journal(args.table, table, self.task, self.ignored, args.match_by)
        if table.lacks_label and not self.answers.is_begun:
            print_note(
                f"Began the column {table.names[-1]!r}, which the log beside the table holds"
            )
            self.answers.write_if_able(lambda _: {"begun": True})
        if args.match_by:  # a new snapshot keeps what it has found
            self.answers.write(lambda _: None)
        rows = self.answers.rows
        for name in dict.fromkeys(n for each in rows.latest for n in rows.match(each).changed):
            print_note(f"  {name}: changed since rows were last handed out or labelled")
        self._vectors = None if args.features is None else self._read_vectors(args.features)

    def _read_vectors(self, path: Path) -> GivenVectors:
        array, answers = open_array(path), self.answers
        try:
            if array.ndim != 2 or array.dtype.kind not in "biuf":
                raise ValueError(f"it must be rows of numbers, not {array.shape} of {array.dtype}")
            is_unknown = answers.vectors is None and answers.has_moved
            if is_unknown and path.stat().st_mtime < self.path.stat().st_mtime:
                raise ValueError(
                    "it is older than the table, whose rows have moved. Save it again, in the "
                    "table's order"
                )
            return GivenVectors(in_table_order(array, answers), path)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    @property
    def person(self) -> str | None:
        """The one person who is named by --who, if any is."""
        if len(names := self._args.who) > 1:
            raise ValueError("--who names one person here")
        return self.answers.votes.known_as(names[0]) if names else None

    def given(self) -> list[tuple[int, Answer]]:
        """List the labels that stand, each after the number of its row."""
        labels = self.answers.record.labels
        return [(self.table.numbers[y.row], Answer(y.typed, y.value)) for y in labels]

    def check(self) -> None:
        """Refuse labels that cannot be learned from."""
        try:
            self.task.labels.refuse_bad(self.given())
        except ValueError as error:
            advice = " (if that label is in the log, 'tell' the right one)"
            raise ValueError(f"{error}{advice * bool(self.answers.logged)}") from None

    def _features(self) -> GivenVectors | UsedColumns:
        """Say what the model learns from, if the labels can be learned."""
        args, record = self._args, self.answers.record
        voters, label = set(map(folded, record.voices)), self.table.names[self.table.label]
        names = (folded(person_of(name, label)) for name in self.table.names)
        theirs = {i for i, name in enumerate(names) if name in voters}  # they give labels away
        features = self._vectors or UsedColumns(
            self.table, self.ignored | theirs, record, args.table, args.embed
        )
        if isinstance(features, UsedColumns):
            features.remark(self._guesses.positions(self.table), self._guesses.guesses)
        try:
            self.check()
        except ValueError as error:
            refuse_all([str(error), *features.problems()])
        return features

    def learner_maker(self) -> Callable[[Sequence[Label]], TableLearner]:
        """Check what can be checked at once. Return what makes a learner of the first labels."""
        features, task, book = self._features(), self.task, cast(ClassBook, self.task.labels)
        place = f"{self.path.resolve()} {folded(self.table.names[self.table.label])}"

        def make(first: Sequence[Label]) -> TableLearner:
            named = list(task.labels.declared.values()) if self._args.embed else []
            columns = self._guesses.with_class_names(named)  # the page may have changed them
            guesses = TableGuesses(columns, self.table, book) if any(columns) else None
            meanings, machines = {}, {}
            if guesses is not None:
                machines = guesses.machines(meanings := guesses.meanings(self.answers.record))
                book.guessed = guesses.names(meanings)
            inputs = features.digest, task.settings, columns, *map(_listed, machines.values())
            entry = Entry(place, digest(*inputs), features.array)
            model_of = partial(_model, task, columns, machines)
            bare = partial(entry.kept, partial(features.model, model_of))
            fitted = entry.then("fitted", [label[:2] for label in first])
            model = fitted.kept(lambda: _told(bare(), first)) if first else bare()
            features.describe(model)
            if BY_NAMES in model._machine_names():
                print_note("  The meanings of the classes' names are a first guess")
            guessing = None if guesses is None else (guesses, meanings)
            return TableLearner(model, self.table, task, self._args.seed, guessing)

        return make

    def learner(self) -> TableLearner:
        learner = self.learner_maker()(fitted_first(self.answers.record))
        self.describe()
        learner.follow(self.answers.record)
        return learner

    def describe(self) -> None:
        """Print what labels there are, and which may be mistakes."""
        table, record = self.table, self.answers.record
        told, skipped = len(record.by_row), len(record.skipped)
        where = f" and in {self.answers.log.path.name}" * bool(self.answers.logged or record.voices)
        print_note(
            f"Found {counted(told, 'label')} in {table.names[table.label]!r}{where}, with "
            f"{skipped:,} skipped and {len(table.rows) - told - skipped:,} unlabelled"
        )
        if votes := Counter(filter(None, (label.voter for label in record.labels))):
            most = listed([f"{name} ({n:,})" for name, n in votes.most_common()], 8)
            print_note(f"They come from {counted(votes.total(), 'vote')}, by {most}")
        found = {} if self.task.is_numeric else self.task.labels.spellings(record)
        for key, name in self.task.labels.names(record).items() if found else ():
            forms = found.get(key, Counter[str]())
            others = ", ".join(repr(other) for other in forms if other != name)
            print_note(f"  {name}: {forms.total():,}" + f" (also as {others})" * bool(others))
        if found and (unfound := self.task.unfound(record)):
            print_warning(f"{unfound} Until one has, the picks explore")
        if record.staked and self.task.certify is None:
            print_warning("rows were drawn under --certify. Give that option again to count them")
        self.task.labels.warn_of_slips(self.given())
        problems = self.answers.problems()
        for problem in itertools.islice(problems, _NAMED):
            print_warning(problem)
        if more := sum(1 for _ in problems):
            print_warning(f"{counted(more, 'more row')} have labels that conflict")


def _told(model: ProcessModel, labels: Sequence[Label]) -> ProcessModel:
    return cast(ProcessModel, Keeper(model, None).model_of(labels))


def _model(task: Task, columns: GuessColumns, machines: dict[str, Any], X: Any) -> ProcessModel:
    model = task.model(X)
    if isinstance(X, FileFrame):
        machines = machines | columns.by_names(model._preparation.reading, X.frame)
    if machines:
        cast(GaussianProcess, model)._begin_with(machines)
    return model


def _listed(guesses: Any) -> Any:
    return [guesses[0], guesses[1].tolist()] if isinstance(guesses, tuple) else guesses
