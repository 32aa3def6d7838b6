"""``fastmocu tell``: from a file of rows that were typed into, to the log of labels."""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path

from fastmocu._app.cli.command import Command, path
from fastmocu._app.cli.messages import print_note, print_warning, printing_warnings
from fastmocu._app.cli.table_options import Project, add_table_options
from fastmocu._app.project.batch import matched
from fastmocu._app.project.vote_book import Vote
from fastmocu._app.project.voters import typed_in
from fastmocu._tables.cells import counted, folded
from fastmocu._tables.labels import SKIP, Answer
from fastmocu._tables.names import NoColumn
from fastmocu._tables.table import Table, read_table

Labels = dict[tuple[int, str | None], Answer]  # under their rows of the table, and who gave them


def _add_options(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    parser.add_argument("file", type=path, metavar="FILE", help="rows from 'ask', with labels")


def typed_labels(batch: Table, project: Project, who: Sequence[str] = ()) -> tuple[Labels, str]:
    """Return the batch's labels and skips, and their unit."""
    labels, answers, found = project.task.labels, project.answers, Labels()
    typed, unit = typed_in(batch, project.table, labels, who, set(labels.names(answers.record)))
    rows = matched(batch, {own.place: own.answer for own in typed}, project.table, answers)
    for place, name, answer in typed:
        key = rows[place], name and answers.votes.spelt(name)
        if found.setdefault(key, answer).value != answer.value:
            n, both = project.table.numbers[key[0]], f"{found[key].typed!r} and {answer.typed!r}"
            raise ValueError(f"it gives row {n} two labels{f' by {name!r}' * bool(name)}, {both}")
    return found, unit


def is_known(project: Project, row: int, name: str | None, answer: Answer) -> bool:
    """Say whether logging an answer would change nothing."""
    answers = project.answers
    if name is None:
        return answers.has(row, answer)
    return answers.votes.has(Vote(row, name, answer), answers.record)


def _check(typed: Labels, unit: str, suffix: str, project: Project) -> None:
    """Refuse labels that are bad, or that the earlier ones make so."""
    labels, numbers, earlier = project.task.labels, project.table.numbers, project.answers.unit
    new = [(numbers[row], answer) for (row, _), answer in typed.items()]
    again = {n for n, _ in new}
    kept = [(n, answer) for n, answer in project.given() if n not in again]
    if earlier and unit not in ("", earlier):
        raise ValueError(f"its numbers are in {unit!r}, but earlier ones are in {earlier!r}")
    if "%" in (unit, earlier) and unit != earlier and (unit or suffix in (".ods", ".xls")):
        plain = [answer.value for _, answer in (kept if unit else new)]
        if plain and all(isinstance(value, str) or abs(value) <= 1 for value in plain):
            raise ValueError(
                "some numbers are percentages, and others may be fractions. Write them all as the "
                "earlier ones are, in a .csv or .xlsx file"
            )
    try:
        labels.refuse_bad(kept)
    except ValueError:  # these may be the first of several corrections
        kept = []
    labels.refuse_bad([*new, *kept])


def _refuse_if_name_is_missing(typed: Labels, project: Project) -> None:
    """With no name they would be rulings, and overrule the rest of the team."""
    record, rows = project.answers.record, {row for row, name in typed if name is None}
    for name, handed in project.answers.votes.handed.items() if rows else ():
        if all(row in handed and record.is_open_to(row, name) for row in rows):
            raise ValueError(f"these rows were asked for {name!r}. Add --who")


def _read(file: Path, label: str, project: Project, who: Sequence[str]) -> Table:
    """A file with a column for each person need not have the label column."""
    try:
        return read_table(file, label, project.task.is_numeric)
    except NoColumn:
        batch = read_table(file, label, project.task.is_numeric, begin=True)
        own = {*map(folded, batch.names)} - {*map(folded, project.table.names), "row"}
        if len(own) < 2 and not who:
            raise
        return batch


def _tell(args: argparse.Namespace) -> int:
    with printing_warnings():
        with warnings.catch_warnings(action="ignore"):  # `ask` has given those about the table
            project = Project(args)
        answers, numbers = project.answers, project.table.numbers
        batch = _read(args.file, args.label, project, args.who)
        print_note(f"Read {counted(len(batch.rows), 'row')} of {args.file.name} {batch.place}")
        try:
            project.task.labels.refuse_unclear(batch, project.table)
            typed, unit = typed_labels(batch, project, args.who)
            _refuse_if_name_is_missing(typed, project)
            _check(typed, unit, args.file.suffix.casefold(), project)
        except ValueError as error:
            raise ValueError(f"{args.file}: {error}. No label was taken") from error
        if not typed:
            raise ValueError(f"{args.file} has no labels in column {args.label!r}. Was it saved?")
        new = {key: answer for key, answer in typed.items() if not is_known(project, *key, answer)}
        before = {key: answers.shown_to(*key) for key in new}
        notes = {"unit": unit} if unit else {}
        if votes := [Vote(row, name, answer) for (row, name), answer in new.items() if name]:
            answers.vote(votes, notes=notes)
        elif new:
            answers.tell({row: answer for (row, _), answer in new.items()}, notes=notes)
        changes = [
            f"row {numbers[key[0]]} was {old.typed!r}, and is now {typed[key].typed!r}"
            for key, old in before.items()
            if old and old.value not in (SKIP, getattr(answers.shown_to(*key), "value", None))
        ]
        if changes:
            print_warning(
                changes[0] + f" (and {len(changes) - 1:,} more like it)" * (len(changes) > 1)
            )
        skips = sum(answer.value == SKIP for answer in new.values())
        print_note(
            f"Took {counted(len(new) - skips, 'label')} and {counted(skips, 'skip')} into "
            f"{answers.log.path.name}. {len(typed) - len(new):,} were known, and "
            f"{counted(max(len(batch.rows) - len(typed), 0), 'row')} had none"
            + ". For a row with no tag, write none"
            * (args.tags and len(batch.rows) > len(typed))
        )
        project.describe()
    return 0


TELL = Command("tell", "Take back the labels that were typed into a file.", _add_options, _tell)
