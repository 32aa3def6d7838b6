"""``fastmocu tell``: from a file of rows that were typed into, to the log of labels."""

import argparse
import warnings
from typing import Any

from fastmocu._app.cli.command import Command, path
from fastmocu._app.cli.messages import print_note, print_warning, printing_warnings
from fastmocu._app.cli.table_options import Project, add_table_options
from fastmocu._app.project.batch import matched
from fastmocu._tables.cells import counted
from fastmocu._tables.labels import SKIP, unguarded, written
from fastmocu._tables.table import Table, read_table


def _add_options(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    parser.add_argument("file", type=path, metavar="FILE", help="rows from 'ask', with labels")


def typed_labels(batch: Table, project: Project) -> tuple[dict[int, Any], str]:
    """Return the batch's labels and skips under their rows of the table, and their unit."""
    labels, answers = project.goal.labels(batch), project.answers
    if (unit := project.labels.unit or answers.unit) and labels.unit not in ("", unit):
        raise ValueError(f"its numbers are in {labels.unit!r}, but earlier ones are in {unit!r}")
    cells: dict[int, Any] = dict.fromkeys(labels.skipped, SKIP)
    for i, key in zip(labels.rows, labels.keys, strict=True):
        text = unguarded(written(batch.rows[i][batch.label]))
        cells[i] = key if project.goal.is_numeric else text
    found: dict[int, Any] = {}
    answered = set(project.labels.rows)
    for i, row in matched(
        batch, sorted(cells), project.table, answers.key_columns, answered
    ).items():
        if answers.says(found.setdefault(row, cells[i])) != answers.says(cells[i]):
            n = project.table.numbers[row]
            raise ValueError(f"it gives row {n} two labels, {found[row]!r} and {cells[i]!r}")
    return found, labels.unit


def _tell(args: argparse.Namespace) -> int:
    with printing_warnings():
        with warnings.catch_warnings(action="ignore"):  # `ask` has given those about the table
            project = Project(args, any_class=True)
        answers, numbers = project.answers, project.table.numbers
        batch = read_table(args.file, args.label)
        print_note(f"Read {counted(len(batch.rows), 'row')} of {args.file.name} {batch.place}")
        try:
            typed, unit = typed_labels(batch, project)
        except ValueError as error:
            raise ValueError(f"{args.file}: {error}. No label was taken") from error
        if not typed:
            raise ValueError(f"{args.file} has no labels in column {args.label!r}. Was it saved?")
        new = {row: label for row, label in typed.items() if not answers.has(row, label)}
        before = {row: answers.label(row) for row in new}
        if new:
            answers.record(new, notes={"unit": unit} if unit else {})
        for row, label in before.items():
            if answers.says(label) not in ("", SKIP, answers.says(now := answers.label(row))):
                print_warning(f"row {numbers[row]} was {written(label)!r}, and is now {now!r}")
        skips = sum(label == SKIP for label in new.values())
        print_note(
            f"Took {counted(len(new) - skips, 'label')} and {counted(skips, 'skip')} into "
            f"{answers.log.path.name}. {len(typed) - len(new):,} were known, and "
            f"{counted(len(batch.rows) - len(typed), 'row')} had none"
        )
        project.read_labels(any_class=True)
        project.describe()
    return 0


TELL = Command("tell", "Take back the labels that were typed into a file.", _add_options, _tell)
