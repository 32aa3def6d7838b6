"""Columns that say nothing cost little, and text counts in any script."""

import numpy as np
import pytest
from commands import SHARED, runner, save
from scipy.stats import multivariate_normal

import fastmocu as fm
from fastmocu._features import scripts
from fastmocu._gaussian.relevance import _SIGNALS, _log_bayes_factor, _standard

pd = pytest.importorskip("pandas")


def sentences(rng, topics, length=12, letters="abcdefghijklmnopqrstuvwxyz", size=5, space=" "):
    """A third of the words belong to the row's topic."""
    words = np.array(["".join(w) for w in rng.choice(list(letters), (400, size))])
    own = 10 * topics[:, None] + rng.integers(10, size=(len(topics), length))
    chosen = np.where(rng.random(own.shape) < 1 / 3, own, rng.integers(100, 400, own.shape))
    return [space.join(row) for row in words[chosen]]


def accuracy(columns, y, n=60):
    learner = fm.Learner(fm.models.GaussianProcess(pd.DataFrame(columns)))
    learner.tell(np.arange(n), y[:n])
    return np.mean(learner.predict()[n:] == y[n:])


def test_a_text_whose_recurring_words_are_in_every_row():
    y = np.arange(25) % 2
    for words in ("привет мир номер", "a note on case number", "see the entry"):
        columns = {"text": [f"{words} {i}" for i in range(25)], "town": np.array(["x", "y"])[y]}
        assert accuracy(columns, y, 6) == 1


def test_the_bayes_factor_is_a_ratio_of_densities():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, 3)), rng.normal(size=(12, 1))
    likeness, y = _standard(x @ x.T), y - y.mean()
    basis = np.linalg.svd(np.eye(12) - 1 / 12)[0][:, :11]  # of the vectors that sum to 0
    z, own = basis.T @ y[:, 0], basis.T @ likeness @ basis

    def density(signal):
        shape = np.eye(11) + signal * own
        return multivariate_normal(cov=shape * (z @ np.linalg.solve(shape, z)) / 11).pdf(z)

    expected = np.log(np.mean(list(map(density, _SIGNALS))) / density(0))
    assert _log_bayes_factor(likeness, y) == pytest.approx(expected)


@pytest.mark.slow
def test_the_labels_find_one_text_among_many_and_among_numbers(tmp_path):
    rng = np.random.default_rng(0)
    y, text = (y := rng.integers(4, size=200)), sentences(rng, y)
    junk = {f"t{i}": sentences(rng, rng.permutation(y)) for i in range(8)}
    junk |= {f"x{i}": rng.normal(size=200) for i in range(8)}
    assert accuracy({**junk, "text": text}, y) > accuracy({"text": text}, y) - 0.04 > 0.85

    learner = fm.Learner(fm.models.GaussianProcess(pd.DataFrame({**junk, "text": text})), seed=0)
    learner.tell(np.arange(40), y[:40])
    learner.save(tmp_path / "a.zip")
    loaded = fm.Learner.load(tmp_path / "a.zip")
    for each in (learner, loaded):
        each.tell(np.arange(40, 60), y[40:60])
    np.testing.assert_allclose(loaded.predict_proba(), learner.predict_proba(), atol=1e-4)


def test_numbers_win_over_texts_that_say_nothing():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(200, 2))
    junk = {f"t{i}": sentences(rng, rng.integers(4, size=200), 60) for i in range(3)}
    assert accuracy({"a": x[:, 0], "b": x[:, 1], **junk}, (x[:, 0] > x[:, 1]) * 1) > 0.92
    learner = fm.Learner(fm.models.GaussianRegression(pd.DataFrame({"a": x[:, 0], **junk})))
    learner.tell(np.arange(40), np.sin(x[:40, 0]))
    assert np.abs(learner.predict() - np.sin(x[:, 0])).mean() < 0.08


def test_a_column_that_matters_only_with_another_is_kept():
    rng = np.random.default_rng(2)
    topics, flag = rng.integers(2, size=(2, 300))
    columns = {"text": sentences(rng, topics, 24), "flag": np.array(["on", "off"])[flag]}
    assert accuracy(columns, topics ^ flag, 120) > 0.85


@pytest.mark.parametrize(
    ("first", "count", "size"),
    [(0x4E00, 900, 2), (0xAC00, 900, 2), (0x3041, 80, 3), (0xE01, 55, 4)],
)
def test_scripts_without_spaces(first, count, size):
    rng = np.random.default_rng(0)
    y, letters = rng.integers(4, size=200), "".join(map(chr, range(first, first + count)))
    assert accuracy({"text": sentences(rng, y, 12, letters, size, "")}, y) > 0.85


def test_words_of_other_scripts():
    assert scripts.words("新iphone 发布, café") == ["新", "iphone", "发", "布", "café"]
    assert scripts.words("हिन्दी भाषा") == ["हिन्दी", "भाषा"]
    assert scripts.runs("发布a") == ["发", "布", "发布", " a "]


@pytest.mark.parametrize("cells", [["AA", "Aa", "aa"], ["EU", "NA", None], ["CO", "Co", "x"]])
def test_categories_that_differ_only_in_case_or_look_like_gaps(cells):
    y = np.arange(90) % 3
    assert accuracy({"kind": [cells[k] for k in y]}, y, 30) == 1


def test_all_problems_come_in_one_error(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [[i + 0.5, i + 0.25, "a|b" * (i == 0)] for i in range(30)]
    rows[3][0], rows[7][1] = "oops", "wrong"
    save([["x", "y", "kind"], *rows])
    err = runner(capsys)("ask", status=1)[1]
    assert err.count("error") == 1 and all(word in err for word in ("'a|b'", "'oops'", "'wrong'"))


def test_pictures_are_never_learned_from_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names, cli = [f"p/{i}.png" for i in range(30)], runner(capsys)
    save([["id", "file", "kind"], *([i, name, ""] for i, name in enumerate(names))])
    assert 'pip install ".[embed]"' in cli("ask", status=1)[1]
    save([["x", "file", "kind"], *([i, name, ""] for i, name in enumerate(names))])
    assert "file: not used, as pictures need --embed" in cli("ask")[1]
    with pytest.raises(ValueError, match="names picture files"):
        fm.models.GaussianProcess(pd.DataFrame({"file": names}))


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data")
def test_chinese_headlines():
    table = pd.read_csv(SHARED / "headlines_zh.csv")
    y = table.pop(table.columns[-1]).to_numpy()
    learner = fm.Learner(fm.models.GaussianProcess(table), seed=0)
    for _ in range(15):
        rows = learner.ask(10).indices
        learner.tell(rows, y[rows])
    assert np.delete(learner.predict() == y, learner.history.indices).mean() > 0.55


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data")
def test_a_review_among_forty_other_texts():
    papers = pd.read_csv(SHARED.parent / "reviews" / "nsaids.csv.gz", keep_default_na=False)
    y, rng = papers.pop("relevant").to_numpy(), np.random.default_rng(0)
    junk = {f"t{i}": sentences(rng, rng.integers(9, size=len(y)), 3 + i) for i in range(40)}

    def found(table):
        learner = fm.Learner(fm.models.GaussianProcess(table, 2), fm.Find(1), seed=0)
        rows = [y.argmax(), y.argmin()]
        for _ in range(9):
            learner.tell(rows, y[rows])
            rows = learner.ask(5).indices
        return learner.history.labels.sum()

    assert found(papers.assign(**junk)) >= 0.9 * found(papers)
