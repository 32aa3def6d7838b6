"""`tell`, `report`, audits, and the log of labels beside the table."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from commands import LOG, SHARED, opened, runner, save, typed

from fastmocu._tables.cells import text
from fastmocu._tables.labels import Answer
from fastmocu._tables.table import read_table
from fastmocu._tables.writing import write_table

HEADER = ["id", "size", "seen", "note", "kind"]
SIZES = np.random.default_rng(0).uniform(0, 10, 400)
ROWS = [
    [f"{i:03}", f"{size:.2f}", f"2024-03-{i % 28 + 1:02}", ["=1+1", "é\nb", ""][i % 3], ""]
    for i, size in enumerate(SIZES)
]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save([HEADER, *ROWS])
    return runner(capsys)


def by_size(row):
    return "large" if float(row[2]) > 5 else "small"


def fill(name, label=by_size, column="kind"):
    batch = read_table(Path(name), column)
    write_table([batch.names, *([*r[:-1], label(r)] for r in batch.rows)], Path(name))
    return {text(row[1]): label(row) for row in batch.rows}


def labels(**options):
    return {row[0]: row[4] for row in opened(**options).table().rows if row[4]}


def batch(*pairs, name="b.csv"):
    save([["row", *HEADER], *([i + 2, *ROWS[i][:-1], label] for i, label in pairs)], name)
    return name


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_a_batch_comes_back_in_every_format_after_the_table_is_sorted_and_grown(cli, form):
    cli("ask", "-n", "6", "--out", name := f"b.{form}")
    filled = fill(name)
    assert "fastmocu tell" in cli("ask", "--out", name, status=1)[1]
    save([HEADER, ["new", "3", "2024-03-01", "", ""], *ROWS[::-1]])
    assert "Took 6 labels" in cli("tell", name)[1] and labels() == filled
    written = LOG.read_bytes()
    assert "6 were known" in cli("tell", name)[1] and LOG.read_bytes() == written
    save([[*HEADER, "more"], *([*row, "x"] for row in ROWS)])
    err = cli("ask", "--out", name)[1]
    assert labels() == filled and "Progress: 6 of 400 rows are labelled. The model expects" in err


def test_the_log_is_plain_and_only_added_to(cli, monkeypatch):
    monkeypatch.setenv("LOGNAME", "first")
    cli("tell", batch((0, "small"), (1, "?"), (2, "")))
    before = LOG.read_bytes()
    assert "row 2 was 'small', and is now '-1 x'" in cli("tell", batch((0, "'-1 x")))[1]
    _, first, _ = map(json.loads, LOG.read_text("utf-8").splitlines())
    assert LOG.read_bytes().startswith(before) and first["who"] == "first" and "T" in first["when"]
    assert [(told["row"], told["label"]) for told in first["labels"]] == [(2, "small"), (3, "?")]
    assert labels() == {"000": "-1 x", "001": "?"}


def test_a_spreadsheets_changes_to_a_batch(cli):
    rows = [[i + 2, i, float(ROWS[i][1]), f"3/{i + 1}/2024", ROWS[i][3], "a"] for i in range(5)]
    save([["row", *HEADER], *rows[::-1]], "b.csv")
    cli("tell", "b.csv")
    assert labels() == {f"{i:03}": "a" for i in range(5)}
    save([["row", "kind"], [9, "b"]], "b.csv")
    cli("tell", "b.csv")
    assert labels()["007"] == "b"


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
    assert "note: changed since" in err and labels() == {"000": "b", "001": "c", "002": "a"}


@pytest.mark.filterwarnings("error")
def test_a_kill_at_any_point_leaves_whole_batches_and_a_log_that_goes_on(cli):
    save([HEADER, *ROWS[:4]])
    cli("tell", batch((0, "é")))
    cli("tell", batch((1, "b"), (2, "b")))
    whole = LOG.read_bytes()
    for end in [*range(0, len(whole), 7), *range(len(whole) - 2, len(whole) + 1)]:
        LOG.write_bytes(whole[:end])
        opened().tell({3: Answer("c", "c")})
        expected = (
            [3] + [0] * (end >= whole.rindex(b"\n", 0, -1)) + [1, 2] * (end >= len(whole) - 1)
        )
        assert set(typed(opened())) == set(expected)
        assert LOG.read_bytes().startswith(whole[:end])


def test_a_damaged_line_is_named_and_a_later_format_is_refused(cli):
    cli("tell", batch((0, "a")))
    LOG.write_bytes(LOG.read_bytes() + b'{"version": 1}\n')
    assert "line 3 of t.csv.labels.jsonl is damaged" in cli("ask", status=1)[1]
    LOG.write_bytes(LOG.read_bytes().splitlines()[1])
    assert "Put that line back" in cli("ask", status=1)[1]
    LOG.write_bytes(b'{"version": 3}\n')
    assert "Upgrade" in cli("ask", status=1)[1]


@pytest.mark.slow
def test_two_writers_at_once(cli):
    code = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from commands import opened;"
        "answers, k = opened(), sys.argv[1]; label = answers._task.labels.answer(k);"
        "print(flush=True); input();"
        "[answers.tell({row: label}) for row in range(int(k), 400, 2)]"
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
    assert LOG.read_text("utf-8").count('"table"') == 1


def test_an_audit_a_report_and_accepted_rows(cli):
    for options in (["-n", "30"], ["-n", "30"], ["-n", "120", "--audit"]):
        cli("ask", *options, "--out", "b.csv")
        if "--audit" in options:
            assert cli("ask", *options)[0] == list(csv.reader(open("b.csv", encoding="utf-8-sig")))  # noqa: SIM115
            assert set(cli("predict", "--accept", "0.9")[0][-1][-3:-2]) <= {"no", ""}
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
    assert header[-5:-2] == ["probability of large", "probability of small", "accepted"]
    assert all(abs(float(row[-5]) + float(row[-4]) - 1) < 1e-3 for row in rows)
    accepted = [row[6] == by_size(row) for row in rows if row[-3] == "yes"]
    assert len(accepted) > 150 and np.mean(accepted) >= 0.9


def test_declared_classes(cli):
    cli("tell", batch((0, "na"), (1, "Cat")), "--classes", "NA", "cat", "dog")
    header = cli("predict", "--probabilities", "--classes", "NA", "cat", "dog")[0][0]
    assert header[-5:-2] == [f"probability of {name}" for name in ("NA", "cat", "dog")]
    assert "'Cat' (row 3) is none" in cli("ask", "--classes", "NA", "dog", status=1)[1]


def test_numbers_are_logged_as_numbers(cli):
    cli(
        "tell",
        batch(*((i, f"{2 * SIZES[i]:.2f}".replace(".", ",")) for i in range(30))),
        "--numeric",
    )
    assert labels(numeric=True)["000"] == round(2 * SIZES[0], 2)
    assert "The mean of all rows is about 10" in cli("report", "--numeric")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--accept", "95"], "such as 0.95"),
        (["--numeric", "--probabilities"], "about classes"),
        (["--classes", "a", "a "], "different names"),
        (["--classes", "a", "b", "--find", "c"], "--find"),
        (["--embed", "--features", "f.npy"], "--features"),
        (["--out", LOG.name], "the log of labels"),
    ],
)
def test_options_that_cannot_work(cli, options, message):
    (line,) = cli("predict", *options, status=1)[1].splitlines()
    assert message in line


def test_a_released_log_opens_and_then_outlasts_a_spreadsheet(cli):
    for name in ("table-v1.csv", "table-v1.csv.labels.jsonl"):
        shutil.copy(Path(__file__).parent / "data" / name, name.replace("table-v1", "t"))
    expected = {"000": "small", "001": "?", "002": "corrected", "003": "12.5"}
    (draw,) = (event for event in opened().record.events if hasattr(event, "closed"))
    assert labels() == expected and len(draw.rows) == 3 and draw.closed.tolist() == [0, 1, 2, 3, 4]
    rows, released = read_table(Path("t.csv"), "kind").rows, LOG.read_bytes()
    respelt = [[i, size, seen.replace("-", "/"), *rest] for i, size, seen, *rest in rows]
    save([HEADER, *respelt])
    assert "4 labelled or audited rows" in cli("ask", status=1)[1]
    save([HEADER, *rows[1:]])
    assert "no longer has 1 labelled row" in cli("report", "--classes", "12.5", "corrected")[1]
    save([HEADER, *rows])
    cli("ask", "--audit", "-n", "3")
    save([HEADER, *respelt[::-1]])
    assert labels() == expected and LOG.read_bytes().startswith(released)
    assert [respelt[::-1][r][0] for r in opened().record.audited] == [rows[r][0] for r in draw.rows]


def test_imported_labels_say_nothing_of_what_is_left_to_find(cli):
    large, small = (np.flatnonzero(side) for side in (SIZES > 7.5, SIZES < 7))
    for rows, label in ((large[:25], "yes"), (small, "no")):
        cli("tell", batch(*((i, label) for i in rows)))
    assert "Keep labelling: at least 1" in cli("report", "--find", "yes")[0]


def test_a_column_of_remarks_is_not_learned_from(cli):
    def write(labelled):
        kinds = [by_size(["", *row]) * (i in labelled) for i, row in enumerate(ROWS)]
        rows = [[row[0], row[2], kind and f"it is {kind}", kind] for row, kind in zip(ROWS, kinds)]  # noqa: B905
        save([["id", "seen", "why", "kind"], *rows[:-1], [*rows[-1][:2], "later", rows[-1][3]]])

    write(range(40))
    write({*range(40), *(int(row[1]) for row in cli("ask", "--audit", "-n", "150")[0][1:])})
    err = cli("predict", "--accept", "0.9")[1]
    assert "why: not used" in err and "Accepted 0 rows" in err


def test_remarks_on_many_other_rows_do_not_hide_those_of_the_audit(cli):
    def write(labelled):
        kinds = [by_size(["", *row]) * (i in labelled) for i, row in enumerate(ROWS)]
        rows = ([ROWS[i][0], kind or "later" * (i % 3 == 0), kind] for i, kind in enumerate(kinds))
        save([["id", "why", "kind"], *rows])

    write(range(40))
    write({*range(40), *(int(row[1]) for row in cli("ask", "--audit", "-n", "100")[0][1:])})
    assert "why: not used" in cli("predict")[1]


def test_audit_rows_that_were_edited_count_as_gone(cli):
    drawn = [int(row[1]) for row in cli("ask", "--audit", "-n", "50")[0][1:]]
    save([HEADER, *([r[0], "5" if i in drawn[:4] else r[1], *r[2:]] for i, r in enumerate(ROWS))])
    assert opened().record.audited.tolist() == drawn[4:]


def test_a_search_claims_nothing_of_rows_that_came_or_finds_that_went(cli):
    def least():
        return int(cli("report", "--find", "yes")[0].split("at least ")[1].split("%")[0])

    def write(rows):
        save([HEADER, *([*ROWS[i][:4], {0: "no", 5: "yes"}.get(i, "")] for i in rows)])

    write(range(300))
    rows = [int(row[1]) for row in cli("ask", "--find", "yes", "-n", "200")[0][1:]]
    cli("tell", batch(*((i, "yes" if i in rows[:60] else "no") for i in rows)))
    assert least() >= 85
    write(range(400))
    assert least() <= 100 * 61 / 161
    write(i for i in range(300) if i not in rows[:30])
    assert least() <= 100 * 31 / 129


def test_labels_typed_into_the_table_take_their_place_in_the_record(cli):
    def type_in(*rows):
        filled = ([*row[:4], by_size(["", *row]) * (i in rows)] for i, row in enumerate(ROWS))
        save([HEADER, *filled])

    def rows_of(*options):
        return [int(row[1]) for row in cli("ask", *options)[0][1:]]

    type_in(*(known := [*range(20)]))
    for options in (["--audit", "-n", "50"], []):
        type_in(*(known := known + rows_of(*options)))
    assert "50 of them from a random" in (report := cli("report")[0]) and "not asked" not in report
    type_in(*known, next(i for i in range(400) if i not in known))
    assert "not asked for" in cli("report")[0]


def test_an_audits_deleted_rows_count_as_skipped_ones(cli):
    cli("tell", batch(*((i, by_size(["", *ROWS[i]])) for i in range(20))))
    drawn = [int(row[1]) for row in cli("ask", "--audit", "-n", "100")[0][1:]]
    cli("tell", batch(*((i, by_size(["", *ROWS[i]])) for i in drawn if i % 5)))
    save([HEADER, *(row for i, row in enumerate(ROWS) if i % 5 or i not in drawn)])
    report = cli("report")[0]
    assert f"the worst of {sum(i % 5 == 0 for i in drawn)} audit rows gone" in report
    assert float(report.split("% (")[1].split("%")[0]) < 80


@pytest.mark.parametrize("classes", [[], ["--classes", "AA", "Aa", "aa"]])
def test_genotypes_are_three_classes_and_the_log_has_what_was_typed(cli, classes):
    cli("tell", batch((0, "AA"), (1, "Aa"), (2, "aa")), *classes)
    header = cli("predict", "--probabilities", *classes)[0][0]
    assert header[-5:-2] == [f"probability of {name}" for name in ("AA", "Aa", "aa")]
    assert labels() == {"000": "AA", "001": "Aa", "002": "aa"}


def test_short_labels_that_differ_only_in_case_are_never_guessed_at(cli):
    name = batch((0, "CO"), (1, "Co"), (2, "Fe"))
    assert "'CO' and 'Co' differ only in case" in cli("tell", name, status=1)[1]
    assert "  CO: 1\n  Co: 1" in cli("tell", name, "--classes", "CO", "Co", "Fe")[1]
    assert "  Co: 2 (also as 'CO')" in cli("ask", "--audit", "--classes", "Co", "Fe")[1]


def test_a_workbooks_percentage_is_the_number_that_it_shows(cli):
    import openpyxl

    save([HEADER, [*ROWS[0][:4], "27%"], *ROWS[1:]])
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active.append([*ROWS[1][:4], 0.37])
    book.active["E2"].number_format = "0%"
    book.save("b.xlsx")
    cli("tell", "b.xlsx", "--numeric")
    assert [(y.typed, y.value) for y in opened(numeric=True).record.labels] == [
        ("27%", 27),
        ("37%", 37),
    ]
    LOG.unlink()
    save([HEADER, [*ROWS[0][:4], "0.27"], *ROWS[1:]])
    assert "may be fractions" in cli("tell", "b.xlsx", "--numeric", status=1)[1]


def test_a_range_bounds_the_labels_and_the_predictions(cli):
    options = ["--range", "0", "none"]
    assert "outside the range 0 to" in cli("tell", batch((0, "-1")), *options, status=1)[1]
    cli("tell", batch(*((i, f"{SIZES[i] ** 2 / 9:.1f}") for i in range(12))), *options)
    assert min(float(row[-4]) for row in cli("predict", *options)[0][1:]) >= 0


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
    for options in (["-n", "200"], ["-n", "200"], ["-n", "700", "--audit"]):
        cli("ask", *options, "--out", "b.xlsx", label="category")
        fill("b.xlsx", lambda row: banking[row[1].strip()], "category")
        cli("tell", "b.xlsx", label="category")
    assert "Keep labelling" in cli("report", label="category")[0]
    cli("predict", "--accept", "0.85", "--out", "done.csv", label="category")
    rows = read_table(Path("done.csv"), "category").rows
    right = [row[3] == banking[row[1].strip()] for row in rows if row[-3] == "yes"]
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
    assert typed(opened()) == {8: "a"}
    save([["id", "renamed"], *rows])
    assert "a column 'kind', which the table lacks" in cli("ask", label="renamed", status=1)[1]


def test_a_begun_column_serves_every_command(cli):
    assert "add --new" in cli("ask", label="topic", status=1)[1]
    header, *rows = cli("ask", "--new", label="topic")[0]
    cli(
        "tell",
        save([header, *([*row[:-1], "ab"[i % 2]] for i, row in enumerate(rows))], "b.csv"),
        label="topic",
    )
    assert "Found 10 labels" in cli("predict", label="topic")[1]
    assert "Did you mean 'topic'?" in cli("ask", label="topik", status=1)[1]
    assert "Found 0 labels" in cli("ask")[1]
