"""Tables whose rows have several labels, through the commands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import AS_GERMAN_CSV, needs_libreoffice, opened, runner, save, through_libreoffice

import fastmocu as fm
from fastmocu.__main__ import main
from fastmocu._app.page.classes import ClassList
from fastmocu._tables.table import read_table
from fastmocu._tables.tag_cells import names_in

X = np.random.default_rng(0).uniform(0, 10, (200, 2)).round(2).tolist()
TAGS = [["Wide"] * (x > 5) + ["tall one"] * (y > 6) for x, y in X]
FORMS = {
    "bar": lambda tags: "|".join(tags) or "none",
    "semicolon": lambda tags: "; ".join(tags) or "-",
    "lines": lambda tags: "\n".join(tags) or "no tag",
    "json": json.dumps,
    "python": repr,
    "studio": lambda tags: tags[0] if len(tags) == 1 else json.dumps({"choices": tags}),
}
BAR = FORMS["bar"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write()
    return runner(capsys)


def write(n=60, form=BAR, cells=(), more=None):
    labels = {i: form(TAGS[i]) for i in range(n)} | dict(cells)
    extra = [["llm"], *([cell] for cell in more)] if more else [[]] * 201
    rows = [["x", "y", "kind"], *([*X[i], labels.get(i, "")] for i in range(200))]
    save([row + own for row, own in zip(rows, extra, strict=True)])


def column(rows, name):
    return [row[rows[0].index(name)] for row in rows[1:]]


def fill(rows, name="b.csv", form=BAR):
    at = rows[0].index("kind")
    save([rows[0], *([*r[:at], form(TAGS[int(r[0]) - 2]), *r[at + 1 :]] for r in rows[1:])], name)
    return name


def share_right(cells, form=BAR):
    return np.mean([cell in (form(t), form(t[::-1])) for cell, t in zip(cells, TAGS, strict=True)])


@pytest.mark.parametrize("form", FORMS)
def test_tags_are_read_and_written_in_the_tables_form(run, form):
    write(form=FORMS[form])
    rows, notes = run("predict", "--tags", "--probabilities")
    assert "Found 60 labels" in notes and "probability of tall one" in rows[0]
    assert share_right(column(rows, "final kind"), FORMS[form]) > 0.9
    assert column(rows, "source") == ["person"] * 60 + ["model"] * 140
    assert form == "lines" or "--tags" in run("predict", status=1)[1]


def test_without_the_option_declared_classes_name_it_too(run):
    assert "--tags" in run("ask", "--classes", "Wide", "tall one", "none", status=1)[1]


def test_spellings_order_and_gaps_do_not_matter(run):
    write(
        0, cells=enumerate(["a|bb cc", " BB_CC ; A;", '["bb cc", "a", "a"]', "None", "", "?", "[]"])
    )
    answers = opened(tags=True)
    both = ("a", "bb cc")
    assert [answers.value(i) for i in range(7)] == [both, both, both, (), None, "?", ()]
    assert names_in("['a' 'b c']") == ["a", "b c"]
    assert names_in("[1, 12]") == ["1", "12"] and names_in(["a;b"]) == ["a;b"]


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        (["a, b", "a"], [], "may be one tag or several"),
        (["a|b", "a, b"], [], "may be one tag or several"),
        (["[1, 0, 0]", "b"], [], "a 0 or 1 for each tag"),
        (["a|none", "b"], [], "must stand alone"),
        (["a|?", "b"], [], "must stand alone"),
        (["a|c", "b"], ["--classes", "a", "b"], "'c' (row 2) is none of the --classes"),
        (["[[0, 5, 'PER'], [7, 9, 'LOC']]", "b"], [], "marks a part of its row"),
        (["a", "NA"], [], "may mean no label"),
        (["a"], ["--numeric"], "--tags cannot be given"),
        (["a"], ["--find", "a|b"], "one tag"),
    ],
)
def test_unclear_cells_and_options_are_refused(run, cells, options, words):
    write(0, cells=enumerate(cells))
    assert words in run("ask", "--tags", *options, status=1)[1]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_lists_stay_lists(run, suffix):
    records = [{"x": x, "y": y, "kind": TAGS[i] if i < 60 else None} for i, (x, y) in enumerate(X)]
    if suffix == ".jsonl":
        Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    else:
        pytest.importorskip("pandas").DataFrame(records).to_parquet("t.parquet")
    table = {"table": f"t{suffix}"}
    run("tell", fill(run("ask", "--tags", **table)[0]), "--tags", **table)
    assert "Found 70 labels" in run("predict", "--tags", "--out", f"o{suffix}", **table)[1]
    found = read_table(Path(f"o{suffix}"), "kind")
    assert sum(isinstance(cell, list) for cell in found.column(found.label)) == 70
    assert share_right(found.column(found.position("final kind")), list) > 0.9


def test_label_studios_tasks(run):
    def task(i, *answers):
        results = ([{"from_name": "kind", "value": {"choices": y}}] * bool(y) for y in answers)
        return {"id": i, "data": {"x": i}, "annotations": [{"result": own} for own in results]}

    tasks = [task(0, ["a", "b;c"], ["b;c", "a"]), task(1, []), task(2), task(3, ["a"])]
    Path("t.json").write_text(json.dumps(tasks))
    assert list(map(opened("t.json", tags=True).value, range(4))) == [
        ("a", "b;c"),
        (),
        None,
        ("a",),
    ]
    assert list(opened("t.json").record.by_row) == [0, 3]
    Path("t.json").write_text(json.dumps([task(0, [], [], ["a"]), task(1, ["a"], []), tasks[3]]))
    assert list(map(opened("t.json", tags=True).value, range(3))) == [(), None, ("a",)]
    assert list(map(opened("t.json").value, range(3))) == ["a"] * 3
    flat = [["x", "kind", "annotation_id", "annotator", "lead_time"], [0, "a", 1, 1, 2]]
    save([*flat, [1, "", 2, 1, 2], [2, "", "", "", ""]], "s.csv")
    assert list(map(opened("s.csv", tags=True).value, range(3))) == [("a",), (), None]
    (answers := opened("s.csv", tags=True)).tell({0: None}, overrule=True)
    assert answers.table().column(1) == ["?", "", ""]  # left empty, it would have no tag


def test_a_row_with_no_tag_survives_doccanos_empty_lists(run):
    rows = (
        {"id": i, "text": X[i][0], "label": TAGS[i] * (i < 9), "Comments": []} for i in range(50)
    )
    Path("d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    where, given = {"table": "d.jsonl", "label": "label"}, sum(map(bool, TAGS[:9]))
    rows, notes = run("ask", "--tags", "-n", "2", **where)
    assert f"Found {given} labels" in notes and "and ['none'] for a row" in notes
    rows[1][3], rows[2][3] = "[]", "none"
    run("tell", save(rows, "b.csv"), "--tags", **where)
    run("predict", "--tags", "--out", "o.jsonl", **where)
    assert len(opened("o.jsonl", "label", tags=True).record.by_row) == given + 2
    assert len(opened("o.jsonl", "final label", tags=True).record.by_row) == 50


@pytest.mark.parametrize("tool", ["doccano", "doccano with a log", "Label Studio"])
def test_apply_reads_every_part_of_an_export_as_it_reads_the_first(run, tune, tool):
    rows = [{"id": i, "x": x, "y": y} for i, (x, y) in enumerate(X[:12])]
    where = {"table": "new.jsonl", "label": "label"}
    for i, row in enumerate(rows):  # the odd ones were found to have no tag
        if tool == "Label Studio":
            row |= {"label": "", "annotation_id": i % 2 or "", "annotator": 1, "lead_time": 2}
        else:
            row |= {"text": "", "label": ["none"] * (i % 2), "Comments": []}
    Path("new.jsonl").write_text("\n".join(map(json.dumps, rows)))
    save([["x", "y", "label"], *([*X[i], BAR(TAGS[i])] for i in range(60))], "old.csv")
    run("predict", "--tags", "--save", "m.zip", table="old.csv", label="label")
    if "log" in tool:
        run("ask", "--tags", "-n", "1", **where)
    tune(applied_rows=4)
    assert main(["apply", "m.zip", "new.jsonl", "--out", "o.csv"]) == 0
    found = read_table(Path("o.csv"), "source")
    assert found.column(found.label) == ["model", "person"] * 6


def test_numbered_tags_stay_numbers_and_one_tag_is_enough(run):
    write(form=lambda tags: json.dumps([len(tag) for tag in tags]))
    assert set(column(run("predict", "--tags")[0], "final kind")) == {"[]", "[4]", "[8]", "[4, 8]"}
    write(form=lambda tags: "Wide" if "Wide" in tags else "none", more=["none"] * 200)
    rows = run("predict", "--tags", "--classes", "Wide", "none", "--guess", "llm")[0]
    assert set(column(rows, "final kind")) == {"Wide", "none"}


def test_from_no_labels_to_a_report_and_a_finished_model(run, capsys):
    write(0)
    for more in [[]] * 4 + [["--audit", "-n", "80"]]:
        rows, notes = run("ask", "--tags", *more)
        run("tell", fill(rows, form=FORMS["semicolon"]), "--tags")
    assert "Write tags as in one|other, and none for" in notes
    report = run("report", "--tags")[0]
    assert "get just the right tags" in report and "'Wide' is on" in report and "recall" in report
    answers = opened(tags=True)
    ClassList(answers, answers._task).rename("Wide", "a broad one", None)
    rows = run("predict", "--tags", "--accept", "0.8", "--save", "m.zip")[0]
    final = column(rows, "final kind")
    assert share_right([cell.replace("a broad one", "Wide") for cell in final]) > 0.95
    assert "yes" in column(rows, "accepted")
    assert fm.Learner.load("m.zip").model.classes.tolist() == ["a broad one", "tall one"]

    new = [["y", "x", "kind"], [9, 9, ""], [1, 1, ""], [1, 9, ""], [1, 1, "TALL ONE; wide"]]
    assert main(["apply", "m.zip", save(new, "n.csv"), "--accept", "0.8", "--out", "o.csv"]) == 0
    found = read_table(Path("o.csv"), "final kind")
    both = ["a broad one; tall one", "tall one; a broad one"]
    assert found.column(found.label) == [both[0], "none", "a broad one", both[1]]


def test_an_empty_cell_of_a_batch_is_no_label(run):
    rows = run("ask", "--tags", "-n", "3")[0]
    rows[1][-1], rows[2][-1] = "none", "?"
    notes = run("tell", save(rows, "b.csv"), "--tags")[1]
    assert "Took 1 label and 1 skip" in notes and "write none" in notes
    assert [opened(tags=True).value(int(row[0]) - 2) for row in rows[1:]] == [(), "?", None]


def test_merged_tags_count_once(run):
    write(cells={60: "broad|Wide", 61: "broad"})
    answers = opened(tags=True)
    classes = ClassList(answers, answers._task)
    classes.merge("broad", "Wide", None)
    assert answers.value(60) == answers.value(61) == ("wide",)
    assert column(run("predict", "--tags")[0], "kind")[60:62] == ["Wide", "Wide"]
    for name in ("none", "a|b", "a, b"):
        with pytest.raises(ValueError, match="no tag, or as several"):
            classes.add(name, True, None)


def test_guesses_and_a_certificate(run):
    loose = [", ".join(tags).upper() + "." if tags else "None" for tags in TAGS]
    write(0, more=["", "I cannot say", *loose[2:]])
    options = "--tags", "--guess", "llm", "--certify", "0.9"
    rows, notes = run("predict", *options, "--save", "m.zip")
    assert "1 guess is no class" in notes
    assert share_right(map(str.lower, column(rows, "final kind")), lambda t: BAR(t).lower()) > 0.97
    while len(rows := run("ask", *options, "-n", "20")[0]) > 1:
        run("tell", fill(rows), *options)
    assert "You can stop labelling: at least 90%" in run("report", *options)[0]
    assert len(opened(tags=True).record.by_row) <= 100
    assert main(["apply", "m.zip", "t.csv", "--out", "o.csv"]) == 0


def test_find_and_a_team(run):
    rows = run("ask", "--tags", "--find", "TALL one")[0]
    assert all(float(y) > 6 for y in column(rows, "y"))
    careless = [BAR(TAGS[(7 * i) % 200]) for i in range(200)]
    votes = [[*X[i], BAR(TAGS[i]), BAR(TAGS[i][::-1]), careless[i]] for i in range(60, 140)]
    run("tell", save([["x", "y", "first", "second", "third"], *votes], "b.csv"), "--tags")
    report = run("report", "--tags")[0]
    assert "Far less accurate than the others: 'third'" in report
    assert share_right(column(run("predict", "--tags")[0], "final kind")) > 0.95


@pytest.mark.slow
@needs_libreoffice
@pytest.mark.parametrize("form", ["semicolon", "json"])
@pytest.mark.parametrize("types", [["xlsx"], ["ods", AS_GERMAN_CSV]])
def test_a_persons_batch_goes_through_a_spreadsheet(run, tmp_path, form, types):
    rows = run("ask", "--tags", "-n", "20", "--who", "first")[0]
    saved = through_libreoffice(fill(rows, form=FORMS[form]), tmp_path, *types)
    assert "Took 20 labels" in run("tell", saved, "--tags", "--who", "first")[1]
    votes = {y.row: set(y.value) for y in opened(tags=True).record.labels if y.voter == "first"}
    assert votes == {int(r[0]) - 2: set(map(str.lower, TAGS[int(r[0]) - 2])) for r in rows[1:]}


@pytest.mark.parametrize("label", ["kind", "topics"])
def test_a_log_of_version_2_opens(run, label):
    """One column has an audit and a renamed class. The other has tags, with votes and draws."""
    data = Path(__file__).parent / "data"
    for name in ("table-v2.csv", "table-v2.csv.labels.jsonl"):
        shutil.copy(data / name, name.replace("table-v2", "t"))
    record = opened(label=label, tags=label == "topics").record
    found = [[y.row, y.value, y.voter] for y in record.labels], sorted(record.drawn)
    assert json.loads(json.dumps(found)) == json.loads((data / "table-v2.json").read_text())[label]
    options = ["--tags", "--certify", "0.8"] * (label == "topics")
    assert "from a random audit" in run("report", *options, label=label)[0]
