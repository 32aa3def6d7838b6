"""The kinds of column that a pretrained model reads: texts by their meaning, and pictures."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmocu._features.free_text import NORM, Text, unit_rows
from fastmocu._features.pretrained import picture_vectors, text_vectors
from fastmocu._tables import cells, pictures
from fastmocu._types import Floats

_PROBE = "A sentence by which the model is known again."
_SAME = 0.02  # of a vector's length: no other machine or version rounds it by more
_BARELY_READ = 0.5


class Embedded(NamedTuple):
    model: str
    probe: Floats  # the model's vector of one fixed text
    share: float
    spelling: Text | None = None  # it serves for whatever the model cannot read

    @classmethod
    def of(cls, column: Any, share: float, model: str) -> "Embedded":
        read = np.square(text_vectors(model, _texts(column))).sum(axis=1)
        spelling = Text.of(column, share) if read.min() < _BARELY_READ else None
        return cls(model, text_vectors(model, [_PROBE])[0], share, spelling)

    def measures(self) -> list[bool]:
        return [False] * len(self.probe) + (self.spelling.measures() if self.spelling else [])

    def encode(self, column: Any) -> Floats:
        found = _checked(
            text_vectors(self.model, [*_texts(column), _PROBE]), self.model, self.probe
        )
        if self.spelling is None:
            return NORM * np.sqrt(self.share) * unit_rows(found)
        unread = np.maximum(1 - np.square(found).sum(axis=1, keepdims=True), 0)
        return np.c_[
            NORM * np.sqrt(self.share) * found, np.sqrt(unread) * self.spelling.encode(column)
        ]

    def likeness(self, column: Any, names: Sequence[str]) -> Floats:
        """[rows, names]: the cosines of their meanings, or 0 for a row with no text."""
        texts = _texts(column)
        ours, theirs = (unit_rows(text_vectors(self.model, own)) for own in (texts, names))
        return (ours @ theirs.T) * np.array([[bool(text.strip())] for text in texts])

    def describe(self) -> str:
        rest = ", and by its spelling where the model cannot read it"
        return "free text, embedded" + rest * bool(self.spelling)


class Pictures(NamedTuple):
    """Its cells are the names of files."""

    model: str
    probe: Floats  # the model's vector of a blank picture
    middle: Floats  # the pictures' mean direction, which stands in for a gap
    share: float = 1.0

    @classmethod
    def of(cls, column: Any, model: str) -> "Pictures":
        found = unit_rows(picture_vectors(model, _texts(column.dropna())))
        _refuse_if_none(column, is_read := found.any(axis=1))
        return cls(model, picture_vectors(model, [""])[0], found[is_read].mean(axis=0))

    def measures(self) -> list[bool]:
        return [False] * len(self.probe)

    def encode(self, column: Any) -> Floats:
        named, found = column.dropna(), np.zeros((len(column), len(self.probe)))
        vectors = _checked(
            picture_vectors(self.model, [*_texts(named), ""]), self.model, self.probe
        )
        _refuse_if_none(column, is_read := vectors.any(axis=1))
        pictures.warn_of_unread(named.index[~is_read])
        found[column.notna().to_numpy()] = unit_rows(vectors)
        # Pictures of one collection are much alike, so it is their differences that get the norm.
        spread = np.sqrt(max(1 - float(self.middle @ self.middle), 1e-6))
        return NORM / spread * (found - self.middle) * found.any(axis=1, keepdims=True)

    def describe(self) -> str:
        return "pictures"


def _texts(column: Any) -> list[str]:
    return list(map(cells.text, column.tolist()))


def _checked(vectors: Floats, model: str, probe: Floats) -> Floats:
    """Take the last vector off, which must be the `probe`."""
    if vectors.shape[1] != len(probe) or np.linalg.norm(
        vectors[-1] - probe
    ) > _SAME * np.linalg.norm(probe):
        raise ValueError(f"the model {model!r} has changed since it read the labelled rows")
    return vectors[:-1]


def _refuse_if_none(column: Any, is_read: Any) -> None:
    if len(is_read) and not is_read.any():
        raise ValueError(
            f"column {column.name!r} names no picture that can be read, such as "
            f"{column.dropna().iloc[0]!r}. Name files on this machine, from the table's folder"
        )
