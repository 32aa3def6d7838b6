"""The table commands, run on the file t.csv of the current folder."""

import csv
import io
import shutil
import subprocess
from pathlib import Path

import pytest

from fastmocu.__main__ import main
from fastmocu._app.project.journal import Journal
from fastmocu._app.project.task import Task
from fastmocu._tables.table import read_table

for library in ("pandas", "chardet", "pyarrow", "python_calamine", "portalocker"):
    pytest.importorskip(library)

SHARED = Path(__file__).parents[2] / "shared" / "data" / "tables"
LOG = Path("t.csv.labels.jsonl")


def save(rows, name="t.csv", separator=","):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return name


def runner(capsys):
    """Return a function that runs a command, and gives its rows or text, and its error output."""

    def call(command, *more, status=0, label="kind", table="t.csv"):
        before, cut = Path(table).read_bytes(), command == "tell"
        found = main([command, table, *more[:cut], "--label", label, *more[cut:]])
        out, err = capsys.readouterr()
        assert found == status and Path(table).read_bytes() == before, err
        return out if command == "report" else list(csv.reader(io.StringIO(out))), err

    return call


def opened(name="t.csv", label="kind", **options):
    task = Task(**options)
    return Journal(Path(name), read_table(Path(name), label, task.is_numeric), task)


def typed(answers):
    """Return what was typed for each row that has a label or a skip."""
    record = answers.record
    return {label.row: label.typed for label in record.labels} | dict.fromkeys(record.skipped, "?")


def through_libreoffice(name, folder, *types):
    for kind in types:
        profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
        command = [
            "soffice",
            profile,
            "--headless",
            "--convert-to",
            kind,
            "--outdir",
            "saved",
            name,
        ]
        options = ["--infilter=CSV:44,34,76,1,,1033,false,true"] * name.endswith(".csv")
        subprocess.run([*command, *options], check=True, capture_output=True)
        name = f"saved/{Path(name).stem}.{kind.partition(':')[0]}"
    return name


needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
AS_GERMAN_CSV = "csv:Text - txt - csv (StarCalc):59,34,1,1,,1031"
