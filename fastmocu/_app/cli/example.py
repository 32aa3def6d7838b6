"""The page on scikit-learn's handwritten digits, for ``python run.py label``."""

import sys
from pathlib import Path

import numpy as np

from fastmocu._app.cli.program import run
from fastmocu._extras import require
from fastmocu._tables.writing import write_table


def example(folder: Path) -> list[str]:
    """Write the table, its images and their pixels, once. Return the options that open them."""
    table, pixels = folder / "digits.csv", folder / "pixels.npy"
    if not table.exists():
        digits = require("sklearn.datasets", "demo").load_digits()
        pictures = require("PIL.Image", "demo")
        (folder / "images").mkdir(parents=True, exist_ok=True)
        names = [f"images/{i}.png" for i in range(len(digits.images))]
        for name, image in zip(names, digits.images, strict=True):
            grey = pictures.fromarray((255 - image * 255 / 16).astype(np.uint8))
            grey.resize((96, 96), pictures.Resampling.BICUBIC).save(folder / name)
        np.save(pixels, digits.data)
        write_table([["image", "digit"], *([name, ""] for name in names)], table)
    return [str(table), "--label", "digit", "--features", str(pixels), "--classes", *"0123456789"]


if __name__ == "__main__":
    given = sys.argv[1:]
    has_table = any(word.partition("=")[0] == "--label" for word in given)
    sys.exit(run(["label", *([] if has_table else example(Path("results", "digits"))), *given]))
