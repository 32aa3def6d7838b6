"""A table's columns of guesses and confidences, and its classes' names, as machines."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from fastmocu._app.project.class_book import ClassBook
from fastmocu._app.project.tag_book import TagBook
from fastmocu._features.reading import Reading
from fastmocu._labels.confusions import softmax
from fastmocu._labels.guesses import no_class_message
from fastmocu._labels.record import Record
from fastmocu._tables.cells import folded, marks_gap, tidy, warn
from fastmocu._tables.labels import SKIP, key_of, written
from fastmocu._tables.table import Table
from fastmocu._tables.tag_cells import as_typed, means_no_tag, names_in, style_of

BY_NAMES = "class names"  # the machine that guesses by them
Meanings = dict[str, Any]  # each guess as it is written, and its class or None
Cells = dict[str, list[Any]]  # of each column. One of tags is a tuple of guesses, or None if empty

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

    def cells(self, table: Table, tags: Container[str] | None = None) -> Cells:
        """`tags` has the keys of those that are known, if the labels are tags."""
        found: Cells = {}
        for name, i in self.positions(table).items():
            cells = table.column(i)
            if tags is not None and name in self.guesses:
                found[name] = list(map(cache(partial(_guessed_tags, tags)), map(as_typed, cells)))
            else:
                found[name] = list(map(written, cells))
        return found

    def each(self, cells: Cells, name: str | None = None) -> Iterator[str]:
        """Give the guesses of one machine, or of all, one class at a time."""
        names = self.guesses if name is None else [name]
        return (own for name in names for cell in cells.get(name, ()) for own in _parts(cell))

    def machines(self, cells: Cells, meanings: Meanings) -> dict[str, Any]:
        """Return the guesses as a model takes them."""

        @cache
        def meant(cell: Any) -> Any:
            if not isinstance(cell, tuple):
                return meanings.get(cell)
            return sorted({meanings[own] for own in cell} - {None}) or (None if cell else [])

        found: dict[str, Any] = {n: list(map(meant, cells[n])) for n in self.guesses if n in cells}
        for name, sure in zip(self.guesses, self.confidences, strict=False):
            if name in found and sure in cells:
                found[name] = found[name], np.array(list(map(cache(_confidence), cells[sure])))
        return found

    def strays(self, cells: Cells, meanings: Meanings) -> list[str]:
        """List the guesses that are neither a class nor a gap."""
        odd = {c for c, own in meanings.items() if own is None and c and not marks_gap(tidy(c))}
        return [cell for cell in self.each(cells) if cell in odd]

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

    def __init__(self, columns: GuessColumns, table: Table, labels: ClassBook) -> None:
        self.columns, self._labels = columns, labels
        self._cells = columns.cells(table, labels.declared if isinstance(labels, TagBook) else None)
        self._counts = Counter(columns.each(self._cells))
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
        known = labels.declared or {y.value for _, y in labels.singles(enumerate(record.training))}

        def class_of(cell: str) -> Any:
            return None if (own := labels.one(cell)) is None or own.value == SKIP else own.value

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
        rows = ({found[own] for c in columns for own in _parts(c[y.row])} for y in record.training)
        seen = Counter(own for row in rows for own in row)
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
            if all(meanings[cell] is None for cell in self.columns.each(self._cells, name)):
                example = next(filter(None, self.columns.each(self._cells, name)), None)
                says_none = () in self._cells[name]
                if says_none and self._labels.declared:
                    continue
                if (example is None and not says_none) or self._labels.declared:
                    cause = "is empty" if example is None else f"has {example[:40]!r}, but no class"
                    raise ValueError(f"--guess {name!r} {cause}")
                del found[name]
        if strays := self.columns.strays(self._cells, meanings):
            advice = ". If any is a class, list them all after --classes"
            warn(no_class_message(strays) + advice * (not self._labels.declared))
        return found


def _parts(cell: Any) -> Sequence[str]:
    return (cell,) if isinstance(cell, str) else cell or ()


def _guessed_tags(known: Container[str], typed: str) -> tuple[str, ...] | None:
    """A language model may also part tags by commas."""
    names = names_in(typed)
    if names and not style_of(typed) and key_of(undressed(typed)) not in known:
        names = list(filter(None, map(str.strip, typed.split(","))))
    if names and len(names) == 1 and key_of(bare := undressed(names[0])) not in known:
        names = [] if means_no_tag(bare) else names
    return None if names is None else tuple(names)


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
