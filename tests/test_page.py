"""The page's server, without a browser or a model."""

import socket
import sys
from pathlib import Path

import pytest

from fastmocu.__main__ import main
from fastmocu._app.page.cards import Cards
from fastmocu._app.page.desk import Desk
from fastmocu._app.page.worker import Worker
from fastmocu._app.project.answers import Answers
from fastmocu._app.project.goal import Goal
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
        table, goal = read_table(self.path, "kind"), Goal.of(False, None, None, [])
        self.desk = Desk(Answers(self.path, table, set()), goal, goal.labels(table), 0)
        self.keys, self.desk.queue = self.desk.answers.keys, list(range(7))
        cards = Cards(table, folder, {1})
        self.client = make_app(
            self.path, table, cards, self.desk, Worker(self.desk, 0)
        ).test_client()
        self.project = self.client.get("/api/project").json["id"]

    def sync(self, *labels, headers=None, **fields):
        told = [{"key": self.keys[row], "label": label, "seen": None} for row, label in labels]
        body = {"project": self.project, "tab": "a", "held": [], "wanted": 0, "labels": told}
        return self.client.post("/api/sync", json=body | fields, headers=headers)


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
    assert site.sync((0, "a"), headers=headers).status_code == 403 and not site.desk.keys
    for path in ("/", "/api/project", f"/image/{site.keys[0]}/0"):
        assert site.client.get(path, headers=headers).status_code == 403
        assert site.client.get(path).status_code == 200


def test_only_its_own_files_and_the_named_images_inside_the_folder_are_served(site):
    statuses = [site.client.get(f"/image/{key}/0").status_code for key in site.keys]
    assert statuses == [200] + [404] * 6
    for path in ("/t.csv", "/unnamed.png", "/static/../server.py", "/static/..%2Fserver.py"):
        assert site.client.get(path).status_code == 404
    assert "default-src 'self'" in site.client.get("/").headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("fields", "status"), [({"project": "other"}, 409), ({"held": 3}, 400), ({"labels": [1]}, 400)]
)
def test_a_faulty_request_is_refused(site, fields, status):
    assert site.sync(**fields).status_code == status


def test_a_label_is_confirmed_only_once_it_is_in_the_log(site):
    (log := site.desk.answers.log.path).mkdir()
    reply = site.sync((0, "a")).json
    assert reply["outcomes"] == [] and log.name in reply["failure"] and not site.desk.keys
    log.rmdir()
    for _ in range(2):
        outcomes = site.sync((0, "a"), (1, "null"), (2, 7), (3, "A ")).json["outcomes"]
        assert [cause is None for cause in outcomes] == [True, False, False, True]
    assert len(log.read_text().splitlines()) == 2 and site.desk.keys == {0: "a", 3: "a"}


def test_labels_from_another_program_take_a_row_away(site):
    held = [row["key"] for row in site.sync(wanted=2).json["rows"]]
    Answers(site.path, read_table(site.path, "kind"), set()).record({0: "b"})
    reply = site.sync(held=held).json
    assert list(reply["kept"]) == held[1:] and reply["state"]["classes"] == ["b"]


def test_a_quiet_tabs_rows_go_back(site, monkeypatch):
    assert [row["number"] for row in site.sync(wanted=5).json["rows"]] == [2, 3, 4, 5, 6]
    assert len(site.sync(tab="b", wanted=5).json["rows"]) == 2
    later = sys.modules["time"].monotonic() + 60
    monkeypatch.setattr("time.monotonic", lambda: later)
    assert len(site.sync(tab="c", wanted=7).json["rows"]) == 7
    assert not site.sync(held=site.keys[:5]).json["kept"]


def test_an_audit_rows_guess_is_never_sent(site):
    site.desk.guesses = dict.fromkeys(range(7), "a")
    site.client.post("/api/audit", json={"project": site.project, "n": 2})
    rows = site.sync(wanted=3).json["rows"]
    assert [(row["audit"], row["guess"]) for row in rows] == [(True, None)] * 2 + [(False, "a")]


def test_bad_options_a_port_in_use_and_a_missing_extra_get_one_line(site, capsys, monkeypatch):
    def error(*options):
        status = main(["label", str(site.path), "--no-browser", *options])
        out, err = capsys.readouterr()
        assert status == 1 and not out and len(err.splitlines()) == 1
        return err

    assert "no column is called 'x'" in error("--label", "x", "--port", "0")
    assert "no column is called 'x'" in error("--label", "kind", "--port", "0", "--ignore", "x")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port}: address already in use" in error("--label", "kind", "--port", port)
    monkeypatch.setitem(sys.modules, "flask", None)
    assert "'label' extra" in error("--label", "kind")


def test_the_example_is_written_once(tmp_path):
    pytest.importorskip("sklearn")
    pytest.importorskip("PIL")
    from fastmocu._app.cli.example import example

    path = Path(example(tmp_path)[0])
    assert Cards(read_table(path, "digit"), tmp_path, set()).image(1796, 0)
    path.write_text("mine")
    assert example(tmp_path)[0] == str(path) and path.read_text() == "mine"


def test_a_tab_cannot_replace_a_label_that_it_has_not_seen(site):
    site.sync((0, "a"))
    for label in ("b", "?"):
        assert "someone else" in site.sync((0, label), tab="b").json["outcomes"][0]
    undo = {"key": site.keys[0], "label": None, "seen": "a"}
    assert site.sync(labels=[undo]).json["state"]["classes"] == [] and not site.desk.keys
