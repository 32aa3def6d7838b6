"""--guess, --confidence and --certify, in the table commands."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from commands import LOG, opened, runner, save

import fastmocu as fm
from fastmocu.__main__ import main
from fastmocu._app.project.guess_columns import GuessColumns, undressed

RNG = np.random.default_rng(0)
TRUTH = RNG.choice(["positive", "very negative"], 400)
SIZES = (RNG.normal(size=400) + (TRUTH == "positive")).round(3)
GUESS = np.where(np.arange(400) % 40, TRUTH, TRUTH[::-1])
SURE = np.where(GUESS == TRUTH, RNG.uniform(0.6, 1, 400), 0.5).round(2)
FORMS = ["{}", " {}", "{}.", "**{}**", '"{}"', "Label: {}", "`{}`!"]
GUESSED, CLASSES = ("--guess", "llm", "--confidence", "sure"), ("--classes", *np.unique(TRUTH))


def write(guesses=GUESS, sure=SURE, order=range(400), name="t.csv"):
    rows = ([f"r{i}", SIZES[i], guesses[i], sure[i], ""] for i in order)
    save([["id", "size", "llm", "sure", "kind"], *rows], name)


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write()
    return runner(capsys)


def column(rows, name):
    return [row[rows[0].index(name)] for row in rows[1:]]


def answer(call, rows, *options):
    ids = column(rows, "id")
    save([["id", "kind"], *([own, TRUTH[int(own[1:])]] for own in ids)], "batch.csv")
    call("tell", "batch.csv", *options)


@pytest.mark.parametrize("classes", [(), CLASSES])
def test_loose_spellings_give_the_clean_files_result(call, classes):
    gaps = [None if i < 4 else own for i, own in enumerate(GUESS)]
    write(gaps)
    clean, err = call("predict", *GUESSED, *classes)
    assert np.mean(column(clean, "final kind") == TRUTH) > 0.95 and "a machine's guesses" in err
    loose = [FORMS[i % 7].format(own.title() if i % 3 == 0 else own) for i, own in enumerate(GUESS)]
    write(["I cannot tell.", "unsure", "N/A", "", *loose[4:]], [f"{own:.0%}" for own in SURE])
    found, err = call("predict", *GUESSED, *classes)
    for name in ("final kind", "probability"):
        assert column(found, name) == column(clean, name)
    assert err.count("no class") == 1 and "2 guesses are no class" in err and "'unsure'" in err


@pytest.mark.parametrize(
    ("cell", "bare"),
    [("C++", "C++"), ("**Answer:** 'A+'.", "A+"), ("fee (card).", "fee (card)"), (".5", ".5")],
)
def test_only_the_dress_is_taken_off(cell, bare):
    assert undressed(cell) == bare


def test_a_common_guess_that_people_always_overrule_is_no_class(call):
    write(["unknown"] * 30 + list(GUESS[30:]))
    assert "unknown" in column(call("predict", *GUESSED)[0], "final kind")
    answer(call, [["id"], *([f"r{i}"] for i in range(5))])
    rows, err = call("predict", *GUESSED)
    assert "unknown" not in column(rows, "final kind") and "30 guesses are no class" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--guess", "kind"), "different columns"),
        (("--guess", "lmm"), "'llm'"),
        (("--confidence", "sure"), "of a --guess column"),
        (("--guess", "llm", "--confidence", "id"), "needs numbers"),
        (("--guess", "size", *CLASSES), "but no class"),
        (("--guess", "llm", "--numeric"), "for classes"),
        (("--certify", "0.9", "--numeric"), "--above"),
        (("--certify", "0.9", "--find", "positive"), "--find"),
        (("--certify", "0.9", "--audit"), "its own audit"),
    ],
)
def test_options_that_do_not_fit_are_refused(call, options, message):
    assert message in call("ask", *options, status=1)[1] and not LOG.exists()


def test_an_audit_shows_no_guess_and_measures_the_machine(call):
    rows = call("ask", *GUESSED)[0]
    assert "llm" in rows[0]
    answer(call, rows)
    assert "with no audit" in call("report", *GUESSED)[0]
    rows = call("ask", "--audit", "-n", "60", *GUESSED)[0]
    assert rows[0] == ["row", "id", "size", "kind"]
    answer(call, rows)
    assert "'llm', 9" in (text := call("report", *GUESSED)[0]) and "by the audit" in text


def certified(call, *options):
    for _ in range(20):
        rows, err = call("ask", "-n", "25", *options)
        if len(rows) == 1:
            return err
        assert "llm" not in rows[0] and "Keep labelling: about" in err
        answer(call, rows)
    raise AssertionError("it did not end")


def test_asking_and_telling_end_with_a_certified_table(call, capsys):
    options = (*GUESSED, "--certify", "95%")
    assert "at least 95% of all rows are right" in certified(call, *options)
    assert len(opened().record.by_row) <= 175
    write(order=range(399, -1, -1))  # as a sort in a spreadsheet would
    rows, err = call("predict", *options, "--save", "m.zip")
    assert "You can stop" in err and np.mean(column(rows, "final kind") == TRUTH[::-1]) >= 0.95
    assert fm.Learner.load("m.zip").report().done
    assert "Give that option again" in call("report", *GUESSED)[1]

    write(["**Positive**"] * 200 + ["?!"] + ["very_negative"] * 199, name="new.csv")
    save([["size"], *SIZES[:, None]], "bare.csv")
    assert main(["apply", "m.zip", "new.csv"]) == 0
    out, err = capsys.readouterr()
    found = np.array(column(list(csv.reader(io.StringIO(out))), "final kind")) == "positive"
    assert found[:200].mean() > 0.9 > 0.1 > found[201:].mean() and "1 guess is no class" in err
    assert main(["apply", "m.zip", "bare.csv"]) == 0 and "guesses of llm" in capsys.readouterr().err


def test_deleting_drawn_rows_takes_the_certificate_away(call):
    certified(call, *(options := (*GUESSED, "--certify", "0.95")))
    gone = opened().record.drawn_for_certificate[:6]
    write(order=np.setdiff1d(np.arange(400), gone))
    assert "Keep labelling" in call("report", *options)[0]


def test_joined_logs_count_no_draw_twice(call):
    options = (*GUESSED, "--certify", "0.9", "-n", "25")
    answer(call, call("ask", *options)[0])
    shared = LOG.read_bytes()
    answer(call, call("ask", *options)[0])
    ours, rounds = LOG.read_bytes(), len(opened().record.staked)
    LOG.write_bytes(shared)
    answer(call, call("ask", *options, "--seed", "1")[0])
    LOG.write_bytes(ours + Path(LOG).read_bytes())
    assert len(opened().record.staked) == rounds == 1 and LOG.read_text().count('"staked"') == 2


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["card_arrival", "LostCard"], ["card arrival", "Lost Card"]),
        (["yes", "no"], ()),
        (["0", "1"], ()),
    ],
)
def test_only_names_that_mean_something_are_a_guess(names, words):
    assert GuessColumns().with_class_names(names).class_names == words


def test_mending_drawn_rows_takes_the_certificate_away(call):
    certified(call, *(options := (*GUESSED, "--certify", "0.95")))
    rows = list(csv.reader(Path("t.csv").read_text().splitlines()))
    for row in opened().record.drawn_for_certificate[:6]:
        rows[row + 1][1] = "0.125"
    save(rows)
    assert "Keep labelling" in call("report", *options)[0]
