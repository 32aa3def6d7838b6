"""The page, in Chromium."""

import csv
import json
import re
import signal
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks._browser import CHROMIUM, chromium, serving

expect = pytest.importorskip("playwright.sync_api").expect
pytest.importorskip("flask")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")]
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
SIZES = np.random.default_rng(0).uniform(0, 10, 300).round(2)
CLASSES = ["--classes", "small", "large"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def table(tmp_path):
    with (path := tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["size", "note", "kind"], *([s, MARKUP, ""] for s in SIZES)])
    return path


@pytest.fixture
def visit(browser):
    """Opens tabs. None may raise an error, or ask anything of another address."""
    context, faults = browser.new_context(), []

    def new_tab(url):
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("request", lambda r: urlsplit(url).netloc in r.url or faults.append(r.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        return page

    yield new_tab
    context.close()
    assert not faults


def number(page):
    return int(re.match(r"Row (\d+)", page.locator("#row h2:visible").inner_text())[1])


def label(page, count, flip=False):
    rows = []
    for _ in range(count):
        rows.append(number(page))
        page.keyboard.press("2" if (SIZES[rows[-1] - 2] > 5) != flip else "1")
    return rows


def logged(table, page=None):
    if page:
        expect(page.locator("#saved")).to_have_text("All saved")
    lines = map(json.loads, Path(f"{table}.labels.jsonl").read_text("utf-8").splitlines())
    told = {each["row"]: each["label"] for line in lines for each in line.get("labels", [])}
    return {row: label for row, label in told.items() if label is not None}


def test_new_classes_search_skip_undo_and_reload(table, visit):
    with serving(table, "--label", "kind") as (url, process):
        page, rows = visit(url), []
        for keys in (
            [*"wide", "Enter"],
            ["/", *"<i>", "Enter"],
            ["1"],
            ["?"],
            ["/", *"WI", "Enter"],
        ):
            rows.append(number(page))
            for key in keys:
                page.keyboard.press(key)
        assert logged(table, page) == dict(
            zip(rows, ["wide", "<i>", "wide", "?", "wide"], strict=True)
        )
        assert (
            MARKUP in page.locator("#row").inner_text()
            and not page.locator("main b, main i, main img").count()
        )

        assert "Guess" not in page.locator("#row").inner_text()
        page.get_by_label("Show the model's guess").check()
        page.keyboard.press("Control+z")
        assert number(page) == rows[4] and rows[4] not in logged(table, page)
        page.reload()
        assert number(page) == rows[4]
        page.keyboard.press("Control+z")
        assert number(page) == rows[3] and len(logged(table, page)) == 3

        for key in ["/", *"NA", "Enter"]:
            page.keyboard.press(key)
        expect(page.get_by_role("alert")).to_contain_text("Not saved: “NA”")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_two_tabs_get_different_rows_and_a_closed_one_gives_its_back(table, visit):
    table.write_text("".join(table.read_text().splitlines(True)[:15]))
    with serving(table, "--label", "kind", *CLASSES) as (url, _):
        first, second = visit(url), visit(url)
        rows = [row for page in (first, second, first, second) for row in label(page, 2)]
        left_open = number(second)
        assert len(set(rows)) == 8 and number(first) != left_open
        logged(table, second)
        second.close()
        rows += label(first, 6)
        expect(first.locator("#waiting")).to_contain_text("Every row is answered")
        assert sorted(rows) == sorted(logged(table, first)) == list(range(2, 16))


def test_a_killed_server_loses_nothing(table, visit):
    with serving(table, "--label", "kind", *CLASSES) as (url, process):
        page = visit(url)
        saved = label(page, 3)
        assert list(logged(table, page)) == saved
        page.wait_for_function(
            "() => JSON.parse(Object.values(sessionStorage)[0]).rows.length == 3"
        )
        process.kill()
    unsaved = label(page, 2)
    expect(page.locator("#saved")).to_have_text("2 labels not saved")
    expect(page.get_by_role("alert")).to_contain_text(f"Not saved: row {unsaved[0]}, {unsaved[1]}")
    on_screen = number(page)
    with serving(table, "--label", "kind", *CLASSES, port=urlsplit(url).port):
        assert list(logged(table, page)) == saved + unsaved and number(page) == on_screen
        expect(page.get_by_role("alert")).to_be_empty()


def test_a_review_an_audit_the_report_and_the_download(table, visit):
    slip = int(SIZES.argmax())
    with table.open("w", newline="") as file:
        known = {i: ["small", "large"][int(SIZES[i] > 5)] for i in range(40)} | {slip: "small"}
        csv.writer(file).writerows(
            [["size", "kind"], *([s, known.get(i, "")] for i, s in enumerate(SIZES))]
        )
    before = table.read_bytes()
    with serving(table, "--label", "kind", *CLASSES) as (url, _):
        page = visit(url)
        page.get_by_label("Show the model's guess").check()
        expect(page.locator("#row")).to_contain_text("Guess: ")
        label(page, 15)
        page.get_by_role("link", name="Review").click()
        page.locator("#suspects button", has_text=f"Row {slip + 2} ").click()
        expect(page.locator("#row")).to_contain_text("Now: small")
        page.keyboard.press("2")
        expect(page.locator("#earlier button").first).to_contain_text(f"Row {slip + 2} ")

        page.get_by_role("link", name="Progress").click()
        page.get_by_label("Rows", exact=True).fill("60")
        page.get_by_role("button", name="Start an audit").click()
        for _ in range(60):
            expect(page.locator("#row h2:visible")).to_have_text(
                re.compile(r"Audit: drawn at random$")
            )
            label(page, 1)
        page.get_by_role("link", name="Progress").click()
        expect(page.locator("#report")).to_contain_text("115 of 300 rows, 60 of them from a random")
        expect(page.locator("#verdict")).to_contain_text("labelling")
        assert page.locator("#counts tbody tr").count() == 2 and page.locator("#plot svg").count()

        page.get_by_label("Mark as accepted").check()
        page.get_by_label("% of them are right").fill("85")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        with open(download.value.path(), encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
    accepted = [
        (r["predicted kind"] == "large") == (float(r["size"]) > 5)
        for r in rows
        if r["accepted"] == "yes"
    ]
    assert len(accepted) > 100 and np.mean(accepted) > 0.85 and rows[slip]["kind"] == "large"
    assert table.read_bytes() == before


def test_numbers_and_images_in_a_narrow_window(tmp_path, visit):
    image = pytest.importorskip("PIL.Image").new("L", (7, 5))
    image.save(tmp_path / "a b.png")
    (table := tmp_path / "t.csv").write_text(
        "photo,x,y\n" + "".join(f"a b.png,{s},\n" for s in SIZES)
    )
    with serving(table, "--label", "y", "--numeric") as (url, _):
        page = visit(url)
        page.set_viewport_size({"width": 340, "height": 700})
        row = number(page)
        expect(page.locator("#row img")).to_have_js_property("naturalWidth", 7)
        for typed, hint in [("1,234", "two things"), ("a lot", "not a number"), ("-12,5", "Type")]:
            page.get_by_label("y", exact=True).fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("#hint")).to_contain_text(hint)
        assert logged(table, page) == {row: -12.5}
        for screen in ("Progress", "Review"):
            page.get_by_role("link", name=screen).click()
            assert page.evaluate("() => document.documentElement.scrollWidth") <= 340


def test_a_key_or_a_click_gives_the_class_that_it_names_once(table, visit):
    with serving(table, "--label", "kind") as (url, _):
        page, typed = visit(url), ["-1", "10", "1", "not spam", "spam"]
        for name in typed:
            number(page)
            page.locator("#entry").fill(name)
            page.keyboard.press("Enter")
        number(page)
        page.keyboard.press("1")
        number(page)
        page.get_by_role("button", name="not spam").dblclick()
        page.keyboard.press("Space")
        assert list(logged(table, page).values()) == [*typed, "1", "not spam"]
