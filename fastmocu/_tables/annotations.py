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

    items: list[str]

    @classmethod
    def of(cls, items: list[str]) -> "Listed":
        listed = cls("; ".join(items))
        listed.items = items
        return listed


def unwrapped(cell: Any) -> Any:
    """Return the label in a list or an object, even one in text. Several are joined as tags."""
    if type(cell) is str and _NESTED.fullmatch(cell.strip()):
        for parse in (json.loads, ast.literal_eval):  # pandas writes lists as Python does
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

    If the label's `column` is known, a task that was done with no answer there has an empty list.
    """
    record = {key: task[key] for key in ("id",) if key in task} | task["data"]
    done = [own for own in _objects(task.get("annotations")) if not own.get("was_cancelled")]
    answers: dict[str, list[Any]] = {}
    for annotation in [own for own in done if own.get("ground_truth")] or done:
        for result in _objects(annotation.get("result")):
            if isinstance(name := result.get("from_name"), str):
                answers.setdefault(name, []).append(unwrapped(result.get("value")))
    for name, given in answers.items():
        (best, most), *rest = Counter(map(_in_any_order, given)).most_common(2)
        is_tied, is_label = bool(rest) and rest[0][1] == most, folded(name) == folded(label)
        if is_tied and is_label and warns:
            warn(f"task {task.get('id')} is unlabelled, as its annotators are evenly split")
        if is_label or name not in record:
            record[name] = None if is_tied else next(y for y in given if _in_any_order(y) == best)
    if done and column is not None:
        record.setdefault(column, Listed.of([]))
    return record


def _in_any_order(answer: Any) -> str:
    return "; ".join(sorted(answer.items)) if isinstance(answer, Listed) else text(answer)


def _objects(items: Any) -> list[Record]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def is_doccano(names: Sequence[str]) -> bool:
    return {"id", "label", "Comments"} <= {*names} and bool({"text", "data", "filename"} & {*names})


def bookkeeping(names: Sequence[str]) -> list[int]:
    """Find the columns in which a tool noted how rows were labelled. They give the label away."""
    noted = _STUDIO | _STUDIO_MORE if _STUDIO.issubset(names) else set()
    if is_doccano(names):
        noted = {"Comments"}
    return [i for i, name in enumerate(names) if name in noted]
