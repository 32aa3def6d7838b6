"""Whose labels a file of rows holds: one person's, or those of a column of names, or of several."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fastmocu._tables.cells import folded, listed, tidy
from fastmocu._tables.labels import SKIP, Answer, LabelColumn
from fastmocu._tables.table import Table
from fastmocu._tables.writing import unused_name

_OF_NAMES = re.compile(
    r"(who|by|label+ed.by|person|(annotator|label+er|rater|coder|reviewer|worker|user)(.?(id|name))?)"
)
_THE_MODELS = ("predicted", "final")  # as in the columns that `predict` adds
_LONGEST_NAME = 100


class Typed(NamedTuple):
    place: int  # of the file's row
    name: str | None
    answer: Answer


def person_named(name: str) -> str:
    return tidy(name)[:_LONGEST_NAME]


def person_of(header: str, label: str) -> str:
    """Return whose column this is: NAME's, if it is called NAME, topic_NAME or topic (NAME)."""
    own, parting = re.escape(tidy(label)), r"[\s_:.()\[\]-]+"
    found = re.fullmatch(
        rf"{own}{parting}(.+?)[)\]]?|(.+?){parting}{own}[)\]]?", tidy(header), re.I
    )
    return person_named(header if found is None else found[1] or found[2])


def typed_in(
    batch: Table, table: Table, labels: LabelColumn, who: Sequence[str], known: set[str]
) -> tuple[list[Typed], str]:
    """Return all answers of a batch, and their unit. `known` are the classes so far."""
    theirs = {*map(folded, table.names), folded(unused_name("row", table.names)), ""}
    extra = [
        i for i, name in enumerate(batch.names) if i != batch.label and folded(name) not in theirs
    ]
    label, (plain, unit) = table.names[table.label], labels.batch_column(batch)
    wanted = {folded(name) for name in who}
    named = [
        i
        for i, name in enumerate(batch.names)
        if i != batch.label and wanted & {folded(name), folded(person_of(name, label))}
    ]
    if len(who) > max(len(named), 1):
        raise ValueError(f"with several --who, each must name a column, but it has {batch.names}")
    if not who and plain:
        named = [i for i in extra if _OF_NAMES.fullmatch(folded(batch.names[i]))]
    if plain and len(named) == 1:
        return _with_names(batch, plain, named[0]), unit
    if plain and named:
        raise ValueError(
            f"it has labels both in {batch.names[batch.label]!r} and beside "
            f"{listed([repr(batch.names[i]) for i in named])}. Keep one column of names, or one "
            "column for each person"
        )
    if plain or (who and not named):
        return [Typed(i, person_named(who[0]) if who else None, y) for i, y in plain.items()], unit
    extra = [i for i in extra if folded(person_of(batch.names[i], label)) not in _THE_MODELS]
    columns = {i: labels.batch_column(batch._replace(label=i)) for i in named or extra}
    columns = {i: own for i, own in columns.items() if own[0]}
    if not named:
        _refuse_unless_labels(
            batch, labels, {i: own[0] for i, own in columns.items()}, known, label
        )
    if len(units := {unit for _, unit in columns.values()} - {""}) > 1:
        raise ValueError(f"its columns have different units: {listed(sorted(units))}")
    names = {i: person_of(batch.names[i], label) for i in columns}
    found = [Typed(at, names[i], y) for i, own in columns.items() for at, y in own[0].items()]
    return found, min(units, default="")


def _with_names(batch: Table, answers: dict[int, Answer], column: int) -> list[Typed]:
    found = [Typed(i, person_named(batch.rows[i][column]), y) for i, y in answers.items()]
    if nameless := [batch.numbers[own.place] for own in found if not own.name]:
        raise ValueError(
            f"column {batch.names[column]!r} has an empty name in row {listed(nameless)}"
        )
    return found


def _refuse_unless_labels(
    batch: Table,
    labels: LabelColumn,
    columns: dict[int, dict[int, Answer]],
    known: set[str],
    label: str,
) -> None:
    """A new column is a person's if it is named so, or has mostly the classes of the others."""
    values = {
        i: [y.value for _, y in labels.singles(own.items()) if y.value != SKIP]
        for i, own in columns.items()
    }
    for i, own in values.items():
        others = known.union(*(values[k] for k in values if k != i))
        is_named = person_of(batch.names[i], label) != person_named(batch.names[i])
        if not is_named and (len(values) < 2 or 2 * sum(y in others for y in own) <= len(own)):
            raise ValueError(
                f"it has no labels in column {label!r}. Was it saved? If {batch.names[i]!r} or any "
                "other column holds a person's labels, name each after a --who of its own"
            )
