"""Labelled data sets, bundled with scikit-learn or in a user's folder, and their splits."""

import argparse
import contextlib
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

BUNDLED = ("breast_cancer", "iris", "wine", "digits")
BATCH = 10
MIN_ROWS = 40
MAX_TEST_ROWS = 2000
QUICK_BATCHES = 2
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}


class BadSet(Exception):
    """A data set that cannot be used. The message names it and says why."""


def printable(text: object) -> str:
    """One line that a terminal shows as it is: control characters become escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


class Source(NamedTuple):
    name: str
    path: Path | None = None  # None for a bundled set

    @property
    def cell(self) -> str:
        """The name, for a Markdown table."""
        return printable(self.name).replace("|", r"\|")

    def problem(self, cause: object) -> BadSet:
        return BadSet(printable(f"{self.path or self.name}: {cause}"))

    def load(self) -> tuple[Floats, Ints]:
        """(X, y), with the classes as 0, 1, ... in sorted order."""
        try:
            return _checked(*(_read(self.path) if self.path else bundled(self.name)))
        except OSError as error:
            raise self.problem(error.strerror or error) from None
        except ValueError as error:
            raise self.problem(error) from None


def bundled(name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    from sklearn import datasets

    return getattr(datasets, f"load_{name}")(return_X_y=True)


def find(folder: Path | None, names: Sequence[str] | None) -> list[Source]:
    """The named sets, or all of them, of the folder or else of scikit-learn."""
    if folder is None:
        known = {name: Source(name) for name in BUNDLED}
    else:
        try:
            paths = sorted(path for path in folder.iterdir() if path.suffix == ".npz")
        except OSError as error:
            raise BadSet(printable(f"{folder}: {error.strerror}")) from None
        if not paths:
            raise BadSet(printable(f"{folder}: it holds no .npz file"))
        known = {path.stem: Source(path.stem, path) for path in paths}
    for name in names or ():
        if name not in known:
            raise BadSet(printable(f"{name}: no such set; there are {', '.join(known)}"))
    return [known[name] for name in dict.fromkeys(names or known)]


def _read(path: Path) -> list[NDArray[Any]]:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("not an .npz archive; write it with numpy.savez(path, X=X, y=y)")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                return [_member(archive, key) for key in ("X", "y")]
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"the archive is damaged ({error})") from None


def _member(archive: Any, key: str) -> NDArray[Any]:
    if key not in archive:
        raise ValueError(f"it has no array {key}, only [{', '.join(archive)}]")
    try:
        return np.asarray(archive[key])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise ValueError(f"{key} is damaged ({error})") from None
        kind = "float" if key == "X" else "str"
        raise ValueError(
            f"{key} holds Python objects, which need pickle; save {key}.astype({kind})"
        ) from None


def _checked(X: NDArray[Any], y: NDArray[Any]) -> tuple[Floats, Ints]:
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    if X.ndim != 2 or not X.shape[1]:
        raise ValueError(f"X must have shape (rows, features), not {X.shape}")
    if y.shape != (len(X),):
        raise ValueError(f"y must have shape ({len(X)},), one label per row of X, not {y.shape}")
    if len(X) < MIN_ROWS:
        raise ValueError(f"it has {len(X)} rows, and at least {MIN_ROWS} are needed")
    for key, array in (("X", X), ("y", y)):
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            at = np.argwhere(~np.isfinite(array))[0].tolist()
            raise ValueError(f"{key}{at} is {array[tuple(at)]}")
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y has only one class")
    if len(classes) > len(y) // 2:
        raise ValueError(f"y has {len(classes)} different values in {len(y)} rows: not classes")
    return X.astype(np.float64), codes


class Split(NamedTuple):
    """A pool to ask from, and rows held out from it."""

    X: Floats
    y: Ints
    X_test: Floats
    y_test: Ints
    classes: int
    batches: int
    seed: int


def split(X: Floats, y: Ints, seed: int, quick: bool = False) -> Split:
    """More classes get more rows and labels. At most half of the pool is ever labelled."""
    classes = int(y.max()) + 1
    n_pool = min(2000 if classes > 30 else 1000, 3 * len(y) // 5)
    budget = min(400 if classes > 30 else 200 if classes > 3 else 100, n_pool // 2)
    order = np.random.default_rng(seed).permutation(len(y))
    pool, test = order[:n_pool], order[n_pool : n_pool + MAX_TEST_ROWS]
    batches = min(budget // BATCH, QUICK_BATCHES) if quick else budget // BATCH
    return Split(X[pool], y[pool], X[test], y[test], classes, batches, seed)


def whole_table(X: Floats, y: Ints, seed: int, quick: bool = False) -> Split:
    """The pool itself is to be labelled: up to 5,000 rows, with half as many labels."""
    usual, rows = split(X, y, seed), np.random.default_rng(seed).permutation(len(y))[:5000]
    batches = max(1, usual.batches // 2)
    batches = min(batches, QUICK_BATCHES) if quick else batches
    return Split(X[rows], y[rows], X[rows], y[rows], usual.classes, batches, seed)


JOBS = {"held-out": split, "whole": whole_table}


def shape(source: Source, quick: bool, job: str = "held-out") -> tuple[int, int]:
    """How many classes it has, and how many labels a run asks for."""
    first = JOBS[job](*source.load(), 0, quick)
    return first.classes, first.batches * BATCH


@contextlib.contextmanager
def command_line(
    parser: argparse.ArgumentParser,
) -> Iterator[tuple[argparse.Namespace, list[Source], range]]:
    """Adds the options that choose sets and seeds, and parses. A bad set ends the program."""
    option = parser.add_argument
    option("--folder", type=Path, metavar="DIR", help="holds .npz files with arrays X and y")
    option("--sets", **SEVERAL, help=f"default: the folder's, or {' '.join(BUNDLED)}")
    option("--seeds", type=int, metavar="N", help="default: 5, or 1 with --quick")
    option("--first-seed", type=int, default=0, metavar="K", help="default: %(default)s")
    option("--quick", action="store_true", help="two batches, which only shows that it works")
    args = parser.parse_args()
    count = (1 if args.quick else 5) if args.seeds is None else args.seeds
    if count < 1:
        parser.error("--seeds must be at least 1")
    if not 0 <= args.first_seed <= 2**32 - count:
        parser.error("--first-seed must keep the seeds between 0 and 2**32 - 1")
    seeds = range(args.first_seed, args.first_seed + count)
    try:
        yield args, find(args.folder, args.sets), seeds
    except BadSet as error:
        sys.exit(f"error: {error}")
