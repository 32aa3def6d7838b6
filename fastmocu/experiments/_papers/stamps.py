"""What a saved result was made with, which tells whether it can stand in for a new run."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple, Self

import fastmocu
from fastmocu.experiments._papers.study import SEED, Experiment

_DIFFERENCES = {
    "experiment": "is of another experiment",
    "version": "comes from another version of fastmocu",
    "code": "was saved before fastmocu's code changed",
    "seed": "has another seed",
    "runs": "has another number of runs",
}


class Stamp(NamedTuple):
    """The first fields of a result's JSON file."""

    experiment: str
    version: str
    code: str  # from `code_digest`, since the code changes more often than the version
    seed: int
    runs: list[int]  # of each study

    @classmethod
    def of(cls, name: str, experiment: Experiment, runs: int | None, code: str) -> Self:
        counts = [study.runs if runs is None else runs for study in experiment.studies]
        return cls(name, fastmocu.__version__, code, SEED, counts)


class Saved(NamedTuple):
    """A result found in the output folder."""

    table: str
    flaw: str | None  # why it must be run again, as a phrase that follows "the saved result"


def code_digest(package: Path = Path(fastmocu.__file__).parent) -> str:
    """A digest of the package's source files, wherever it is installed."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, package.rglob("*.py"))):
        digest.update(file.relative_to(package).as_posix().encode())
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]


def find_saved(stamp: Stamp, out: Path) -> Saved | None:
    """What `out` holds for the experiment, judged against the stamp that a new run would get."""
    try:
        record = json.loads((out / f"{stamp.experiment}.json").read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("table"), str):
        return Saved("", "cannot be read")
    flaws = [
        _DIFFERENCES[key] for key, value in stamp._asdict().items() if record.get(key) != value
    ]
    if not (out / f"{stamp.experiment}.png").is_file():
        flaws.append("lacks its picture")
    return Saved(record["table"], flaws[0] if flaws else None)
