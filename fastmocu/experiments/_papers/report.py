"""Run an experiment, and turn it into a table, a JSON file and a picture."""

import hashlib
import io
import json
import math
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

import fastmocu
from fastmocu._extras import require
from fastmocu._files import replacing
from fastmocu.experiments._comparing.comparison import Comparison
from fastmocu.experiments._comparing.plots import plot_curves
from fastmocu.experiments._comparing.workers import COLLAPSE, ignoring
from fastmocu.experiments._papers.catalogue import SEED, Experiment

if TYPE_CHECKING:
    from matplotlib.figure import Figure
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


class SavedResult(NamedTuple):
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


def find_saved(stamp: Stamp, out: Path) -> SavedResult | None:
    """What `out` holds for the experiment, judged against the stamp that a new run would get."""
    try:
        record = json.loads((out / f"{stamp.experiment}.json").read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("table"), str):
        return SavedResult("", "cannot be read")
    flaws = [
        _DIFFERENCES[key] for key, value in stamp._asdict().items() if record.get(key) != value
    ]
    if not (out / f"{stamp.experiment}.png").is_file():
        flaws.append("lacks its picture")
    return SavedResult(record["table"], flaws[0] if flaws else None)


def check_output(out: Path) -> None:
    """Make sure, before any work is done, that it can be saved in `out`."""
    require("matplotlib", "demo")
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise OSError(f"cannot use {out} as the output folder: {error.strerror}") from error


def run_studies(experiment: Experiment, runs: int | None, data: Path | None) -> list[Comparison]:
    with ignoring(COLLAPSE):  # where samples collapse, the picture is there to show it
        return [study.run(runs, data) for study in experiment.studies]


def save(stamp: Stamp, experiment: Experiment, results: list[Comparison], out: Path) -> str:
    """Write the two files for finished studies. The JSON comes last and marks them complete."""
    figure = require("matplotlib.figure", "demo").Figure(layout="constrained")
    figure.suptitle(experiment.summary, fontsize="medium")
    numbers: dict[str, Any]
    if experiment.illustrate is not None:
        numbers, table = experiment.illustrate(figure)
    else:
        _draw(figure, experiment, results)
        titled = list(zip((study.title for study in experiment.studies), results, strict=True))
        numbers = {"studies": [{"title": title} | _summary(result) for title, result in titled]}
        table = "\n\n".join(
            f"{title}: {result}" if title else f"{result}" for title, result in titled
        )

    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    name, record = stamp.experiment, stamp._asdict() | {"table": table} | numbers
    (out / f"{name}.json").unlink(missing_ok=True)
    with replacing(out / f"{name}.png") as file:
        file.write(picture.getvalue())
    with replacing(out / f"{name}.json") as file:
        file.write(json.dumps(_plain(record), allow_nan=False).encode())
    return table


def _summary(result: Comparison) -> dict[str, Any]:
    def measured(name: str, measure: str) -> dict[str, Any]:
        return {
            "curve": result.curve(name, measure)._asdict(),
            "auc": result.auc(name, measure)._asdict(),
            "auc_minus_first": result.auc(name, measure, against=result.names[0])._asdict(),
        }

    measures = [measure for measure in result.measures if measure != "indices"]
    criteria = {name: {key: measured(name, key) for key in measures} for name in result.names}
    return {"steps": result.steps, "criteria": criteria}


def _plain(value: Any) -> Any:
    """Lists for arrays, and null for the NaN that JSON lacks."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def _draw(figure: "Figure", experiment: Experiment, results: list[Comparison]) -> None:
    """A row of panels for each study, and one legend for them all."""
    columns = len(experiment.studies[0].panels)
    figure.set_size_inches(min(4.5 + 3 * columns, 11), 0.6 + 2.9 * len(results) + (columns == 1))
    grid = figure.subplots(len(results), columns, sharey="col", squeeze=False)
    for study, result, row in zip(experiment.studies, results, grid, strict=True):
        for measure, ax in zip(study.panels, row, strict=True):
            often_zero = measure == "stuck" or (measure == "regret" and result.runs == 1)
            plot_curves(result, measure, log=not often_zero, ax=ax)
            ax.get_legend().remove()
            ax.set_title(study.title, fontsize="medium")
    entries = grid[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside right center", fontsize="small", frameon=False)
