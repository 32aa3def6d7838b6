"""Labels stay with their rows, whatever is done to the table between two commands."""

import datetime
import json
import os
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import (
    AS_GERMAN_CSV,
    LOG,
    SHARED,
    needs_libreoffice,
    opened,
    runner,
    save,
    through_libreoffice,
    typed,
)

from fastmocu._app.project.log import unpacked
from fastmocu._files import sync
from fastmocu._tables.labels import Answer
from fastmocu._tables.table import read_table
from fastmocu._tables.writing import write_table

N = 120
rng = np.random.default_rng(0)
COLUMNS = {
    "counter": [str(i + 1) for i in range(N)],
    "patient": [f"p{i % (N - 1)}" for i in range(N)],
    "long id": [str(1604093409964470001 + 3 * i) for i in range(N)],
    "padded": [f"{7 * i:09}" for i in range(N)],
    "date": [str(datetime.date(2008, 11, 13) + datetime.timedelta(i // 2)) for i in range(N)],
    "x": [repr(x) for x in rng.normal(size=N).tolist()],
    "y": [repr(x) for x in rng.normal(size=N).tolist()],
    "three": [f"{1 + 7 * i / 1000:.3f}" for i in range(N)],
    "site": [f"site {i % 3}" for i in range(N)],
    "sex": ["fm"[i % 2] for i in range(N)],
    "smiles": [f"{'C1CCCCC1' if i % 2 else 'c1ccccc1'}{'O' * (i // 2)}" for i in range(N)],
    "text": [f"café no. {i} is {'very ' * (i % 5)}good" for i in range(N)],
    "second": ["x"] + [""] * (N - 1),
}
LABELLED, AUDITED = range(0, N, 5), 12


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return runner(capsys)


def write(names, order=range(N), separator=",", **changes):
    """Write these columns, with a function of each cell and its row for some."""
    columns = [
        [
            changes.get(name.replace(" ", "_"), lambda cell, _: cell)(COLUMNS[name][i], i)
            for i in order
        ]
        for name in names
    ]
    save(
        [[*names, "kind"], *([*row, ""] for row in zip(*columns, strict=True))], "t.csv", separator
    )


def start(names):
    """Label some rows with their own positions, and draw an audit."""
    write(names)
    answers = opened()
    answers.tell({row: answers._task.labels.answer(f"row {row}") for row in LABELLED})
    answers.draw(AUDITED, 0)
    return answers.record.audited.tolist()


def check(order, audited, alike=lambda row: row):
    answers, order = opened(), list(order)
    found = sorted((alike(order[row]), label) for row, label in typed(answers).items())
    assert found == sorted((alike(row), f"row {row}") for row in LABELLED if row in order)
    drawn = [alike(order[row]) for row in answers.record.audited]
    assert drawn == [alike(row) for row in audited if row in order]


def dated(form):
    return lambda cell, _: datetime.date.fromisoformat(cell).strftime(form)


def number(form):
    return lambda cell, _: format(float(cell), form)


def comma(cell, _):
    return cell.replace(".", ",")


SHUFFLED = rng.permutation(N).tolist()
RESPELT = {
    "American dates": (["date", "sex"], {"date": dated("%m/%d/%Y")}),
    "named months": (["date", "sex"], {"date": dated("%d-%b-%y")}),
    "dates in an unknown form": (["date", "x"], {"date": dated("%j of %Y")}),
    "15 digits": (["x", "y"], {"x": number(".15g"), "y": number(".15g")}),
    "9 decimals": (["x", "y"], {"x": number(".9f"), "y": number(".9f")}),
    "4 decimals": (["padded", "x", "y"], {"x": number(".4f"), "y": number(".4f")}),
    "1 decimal beside a counter": (["counter", "site", "x"], {"x": number(".1f")}),
    "long ids as floats": (["long id", "text"], {"long_id": number(".14E")}),
    "no leading zeros": (["padded", "site"], {"padded": lambda cell, _: int(cell)}),
    "decimal commas": (["three", "site"], {"three": comma}),
    "garbled letters": (["text"], {"text": lambda cell, _: cell.encode().decode("cp1252")}),
    "a second label column": (["second", "x"], {"second": lambda _, i: "ab"[i % 2]}),
    "an ignored id that occurs twice": (["patient", "site", "sex"], {}),
    "rows that differ in case": (["smiles"], {}),
    "a counter made anew": (["counter", "text"], {"counter": lambda _, i: SHUFFLED.index(i) + 1}),
    "an edit in each row": (
        ["padded", "x", "y", "text"],
        {n: lambda c, i, k=k: "9" if i % 9 == k else c for k, n in enumerate(["x", "y", "text"])},
    ),
}


@pytest.mark.parametrize("case", RESPELT)
@pytest.mark.parametrize("kept", [N, N - 15])
def test_rows_are_found_after_a_save_and_a_sort(cli, case, kept):
    names, changes = RESPELT[case]
    audited = start(names)
    write(names[::-1], order := SHUFFLED[:kept], ";", **changes)
    check(order, audited)
    opened().write(lambda _: None)  # the next snapshot is of the changed table
    write(names, order := range(N))
    check(order, audited)


def test_columns_may_be_renamed_added_and_dropped(cli):
    audited = start(["site", "text", "x"])
    rows = [[COLUMNS["text"][i], i % 7, COLUMNS["site"][i], ""] for i in SHUFFLED]
    save([["body", "more", "SITE", "kind"], *rows])
    check(SHUFFLED, audited)


def test_rows_that_are_alike_are_interchangeable_and_none_loses_its_label(cli):
    start(["site", "sex"])
    rows = [[COLUMNS["site"][i], COLUMNS["sex"][i], "own" * (i in (1, 2, 3))] for i in range(N - 9)]
    save([["site", "sex", "kind"], *sorted(rows, reverse=True)])
    found, cells = typed(opened()), sorted(rows, reverse=True)
    assert len(found) == len(LABELLED) + 3
    for row, label in found.items():
        assert label == "own" or cells[row][:2] == rows[int(label[4:]) % 6][:2]


LOST = {
    "long id": (["long id", "site"], {"long_id": number(".14E")}),
    "x": (["x", "site"], {"x": number(".0f")}),
    "text": (["counter", "text"], {"text": lambda _, i: f"next month's text {i * i}"}),
    "y": (["counter", "second", "y"], {"y": lambda _, i: i / 7}),
}


@pytest.mark.parametrize("column", LOST)
@pytest.mark.parametrize("order", [range(N), SHUFFLED])
def test_rows_that_cannot_be_told_apart_stop_all_work(cli, column, order):
    names, changes = LOST[column]
    start(names)
    write(names, order, **changes)
    before = LOG.read_bytes()
    for command in ("ask", "report", "predict"):
        err = cli(command, status=1)[1]
        assert f"{len(LABELLED) + AUDITED} labelled or audited rows" in err
        assert f"column {column!r} changed" in err and "--match-by" in err
    assert LOG.read_bytes() == before


def test_a_column_that_was_sorted_alone_stops_all_work(cli):
    start(["x", "text"])
    write(["x", "text"], x=lambda _, i: COLUMNS["x"][SHUFFLED[i]])
    assert "cannot be found again" in cli("ask", status=1)[1]


def test_the_user_can_vouch_for_a_column_once(cli):
    audited = start(["counter", "x"])
    write(["counter", "x"], SHUFFLED, x=number(".0f"))
    assert "Did you mean 'counter'" in cli("ask", "--match-by", "countr", status=1)[1]
    cli("ask", "--audit", "--match-by", "Counter")
    check(SHUFFLED, audited)


@pytest.mark.parametrize("names", [["patient", "site", "sex"], ["text", "site"], ["counter", "x"]])
def test_new_rows_never_take_the_labels_of_deleted_ones(cli, names):
    audited, order = start(names), [i for i in range(N) if i % 10]
    new = {"patient": "q{}", "text": "new {}", "counter": "2{:02}", "x": "0.{}1"}
    rows = [[COLUMNS[name][i] for name in names] for i in order]
    rows += [[new.get(name, COLUMNS[name][i]).format(i) for name in names] for i in range(0, 90, 3)]
    save([[*names, "kind"], *([*row, ""] for row in rows)])
    check(order + [-1] * 30, audited)
    assert "no longer has 12 labelled rows" in cli("ask", "--audit")[1]


def test_a_batch_follows_its_rows_through_a_sort(cli):
    write(names := ["patient", "site", "sex"])
    header, *rows = cli("ask", "--audit", "--ignore", "patient")[0]
    write(names, SHUFFLED)
    save([header, *([*row[:-1], "a"] for row in rows[:5])], "b.csv")
    cli("tell", "b.csv", "--ignore", "patient")
    found = {SHUFFLED[row] + 2 for row in typed(opened())}
    assert found == {int(row[0]) for row in rows[:5]}
    save([["row", "kind"], [rows[5][0], "b"]], "c.csv")
    assert "nothing shows which rows" in cli("tell", "c.csv", status=1)[1]


@pytest.mark.parametrize(
    "stranger",
    [["p9", "a", 1, "2024-01-05"], ["p1", "a", 10, "2024-01-05"], ["p1", "a", 1, "1/6/2024"]],
)
@pytest.mark.parametrize("number", ["", 2])
def test_a_batchs_row_that_is_not_the_tables_is_refused(cli, stranger, number):
    header = ["patient", "drug", "dose", "day", "kind"]
    save([header, ["p1", "a", 1, "2024-01-05", ""], ["p2", "b", 2, "2024-01-09", ""]])
    save([["row", *header], [number, *stranger, "x"]], "b.csv")
    assert "not in the table" in cli("tell", "b.csv", "--ignore", "patient", status=1)[1]


def test_a_file_of_equal_rows_can_be_told_twice(cli):
    write(["sex"])
    save([["sex", "kind"], ["f", "a"], ["f", "b"], ["f", "a"]], "b.csv")
    assert "Took 3" in cli("tell", "b.csv")[1] and "3 were known" in cli("tell", "b.csv")[1]


@pytest.mark.parametrize("dropped", [1, 2, 3])
def test_a_later_months_rows_never_take_an_earlier_ones_labels(cli, dropped):
    def months(first):
        days = [f"2024-{month:02}-01" for month in range(first, first + 3)]
        rows = [[f"s{i}", day, rng.random(), ""] for day in days for i in range(30)]
        return [["store", "month", "sales", "kind"], *rows]

    save(before := months(1))
    opened().tell({row: Answer("a", "a") for row in range(12)})
    save([before[0], *before[1 + 30 * dropped :], *months(4)[1 : 1 + 30 * dropped]])
    if dropped == 1:
        assert not typed(opened())
    else:
        assert "cannot be found" in cli("ask", status=1)[1]


def test_texts_of_another_script_are_not_alike_for_sharing_a_number(cli):
    rows = [[f"第{i}号", ""] for i in range(50)]
    save([["text", "kind"], ["自掏400万", ""], *rows])
    opened().tell({0: Answer("a", "a")})
    save([["text", "kind"], *rows, ["抢购400套", ""]])
    assert not typed(opened())


def test_in_a_small_table_one_cell_in_common_is_not_enough(cli):
    rows = [[f"name {i}", 40 + i, f"town {i % 4}", ""] for i in range(8)]
    save([header := ["name", "age", "town", "kind"], *rows])
    opened().tell({1: Answer("a", "a")})
    save([header, rows[0], *rows[2:], ["other", 99, "town 9", ""], ["new", 41, "town 7", ""]])
    assert "cannot be found" in cli("ask", status=1)[1]


def test_a_workbooks_rounding_does_not_refuse_a_batch(cli):
    rows = [[float(x), float(y), None] for x, y in zip(COLUMNS["x"], COLUMNS["y"], strict=True)]
    write_table([["x", "y", "kind"], *rows], Path("t.parquet"))
    cli("ask", "--audit", "-n", "100", "--out", "b.xlsx", table="t.parquet")
    batch = read_table(Path("b.xlsx"), "kind")
    filled = [[n, *(float(f"{v:.15g}") for v in values), "a"] for n, *values, _ in batch.rows]
    write_table([batch.names, *filled], Path("b.xlsx"))
    assert "Took 100 labels" in cli("tell", "b.xlsx", table="t.parquet")[1]
    assert set(typed(opened("t.parquet"))) == {int(row[0]) - 2 for row in filled}


@pytest.mark.parametrize("moved", ["table", "file", "both", "rows deleted", "rows added"])
def test_each_row_keeps_its_vector(cli, moved):
    vectors = rng.normal(0, 0.1, (N, 3)) + np.arange(N)[:, None] % 2

    def predicted(order, of_vectors):
        rows = [[COLUMNS["text"][i], "ab"[i % 2] * (i < 10)] for i in order]
        save([["text", "kind"], *rows])
        np.save("f.npy", vectors[list(of_vectors)])
        return [row[3] for row in cli("predict", "--features", "f.npy")[0][1:]]

    first = range(100)
    predicted(first, first)
    shuffled = [i for i in SHUFFLED if i < 100]
    order, of_vectors = {
        "table": (shuffled, first),
        "file": (first, shuffled),
        "both": (shuffled, shuffled),
        "rows deleted": (range(2, 90), first),
        "rows added": ([*range(100, N), *shuffled], range(N)),
    }[moved]
    assert predicted(order, of_vectors) == ["ab"[i % 2] for i in order]
    save([["text", "kind"], *([COLUMNS["text"][i], ""] for i in order), ["new", ""]])
    assert "no vector for 1 row" in cli("ask", "--features", "f.npy", status=1)[1]


def test_vectors_that_are_older_than_a_sort_are_refused(cli):
    np.save("f.npy", rng.normal(size=(N, 2)))
    os.utime("f.npy", (0, 0))
    start(["x"])
    write(["x"], SHUFFLED)
    assert "older than the table" in cli("ask", "--audit", "--features", "f.npy", status=1)[1]


def test_a_table_saved_under_another_type_names_its_log(cli):
    audited, table = start(["x"]), read_table(Path("t.csv"), "kind")
    write_table([table.names, *table.rows], Path("t.xlsx"), table)
    assert "rename it to t.xlsx.labels.jsonl" in cli("ask", table="t.xlsx", status=1)[1]
    LOG.rename("t.xlsx.labels.jsonl")
    answers = opened("t.xlsx")
    assert list(typed(answers)) == list(LABELLED) and answers.record.audited.tolist() == audited


def test_joined_logs_count_what_they_share_once(cli):
    write(["x"])
    answer, logs = opened()._task.labels.answer, []
    opened().tell({0: answer("first")})
    shared = LOG.read_bytes()
    for size, labels in [(10, {0: answer("mended")}), (15, {})]:
        LOG.write_bytes(shared)
        (answers := opened()).draw(size, 0)
        answers.tell(labels | dict.fromkeys(answers.record.waiting, answer("a")))
        logs.append(LOG.read_bytes())
    LOG.write_bytes(b"".join(logs))
    record = opened().record
    assert record.audited.tolist() == answers.record.audited.tolist()
    assert len(record.labels) == 16 and record.by_row[0][0].typed == "mended"


@pytest.mark.skipif(sys.platform == "win32", reason="has no modes")
def test_nothing_is_more_open_than_the_table_or_holds_its_cells(cli):
    write(["patient", "text", "padded"])
    os.chmod("t.csv", 0o600)
    cli("ask", "--audit", "--out", "b.csv")
    cli("tell", save([["patient", "kind"], ["p17", "a"]], "c.csv"))
    assert {stat.S_IMODE(os.stat(name).st_mode) for name in (LOG, "b.csv")} == {0o600}
    stored = json.loads(LOG.read_text().splitlines()[0])["table"]["columns"]["padded"]
    assert not {7, 70_000, 70_001} & set(unpacked(stored, "<u4").tolist())
    assert '"p17' not in LOG.read_text() and "good" not in LOG.read_text()
    LOG.chmod(0o644)
    opened()
    assert stat.S_IMODE(LOG.stat().st_mode) == 0o600


def test_on_macos_a_file_is_flushed_to_the_drive(monkeypatch):
    fcntl, calls = pytest.importorskip("fcntl"), []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda *arguments: calls.append(arguments))
    sync(7)
    assert calls == [(7, 51)]


@pytest.mark.slow
@needs_libreoffice
@pytest.mark.parametrize("types", [["xlsx"], ["ods", AS_GERMAN_CSV]])
def test_a_round_trip_through_libreoffice(cli, tmp_path, types):
    audited = start(names := ["long id", "date", "x", "three", "text"])
    write(names, SHUFFLED)
    saved = through_libreoffice("t.csv", tmp_path, *types)
    shutil.copy(LOG, f"{saved}.labels.jsonl")
    answers = opened(saved)
    assert {SHUFFLED[row]: y for row, y in typed(answers).items()} == {
        r: f"row {r}" for r in LABELLED
    }
    assert [SHUFFLED[row] for row in answers.record.audited] == audited
    assert answers.rows.match(answers.rows.latest[0]).changed.keys() >= {"long id", "x"}


@pytest.mark.slow
@needs_libreoffice
@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared tables")
def test_penguins_from_no_label_to_accepted_rows_with_a_save_and_a_sort_between(cli, tmp_path):
    table = read_table(SHARED / "penguins_raw.csv", "Species")
    at, rows = table.label, table.rows

    def name_of(row):
        return row[0], int(float(row[1])), row[6]

    truth = {name_of(row): row[at] for row in rows}
    names, rows = table.names, [[*row[:at], "", *row[at + 1 :]] for row in rows]
    for step, options in enumerate([["-n", "15"], ["-n", "15"], ["-n", "150", "--audit"], None]):
        save([names, *sorted(rows, key=lambda row: row[9 + step])])
        shutil.move(through_libreoffice("t.csv", tmp_path, "xlsx", "csv"), "t.csv")
        rows = read_table(Path("t.csv"), "Species").rows
        if step:
            cli("tell", through_libreoffice("b.csv", tmp_path, "xlsx"), label="Species")
        if options:
            header, *batch = cli("ask", *options, label="Species")[0]
            filled = ([*r[: at + 1], truth[name_of(r[1:])], *r[at + 2 :]] for r in batch)
            save([header, *filled], "b.csv")
    assert "180 of 344 rows, 150 of them" in cli("report", label="Species")[0]
    done = [row[1:] for row in cli("predict", "--accept", "0.9", label="Species")[0][1:]]
    assert all(row[at] in ("", truth[name_of(row)]) for row in done)
    accepted = [row[-2] == truth[name_of(row)] for row in done if row[-3] == "yes"]
    assert len(accepted) > 100 and np.mean(accepted) >= 0.9
