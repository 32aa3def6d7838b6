"""Dates, units, case and labels, as real tables and programs write them."""

import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu._features.reading import Reading
from fastmocu._labels.classes import warn_of_new_classes

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DAYS = pd.Series(pd.date_range("2024-05-10 15:04", periods=60, freq="D"))


def read(cells):
    reading, features = Reading.of(pd.DataFrame({"c": pd.Series(cells, dtype=object)}))
    return reading.descriptions()["c"], features


@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%y",
        "%d/%m/%y",
        "%d.%m.%y",
        "%d-%b-%y",
        "%d%b%y",
        "%d %b %Y",
        "%d %B %Y",
        "%b %d, %Y",
        "%Y/%m/%d",
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p"])
def test_written_dates_are_dates(form, clock):
    expected = read(DAYS if clock else DAYS.dt.normalize())[1]
    assert_allclose(read(DAYS.dt.strftime(form + clock))[1], expected)


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [([f"06/{i:02}/20" for i in range(1, 13)], "month"), (DAYS.dt.strftime("%y/%m/%d"), "year")],
)
def test_short_dates_that_can_be_read_two_ways_are_refused(cells, doubt):
    with pytest.raises(ValueError, match=f"whether the day or the {doubt} is first"):
        read(cells)


@pytest.mark.parametrize(
    "years", [(1955, 1980), (1931, 1950, 1968, 1969, 1990), (1999, 2024, 2055)]
)
def test_short_years_lie_in_the_century_that_keeps_them_together(years):
    short = read([f"06/15/{year % 100:02}" for year in years])[1]
    assert_allclose(short, read([f"{year}-06-15" for year in years])[1])


WHOLE = [str(i % 37 + 1) for i in range(400)]
CODES = ["1-2", "Suppl 1", "S14", "e0298242", "1741038X", "12 Suppl 2", "4_Part_1"]


def kind_of(name, cells):
    return Reading.of(pd.DataFrame({name: cells}, dtype=object))[0].descriptions()[name]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *(("Heft", [*WHOLE, code]) for code in CODES),
        ("Heft", [*range(30), "S1"]),
        (
            "Heft",
            [*(str(19326203 + i) for i in range(200)), *(f"174103{i}X" for i in range(10, 20))],
        ),
        ("Issue", [*WHOLE, "Spring"]),
        ("Issue", [*WHOLE, "1,2", "4.5"]),
        ("Issue", [*WHOLE, "(3)", *(f"{i} Suppl" for i in range(9))]),
        ("Page start", [*WHOLE, "iii", *(f"{i}S" for i in range(9))]),
        ("start_page", [*WHOLE, "2E400"]),
        ("Volume", [*WHOLE, "2024-January"]),
        ("Publication Year", [*(str(1990 + i) for i in range(30)), "n.d."]),
        ("Date", [*DAYS.dt.strftime("%Y-%m-%d"), "Spring 2024", "to be announced"]),
    ],
)
def test_a_column_of_codes_is_no_column_of_numbers(name, cells):
    assert not kind_of(name, cells).startswith(("numbers", "dates"))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *(("mass", [*WHOLE, slip]) for slip in ("twelve", "about 3", "<5", "12O", "l2", "20-25")),
        ("mass", [*(f"{i}.5" for i in range(30)), "S14"]),
        ("Volume", [*(f"{i}.5" for i in range(30)), "full"]),
        ("Volume", [*(f"{i} ml" for i in range(30)), "2 l"]),
        ("number of rooms", [*WHOLE, "many"]),
        ("Date", [*DAYS.dt.strftime("%Y-%m-%d"), "2024-13-45"]),
        ("Date", [*DAYS.dt.strftime("%Y-%m-%d"), "5 May 2024"]),
    ],
)
def test_a_slip_among_measurements_is_still_refused(name, cells):
    with pytest.raises(ValueError, match=f"has '{cells[-1]}' in row"):
        kind_of(name, cells)


def test_vague_dates_and_later_codes_are_gaps():
    pool = pd.DataFrame({"Issue": WHOLE[:60], "Date": DAYS.dt.strftime("%d %b %Y")})
    reading = Reading.of(pool)[0]
    vague = ["2024 Mar", "Spring", "2024 Mar-Apr", "2024///", "2024/05//", "in press", "2024"]
    later = reading.read(pd.DataFrame({"Issue": CODES, "Date": vague}), "X", None)
    gaps = reading.read(pd.DataFrame({"Issue": [None] * 7, "Date": None}), "X", None)
    assert_array_equal(later, gaps)


@pytest.mark.parametrize("written", [lambda day: day, str])
def test_far_dates_are_read(written):
    days = [datetime.date(year, 12, 31) for year in (1, 1600, 2020, 2300, 9999)]
    expected = [(day - datetime.date(1970, 1, 1)).days for day in days]
    found = read([*map(written, days), written(pd.Timestamp("1970-01-02 00:00:00.000000001"))])[1]
    assert_allclose(found[:, 0], [*expected, 1])


@pytest.mark.parametrize("shape", ["40{0}1-0{0}", "40{0}1-0{0}-11", "Room {0}", "1{0}{1}"])
def test_codes_are_neither_dates_nor_measurements(shape):
    assert read([shape.format(i, "AB"[i % 2]) for i in range(1, 10)] * 3)[0] == "9 categories"


@pytest.mark.parametrize("written", [lambda times: times, lambda times: times.map(str)])
def test_a_zone_gives_the_local_hour_but_not_in_an_older_file(written):
    naive = pd.Series(pd.to_datetime(["2024-01-05 09:00", "2024-07-05 09:00"]))
    zoned = pd.DataFrame({"c": written(naive.dt.tz_localize("Europe/Paris"))})
    reading, features = Reading.of(zoned)
    assert_allclose(features, read(naive)[1])
    state = reading.state()
    assert_array_equal(Reading.from_state(state, features).read(zoned, "X", None), features)
    del state["table"]["0"]["local"]
    older = Reading.from_state(state, features).read(zoned, "X", None)
    assert_allclose(24 * (features - older)[:, 0], [1, 2])


def test_times_of_day_are_seconds():
    cells = [datetime.time(9, 30), datetime.time(9, 30, tzinfo=datetime.UTC), "9:30 PM", "12:01 am"]
    assert read(cells)[1].ravel().tolist() == [34_200, 34_200, 77_400, 60]


@pytest.mark.parametrize(
    "form",
    [
        "%a %b %d %H:%M:%S +0000 %Y",
        "%a %b %d %H:%M:%S CEST %Y",
        "%Y-%m-%d %H:%M:%S EST",
        "%m/%d/%Y %I:%M %p PDT",
        "%d/%m/%Y %H:%M UTC",
    ],
)
def test_dates_with_a_zone_keep_their_clock(form):
    assert_allclose(read(DAYS.dt.strftime(form))[1], read(DAYS)[1])


YEARS = ["1 year", *(f"{i} years" for i in range(2, 10))]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([*YEARS, "10+ years"], "10 categories"),
        ([*YEARS, "never"], "10 categories"),
        ([*YEARS, "0"], "10 categories"),
        (["1", "2", "1,2", "1,3", "3"], "5 categories"),
        (["1", "2", "3", "1,2", "1,3", "2,3", "1,2,3"], "7 categories"),
        (["1", "1,5", "2", "2,5", "5"], "numbers (decimal commas)"),
        (["10²", "10³", "10⁴"], "3 categories"),
        ([f"{i}²" for i in range(2, 9)], "7 categories"),
        ([f"2100-{i:02}" for i in range(1, 13)], "dates"),
        ([f"1680-{i:02}" for i in range(1, 13)], "dates"),
    ],
)
def test_a_few_choices_are_read_as_what_they_are(cells, kind):
    assert read(cells * 4)[0] == kind


@pytest.mark.parametrize(
    "shape",
    [
        "USD {}",
        "KRW {}",
        "Rs {}",
        "${}",
        "{} €",
        "{}%",
        "{} kg",
        "{}°C",
        "{} minutes",
        "{} sq ft",
        "{} m²",
    ],
)
def test_one_unit_throughout_gives_numbers(shape):
    values = np.arange(-2, 8) + 0.5
    reading, features = Reading.of(pd.DataFrame({"c": map(shape.format, values)}))
    assert_array_equal(features.ravel(), values)
    reading = Reading.from_state(reading.state(), features)
    later = pd.DataFrame({"c": [shape.format(3), "4"]})
    assert reading.read(later, "X", None).tolist() == [[3], [4]]
    with pytest.raises(ValueError, match="'3 lb' in row 0, among numbers"):
        reading.read(pd.DataFrame({"c": ["3 lb"]}), "X", None)


@pytest.mark.parametrize("odd", ["9 g", "EUR 9", "9"])
def test_mixed_units_are_refused(odd):
    with pytest.raises(ValueError, match=f"'{odd}' in row 9, but other rows have .* unit, 'kg'"):
        read([*(f"{i} kg" for i in range(9)), odd])


def test_case_counts_only_where_it_may_mean_something():
    for cells in (["AA", "Aa", "aa"], ["AABB", "AaBb", "aabb"]):
        assert read(cells * 5)[0] == "3 categories"
    assert read(["Yes", "yes", "NO", "no", "Paris", "PARIS"] * 5)[0] == "3 categories"


def test_columns_of_numbers_with_other_names_are_refused():
    reading, features = Reading.of(pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]}))
    assert_array_equal(reading.read(pd.DataFrame(features), "X", None), features)
    with pytest.raises(ValueError, match="column 0 of X is 'id', but that of the pool is 'a'"):
        reading.read(pd.DataFrame(features, columns=["id", "b"]), "X", None)


def test_rare_types_of_column_are_read():
    expected = read(["a", None, "b"])[1]
    assert_array_equal(read(["a", None, "b\ud800"])[1], expected)
    views = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["a", None, "b"], pa.string_view())))
    assert_array_equal(Reading.of(views.to_frame())[1], expected)
    for cells in ([1, None, 3], [1, 2, 3]):
        wide = pl.DataFrame({"c": pl.Series(cells, dtype=pl.Int128)})
        reading, features = Reading.of(wide)
        assert_array_equal(features, read(cells)[1])
        assert_array_equal(reading.read(wide, "X", None), features)


@pytest.mark.parametrize(
    ("labels", "doubt"),
    [
        (np.array(["a", np.nan]), "'nan' counts as a class, but looks like a gap"),
        (["a", " "], "' ' counts as a class, but looks like a gap"),
        (200 + 7 * np.arange(12) ** 2, "look like measurements.*GaussianRegression"),
        (["a|b", "b|a"], "several tags"),
        (["a, b", "b, a"], "several tags"),
        (["HUM"] * 6 + ["HUMM"], "'HUMM' counts as a class. If it is a slip for 'HUM'"),
    ],
)
def test_doubtful_labels_are_reported_once_unless_they_are_declared(labels, doubt):
    X, rows = np.arange(20.0)[:, None], np.arange(len(labels))
    learner = fm.Learner(fm.models.GaussianProcess(X))
    with pytest.warns(UserWarning, match=doubt):
        learner.tell(rows, labels)
    learner.tell(19, "another")
    fm.Learner(fm.models.GaussianProcess(X, np.unique(labels))).tell(rows, labels)


@pytest.mark.parametrize(
    "rare",
    [
        range(0, 150, 5),
        ["cart", "cat", "classB", "stage III", "atypical", "I-LOC", "tench, Tinca tinca", "R&D"],
    ],
)
def test_ordinary_labels_raise_no_doubt(rare, recwarn):
    common = ["card", "car", "classA", "stage II", "typical", "B-LOC"] * 9
    warn_of_new_classes([], list(rare))
    warn_of_new_classes(common, list(rare))
    assert not recwarn
