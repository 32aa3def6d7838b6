"""What a table's log says of its classes: their names, their keys, and which are one."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fastmocu._tables.labels import Answer, ClassColumn, Labelled

Change = dict[str, Any]  # a class's name under "of", and the fields of its `Listing` that change


class Listing(NamedTuple):
    name: str | None = None  # if None, its labels' commonest spelling is shown
    key: str | None = None  # what is typed for it on the page
    kept: bool = False  # whether it is offered although no row has it
    into: str | None = None  # the class that it was renamed to, or merged into


class ClassBook(ClassColumn):
    """Labels stay as they were typed, and an old name leads to its class whenever it was typed."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self._given, self.listings = self.declared, dict[str, Listing]()
        self.keys: set[str] = set()  # all that any class has ever had
        self.guessed: dict[str, str] = {}  # the classes that machines guess, and their names

    def as_typed(self, name: str) -> str:
        """Return the class that a name would be, had none been renamed or merged."""
        return "" if (answer := super().answer(name)) is None else answer.value

    def listing(self, value: str) -> Listing:
        return self.listings.get(value, Listing())

    def resolved(self, value: str) -> str:
        seen = {value}  # joined logs could make a circle
        while (into := self.listing(value).into) is not None and into not in seen:
            seen.add(value := into)
        return value if into is None else min(seen)

    def can_part(self, value: str) -> bool:
        """Say whether a former class and the one that it went into are both declared."""
        return {value, self.listing(value).into} <= self._given.keys()

    def take(self, change: Change) -> None:
        value = self.as_typed(change["of"])
        fields = {field: change[field] for field in Listing._fields if field in change}
        if fields.get("into") is not None:
            fields["into"] = self.as_typed(fields["into"])
        listings = dict(self.listings)  # another thread may be reading them
        for other, own in self.listings.items():
            if own.key is not None and own.key == fields.get("key") and other != value:
                if self.resolved(other) == value:
                    listings[other] = own._replace(key=None)
                else:
                    del fields["key"]
        self.keys.update(filter(None, [fields.get("key")]))
        self.listings = listings | {value: self.listing(value)._replace(**fields)}
        now = ((self.resolved(own), name) for own, name in self._given.items())
        self.declared = {v: self.listing(v).name or self._given.get(v, name) for v, name in now}

    def answer(self, cell: Any) -> Answer | None:
        return self.one(cell)

    def one(self, cell: Any) -> Answer | None:
        """Read the name of one class."""
        if (answer := super().answer(cell)) is None or not self.listings:
            return answer
        return answer._replace(value=self.resolved(answer.value))

    def names(self, record: Labelled) -> dict[Any, str]:
        guessed = {v: name for v, name in self.guessed.items() if self.resolved(v) == v}
        names = guessed | super().names(record)
        return {value: self.listing(value).name or name for value, name in names.items()}

    def refuse_bad(self, answers: Iterable[tuple[int, Answer]]) -> None:
        each = self.singles(answers)
        super().refuse_bad(
            (n, Answer(self.listing(y.value).name or y.typed, y.value)) for n, y in each
        )

    def refuse_name(self, new: Answer, given: list[tuple[int, Answer]]) -> None:
        """Refuse a new class that could not be learned beside the classes of these labels."""
        ClassBook.refuse_bad(self, [(0, new), *given])

    def cell(self, answer: Answer, unit: str, mark: str) -> Any:
        return self.listing(answer.value).name or answer.typed
