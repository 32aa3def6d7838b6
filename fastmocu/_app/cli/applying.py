"""``fastmocu apply``: from a saved model and a new table, to its rows with predictions."""

import argparse
import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from fastmocu import _tuning
from fastmocu._app.cli.command import Command, open_array, path
from fastmocu._app.cli.labelling import add_prediction_options, check_places
from fastmocu._app.cli.messages import print_note, print_warning, printing_warnings
from fastmocu._app.cli.rows_out import write_rows
from fastmocu._app.project.answers import Answers
from fastmocu._app.project.finished import FinishedModel
from fastmocu._app.project.log import Log
from fastmocu._app.project.output import earlier_predictions, laid_out
from fastmocu._tables import pictures
from fastmocu._tables.cells import folded, marks_gap
from fastmocu._tables.labels import SKIP, written
from fastmocu._tables.table import Parts, Table, table_parts


def _add_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("model", type=path, metavar="MODEL.zip", help="from 'predict --save', or the page")
    option("table", type=path, metavar="TABLE", help="it needs the model's columns, in any order")
    option("--features", type=path, metavar="FILE.npy", help="if the model learned from embeddings")
    add_prediction_options(parser)


def _apply(args: argparse.Namespace) -> int:
    check_places(args, {"--out": args.out}, {"the model": args.model})
    with printing_warnings():
        model = FinishedModel(args.model, args.probabilities, args.accept)
        columns, vectors = model.reading.columns, open_array(args.features)
        if bool(columns) == (vectors is not None):
            advice = "columns. Leave out" if columns else "embeddings. Give the new rows' after"
            raise ValueError(f"{args.model} learned from {advice} --features")
        if args.out is not None and args.out.exists():
            _check_no_label_is_lost(args.out, model)
        passes = _with_labels(args.table, model)
        if columns:
            model.survey(passes(), pictures.folder_of(args.table))
        first = next(parts := passes())
        write_rows(_rows(model, chain([first], parts), vectors, args), first, args.out, args.table)
    for note in model.notes():
        print_note(note)
    if drift := model.drift():
        print_warning(drift)
    return 0


def _with_labels(table: Path, model: FinishedModel) -> Parts:
    """Open the table, with the labels of its log if it has one. Matching those takes all rows."""
    columns, size = model.reading.columns, _tuning.current().applied_rows
    has_log = Log(table).path.exists()
    if table.is_dir():
        whole = pictures.table_of_folder(table, model.column, *columns[:1])
    elif has_log:
        whole = next(table_parts(table, columns, model.column, model.is_numeric, sys.maxsize)())
    else:
        return table_parts(table, columns, model.column, model.is_numeric, size)
    whole = Answers(table, whole, model.task).table() if has_log else whole
    cuts = [slice(start, start + size) for start in range(0, len(whole.rows), size)]
    return lambda: (whole._replace(rows=whole.rows[c], numbers=whole.numbers[c]) for c in cuts)


def _check_no_label_is_lost(out: Path, model: FinishedModel) -> None:
    """Refuse to replace a file that is being labelled. The model's own table may be one."""
    with warnings.catch_warnings(action="ignore"):
        try:
            parts = table_parts(out, [], model.column, False, _tuning.current().applied_rows)()
            has_labels = Log(out).path.exists() or any(map(_has_typed_labels, parts))
        except ValueError:
            return
    if has_labels:
        raise ValueError(f"--out {out} has labels that may be nowhere else. Name a new file")


def _has_typed_labels(part: Table) -> bool:
    """Say whether any label is there that `predict` or `apply` did not write."""
    sources = [i for i in earlier_predictions(part) if folded(part.names[i]).startswith("source")]
    rows = (row for row in part.rows if all(row[i] != "person" for i in sources))
    labels = (written(row[part.label]) for row in rows)
    return any(label not in ("", SKIP) and not marks_gap(label) for label in labels)


def _rows(
    model: FinishedModel, parts: Iterable[Table], vectors: Any, args: argparse.Namespace
) -> Iterator[list[Any]]:
    done, folder = 0, pictures.folder_of(args.table)
    for part in parts:
        n = len(part.rows)
        X = model.frame(part, folder) if vectors is None else vectors[done : done + n]
        if len(X) < n:
            raise ValueError(f"{args.features} has {len(vectors):,} rows, and the table has more")
        yield from laid_out(part, range(n), model.added(part, X))[bool(done) :]
        done += n
    if vectors is not None and len(vectors) > done:
        raise ValueError(f"{args.features} has {len(vectors):,} rows, and the table {done:,}")


APPLY = Command("apply", "Predict a new table's rows by a saved model.", _add_options, _apply)
