"""Texts and pictures through the real pretrained models."""

import csv
import io
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import runner, save
from test_relevance import sentences

import fastmocu as fm
from fastmocu.__main__ import main
from fastmocu._features.pretrained import opened_picture

pytestmark = pytest.mark.slow
pytest.importorskip("sentence_transformers")
pd, Image = pytest.importorskip("pandas"), pytest.importorskip("PIL.Image")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return runner(capsys)


def accuracy(cli, texts, y, n):
    save([["text", "kind"], *([text, f"k{y[i]}" * (i < n)] for i, text in enumerate(texts))])
    rows, err = cli("predict", "--embed", "--save", "m.zip")
    predicted = [row[3] for row in rows[1:]]
    assert fm.Learner.load("m.zip").predict(pd.DataFrame({"text": texts})).tolist() == predicted
    return np.mean([predicted[i] == f"k{y[i]}" for i in range(n, len(y))]), err


def test_the_end_of_a_long_text_counts(cli):
    y, ends = np.arange(50) % 2, ["the team scored a goal", "the soup needs more salt"]
    texts = [
        "a report of the day follows here " * 40 + f"{ends[k]} {i} " * 5 for i, k in enumerate(y)
    ]
    assert accuracy(cli, texts, y, 10)[0] == 1


@pytest.mark.parametrize("letters", [range(0xE01, 0xE2F), range(0x430, 0x450)])
def test_spelling_serves_where_the_model_cannot_read(cli, letters):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=150)
    share, err = accuracy(cli, sentences(rng, y, 12, "".join(map(chr, letters))), y, 45)
    assert share > 0.85 and "by its spelling" in err


def test_a_folder_of_pictures_from_no_labels_to_another_folder(cli, capsys, monkeypatch, tune):
    digits = pytest.importorskip("sklearn.datasets").load_digits(n_class=3)
    for i, image in enumerate(digits.images[:66]):
        (folder := Path("old" if i < 54 else "new", "inner")).mkdir(parents=True, exist_ok=True)
        Image.fromarray((image * 15).astype(np.uint8)).save(folder / f"{i}.png")
    Path("old", "damaged.png").write_text("no picture")

    def run(*arguments):
        assert main(arguments) == 0
        out, err = capsys.readouterr()
        return list(csv.DictReader(io.StringIO(out))), err

    def truth(row):
        return (
            str(digits.target[int(stem)]) if (stem := Path(row["picture"]).stem).isdigit() else "?"
        )

    options = "--label", "digit", "--embed", "facebook/dinov2-small"
    for more in (["-n", "15"], ["--audit", "-n", "20"]):
        rows, err = run("ask", "old", *options, *more)
        save([["row", "picture", "digit"], *([r["row"], r["picture"], truth(r)] for r in rows)])
        run("tell", "old", "t.csv", *options)
    with monkeypatch.context() as patch:  # the vectors are kept
        patch.setitem(sys.modules, "torch", None)
        rows, err = run("predict", "old", *options, "--save", "m.zip")
    assert "row 2 is missing or damaged" in err
    rows += run("apply", "m.zip", "new")[0]
    assert np.mean([row["predicted digit"] == truth(row) for row in rows]) > 0.85

    tune(applied_rows=1)
    rows, err = run("apply", "m.zip", save([["picture"], ["gone.png"], ["new/inner/54.png"]]))
    assert rows[1]["predicted digit"] == truth(rows[1]) and "row 2 is missing" in err
    assert main(["apply", "m.zip", save([["picture"], ["gone.png"], ["54.png"]])]) == 1
    capsys.readouterr()

    save([["file", "kind"], ["gone.png", ""], ["lost.png", ""]])
    assert "no picture that can be read" in cli("ask", "--embed", status=1)[1]


def test_pictures_are_upright_on_white_and_keep_their_depth(tmp_path):
    ramp = np.arange(6).reshape(2, 3)
    Image.fromarray((ramp * 1000 + 300).astype(np.uint16)).save(tmp_path / "deep.tif")
    assert (np.asarray(opened_picture(str(tmp_path / "deep.tif"), 9))[..., 0] == 51 * ramp).all()
    Image.new("RGBA", (3, 2)).save(tmp_path / "clear.png")
    assert np.asarray(opened_picture(str(tmp_path / "clear.png"), 9)).min() == 255
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (3, 2)).save(tmp_path / "turned.jpg", exif=exif)
    assert opened_picture(str(tmp_path / "turned.jpg"), 9).size == (2, 3)


def test_the_names_of_classes_are_a_first_guess(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts = {
        "lost_card": ["I cannot find my card anywhere", "My wallet with the card went missing"],
        "exchange_rate": ["How many euros do I get for a dollar", "What is the rate for yen now"],
    }
    rows = [
        (f"{text}, case {i}", name) for i in range(15) for name in texts for text in texts[name]
    ]
    save([["text", "kind"], *([text, ""] for text, _ in rows)])
    options = ["--label", "kind", "--embed", "--classes", *texts, "--save", "m.zip"]
    for command in (["predict", "t.csv", *options], ["apply", "m.zip", "t.csv"]):
        assert main(command) == 0
        found = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
        assert [row["final kind"] for row in found] == [name for _, name in rows]
