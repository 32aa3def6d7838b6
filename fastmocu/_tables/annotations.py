"""What the labelling tools Label Studio and doccano export."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fastmocu._tables.cells import folded, text, warn
from fastmocu._tables.records import Record

_ANSWERS = ("choices", "taxonomy", "rating", "number")  # Label Studio's controls for a whole row
# Not [0, 5], which names a band.
_NESTED = re.compile(r"""\[\s*(["'{].*|-?[\d.]+)?\s*\]|\{\s*["'].*\}""", re.S)
_STUDIO = {"annotation_id", "annotator", "lead_time"}
_STUDIO_MORE = {"created_at", "updated_at", "agreement", "was_cancelled"}


class Listed(str):
    """The text of a list of labels, which keeps them apart."""

    items: list[str] | None  # None if annotators are evenly split

    @classmethod
    def of(cls, items: list[str] | None, words: str | None = None) -> "Listed":
        listed = cls("; ".join(items or ()) if words is None else words)
        listed.items = items
        return listed


def unwrapped(cell: Any) -> Any:
    """Return the label in a list or an object, even one in text. Several are joined as tags."""
    if type(cell) is str and _NESTED.fullmatch(cell.strip()):
        for parse in (json.loads, _as_python):
            try:
                return unwrapped(parse(cell.strip()))
            except (ValueError, SyntaxError, TypeError, RecursionError):
                continue
    if isinstance(cell, dict) and (key := next((k for k in _ANSWERS if k in cell), None)):
        is_paths = key == "taxonomy" and all(isinstance(path, list) for path in cell[key])
        return unwrapped([" > ".join(map(text, p)) for p in cell[key]] if is_paths else cell[key])
    if isinstance(cell, list):
        items = [item if isinstance(item, list) else unwrapped(item) for item in cell]
        is_one = len(items) == 1 and type(items[0]) is not str
        return items[0] if is_one else Listed.of(list(map(text, items)))
    return cell


def _as_python(written: str) -> Any:
    """pandas writes a list as Python does, and an array with no commas."""
    return ast.literal_eval(re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", written))


def is_task(record: Record, label: str) -> bool:
    """Say whether this is a task of Label Studio's full JSON, with its cells under 'data'."""
    is_bare = record.keys() <= {"id", "data", "meta", "predictions"}
    return (
        isinstance(record.get("data"), dict)
        and (is_bare or isinstance(record.get("annotations"), list))
        and folded(label) not in map(folded, record)
    )


def flattened(task: Record, label: str, warns: bool, column: str | None) -> Record:
    """Return a task's id, its cells, and the answer that most annotators gave to each question.

    If the label's `column` is known, the cell there also has the tags that most gave, where no
    answer counts as no tag.
    """
    record = {key: task[key] for key in ("id",) if key in task} | task["data"]
    done = [own for own in _objects(task.get("annotations")) if not own.get("was_cancelled")]
    answers: dict[str, list[Any]] = {}
    for annotation in (done := [own for own in done if own.get("ground_truth")] or done):
        for result in _objects(annotation.get("result")):
            if isinstance(name := result.get("from_name"), str):
                answers.setdefault(name, []).append(unwrapped(result.get("value")))
    for name, given in answers.items():
        best, is_label = _majority(given), folded(name) == folded(label)
        if best is None and is_label and warns:
            warn(f"task {task.get('id')} is unlabelled, as its annotators are evenly split")
        if is_label or name not in record:
            record[name] = best
    given = next((own for name, own in answers.items() if name == column), [])
    if column is not None and len(given) < len(done) and (given or column not in record):
        best = _majority([*given, *[Listed.of([])] * (len(done) - len(given))])
        tags = None if best is None else getattr(best, "items", [text(best)])
        if isinstance(own := record.get(column), Listed | None):
            record[column] = Listed.of(tags, text(own))
    return record


def _majority(answers: list[Any]) -> Any:
    """Return None for a tie. A list may be in any order."""
    keys = ["; ".join(sorted(y.items or ())) if isinstance(y, Listed) else text(y) for y in answers]
    (best, most), *rest = Counter(keys).most_common(2)
    return None if rest and rest[0][1] == most else answers[keys.index(best)]


def _objects(items: Any) -> list[Record]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def finished_rows(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[int]:
    """Find the rows of Label Studio's flat exports that someone has annotated."""
    if not _STUDIO.issubset(names):
        return []
    at = names.index("annotation_id")
    cancelled = [i for i, name in enumerate(names) if name == "was_cancelled"]
    done = (text(row[at]) and all(folded(row[i]) != "true" for i in cancelled) for row in rows)
    return [place for place, is_done in enumerate(done) if is_done]


def is_doccano(names: Sequence[str]) -> bool:
    return {"id", "label", "Comments"} <= {*names} and bool({"text", "data", "filename"} & {*names})


def bookkeeping(names: Sequence[str]) -> list[int]:
    """Find the columns in which a tool noted how rows were labelled. They give the label away."""
    noted = _STUDIO | _STUDIO_MORE if _STUDIO.issubset(names) else set()
    if is_doccano(names):
        noted = {"Comments"}
    return [i for i, name in enumerate(names) if name in noted]
