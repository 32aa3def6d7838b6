"""`ask` and `predict`, on tables as people save them."""

import csv
import datetime
import io
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from fastmocu.__main__ import main

pd = pytest.importorskip("pandas")
openpyxl = pytest.importorskip("openpyxl")
for library in ("chardet", "pyarrow", "python_calamine"):
    pytest.importorskip(library)

SHARED = Path(__file__).parents[2] / "shared" / "data" / "tables"

rng = np.random.default_rng(0)
HEADER = ["id", "length", "mass", "place", "seen", "kind"]
TRUTH = ["small", "large"] * 15
ROWS = [
    [
        f"{i:03}",
        f"{rng.normal(3 + 4 * (i % 2), 0.5):.2f}",
        str(rng.integers(800, 1500)),
        ["Orléans", "Nice", "Pau"][i % 3],
        f"2024-03-{i + 1:02}",
        TRUTH[i] if i < 8 else "",
    ]
    for i in range(30)
]


def as_text(rows, separator=","):
    lines = io.StringIO()
    csv.writer(lines, delimiter=separator, lineterminator="\n").writerows(rows)
    return lines.getvalue()


def changed(column, cells):
    """The table with these cells of one column, by position, or with a function of each."""
    at = HEADER.index(column)
    new = dict(enumerate(cells(row[at]) for row in ROWS)) if callable(cells) else cells
    return [HEADER, *([*r[:at], new.get(i, r[at]), *r[at + 1 :]] for i, r in enumerate(ROWS))]


TEXT = as_text([HEADER, *ROWS])
COMMAS = as_text(changed("length", lambda cell: cell.replace(".", ",")), ";")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command on `content` in an empty folder; return its status, rows and error output."""
    monkeypatch.chdir(tmp_path)

    def call(command, content=TEXT, *more, name="t.csv", label="kind"):
        if content is not None:
            content = as_text(content) if isinstance(content, list) else content
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        before = Path(name).read_bytes()
        status = main([command, name, "--label", label, *more])
        assert Path(name).read_bytes() == before
        out, err = capsys.readouterr()
        separator = next((s for s in ";\t|" if out.startswith(f"row{s}")), ",")
        return status, list(csv.reader(io.StringIO(out), delimiter=separator)), err

    return call


def predictions(result):
    status, rows, err = result
    assert status == 0, err
    return [[row[-4], row[-3].replace(",", ".")] for row in rows[1:]]


def test_ask_prints_open_rows_as_they_are_and_says_how_it_read(cli):
    status, (header, *rows), err = cli(
        "ask", changed("kind", {8: " ? "}), "-n", "25", "--ignore", "ID"
    )
    assert (status, header) == (0, ["row", *HEADER])
    assert sorted(rows) == sorted([str(i + 2), *ROWS[i]] for i in range(9, 30))
    for line in (
        "id: ignored",
        "length: numbers",
        "place: 3 categories",
        "seen: dates",
        "large: 4",
    ):
        assert f"  {line}\n" in err
    assert "1 skipped and 21 unlabelled" in err and "21 rows left" in err


def test_ask_with_no_labels_and_with_all(cli):
    assert len(cli("ask", changed("kind", lambda _: ""))[1]) == 11
    assert cli("ask", changed("kind", dict(enumerate(TRUTH))))[:2] == (0, [["row", *HEADER]])


def test_predict_adds_a_label_and_a_probability_to_every_row(cli):
    _, (header, *rows), _ = cli("predict", TEXT, "--ignore", "id", "seen")
    assert header == ["row", *HEADER, "predicted kind", "probability", "final kind", "source"]
    assert [row[1:-3] for row in rows] == [[*r, y] for r, y in zip(ROWS, TRUTH, strict=True)]
    assert all(0.5 < float(row[-3]) < 1 for row in rows)


FORMS = {
    "tabs in UTF-16": as_text([HEADER, *ROWS], "\t").encode("utf-16"),
    "UTF-16 without a byte-order mark": TEXT.encode("utf-16-le"),
    "Windows-1252": TEXT.encode("cp1252"),
    "byte-order mark and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "decimal commas": COMMAS,
    "quoted decimal commas": changed("length", lambda cell: cell.replace(".", ",")),
    "thousands points": re.sub(r";1(\d{3});", r";1.\1;", COMMAS),
    "thousands commas": changed("mass", lambda cell: f"{int(cell):,}"),
    "titles": "kind\nBirds; all, of 2024\n\n" + TEXT,
    "blank rows": TEXT.replace("\n", "\n\n,,,,,\n  \n"),
    "spaces": TEXT.replace(",", ", "),
    "no last separator": TEXT.replace(",\n", "\n"),
    "an extra separator": TEXT.replace("\n", ",\n"),
    "label spellings": changed("kind", {2: " SMALL", 3: "Large\xa0"}),
    "NA for no label": changed("kind", lambda cell: cell or "NA"),
    "failed formulas for no label": changed("kind", {8: "#REF!", 9: "#DIV/0!", 10: "#NAME?"}),
    "invisible characters": changed("kind", {2: "small\u200b", 3: "large\0", 9: "\ufeff"}),
    "two files joined": TEXT + "\ufeff" + as_text([HEADER]).upper(),
    "a decomposed accent": changed("place", {0: "Orle\u0301ans"}),
    "totals and a note": TEXT + "Total,150.1,30000,,,\n\nSource: a survey\n",
    "two parts": [HEADER, *ROWS[:9], HEADER, *ROWS[9:]],
    "a unit": changed("length", lambda cell: f"{cell} {'kg' if cell > '7' else 'kgs'}"),
    "a currency": changed("mass", lambda cell: f"USD {int(cell):,}.00"),
    "short American dates": changed("seen", lambda cell: f"03/{cell[-2:]}/24"),
    "a survey's second header": [HEADER, ["", "", "", "Response", "", "Response"], *ROWS],
    "a row of units": [HEADER, ["", "mm", "g", "", "", ""], *ROWS],
    "a nameless index": [["", *HEADER], *([str(i * i), *row] for i, row in enumerate(ROWS))],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_predicts_the_same(cli, form):
    assert predictions(cli("predict", FORMS[form])) == predictions(cli("predict"))


def test_utf_8_is_never_taken_for_another_encoding(cli):
    rows = cli("predict", "text,kind\n\u2103 \xb5m,Orléans\n")[1]
    assert rows[1][1:3] == ["\u2103 \xb5m", "Orléans"]


def test_row_numbers_are_a_spreadsheets(cli):
    _, first, *others = changed("place", {0: "two\nlines"})
    text = "sep=,\n" + as_text([["A title"], [], HEADER, first, [], *others])
    rows = cli("predict", text)[1]
    assert [int(row[0]) for row in rows[1:]] == [4, *range(6, 35)]
    assert rows[1][4] == "two\nlines"


def test_workbooks_and_parquet_predict_the_same(cli):
    expected = predictions(cli("predict"))
    typed = [
        [i, float(length), int(mass), place, datetime.date.fromisoformat(seen), kind or None]
        for i, length, mass, place, seen, kind in ROWS
    ]
    pd.DataFrame(typed, columns=HEADER).to_parquet("t.parquet")
    assert predictions(cli("predict", None, name="t.parquet")) == expected
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Birds")
    for row in [[], [], HEADER, *typed]:
        sheet.append([None, *row])
    book.save("t.XLSX")
    result = cli("predict", None, name="t.XLSX")
    assert predictions(result) == expected
    assert result[1][1][:6] == ["4", "000", str(typed[0][1]), *ROWS[0][2:5]]
    assert "sheet 'Birds'" in result[2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({9: "#REF!"}, "'#REF!' (row 11) counts as unlabelled"),
        ({9: "None"}, "'None' (row 11) counts as a class"),
        ({9: "small."}, "small: 5 (also as 'small.')"),
        ({9: "can't", 10: "can\u2019t"}, "can't: 2"),
        ({9: "Small"}, "small: 5 (also as 'Small')"),
        ({9: "1", 10: "1.0"}, "1: 2 (also as '1.0')"),
        ({9: "1", 10: "1,00", 11: "1,000"}, "1: 2 (also as '1,00')"),
        ({9: "+ve", 10: "'+ve"}, "+ve: 2"),
        ({9: "very low", 10: "Very_low"}, "very low: 2"),
        ({9: "top up", 10: "topup"}, "'top up' (row 11) and 'topup' (row 12) count as two"),
        ({9: "smalll"}, "'smalll' (row 11) counts as a class. If it is a slip for 'small'"),
        ({9: "??"}, "'??' (row 11) counts as a class"),
    ],
)
def test_doubtful_labels_are_reported(cli, cells, message):
    status, _, err = cli("predict", changed("kind", cells))
    assert status == 0 and err.count(message) == 1


REFUSED = {
    "column 'length' has 'about 3' in row 6, among numbers": changed("length", {4: "about 3"}),
    "'high' in row 6, among": changed("mass", {i: str(i % 3) for i in range(30)} | {4: "high"}),
    "a number with a unit": changed(
        "length", lambda cell: f"{cell} {'cm' if cell > '7' else 'mm'}"
    ),
    "stray byte in 'N\ufffdce'": TEXT.encode().replace(b"Nice", b"N\xeece", 1),
    "end its name in .jsonl": '{"a": 1, "kind": "b"}\n',
    "Use one decimal mark": changed("length", {4: "3,5"}),
    "decimals or thousands": "n;kind\n1.250;a\n900;b\n",
    "row 6 has 7 cells, but the header has 6": TEXT.replace("004,", "0,04,"),
    "row 6 has a quotation mark": TEXT.replace("004,", '"004,'),
    "2 columns are called 'kind'": TEXT.replace("length", "kind"),
    "Did you mean 'kinds'? The columns are 'id', 'length',": "Title\n"
    + COMMAS.replace("kind", "kinds"),
    "The columns are 'a', 'b', in row 1": "a,b\n1,kind\n2,other\n",
    "no rows below": as_text([HEADER]),
    "it is empty": "\n\n",
    "it is not text": b"PK\x03\x04",
    "no labels yet": changed("kind", lambda _: ""),
    "measurements": changed("kind", {i: f"{i}.5" for i in range(30)}),
    "look like measurements": changed("kind", dict(enumerate(map(str, range(3, 39, 3))))),
    "'small; large' (row 11) looks like several tags": changed("kind", {9: "small; large"}),
    "row 6 looks like 3 rows": TEXT.replace("004,", '"004,').replace("006,", '006",'),
    "no column is left": "kind\na\nb\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_doubtful_file_is_refused_with_the_cause(cli, cause):
    status, rows, err = cli("predict", REFUSED[cause])
    assert (status, rows) == (1, [])
    assert err.splitlines()[-1].startswith("fastmocu: error: ") and cause in err


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_damaged_file_is_named(cli, name):
    status, _, err = cli("ask", name=name)
    assert status == 1 and f"{name}: " in err and "damaged" in err


def test_labels_of_one_class_give_no_certainty(cli):
    found = predictions(cli("predict", changed("kind", dict.fromkeys(range(1, 8), ""))))
    assert found == [["small", "0.6667"]] * 30


def test_a_misspelt_ignored_column_lists_the_real_ones(cli):
    assert "Did you mean 'place'? The columns are 'id'" in cli("ask", TEXT, "--ignore", "plaice")[2]


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "portalocker", None)
    assert "'tables' extra" in cli("ask")[2]


def test_features_stand_in_for_the_columns(cli):
    features = rng.normal(0, 0.1, (30, 3)) + np.arange(30)[:, None] % 2
    np.save("f.npy", features)
    result = cli("predict", changed("length", {4: "about 3"}), "--features", "f.npy")
    assert [label for label, _ in predictions(result)] == TRUTH
    np.save("f.npy", features[1:] + 1)
    assert "must be (30, features)" in cli("ask", TEXT, "--features", "f.npy")[2]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize("source", ["t.csv", "f.npy"])
def test_out_never_replaces_an_input(cli, source, link):
    np.save("f.npy", np.eye(30))
    Path("t.csv").write_bytes(TEXT.encode())
    before = Path(source).read_bytes()
    if link:
        link(source, "out.csv")
    status, _, err = cli("ask", None, "--features", "f.npy", "--out", "out.csv" if link else source)
    assert status == 1 and "never written to" in err
    assert Path(source).read_bytes() == before


def test_an_output_that_cannot_be_written_leaves_the_old_one(cli):
    assert "must end in" in cli("ask", TEXT, "--out", "out.json")[2]
    assert "does not exist" in cli("ask", TEXT, "--out", "absent/out.csv")[2]
    Path("out.xlsx").write_text("old")
    assert "32,767" in cli("predict", changed("place", {0: "x" * 40_000}), "--out", "out.xlsx")[2]
    assert Path("out.xlsx").read_text() == "old"
    assert sorted(os.listdir()) == ["out.xlsx", "t.csv"]


RISKY = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "#N/A", "-2.5", "-2,5", "007", "a\x1b[2Jb"]


@pytest.mark.parametrize("out", [None, "o.csv", "o.tsv", "o.xlsx", "o.parquet"])
def test_text_stays_text(cli, out):
    table = changed("id", dict(enumerate(RISKY)))
    table[0] = ["=id", *HEADER[1:]]
    table[1][-1] = "=\x1b[2J"
    status, rows, err = cli("predict", table, "--ignore", "=id", *(["--out", out] if out else []))
    assert status == 0 and "\x1b" not in err
    expected = ["=id", *RISKY]
    if out == "o.parquet":
        frame = pd.read_parquet(out)
        written = [frame.columns[1], *frame.iloc[:, 1]]
    elif out == "o.xlsx":
        sheet = openpyxl.load_workbook(out).active
        assert {cell.data_type for row in sheet for cell in row} <= {"s", "n"}
        written = [cell.value for cell in sheet["B"]]
    else:
        if out:
            with open(out, newline="", encoding="utf-8-sig") as file:
                rows = list(csv.reader(file, delimiter="," if out == "o.csv" else "\t"))
        written, expected[:6] = [row[1] for row in rows], [f"'{cell}" for cell in expected[:6]]
    if out in (None, "o.xlsx"):
        expected[-1] = r"a\x1b[2Jb"
    assert written[: len(expected)] == expected


def test_added_columns_do_not_take_the_users_names(cli):
    header = cli("predict", TEXT.replace("id,length", "Row,probability"))[1][0]
    assert (header[0], header[-3]) == ("row 2", "probability 2")


def test_a_repeated_warning_is_printed_once_with_a_count(cli):
    err = cli("ask", [HEADER, *(each for row in ROWS for each in (row, HEADER))])[2]
    assert err.count("left out") == 1 and "the header again (and 29 more like it)" in err


def test_doubtful_cells_of_other_columns_are_reported(cli):
    err = cli("ask", changed("place", {4: "Nice."}))[2]
    assert "'Nice' (row 3) and 'Nice.' (row 6) count as two categories" in err
    assert "with gaps ('#DIV/0!' is a gap)" in cli("ask", changed("mass", {4: "#DIV/0!"}))[2]


@pytest.mark.parametrize(
    "written",
    [
        lambda n: f"{n // 60}:{n % 60:02}",
        lambda n: datetime.time(0, *divmod(n, 60)),
        lambda n: datetime.timedelta(hours=n),
    ],
)
def test_times_and_durations_are_numbers(cli, written):
    header, *rows = changed("mass", lambda cell: written(int(cell)))
    pd.DataFrame(rows, columns=header).to_parquet("t.parquet")
    result = cli("predict", None, name="t.parquet")
    assert predictions(result) == predictions(cli("predict"))
    assert "mass: numbers (times)" in result[2]


@pytest.mark.parametrize("out", ["o.csv", "o.xlsx", "o.parquet", "o.jsonl"])
def test_earlier_predictions_are_not_learned_from(cli, out):
    expected = predictions(cli("predict"))
    cli("predict", TEXT, "--out", out)
    cli("predict", None, "--out", f"again.{out}", name=out)
    for name in (out, f"again.{out}"):
        assert predictions(cli("predict", None, name=name)) == expected


@pytest.mark.parametrize(("command", "typed"), [("ask", "large"), ("predict", "?")])
def test_labels_typed_into_the_output_are_not_overwritten(cli, command, typed):
    assert [cli(command, TEXT, "--out", "o.xlsx")[0] for _ in range(2)] == [0, 0]
    book = openpyxl.load_workbook("o.xlsx")
    cells = next(row for row in book.active if row[6].value is None)
    cells[6].value, n = typed, cells[0].value
    book.save("o.xlsx")
    before = Path("o.xlsx").read_bytes()
    status, _, err = cli(command, TEXT, "--out", "o.xlsx")
    assert status == 1 and f"a label for row {n} that the table lacks" in err
    assert Path("o.xlsx").read_bytes() == before
    assert cli(command, changed("kind", {n - 2: typed}), "--out", "o.xlsx")[0] == 0


RECORDS = [
    {"id": i, "length": float(length), "mass": int(mass), "place": place, "seen": seen}
    | ({"kind": kind} if kind else {})
    for i, length, mass, place, seen, kind in ROWS
]


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_json_lines_predict_the_same_and_are_numbered_by_line(cli):
    records = [*RECORDS[:-1], dict(reversed(RECORDS[-1].items())) | {"kind": []}]
    result = cli("predict", as_lines(records).replace("\n", "\r\n\n", 1), name="t.jsonl")
    assert predictions(result) == predictions(cli("predict"))
    assert [row[0] for row in result[1][:3]] == ["row", "1", "3"]


def test_json_lines_are_written_with_their_types(cli):
    records = [r | {"more": {"tags": [1, "=é\ud83d"]}} for r in RECORDS]
    cli("predict", as_lines(records), "--ignore", "more", "--out", "o.jsonl", name="t.jsonl")
    written = list(map(json.loads, Path("o.jsonl").read_bytes().splitlines()))
    for n, (record, line) in enumerate(zip(records, written, strict=True), 1):
        assert line.items() >= ({"row": n, "kind": None} | record).items()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"kind": "a"', "line 31 is not one whole JSON object"),
        ("[1, 2]", "line 31 is not one whole JSON object"),
        ('{"kind": "a", "kind": "b"}', "it has 'kind' twice"),
        ('{"Kind": "a"}', "the key 'kind' and some 'Kind'"),
    ],
)
def test_a_bad_line_of_json_is_named(cli, line, cause):
    status, _, err = cli("ask", as_lines(RECORDS) + line, name="t.jsonl")
    assert status == 1 and cause in err


@pytest.mark.parametrize("out", [None, "o.csv", "o.xlsx", "o.parquet"])
def test_half_a_character_is_written_as_an_escape(cli, out):
    lines = as_lines([RECORDS[0] | {"place": "a\ud83d"}, *RECORDS[1:]])
    rows = cli("predict", lines, *(["--out", out] if out else []), name="t.jsonl")[1]
    assert r"a\ud83d" in (cli("predict", None, name=out)[1] if out else rows)[1]


def test_bookkeeping_columns_are_named_and_no_others(cli):
    assert "warning" not in cli("ask", TEXT, "--ignore", "id")[2]
    extra = [[*row, 9**9 + 7 * i, f"{i}.5" * bool(row[-1])] for i, row in enumerate(ROWS)]
    err = cli("ask", [[*HEADER, "tweet_id", "lead_time"], *extra])[2]
    assert err.count("id: not used, as it only identifies rows") == 2
    assert "lead_time: not used, as it is filled in only on labelled rows" in err


def test_a_cell_may_have_several_lines(cli):
    assert "stray" not in cli("ask", changed("place", {4: "two,\nlines"}))[2]


def test_a_workbook_gives_its_visible_sheet_and_its_formula_errors(cli):
    book = openpyxl.Workbook()
    hidden, visible = book.active, book.create_sheet("Now")
    hidden.sheet_state, book.active = "hidden", 1
    for row in [HEADER, *ROWS[:9]]:
        hidden.append(row)
    for row in [[], *changed("mass", {4: "#DIV/0!"})]:
        visible.append([None, *row])
    book.save("t.xlsx")
    err = cli("ask", None, name="t.xlsx")[2]
    assert "30 rows of t.xlsx (sheet 'Now')" in err and "has that column too" not in err
    assert "column 'mass' has the formula error '#DIV/0!' in row 7" in err


def test_a_written_workbook_reads_back_as_it_was(cli):
    days = [datetime.date(1850, 3, 1), datetime.date(1900, 2, 28), datetime.date(2020, 1, 2)]
    names = ["img_x0100_y0200.png", "_x005F_x0041_", "a\rb"]
    pd.DataFrame({"day": days, "file": names, "kind": ["a", "b", None]}).to_parquet("t.parquet")
    cli("predict", None, "--out", "o.xlsx", name="t.parquet")
    again = [row[2:4] for row in cli("predict", None, name="o.xlsx")[1]]
    assert again == [row[1:3] for row in cli("predict", None, name="t.parquet")[1]]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the tables are not here")
def test_twenty_asked_labels_classify_the_penguins(cli):
    frame = pd.read_csv(SHARED / "penguins_raw.csv", dtype=str, keep_default_na=False)
    truth, frame["Species"] = frame["Species"].copy(), ""
    ignore = ["--ignore", "studyName", "Sample Number", "Individual ID", "Comments"]
    for _ in range(2):
        rows = cli("ask", frame.to_csv(index=False), *ignore, label="Species")[1]
        asked = [int(row[0]) - 2 for row in rows[1:]]
        frame.loc[asked, "Species"] = truth[asked]
    found = predictions(cli("predict", frame.to_csv(index=False), *ignore, label="Species"))
    assert (truth == [label for label, _ in found]).mean() >= 0.95


def measured(write=str):
    """The table with twice the length as the label of its first twelve rows."""
    return changed(
        "kind", {i: write(2 * float(r[1])) if i < 12 else "" for i, r in enumerate(ROWS)}
    )


@pytest.mark.parametrize("write", [str, lambda x: f"{x} kg", lambda x: str(x).replace(".", ",")])
def test_numeric_labels_give_numbers_with_intervals(cli, write):
    status, rows, _ = cli("predict", measured(write), "--numeric", "--ignore", "id")
    assert status == 0 and rows[0][-5:-2] == ["predicted kind", "low", "high"]
    length, guess, low, high = np.array([[row[2], *row[-5:-2]] for row in rows[1:]], float).T
    assert abs(guess - 2 * length).mean() < 0.5 and (low < guess).all() and (guess < high).all()
    err = cli("ask", rows, "--numeric")[2]
    assert err.count("as 'predict' added it") == 6


def test_a_limit_and_a_class_to_find(cli):
    rows = cli("predict", measured(), "--above", "10")[1]
    assert [row[-4] for row in rows[1:]] == ["below", "above"] * 15
    for content, options in [(TEXT, ["LARGE"]), (measured(), ["above", "--above", "10"])]:
        rows = cli("ask", content, "-n", "5", "--find", *options)[1]
        assert [float(row[2]) > 5 for row in rows[1:]] == [True] * 5
    assert "No row has the label 'huge' yet" in cli("ask", TEXT, "--find", "huge")[2]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TEXT, ["--numeric"], "'small' in row 2"),
        (changed("kind", dict.fromkeys(range(8), "inf")), ["--numeric"], "finite"),
        (changed("kind", lambda cell: cell and f"1 {cell}"), ["--numeric"], "row 2"),
        (measured(), ["--numeric", "--find", "3"], "needs --above"),
    ],
)
def test_numeric_labels_that_cannot_be_read(cli, content, options, message):
    status, rows, err = cli("ask", content, *options)
    assert status == 1 and not rows and message in err.splitlines()[-1]
