"""The model of a table's rows, made from its columns or from embeddings."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastmocu._app.cli.messages import print_note, print_warning
from fastmocu._features.reading import FileFrame
from fastmocu._labels.record import Asked, Record
from fastmocu._tables.cells import folded, lookalikes, marks_gap, tidy
from fastmocu._tables.table import Table
from fastmocu.models._process_model import ProcessModel

MakeModel = Callable[[Any], ProcessModel]  # from features

_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid|guid)$|[a-z]I[Dd]$|^(?i:id[\W_]|(index|key|row)$)"
)
_ADDED = re.compile(r"(probability( of .+)?|low|high|accepted)( \d+)?")
_HASH = re.compile(r"[0-9a-f-]{24,}", re.I)


def model_of_embeddings(array: Any, path: Path, make: MakeModel) -> ProcessModel:
    try:
        model = make(array)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error
    print_note(f"  {path.name}: {array.shape[1]:,} features, in place of the columns")
    return model


def model_of_columns(
    table: Table, ignored: set[int], record: Record, make: MakeModel, embed: Any
) -> ProcessModel:
    remarks = {i: "not used, as it has no name" for i, name in enumerate(table.names) if not name}
    remarks |= dict.fromkeys(earlier_predictions(table), "not used, as 'predict' added it")
    remarks |= dict.fromkeys(ignored, "ignored") | {table.label: "the labels"}
    used = {tidy(name): i for i, name in enumerate(table.names) if i not in remarks}
    words = {name: list(map(tidy, table.column(i))) for name, i in used.items()}
    for name in list(_traces_of_labelling(words, record)):
        remarks[used.pop(name)] = "not used, as it is filled in only on labelled rows"
        del words[name]
    if not any(word and not marks_gap(word) for column in words.values() for word in column):
        raise ValueError("no column is left to learn from. Ignore fewer, or pass --features")
    frame = FileFrame(table.frame(list(used.values())), table.separator, embed)
    try:
        model = make(frame)
    except ValueError as error:
        if not str(error).startswith("column "):
            raise
        raise ValueError(f"{error}. To do without that column, name it after --ignore") from error

    for name, description in model._preparation.reading.descriptions().items():
        notes = "; ".join(f"{w!r} is a gap" for w in sorted(set(words[name])) if marks_gap(w))
        remarks[used[name]] = description + f" ({notes})" * bool(notes)
        for n, word in zip(table.numbers, words[name], strict=True):
            if word.startswith("#") and marks_gap(word) and word.upper() != "#N/A":
                print_warning(f"column {name!r} has the formula error {word!r} in row {n}, a gap")
                break
        if "categories" in description:
            _warn_of_lookalikes(name, dict(zip(table.numbers, words[name], strict=True)))
    if embed is not None and not any("embedded" in remarks[i] for i in used.values()):
        print_warning("--embed has no effect, as no column is free text")
    for i, name in enumerate(table.names):
        print_note(f"  {tidy(name) or f'column {i + 1}'}: {remarks[i]}")
    if names := [repr(name) for name, column in words.items() if _is_identifier(name, column)]:
        print_warning(
            f"columns that look like identifiers can mislead the model: {', '.join(names)}. To do "
            "without them, name them after --ignore"
        )
    return model


def earlier_predictions(table: Table) -> list[int]:
    """Find the columns that `predict` added, if it wrote the table."""
    predicted = re.escape(f"predicted {folded(table.names[table.label])}")
    names = [folded(name) for name in table.names]
    added: list[int] = []
    runs = 0
    for i, (name, after) in enumerate(itertools.pairwise(names)):
        if re.fullmatch(rf"{predicted}( \d+)?", name) and _ADDED.fullmatch(after):
            following = itertools.takewhile(_ADDED.fullmatch, names[i + 1 :])
            added, runs = [*added, *range(i, i + 1 + len(list(following)))], runs + 1
    numbering = names[:runs]  # each run puts one in front
    return added + [i for i, name in enumerate(numbering) if re.fullmatch(r"row( \d+)?", name)]


def _traces_of_labelling(columns: dict[str, list[str]], record: Record) -> Iterator[str]:
    """Find the columns that were filled in along with the labels, as remarks and reasons are.

    They give a row's label away, also to an audit, and the rows that are to be predicted lack them.
    A cell counts as filled if it is not what most unlabelled rows have.
    """
    answered = record.skipped.union(record.by_row)
    picked = {row for event in record.events if isinstance(event, Asked) for row in event.rows}
    audited = answered.intersection(record.audited.tolist())
    for name, column in columns.items():
        rest = Counter(word for row, word in enumerate(column) if row not in answered)
        if not answered or not rest:
            return
        usual, times = rest.most_common(1)[0]
        filled, strays = {row for row in answered if column[row] != usual}, rest.total() - times
        if _stand_out(len(filled & audited), len(audited), strays, rest.total()):
            yield name
            continue
        # The model may rightly pick most rows of some rare kind, so its picks prove nothing.
        proof = len(filled - picked) if strays else len(filled)
        log_chance = (
            math.log(math.comb(proof + strays, strays)) if 4 * strays <= proof else math.inf
        )
        if log_chance + proof * math.log(len(answered) / len(column)) < math.log(0.05):
            yield name


def _stand_out(filled: int, audited: int, strays: int, others: int) -> bool:
    """Say whether more audit rows are filled than a random draw could explain, by the G-test."""
    counts = np.array([[filled, audited - filled], [strays, others - strays]])
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    surprise = counts[counts > 0] @ np.log(counts[counts > 0] / expected[counts > 0])
    return bool(filled > expected[0, 0] and surprise > 12)  # once in a million


def _is_identifier(name: str, column: list[str]) -> bool:
    words = [word for word in column if word and not marks_gap(word)]
    if len(set(words)) < max(10, len(words) / 2):
        return False
    counts_rows = any(words == [str(i + first) for i in range(len(words))] for first in (0, 1))
    return bool(_IDENTIFIER_NAME.search(name)) or counts_rows or all(map(_HASH.fullmatch, words))


def _warn_of_lookalikes(name: str, column: dict[int, str]) -> None:
    rows: dict[str, int] = {}
    for n, cell in column.items():
        rows.setdefault(folded(cell), n)
    for pair in lookalikes(word for word in rows if not marks_gap(word)):
        both = " and ".join(f"{column[rows[word]]!r} (row {rows[word]})" for word in pair)
        print_warning(
            f"in column {name!r}, {both} count as two categories. If they are one, spell them alike"
        )
