"""What the rows that `fastmocu ask` picks teach, against random rows, on a labelled CSV file.

python -m benchmarks.command_line TABLE.csv --label COLUMN --labels 20 [--ignore COLUMN ...]
"""

import argparse
import contextlib
import csv
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from fastmocu.__main__ import main as fastmocu


class Session:
    """A shuffled copy of the table, in which only some rows show their labels."""

    def __init__(self, args: argparse.Namespace, folder: str, seed: int) -> None:
        with args.table.open(newline="", encoding="utf-8-sig") as file:
            self.header, *rows = csv.reader(file)
        self.rows = [rows[i] for i in np.random.default_rng(seed).permutation(len(rows))]
        self.label, self.path = self.header.index(args.label), Path(folder, "table.csv")
        self.options = [str(self.path), "--label", args.label, "--seed", str(seed)]
        self.options += ["--ignore", *args.ignore] if args.ignore else []

    def run(self, known: list[int], command: str, *more: str) -> list[list[str]]:
        shown, at = set(known), self.label
        with self.path.open("w", newline="", encoding="utf-8") as file:
            hidden = (
                r if i in shown else [*r[:at], "", *r[at + 1 :]] for i, r in enumerate(self.rows)
            )
            csv.writer(file).writerows([self.header, *hidden])
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = fastmocu([command, *self.options, *more])
        if status:
            sys.exit(err.getvalue())
        return list(csv.reader(io.StringIO(out.getvalue())))[1:]

    def accuracy(self, known: list[int]) -> float:
        """On the rows that have no label."""
        predicted = self.run(known, "predict")
        right = [
            ours[-4] == row[self.label] for ours, row in zip(predicted, self.rows, strict=True)
        ]
        return 100 * float(np.delete(right, known).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--label", required=True)
    parser.add_argument("--ignore", nargs="+", default=[])
    parser.add_argument("--labels", type=int, default=20, help="how many to collect")
    parser.add_argument("-n", type=int, default=10, help="how many to ask for at a time")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(args.runs):
            session, known = Session(args, folder, seed), []
            while len(known) < args.labels:
                size = str(min(args.n, args.labels - len(known)))
                known += [int(row[0]) - 2 for row in session.run(known, "ask", "-n", size)]
            random = session.accuracy(list(range(args.labels)))
            results.append((session.accuracy(known), random))
            print("asked {:.1f}%, random {:.1f}%".format(*results[-1]), flush=True)
        print("mean: asked {:.1f}%, random {:.1f}%".format(*np.mean(results, axis=0)))
        session.run(known, "ask")  # leaves the asked labels in the file
        command = [sys.executable, "-m", "fastmocu", "ask", *session.options]
        for _ in range(3):
            before = os.times()
            subprocess.run(command, capture_output=True, check=True)
            *_, user, system, wall = np.subtract(os.times(), before)
            print(
                f"one more ask, in a new process: {wall:.1f} s, {user + system:.1f} s of processor"
            )


if __name__ == "__main__":
    main()
