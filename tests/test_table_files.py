"""Files as databases, spreadsheets and labelling tools export them, read and written."""

import json
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from commands import SHARED, opened, runner, save, typed

from fastmocu._app.cli.rows_out import write_rows
from fastmocu._tables.labels import Answer, ClassColumn
from fastmocu._tables.table import read_table, table_parts
from fastmocu._tables.writing import table_bytes, write_table

openpyxl = pytest.importorskip("openpyxl")
parquet = pytest.importorskip("pyarrow.parquet")
rispy = pytest.importorskip("rispy")

EXPORTS = sorted((SHARED.parent / "exports").glob("*"))
HEADER = ["text", "size", "site", "kind"]
ROWS = [[f"parcel {i} is late", f"{i}.5", "NS"[i % 2], "ab"[i % 2] * (i < 6)] for i in range(20)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    return runner(capsys)


def read(content, name="t.csv", label="kind"):
    if isinstance(content, list):
        save(content, name)
    else:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(Path(name), label)


def labels(table):
    return {row: answer.typed for row, answer in ClassColumn([]).column(table)[0].items()}


def workbook(rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("t.xlsx")
    return book


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "Orléans"),
        ("cp1252", "£5 or 12 °C"),
        ("cp1252", "smørrebrød på Århus"),
        ("cp1252", "Tromsø"),
        ("cp1251", "Новосибирск"),
        ("cp1250", "Łódź, dziękuję"),
        ("cp1250", "Plzeň, děkuji, zboží"),
        ("cp932", "東京 こんにちは"),
        ("utf-16", "東京"),
        ("utf-16-be", "Orléans"),
    ],
)
def test_a_few_words_among_many_digits_show_the_encoding(encoding, words):
    content = "place,size,kind\n" + "York,1.25,\n" * 500 + f'"{words}",3,\n'
    assert read(content.encode(encoding)).rows[-1][0] == words


@pytest.mark.parametrize("words", [1, 3000])
def test_a_stray_byte_garbles_nothing(words):
    content = "place,kind\n" + "".join(f"é{chr(0x4E00 + i)},\n" for i in range(words))
    with pytest.raises(ValueError, match=r"UTF-8 text, but for a stray byte in .*caf\ufffd"):
        read(content.encode() + b"caf\xe9,\n")


def test_the_header_decides_the_separator():
    table = read("text,kind\n" + "a; KIND; b,\n" * 3)
    assert (table.separator, table.rows[0]) == (",", ["a; KIND; b", ""])


def test_a_long_cell_and_the_bare_quotes_of_a_database_are_read():
    assert len(read([["text", "kind"], ["x" * 150_000, ""]]).rows[0][0]) == 150_000
    rows = read('title\tyear\tkind\n"Smart" meters\t2020\t\n"A start\t2021\t\n', "t.tsv").rows
    assert [row[0] for row in rows] == ['"Smart" meters', '"A start']


@pytest.mark.parametrize("rest", [[], ["", "", ""]])
def test_rows_with_only_their_text_are_no_notes(rest):
    more = [[f"card {i}", *rest] for i in range(30)]
    with pytest.warns(UserWarning, match="row 52 is left out"):
        assert len(read([HEADER, *ROWS, *more, ["Source: a survey"]]).rows) == 50


def test_all_bad_rows_are_named_at_once():
    rows = [HEADER, *ROWS, [*ROWS[0], "x"], ROWS[0][1:], [*ROWS[1], "y"], ROWS[2]]
    with pytest.raises(ValueError, match=r"22 has 5 cells.*likewise row 24.*row 23 has only 3"):
        read(rows)
    with pytest.raises(ValueError, match=r"line 2 is not .*, nor is line 4"):
        read('{"kind": 1}\n{\n{"kind": 2}\n3\n', "t.jsonl")


def test_all_bad_labels_are_named_at_once():
    def refuse(classes, *given):
        column = ClassColumn(classes)
        column.refuse_bad(enumerate(map(column.answer, given), 2))

    with pytest.raises(ValueError, match=r"'a\|b' .* as does 'a#b' \(row 5\).* 'CO' and 'Co'"):
        refuse([], "a", "b", "a|b", "a#b", "CO", "Co")
    with pytest.raises(ValueError, match=r"'cta' \(row 2\) is none .* nor is 'dgo' \(row 3\)"):
        refuse(["cat", "dog"], "cta", "dgo")
    with pytest.raises(ValueError, match="marks a part of its row"):
        refuse([], [[0, 2, "ORG"]])


def test_na_beside_empty_cells_is_a_class_or_an_error(cli):
    save([HEADER, *ROWS, [*ROWS[0][:3], "NA"]])
    assert "'NA' (row 22) may be a class" in cli("ask", status=1)[1]
    assert typed(opened(classes=["a", "b", "NA"]))[20] == "NA"
    save([HEADER, *ROWS])
    batch = save([HEADER, [*ROWS[9][:3], "NA"], [*ROWS[8][:3], "a"]], "b.csv")
    assert "'NA' (row 2) may be a class" in cli("tell", batch, status=1)[1]


def test_labels_in_lists_and_objects_are_what_they_hold():
    cells = [
        "[]",
        '["billing"]',
        "['billing']",
        '{"choices": ["card"]}',
        '[{"rating": 4}]',
        "[0, 5]",
    ]
    found = labels(read([["text", "kind"], *(["x", cell] for cell in cells)]))
    assert found == {1: "billing", 2: "billing", 3: "card", 4: "4", 5: "[0, 5]"}


def test_lists_and_objects_in_other_columns_are_text():
    record = {"tags": ["é", 2], "meta": {"a": 1}, "none": {}, "vector": [0.5, 1.5], "kind": None}
    table = read(json.dumps([record], indent=2), "t.json")
    assert table.frame(range(4)).iloc[0].tolist() == ['["é", 2]', '{"a": 1}', "", ""]
    assert table_bytes([table.names, *table.rows], ".parquet", table)


@pytest.mark.parametrize("batch", ["b.csv", "b.jsonl"])
def test_two_columns_may_have_one_name(cli, batch):
    table = read([["at", *HEADER, "at"], *([f"x{i}", *row, "y"] for i, row in enumerate(ROWS))])
    assert (table.positions("AT"), table.positions("at (2)")) == ([0, 5], [5])
    assert list(table.frame([0, 5])) == ["at", "at (2)"]
    write_table([table.names, [*table.rows[9][:4], "b", "y"]], Path(batch), table)
    cli("tell", batch, "--ignore", "at")
    assert typed(opened())[9] == "b"
    assert cli("ask", "--audit")[0][0] == ["row", *table.names]


def test_merged_cells_are_filled_and_earlier_labels_stay():
    rows = [["Sites"], ["site", "soil", "kind"], *([s, "clay"] for s in ["N", None, "S", None])]
    workbook(rows)  # as merged cells were read
    opened("t.xlsx").tell({1: Answer("a", "a"), 2: Answer("b", "b")})
    workbook(rows, "A1:C1", "A3:A4", "A5:A6")
    assert read_table(Path("t.xlsx"), "kind").column(0) == ["N", "N", "S", "S"]
    assert typed(opened("t.xlsx")) == {1: "a", 2: "b"}


def test_a_row_with_a_merged_cell_is_told(cli):
    workbook([["site", "size", "kind"], ["N", 1], [None, 2], ["S", 2]], "A2:A3")
    cli("tell", save([["site", "size", "kind"], ["N", 2, "a"]], "b.csv"), table="t.xlsx")
    assert typed(opened("t.xlsx")) == {1: "a"}


def test_merged_cells_of_an_ods_file_are_filled():
    def cell(word, more=""):
        return f'<table:table-cell office:value-type="string"{more}><text:p>{word}</text:p></table:table-cell>'  # noqa: E501

    rows = [
        cell("kind") + cell("site"),
        cell("a") + cell("N", ' table:number-rows-spanned="2"'),
        cell("b") + "<table:covered-table-cell/>",
    ]
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("t.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read_table(Path("t.ods"), "kind").column(1) == ["N", "N"]


def test_formulas_with_no_saved_value_are_refused():
    workbook([["size", "twice", "kind"], [1, "=2*A2"], [2, "=2*A3"]])
    with pytest.raises(ValueError, match="the formula in B2, B3 has no saved value"):
        read_table(Path("t.xlsx"), "kind")


def test_a_second_sheet_of_the_same_table_is_not_left_out():
    book = workbook([HEADER, *ROWS])
    for name, rows in {
        "Key": [["kind", "meaning"], ["a", "early"]],
        "May": [HEADER, *ROWS],
    }.items():
        assert len(read_table(Path("t.xlsx"), "kind").rows) == 20
        list(map(book.create_sheet(name).append, rows))
        book.save("t.xlsx")
    with pytest.raises(ValueError, match=r"same columns as sheet 'May'\."):
        read_table(Path("t.xlsx"), "kind")


def task(n, *choices, **more):
    results = ([{"from_name": "kind", "value": {"choices": [choice]}}] for choice in choices)
    annotations = [{"result": result, "lead_time": 4.2, **more} for result in results]
    return {"id": n, "data": {"text": f"text {n}"}, "annotations": annotations, "project": 1}


def test_label_studios_tasks_are_rows():
    tasks = [task(1, "a"), task(2), task(3, "a", "b", "b"), task(4, "a", was_cancelled=True)]
    with pytest.warns(UserWarning, match="task 5 is unlabelled"):
        table = read(json.dumps([*tasks, task(5, "a", "b")]), "t.json")
    assert (table.names, labels(table)) == (["id", "text", "kind"], {0: "a", 2: "b"})
    assert read(json.dumps([task(1)]), "t.json").names == ["id", "text", "kind"]
    with pytest.raises(ValueError, match="Did you mean 'kind'"):
        read(json.dumps(tasks), "t.json", "kinds")


@pytest.mark.parametrize(
    "noted",
    [["annotation_id", "annotator", "created_at", "lead_time", "updated_at"], ["Comments"]],
)
def test_a_tools_bookkeeping_is_not_learned_from(noted):
    table = read([["id", "text", "label", *noted], ["1", "x", "a", *noted]], label="label")
    assert table.frame([1, *table.bookkeeping]).iloc[0].tolist() == ["x", *[""] * len(noted)]


RIS = "".join(
    f"TY  - JOUR\nAU  - One, A.\nAU  - Two, B.\nTI  - Study {i} of {topic}\nAB  - On {topic}.\n"
    f"   And more.\nDB  - Embase\nDB  - Medline\nZ9  - {i}\nN1  - Cited By: {i}\nER  - \n\n"
    for i, topic in enumerate(["fossil feathers", "liver tumours"] * 4)
)


def screen(cli, table, rewrite=str):
    """Label a batch in RIS, as its titles deserve, and return the finished records."""
    cli("ask", "-n", "3", "--out", "b.ris", table=table)
    records = Path("b.ris").read_text("utf-8").split("\n\n")
    said = (r.replace("kind = ", "kind = " + ["in", "out"][i % 2]) for i, r in enumerate(records))
    Path("b.ris").write_text(rewrite("\n\n".join(said)), "utf-8")
    assert "Took 3 labels" in cli("tell", "b.ris", table=table)[1]
    cli("predict", "--out", "done.ris", table=table)
    done = read_table(Path("done.ris"), "kind")
    assert labels(done) == typed(opened(table))
    assert all(done.column(done.position("predicted kind")))
    return Path("done.ris").read_text("utf-8")


def test_ris_needs_no_label_column_and_keeps_every_field(cli):
    Path("t.ris").write_text(RIS)
    kept = [line for line in screen(cli, "t.ris").splitlines() if "fastmocu: " not in line]
    assert kept == RIS.splitlines()


def test_a_csv_export_goes_through_a_reference_manager(cli):
    def rewrite(ris):
        lines = (line.replace("N1  - ", "N1  - <p>") for line in ris.replace(", A", "").split("\n"))
        return "\n".join(line + "</p>" * line.startswith("N1") for line in lines)

    header = ["Article Title", "Authors", "ISSN", "Cited by", "kind"]
    save([header, *([f"Study {i}", "One, A; Two, B", '="1932"', i, ""] for i in range(8))])
    first = rispy.loads(screen(cli, "t.csv", rewrite))[0]
    assert (first["title"], first["authors"]) == ("Study 0", ["One, A", "Two, B"])
    assert first["issn"] == "1932" and "fastmocu: Cited by = 0" in first["notes"]


def test_a_ris_file_that_is_cut_short_is_refused():
    assert len(read(RIS, "t.txt").rows) == 8
    with pytest.raises(ValueError, match="ends with 'ER"):
        read(RIS[:-20], "t.ris")


@pytest.mark.slow
@pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.name)
def test_real_exports_need_only_a_label_column(cli, export):
    first, end, rest = export.read_bytes().replace(b"\r\n", b"\n").partition(b"\n")
    added = {".csv": b",kind", ".tsv": b"\tkind", ".ris": b""}[export.suffix]
    Path(export.name).write_bytes(first + added + end + rest)
    screen(cli, export.name)


def test_output_keeps_the_dialect(capsys):
    table = read('text;size;kind\n"hello;=1+1;x";39,1;\na,=1;2;\n')
    rows = [[*table.names, "p"], *([*row, 0.25] for row in table.rows)]
    lines = ["text;size;kind;p", '"hello;=1+1;x";39,1;;0,25', '"a,=1";2;;0,25']
    write_rows(rows, table, None, Path("t.csv"))
    assert capsys.readouterr().out.splitlines() == lines
    assert table_bytes(rows, ".csv", table).decode("utf-8-sig").splitlines() == lines


@pytest.mark.parametrize("out", ["o.jsonl", "o.parquet", "o.xlsx"])
def test_numbers_of_a_text_file_are_written_as_numbers(out):
    table = read(
        "size;n;zip;id;part;region;kind\n1.234,5;3;007;1604093409964470001;12E3;NA;1,10\n"
        "NA;-4;120;1;7;NA;1,1\n2;;9;2;8;NA;\n"
    )
    write_table(iter([table.names, *table.rows]), Path(out), table)
    first, second, _ = read_table(Path(out), "kind").rows
    assert first == [1234.5, 3, "007", "1604093409964470001", "12E3", "NA", "1,10"]
    assert not second[0] and second[1:4] == [-4, "120", "1"]


def test_a_late_cell_decides_a_columns_type():
    rows = [["a", "b", "c"], *[[1, None, 1]] * 5000, [1.5, "x", "y"]]
    write_table(rows, Path("o.parquet"))
    assert list(map(str, parquet.read_schema("o.parquet").types)) == ["double", "string", "string"]


@pytest.mark.parametrize("out", [None, Path("o.csv")])
def test_rows_that_fail_leave_no_output(capsys, out):
    def rows():
        yield from [HEADER, *ROWS * 300]
        raise ValueError("late")

    with pytest.raises(ValueError, match="late"):
        write_rows(rows(), read([HEADER, *ROWS]), out, Path("t.csv"))
    assert not capsys.readouterr().out and not Path("o.csv").exists()


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet", "t.xlsx"])
def test_parts_are_the_whole_table(name):
    write_table([HEADER, *ROWS], path := Path(name))
    whole, parts = read_table(path, "kind"), list(table_parts(path, ["SIZE"], "kind", False, 8)())
    assert [len(part.rows) for part in parts] == [8, 8, 4]
    rows, numbers = ([x for part in parts for x in getattr(part, f)] for f in ("rows", "numbers"))
    assert parts[-1]._replace(rows=rows, numbers=numbers) == whole
    part = next(table_parts(path, ["site", "Text"], "topic", False, 8)())
    assert (part.names[part.label :], part.column(4)) == (["topic"], [""] * 8)
    with pytest.raises(ValueError, match="no column is called 'mass' or 'age'"):
        next(table_parts(path, ["mass", "text", "age"], "topic", False, 8)())


def test_a_file_of_one_column_has_parts():
    Path("t.csv").write_text('text\nlate; again\n"lost, twice"\n')
    assert next(table_parts(Path("t.csv"), ["text"], "kind", False, 8)()).rows == [
        ["late; again", ""],
        ["lost, twice", ""],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_memory_does_not_grow_with_the_rows(suffix):
    def peak(n):
        write_table([HEADER, *ROWS * (n // 20)], path := Path(f"t{suffix}"))
        like = next(table_parts(path, ["text"], "kind", False, 500)())

        def rows():
            yield HEADER
            for part in table_parts(path, ["text"], "kind", False, 500)():
                yield from part.rows

        tracemalloc.start()
        try:
            assert write_table(rows(), Path("o.parquet"), like) == n
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < 1.3 * peak(9_000)
