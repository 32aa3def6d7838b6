"""A table's columns of guesses and confidences, and its classes' names, as machines."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastmocu._features.reading import Reading
from fastmocu._labels.confusions import softmax
from fastmocu._labels.guesses import no_class_message
from fastmocu._labels.record import Record
from fastmocu._tables.cells import folded, marks_gap, tidy, warn
from fastmocu._tables.labels import SKIP, LabelColumn, written
from fastmocu._tables.table import Table

BY_NAMES = "class names"  # the machine that guesses by them
Meanings = dict[str, Any]  # each guess as it is written, and its class or None

_DRESS = re.compile(
    r"""^[\s*_`"'“”‘’(\[]*((answer|label|class|category)[\s*_]*:[\s*_`"'“”‘’(\[]*)?"""  # noqa: RUF001
    r"""|[\s*_`"'“”‘’)\].!,;]+$""",  # noqa: RUF001
    re.I,
)
_WORDS = {
    "very low": 0.1,
    "low": 0.3,
    "medium": 0.6,
    "moderate": 0.6,
    "high": 0.85,
    "very high": 0.95,
}
_SHARPNESS = 20  # log odds per unit of likeness to a class's name
# With no --classes, a guess is a class if it is common enough, and not just ever overruled.
_FEWEST, _RAREST, _LONGEST, _OVERRULED = 3, 1 / 50, 80, 5


class GuessColumns(NamedTuple):
    guesses: Sequence[str] = ()  # the columns' names
    confidences: Sequence[str] = ()  # of as many of the first guesses
    class_names: Sequence[str] = ()  # if their meanings are a machine

    @classmethod
    def of(cls, table: Table, guesses: Sequence[str], confidences: Sequence[str]) -> "GuessColumns":
        if len(confidences) > len(guesses):
            raise ValueError("each --confidence column is that of a --guess column, in their order")
        places = [table.position(name) for name in (*guesses, *confidences)]
        if len({*places, table.label}) <= len(places):
            raise ValueError("--label, --guess and --confidence must name different columns")
        names = [table.distinct_names[i] for i in places]
        return cls(names[: len(guesses)], names[len(guesses) :])

    def positions(self, table: Table) -> dict[str, int]:
        """Find those of the columns that a table has."""
        places = {folded(name): i for i, name in enumerate(table.distinct_names)}
        own = (*self.guesses, *self.confidences)
        return {name: places[folded(name)] for name in own if folded(name) in places}

    def cells(self, table: Table) -> dict[str, list[str]]:
        return {n: list(map(written, table.column(i))) for n, i in self.positions(table).items()}

    def machines(self, cells: dict[str, list[str]], meanings: Meanings) -> dict[str, Any]:
        """Return the guesses as a model takes them."""
        found: dict[str, Any] = {
            name: [meanings[cell] for cell in cells[name]] for name in self.guesses if name in cells
        }
        for name, sure in zip(self.guesses, self.confidences, strict=False):
            if name in found and sure in cells:
                found[name] = found[name], np.array(list(map(cache(_confidence), cells[sure])))
        return found

    def strays(self, cells: dict[str, list[str]], meanings: Meanings) -> list[str]:
        """List the guesses that are neither a class nor a gap."""
        odd = {c for c, own in meanings.items() if own is None and c and not marks_gap(tidy(c))}
        return [cell for name in self.guesses for cell in cells.get(name, ()) if cell in odd]

    def with_class_names(self, names: Sequence[str]) -> "GuessColumns":
        """Use these too, if they are words that mean something alone."""
        words = [re.sub(r"(?<=[a-z])(?=[A-Z])|[_\s]+", " ", name).strip() for name in names]
        has_meaning = (
            re.search(r"[^\W\d]{3}|[^\0-\u2e7f]", word)
            and folded(word) not in ("yes", "true", "false")
            for word in words
        )
        return (
            self._replace(class_names=words)
            if 2 * sum(map(bool, has_meaning)) > len(words)
            else self
        )

    def by_names(self, reading: Reading, frame: Any) -> dict[str, Any]:
        """Return the machine that guesses by the classes' names, if any text is embedded."""
        if not self.class_names or reading.encoding is None:
            return {}
        likeness = reading.encoding.likeness(frame, self.class_names)
        return {} if likeness is None else {BY_NAMES: softmax(_SHARPNESS * likeness)}


class TableGuesses:
    """The guesses of the table that is being labelled."""

    def __init__(self, columns: GuessColumns, table: Table, labels: LabelColumn) -> None:
        self.columns, self._labels, self._cells = columns, labels, columns.cells(table)
        self._counts = Counter(cell for name in columns.guesses for cell in self._cells[name])
        for name in columns.confidences:
            filled = [cell for cell in dict.fromkeys(self._cells[name]) if cell]
            if np.isnan(list(map(_confidence, filled))).all():
                raise ValueError(
                    f"--confidence {name!r} needs numbers, or words such as low and high"
                    + "".join(f", but has {cell[:40]!r}" for cell in filled[:1])
                )

    def meanings(self, record: Record) -> Meanings:
        """Say which class each guess is. With no --classes, that depends on the labels."""
        labels = self._labels
        known = labels.declared or {label.value for label in record.training}

        def class_of(cell: str) -> Any:
            return None if (own := labels.answer(cell)) is None or own.value == SKIP else own.value

        found = {cell: meaning_of(cell, class_of, known.__contains__) for cell in self._counts}
        if not labels.declared:
            known = {*known, *self._likely_classes(found, record)}
        return {cell: own if own in known else None for cell, own in found.items()}

    def _likely_classes(self, found: Meanings, record: Record) -> list[Any]:
        counts = Counter[Any]()
        for cell, own in found.items():
            counts[own] += self._counts[cell]
        del counts[None]
        most = max(counts.values(), default=0)
        columns = [self._cells[name] for name in self.columns.guesses]
        seen = Counter(own for y in record.training for own in {found[c[y.row]] for c in columns})
        return [
            own
            for own, count in counts.items()
            if count >= max(min(_FEWEST, most), _RAREST * most)
            and len(own) <= _LONGEST
            and seen[own] < _OVERRULED
        ]

    def names(self, meanings: Meanings) -> dict[Any, str]:
        """Return each guessed class's commonest spelling."""
        cells = (cell for cell, _ in reversed(self._counts.most_common()))
        return {meanings[c]: tidy(undressed(c)) for c in cells if meanings[c] is not None}

    def machines(self, meanings: Meanings) -> dict[str, Any]:
        """Return the guesses as a model takes them, and count those that are no class."""
        found = self.columns.machines(self._cells, meanings)
        for name in self.columns.guesses:
            if all(meanings[cell] is None for cell in self._cells[name]):
                example = next(filter(None, self._cells[name]), None)
                if example is None or self._labels.declared:
                    cause = "is empty" if example is None else f"has {example[:40]!r}, but no class"
                    raise ValueError(f"--guess {name!r} {cause}")
                del found[name]
        if strays := self.columns.strays(self._cells, meanings):
            advice = ". If any is a class, list them all after --classes"
            warn(no_class_message(strays) + advice * (not self._labels.declared))
        return found


def meaning_of(cell: str, class_of: Callable[[str], Any], is_known: Callable[[Any], bool]) -> Any:
    """Read a guess as it stands if that is a known class, and otherwise without its dress."""
    return own if is_known(own := class_of(cell)) else class_of(undressed(cell))


def undressed(cell: str) -> str:
    """Take off what a language model puts around its answer, as in `**Label:** "Spam".`"""
    if len(cell) > 2 * _LONGEST:
        return cell
    bare = _DRESS.sub("", cell)
    return bare + ")" * (bare.count("(") > bare.count(")"))


def _confidence(cell: str) -> float:
    word = folded(undressed(cell)).replace(",", ".")
    try:
        number = float(word.rstrip("% ")) / (100 if word.endswith("%") else 1)
    except ValueError:
        return _WORDS.get(word, np.nan)
    return number if np.isfinite(number) else np.nan
