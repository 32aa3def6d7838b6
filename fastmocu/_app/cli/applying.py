"""``fastmocu apply``: from a saved model and a new table, to its rows with predictions."""

import argparse
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from fastmocu import _tuning
from fastmocu._app.cli.command import Command, open_array, path
from fastmocu._app.cli.labelling import add_prediction_options, check_places
from fastmocu._app.cli.messages import print_note, print_warning, printing_warnings
from fastmocu._app.cli.rows_out import write_rows
from fastmocu._app.project.finished import FinishedModel
from fastmocu._app.project.output import laid_out
from fastmocu._tables import pictures
from fastmocu._tables.table import Table, table_parts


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
        size = _tuning.current().applied_rows
        parts = table_parts(args.table, columns, model.column, model.is_numeric, size)
        if args.table.is_dir():
            parts = iter([pictures.table_of_folder(args.table, model.column, *columns[:1])])
        first = next(parts)
        write_rows(_rows(model, chain([first], parts), vectors, args), first, args.out, args.table)
    for note in model.notes():
        print_note(note)
    if drift := model.drift():
        print_warning(drift)
    return 0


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
