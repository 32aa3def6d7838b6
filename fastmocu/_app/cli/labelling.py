"""``fastmocu ask``, ``predict`` and ``report``: from a table to a learner, and back to rows."""

import argparse
import re
import warnings
from pathlib import Path

from fastmocu._app.cli.command import Command, path, positive
from fastmocu._app.cli.messages import harmless, print_note, print_warning, printing_warnings
from fastmocu._app.cli.rows_out import write_rows
from fastmocu._app.cli.table_options import Project, add_table_options
from fastmocu._app.cli.telling import is_known, typed_labels
from fastmocu._app.project.log import Log
from fastmocu._app.project.output import laid_out, predictions, without_columns
from fastmocu._app.project.table_learner import TableLearner
from fastmocu._app.project.tag_book import TagBook
from fastmocu._app.project.vote_book import as_given
from fastmocu._goals.sentences import LISTED, percentages
from fastmocu._labels.record import Told
from fastmocu._saving import learners
from fastmocu._tables.cells import counted, text, tidy
from fastmocu._tables.labels import SKIP
from fastmocu._tables.table import read_table
from fastmocu._tables.writing import FORMATS, check_output

_SUSPECTS = 20


def _ask_options(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    parser.add_argument("-n", type=positive, default=10, help="how many rows; default: %(default)s")
    parser.add_argument("--audit", action="store_true", help="draw at random, to measure the model")
    parser.add_argument("--out", type=path, metavar="FILE", help=f"{FORMATS}; default: print")


def _predict_options(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    add_prediction_options(parser)
    parser.add_argument(
        "--save", type=path, metavar="MODEL.zip", help="keep the model, for 'apply'"
    )


def add_prediction_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("--probabilities", action="store_true", help="add a column for each class")
    option("--accept", type=float, metavar="PRECISION", help="mark rows that the audit vouches for")
    option("--out", type=path, metavar="FILE", help=f"{FORMATS}; default: print")


def _ask(args: argparse.Namespace) -> int:
    if args.audit and args.certify:
        raise ValueError("under --certify, 'ask' draws its own audit. Leave out --audit")
    with printing_warnings():
        project = _with_output(args)
        picks = (_audit_rows if args.audit else _best_rows)(project, args)
        if len(picks) < args.n and (picks or not args.certify):
            print_warning(f"the table has {counted(len(picks), 'row')} left to label")
    rows = laid_out(project.answers.table(with_votes=False), picks, {})
    if args.audit or args.certify:  # a guess would sway the answer that is to check it
        rows = without_columns(rows, project.guess_positions)
    write_rows(rows, project.table, args.out, args.table)
    if picks and isinstance(book := project.task.labels, TagBook):
        two, none = (text(book.form.cell(tags)) for tags in (["one", "other"], []))
        print_note(f"Write tags as in {two}, and {none} for a row that has no tag")
    return 0


def _audit_rows(project: Project, args: argparse.Namespace) -> list[int]:
    answers = project.answers
    project.check()
    project.describe()
    if (missing := args.n - len(answers.record.waiting)) > 0:
        answers.draw(missing, args.seed)
    size, waiting = len(answers.record.audited), answers.record.waiting
    answers.hand_out(waiting[: args.n])
    print_note(f"Progress: {size - len(waiting):,} of the audit's {counted(size, 'row')} are done")
    return waiting[: args.n]


def _best_rows(project: Project, args: argparse.Namespace) -> list[int]:
    source = project.learner()
    if args.certify:
        print_note((report := source.report())._verdict)
        if report.done:
            return []
    else:
        print_note(_progress(project, source))
    person = project.person
    pending = [] if person is None else project.answers.votes.out_of_reach(person, source.record)
    if (found := source.ask(args.n, pending, person)) is None:
        return []
    asked, staked = found
    if staked is not None:
        project.answers.stake(staked)
    project.answers.ask(asked, person)
    return list(asked.rows)


def _progress(project: Project, source: TableLearner) -> str:
    record = source.record
    line = f"Progress: {len(record.by_row):,} of {len(project.table.rows):,} rows are labelled"
    if waiting := len(record.waiting):
        line += f", and 'ask --audit' has {waiting:,} waiting"
    if (expected := source.expected()) is None:
        return line
    word = (
        f"an accuracy of {expected:.0%}" if source.goal.has_classes else f"errors of {expected:.3g}"
    )
    return f"{line}. The model expects {word}; 'fastmocu report' says when to stop"


def _predict(args: argparse.Namespace) -> int:
    if (args.numeric or args.range) and args.above is None and (args.probabilities or args.accept):
        raise ValueError(
            "--probabilities and --accept are about classes. Add --above, or omit them"
        )
    with printing_warnings():
        project = _with_output(args)
        table, source = project.table, project.learner()
        added, summary = predictions(table, source, args.probabilities, args.accept)
    if summary:
        print_note(summary)
    write_rows(
        laid_out(project.answers.table(), range(len(table.rows)), added),
        table,
        args.out,
        args.table,
    )
    if args.save is not None:
        learners.write(args.save, source.finished(tidy(table.names[table.label])), args.table)
        print_note(f"Saved the model to {args.save}. 'fastmocu apply' predicts other tables by it")
    return 0


def _report(args: argparse.Namespace) -> int:
    with printing_warnings():
        project = Project(args)
        if not project.answers.record.by_row and not args.guess:
            raise ValueError("there are no labels yet. 'fastmocu ask' picks some rows")
        source = project.learner()
        report = source.report()
        suspects = list(dict.fromkeys([*source.disagreements(), *source.suspects()]))
    lines = str(report).splitlines()
    if len(report.shares) > LISTED and not args.tags:
        lines += ["", "Each class's share of the table:"]
        ranked = sorted(report.shares.items(), key=lambda item: -item[1].estimate)
        lines += [f"  {tidy(source.name(key))}: {percentages(share)}" for key, share in ranked]
    lines += ["", "Labels to check again:" if suspects else "No label looks suspect."]
    for row in suspects[:_SUSPECTS]:
        lines.append(f"  row {project.table.numbers[row]}: {as_given(source.record.by_row[row])}")
    lines += [f"  and {len(suspects) - _SUSPECTS:,} more"] * (len(suspects) > _SUSPECTS)
    print(harmless("\n".join(lines)))
    return 0


def _with_output(args: argparse.Namespace) -> Project:
    """Read the project, if its rows can be written where they are to go."""
    outputs = {"--out": args.out, "--save": getattr(args, "save", None)}
    check_places(args, outputs, {})
    project = Project(args)
    if args.out is not None:
        _check_no_label_is_lost(args.out, project)
    return project


def check_places(
    args: argparse.Namespace, outputs: dict[str, Path | None], inputs: dict[str, Path | None]
) -> None:
    """Refuse, before any work, output that cannot be written or would replace an input."""
    if (precision := getattr(args, "accept", None)) is not None and not 0 < precision <= 1:
        raise ValueError(f"--accept is a share above 0, such as 0.95, not {precision:g}")
    inputs = {"the table": args.table, "the features file": args.features, **inputs}
    inputs["the log of labels"] = Log(args.table).path
    for option, out in ((option, out) for option, out in outputs.items() if out is not None):
        for what, source in ((what, own) for what, own in inputs.items() if own is not None):
            is_same = source.exists() and out.exists() and out.samefile(source)
            if is_same or out.resolve() == source.resolve():
                raise ValueError(
                    f"{option} {out} is {what}, which is never written to. Name another"
                )
        if option == "--out":
            check_output(out)
        elif out.suffix.casefold() != ".zip" or not out.resolve().parent.is_dir() or out.is_dir():
            raise ValueError(f"{option} {out} must end in .zip, and lie in a folder that exists")


def _check_no_label_is_lost(out: Path, project: Project) -> None:
    """People type labels into the rows that they were given, and forget to tell them."""
    table, answers = project.table, project.answers
    if not out.exists():
        return
    advice = "Take it back with 'fastmocu tell', delete it, or name a new file"
    is_newest = out.stat().st_mtime > project.path.stat().st_mtime
    with warnings.catch_warnings(action="ignore"):
        try:
            old = read_table(out, table.names[table.label], project.task.is_numeric)
        except ValueError as error:
            if (
                is_newest
                and re.match(rb"\W*row\W.*\n", out.read_bytes())
                and "no column" not in str(error)
            ):
                raise ValueError(f"--out may have labels, but cannot be read: {error}") from None
            return
        try:
            typed = list(typed_labels(old, project)[0].items())
        except ValueError:  # its rows have changed, so their numbers are all there is to go by
            rows = {
                str(n): row for row, n in enumerate(table.numbers) if old.names[0].startswith("row")
            }
            cells = ((rows.get(tidy(row[0])), row[old.label]) for row in old.rows)
            found = ((row, project.task.labels.answer(cell)) for row, cell in cells)
            typed = [((row, None), answer) for row, answer in found if row is not None and answer]
    events = (event for event in answers.record.events if isinstance(event, Told))
    taken = {pair for event in events for pair in zip(event.rows, event.labels, strict=True)}
    for (row, name), answer in typed:
        is_passed = answer.value == SKIP and any(
            row in own for own in answers.votes.passed.values()
        )
        is_taken = is_known(project, row, name, answer) or (row, answer.value) in taken or is_passed
        if not is_taken and (is_newest or answers.record.is_open(row)):
            lacking = f"a label for row {table.numbers[row]} that the table lacks"
            raise ValueError(f"--out {out} has {lacking}. {advice}")


ASK = Command("ask", "Print the rows of a table to label next.", _ask_options, _ask)
PREDICT = Command(
    "predict",
    "Print a table with the predicted label of every row, and its probability.",
    _predict_options,
    _predict,
)
REPORT = Command(
    "report", "Say how good the predictions are, and whether to stop.", add_table_options, _report
)
