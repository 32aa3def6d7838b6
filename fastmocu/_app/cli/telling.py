"""``fastmocu tell``: from a file of rows that were typed into, to the log of labels."""

import argparse
import warnings

from fastmocu._app.cli.command import Command, path
from fastmocu._app.cli.messages import print_note, print_warning, printing_warnings
from fastmocu._app.cli.table_options import Project, add_table_options
from fastmocu._app.project.batch import matched
from fastmocu._tables.cells import counted
from fastmocu._tables.labels import SKIP, Answer
from fastmocu._tables.table import Table, read_table


def _add_options(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    parser.add_argument("file", type=path, metavar="FILE", help="rows from 'ask', with labels")


def typed_labels(batch: Table, project: Project) -> tuple[dict[int, Answer], str]:
    """Return the batch's labels and skips under their rows of the table, and their unit."""
    typed, unit = project.task.labels.column(batch)
    found: dict[int, Answer] = {}
    rows = matched(batch, typed, project.table, project.answers)
    for i, row in rows.items():
        if found.setdefault(row, typed[i]).value != typed[i].value:
            n, both = project.table.numbers[row], f"{found[row].typed!r} and {typed[i].typed!r}"
            raise ValueError(f"it gives row {n} two labels, {both}")
    return found, unit


def _check(typed: dict[int, Answer], unit: str, suffix: str, project: Project) -> None:
    """Refuse labels that are bad, or that the earlier ones make so."""
    labels, numbers, earlier = project.task.labels, project.table.numbers, project.answers.unit
    new = {numbers[row]: answer for row, answer in typed.items()}
    kept = [(n, answer) for n, answer in project.given() if n not in new]
    if earlier and unit not in ("", earlier):
        raise ValueError(f"its numbers are in {unit!r}, but earlier ones are in {earlier!r}")
    if "%" in (unit, earlier) and unit != earlier and (unit or suffix in (".ods", ".xls")):
        plain = [answer.value for _, answer in (kept if unit else new.items())]
        if plain and all(isinstance(value, str) or abs(value) <= 1 for value in plain):
            raise ValueError(
                "some numbers are percentages, and others may be fractions. Write them all as the "
                "earlier ones are, in a .csv or .xlsx file"
            )
    try:
        labels.refuse_bad(kept)
    except ValueError:  # these may be the first of several corrections
        kept = []
    labels.refuse_bad([*new.items(), *kept])


def _tell(args: argparse.Namespace) -> int:
    with printing_warnings():
        with warnings.catch_warnings(action="ignore"):  # `ask` has given those about the table
            project = Project(args)
        answers, numbers = project.answers, project.table.numbers
        batch = read_table(args.file, args.label, project.task.is_numeric)
        print_note(f"Read {counted(len(batch.rows), 'row')} of {args.file.name} {batch.place}")
        try:
            project.task.labels.refuse_unclear(batch, project.table)
            typed, unit = typed_labels(batch, project)
            _check(typed, unit, args.file.suffix.casefold(), project)
        except ValueError as error:
            raise ValueError(f"{args.file}: {error}. No label was taken") from error
        if not typed:
            raise ValueError(f"{args.file} has no labels in column {args.label!r}. Was it saved?")
        new: dict[int, Answer | None] = {r: a for r, a in typed.items() if not answers.has(r, a)}
        before = {row: answers.answer(row) for row in new}
        if new:
            answers.tell(new, notes={"unit": unit} if unit else {})
        changes = [
            f"row {numbers[row]} was {old.typed!r}, and is now {typed[row].typed!r}"
            for row, old in before.items()
            if old and old.value not in (SKIP, answers.value(row))
        ]
        if changes:
            print_warning(
                changes[0] + f" (and {len(changes) - 1:,} more like it)" * (len(changes) > 1)
            )
        skips = sum(typed[row].value == SKIP for row in new)
        print_note(
            f"Took {counted(len(new) - skips, 'label')} and {counted(skips, 'skip')} into "
            f"{answers.log.path.name}. {len(typed) - len(new):,} were known, and "
            f"{counted(len(batch.rows) - len(typed), 'row')} had none"
        )
        project.describe()
    return 0


TELL = Command("tell", "Take back the labels that were typed into a file.", _add_options, _tell)
