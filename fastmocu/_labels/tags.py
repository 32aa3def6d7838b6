"""A row's tags, from the forms that users give to one value, and on to a matrix of marks."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmocu._labels.classes import is_class, is_gap, met_classes
from fastmocu._tables.cells import listed
from fastmocu._types import Floats, Ints, Mask

TagSet: TypeAlias = tuple[Any, ...]  # in the order of `tag_set`, so that equal sets are equal


def tag_set(tags: Iterable[Any]) -> TagSet:
    return tuple(sorted(set(tags), key=lambda tag: (isinstance(tag, str), tag)))


def from_json(label: Any) -> Any:
    """Return a label of any kind as it was before JSON, in which a set of tags is a list."""
    return tuple(label) if isinstance(label, list) else label


def renamed(label: Any, names: dict[Any, Any]) -> Any:
    """Return a class or a set of tags, with these new names."""
    if isinstance(label, tuple):
        return tag_set(names.get(tag, tag) for tag in label)
    return names.get(label, label)


def as_objects(sets: Sequence[TagSet]) -> NDArray[Any]:
    """[n]. NumPy alone would make a matrix of sets that have one size."""
    return np.fromiter(sets, object, len(sets))


def marks_of(sets: Sequence[TagSet], tags: Sequence[Any]) -> Mask:
    """[n, T]: which of these tags each set has. Its others are left out."""
    places, marks = {tag: i for i, tag in enumerate(tags)}, np.zeros((len(sets), len(tags)), bool)
    found = [(row, places[tag]) for row, own in enumerate(sets) for tag in own if tag in places]
    marks[tuple(np.array(found, np.int64).reshape(-1, 2).T)] = True
    return marks


def distinct_sets(marks: Mask, tags: Sequence[Any]) -> tuple[list[TagSet], Ints]:
    """Return the different sets among these rows, and each row's place among them."""
    packed = np.ascontiguousarray(np.packbits(np.c_[marks, np.zeros(len(marks), bool)], axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return [tag_set(tags[i] for i in np.flatnonzero(row).tolist()) for row in marks[firsts]], places


def sets_of(marks: Mask, tags: Sequence[Any]) -> list[TagSet]:
    sets, places = distinct_sets(marks, tags)
    return [sets[place] for place in places.tolist()]


def chance_of_marks(probs: Floats, marks: Mask) -> Floats:
    """[n]: the chance that rows have just these tags, if one tag says nothing more of another."""
    return np.where(marks, probs, 1 - probs).prod(axis=-1)


def given_sets(
    given: Any, name: str, tags: list[Any], is_open: bool, loosely: bool = False
) -> tuple[list[Any], list[Any]]:
    """Read a matrix of marks, or a collection of tags for each row.

    `tags` are the model's so far. Read `loosely`, a row may have others, or be a gap, which gives
    None. Returns the sets, and the tags of a matrix's columns.
    """
    if isinstance(given, str | bytes | set | frozenset | dict) or not np.iterable(given):
        raise TypeError(
            f"{name} must be booleans [n, tags], or a collection of tags for each row, not "
            f"{given!r:.60}"
        )
    if len(getattr(given, "shape", ())) != 2:
        given = given.to_list() if hasattr(given, "to_list") else list(given)
    gaps = [loosely and is_gap(row) for row in given] if isinstance(given, list) else []
    filled = [row for row, gap in zip(given, gaps, strict=True) if not gap] if gaps else given
    if (marks := _matrix(filled, name, tags, is_open)) is not None:
        columns = columns_of(given, marks.shape[1], name, tags, is_open)
        sets = iter(sets_of(marks, columns))
        return [None if gap else next(sets) for gap in gaps] or list(sets), columns
    known = {tag: tag for tag in tags}
    return [
        None
        if loosely and is_gap(own)
        else _one_set(own, f"{name}[{i}]", known, is_open or loosely)
        for i, own in enumerate(given)
    ], []


def columns_of(matrix: Any, width: int, name: str, tags: list[Any], is_open: bool) -> list[Any]:
    """Return the tag of each column: its name, its place among the `tags`, or its number."""
    names = list(getattr(matrix, "columns", ()))
    names = [] if names == list(range(width)) and set(names) != set(tags) else names
    if names and len(set(names)) == width and (is_open or set(names) <= set(tags)):
        if is_open or len(names) == len(tags):
            return [tag.item() if isinstance(tag, np.generic) else tag for tag in names]
    elif any(isinstance(own, str) for own in names) and any(isinstance(t, str) for t in tags):
        raise ValueError(f"{name} has the columns {listed(names)}, but the tags are {listed(tags)}")
    if is_open and tags == list(range(len(tags))) and width >= len(tags):
        return list(range(width))
    if width != len(tags):
        raise ValueError(f"{name} has {width} columns, but there are {len(tags)} tags")
    return tags


def _matrix(given: Any, name: str, tags: list[Any], is_open: bool) -> Mask | None:
    """Return the marks, or None if the rows list their tags."""
    if hasattr(given, "shape"):
        values = given.toarray() if hasattr(given, "toarray") else np.asarray(given)
        if values.dtype.kind in "US":
            return None
    else:
        if not given or not all(
            isinstance(row, list | tuple) or np.ndim(row) == 1 for row in given
        ):
            return None
        if len({len(row) for row in given}) > 1 or not len(given[0]):
            return None
        cells = [cell for row in given for cell in row]
        if not all(isinstance(cell, bool | np.bool_) for cell in cells):
            if not all(np.isscalar(cell) and cell in (0, 1) for cell in cells):
                return None
            if {0, 1} & set(tags) or is_open:  # 0 and 1 may be tags too
                if len(given[0]) == 1 or (len(given[0]) != len(tags) and not is_open):
                    return None
                if all(len(set(row)) == len(row) for row in given):
                    raise ValueError(
                        f"{name} may be marks or the tags 0 and 1. Pass booleans or an array for "
                        "marks, and sets for tags"
                    )
        values = np.array(given)
    odd = (values != 0) & (values != 1) if values.dtype.kind != "O" else _not_marks(values)
    if odd.any():
        row, column = np.argwhere(odd)[0]
        raise ValueError(
            f"{name}[{row}, {column}] is {values[row, column]}, but a matrix of tags has only "
            "True and False, or 1 and 0"
        )
    return values.astype(bool)


def _not_marks(values: NDArray[Any]) -> Mask:
    is_mark = np.vectorize(lambda cell: np.isscalar(cell) and cell in (0, 1), [bool])
    return ~is_mark(values)


def _one_set(given: Any, name: str, known: dict[Any, Any], is_open: bool) -> TagSet:
    if is_gap(given) or isinstance(given, dict | bytes):
        raise ValueError(
            f"{name} is {given!r:.60}, but must be a collection of tags. Give an empty one for a "
            "row with no tag, and skip a row that has no label"
        )
    tags = []
    for tag in [given] if isinstance(given, str) or not np.iterable(given) else given:
        tag = tag.item() if isinstance(tag, np.generic) else tag
        if type(tag) is bool:
            raise ValueError(f"{name} has {tag}. Give every row one boolean for each tag")
        if type(tag) in (str, int, float) and tag in known:
            tags.append(known[tag])
        elif isinstance(given, str) and re.search(r"[|;]|^\[.*\]$", tag):
            raise ValueError(f"{name} is the text {tag!r}. Split it into a list of tags")
        elif not is_open:
            raise ValueError(f"{name} has {tag!r}, but the tags are {listed(list(known), 20)}")
        elif not is_class(tag):
            raise ValueError(f"{name} has {tag!r}, but a tag must be a word or a whole number")
        else:
            tags.append(int(tag) if type(tag) is float else tag)
    return tag_set(tags)


def met_tags(known: Iterable[Any], sets: Iterable[TagSet]) -> NDArray[Any]:
    """The `known` tags and those of these sets, sorted with the numbers first."""
    return met_classes(list(known), list({tag for own in sets for tag in own}))
