"""The label column: what each cell answers, and which classes there are."""

import difflib
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from fastmocu._tables import doubts
from fastmocu._tables.annotations import Listed, unwrapped
from fastmocu._tables.cells import (
    caseless,
    listed,
    lookalikes,
    marks_gap,
    refuse_all,
    text,
    tidy,
    unguarded,
    warn,
)
from fastmocu._tables.table import Table

SKIP = "?"
_MOST_FRACTIONS = 20  # with more kinds, they are measurements and not grades
_GENOTYPE = re.compile(r"(?:([a-z])\1)+", re.I)  # in AA, Aa and aa, the case is the meaning
_SPAN = re.compile(r"\{'.*':|\[+\d+, \d+, ['\"]")  # as labelling tools export a span or a box
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_]{2})[_ -]+(?=[^\W\d_]{2})")


class Answer(NamedTuple):
    typed: str
    value: Any  # a number, SKIP, or a class's key, which all its spellings share


class Labelled(Protocol):
    """A record of labels, each with its `row`, its `value` and what was `typed`."""

    @property
    def labels(self) -> Sequence[Any]: ...


class LabelColumn(ABC):
    """How one kind of label is read from cells, kept in a log, and shown."""

    declared: dict[str, str]  # the only classes allowed, under their keys; empty if any are

    @abstractmethod
    def answer(self, cell: Any) -> Answer | None:
        """Read one cell. One that `check` would refuse keeps its text as its value."""

    @abstractmethod
    def column(self, table: Table) -> tuple[dict[int, Answer], str]:
        """Return the answers in a table under their rows' positions, and their unit."""

    @abstractmethod
    def refuse_bad(self, answers: Iterable[tuple[int, Answer]]) -> None:
        """Raise an error if these labels, each with its row's number, cannot be learned from."""

    @abstractmethod
    def names(self, record: Labelled) -> dict[Any, str]:
        """Return the name that each class is shown by."""

    def batch_column(self, batch: Table) -> tuple[dict[int, Answer], str]:
        """As `column`, for a batch that a person has filled in."""
        return self.column(batch)

    def warn_of_slips(self, answers: Iterable[tuple[int, Answer]]) -> None:  # noqa: B027
        """Name the labels that may not have been meant."""

    def refuse_unclear(self, given: Table, table: Table) -> None:  # noqa: B027
        """Refuse a cell of the `table`, or of a batch of it, that may be a class or a gap."""

    def singles(self, answers: Iterable[tuple[int, Any]]) -> Iterable[tuple[int, Answer]]:
        """Part any labels that have several classes. Each comes after a number, and keeps it."""
        return ((number, Answer(y.typed, y.value)) for number, y in answers)

    def spellings(self, record: Labelled) -> dict[str, Counter[str]]:
        """Count how often each class is written in each way."""
        return _summed(self.singles(enumerate(record.labels)))[0]

    def check(self, record: Labelled, numbers: Sequence[int]) -> None:
        self.refuse_bad((numbers[y.row], Answer(y.typed, y.value)) for y in record.labels)

    def to_log(self, answer: Answer) -> dict[str, Any]:
        return {"label": answer.typed}

    def logged(self, told: dict[str, Any]) -> Answer | None:
        """Undo `to_log`."""
        return self.answer(told["label"])

    def cell(self, answer: Answer, unit: str, mark: str) -> Any:
        """Return what to write in the label column of a table with this decimal mark."""
        return answer.typed


class ClassColumn(LabelColumn):
    _FEWEST = 2  # that can be declared

    def __init__(self, names: Sequence[str]) -> None:
        names = list(map(written, names))
        shared = Counter(map(key_of, names))
        self.declared = {key_of(n) if shared[key_of(n)] == 1 else tidy(n): n for n in names}
        if names and (
            len(self.declared) < max(self._FEWEST, len(names)) or shared.keys() & {"", SKIP}
        ):
            raise ValueError(f"--classes needs two or more different names, other than {SKIP!r}")
        # A declared class answers to its own spelling, and to any that no other could have.
        loose = Counter(caseless(key_of(name)) for name in names)
        self._keys = {tidy(name): key for key, name in self.declared.items()}
        self._loose = {caseless(key_of(n)): k for k, n in self.declared.items()}
        self._loose = {form: key for form, key in self._loose.items() if loose[form] == 1}
        self._read: dict[str, Answer | None] = {}

    def answer(self, cell: Any) -> Answer | None:
        if (typed := written(cell)) not in self._read:
            key = key_of(typed)
            own = self._keys.get(unguarded(tidy(typed))) or self._loose.get(caseless(key))
            is_gap = own is None and (not key or marks_gap(key))
            self._read[typed] = None if is_gap else Answer(unguarded(typed), own or key)
        return self._read[typed]

    def column(self, table: Table) -> tuple[dict[int, Answer], str]:
        cells = table.column(table.label)
        filled = ((row, cell) for row, cell in enumerate(cells) if cell or type(cell) is not str)
        found = {row: answer for row, cell in filled if (answer := self.answer(cell))}
        gaps = (
            row
            for row, cell in enumerate(cells)
            if cell and row not in found and not isinstance(cell, Listed)
        )
        if (gap := next((row for row in gaps if tidy(written(cells[row]))), None)) is not None:
            warn(
                f"{written(cells[gap])!r} (row {table.numbers[gap]}) counts as unlabelled. If it "
                f"is a class, name it after --classes; to skip a row, write {SKIP}"
            )
        return found, ""

    def refuse_unclear(self, given: Table, table: Table) -> None:
        """NA stands for no label only where empty cells do not."""
        cells = zip(given.numbers, map(text, given.column(given.label)), strict=True)
        unclear = [(n, cell) for n, cell in cells if cell.strip().lower() in ("na", "n/a", "null")]
        if (
            unclear
            and not self.declared
            and not all(map(self._is_filled, table.column(table.label)))
        ):
            raise ValueError(
                f"the label {unclear[0][1]!r} (row {listed([n for n, _ in unclear])}) may be a "
                "class, or may mean no label, as the table's empty cells do. List the classes "
                "after --classes, with it or without it, or empty those cells"
            )

    def _is_filled(self, cell: Any) -> bool:
        return bool(written(cell)) or self.answer(cell) is not None

    def names(self, record: Labelled) -> dict[Any, str]:
        found = self.spellings(record)
        return {key: found[key].most_common(1)[0][0] for key in sorted(found)} | self.declared

    def refuse_bad(self, answers: Iterable[tuple[int, Answer]]) -> None:
        forms, mentions = _summed(self.singles(answers))
        if not self.declared:
            refuse_all(list(self._problems(forms, mentions)))
        elif strange := [key for key in forms if key not in self.declared]:
            close = [
                c for key in strange[:5] for c in difflib.get_close_matches(key, self.declared, 1)
            ]
            meant = " and ".join(repr(self.declared[key]) for key in dict.fromkeys(close))
            raise ValueError(
                f"the label {mentions[strange[0]]} is none of the --classes"
                + f", nor is {listed([mentions[key] for key in strange[1:]])}" * (len(strange) > 1)
                + (". For several tags, add --tags" if any(map(doubts.has_tags, strange)) else "")
                + f". Did you mean {meant}?" * bool(meant)
            )

    def warn_of_slips(self, answers: Iterable[tuple[int, Answer]]) -> None:
        """Name the classes that may not have been meant. Each counts as it was typed."""
        forms, mentions = _summed(() if self.declared else self.singles(answers))
        for key in (key for key in forms if re.fullmatch(r"none|-|\?\?+", key)):
            warn(f"{mentions[key]} counts as a class. If it means unlabelled, empty those cells")
        for one, other in lookalikes(forms):
            warn(
                f"{mentions[one]} and {mentions[other]} count as two classes. If they are one, "
                "spell them alike"
            )
        for rare, common in doubts.slips(Counter({k: own.total() for k, own in forms.items()})):
            warn(f"{mentions[rare]} counts as a class. If it is a slip for {common!r}, correct it")

    def _problems(self, forms: dict[str, Counter[str]], mentions: dict[str, str]) -> Iterator[str]:
        """Word what keeps these labels from being classes, if none were declared."""
        times = Counter({key: own.total() for key, own in forms.items()})
        fractions = sum(bool(re.fullmatch(r"-?\d*[.,]\d+", key)) for key in forms)
        if fractions > _MOST_FRACTIONS or doubts.look_measured(times, typed=True):
            yield (
                "the labels look like measurements. Add --numeric, or if each number is a class, "
                "list them after --classes"
            )
        tagged = [mentions[key] for key in doubts.with_several_tags(times) if not _SPAN.match(key)]
        if tagged:
            others = f", as does {listed(tagged[1:])}" * (len(tagged) > 1)
            yield (
                f"{tagged[0]} looks like several tags{others}. Add --tags, or if that is one name, "
                "list the classes after --classes"
            )
        yield from self._name_problems(forms, mentions)

    def _name_problems(
        self, forms: dict[str, Counter[str]], mentions: dict[str, str]
    ) -> Iterator[str]:
        if spans := [mentions[key] for key in forms if _SPAN.match(key)]:
            yield f"{listed(spans, 1)} marks a part of its row. Label each row as a whole"
        rivals = (_rivals_in_case(key, own) for key, own in forms.items())
        if cased := [" and ".join(map(repr, own)) for own in rivals if len(own) > 1]:
            yield (
                f"the labels {listed(cased)} differ only in case. List the classes after "
                "--classes: both if they are two, and one if they are the same"
            )


def written(cell: Any) -> str:
    """Return a label's text. Labelling tools export a list, which is empty if there is none."""
    return text(unwrapped(cell)).strip()


def key_of(cell: str) -> str:
    """Return the form that all spellings of a class share.

    They may differ in case, in what parts their words, in a stop at the end, and in the decimals of
    a whole number.
    """
    if _GENOTYPE.fullmatch(word := unguarded(tidy(cell))):
        return word
    word = re.sub(r"(?<=[^\W\d_]{2})[.,;]$", "", _BETWEEN_WORDS.sub(" ", caseless(word)))
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", word)


def _summed(
    answers: Iterable[tuple[int, Answer]],
) -> tuple[dict[str, Counter[str]], dict[str, str]]:
    """Return each class's spellings, and a mention of its first label."""
    forms, mentions = defaultdict[str, Counter[str]](Counter), {}
    for number, (typed, key) in answers:
        if key != SKIP:
            if key not in forms:
                mentions[key] = f"{typed!r} (row {number})"
            forms[key][typed] += 1
    return dict(forms), mentions


def _rivals_in_case(key: str, forms: Counter[str]) -> list[str]:
    """List the spellings whose case may be their meaning, as in CO and Co. A rare one is a slip."""
    most = max(forms.values())
    common = list(dict.fromkeys(tidy(word) for word, n in forms.most_common() if 10 * n >= most))
    common = [word for word in common if caseless(word) == caseless(common[0])]
    if len(key) <= 2 and key not in ("y", "n", "no", "ok"):
        return common
    return [w for w in common if w not in (w.lower(), w.upper(), w.title(), w.capitalize())]
