"""`tell`, `report`, audits, and the log of labels beside the table."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from fastmocu.__main__ import main
from fastmocu._app.project.answers import Answers
from fastmocu._tables.cells import text
from fastmocu._tables.table import read_table
from fastmocu._tables.writing import write_table

for library in ("pandas", "charset_normalizer", "pyarrow", "python_calamine", "portalocker"):
    pytest.importorskip(library)

SHARED = Path(__file__).parents[2] / "shared" / "data" / "tables"
LOG = Path("t.csv.labels.jsonl")
HEADER = ["id", "size", "seen", "note", "kind"]
SIZES = np.random.default_rng(0).uniform(0, 10, 400)
ROWS = [
    [f"{i:03}", f"{size:.2f}", f"2024-03-{i % 28 + 1:02}", ["=1+1", "é\nb", ""][i % 3], ""]
    for i, size in enumerate(SIZES)
]


def save(rows, name="t.csv"):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save([HEADER, *ROWS])

    def call(command, *more, status=0, label="kind"):
        before = Path("t.csv").read_bytes()
        found = main(
            [
                command,
                "t.csv",
                *more[: command == "tell"],
                "--label",
                label,
                *more[command == "tell" :],
            ]
        )
        out, err = capsys.readouterr()
        assert found == status and Path("t.csv").read_bytes() == before, err
        return out if command == "report" else list(csv.reader(io.StringIO(out))), err

    return call


def by_size(row):
    return "large" if float(row[2]) > 5 else "small"


def fill(name, label=by_size, column="kind"):
    batch = read_table(Path(name), column)
    write_table([batch.names, *([*r[:-1], label(r)] for r in batch.rows)], Path(name), False)
    return {text(row[1]): label(row) for row in batch.rows}


def labels():
    table = Answers(Path("t.csv"), read_table(Path("t.csv"), "kind"), set()).table()
    return {row[0]: row[4] for row in table.rows if row[4]}


def batch(*pairs, name="b.csv"):
    save([["row", *HEADER], *([i + 2, *ROWS[i][:-1], label] for i, label in pairs)], name)
    return name


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_a_batch_comes_back_in_every_format_after_the_table_is_sorted_and_grown(cli, form):
    cli("ask", "-n", "6", "--out", name := f"b.{form}")
    typed = fill(name)
    assert "fastmocu tell" in cli("ask", "--out", name, status=1)[1]
    save([HEADER, ["new", "3", "2024-03-01", "", ""], *ROWS[::-1]])
    assert "Took 6 labels" in cli("tell", name)[1] and labels() == typed
    written = LOG.read_bytes()
    assert "6 were known" in cli("tell", name)[1] and LOG.read_bytes() == written
    save([[*HEADER, "more"], *([*row, "x"] for row in ROWS)])
    err = cli("ask", "--out", name)[1]
    assert labels() == typed and "Progress: 6 of 400 rows are labelled. The model expects" in err


def test_the_log_is_plain_and_only_added_to(cli, monkeypatch):
    monkeypatch.setenv("LOGNAME", "first")
    cli("tell", batch((0, "small"), (1, "?"), (2, "")))
    before = LOG.read_bytes()
    assert "row 2 was 'small', and is now '-1 x'" in cli("tell", batch((0, "'-1 x")))[1]
    first, second = map(json.loads, LOG.read_text("utf-8").splitlines())
    assert LOG.read_bytes().startswith(before) and first["who"] == "first" and "T" in first["when"]
    assert [(told["row"], told["label"]) for told in first["labels"]] == [(2, "small"), (3, "?")]
    assert "by" not in second and labels() == {"000": "-1 x", "001": "?"}


def test_a_spreadsheets_changes_to_a_batch(cli):
    rows = [[i + 2, i, float(ROWS[i][1]), f"3/{i + 1}/2024", ROWS[i][3], "a"] for i in range(5)]
    save([["row", *HEADER], *rows[::-1]], "b.csv")
    assert "column 'seen' differs" in cli("tell", "b.csv")[1]
    assert labels() == {f"{i:03}": "a" for i in range(5)}
    save([["row", "kind"], [9, "b"]], "b.csv")
    assert "matched by their numbers" in cli("tell", "b.csv")[1] and labels()["007"] == "b"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[2, *ROWS[0][:3], "edited", "a"]], [], "its 'note' is 'edited', but row 2 has '=1+1'"),
        ([[2, *ROWS[0][:4], "a"], [2, *ROWS[0][:4], "b"]], [], "row 2 two labels"),
        ([[2, *ROWS[0][:4], "smal"]], ["--classes", "small", "b"], "Did you mean 'small'"),
        ([[2, *ROWS[0][:4], "a lot"]], ["--numeric"], "'a lot' in row 2"),
    ],
)
def test_a_doubtful_batch_is_refused_whole(cli, rows, options, message):
    save(
        [["row", *HEADER], *rows, [9, *ROWS[7][:4], "3" if "--numeric" in options else "b"]],
        "b.csv",
    )
    assert message in cli("tell", "b.csv", *options, status=1)[1] and not LOG.exists()


def test_equal_rows_keep_their_own_labels(cli):
    save([HEADER, *[ROWS[0]] * 3, *ROWS[1:9]])
    save([["row", *HEADER], [4, *ROWS[0][:4], "a"], [2, *ROWS[0][:4], "b"]], "b.csv")
    cli("tell", "b.csv")
    assert [row[5] for row in cli("predict")[0][1:4]] == ["b", "", "a"]


def test_changed_rows_and_conflicts_are_named(cli, monkeypatch):
    for who, label in [("first", "a"), ("second", "b")]:
        monkeypatch.setenv("LOGNAME", who)
        cli("tell", batch((0, label), (1, "a"), (2, "a")))
    save([HEADER, ROWS[0], [*ROWS[1][:4], "c"], [*ROWS[2][:3], "edited", ""], *ROWS[3:]])
    err = cli("ask")[1]
    assert "row 2 is 'a' to first but 'b' to second" in err
    assert "row 3 is 'c' in the table but 'a' in the log" in err
    assert "row 4 ('002, " in err and labels() == {"000": "b", "001": "c"}
    save([HEADER[1:], *(row[1:] for row in ROWS)])
    assert "put it back: no column is called 'id'" in cli("ask", status=1)[1]


@pytest.mark.filterwarnings("error")
def test_a_kill_at_any_byte_leaves_whole_batches_and_a_log_that_goes_on(cli):
    save([HEADER, *ROWS[:4]])
    cli("tell", batch((0, "é")))
    cli("tell", batch((1, "b"), (2, "b")))
    whole, table = LOG.read_bytes(), read_table(Path("t.csv"), "kind")
    for end in range(len(whole) + 1):
        LOG.write_bytes(whole[:end])
        Answers(Path("t.csv"), table, set()).record({3: "c"})
        expected = [3] + [0] * (end >= whole.index(b"\n")) + [1, 2] * (end >= len(whole) - 1)
        assert set(Answers(Path("t.csv"), table, set()).told) == set(expected)
        assert LOG.read_bytes().startswith(whole[:end])


@pytest.mark.filterwarnings("always:line")
def test_a_damaged_line_is_named_and_a_later_format_is_refused(cli):
    cli("tell", batch((0, "a")))
    LOG.write_bytes(b'[1]\n{"version": 1}\n' + LOG.read_bytes())
    assert "line 2 of t.csv.labels.jsonl is damaged" in cli("ask")[1] and labels() == {"000": "a"}
    LOG.write_bytes(b'{"version": 2}\n')
    assert "Upgrade" in cli("ask", status=1)[1]


@pytest.mark.slow
def test_two_writers_at_once(cli):
    code = (
        "import sys; from pathlib import Path; from fastmocu._app.project.answers import Answers;"
        "from fastmocu._tables.table import read_table; path = Path('t.csv');"
        "answers = Answers(path, read_table(path, 'kind'), set()); print(flush=True); input();"
        "[answers.record({row: sys.argv[1]}) for row in range(int(sys.argv[1]), 400, 2)]"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code, k], **pipes) for k in "01"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert labels() == {f"{i:03}": str(i % 2) for i in range(400)}
    assert LOG.read_text("utf-8").count('"by"') == 1


def test_an_audit_a_report_and_accepted_rows(cli):
    for options in (["-n", "30"], ["-n", "30"], ["-n", "120", "--audit"]):
        cli("ask", *options, "--out", "b.csv")
        if "--audit" in options:
            assert cli("ask", *options)[0] == list(csv.reader(open("b.csv", encoding="utf-8-sig")))  # noqa: SIM115
            assert set(cli("predict", "--accept", "0.9")[0][-1][-1:]) <= {"no", ""}
            assert "has 120 waiting" in cli("ask")[1]
        fill("b.csv")
        cli("tell", "b.csv")
    slip = next(i for i in range(400) if SIZES[i] > 8 and f"{i:03}" not in labels())
    cli("tell", batch((slip, "small")))
    save([HEADER, *ROWS[::-1]])
    report = cli("report")[0]
    assert "181 of 400 rows, 120 of them from a random audit" in report
    assert f"Labels to check again:\n  row {401 - slip}: small" in report
    header, *rows = cli("predict", "--accept", "0.9", "--probabilities")[0]
    assert header[-3:] == ["probability of large", "probability of small", "accepted"]
    assert all(abs(float(row[-3]) + float(row[-2]) - 1) < 1e-3 for row in rows)
    accepted = [row[6] == by_size(row) for row in rows if row[-1] == "yes"]
    assert len(accepted) > 150 and np.mean(accepted) >= 0.9


def test_declared_classes(cli):
    cli("tell", batch((0, "na"), (1, "Cat")), "--classes", "NA", "cat", "dog")
    header = cli("predict", "--probabilities", "--classes", "NA", "cat", "dog")[0][0]
    assert header[-3:] == [f"probability of {name}" for name in ("NA", "cat", "dog")]
    assert "'Cat' (row 3) is none" in cli("ask", "--classes", "NA", "dog", status=1)[1]


def test_numbers_are_logged_as_numbers(cli):
    cli(
        "tell",
        batch(*((i, f"{2 * SIZES[i]:.2f}".replace(".", ",")) for i in range(30))),
        "--numeric",
    )
    assert labels()["000"] == round(2 * SIZES[0], 2)
    assert "The mean of all rows is about 10" in cli("report", "--numeric")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--accept", "95"], "such as 0.95"),
        (["--numeric", "--probabilities"], "about classes"),
        (["--classes", "a", "A"], "different names"),
        (["--classes", "a", "b", "--find", "c"], "--find"),
        (["--embed", "--features", "f.npy"], "--features"),
        (["--out", LOG.name], "the log of labels"),
    ],
)
def test_options_that_cannot_work(cli, options, message):
    (line,) = cli("predict", *options, status=1)[1].splitlines()
    assert message in line


def test_a_released_log_opens(cli):
    for name in ("table-v1.csv", "table-v1.csv.labels.jsonl"):
        shutil.copy(Path(__file__).parent / "data" / name, name.replace("table-v1", "t"))
    answers = Answers(Path("t.csv"), read_table(Path("t.csv"), "kind"), set())
    assert labels() == {"000": "small", "001": "?", "002": "corrected", "003": 12.5}
    assert len(answers.audited) == 3 and answers.draws[0].closed.tolist() == [0, 1, 2, 3, 4]


@pytest.fixture
def banking(cli):
    """Banking77's texts with an empty label column, and each text's intent."""
    if not SHARED.exists():
        pytest.skip("needs the shared tables")
    with next(SHARED.glob("banking77*.csv")).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    save([header, *([text, ""] for text, _ in rows)])
    return {text.strip(): intent for text, intent in rows}


@pytest.mark.slow
def test_banking77_from_an_empty_column_to_an_accepted_export(cli, banking):
    for options in (["-n", "200"], ["-n", "200"], ["-n", "300", "--audit"]):
        cli("ask", *options, "--out", "b.xlsx", label="category")
        fill("b.xlsx", lambda row: banking[row[1].strip()], "category")
        cli("tell", "b.xlsx", label="category")
    assert "Keep labelling" in cli("report", label="category")[0]
    cli("predict", "--accept", "0.85", "--out", "done.csv", label="category")
    rows = read_table(Path("done.csv"), "category").rows
    right = [row[3] == banking[row[1].strip()] for row in rows if row[-1] == "yes"]
    assert len(right) > 300 and np.mean(right) >= 0.85


@pytest.mark.slow
def test_a_sentence_model_beats_spelling_and_is_cached(cli, banking, monkeypatch, tmp_path):
    pytest.importorskip("sentence_transformers")
    monkeypatch.setenv("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pairs = list(banking.items())[::3]
    save([["text", "kind"], *([text, y * (i % 7 == 0)] for i, (text, y) in enumerate(pairs))])

    def accuracy(*options):
        return np.mean([row[3] == banking[row[1]] for row in cli("predict", *options)[0][1:]])

    embedded = accuracy("--embed", "all-MiniLM-L6-v2")
    assert embedded > accuracy() + 0.05
    assert "cannot load the sentence model" in cli("ask", "--embed", str(tmp_path), status=1)[1]
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert accuracy("--embed") == embedded
    assert "'embed' extra" in cli("ask", "--embed", "other", status=1)[1]


def test_units_are_kept_apart(cli):
    save([HEADER, [*ROWS[0][:4], "5 kg"], *ROWS[1:]])
    cli("tell", batch((1, "7 kg"), (2, "6 kg")), "--numeric")
    save([HEADER, *ROWS])
    assert "earlier ones are in 'kg'" in cli("tell", batch((3, "500 g")), "--numeric", status=1)[1]


def test_corrections_are_taken_and_never_overwritten(cli):
    cli("tell", batch((0, "1.1"), (1, "hma")))
    assert "'tell' the right one" in cli("ask", "--classes", "1.1", "1.10", status=1)[1]
    name = batch((0, "1.10"), (1, "1.1"))
    os.utime(name, (time.time() + 5,) * 2)
    assert "a label for row 2" in cli("ask", "--out", name, status=1)[1]
    cli("tell", name, "--classes", "1.1", "1.10")
    assert labels() == {"000": "1.10", "001": "1.1"}
    Path(name).write_text(Path(name).read_text("utf-8").replace("1.10", "a, maybe"), "utf-8")
    os.utime(name, (time.time() + 5,) * 2)
    assert "may have labels" in cli("ask", "--out", name, status=1)[1]


def test_another_tables_batch_is_refused_but_rounding_is_not(cli):
    for change, status in [(lambda size: size + 0.333, 1), (lambda size: round(size, 1), 0)]:
        rows = [
            [i + 2, ROWS[i][0], change(float(ROWS[i][1])), *ROWS[i][2:4], "a"] for i in range(9)
        ]
        save([["row", *HEADER], *rows], "b.csv")
        cli("tell", "b.csv", status=status)


def test_long_identifiers_keep_their_labels_through_a_sort(cli):
    rows = [[1234567890123456000 + i, ""] for i in range(9)]
    save([["id", "kind"], *rows])
    save([["id", "kind"], [rows[0][0], "a"]], "b.csv")
    cli("tell", "b.csv")
    save([["id", "kind"], *rows[::-1]])
    np.save("f.npy", np.eye(9))
    found, err = cli("predict", "--features", "f.npy")
    assert found[-1][2] == "a" and "Move f.npy's too" in err
    save([["id", "renamed"], *rows])
    assert "a column 'kind', which the table lacks" in cli("ask", label="renamed")[1]
