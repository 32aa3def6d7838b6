"""The classes that the page offers, each with a key that never changes, and their edits."""

import itertools
import re
from collections import Counter
from typing import Any, cast

from fastmocu._app.project.class_book import Change, ClassBook
from fastmocu._app.project.journal import Journal
from fastmocu._app.project.task import Task
from fastmocu._labels.record import Record
from fastmocu._limits import MAX_CLASSES
from fastmocu._tables.cells import tidy
from fastmocu._tables.labels import SKIP, Answer

_LONGEST_NAME = 200
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


class ClassList:
    """An edit that cannot be made raises a ValueError, and changes nothing."""

    def __init__(self, answers: Journal, task: Task) -> None:
        self._answers, self._task, self._book = answers, task, cast(ClassBook, task.labels)
        self._counted: tuple[Record, dict[str, str], Counter[str]] | None = None

    def _used(self) -> tuple[dict[str, str], Counter[str]]:
        """Return the name and the number of labels of each class that is declared or has a row."""
        if self._counted is None or self._counted[0] is not self._answers.record:
            record = self._answers.record
            self._counted = (
                record,
                self._book.names(record),
                Counter(y.value for _, y in self._book.singles(enumerate(record.labels))),
            )
        return self._counted[1:]

    def names(self) -> dict[str, str]:
        """Return the name of each class that is offered."""
        book, names = self._book, dict(self._used()[0])
        listed = (
            []
            if book.declared
            else [v for v, own in book.listings.items() if own.kept and not own.into]
        )
        if (sought := self._task.goal.sought) is not None:
            names.setdefault(sought, book.listing(sought).name or str(self._task.find))
        return {value: book.listing(value).name or value for value in listed} | names

    def offered(self) -> list[dict[str, Any]]:
        """Describe the classes in the order of their keys. A class gets its key here, for good."""
        book, names = self._book, self.names()
        lacking = [value for value in names if book.listing(value).key is None]
        lacking = [
            value for value in book.declared or sorted(lacking, key=_naturally) if value in lacking
        ]
        if keys := self._new_keys([names[value] for value in lacking]):
            self._write(None, *({"of": name, "key": key} for name, key in keys.items()))
        former: dict[str, list[str]] = {}
        for value, own in book.listings.items():
            former.setdefault(book.resolved(value), []).extend([own.name or value] * bool(own.into))
        counts = self._used()[1]
        found = [
            {
                "name": name,
                "key": book.listing(v).key,
                "labels": counts[v],
                "former": former.get(v, []),
            }
            for v, name in names.items()
        ]
        return sorted(found, key=lambda own: _naturally(str(own["key"])))

    def _new_keys(self, names: list[str]) -> dict[str, str]:
        """A class that is a number has that key, if no other had it. The rest count up from 1."""
        taken = set(self._book.keys)
        own = {name for name in names if _NUMBER.fullmatch(name)} - taken
        taken |= {*own, *self.names().values()}
        free = (key for key in map(str, itertools.count(1)) if key not in taken)
        return {name: name if name in own else next(free) for name in names}

    def add(self, name: str, kept: bool, who: str | None) -> dict[str, Any]:
        """Begin a class, unless it is one. Unless it is `kept`, it goes when no row has it."""
        value = self._book.resolved(self._value(name := tidy(name)))
        if value not in self.names():
            if self._book.declared:
                raise ValueError("the classes are those after --classes. Restart to list another")
            value = self._checked(name)
            key = self._book.listing(value).key or self._new_keys([name])[name]
            again = {"into": None} if self._book.listing(value).into else {}
            self._write(who, {"of": name, "name": name, "key": key, "kept": kept, **again})
        return {"name": self.names().get(value, name), "key": self._book.listing(value).key}

    def rename(self, name: str, new: str, who: str | None) -> None:
        book, value, new = self._book, self._known(name), tidy(new)
        target = self._value(new)
        if (owner := book.resolved(target)) != value and owner in self.names():
            raise ValueError(f"{new!r} is a name of {self.names()[owner]!r}. Merge the two instead")
        self._checked(new, value)
        own = book.listing(value)
        old = [{"of": name, "name": name, "into": new}] * (target != value)
        named = {"of": new, "name": new, "kept": own.kept, "into": None}
        self._write(who, named, *old, {"of": new, "key": own.key})

    def merge(self, name: str, into: str, who: str | None) -> None:
        name, into = (self.names()[self._known(each)] for each in (name, into))
        if name == into:
            raise ValueError("those are one class already")
        if len(self._book.declared) == 2:
            raise ValueError("--classes needs two classes to be left")
        self._write(who, {"of": into, "name": into}, {"of": name, "name": name, "into": into})

    def part(self, former: str, who: str | None) -> None:
        """Undo a renaming or a merger, for the labels that were typed under this name."""
        book, value = self._book, self._value(former)
        if book.listing(value).into is None:
            raise ValueError(f"{former!r} is no former name of a class")
        if book.declared and not book.can_part(value):
            raise ValueError("that would leave labels outside --classes. Rename the class instead")
        later = book.listing(joined := book.resolved(value))
        self._write(who, {"of": former, "into": None})
        if book.listing(value).key is None and joined not in self.names():  # it was only renamed
            back = {"of": later.name or joined, "into": former}
            self._write(who, back, {"of": former, "key": later.key})

    def remove(self, name: str, who: str | None) -> None:
        value = self._known(name)
        if value in self._used()[0] or value == self._task.goal.sought:
            raise ValueError(f"{name!r} is in use. Merge it into another class instead")
        self._write(who, {"of": name, "kept": False})

    def _value(self, name: str) -> str:
        if (value := self._book.as_typed(name)) in ("", SKIP):
            raise ValueError(f"{name!r} would be read as no label. Choose another name")
        return value

    def _known(self, name: str) -> str:
        if (value := self._book.resolved(self._value(name))) not in self.names():
            raise ValueError(f"there is no class {name!r} now")
        return value

    def _checked(self, name: str, replaced: str | None = None) -> str:
        """Return the class of a new name, if labels could be learned from with it among them."""
        if len(name) > _LONGEST_NAME or len(self.names()) >= MAX_CLASSES - 1:
            raise ValueError(
                f"there is room for {MAX_CLASSES - 1:,} classes of {_LONGEST_NAME} letters"
            )
        value, answers = self._value(name), self._answers
        if not self._book.declared:
            each = self._book.singles((answers.number_of(y.row), y) for y in answers.record.labels)
            given = [(number, y) for number, y in each if y.value != replaced]
            try:
                self._book.refuse_name(Answer(name, value), given)
            except ValueError as error:
                raise ValueError(str(error).replace(" (row 0)", "")) from None
        return value

    def _write(self, who: str | None, *changes: Change) -> None:
        self._answers.write(lambda _: {"classes": changes}, [], who)


def _naturally(name: str) -> list[Any]:
    """Put 2 before 10."""
    return [
        (len(part), part) if part.isdecimal() else (0, part) for part in re.split(r"(\d+)", name)
    ]
