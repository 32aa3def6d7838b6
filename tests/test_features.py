"""Sparse matrices and data frames as a model's features."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastmocu as fm
from fastmocu._features.reading import Reading
from fastmocu.models import GaussianProcess, Logistic

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

MODELS = [lambda X, **k: GaussianProcess(X, 2, **k), lambda X, **k: Logistic(X, seed=0, **k)]


def counts(n, width, seed=0):
    """Documents on one of three topics, each of which has its own few common words."""
    rng = np.random.default_rng(seed)
    topic = rng.integers(3, size=n)
    words = np.c_[
        rng.integers(width, size=(n, 6)), 8 * topic[:, None] + rng.integers(8, size=(n, 5))
    ]
    entries = np.ones(words.size), (np.arange(n).repeat(11), words.ravel())
    return sparse.coo_array(entries, shape=(n, width)), topic


def taught(model, truth, n=30):
    learner = fm.Learner(model, seed=0)
    learner.tell(np.arange(n), truth[:n])
    learner.tell(n, truth[n])
    return learner


@pytest.mark.parametrize("width, standardize", [(40, True), (300, False)])
@pytest.mark.parametrize("classes", [2, 3])
def test_sparse_rows_give_what_dense_ones_do(width, standardize, classes):
    X, topic = counts(120, width)
    dense = X.toarray()
    # Wide sparse rows are centred on their mean, and dense ones on their median.
    dense = np.r_[dense, -dense] if not standardize else dense
    topic = np.resize(topic % classes, len(dense))
    length = None if standardize else 3.0  # it leaves out the graph, which goes by angle if sparse
    ours, theirs = (
        taught(GaussianProcess(rows, classes, standardize=standardize, length_scale=length), topic)
        for rows in (sparse.csc_matrix(dense), dense)
    )
    assert_allclose(ours.scores(), theirs.scores(), rtol=1e-5)
    assert_allclose(ours.predict_proba(dense[:9]), theirs.predict_proba(X.tocsr()[:9]), rtol=1e-5)


@pytest.mark.slow
def test_a_wide_sparse_pool_is_never_dense(tmp_path, tune):
    tune(gaussian_sweep_work=1e8)
    X, topic = counts(1500, 400_000)
    X = X.tocsr()
    taught(GaussianProcess(X[:99]), topic).ask(3)
    tracemalloc.start()
    learner = fm.Learner(GaussianProcess(X[:1000]), seed=0)
    learner.add(X[1000:])
    for _ in range(5):
        picks = learner.ask(8).indices
        learner.tell(picks, topic[picks])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1500 * 400_000 / 50
    assert np.mean(learner.predict() == topic) > 0.8
    learner.save(tmp_path / "sparse.zip")
    resumed = fm.Learner.load(tmp_path / "sparse.zip")
    assert_array_equal(resumed.ask(4).indices, learner.ask(4).indices)
    assert_allclose(resumed.predict_proba(X[:5]), learner.predict_proba()[:5])
    assert resumed.model.sample(X[:7], n_samples=4)[0].shape == (7, 4, 3)


def test_sparse_copies_empty_rows_and_faults():
    X = sparse.vstack([counts(10, 200)[0]] * 2 + [sparse.csr_array((2, 200))]).tolil()
    learner = fm.Learner(GaussianProcess(X), seed=0)
    assert sorted(learner.ask(11).indices) == [*range(10), 20]
    assert np.isfinite(fm.Learner(GaussianProcess(sparse.csr_array((5, 200)))).scores()).all()
    with pytest.raises(ValueError, match="has 199 features, but the pool has 200"):
        learner.add(X[:, 1:])
    X[13, 150] = np.nan
    with pytest.raises(ValueError, match=r"X\[13, 150\] is NaN"):
        GaussianProcess(X)


def table(n=160):
    rng = np.random.default_rng(1)
    mood = rng.choice(["delighted", "furious"], n)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.normal(50, 9, n)),
            "count": pd.array(
                np.where(rng.random(n) < 0.1, None, rng.integers(9, size=n)), "Int64"
            ),
            "colour": rng.choice(["red", "green", None], n),
            "grade": pd.Categorical(rng.choice([1, 2, 3], n)),
            "urgent": rng.random(n) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=n), "D"),
            "note": [f"customer {i} was {m} about order {7 * i}" for i, m in enumerate(mood)],
            "nothing": np.nan,
        }
    )
    truths = {
        "size": frame["size"] > 50,
        "colour": frame["colour"].isna(),
        "grade": frame["grade"] == 2,
        "urgent": frame["urgent"],
        "day": frame["day"] > "2021-05-01",
        "note": mood == "furious",
    }
    return frame, {name: np.asarray(truth, int) for name, truth in truths.items()}


FRAME, TRUTHS = table()


def test_how_each_column_is_read():
    assert Reading.of(FRAME)[0].descriptions() == {
        "size": "numbers, with gaps",
        "count": "numbers, with gaps",
        "colour": "2 categories, with gaps",
        "grade": "3 categories",
        "urgent": "2 categories",
        "day": "dates",
        "note": "free text",
        "nothing": "empty",
    }


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("column", TRUTHS)
@pytest.mark.slow
def test_every_kind_of_column_can_be_learned_from(make, column):
    learner = taught(make(FRAME), TRUTHS[column], 90)
    assert np.mean(learner.predict(FRAME[91:]) == TRUTHS[column][91:]) > 0.8


def test_polars_and_columns_of_text_give_the_same_features():
    plain = FRAME.drop(columns="grade")
    expected = Reading.of(plain)[1]
    cells = {name: [None if pd.isna(x) else x for x in plain[name].tolist()] for name in plain}
    assert_allclose(Reading.of(pl.DataFrame(cells))[1], expected)
    written = plain.astype(object).map(str, na_action="ignore")
    written["colour"] = written["colour"].map(lambda x: f" {x.upper()}", na_action="ignore")
    assert_allclose(Reading.of(written.astype(object).fillna(" "))[1], expected)
    written["day"] = plain["day"].dt.strftime("%d/%m/%Y")
    assert_allclose(Reading.of(written)[1], expected)


@pytest.mark.parametrize("make", MODELS)
def test_new_rows_get_the_same_encoding_after_a_load(make, tmp_path):
    learner = taught(make(FRAME[:120], targets=FRAME[100:]), TRUTHS["note"])
    learner.save(tmp_path / "table.zip")
    with zipfile.ZipFile(tmp_path / "table.zip") as archive:
        assert all(name.endswith((".npy", ".json")) for name in archive.namelist())
    resumed = fm.Learner.load(tmp_path / "table.zip")
    shuffled = FRAME[100:][FRAME.columns[::-1]].assign(extra="ignored")
    assert_allclose(resumed.predict_proba(shuffled), learner.predict_proba())

    strange = FRAME[:2].assign(colour="mauve", grade=9, note=["?", None], day=pd.NaT, size=None)
    assert_allclose(resumed.predict_proba(strange), learner.predict_proba(strange))
    with pytest.warns(UserWarning, match="most of the new values in column"):
        resumed.tell(resumed.add(strange), [0, 1])
    assert np.isfinite(resumed.scores()).all()


@pytest.mark.parametrize("make", MODELS)
def test_a_frame_of_numbers_is_its_array(make):
    values = np.c_[np.random.default_rng(2).normal(size=(60, 2)), np.arange(60) % 2]
    frame = pd.DataFrame(values, columns=list("abc")).astype({"c": bool})
    truth = (values[:, 0] > 0).astype(int)
    expected = taught(make(values), truth)
    for given in (frame, pl.DataFrame({name: frame[name].to_numpy() for name in frame})):
        learner = taught(make(given), truth)
        assert_array_equal(learner.scores(), expected.scores())
    assert learner.predict(pd.DataFrame({"a": [2, -2], "b": [None, 0], "c": True})).tolist() == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    "cells, message",
    [
        ([*map(str, range(19)), "twelve"], "'twelve' in row 19, among numbers"),
        ([*range(19), np.inf], "inf in row 19, but numbers must be finite"),
        ([f"({i})" for i in range(20)], "in row 0, which is a number in another notation"),
        ([*(f"2020-01-{i + 1:02}" for i in range(19)), "soon"], "'soon' in row 19, among dates"),
        ([f"{i % 9 + 1:02}/03/2020" for i in range(20)], "whether the day or the month is first"),
        ([f"{i + 1},500" for i in range(20)], "'1,500' in row 0, and nothing shows whether"),
        ([[1, 2]] * 20, "a cell must be one value"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(cells, message):
    with pytest.raises(ValueError, match=f"column 'odd' has .*{message}"):
        GaussianProcess(pd.DataFrame({"fine": range(20), "odd": cells}))


def test_new_rows_that_do_not_fit_the_table():
    learner = taught(GaussianProcess(FRAME), TRUTHS["size"])
    with pytest.raises(ValueError, match="no column 'colour'; its columns are"):
        learner.add(FRAME.rename(columns={"colour": "color"}))
    with pytest.raises(ValueError, match="column 'size' has 'big' in row 0"):
        learner.predict(FRAME.assign(size="big"))
    with pytest.raises(TypeError, match="must be a data frame"):
        learner.predict(np.zeros((2, 8)))
    with pytest.raises(ValueError, match="two columns named 'note'"):
        GaussianProcess(FRAME[["note", "note"]])


def test_a_value_is_the_same_however_a_reader_typed_it():
    pool = pd.DataFrame({"flag": [True, False] * 2, "code": ["01", "02", "N", "N"], "x": range(4)})
    reading, features = Reading.of(pool)
    later = pd.DataFrame({"flag": [1, 0], "code": [1, 2.0], "x": [0, 1]})
    assert_array_equal(reading.read(later, "X", None), features[:2])
    plain = Reading.of(pool[["flag", "x"]])[0]
    gaps = pd.DataFrame({"flag": [True, None], "x": 1})
    assert plain.read(gaps, "X", [0.5, 0]).tolist() == [[1, 1], [0.5, 1]]


NUMBERED = pd.DataFrame({"a": pd.Categorical([2, 10, 30] * 8), "b": np.linspace(0, 1, 24)})


@pytest.mark.parametrize("model", [Logistic, GaussianProcess])
def test_categories_that_are_numbers_are_inputs_with_levels(model):
    learner = fm.Learner(model(NUMBERED, 2), seed=0)
    learner.tell([0, 1, 2], [0, 1, 0])
    learner.skip(3)
    np.testing.assert_allclose(learner.points, NUMBERED.to_numpy(float), atol=1e-12)
    assert set(learner.propose([(3, 40), (0, 1)], 3)[:, 0]) <= {10, 30}
    assert_array_equal(learner.predict_proba([[12, 0.5]]), learner.predict_proba([[10, 0.5]]))


@pytest.mark.parametrize(
    "make",
    [
        lambda X: Logistic(X, prior_mean=[0, 1, 0], seed=0),
        lambda X: GaussianProcess(X, 2, length_scale=[1, 1]),
    ],
)
def test_a_value_for_each_column_makes_numbers_of_such_categories(make):
    with pytest.warns(UserWarning, match="categories of X are read as numbers"):
        found = fm.Learner(make(NUMBERED)).scores()
    np.testing.assert_allclose(
        found, fm.Learner(make(NUMBERED.to_numpy(float))).scores(), atol=1e-9
    )


def test_categories_that_are_numbers_still_take_an_array():
    frame = pd.DataFrame({"a": pd.Categorical([1, 2, 3, 4]), "b": [0.1, 0.5, 0.2, 0.9]})
    assert fm.Learner(Logistic(frame, seed=0)).predict_proba([[1, 0.5]]).shape == (1, 2)
    reading, features = Reading.of(frame)
    assert reading.descriptions() == {"a": "4 categories", "b": "numbers"}
    assert_array_equal(reading.read(frame.to_numpy(float), "X", None), features)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pl.Series])
def test_words_outside_a_frame_are_pointed_to_one(model, holder):
    with pytest.raises(TypeError, match=r"real numbers.* must come in a data frame"):
        model(holder(["my parcel is late", "charged me twice"]))


@pytest.mark.parametrize("model", MODELS)
def test_a_frame_of_numbers_with_a_column_too_many_or_too_few_has_it_named(model):
    pool = pd.DataFrame({"mass": [1.0, 2, 4], "length": [3.0, 1, 2]})
    learner = fm.Learner(model(pool))
    with pytest.raises(ValueError, match="the pool has no column 'label'"):
        learner.predict(pool.assign(label=1))
    with pytest.raises(ValueError, match="it lacks the column 'mass'"):
        learner.add(pool[["length"]])


def test_a_frame_follows_the_rules_for_the_cells_of_a_file():
    written = {"a": ["12,5", "1.234,5", "NA", " 7\u200b"], "b": ["1.500", "900", "20", "#N/A"]}
    clean = {"a": [12.5, 1234.5, None, 7], "b": [1500, 900, 20, None]}
    reading, features = Reading.of(pd.DataFrame(written))
    assert_array_equal(features, Reading.of(pd.DataFrame(clean))[1])
    later = pd.DataFrame({"a": ["1,500"], "b": ["2.000"]})
    assert reading.read(later, "X", None).tolist() == [[1.5, 0, 2000, 0]]


def test_an_encoding_from_an_older_file_reads_cells_as_it_did():
    table = {"0": {"kind": "categories", "levels": ["", "a", "a\u200b", "na"]}}
    reading = Reading.from_state({"columns": ["c"], "table": table}, np.zeros((1, 4)))
    for each in (reading, Reading.from_state(reading.state(), np.zeros((1, 4)))):
        found = each.read(pd.DataFrame({"c": [" ", "A", "a\u200b", "NA"]}), "X", None)
        assert_allclose(found, np.sqrt(2) * np.eye(4))
