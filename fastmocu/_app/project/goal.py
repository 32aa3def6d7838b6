"""What a project is after: classes, a number, a side of a limit, or the rows of one class."""

from typing import Any, NamedTuple

from fastmocu import Find
from fastmocu._tables.labels import SKIP, Labels, key_of, read_labels
from fastmocu._tables.table import Table
from fastmocu.models import GaussianProcess, GaussianRegression
from fastmocu.models._process_model import ProcessModel

_SIDES = {"above": True, "below": False, "true": True, "false": False}


class Goal(NamedTuple):
    is_numeric: bool
    limit: float | None
    sought: Any  # a class's key, a side of the limit, or None
    classes: dict[str, str]  # the only ones allowed, under their keys; empty if any are

    @classmethod
    def of(cls, numeric: bool, above: float | None, find: str | None, names: list[str]) -> "Goal":
        """From the command line's options of those names."""
        is_numeric, classes = numeric or above is not None, {key_of(n): n.strip() for n in names}
        if names and is_numeric:
            raise ValueError("--classes cannot be given with --numeric or --above")
        if names and (len(classes) < max(2, len(names)) or classes.keys() & {"", SKIP}):
            raise ValueError(f"--classes needs two or more different names, other than {SKIP!r}")
        sought: Any = None if find is None else key_of(find)
        if sought is not None and is_numeric:
            if above is None or sought not in _SIDES:
                raise ValueError("with numbers, --find is 'above' or 'below', and needs --above")
            sought = _SIDES[sought]
        if sought in ("", SKIP) or (classes and sought not in (None, *classes)):
            raise ValueError(f"--find needs the name of a class, not {find!r}")
        return cls(is_numeric, above, sought, classes)

    @property
    def has_classes(self) -> bool:
        """Whether predictions are classes, as the sides of a limit are."""
        return not self.is_numeric or self.limit is not None

    @property
    def criterion(self) -> str | Find:
        return "wmocu" if self.sought is None else Find(self.sought)

    def labels(self, table: Table) -> Labels:
        if not self.is_numeric:
            return read_labels(table, self.classes)
        from fastmocu._tables.values import read_values  # it needs pandas

        return read_values(table)

    def model(self, X: Any) -> ProcessModel:
        if self.is_numeric:
            return GaussianRegression(X, threshold=self.limit)
        return GaussianProcess(X, list(self.classes) or None)

    def name(self, key: Any, labels: Labels) -> str:
        """Return a class as it is shown."""
        if self.is_numeric:
            return "above" if key else "below"
        return self.classes.get(key) or (labels.name(key) if key in labels.spellings else key)
