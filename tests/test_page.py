"""The page's server, without a browser."""

import csv
import io
import queue
import secrets
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from commands import save

from fastmocu.__main__ import main
from fastmocu._app.cli.label_column import labelled_table
from fastmocu._app.page.address import opened_in_browser, secret_of
from fastmocu._app.page.cards import Cards
from fastmocu._app.page.desk import Desk
from fastmocu._app.page.progress import _step
from fastmocu._app.page.views import Views
from fastmocu._app.page.worker import Worker
from fastmocu._app.project.journal import Journal
from fastmocu._app.project.table_learner import TableLearner
from fastmocu._app.project.task import Task
from fastmocu._goals.sentences import rounded_up
from fastmocu._labels.choices import periods
from fastmocu._tables.labels import Answer
from fastmocu._tables.table import read_table

for library in ("flask", "waitress", "pandas", "portalocker"):
    pytest.importorskip(library)

CELLS = ["in.png", "../out.png", "link.png", "t.csv", "drawing.svg", "gone.png", "{}/out.png"]


class Site:
    def __init__(self, folder):
        from fastmocu._app.page.server import make_app

        (folder := folder / "table").mkdir()
        for name in ("in.png", "../out.png", "unnamed.png", "drawing.svg"):
            (folder / name).write_bytes(b"picture")
        (folder / "link.png").symlink_to(folder.parent / "out.png")
        self.path = folder / "t.csv"
        self.path.write_text(
            "file,kind\n" + "".join(f"{c.format(folder.parent)},\n" for c in CELLS)
        )
        table, task = read_table(self.path, "kind"), Task()
        self.desk = Desk(Journal(self.path, table, task), task, 0)
        self.desk.queues[None], self.desk.picked = list(range(7)), dict.fromkeys(range(7), "wmocu")
        self.keys = list(map(self.desk.answers.rows.key_of, range(7)))
        views = Views("t.csv", table, Cards(table, folder, {1}), self.desk, Worker(self.desk))
        self.views = views
        self.client = make_app(self.path, views, "secret").test_client()

    @property
    def labels(self):
        return {label.row: label.value for label in self.desk.record.labels}

    def post(self, name, /, **fields):
        return self.client.post(
            f"/secret/api/{name}", json={"tab": "a", "sawGuesses": False} | fields
        )

    def sync(self, *labels, headers=None, **fields):
        told = [{"key": self.keys[row], "label": label, "seen": None} for row, label in labels]
        told = [{"id": secrets.token_hex(), **each} for each in fields.pop("labels", told)]
        body = {"tab": "a", "held": [], "stale": [], "wanted": 0, "labels": told}
        return self.client.post("/secret/api/sync", json=body | fields, headers=headers)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_and_host_names_are_refused(site, headers):
    assert site.sync((0, "a"), headers=headers).status_code == 403 and not site.labels
    for path in ("/secret/", "/secret/static/main.js", f"/secret/image/{site.keys[0]}/0"):
        assert site.client.get(path, headers=headers).status_code == 403
        assert site.client.get(path).status_code == 200


def test_nothing_is_served_without_the_secret(site):
    for prefix in ("", "/wrong", "/secre", "/s%C3%A9cret"):
        for path in ("/", "/static/main.js", f"/image/{site.keys[0]}/0"):
            assert site.client.get(prefix + path).status_code == 403
        assert site.client.post(f"{prefix}/api/download", json={}).status_code == 403


def test_the_secret_is_private_lasting_and_each_tables_own(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert secret_of("t.csv") == secret_of("t.csv") != secret_of("u.csv")
    opened = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    with opened_in_browser("http://127.0.0.1/hush/", tmp_path):
        assert "hush" not in opened.get(timeout=60)
        assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
    assert not list(tmp_path.glob("*.html"))


def test_a_pick_is_recorded_with_its_criterion(site):
    (row,) = site.sync(wanted=1).json["rows"]
    site.sync(labels=[{"key": row["key"], "picked": row["picked"], "label": "a", "seen": None}])
    site.sync((1, "b"))
    kinds = [type(event).__name__ for event in site.desk.record.events]
    assert kinds == ["Asked", "Told", "Told"] and site.desk.record.events[0].criterion == "wmocu"


def test_only_its_own_files_and_the_named_images_inside_the_folder_are_served(site):
    statuses = [site.client.get(f"/secret/image/{key}/0").status_code for key in site.keys]
    assert statuses == [200, 404, 200, 404, 404, 404, 404]
    for path in ("/t.csv", "/unnamed.png", "/static/../server.py", "/static/..%2Fserver.py"):
        assert site.client.get(f"/secret{path}").status_code == 404
    assert "default-src 'self'" in site.client.get("/secret/").headers["Content-Security-Policy"]


@pytest.mark.parametrize(("fields", "status"), [({"held": 3}, 400), ({"labels": [{}]}, 400)])
def test_a_faulty_request_is_refused(site, fields, status):
    assert site.sync(**fields).status_code == status


def test_a_label_is_confirmed_only_once_it_is_in_the_log(site):
    kept = (log := site.desk.answers.log.path).rename(log.with_name("kept"))
    log.mkdir()
    reply = site.sync((0, "a")).json
    assert reply["outcomes"] == [] and log.name in reply["failure"] and not site.labels
    log.rmdir()
    kept.rename(log)
    for _ in range(2):
        outcomes = site.sync((0, "an"), (1, "null"), (2, 7), (3, "an ")).json["outcomes"]
        assert [cause is None for cause in outcomes] == [True, False, False, True]
    assert site.labels == {0: "an", 3: "an"}


def test_labels_from_another_program_take_a_row_away(site):
    held = [row["key"] for row in site.sync(wanted=2).json["rows"]]
    Journal(site.path, read_table(site.path, "kind"), Task()).tell({0: Answer("b", "b")})
    reply = site.sync(held=held).json
    assert list(reply["kept"]) == held[1:] and reply["state"]["classes"][0]["name"] == "b"


def test_a_quiet_tabs_rows_go_back(site, monkeypatch):
    assert [row["number"] for row in site.sync(wanted=5).json["rows"]] == [2, 3, 4, 5, 6]
    assert len(site.sync(tab="b", wanted=5).json["rows"]) == 2
    later = sys.modules["time"].monotonic() + 60
    monkeypatch.setattr("time.monotonic", lambda: later)
    assert len(site.sync(tab="c", wanted=7).json["rows"]) == 7
    assert not site.sync(held=site.keys[:5]).json["kept"]


def test_an_audit_rows_guess_is_never_sent(site):
    site.desk.guesses = dict.fromkeys(range(7), "a")
    site.post("audit", n=2)
    rows = site.sync(wanted=3).json["rows"]
    assert [(row["audit"], row["guess"]) for row in rows] == [(True, None)] * 2 + [(False, "a")]


def test_bad_options_a_port_in_use_and_a_missing_extra_get_one_line(site, capsys, monkeypatch):
    def error(*options):
        status = main(["label", str(site.path), "--no-browser", *options])
        out, err = capsys.readouterr()
        assert status == 1 and not out and err.count("error") == 1
        return err

    monkeypatch.setenv("XDG_STATE_HOME", str(site.path.parent))
    assert "Did you mean 'kind'?" in error("--label", "kinds", "--port", "0")
    assert "no column is called 'x'" in error("--label", "kind", "--port", "0", "--ignore", "x")
    site.path.write_text("x,kind\n" + "".join(f"{i}.5,\n" for i in range(30)) + "oops,\n")
    site.desk.answers.log.path.unlink()
    assert "'oops' in row 32" in error("--label", "kind", "--port", "0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port}: address already in use" in error("--label", "kind", "--port", port)
    monkeypatch.setitem(sys.modules, "flask", None)
    assert "'label' extra" in error("--label", "kind")


@pytest.mark.slow
def test_the_example_is_written_once(tmp_path):
    pytest.importorskip("sklearn")
    pytest.importorskip("PIL")
    from fastmocu._app.cli.example import example

    path = Path(example(tmp_path)[0])
    assert Cards(read_table(path, "digit"), tmp_path, set()).picture(1796, 0).is_file()
    path.write_text("mine")
    assert example(tmp_path)[0] == str(path) and path.read_text() == "mine"


def test_a_tab_cannot_replace_a_label_that_it_has_not_seen(site):
    site.sync((0, "a"))
    for label in ("b", "?"):
        assert "meanwhile" in site.sync((0, label), tab="b").json["outcomes"][0]
    undo = {"key": site.keys[0], "label": None, "seen": "a"}
    assert site.sync(labels=[undo]).json["state"]["classes"] == [] and not site.labels


def test_labels_that_are_sent_again_change_nothing(site):
    told = [{"id": "1", "key": site.keys[0], "label": "a", "seen": None}]
    told += [{"id": "2", "key": site.keys[0], "label": None, "seen": "a", "undo": True}]
    told += [{"id": "3", "key": site.keys[0], "label": "b", "seen": None}]
    for _ in range(2):
        assert site.sync(labels=told).json["outcomes"] == [None] * 3
    assert site.labels == {0: "b"} and len(site.desk.record) == 3


def test_only_a_label_that_is_given_twice_is_confirmed(site):
    def confirms(label, seen, undo=False):
        site.sync(labels=[{"key": site.keys[0], "label": label, "seen": seen, "undo": undo}])
        return site.desk.answers.logged[0].is_confirmed

    steps = [("?", None), ("a", "?"), ("b", "a"), ("a", "b", True), ("a", "a"), ("a", "a", True)]
    assert [confirms(*step) for step in steps] == [False] * 4 + [True, False]


def test_an_ended_audit_keeps_its_answers_and_the_next_goes_on_from_there(site):
    site.post("audit", n=6)
    drawn = site.desk.record.audited.tolist()
    site.sync((drawn[0], "a"))
    site.sync(tab="b", wanted=1)
    assert site.post("audit", n=6).json["state"]["audit"] == {"size": 6, "waiting": 5}
    assert site.post("audit", n=0).json["state"]["audit"] == {"size": 2, "waiting": 1}
    site.sync((drawn[1], "a"), tab="b")
    site.post("audit", n=3)
    again = Journal(site.path, read_table(site.path, "kind"), Task()).record
    assert again.audited.tolist() == site.desk.record.audited.tolist() == drawn[:5]
    assert [len(period.draws) for period in periods(again)] == [1]


def journal(path, n, labels=None):
    path.write_text("x,kind\n" + "".join(f"r{i},{(labels or {}).get(i, '')}\n" for i in range(n)))
    return Journal(path, read_table(path, "kind"), Task())


def test_rows_that_are_added_after_an_ended_audit_get_their_share_of_the_next(tmp_path):
    (answers := journal(tmp_path / "t.csv", 400)).draw(400, 0)
    first = answers.record.waiting
    answers.end_audit()
    answers = journal(tmp_path / "t.csv", 1600)
    answers.draw(40, 1)
    second = answers.record.waiting
    answers.end_audit()
    answers.draw(200, 2)
    old = [row for row in answers.record.waiting if row < 400]
    assert old == first[: len(old)] and answers.record.waiting[:40] == second
    assert 32 <= len(old) <= 68  # three deviations around a quarter


def test_an_audit_stays_ended_when_the_table_gets_a_label_for_a_released_row(tmp_path):
    (answers := journal(tmp_path / "t.csv", 50)).draw(40, 0)
    drawn = answers.record.waiting
    answers.tell({drawn[0]: Answer("a", "a")})
    answers.end_audit()
    record = journal(tmp_path / "t.csv", 50, {drawn[-1]: "b"}).record
    assert record.audited.tolist() == drawn[:1] and record.training[0].row == drawn[-1]


def test_an_audits_rows_are_neither_searched_nor_counted_as_picks(site):
    site.post("audit", n=7)
    (row,) = site.sync(wanted=1).json["rows"]
    site.sync(labels=[{"key": row["key"], "picked": "wmocu", "label": "a", "seen": None}])
    assert [type(event).__name__ for event in site.desk.record.events] == ["Drawn", "Told"]
    found = site.post("search", most=30, words=".").json
    assert [own["key"] for own in found["rows"]] == [row["key"]] and found["waiting"] == 6
    assert site.sync(tab="b", wanted=2).json["state"]["auditOut"] == 2


@pytest.mark.parametrize("label", ["a", "?"])
def test_a_table_that_is_answered_without_teaching_the_model_can_be_downloaded(site, label):
    worker, task = site.views.worker, site.desk.task
    worker.source = TableLearner(task.model(np.eye(7)), site.views.table, task, 0)
    worker.call = lambda job: job()
    site.post("audit", n=7)
    site.sync(*((row, label) for row in range(7)))
    worker.source.follow(site.desk.record)
    assert site.post("progress", precision=0.95).json["step"]["action"] == "download"
    lines = site.post("download", format=".csv", probabilities=False).text.splitlines()
    assert [line.split(",")[-1] for line in lines] == ["kind", *label * 7]


def test_no_audit_is_suggested_of_rows_that_were_skipped(tmp_path):
    answers, task = journal(tmp_path / "t.csv", 150), Task()
    told = {row: "?" if row % 4 else "ab"[row > 75] for row in range(150)}
    answers.tell({row: Answer(label, label) for row, label in told.items()})
    X = np.arange(150.0)[:, None] + 300 * (np.arange(150) > 75)[:, None]
    learner = TableLearner(task.model(X), read_table(tmp_path / "t.csv", "kind"), task, 0)
    learner.follow(answers.record)
    assert learner.acceptance(0.8).needed is None


def classes(site, action, name, other=None):
    reply = site.post("classes", action=action, name=name, other=other).json
    return reply.get("error") or {own["key"]: own["name"] for own in reply["state"]["classes"]}


def test_classes_are_renamed_merged_and_parted_and_keep_their_keys(site):
    site.sync((0, "cat"), (1, "dgo"), (2, "kitten"), (3, "7"))
    assert classes(site, "keep", "bird") == {
        "1": "cat",
        "2": "dgo",
        "3": "kitten",
        "4": "bird",
        "7": "7",
    }
    classes(site, "remove", "bird")
    classes(site, "rename", "dgo", "Dog")
    classes(site, "rename", "cat", "CAT")
    assert classes(site, "merge", "kitten", "cat") == {"1": "CAT", "2": "Dog", "7": "7"}
    site.sync((4, "kitten"), (5, "fish"))  # as a tab that has not heard of the merger would
    assert site.labels == {0: "cat", 1: "dog", 2: "cat", 3: "7", 4: "cat", 5: "fish"}
    assert "Merge the two" in classes(site, "rename", "fish", "dgo")
    assert "no label" in classes(site, "rename", "fish", "N/A")
    assert "several tags" in classes(site, "keep", "a|b")
    assert "in use" in classes(site, "remove", "fish")

    again = Journal(site.path, read_table(site.path, "kind"), Task(["Dog", "cat", "7", "fish"]))
    assert [y.typed for y in again.record.labels][:3] == ["cat", "dgo", "kitten"]
    assert again.table().column(1)[:3] == ["CAT", "Dog", "CAT"]
    classes(site, "rename", "Dog", "dgo")
    assert classes(site, "part", "kitten") == {
        "1": "CAT",
        "2": "dgo",
        "3": "kitten",
        "5": "fish",
        "7": "7",
    }
    assert site.labels[2] == site.labels[4] == "kitten"


def test_no_key_moves_when_a_renaming_is_undone_or_takes_a_former_name(site):
    site.sync((0, "cat"), (1, "dog"), (2, "kitten"))
    classes(site, "rename", "dog", "hound")
    assert classes(site, "part", "dog") == {"1": "cat", "2": "dog", "3": "kitten"}
    classes(site, "merge", "kitten", "cat")
    classes(site, "rename", "cat", "kitten")
    assert classes(site, "keep", "fish") == {"1": "kitten", "2": "dog", "4": "fish"}


def test_a_saved_model_knows_the_former_names_of_its_classes(tmp_path, capsys):
    path, model = tmp_path / "t.csv", str(tmp_path / "m.zip")
    cells = "".join(f"{i}.5,{['lo', 'mid', 'hi'][i // 4]}\n" for i in range(12))
    path.write_text(f"x,kind\n{cells}")
    task = Task()
    own = Desk(Journal(path, read_table(path, "kind"), task), task, 0).classes
    own.rename("lo", "Low", None)
    own.merge("mid", "hi", None)
    assert main(["report", str(path), "--label", "kind", "--classes", "mid", "hi", "lo"]) == 0
    assert main(["predict", str(path), "--label", "kind", "--save", model]) == 0
    capsys.readouterr()
    assert main(["apply", model, str(path)]) == 0
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert [row["final kind"] for row in rows] == ["Low"] * 4 + ["hi"] * 8
    own.merge("Low", "hi", None)
    assert main(["report", str(path), "--label", "kind", "--classes", "mid", "hi"]) == 1
    assert "merged into one" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "column"), [("y\n", "kind"), ("n\n\n", "kinds"), ("n\nn\n", None)]
)
def test_a_terminal_is_offered_near_spellings_and_then_a_new_column(
    site, monkeypatch, typed, column
):
    (terminal := io.StringIO(typed)).isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    if column is None:
        with pytest.raises(ValueError, match="no column was chosen"):
            labelled_table(site.path, "kinds", False, False, True)
    else:
        table = labelled_table(site.path, "kinds", False, False, True)
        assert table.names[table.label] == column


@pytest.mark.parametrize("n", [150, 260, 330, 600])
def test_the_suggested_audit_can_succeed_or_the_last_rows_are_labelled(tmp_path, n):
    sizes = np.random.default_rng(n).uniform(0, 10, n).round(3)
    kinds = np.where(sizes > 5, "large", "small")
    rows = [[size, kinds[i] * (i < 70)] for i, size in enumerate(sizes)]
    table, task = read_table(Path(save([["x", "kind"], *rows], tmp_path / "t.csv")), "kind"), Task()
    desk = Desk(answers := Journal(tmp_path / "t.csv", table, task), task, 0)
    (worker := Worker(desk)).source = source = TableLearner(
        task.model(sizes[:, None]), table, task, 0
    )
    views = Views("t.csv", table, Cards(table, tmp_path, set()), desk, worker)
    source.follow(answers.record)
    done = SimpleNamespace(done=True, _verdict="")
    step = _step(views, done, source.acceptance(0.95), 0.95)
    if step.action == "label":
        assert step.title == f"Label the last {n - 70} rows" and n < 270
        return
    answers.draw(int(step.title.split()[1]), 0)
    kinds = source.predictor.best(None)  # so that the audit finds no mistake
    answers.tell({row: task.labels.answer(str(kinds[row])) for row in answers.record.waiting})
    source.follow(answers.record)
    assert len(source.acceptance(0.95).rows) > (n - 70) / 6


@pytest.mark.parametrize(
    ("bound", "shown"), [(1.2341, "1.24"), (0.010001, "0.0101"), (2, "2"), (0, "0")]
)
def test_an_upper_bound_is_never_rounded_down(bound, shown):
    assert rounded_up(bound) == shown


def test_people_see_only_their_own_votes_and_a_ruling_settles_a_row(site):
    def listed(who):
        return [row["label"] for row in site.post("earlier", most=9, who=who).json["rows"]]

    site.sync((0, "a"), (1, "a"), who="Ann")
    site.sync((0, "b"), (1, "?"), who="Bob")
    assert (listed("ann"), listed("Bob"), listed("Cy")) == (["a", "a"], ["b"], [])
    assert [
        row["label"] for row in site.post("search", most=9, words="in.png", who="Cy").json["rows"]
    ] == [None]
    site.desk.queues = {None: [0, 1, 2]}
    for who, numbers in {"Ann": [4], "Bob": [4], "Cy": [2, 3, 4]}.items():
        rows = site.sync(wanted=3, who=who).json["rows"]
        assert sorted((row["number"], row["label"], row["guess"]) for row in rows) == [
            (n, None, None) for n in numbers
        ]
    ruling = {"key": site.keys[0], "label": "b", "seen": None, "rules": True}
    site.sync(labels=[ruling], who="Ann")
    assert listed("Cy") == ["b"] and len(site.desk.record.by_row[0]) == 3
    site.sync(labels=[ruling | {"label": None, "seen": "b", "undo": True}], who="Ann")
    site.sync(labels=[{"key": site.keys[0], "label": None, "seen": "a", "undo": True}], who="Ann")
    assert [(y.voter, y.value) for y in site.desk.record.by_row[0]] == [("Bob", "b")]
