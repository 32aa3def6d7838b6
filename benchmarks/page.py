"""How soon the page shows the next row, and at what error: ``python -m benchmarks.page``.

It labels at a steady pace in Chromium, by keyboard. A wait runs from the key press to the first
frame that has the next row. The error is that of the download, on the rows left unlabelled.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np

import fastmocu as fm

from ._browser import launched, serving
from ._markdown import row, table
from ._sets import Floats, Ints, Source
from .learner import ask_and_tell, clusters

_STOPWATCH = """() => {
  window.waits = [];
  addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const card = document.querySelector("#row"), before = card.textContent;
    const look = () => card.hidden || card.textContent === before
      ? requestAnimationFrame(look) : waits.push(performance.now() - event.timeStamp);
    requestAnimationFrame(look);
  }, true);
}"""


def in_page(X: Floats, y: Ints, labels: int, pace: float, seed: int) -> tuple[Floats, Ints, float]:
    """Each wait in ms, the class that was given before it, and the error."""
    with tempfile.TemporaryDirectory() as folder, launched() as browser:
        path, features = Path(folder, "table.csv"), Path(folder, "features.npy")
        path.write_text("id,kind\n" + "".join(f"{i},\n" for i in range(len(y))))
        np.save(features, X)
        with serving(path, "--label", "kind", "--features", features, "--seed", seed) as (url, _):
            page = browser.new_page()
            page.set_default_timeout(300_000)
            page.goto(url)
            page.evaluate(_STOPWATCH)
            page.locator("#row dd").wait_for()
            due, given = time.monotonic(), []
            for _ in range(labels):
                given.append(y[int(page.locator("#row dd:visible").inner_text())])
                page.locator("#entry").fill(f"kind {given[-1]:03}")
                due = max(due + 1 / pace, time.monotonic())
                time.sleep(max(due - time.monotonic(), 0))
                page.keyboard.press("Shift+Enter")  # which also adds a class, if it is new
                page.wait_for_function("() => !document.querySelector('#entry').value")
            page.wait_for_function(f"() => waits.length === {labels}")
            page.get_by_role("link", name="Progress").click()
            with page.expect_download() as download:
                page.get_by_role("button", name="Download", exact=True).click()
            with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
                rest = [found for found in csv.DictReader(file) if not found["kind"]]
            wrong = [int(found["predicted kind"][5:]) != y[int(found["id"])] for found in rest]
            return np.array(page.evaluate("() => waits")), np.array(given), float(np.mean(wrong))


def in_plain_loop(X: Floats, y: Ints, labels: int, seed: int) -> float:
    learner = fm.Learner(fm.models.GaussianProcess(X), seed=seed, progress=False)
    for _ in range(labels // 10):
        ask_and_tell(learner, y, 10)
    return float(np.delete(learner.predict() != y, learner.history.indices).mean())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.page", description=__doc__)
    option = parser.add_argument
    option("--set", type=Path, metavar="FILE.npz", help="X and y; default: 77 clusters")
    option("--labels", type=int, default=200)
    option("--pace", type=float, default=2, help="rows a second; default: %(default)s")
    option("--seeds", type=int, default=1)
    args = parser.parse_args()
    X, y = Source(args.set.stem, args.set).load() if args.set else clusters(10_000, 384, 77)
    caption = f"{args.labels} labels on {len(X):,} x {X.shape[1]}, {args.pace:g} a second"
    table(caption, "Seed", "Class", "Labels", "Median", "95%", "Longest", "Error", "Plain loop")
    for seed in range(args.seeds):
        plain = in_plain_loop(X, y, args.labels, seed)  # first, so that the kernels are compiled
        waits, given, error = in_page(X, y, args.labels, args.pace, seed)
        is_new = np.isin(np.arange(len(given)), np.unique(given, return_index=True)[1])
        for kind, own in (("Known", waits[~is_new]), ("New", waits[is_new])):
            if len(own):  # a new class waits for the server, which may refuse its name
                times = (f"{wait:.0f} ms" for wait in np.quantile(own, [0.5, 0.95, 1]))
                row(seed, kind, len(own), *times, f"{error:.1%}", f"{plain:.1%}")


if __name__ == "__main__":
    main()
