"""The page, in Chromium and Firefox."""

import csv
import io
import json
import random
import re
import signal
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from commands import opened, save

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks._browser import BROWSERS, launched, serving

expect = pytest.importorskip("playwright.sync_api").expect
pytest.importorskip("flask")
pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
SIZES = np.random.default_rng(0).uniform(0, 10, 400).round(2)
KIND, CLASSES = ("t.csv", "--label", "kind"), ("--classes", "small", "large")
SCREENS = ["label", "search", "review", "classes", "progress"]


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    if BROWSERS[request.param] is None:
        pytest.skip(f"needs {request.param}")
    with launched(request.param) as found:
        yield found


def write(labels=(), rows=range(400)):
    known = dict(labels)
    save([["size", "note", "kind"], *([SIZES[i], MARKUP, known.get(i, "")] for i in rows)])


def size_of(row):
    return "large" if SIZES[row] > 5 else "small"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    write()


class Tab:
    def __init__(self, page):
        self.page, self.press = page, page.keyboard.press

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def row(self):
        """Wait for a row, and return its position."""
        return int(re.match(r"Row (\d+)", self["#row h2:visible"].inner_text())[1]) - 2

    def give(self, text, key="Enter"):
        row = self.row()
        self.page.keyboard.type(text)
        self.press(key)
        expect(self["#entry"]).to_have_value("")
        return row

    def label(self, count):
        return [self.give("2" if size_of(self.row()) == "large" else "1") for _ in range(count)]

    def go(self, screen):
        self.press(f"Alt+Shift+Digit{SCREENS.index(screen) + 1}")
        expect(self[f"#{screen}-screen"]).to_be_visible()

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=isinstance(name, str)).click()

    def audit(self, size):
        self["#audit [name=n]"].press("Control+a")  # Firefox's driver cannot fill in a number
        self.page.keyboard.type(str(size))
        self.click("Start an audit")

    def classes(self):
        return [" ".join(text.split()) for text in self["#options button"].all_inner_texts()]

    def logged(self):
        expect(self["#saved"]).to_have_text("All saved")
        return logged()

    def downloaded(self, name):
        """Not every browser's driver reports downloads, so this reads what was handed to it."""
        self.page.evaluate(
            "() => { URL.createObjectURL = (blob) => (window.blob = blob, '#progress') }"
        )
        self.click(name)
        self.page.wait_for_function("() => window.blob")
        return list(csv.DictReader(io.StringIO(self.page.evaluate("() => window.blob.text()"))))

    def is_in_view(self, selector):
        inside = """(node) => {
          const { left, top, right, bottom } = node.getBoundingClientRect();
          const isOnTop = (y) => node.contains(document.elementFromPoint((left + right) / 2, y));
          return isOnTop(top + 3) && isOnTop(bottom - 3);
        }"""
        return all(each.evaluate(inside) for each in self[selector].all())


def logged():
    lines = map(json.loads, Path("t.csv.labels.jsonl").read_text("utf-8").splitlines())
    told = {each["row"] - 2: each["label"] for line in lines for each in line.get("labels", [])}
    return {row: label for row, label in told.items() if label is not None}


@pytest.fixture
def visit(browser):
    """Opens tabs. None may raise an error, or ask anything of another address."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def new_tab(url, script=None):
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: urlsplit(url).netloc in r.url or faults.append(r.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.add_init_script(script or "")
        page.goto(url)
        return Tab(page)

    yield new_tab
    context.close()
    assert not faults


# The replies to `sync` wait while `held` is set, and those to labels are lost while `lost` is.
NETWORK = """const real = fetch;
window.held = location.protocol === "http:" && !sessionStorage.length;
window.fetch = async (url, options) => {
  while (window.held) await new Promise((resolve) => setTimeout(resolve, 20));
  const response = await real(url, options);
  if (window.lost && JSON.parse(options.body).labels?.length) throw new Error();
  return response;
};"""


def test_typing_labels_only_the_row_that_was_seen(visit):
    names = [*map(str, range(1, 11)), *(f"class {letter}" for letter in "abcdefghij")]
    with serving(*KIND, "--classes", *names) as (url, _):
        tab = visit(url, NETWORK)
        expect(tab["#waiting"]).to_have_text("Connecting…")
        tab.page.keyboard.type("3")
        tab.page.evaluate("() => { window.held = false }")
        first = tab.give("")
        expect(tab["#hint"]).to_contain_text("Nothing was given")
        expected = {
            tab.give(typed): label
            for typed, label in [
                ("10", "10"),
                ("1", "1"),
                ("class b", "class b"),
                ("12", "class b"),
                ("?", "?"),
            ]
        }
        assert next(iter(expected)) == first
        for key in ("Enter", "Space", "Enter", "Escape"):
            tab.press(key)
        row = tab.row()
        tab.page.get_by_role("option", name="class j").dblclick()
        assert tab.logged() == expected | {row: "class j"}
        assert MARKUP in tab["#row"].inner_text() and not tab["main b, main img"].count()

        tab["#who"].focus()
        for key in ("Enter", "Escape"):
            tab["#who"].press(key)
            expect(tab["#entry"]).to_be_focused()


def test_new_classes_are_deliberate_and_keys_never_move(visit):
    with serving(*KIND) as (url, process):
        tab, long = visit(url), "card_payment_wrong_exchange_rate"
        expected = {tab.give(name, "Shift+Enter"): name for name in (long, "top_up", "<i>")}
        expected[tab.give("/card_pay")] = long
        expected[tab.give("topup")] = "top_up"
        row = tab.row()
        for typed, offered in [
            ("exchange_rate", f"1 {long}"),
            ("top_op", "2 top_up"),
            ("zebra", "Add"),
        ]:
            tab["#entry"].fill(typed)
            tab.press("Enter")
            assert tab.row() == row and tab.classes()[0].startswith(offered)
        tab["#entry"].fill("N/A")
        tab.press("Shift+Enter")
        expect(tab["#hint"]).to_contain_text("would be read as no label")
        expect(tab["#entry"]).to_have_value("N/A")
        tab.press("Control+z")
        assert tab.row() == row and tab.logged() == expected

        for slip in ("oops", "kING"):
            tab.give(slip, "Shift+Enter")
            tab.press("Control+z")
            assert tab.logged() == expected
        expected |= {tab.give(name, "Shift+Enter"): name for name in ("King", "exchange_rate")}
        assert tab.logged() == expected
        classes = [f"1 {long}", "2 top_up", "3 <i>", "5 King", "6 exchange_rate"]
        assert tab.classes() == classes
        genotypes = """async () => (await import('./static/matching.js'))
          .optionsFor('Aa', [{ name: 'AA', key: '1', former: [] }], false)"""
        assert not tab.page.evaluate(genotypes)["isPlain"]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    with serving(*KIND) as (url, _):
        (tab := visit(url)).row()
        assert tab.classes() == classes


def test_two_tabs_get_different_rows_and_a_second_start_points_to_the_first(visit):
    write(rows=range(14))
    with serving(*KIND, *CLASSES) as (url, _):
        with serving(*KIND, *CLASSES) as (again, second):
            assert again == url and second.wait(60) == 0
        tabs, rows = [visit(url), visit(url)], []
        for tab in tabs * 2:
            tab.page.bring_to_front()
            rows += tab.label(2)
        assert len(set(rows)) == 8 and tabs[0].row() != tabs[1].row()
        tabs[1].logged()
        tabs[1].page.close()
        rows += tabs[0].label(6)
        expect(tabs[0]["#waiting"]).to_contain_text("Every row is answered")
        assert sorted(rows) == sorted(tabs[0].logged()) == list(range(14))


def test_the_tab_follows_a_killed_server_and_a_sorted_table(visit):
    write(rows=range(30))
    with serving(*KIND, *CLASSES) as (url, _):
        tab = visit(url, NETWORK)
        tab.page.evaluate("() => { window.held = false }")
        saved = tab.label(3)
        tab.logged()
        tab.page.evaluate("() => { window.lost = true }")
        tab.label(1)
        tab.press("Control+z")
        expect(tab["#saved"]).to_have_text("2 labels not saved")
        tab.page.evaluate("() => { window.lost = false }")
        assert list(tab.logged()) == saved
        expect(tab["#alerts"]).to_be_empty()
        tab.page.wait_for_function(
            "() => JSON.parse(Object.values(sessionStorage)[0]).rows.length >= 3"
        )
    unsaved = tab.label(2)
    expect(tab["#alerts"]).to_contain_text(
        f"--port {urlsplit(url).port}. Not saved: row {unsaved[0] + 2}, "
    )
    on_screen = tab.row()
    tab.go("progress")
    write(rows=reversed(range(60)))
    with serving(*KIND, *CLASSES) as (again, _):
        assert again == url
        expect(tab["#count"]).to_have_text("5 of 60 rows labelled")
        expect(tab["#step button"]).to_have_text("Label more rows")
        expect(tab["#alerts"]).to_be_empty()
        tab.go("label")
        expect(tab["#row h2"]).to_have_text(f"Row {59 - on_screen + 2} ")
    assert {59 - y.row: y.typed for y in opened().record.labels} == {
        row: size_of(row) for row in saved + unsaved
    }


def test_from_a_review_through_an_audit_to_the_download(visit):
    slip = int(SIZES.argmax())
    write({row: size_of(row) for row in range(100)} | {slip: "small"})
    before = Path("t.csv").read_bytes()
    with serving(*KIND, *CLASSES) as (url, _):
        tab = visit(url)
        tab.page.get_by_label("Show the model's guess").check()
        expect(tab["#row"]).to_contain_text("Guess: ")
        tab.page.get_by_label("Show the model's guess").uncheck()
        tab.go("progress")
        expect(tab["#step button"]).to_have_text(re.compile("Review|Label more"))
        assert "(0.0%" not in tab["#standing"].inner_text()
        tab.go("review")
        suspect = tab["#suspects[aria-busy=false] button"].filter(has_text=f"Row {slip + 2} ")
        suspect.click()
        tab.page.reload()
        expect(tab["#row"]).to_contain_text("The other labels suggest large")
        assert tab.give("2") == slip
        expect(suspect).to_have_count(0)
        tab.press("Control+z")
        assert tab.row() == slip
        tab.press("Escape")
        suspect.click()
        tab.give("2")
        tab.page.reload()
        expect(tab["#only option"]).to_have_count(4)

        tab.go("progress")
        expect(tab["#standing"]).to_have_attribute("aria-busy", "false")
        size = int(tab["#audit [name=n]"].input_value())
        tab.audit(1000)
        tab.row()
        expect(tab["#undo"]).to_be_disabled()
        tab.label(10)
        tab.go("progress")
        expect(tab["#step button"]).to_contain_text("remaining rows")
        tab.click("End the audit")
        expect(tab["#report"]).to_contain_text(re.compile(r"An audit of about \d+ more rows"))
        tab.audit(size - 10)
        wrong = None
        for _ in range(size - 10):
            expect(tab["#row h2:visible"]).to_have_text(re.compile("Audit: drawn at random$"))
            if wrong is None and SIZES[tab.row()] > 8:
                wrong = tab.give("1")
            else:
                tab.label(1)
        expect(tab["#advice"]).to_contain_text("The audit is complete")
        tab.go("review")
        checks = tab["#checks[aria-busy=false] button"]
        checks.filter(has_text=f"Row {wrong + 2} ").wait_for()
        assert checks.count() >= 2 and "suggest" not in tab["#checks"].inner_text()
        checks.filter(has_text=f"Row {wrong + 2} ").click()
        tab.give("2")
        tab.go("progress")
        expect(tab["#standing"]).to_have_attribute("aria-busy", "false")
        rows = tab.downloaded("Download")
    accepted = [
        row["final kind"] == size_of(i) for i, row in enumerate(rows) if row["accepted"] == "yes"
    ]
    assert len(accepted) > 80 and np.mean(accepted) >= 0.95 and rows[slip]["kind"] == "large"
    assert len(opened().record.audited) == size and Path("t.csv").read_bytes() == before


def test_a_new_column_a_search_and_merged_classes_under_find(visit):
    words = [f"plain row {i}" if i % 10 else f"a Rare bird {i}" for i in range(200)]
    save([["text", "size"], *zip(words, SIZES, strict=False)])
    with serving(*KIND, "--find", "included") as (url, _):
        (tab := visit(url)).row()
        assert tab.classes() == ["1 included"]
        tab.go("search")
        tab.page.keyboard.type("BIRD rare")
        expect(tab["#matches"]).to_have_text("20 rows")
        tab.press("Enter")
        for row in (0, 10, 20):
            expect(tab["#found button:focus"]).to_contain_text(f"Row {row + 2} ")
            tab.press("Enter")
            assert tab.give("include", "Shift+Enter") == row
        expect(tab["#found"]).to_be_visible()
        assert len(tab.logged()) == 3 and '"asked"' not in Path("t.csv.labels.jsonl").read_text()
        tab.go("label")
        expect(tab["#advice"]).to_contain_text("Did you mean 'include'?")

        tab.go("classes")
        tab["#add input"].fill("exclude")
        tab.press("Enter")
        expect(tab["#add .outcome"]).to_contain_text("has the key 3")
        tab["#merge [name=name]"].select_option("included")
        tab["#merge [name=other]"].select_option("include")
        tab.click("Merge")
        expect(tab["#merge .outcome"]).to_contain_text("is now part of")
        tab["#rename select"].select_option("include")
        tab["#rename input"].fill("Keep")
        tab.click("Rename")
        expect(tab["#rename .outcome"]).to_contain_text("is now “Keep”")
        tab.go("label")
        assert tab.classes() == ["2 Keep", "3 exclude"]
        finds = 3 + sum(tab.give("3" if tab.row() % 10 else "2") % 10 == 0 for _ in range(12))
        tab.go("progress")
        expect(tab["#report"]).to_contain_text(
            re.compile(f"“Keep” found{finds}.*about.*at least.*95% confidence.*The goal")
        )
        assert "Predictions" not in tab["#report"].inner_text()


def test_a_conflict_opens_and_an_audit_can_come_first(visit):
    with serving(*KIND, *CLASSES) as (url, _):
        (tab := visit(url)).go("progress")
        tab.audit(2)
        tab.label(2)
        tab.go("progress")
        expect(tab["#step"]).to_contain_text("does not learn from an audit's labels")
        tab.press("Enter")
        row = tab.label(1)[0]
        tab.logged()
        other = opened()
        other.tell(
            {row: other._task.labels.answer("small" if SIZES[row] > 5 else "large")}, "other"
        )
        tab.go("review")
        tab["#suspects button"].filter(has_text="to other").click()
        assert tab.label(1) == [row]
        expect(tab["#suspects"]).to_have_text("No label looks suspect.")
        other.draw(9, 0)
        tab.go("progress")
        tab.click("Continue the audit")
        expect(tab["#row h2:visible"]).to_contain_text("Audit")


def test_numbers_and_pictures(visit):
    picture = pytest.importorskip("PIL.Image").new("L", (7, 5))
    Path("elsewhere").mkdir()
    Path("table").mkdir()
    Path("table/linked").symlink_to(Path("elsewhere").resolve())
    for name in ("table/a b.tif", "elsewhere/c.png"):
        picture.save(name)
    Path("table/bad.png").write_text("no picture")
    cells = ["a b.tif", "linked/c.png", "gone.png", "bad.png"]
    save([[*"abcd", "x", "y"], *([*cells, size, ""] for size in SIZES)], "table/t.csv")
    with serving("table/t.csv", "--label", "y", "--range", "-20", "none") as (url, _):
        row = (tab := visit(url)).row()
        expect(tab["#row"]).to_contain_text(
            re.compile("gone.png: There is no such.*cannot be read")
        )
        for image in tab["#row img"].all():
            expect(image).to_have_js_property("naturalWidth", 7)
        assert tab["#row img"].count() == 2
        for typed, hint in [
            ("1,234", "two things"),
            ("a lot", "not a number"),
            ("-21", "at least -20"),
        ]:
            tab["#entry"].fill(typed)
            tab.press("Enter")
            expect(tab["#hint"]).to_contain_text(hint)
            expect(tab["#entry"]).to_have_value(typed)
        assert tab.give("-12,5") == row
        expect(tab["#saved"]).to_have_text("All saved")
        tab.go("progress")
        expect(tab["#report"]).to_contain_text("The usual error")
        assert tab.downloaded("Download")[row]["y"] == "-12.5"


def test_the_row_the_classes_and_alerts_stay_in_view(visit):
    names = [f"a_rather_long_name_for_the_class_{i}" for i in range(36)]
    save([["text", "x", "kind"], *(["word " * 5000, size, ""] for size in SIZES[:30])])
    with serving(*KIND, "--classes", *names) as (url, _):
        (tab := visit(url)).row()
        assert tab.is_in_view("#options button")
        tab.page.set_viewport_size({"width": 380, "height": 700})
        tab.give("1")
        for screen in reversed(SCREENS):
            tab.go(screen)
            expect(tab[f"#{screen}-screen [aria-busy=true]"]).to_have_count(0)
            assert tab["main"].evaluate("(node) => node.scrollWidth") <= 380
    expect(tab["#alerts"]).to_contain_text("does not answer")
    assert tab.is_in_view("#alerts p, #row h2, #entry, #option-0, #skip, #undo")
    tab.press("PageDown")
    tab.page.wait_for_function("() => document.querySelector('#row').scrollTop > 50")
    assert tab.is_in_view("#alerts p, #entry, #option-0")


def test_after_random_keys_the_log_holds_what_the_screen_confirmed(visit, browser):
    rng, confirmed, tab = random.Random(browser.browser_type.name), {}, None
    slips = [*"1239?/ac", "Space", "Escape", "Backspace", "ArrowDown", "Enter", "Shift+Enter"]
    moves = [[*name, "Shift+Enter"] for name in ("ant", "bee", "cat")] + [["Control+z"]] * 2
    moves += [[key, "Enter"] for key in "123?"]

    def keys():
        for _ in range(35):
            yield from [rng.choice(slips)] if rng.random() < 0.3 else ["Escape"]
            yield from rng.choice(moves)

    for _ in range(3):
        with serving(*KIND) as (url, _):
            tab = tab or visit(url)
            for key in keys():
                if rng.random() < 0.02:
                    tab.page.reload()
                row, before = tab.row(), tab["#last"].inner_text()
                tab.press(key)
                while tab.page.evaluate(
                    "async () => (await import('./static/state.js')).state.isAdding"
                ):
                    pass
                if (said := tab["#last"].inner_text()) in (before, ""):
                    continue
                if undone := re.fullmatch(r"Undone: .* for row (\d+)", said):
                    del confirmed[int(undone[1]) - 2]
                else:
                    assert "Enter" in key and said.startswith(f"Row {row + 2}: ")
                    confirmed[row] = said.partition(": ")[2].replace("skipped", "?")
    with serving(*KIND):
        assert tab.logged() == confirmed and len(confirmed) > 15
        expect(tab["#alerts"]).to_be_empty()


def test_one_bar_leads_to_a_certified_table_and_no_draw_shows_a_guess(visit):
    guesses = [size_of(i if i % 50 else 1).title() + "." for i in range(400)]
    save([["size", "llm", "kind"], *([SIZES[i], guesses[i], ""] for i in range(400))])
    with serving(*KIND, *CLASSES, "--guess", "llm", "--certify", "0.9") as (url, _):
        tab, kinds = visit(url), set()
        tab["#show-guess"].check()
        expect(tab["#goal"]).to_contain_text("labels to go")
        for _ in range(150):
            if tab["#goal"].inner_text() == "Certified":
                break
            card = tab["#row:visible"].inner_text()
            kinds.add(("Audit" in card, "Guess" in card))
            assert "llm" not in card
            tab.label(1)
            tab.page.wait_for_timeout(100)
        assert kinds == {(True, False), (False, True)}
        tab.go("progress")
        expect(tab["#report"]).to_contain_text("Right guesses of “llm”")
        expect(tab["#audit"]).to_be_hidden()
        final = [row["final kind"] for row in tab.downloaded("Download the table")]
        assert np.mean([own == size_of(i) for i, own in enumerate(final)]) >= 0.9
        assert "You can stop" in tab["#next"].inner_text()


def test_three_people_label_at_once_and_the_careless_one_is_singled_out(browser):
    write(rows=range(120))
    contexts, rng = [browser.new_context() for _ in range(3)], random.Random(0)
    with serving(*KIND, *CLASSES) as (url, _):
        tabs = {}
        for name, context in zip(["Ann", "Bob", "Cy"], contexts, strict=True):
            (page := context.new_page()).goto(url)
            page.set_default_timeout(60_000)
            tabs[name] = tab = Tab(page)
            tab["#who"].fill(name)
            tab.press("Enter")
        for _ in range(55):
            for name, tab in tabs.items():
                assert "Now:" not in tab["#row:visible"].inner_text()
                tab.give(rng.choice("12")) if name == "Cy" else tab.label(1)
        for tab in tabs.values():
            expect(tab["#saved"]).to_have_text("All saved")
        votes = [(label.row, label.voter) for label in opened().record.labels]
        assert len(set(votes)) == 165
        (tab := tabs["Ann"]).go("progress")
        expect(tab["#team"]).to_contain_text("Far less accurate than the others: 'Cy'.")
        tab.go("review")
        expect(tab["#suspects button"].first).to_contain_text("People disagree")
        tab["#suspects button"].first.click()
        expect(tab["#row .note"]).to_contain_text("(Cy)")
        (row,) = tab.label(1)
        expect(tab["#suspects"]).not_to_contain_text(f"Row {row + 2} ")
        assert opened().value(row) == size_of(row)
    for context in contexts:
        context.close()


def test_guessed_classes_are_offered_and_can_be_merged(visit):
    guesses = [size_of(i) if i % 4 else size_of(i).replace("large", "big") for i in range(400)]
    save([["size", "llm", "kind"], *([SIZES[i], guesses[i], ""] for i in range(400))])
    with serving(*KIND, "--guess", "llm") as (url, _):
        tab = visit(url)
        tab.row()
        assert tab.classes() == ["1 big", "2 large", "3 small"]
        tab.go("progress")
        expect(tab["#report"]).to_contain_text("Right guesses of “llm”")
        tab.go("classes")
        tab["#merge [name=name]"].select_option("big")
        tab["#merge [name=other]"].select_option("large")
        tab.click("Merge")
        expect(tab["#class-list tbody tr"]).to_have_count(2)
        tab.go("progress")
        expect(tab["#counts tbody tr"]).to_have_count(2)
        final = [row["final kind"] for row in tab.downloaded("Download")]
        assert final == list(map(size_of, range(400)))


def tags_of(row):
    return ["large"] * bool(SIZES[row] > 5) + ["middling"] * bool(3 < SIZES[row] < 7)


def test_a_tagged_table_goes_from_no_labels_to_a_download(visit):
    def label(count):
        for _ in range(count):
            row = tab.row()
            keys = "".join("1" if tag == "large" else "2" for tag in tags_of(row))
            tab.page.wait_for_timeout(0 if keys else 350)
            given[tab.give(keys)] = "|".join(tags_of(row)) or "none"

    def marked():
        return [text.split()[-1] for text in tab["#options [aria-checked=true]"].all_inner_texts()]

    with serving(*KIND, "--tags") as (url, _):
        tab, given = visit(url), {}
        row = tab.row()
        for name in ("large", "middling"):
            tab.give(name, "Shift+Enter")
        assert marked() == ["large", "middling"] and tab.row() == row
        tab.page.keyboard.type("1")
        assert marked() == ["middling"]
        tab.page.get_by_role("option", name="middling").click()
        expect(tab["#hint"]).to_contain_text("Enter gives no tag")
        tab.give("midd")
        assert marked() == ["middling"]
        tab.press("Enter")
        tab.press("Enter")  # a double press gives nothing to the next row
        assert tab.logged() == {row: "middling"}
        tab.press("Control+z")
        expect(tab["#row h2"]).to_contain_text(f"Row {row + 2}")
        assert marked() == ["middling"]
        tab.press("Escape")
        label(30)
        given[tab.give("?")] = "?"
        assert tab.logged() == given

        tab.go("progress")
        tab.audit(25)
        expect(tab["#row"]).to_contain_text("Audit")
        label(25)
        tab.go("review")
        tab["#only"].select_option("middling")
        expect(tab["#earlier"]).not_to_contain_text("no tag")
        tab["#earlier button"].first.click()
        assert "middling" in marked()
        tab.click("Confirm")
        tab.go("progress")
        expect(tab["#report"]).to_contain_text("Rows that get just the right tags")
        expect(tab["#counts"]).to_contain_text("Recall")
        rows = tab.downloaded("Download")
    assert {i: own["kind"] for i, own in enumerate(rows) if own["kind"]} == given
    right = [own["final kind"] == ("|".join(tags_of(i)) or "none") for i, own in enumerate(rows)]
    assert np.mean(right) > 0.95


def test_a_key_that_begins_another_or_a_name_is_read_whole(visit):
    names = [*(f"tag {letter}" for letter in "abcdefghijkl"), "3d print"]
    with serving(*KIND, "--tags", "--classes", *names) as (url, _):
        tab = visit(url)
        keys = {"12": "l", "1 2": "ab", "15": "ae", "31": "ca", "44 5": "e"}
        expected = {tab.give(k): "|".join(f"tag {y}" for y in own) for k, own in keys.items()}
        assert tab.logged() == expected
        tab.give("3d print")
        assert tab.logged() | {tab.give(""): "3d print"} == tab.logged()
