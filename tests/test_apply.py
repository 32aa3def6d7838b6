"""A finished model: saved by `predict`, and used by `apply` and `Learner.load`."""

import csv
import io
import stat
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from commands import runner, save

import fastmocu as fm
from fastmocu.__main__ import main

pd = pytest.importorskip("pandas")

NAMES = ["apple", "Pear", "Quince"]  # they sort in another order than their keys
HEADER = ["id", "size", "shade", "kind"]


def rows_of(n, seed, labelled=0, shift=0.0):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(3, size=n)
    sizes, shades = 4 * kinds + rng.normal(size=n) + shift, rng.choice(["red", "green"], n)
    cells = zip(sizes.round(3), shades, kinds, strict=True)
    rows = [
        [10**6 * seed + i, a, b, NAMES[k] * (i < labelled)] for i, (a, b, k) in enumerate(cells)
    ]
    return rows, [NAMES[k] for k in kinds]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save([HEADER, *rows_of(400, 0, 40)[0]])
    return runner(capsys)


@pytest.fixture
def apply(capsys):
    def call(*arguments, status=0):
        found = main(["apply", "m.zip", *arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        return list(csv.DictReader(io.StringIO(out))), err

    return call


def audit(cli, truth):
    header, *rows = cli("ask", "--audit", "-n", "120")[0]
    cli("tell", save([header, *([*row[:-1], truth[int(row[0]) - 2]] for row in rows)], "b.csv"))


def test_final_labels_are_peoples_where_there_are_any(cli):
    truth = rows_of(400, 0)[1]
    audit(cli, ["Pear"] * 400)
    header, *rows = cli("predict")[0]
    assert header[-4:] == ["predicted kind", "probability", "final kind", "source"]
    for row in rows:
        assert row[-2:] == ([row[4], "person"] if row[4] else [row[5], "model"])
    assert any(row[4] == "Pear" != row[5] == truth[i] for i, row in enumerate(rows))


def test_the_saved_model_predicts_and_reports_as_the_table_did(cli, apply):
    Path("t.csv").chmod(0o600)
    audit(cli, rows_of(400, 0)[1])
    header, *rows = cli("predict", "--probabilities", "--save", "m.zip")[0]
    assert stat.S_IMODE(Path("m.zip").stat().st_mode) == 0o600
    again, err = apply("t.csv", "--probabilities")
    for name in header[5:-2]:
        assert [own[name] for own in again] == [row[header.index(name)] for row in rows]
    assert "differ" not in err

    learner = fm.Learner.load("m.zip")
    assert learner.predict(pd.read_csv("t.csv")).tolist() == [row[5] for row in rows]
    assert learner.final_labels().tolist() == [row[-2] for row in rows]
    accuracy = str(learner.report()).splitlines()[1]
    assert len(learner.audited) == 120 and accuracy in cli("report")[0]
    learner.tell(learner.ask(1).indices, ["Pear"])


def test_new_rows_need_only_the_models_columns(cli, apply, tune):
    cli("predict", "--save", "m.zip")
    rows, truth = rows_of(300, 1)
    save([["SHADE", "note", "size"], *([row[2], "x", row[1]] for row in rows)], "new.csv")
    found, err = apply("new.csv")
    assert np.mean([own["final kind"] == y for own, y in zip(found, truth, strict=True)]) > 0.9
    assert "never audited" in err and "warning" not in err
    tune(applied_rows=37)
    assert apply("new.csv") == (found, err)


def test_a_later_table_may_write_its_dates_and_numbers_in_another_way(cli, apply):
    rows = [[f"{1 + i % 28}/03/2024", i + 0.5, "ab"[i % 28 > 13] * (i < 30)] for i in range(56)]
    save([["day", "x", "kind"], *rows])
    cli("predict", "--save", "m.zip")
    save([["x", "day"], ["3,5", "2024-03-02"], ["20,5", "2024-03-27"]], "new.csv", ";")
    apply("new.csv", "--out", "done.jsonl")
    assert pd.read_json("done.jsonl", lines=True)["final kind"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("old", "separator", "new", "other"),
    [
        (",", ",", ["1.250", "7.125"], "0.5"),
        (",", ",", ["1.250", "7.125"], "1"),
        (".", ";", ["1,250", "7,125"], "0,5"),
        (".", ";", ["1,250", "7,125", "7,5"], "1"),
        (",", ";", ["1,250", "7,125"], "1"),
    ],
)
def test_the_whole_new_table_shows_its_decimal_mark(cli, apply, tune, old, separator, new, other):
    rows = [[f"{i / 4}".replace(".", old), "ab"[i > 19]] for i in range(40)]
    save([["x", "kind"], *rows], separator=";" if old == "," else ",")
    cli("predict", "--save", "m.zip")
    tune(applied_rows=2)
    save([["x", "other"], *([x, other] for x in new)], "new.csv", separator)
    apply("new.csv", "--out", "done.jsonl")
    assert pd.read_json("done.jsonl", lines=True)["final kind"].tolist()[:2] == ["a", "b"]


@pytest.mark.parametrize(
    "days",
    [["02/03/2024", "03/02/2024", "25/02/2024"], ["2 Mar 2024", "3 Feb 2024", "25 Feb 2024"]],
)
def test_the_whole_new_table_shows_how_it_writes_dates(cli, apply, tune, days):
    rows = [[f"0{2 + i % 2}/{1 + i // 2}/2024", "ab"[i % 2]] for i in range(54)]
    save([["day", "kind"], *rows])
    cli("predict", "--save", "m.zip")
    tune(applied_rows=2)
    iso = ["2024-03-02", "2024-02-03", "2024-02-25"]
    found = [apply(save([["day"], *zip(own)], "new.csv"))[0] for own in (days, iso)]
    assert [row | {"day": ""} for row in found[0]] == [row | {"day": ""} for row in found[1]]
    assert "'soon' in row 3" in apply(save([["day"], days[2:], ["soon"]], "new.csv"), status=1)[1]


def test_written_rows_are_predicted_as_they_were(cli, apply):
    save(
        [
            ["sign", "cost", "kind"],
            *(["+-"[i % 2] + "ve", f"{i - 9} kg", "ab"[i % 2]] for i in range(30)),
        ]
    )
    cli("predict", "--save", "m.zip", "--out", "done.csv")
    assert all(row["probability"] == row["probability 2"] for row in apply("done.csv")[0])


def test_a_short_ris_file_lacks_some_tags(cli, apply):
    record = "TY  - JOUR\nTI  - on {} number {}\n{}ER  - \n"
    more = "SP  - 1\nN1  - fastmocu: kind = {}\n"
    kinds = ["cats", "rivers"] * 5
    Path("t.ris").write_text(
        "".join(record.format(y, i, more.format(y)) for i, y in enumerate(kinds))
    )
    cli("predict", "--save", "m.zip", table="t.ris")
    Path("new.ris").write_text(record.format("rivers", 99, ""))
    found, err = apply("new.ris")
    assert found[0]["final kind"] == "rivers" and "'start_page'" in err


@pytest.mark.parametrize("ignored", [[], ["--ignore", "size"]])
def test_texts_in_which_no_word_recurs(cli, apply, ignored):
    rng = np.random.default_rng(0)
    rows = [
        ["".join(rng.choice(list(["ACG", "CGT"][i % 2]), 30)), i, "ab"[i % 2]] for i in range(80)
    ]
    save([["dna", "size", "kind"], *rows[:60]])
    cli("predict", "--save", "m.zip", *ignored)
    found = apply(save([["dna", "size"], *(row[:2] for row in rows[60:])], "new.csv"))[0]
    assert [row["final kind"] for row in found] == [row[2] for row in rows[60:]]
    assert ("unfamiliar" in found[0]) != bool(ignored)


def test_a_new_table_keeps_the_labels_of_its_log_and_a_class_named_na(cli, apply):
    cli("predict", "--save", "m.zip", "--classes", *NAMES, "NA")
    save([HEADER, [1, 0.1, "red", "NA"], [2, 0.2, "red", ""], [3, 0.3, "red", ""]], "new.csv")
    batch = save([["row", "kind"], [3, "Pear"]], "b.csv")
    cli("tell", batch, "--classes", *NAMES, "NA", table="new.csv")
    found = [(own["final kind"], own["source"]) for own in apply("new.csv")[0]]
    assert found == [("NA", "person"), ("Pear", "person"), ("apple", "model")]


def test_final_labels_are_not_learned_from_what_they_came_from(cli):
    cli("predict", "--out", "done.csv")
    cli("predict", "--save", "m.zip", table="done.csv", label="final kind")
    assert fm.Learner.load("m.zip").model._preparation.reading.columns == ["size", "shade"]


def test_output_replaces_no_labels(cli, apply):
    cli("predict", "--save", "m.zip")
    save([HEADER, *rows_of(5, 1, 2)[0]], "new.csv")
    for _ in range(2):
        apply("new.csv", "--out", "done.csv")
    done = pd.read_csv("done.csv")
    done.assign(kind=done["kind"].fillna("Pear")).to_csv("done.csv", index=False)
    save([HEADER, *rows_of(5, 2)[0]], "other.csv")
    cli("tell", save([["row", "kind"], [3, "Pear"]], "b.csv"), table="other.csv")
    for out in map(Path, ("t.csv", "b.csv", "done.csv", "other.csv")):
        before = out.read_bytes()
        assert "has labels" in apply("new.csv", "--out", out.name, status=1)[1]
        assert out.read_bytes() == before


def test_a_new_table_keeps_its_own_labels(cli, apply):
    cli("predict", "--save", "m.zip")
    save([HEADER, [1, 0.1, "red", "pear"], [2, 0.1, "red", "?"], [3, 0.1, "red", "Fig"]], "new.csv")
    found = [(own["final kind"], own["source"]) for own in apply("new.csv")[0]]
    assert found == [("Pear", "person"), ("apple", "model"), ("Fig", "person")]


def test_drift_is_named_and_the_audit_is_not_passed_on(cli, apply):
    audit(cli, rows_of(400, 0)[1])
    cli("predict", "--save", "m.zip")
    save([HEADER, *rows_of(100, 1)[0], *rows_of(100, 2, shift=25)[0]], "new.csv")
    found, err = apply("new.csv", "--accept", "0.9")
    assert "differ" in err and "column 'size'" in err and "Nothing is claimed for these" in err
    assert "accepted" not in found[0]
    assert {(own["unfamiliar"], own["confident"]) for own in found[100:]} == {("yes", "no")}
    assert sum(own["confident"] == "yes" for own in found[:100]) > 50


@pytest.mark.parametrize("options", [["--numeric"], ["--above", "5", "--find", "above"]])
def test_measurements(cli, apply, options):
    rows = rows_of(200, 0)[0]
    save([HEADER, *([*row[:3], row[1] + 1 if i < 30 else ""] for i, row in enumerate(rows))])
    header, *rows = cli("predict", *options, "--save", "m.zip")[0]
    assert [[own[name] for name in header] for own in apply("t.csv")[0]] == rows
    assert rows[0][-2] in (rows[0][4], "above" if float(rows[0][4]) > 5 else "below")


def test_corrected_labels_fixed_classes_and_searches_are_saved(cli):
    for label in ("Peer", "Pear"):
        cli("tell", save([["row", "kind"], [100, label]], "b.csv"))
    options = "--classes", "Quince", "Pear", "apple", "--find", "pear"
    cli("ask", *options)
    cli("predict", *options, "--save", "m.zip")
    learner = fm.Learner.load("m.zip")
    assert learner.model.classes.tolist() == ["Quince", "Pear", "apple"]
    assert set(learner.predict()[learner.ask(5).indices]) == {"Pear"}


def test_embeddings_in_place_of_columns(cli, apply, tune):
    tune(working_rows=100, copied_feature_bytes=0)  # so that the model leaves them on disk
    vectors = np.array([[row[1], 0.5] for row in rows_of(400, 0)[0]])
    np.save("f.npy", vectors)
    rows = cli("predict", "--features", "f.npy", "--save", "m.zip")[0][1:]
    found = apply("t.csv", "--features", "f.npy")[0]
    assert [own["predicted kind"] for own in found] == [row[5] for row in rows]
    assert "--features" in apply("t.csv", status=1)[1]
    np.save("g.npy", vectors[:-1])
    assert "399 rows" in apply("t.csv", "--features", "g.npy", status=1)[1]


def test_bad_input_writes_nothing(cli, apply, tune):
    assert "is the table" in cli("predict", "--save", "t.csv", status=1)[1]
    assert "must end in .zip" in cli("predict", "--save", "m.csv", status=1)[1]
    cli("predict", "--save", "m.zip")
    tune(applied_rows=10)
    save([["id", "kind"], [1, ""]], "new.csv")
    assert "'size'" in (err := apply("new.csv", status=1)[1]) and "'shade'" in err
    save([HEADER, *rows_of(50, 1)[0], [7, "big", "red", ""]], "new.csv")
    for out in ([], ["--out", "done.csv"]):
        found, err = apply("new.csv", *out, status=1)
        assert "'big' in row 52" in err and not found and not Path("done.csv").exists()
    Path("m.zip").write_bytes(Path("m.zip").read_bytes()[:500])
    assert "damaged" in apply("t.csv", status=1)[1]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(cli, apply, tune):
    tune(applied_rows=1000)
    cli("predict", "--save", "m.zip")
    peaks = []
    for n in (100, 12_000, 36_000):  # it takes some parts until garbage is first collected
        save([HEADER, *rows_of(n, 1)[0]], "new.csv")
        tracemalloc.start()
        apply("new.csv", "--out", "done.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
