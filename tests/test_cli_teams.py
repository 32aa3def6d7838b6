"""--who, and files of several people's labels, in the table commands."""

from pathlib import Path

import numpy as np
import pytest
from commands import LOG, opened, runner, save

import fastmocu as fm

SIZES = np.random.default_rng(0).uniform(0, 10, 80).round(3)
TRUTH = np.where(SIZES > 5, "large", "small")
SAID = {"Ann": TRUTH, "Bob": TRUTH, "Cy": np.random.default_rng(1).permutation(TRUTH)}
VOTES = {(row, name, SAID[name][row]) for row in range(40) for name in SAID}


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save([["size", "kind"], *([size, ""] for size in SIZES)])
    return runner(capsys)


def held():
    return {(label.row, label.voter, label.value) for label in opened().record.labels}


def tell_as(call, name, rows=range(40), said=None):
    said = SAID[name.title()] if said is None else said
    save([["size", "kind"], *([SIZES[row], said[row]] for row in rows)], "b.csv")
    return call("tell", "b.csv", "--who", name)[1]


def by_columns(headers, rows=range(40)):
    cells = ([SIZES[row], *(own[row] for own in SAID.values())] for row in rows)
    return save([["size", *headers], *cells], "b.csv")


def by_names(header, votes=VOTES):
    return save([["size", "kind", header], *([SIZES[r], y, name] for r, name, y in votes)], "b.csv")


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: by_names("Annotator"), ()),
        (lambda: by_names("initials"), ("--who", "initials")),
        (lambda: by_columns(SAID), ()),
        (lambda: by_columns(["kind (Ann)", "kind_Bob", "Cy kind"]), ()),
        (lambda: by_columns(SAID), ("--who", "Ann", "--who", "Bob", "--who", "Cy")),
    ],
)
def test_every_layout_gives_the_same_votes_once(call, make, options):
    assert "Took 120 labels" in call("tell", make(), *options)[1] and held() == VOTES
    assert "Took 0 labels" in call("tell", make(), *options)[1]


def test_a_teams_project(call):
    for name in SAID:
        tell_as(call, name)
    assert held() == VOTES
    text = call("report")[0]
    assert "Far less accurate than the others: 'Cy'." in text and "(Ann)" in text
    rows = call("predict", "--save", "m.zip")[0]
    assert [row[-2] for row in rows[1:41]] == [row[2] for row in rows[1:41]] == TRUTH[:40].tolist()
    assert fm.Learner.load("m.zip").sources["Cy"].high < 0.8
    assert min(int(row[0]) for row in call("ask", "--who", "ann", "-n", "40")[0][1:]) == 42
    rows = call("ask", "--who", "Di", "-n", "80")[0][1:]  # the rest are out with Ann
    assert sorted(int(row[0]) for row in rows) == list(range(2, 42))
    assert {row[2] for row in rows} == {""}


def test_a_later_vote_replaces_ones_own_and_a_label_with_no_name_settles(call):
    for name in ("Ann", "Bob"):
        tell_as(call, name, [0, 1, 2, 4])
    assert "was 'large', and is now 'odd'" in tell_as(call, "ANN", [0], ["odd"])
    assert {(0, "Ann", "odd"), (0, "Bob", "large")} == {own for own in held() if not own[0]}
    call("tell", save([["size", "kind"], [SIZES[1], "large"]], "b.csv"))
    assert call("predict")[0][2][-2] == "large" != TRUTH[1] and len(held()) == 9


def test_a_skip_of_a_second_opinion_is_ones_own(call):
    tell_as(call, "Ann", range(78))
    tell_as(call, "Bob", [0, 79], ["?"] * 80)
    assert opened().record.skipped == {79}
    assert {"2", "81"}.isdisjoint(row[0] for row in call("ask", "--who", "Bob", "-n", "80")[0])


def test_joined_logs_count_each_vote_once(call):
    tell_as(call, "Ann")
    shared = LOG.read_bytes()
    tell_as(call, "Bob")
    ours = LOG.read_bytes()
    LOG.write_bytes(shared)
    tell_as(call, "Bob"), tell_as(call, "Cy")
    LOG.write_bytes(ours + LOG.read_bytes())
    assert held() == VOTES and len(opened().record.labels) == 120


def test_peoples_own_columns_are_not_learned_from(call):
    Path(by_columns(SAID, range(80))).replace("t.csv")
    call("tell", "t.csv", "--new", "--who", "Ann", "--who", "Bob", "--who", "Cy")
    assert "Ann: ignored" in call("predict")[1]


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: by_names("who", [(0, "Ann", "a"), (1, " ", "a")]), (), "empty name in row 3"),
        (lambda: by_names("who", [(0, "Ann", "a"), (0, "ann", "b")]), (), "two labels by 'ann'"),
        (lambda: by_columns(SAID), ("--who", "Ann", "--who", "Di"), "each must name a column"),
        (lambda: save([["size", "kind", "note"], [SIZES[0], "", "hm"]], "b.csv"), (), "--who"),
    ],
)
def test_unclear_files_are_refused(call, make, options, message):
    assert message in call("tell", make(), *options, status=1)[1] and not held()


def test_votes_that_were_not_told_are_not_written_over(call):
    call("ask", "--out", "b.csv")
    save([["size", "kind", "Ann", "Bob"], [SIZES[0], "", "large", "large"]], "b.csv")
    assert "that the table lacks" in call("ask", "--out", "b.csv", status=1)[1]
    call("tell", "b.csv")
    call("ask", "--out", "b.csv")


def test_a_persons_rows_are_not_told_without_a_name(call):
    rows = call("ask", "--who", "Ann", "-n", "3")[0]
    save([rows[0], *([*row[:2], "large"] for row in rows[1:])], "b.csv")
    assert "asked for 'Ann'" in call("tell", "b.csv", status=1)[1]
    assert "Took 3 labels" in call("tell", "b.csv", "--who", "Ann")[1]


def test_the_models_own_columns_are_no_persons(call):
    rows = [["size", "kind", "predicted kind", "final kind"], [SIZES[0], "", "large", "large"]]
    assert "has no labels" in call("tell", save(rows, "b.csv"), status=1)[1]
